"""Stream the members of a list out of one huge JSON document."""

import codecs
import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ijson
import orjson

from capvar_cli import limits
from capvar_cli.datasets.request import Input
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.encodings import json_chunks
from capvar_cli.records.jsontext import BadJsonError, Window, dumps
from capvar_cli.records.reader import type_name
from capvar_cli.records.record import Located, Record

# ijson crashes on an integer that Python refuses to convert.
_MOST_DIGITS = 4000
_LONG_NUMBER = re.compile(rf"[0-9](?<![0-9]{{2}})[0-9]{{{_MOST_DIGITS}}}")
_OBJECT_START = re.compile(r'\{\s*"[^"]{0,80}"')
_NOT_BEFORE_AN_OBJECT = re.compile(r"\}(?!\s*,\s*\{)")
_ALL_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LOOKAHEAD = 1 << 13
_MOST_OUTER_KEYS = 1000


class _Utf8File:
    """What ijson reads. It also stops a string that never ends before it fills the memory."""

    def __init__(self, given: Input) -> None:
        self._name = given.name
        self._chunks = codecs.iterdecode(json_chunks(given.source()), "utf-8")
        self._since_quote, self._tail = 0, ""

    def read(self, size: int = -1) -> bytes:
        chunk = next(filter(None, self._chunks), "") if size else ""
        self._since_quote = 0 if '"' in chunk else self._since_quote + len(chunk)
        if self._since_quote > limits.LINE_BYTES:
            raise CapvarError(
                f"{self._name}: a value is over the limit of {limits.LINE_BYTES >> 20} MB. "
                "Check the file's format."
            )
        if (
            chunk.count("[") + chunk.count("{") - chunk.count("]") - chunk.count("}")
            > 20 * limits.NESTING
        ):
            raise CapvarError(
                f"{self._name} is nested over {limits.NESTING} levels deep. Flatten it."
            )
        if _LONG_NUMBER.search(joined := self._tail + chunk):
            raise CapvarError(
                f"{self._name}: a number is over the limit of {_MOST_DIGITS:,} digits. Mend it."
            )
        self._tail = joined[-_MOST_DIGITS:]
        return chunk.removeprefix("\ufeff").encode()


class _Document(Window):
    """Walks the outer objects and lists, so that only their members are ever in memory."""

    def accepted(self, value: Any) -> Any:
        """Half an emoji becomes `?`. One line of JSONL can be skipped, but not a whole dataset."""
        try:
            dumps(value)
        except UnicodeEncodeError:
            return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        return value

    def _next(self) -> str:
        if not (first := self.peek()):
            raise BadJsonError("it ends inside a list or an object", self.line)
        if len(self.text) - self.at < _LOOKAHEAD:
            self.extend()
        return first

    def keys(self) -> Iterator[str]:
        """Of the object that starts here. Take or skip each key's value."""
        self.advance(self.at + 1)
        while self._next() != "}":
            key, _ = self.value()
            if not isinstance(key, str) or self._next() != ":":
                raise BadJsonError("a name and a colon are expected", self.line)
            self.advance(self.at + 1)
            self._next()
            yield key
        self.advance(self.at + 1)

    def _many(self, is_wanted: bool) -> list[Any] | None:
        """The members up to the last place that starts like this one, if that is a member's start.

        Only then do they parse, and one call for hundreds is ten times as quick.
        """
        start = _OBJECT_START.match(self.text, self.at)
        if not start or (cut := self.text.rfind(start[0], self.at + 1)) < 0:
            return None
        run = self.text[self.at : cut]
        is_flat = not is_wanted and not _NOT_BEFORE_AN_OBJECT.search(f"{run}{{")
        if is_flat and run.count("{") == run.count("}"):
            self.advance(cut)
            return []
        content = f"[{run.rstrip().removesuffix(',')}]".encode()
        try:
            items: list[Any] = orjson.loads(content)
        except orjson.JSONDecodeError:
            return None
        if b"0" * 19 in content.translate(_ALL_ZEROS):  # orjson rounds what has over 64 bits
            return None
        self.advance(cut)
        return items

    def batches(self, is_wanted: bool = True) -> Iterator[list[Any]]:
        """The members of the list that starts here. Unwanted ones may be passed over unread."""
        self.advance(self.at + 1)
        tried = None
        while self._next() != "]":
            if self.text is not tried and (items := self._many(is_wanted)) is not None:
                yield items
            else:
                tried, items = self.text, []
                while self.text is tried and self._next() != "]":
                    items.append(self.value()[0])
                yield items
        self.advance(self.at + 1)

    def skip(self, depth: int = 0) -> None:
        if (first := self._next()) == "[":
            deque(self.batches(is_wanted=False), 0)
        elif first == "{" and depth < 3:
            for _ in self.keys():
                self.skip(depth + 1)
        else:
            self.value()


