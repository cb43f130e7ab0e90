"""Published datasets and evaluation tools' results, which their keys or columns give away."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from capvar_cli.datasets.formats import FORMATS, Format, Input, Preview, candidate_formats, reader
from capvar_cli.datasets.jsonstream import members
from capvar_cli.datasets.questions import as_statement
from capvar_cli.datasets.values import (
    HUMAN,
    Convert,
    as_list,
    converted,
    id_in,
    other_fields,
    plain,
    small_object,
    split_name,
    texts_in,
)
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log
from capvar_cli.records.fields import string_field
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.sheets import column_name
from capvar_cli.text.languages import normalise_language
from capvar_cli.text.treebank import untokenised

# The sample of Concadia that people rated also has the texts of the paper's own model.
GENERATED = "concadia-model"
_GENERATED_FIELDS = {"description": "generated_descr", "caption": "generated_capt"}
# Two of ImageInWords' three are people, who have to stay apart to be compared.
_IIW_WRITERS = {"iiw": "IIW", "docci": "DOCCI", "iiw_p5b": "IIW-P5B"}
_LMMS_IDS = ("image_id", "img_id", "file_name", "filename", "image_name", "image_path", "file_id")


def _add_list(name: str, convert: Convert, key: str, signs: list[str], **fields: Any) -> None:
    """A JSON document's list under `key`, whose members have one of the keys in `signs`."""

    def read(given: Input) -> Iterator[Record]:
        return converted(members(given.source(), key), convert)

    keys = [[f"{key}.item.{sign}".lstrip(".")] for sign in signs]
    FORMATS.add(Format(name, read, json_keys=keys, order=30, **fields))


def add_table(
    name: str,
    converter: Callable[[Input], Convert],
    columns: Sequence[Sequence[str]],
    key: str = "",
) -> None:
    """Rows in any kind of table, or in a JSON document's list under `key`."""

    def read_rows(rows: Iterable[Record], given: Input) -> Iterator[Record]:
        named = (Located({column_name(k): v for k, v in row.items()}, where(row)) for row in rows)
        return converted(named, converter(given))

    def read(given: Input) -> Iterable[Record]:
        if key and Preview(given).json.format == name:
            return read_rows(members(given.source(), key), given)
        # --from names the layout, and the kind of table is still to be recognised.
        for table in candidate_formats(
            replace(given, settings=replace(given.settings, format=None))
        ):
            if FORMATS[table].takes_mappings:
                return FORMATS[table].read(given)
        raise CapvarError(f"{given.name} is no table, as {name} is. Check --from.")

    keys = [[f"{key}.item.{columns[0][-1]}"]] if key else []
    FORMATS.add(Format(name, read, json_keys=keys, order=30, columns=columns, read_rows=read_rows))


def objects_in(row: Record, name: str) -> list[Record]:
    value = row.get(name)
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise BadRecordError(
            f"`{name}` is not a list of objects (the fields are: {', '.join(row)}). "
            "Check the format, which --from names."
        )
    return value


def _raw_or_tokens(sentence: Record) -> str:
    if "raw" not in sentence and isinstance(sentence.get("tokens"), list):
        return " ".join(map(str, sentence["tokens"]))
    return string_field(sentence, "raw")


def _karpathy(row: Record) -> Iterator[Record]:
    name = string_field(row, "filename")
    for sentence in objects_in(row, "sentences"):
        yield {
            # COCO's own id joins these to annotations and results.
            "image": id_in(row, "cocoid") if "cocoid" in row else name,
            "path": f"{row['filepath']}/{name}" if row.get("filepath") else name,
            "text": _raw_or_tokens(sentence),
            "source": HUMAN,
            "split": split_name(row.get("split")),
        }


