"""Responses to analyse: from a study's folder, its export, or a table collected elsewhere."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records.fields import identifier, missing_field
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.sheets import column_name, read_delimited
from capvar_cli.records.sources import Place, opened
from capvar_cli.studies.export import export_responses

_USUAL_COLUMNS = ("participant", "condition", "rating", "item", "image")
_NO_VALUE = ("", "na", "n/a", "nan", "null", "none", "-", ".")
_TRUTHS = {
    **dict.fromkeys(("true", "yes", "y", "1", "1.0", "wahr", "ja", "vrai", "oui"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0", "falsch", "nein", "faux", "non"), False),
}


def _rows(path: Place, columns: set[str]) -> Iterable[Record]:
    if isinstance(path, Path) and path.is_dir():
        return export_responses(path)
    if (source := opened(path)).starts_as_json():
        return RecordReader([source])
    return read_delimited(source, columns.__contains__)


def read_responses(
    paths: Iterable[Place], named: Sequence[str], renames: Mapping[str, str]
) -> Iterator[Record]:
    """Fields are keyed by `column_name`. `renames` gives the column of each of capvar's names."""
    columns = set(map(column_name, [*_USUAL_COLUMNS, *named, *renames.values()]))
    for path in paths:
        for row in _rows(path, columns):
            renamed = Located({column_name(name): value for name, value in row.items()}, where(row))
            for name, column in renames.items():
                if column_name(column) not in renamed:
                    raise CapvarError(
                        f"{where(row)}: {missing_field(renamed, column, 'Check --map.')}"
                    )
                renamed[column_name(name)] = renamed[column_name(column)]
            yield renamed


def _value(row: Record, name: str) -> str | None:
    if name not in row:
        raise CapvarError(
            f"{where(row)}: {missing_field(row, name, 'Name its column with --map.')}"
        )
    text = str(row[name]).strip()
    return None if text.lower() in _NO_VALUE else text


def label(row: Record, name: str) -> str:
    """Spreadsheets change spaces and accents, which must not make one item into two."""
    _value(row, name)
    return " ".join(unicodedata.normalize("NFC", identifier(row, name)).split())


def number(row: Record, name: str, low: float = -1e100, high: float = 1e100) -> float:
    """NaN where there is none. A decimal comma is read as a point, unless it could group digits."""
    if (text := _value(row, name)) is None:
        return math.nan
    try:
        value = float(text if re.fullmatch(r"[1-9]\d*,\d{3}", text) else text.replace(",", "."))
    except ValueError:
        raise BadRecordError(
            f"`{name}` is {text[:40]!r}, not a number. Mend or empty it."
        ) from None
    if not low <= value <= high:
        raise BadRecordError(
            f"`{name}` is {text}, and has to be from {low:g} to {high:g}. Rescale it."
        )
    return value


def truth(row: Record, name: str) -> bool | None:
    if name not in row or (text := _value(row, name)) is None:
        return None
    if text.lower() not in _TRUTHS:
        raise BadRecordError(f"`{name}` is {text[:40]!r}. Make it yes or no.")
    return _TRUTHS[text.lower()]
