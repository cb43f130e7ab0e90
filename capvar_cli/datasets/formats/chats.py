"""Captions that are a model's answers: fine-tuning conversations, and OpenAI's batch output."""

import base64
import re
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from capvar_cli.datasets.columns import PATHS
from capvar_cli.datasets.formats import Input
from capvar_cli.datasets.formats.published import add_table, objects_in
from capvar_cli.datasets.values import as_list, id_in, other_fields
from capvar_cli.errors import BadRecordError
from capvar_cli.records import log
from capvar_cli.records.fields import string_field
from capvar_cli.records.files import is_image
from capvar_cli.records.record import Record, where
from capvar_cli.text.plain import after_reasoning

_TURNS = ("conversations", "messages")
_ALPACA = ("instruction", "input", "output")
_IMAGES = ("images", "image", "image_url", *PATHS.split())
_IMAGE_TAG = re.compile(r"<image>|<img>([^<>]*)</img>")


class _Turn(NamedTuple):
    is_answer: bool
    text: str
    images: list[Any]  # None for each that it shows without naming it


def _turn(message: Record) -> _Turn:
    """Its content is a string with tags for the images, or a list of parts."""
    name = "value" if "value" in message else "content"
    is_list = isinstance(message.get(name), list)
    parts = objects_in(message, name) if is_list else [{"text": message.get(name)}]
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
        turns = list(map(_turn, objects_in(row, column)))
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
        record["text"] = after_reasoning(turns[answers[0]].text)
        record |= {"question": turns[max(answers[0] - 1, 0)].text, "row_id": row.get("id")}
        yield record | other_fields(row, "id", *_TURNS, *_ALPACA, *_IMAGES)


def _choices(body: Record) -> Iterator[tuple[Record, Any]]:
    """Each answer's message and why it ended, from chat completions or the Responses API."""
    if "output" in body:
        messages = [item for item in objects_in(body, "output") if item.get("type") == "message"]
        ending = _object(body, "incomplete_details").get("reason")
        yield from ((message, ending) for message in messages[-1:])
        return
    for choice in objects_in(body, "choices"):
        message = _object(choice, "message") or {"content": choice.get("text")}
        yield message, choice.get("finish_reason")


def _object(row: Record, name: str) -> Record:
    return value if isinstance(value := row.get(name), dict) else {}


def _batch_result(row: Record) -> Iterator[Record]:
    response = _object(row, "response")
    body = _object(response, "body")
    error, status = row.get("error") or body.get("error"), response.get("status_code", 200)
    if error or str(status) != "200":
        cause = error.get("message") if isinstance(error, dict) else error
        _leave_out(row, "failed requests", f" ({str(cause or status)[:200]})")
        return
    for message, ending in list(_choices(body)) or [({}, None)]:
        text = after_reasoning(_turn(message).text)
        if not text or ending in ("content_filter", "error"):
            _leave_out(row, "requests without an answer")
            continue
        flags = ["cut-off"] if ending in ("length", "max_output_tokens") else None
        record = {"image": id_in(row, "custom_id"), "text": text, "source": body.get("model")}
        yield record | {"flags": flags}


_CHAT_COLUMNS = [["conversations"], ["messages"], ["instruction", "output", "images"]]
add_table("conversations", lambda given: partial(_conversation, given), _CHAT_COLUMNS)
add_table("openai-batch", lambda _: _batch_result, [["custom_id", "response"]])
