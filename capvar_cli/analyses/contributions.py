"""`overlap --contributions`: a gain, split exactly into concepts and into broad kinds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.analyses.shared.pair_gains import PairGains
from capvar_cli.analyses.shared.rows import Interval
from capvar_cli.analyses.shared.unions import (
    ContentSettings,
    concept_name,
    require_two_groups,
    unit_of,
)
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.graphs.graph import Part
from capvar_cli.graphs.kinds import OTHER, broad_kind
from capvar_cli.graphs.store import read_unions
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import signature
from capvar_cli.render.cells import Lines, estimate, formatted, grids, page
from capvar_cli.render.sections import MOST_DOTS, Card, Gallery, Section, figure, point, split_by
from capvar_cli.render.tables import cell
from capvar_cli.statistics.inference import Array, t_margin, too_few

ALL_PAIRS, OTHERS, REST = "mixed", "others", "(the rest)"
TOP = 10
EXAMPLES = 3
BLOCK = 32  # labels whose values for every image are held at once


class ContributionRow(Interval):
    set: str
    groups: list[str]
    group_field: str
    measure: str
    level: str  # `kind` or `concept`; the rows of each add up to the set's gain
    concept: str
    kind: str | None
    contribution: float
    share: float | None
    set_gain: float
    more_in: str | None
    rates: dict[str, float]
    examples: list[str]
    images: int


@dataclass
class _Subject:
    """A pair, one group with each of the others, or all pairs."""

    name: str
    groups: list[str]
    sides: dict[str, list[str]]
    gains: Array  # of each slot
    is_filled: Array  # of each image


def _subjects(gains: PairGains, against: str | None) -> Iterator[_Subject]:
    groups = gains.groups
    totals = {group: np.zeros(len(gains.owners)) for group in groups}
    filled = {group: np.ones(len(gains.ids), bool) for group in groups}
    for pair in (pair for pair in combinations(groups, 2) if against in (None, *pair)):
        values, is_filled = gains.of(*pair)
        yield _Subject(
            "+".join(pair), [*pair], {group: [group] for group in pair}, values, is_filled
        )
        for group in pair:
            totals[group] += values / (len(groups) - 1)
            filled[group] &= is_filled
    if len(groups) == 2:
        return
    for group in [against] if against else groups:
        sides = {group: [group], OTHERS: [other for other in groups if other != group]}
        yield _Subject(f"{group}+{OTHERS}", [group], sides, totals[group], filled[group])
    if not against:
        mean, is_filled = np.mean([*totals.values()], 0), np.all([*filled.values()], 0)
        yield _Subject(ALL_PAIRS, groups, {group: [group] for group in groups}, mean, is_filled)


class _Split:
    """One subject's gain, by the slots' labels."""

    def __init__(self, gains: PairGains, subject: _Subject, labels: Array, count: int) -> None:
        self._ids = np.array(gains.ids)[subject.is_filled]
        is_used = subject.is_filled[gains.owners]
        places = (subject.is_filled.cumsum() - 1)[gains.owners[is_used]], labels[is_used]

        def by_image(values: Array) -> sparse.csc_array:
            return sparse.csc_array((values[is_used], places), (len(self._ids), count))

        self._gains = by_image(subject.gains)
        self._rates = {
            side: by_image(np.mean([gains.rates(group) for group in groups], 0))
            for side, groups in subject.sides.items()
        }
        self._mean_rates = np.array([rates.mean(0) for rates in self._rates.values()]).round(12)
        self.contributions = self._gains.mean(0).round(12)
        self._tests = len(np.unique(places[1]))
        is_ahead = self._mean_rates == self._mean_rates.max(0)
        self.leaders = np.where(is_ahead.sum(0) == 1, is_ahead.argmax(0), -1)

    def largest(self, most: int | None = None) -> list[int]:
        """Labels that occur, by their contribution; with `most`, so many for each side."""
        order = np.argsort(-self.contributions, kind="stable")
        order = order[self._mean_rates.max(0)[order] > 0]
        kept = [order[self.leaders[order] == side][:most] for side in range(-1, len(self._rates))]
        found: list[int] = order[np.isin(order, np.concatenate(kept[bool(most) :]))].tolist()
        return found

    def _amount(self, gains: Array) -> Record:
        """The labels were picked for their size, so the intervals hold for all of them at once."""
        mean, total = float(gains.mean().round(12)), float(self.contributions.sum().round(9))
        row: Record = {"contribution": mean + 0, "low": None, "high": None}
        if not too_few(len(gains)):
            error = gains.std(ddof=1) / np.sqrt(len(gains))
            margin = t_margin(error, len(gains) - 1, max(self._tests, 1))
            row.update(low=mean - margin, high=mean + margin)
        share = mean / total if total > 0 else None
        return row | {"share": share, "set_gain": total, "images": len(gains)}

    def rows(self, labels: Sequence[int]) -> Iterator[Record]:
        sides = list(self._rates)
        for start in range(0, len(labels), BLOCK):
            block = labels[start : start + BLOCK]
            gains = self._gains[:, block].toarray().T
            rates = np.array([side[:, block].toarray().T for side in self._rates.values()])
            for at, label in enumerate(block):
                means = dict(zip(sides, self._mean_rates[:, label].tolist(), strict=True))
                row: Record = self._amount(gains[at]) | {
                    "more_in": None,
                    "rates": means,
                    "examples": [],
                }
                if (leader := self.leaders[label]) >= 0:
                    examples = self._examples(gains[at], rates[:, at], leader)
                    row.update(more_in=sides[leader], examples=examples)
                yield row

    def _examples(self, gains: Array, rates: Array, leader: int) -> list[str]:
        lead = (rates[leader] - np.delete(rates, leader, 0).mean(0)).round(9)
        ahead = np.flatnonzero(lead > 0)
        clearest = ahead[np.lexsort((-gains[ahead].round(9), -lead[ahead]))[:EXAMPLES]]
        return list(map(str, self._ids[clearest]))

    def rest(self, listed: Sequence[int]) -> Record:
        """It has no interval: what is left when the largest are taken is low by that choice."""
        gains = self._gains.sum(1) - self._gains[:, listed].sum(1)
        unknown = dict.fromkeys(("low", "high", "more_in"))
        return self._amount(gains) | unknown | {"rates": {}, "examples": []}


def _rows(gains: PairGains, part: Part, against: str | None, top: int) -> Iterator[Record]:
    names = [concept_name(part, element) for element in gains.elements]
    kinds = [broad_kind(concept_name("objects", element[:1])) for element in gains.elements]
    kind_of = dict(zip(names, kinds, strict=True))
    levels = {"kind": kinds, "concept": names}
    labelled = {
        level: np.unique(np.array(of, object), return_inverse=True) for level, of in levels.items()
    }
    for subject in _subjects(gains, against):
        if not subject.is_filled.any():
            log.count("sets that no image fills")
            continue
        for level, (distinct, labels) in labelled.items():
            split = _Split(gains, subject, labels, len(distinct))
            listed = split.largest(top if level == "concept" else None)
            head = {"set": subject.name, "groups": subject.groups, "measure": part, "level": level}
            for name, row in zip(distinct[listed], split.rows(listed), strict=True):
                kind = kind_of[name] if level == "concept" else name
                yield {**head, "concept": name, "kind": kind, **row}
            if len(listed) < len(split.largest()):
                yield {**head, "concept": REST, "kind": None, **split.rest(listed)}


def split_gains(
    records: Iterable[Record],
    settings: ContentSettings = ContentSettings(),
    *,
    measure: Part = "objects",
    against: str | None = None,
    top: int = TOP,
) -> list[Record]:
    """For sets of two captions. `top` concepts are listed for each side, and then the rest."""
    with read_unions(records, settings.group) as store:
        if not store.ids:
            return []
        require_two_groups(store)
        if OTHERS in store.groups and len(store.groups) > 2:
            raise UsageError(
                f"a group is called `{OTHERS}`, as the rows call all but one. Rename it."
            )
        against = against and store.resolve(against, "--against")
        gains = PairGains(store, measure, settings.seed)
    rows = list(_rows(gains, measure, against, top))
    if not rows and gains.elements:
        raise CapvarError(
            "a gain needs two captions of an image in each of two groups, and no image has them. "
            "`capvar overlap --concepts` and `capvar rank` need only one."
        )
    signed = signature(
        group=settings.group, size=2, against=against, top=top, interval="simultaneous-t-95"
    )
    grouped = ({**row, "group_field": settings.group} for row in rows)
    return store.provenance.marked("contributions", grouped, "contributions", signed)


SHOWN = 12
NAMED = 5
LEAD = 1.25  # a group is said to add what it mentions so many times as often as the others
NOTE = (
    "Adds: to the gain of two mixed captions over two unmixed ones, per image, as written. "
    "In brackets: 95% intervals that hold for all concepts together, so * marks those that chance "
    "does not explain."
)


def _is_clear(row: Record) -> bool:
    return bool(row["more_in"]) and row["low"] is not None and row["low"] > 0


def _overall(rows: Sequence[Record]) -> list[Record]:
    """The rows of the widest subject, which comes last."""
    return [row for row in rows if row["set"] == rows[-1]["set"]]


def _of_level(rows: Iterable[Record], level: str) -> list[Record]:
    return [row for row in rows if row["level"] == level and row["concept"] != REST]


def _leads(group: str, row: Record) -> bool:
    """A concept also adds to a gain when groups mention it equally often, in different images."""
    others = [rate for side, rate in row["rates"].items() if side != group]
    return bool(row["more_in"] == group and row["rates"][group] >= LEAD * max(others))


def _added_by(rows: Sequence[Record]) -> dict[str, list[Record]]:
    """For each group, the rows that it leads in against all others."""
    own = [row for row in rows if len(row["groups"]) == 1] or rows
    groups = dict.fromkeys(group for row in own for group in row["groups"])
    return {group: [row for row in own if _leads(group, row)] for group in groups}


def _line(row: Record) -> dict[str, str]:
    return {
        row["level"].capitalize(): cell(row["concept"]) + "*" * _is_clear(row),
        "Adds": estimate(row, "contribution", "", "+z.3f"),
        "Of the gain": formatted(row["share"], "z.0%"),
        "More in": cell(row["more_in"]),
        "Example image": cell(row["examples"][:1]),
    }


def contribution_lines(rows: Sequence[Record]) -> Lines:
    overall = _overall(rows)
    title = (
        f"The gain of {cell(overall[0]['set'])}, {overall[0]['set_gain']:+.3f} {rows[0]['measure']}"
    )
    tables = {
        f"{title}, by kind": [*map(_line, _of_level(overall, "kind"))],
        f"{title}: the largest concepts": [*map(_line, _of_level(overall, "concept")[:SHOWN])],
    }
    tables["What each group adds"] = [
        {
            unit_of(rows[0]).capitalize(): cell(group),
            "What it adds most": cell(
                [r["concept"] + "*" * _is_clear(r) for r in _of_level(led, "concept")[:NAMED]]
            ),
        }
        for group, led in _added_by(rows).items()
    ]
    return {title: lines for title, lines in tables.items() if lines}


def contributions_table(rows: Sequence[Record]) -> str:
    first = _overall(rows)[0]
    gain = f"{first['set_gain']:+.3f} {first['measure']}"
    heading = f"The gain of {cell(first['set'])} is {gain} an image.\n"
    more = " --format csv has every pair, and --top more concepts."
    return page([heading, *grids(contribution_lines(rows))], NOTE + more, rows)


def _listing(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _clear(rows: Sequence[Record], level: str, most: int) -> list[str]:
    return [cell(row["concept"]) for row in _of_level(rows, level) if _is_clear(row)][:most]


def _gallery(group: str, led: Sequence[Record], groups: Sequence[str]) -> Gallery:
    concepts = _of_level(led, "concept")[:NAMED]
    if clear := _clear(led, "concept", NAMED):
        title = f"{cell(group)} adds {_listing(clear)}"
    elif concepts:
        names = _listing([cell(row["concept"]) for row in concepts])
        title = f"{cell(group)} leans to {names}, which may be chance"
    else:
        title = f"{cell(group)} adds nothing that stands out"
    inner = []
    for row in concepts:
        rates = ", ".join(f"{cell(side)} {100 * rate:.1f}" for side, rate in row["rates"].items())
        shown = [group, *(other for other in groups if other != group)]
        inner.append(
            Gallery(
                cell(row["concept"]) + " (may be chance)" * (not _is_clear(row)),
                [Card(name, image=name, groups=shown) for name in row["examples"]],
                f"Mentions in 100 captions: {rates}. "
                f"It adds {estimate(row, 'contribution', '', '+.3f')} an image.",
                is_open=True,
            )
        )
    return Gallery(title, inner=inner)


def _opening(rows: Sequence[Record]) -> list[str]:
    leads = [row for led in _added_by(rows).values() for row in _of_level(led, "concept")]
    clear = sorted(filter(_is_clear, leads), key=lambda row: -row["contribution"])
    parts = [
        f"{cell(group)} adds {_listing(_clear(led, 'concept', 3))}"
        for group, led in list(split_by(clear, "more_in").items())[:3]
    ]
    if parts:
        return [f"Most clearly, {'; '.join(parts)}."]
    return [
        f"No single concept of any {unit_of(rows[0])} adds clearly to the gain, "
        f"on {rows[-1]['images']:,} images."
    ]


def contributions_section(rows: Sequence[Record]) -> Section:
    overall, opening = _overall(rows), _opening(rows)
    kinds = [row for row in _of_level(overall, "kind") if row["share"] and row["kind"] != OTHER]
    if clear := [row for row in kinds if row["low"] is not None and row["low"] > 0][:3]:
        shares = [f"{cell(row['concept'])} ({row['share']:.0%})" for row in clear]
        opening.append(f"The largest clear parts of the gain: {_listing(shares)}.")
    figures = []
    for level in ("kind", "concept"):
        points = [
            point(
                row["concept"] + f" ({row['more_in']})" * bool(row["more_in"]), row, "contribution"
            )
            for row in _of_level(overall, level)[:MOST_DOTS]
        ]
        caption = f"What each {level} adds to the gain, and who mentions it most."
        figures += figure(f"contributions-{level}", caption, points, "dots", "Gain per image")
    groups = sorted({group for row in rows for group in row["groups"]})
    tables = contribution_lines(rows)
    tables["Each pair's largest concepts"] = [
        {"Pair": cell(name)} | _line(row)
        for name, of_pair in split_by((r for r in rows if len(r["groups"]) == 2), "set").items()
        for row in _of_level(of_pair, "concept")[:3]
    ]
    return Section(
        f"Which {unit_of(rows[0])} adds what?",
        opening,
        figures,
        tables,
        f"{NOTE} A concept can stand out through a translator's choice of word, or because a "
        "group writes more. Kinds are from WordNet's usual sense of a name.",
        galleries=[_gallery(group, led, groups) for group, led in _added_by(rows).items()],
        opening=opening,
    )


_METHOD = (
    "An element that two groups mention with chances p and q adds (p − q)² / 2 to their gain, "
    "estimated from distinct captions; its t interval is Bonferroni-corrected over all concepts."
)
ANALYSES.add(
    Analysis(
        "contributions",
        2,
        ContributionRow,
        contributions_table,
        contributions_section,
        method=_METHOD,
        key=("measure", "set", "level", "concept"),
    )
)
