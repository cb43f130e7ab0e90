"""What a part of the report is made of."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from capvar_cli.records.record import Record
from capvar_cli.render.cells import Lines
from capvar_cli.render.document import Card as Card
from capvar_cli.render.document import Chart
from capvar_cli.render.document import Gallery as Gallery
from capvar_cli.render.document import Point as Point

Figure = Chart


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
    if draw == "dots":
        more = (more[0], "", *more[1:])
    extra = {} if not more[2:] else {"labels" if draw == "lines" else "form": more[2]}
    return [Chart(draw, name, caption, list(points), *more[:2], **extra)]  # type: ignore[arg-type,misc]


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
