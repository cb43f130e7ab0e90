"""`overlap --concepts`: what a group mentions more than the others do, for the same images."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from math import comb

import numpy as np

from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.analyses.shared.unions import require_two_groups, unit_of
from capvar_cli.graphs.graph import PARTS
from capvar_cli.graphs.store import Element, ImageStore, read_unions
from capvar_cli.records import log
from capvar_cli.records.kinds import Row
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import signature
from capvar_cli.render.cells import Lines, formatted, grids, p_value, page
from capvar_cli.render.sections import MOST_DOTS, Point, Section, figure, ranked, split_by
from capvar_cli.render.tables import cell
from capvar_cli.statistics.inference import Array, divide

# Rarer concepts cannot become discoveries, and would only add to the number of tests.
FEWEST_IMAGES = 5
EXAMPLES = 3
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
                is_ahead[:, at].sum(), is_present.sum(1), is_ahead.sum(1), 1 * is_present[:, at]
            ),
        )
    return z, p


def _at_the_others_rate(counts: Array, sizes: Array) -> Array:
    """The mentions that each group would have, if it wrote as the image's other groups do."""
    others = counts.sum(1, keepdims=True) - counts
    expected: Array = sizes * others / (sizes.sum(1, keepdims=True) - sizes)
    return expected


def _part_rows(store: ImageStore, part: str) -> Iterator[Record]:
    groups, names, sizes, blocks = store.groups, list[str](), [], []
    places: dict[Element, list[int]] = {}
    owners: list[int] = []
    for image in (image for image in store if len(image.members) > 1):
        for element in image.elements(part):
            places.setdefault(element, []).append(len(owners))
            owners.append(len(names))
        names.append(image.id)
        sizes.append(image.sizes(groups))
        blocks.append(image.counts(groups, part).T)
    if not owners:
        return
    counts, images, written = np.concatenate(blocks), np.array(owners), np.array(sizes)
    all_mentions = np.array([block.sum(0) for block in blocks])
    wordiness = divide(all_mentions.sum(0), _at_the_others_rate(all_mentions, written).sum(0))
    captions = written.sum(0)
    for element, rows in sorted(places.items()):
        if len(rows) < FEWEST_IMAGES:
            continue
        rows.sort(key=lambda row: names[owners[row]])
        mentioning, captions_there = counts[rows], written[images[rows]]
        (z, p), others = (
            _tests(mentioning, captions_there),
            _at_the_others_rate(mentioning, captions_there),
        )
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
                "concept": " ".join(element[::-1] if part == "attributes" else element),
                "mentions": int(mentions[at]),
                "rate": float(mentions[at] / captions[at]),
                "others_rate": float(usual[at] / captions[at]),
                "ratio": ratio,
                "length_adjusted_ratio": ratio and float(ratio / wordiness[at]),
                "examples": [names[owners[rows[row]]] for row in clearest if mentioning[row, at]],
                "z": float(z[at]),
                "p": float(p[at]),
            }


def distinctive_concepts(
    records: Iterable[Record], group: str = "lang", *, fdr: float = 0.05, top: int | None = None
) -> list[Record]:
    """The discoveries of each group and measure, the clearest first."""
    from scipy.stats import false_discovery_control

    with read_unions(records, group) as store:
        if not store.ids:
            return []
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
    signed = signature(group=group, test="exact-stratified", fdr=fdr, tests=len(tested), top=top)
    ranks: Counter[tuple[str, str]] = Counter()
    for row in found:
        ranks[row["measure"], row["group"]] += 1
        row.update(rank=ranks[row["measure"], row["group"]], group_field=group)
    kept = (row for row in found if not top or row["rank"] <= top)
    return store.provenance.marked("concepts", kept, "concepts", signed)


CONCEPTS_SHOWN = 5


def concepts_lines(rows: Sequence[Record], most: int) -> Lines:
    tables: Lines = {}
    for row in (row for row in rows if row["rank"] <= most):
        title = row["measure"].capitalize()
        line = {title: f"{cell(row['group'])}: {cell(row['concept'])}"}
        line |= {"Captions": f"{row['rate']:.1%}", "Others'": f"{row['others_rate']:.1%}"}
        line["Ratio*"] = formatted(row["length_adjusted_ratio"], ".1f")
        line |= {"q": p_value(row["q"]), "Example images": cell(row["examples"][:2])}
        tables.setdefault(title, []).append(line)
    return tables


def concepts_table(rows: Sequence[Record]) -> str:
    note = (
        "The share of a group's captions that mention it, and of the others' for the same images. "
        "* Adjusted for how much the group mentions in all. q: the false discovery rate. "
        f"Each group's first {CONCEPTS_SHOWN} are shown; --format csv has them all."
    )
    return page(grids(concepts_lines(rows, CONCEPTS_SHOWN)), note, rows)


CONCEPTS_LISTED = 10


def concepts_section(rows: Sequence[Record]) -> Section:
    first = next(iter(split_by(rows, "measure").values()))
    by_group, measure = split_by(first, "group"), first[0]["measure"]
    findings = [
        f"These {measure} are mentioned more often than by the others, for the same images."
    ]
    findings += [
        f"In {cell(group)}: {cell([row['concept'] for row in of_group[:5]])}."
        for group, of_group in by_group.items()
    ]
    shown = [
        row
        for of_group in by_group.values()
        for row in of_group[: max(1, MOST_DOTS // len(by_group))]
    ]
    points = [
        Point(f"{row['group']}: {row['concept']}", row[name], series=series)
        for row in shown
        for name, series in (("rate", "This group"), ("others_rate", "The others"))
    ]
    clearest = [
        f"{cell(row['group'])} mentions {cell(row['concept'])} ({row['rate']:.1%} of captions, "
        f"against {row['others_rate']:.1%})"
        for row in ranked((of_group[0] for of_group in by_group.values()), "z")[:2]
    ]
    caption = f"The {measure} that most clearly set each group apart."
    return Section(
        f"What does each {unit_of(rows[0])} mention more?",
        findings,
        figure("concepts", caption, points, "dots", "Captions that mention it", "~%"),
        concepts_lines(rows, CONCEPTS_LISTED),
        "A concept can stand out because of the translator's choice of word, or one writer's "
        "habit. Groups with longer captions mention most things more; Ratio* allows for that, and "
        "the test does not. q is the false discovery rate.",
        opening=[f"Compared with the others on the same images, {', and '.join(clearest)}."],
    )


_METHOD = (
    "Concepts were found by {tests} exact tests stratified by image, at a "
    "Benjamini–Hochberg false discovery rate of {fdr}."
)
ANALYSES.add(
    Analysis(
        "concepts",
        12,
        ConceptRow,
        concepts_table,
        concepts_section,
        method=_METHOD,
        key=("measure", "group", "rank"),
    )
)