def _concadia(row: Record) -> Iterator[Record]:
    def text(name: str) -> str:
        return _raw_or_tokens(row[name]) if type(row.get(name)) is dict else string_field(row, name)

    name = string_field(row, "filename")
    shared = {
        "source": HUMAN,
        "context": text("context").strip() if row.get("context") else None,
        "split": split_name(row.get("split")),
        "article": plain(row.get("article_id")),
        "pair": f"{row.get('article_id', '')}/{name}",
        "url": plain(row.get("orig_filename")),
    }
    used = ("filename", "orig_filename", "article_id", "context", *_GENERATED_FIELDS)
    for kind in _GENERATED_FIELDS:
        yield other_fields(row, *used) | {"image": name, "kind": kind, "text": text(kind)} | shared
    for kind, field in _GENERATED_FIELDS.items():
        if row.get(field) and (written := untokenised(text(field))):
            log.warn(
                f"Concadia also has a model's texts, with the `source` {GENERATED}. To keep them "
                "apart from people's in a figure, add `source` to --by."
            )
            standard = {"image": name, "kind": kind, "text": written, "source": GENERATED}
            yield other_fields(row, *used, *_GENERATED_FIELDS.values()) | shared | standard


def _genome_image(row: Record) -> str:
    return id_in(row, "image_id" if "image_id" in row else "id")


def _genome_objects(row: Record) -> Iterator[Record]:
    def distinct(field: str) -> list[str]:
        values = (as_list(thing.get(field) or []) for thing in objects_in(row, "objects"))
        return list(dict.fromkeys(str(name).strip() for names in values for name in names))

    yield {
        "image": _genome_image(row),
        "objects": distinct("names"),
        "synsets": distinct("synsets"),
    }


def _genome_regions(row: Record) -> Iterator[Record]:
    for region in objects_in(row, "regions"):
        standard = {"image": _genome_image(row), "text": string_field(region, "phrase")}
        yield other_fields(region, "phrase", "image_id") | standard | {"source": HUMAN}


def _starts_without_objects(preview: Preview) -> bool:
    return preview.json.keys - {"item.image_url"} == {"item.objects", "item.image_id"}


def _is_crossmodal(preview: Preview) -> bool:
    """ImageInWords has `image/key` too."""
    keys = preview.json.keys
    return "image/key" in keys and any(key.endswith(".caption") for key in keys)


@reader("xm3600", _is_crossmodal, order=30)
def crossmodal(given: Input) -> Iterator[Record]:
    def convert(row: Record) -> Iterator[Record]:
        image, locale = id_in(row, "image/key"), row.get("image/locale")
        shared = {"image": image, "path": f"{image}.jpg", "source": HUMAN, "locale": locale}
        for key, value in row.items():
            if isinstance(value, dict) and "caption" in value:
                for text in texts_in(value["caption"], "caption"):
                    yield {**shared, "lang": normalise_language(key), "text": text}

    return converted(RecordReader([given.source()]), convert)


def _image_in_words(row: Record) -> Iterator[Record]:
    image = id_in(row, "image/key" if "image/key" in row else "image")
    shared = {"image": image, "path": row.get("path"), "lang": "en"}
    for column, source in _IIW_WRITERS.items():
        if row.get(column):
            yield {**shared, "text": string_field(row, column), "source": source}


def _docci(row: Record) -> Iterator[Record]:
    yield other_fields(row, "example_id", "image_file", "description") | {
        "image": id_in(row, "example_id"),
        "path": row.get("path") or row.get("image_file"),
        "lang": "en",
        "text": string_field(row, "description"),
        "source": HUMAN,
        "split": split_name(row.get("split") or None),
    }


def _textcaps(row: Record) -> Iterator[Record]:
    # Each caption has a row, so `reference_strs` only repeats those of the image's other rows.
    image, texts = id_in(row, "image_id"), row.get("caption_str") or []
    if not texts:
        log.count("images without a text")
    for text in texts_in(texts, "caption_str"):
        yield {
            "image": image,
            "path": row.get("path") or f"{image}.jpg",
            "lang": "en",
            "text": text,
            "source": HUMAN,
            "split": split_name(plain(row.get("set_name")) or None),
            "id": None if isinstance(texts, list) else plain(row.get("caption_id")),
            "url": plain(row.get("flickr_original_url")),
        }


def _capeval(row: Record) -> Iterator[Record]:
    """Its files are joined by `img_path`, which is also the `image_id` of a submission."""
    record = {"image": id_in(row, "img_path"), "path": row["img_path"]}
    if "gt_caption" in row:
        record |= {"lang": "en", "text": string_field(row, "gt_caption"), "source": "CAPEval"}
    if lists := [name for name in row if name.endswith("_checklist") and row[name]]:
        items = (item for name in lists for item in objects_in(row, name))
        statements = [as_statement(string_field(item, "Question")) for item in items]
        log.count("questions left out, which no rule rewords", statements.count(None))
        record["facts"] = list(dict.fromkeys(filter(None, statements)))
        log.count("facts", len(record["facts"]))
    yield record


