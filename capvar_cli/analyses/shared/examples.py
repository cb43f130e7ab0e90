"""The photos and captions behind the report's findings."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from capvar_cli.analyses.shared.naming import language_in_words
from capvar_cli.errors import BadRecordError
from capvar_cli.graphs.store import Image, read_unions
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.render.document import Card, Document, Gallery, Picture
from capvar_cli.render.page import data_picture

CARD_PIXELS = 260
CARD_CAPTIONS = 6
# At about 15 kB each, these keep the page small enough to mail.
MOST_PHOTOS = 600
SVG_BYTES = 100_000


def photo_of(record: Record, folder: Path | None, pixels: int) -> Picture | None:
    from capvar_cli.models.images import image_file, load_image

    try:
        path = image_file(record, folder)
        if path.suffix.lower() == ".svg" and path.stat().st_size <= SVG_BYTES:
            return data_picture("svg+xml", path.read_bytes(), pixels, pixels)
        photo = load_image(path)
    except (BadRecordError, OSError) as error:
        log.warn(str(error), kind="photo")
        log.count("without a picture")
        return None
    photo.thumbnail((pixels, pixels))
    photo.save(file := io.BytesIO(), "JPEG", quality=80)
    return data_picture("jpeg", file.getvalue(), *photo.size)


def captions_of(image: Image, group_field: str) -> list[Record]:
    return [
        {"group": language_in_words(group) if group_field == "lang" else group}
        | {key: image.captions[at].get(key) for key in ("text", "text_en")}
        for group, members in sorted(image.members.items())
        for at in members
    ]


def _cards(galleries: Iterable[Gallery]) -> Iterator[Card]:
    for gallery in galleries:
        yield from gallery.cards
        yield from _cards(gallery.inner)


class Examples:
    def __init__(
        self,
        sections: Sequence[Document],
        unions: Iterable[Record],
        group: str,
        folder: Path | None,
    ) -> None:
        self._group, self._folder = group, folder
        cards = list(_cards(gallery for section in sections for gallery in section.examples))
        wanted, self._photos = {card.image for card in cards}, 0
        shown = (union for union in unions if str(union.get("image")) in wanted)
        with log.muted(), read_unions(shown if cards else (), group) as store:
            self._images = {image.id: image for image in store if image.captions}
        self.advice = ""
        if any(card.groups for card in cards) and not self._images:
            self.advice = "To see the captions behind the findings, give the report the unions too."
        for card in cards:
            found = self.of(card)
            card.photo, card.captions = found["photo"], found["captions"]

    def of(self, card: Card) -> Record:
        image = self._images.get(card.image)
        captions = captions_of(image, self._group) if image else []
        if card.groups:
            captions = [c for group in card.groups for c in captions if c["group"] == group]
        record = image.captions[0] if image else {"image": card.image, "path": card.path}
        photo = None
        if card.path or (self._folder and card.image):
            if self._photos < MOST_PHOTOS:
                with nullcontext() if self._folder else log.muted():
                    photo = photo_of(record, self._folder, CARD_PIXELS)
                self._photos += bool(photo)
            else:
                log.warn(f"only the first {MOST_PHOTOS} examples show their photo.")
        return {"photo": photo, "captions": captions[:CARD_CAPTIONS]}
