"""`ground`: ask the image whether it shows each object of a graph."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from capvar_cli import defaults, limits
from capvar_cli.engine.cache import content_key
from capvar_cli.engine.engines import LOCAL, Engine
from capvar_cli.engine.stage import Result, Stage, run_on
from capvar_cli.errors import BadRecordError
from capvar_cli.graphs.graph import bare_name, graph_of
from capvar_cli.graphs.ground_scale import CALIBRATION, FittedScale, GeneralScale, prompt
from capvar_cli.models.images import image_digest, image_file
from capvar_cli.models.siglip import Siglip
from capvar_cli.records import log
from capvar_cli.records.kinds import kind_of, require_kind
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import signature

DIGITS = 3


class Question(NamedTuple):
    path: Path
    digest: str
    objects: tuple[str, ...]


def spoken(name: str) -> str:
    """`Cat:1` is asked as `cat`."""
    return prompt(" ".join(bare_name(name).lower().split()))


class GroundStage(Stage[Question]):
    name = "ground"
    batch_size = 64

    def __init__(self, images: Path | None, model: str, device: str, use_cache: bool) -> None:
        self._images, self.device = images, device
        self._model = Siglip(model, device, use_cache)
        self._digest = lru_cache(maxsize=1 << 14)(image_digest)
        self._scale = (
            FittedScale(CALIBRATION.read_bytes())
            if model == defaults.GROUNDING_MODEL
            else GeneralScale(CALIBRATION.read_bytes(), self._model.text_vectors)
        )
        self._has_begun = False

    def signature(self, task: Question) -> str:
        return signature(model=self._model.name, scale=self._scale.name)

    def cache_key(self, task: Question) -> str:
        settings = self._model.identity, self.signature(task)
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
        path = image_file(record, self._images)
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
        doubtful = sum(value < defaults.MIN_SUPPORT for value in values)
        log.count(f"of them with support under {defaults.MIN_SUPPORT}", doubtful)
        return record


def ground_objects(
    records: Iterable[Record],
    *,
    images: Path | None = None,
    model: str = defaults.GROUNDING_MODEL,
    device: str = "auto",
    use_cache: bool = True,
    engine: Engine = LOCAL,
) -> Iterator[Record]:
    make = partial(GroundStage, images, model, device, use_cache)
    return run_on(engine, make, records, use_cache)
