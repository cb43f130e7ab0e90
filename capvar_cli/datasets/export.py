"""`export`: write records and their images, to be shared, in a layout that trainers load."""

import json
import math
import re
import secrets
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from capvar_cli import __version__
from capvar_cli.datasets.columns import SYNONYMS
from capvar_cli.datasets.formats import FORMATS
from capvar_cli.datasets.pictures import examined
from capvar_cli.datasets.training_set import CARD, FORMAT_VERSION, Picture, TrainingSet
from capvar_cli.datasets.values import split_name
from capvar_cli.engine.cache import content_key
from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.models.images import image_file
from capvar_cli.records import fields, log
from capvar_cli.records.files import PLAIN_STEM, atomic_folder, file_stem, link_or_copy, safe_name
from capvar_cli.records.kinds import TextRecord, kind_of, require_kind
from capvar_cli.records.record import Record, where
from capvar_cli.records.sheets import column_name
from capvar_cli.records.signatures import Provenance, signature
from capvar_cli.records.spool import disk_map
from capvar_cli.render.text import to_markdown
from capvar_cli.text.languages import normalise_language, primary

LISTED_GROUPS = 30
# Without --images, so many pictures are looked for before a set is taken to have none.
SOUGHT_PICTURES = 1000
_NOT_SHARDED = ("imagefolder", "webdataset", "csv")
# A stray counts against its writer in a figure, but would teach a model the wrong thing.
_UNFIT = fields.EXCLUDING_FLAGS | {"stray"}
# What the layouts write themselves, and what their loaders would take for an image's file.
_RESERVED = {"text", "caption", "lang", "split", "error"}
_RESERVED.update(" ".join([*SYNONYMS["path"], *SYNONYMS["image"]]).split())
# Columns that name a person, as studies and crowdsourcing platforms write them.
_PERSONAL = re.compile(
    r"(?:participant|worker|annotator|rater|respondent)_?(?:id|name)?|prolific_?p?id|pid"
    r"|(?:assignment|session|user)_?id|user_?name|e_?mail|ip_?address"
)
# The folders of a local path. Inside a sentence, it has to start as this machine's do, or others'.
_ROOTS = {"home", "Users", "Volumes", "mnt", "tmp", *(path.name for path in Path("/").glob("*"))}
_FOLDERS = re.compile(
    r"(?<![\w/.\\])(?:file:/+|~/|[A-Za-z]:[\\/]|\\\\[\w.-]{2,}\\"
    rf"|(?:(?:\.\./)+|/)(?:{'|'.join(map(re.escape, _ROOTS))})/)"
    r"(?:[^/\\|\s]{1,255}(?: [^/\\|\s]{1,255}){0,4}[/\\])*"
)
_FOLDERS_OF_A_VALUE = re.compile(r"(?:^|(?<=:))/[^/|\s][^/|\n]+/(?:[^|\n]*/)?(?=[^/|])")


def _without_folders(value: str, is_prose: bool = False) -> str:
    """A digest stands for the folders, so that files of one name stay apart."""
    if ("/" not in value and "\\" not in value) or re.fullmatch(r"https?://\S+", value):
        return value
    for pattern in [_FOLDERS] if is_prose else [_FOLDERS_OF_A_VALUE, _FOLDERS]:
        value = pattern.sub(lambda folders: f"{content_key(folders[0])[:8]}/", value)
    return value


def _anonymous(row: Record, salt: str) -> Record:
    """Without participants' ids, also where another field repeats one, and without local paths."""
    ids = [str(row.pop(name)) for name in list(row) if _PERSONAL.fullmatch(column_name(name))]
    if ids:
        log.count("texts without their participant's id (see --keep-private)")
    for name, value in row.items():
        if isinstance(value, str) and name != "lang":
            is_prose = name in ("text", "original_text")
            for person in ids:
                # A word or a small number can be there by chance.
                is_whole = value == person and not (is_prose or person.isdigit())
                if person and (is_whole or (len(person) > 5 and not person.isalpha())):
                    value = value.replace(person, content_key(salt, person)[:10])
            row[name] = _without_folders(value, is_prose)
    return row


