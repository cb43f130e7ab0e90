"""The rows of `compare` as a terminal's table, with its verdict."""

from collections.abc import Iterable, Sequence

from capvar_cli.analyses.shared.coverage_rows import is_count
from capvar_cli.analyses.shared.gains import EXTRAPOLATED
from capvar_cli.analyses.shared.unions import unit_of
from capvar_cli.measures.sets.ranges import measure_of
from capvar_cli.records.record import Record
from capvar_cli.render.cells import NOTHING, columns, p_value, page
from capvar_cli.render.tables import cell, paragraph
from capvar_cli.statistics.inference import too_few

# Groups are far apart in length where the longest has this many times the shortest's words.
LENGTH_GAP = 1.25
MOST_MIXED_SETS = 28


def words_per_caption(findings: Iterable[Record]) -> dict[str, float]:
    """Of each group, from its single-group set."""
    return {
        row["groups"][0]: row["words"] / row["size"]
        for row in findings
        if len(set(row["groups"])) == 1 and row["words"] is not None
    }


def length_warning(lengths: dict[str, float]) -> str | None:
    ordered = sorted(lengths, key=lambda group: lengths[group])
    if len(ordered) < 2 or lengths[ordered[-1]] <= LENGTH_GAP * lengths[ordered[0]]:
        return None
    shortest, longest = ordered[0], ordered[-1]
    return (
        f"the groups differ in length ({shortest} has {lengths[shortest]:.1f} words a caption, "
        f"{longest} has {lengths[longest]:.1f}), and length alone can make a gain. Read the "
        "gain at equal length. Other controls are `capvar coverage --match-length` "
        "and `capvar translate --via`."
    )


def _number(row: Record, field: str, sign: str = "") -> str:
    value = row.get(field)
    digits = measure_of(row).digits
    return NOTHING if value is None else f"{round(value, digits) + 0:{sign}.{digits}f}"


def _interval(row: Record, prefix: str, sign: str = "") -> str:
    if row.get(f"{prefix}low") is None:
        return NOTHING
    return f"{_number(row, prefix + 'low', sign)} to {_number(row, prefix + 'high', sign)}"


def percent(value: float | None) -> str:
    return NOTHING if value is None else f"{round(value, 1) + 0:+.1f}%"


def _words(row: Record) -> str:
    return NOTHING if row["words"] is None else f"{row['words']:.1f}"


def _gain_columns(row: Record) -> dict[str, str]:
    cells = {
        "Gain": _number(row, "gain", "+"),
        "in %": percent(row["gain_percent"]),
        "95% interval": _interval(row, "gain_", "+"),
        "p": p_value(row["p"]),
    }
    if "english_gain" in row:
        cells["vs English"] = percent(row["english_gain_percent"])
    return cells


def is_adjusted(row: Record) -> bool:
    return row.get("adjusted_gain") is not None


def _adjusted_line(label: str, row: Record) -> dict[str, str]:
    return {
        "At equal length": label,
        "Gain": _number(row, "adjusted_gain", "+"),
        "in %": percent(row["adjusted_gain_percent"]),
        "95% interval": _interval(row, "adjusted_gain_", "+"),
        "p": p_value(row["adjusted_p"]),
    }


def adjusted_lines(pooled: Sequence[Record]) -> list[dict[str, str]]:
    return [_adjusted_line(measure_of(r).label, r) for r in pooled if is_adjusted(r)]


def is_pooled(row: Record) -> bool:
    return "gain" in row and row["set"] != "+".join(row["groups"])


def direction_of(row: Record) -> str | None:
    """`more` or `less`, where the interval and the test agree. At equal length, where known."""
    prefix = "adjusted_" * is_adjusted(row)
    low, high, p = (row[prefix + name] for name in ("gain_low", "gain_high", "p"))
    if low is None or p is None or p >= 0.05 or low <= 0 <= high:
        return None
    return "more" if low > 0 else "less"


def length_caveat(row: Record) -> str:
    if EXTRAPOLATED in row["flags"]:
        return f" But {cell(row['adjusted_reason'])}"
    if is_adjusted(row) or not is_count(row["measure"]):
        return ""
    reason = row.get("adjusted_reason", "these rows lack it. Run `capvar coverage` again.")
    return f" This may be length alone, as there is no gain at equal length: {cell(reason)}"


def no_answer(row: Record) -> str | None:
    if row["gain"] is None:
        return f"No answer for all sets together: {cell(row['reason'])}."
    return too_few(row["gain_images"]) if row["gain_low"] is None else None


def _verdict(row: Record) -> str:
    if reason := no_answer(row):
        return reason
    answer = f"mixing gives {direction_of(row)}" if direction_of(row) else "no clear difference"
    amount = percent(row["gain_percent"])
    if is_adjusted(row):
        amount = f"{percent(row['adjusted_gain_percent'])} at equal length, {amount} as written"
    return f"{measure_of(row).label}: {answer} ({amount}).{length_caveat(row)}"


