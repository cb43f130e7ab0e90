"""The floor of a gain, which is what translation alone gives, and the verdict on the gain.

To measure a floor, an image needs two translated captions, or one beside other captions in both
languages. `quoted` and `tone` are too rare in the reference, so their floor there is 100%.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations, product
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
import orjson

from capvar_cli.analyses.gains import ROUNDING, Comparison, Subject
from capvar_cli.measures.draws import ONE_PAIR, ROUND_TRIP, GroupSet, written_in
from capvar_cli.measures.sets import MEASURES
from capvar_cli.records.record import AnyRecord, Record
from capvar_cli.records.signatures import Signature
from capvar_cli.statistics.inference import FEWEST_IMAGES

REFERENCE = Path(__file__).parents[1] / "data" / "floors.json"
# A floor that is made of several has the first of their sources.
SOURCES = ("unknown", "reference", "round-trip", "measured", "none")

FLOOR_NAMES = {
    "reference": "capvar's reference floor",
    "round-trip": "measured on round trips",
    "measured": "measured on parallel captions",
}


class Verdict(TypedDict, total=False):
    floor_percent: float | None
    floor_source: str
    verdict: Literal["more", "less", "within-floor", "unclear"]


class Floor(NamedTuple):
    percent: float
    source: str


@cache
def reference() -> dict[str, Any]:
    """scripts/measure_floors.py makes it."""
    return dict(orjson.loads(REFERENCE.read_bytes()))


def judged_prefix(row: AnyRecord) -> str:
    """Of the fields that a verdict rests on: the gain at equal length, where it is known."""
    return "" if row.get("adjusted_gain") is None else "adjusted_"


def in_percent(row: AnyRecord, prefix: str) -> list[float] | None:
    """A gain and the ends of its interval."""
    if row[f"{prefix}gain_low"] is None or not row["baseline"]:
        return None
    ends = ("gain", "gain_low", "gain_high")
    return [100 * row[prefix + name] / abs(row["baseline"]) for name in ends]


def floor_of(row: AnyRecord) -> str:
    """For a sentence."""
    return f"{row['floor_percent']:.1f}%, {FLOOR_NAMES[row['floor_source']]}"


def why_unjudged(row: AnyRecord) -> str | None:
    """Why a row has no floor, if it needs one."""
    if "verdict" not in row:
        return "These rows were made without a floor for translation. Make them again."
    if row["floor_source"] == "unknown":
        return (
            "No floor is known for your own measures and models, or for --untranslated, which "
            "measures the distance between languages. Add parallel captions to measure one."
        )
    return None


def _verdict(row: Record, floor: Floor) -> str:
    prefix = judged_prefix(row)
    gain, low, high, p = (row[prefix + name] for name in ("gain", "gain_low", "gain_high", "p"))
    if floor.source == "unknown" or low is None or p is None:
        return "unclear"
    margin = floor.percent / 100 * abs(row["baseline"])
    if p < 0.05 and (low > margin or high < -margin):
        return "more" if low > 0 else "less"
    is_inside = -margin <= low and high <= margin
    if margin and (is_inside or (abs(gain) <= margin and not low <= 0 <= high)):
        return "within-floor"
    return "unclear"


def _joined(floors: Sequence[Floor], percent: float) -> Floor:
    return Floor(percent, min((floor.source for floor in floors), key=SOURCES.index))


class Floors:
    """The floors of one measure in a comparison."""

    def __init__(self, comparison: Comparison, measure: str) -> None:
        self._comparison, self._rows, self._measure = comparison, comparison.rows, measure
        coverage = next(iter(self._rows.provenance.signatures("coverage")), Signature())
        self._is_untranslated = measure == "embedding" and coverage.get("text") == "untranslated"
        self._reference = self._fitting_reference(coverage)
        self._own: dict[str, dict[str, Any]] = {}
        for pair in sorted(self._rows.parallel):
            if floors := self._measured(pair):
                self._own.setdefault(pair.removesuffix(ONE_PAIR), floors)
        self._round_trips = [self._own.pop(pair) for pair in [*self._own] if ROUND_TRIP in pair]

    def _fitting_reference(self, coverage: Signature) -> dict[str, Any] | None:
        """It holds only for the built-in measures, with the model or word list that it had."""
        is_linked = set(self._rows.provenance.values("merge", "union")) <= {"linked"}
        merge = "linked" if is_linked else "exact"
        table = reference()["floors"][f"{merge}-matched" if "length" in coverage else merge]
        is_own = self._measure not in table or self._measure in coverage.listed("ranges")
        if is_own or self._is_untranslated:
            return None
        made_with = Signature.parse(reference()["coverage"])
        setting = MEASURES[self._measure].setting
        if setting in coverage and coverage.bare(setting) != made_with.bare(setting):
            return None
        return dict(table[self._measure])

    def _measured(self, pair: str) -> dict[str, Any] | None:
        """In the form of a reference floor, from the far ends of the parallel captions' gains."""
        rows, ends = self._rows.parallel[pair], []
        for baseline in [None, "a", "b"] if self._comparison.baseline else [None]:
            if baseline and pair.endswith(ONE_PAIR):
                return None  # against one language, the other captions' content would count
            comparison = Comparison(rows, baseline, "none", self._comparison.bootstrap)
            (row,) = comparison.findings(self._measure, [Subject("", [("a", "b")])])
            if not (gain := in_percent(row, judged_prefix(row))):
                return None
            ends.append(max(map(abs, gain)))
        # A few images in which translation happened to change nothing say little of the rest.
        changed = np.abs(comparison.contrast(("a", "b"), self._measure)) > ROUNDING
        if changed.sum() < FEWEST_IMAGES and 2 * row["gain_images"] < self._rows.image_count:
            return None
        return {"mixing": ends[:1], "baseline": max(ends)}

    def _of_languages(self, first: str, second: str, size: int | None) -> Floor:
        """If each two captions of a set were in these. Without a size, that of a --baseline."""

        def percent(floors: dict[str, Any]) -> float:
            if size is None:
                return float(floors["baseline"])
            # Past the sizes that were measured, a gain grows at most with each caption's partners.
            largest = min(size, len(floors["mixing"]) + 1)
            return float(floors["mixing"][largest - 2] * (size - 1) / (largest - 1))

        if first == second and (first == "en" or (self._is_untranslated and first != "und")):
            return Floor(0, "none")
        pair = {written_in(first), written_in(second)}
        if len(pair) == 1:
            pair.add("en")
        if own := self._own.get("+".join(sorted(pair))):
            floor = Floor(percent(own), "measured")
        elif self._reference:
            floor = Floor(percent(self._reference), "reference")
        else:
            return Floor(0, "unknown")
        # A round trip is gentler than people's translation, so it can only raise a floor.
        raised = max(map(percent, self._round_trips), default=0)
        return Floor(raised, "round-trip") if raised > floor.percent else floor

    def _of_groups(self, first: str, second: str, size: int | None) -> Floor:
        if first == second:
            return Floor(0, "none")
        pairs = product(self._rows.languages(first), self._rows.languages(second))
        floors = [self._of_languages(*pair, size) for pair in pairs]
        return _joined(floors, max(floor.percent for floor in floors))

    def of_set(self, groups: GroupSet) -> Floor:
        """The mean over its pairs."""
        floors = [self._of_groups(*pair, len(groups)) for pair in combinations(groups, 2)]
        percent = fmean(floor.percent for floor in floors)
        if baseline := self._comparison.baseline:
            # Translation also moves a group's own level. That was measured with half of a set.
            shifts = [self._of_groups(baseline, group, None) for group in groups]
            percent += 2 * fmean(floor.percent for floor in shifts)
            floors += shifts
        return _joined(floors, percent)


def judged_findings(
    comparison: Comparison, measure: str, subjects: Sequence[Subject]
) -> list[Record]:
    """A row for each subject. Those that have a gain get its floor and its verdict."""
    floors, rows = Floors(comparison, measure), comparison.findings(measure, subjects)
    for row, subject in zip(rows, subjects, strict=True):
        if subject.is_mixed:
            of_sets = list(map(floors.of_set, subject.sets))
            floor = _joined(of_sets, round(fmean(floor.percent for floor in of_sets), 6))
            row["floor_percent"] = None if floor.source == "unknown" else floor.percent
            row.update(floor_source=floor.source, verdict=_verdict(row, floor))
    return rows
