"""The measures of a set of captions, and those that count. Each adds itself to MEASURES."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from capvar_cli import defaults
from capvar_cli.graphs.names import object_lemma
from capvar_cli.graphs.store import Image
from capvar_cli.measures.word_classes import ExpressiveScorer
from capvar_cli.records.fields import parsed_text
from capvar_cli.records.record import AnyRecord
from capvar_cli.registry import Registry
from capvar_cli.statistics.inference import Array
from capvar_cli.text.words import count_words

# From an image's draws, one row of caption indices each, to one value each; NaN for none.
DrawMeasure = Callable[[Array], Array]


@dataclass(frozen=True)
class Context:
    """The options of a run that measures read."""

    encoder: str = defaults.ENGLISH_ENCODER
    untranslated: bool = False
    norms: Path | None = None
    liwc: Path | None = None
    use_cache: bool = False
    device: str = "cpu"

    @cached_property
    def expressive(self) -> ExpressiveScorer:
        """Four measures share it, so that each text is read once."""
        return ExpressiveScorer(self.liwc)


class Measure:
    """Another package adds a subclass under the entry point `capvar.measures`."""

    name: str
    label: str
    needs: str | None = None  # `graphs`, or `english` for every caption's English text
    is_count = False  # of distinct things, so that captions of unequal length raise it
    setting = ""  # the key of its signature that its reference floor depends on
    digits = 2
    note = ""  # explains a * in the label
    order = 50

    def __init__(self, context: Context) -> None:
        """Checks the user's files. Models are loaded later, on first use."""
        self.context = context

    def signature(self) -> dict[str, object]:
        """The models and settings that its values depend on."""
        return {}

    def for_image(self, image: Image) -> DrawMeasure:
        raise NotImplementedError

    def for_images(self, images: Sequence[Image]) -> Iterable[DrawMeasure]:
        """To be overridden where many images at once are faster."""
        return map(self.for_image, images)


MEASURES: Registry[type[Measure]] = Registry(__name__, "capvar.measures")


def union_size(mentions: Array) -> DrawMeasure:
    masks = np.packbits(mentions, axis=1)

    def measure(draws: Array) -> Array:
        joined = masks[draws[:, 0]]
        for column in draws.T[1:]:
            joined |= masks[column]
        sizes: Array = np.bitwise_count(joined).sum(1, dtype=np.int64)
        return sizes

    return measure


def word_counts(image: Image) -> list[int]:
    return [count_words(parsed_text(caption)) for caption in image.captions]


@MEASURES.add
class Objects(Measure):
    name, label, order = "objects", "Objects named", 1
    needs, is_count = "graphs", True

    def for_image(self, image: Image) -> DrawMeasure:
        return union_size(image.mentions[self.name])


@MEASURES.add
class Attributes(Objects):
    name, label, order = "attributes", "Attributes named", 2


@MEASURES.add
class Relations(Objects):
    name, label, order = "relations", "Relations named", 3


def distinct_count(items: Sequence[Collection[str]]) -> DrawMeasure:
    """Of what each caption has."""
    columns = {item: at for at, item in enumerate({item for own in items for item in own})}
    has = np.zeros((len(items), len(columns)), bool)
    rows = [row for row, own in enumerate(items) for _ in own]
    has[rows, [columns[item] for own in items for item in own]] = True
    return union_size(has)


@MEASURES.add
class Names(Measure):
    """Beside `objects`, this tells new things from new words for the same thing."""

    name, label, order = "names", "Names used", 4
    needs, is_count = "graphs", True

    def for_image(self, image: Image) -> DrawMeasure:
        return distinct_count([list(map(object_lemma, own.values())) for own in image.names])


def _quotations(caption: AnyRecord) -> list[str] | None:
    quoted = caption.get("quoted")
    if not isinstance(quoted, list) or not all(isinstance(text, str) for text in quoted):
        return None
    return [" ".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in quoted]


@MEASURES.add
class Quoted(Measure):
    """A draw has no value where a caption was parsed without `quoted`."""

    name, label, order = "quoted", "Writing quoted", 5
    needs, is_count = "graphs", True

    def for_image(self, image: Image) -> DrawMeasure:
        quoted = list(map(_quotations, image.captions))
        count = distinct_count([own or () for own in quoted])
        is_unknown = np.array([own is None for own in quoted])
        return lambda draws: np.where(is_unknown[draws].any(1), np.nan, count(draws))


@MEASURES.add
class Words(Measure):
    name, label, order = "words", "Words", 99
    needs = "english"

    def for_image(self, image: Image) -> DrawMeasure:
        lengths = np.array(word_counts(image))
        return lambda draws: lengths[draws].sum(1)
