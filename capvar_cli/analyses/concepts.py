"""`overlap --concepts`: what a group mentions more than the others do, for the same images."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from math import comb

import numpy as np

from capvar_cli.analyses import MOST_DOTS, Analysis, method_of, ranked, split_by
from capvar_cli.analyses.inputs import in_words, require_two_groups, signed, unit_of
from capvar_cli.graphs.graph import PARTS, Part
from capvar_cli.graphs.store import Element, ImageStore
from capvar_cli.records import log
from capvar_cli.records.kinds import Row
from capvar_cli.records.record import Record
from capvar_cli.render.document import Chart, Document, Line, Link, Number, Point, PValue, Table
from capvar_cli.statistics.inference import Array, divide

# Rarer concepts cannot become discoveries, and would only add to the number of tests.
FEWEST_IMAGES = 5
EXAMPLES = 3
SHOWN, LISTED = 5, 10  # of each group: in the terminal, and in the report
# A smaller excess, in standard deviations, gets a p of 1 without the exact test.
SMALLEST_Z = 1


class ConceptRow(Row):
    group: str
    group_field: str
    measure: str
    concept: str
    mentions: int
    rank: int
    rate: float
    others_rate: float
    z: float
    p: float
    q: float
    ratio: float | None
    length_adjusted_ratio: float | None
    examples: list[str]


@lru_cache(maxsize=1 << 14)
def _chances(total: int, marked: int, drawn: int, repeats: int = 1) -> Array:
    """The distribution of the sum of `repeats` hypergeometric counts."""
    if repeats > 1:
        first, second = (_chances(total, marked, drawn, (repeats + odd) // 2) for odd in (0, 1))
        return np.convolve(first, second)
    ways = [
        comb(marked, k) * comb(total - marked, drawn - k) for k in range(min(marked, drawn) + 1)
    ]
    return np.array([count / comb(total, drawn) for count in ways])


def upper_tail(observed: int, totals: Array, marked: Array, drawn: Array) -> float:
    """The exact chance of `observed` or more, drawing from an urn for each image."""
    chances = np.ones(1)
    urns = Counter(zip(totals.tolist(), marked.tolist(), drawn.tolist(), strict=True))
    for urn, repeats in sorted(urns.items()):
        chances = np.convolve(chances, _chances(*urn, repeats))
    return min(1.0, float(chances[observed:].sum()))


def _tests(counts: Array, sizes: Array) -> tuple[Array, Array]:
    """Each group's z and p for one concept. Rows are the images where anyone mentions it.

    One test shuffles an image's captions. The other shuffles its groups whole, since captions
    of one group can copy each other. The larger p holds under both.
    """
    total, marked = sizes.sum(1, keepdims=True), counts.sum(1, keepdims=True)
    expected = sizes * marked / total
    variance = (expected * (total - marked) * (total - sizes) / (total * (total - 1))).sum(0)
    z = np.nan_to_num(divide((counts - expected).sum(0), np.sqrt(variance)))
    is_present, is_ahead = sizes > 0, counts * total > sizes * marked
    p = np.ones(len(z))
    for at in np.flatnonzero(z > SMALLEST_Z):
        p[at] = max(
            upper_tail(counts[:, at].sum(), total[:, 0], marked[:, 0], sizes[:, at]),
            upper_tail(
                is_ahead[:, at].sum(),
                is_present.sum(1),
                is_ahead.sum(1),
                is_present[:, at].astype(int),
            ),
        )
    return z, p


def _at_the_others_rate(counts: Array, sizes: Array) -> Array:
    """The mentions that each group would have, if it wrote as the image's other groups do."""
    others = counts.sum(1, keepdims=True) - counts
    expected: Array = sizes * others / (sizes.sum(1, keepdims=True) - sizes)
    return expected


def _part_rows(store: ImageStore, part: Part) -> Iterator[Record]:
    groups, places = store.groups, defaultdict[Element, list[tuple[str, int, int]]](list)
    sizes, blocks = list[list[int]](), list[Array]()
    for image in (image for image in store if len(image.members) > 1):
        for column, element in enumerate(image.elements(part)):
            places[element].append((image.id, len(blocks), column))
        sizes.append(image.sizes(groups))
        blocks.append(image.counts(groups, part))
    if not places:
        return
    written, all_mentions = np.array(sizes), np.array([block.sum(1) for block in blocks])
    wordiness = divide(all_mentions.sum(0), _at_the_others_rate(all_mentions, written).sum(0))
    captions = written.sum(0)
    for element, found in sorted(places.items()):
        if len(found) < FEWEST_IMAGES:
            continue
        found.sort()
        mentioning = np.array([blocks[image][:, column] for _, image, column in found])
        captions_there = written[[image for _, image, _ in found]]
        z, p = _tests(mentioning, captions_there)
        others = _at_the_others_rate(mentioning, captions_there)
        mentions, usual = mentioning.sum(0), others.sum(0)
        for at, group in enumerate(groups):
            if p[at] == 1:
                yield {"p": 1.0}
                continue
            clearest = np.argsort(others[:, at] - mentioning[:, at], kind="stable")[:EXAMPLES]
            ratio = float(mentions[at] / usual[at]) if usual[at] else None
            yield {
                "group": group,
                "measure": part,
                "concept": in_words(element),
                "mentions": int(mentions[at]),
                "rate": float(mentions[at] / captions[at]),
                "others_rate": float(usual[at] / captions[at]),
                "ratio": ratio,
                "length_adjusted_ratio": ratio and float(ratio / wordiness[at]),
                "examples": [found[row][0] for row in clearest if mentioning[row, at]],
                "z": float(z[at]),
                "p": float(p[at]),
            }


