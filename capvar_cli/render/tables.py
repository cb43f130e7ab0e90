"""Summary rows as a terminal table, CSV, Markdown or LaTeX. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from typing import Any

from capvar_cli.records.jsontext import dumps
from capvar_cli.records.kinds import KIND_FIELD
from capvar_cli.records.log import printable
from capvar_cli.records.record import Record

WIDTH = 100

Cells = Sequence[Sequence[str]]

# Spreadsheets refuse these, or cut the cell there.
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
    # Signs in capvar's own sentences that pdfLaTeX has no glyph for.
    **{"−": "$-$", "∪": r"$\cup$", "τ": r"$\tau$", "α": r"$\alpha$", "`": r"\`{}"},
}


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


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _columns(rows: Sequence[Record]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row if name != KIND_FIELD)
    return sorted(names, key=lambda name: name == "made_by")


def _shown(rows: Sequence[Record]) -> tuple[list[str], list[bool], list[list[str]]]:
    """Names, whether each is numeric, and cells, for the columns that hold something."""
    names = [n for n in _columns(rows) if n != "made_by" and any(cell(r.get(n)) for r in rows)]
    numeric = [all(row.get(n) is None or _is_number(row[n]) for row in rows) for n in names]
    return names, numeric, [[cell(row.get(name)) for name in names] for row in rows]


def signatures(rows: Sequence[Record]) -> list[str]:
    pairs = (pair for row in rows for pair in row.get("made_by", {}).items())
    return [cell(f"{stage}: {text}") for stage, text in dict.fromkeys(pairs)]


def to_jsonl(rows: Sequence[Record]) -> str:
    return "".join(f"{dumps(row).decode()}\n" for row in rows)


def to_csv(rows: Sequence[Record]) -> str:
    def safe(value: Any) -> Any:
        if isinstance(value, list | dict):
            return dumps(value).decode()
        if isinstance(value, str):
            value = _CONTROLS.sub(lambda found: printable(found[0]), value)
        # A spreadsheet would run such a cell as a formula.
        is_formula = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
        return f"'{value}" if is_formula else value

    text, names = io.StringIO(), _columns(rows)
    writer = csv.writer(text)
    writer.writerow(map(safe, names))
    writer.writerows([safe(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))


def markdown_table(names: Sequence[str], numeric: Sequence[bool], cells: Cells) -> list[str]:
    lines = [f"| {' | '.join(map(markdown_text, row))} |" for row in [names, *cells]]
    lines.insert(1, f"| {' | '.join('---:' if right else '---' for right in numeric)} |")
    return lines


def latex_table(names: Sequence[str], numeric: Sequence[bool], cells: Cells) -> list[str]:
    """A booktabs `tabular`."""
    head, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in [names, *cells])
    alignment = "".join("r" if right else "l" for right in numeric)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
    return [*lines, r"\bottomrule", r"\end{tabular}"]


def to_markdown(rows: Sequence[Record]) -> str:
    notes = [f"- {markdown_text(line)}" for line in signatures(rows)]
    return "\n".join([*markdown_table(*_shown(rows)), "", *notes]).rstrip() + "\n"


def to_latex(rows: Sequence[Record]) -> str:
    """With the signatures as comments."""
    comments = [f"% {line}" for line in signatures(rows)]
    return "\n".join([*latex_table(*_shown(rows)), *comments]) + "\n"


class Grid(str):
    """A table as the terminal shows it, which keeps its cells for other forms."""

    heading = ""
    names: Sequence[str]
    numeric: Sequence[bool]
    cells: Cells


class Page(str):
    """A summary as the terminal shows it: paragraphs and grids, then a note and signatures."""

    blocks: Sequence[str]
    note: str


def page(blocks: Sequence[str], note: str, rows: Sequence[Record]) -> Page:
    notes = "".join(paragraph(line) for line in note.split("\n") if line)
    shown = Page("\n".join(filter(None, [*blocks, notes, signature_lines(rows)])))
    shown.blocks, shown.note = blocks, note
    return shown


def grid(names: Sequence[str], cells: Cells, numeric: Sequence[bool]) -> Grid:
    """Aligned columns, at most WIDTH wide. Long cells wrap; none is cut."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, right in zip(names, numeric, strict=True):
        table.add_column(Text(name), justify="right" if right else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    text = io.StringIO()
    Console(file=text, width=WIDTH, color_system=None).print(table)
    shown = Grid("".join(line.rstrip() + "\n" for line in text.getvalue().splitlines()))
    shown.names, shown.numeric, shown.cells = names, numeric, cells
    return shown


def paragraph(text: str, indent: str = "") -> str:
    import textwrap

    return textwrap.fill(text, WIDTH, subsequent_indent=indent, break_on_hyphens=False) + "\n"


def signature_lines(rows: Sequence[Record]) -> str:
    """Wrapped between the settings."""
    lines = (paragraph(line.replace("|", "| "), "    ") for line in signatures(rows))
    return "".join(lines).replace("| ", "|")


def to_table(rows: Sequence[Record]) -> str:
    names, numeric, cells = _shown(rows)
    headings = [cell(name).replace("_", " ") for name in names]
    return page([grid(headings, cells, numeric)], "", rows)


FORMATTERS: dict[str, Callable[[Sequence[Record]], str]] = {
    "table": to_table,
    "csv": to_csv,
    "markdown": to_markdown,
    "latex": to_latex,
}
