"""`overlap --contributions`: a gain, split exactly into concepts and into broad kinds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from capvar_cli import defaults
from capvar_cli.analyses import MOST_DOTS, Analysis, Interval, split_by
from capvar_cli.analyses.floors import Verdict, floor_of, judged_findings, why_unjudged
from capvar_cli.analyses.gains import Comparison, CoverageRows, Subject
from capvar_cli.analyses.inputs import Bootstrap, Mentions, require_two_groups, signed, unit_of
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.graphs.graph import Part, bare_name
from capvar_cli.graphs.store import Element, ImageStore
from capvar_cli.graphs.vocabulary import OTHER, broad_kind
from capvar_cli.measures.coverage import count_sets
from capvar_cli.measures.draws import GroupSet
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.render.document import (
    Card,
    Chart,
    Document,
    Gallery,
    Line,
    Link,
    Number,
    Table,
    estimate,
    point,
)
from capvar_cli.statistics.inference import Array, t_margin, too_few

ALL_PAIRS, OTHERS, REST = "mixed", "others", "(the rest)"
TOP = 10
SHOWN, NAMED = 12, 5  # concepts in a table, and in a sentence
LEAD = 1.25  # a group is said to add what it mentions so many times as often as the others
EXAMPLES = 3
BLOCK = 32  # labels whose values for every image are held at once


class ContributionRow(Interval, Verdict):
    """The floor and the verdict are those that `compare` gives the whole gain of the set."""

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


def _subjects(mentions: Mentions, against: str | None) -> Iterator[_Subject]:
    """A slot's gain comes to (p - q)² / 2, where two groups mention it with chances p and q."""
    groups = mentions.groups
    unmixed = {group: mentions.chances((group, group)) for group in groups}
    totals = {group: np.zeros(len(mentions.owners)) for group in groups}
    filled = {group: np.ones(len(mentions.ids), bool) for group in groups}
    for pair in (pair for pair in combinations(groups, 2) if against in (None, *pair)):
        values, is_filled = mentions.chances(pair)
        for chances, fills_baseline in (unmixed[group] for group in pair):
            values -= chances / 2
            is_filled &= fills_baseline
        yield _Subject("+".join(pair), [*pair], {g: [g] for g in pair}, values, is_filled)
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

    def __init__(self, mentions: Mentions, subject: _Subject, labels: Array, count: int) -> None:
        self._ids = np.array(mentions.ids)[subject.is_filled]
        is_used = subject.is_filled[mentions.owners]
        places = (subject.is_filled.cumsum() - 1)[mentions.owners[is_used]], labels[is_used]

        def by_image(values: Array) -> sparse.csc_array:
            return sparse.csc_array((values[is_used], places), (len(self._ids), count))

        self._gains = by_image(subject.gains)
        self._rates = {
            side: by_image(np.mean([mentions.rates(group) for group in groups], 0))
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
        if most:
            kept = [order[self.leaders[order] == side][:most] for side in range(len(self._rates))]
            order = order[np.isin(order, np.concatenate(kept))]
        return list(map(int, order))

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
                row = self._amount(gains[at])
                row.update(more_in=None, rates=means, examples=[])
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


def _concept_name(part: str, element: Element) -> str:
    """`red car`, `man ride horse`. A second thing of one name is the same concept."""
    return " ".join(map(bare_name, element[::-1] if part == "attributes" else element))


def _verdicts(store: ImageStore, part: Part, against: str | None, seed: int) -> dict[str, Record]:
    """Of each subject, by its name."""
    groups = store.groups
    pairs: list[GroupSet] = [pair for pair in combinations(groups, 2) if against in (None, *pair)]
    subjects = [Subject("+".join(pair), [pair]) for pair in pairs]
    for group in [against] if against else groups:
        subjects.append(Subject(f"{group}+{OTHERS}", [p for p in pairs if group in p], True))
    if len(groups) == 2:
        del subjects[1:]
    subjects.append(Subject(ALL_PAIRS, pairs, is_pooled=True))
    sets = [*((group, group) for group in groups), *pairs]
    with log.muted():
        rows = CoverageRows().read(count_sets(store, sets, part))
    comparison = Comparison(rows, None, "holm", Bootstrap(defaults.RESAMPLES, seed))
    return {
        row["set"]: {name: row[name] for name in Verdict.__annotations__}
        for row in judged_findings(comparison, part, subjects)
    }


def _rows(
    store: ImageStore, mentions: Mentions, part: Part, against: str | None, top: int
) -> Iterator[Record]:
    elements = {image.id: image.elements(part) for image in store}
    slots = [element for name in mentions.ids for element in elements[name]]
    names = [_concept_name(part, element) for element in slots]
    kinds = [broad_kind(bare_name(element[0])) for element in slots]
    kind_of = dict(zip(names, kinds, strict=True))
    levels = {"kind": kinds, "concept": names}
    labelled = {
        level: np.unique(np.array(of, object), return_inverse=True) for level, of in levels.items()
    }
    for subject in _subjects(mentions, against):
        if not subject.is_filled.any():
            log.count("sets that no image fills")
            continue
        for level, (distinct, labels) in labelled.items():
            split = _Split(mentions, subject, labels, len(distinct))
            listed = split.largest(top if level == "concept" else None)
            head = {"set": subject.name, "groups": subject.groups, "measure": part, "level": level}
            for name, row in zip(distinct[listed], split.rows(listed), strict=True):
                kind = kind_of[name] if level == "concept" else name
                yield {**head, "concept": name, "kind": kind, **row}
            if len(listed) < len(split.largest()):
                yield {**head, "concept": REST, "kind": None, **split.rest(listed)}


def split_gains(
    store: ImageStore, part: Part, against: str | None, top: int, seed: int
) -> list[ContributionRow]:
    """For sets of two captions. `top` concepts are listed for each side, and then the rest."""
    require_two_groups(store)
    if OTHERS in store.groups and len(store.groups) > 2:
        raise UsageError(f"a group is called `{OTHERS}`, as the rows call all but one. Rename it.")
    against = against and store.resolve(against, "--against")
    mentions = Mentions(store, store.groups, part, seed)
    rows = list(_rows(store, mentions, part, against, top))
    if not rows and len(mentions.owners):
        raise CapvarError(
            "a gain needs two captions of an image in each of two groups, and no image has them. "
            "`capvar overlap --concepts` and `capvar rank` need only one."
        )
    verdicts = _verdicts(store, part, against, seed) if rows else {}
    rows = [row | verdicts[row["set"]] for row in rows]
    return signed(
        "contributions", rows, store, size=2, against=against, top=top, interval="simultaneous-t-95"
    )


def _clears_floor(row: ContributionRow) -> bool:
    """Otherwise a concept that stands out may be a translator's word."""
    return row.get("verdict") == "more" or row.get("floor_source") == "none"


def _is_clear(row: ContributionRow) -> bool:
    return bool(row["more_in"]) and (row["low"] or 0) > 0 and _clears_floor(row)


def _verdict(row: ContributionRow) -> str:
    gain = (
        f"Two mixed captions gain {row['set_gain']:+.3f} {row['measure']} an image ({row['set']})"
    )
    if reason := why_unjudged(row):
        return f"{gain}. {reason}"
    floor = f", where translation alone can give {floor_of(row)}" if row["floor_percent"] else ""
    return f"{gain}. The verdict on that is `{row['verdict']}`{floor}."


def _link(row: ContributionRow, text: str) -> Link:
    """To the images in which the group that leads mentions the concept."""
    group = "" if row["more_in"] in (None, OTHERS) else str(row["more_in"])
    return Link(text, concept=row["concept"], group=group)


def _starred(row: ContributionRow) -> str:
    return f"{row['concept']}*" if _is_clear(row) else row["concept"]


def _of_level(rows: Iterable[ContributionRow], level: str) -> list[ContributionRow]:
    return [row for row in rows if row["level"] == level and row["concept"] != REST]


def _added_by(rows: Sequence[ContributionRow]) -> dict[str, list[ContributionRow]]:
    """For each group, the concepts that it leads in against all others.

    A concept also adds to a gain when groups mention it equally often, in different images.
    """
    own = [row for row in rows if len(row["groups"]) == 1] or rows
    added: dict[str, list[ContributionRow]] = {group: [] for row in own for group in row["groups"]}
    for row in _of_level(own, "concept"):
        second, first = sorted(row["rates"].values())[-2:]
        if row["more_in"] in added and first >= LEAD * second:
            added[str(row["more_in"])].append(row)
    return added


def _line(row: ContributionRow) -> Line:
    name = _starred(row)
    return {
        row["level"].capitalize(): _link(row, name) if row["level"] == "concept" else name,
        "Adds": estimate(row, "contribution", "+z.3f"),
        "Of the gain": Number(row["share"], "z.0%"),
        "More in": row["more_in"] or "",
        "Example image": [Link(image, image=image) for image in row["examples"][:1]],
    }


def _joined(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def _gallery(group: str, led: Sequence[ContributionRow], groups: Iterable[str]) -> Gallery:
    if clear := [row["concept"] for row in led if _is_clear(row)]:
        title = f"{group} adds {_joined(clear[:NAMED])}"
    elif led:
        names = _joined(row["concept"] for row in led[:NAMED])
        title = f"{group} leans to {names}, which may be chance or wording"
    else:
        title = f"{group} adds nothing that stands out"
    inner, shown = [], [group, *(other for other in groups if other != group)]
    for row in led[:NAMED]:
        rates = ", ".join(f"{side} {100 * rate:.1f}" for side, rate in row["rates"].items())
        adds = estimate(row, "contribution", "+.3f")
        note = f"Mentions in 100 captions: {rates}. It adds {adds} an image."
        name = row["concept"] if _is_clear(row) else f"{row['concept']} (not clear)"
        cards = [
            Card(image, image=image, groups=shown, concept=row["concept"])
            for image in row["examples"]
        ]
        link = _link(row, f"All images where {group} mentions {row['concept']}")
        inner.append(Gallery(name, cards, note, is_open=True, link=link))
    return Gallery(title, inner=inner)


def _headline(
    overall: Sequence[ContributionRow], leads: Iterable[ContributionRow]
) -> Iterator[str]:
    clear = sorted(filter(_is_clear, leads), key=lambda row: -row["contribution"])
    parts = [
        f"{group} adds {_joined(row['concept'] for row in led[:3])}"
        for group, led in split_by(clear, "more_in").items()
    ]
    if not _clears_floor(overall[0]):
        yield _verdict(overall[0])
    if parts:
        yield f"Most clearly, {'; '.join(parts[:3])}."
    else:
        unit, images = unit_of(overall[0]), log.counted(overall[0]["images"], "images")
        yield f"No single concept of any {unit} adds clearly to the gain, on {images}."
    shares = [
        f"{row['concept']} ({row['share']:.0%})"
        for row in _of_level(overall, "kind")
        if row["share"] and row["kind"] != OTHER and (row["low"] or 0) > 0
    ]
    if shares and _clears_floor(overall[0]):
        yield f"The largest clear parts of the gain: {_joined(shares[:3])}."


def _chart(rows: Sequence[ContributionRow], level: str) -> Chart:
    points = [
        point(
            f"{r['concept']} ({r['more_in']})" if r["more_in"] else r["concept"], r, "contribution"
        )
        for r in _of_level(rows, level)[:MOST_DOTS]
    ]
    caption = f"What each {level} adds to the gain, and who mentions it most."
    return Chart("dots", f"contributions-{level}", caption, points, "Gain per image")


@Analysis("contributions", 2, ContributionRow, key=["measure", "set", "level", "concept"])
def contributions_document(rows: Sequence[ContributionRow]) -> Document:
    last, unit, added = rows[-1], unit_of(rows[0]), _added_by(rows)
    overall = [row for row in rows if row["set"] == last["set"]]  # the widest subject comes last
    groups = sorted({group for row in rows for group in row["groups"]})
    leads = [row for led in added.values() for row in led]
    by_group: list[Line] = [
        {
            unit.capitalize(): group,
            "What it mentions more": [_link(r, _starred(r)) for r in led[:NAMED]],
        }
        for group, led in added.items()
    ]
    by_pair: list[Line] = [
        {"Pair": name, "Its verdict": row.get("verdict", "unclear"), **_line(row)}
        for name, of_pair in split_by((r for r in rows if len(r["groups"]) == 2), "set").items()
        for row in _of_level(of_pair, "concept")[:3]
    ]
    return Document(
        f"Which {unit} adds what?",
        [*_headline(overall, leads)],
        links=[_link(row, row["concept"]) for row in leads if _is_clear(row)],
        findings=[_verdict(last)] if _clears_floor(last) else [],
        tables=[
            Table("The gain, by kind", [*map(_line, _of_level(overall, "kind"))]),
            Table("Its largest concepts", [*map(_line, _of_level(overall, "concept")[:SHOWN])]),
            Table("Each group's largest concepts", by_group),
            Table("Each pair's largest concepts", by_pair, is_detail=True),
        ],
        notes=[
            "Adds: to the gain of two mixed captions over two unmixed ones, per image, as written. "
            "In brackets: 95% intervals that hold for all concepts together, so * marks those that "
            "chance does not explain, in a gain that clears the floor of translation. "
            "--format csv has every pair, and --top more concepts."
        ],
        method="An element that two groups mention with chances p and q adds (p − q)² / 2 to their "
        "gain, estimated from distinct captions; its t interval is Bonferroni-corrected over all "
        "concepts. Among translated captions, a concept counted only where the whole gain lay "
        "above the floor that translation alone gives.",
        charts=[_chart(overall, "kind"), _chart(overall, "concept")],
        examples=[_gallery(group, led, groups) for group, led in added.items()],
        limits="A concept can stand out through a translator's choice of word, or because a group "
        "writes more. Kinds are from WordNet's usual sense of a name.",
    )
