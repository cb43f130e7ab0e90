"""What a reader must know before the figures. Every table and report section leads with it."""

from collections.abc import Sequence

from capvar_cli.records.inclusion import OVERLONG
from capvar_cli.records.kinds import is_audited
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import MIXED_SETTINGS
from capvar_cli.render.tables import cell
from capvar_cli.statistics.inference import TOO_FEW, too_few

_SENTENCES = {
    "fallback-model": "Some texts were translated by a fallback model (`fallback-model`), whose "
    "translations are often wrong, and its errors count as differences. Translate them again "
    "with --model or --endpoint.",
    MIXED_SETTINGS: "The input was made with different models or settings (see `made_by`), which "
    "alone can make a difference. Make all of it in one way.",
    OVERLONG: "A text is far longer than its group's others, and may decide the figures. "
    "`capvar check --drop` leaves out those that loop.",
}
# These say how a figure was made, and the analysis explains them where they matter.
_NO_DOUBTS = {"sampled", "length-gap", "extrapolated"}
_COUNTS = ("gain_images", "images", "texts")


def _untested_images(row: Record) -> int | None:
    """How many images a row rests on, if it lacks an interval."""
    if all(value is not None for name, value in row.items() if name.endswith("low")):
        return None
    return next((row[name] for name in _COUNTS if isinstance(row.get(name), int)), None)


def doubts(rows: Sequence[Record]) -> list[str]:
    if not rows or is_audited(rows[0]):
        return []
    flags = {
        str(flag) for row in rows if isinstance(row.get("flags"), list) for flag in row["flags"]
    } - _NO_DOUBTS
    found = [sentence for flag, sentence in _SENTENCES.items() if flag in flags]
    if others := sorted(flags - _SENTENCES.keys()):
        found.append(f"Some figures rest on flagged input: {cell(others)}.")
    counts = [count for row in rows if (count := _untested_images(row)) and too_few(count)]
    stated = [row["reason"] for row in rows if str(row.get("reason")).startswith(TOO_FEW)]
    if stated and not counts:
        found.append(stated[0])
    if counts and (reason := too_few(max(counts))):
        found.append(reason if 2 * len(counts) > len(rows) else f"Some rows are untested. {reason}")
    return found
