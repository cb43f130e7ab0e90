"""`compare`: does a mixed set cover more than single-group sets of the same size?"""

import math
from collections.abc import Iterable, Sequence
from typing import NotRequired

from capvar_cli.analyses import (
    MOST_DOTS,
    Analysis,
    Gain,
    Interval,
    ends,
    method_of,
    ranked,
    split_by,
)
from capvar_cli.analyses.floors import (
    FLOOR_NAMES,
    Verdict,
    floor_of,
    judged_findings,
    judged_prefix,
    reference,
    why_unjudged,
)
from capvar_cli.analyses.gains import (
    EXTRAPOLATED,
    AdjustedGain,
    Comparison,
    CoverageRows,
    is_count,
    subjects_of,
)
from capvar_cli.analyses.inputs import Bootstrap, unit_of
from capvar_cli.engine.cache import content_key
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
BEST_SETS = 3
VERDICTS = {
    "more": "gives more",
    "less": "gives less",
    "within-floor": "stays within the floor",
    "unclear": "has no clear effect",
}


class CompareRow(Interval, Gain, AdjustedGain, Verdict):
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
        "gain at equal length, or use `capvar coverage --match-length`."
    )


def compare_sets(
    records: Iterable[Record],
    baseline: str | None,
    measures: Sequence[str],
    correction: Correction,
    bootstrap: Bootstrap,
) -> list[CompareRow]:
    """One row for each measure and set."""
    rows = CoverageRows().read(records)
    if not rows.sets:
        return []
    measures = list(dict.fromkeys(measures)) or rows.measures
    if not measures or not set(measures) <= set(rows.measures):
        raise CapvarError(
            f"the rows have the measures: {', '.join(rows.measures) or 'none'}. "
            "Choose --measure from those, or run `capvar coverage` again."
        )
    comparison = Comparison(rows, baseline, correction, bootstrap)
    subjects = subjects_of(rows)
    findings = [row for name in measures for row in judged_findings(comparison, name, subjects)]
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
        floors=content_key(reference())[:8],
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


def _judged(row: AnyRecord) -> Number:
    """The gain that the verdict rests on."""
    _, gain, low, high, _ = _relative(row, judged_prefix(row))
    return Number(gain, "+z.1%", low, high)


def _claim(row: CompareRow) -> str:
    only, verdict = row["baseline_sets"], row["verdict"]
    baseline = only[0] if len(only) == 1 else "sets from one"
    things = measure_of(row).label.lower()
    if verdict not in ("more", "less"):
        beyond = ", beyond translation" if row["floor_percent"] else ""
        return f"show no clear difference from {baseline} in {things}{beyond}"
    if is_count(row["measure"]):
        amount = "more" if verdict == "more" else "fewer"
        return f"have {amount} {things.removesuffix(' named')} than {baseline}"
    return f"give {verdict} than {baseline}, in {things}"


def _answer(row: CompareRow) -> str:
    """For readers who know nothing of capvar."""
    if row["gain"] is None:
        reason: str | None = f"There is no gain: {row['reason']}."
    else:
        reason = too_few(row["gain_images"]) or why_unjudged(row)
    if reason:
        return f"Whether mixing {unit_of(row)}s covers more is open. {reason}"
    gain, caveat = str(_judged(row)), ""
    if judged_prefix(row):
        gain += f" at equal length, and {_percent(row['gain_percent'])} as written"
    if EXTRAPOLATED in row["flags"]:
        caveat = f" But {row['adjusted_reason']}"
    elif is_count(row["measure"]) and not judged_prefix(row):
        reason = row.get("adjusted_reason", "these rows lack it. Run `capvar coverage` again.")
        caveat = f" This may be length alone, as there is no gain at equal length: {reason}"
    if row["floor_percent"]:
        caveat += f" Translation alone can give {floor_of(row)}."
    if 2 * row["gain_images"] < row["images"] + row["skipped"]:
        caveat += " Most images cannot fill every set, so read the sets one by one."
    subject = f"Sets of {row['size']} captions from different {unit_of(row)}s"
    return f"{subject} {_claim(row)}: {gain}, on {row['gain_images']:,} images.{caveat}"


def _verdicts(pooled: Sequence[CompareRow]) -> Iterable[str]:
    by_verdict = split_by((row for row in pooled if not why_unjudged(row)), "verdict")
    for verdict, words in VERDICTS.items():
        if labels := [measure_of(row).label.lower() for row in by_verdict.get(verdict, ())]:
            yield f"In sets of {pooled[0]['size']}, mixing {words} in {', '.join(labels)}."


