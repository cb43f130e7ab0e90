"""What waits on disk, so that memory does not grow with the input."""

import json
import pickle
import sqlite3
import tempfile
from array import array
from collections.abc import Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, Generic, TypeVar

from capvar_cli import limits
from capvar_cli.errors import CapvarError
from capvar_cli.records.record import Record, where

Key = TypeVar("Key", bound=Hashable)
Keyed = Iterable[tuple[Key | None, Record]]


class Spool(AbstractContextManager["Spool"]):
    """An unnamed temporary file that only this process writes and reads."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._end = 0

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, item: Any) -> int:
        """Returns the position that `get` takes. Add everything before reading anything."""
        position = self._end
        self._end += self._file.write(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
        return position

    def get(self, position: int) -> Any:
        self._file.seek(position)
        return pickle.load(self._file)

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        while self._file.tell() < self._end:
            yield pickle.load(self._file)


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """An unnamed temporary file, of which a few megabytes are in memory."""
    # A generator that holds one can be closed by any thread's garbage collection.
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("PRAGMA cache_size = -8000")
        try:
            yield database
        except sqlite3.OperationalError as error:
            raise CapvarError(
                f"a temporary file cannot be written ({error}). Free some space in $TMPDIR."
            ) from error


class DiskMap:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE map (key PRIMARY KEY, value) WITHOUT ROWID")

    def add(self, key: str | bytes, value: str = "") -> bool:
        """Whether the key is new. One that is not keeps its value."""
        query = "INSERT OR IGNORE INTO map VALUES (?, ?)"
        return bool(self._database.execute(query, (key, value)).rowcount)

    def get(self, key: str) -> str | None:
        found = self._database.execute("SELECT value FROM map WHERE key = ?", (key,)).fetchone()
        return found[0] if found else None

    def setdefault(self, key: str, value: str) -> str:
        return value if self.add(key, value) else str(self.get(key))

    def update(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._database.executemany("INSERT OR REPLACE INTO map VALUES (?, ?)", pairs)

    def find(self, keys: list[str]) -> dict[str, str]:
        query = "SELECT key, value FROM map WHERE key IN (SELECT value FROM json_each(?))"
        return dict(self._database.execute(query, (json.dumps(keys),)))


@contextmanager
def disk_map() -> Iterator[DiskMap]:
    with scratch_database() as database:
        yield DiskMap(database)


def _check_room(count: int, record: Record) -> None:
    if count >= limits.CAPTIONS_PER_IMAGE:
        raise CapvarError(
            f"{where(record)}: this image has more than {limits.CAPTIONS_PER_IMAGE:,} "
            "captions, which is the limit. Check that `image` is each image's own id."
        )


class Groups(Generic[Key]):
    """Records wait in the spool; memory holds only their positions."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._positions: dict[Key, array[int]] = {}

    def add(self, key: Key, record: Record) -> None:
        positions = self._positions.setdefault(key, array("q"))
        _check_room(len(positions), record)
        positions.append(self._spool.add(record))

    def __iter__(self) -> Iterator[tuple[Key, list[Record]]]:
        """In the order of first appearance."""
        for key, positions in self._positions.items():
            yield key, [self._spool.get(position) for position in positions]


def gathered(keyed: Keyed[Key]) -> Iterator[tuple[Key | None, list[Record]]]:
    """From any order, through the disk. A record without a key is a group of its own."""
    with Spool() as spool:
        groups: Groups[Key] = Groups(spool)
        for key, record in keyed:
            if key is None:
                yield None, [record]
            else:
                groups.add(key, record)
        yield from groups


def adjacent(keyed: Keyed[Key]) -> Iterator[tuple[Key | None, list[Record]]]:
    """As `gathered`, streaming. Any order of the images will do, but none may come back."""
    seen: set[Key] = set()
    current, members = None, list[Record]()
    for key, record in keyed:
        if key is None:
            yield None, [record]
            continue
        if key != current:
            if key in seen:
                raise CapvarError(
                    f"{where(record)}: this image came before, so the input is not sorted. Sort "
                    "it by image, or leave out --sorted."
                )
            if members:
                yield current, members
            seen.add(key)
            current, members = key, []
        _check_room(len(members), record)
        members.append(record)
    if members:
        yield current, members
