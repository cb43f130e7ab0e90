"""Stream the members of a list out of one huge JSON document."""

import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import orjson

from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.jsontext import BadJsonError, Window, dumps
from capvar_cli.records.record import Located, Record, type_name
from capvar_cli.records.sources import Source, json_chunks

_OBJECT_START = re.compile(r'\{\s*"[^"]{0,80}"')
_NOT_BEFORE_AN_OBJECT = re.compile(r"\}(?!\s*,\s*\{)")
_ALL_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LOOKAHEAD = 1 << 13
# How far a format's keys are looked for.
_MOST_KEYS, _MOST_MEMBERS, _MOST_LEVELS = 1000, 20, 6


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

    def names(self) -> Iterator[str]:
        """The keys of the object that starts here. Take or skip each key's value."""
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
            if self.text is tried or (items := self._many(is_wanted)) is None:
                tried, items = self.text, []
                while self.text is tried and self._next() != "]":
                    items.append(self.value()[0])
            yield items
        self.advance(self.at + 1)

    def skip(self, depth: int = 0) -> None:
        if (first := self._next()) == "[":
            deque(self.batches(is_wanted=False), 0)
        elif first == "{" and depth < 3:
            for _ in self.names():
                self.skip(depth + 1)
        else:
            self.value()


def _paths(value: Any, prefix: str) -> Iterator[str]:
    if prefix.count(".") > _MOST_LEVELS:
        return
    if isinstance(value, list):
        for member in value[:_MOST_MEMBERS]:
            yield from _paths(member, f"{prefix}item.")
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield prefix + key
            yield from _paths(inner, f"{prefix}{key}.")


def key_paths(source: Source) -> Iterator[str]:
    """`images.item.file_name` and the like, to the end of the first object.

    Stops quietly at broken JSON: the reader that is chosen then will say what is wrong.
    """
    document = _Document(json_chunks(source))
    with suppress(BadJsonError):
        if document.peek() == "[":
            document.advance(document.at + 1)
            document.peek()
            yield from _paths(document.value()[0], "item.")
            return
        for key in islice(document.names(), _MOST_KEYS) if document.peek() == "{" else ():
            yield key
            is_list = document.peek() == "["
            for value in document.batches() if is_list else [document.value()[0]]:
                yield from _paths(value, f"{key}.")


@contextmanager
def _document(source: Source) -> Iterator[_Document]:
    try:
        yield _Document(json_chunks(source))
    except BadJsonError as error:
        place, cause = f"{source.name}, line {error.line}", str(error).partition(". ")[0]
        fault = f": the JSON is broken or cut off: {cause}. Download or export it again."
        if "UTF-8" in cause:
            fault = " is not UTF-8. Name its code page with --encoding."
        raise CapvarError(place + fault) from None


def member_batches(source: Source, key: str) -> Iterator[tuple[list[Any], int]]:
    """Runs of a list's members, each with the number of its first. `members` says which list."""
    first = 1
    with _document(source) as document:
        if document.peek() != ("{" if key else "["):
            document.skip()
        else:
            for name in document.names() if key else [""]:
                if name != key or document.peek() != "[":
                    document.skip()
                    continue
                for items in document.batches():
                    yield items, first
                    first += len(items)
        if document.peek():
            raise BadJsonError("more follows the document's end", document.line)


def located(item: Any, place: str) -> list[Record]:
    if isinstance(item, dict):
        return [Located(item, place)]
    log.bad_line(f"{place}: this is {type_name(item)}, not an object.")
    return []


def members(source: Source, key: str = "") -> Iterator[Record]:
    """The objects in the list under a top-level `key`, or in the top-level list."""
    for items, first in member_batches(source, key):
        for number, item in enumerate(items, first):
            yield from located(item, f"{source.name}, {key or 'list'} item {number}")


def entries(source: Source) -> Iterator[tuple[int, str, Any]]:
    """Line, key and value, for one top-level object or one on each line."""
    with _document(source) as document:
        while first := document.peek():
            if first != "{":
                raise BadJsonError("an object is expected", document.line)
            for key in document.names():
                yield document.line, key, document.value()[0]
