"""JSON text as values: a line at once, or a document of any size piece by piece."""

import codecs
import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from capvar_cli import limits

_ALL_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_INTEGER = re.compile(rb"[:\[,]\s*-?\d{19}")
_ORJSON_NESTING = 254  # it writes nothing deeper
_GAP = re.compile(r"[\s,\ufeff]*")
_OBJECT_START = re.compile(r'\{\s*"[^"]{0,80}"')
_NOT_BEFORE_AN_OBJECT = re.compile(r"\}(?!\s*,\s*\{)")
_LOOKAHEAD = 1 << 13
# Python writes NaN for a missing number; JSON's word for that is null.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
_TOO_LONG = f"this record is over the limit of {limits.LINE_BYTES >> 20} MB. Write one a line."
_TOO_DEEP = f"this record is nested over {limits.NESTING} levels deep. Flatten it."
_TOO_MANY_DIGITS = "a number here has thousands of digits. Put it in quotes."
_HALF = "a \\u escape here is half of a character, as when an emoji is cut in two. Remove it."
_NOT_JSON = "this is not JSON. Write an object a line; `capvar import` reads other formats."
_NOT_UTF8 = (
    "this is not UTF-8, or is cut off inside a character. Save the file as UTF-8, or convert it "
    "with `capvar import --encoding NAME`."
)


class BadJsonError(Exception):
    def __init__(self, cause: str, line: int = 0) -> None:
        super().__init__(cause)
        self.line = line


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    except TypeError:  # an integer of more than 64 bits
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _has_long_integer(content: bytes) -> bool:
    """orjson would round one of more than 64 bits. The first test is far quicker."""
    return b"0" * 19 in content.translate(_ALL_ZEROS) and bool(_LONG_INTEGER.search(content))


def _checked(value: Any, mends: bool = False) -> Any:
    """Refuses what is too deep, and halves of characters unless it `mends` them into `?`."""
    wrapped = value
    for _ in range(_ORJSON_NESTING - limits.NESTING):
        wrapped = [wrapped]
    with suppress(TypeError):
        orjson.dumps(wrapped)  # a quick proof of both
        return value
    level: list[Any] = [[value]]
    for _ in range(limits.NESTING + 1):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
        if not level:
            break
    else:
        raise BadJsonError(_TOO_DEEP)
    try:
        dumps(value)
    except UnicodeEncodeError:
        if not mends:
            raise BadJsonError(_HALF) from None
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def _diagnose(text: str, error: json.JSONDecodeError) -> str:
    if not text.startswith(("{", "[")):
        return _NOT_JSON
    if text.startswith("{'"):
        return "JSON needs double quotes. Write records with json.dumps, not print."
    if error.msg.startswith("Unterminated") or error.pos >= len(text):
        return "the JSON is cut off. Complete or remove the line, or make the file again."
    cause = error.msg.removesuffix(" at").lower()
    return f"broken JSON at column {error.colno} ({cause}). Mend or remove the line."


def loads(line: bytes) -> Any:
    if not _has_long_integer(line):
        try:
            value = orjson.loads(line)
            is_short = len(line) < 2 * limits.NESTING
            if is_short or line.count(b"[") + line.count(b"{") < limits.NESTING:
                return value
            return _checked(value)
        except orjson.JSONDecodeError:
            pass
    try:
        return _checked(_DECODER.decode(text := line.decode()))
    except UnicodeDecodeError:
        cause = _NOT_UTF8 if line.startswith(b"{") else _NOT_JSON
    except json.JSONDecodeError as error:
        cause = _diagnose(text, error)
    except RecursionError:
        cause = _TOO_DEEP
    except ValueError:
        cause = _TOO_MANY_DIGITS
    raise BadJsonError(cause)


