"""Score a corpus of candidates on the chosen metrics."""

from collections.abc import Sequence

import numpy as np

from capvar_cli import defaults
from capvar_cli.measures.metrics import METRICS, Case, Context
from capvar_cli.statistics.inference import Array

REMEMBERED = 200_000


def from_counts(metric: str, counts: Array) -> Array:
    return METRICS[metric].from_counts(counts)


class Scorer:
    def __init__(
        self,
        metrics: Sequence[str],
        tokenize: str,
        parser: str | None,
        device: str,
        image_model: str = defaults.GROUNDING_MODEL,
    ) -> None:
        context = Context(tokenize, parser, device, image_model=image_model)
        self._shared = context.shared
        self.metrics = {name: METRICS[name](context) for name in metrics}
        self.needs_references = any(metric.needs_references for metric in self.metrics.values())
        self.needs_image = any(metric.needs_image for metric in self.metrics.values())

    def forget(self) -> None:
        """For a scorer that lives long: drop the graphs and vectors, once they are many."""
        for known in self._shared.values():
            if isinstance(known, dict) and len(known) > REMEMBERED:
                known.clear()

    def check(self, case: Case) -> None:
        for metric in self.metrics.values():
            metric.check(case)

    def signature(self) -> dict[str, object]:
        ordered = sorted(self.metrics.values(), key=lambda metric: metric.order)
        return {key: value for metric in ordered for key, value in metric.signature().items()}

    def counts(self, cases: Sequence[Case]) -> dict[str, Array]:
        """For each metric, a row of counts for each case."""
        found = {name: np.asarray(metric.scores(cases)) for name, metric in self.metrics.items()}
        return {
            name: values if values.ndim == 2 else np.column_stack([values, np.ones(len(values))])
            for name, values in found.items()
        }
