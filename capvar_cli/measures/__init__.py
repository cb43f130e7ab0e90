"""One number for a set of captions, or for a text against references."""

import math
from contextlib import suppress
from typing import Any

from capvar_cli.errors import BadRecordError


def as_number(value: Any, field: str, what: str) -> float:
    """A user's own figure, also one that a spreadsheet made text. NaN where there is none."""
    if value is None or value == "":
        return math.nan
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    raise BadRecordError(f"`{field}` is {str(value)[:40]!r}, which is no {what}. Give a number.")
