"""A table as JSONL or as a JSON array."""

from collections.abc import Iterator

from capvar_cli.datasets.columns import table_records
from capvar_cli.datasets.formats import FORMATS, Format
from capvar_cli.datasets.request import Input
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import Record


def json_rows(given: Input) -> Iterator[Record]:
    return table_records(RecordReader([given.source()]), given)


FORMATS.add(Format("json", json_rows, lambda g: g.is_json, order=39, takes_mappings=True))
