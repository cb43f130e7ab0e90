"""The Wikipedia-based Image Text dataset."""

from collections.abc import Iterator

from capvar_cli.datasets.formats import FORMATS, Format, Glimpse
from capvar_cli.datasets.request import Input
from capvar_cli.datasets.values import HUMAN, converted
from capvar_cli.records import log
from capvar_cli.records.fields import string_field
from capvar_cli.records.record import Record
from capvar_cli.records.sheets import read_delimited

WIT_TEXTS = {
    "description": "caption_alt_text_description",
    "caption": "caption_reference_description",
}


def wit(given: Input) -> Iterator[Record]:
    def convert(row: Record) -> Iterator[Record]:
        image = string_field(row, "image_url")
        shared = {
            "lang": row.get("language"),
            "source": HUMAN,
            "context": row.get("context_section_description")
            or row.get("context_page_description"),
            "article": row.get("page_url"),
            "pair": f"{row.get('page_url', '')}#{row.get('section_title', '')} {image}",
            "attribution": row.get("caption_attribution_description"),
        }
        kinds = [kind for kind, column in WIT_TEXTS.items() if row.get(column)]
        log.count("rows left out, with neither caption nor alt text", not kinds)
        for kind in kinds:
            yield {"image": image, "kind": kind, "text": row[WIT_TEXTS[kind]], **shared}

    rows = read_delimited(
        given.source(),
        {"image_url", *WIT_TEXTS.values()}.__contains__,
        delimiter=given.settings.delimiter,
        encoding=given.settings.encoding,
    )
    return converted(rows, convert)


def _is_wit(glimpse: Glimpse) -> bool:
    return any(WIT_TEXTS["description"] in row for row in glimpse.headings)


FORMATS.add(Format("wit", wit, _is_wit, order=41))
