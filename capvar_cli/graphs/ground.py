"""`ground`: ask the image whether it shows each object of a graph."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from capvar_cli import defaults, limits
from capvar_cli.engine.cache import content_key
from capvar_cli.engine.stage import Result, Stage
from capvar_cli.errors import BadRecordError
from capvar_cli.graphs.graph import Graph, bare_name, graph_of
from capvar_cli.models.embedders import Vectors, unit
from capvar_cli.records import log
from capvar_cli.records.kinds import kind_of, require_kind
from capvar_cli.records.record import AnyRecord, Record
from capvar_cli.records.signatures import signature

DIGITS = 3
CALIBRATION = Path(__file__).parents[1] / "data" / "grounding.json"
# Another model's cosines are measured against those of these names, most of which an image lacks.
USUAL_NAMES = (
    "man woman child dog cat horse bird cow fish car bus train boat bicycle airplane tree flower "
    "grass mountain water snow sand street building bridge window fence sign table chair bed lamp "
    "book phone computer plate bottle cake fruit shirt hat bag shoe ball guitar clock statue toy"
).split()

Scores = NDArray[np.float64]


def support_of(record: AnyRecord, name: str) -> float | None:
    """The support of an object of the record's own graph. `cat:1` can share that of `cat`."""
    support = record.get("support")
    if not isinstance(support, dict):  # a user's own column of that name
        return None
    value = support.get(name, support.get(bare_name(name)))
    return float(value) if isinstance(value, int | float) and not isinstance(value, bool) else None


def unsupported_objects(record: AnyRecord, graph: Graph, least: float) -> set[str]:
    values = {name: support_of(record, name) for name in graph["objects"]}
    if unknown := [name for name, value in values.items() if value is None]:
        raise BadRecordError(
            f"--min-support needs a number in `support` for {unknown[0]!r}, and there is none. "
            "Run `capvar ground` after `capvar parse-sg`."
        )
    return {name for name, value in values.items() if value is not None and value < least}


def spoken(name: str) -> str:
    """The text that a name is asked as. `Cat:1` is asked as `cat`."""
    return f"a photo with {' '.join(bare_name(name).lower().split())} in it."


def evidence(views: Vectors, names: Vectors) -> Scores:
    """For each name, its cosine with the whole image plus that with its best region.

    A name at a time, so that not even rounding depends on the others.
    """
    cosines = np.array([views.astype(float) @ name for name in names])
    found: Scores = cosines[:, 0] + cosines[:, min(1, len(views) - 1) :].max(1)
    return found


class FittedScale:
    """The default model's scale. What all names and images have in common is taken out first."""

    label, line = "flickr8k", "line"

    def __init__(self, content: bytes, encode: Callable[[Sequence[str]], Vectors]) -> None:
        self.name = f"{self.label}@{hashlib.sha256(content).hexdigest()[:8]}"
        self._fitted, self._encode = orjson.loads(content), encode

    @cached_property
    def _means(self) -> Vectors:
        return np.array([self._fitted[part] for part in ("name", "image", "region")], np.float32)

    def scores(self, views: Vectors, names: Vectors) -> Scores:
        name, image, region = self._means
        centred = np.vstack([views[:1] - image, views[1:] - region])
        return evidence(unit(centred), unit(names - name))

    def support(self, views: Vectors, names: Vectors) -> Scores:
        slope, intercept = self._fitted[self.line]
        against: Scores = np.exp(-(slope * self.scores(views, names) + intercept).clip(-30, 30))
        return 1 / (1 + against)


class GeneralScale(FittedScale):
    """Any model's scale: by how many deviations a name stands out from the usual ones."""

    label, line = "general", "general_line"

    @cached_property
    def _usual(self) -> Vectors:
        return self._encode([spoken(name) for name in USUAL_NAMES])

    def scores(self, views: Vectors, names: Vectors) -> Scores:
        centre = self._usual.mean(0)
        own, usual = (evidence(views, unit(vectors - centre)) for vectors in (names, self._usual))
        return (own - float(usual.mean())) / float(usual.std())


class Question(NamedTuple):
    path: Path
    digest: str
    objects: tuple[str, ...]


class GroundStage(Stage[Question]):
    name = "ground"
    batch_size = 64

    def __init__(self, images: Path | None, model: str, device: str, use_cache: bool) -> None:
        # Not at the top: `union` and `rank` import this module, and read no image.
        from capvar_cli.models.images import image_digest, image_file
        from capvar_cli.models.siglip import Siglip

        self._file, self.device = partial(image_file, folder=images), device
        self._model = Siglip(model, device, use_cache)
        self._digest = lru_cache(maxsize=1 << 14)(image_digest)
        scale = FittedScale if model == defaults.GROUNDING_MODEL else GeneralScale
        self._scale = scale(CALIBRATION.read_bytes(), self._model.text_vectors)
        self._has_begun = False

    def signature(self, task: Question, result: Record) -> str:
        return signature(model=self._model.name, scale=self._scale.name)

    def cache_key(self, task: Question) -> str:
        settings = self._model.identity, self.signature(task, {})
        return content_key(self.name, *settings, task.digest, task.objects)

    def task(self, record: Record) -> Question:
        if kind_of(record) != "text" or not self._has_begun:
            require_kind(record, "parsed")
        self._has_begun = True
        objects = graph_of(record)["objects"]
        if len(objects) > limits.NAMES_PER_IMAGE or sum(map(len, objects)) > limits.TEXT_CHARACTERS:
            raise BadRecordError(
                f"`graph` is over the limit of {limits.NAMES_PER_IMAGE:,} objects, with "
                f"{limits.TEXT_CHARACTERS:,} characters in all. Split the text."
            )
        path = self._file(record)
        return Question(path, self._digest(path), tuple(objects))

    def _support(self, task: Question) -> dict[str, float]:
        if not task.objects:
            return {}
        views = self._model.image_views(task.path, task.digest)
        names = self._model.text_vectors([spoken(name) for name in task.objects])
        values = self._scale.support(views, names).round(DIGITS).tolist()
        return dict(zip(task.objects, values, strict=True))

    def run(self, tasks: Sequence[Question]) -> Iterator[tuple[Question, Result]]:
        for task in tasks:
            try:
                yield task, {"support": self._support(task)}
            except BadRecordError as error:
                yield task, error

    def finish(self, record: Record) -> Record:
        values = record["support"].values()
        log.count("objects", len(values))
        unsupported = sum(value < defaults.MIN_SUPPORT for value in values)
        log.count(f"of them with support under {defaults.MIN_SUPPORT}", unsupported)
        return record
