"""Datasets, conversations and other tools' results, which their keys or columns give away."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from capvar_cli.datasets import values
from capvar_cli.datasets.columns import PATHS
from capvar_cli.datasets.formats import ENGLISH_JSON, FORMATS, Input, reader
from capvar_cli.datasets.questions import as_statement
from capvar_cli.datasets.values import HUMAN, as_list, converted, id_in, other_fields, plain
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log
from capvar_cli.records.fields import string_field
from capvar_cli.records.files import is_image
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.sheets import column_name
from capvar_cli.text.languages import normalise_language
from capvar_cli.text.plain import after_reasoning
from capvar_cli.text.treebank import untokenised

# The sample of Concadia that people rated also has the texts of the paper's own model.
GENERATED = "concadia-model"
_GENERATED_FIELDS = {"description": "generated_descr", "caption": "generated_capt"}
# Two of ImageInWords' three are people, who have to stay apart to be compared.
_IIW_WRITERS = {"iiw": "IIW", "docci": "DOCCI", "iiw_p5b": "IIW-P5B"}
_LMMS_IDS = ("image_id", "img_id", "file_name", "filename", "image_name", "image_path", "file_id")
_TURNS = ("conversations", "messages")
_ALPACA = ("instruction", "input", "output")
_IMAGES = ("images", "image", "image_url", *PATHS.split())
_IMAGE_TAG = re.compile(r"<image>|<img>([^<>]*)</img>")

Converter = Callable[[Input], values.Convert]


def _add_list(name: str, convert: values.Convert, key: str, *signs: str, **more: Any) -> None:
    """A JSON document's list under `key`, whose members have one of the keys in `signs`."""
    keys = [[f"{key}.item.{sign}".lstrip(".")] for sign in signs]
    add = reader(name, json_keys=keys, **ENGLISH_JSON, **more)
    add(lambda given: converted(given.members(key), convert))


def _add_table(name: str, converter: Converter, *signs: str, key: str = "") -> None:
    """Rows with the columns of a sign, in any table or in a JSON document's list under `key`."""
    columns = [sign.split() for sign in signs]
    keys = [[f"{key}.item.{columns[0][-1]}"]] if key else []

    def read_rows(rows: Iterable[Record], given: Input) -> Iterator[Record]:
        named = (Located({column_name(k): v for k, v in row.items()}, where(row)) for row in rows)
        return converted(named, converter(given))

    def read(given: Input) -> Iterable[Record]:
        if key and given.keys.issuperset(keys[0]):
            return read_rows(given.members(key), given)
        # --from names the layout, and the kind of table is still to be recognised.
        unnamed = replace(given, settings=given.settings._replace(format=None))
        for table in unnamed.candidate_formats():
            if FORMATS[table].takes_mappings:
                return FORMATS[table].read(given)
        raise CapvarError(f"{given.name} is no table, as {name} is. Check --from.")

    reader(name, json_keys=keys, order=30, columns=columns, read_rows=read_rows)(read)


def _objects_in(row: Record, name: str) -> list[Record]:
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
    for sentence in _objects_in(row, "sentences"):
        yield {
            # COCO's own id joins these to annotations and results.
            "image": id_in(row, "cocoid") if "cocoid" in row else name,
            "path": f"{row['filepath']}/{name}" if row.get("filepath") else name,
            "text": _raw_or_tokens(sentence),
            "source": HUMAN,
            "split": values.split_name(row.get("split")),
        }


def _concadia(row: Record) -> Iterator[Record]:
    def text(name: str) -> str:
        return _raw_or_tokens(row[name]) if type(row.get(name)) is dict else string_field(row, name)

    name = string_field(row, "filename")
    shared = {
        "source": HUMAN,
        "context": text("context").strip() if row.get("context") else None,
        "split": values.split_name(row.get("split")),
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


def _genome_objects(row: Record) -> Iterator[Record]:
    def distinct(field: str) -> list[str]:
        lists = (as_list(thing.get(field) or []) for thing in _objects_in(row, "objects"))
        return list(dict.fromkeys(str(name).strip() for names in lists for name in names))

    image = id_in(row, "image_id" if "image_id" in row else "id")
    objects = distinct("names")
    synsets = distinct("synsets")
    yield {"image": image, "objects": objects, "synsets": synsets}


def _genome_regions(row: Record) -> Iterator[Record]:
    for region in _objects_in(row, "regions"):
        image = id_in(row, "image_id" if "image_id" in row else "id")
        standard = {"image": image, "text": string_field(region, "phrase"), "source": HUMAN}
        yield other_fields(region, "phrase", "image_id") | standard


def _starts_without_objects(given: Input) -> bool:
    return given.keys - {"item.image_url"} == {"item.objects", "item.image_id"}


def _is_crossmodal(given: Input) -> bool:
    """ImageInWords has `image/key` too."""
    keys = given.keys
    return "image/key" in keys and any(key.endswith(".caption") for key in keys)


@reader("xm3600", _is_crossmodal, order=30)
def crossmodal(given: Input) -> Iterator[Record]:
    def convert(row: Record) -> Iterator[Record]:
        image = id_in(row, "image/key")
        locale = row.get("image/locale")
        shared = {"image": image, "path": f"{image}.jpg", "source": HUMAN, "locale": locale}
        for key, value in row.items():
            if isinstance(value, dict) and "caption" in value:
                for text in values.texts_in(value["caption"], "caption"):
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
        "split": values.split_name(row.get("split") or None),
    }


