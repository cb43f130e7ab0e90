"""Values from other tools, as records can hold them."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any

from capvar_cli import limits
from capvar_cli.errors import BadRecordError
from capvar_cli.records import log
from capvar_cli.records.fields import identifier, string_field
from capvar_cli.records.record import Located, Record, where

_ROUNDED_BY_SPREADSHEET = re.compile(r"\d(?:[.,]\d+)?E\+\d\d", re.IGNORECASE)
SPLITS = ("train", "val", "test")
_SPLITS = {
    "training": "train", "restval": "train", "validation": "val", "valid": "val", "dev": "val",
    "testing": "test",
}  # fmt: skip


def plain(value: Any, depth: int = 0) -> Any:
    """Decimals become numbers and dates strings. Binary data, such as pixels, is left out."""
    if value is None or isinstance(value, str | int):
        return value
    if depth > limits.NESTING:
        raise BadRecordError(f"this is nested over {limits.NESTING} levels deep. Flatten it.")
    if isinstance(value, dict):
        return {str(key): plain(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner, depth + 1) for inner in value]
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    if isinstance(value, Decimal | float):
        return float(value) if math.isfinite(value) else None
    return None if isinstance(value, bytes) else str(value)


def id_in(row: Record, name: str) -> str:
    value = row.get(name)
    written = identifier({name: plain(value)} if name in row else row, name).strip()
    if _ROUNDED_BY_SPREADSHEET.fullmatch(written):
        raise BadRecordError(
            f"`{name}` is {written}: a spreadsheet has rounded the id. "
            "Format the column as text, and enter the ids again."
        )
    # pandas writes a column of whole numbers this way once it has a gap.
    return written[:-2] if written.endswith(".0") and written[:-2].isdigit() else written


def split_name(written: Any) -> Any:
    name = str(written).strip().lower()
    return _SPLITS.get(name, name) if name in {*_SPLITS, *SPLITS} else written


def listed(row: Record, name: str) -> list[Record]:
    value = row.get(name)
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise BadRecordError(
            f"`{name}` is not a list of objects (the fields are: {', '.join(row)}). "
            "Check the format, which --from names."
        )
    return value


def converted(
    rows: Iterable[Record], convert: Callable[[Record], Iterable[Record]]
) -> Iterator[Record]:
    """Each row's records. A row that cannot be read passes on whole, with `error`."""
    for row in rows:
        try:
            yield from [Located(record, where(row)) for record in convert(row)]
        except BadRecordError as error:
            try:
                whole = Located(plain(row), where(row))
            except BadRecordError:
                whole = Located({}, where(row))
            yield from log.failed(whole, error)


HUMAN = "human"


def other_fields(row: Record, *used: str) -> Record:
    return {key: plain(value) for key, value in row.items() if key not in used}


def raw_or_tokens(sentence: Record) -> str:
    if "raw" not in sentence and isinstance(sentence.get("tokens"), list):
        return " ".join(map(str, sentence["tokens"]))
    return string_field(sentence, "raw")
