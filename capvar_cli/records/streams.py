"""Records as they pass: in batches, in shards and without duplicates."""

import hashlib
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from capvar_cli.errors import BadRecordError, UsageError
from capvar_cli.records import log
from capvar_cli.records.fields import image_of, lookup
from capvar_cli.records.jsontext import dumps
from capvar_cli.records.kinds import kind_of
from capvar_cli.records.record import AnyRecord, Record, file_of, line_of, where

BATCH_BYTES = 1 << 20

DUPLICATES = "duplicates left out"
# So many records in a row, of several images, are not the same as earlier ones by chance.
REPLAY = 10
# Where so many of the others are exact repeats, something else has gone wrong.
SUSPICIOUS_SHARE = 0.4


def has_more_soon(records: Iterable[Record]) -> bool:
    return bool(getattr(records, "has_more_soon", lambda: True)())


class Expanded:
    """Each record turned into any number of others, without hiding that input trickles."""

    def __init__(self, records: Iterable[Record], expand: Callable[[Record], Iterable[Record]]):
        self._records = records
        self._expand = expand
        self._in_hand = 0

    def has_more_soon(self) -> bool:
        return bool(self._in_hand) or has_more_soon(self._records)

    def __iter__(self) -> Iterator[Record]:
        for record in self._records:
            made = list(self._expand(record))
            for number, expanded in enumerate(made, 1):
                self._in_hand = len(made) - number
                yield expanded


class Filtered:
    """Records passed through a generator, without hiding that input trickles."""

    def __init__(self, source: Iterable[Record], passed: Iterator[Record]):
        self._source, self._passed = source, passed

    def has_more_soon(self) -> bool:
        return has_more_soon(self._source)

    def __iter__(self) -> Iterator[Record]:
        return self._passed


def batches(records: Iterable[Record], size: int) -> Iterator[list[Record]]:
    """A batch ends early when input trickles, and what was read before a fault is not lost."""
    batch: list[Record] = []
    weight = 0
    try:
        for record in records:
            batch.append(record)
            weight += getattr(record, "size", 0)
            if len(batch) >= size or weight >= BATCH_BYTES or not has_more_soon(records):
                full, batch, weight = batch, [], 0
                yield full
    except Exception:
        yield batch
        raise
    yield batch


class Shard(NamedTuple):
    number: int
    total: int

    def has_image(self, image: str) -> bool:
        digest = hashlib.sha256(image.encode(errors="replace")).digest()
        return int.from_bytes(digest[:8]) % self.total == self.number

    def has(self, record: AnyRecord) -> bool:
        """A record without an id goes by its file or its text, so that exactly one shard has it."""
        try:
            return self.total == 1 or self.has_image(image_of(record))
        except BadRecordError:
            return self.has_image(str(record.get("path") or lookup(record, "text")))

    def of(self, records: Iterable[Record]) -> Iterable[Record]:
        return records if self.total == 1 else Filtered(records, filter(self.has, records))


WHOLE = Shard(0, 1)


def parse_shard(written: str) -> Shard:
    numbers = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", written.strip())
    if not numbers or int(numbers[1]) >= int(numbers[2]):
        raise UsageError("--shard takes I/N, with I from 0 to N - 1, such as 0/4.")
    return Shard(int(numbers[1]), int(numbers[2]))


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

    def _drop_held(self) -> None:
        log.count(DUPLICATES, len(self._held))
        log.warn(
            f"{where(self._held[0][1])} and on: these records are duplicates of earlier ones, as "
            "when a file is given twice. They count once.",
            kind=DUPLICATES,
        )
        self._held = []

    def _keep(self, content: int, record: Record) -> Record:
        if record.get("image") != self._last_image or "id" in record or not self.hashes:
            self._starts.setdefault(content, len(self.hashes))
        self._last_image = record.get("image", object())
        self.hashes.append(content)
        return record

    def end_stretch(self) -> list[Record]:
        held, self._held, self._matched = self._held, [], 0
        return [self._keep(*pair) for pair in held]

    def end_file(self) -> list[Record]:
        if self._held and self._is_from_file_start:
            self._drop_held()
        released = self.end_stretch()
        self._last_image = object()
        return released

    def add(self, record: Record, starts_file: bool) -> Iterator[Record]:
        content = hash(dumps(record))
        if self._matched and content not in self.hashes[self._next : self._next + 1]:
            yield from self.end_stretch()
        if not self._matched:
            if content not in self._starts:
                yield self._keep(content, record)
                return
            self._next = self._starts[content]
            self._images = set()
            self._is_from_file_start = starts_file
        self._next += 1
        self._matched += 1
        self._held.append((content, record))
        self._images.add(str(record.get("image", content)))
        is_long = self._matched >= REPLAY and len(self._images) > 1
        if is_long or record.get("id") is not None:
            self._drop_held()


def without_duplicates(records: Iterable[Record]) -> Iterator[Record]:
    """Leaves out a file or a long stretch that repeats, and a record that repeats with its `id`."""
    import numpy as np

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