def _textcaps(row: Record) -> Iterator[Record]:
    # Each caption has a row, so `reference_strs` only repeats those of the image's other rows.
    image = id_in(row, "image_id")
    texts = row.get("caption_str") or []
    if not texts:
        log.count("images without a text")
    for text in values.texts_in(texts, "caption_str"):
        yield {
            "image": image,
            "path": row.get("path") or f"{image}.jpg",
            "lang": "en",
            "text": text,
            "source": HUMAN,
            "split": values.split_name(plain(row.get("set_name")) or None),
            "id": None if isinstance(texts, list) else plain(row.get("caption_id")),
            "url": plain(row.get("flickr_original_url")),
        }


def _capeval(row: Record) -> Iterator[Record]:
    """Its files are joined by `img_path`, which is also the `image_id` of a submission."""
    record = {"image": id_in(row, "img_path"), "path": row["img_path"]}
    if "gt_caption" in row:
        record |= {"lang": "en", "text": string_field(row, "gt_caption"), "source": "CAPEval"}
    if lists := [name for name in row if name.endswith("_checklist") and row[name]]:
        items = (item for name in lists for item in _objects_in(row, name))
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


def _lmms_eval(given: Input) -> values.Convert:
    """A run's results name the model, and so does their folder, with `__` for the slash."""
    date, _, task = given.plain_name.stem.partition("_samples_")
    folder = Path(given.name).absolute().parent
    source = values.small_object(folder / f"{date}_results.json").get("model_name")
    if not isinstance(source, str):
        source = folder.name.replace("__", "/", 1) if "__" in folder.name.strip("_") else None
    shared = {"source": source or given.own_name, "task": task or None}

    def convert(row: Record) -> Iterator[Record]:
        image = _lmms_image(row, task)
        number = plain(row.get("doc_id"))
        for text in values.texts_in(_answers(plain(row.get("filtered_resps"))), "filtered_resps"):
            yield {"image": image, "text": text, **shared, "doc_id": number}

    return convert


def _vlmevalkit(given: Input) -> values.Convert:
    """It writes MODEL/MODEL_DATASET.xlsx, also in a subfolder for each run."""
    stem = given.plain_name.stem
    folders = Path(given.name).absolute().parents[:2]
    models = (folder.name for folder in folders if stem.startswith(f"{folder.name}_"))
    source = next(models, given.own_name.removesuffix("_COCO_VAL"))

    def convert(row: Record) -> Iterator[Record]:
        text = string_field(row, "prediction")
        if text.startswith("Failed to obtain answer"):
            raise BadRecordError("VLMEvalKit got no answer here. Run it again for this row.")
        # In VLMEvalKit's own tables, `image` is the picture itself, in base64.
        for name in ("image", "image_id", "image_path", "index"):
            if 0 < len(str(row.get(name) or "")) < 300:
                break
        others = other_fields(row, name, "image", "image_path", "prediction")
        yield {
            **{field: value for field, value in others.items() if value != ""},
            "image": id_in(row, name),
            "path": row.get("image_path") or None,
            "text": text,
            "source": source,
        }

    return convert


class _Turn(NamedTuple):
    is_answer: bool
    text: str
    images: list[Any]  # None for each that it shows without naming it


def _turn(message: Record) -> _Turn:
    """Its content is a string with tags for the images, or a list of parts."""
    name = "value" if "value" in message else "content"
    is_list = isinstance(message.get(name), list)
    parts = _objects_in(message, name) if is_list else [{"text": message.get(name)}]
    text = "\n".join(string_field(part, "text") for part in parts if part.get("text"))
    is_answer = str(message.get("from") or message.get("role")).lower() in ("gpt", "assistant")
    shown = [part for part in parts if "image" in str(part.get("type"))]
    images = [part.get("image_url") or part.get("image") or part.get("url") for part in shown]
    images += [tagged or None for tagged in _IMAGE_TAG.findall(text)]
    return _Turn(is_answer, _IMAGE_TAG.sub("", text).strip(), [] if is_answer else images)


def _leave_out(row: Record, what: str, cause: str = "") -> None:
    log.count(f"{what} left out")
    log.warn(f"{what} are left out, as in {where(row)}{cause}.", kind=what)


