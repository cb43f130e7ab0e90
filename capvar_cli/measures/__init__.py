"""One number for a set of captions, or for a text against references."""

import math
from contextlib import suppress
from typing import Any

from capvar_cli.errors import BadRecordError
from capvar_cli.records.fields import lookup, string_field
from capvar_cli.records.record import Record


def as_number(value: Any, field: str, what: str) -> float:
    """A user's own figure, also one that a spreadsheet made text. NaN where there is none."""
    if value is None or value == "":
        return math.nan
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    raise BadRecordError(f"`{field}` is {str(value)[:40]!r}, which is no {what}. Give a number.")


def listed_texts(record: Record, field: str) -> list[str]:
    """Of a field that holds one text or a list of them. Blank ones are left out."""
    if (given := lookup(record, field)) is None:
        return []
    entries = given if isinstance(given, list) else [given]
    return [text for text in entries if string_field({field: text}, field).strip()]
