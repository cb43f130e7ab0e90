"""`siglip`, a text against its image, and `grounded`, against its image and its references."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from capvar_cli import defaults
from capvar_cli.measures.metrics import METRICS, Case, Context, Metric
from capvar_cli.records import log
from capvar_cli.statistics.inference import Array

IMAGE_WEIGHT = 1 / 3
# The default model's cosines at which it stands where `semantic` is 0 and 1.
UNRELATED, FITTING = -0.06, 0.22


@METRICS.add
class SiglipScore(Metric):
    name, label, order = "siglip", "SigLIP", 6
    needs_references, needs_image = False, True

    def __init__(self, context: Context) -> None:
        from capvar_cli.models.siglip import Siglip

        super().__init__(context)
        self._model: Siglip = context.shared.setdefault(
            "siglip", Siglip(context.image_model, context.device)
        )

    def signature(self) -> dict[str, object]:
        return {"images": self._model.name}

    def check(self, case: Case) -> None:
        self._model.image_vector(Path(case.path))

    def _cosine(self, case: Case) -> float:
        return float(self._model.image_vector(Path(case.path)) @ self._model.text_vector(case.text))

    def scores(self, cases: Sequence[Case]) -> Array:
        listed = log.progress(cases, "siglip", "texts")
        return np.array([self._cosine(case) if case.text.strip() else 0 for case in listed]).round(
            6
        )


@METRICS.add
class Grounded(SiglipScore):
    name, label, order = "grounded", "Grounded", 7
    needs, needs_references = "english", True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._semantic = METRICS["semantic"](context)
        if context.image_model != defaults.GROUNDING_MODEL:
            log.warn(
                "`grounded` is scaled for the default --image-model. With another, the image may "
                "count for more or less than a third."
            )

    def signature(self) -> dict[str, object]:
        return {**self._semantic.signature(), **super().signature()}

    def scores(self, cases: Sequence[Case]) -> Array:
        seen = (super().scores(cases) - UNRELATED) / (FITTING - UNRELATED)
        seen *= [bool(case.text.strip()) for case in cases]
        return (IMAGE_WEIGHT * seen + (1 - IMAGE_WEIGHT) * self._semantic.scores(cases)).round(6)
