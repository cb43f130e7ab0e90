"""Layouts that their columns give away, whether they come as JSON, CSV, xlsx or Parquet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from capvar_cli.datasets.formats import FORMATS, Format, Glimpse, RowReader, candidate_formats
from capvar_cli.datasets.jsonstream import members
from capvar_cli.datasets.request import Input
from capvar_cli.datasets.values import converted
from capvar_cli.errors import CapvarError
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.sheets import column_name

Convert = Callable[[Record], Iterable[Record]]


def _any_table(given: Input) -> Iterable[Record]:
    """Where --from names the layout, the kind of table is still to be recognised."""
    unnamed = replace(given, settings=replace(given.settings, format=None))
    for name in candidate_formats(unnamed):
        if FORMATS[name].takes_mappings:
            return FORMATS[name].read(given)
    raise CapvarError(f"{given.name} is no table, as {given.settings.format} is. Check --from.")


def _row_reader(converter: Callable[[Input], Convert]) -> RowReader:
    """`converter` makes the function that reads one row, whose keys are `column_name`s."""

    def read(rows: Iterable[Record], given: Input) -> Iterator[Record]:
        named = (Located({column_name(k): v for k, v in row.items()}, where(row)) for row in rows)
        return converted(named, converter(given))

    return read


def add_row_layout(
    name: str,
    converter: Callable[[Input], Convert],
    columns: Sequence[Sequence[str]],
    list_key: str = "",
    sign: str = "",
) -> None:
    """A JSON document can also have the rows in a list under `list_key`, each with `sign`."""
    read_rows, keys = _row_reader(converter), [[f"{list_key}.item.{sign}"]] if list_key else []

    def read(given: Input) -> Iterable[Record]:
        if list_key and Glimpse(given).signed_format == name:
            return read_rows(members(given, list_key), given)
        return _any_table(given)

    FORMATS.add(Format(name, read, json_keys=keys, order=30, columns=columns, read_rows=read_rows))
