"""Bring together the records of each image, from input in any order."""

from array import array
from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from capvar_cli import limits
from capvar_cli.errors import CapvarError
from capvar_cli.records.record import Record, where
from capvar_cli.records.spool import Spool

Key = TypeVar("Key", bound=Hashable)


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


def gathered(
    keyed: Iterable[tuple[Key | None, Record]],
) -> Iterator[tuple[Key | None, list[Record]]]:
    """From any order, through the disk. A record without a key is a group of its own."""
    with Spool() as spool:
        groups: Groups[Key] = Groups(spool)
        for key, record in keyed:
            if key is None:
                yield None, [record]
            else:
                groups.add(key, record)
        yield from groups


def adjacent(
    keyed: Iterable[tuple[Key | None, Record]],
) -> Iterator[tuple[Key | None, list[Record]]]:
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
