"""CSV and TSV tables."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from capvar_cli.datasets.card import exported_layout
from capvar_cli.datasets.columns import is_known, table_records
from capvar_cli.datasets.formats import FORMATS, MARKUP, Format, Glimpse
from capvar_cli.datasets.request import Input
from capvar_cli.datasets.training_set import TrainingSet, without_controls
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.records.sheets import read_delimited

# A spreadsheet would run such a cell, or take it for an error, unless an apostrophe is before it.
_FORMULA = re.compile(r"'*\s*[=+\-@#]")


def _guarded(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = without_controls(value)
    return f"'{text}" if _FORMULA.match(text) else text


def _unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _write(data: TrainingSet, out: Path) -> dict[str, str]:
    for split in data.texts:
        if data.has_images:
            (out / split).mkdir()
        with (out / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(map(_guarded, [*["file_name"] * data.has_images, *data.columns()]))
            for picture, is_first, _, row in log.progress(data.items(split), split):
                if picture.file and is_first:
                    picture.copy_to(out / split)
                name = [f"{split}/{picture.name}"] if picture.file else []
                writer.writerow(map(_guarded, [*name, *row.values()]))
                log.count("texts guarded with '", bool(_FORMULA.match(row["text"])))
    return {split: f"{split}.csv" for split in data.texts}


def _exported(given: Input) -> Iterator[Record]:
    for file in sorted(given.path.glob("*.csv")):
        part = replace(given, path=file, name=str(file))
        for record in table_records(_rows(part, is_exported=True), part):
            if isinstance(record.get("path"), str):
                record["path"] = (given.path / record["path"]).as_posix()
            yield record


def _rows(given: Input, is_exported: bool) -> Iterator[Record]:
    settings = given.settings
    rows = read_delimited(
        given.source(),
        partial(is_known, settings=settings),
        delimiter=settings.delimiter or ("\t" if settings.format == "tsv" else None),
        encoding=settings.encoding,
        has_header=settings.has_header,
    )
    for row in rows:
        if is_exported:
            row.update({name: _unguarded(cell) for name, cell in row.items()})
        yield row


def delimited(given: Input) -> Iterator[Record]:
    if given.path.is_dir():
        return _exported(given)
    return table_records(_rows(given, exported_layout(given.path.parent) == "csv"), given)


def _is_table(glimpse: Glimpse) -> bool:
    settings, rows = glimpse.given.settings, glimpse.headings
    if not rows or MARKUP.match(glimpse.text):
        return False
    is_asked_for = settings.mappings or settings.delimiter or not settings.has_header
    known = [sum(is_known(name, settings) for name in row) for row in rows]
    has_header = known[0] == len(rows[0]) or max(known) >= 2
    return bool(is_asked_for or has_header or glimpse.ending in (".csv", ".tsv"))


FORMATS.add(Format("csv", delimited, _is_table, order=42, takes_mappings=True, write=_write))
FORMATS.add(Format("tsv", delimited, order=43, takes_mappings=True))
FORMATS.add(Format("categories", delimited, order=44, takes_mappings=True))
