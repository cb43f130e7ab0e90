"""Split JSON text into values: one a line, or an array, or objects spread over several lines."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import orjson

from capvar_cli import limits

# orjson would round an integer of more than 64 bits.
_LONG_INTEGER = re.compile(rb"[:\[,]\s*-?\d{19}")
_GAP = re.compile(r"[\s,\ufeff]*")
# Python writes NaN for a missing number; JSON's word for that is null.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
_TOO_LONG = (
    f"this record is over the limit of {limits.LINE_BYTES >> 20} MB. Write one record a line."
)
_TOO_DEEP = f"this record is nested over {limits.NESTING} levels deep. Flatten it."


class BadJsonError(Exception):
    def __init__(self, cause: str, line: int = 0) -> None:
        super().__init__(cause)
        self.line = line


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    except TypeError:  # an integer of more than 64 bits
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(limits.NESTING):
        members = (item.values() if isinstance(item, dict) else item for item in level)
        level = [m for m in chain.from_iterable(members) if isinstance(m, dict | list)]
        if not level:
            return
    raise BadJsonError(_TOO_DEEP)


def _checked(value: Any) -> Any:
    if isinstance(value, dict | list):
        _check_nesting(value)
    try:
        dumps(value)
    except UnicodeEncodeError:
        raise BadJsonError(
            "a \\u escape here is half of a character, as when an emoji is cut in two. Remove it."
        ) from None
    return value


def _diagnose(text: str, error: json.JSONDecodeError) -> str:
    if text.startswith(("PK\x03\x04", "PAR1")) or not text.startswith(("{", "[")):
        return "this is not JSON. Write an object a line; `capvar import` reads other formats."
    if text.startswith("{'"):
        return "JSON needs double quotes. Write records with json.dumps, not print."
    if error.msg.startswith("Unterminated") or error.pos >= len(text):
        return "the JSON is cut off. Complete or remove the line, or make the file again."
    cause = error.msg.removesuffix(" at").lower()
    return f"broken JSON at column {error.colno} ({cause}). Mend or remove the line."


def loads(line: bytes) -> Any:
    if not _LONG_INTEGER.search(line) and line.count(b"[") + line.count(b"{") < limits.NESTING:
        try:
            return orjson.loads(line)
        except orjson.JSONDecodeError:
            pass
    try:
        text = line.decode()
        return _checked(_DECODER.decode(text))
    except UnicodeDecodeError:
        if not line.startswith(b"{"):
            raise BadJsonError(
                "this is not JSON. `capvar import` converts other formats."
            ) from None
        raise BadJsonError(
            "this is not UTF-8, or is cut off inside a character. Save the file as UTF-8, or "
            "convert it with `capvar import --encoding NAME`."
        ) from None
    except json.JSONDecodeError as error:
        raise BadJsonError(_diagnose(text, error)) from None
    except RecursionError:
        raise BadJsonError(_TOO_DEEP) from None
    except ValueError:
        raise BadJsonError("a number here has thousands of digits. Put it in quotes.") from None


def numbered_lines(chunks: Iterator[bytes]) -> Iterator[list[tuple[int, bytes]]]:
    """For each chunk, the lines that it completes, without the blank ones."""
    number, pending, after_return = 0, bytearray(), False
    for chunk in chain(chunks, [b"\n"]):
        if not chunk:
            continue
        is_split_crlf = after_return and chunk.startswith(b"\n")
        after_return = chunk.endswith(b"\r")
        complete = []
        for piece in (chunk[1:] if is_split_crlf else chunk).splitlines(keepends=True):
            pending += piece
            if len(pending) > limits.LINE_BYTES:
                raise BadJsonError(_TOO_LONG, number + 1)
            if piece.endswith((b"\n", b"\r")):
                number += 1
                # `cat` leaves the marks of later files in the middle.
                if line := bytes(pending).removeprefix(codecs.BOM_UTF8).strip():
                    complete.append((number, line))
                pending.clear()
        yield complete


class Window:
    """The text that is read but not yet parsed."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._decoder = chunks, codecs.getincrementaldecoder("utf-8")()
        self.text, self.at, self.line = "", 0, 1

    def advance(self, end: int) -> None:
        self.line += self.text.count("\n", self.at, end)
        self.at = end

    def extend(self) -> bool:
        """At least doubles what is left, so that a long value is parsed few times."""
        parts, left = [self.text[self.at :]], len(self.text) - self.at
        if left > limits.LINE_BYTES:
            raise BadJsonError(_TOO_LONG, self.line)
        try:
            for chunk in self._chunks:
                parts.append(self._decoder.decode(chunk))
                if (left := left - len(chunk)) < 0:
                    break
        except UnicodeDecodeError as error:
            line = (
                self.line + "".join(parts).count("\n") + error.object.count(b"\n", 0, error.start)
            )
            raise BadJsonError("this is not UTF-8. Save the file as UTF-8.", line) from None
        self.text, self.at = "".join(parts), 0
        return len(parts) > 1

    def peek(self) -> str:
        while True:
            self.advance(_GAP.match(self.text, self.at).end())  # type: ignore[union-attr]
            if self.at < len(self.text) or not self.extend():
                return self.text[self.at : self.at + 1]

    def accepted(self, value: Any) -> Any:
        return value

    def value(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
                size = end - self.at
                value = _checked(self.accepted(value))
            except json.JSONDecodeError as error:
                line = self.line + self.text.count("\n", self.at, error.pos)
                near_end = error.msg.startswith("Unterminated") or error.pos > len(self.text) - 12
                if not (near_end and self.extend()):
                    cause = error.msg.removesuffix(" at").lower()
                    raise BadJsonError(
                        f"broken or cut-off JSON ({cause}). Mend it.", line
                    ) from None
            except RecursionError:
                raise BadJsonError(_TOO_DEEP, self.line) from None
            except (BadJsonError, ValueError) as error:
                raise BadJsonError(str(error), self.line) from None
            else:
                self.advance(end)
                return value, size


def spread_values(chunks: Iterator[bytes]) -> Iterator[tuple[int, Any, int]]:
    """Line, value and size, for the members of arrays and for pretty-printed objects."""
    window, in_array = Window(chunks), False
    while first := window.peek():
        if first == ("]" if in_array else "["):
            in_array = not in_array
            window.advance(window.at + 1)
        else:
            yield window.line, *window.value()
    if in_array:
        raise BadJsonError("the array is cut off before its `]`. Make the file again.", window.line)
