"""`compare`: does a mixed set cover more than single-group sets of the same size?"""

import math
from collections.abc import Iterator, Sequence
from typing import NotRequired

from capvar_cli.analyses import (
    MOST_DOTS,
    Analysis,
    Gain,
    Interval,
    ends,
    floors,
    method_of,
    ranked,
    split_by,
)
from capvar_cli.analyses.floors import Verdict, judged_prefix, why_unjudged
from capvar_cli.analyses.gains import (
    EXTRAPOLATED,
    AdjustedGain,
    Comparison,
    CoverageRows,
    Subject,
    is_count,
)
from capvar_cli.analyses.inputs import Bootstrap, unit_of
from capvar_cli.engine.cache import content_key
from capvar_cli.errors import CapvarError
from capvar_cli.measures.draws import set_name
from capvar_cli.measures.sets.ranges import measure_of
from capvar_cli.records import log
from capvar_cli.records.record import AnyRecord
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
_JUDGED = ("Gain", "Floor", "Floor from", "Verdict")
_WRITTEN = ("As written", "vs English", "Verdict")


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


def _length_warnings(lengths: dict[str, float]) -> list[str]:
    ordered = sorted(lengths.items(), key=lambda pair: pair[1])
    if not ordered or ordered[-1][1] <= LENGTH_GAP * ordered[0][1]:
        return []
    (shortest, fewest), (longest, most) = ordered[0], ordered[-1]
    return [
        f"The groups differ in length ({shortest} has {fewest:.1f} words a caption, "
        f"{longest} has {most:.1f}), and length alone can make a gain. Read the "
        "gain at equal length, or use `capvar coverage --match-length`."
    ]


def compare_sets(
    rows: CoverageRows,
    baseline: str | None,
    measures: Sequence[str],
    correction: Correction,
    bootstrap: Bootstrap,
) -> list[CompareRow]:
    """One row for each measure and set."""
    if not rows.sets:
        return []
    measures = list(dict.fromkeys(measures)) or rows.measures
    if not measures or not set(measures) <= set(rows.measures):
        raise CapvarError(
            f"the rows have the measures: {', '.join(rows.measures) or 'none'}. "
            "Choose --measure from those, or run `capvar coverage` again."
        )
    comparison = Comparison(rows, baseline, correction, bootstrap)
    subjects = [Subject(set_name(groups), [groups]) for groups in rows.sets]
    mixed = [groups for groups in rows.sets if len(set(groups)) > 1]
    sizes = sorted(set(map(len, mixed)))
    for size in sizes:
        pooled = [groups for groups in mixed if len(groups) == size]
        subjects.append(Subject(f"mixed-{size}" if sizes[1:] else "mixed", pooled, is_pooled=True))
    findings = [r for name in measures for r in floors.judged_findings(comparison, name, subjects)]
    lengths = _words_per_caption(findings)
    for row in findings:
        if _length_warnings({group: lengths[group] for group in lengths.keys() & row["groups"]}):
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
        floors=content_key(floors.reference())[:8],
    )
    return rows.provenance.marked("compare", findings, "compare", signed)


def _percent(value: float | None, form: str = "+z.1%") -> Number:
    return Number(value and value / 100, form)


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
        caveat += f" Translation alone can give {floors.floor_of(row)}."
    if 2 * row["gain_images"] < row["images"] + row["skipped"]:
        caveat += " Most images cannot fill every set, so read the sets one by one."
    subject = f"Sets of {row['size']} captions from different {unit_of(row)}s"
    return f"{subject} {_claim(row)}: {gain}, on {row['gain_images']:,} images.{caveat}"


def _findings(pooled: Sequence[CompareRow]) -> Iterator[str]:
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