@contextmanager
def _document(given: Input) -> Iterator[_Document]:
    try:
        yield _Document(json_chunks(given.source()))
    except BadJsonError as error:
        place, cause = f"{given.name}, line {error.line}", str(error).partition(". ")[0]
        if "UTF-8" in cause:
            raise CapvarError(
                f"{place} is not UTF-8. Name its code page with --encoding."
            ) from None
        raise CapvarError(
            f"{place}: the JSON is broken or cut off: {cause}. Download or export it again."
        ) from None


def _lists(given: Input, key: str) -> Iterator[list[Any]]:
    with _document(given) as document:
        if document.peek() != ("{" if key else "["):
            document.skip()
        elif not key:
            yield from document.batches()
        else:
            for name in document.keys():  # noqa: SIM118
                if name == key and document.peek() == "[":
                    yield from document.batches()
                else:
                    document.skip()
        if document.peek():
            raise BadJsonError("more follows the document's end", document.line)


def place_of(given: Input, key: str, number: int) -> str:
    return f"{given.name}, {key or 'list'} item {number}"


def member_batches(given: Input, key: str = "") -> Iterator[tuple[list[Record], int]]:
    """Runs of what `members` gives, each with the number of its first."""
    first = 1
    for items in _lists(given, key):
        if set(map(type, items)) == {dict}:
            yield items, first
        else:
            for number, item in enumerate(items, first):
                if isinstance(item, dict):
                    yield [item], number
                else:
                    place = place_of(given, key, number)
                    log.bad_line(f"{place}: this is {type_name(item)}, not an object.")
        first += len(items)


def members(given: Input, key: str = "") -> Iterator[Record]:
    """The objects in the list under a top-level `key`, or in the top-level list."""
    for items, first in member_batches(given, key):
        for number, item in enumerate(items, first):
            yield Located(item, place_of(given, key, number))


def entries(given: Input) -> Iterator[tuple[int, str, Any]]:
    """Line, key and value, for one top-level object or one on each line."""
    with _document(given) as document:
        while first := document.peek():
            if first != "{":
                raise BadJsonError("an object is expected", document.line)
            for key in document.keys():  # noqa: SIM118
                yield document.line, key, document.value()[0]


def key_paths(given: Input) -> Iterator[str]:
    """`images.item.file_name` and the like, as they come, to the end of the first value.

    Stops quietly at broken JSON: the reader that is chosen then will say what is wrong.
    """
    outer_keys = 0
    try:
        for prefix, event, value in ijson.parse(_Utf8File(given), multiple_values=True):
            if event == "map_key":
                outer_keys += not prefix
                yield f"{prefix}.{value}".lstrip(".")
            elif event in ("end_map", "end_array") and prefix in ("", "item"):
                return
            if prefix.count(".") > limits.NESTING or outer_keys > _MOST_OUTER_KEYS:
                return
    except (ijson.JSONError, ValueError):
        return
