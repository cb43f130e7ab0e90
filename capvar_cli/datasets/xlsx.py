"""Excel workbooks."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from capvar_cli import limits
from capvar_cli.datasets.columns import is_known, table_records
from capvar_cli.datasets.formats import FORMATS, Format
from capvar_cli.datasets.request import Input
from capvar_cli.errors import CapvarError
from capvar_cli.records.record import Record
from capvar_cli.records.sheets import Row, sheet_records

# A spreadsheet keeps 15 digits of a number.
_FIRST_ROUNDED = 10**15
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})""")


def _shown(cell: Any) -> str:
    """The cell as the spreadsheet shows it, which for an id includes its leading zeros."""
    value = None if cell.data_type == "e" else cell.value
    if isinstance(value, bool) or not isinstance(value, int | float):
        text = "" if value is None else str(value)
        return re.sub("_x000[AD]_", lambda code: chr(int(code[0][2:6], 16)), text)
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
    starting, open_cells = _merged_down(sheet), dict[int, tuple[int, str]]()
    for number, cells in enumerate(sheet.iter_rows(), 1):
        shown = [_shown(cell) for cell in cells]
        open_cells = {at: cell for at, cell in open_cells.items() if cell[0] >= number}
        for at, (_, value) in open_cells.items() if any(shown) else ():
            shown += [""] * (at + 1 - len(shown))
            shown[at] = shown[at] or value
        for at, last in starting.pop(number, ()):
            open_cells[at] = last, shown[at] if at < len(shown) else ""
        yield number, shown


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


def xlsx(given: Input) -> Iterator[Record]:
    known, has_header = partial(is_known, settings=given.settings), given.settings.has_header
    rows = sheet_records(_sheet_rows(given), given.name, known, "row", has_header)
    return table_records(rows, given)


FORMATS.add(Format("xlsx", xlsx, lambda g: g.magic == b"PK\x03\x04", order=20, takes_mappings=True))