class Document:
    """Walks the outer objects and lists, so that only their members are ever in memory."""

    def __init__(self, chunks: Iterator[bytes], mends: bool = False) -> None:
        self._chunks = chunks
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._text = ""
        self._at = 0
        self._mends = mends
        self.line, self.size = 1, 0  # the size is that of the last value

    def advance(self, count: int = 1) -> None:
        self.line += self._text.count("\n", self._at, self._at + count)
        self._at += count

    def _extend(self) -> bool:
        """At least doubles what is left, so that a long value is parsed few times."""
        parts = [self._text[self._at :]]
        left = len(self._text) - self._at
        if left > limits.LINE_BYTES:
            raise BadJsonError(_TOO_LONG, self.line)
        try:
            for chunk in self._chunks:
                parts.append(self._decoder.decode(chunk))
                if (left := left - len(chunk)) < 0:
                    break
        except UnicodeDecodeError as error:
            before = "".join(parts).count("\n") + error.object.count(b"\n", 0, error.start)
            raise BadJsonError(_NOT_UTF8, self.line + before) from None
        self._text, self._at = "".join(parts), 0
        return len(parts) > 1

    def peek(self) -> str:
        while True:
            self.advance(len(_GAP.match(self._text, self._at)[0]))  # type: ignore[index]
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def _next(self) -> str:
        if not (first := self.peek()):
            raise BadJsonError("the JSON is cut off. Download or export it again.", self.line)
        if len(self._text) - self._at < _LOOKAHEAD:
            self._extend()
        return first

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                value, self.size = _checked(value, self._mends), end - self._at
                self.advance(self.size)
                return value
            except json.JSONDecodeError as error:
                line = self.line + self._text.count("\n", self._at, error.pos)
                near_end = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 12
                if not (near_end and self._extend()):
                    cause = f"broken or cut off JSON ({error.msg.removesuffix(' at').lower()})"
                    raise BadJsonError(f"{cause}. Mend it, or get it again.", line) from None
            except RecursionError:
                raise BadJsonError(_TOO_DEEP, self.line) from None
            except ValueError:
                raise BadJsonError(_TOO_MANY_DIGITS, self.line) from None
            except BadJsonError as error:
                raise BadJsonError(str(error), self.line) from None

    def spread_values(self) -> Iterator[tuple[int, Any, int]]:
        """Line, value and size, for the members of arrays and for pretty-printed objects."""
        in_array = False
        while first := self.peek():
            if first == ("]" if in_array else "["):
                in_array = not in_array
                self.advance()
            else:
                yield self.line, self.value(), self.size
        if in_array:
            raise BadJsonError("the array is cut off before its `]`. Make it again.", self.line)

    def names(self) -> Iterator[str]:
        """The keys of the object that starts here. Take or skip each key's value."""
        self.advance()
        while self._next() != "}":
            if not isinstance(key := self.value(), str) or self._next() != ":":
                raise BadJsonError("broken JSON (no name and colon here). Mend it.", self.line)
            self.advance()
            self._next()
            yield key
        self.advance()

    def _many(self, is_wanted: bool) -> list[Any] | None:
        """The members up to the last place that starts like this one, if that is a member's start.

        Only then do they parse, and one call for hundreds is ten times as quick.
        """
        start = _OBJECT_START.match(self._text, self._at)
        if not start or (cut := self._text.rfind(start[0], self._at + 1)) < 0:
            return None
        run = self._text[self._at : cut]
        is_flat = not is_wanted and not _NOT_BEFORE_AN_OBJECT.search(f"{run}{{")
        if is_flat and run.count("{") == run.count("}"):
            self.advance(len(run))
            return []
        content = f"[{run.rstrip().removesuffix(',')}]".encode()
        with suppress(orjson.JSONDecodeError):
            if not _has_long_integer(content):
                items: list[Any] = orjson.loads(content)
                self.advance(len(run))
                return items
        return None

    def batches(self, is_wanted: bool = True) -> Iterator[list[Any]]:
        """The members of the list that starts here. Unwanted ones may be passed over unread."""
        self.advance()
        while self._next() != "]":
            if (items := self._many(is_wanted)) is None:
                tried, items = self._text, []
                while self._text is tried and self._next() != "]":
                    items.append(self.value())
            yield items
        self.advance()

    def skip(self, depth: int = 0) -> None:
        if (first := self._next()) == "[":
            deque(self.batches(is_wanted=False), 0)
        elif first == "{" and depth < 3:
            for _ in self.names():
                self.skip(depth + 1)
        else:
            self.value()