def pooled_lines(pooled: Sequence[Record]) -> list[dict[str, str]]:
    lines = []
    for row in pooled:
        # Over the images of the gain, so that the three columns add up.
        level = row["mean"] if row["gain"] is None else row["baseline"] + row["gain"]
        cells = {"Per image": measure_of(row).label, "Unmixed": _number(row, "baseline")}
        lines.append(
            cells | {"Mixed": _number({**row, "mean": level}, "mean")} | _gain_columns(row)
        )
    return lines


def _summary(pooled: Sequence[Record]) -> list[str]:
    first, unit = pooled[0], unit_of(pooled[0])
    only = cell(first["baseline_sets"][0]) if len(first["baseline_sets"]) == 1 else None
    question = (
        f"Do {first['size']} captions from different {unit}s cover more than {first['size']} from "
        f"{f'one ({only})' if only else 'one'}?"
    )
    images = f"{first['gain_images']:,} of {first['images'] + first['skipped']:,} images"
    scope = f" From the {images} that fill every set." if first["gain"] is not None else ""
    if 2 * first["gain_images"] < first["images"] + first["skipped"]:
        scope += " Few images fill them all, so read the sets one by one below."
    blocks = [paragraph(question) + paragraph(_verdict(first) + scope)]
    tables = {"At equal length": adjusted_lines(pooled), "As written": pooled_lines(pooled)}
    return blocks + [columns(lines, title) for title, lines in tables.items() if lines]


def set_line(row: Record) -> dict[str, str]:
    mean = {measure_of(row).label: _number(row, "mean")}
    images = {"Images": f"{row.get('gain_images') or row['images']:,}"}
    if "gain" not in row:
        line = {"Unmixed set": cell(row["set"]), **images, "Words": _words(row), **mean}
        return line | {"95% interval": _interval(row, "")}
    line = {"Mixed set": cell(row["set"]), **images, **mean, **_gain_columns(row)}
    if "adjusted_gain" in row:
        line["Equal length"] = percent(row["adjusted_gain_percent"])
    return line


def _each_set(rows: Sequence[Record]) -> list[str]:
    singles = [row for row in rows if "gain" not in row]
    shown = mixed = [row for row in rows if "gain" in row and not is_pooled(row)]
    if len(mixed) > MOST_MIXED_SETS:
        ranked = sorted(mixed, key=lambda row: (row["gain"] is None, -(row["gain"] or 0)))
        shown = ranked[: MOST_MIXED_SETS // 2] + ranked[-MOST_MIXED_SETS // 2 :]
    tables = {"Each unmixed set": singles, "Each mixed set": shown}
    blocks: list[str] = [columns([*map(set_line, of)], title) for title, of in tables.items() if of]
    if len(shown) < len(mixed):
        note = f"The largest and smallest gains of {len(mixed):,} sets; --format csv has them all."
        blocks.append(paragraph(note))
    return blocks


def _notes(findings: Sequence[Record], first: Sequence[Record]) -> list[str]:
    notes, gains = [], [row for row in first if "gain" in row]
    if gains:
        unit = unit_of(gains[0])
        baseline = (
            "as many captions of the --baseline group"
            if len(gains[0]["baseline_sets"]) == 1
            else f"the mean of its {unit}s' unmixed sets"
        )
        notes.append(f"Gain: a mixed set minus {baseline}, image by image.")
        if any(map(is_adjusted, findings)):
            notes.append("At equal length: what is left after regressing on differences in length.")
        if "english_gain" in gains[0]:
            notes.append("vs English: the gain over English captions alone, as papers report it.")
        notes.append(
            "Intervals resample images, and hold for these writers or models only. "
            "p is a paired t-test, corrected over the mixed sets."
        )
    else:
        notes.append("There are no mixed sets, so no gains. See --set in `capvar coverage --help`.")
    reasons = {row[key] for row in gains for key in ("reason", "english_reason") if key in row}
    notes += [f"A gain shown as {NOTHING}: {cell(reason)}." for reason in sorted(reasons)[:3]]
    notes += sorted({measure_of(row).note for row in findings} - {""})
    if warning := length_warning(words_per_caption(first)):
        notes.append(f"Caution: {cell(warning)}")
    if any("sampled" in row["flags"] for row in first):
        notes.append("Some means are over sampled draws, as there were too many to list.")
    return notes


def comparison_table(findings: Sequence[Record]) -> str:
    """Every measure for all mixed sets together, then the first measure set by set."""
    blocks = []
    pooled = [row for row in findings if is_pooled(row)]
    for name in dict.fromkeys(row["set"] for row in pooled):
        blocks += _summary([row for row in pooled if row["set"] == name])
    measures = list(dict.fromkeys(row["measure"] for row in findings))
    for measure in measures[:1] if pooled else measures:
        blocks += _each_set([row for row in findings if row["measure"] == measure])
    first = [row for row in findings if row["measure"] == measures[0]]
    return page(blocks, "\n".join(_notes(findings, first)), findings)