def _findings(pooled: Sequence[CompareRow]) -> Iterable[str]:
    row, by_measure = pooled[0], {row["measure"]: row for row in pooled}
    verdict = "gets no verdict" if why_unjudged(row) else VERDICTS[row["verdict"]]
    yield f"{measure_of(row).label}: mixing {verdict}."
    if row["gain_images"] < (images := row["images"] + row["skipped"]):
        yield f"Every set is filled by {row['gain_images']:,} of {log.counted(images, 'images')}."
    if row["gain"] is not None:
        english = _relative(row, "english_").value
        against = "" if english is None else f" Against English alone it is {english:+z.1%}."
        yield f"As written, the gain is {estimate(row, 'gain', '+.2f')} an image.{against}"
    if {"names", "objects"} <= {*by_measure} and by_measure["names"].get("verdict") == "more":
        names, things = (by_measure[name]["gain"] or 0 for name in ("names", "objects"))
        if names > max(things, 0):
            yield (
                f"Mixed sets have {names:.2f} more names an image, and {names - things:.2f} of "
                "those are other words for the same things."
            )


def _form(row: AnyRecord) -> str:
    return f"z.{measure_of(row).digits}f"


def _verdict_cells(row: AnyRecord) -> Line:
    floor, source = row.get("floor_percent"), row.get("floor_source", "unknown")
    return {
        "Floor": Number(floor and floor / 100, ".1%"),
        "Floor from": source,
        "Verdict": row.get("verdict", "unclear"),
    }


def _written_cells(row: AnyRecord) -> Line:
    line: Line = {"As written": _percent(row["gain_percent"])}
    if "english_gain" in row:
        line["vs English"] = _percent(row["english_gain_percent"])
    return line | {"Verdict": _verdict_cells(row)["Verdict"]}


def _pooled_tables(pooled: Sequence[CompareRow]) -> list[Table]:
    verdicts, written = list[Line](), list[Line]()
    for row in pooled:
        line: Line = {"Per image": measure_of(row).label}
        # A mixed set has as many words as its own groups' sets, by construction.
        if row["measure"] != "words" or row["gain"] or len(pooled) == 1:
            verdicts.append({**line, "Gain": _judged(row), **_verdict_cells(row)})
        # Over the images of the gain, so that the three columns add up.
        level = row["mean"] if row["gain"] is None else (row["baseline"] or 0) + row["gain"]
        line["Unmixed"] = Number(row["baseline"], _form(row))
        line["Mixed"] = Number(level, _form(row))
        line["Difference"] = estimate(row, "gain", f"+{_form(row)}")
        written.append(line | _written_cells(row))
    name = f"All mixed sets of {pooled[0]['size']}"
    return [Table(name, verdicts), Table(f"{name}, as written", written, is_detail=True)]


def _gain_points(row: AnyRecord, name: str) -> Iterable[Point]:
    yield _relative(row, judged_prefix(row), "Gain")._replace(at=name)
    # A floor of 100% would flatten the rest.
    if 0 < (row.get("floor_percent") or 0) < 100:
        yield Point(name, row["floor_percent"] / 100, series="Floor: translation alone")


def _pooled_charts(pooled: Sequence[CompareRow]) -> Iterable[Chart]:
    points = [found for row in pooled for found in _gain_points(row, measure_of(row).label)]
    caption = f"What {pooled[0]['size']} mixed captions gain over as many unmixed ones."
    yield Chart("dots", "gains", caption, points, "Gain", form="~%")
    points = [_relative(row, "english_") for row in pooled]
    caption = "Against English alone, which includes translation and any difference in length."
    yield Chart("dots", "gains-over-english", caption, points, "Gain", form="~%")


def _by_gain(rows: Sequence[CompareRow]) -> list[CompareRow]:
    """The mixed sets, the largest gain first."""

    def gain(row: CompareRow) -> float:
        return -math.inf if (value := _judged(row).value) is None else value

    return sorted((r for r in rows if "gain" in r and not _is_pooled(r)), key=gain, reverse=True)


def _best_sets(rows: Sequence[CompareRow]) -> Table:
    mixed = _by_gain(rows)
    lines: list[Line] = [
        {"Set": row["set"], "Gain": _judged(row), **_verdict_cells(row)}
        for row in mixed[:BEST_SETS]
    ]
    title = f"{measure_of(rows[0]).label}: the sets that gain most, of {len(mixed):,}"
    return Table(title, lines if len(mixed) > 1 else [])


def _set_tables(rows: Sequence[CompareRow], is_detail: bool) -> Iterable[Table]:
    """Of one measure."""
    label, unmixed, mixed = measure_of(rows[0]).label, list[Line](), list[Line]()
    for row in (row for row in rows if "gain" not in row):
        line: Line = {"Set": row["set"], "Images": row["images"]}
        line["Words"] = Number(row["words"], ".1f")
        unmixed.append(line | {"Mean": estimate(row, "mean", _form(row))})
    for row in _by_gain(rows):
        line = {"Set": row["set"], "Images": row["gain_images"], "Gain": _judged(row)}
        line["p"] = PValue(row["adjusted_p"] if judged_prefix(row) else row["p"])
        mixed.append(line | {"Floor": _verdict_cells(row)["Floor"]} | _written_cells(row))
    yield Table(f"{label}: each unmixed set", unmixed, is_detail)
    yield Table(f"{label}: each mixed set", mixed, is_detail)


