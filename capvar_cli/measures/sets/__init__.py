"""The measures of a set of captions. Each module holds its own, and adds them to MEASURES."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from capvar_cli import defaults
from capvar_cli.graphs.store import Image
from capvar_cli.records.fields import is_translated, lookup
from capvar_cli.registry import Registry
from capvar_cli.statistics.inference import Array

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
    shared: dict[str, Any] = field(default_factory=dict)  # for what several measures load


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


def english_texts(image: Image) -> list[str]:
    """As they were written. Their language was checked when they were read."""
    texts = (lookup(c, "text_en" if is_translated(c) else "text") for c in image.captions)
    return [str(text or "") for text in texts]


MEASURES: Registry[type[Measure]] = Registry(__name__, "capvar.measures")
