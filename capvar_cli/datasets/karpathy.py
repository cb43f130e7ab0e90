"""Karpathy's splits of COCO and Flickr."""

from collections.abc import Iterator

from capvar_cli.datasets.formats import FORMATS, Format
from capvar_cli.datasets.jsonstream import members
from capvar_cli.datasets.request import Input
from capvar_cli.datasets.values import (
    HUMAN,
    converted,
    id_in,
    listed,
    plain,
    raw_or_tokens,
    split_name,
)
from capvar_cli.records.fields import string_field
from capvar_cli.records.record import Record


def karpathy(given: Input) -> Iterator[Record]:
    def convert(row: Record) -> Iterator[Record]:
        name = string_field(row, "filename")
        for sentence in listed(row, "sentences"):
            yield {
                # COCO's own id joins these to annotations and results.
                "image": id_in(row, "cocoid") if "cocoid" in row else name,
                "path": f"{row['filepath']}/{name}" if row.get("filepath") else name,
                "text": raw_or_tokens(sentence),
                "source": HUMAN,
                "split": split_name(plain(row.get("split"))),
            }

    return converted(members(given, "images"), convert)


_KEYS = [["images.item.sentences"]]
FORMATS.add(Format("karpathy", karpathy, json_keys=_KEYS, order=30, is_usually_english=True))
