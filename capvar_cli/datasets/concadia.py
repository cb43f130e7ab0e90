"""Concadia's wiki_split.json."""

from collections.abc import Iterator

from capvar_cli.datasets.formats import FORMATS, Format
from capvar_cli.datasets.jsonstream import members
from capvar_cli.datasets.request import Input
from capvar_cli.datasets.values import (
    HUMAN,
    converted,
    other_fields,
    plain,
    raw_or_tokens,
    split_name,
)
from capvar_cli.records import log
from capvar_cli.records.fields import string_field
from capvar_cli.records.record import Record
from capvar_cli.text.typography import untokenised

# The sample that people rated also has the texts of the paper's own model.
GENERATED = "concadia-model"
_GENERATED_FIELDS = {"description": "generated_descr", "caption": "generated_capt"}


def concadia(given: Input) -> Iterator[Record]:
    def text(row: Record, name: str) -> str:
        value = row.get(name)
        return raw_or_tokens(value) if isinstance(value, dict) else string_field(row, name)

    def convert(row: Record) -> Iterator[Record]:
        name, kinds = string_field(row, "filename"), ("description", "caption")
        shared = {
            "source": HUMAN,
            "context": text(row, "context").strip() if row.get("context") else None,
            "split": split_name(plain(row.get("split"))),
            "article": plain(row.get("article_id")),
            "pair": f"{row.get('article_id', '')}/{name}",
            "url": plain(row.get("orig_filename")),
        }
        used = ("filename", "orig_filename", "article_id", "context", *kinds)
        for kind in kinds:
            standard = {"image": name, "kind": kind, "text": text(row, kind)}
            yield other_fields(row, *used) | standard | shared
        for kind, field in _GENERATED_FIELDS.items():
            if row.get(field) and (written := untokenised(text(row, field))):
                log.warn(
                    f"{given.name} also has a model's texts, with the `source` {GENERATED}. To "
                    "keep them apart from people's in a figure, add `source` to --by."
                )
                standard = {"image": name, "kind": kind, "text": written, "source": GENERATED}
                yield other_fields(row, *used, *_GENERATED_FIELDS.values()) | shared | standard

    return converted(members(given, "images"), convert)


_KEYS = [["images.item.description.raw"], ["images.item.caption.raw"]]
FORMATS.add(Format("concadia", concadia, json_keys=_KEYS, order=30, is_usually_english=True))
