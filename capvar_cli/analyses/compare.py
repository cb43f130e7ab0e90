"""`compare`: does a mixed set cover more than single-group sets of the same size?"""

from collections.abc import Iterable

from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.analyses.compare_report import gains_section
from capvar_cli.analyses.compare_table import comparison_table, length_warning, words_per_caption
from capvar_cli.analyses.shared.coverage_rows import CoverageRows
from capvar_cli.analyses.shared.gains import CompareSettings as CompareSettings
from capvar_cli.analyses.shared.gains import Comparison
from capvar_cli.analyses.shared.rows import AdjustedGain, Gain, Interval
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import signature
from capvar_cli.statistics.inference import (
    too_few,
)

LENGTH_GAP_FLAG = "length-gap"
FEW_IMAGES = 30


class CompareRow(Interval, Gain, AdjustedGain):
    set: str
    measure: str
    group_field: str
    groups: list[str]
    flags: list[str]
    size: int
    images: int
    skipped: int
    mean: float | None
    words: float | None


def _warn(findings: list[Record], rows: CoverageRows) -> None:
    measure = (
        "words" if any(row["measure"] == "words" for row in findings) else findings[0]["measure"]
    )
    lengths = words_per_caption(row for row in findings if row["measure"] == measure)
    if warning := length_warning(lengths):
        log.warn(warning)
        for row in findings:
            if length_warning({group: lengths[group] for group in lengths.keys() & row["groups"]}):
                row["flags"].append(LENGTH_GAP_FLAG)
    for sampled in rows.provenance.values("sets", "coverage")[:1]:
        _, taken, _, possible = sampled.split("-")
        log.warn(f"`mixed` is over a sample of {taken} of the {possible} mixed sets.")
    if rows.image_count < FEW_IMAGES and not too_few(rows.image_count):
        log.warn(f"with {rows.image_count} images, intervals and tests are rough.")


def compare_sets(
    records: Iterable[Record], settings: CompareSettings = CompareSettings()
) -> list[Record]:
    """One row for each measure and set."""
    rows = CoverageRows(records)
    if not rows.sets:
        return []
    measures = list(dict.fromkeys(settings.measures)) or rows.measures
    if not measures or not set(measures) <= set(rows.measures):
        raise CapvarError(
            f"the rows have the measures: {', '.join(rows.measures) or 'none'}. "
            "Choose --measure from those, or run `capvar coverage` again."
        )
    comparison = Comparison(rows, settings)
    findings = [row for measure in measures for row in comparison.findings(measure)]
    _warn(findings, rows)
    log.count("images", rows.image_count)
    signed = signature(
        baseline=comparison.baseline or "own-groups",
        interval="bootstrap-95",
        resamples=settings.resamples,
        seed=settings.seed,
        test="paired-t",
        correction=settings.correction,
        adjusted="ols-hc3" if any("adjusted_gain" in row for row in findings) else None,
    )
    findings = rows.provenance.marked("compare", findings, "compare", signed)
    return findings


_METHOD = (
    "Mixed sets were compared with the baseline `{baseline}` by t-tests paired by image "
    "(correction: {correction}). A gain at equal length is the intercept of the images' gains, "
    "regressed on the same contrast of how far captions differ in words and in elements, with a "
    "jackknife interval."
)
ANALYSES.add(
    Analysis(
        "compare",
        1,
        CompareRow,
        comparison_table,
        gains_section,
        method=_METHOD,
        key=("measure", "set"),
    )
)
