"""TextCaps."""

from collections.abc import Iterator

from capvar_cli.datasets.request import Input
from capvar_cli.datasets.row_layouts import Convert, add_row_layout
from capvar_cli.datasets.values import HUMAN, id_in, plain, split_name
from capvar_cli.records import log
from capvar_cli.records.fields import string_field
from capvar_cli.records.record import Record


def _textcaps(given: Input) -> Convert:
    def convert(row: Record) -> Iterator[Record]:
        # Each caption has a row, so `reference_strs` only repeats those of the image's other rows.
        image, texts = id_in(row, "image_id"), row.get("caption_str") or []
        log.count("images without a text", not texts)
        for text in texts if isinstance(texts, list) else [texts]:
            yield {
                "image": image,
                "path": row.get("path") or f"{image}.jpg",
                "lang": "en",
                "text": string_field({"caption_str": text}, "caption_str"),
                "source": HUMAN,
                "split": split_name(plain(row.get("set_name")) or None),
                "id": None if isinstance(texts, list) else plain(row.get("caption_id")),
                "url": plain(row.get("flickr_original_url")),
            }

    return convert


add_row_layout("textcaps", _textcaps, [["image_id", "caption_str"]], "data", "caption_str")
