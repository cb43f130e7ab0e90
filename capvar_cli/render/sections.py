"""What a part of the report is made of."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from capvar_cli.records.record import Record
from capvar_cli.render.cells import Lines
from capvar_cli.render.tables import cell


class Point(NamedTuple):
    at: str | float
    value: float | None
    low: float | None = None
    high: float | None = None
    series: str = ""


SPOKEN_POINTS = 6


@dataclass
class Figure:
    name: str
    caption: str
    draw: str  # a function of `charts`, which only the page imports
    arguments: tuple[Any, ...]
    alt: str


@dataclass
class Card:
    """An image as an example. The report adds its photo and its captions, where it has them."""

    title: str
    notes: Sequence[str] = ()
    image: str = ""  # its id
    path: str = ""  # its file under --images, where that is not its id
    groups: Sequence[str] = ()  # whose captions to show; none means all


@dataclass
class Gallery:
    """Cards that are one click away. `inner` galleries open inside it."""

    title: str
    cards: Sequence[Card] = ()
    note: str = ""
    inner: Sequence["Gallery"] = ()
    is_open: bool = False


@dataclass
class Section:
    title: str
    findings: list[str]
    figures: list[Figure] = field(default_factory=list)
    tables: Lines = field(default_factory=dict)
    limits: str = ""
    has_open_tables: bool = False
    galleries: Sequence[Gallery] = ()
    # For the top of the report: plain sentences that stand alone. By default the first finding.
    opening: Sequence[str] | None = None
    doubts: Sequence[str] = ()


def figure(name: str, caption: str, points: Iterable[Point], draw: str, *more: Any) -> list[Figure]:
    """None where no point has a value. Its text alternative gives the values, or the extremes."""
    drawn = [mark for mark in points if mark.value is not None]
    if not drawn:
        return []
    is_share = any(isinstance(argument, str) and argument in (".0%", "~%") for argument in more)

    def spoken(mark: Point) -> str:
        value = f"{mark.value:.1%}" if is_share else f"{mark.value:.3g}"
        return f"{', '.join(filter(None, map(cell, (mark.series, mark.at))))}: {value}"

    ranked = sorted(drawn, key=lambda mark: mark.value or 0)
    alt = (
        f"Chart. {'; '.join(map(spoken, drawn))}."
        if len(drawn) <= SPOKEN_POINTS
        else f"Chart of {len(drawn)} values. Highest: {spoken(ranked[-1])}. Lowest: "
        f"{spoken(ranked[0])}. The section's tables have the figures."
    )
    return [Figure(name, caption, draw, (drawn, *more), alt)]


def point(at: str | float, row: Record, name: str, prefix: str = "", series: str = "") -> Point:
    return Point(at, row[name], row[f"{prefix}low"], row[f"{prefix}high"], series)


def split_by(rows: Iterable[Record], name: str) -> dict[Any, list[Record]]:
    parts: dict[Any, list[Record]] = {}
    for row in rows:
        parts.setdefault(row.get(name), []).append(row)
    return parts


def ranked(rows: Iterable[Record], name: str) -> list[Record]:
    """Those with a value, the largest first."""
    return sorted((row for row in rows if row.get(name) is not None), key=lambda row: -row[name])


def ends(rows: Sequence[Record], most: int) -> list[Record]:
    return [*rows[: most // 2], *rows[-most // 2 :]] if len(rows) > most else list(rows)


MOST_DOTS = 20
