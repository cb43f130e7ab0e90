"""The report's browser of images, with their captions, graphs and merges."""

from collections.abc import Iterable
from pathlib import Path

from capvar_cli.analyses.shared.examples import captions_of, photo_of
from capvar_cli.errors import CapvarError
from capvar_cli.graphs.draw import to_dot, to_svg, to_tree
from capvar_cli.graphs.store import Image, ImageStore, read_unions
from capvar_cli.records.record import Record
from capvar_cli.render.document import Table, cell
from capvar_cli.render.page import inline_svg

THUMBNAIL = 400


def _entry(image: Image, store: ImageStore, folder: Path | None) -> Record:
    try:
        drawing = inline_svg(to_svg(to_dot(image, store.groups, union_only=True)))
    except CapvarError:  # too large to draw; the tree remains
        drawing = None
    return {
        "id": image.id,
        "objects": len(image.elements("objects")),
        "captions": captions_of(image, store.group_field),
        "photo": photo_of(image.captions[0], folder, THUMBNAIL) if folder else None,
        "drawing": drawing,
        "tree": to_tree(image).partition("\n\n")[2],
        "merges": Table(
            f"Merged names of {image.id}",
            [
                {
                    key.capitalize(): cell(merge.get(key))
                    for key in ("name", "into", "reason", "score")
                }
                for merge in image.merges
                if merge.get("reason") != "lemma"
            ],
        ),
    }


def browse(unions: Iterable[Record], group: str, folder: Path | None) -> list[Record]:
    with read_unions(unions, group) as store:
        return [_entry(image, store, folder) for image in store if image.captions]
