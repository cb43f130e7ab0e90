"""Folders of images: bare, with a text file beside each, or with Hugging Face's metadata."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from capvar_cli import limits
from capvar_cli.datasets.delimited import delimited
from capvar_cli.datasets.formats import FORMATS, Format
from capvar_cli.datasets.json_rows import json_rows
from capvar_cli.datasets.parquet import parquet
from capvar_cli.datasets.request import Input
from capvar_cli.datasets.training_set import TrainingSet, without_controls
from capvar_cli.datasets.values import SPLITS, id_in, split_name
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log
from capvar_cli.records.encodings import text_lines
from capvar_cli.records.imagefiles import file_id, files_below, is_image
from capvar_cli.records.jsontext import BadJsonError, dumps, loads
from capvar_cli.records.record import Located, Record

METADATA = {
    "metadata.jsonl": json_rows,
    "metadata.csv": delimited,
    "metadata.parquet": parquet,
}


def metadata_files(path: Path) -> list[Path]:
    return [
        file for file in (files_below(path) if path.is_dir() else [path]) if file.name in METADATA
    ]


def hugging_face(given: Input) -> Iterator[Record]:
    if not (files := metadata_files(given.path)):
        raise CapvarError(
            f"{given.name} has no metadata.jsonl. For bare images, use --from images."
        )
    root = given.path if given.path.is_dir() else given.path.parent
    for file in files:
        below = file.parent.relative_to(root)
        splits = [s for s in map(split_name, below.parts) if s in SPLITS]
        for record in METADATA[file.name](replace(given, path=file, name=str(file))):
            if isinstance(name := record.get("path"), str):
                record["path"] = (file.parent / name).as_posix()
                if record.get("image") == name:  # two splits can each have a 0001.jpg
                    record["image"] = (below / name).as_posix()
            if splits:
                record.setdefault("split", splits[0])
            yield record


def _described(file: Path) -> Record:
    """The fields that img2dataset or `export` wrote beside an image. Other JSON is passed over."""
    with suppress(OSError, BadJsonError), file.open("rb") as opened:
        found = loads(opened.read(limits.LINE_BYTES))
        if isinstance(found, dict) and {"image_id", "lang"} <= found.keys():
            image, others = id_in(found, "image_id"), found.items()
            return {k: v for k, v in others if k != "image_id" and v != ""} | {"image": image}
        if isinstance(found, dict) and {"key", "url"} <= found.keys():
            return {"image": id_in(found, "key"), "url": found["url"]}
    return {}


def _folder_records(folder: Path, names: list[str], given: Input) -> Iterator[Record]:
    texts = {name[:-4]: name for name in names if name.lower().endswith(".txt")}
    unused = set(texts.values())
    for image in filter(is_image, map(folder.joinpath, names)):
        record = {"image": file_id(image.relative_to(given.path))}
        if text_file := texts.get(image.name) or texts.get(image.stem):
            unused.discard(text_file)
            with suppress(BadRecordError):
                record |= _described(image.with_suffix(".json"))
            is_own = "lang" in record
            encoding = given.settings.encoding or ("utf-8" if is_own else None)
            lines = text_lines(folder / text_file, encoding)
            record["text"] = "\n".join(x.rstrip("\r\n") if is_own else x.strip() for x in lines)
        log.count("images without a text", "text" not in record)
        yield Located({**record, "path": image.as_posix()}, str(image))
    if unused:
        log.count("text files without an image", len(unused))
        log.warn(
            f"some text files have no image of their name, as {folder / min(unused)}.",
            kind=f"text files in {given.name}",
        )


def image_folder(given: Input) -> Iterator[Record]:
    if not any(map(is_image, files_below(given.path))):
        raise CapvarError(f"{given.name} holds no images. To import files in it, name them.")
    for folder, files in groupby(files_below(given.path), lambda file: file.parent):
        yield from _folder_records(folder, [file.name for file in files], given)


def _write_hugging_face(data: TrainingSet, out: Path) -> dict[str, str]:
    for split in data.texts:
        (folder := out / split).mkdir()
        with (folder / "metadata.jsonl").open("wb") as metadata:
            for item in log.progress(data.items(split), split):
                if item.is_first:
                    item.picture.copy_to(folder)
                metadata.write(dumps({"file_name": item.picture.name, **item.row}) + b"\n")
    return {split: f"{split}/*" for split in data.texts}


def _write_sidecars(data: TrainingSet, out: Path) -> dict[str, str]:
    """Trainers read one text beside each file, so an image is there once for each of its texts."""
    for split in data.texts:
        (folder := out / split).mkdir()
        for item in log.progress(data.items(split), split):
            picture = item.picture._replace(stem=item.key)
            try:
                (folder / picture.name).hardlink_to(folder / item.picture.name)
            except OSError:  # its first text, or a file system without links
                picture.copy_to(folder)
            text = without_controls(item.row.pop("text"))
            (folder / f"{item.key}.txt").write_bytes(text.encode())
            (folder / f"{item.key}.json").write_bytes(dumps(item.row))
    return {}


FORMATS.add(
    Format(
        "imagefolder",
        hugging_face,
        lambda g: metadata_files(g.path),
        order=11,
        takes_mappings=True,
        takes_folders=True,
        write=_write_hugging_face,
        needs_images=True,
    )
)
FORMATS.add(
    Format(
        "sidecars",
        image_folder,
        order=26,
        takes_folders=True,
        write=_write_sidecars,
        needs_images=True,
    )
)
FORMATS.add(Format("images", image_folder, lambda g: g.path.is_dir(), order=25, takes_folders=True))