def _text_in(record: Record, field: str) -> tuple[str, str]:
    """The text and its language. A text that needed no translation is its own."""
    language = fields.language_of(record)
    if field == "text_en":
        return fields.written_english(record), "en"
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


def _split_folder(split: str) -> str:
    """A name that Hugging Face takes for a split, and any system for a folder."""
    name = {"val": "validation", "all": "all_", "data": "data_"}.get(split, split)
    if re.fullmatch(r"[a-z0-9_]{1,60}", name) and PLAIN_STEM.fullmatch(name.replace("_", "0")):
        return name
    return safe_name(name).replace("-", "_").lower()


def _repeat_as_shards(folder: Path, patterns: dict[str, str]) -> None:
    """Given a loader's name, `datasets` reads no card. Only shards in data/ can name any split."""
    log.say("data/ has each split again: only there does `datasets` find one of any name.")
    (folder / "data").mkdir()
    for split, pattern in patterns.items():
        files = sorted(folder.glob(pattern))
        shard = f"{folder}/data/{split}"
        if pattern.endswith("/*"):
            with zipfile.ZipFile(f"{shard}-00000-of-00001.zip", "w") as archive:
                for file in files:
                    archive.write(file, file.name)
        else:
            for number, file in enumerate(files):
                link_or_copy(file, Path(f"{shard}-{number:05}-of-{len(files):05}{file.suffix}"))


