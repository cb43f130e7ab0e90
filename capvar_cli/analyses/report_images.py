"""The images of a report: its examples' photos and captions, and the data that it searches."""

import base64
import gzip
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from itertools import combinations
from pathlib import Path

from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.graphs.draw import to_dot, to_svg
from capvar_cli.graphs.graph import Part, bare_name
from capvar_cli.graphs.names import attribute_lemma, colours, object_lemma
from capvar_cli.graphs.store import Image, ImageStore
from capvar_cli.models.images import image_file, jpeg_url, load_image
from capvar_cli.records import log
from capvar_cli.records.fields import group_of
from capvar_cli.records.jsontext import dumps
from capvar_cli.records.record import Record
from capvar_cli.render.document import Card, Gallery, Picture, cell
from capvar_cli.render.page import inline_svg, svg_picture

DRAWN = 20  # without --browse
CARD_CAPTIONS = 6
SMALL_PIXELS, LARGE_PIXELS = 260, 480
MOST_LARGE_PHOTOS, MOST_PHOTOS, MOST_CARD_PHOTOS = 500, 5_000, 600
SVG_BYTES = 100_000
# Of captions and things, unpacked. A browser needs several times as much memory for them.
MOST_BYTES = 200_000_000
BLOCK_BYTES = 2_000_000


def _photo(record: Record, folder: Path | None, pixels: int) -> Picture | None:
    try:
        path = image_file(record, folder)
        if path.suffix.lower() == ".svg" and path.stat().st_size <= SVG_BYTES:
            return svg_picture(path.read_bytes(), pixels, pixels)
        photo = load_image(path, pixels)
    except (BadRecordError, OSError) as error:
        log.warn(str(error), kind="photo")
        log.count("without a picture")
        return None
    return Picture(jpeg_url(photo, quality=75), *photo.size)


def _cards(galleries: Iterable[Gallery]) -> Iterator[Card]:
    for gallery in galleries:
        yield from gallery.cards
        yield from _cards(gallery.inner)


def _elements(image: Image, part: Part) -> Iterator[tuple[tuple[str, ...], list[int]]]:
    """Each with the captions that mention it."""
    for element, column in zip(image.elements(part), image.mentions[part].T, strict=True):
        if captions := column.nonzero()[0].tolist():
            yield element, captions


def _numbers(values: Iterable[str]) -> set[str]:
    return {word for value in values if (word := attribute_lemma(value)).isdigit()}


def _differences(attributes: dict[int, list[str]]) -> Iterator[tuple[str, dict[str, list[int]]]]:
    """The colours or counts that captions give a thing, where two of them disagree.

    `black` does not disagree with `black and white`, which only says more.
    """
    for kind, values_of in (("colours", colours), ("counts", _numbers)):
        said: defaultdict[frozenset[str], list[int]] = defaultdict(list)
        for caption, values in sorted(attributes.items()):
            if found := values_of(values):
                said[frozenset(found)].append(caption)
        if any(one - other and other - one for one, other in combinations(said, 2)):
            yield kind, {" and ".join(sorted(found)): by for found, by in said.items()}


def _things(image: Image) -> list[Record]:
    """Each phrase, fact and differing value comes with the captions that have it."""
    names = [name for name, *_ in image.elements("objects")]
    phrases, facts = (defaultdict[str, dict[str, list[int]]](dict) for _ in range(2))
    attributes: defaultdict[str, dict[int, list[str]]] = defaultdict(dict)
    for caption, own_names in enumerate(image.names):
        for column, name in own_names.items():
            phrases[names[column]].setdefault(bare_name(name), []).append(caption)
    for (thing, value), captions in _elements(image, "attributes"):
        facts[thing][f"{value} {bare_name(thing)}"] = captions
        for caption in captions:
            attributes[thing].setdefault(caption, []).append(value)
    for relation, captions in _elements(image, "relations"):
        facts[relation[0]].setdefault(" ".join(map(bare_name, relation)), []).extend(captions)
    return [
        {
            "name": bare_name(thing),
            "phrases": list(phrases[thing].items()),
            "facts": list(facts[thing].items()),
            "differences": [(k, list(said.items())) for k, said in _differences(attributes[thing])],
        }
        for (thing,), _ in sorted(_elements(image, "objects"), key=lambda pair: -len(pair[1]))
    ]


