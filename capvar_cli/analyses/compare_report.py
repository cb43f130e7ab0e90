"""The rows of `compare` as a section of the report."""

from collections.abc import Sequence

from capvar_cli.analyses.compare_table import (
    adjusted_lines,
    direction_of,
    is_adjusted,
    is_pooled,
    length_caveat,
    length_warning,
    no_answer,
    percent,
    pooled_lines,
    set_line,
    words_per_caption,
)
from capvar_cli.analyses.shared.coverage_rows import is_count
from capvar_cli.analyses.shared.unions import unit_of
from capvar_cli.measures.sets.ranges import measure_of
from capvar_cli.records.record import Record
from capvar_cli.render.cells import Lines, estimate
from capvar_cli.render.sections import Figure, Point, Section, ends, figure, point, ranked, split_by
from capvar_cli.render.tables import cell

MOST_SETS = 20
LIMITS = (
    "A gain at equal length says that the groups' captions differ in content, or through their "
    "translation. "
    "Objects, attributes and relations are counted by a parser that misses some, more so in long "
    "captions, and depend on which names were merged. Meaning distance is the largest cosine "
    "distance within a set. Concreteness covers only rated words. The ranges marked * are "
    "approximated from word classes, and are not LIWC's own scores."
)


def _answer(row: Record) -> str:
    """For readers who know nothing of capvar."""
    if reason := no_answer(row):
        return f"Whether mixing {unit_of(row)}s covers more is open. {reason}"
    only, direction = row["baseline_sets"], direction_of(row)
    baseline = cell(only[0]) if len(only) == 1 else "sets from one"
    subject = f"Sets of {row['size']} captions from different {unit_of(row)}s"
    things, gain = measure_of(row).label.lower(), percent(row["gain_percent"])
    if not direction:
        sentence = f"{subject} show no clear difference from {baseline}, in {things}"
    elif is_count(row["measure"]):
        amount = "more" if direction == "more" else "fewer"
        sentence = f"{subject} have {amount} {things.removesuffix(' named')} than {baseline}"
    else:
        sentence = f"{subject} give {direction} than {baseline}, in {things}"
    if is_adjusted(row) and row["baseline"]:
        low, high = (100 * row[f"adjusted_gain_{end}"] / row["baseline"] for end in ("low", "high"))
        gain = (
            f"{percent(row['adjusted_gain_percent'])} at equal length ({percent(low)} to "
            f"{percent(high)}), and {gain} as they were written"
        )
    return f"{sentence}: {gain}, on {row['gain_images']:,} images.{length_caveat(row)}"


def _other_words(pooled: Sequence[Record]) -> list[str]:
    gains = {row["measure"]: row["gain"] for row in pooled}
    names, things = gains.get("names"), gains.get("objects")
    if names is None or things is None or names <= max(things, 0):
        return []
    return [
        f"Mixed sets have {names:.2f} more names an image, and {names - things:.2f} of those are "
        "other words for the same things."
    ]


def _findings(pooled: Sequence[Record]) -> list[str]:
    row = pooled[0]
    if row["gain"] is None:
        return [_answer(row)]
    sentence = f"The gain is {estimate(row, 'gain', 'gain_', '+.2f')} an image."
    if row.get("english_gain") is not None:
        sentence += f" Against English alone it is {percent(row['english_gain_percent'])}."
    return [_answer(row), sentence, *_other_words(pooled)]


def _relative(row: Record, prefix: str, series: str) -> Point:
    level = row.get("english_baseline" if prefix == "english_" else "baseline")
    names = ("gain", "gain_low", "gain_high")
    gain, low, high = (
        None if not level or row.get(prefix + name) is None else row[prefix + name] / level
        for name in names
    )
    return Point(measure_of(row).label, gain, low, high, series)


def _set_figures(rows: Sequence[Record]) -> list[Figure]:
    label = measure_of(rows[0]).label
    singles = ranked((row for row in rows if "gain" not in row), "mean")
    mixed = ranked((row for row in rows if not is_pooled(row)), "gain")
    extent = "the largest and smallest gains" if len(mixed) > MOST_SETS else "each mixed set's gain"
    return figure(
        "unmixed-sets",
        f"{label}, in sets of captions from one {unit_of(rows[0])}.",
        [point(row["set"], row, "mean") for row in singles],
        "dots",
        f"{label}, per image",
    ) + figure(
        "gain-by-set",
        f"{label}: {extent}.",
        [point(row["set"], row, "gain", "gain_") for row in ends(mixed, MOST_SETS)],
        "dots",
        "Gain per image",
    )


def gains_section(rows: Sequence[Record]) -> Section:
    findings, figures, by_measure = [], [], split_by(rows, "measure")
    first, unit = next(iter(by_measure.values())), unit_of(rows[0])
    tables: Lines = {}
    opening: list[str] = []
    for name, pooled in split_by(filter(is_pooled, rows), "set").items():
        findings += _findings(pooled)
        opening.append(_answer(pooled[0]))
        tables[f"At equal length ({cell(name)})"] = adjusted_lines(pooled)
        tables[f"All sets together ({cell(name)})"] = pooled_lines(pooled)
        points = [_relative(row, "", "As written") for row in pooled]
        points += [_relative(row, "adjusted_", "At equal length") for row in pooled]
        caption = f"What {pooled[0]['size']} mixed captions gain over as many unmixed ones."
        figures += figure("gains", caption, points, "dots", "Gain", "~%")
        points = [_relative(row, "english_", "") for row in pooled]
        caption = "The same against English alone, which includes any difference in length."
        figures += figure("gains-over-english", caption, points, "dots", "Gain", "~%")
    if warning := length_warning(words_per_caption(first)):
        findings.append(f"Caution: {warning}")
    for of_measure in by_measure.values():
        for line in (set_line(row) for row in of_measure if not is_pooled(row)):
            title = f"{measure_of(of_measure[0]).label}: each {next(iter(line)).lower()}"
            tables.setdefault(title, []).append(line)
    findings = findings or ["There are no mixed sets, so no gains."]
    figures += _set_figures(first)
    return Section(
        f"Does mixing {unit}s cover more?",
        findings,
        figures,
        tables,
        LIMITS,
        opening=opening or None,
    )
