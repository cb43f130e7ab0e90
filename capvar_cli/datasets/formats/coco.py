"""COCO's captions, VizWiz's, and models' results in that layout."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from capvar_cli.datasets.formats import ENGLISH_JSON, Input, reader
from capvar_cli.datasets.training_set import TrainingSet
from capvar_cli.datasets.values import HUMAN, converted, id_in, other_fields
from capvar_cli.errors import BadRecordError
from capvar_cli.limits import TEXT_CHARACTERS
from capvar_cli.records import fields, log, spool
from capvar_cli.records.record import Record

# COCO's ids are numbers: the records' own if all are. `export` keeps those beside them.
_OWN_IMAGE, _OWN_ID = "capvar_image", "capvar_id"
_KEYS = [["annotations.item.image_id"], ["images.item.file_name", "images.item.id"]]
_NAMED = {"id", "file_name"}


def _caption(row: Record, **defaults: str | None) -> Iterator[Record]:
    # VizWiz marks spam, and the sentence that stands for "this photo is too poor to describe".
    if row.get("is_rejected") or row.get("is_precanned"):
        log.count("canned or rejected captions left out")
        return
    if "caption" not in row and "category_id" in row:
        raise BadRecordError("this annotation is an object's box. Import a captions_*.json file.")
    image = id_in(row, _OWN_IMAGE if _OWN_IMAGE in row else "image_id")
    others = other_fields(row, "image", "text", "image_id", "caption", _OWN_IMAGE)
    if _OWN_IMAGE in row:
        others["id"] = others.pop(_OWN_ID, None)
    yield {**defaults, "image": image, "text": fields.string_field(row, "caption"), **others}


def _image_key(row: Record, own_name: str) -> str:
    value = row[_OWN_IMAGE] if _OWN_IMAGE in row else row.get(own_name)
    return str(value) if type(value) is int else str(value).strip().removesuffix(".0")


def _is_plain(row: Record) -> bool:
    """Nearly all rows are so plain that the general checks would find nothing."""
    has_ids = len(row) == 3 and type(row.get("id")) is type(row.get("image_id")) is int
    return has_ids and type(text := row.get("caption")) is str and len(text) <= TEXT_CHARACTERS


def _annotations(given: Input) -> Iterator[Record]:
    settings = given.settings
    source = given.settings.source or HUMAN
    number = 0
    # The two lists come in either order, so the file is read twice.
    with spool.disk_map() as names:
        for rows in given.member_batches("images"):
            images = (row for row in rows if type(row) is dict and row.keys() >= _NAMED)
            names.update((_image_key(row, "id"), str(row["file_name"])) for row in images)
        for rows in given.member_batches("annotations"):
            ids = [_image_key(row, "image_id") if type(row) is dict else "" for row in rows]
            paths = names.find(list(set(ids)))
            for row, image in zip(rows, ids, strict=True):
                number, path = number + 1, paths.get(image)
                if not (image and path and _is_plain(row)) or settings.kind:
                    convert = partial(_caption, source=HUMAN, path=path)
                    yield from converted(given.located(row, "annotations", number), convert)
                    continue
                language = settings.lang or given.language.of(row["caption"])
                record = {"image": image, "path": path, "lang": language}
                record["text"] = row["caption"].strip()
                record["source"] = source
                record["id"] = row["id"]
                if not language:
                    del record["lang"]
                yield record


def _write(data: TrainingSet, out: Path) -> dict[str, str]:
    def images(split: str) -> Iterator[Record]:
        for picture in (item.picture for item in data.items(split) if item.is_first):
            number = int(picture.id) if data.has_integer_ids else picture.number
            entry = {"id": number, "file_name": picture.id, _OWN_IMAGE: picture.id}
            if picture.file:
                picture.copy_to(out / split)
                entry.update(file_name=picture.name, width=picture.width, height=picture.height)
            yield entry

    def annotations(split: str) -> Iterator[Record]:
        for picture, _, _, row in data.items(split, has_nulls=True):
            number = int(picture.id) if data.has_integer_ids else picture.number
            own = {_OWN_IMAGE: row.pop("image_id"), _OWN_ID: row.pop("id", None)}
            standard = {"id": next(ids), "image_id": number, "caption": row.pop("text")}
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


@reader("coco", json_keys=_KEYS, write=_write, finishes_plain_dicts=True, **ENGLISH_JSON)
def coco(given: Input) -> Iterator[Record]:
    if not given.path.is_dir():
        yield from _annotations(given)
    for file in sorted(given.path.glob("annotations/captions_*.json")):  # as `export` wrote them
        images = given.path / file.stem.removeprefix("captions_")
        for record in _annotations(given.part(file)):
            path = record.get("path")
            record["path"] = (images / path).as_posix() if path and images.is_dir() else None
            yield record


def _is_results(given: Input) -> bool:
    has_keys = given.keys - {"item.id"} == {"item.image_id", "item.caption"}
    return has_keys and not given.settings.mappings


@reader("coco-results", _is_results, order=31, is_usually_english=True)
def coco_results(given: Input) -> Iterator[Record]:
    return converted(given.members(), partial(_caption, source=given.own_name))
