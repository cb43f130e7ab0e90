"""COCO's captions, VizWiz's, and models' results in that layout."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from capvar_cli import limits
from capvar_cli.datasets.formats import FORMATS, Format, Glimpse
from capvar_cli.datasets.jsonstream import member_batches, members, place_of
from capvar_cli.datasets.request import Input
from capvar_cli.datasets.training_set import Picture, TrainingSet
from capvar_cli.datasets.values import HUMAN, converted, id_in, other_fields
from capvar_cli.errors import BadRecordError
from capvar_cli.records import log
from capvar_cli.records.diskmap import disk_map
from capvar_cli.records.fields import string_field
from capvar_cli.records.record import Located, Record
from capvar_cli.text.languages import normalise_language, not_english_among

# COCO's ids are numbers, so `export` keeps the records' own beside them.
_OWN_IMAGE, _OWN_ID = "capvar_image", "capvar_id"


def _coco_caption(row: Record) -> Record:
    if "caption" not in row and "category_id" in row:
        raise BadRecordError("this annotation is an object's box. Import a captions_*.json file.")
    image = id_in(row, _OWN_IMAGE if _OWN_IMAGE in row else "image_id")
    others = other_fields(row, "image", "text", "image_id", "caption", _OWN_IMAGE)
    if _OWN_IMAGE in row:
        others["id"] = others.pop(_OWN_ID, None)
    return {"image": image, "text": string_field(row, "caption"), **others}


def _is_no_caption(row: Record) -> bool:
    """VizWiz marks spam, and the sentence that stands for "this photo is too poor to describe"."""
    return bool(row.get("is_rejected") or row.get("is_precanned"))


def _image_key(row: Record, own_name: str) -> str:
    value = row[_OWN_IMAGE] if _OWN_IMAGE in row else row.get(own_name)
    return str(value) if type(value) is int else str(value).strip().removesuffix(".0")


def _annotations(given: Input) -> Iterator[Record]:
    def convert(row: Record, path: str | None) -> Iterator[Record]:
        if _is_no_caption(row):
            log.count("canned or rejected captions left out")
        else:
            yield {"source": HUMAN, "path": path, **_coco_caption(row)}

    settings = given.settings
    source, asked = settings.source or HUMAN, settings.lang and normalise_language(settings.lang)
    language, may_be_plain = asked or "en", not settings.kind
    # The two lists come in either order, so the file is read twice.
    with disk_map() as names:
        for rows, _ in member_batches(given, "images"):
            images = (row for row in rows if "id" in row and "file_name" in row)
            names.update((_image_key(row, "id"), str(row["file_name"])) for row in images)
        for rows, first in member_batches(given, "annotations"):
            ids = [_image_key(row, "image_id") for row in rows]
            paths = names.find(list(set(ids)))
            texts = [text if type(text := row.get("caption")) is str else "" for row in rows]
            foreign = set() if asked else not_english_among(texts)
            for at, (row, image, text) in enumerate(zip(rows, ids, texts, strict=True)):
                own, path = row.get("id"), paths.get(image)
                # Nearly all rows are so plain that the general checks would find nothing.
                if (
                    may_be_plain
                    and len(row) == 3
                    and type(own) is type(row.get("image_id")) is int
                    and 0 < len(text) <= limits.TEXT_CHARACTERS
                    and path
                    and at not in foreign
                ):
                    yield {
                        "image": image,
                        "path": path,
                        "lang": language,
                        "text": text.strip(),
                        "source": source,
                        "id": own,
                    }
                else:
                    place = place_of(given, "annotations", first + at)
                    read = partial(convert, path=path)
                    yield from converted([Located(row, place)], read)


def _exported(given: Input) -> Iterator[Record]:
    for file in sorted(given.path.glob("annotations/captions_*.json")):
        images = given.path / file.stem.removeprefix("captions_")
        for record in _annotations(replace(given, path=file, name=str(file))):
            path = record.get("path")
            record["path"] = (images / path).as_posix() if path and images.is_dir() else None
            yield record


def coco(given: Input) -> Iterator[Record]:
    return _exported(given) if given.path.is_dir() else _annotations(given)


def _write(data: TrainingSet, out: Path) -> dict[str, str]:
    def number(picture: Picture) -> int:
        return int(picture.id) if data.has_integer_ids else picture.number

    def images(split: str) -> Iterator[Record]:
        for picture in (item.picture for item in data.items(split) if item.is_first):
            entry = {"id": number(picture), "file_name": picture.id, _OWN_IMAGE: picture.id}
            if picture.file:
                (out / split).mkdir(exist_ok=True)
                picture.copy_to(out / split)
                entry |= {"file_name": picture.name, "width": picture.width}
                entry |= {"height": picture.height}
            yield entry

    def annotations(split: str) -> Iterator[Record]:
        for picture, _, _, row in log.progress(data.items(split, has_nulls=True), split):
            own = {_OWN_IMAGE: row.pop("image_id"), _OWN_ID: row.pop("id", None)}
            standard = {"id": next(ids), "image_id": number(picture), "caption": row.pop("text")}
            # Without a `source` of its own, even a null one, a caption is read as a person's.
            yield {**standard, "source": None, **row, **own}

    ids = count(1)
    (out / "annotations").mkdir()
    for split in data.texts:
        with (out / "annotations" / f"captions_{split}.json").open("wb") as file:
            file.write(b'{"info":{},"licenses":[],"type":"captions"')
            for key, entries in (("images", images(split)), ("annotations", annotations(split))):
                file.write(f',"{key}":['.encode())
                # In ASCII, since pycocotools opens the file in the system's code page.
                lines = (json.dumps(entry).encode() for entry in entries)
                file.writelines(b",\n" * bool(at) + line for at, line in enumerate(lines))
                file.write(b"]")
            file.write(b"}\n")
    return {}


def coco_results(given: Input) -> Iterator[Record]:
    """The file's name stands for the model."""
    source = given.own_name
    rows = members(given)
    return converted(rows, lambda row: [{"source": source, **_coco_caption(row)}])


def _is_results(glimpse: Glimpse) -> bool:
    if glimpse.signed_format or glimpse.given.settings.mappings:
        return False
    return glimpse.json_keys - {"item.id"} == {"item.image_id", "item.caption"}


_KEYS = [["annotations.item.image_id"], ["images.item.file_name", "images.item.id"]]
FORMATS.add(
    Format(
        "coco",
        coco,
        json_keys=_KEYS,
        order=30,
        is_usually_english=True,
        write=_write,
        finishes_plain_dicts=True,
    )
)
FORMATS.add(Format("coco-results", coco_results, _is_results, order=31, is_usually_english=True))
