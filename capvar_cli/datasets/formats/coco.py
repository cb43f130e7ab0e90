"""COCO's captions, VizWiz's, and models' results in that layout."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from capvar_cli import limits
from capvar_cli.datasets.formats import Input, Preview, reader
from capvar_cli.datasets.jsonstream import located, member_batches, members
from capvar_cli.datasets.training_set import Picture, TrainingSet
from capvar_cli.datasets.values import HUMAN, converted, id_in, other_fields
from capvar_cli.errors import BadRecordError
from capvar_cli.records import log
from capvar_cli.records.fields import string_field
from capvar_cli.records.record import Record
from capvar_cli.records.spool import disk_map

# COCO's ids are numbers, so `export` keeps the records' own beside them.
_OWN_IMAGE, _OWN_ID = "capvar_image", "capvar_id"
_KEYS = [["annotations.item.image_id"], ["images.item.file_name", "images.item.id"]]


def _coco_caption(row: Record) -> Record:
    if "caption" not in row and "category_id" in row:
        raise BadRecordError("this annotation is an object's box. Import a captions_*.json file.")
    image = id_in(row, _OWN_IMAGE if _OWN_IMAGE in row else "image_id")
    others = other_fields(row, "image", "text", "image_id", "caption", _OWN_IMAGE)
    if _OWN_IMAGE in row:
        others["id"] = others.pop(_OWN_ID, None)
    return {"image": image, "text": string_field(row, "caption"), **others}


def _annotation(row: Record, path: str | None) -> Iterator[Record]:
    # VizWiz marks spam, and the sentence that stands for "this photo is too poor to describe".
    if row.get("is_rejected") or row.get("is_precanned"):
        log.count("canned or rejected captions left out")
    else:
        yield {"source": HUMAN, "path": path, **_coco_caption(row)}


def _image_key(row: Record, own_name: str) -> str:
    value = row[_OWN_IMAGE] if _OWN_IMAGE in row else row.get(own_name)
    return str(value) if type(value) is int else str(value).strip().removesuffix(".0")


def _annotations(given: Input) -> Iterator[Record]:
    settings, source = given.settings, given.settings.source or HUMAN
    # The two lists come in either order, so the file is read twice.
    with disk_map() as names:
        for rows, _ in member_batches(given.source(), "images"):
            images = (
                row for row in rows if type(row) is dict and {"id", "file_name"} <= row.keys()
            )
            names.update((_image_key(row, "id"), str(row["file_name"])) for row in images)
        for rows, first in member_batches(given.source(), "annotations"):
            objects = [row if type(row) is dict else {} for row in rows]
            ids = [_image_key(row, "image_id") for row in objects]
            paths = names.find(list(set(ids)))
            for at, (row, image) in enumerate(zip(objects, ids, strict=True)):
                own, path, text = row.get("id"), paths.get(image), row.get("caption")
                # Nearly all rows are so plain that the general checks would find nothing.
                has_ids = len(row) == 3 and type(own) is type(row.get("image_id")) is int
                is_plain = has_ids and path and not settings.kind
                if is_plain and type(text) is str and len(text) <= limits.TEXT_CHARACTERS:
                    language = settings.lang or given.language.of(text)
                    record = {"image": image, "path": path, "lang": language, "text": text.strip()}
                    record["source"], record["id"] = source, own
                    if not language:
                        del record["lang"]
                    yield record
                else:
                    place = f"{given.name}, annotations item {first + at}"
                    yield from converted(located(rows[at], place), partial(_annotation, path=path))


def _write(data: TrainingSet, out: Path) -> dict[str, str]:
    def number(picture: Picture) -> int:
        return int(picture.id) if data.has_integer_ids else picture.number

    def images(split: str) -> Iterator[Record]:
        for picture in (item.picture for item in data.items(split) if item.is_first):
            entry = {"id": number(picture), "file_name": picture.id, _OWN_IMAGE: picture.id}
            if picture.file:
                picture.copy_to(out / split)
                entry.update(file_name=picture.name, width=picture.width, height=picture.height)
            yield entry

    def annotations(split: str) -> Iterator[Record]:
        for picture, _, _, row in data.items(split, has_nulls=True):
            own = {_OWN_IMAGE: row.pop("image_id"), _OWN_ID: row.pop("id", None)}
            standard = {"id": next(ids), "image_id": number(picture), "caption": row.pop("text")}
            # Without a `source` of its own, even a null one, a caption is read as a person's.
            yield {**standard, "source": None, **row, **own}

    ids = count(1)
    (out / "annotations").mkdir()
    for split in data.texts:
        # In ASCII, since pycocotools opens the file in the system's code page.
        with (out / f"annotations/captions_{split}.json").open("w", encoding="ascii") as file:
            file.write('{"info":{},"licenses":[],"type":"captions"')
            for key, entries in (("images", images(split)), ("annotations", annotations(split))):
                file.write(f',"{key}":[{json.dumps(next(entries))}')
                file.writelines(f",\n{json.dumps(entry)}" for entry in entries)
                file.write("]")
            file.write("}\n")
    return {}


@reader(
    "coco",
    json_keys=_KEYS,
    order=30,
    is_usually_english=True,
    write=_write,
    finishes_plain_dicts=True,
)
def coco(given: Input) -> Iterator[Record]:
    if not given.path.is_dir():
        yield from _annotations(given)
    for file in sorted(given.path.glob("annotations/captions_*.json")):  # as `export` wrote them
        images = given.path / file.stem.removeprefix("captions_")
        for record in _annotations(given.part(file)):
            path = record.get("path")
            record["path"] = (images / path).as_posix() if path and images.is_dir() else None
            yield record


def _is_results(preview: Preview) -> bool:
    has_keys = preview.json.keys - {"item.id"} == {"item.image_id", "item.caption"}
    return has_keys and not preview.given.settings.mappings


@reader("coco-results", _is_results, order=31, is_usually_english=True)
def coco_results(given: Input) -> Iterator[Record]:
    source = given.own_name
    return converted(
        members(given.source()), lambda row: [{"source": source, **_coco_caption(row)}]
    )
