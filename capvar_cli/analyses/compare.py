"""`compare`: does a mixed set cover more than single-group sets of the same size?"""

from collections.abc import Iterable, Sequence
from typing import NotRequired

from capvar_cli.analyses import (
    ANALYSES,
    MOST_DOTS,
    Analysis,
    Gain,
    Interval,
    ends,
    method_of,
    ranked,
    split_by,
)
from capvar_cli.analyses.gains import EXTRAPOLATED, AdjustedGain, Comparison, CoverageRows, is_count
from capvar_cli.analyses.inputs import Bootstrap, unit_of
from capvar_cli.errors import CapvarError
from capvar_cli.measures.sets.ranges import measure_of
from capvar_cli.records import log
from capvar_cli.records.record import AnyRecord, Record
from capvar_cli.records.signatures import signature
from capvar_cli.render.document import (
    Chart,
    Document,
    Line,
    Number,
    Point,
    PValue,
    Table,
    estimate,
    point,
)
from capvar_cli.statistics.inference import Correction, too_few

FEW_IMAGES = 30
# Groups are far apart in length where the longest has this many times the shortest's words.
LENGTH_GAP = 1.25
MOST_MIXED_SETS = 28


class CompareRow(Interval, Gain, AdjustedGain):
    """Only a mixed set has a gain. Its gain over English has the same fields, with `english_`."""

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
    baseline_sets: NotRequired[list[str]]
    gain_images: NotRequired[int]
    reason: NotRequired[str]
    adjusted_reason: NotRequired[str]


def _words_per_caption(rows: Sequence[AnyRecord]) -> dict[str, float]:
    """Of each group, from its single-group set."""
    by_measure = split_by(rows, "measure")
    return {
        row["groups"][0]: row["words"] / row["size"]
        for row in by_measure.get("words") or by_measure[rows[0]["measure"]]
        if len(set(row["groups"])) == 1 and row["words"] is not None
    }


def _length_warning(lengths: dict[str, float]) -> str | None:
    ordered = sorted(lengths, key=lambda group: lengths[group])
    if len(ordered) < 2 or lengths[ordered[-1]] <= LENGTH_GAP * lengths[ordered[0]]:
        return None
    shortest, longest = ordered[0], ordered[-1]
    return (
        f"The groups differ in length ({shortest} has {lengths[shortest]:.1f} words a caption, "
        f"{longest} has {lengths[longest]:.1f}), and length alone can make a gain. Read the "
        "gain at equal length. Other controls are `capvar coverage --match-length` "
        "and `capvar translate --via`."
    )


def compare_sets(
    records: Iterable[Record],
    baseline: str | None,
    measures: Sequence[str],
    correction: Correction,
    bootstrap: Bootstrap,
) -> list[CompareRow]:
    """One row for each measure and set."""
    rows = CoverageRows(records)
    if not rows.sets:
        return []
    measures = list(dict.fromkeys(measures)) or rows.measures
    if not measures or not set(measures) <= set(rows.measures):
        raise CapvarError(
            f"the rows have the measures: {', '.join(rows.measures) or 'none'}. "
            "Choose --measure from those, or run `capvar coverage` again."
        )
    comparison = Comparison(rows, baseline, correction, bootstrap)
    findings = [row for measure in measures for row in comparison.findings(measure)]
    lengths = _words_per_caption(findings)
    for row in findings:
        if _length_warning({group: lengths[group] for group in lengths.keys() & row["groups"]}):
            row["flags"].append("length-gap")
    for sampled in rows.provenance.values("sets", "coverage")[:1]:
        _, taken, _, possible = sampled.split("-")
        log.warn(f"`mixed` is over a sample of {taken} of the {possible} mixed sets.")
    if rows.image_count < FEW_IMAGES and not too_few(rows.image_count):
        log.warn(f"with {rows.image_count} images, intervals and tests are rough.")
    log.count("images", rows.image_count)
    signed = signature(
        baseline=comparison.baseline or "own-groups",
        interval="bootstrap-95",
        **bootstrap._asdict(),
        test="paired-t",
        correction=correction,
        adjusted="ols-hc3" if any("adjusted_gain" in row for row in findings) else None,
    )
    return rows.provenance.marked("compare", findings, "compare", signed)


def _is_pooled(row: CompareRow) -> bool:
    return "gain" in row and row["set"] != "+".join(row["groups"])


def _percent(value: float | None) -> Number:
    return Number(value and value / 100, "+z.1%")


def _relative(row: AnyRecord, prefix: str, series: str = "") -> Point:
    """A gain and its interval, as shares of the baseline."""
    level = row.get("english_baseline" if prefix == "english_" else "baseline")
    values = (row.get(prefix + name) for name in ("gain", "gain_low", "gain_high"))
    gain, low, high = (value / level if level and value is not None else None for value in values)
    return Point(measure_of(row).label, gain, low, high, series)


