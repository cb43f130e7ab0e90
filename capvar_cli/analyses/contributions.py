"""`overlap --contributions`: a gain, split exactly into concepts and into broad kinds."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from capvar_cli import defaults
from capvar_cli.analyses import MOST_DOTS, Analysis, Interval, ranked, split_by
from capvar_cli.analyses.floors import Verdict, floor_of, judged_findings, why_unjudged
from capvar_cli.analyses.gains import Comparison, CoverageRows, Subject
from capvar_cli.analyses.inputs import (
    Bootstrap,
    Mentions,
    in_words,
    require_two_groups,
    signed,
    unit_of,
)
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.graphs.graph import Part, bare_name
from capvar_cli.graphs.store import ImageStore
from capvar_cli.graphs.vocabulary import OTHER, broad_kind
from capvar_cli.measures.coverage import count_sets
from capvar_cli.measures.draws import GroupSet, set_name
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


class _Gain(NamedTuple):
    """Of a pair, of one group with each of the others, or of all pairs."""

    subject: Subject
    sides: dict[str, list[str]]
    values: Array  # of each slot
    is_filled: Array  # of each image


def _gains(mentions: Mentions, against: str | None) -> Iterator[_Gain]:
    """A slot's gain comes to (p - q)² / 2, where two groups mention it with chances p and q."""
    groups = mentions.groups
    pairs: list[GroupSet] = [pair for pair in combinations(groups, 2) if against in (None, *pair)]
    unmixed = {group: mentions.chances((group, group)) for group in groups}
    totals = {group: np.zeros(len(mentions.owners)) for group in groups}
    filled = {group: np.ones(len(mentions.ids), bool) for group in groups}
    for pair in pairs:
        values, is_filled = mentions.chances(pair)
        for chances, fills_baseline in (unmixed[group] for group in pair):
            values -= chances / 2
            is_filled &= fills_baseline
        yield _Gain(Subject(set_name(pair), [pair]), {g: [g] for g in pair}, values, is_filled)
        for group in pair:
            totals[group] += values / (len(groups) - 1)
            filled[group] &= is_filled
    if len(groups) == 2:
        return
    for group in [against] if against else groups:
        subject = Subject(f"{group}+{OTHERS}", [p for p in pairs if group in p], is_pooled=True)
        sides = {group: [group], OTHERS: [other for other in groups if other != group]}
        yield _Gain(subject, sides, totals[group], filled[group])
    if not against:
        mean = np.mean([*totals.values()], 0)
        is_filled = np.all([*filled.values()], 0)
        yield _Gain(Subject(ALL_PAIRS, pairs, True), {g: [g] for g in groups}, mean, is_filled)


def _split(
    mentions: Mentions, gain: _Gain, names: Array, labels: Array, top: int | None
) -> Iterator[tuple[str, Record]]:
    """By the slots' `labels`, which number the `names`: `top` for each side, and then the rest."""
    sides, ids = list(gain.sides), np.array(mentions.ids)[gain.is_filled]
    is_used = gain.is_filled[mentions.owners]
    owners, labels = (gain.is_filled.cumsum() - 1)[mentions.owners[is_used]], labels[is_used]
    rates = [np.mean([*map(mentions.rates, groups)], 0) for groups in gain.sides.values()]
    values = np.array([gain.values, *rates])[:, is_used]
    means = np.array([np.bincount(labels, own / len(ids)) for own in values]).round(12)
    contributions, mean_rates = means[0], means[1:]
    total = float(contributions.sum().round(9))
    is_ahead = mean_rates == mean_rates.max(0)
    leaders = np.where(is_ahead.sum(0) == 1, is_ahead.argmax(0), -1)
    order = np.argsort(-contributions, kind="stable")
    listed = order = order[mean_rates.max(0)[order] > 0]
    if top:
        kept = [order[leaders[order] == side][:top] for side in range(len(sides))]
        listed = order[np.isin(order, np.concatenate(kept))]

    def split_off(is_chosen: Array) -> tuple[Record, Array, Array]:
        """Those slots' row, and their gain and each side's rate in each image."""
        gains, *rates = (np.bincount(owners[is_chosen], v[is_chosen], len(ids)) for v in values)
        mean = float(gains.mean().round(12))
        row: Record = {"contribution": mean + 0, "low": None, "high": None}
        row.update(share=mean / total if total > 0 else None, set_gain=total, images=len(ids))
        return row | {"more_in": None, "rates": {}, "examples": []}, gains, np.array(rates)

    # The labels were picked for their size, so the intervals hold for all of them at once.
    tests = len(np.unique(labels))
    for label in listed:
        row, gains, by_side = split_off(labels == label)
        row["rates"] = dict(zip(sides, mean_rates[:, label].tolist(), strict=True))
        if not too_few(len(ids)):
            margin = t_margin(gains.std(ddof=1) / np.sqrt(len(ids)), len(ids) - 1, tests)
            row.update(low=row["contribution"] - margin, high=row["contribution"] + margin)
        if (leader := leaders[label]) >= 0:
            lead = (by_side[leader] - np.delete(by_side, leader, 0).mean(0)).round(9)
            ahead = np.flatnonzero(lead > 0)
            clearest = ahead[np.lexsort((-gains[ahead].round(9), -lead[ahead]))[:EXAMPLES]]
            row.update(more_in=sides[leader], examples=ids[clearest].tolist())
        yield names[label], row
    # It has no interval: what is left when the largest are taken is low by that choice.
    if len(listed) < len(order):
        yield REST, split_off(~np.isin(labels, listed))[0]


