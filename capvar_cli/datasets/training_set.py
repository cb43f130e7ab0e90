"""What `export` hands to a format's writer: rows with one set of columns, waiting on disk."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from capvar_cli import limits
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.jsontext import dumps
from capvar_cli.records.record import Record
from capvar_cli.records.sources import check_not_output
from capvar_cli.records.spool import Spool

FORMAT_VERSION = 1
CARD = "README.md"
_FRONT_MATTER = re.compile(r"^capvar:\s+format: (\d{1,9})\s+layout: (\S+)", re.MULTILINE)
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


def exported_layout(folder: Path) -> str | None:
    """The format's name, if `export` wrote this folder."""
    with suppress(OSError), (folder / CARD).open(encoding="utf-8", errors="replace") as card:
        if found := _FRONT_MATTER.search(card.read(1 << 16)):
            check_not_output(folder / CARD)
            if int(found[1]) > FORMAT_VERSION:
                raise CapvarError(f"{folder} was exported by a later capvar. Update this one.")
            return found[2]
    return None


class Picture(NamedTuple):
    id: str
    number: int
    stem: str  # no other picture's, even where upper and lower case are one
    file: str = ""  # the original, with its metadata; a writer takes `content`
    suffix: str = ""
    width: int = 0
    height: int = 0
    orientation: int = 1
    digest: str = ""
    keeps_metadata: bool = False

    @property
    def name(self) -> str:
        return self.stem + self.suffix

    def content(self, suffix: str | None = None) -> bytes:
        from capvar_cli.datasets.pictures import shared_content

        return shared_content(self, suffix or self.suffix)

    def copy_to(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (folder / self.name).write_bytes(self.content())


class Item(NamedTuple):
    picture: Picture
    is_first: bool  # of its picture's texts in this split
    number: int
    row: Record

    @property
    def key(self) -> str:
        """For layouts that have one text a file. No stem has a `~`."""
        return self.picture.stem if self.is_first else f"{self.picture.stem}~{self.number}"


def without_controls(text: str) -> str:
    """For text files and spreadsheets, which cannot hold them."""
    return _CONTROLS.sub(" ", text.replace("\r\n", "\n").replace("\r", "\n"))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else dumps(value).decode()


def _check_limit(count: int, what: str, limit: int, remedy: str) -> None:
    if count > limit:
        raise CapvarError(f"the records have over {limit} {what}, which is the limit. {remedy}")


class TrainingSet:
    def __init__(self, open_files: ExitStack) -> None:
        self._open_files = open_files
        self._spools = dict[str, Spool]()
        self._types: Counter[tuple[str, type]] = Counter()
        self.texts: Counter[str] = Counter()  # by split
        self.images: Counter[str] = Counter()
        self.suffixes: set[str] = set()
        self.has_integer_ids = True

    def add(self, split: str, picture: Picture, is_first: bool, row: Record) -> None:
        if split not in self._spools:
            _check_limit(len(self._spools) + 1, "splits", limits.EXPORTED_SPLITS, "Check `split`.")
            self._spools[split] = self._open_files.enter_context(Spool())
        self._spools[split].add((tuple(picture), is_first, self.texts[split], row))
        self.texts[split] += 1
        if is_first:
            self.images[split] += 1
            self.suffixes.add(picture.suffix)
        self._types.update(zip(row, map(type, row.values()), strict=True))
        if len(self._types) > limits.EXPORTED_COLUMNS:
            _check_limit(len(self.columns()), "fields", limits.EXPORTED_COLUMNS, "Remove some.")

    @property
    def has_images(self) -> bool:
        return any(self.suffixes)

    def columns(self, has_nulls: bool = False) -> dict[str, type]:
        """One type each, as loaders need. Without nulls, a column with gaps is text."""
        columns: dict[str, type] = {}
        filled: Counter[str] = Counter()
        for (name, kind), count in self._types.items():
            filled[name] += count
            if (other := columns.setdefault(name, kind)) is not kind:
                columns[name] = float if {other, kind} == {int, float} else str
        gaps = [name for name in columns if not has_nulls and filled[name] < self.texts.total()]
        return columns | dict.fromkeys(gaps, str)

    def items(self, split: str, has_nulls: bool = False) -> Iterator[Item]:
        """In the input's order. Each row has every column."""
        casts = {name: _as_text if t is str else t for name, t in self.columns(has_nulls).items()}
        for picture, is_first, number, row in log.progress(self._spools[split], split):
            full = {
                name: cast(row.get(name)) if name in row or not has_nulls else None
                for name, cast in casts.items()
            }
            yield Item(Picture(*picture), is_first, number, full)