def distinctive_concepts(store: ImageStore, fdr: float, top: int | None) -> list[ConceptRow]:
    """The discoveries of each group and measure, the clearest first."""
    from scipy.stats import false_discovery_control

    require_two_groups(store)
    tested = [row for part in PARTS for row in _part_rows(store, part)]
    adjusted = false_discovery_control([row["p"] for row in tested]) if tested else []
    found: list[Record] = [
        row | {"q": float(q)} for row, q in zip(tested, adjusted, strict=True) if q <= fdr
    ]
    found.sort(key=lambda row: (PARTS.index(row["measure"]), row["group"], -row["z"]))
    log.count("tests", len(tested))
    log.count("discoveries", len(found))
    if not found:
        log.say(f"no group mentions anything clearly more than the others, at --fdr {fdr:g}.")
    for _, ranking in groupby(found, lambda row: (row["measure"], row["group"])):
        for rank, row in enumerate(ranking, 1):
            row["rank"] = rank
    kept = (row for row in found if not top or row["rank"] <= top)
    return signed(
        "concepts", kept, store, test="exact-stratified", fdr=fdr, tests=len(tested), top=top
    )


def _link(row: ConceptRow, text: str) -> Link:
    return Link(text, concept=row["concept"], group=row["group"])


def _line(row: ConceptRow) -> Line:
    return {
        "Concept": _link(row, f"{row['group']}: {row['concept']}"),
        "Captions": Number(row["rate"], ".1%"),
        "Others'": Number(row["others_rate"], ".1%"),
        "Ratio*": Number(row["length_adjusted_ratio"], ".1f"),
        "q": PValue(row["q"]),
        "Example images": [
            Link(image, image=image, concept=row["concept"]) for image in row["examples"][:2]
        ],
    }


@Analysis("concepts", 12, ConceptRow, key=["measure", "group", "rank"])
def concepts_document(rows: Sequence[ConceptRow]) -> Document:
    measure, tables = rows[0]["measure"], []
    for name, of_measure in split_by(rows, "measure").items():
        first = [_line(row) for row in of_measure if row["rank"] <= SHOWN]
        more = [_line(row) for row in of_measure if SHOWN < row["rank"] <= LISTED]
        tables += [Table(name.capitalize(), first), Table(f"More {name}", more, is_detail=True)]
    by_group = split_by((row for row in rows if row["measure"] == measure), "group")
    points = [
        Point(f"{row['group']}: {row['concept']}", rate, series=series)
        for of_group in by_group.values()
        for row in of_group[: max(1, MOST_DOTS // len(by_group))]
        for rate, series in ((row["rate"], "This group"), (row["others_rate"], "The others"))
    ]
    clearest = [
        f"{row['group']} mentions {row['concept']} ({row['rate']:.1%} of captions, "
        f"against {row['others_rate']:.1%})"
        for row in ranked((of_group[0] for of_group in by_group.values()), "z")[:2]
    ]
    caption = f"The {measure} that most clearly set each group apart."
    method = (
        "Concepts were found by {tests} exact tests stratified by image, at a "
        "Benjamini–Hochberg false discovery rate of {fdr}."
    )
    return Document(
        f"What does each {unit_of(rows[0])} mention more?",
        [f"Compared with the others on the same images, {', and '.join(clearest)}."],
        findings=[
            f"In {group}: {', '.join(row['concept'] for row in of_group[:SHOWN])}."
            for group, of_group in by_group.items()
        ],
        tables=tables,
        notes=[
            "The share of a group's captions that mention it, and of the others' for the same "
            "images. * Adjusted for how much the group mentions in all. q: the false discovery "
            "rate. Each group's first concepts are shown; --format csv has them all."
        ],
        method=method_of(rows, "concepts", method),
        charts=[Chart("dots", "concepts", caption, points, "Captions that mention it", form="~%")],
        links=[_link(row, row["concept"]) for of in by_group.values() for row in of[:SHOWN]],
        limits="A concept can stand out because of the translator's choice of word, or one "
        "writer's habit. Groups with longer captions mention most things more; Ratio* allows for "
        "that, and the test does not.",
    )