def _direction(row: AnyRecord) -> str | None:
    """`more` or `less`, where the interval and the test agree. At equal length, where known."""
    prefix = "" if row.get("adjusted_gain") is None else "adjusted_"
    low, high, p = (row[prefix + name] for name in ("gain_low", "gain_high", "p"))
    if low is None or p is None or p >= 0.05 or low <= 0 <= high:
        return None
    return "more" if low > 0 else "less"


def _answer(row: CompareRow) -> str:
    """For readers who know nothing of capvar."""
    if row["gain_low"] is None:
        reason = (
            too_few(row["gain_images"])
            if row["gain"] is not None
            else f"There is no gain: {row['reason']}."
        )
        return f"Whether mixing {unit_of(row)}s covers more is open. {reason}"
    only, direction = row["baseline_sets"], _direction(row)
    baseline = only[0] if len(only) == 1 else "sets from one"
    things = measure_of(row).label.lower()
    if not direction:
        verdict = f"show no clear difference from {baseline}, in {things}"
    elif is_count(row["measure"]):
        amount = "more" if direction == "more" else "fewer"
        verdict = f"have {amount} {things.removesuffix(' named')} than {baseline}"
    else:
        verdict = f"give {direction} than {baseline}, in {things}"
    gain, caveat, adjusted = str(_percent(row["gain_percent"])), "", _relative(row, "adjusted_")
    if adjusted.value is not None:
        equal = Number(adjusted.value, "+z.1%", adjusted.low, adjusted.high)
        gain = f"{equal} at equal length, and {gain} as written"
    if EXTRAPOLATED in row["flags"]:
        caveat = f" But {row['adjusted_reason']}"
    elif is_count(row["measure"]) and row.get("adjusted_gain") is None:
        reason = row.get("adjusted_reason", "these rows lack it. Run `capvar coverage` again.")
        caveat = f" This may be length alone, as there is no gain at equal length: {reason}"
    subject = f"Sets of {row['size']} captions from different {unit_of(row)}s"
    return f"{subject} {verdict}: {gain}, on {row['gain_images']:,} images.{caveat}"


def _findings(pooled: Sequence[CompareRow]) -> Iterable[str]:
    row, gains = pooled[0], {row["measure"]: row["gain"] for row in pooled}
    if direction := _direction(row):
        yield f"{measure_of(row).label}: mixing gives {direction}."
    if row["gain_images"] < (images := row["images"] + row["skipped"]):
        advice = " Read the sets one by one." if 2 * row["gain_images"] < images else ""
        yield f"{row['gain_images']:,} of {images:,} images fill every set.{advice}"
    if row["gain"] is not None:
        english = _relative(row, "english_").value
        against = "" if english is None else f" Against English alone it is {english:+z.1%}."
        yield f"The gain is {estimate(row, 'gain', 'gain_', '+.2f')} an image.{against}"
    names, things = gains.get("names"), gains.get("objects")
    if names is not None and things is not None and names > max(things, 0):
        yield (
            f"Mixed sets have {names:.2f} more names an image, and {names - things:.2f} of those "
            "are other words for the same things."
        )


def _form(row: AnyRecord) -> str:
    return f"z.{measure_of(row).digits}f"


def _gain_cells(row: AnyRecord, prefix: str = "") -> Line:
    line: Line = {
        "Gain": estimate(row, f"{prefix}gain", f"{prefix}gain_", f"+{_form(row)}"),
        "in %": _percent(row[f"{prefix}gain_percent"]),
        "p": PValue(row[f"{prefix}p"]),
    }
    if "english_gain" in row and not prefix:
        line["vs English"] = _percent(row["english_gain_percent"])
    return line


def _pooled_tables(pooled: Sequence[CompareRow]) -> list[Table]:
    adjusted, written = list[Line](), list[Line]()
    for row in pooled:
        line: Line = {"Per image": measure_of(row).label}
        if row.get("adjusted_gain") is not None:
            adjusted.append(line | _gain_cells(row, "adjusted_"))
        # Over the images of the gain, so that the three columns add up.
        level = row["mean"] if row["gain"] is None else (row["baseline"] or 0) + row["gain"]
        line["Unmixed"], line["Mixed"] = (
            Number(row["baseline"], _form(row)),
            Number(level, _form(row)),
        )
        written.append(line | _gain_cells(row))
    name = f"All mixed sets of {pooled[0]['size']}"
    return [Table(f"{name}, at equal length", adjusted), Table(f"{name}, as written", written)]


def _pooled_charts(pooled: Sequence[CompareRow]) -> Iterable[Chart]:
    points = [_relative(row, "", "As written") for row in pooled]
    points += [_relative(row, "adjusted_", "At equal length") for row in pooled]
    caption = f"What {pooled[0]['size']} mixed captions gain over as many unmixed ones."
    yield Chart("dots", "gains", caption, points, "Gain", form="~%")
    points = [_relative(row, "english_") for row in pooled]
    caption = "The same against English alone, which includes any difference in length."
    yield Chart("dots", "gains-over-english", caption, points, "Gain", form="~%")


