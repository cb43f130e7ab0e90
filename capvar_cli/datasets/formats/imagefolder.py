"""Folders of images: bare, with a text file beside each, or with Hugging Face's metadata."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from capvar_cli.datasets.formats import FORMATS, Input, reader
from capvar_cli.datasets.training_set import TrainingSet, without_controls
from capvar_cli.datasets.values import SPLITS, id_in, small_object, split_name
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log
from capvar_cli.records.encodings import text_lines
from capvar_cli.records.imagefiles import file_id, files_below, is_image
from capvar_cli.records.jsontext import dumps
from capvar_cli.records.record import Located, Record
from capvar_cli.records.sources import check_not_output

_METADATA = {"metadata.jsonl": "json", "metadata.csv": "csv", "metadata.parquet": "parquet"}


def _metadata_files(path: Path) -> list[Path]:
    files = files_below(path) if path.is_dir() else [path]
    return [file for file in files if file.name in _METADATA]


def _write_hugging_face(data: TrainingSet, out: Path) -> dict[str, str]:
    for split in data.texts:
        (folder := out / split).mkdir()
        with (folder / "metadata.jsonl").open("wb") as metadata:
            for item in data.items(split):
                if item.is_first:
                    item.picture.copy_to(folder)
                metadata.write(dumps({"file_name": item.picture.name, **item.row}) + b"\n")
    return {split: f"{split}/*" for split in data.texts}


@reader(
    "imagefolder",
    lambda preview: _metadata_files(preview.path),
    order=11,
    takes_mappings=True,
    takes_folders=True,
    write=_write_hugging_face,
    needs_images=True,
)
def hugging_face(given: Input) -> Iterator[Record]:
    if not (files := _metadata_files(given.path)):
        raise CapvarError(
            f"{given.name} has no metadata.jsonl. For bare images, use --from images."
        )
    root = given.path if given.path.is_dir() else given.path.parent
    for file in files:
        below = file.parent.relative_to(root)
        splits = [s for s in map(split_name, below.parts) if s in SPLITS]
        for record in FORMATS[_METADATA[file.name]].read(given.part(file)):
            if isinstance(name := record.get("path"), str):
                check_not_output(file.parent / name)
                record["path"] = (file.parent / name).as_posix()
                if record.get("image") == name:  # two splits can each have a 0001.jpg
                    record["image"] = (below / name).as_posix()
            if splits:
                record.setdefault("split", splits[0])
            yield record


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


def _folder_records(folder: Path, names: list[str], given: Input) -> Iterator[Record]:
    texts = {name[:-4]: name for name in names if name.lower().endswith(".txt")}
    unused = set(texts.values())
    for image in filter(is_image, map(folder.joinpath, names)):
        check_not_output(image)
        record = {"image": file_id(image.relative_to(given.path))}
        if text_file := texts.get(image.name) or texts.get(image.stem):
            unused.discard(text_file)
            record |= _described(image.with_suffix(".json"))
            is_own = "lang" in record
            encoding = given.settings.encoding or ("utf-8" if is_own else None)
            lines = text_lines(folder / text_file, encoding)
            record["text"] = "\n".join(x.rstrip("\r\n") if is_own else x.strip() for x in lines)
        else:
            log.count("images without a text")
        yield Located({**record, "path": image.as_posix()}, str(image))
    if unused:
        log.count("text files without an image", len(unused))
        message = f"some text files have no image of their name, as {folder / min(unused)}."
        log.warn(message, kind=f"text files in {given.name}")


def _write_sidecars(data: TrainingSet, out: Path) -> dict[str, str]:
    """Trainers read one text beside each file, so an image is there once for each of its texts."""
    for split in data.texts:
        folder = out / split
        for item in data.items(split):
            picture = item.picture._replace(stem=item.key)
            try:
                (folder / picture.name).hardlink_to(folder / item.picture.name)
            except OSError:  # its first text, or a file system without links
                picture.copy_to(folder)
            text = without_controls(item.row.pop("text"))
            (folder / f"{item.key}.txt").write_bytes(text.encode())
            (folder / f"{item.key}.json").write_bytes(dumps(item.row))
    return {}


@reader("images", lambda preview: preview.path.is_dir(), order=25, takes_folders=True)
@reader("sidecars", order=26, takes_folders=True, write=_write_sidecars, needs_images=True)
def image_folder(given: Input) -> Iterator[Record]:
    if not any(map(is_image, files_below(given.path))):
        raise CapvarError(f"{given.name} holds no images. To import files in it, name them.")
    for folder, files in groupby(files_below(given.path), lambda file: file.parent):
        yield from _folder_records(folder, [file.name for file in files], given)
