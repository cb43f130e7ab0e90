"""One module for each summary: its rows, their table, their report section and their method."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from capvar_cli.records.kinds import kind_of
from capvar_cli.records.record import Record, file_of
from capvar_cli.registry import Registry
from capvar_cli.render.sections import Section
from capvar_cli.render.tables import to_table


@dataclass(frozen=True)
class Analysis:
    name: str  # the kind of its rows
    order: int  # in the report
    row: type  # a TypedDict
    table: Callable[[Sequence[Record]], str] = to_table
    section: Callable[[Sequence[Record]], Section] | None = None
    # A sentence for the methods paragraph. Its names in braces are settings of `stage`.
    method: str = ""
    stage: str = ""  # by default its name
    # The report gives each run a section of its own.
    run_of: Callable[[Record], Hashable] = lambda row: (file_of(row), repr(row.get("made_by")))
    key: Sequence[str] = ()  # the fields that no two rows of one run share


ANALYSES: Registry[Analysis] = Registry(
    __name__,
    also=[
        "capvar_cli.alttext.summary",
        "capvar_cli.studies.analysis",
        "capvar_cli.training.summary",
    ],
)


def terminal_table(rows: Sequence[Record]) -> str:
    return ANALYSES[kind_of(rows[0])].table(rows)
