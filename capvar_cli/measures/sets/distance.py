"""How far apart in meaning the captions of a set are."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from capvar_cli.graphs.store import Image
from capvar_cli.measures.sets import MEASURES, Context, DrawMeasure, Measure
from capvar_cli.models.embedders import INT8_ENCODERS, Embedder, Vectors, full_name, load_embedder
from capvar_cli.records.fields import english_text, text_of
from capvar_cli.statistics.inference import Array

STEP = 64  # images, whose captions fill the encoder's calls
CAPTIONS_PER_STEP_AHEAD = 512
DISTANCES_AHEAD = 4_000_000  # of 8 bytes each
IMAGE_OVERHEAD = 100  # what an image takes besides, in that unit


def largest_distance(vectors: Vectors) -> DrawMeasure:
    exact = vectors.astype(np.float64)
    exact /= np.linalg.norm(exact, axis=1, keepdims=True)
    distances = 1 - exact @ exact.T

    def measure(draws: Array) -> Array:
        largest = np.zeros(len(draws))
        for first, second in combinations(draws.T, 2):
            largest = np.maximum(largest, distances[first, second])
        return largest

    return measure


def _when_done(step: Future[list[DrawMeasure]], number: int, draws: Array) -> Array:
    return step.result()[number](draws)


@MEASURES.add
class Distance(Measure):
    name, label, order, digits = "embedding", "Meaning distance", 10, 3

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._background = ThreadPoolExecutor(1)
        self._begun: dict[str, DrawMeasure] = {}
        self._gathered: list[Image] = []
        self._running: list[Future[list[DrawMeasure]]] = []
        # Another encoder's last digits depend on the batch, and so would depend on the timing.
        self._room = DISTANCES_AHEAD if full_name(context.encoder) in INT8_ENCODERS else 0

    @cached_property
    def _embedder(self) -> Embedder:
        run = self.context
        return load_embedder(run.encoder, run.device, run.use_cache)

    def signature(self) -> dict[str, object]:
        return {"encoder": self._embedder.name}

    def look_ahead(self, image: Image) -> None:
        """Images that come while the encoder has enough to do are left for later."""
        self._running = [step for step in self._running if not step.done()]
        if len(self._running) > 1 or self._room <= 0:
            return
        self._room -= len(image.captions) ** 2 + IMAGE_OVERHEAD
        self._gathered.append(image)
        if sum(len(waiting.captions) for waiting in self._gathered) >= CAPTIONS_PER_STEP_AHEAD:
            self._running.append(self._begin(self._gathered))
            self._gathered = []

    def for_images(self, images: Sequence[Image]) -> list[DrawMeasure]:
        """Later images are embedded while the earlier ones' rows are made, so no core waits."""
        new = [image for image in images if image.id not in self._begun]
        for at in range(0, len(new), STEP):
            self._begin(new[at : at + STEP])
        return [self._begun.pop(image.id) for image in images]

    def _begin(self, images: Sequence[Image]) -> Future[list[DrawMeasure]]:
        # The embedder is loaded on this thread, so that two threads never both load it.
        step = self._background.submit(copy_context().run, self._embedded, self._embedder, images)
        for number, image in enumerate(images):
            self._begun[image.id] = partial(_when_done, step, number)
        return step

    def _embedded(self, embedder: Embedder, images: Sequence[Image]) -> list[DrawMeasure]:
        read = text_of if self.context.untranslated else english_text
        texts = [read(caption) for image in images for caption in image.captions]
        vectors = embedder.embed(texts) if texts else np.zeros((0, 1), np.float32)
        ends = np.cumsum([len(image.captions) for image in images[:-1]], dtype=int)
        return list(map(largest_distance, np.split(vectors, ends)))
