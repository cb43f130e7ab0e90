"""What the terminal tables share."""

from collections.abc import Sequence

from capvar_cli.records.record import Record
from capvar_cli.render.tables import Grid, grid
from capvar_cli.render.tables import page as page

NOTHING = "-"
INTERVALS = "In brackets: 95% intervals, resampling images."

# Tables by their titles. A line maps each heading to its cell.
Lines = dict[str, list[dict[str, str]]]


def p_value(value: float | None) -> str:
    return NOTHING if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def columns(rows: Sequence[dict[str, str]], heading: str = "") -> Grid:
    """The first column is a label, and the rest are figures."""
    names = list(rows[0])
    shown = grid(names, [list(row.values()) for row in rows], [name != names[0] for name in names])
    shown.heading = heading
    return shown


def estimate(row: Record, name: str, prefix: str, form: str) -> str:
    value, low, high = row[name], row[f"{prefix}low"], row[f"{prefix}high"]
    if value is None or low is None:
        return NOTHING if value is None else f"{value:{form}}"
    return f"{value:{form}} ({low:{form}} to {high:{form}})"


def grids(tables: Lines) -> list[str]:
    return [columns(lines, title) for title, lines in tables.items()]


def formatted(value: float | None, form: str) -> str:
    return NOTHING if value is None else f"{value:{form}}"