class ReportImages:
    """What a page holds of the unions. `render/search.js` reads the `blocks`."""

    def __init__(self, store: ImageStore, folder: Path | None, name: Callable[[str], str]) -> None:
        self._store, self._folder, self._name = store, folder, name
        self.groups = sorted(map(name, store.groups))
        self.total = len(store.ids)
        self.ids: set[str] = set()
        self.first: list[Record] = []  # for a reader without scripts
        self.blocks: list[str] = []
        self.advice: set[str] = set()
        self._lemmas: dict[str, str] = {}
        self._examples: dict[str, Image] = {}

    def _captions(self, image: Image) -> list[Record]:
        listed = []
        for at, caption in enumerate([*image.captions, *image.left_out]):
            shown: Record = {"group": "", "lang": cell(caption.get("lang"))}
            with suppress(BadRecordError):
                shown["group"] = self._name(group_of(caption, self._store.group_field))
            shown["text"] = str(caption.get("text") or "")
            if caption.get("text_en") not in (None, shown["text"]):
                shown["text_en"] = str(caption["text_en"])
            if at >= len(image.captions):
                shown["left_out"] = cell(caption.get("error") or caption.get("flags")) or "unusable"
            listed.append(shown)
        return listed

    def _entry(self, image: Image) -> Record:
        things = _things(image)
        for thing in things:
            for name in (thing["name"], *(phrase for phrase, _ in thing["phrases"])):
                if object_lemma(name) != name:
                    self._lemmas[name.lower()] = object_lemma(name)
        merges = [
            [cell(merge.get(key)) for key in ("name", "into", "reason", "score")]
            for merge in image.merges
            if merge.get("reason") != "lemma"
        ]
        captions = self._captions(image)
        return {"id": image.id, "captions": captions, "things": things, "merges": merges}

    def _pack(self, entries: Sequence[bytes]) -> None:
        """In base 64, no text of a user's can end the element that holds it."""
        block = b'{"lemmas":%b,"images":[%b]}' % (dumps(self._lemmas), b",".join(entries))
        self.blocks.append(base64.b64encode(gzip.compress(block, 6, mtime=0)).decode())
        self._lemmas = {}

    def add_images(self, galleries: Sequence[Gallery], most: int | None) -> None:
        """The `most` first ones, or all that there is room for, and those of the examples."""
        wanted, size, waiting = {card.image for card in _cards(galleries)}, 0, list[bytes]()
        pixels = LARGE_PIXELS if (most or self.total) <= MOST_LARGE_PHOTOS else SMALL_PIXELS
        for at, image in enumerate(log.progress(self._store, unit="images")):
            if image.id in wanted:
                self._examples[image.id] = image
            elif most is not None and at >= most:
                continue
            elif size > MOST_BYTES:
                self.advice.add(f"The page holds {MOST_BYTES // 10**6} MB of text, and is full.")
                continue
            entry = self._entry(image)
            size += len(dumps(entry))
            if self._folder and (at < MOST_PHOTOS or image.id in wanted):
                record = image.captions[0] if image.captions else {"image": image.id}
                entry["photo"] = list(_photo(record, self._folder, pixels) or ())
            elif self._folder:
                self.advice.add(f"Only the first {MOST_PHOTOS:,} images have their photo.")
            if at < (DRAWN if most is None else most):
                self.first.append(entry)
                with suppress(CapvarError):  # too large to draw
                    dot = to_dot(image, self._store.groups, union_only=True)
                    entry["drawing"] = list(inline_svg(to_svg(dot)))
            self.ids.add(image.id)
            waiting.append(dumps(entry))
            if sum(map(len, waiting)) > BLOCK_BYTES:
                self._pack(waiting)
                waiting = []
        if waiting:
            self._pack(waiting)

    def illustrate(self, galleries: Sequence[Gallery]) -> None:
        """Gives the cards their photos and captions."""
        folder, photos = self._folder, 0
        for card in _cards(galleries):
            record: Record = {"image": card.image, "path": card.path}
            # The paths of an audit start at the working folder, and not at --images.
            if folder and not os.path.isfile(folder / card.path):  # noqa: PTH113 (never raises)
                del record["path"]
            if (image := self._examples.get(card.image)) and image.captions:
                record, captions = image.captions[0], self._captions(image)[: len(image.captions)]
                captions.sort(key=lambda caption: caption["group"] not in card.groups[:1])
                card.captions = captions[:CARD_CAPTIONS]
            if not card.path and not (folder and card.image):
                continue
            if photos == MOST_CARD_PHOTOS:
                self.advice.add(f"Only the first {photos} examples show their photo.")
                continue
            # An image of the unions has had its warning.
            with nullcontext() if folder and not image else log.muted():
                card.photo = _photo(record, folder, SMALL_PIXELS)
            photos += 1 if card.photo else 0