def _set_line(row: CompareRow) -> Line:
    line: Line = {"Set": row["set"], "Images": row.get("gain_images") or row["images"]}
    if "gain" not in row:
        return line | {
            "Words": Number(row["words"], ".1f"),
            "Mean": estimate(row, "mean", "", _form(row)),
        }
    line |= {"Mean": Number(row["mean"], _form(row)), **_gain_cells(row)}
    if "adjusted_gain" in row:
        line["Equal length"] = _percent(row["adjusted_gain_percent"])
    return line


def _set_tables(rows: Sequence[CompareRow], is_detail: bool) -> Iterable[Table]:
    """Of one measure."""
    label = measure_of(rows[0]).label
    yield Table(
        f"{label}: each unmixed set", [_set_line(r) for r in rows if "gain" not in r], is_detail
    )
    mixed = [row for row in rows if "gain" in row and not _is_pooled(row)]
    if len(mixed) > MOST_MIXED_SETS and not is_detail:
        extremes = ends(ranked(mixed, "gain"), MOST_MIXED_SETS)
        title = f"{label}: the largest and smallest gains of {len(mixed):,} mixed sets"
        yield Table(title, [*map(_set_line, extremes)])
        is_detail = True
    yield Table(f"{label}: each mixed set", [*map(_set_line, mixed)], is_detail)


def _set_charts(rows: Sequence[CompareRow]) -> Iterable[Chart]:
    label, singles = measure_of(rows[0]).label, (row for row in rows if "gain" not in row)
    points = [point(row["set"], row, "mean") for row in ranked(singles, "mean")]
    caption = f"{label}, in sets of captions from one {unit_of(rows[0])}."
    yield Chart("dots", "unmixed-sets", caption, points, f"{label}, per image")
    mixed = ranked((row for row in rows if not _is_pooled(row)), "gain")
    points = [point(row["set"], row, "gain", "gain_") for row in ends(mixed, MOST_DOTS)]
    extent = "the largest and smallest gains" if len(mixed) > MOST_DOTS else "each mixed set's gain"
    yield Chart("dots", "gain-by-set", f"{label}: {extent}.", points, "Gain per image")


def _notes(rows: Sequence[AnyRecord], first: Sequence[AnyRecord]) -> Iterable[str]:
    if gains := [row for row in first if "gain" in row]:
        baseline = f"the mean of its {unit_of(gains[0])}s' unmixed sets"
        if len(gains[0]["baseline_sets"]) == 1:
            baseline = "as many captions of the --baseline group"
        yield f"Gain: a mixed set minus {baseline}, image by image."
        if any(row.get("adjusted_gain") is not None for row in rows):
            yield "At equal length: what is left after regressing on differences in length."
        if "english_gain" in gains[0]:
            yield "vs English: the gain over English captions alone, as papers report it."
        yield "p is a paired t-test, corrected over the mixed sets."
    yield "In brackets: 95% intervals over images, which hold for these writers or models only."
    reasons = {row[key] for row in gains for key in ("reason", "english_reason") if key in row}
    yield from (f"A gain shown as -: {reason}." for reason in sorted(reasons)[:3])
    yield from sorted({measure_of(row).note for row in rows} - {""})
    if any("sampled" in row["flags"] for row in first):
        yield "Some means are over sampled draws, as there were too many to list."


LIMITS = (
    "A gain at equal length says that the groups' captions differ in content, or through their "
    "translation. "
    "Objects, attributes and relations are counted by a parser that misses some, more so in long "
    "captions, and depend on which names were merged. Meaning distance is the largest cosine "
    "distance within a set. Concreteness covers only rated words."
)
METHOD = (
    "Mixed sets were compared with the baseline `{baseline}` by t-tests paired by image "
    "(correction: {correction}). A gain at equal length is the intercept of the images' gains, "
    "regressed on the same contrast of how far captions differ in words and in elements, with a "
    "jackknife interval."
)


def compare_document(rows: Sequence[CompareRow]) -> Document:
    """Every measure for all mixed sets together, then the first measure set by set."""
    pools = split_by(filter(_is_pooled, rows), "set").values()
    first, *others = split_by(rows, "measure").values()
    tables = [table for pooled in pools for table in _pooled_tables(pooled)]
    for of_measure in (first, *others):
        tables += _set_tables(of_measure, is_detail=bool(pools) and of_measure is not first)
    no_gains = "There are no mixed sets, so no gains. See --set in `capvar coverage --help`."
    return Document(
        f"Does mixing {unit_of(rows[0])}s cover more?",
        [_answer(pooled[0]) for pooled in pools] or [no_gains],
        findings=[finding for pooled in pools for finding in _findings(pooled)],
        warnings=[*filter(None, [_length_warning(_words_per_caption(rows))])],
        tables=tables,
        notes=[*_notes(rows, first)],
        method=method_of(rows, "compare", METHOD),
        charts=[
            *(chart for pooled in pools for chart in _pooled_charts(pooled)),
            *_set_charts(first),
        ],
        limits=LIMITS,
    )


ANALYSES.add(Analysis("compare", 1, CompareRow, compare_document, key=["measure", "set"]))