def _lmms_image(row: Record, task: str) -> str:
    """Newer logs lack `doc`. Caption tasks put the image's id into each metric's entry."""
    holders = (row[key] for key in sorted(row, key=lambda key: key == "doc"))
    for holder in (holder for holder in holders if isinstance(holder, dict)):
        if names := [name for name in _LMMS_IDS if isinstance(holder.get(name), str | int)]:
            return id_in(holder, names[0])
    media = row.get("input_media")
    if isinstance(media, list) and len(media) == 1 and isinstance(media[0], str):
        return media[0]
    return f"{task}/{id_in(row, 'doc_id')}".removeprefix("/")


def _answers(value: Any) -> list[Any]:
    return [a for inner in value for a in _answers(inner)] if isinstance(value, list) else [value]


def _lmms_eval(given: Input) -> Convert:
    """A run's results name the model, and so does their folder, with `__` for the slash."""
    date, _, task = given.plain_name.stem.partition("_samples_")
    folder = Path(given.name).absolute().parent
    source = small_object(folder / f"{date}_results.json").get("model_name")
    if not isinstance(source, str):
        source = folder.name.replace("__", "/", 1) if "__" in folder.name.strip("_") else None
    shared = {"source": source or given.own_name, "task": task or None}

    def convert(row: Record) -> Iterator[Record]:
        image, number = _lmms_image(row, task), plain(row.get("doc_id"))
        for text in texts_in(_answers(plain(row.get("filtered_resps"))), "filtered_resps"):
            yield {"image": image, "text": text, **shared, "doc_id": number}

    return convert


def _vlmevalkit(given: Input) -> Convert:
    """It writes MODEL/MODEL_DATASET.xlsx, also in a subfolder for each run."""
    stem, folders = given.plain_name.stem, Path(given.name).absolute().parents[:2]
    models = (folder.name for folder in folders if stem.startswith(f"{folder.name}_"))
    source = next(models, given.own_name.removesuffix("_COCO_VAL"))

    def convert(row: Record) -> Iterator[Record]:
        text = string_field(row, "prediction")
        if text.startswith("Failed to obtain answer"):
            raise BadRecordError("VLMEvalKit got no answer here. Run it again for this row.")
        # In VLMEvalKit's own tables, `image` is the picture itself, in base64.
        names = ("image", "image_id", "image_path")
        name = next((n for n in names if 0 < len(str(row.get(n) or "")) < 300), "index")
        others = other_fields(row, name, "image", "image_path", "prediction")
        yield {
            **{field: value for field, value in others.items() if value != ""},
            "image": id_in(row, name),
            "path": row.get("image_path") or None,
            "text": text,
            "source": source,
        }

    return convert


_add_list("karpathy", _karpathy, "images", ["sentences"], is_usually_english=True)
_add_list(
    "concadia", _concadia, "images", ["description.raw", "caption.raw"], is_usually_english=True
)
_add_list("vg-regions", _genome_regions, "", ["regions"], is_usually_english=True)
_OBJECT_KEYS = ["objects.item.names", "objects.item.object_id"]
_add_list("vg-objects", _genome_objects, "", _OBJECT_KEYS, recognises=_starts_without_objects)
_IIW_COLUMNS = [[image, text] for image in ("image/key", "image") for text in ("iiw", "iiw_p5b")]
add_table("imageinwords", lambda _: _image_in_words, _IIW_COLUMNS)
_DOCCI_COLUMNS = [["example_id", "description", image] for image in ("image_file", "image")]
add_table("docci", lambda _: _docci, _DOCCI_COLUMNS)
add_table("textcaps", lambda _: _textcaps, [["image_id", "caption_str"]], "data")
_CAPEVAL_COLUMNS = [["img_path", name] for name in ("gt_caption", "instance_checklist")]
add_table("capeval", lambda _: _capeval, _CAPEVAL_COLUMNS)
add_table("lmms-eval", _lmms_eval, [["doc_id", "filtered_resps"]], "logs")
add_table("vlmevalkit", _vlmevalkit, [["index", "prediction"]])
