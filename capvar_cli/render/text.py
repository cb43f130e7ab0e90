"""Rows and Documents as terminal text, CSV, Markdown or LaTeX. Users' text stays text in each."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from capvar_cli.records.jsontext import dumps
from capvar_cli.records.kinds import KIND_FIELD
from capvar_cli.records.log import printable
from capvar_cli.records.record import AnyRecord
from capvar_cli.render.document import Document, Grid, Table, cell, grid_of

WIDTH = 100
LONGEST_LABEL = 40

# Spreadsheets refuse these, or cut the cell there.
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
# XML cannot hold these, even escaped.
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "`": r"\`{}",
    # Signs in capvar's own sentences that pdfLaTeX has no glyph for.
    "−": "$-$",
    "∪": r"$\cup$",
    "τ": r"$\tau$",
    "α": r"$\alpha$",
}
# About so many characters of a table fit the width of an article's page, in each size.
_LATEX_SIZES = {r"\small": 72, r"\footnotesize": 80, r"\scriptsize": 90}


def xml_safe(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def xml_text(text: str) -> str:
    return html.escape(xml_safe(text))


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))


def _markdown_table(grid: Grid) -> list[str]:
    lines = [f"| {' | '.join(map(_markdown_text, row))} |" for row in [grid.names, *grid.cells]]
    lines.insert(1, f"| {' | '.join('---:' if right else '---' for right in grid.numeric)} |")
    return lines


def _latex_table(grid: Grid) -> list[str]:
    """A booktabs `tabular`."""
    head, *body = (" & ".join(map(_latex_text, row)) + r" \\" for row in [grid.names, *grid.cells])
    alignment = "".join("r" if right else "l" for right in grid.numeric)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
    return [*lines, r"\bottomrule", r"\end{tabular}"]


def _terminal_table(grid: Grid) -> str:
    """Aligned columns, at most WIDTH wide. Long cells wrap; none is cut."""
    import rich.box
    import rich.console
    import rich.table
    from rich.text import Text

    table = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for name, right in zip(grid.names, grid.numeric, strict=True):
        table.add_column(Text(name), justify="right" if right else "left", overflow="fold")
    for row in grid.cells:
        table.add_row(*map(Text, row))
    text = io.StringIO()
    rich.console.Console(file=text, width=WIDTH, color_system=None).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _fields(rows: Sequence[AnyRecord]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row if name != KIND_FIELD)
    return sorted(names, key=lambda name: name == "made_by")


def _grid_of_rows(rows: Sequence[AnyRecord]) -> Grid:
    """A column for each field that holds something."""
    names = [n for n in _fields(rows) if n != "made_by" and any(cell(row.get(n)) for row in rows)]
    numeric = [all(_is_figure(row.get(name)) for row in rows) for name in names]
    return Grid(names, numeric, [[cell(row.get(name)) for name in names] for row in rows])


def _is_figure(value: Any) -> bool:
    return isinstance(value, int | float | None) and not isinstance(value, bool)


def signatures(rows: Sequence[AnyRecord]) -> list[str]:
    pairs = (pair for row in rows for pair in row.get("made_by", {}).items())
    return [cell(f"{stage}: {text}") for stage, text in dict.fromkeys(pairs)]


def to_csv(rows: Sequence[AnyRecord]) -> str:
    def safe(value: Any) -> Any:
        if isinstance(value, list | dict):
            return dumps(value).decode()
        if not isinstance(value, str):
            return value
        value = _CONTROLS.sub(lambda found: printable(found[0]), value)
        # A spreadsheet would run such a cell as a formula.
        return f"'{value}" if re.match(r"\s*[=+\-@]|[\t\r]", value) else value

    text, names = io.StringIO(), _fields(rows)
    writer = csv.writer(text)
    writer.writerow(map(safe, names))
    writer.writerows([safe(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def to_markdown(rows: Sequence[AnyRecord]) -> str:
    notes = [f"- {_markdown_text(line)}" for line in signatures(rows)]
    return "\n".join([*_markdown_table(_grid_of_rows(rows)), "", *notes]).rstrip() + "\n"


def to_latex(rows: Sequence[AnyRecord]) -> str:
    """With the signatures as comments."""
    comments = [f"% {line}" for line in signatures(rows)]
    return "\n".join([*_latex_table(_grid_of_rows(rows)), *comments]) + "\n"


def _widths(grid: Grid) -> list[int]:
    return [max(map(len, column)) + 2 for column in zip(grid.names, *grid.cells, strict=True)]


def _parts(table: Table) -> Iterator[Grid]:
    """A table of figures that is too wide is continued below, with its labels again."""
    grid = grid_of(table)
    widths, parts = _widths(grid), [[0]]
    room = WIDTH + 2 - min(widths[0], LONGEST_LABEL)
    for at in range(1, len(widths)):
        taken = sum(widths[column] for column in parts[-1][1:])
        if all(grid.numeric[1:]) and taken + widths[at] > room:
            parts.append([0])
        parts[-1].append(at)
    for kept in parts:
        names, *cells = ([row[at] for at in kept] for row in [grid.names, *grid.cells])
        yield Grid(names, [grid.numeric[at] for at in kept], cells)


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(cell(text), WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def as_terminal(document: Document) -> str:
    # A signature is wrapped between its settings.
    signed = (_paragraph(line.replace("|", "| "), "    ") for line in document.signatures)
    blocks = [
        [_paragraph(f"Caution: {warning}", "  ") for warning in document.warnings],
        [*map(_paragraph, [document.title, *document.headline, *document.findings])],
        *(
            [_paragraph(table.title), _terminal_table(grid)]
            for table in document.main_tables
            for grid in _parts(table)
        ),
        [*map(printable, document.listing)],
        [*map(_paragraph, document.notes)],
        [line.replace("| ", "|") for line in signed],
    ]
    texts = ("\n".join(filter(None, block)) for block in blocks)
    return "\n".join(f"{text}\n" for text in texts if text)


def _caption(document: Document, table: Table | None) -> str:
    """Each table can stand alone. The first, or a document without any, has the answer."""
    sentences = [*document.warnings]
    if table is None or table is document.main_tables[0]:
        sentences += [document.title, *document.headline, *document.findings]
    sentences += [f"{table.title}."] if table else document.listing
    return cell(" ".join([*sentences, *document.notes, document.method]).replace("`", ""))


def as_markdown(document: Document) -> str:
    """Pandoc reads the paragraph after each table as its caption."""
    parts = []
    for table in document.main_tables:
        parts.append("\n".join(_markdown_table(grid_of(table))))
        parts.append(f"Table: {_markdown_text(_caption(document, table))}")
    return "\n\n".join(parts or [_markdown_text(_caption(document, None))]) + "\n"


def as_latex(document: Document) -> str:
    lines = []
    for table in document.main_tables:
        # The short form keeps a caption of any length out of the list of tables.
        short, whole = _latex_text(cell(table.title)), _latex_text(_caption(document, table))
        for grid in _parts(table):
            width = sum(_widths(grid))
            size = next((name for name, most in _LATEX_SIZES.items() if width <= most), r"\tiny")
            lines += [r"\begin{table}", r"\centering", rf"\caption[{{{short}}}]{{{whole}}}"]
            lines += [rf"{size}\setlength{{\tabcolsep}}{{0.4em}}", *_latex_table(grid)]
            lines += [r"\end{table}", ""]
    body = "\n".join(lines) or _latex_text(_caption(document, None))
    return f"% Needs \\usepackage{{booktabs}}.\n{body.rstrip()}\n"


ROW_FORMATS: dict[str, Callable[[Sequence[AnyRecord]], str]] = {
    "csv": to_csv,
    "markdown": to_markdown,
    "latex": to_latex,
}
DOCUMENT_FORMATS = {"table": as_terminal, "markdown": as_markdown, "latex": as_latex}
