"""A record is a dict. One that was read from a file also knows where it came from."""

from collections.abc import Iterable, Mapping
from typing import Any

# As it was read, with a user's own fields. `kinds.py` has the types of those that capvar makes.
Record = dict[str, Any]
# For a function that reads a record of any kind, typed or not.
AnyRecord = Mapping[str, Any]

ABORT_FIELD = "capvar_abort"
ERROR_STAGE_FIELD = "error_stage"
_JSON_TYPES = {list: "a list", dict: "an object", str: "a string", type(None): "null"}
_JSON_TYPES |= {bool: "true or false", int: "a number", float: "a number"}


class Located(dict[str, Any]):
    __slots__ = ("place", "size")

    def __init__(self, fields: AnyRecord | Iterable[Any], place: str, size: int = 0) -> None:
        self.update(fields)
        self.place, self.size = place, size

    def __reduce__(self) -> tuple[Any, ...]:
        return Located, (dict(self), self.place, self.size)


def where(record: AnyRecord) -> str:
    return record.place if isinstance(record, Located) else "a record"


def file_of(record: AnyRecord) -> str:
    return where(record).rpartition(", line ")[0]


def line_of(record: AnyRecord) -> int:
    """0 where it is not known."""
    line = where(record).rpartition(", line ")[2]
    return int(line) if line.isdecimal() else 0


def updated(record: AnyRecord, **fields: Any) -> Record:
    """A copy with more fields. Stages never change the records that they are given."""
    return Located({**record, **fields}, where(record), getattr(record, "size", 0))


def type_name(value: Any) -> str:
    return _JSON_TYPES.get(type(value), type(value).__name__)