@dataclass
class Export:
    layout: str
    images: Path | None
    field: str
    keep_flagged: bool
    keep_metadata: bool
    keep_private: bool

    def __post_init__(self) -> None:
        self._open_files = ExitStack()
        self._data = TrainingSet(self._open_files)
        self._known = self._open_files.enter_context(disk_map())
        self._pictures = 0
        self._is_split = set[bool]()
        self._provenance = Provenance()
        self._salt = secrets.token_hex()  # so that no list of ids can be tried against the digests
        self._groups = Counter[tuple[str, str]]()
        self._left_out = Counter[str]()

    def _file(self, record: Record) -> Path | None:
        """A set has all its images or none."""
        if self.images or self._data.has_images:
            return image_file(record, self.images)
        file = None
        if self._pictures < SOUGHT_PICTURES:
            with suppress(BadRecordError):
                file = image_file(record, None)
        if file and self._data.texts:
            raise UsageError(
                f"{where(record)}: this image is found, but not those before it. Give their "
                "folder with --images."
            )
        if not file and FORMATS[self.layout].needs_images:
            raise UsageError(
                f"{where(record)}: --to {self.layout} needs the images, and this one is "
                "not found. Give their folder with --images."
            )
        if not file:
            log.warn("only texts are written. For their images too, give --images.")
        return file

    def _new_picture(self, image: str, record: Record) -> str:
        """As JSON, with a file name of its own."""
        file = self._file(record)
        found = (*examined(file), self.keep_metadata) if file else ()
        same = f"file {found[:1]} {image}"  # two paths can lead to one file
        if written := self._known.get(same):
            return written
        self._pictures += 1
        stem = file_stem(image)
        while not self._known.add(f"stem {stem.lower()}"):
            stem = f"{stem}-{self._pictures}"
        if not (re.fullmatch("0|[1-9][0-9]{0,14}", image) and self._known.add(f"id {image}")):
            self._data.has_integer_ids = False
        return self._known.setdefault(same, json.dumps([image, self._pictures, stem, *found]))

    def _picture(self, image: str, record: Record) -> Picture:
        asked = repr((image, record.get("path")))
        if not (written := self._known.get(asked)):
            written = self._new_picture(image, record)
            self._known.add(asked, written)
        return Picture(*json.loads(written))

    def _is_first_use(self, picture: Picture, split: str) -> bool:
        """A picture belongs to the first split that has it, under whatever name."""
        use = f"{picture.id} in {split}"
        first = self._known.setdefault(f"split of {picture.digest or picture.number}", use)
        if not first.endswith(f" in {split}"):
            raise BadRecordError(
                f"this picture is in the set already, as {first}, so a test on it would be unfair. "
                "Run `capvar split`, with the same --images, to keep each on one side."
            )
        return self._known.add(f"use {picture.number}")

    def _add(self, record: Record) -> None:
        if kind_of(record) == "union":
            raise CapvarError(f"{where(record)}: this is a union. Run `capvar select` first.")
        require_kind(record, "text")
        if not fields.is_included(record, keep_flagged=True):
            self._left_out["with an error or no text"] += 1
            return
        if not self.keep_flagged and not _UNFIT.isdisjoint(fields.flags_of(record)):
            log.count(fields.FLAGGED)
            self._left_out["flagged"] += 1
            return
        if not (row := _row(record, self.field))["text"]:
            log.count("empty texts left out")
            self._left_out["empty"] += 1
            return
        if not self.keep_private:
            row = _anonymous(row, self._salt)
        picture = self._picture(row["image_id"], record)
        split = _split_folder(row.get("split", "train"))
        self._data.add(split, picture, self._is_first_use(picture, split), row)
        self._is_split.add("split" in row)
        if len(self._is_split) == 2:
            log.warn("some records have no `split`, and go to train.")
        self._provenance.add(record)
        group = str(row.get("original_lang", row["lang"])), str(row.get("source", ""))
        is_listed = group in self._groups or len(self._groups) < LISTED_GROUPS
        self._groups[group if is_listed else ("others", "")] += 1

    def _card(self, files: dict[str, str]) -> str:
        """Its front matter tells loaders each split's `files`."""
        data = self._data
        front = ["---", "capvar:", f"  format: {FORMAT_VERSION}", f"  layout: {self.layout}"]
        front += ["task_categories:", "- image-to-text"]
        if files:
            front += ["configs:", "- config_name: default", "  data_files:"]
        for split, pattern in files.items():
            front += [f'  - split: "{split}"', f'    path: "{pattern}"']
        splits = [
            {"split": split, "images": data.images[split], "texts": count}
            for split, count in data.texts.items()
        ]
        groups = [
            {"written in": language, "source": source, "texts": count}
            for (language, source), count in self._groups.most_common()
        ]
        own = signature(layout=self.layout, field=self.field)
        stages = [
            {"stage": name, "settings": text if self.keep_private else _without_folders(text)}
            for name, text in self._provenance.made_by("export", own).items()
        ]
        images = "with their images" if data.has_images else "without images"
        left_out = ", ".join(f"{count:,} {why}" for why, count in self._left_out.items())
        parts = [
            "\n".join([*front, "---\n"]),
            "# Captions\n",
            f"{data.texts.total():,} texts {images}, written by capvar {__version__} in the layout "
            f"`{self.layout}`." + (f" Left out: {left_out}.\n" if left_out else "\n"),
            to_markdown(splits),
            to_markdown(groups),
            "## How it was made\n",
            to_markdown(stages),
            "## Terms\n",
            "The images and texts keep their owners' licences, which capvar does not know. "
            "State them here before you share this folder.\n",
        ]
        return "\n".join(parts)

    def _write(self, out: Path) -> None:
        write = FORMATS[self.layout].write
        assert write
        try:
            with atomic_folder(out.resolve(), is_shared=False) as folder:
                files = write(self._data, folder)
                if files.keys() - {"train", "validation", "test"} and self.layout in _NOT_SHARDED:
                    _repeat_as_shards(folder, files)
                (folder / CARD).write_bytes(self._card(files).encode())
        except OSError as error:
            raise CapvarError(
                f"--out {out} cannot be written: {error.strerror or error}. Check the path, its "
                "permissions and the free space."
            ) from error

    def run(self, records: Iterable[Record], out: Path) -> Iterator[TextRecord]:
        """Yields the records that failed, with `error`. The folder appears after the last."""
        with self._open_files:
            if out.exists() and any(out.iterdir()):
                raise UsageError(f"--out {out} is there already, and not empty. Name a new folder.")
            if out.resolve() == Path.cwd():
                raise UsageError("--out cannot replace the current folder. Name a new one.")
            for record in log.progress(records):
                try:
                    self._add(record)
                except BadRecordError as error:
                    self._left_out["that could not be exported"] += 1
                    yield from log.failed(cast(TextRecord, record), error)
            if not self._data.texts:
                raise CapvarError(f"no record can be exported, so {out} is not written.")
            self._write(out)
        for split, count in self._data.texts.items():
            images = log.counted(self._data.images[split], "images")
            log.count(f"texts of {images} in {split}", count)
