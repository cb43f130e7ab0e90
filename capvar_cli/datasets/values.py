"""Other tools' values as records hold them: ids, splits, plain JSON and embedded images."""

import hashlib
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Any

from capvar_cli import limits
from capvar_cli.errors import BadRecordError
from capvar_cli.records import log
from capvar_cli.records.fields import identifier, string_field
from capvar_cli.records.files import file_stem, suffix_of
from capvar_cli.records.jsontext import BadJsonError, loads
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.sources import check_not_output
from capvar_cli.records.spool import DiskMap
from capvar_cli.text.english import is_foreign

HUMAN = "human"
SPLITS = ("train", "val", "test")
_SPLITS = dict.fromkeys(["train", "training", "restval"], "train")
_SPLITS |= dict.fromkeys(["val", "validation", "valid", "dev"], "val")
_SPLITS |= dict.fromkeys(["test", "testing"], "test")
_ROUNDED_BY_SPREADSHEET = re.compile(r"\d(?:[.,]\d+)?E\+\d\d", re.IGNORECASE)

Convert = Callable[[Record], Iterable[Record]]


def plain(value: Any, depth: int = 0) -> Any:
    """Decimals become numbers and dates strings. Binary data, such as pixels, is left out."""
    if value is None or isinstance(value, str | int):
        return value
    if depth > limits.NESTING:
        raise BadRecordError(f"this is nested over {limits.NESTING} levels deep. Flatten it.")
    if isinstance(value, dict):
        return {str(key): plain(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner, depth + 1) for inner in value]
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    if isinstance(value, Decimal | float):
        return float(value) if math.isfinite(value) else None
    return None if isinstance(value, bytes) else str(value)


def id_in(row: Record, name: str) -> str:
    if not (written := row.get(name)) or type(written) is not str:
        written = identifier({name: plain(written)} if name in row else row, name)
    if "+" in (written := written.strip()) and _ROUNDED_BY_SPREADSHEET.fullmatch(written):
        raise BadRecordError(
            f"`{name}` is {written}: a spreadsheet has rounded the id. "
            "Format the column as text, and enter the ids again."
        )
    # pandas writes a column of whole numbers this way once it has a gap.
    return written[:-2] if written.endswith(".0") and written[:-2].isdigit() else written


def other_fields(row: Record, *used: str) -> Record:
    return {key: plain(value) for key, value in row.items() if key not in used}


def texts_in(value: Any, name: str) -> list[str]:
    return [string_field({name: text}, name) for text in as_list(value)]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def small_object(file: Path) -> Record:
    """The fields in a JSON file that lies beside the data. Anything else there is passed over."""
    check_not_output(file)
    with suppress(OSError, BadJsonError), file.open("rb") as opened:
        if isinstance(found := loads(opened.read(limits.LINE_BYTES)), dict):
            return found
    return {}


def split_name(written: Any) -> Any:
    return _SPLITS.get(str(written).strip().lower(), written)


def converted(rows: Iterable[Record], convert: Convert) -> Iterator[Record]:
    """Each row's records. A row that cannot be read passes on whole, with `error`."""
    for row in rows:
        try:
            for record in list(convert(row)):
                yield Located(record, where(row))
        except BadRecordError as error:
            whole = {}
            with suppress(BadRecordError):
                whole = plain(row)
            yield from log.failed(Located(whole, where(row)), error)


@dataclass
class UnstatedLanguage:
    """The language of a file's texts that state none: its format's `usual` one, if they look it."""

    name: str
    usual: str | None = None
    _seen: int = 0
    _share: float = 0  # of foreign texts among the latest that were tested

    def of(self, text: str) -> str | None:
        self._seen += 1
        # The test takes longer than reading does, so only a sample gets it while all is English.
        if self._seen > 100 and self._seen % 100 and self._share < 0.01:
            return self.usual
        weight = max(1 / self._seen, 0.1)
        foreign = is_foreign(text)
        self._share = (1 - weight) * self._share + (weight if foreign else 0)
        if self._share < (0.15 if foreign else 0.6):
            return self.usual
        log.warn(f"{self.name} has texts that do not look English. Give their --lang.")
        return None


@dataclass
class Embedded:
    folder: Path | None
    digests: DiskMap
    has_seen_images: bool = False

    def id_for(self, name: str | None, content: bytes) -> str:
        """Its name, or else its digest. Shards and splits often use one name for two images."""
        digest = hashlib.sha256(content).hexdigest()[:16]
        if not name or self.digests.setdefault(name, digest) == digest:
            return name or digest
        log.warn(f"different images are called {name}, so the later ones get longer ids.", "ids")
        return f"{name}-{digest[:8]}"

    def extract(self, image: str, content: bytes) -> str | None:
        """The file's path. No file that is there already is changed."""
        self.has_seen_images = True
        if not self.folder:
            return None
        self.folder.mkdir(parents=True, exist_ok=True)
        stem = file_stem(image)
        suffix = suffix_of(content, PurePosixPath(image))
        target = self.folder / f"{stem}{suffix}"
        number = 1
        while os.path.lexists(target):
            is_alike = target.is_file() and target.stat().st_size == len(content)
            if is_alike and target.read_bytes() == content:
                return target.as_posix()
            number += 1
            target = self.folder / f"{stem}-{number}{suffix}"
        partial = self.folder / f".part-{os.getpid()}"
        try:
            partial.write_bytes(content)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        log.count("images extracted")
        return target.as_posix()
