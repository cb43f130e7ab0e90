"""Crossmodal-3600's captions.jsonl."""

from collections.abc import Iterator

from capvar_cli.datasets.formats import FORMATS, Format, Glimpse
from capvar_cli.datasets.request import Input
from capvar_cli.datasets.values import HUMAN, converted, id_in
from capvar_cli.records.fields import string_field
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import Record
from capvar_cli.text.languages import normalise_language


def crossmodal(given: Input) -> Iterator[Record]:
    def convert(row: Record) -> Iterator[Record]:
        image = id_in(row, "image/key")
        for key, value in row.items():
            if isinstance(value, dict) and "caption" in value:
                texts = value["caption"]
                for text in texts if isinstance(texts, list) else [texts]:
                    yield {
                        "image": image,
                        "path": f"{image}.jpg",
                        "lang": normalise_language(key),
                        "text": string_field({"caption": text}, "caption"),
                        "source": HUMAN,
                        "locale": row.get("image/locale"),
                    }

    return converted(RecordReader([given.source()]), convert)


def _is_crossmodal(glimpse: Glimpse) -> bool:
    """ImageInWords has `image/key` too."""
    keys = set() if glimpse.signed_format else glimpse.json_keys
    return "image/key" in keys and any(key.endswith(".caption") for key in keys)


FORMATS.add(Format("xm3600", crossmodal, _is_crossmodal, order=30))
