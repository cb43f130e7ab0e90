"""`overlap`: how much of their graphs two groups share, at equal numbers of captions."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice, permutations
from math import comb

import numpy as np

from capvar_cli import defaults, limits
from capvar_cli.analyses import (
    MOST_DOTS,
    Analysis,
    Difference,
    Interval,
    ends,
    method_of,
    ranked,
    split_by,
)
from capvar_cli.analyses.inputs import Bootstrap, require_two_groups, signed, unit_of
from capvar_cli.errors import CapvarError
from capvar_cli.graphs.graph import PARTS
from capvar_cli.graphs.store import Image, ImageStore
from capvar_cli.measures.coverage import LARGEST_DEFAULT_SIZE
from capvar_cli.measures.draws import Drawer, GroupSet
from capvar_cli.records import log
from capvar_cli.records.kinds import Row
from capvar_cli.records.record import AnyRecord, Record
from capvar_cli.render.document import (
    INTERVALS,
    Chart,
    Document,
    Line,
    Number,
    Point,
    Table,
    difference_cells,
    estimate,
    point,
)
from capvar_cli.statistics import inference
from capvar_cli.statistics.inference import Array, Correction, divide

Pair = tuple[str, str]
TESTS_PER_BLOCK = 500


class OverlapRow(Interval, Difference):
    measure: str
    group_field: str
    groups: list[str]
    size: int
    images: int
    shared: float | None
    union: float | None
    jaccard: float | None


class OverlapTestRow(Row, Difference):
    measure: str
    groups: list[str]
    other: list[str]
    size: int
    images: int


def _shared_and_union(image: Image, drawers: Sequence[Drawer]) -> tuple[Array, bool]:
    """By (shared, union), part, side and side: the means over all pairs of draws."""
    drawn = [drawer.draws(image) for drawer in drawers]
    draws = np.array([draw for of_side, _ in drawn for draw in of_side], int)
    result = np.full((2, len(PARTS), len(drawers), len(drawers)), np.nan)
    if len(draws):
        side = np.repeat(np.eye(len(drawers)), [len(of_side) for of_side, _ in drawn], axis=1)
        origins = np.eye(len(image.origins), dtype=np.float32)[image.origins][draws].sum(1)
        are_apart = origins @ origins.T == 0  # no text, and no copy of one, is on both sides
        pairs = side @ are_apart @ side.T
        for at, part in enumerate(PARTS):
            masks = image.mentions[part][draws].any(1).astype(np.float32)
            shared, sizes = masks @ masks.T, masks.sum(1)
            for kind, values in enumerate((shared, sizes[:, None] + sizes - shared)):
                result[kind, at] = divide(side @ (values * are_apart) @ side.T, pairs)
    return result, any(is_sample for _, is_sample in drawn)


def _sides(
    store: ImageStore, size: int | None, against: str | None
) -> tuple[dict[str, GroupSet], list[Pair]]:
    fixed = store.resolve_set(against, "--against") if against else ()
    if len(fixed) > 1 and size not in (None, len(fixed)):
        raise CapvarError(f"--against {against} has {len(fixed)} captions. Leave out --size.")
    size = len(fixed) if len(fixed) > 1 else size or store.usual_size(LARGEST_DEFAULT_SIZE)
    sides = {group: (group,) * size for group in store.groups}
    if not fixed:
        return sides, [*combinations(sides, 2), *((group, group) for group in sides)]
    name = "+".join(fixed)
    return {name: fixed} | sides, [(name, group) for group in sides]


def _pair_rows(
    pairs: Sequence[Pair], values: Array, correction: Correction, bootstrap: Bootstrap
) -> list[Record]:
    shared, union = values
    rows, means = [], inference.mean_rows(shared, *bootstrap)
    for pair, found, whole in zip(pairs, means, union.T, strict=True):
        mean, size = found.pop("mean"), inference.present_mean(whole)
        row = {"groups": list(pair), "shared": mean, **found, "union": size}
        row["jaccard"] = mean / size if size else None
        rows.append(row if found["images"] else row | {"reason": "no image fills both sides"})
    mixed = [at for at, (first, second) in enumerate(pairs) if first != second]
    if len(mixed) > 1:
        own = shared[:, mixed]  # each is set against the mean of the image's other pairs
        totals, counts = np.nansum(own, 1, keepdims=True), np.isfinite(own).sum(1, keepdims=True)
        differences = own - divide(totals - own, counts - 1)
        tests = inference.difference_rows(differences, "difference", *bootstrap)
        inference.correct_rows(tests, correction)
        for at, test in zip(mixed, tests, strict=True):
            rows[at].update(test)
    return rows


def _test_rows(pairs: Sequence[Pair], shared: Array, bootstrap: Bootstrap) -> Iterator[Record]:
    tested = combinations(range(len(pairs)), 2)
    while block := list(islice(tested, TESTS_PER_BLOCK)):
        differences = np.column_stack([shared[:, a] - shared[:, b] for a, b in block])
        tests = inference.difference_rows(differences, "difference", *bootstrap)
        for (a, b), per_image, test in zip(block, differences.T, tests, strict=True):
            images = int((~np.isnan(per_image)).sum())
            yield {"groups": list(pairs[a]), "other": list(pairs[b]), "images": images, **test}


def measure_overlap(
    store: ImageStore,
    size: int | None,
    against: str | None,
    tests: bool,
    correction: Correction,
    bootstrap: Bootstrap,
) -> list[OverlapRow]:
    """A row for each measure and pair of groups, or with `tests` for each two such pairs."""
    require_two_groups(store)
    sides, pairs = _sides(store, size, against)
    if tests and not 0 < comb(len(pairs), 2) <= limits.SETS_PER_IMAGE:
        raise CapvarError(
            f"{len(pairs):,} pairs make {comb(len(pairs), 2):,} tests, over the limit of "
            f"{limits.SETS_PER_IMAGE:,}. Hold one side fixed with --against."
        )
    most = defaults.MAX_DRAWS // len(sides)
    drawers = [Drawer(groups, most, bootstrap.seed) for groups in sides.values()]
    first, second = np.array([[list(sides).index(name) for name in pair] for pair in pairs]).T
    places = {image: at for at, image in enumerate(sorted(store.ids))}
    values = np.empty((len(PARTS), 2, len(places), len(pairs)))
    for image in log.progress(store, unit="images"):
        measured, is_sample = _shared_and_union(image, drawers)
        values[:, :, places[image.id]] = measured[..., first, second].swapaxes(0, 1)
        log.count("from sampled draws", is_sample)
    # A group's overlap with itself takes twice the captions, which few images may have.
    is_common = (~np.isnan(values[0, 0])).mean(0) > 0.5
    kept = [at for at, (a, b) in enumerate(pairs) if a != b or is_common[at]]
    pairs, size, rows = [pairs[at] for at in kept], len(drawers[0].groups), []
    for part, measured in zip(PARTS, values[..., kept], strict=True):
        if tests:
            found = list(_test_rows(pairs, measured[0], bootstrap))
            inference.correct_rows(found, correction)
        else:
            found = _pair_rows(pairs, measured, correction, bootstrap)
        rows += [{"measure": part, **row, "size": size} for row in found]
    if not rows:
        log.warn("two groups make one pair, so there is no other to test it against.")
    settings = {"size": size, "against": against, "correction": correction, **bootstrap._asdict()}
    return signed("overlap-tests" if tests else "overlap", rows, store, "overlap", **settings)


def _line(row: AnyRecord) -> Line:
    line: Line = {"Pair": " & ".join(row["groups"])}
    if "other" in row:
        line["Minus"] = " & ".join(row["other"])
    line["Images"] = row["images"]
    if "shared" in row:
        line["Shared"] = estimate(row, "shared", ".2f")
        line["Of the union"] = Number(row["jaccard"], ".1%")
    return line | difference_cells(row, "+.2f")


def _document(title: str, rows: Sequence[AnyRecord]) -> Document:
    notes = [f"Each side is {rows[0]['size']} of an image's captions. {INTERVALS}"]
    if "shared" in rows[0] and any("p" in row for row in rows):
        notes.append(
            "Difference: from the mean of the other pairs; --tests compares them one by one."
        )
    if rows[0]["size"] > 1 and all(len(set(row["groups"])) > 1 for row in rows):
        notes.append(
            "A smaller --size adds each group's overlap with itself, which is the baseline."
        )
    method = (
        "Overlap is M(A) + M(B) − M(A ∪ B), with {size} of an image's captions on each side; "
        "pairs were compared by paired t-tests (correction: {correction})."
    )
    by_measure = split_by(rows, "measure")
    return Document(
        title,
        tables=[Table(f"Shared {name}", [*map(_line, of)]) for name, of in by_measure.items()],
        notes=notes,
        method=method_of(rows, "overlap", method),
        limits="Longer captions share more, and so do captions that use the same words: a synonym "
        "that was not merged counts as a difference. Two captions of one group do not overlap "
        "fully either; that is the baseline, where there are enough captions to show it.",
    )


def _finding(pairs: Sequence[OverlapRow], selves: Sequence[OverlapRow]) -> str:
    most, least = (
        f"{' & '.join(row['groups'])} share {estimate(row, 'shared', '.2f')}"
        for row in (pairs[0], pairs[-1])
    )
    sentence = f"{most} {pairs[0]['measure']} an image"
    sentence += f", the most of any pair; {least}, the fewest." if pairs[1:] else "."
    if selves:
        usual = sum(row["shared"] or 0 for row in selves) / len(selves)
        sentence += f" Captions within one {unit_of(pairs[0])} share {usual:.2f} on average."
    return sentence


@Analysis("overlap", 10, OverlapRow, key=["measure", "groups"])
def overlap_document(rows: Sequence[OverlapRow]) -> Document:
    shown = _document(f"What do two {unit_of(rows[0])}s share?", rows)
    for measure, of_measure in split_by(rows, "measure").items():
        pairs = ranked((row for row in of_measure if len(set(row["groups"])) > 1), "shared")
        selves = ranked((row for row in of_measure if len(set(row["groups"])) == 1), "shared")
        if pairs:
            shown.add(_finding(pairs, selves))
        name, title = f"overlap-{measure}", f"Shared {measure} per image"
        caption = f"{title}, with {rows[0]['size']} of its captions on each side."
        if len({row["groups"][0] for row in of_measure}) > 1 and len(pairs) > 3:
            cells = {(a, b): r["shared"] for r in of_measure for a, b in permutations(r["groups"])}
            points = [Point(a, value, series=b) for (a, b), value in cells.items()]
            shown.add(Chart("matrix", name, caption, points, form=".2f"))
        else:
            points = [point(" & ".join(row["groups"]), row, "shared") for row in pairs + selves]
            shown.add(Chart("dots", name, caption, points, title))
    return shown


@Analysis("overlap-tests", 11, OverlapTestRow, key=["measure", "groups", "other"])
def tests_document(rows: Sequence[OverlapTestRow]) -> Document:
    measure, points = rows[0]["measure"], []
    for row in ends(ranked(split_by(rows, "measure")[measure], "difference"), MOST_DOTS):
        name = f"({' & '.join(row['groups'])}) − ({' & '.join(row['other'])})"
        points.append(point(name, row, "difference"))
    caption = f"The largest differences between pairs, in shared {measure}."
    clear = sum(row["p"] is not None and row["p"] < 0.05 for row in rows)
    return _document("Do some pairs share more than others?", rows).add(
        f"{clear:,} of {len(rows):,} differences between pairs have a corrected p under 0.05.",
        Chart("dots", "overlap-differences", caption, points, "Difference per image"),
    )