def split_gains(
    store: ImageStore,
    part: Part,
    against: str | None,
    top: int,
    seed: int,
    counts: CoverageRows | None = None,
) -> list[ContributionRow]:
    """For sets of two captions. `counts` are the rows that `compare` has read, if it has."""
    require_two_groups(store)
    if OTHERS in store.groups and len(store.groups) > 2:
        raise UsageError(f"a group is called `{OTHERS}`, as the rows call all but one. Rename it.")
    against = against and store.resolve(against, "--against")
    mentions = Mentions(store, store.groups, part, seed)
    elements = {image.id: image.elements(part) for image in store}
    # A second thing of one name is the same concept.
    slots = [tuple(map(bare_name, element)) for i in mentions.ids for element in elements[i]]
    concepts, kinds = [*map(in_words, slots)], [broad_kind(slot[0]) for slot in slots]
    kind_of = dict(zip(concepts, kinds, strict=True))
    levels = {
        level: np.unique(np.array(names, object), return_inverse=True)
        for level, names in {"kind": kinds, "concept": concepts}.items()
    }
    rows, subjects = list[Record](), []
    for gain in _gains(mentions, against):
        subjects.append(gain.subject)
        if not gain.is_filled.any():
            log.count("sets that no image fills")
            continue
        groups = [side for side in gain.sides if side in store.groups]
        for level, (names, labels) in levels.items():
            head = {"set": gain.subject.name, "groups": groups, "measure": part, "level": level}
            for name, row in _split(
                mentions, gain, names, labels, None if level == "kind" else top
            ):
                kind = name if level == "kind" else kind_of.get(name)
                rows.append({**head, "concept": name, "kind": kind, **row})
    if not slots:
        return []
    if not rows:
        raise CapvarError(
            "a gain needs two captions of an image in each of two groups, and no image has them. "
            "`capvar overlap --concepts` and `capvar rank` need only one."
        )
    # The verdict needs the gain at equal length, and the floor, which `compare` works out.
    sets: list[GroupSet] = [(group, group) for group in store.groups]
    sets += [subject.sets[0] for subject in subjects if not subject.is_pooled]
    if not counts or not set(sets) <= set(counts.sets):
        with log.muted():
            counts = CoverageRows().read(count_sets(store, sets, part))
    comparison = Comparison(counts, None, "holm", Bootstrap(defaults.RESAMPLES, seed))
    judged = {row["set"]: row for row in judged_findings(comparison, part, subjects)}
    for row in rows:
        row.update({name: judged[row["set"]][name] for name in Verdict.__annotations__})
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


def _starred(row: ContributionRow) -> Link:
    return _link(row, f"{row['concept']}*" if _is_clear(row) else row["concept"])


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
    link = _starred(row)
    return {
        row["level"].capitalize(): link if row["level"] == "concept" else link.text,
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
    overall: Sequence[ContributionRow], clear: Iterable[ContributionRow]
) -> Iterator[str]:
    parts = [
        f"{group} adds {_joined(row['concept'] for row in led[:3])}"
        for group, led in split_by(ranked(clear, "contribution"), "more_in").items()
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
    points = []
    for row in _of_level(rows, level)[:MOST_DOTS]:
        leader = f" ({row['more_in']})" if row["more_in"] else ""
        points.append(point(row["concept"] + leader, row, "contribution"))
    caption = f"What each {level} adds to the gain, and who mentions it most."
    return Chart("dots", f"contributions-{level}", caption, points, "Gain per image")


@Analysis("contributions", 2, ContributionRow, key=["measure", "set", "level", "concept"])
def contributions_document(rows: Sequence[ContributionRow]) -> Document:
    last, unit, added = rows[-1], unit_of(rows[0]), _added_by(rows)
    overall = [row for row in rows if row["set"] == last["set"]]  # the widest subject comes last
    groups = sorted({group for row in rows for group in row["groups"]})
    clear = [row for led in added.values() for row in led if _is_clear(row)]
    by_group: list[Line] = [
        {unit.capitalize(): group, "What it mentions more": [*map(_starred, led[:NAMED])]}
        for group, led in added.items()
    ]
    by_pair: list[Line] = [
        {"Pair": name, "Its verdict": row.get("verdict", "unclear"), **_line(row)}
        for name, of_pair in split_by((r for r in rows if len(r["groups"]) == 2), "set").items()
        for row in _of_level(of_pair, "concept")[:3]
    ]
    return Document(
        f"Which {unit} adds what?",
        [*_headline(overall, clear)],
        links=[_link(row, row["concept"]) for row in clear],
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