def _line(row: AnyRecord) -> Line:
    """All that any table shows of a set."""
    measure = measure_of(row)
    form = f"z.{measure.digits}f"
    line: Line = {"Set": row["set"], "Images": row.get("gain_images", row["images"])}
    if "gain" not in row:
        return line | {"Words": Number(row["words"], ".1f"), "Mean": estimate(row, "mean", form)}
    if "english_gain" in row:
        line["vs English"] = _percent(row["english_gain_percent"])
    # Over the images of the gain, so that the three columns add up.
    level = row["mean"] if row["gain"] is None else (row["baseline"] or 0) + row["gain"]
    return line | {
        "Per image": measure.label,
        "Unmixed": Number(row["baseline"], form),
        "Mixed": Number(level, form),
        "Difference": estimate(row, "gain", f"+{form}"),
        "As written": _percent(row["gain_percent"]),
        "Gain": _judged(row),
        "p": PValue(row[f"{judged_prefix(row)}p"]),
        "Floor": _percent(row.get("floor_percent"), ".1%"),
        "Floor from": row.get("floor_source", "unknown"),
        "Verdict": row.get("verdict", "unclear"),
    }


def _gain_points(row: AnyRecord, name: str) -> Iterator[Point]:
    yield _relative(row, judged_prefix(row), "Gain")._replace(at=name)
    # A floor of 100% would flatten the rest.
    if 0 < (row.get("floor_percent") or 0) < 100:
        yield Point(name, row["floor_percent"] / 100, series="Floor: translation alone")


def _of_pool(pooled: Sequence[CompareRow]) -> Iterator[Table | Chart]:
    """All mixed sets of one size, in every measure."""
    title = f"All mixed sets of {pooled[0]['size']}"
    # A mixed set has as many words as its own groups' sets, by construction.
    judged = [row for row in pooled if row["measure"] != "words" or row["gain"]] or pooled
    yield Table(title, [*map(_line, judged)], headings=["Per image", *_JUDGED])
    headings = ["Per image", "Unmixed", "Mixed", "Difference", *_WRITTEN]
    yield Table(f"{title}, as written", [*map(_line, pooled)], True, headings)
    points = [found for row in pooled for found in _gain_points(row, measure_of(row).label)]
    caption = f"What {pooled[0]['size']} mixed captions gain over as many unmixed ones."
    yield Chart("dots", "gains", caption, points, "Gain", form="~%")
    points = [_relative(row, "english_") for row in pooled]
    caption = "Against English alone, which includes translation and any difference in length."
    yield Chart("dots", "gains-over-english", caption, points, "Gain", form="~%")


def _of_sets(
    rows: Sequence[CompareRow], is_first: bool, is_detail: bool
) -> Iterator[Table | Chart]:
    """Each set by itself, in one measure."""

    def gain(row: CompareRow) -> float:
        return -math.inf if (value := _judged(row).value) is None else value

    label, singles = measure_of(rows[0]).label, [row for row in rows if "gain" not in row]
    mixed = sorted((row for row in rows if "gain" in row), key=gain, reverse=True)
    lines = [*map(_line, mixed)]
    if is_first:
        title = f"{label}: the sets that gain most, of {len(mixed):,}"
        yield Table(title, lines[:BEST_SETS] if lines[1:] else [], headings=["Set", *_JUDGED])
        points = [point(row["set"], row, "mean") for row in ranked(singles, "mean")]
        caption = f"{label}, in sets of captions from one {unit_of(rows[0])}."
        yield Chart("dots", "unmixed-sets", caption, points, f"{label}, per image")
        points = [found for r in ends(mixed, MOST_DOTS) for found in _gain_points(r, r["set"])]
        extent = "the largest and smallest gains" if mixed[MOST_DOTS:] else "each mixed set's gain"
        yield Chart("dots", "gain-by-set", f"{label}: {extent}.", points, "Gain", form="~%")
    yield Table(f"{label}: each unmixed set", [*map(_line, singles)], is_detail)
    headings = ["Set", "Images", "Gain", "p", "Floor", *_WRITTEN]
    yield Table(f"{label}: each mixed set", lines, is_detail, headings)


