"""`export`: write records and their images in a layout that trainers load."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from capvar_cli.datasets.card import Card
from capvar_cli.datasets.columns import SYNONYMS
from capvar_cli.datasets.formats import FORMATS, writable_formats
from capvar_cli.datasets.pictures import Pictures, is_at_hand
from capvar_cli.datasets.training_set import TrainingSet, split_folder
from capvar_cli.datasets.values import split_name
from capvar_cli.errors import BadRecordError, CapvarError, UsageError, check_choice
from capvar_cli.records import fields, log
from capvar_cli.records.diskmap import DiskMap, disk_map
from capvar_cli.records.files import atomic_folder
from capvar_cli.records.inclusion import EXCLUDING_FLAGS, has_error, is_included
from capvar_cli.records.kinds import kind_of, require_kind
from capvar_cli.records.record import Record, where
from capvar_cli.records.sheets import column_name
from capvar_cli.records.signatures import signature
from capvar_cli.text.languages import normalise_language, primary

# What the layouts write themselves, and what their loaders would take for an image's file.
_RESERVED = frozenset(
    {"text", "caption", "lang", "split", "error"}
    | {name for field in ("path", "image") for rank in SYNONYMS[field] for name in rank.split()}
)


@dataclass(frozen=True)
class ExportSettings:
    layout: str
    out: Path
    images: Path | None = None
    field: str = "text"
    keep_flagged: bool = False


def _text_in(record: Record, field: str) -> tuple[str, str]:
    """The text and its language. A text that needed no translation is its own."""
    language = fields.language_of(record)
    if field == "text_en":
        return fields.english_text(record), "en"
    if tag := re.fullmatch(r"text_([a-z]{2}(?:_\w{2,4})?)", field):
        target = normalise_language(tag[1])
        is_own = not fields.is_translated(record, field) and target in (language, primary(language))
        return fields.string_field(record, "text" if is_own else field), target
    return fields.string_field(record, field), language


def _is_kept(name: str, value: object) -> bool:
    is_plain = isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    plain_name = column_name(name)
    return is_plain and plain_name not in _RESERVED and not plain_name.endswith("_file_name")


def _row(record: Record, field: str) -> Record:
    text, language = _text_in(record, field)
    has_id = fields.lookup(record, "image") is not None or not record.get("path")
    image = fields.identifier(record, "image" if has_id else "path")
    row: Record = {"image_id": image, "text": text.strip(), "lang": language}
    if fields.lookup(record, "split") not in (None, ""):
        row["split"] = str(split_name(fields.identifier(record, "split")))
    if field != "text" and isinstance(original := fields.lookup(record, "text"), str):
        row |= {"original_text": original, "original_lang": fields.language_of(record)}
    for name, value in record.items():
        if name != field and _is_kept(name, value):
            is_huge = isinstance(value, int) and abs(value) >= 2**53
            row.setdefault(name, str(value) if is_huge else value)
    if flags := fields.flags_of(record):
        row["capvar_flags"] = ",".join(flags)
    return row


class _Intake:
    def __init__(self, settings: ExportSettings, data: TrainingSet, known: DiskMap) -> None:
        self._settings, self._data, self._known = settings, data, known
        self._pictures: Pictures | None = None
        self._is_split: set[bool] = set()
        self.card = Card(settings.layout, signature(layout=settings.layout, field=settings.field))

    def _pictures_for(self, first: Record) -> Pictures:
        """A set has all its images or none. Without --images, its first record tells which."""
        settings = self._settings
        has_files = bool(settings.images) or is_at_hand(first)
        if not has_files and FORMATS[settings.layout].needs_images:
            raise UsageError(
                f"{where(first)}: --to {settings.layout} needs the images, and this one is not "
                "found. Give their folder with --images."
            )
        if not has_files:
            log.warn("only texts are written. For their images too, give --images.")
        return Pictures(self._known, settings.images, has_files)

    def add(self, record: Record) -> None:
        if kind_of(record) == "union":
            raise CapvarError(f"{where(record)}: this is a union. Run `capvar select` first.")
        require_kind(record, "text")
        if not is_included(record, self._settings.keep_flagged):
            is_flagged = not has_error(record) and EXCLUDING_FLAGS & {*fields.flags_of(record)}
            self.card.left_out["flagged" if is_flagged else "with an error or no text"] += 1
            return
        if not (row := _row(record, self._settings.field))["text"]:
            log.count("empty texts left out")
            self.card.left_out["empty"] += 1
            return
        self._pictures = self._pictures or self._pictures_for(record)
        picture = self._pictures.of(row["image_id"], record)
        split = split_folder(row.get("split", "train"))
        if is_first := self._known.add(f"use {picture.number} {split}"):
            self._data.has_integer_ids &= bool(re.fullmatch("0|[1-9][0-9]{0,14}", picture.id))
            self._data.has_integer_ids &= not self._pictures.has_namesakes
            if not self._known.add(f"use {picture.number}"):
                log.warn(
                    f"{where(record)}: this image is in two splits, so a test on it would be "
                    "unfair. `capvar split` keeps each image on one side.",
                    kind="leak",
                )
        self._is_split.add("split" in row)
        if len(self._is_split) == 2:
            log.warn("some records have no `split`, and go to train.")
        self._data.add(split, picture, is_first, row)
        self.card.add(record, row)


def _check_free(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"--out {out} is there already, and not empty. Name a new folder.")


def export_records(records: Iterable[Record], settings: ExportSettings) -> Iterator[Record]:
    """Yields the records that failed, with `error`. The folder appears after the last."""
    check_choice(settings.layout, writable_formats(), "--to")
    write, out = FORMATS[settings.layout].write, settings.out.resolve()
    assert write
    _check_free(settings.out)
    if out == Path.cwd():
        raise UsageError("--out is the current folder, which cannot be replaced. Name a new one.")
    with ExitStack() as open_files:
        data = TrainingSet(open_files)
        intake = _Intake(settings, data, open_files.enter_context(disk_map()))
        for record in log.progress(records):
            try:
                intake.add(record)
            except BadRecordError as error:
                intake.card.left_out["that could not be exported"] += 1
                yield from log.failed(record, error)
        if not data.texts:
            raise CapvarError(f"no record can be exported, so {settings.out} is not written.")
        with atomic_folder(out, is_shared=False) as folder:
            intake.card.write(folder, data, write(data, folder))
    for split, count in data.texts.items():
        log.count(f"texts of {data.images[split]:,} images in {split}", count)
