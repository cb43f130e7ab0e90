"""A result for people to read, before it has a format. `text.py` and `page.py` draw it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, NamedTuple

from capvar_cli.records.log import printable
from capvar_cli.records.record import AnyRecord

NOTHING = "-"
INTERVALS = "In brackets: 95% intervals, resampling images."


def cell(value: Any) -> str:
    """A value for people to read, on one line."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.1f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    if isinstance(value, dict):
        return ", ".join(f"{key}: {cell(inner)}" for key, inner in value.items())
    return printable(" ".join(str(value).split()))


@dataclass(frozen=True)
class Number:
    """A figure with its format and interval. It can stand in a table or in an f-string."""

    value: float | None
    form: str = ","
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.value is None:
            return NOTHING
        if self.low is None:
            return f"{self.value:{self.form}}"
        return f"{self.value:{self.form}} ({self.low:{self.form}} to {self.high:{self.form}})"


class PValue(Number):
    def __str__(self) -> str:
        if self.value is None:
            return NOTHING
        return "<0.001" if self.value < 0.001 else f"{self.value:.3f}"


def estimate(row: AnyRecord, name: str, form: str = "") -> Number:
    """A row's field with its interval: `gain_low` for `gain`, and `low` for the main figure."""
    own = f"{name.removesuffix('_share')}_"
    prefix = own if f"{own}low" in row or f"{own}high" in row else ""
    return Number(row[name], form, row[f"{prefix}low"], row[f"{prefix}high"])


@dataclass(frozen=True)
class Link:
    """Words that lead to their images in the report. Other formats show only the `text`."""

    text: str
    _: KW_ONLY
    concept: str = ""  # `bench`, `red car` or `man ride horse`
    group: str = ""  # the images where it mentions the concept; without one, all of its images
    alone: bool = False  # and no other group does
    image: str = ""  # the id of the one image to open

    def __str__(self) -> str:
        return self.text


# An int is a count, and None a figure that is not known.
Cell = str | Link | list[str] | list[Link] | int | Number | None
# Each heading with its cell. Where a line lacks a heading, its cell is blank.
Line = dict[str, Cell]


@dataclass
class Table:
    title: str
    lines: Sequence[Mapping[str, Cell]]  # a table without any is left out
    is_detail: bool = False  # only the report and --full show it
    headings: Sequence[str] = ()  # those to show, where the lines serve several tables


class Grid(NamedTuple):
    """A table's text. A column that is `numeric` is aligned to the right."""

    names: list[str]
    numeric: list[bool]
    cells: list[list[str]]


def grid_of(table: Table, show: Callable[[Cell], str] = cell) -> Grid:
    def text(value: Cell) -> str:
        return str(Number(value)) if value is None or type(value) is int else show(value)

    present = dict.fromkeys(name for line in table.lines for name in line)
    names = [name for name in table.headings or present if name in present]
    columns = ([line.get(name) for line in table.lines] for name in names)
    return Grid(
        [*map(cell, names)],
        [not any(isinstance(value, str | Link | list) for value in column) for column in columns],
        [[text(line.get(name, "")) for name in names] for line in table.lines],
    )


def difference_cells(row: AnyRecord, form: str, prefix: str = "") -> Line:
    """None, where the row was not tested."""
    if f"{prefix}p" not in row:
        return {}
    return {
        "Difference": estimate(row, f"{prefix}difference", form),
        "p": PValue(row[f"{prefix}p"]),
    }


class Point(NamedTuple):
    at: str | float
    value: float | None
    low: float | None = None
    high: float | None = None
    series: str = ""


def point(at: str | float, row: AnyRecord, name: str, series: str = "") -> Point:
    found = estimate(row, name)
    return Point(at, found.value, found.low, found.high, series)


@dataclass
class Chart:
    """`charts.py` says how each kind reads its points. A chart without any value is left out."""

    kind: Literal["dots", "lines", "scatter", "distributions", "matrix"]
    name: str  # of its files
    caption: str
    points: Sequence[Point]
    x_title: str = ""
    y_title: str = ""
    _: KW_ONLY
    form: str = ",~f"  # of the values, in d3's notation; `~%` for shares
    labels: Sequence[Point] = ()

    def __post_init__(self) -> None:
        self.points = [point for point in self.points if point.value is not None]


class Picture(NamedTuple):
    source: str  # a data URL
    width: int
    height: int


@dataclass
class Card:
    """An image as an example. The report adds its photo and its captions, where it has them."""

    title: str
    notes: Sequence[str] = ()
    image: str = ""  # its id
    path: str = ""  # its file under --images, where that is not its id
    groups: Sequence[str] = ()  # whose captions come first
    concept: str = ""  # what it is an example of, to be marked in the captions
    photo: Picture | None = None
    captions: Sequence[AnyRecord] = ()


@dataclass
class Gallery:
    """Cards that are one click away. `inner` galleries open inside it."""

    title: str
    cards: Sequence[Card] = ()
    note: str = ""
    inner: Sequence["Gallery"] = ()
    is_open: bool = False
    link: Link | None = None  # to all the images that these are examples of


@dataclass
class Document:
    """Every string is plain text, which the renderers escape. Backticks mark code."""

    title: str = ""  # the question
    headline: Sequence[str] = ()  # the answer, in sentences that can open a report
    _: KW_ONLY
    findings: Sequence[str] = ()
    warnings: Sequence[str] = ()  # above the figures; on stderr where the output is rows
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()  # how to read the tables
    method: str = ""
    signatures: Sequence[str] = ()
    is_short: bool = False  # for one screen, it has one finding, one note and no signatures
    # Only in the report, but that --full has the limits too:
    charts: Sequence[Chart] = ()
    examples: Sequence[Gallery] = ()
    links: Sequence[Link] = ()  # words of the headline and the findings
    limits: str = ""
    # Only in the terminal or a notebook, and never wrapped: paths to copy, or participants' ids.
    listing: Sequence[str] = ()

    def add(self, *parts: str | Table | Chart) -> "Document":
        """The first sentence becomes the headline, and later ones are findings."""
        for part in parts:
            if isinstance(part, Table):
                self.tables = [*self.tables, part]
            elif isinstance(part, Chart):
                self.charts = [*self.charts, part]
            elif self.headline:
                self.findings = [*self.findings, part]
            else:
                self.headline = [part]
        return self

    @property
    def main_tables(self) -> list[Table]:
        return [table for table in self.tables if table.lines and not table.is_detail]

    def as_text(self, full: bool) -> "Document":
        """What the text formats show of it, with or without --full."""
        if not full:
            short = replace(self, findings=self.findings[:1], notes=self.notes[:1], signatures=())
            return short if self.is_short else self
        tables = [replace(table, is_detail=False) for table in self.tables]
        return replace(self, tables=tables, notes=[*self.notes, *filter(None, [self.limits])])