def _method(rows: Sequence[CompareRow], pooled: Sequence[CompareRow]) -> Iterator[str]:
    yield method_of(
        rows,
        "compare",
        "Mixed sets were compared with the baseline `{baseline}` by t-tests paired by image "
        "(correction: {correction}). A gain at equal length is the intercept of the images' gains, "
        "regressed on the same contrast of how far captions differ in words and in elements, with "
        "a jackknife interval.",
    )
    sources = {row.get("floor_source") for row in pooled}
    if names := [name for source, name in floors.FLOOR_NAMES.items() if source in sources]:
        yield (
            "A gain counted only where its interval lay above the floor that translation alone "
            f"gives ({'; '.join(names)})."
        )
    elif sources == {"none"}:
        yield "The captions were not translated, so a gain had no floor to clear."
    for size, of_size in split_by((r for r in pooled if not why_unjudged(r)), "size").items():
        for verdict, words in VERDICTS.items():
            if labels := [measure_of(r).label.lower() for r in of_size if r["verdict"] == verdict]:
                yield f"In sets of {size}, mixing {words} in {', '.join(labels)}."


def _notes(rows: Sequence[AnyRecord]) -> Iterator[str]:
    """The first is what the short table cannot be read without."""
    gains, key = [row for row in rows if "gain" in row], []
    is_adjusted = any(map(judged_prefix, gains))
    if gains:
        baseline = f"its {unit_of(gains[0])}s' unmixed sets"
        if len(gains[0]["baseline_sets"]) == 1:
            baseline = "as many captions of the --baseline group"
        equal = "; counts at equal length" if is_adjusted else ""
        key = [
            f"Gain: a mixed set over {baseline}, with a 95% interval{equal}.",
            "Floor: what translation alone can give. For `more`, the interval must lie above it.",
            *sorted({*filter(None, map(why_unjudged, gains))}),
        ]
    reasons = {row[name] for row in gains for name in ("reason", "english_reason") if name in row}
    key += [f"A gain shown as -: {reason}." for reason in sorted(reasons)[:3]]
    key += sorted({measure_of(row).note for row in rows} - {""})
    yield " ".join([*key, "--full shows every table."])
    if is_adjusted:
        yield "At equal length: what is left after regressing on differences in length."
    if any("english_gain" in row for row in gains):
        yield "vs English: the gain over English captions alone, as papers report it."
    if gains:
        yield "p is a paired t-test against no gain, corrected over the mixed sets."
    yield "Intervals are over images, and hold for these writers or models only."
    if any("sampled" in row["flags"] for row in rows):
        yield "Some means are over sampled draws, as there were too many to list."


@Analysis("compare", 1, CompareRow, key=["measure", "set"])
def compare_document(rows: Sequence[CompareRow]) -> Document:
    """Every measure for all mixed sets together, then the sets that gain most in the first."""
    pooled, sets = list[CompareRow](), list[CompareRow]()
    for row in rows:
        is_pooled = "gain" in row and row["set"] != "+".join(row["groups"])
        (pooled if is_pooled else sets).append(row)
    pools = split_by(pooled, "set").values()
    no_gains = "There are no mixed sets, so no gains. See --set in `capvar coverage --help`."
    shown = Document(
        f"Does mixing {unit_of(rows[0])}s cover more?",
        [_answer(pool[0]) for pool in pools] or [no_gains],
        warnings=_length_warnings(_words_per_caption(rows)),
        notes=[*_notes(rows)],
        method=" ".join(_method(rows, pooled)),
        is_short=True,
        limits="The reference floor comes from one pair of languages. A poor translator can give "
        "more. Objects, attributes and relations are counted by a parser that misses some, more so "
        "in long captions, and depend on which names were merged. Meaning distance is the largest "
        "cosine distance within a set. Concreteness covers only rated words.",
    )
    for pool in pools:
        shown.add(*_findings(pool), *_of_pool(pool))
    for at, of_measure in enumerate(split_by(sets, "measure").values()):
        shown.add(*_of_sets(of_measure, is_first=at == 0, is_detail=bool(pools)))
    return shown