def _set_charts(rows: Sequence[CompareRow]) -> Iterable[Chart]:
    label, singles = measure_of(rows[0]).label, (row for row in rows if "gain" not in row)
    points = [point(row["set"], row, "mean") for row in ranked(singles, "mean")]
    caption = f"{label}, in sets of captions from one {unit_of(rows[0])}."
    yield Chart("dots", "unmixed-sets", caption, points, f"{label}, per image")
    mixed = _by_gain(rows)
    points = [found for row in ends(mixed, MOST_DOTS) for found in _gain_points(row, row["set"])]
    extent = "the largest and smallest gains" if len(mixed) > MOST_DOTS else "each mixed set's gain"
    yield Chart("dots", "gain-by-set", f"{label}: {extent}.", points, "Gain", form="~%")


def _key(rows: Sequence[AnyRecord], gains: Sequence[AnyRecord]) -> Iterable[str]:
    """What the short table cannot be read without."""
    if gains:
        baseline = f"its {unit_of(gains[0])}s' unmixed sets"
        if len(gains[0]["baseline_sets"]) == 1:
            baseline = "as many captions of the --baseline group"
        equal = "; counts at equal length" if any(map(judged_prefix, gains)) else ""
        yield f"Gain: a mixed set over {baseline}, with a 95% interval{equal}."
        yield "Floor: what translation alone can give. For `more`, the interval must lie above it."
    yield from sorted({*filter(None, map(why_unjudged, gains))})
    reasons = {row[key] for row in gains for key in ("reason", "english_reason") if key in row}
    yield from (f"A gain shown as -: {reason}." for reason in sorted(reasons)[:3])
    yield from sorted({measure_of(row).note for row in rows} - {""})


def _notes(rows: Sequence[AnyRecord]) -> Iterable[str]:
    gains = [row for row in rows if "gain" in row]
    yield " ".join([*_key(rows, gains), "--full shows every table."])
    if any(map(judged_prefix, gains)):
        yield "At equal length: what is left after regressing on differences in length."
    if any("english_gain" in row for row in gains):
        yield "vs English: the gain over English captions alone, as papers report it."
    if gains:
        yield "p is a paired t-test against no gain, corrected over the mixed sets."
    yield "Intervals are over images, and hold for these writers or models only."
    if any("sampled" in row["flags"] for row in rows):
        yield "Some means are over sampled draws, as there were too many to list."


def _floor_method(pools: Iterable[Sequence[CompareRow]]) -> Iterable[str]:
    sources = {row.get("floor_source") for pooled in pools for row in pooled}
    if names := [name for source, name in FLOOR_NAMES.items() if source in sources]:
        yield (
            "A gain counted only where its interval lay above the floor that translation alone "
            f"gives ({'; '.join(names)})."
        )
    elif sources == {"none"}:
        yield "The captions were not translated, so a gain had no floor to clear."
    yield from (sentence for pooled in pools for sentence in _verdicts(pooled))


LIMITS = (
    "The reference floor comes from one pair of languages. A poor translator can give more. "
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


@Analysis("compare", 1, CompareRow, key=["measure", "set"])
def compare_document(rows: Sequence[CompareRow]) -> Document:
    """Every measure for all mixed sets together, then the sets that gain most in the first."""
    pools = split_by(filter(_is_pooled, rows), "set").values()
    first, *others = split_by(rows, "measure").values()
    tables = [table for pooled in pools for table in _pooled_tables(pooled)]
    tables.append(_best_sets(first))
    for of_measure in (first, *others):
        tables += _set_tables(of_measure, is_detail=bool(pools))
    no_gains = "There are no mixed sets, so no gains. See --set in `capvar coverage --help`."
    return Document(
        f"Does mixing {unit_of(rows[0])}s cover more?",
        [_answer(pooled[0]) for pooled in pools] or [no_gains],
        findings=[finding for pooled in pools for finding in _findings(pooled)],
        warnings=[*filter(None, [_length_warning(_words_per_caption(rows))])],
        tables=tables,
        notes=[*_notes(rows)],
        method=" ".join([method_of(rows, "compare", METHOD), *_floor_method(pools)]),
        is_short=True,
        charts=[
            *(chart for pooled in pools for chart in _pooled_charts(pooled)),
            *_set_charts(first),
        ],
        limits=LIMITS,
    )
