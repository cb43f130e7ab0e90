"""Visual Genome's objects and region descriptions."""

from collections.abc import Iterator

from capvar_cli.datasets.formats import FORMATS, Format, Glimpse
from capvar_cli.datasets.jsonstream import members
from capvar_cli.datasets.request import Input
from capvar_cli.datasets.values import HUMAN, converted, id_in, listed, other_fields
from capvar_cli.records.fields import string_field
from capvar_cli.records.record import Record


def _genome_image(row: Record) -> str:
    return id_in(row, "image_id" if "image_id" in row else "id")


def genome_objects(given: Input) -> Iterator[Record]:
    def distinct(things: list[Record], field: str) -> list[str]:
        values = (thing.get(field) or [] for thing in things)
        names = (
            name for entry in values for name in (entry if isinstance(entry, list) else [entry])
        )
        return list(dict.fromkeys(str(name).strip() for name in names))

    def convert(row: Record) -> Iterator[Record]:
        things = listed(row, "objects")
        names, synsets = distinct(things, "names"), distinct(things, "synsets")
        yield {"image": _genome_image(row), "objects": names, "synsets": synsets}

    return converted(members(given), convert)


def genome_regions(given: Input) -> Iterator[Record]:
    def convert(row: Record) -> Iterator[Record]:
        for region in listed(row, "regions"):
            standard = {"image": _genome_image(row), "text": string_field(region, "phrase")}
            yield other_fields(region, "phrase", "image_id") | standard | {"source": HUMAN}

    return converted(members(given), convert)


def _starts_without_objects(glimpse: Glimpse) -> bool:
    keys = set() if glimpse.signed_format else glimpse.json_keys - {"item.image_url"}
    return keys == {"item.objects", "item.image_id"}


_OBJECTS, _REGIONS = (
    [["item.objects.item.names"], ["item.objects.item.object_id"]],
    [["item.regions"]],
)
FORMATS.add(Format("vg-objects", genome_objects, _starts_without_objects, _OBJECTS, order=30))
FORMATS.add(
    Format("vg-regions", genome_regions, json_keys=_REGIONS, order=30, is_usually_english=True)
)