def _image_fields(image: Any, given: Input) -> Record:
    named = image.get("url") or image.get("path") if isinstance(image, dict) else image
    name = id_in({"image": named}, "image")
    if not name.startswith("data:"):
        is_file = is_image(PurePosixPath(name)) and "://" not in name
        return {"image": name, "path": name if is_file else None}
    try:
        content = base64.b64decode(name.partition(",")[2])
    except ValueError:
        raise BadRecordError("the image's data is not base64. Export it again.") from None
    name = given.embedded.id_for(None, content)
    return {"image": name, "path": given.embedded.extract(name, content)}


def _conversation(given: Input, row: Record) -> Iterator[Record]:
    """The first answer after the image is shown. Later ones lean on what was said before."""
    if column := next((name for name in _TURNS if name in row), None):
        turns = list(map(_turn, _objects_in(row, column)))
    else:
        question = " ".join(str(row.get(name) or "") for name in _ALPACA[:2])
        turns = [_turn({"value": question}), _turn({"from": "gpt", "value": row.get("output")})]
    shown = [image for turn in turns for image in turn.images]
    images = next((as_list(row[name]) for name in _IMAGES if row.get(name)), shown)
    start = next((at for at, turn in enumerate(turns) if turn.images), 0)
    answers = [at for at in range(start, len(turns)) if turns[at].is_answer and turns[at].text]
    if len(images) > 1 or len(shown) > 1:
        _leave_out(row, "conversations about several images")
    elif not images or not answers:
        _leave_out(row, "conversations without an image or an answer")
    else:
        log.count("later answers left out", len(answers) - 1)
        record = _image_fields(images[0], given)
        first = answers[0]
        record["text"] = after_reasoning(turns[first].text)
        record["question"] = turns[max(first - 1, 0)].text
        record["row_id"] = row.get("id")
        yield record | other_fields(row, "id", *_TURNS, *_ALPACA, *_IMAGES)


def _choices(body: Record) -> list[tuple[Record, Any]]:
    """Each answer's message and why it ended, from chat completions or the Responses API."""
    if "output" in body:
        messages = [item for item in _objects_in(body, "output") if item.get("type") == "message"]
        ending = _object(body, "incomplete_details").get("reason")
        return [(message, ending) for message in messages[-1:]]
    return [
        (_object(choice, "message") or {"content": choice.get("text")}, choice.get("finish_reason"))
        for choice in _objects_in(body, "choices")
    ]


def _object(row: Record, name: str) -> Record:
    return value if isinstance(value := row.get(name), dict) else {}


def _batch_result(row: Record) -> Iterator[Record]:
    response = _object(row, "response")
    body = _object(response, "body")
    error = row.get("error") or body.get("error")
    status = response.get("status_code", 200)
    if error or str(status) != "200":
        cause = error.get("message") if isinstance(error, dict) else error
        _leave_out(row, "failed requests", f" ({str(cause or status)[:200]})")
        return
    for message, ending in _choices(body) or [({}, None)]:
        text = after_reasoning(_turn(message).text)
        if not text or ending in ("content_filter", "error"):
            _leave_out(row, "requests without an answer")
            continue
        flags = ["cut-off"] if ending in ("length", "max_output_tokens") else None
        record = {"image": id_in(row, "custom_id"), "text": text, "source": body.get("model")}
        yield record | {"flags": flags}


_add_list("karpathy", _karpathy, "images", "sentences")
_add_list("concadia", _concadia, "images", "description.raw", "caption.raw")
_add_list("vg-regions", _genome_regions, "", "regions")
_OBJECT_KEYS = ["objects.item.names", "objects.item.object_id"]
_add_list("vg-objects", _genome_objects, "", *_OBJECT_KEYS, recognises=_starts_without_objects)
_IIW_COLUMNS = ["image/key iiw", "image/key iiw_p5b", "image iiw", "image iiw_p5b"]
_add_table("imageinwords", lambda _: _image_in_words, *_IIW_COLUMNS)
_DOCCI_COLUMNS = ["example_id description image_file", "example_id description image"]
_add_table("docci", lambda _: _docci, *_DOCCI_COLUMNS)
_add_table("textcaps", lambda _: _textcaps, "image_id caption_str", key="data")
_add_table("capeval", lambda _: _capeval, "img_path gt_caption", "img_path instance_checklist")
_add_table("lmms-eval", _lmms_eval, "doc_id filtered_resps", key="logs")
_add_table("vlmevalkit", _vlmevalkit, "index prediction")
_CHAT_COLUMNS = ["conversations", "messages", "instruction output images"]
_add_table("conversations", lambda given: partial(_conversation, given), *_CHAT_COLUMNS)
_add_table("openai-batch", lambda _: _batch_result, "custom_id response")
