"""Texts that reach a command twice. Two people who wrote the same words still count twice."""

from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from capvar_cli.records import log
from capvar_cli.records.jsontext import dumps
from capvar_cli.records.kinds import kind_of
from capvar_cli.records.record import Record, file_of, line_of, where

DUPLICATES = "duplicates left out"
# So many records in a row, of several images, are not the same as earlier ones by chance.
REPLAY = 10
# Where so many of the others are exact repeats, something else has gone wrong.
SUSPICIOUS_SHARE = 0.4


class _Replays:
    """Holds records back for as long as they repeat an earlier stretch of the input."""

    def __init__(self) -> None:
        self.hashes = array("q")  # of the records that were passed on
        self._starts: dict[int, int] = {}  # where a stretch can begin: at a new image or file
        self._held: list[tuple[int, Record]] = []
        self._next = self._matched = 0
        self._images: set[str] = set()
        self._last_image: object = None
        self._is_from_file_start = False

    def _drop(self, records: list[Record]) -> None:
        log.count(DUPLICATES, len(records))
        log.warn(
            f"{where(records[0])} and on: these records are duplicates of earlier ones, as when a "
            "file is given twice. They count once.",
            kind=DUPLICATES,
        )

    def _keep(self, content: int, record: Record) -> Record:
        if record.get("image") != self._last_image or "id" in record or not self.hashes:
            self._starts.setdefault(content, len(self.hashes))
        self._last_image = record.get("image", object())
        self.hashes.append(content)
        return record

    def end_stretch(self, at_file_end: bool = False) -> list[Record]:
        held, self._held, self._matched = self._held, [], 0
        if held and at_file_end and self._is_from_file_start:
            self._drop([record for _, record in held])
            return []
        return [self._keep(*pair) for pair in held]

    def end_file(self) -> list[Record]:
        released, self._last_image = self.end_stretch(at_file_end=True), object()
        return released

    def add(self, record: Record, starts_file: bool) -> list[Record]:
        content, released = hash(dumps(record)), []
        if self._matched and self.hashes[self._next : self._next + 1] != array("q", [content]):
            released = self.end_stretch()
        if not self._matched:
            if content not in self._starts:
                return [*released, self._keep(content, record)]
            self._next, self._images = self._starts[content], set()
            self._is_from_file_start = starts_file
        self._next, self._matched = self._next + 1, self._matched + 1
        self._held.append((content, record))
        self._images.add(str(record.get("image", content)))
        if record.get("id") is not None or (self._matched >= REPLAY and len(self._images) > 1):
            self._drop([record for _, record in self._held])
            self._held.clear()
        return released


def without_duplicates(records: Iterable[Record]) -> Iterator[Record]:
    """Leaves out a file or a long stretch that repeats, and a record that repeats with its `id`."""
    replays, file, line = _Replays(), None, 0
    for record in records:
        if kind_of(record) not in ("text", "parsed"):
            yield from replays.end_stretch()
            yield record
            continue
        earlier, (file, line) = (file, line), (file_of(record), line_of(record))
        if starts_file := file != earlier[0] or line < earlier[1] + bool(line):
            yield from replays.end_file()
        yield from replays.add(record, starts_file)
    yield from replays.end_file()
    repeats = len(replays.hashes) - len(np.unique(replays.hashes))
    if repeats >= max(2 * REPLAY, SUSPICIOUS_SHARE * len(replays.hashes)):
        log.warn(
            f"{repeats:,} of {len(replays.hashes):,} records are exactly like another. They count, "
            "as different writers' texts. If they are duplicates, "
            "`capvar check --drop` removes them."
        )
