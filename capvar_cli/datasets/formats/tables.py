"""Tables: CSV, TSV, Excel workbooks, JSON rows, and one JSON object of names and captions."""

import csv
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from capvar_cli import limits
from capvar_cli.datasets.columns import is_known, table_records
from capvar_cli.datasets.formats import MARKUP, Input, reader
from capvar_cli.datasets.training_set import TrainingSet, exported_layout, without_controls
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.files import is_image
from capvar_cli.records.jsontext import BadJsonError
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import Located, Record
from capvar_cli.records.sheets import Row, column_name, read_delimited, sheet_records

# A spreadsheet would run such a cell, or take it for an error, unless an apostrophe is before it.
_FORMULA = re.compile(r"'*\s*[=+\-@#]")
# A spreadsheet keeps 15 digits of a number.
_FIRST_ROUNDED = 10**15
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})""")


def _guarded(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = without_controls(value)
    return f"'{text}" if _FORMULA.match(text) else text


def _unguarded(row: Record) -> Record:
    for name, cell in row.items():
        if _FORMULA.match(cell):
            row[name] = cell.removeprefix("'")
    return row


def _write_csv(data: TrainingSet, out: Path) -> dict[str, str]:
    for split in data.texts:
        with (out / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            first = ["file_name"] if data.has_images else []
            writer.writerow(map(_guarded, [*first, *data.columns()]))
            for picture, is_first, _, row in data.items(split):
                if picture.file and is_first:
                    picture.copy_to(out / split)
                name = [f"{split}/{picture.name}"] if picture.file else []
                writer.writerow(map(_guarded, [*name, *row.values()]))
                if _FORMULA.match(row["text"]):
                    log.count("texts guarded with '")
    return {split: f"{split}.csv" for split in data.texts}


def _is_table(given: Input) -> bool:
    settings, rows = given.settings, given.headings
    if not rows or MARKUP.match(given.text):
        return False
    is_asked_for = settings.mappings or settings.delimiter or not settings.has_header
    known = [sum(is_known(name, settings) for name in row) for row in rows]
    has_header = known[0] == len(rows[0]) or max(known) >= 2
    return bool(is_asked_for or has_header or given.suffix in (".csv", ".tsv"))


@reader("csv", _is_table, order=42, takes_mappings=True, write=_write_csv)
@reader("tsv", order=43, takes_mappings=True)
@reader("categories", order=44, takes_mappings=True)
def delimited(given: Input) -> Iterator[Record]:
    if given.path.is_dir():  # one that `export` wrote
        for file in sorted(given.path.glob("*.csv")):
            for record in delimited(given.part(file)):
                if isinstance(record.get("path"), str):
                    record["path"] = (given.path / record["path"]).as_posix()
                yield record
        return
    settings = given.settings
    is_exported = exported_layout(given.path.parent) == "csv"
    rows = read_delimited(
        given.source(),
        partial(is_known, settings=settings),
        delimiter=settings.delimiter or ("\t" if settings.format == "tsv" else None),
        has_header=settings.has_header,
        trusts_quotes=is_exported or bool(settings.delimiter),
    )
    yield from table_records(map(_unguarded, rows) if is_exported else rows, given)


def _shown(cell: Any) -> str:
    """The cell as the spreadsheet shows it, which for an id includes its leading zeros."""
    value = None if cell.data_type == "e" else cell.value
    if isinstance(value, bool) or not isinstance(value, int | float):
        text = "" if value is None else str(value)
        return text.replace("_x000D_", "\r").replace("_x000A_", "\n")
    if abs(value) >= _FIRST_ROUNDED:
        return f"{value:.14E}"
    if value != int(value):
        return repr(value)
    is_padded = re.fullmatch("0+", cell.number_format or "")
    return str(int(value)).zfill(len(cell.number_format) if is_padded else 0)


def _choose_sheet(book: Any, given: Input) -> Any:
    wanted = given.settings.sheet
    sheets = [
        sheet
        for sheet in book.worksheets
        if sheet.title == wanted or (not wanted and sheet.sheet_state == "visible")
    ]
    for sheet in sheets:
        sheet.reset_dimensions()  # some writers state them wrongly
    filled = [s for s in sheets if any(any(row) for row in s.iter_rows(values_only=True))]
    if len(filled) > 1 or not sheets:
        raise CapvarError(
            f"{given.name} has the sheets: {', '.join(book.sheetnames)}. Choose one with --sheet."
        )
    return (filled or sheets)[0]


def _merged_down(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """By their first row: the column and last row of cells that are merged over several rows."""
    from openpyxl.utils import column_index_from_string

    found, tail = defaultdict(list), b""
    # They are listed after the cells, and a sheet that is streamed does not offer them.
    with sheet._get_source() as source:
        while chunk := source.read(1 << 20):
            whole, _, tail = (tail[-500:] + chunk).rpartition(b">")
            for column, first, last in _MERGED.findall(whole):
                found[int(first)].append((column_index_from_string(column.decode()) - 1, int(last)))
    return found


def _filled_down(sheet: Any) -> Iterator[Row]:
    starting = _merged_down(sheet)
    open_cells = dict[int, tuple[int, str]]()
    for number, cells in enumerate(sheet.iter_rows(), 1):
        shown = [_shown(cell) for cell in cells]
        open_cells = {at: cell for at, cell in open_cells.items() if cell[0] >= number}
        if any(shown):
            for at, (_, value) in open_cells.items():
                shown += [""] * (at + 1 - len(shown))
                shown[at] = shown[at] or value
        for at, last in starting.pop(number, ()):
            open_cells[at] = last, shown[at] if at < len(shown) else ""
        yield number, shown, ""


def _sheet_rows(given: Input) -> Iterator[Row]:
    import openpyxl

    try:
        with given.path.open("rb") as file:
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > limits.XLSX_BYTES:
                raise CapvarError(
                    f"{given.name} unpacks to over {limits.XLSX_BYTES >> 30} GB. Save it as CSV."
                )
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield from _filled_down(_choose_sheet(book, given))
    except CapvarError:
        raise
    except Exception as error:  # zip, XML and openpyxl each have errors of their own
        raise CapvarError(
            f"{given.name} cannot be read as xlsx ({error}). Save it again as xlsx or CSV."
        ) from error


@reader("xlsx", lambda p: p.start.startswith(b"PK\x03\x04"), order=20, takes_mappings=True)
def xlsx(given: Input) -> Iterable[Record]:
    known = partial(is_known, settings=given.settings)
    has_header = given.settings.has_header
    rows = sheet_records(_sheet_rows(given), given.name, known, "row", has_header)
    return table_records(rows, given)


@reader("json", lambda given: given.is_json, order=39, takes_mappings=True)
def json_rows(given: Input) -> Iterable[Record]:
    return table_records(RecordReader([given.source()]), given)


def _has_names_as_keys(given: Input) -> bool:
    keys = given.keys
    outer = [key for key in keys if not any(key.startswith(f"{other}.") for other in keys)]
    return bool(outer) and all(
        (is_image(PurePosixPath(key)) or re.search(r"\d", key))
        and not key.startswith("item.")
        and not is_known(column_name(key), given.settings)
        for key in outer
    )


@reader("name-to-caption", _has_names_as_keys, order=38, takes_mappings=True)
def name_to_caption(given: Input) -> Iterable[Record]:
    def rows() -> Iterator[Record]:
        with given.document() as document:
            while first := document.peek():  # one object, or one on each line
                if first != "{":
                    raise BadJsonError("an object is expected. Check --from.", document.line)
                for name in document.names():
                    place = f"{given.name}, line {document.line}"
                    value = document.value()
                    fields = value if isinstance(value, dict) else {"text": value}
                    yield Located({**fields, "image": name}, place)

    return table_records(rows(), given)
