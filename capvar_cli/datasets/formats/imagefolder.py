"""Folders of images: bare, with a text file beside each, or with Hugging Face's metadata."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from capvar_cli.datasets.formats import FORMATS, Input, reader
from capvar_cli.datasets.formats.shards import (
    ARROW_TYPES,
    WITH_FOLDERS,
    is_repeat,
    report_unread,
    split_in,
)
from capvar_cli.datasets.training_set import TrainingSet, without_controls
from capvar_cli.datasets.values import id_in, small_object
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log
from capvar_cli.records.files import CAPTION_ENDINGS, file_id, files_below, is_image, link_or_copy
from capvar_cli.records.jsontext import dumps
from capvar_cli.records.record import Located, Record
from capvar_cli.records.sources import check_not_output, text_lines

_METADATA = {"metadata.jsonl": "json", "metadata.csv": "csv", "metadata.parquet": "parquet"}
_LOADED_AT_ONCE = 10 << 20
# `datasets` takes these for a split, also in a file's name, so `toy-train` becomes `toy-Train`.
_SPLIT_WORD = re.compile(
    r"(?<![a-zA-Z])(?:(?:train|test)(?:ing)?|val|valid|validation|dev|eval|evaluation)(?![a-zA-Z])"
)


def _metadata_files(given: Input) -> list[Path]:
    files = files_below(given.path) if given.path.is_dir() else [given.path]
    return [file for file in files if file.name in _METADATA]


def _pin_types(files: list[Path], data: TrainingSet) -> None:
    """Makes them Parquet if `datasets` would find dates in one part where another has text."""
    import pyarrow
    from pyarrow import json, parquet

    def parts(file: Path, schema: Any = None) -> Iterator[Any]:
        with file.open("rb") as lines:
            while part := lines.read(_LOADED_AT_ONCE) + lines.readline():
                whole = json.ReadOptions(block_size=len(part))
                yield json.read_json(io.BytesIO(part), whole, json.ParseOptions(schema))

    if len({part.schema for file in files for part in parts(file)}) > 1:
        columns = {"file_name": str, **data.columns()}
        schema = pyarrow.schema({name: ARROW_TYPES[kind] for name, kind in columns.items()})
        for file in files:
            with parquet.ParquetWriter(file.with_suffix(".parquet"), schema) as writer:
                for part in parts(file, schema):
                    writer.write_table(part)
            file.unlink()
        log.say("a column has dates beside other text, so the metadata is written as Parquet.")


def _write(data: TrainingSet, out: Path) -> dict[str, str]:
    for split in data.texts:
        (folder := out / split).mkdir()
        with (folder / "metadata.jsonl").open("wb") as metadata:
            for item in data.items(split):
                stem = _SPLIT_WORD.sub(lambda word: word[0].capitalize(), item.picture.stem)
                picture = item.picture._replace(stem=stem)
                if item.is_first:
                    picture.copy_to(folder)
                metadata.write(dumps({"file_name": picture.name, **item.row}) + b"\n")
    _pin_types([out / split / "metadata.jsonl" for split in data.texts], data)
    return {split: f"{split}/*" for split in data.texts}


@reader("imagefolder", _metadata_files, order=11, write=_write, needs_images=True, **WITH_FOLDERS)
def hugging_face(given: Input) -> Iterator[Record]:
    if not (files := _metadata_files(given)):
        raise CapvarError(f"{given.name} has no metadata.jsonl. For bare images: --from images.")
    root = given.path if given.path.is_dir() else given.path.parent
    has_splits = any(split_in(file.parent.relative_to(root)) for file in files)
    for file in files:
        below = file.parent.relative_to(root)
        split = split_in(below) or (below.name if has_splits else None)
        for record in FORMATS[_METADATA[file.name]].read(given.part(file)):
            if isinstance(name := record.get("path"), str):
                check_not_output(file.parent / name)
                record["path"] = (file.parent / name).as_posix()
                if record.get("image") == name:  # two splits can each have a 0001.jpg
                    record["image"] = (below / name).as_posix()
            if split:
                record.setdefault("split", split)
            yield record
    for file in files_below(given.path):
        if not is_image(file) and file.name not in _METADATA and not is_repeat(file):
            report_unread(file, str(file))


def _described(file: Path) -> Record:
    """The fields that `export` or img2dataset wrote beside an image."""
    found = small_object(file)
    with suppress(BadRecordError):
        if {"image_id", "lang"} <= found.keys():
            others = {k: v for k, v in found.items() if k != "image_id" and v != ""}
            return others | {"image": id_in(found, "image_id")}
        if {"key", "url"} <= found.keys():
            return {"image": id_in(found, "key"), "url": found["url"]}
    return {}


def _one_line(text: str) -> str:
    """Some trainers take each line of a sidecar for a caption of its own."""
    return " ".join(filter(None, map(str.strip, without_controls(text).splitlines())))


def _with_text(file: Path, described: Record, given: Input) -> Record:
    is_own = "lang" in described
    lines = text_lines(file, given.settings.encoding or ("utf-8" if is_own else None))
    text = "\n".join(line.rstrip("\r\n") if is_own else line.strip() for line in lines)
    # `export` keeps the line breaks in the JSON file, which holds until the text is edited.
    is_unedited = isinstance(whole := described.get("text"), str) and _one_line(whole) == text
    return described if is_unedited else described | {"text": text}


def _folder_records(files: list[Path], given: Input) -> Iterator[Record]:
    others = {(file.stem, file.suffix.lower()): file for file in files if not is_image(file)}
    unread = {file for file in files if not is_image(file)}
    for image in filter(is_image, files):
        check_not_output(image)
        record = {"image": file_id(image.relative_to(given.path))}
        path = {"path": image.as_posix()}
        name, stem = image.name, image.stem
        found = (others.get((name, end)) or others.get((stem, end)) for end in CAPTION_ENDINGS)
        if not (texts := list(filter(None, found))):
            log.count("images without a text")
            yield Located(record | path, str(image))
            continue
        if described := _described(image.with_suffix(".json")):
            unread.discard(image.with_suffix(".json"))
        for file in texts:
            unread.discard(file)
            # Tagging tools keep tags in one of the two, and sentences in the other.
            source = {"source": file.suffix[1:].lower()} if len(texts) > 1 else {}
            yield Located(record | _with_text(file, described, given) | source | path, str(image))
    for file in sorted(unread):
        report_unread(file, str(file))


def _write_sidecars(data: TrainingSet, out: Path) -> dict[str, str]:
    """Trainers read one text beside each file, so an image is there once for each of its texts."""
    for split in data.texts:
        folder = out / split
        for item in data.items(split):
            if item.is_first:
                item.picture.copy_to(folder)
            else:
                link_or_copy(folder / item.picture.name, folder / (item.key + item.picture.suffix))
            if (text := _one_line(item.row["text"])) == item.row["text"]:
                del item.row["text"]
            (folder / f"{item.key}.txt").write_bytes(text.encode())
            (folder / f"{item.key}.json").write_bytes(dumps(item.row))
    return {}


@reader("images", lambda given: given.path.is_dir(), order=25, takes_folders=True)
@reader("sidecars", order=26, takes_folders=True, write=_write_sidecars, needs_images=True)
def image_folder(given: Input) -> Iterator[Record]:
    if not any(map(is_image, files_below(given.path))):
        raise CapvarError(f"{given.name} holds no images. To import files in it, name them.")
    for _, files in groupby(files_below(given.path), lambda file: file.parent):
        yield from _folder_records(list(files), given)
