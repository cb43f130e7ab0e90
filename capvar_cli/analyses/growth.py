"""`plan`: how the union grows as groups are added, and as one group's captions are."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from capvar_cli import limits
from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.analyses.shared.rows import Gain, Interval
from capvar_cli.analyses.shared.union_sizes import UnionSizes, complete_images
from capvar_cli.analyses.shared.unions import ContentSettings, signed, unit_of
from capvar_cli.errors import CapvarError
from capvar_cli.graphs.graph import PARTS, Part
from capvar_cli.graphs.store import read_unions
from capvar_cli.measures.draws import GroupSet, set_name
from capvar_cli.records.record import Record
from capvar_cli.render.cells import INTERVALS, Lines, estimate, grids, page
from capvar_cli.render.sections import Point, Section, ends, figure, point, ranked, split_by
from capvar_cli.render.tables import cell
from capvar_cli.statistics.inference import mean_rows, present_mean


class GrowthRow(Interval, Gain):
    curve: str
    measure: str
    added: str
    set: str
    step: int
    captions: int
    images: int
    mean: float | None


def _best_order(sizes: UnionSizes, size: int, measure: Part) -> list[str]:
    order: list[str] = []
    is_used = sizes.fills(tuple(sizes.groups) * size)

    def with_group(group: str) -> float:
        return round(present_mean(sizes.of((*order, group) * size, measure)[is_used]) or 0, 9)

    while rest := [group for group in sizes.groups if group not in order]:
        order.append(max(rest, key=with_group))
    return order


def _curve(
    kind: str,
    steps: Sequence[GroupSet],
    sizes: UnionSizes,
    settings: ContentSettings,
    choices: int = 1,
) -> Iterator[Record]:
    """Every point is from the images that fill the last one.

    A step that was picked as the best of several `choices` gets an interval that holds for all.
    """
    for part in PARTS:
        values = np.column_stack([sizes.of(groups, part) for groups in steps])
        values[np.isnan(values).any(1)] = np.nan
        gains = np.diff(values, axis=1, prepend=0)
        found = mean_rows(np.hstack([values, gains]), settings.resamples, settings.seed, choices)
        for at, groups in enumerate(steps):
            gain = found[len(steps) + at]
            yield {
                **{"curve": kind, "measure": part, "step": at + 1, "added": groups[-1]},
                **{"set": set_name(groups), "captions": len(groups), **found[at]},
                **{"gain": gain["mean"], "gain_low": gain["low"], "gain_high": gain["high"]},
            }


def growth_curves(
    records: Iterable[Record],
    settings: ContentSettings = ContentSettings(),
    *,
    order: Sequence[str] = (),
    size: int = 1,
    measure: Part = "objects",
) -> list[Record]:
    """A row for each point of the `mixed` curve, and of each group's `single` one."""
    with read_unions(records, settings.group) as store:
        if not store.ids:
            return []
        order = [store.resolve(name, "--order") for name in order]
        sizes = complete_images(store, order or store.groups, settings.seed)
    if not sizes.fills(tuple(order or sizes.groups) * size).any():
        raise CapvarError("no image has that many captions in every group. Lower --size.")
    chosen = "given" if order else f"best-for-{measure}"
    choices = 1 if order else len(sizes.groups)
    order = order or _best_order(sizes, size, measure)
    captions = tuple(group for group in order for _ in range(size))
    steps = [captions[:end] for end in range(size, len(captions) + 1, size)]
    rows = list(_curve("mixed", steps, sizes, settings, choices))
    for group in sizes.groups:
        most = min(sizes.usual_count(group), limits.CAPTIONS_PER_SET)
        rows += _curve("single", [(group,) * n for n in range(1, most + 1)], sizes, settings)
    rows.sort(key=lambda row: (row["measure"] != measure, PARTS.index(row["measure"])))
    return signed("growth", rows, store, settings, "plan", order=chosen, size=size)


def growth_lines(rows: Sequence[Record]) -> Lines:
    tables: Lines = {}
    for row in (row for row in rows if row["measure"] == rows[0]["measure"]):
        title = "Adding the group" if row["curve"] == "mixed" else "Staying in the group"
        line = {title: cell(row["added"]), "Captions": str(row["captions"])}
        line["Images"] = f"{row['images']:,}"
        line[row["measure"].capitalize()] = estimate(row, "mean", "", ".2f")
        line["This step adds"] = estimate(row, "gain", "gain_", "+.2f")
        tables.setdefault(title, []).append(line)
    return tables


def growth_table(rows: Sequence[Record]) -> str:
    note = f"{INTERVALS} More captions add more in any group: compare at equal numbers of them."
    return page(grids(growth_lines(rows)), note, rows)


def growth_section(rows: Sequence[Record]) -> Section:
    findings, figures, unit = list[str](), [], unit_of(rows[0])
    for measure, of_measure in split_by(rows, "measure").items():
        mixed = [row for row in of_measure if row["curve"] == "mixed"]
        curves = split_by((row for row in of_measure if row["curve"] == "single"), "added")
        ordered = ranked((curve[-1] for curve in curves.values()), "mean")
        if not findings and mixed[-1]["mean"] is not None:
            findings.append(
                f"Together, captions hold {mixed[0]['mean']:.1f} {measure} an image with "
                f"{cell(mixed[0]['added'])} alone, and {mixed[-1]['mean']:.1f} with {len(mixed)} "
                f"{unit}s. The last, {cell(mixed[-1]['added'])}, adds "
                f"{estimate(mixed[-1], 'gain', 'gain_', '.2f')}."
            )
        points = [point(row["captions"], row, "mean", series=f"Adding {unit}s") for row in mixed]
        for last in ends(ordered, 4 if len(ordered) <= 4 else 2):
            series = f"Only {last['added']}"
            points += [point(r["captions"], r, "mean", "", series) for r in curves[last["added"]]]
        labels = [Point(row["captions"], row["mean"], series=row["added"]) for row in mixed]
        caption = f"{measure.capitalize()} in the union, as captions are added."
        caption += " The richest and the sparest single groups are shown." * (len(ordered) > 4)
        titles = ("Captions", f"{measure.capitalize()} per image")
        figures += figure(f"growth-{measure}", caption, points, "lines", *titles, labels[:18])
    limits = (
        "More captions add more in any group, so compare the curves at equal numbers of captions. "
        "The single-group curves end where the data does. An order that was picked as the best "
        "favours groups with long captions, and is judged on the images that it was picked on."
    )
    return Section(
        f"How much does each further {unit} add?", findings, figures, growth_lines(rows), limits
    )


_METHOD = "Growth curves give the mean size of the union over all draws (order: {order})."
ANALYSES.add(
    Analysis(
        "growth",
        20,
        GrowthRow,
        growth_table,
        growth_section,
        method=_METHOD,
        stage="plan",
        key=("measure", "curve", "set"),
    )
)
