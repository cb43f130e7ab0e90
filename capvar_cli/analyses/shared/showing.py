"""A summary for people: its doubts first, then its table."""

from collections.abc import Callable, Sequence

from capvar_cli.analyses.shared.doubts import doubts
from capvar_cli.analyses.shared.methods import methods
from capvar_cli.records.record import Record
from capvar_cli.render.brief import BRIEF_FORMATTERS
from capvar_cli.render.tables import Page, page, paragraph

Table = Callable[[Sequence[Record]], str]


def for_terminal(rows: Sequence[Record], table: Table) -> str:
    leading = "".join(paragraph(f"Caution: {doubt}", "  ") for doubt in doubts(rows))
    return "\n".join(filter(None, [leading, table(rows)]))


def for_paper(rows: Sequence[Record], table: Table, form: str) -> str:
    shown = table(rows)
    whole = shown if isinstance(shown, Page) else page([shown], "", rows)
    return BRIEF_FORMATTERS[form](whole, doubts(rows), methods(rows)[0])
