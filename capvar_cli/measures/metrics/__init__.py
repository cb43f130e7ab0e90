"""The metrics of a text against references. Each module holds its own, and adds them to METRICS."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from capvar_cli import defaults
from capvar_cli.errors import BadRecordError
from capvar_cli.registry import Registry
from capvar_cli.statistics.inference import Array, divide
from capvar_cli.text.english import is_foreign

MOST_REMEMBERED = 200_000


class Case(NamedTuple):
    unit: str  # the image, or the record where it has none
    text: str
    references: tuple[str, ...]
    path: str = ""  # the image's file, where a metric needs it


@dataclass(frozen=True)
class Context:
    """The options of a run that metrics read."""

    tokenize: str
    parser: str | None
    device: str
    image_model: str
    shared: dict[str, Any] = field(default_factory=dict)  # for what several metrics work out


class Metric:
    """Another package adds a subclass under the entry point `capvar.metrics`."""

    name: str
    label: str
    needs: str | None = None  # `english`, where it reads no other language
    needs_references = True
    needs_image = False
    order = 50

    def __init__(self, context: Context) -> None:
        self.context = context

    def signature(self) -> dict[str, object]:
        """The models and settings that its scores have depended on."""
        return {}

    def check(self, case: Case) -> None:
        """Raises BadRecordError for a case that it cannot score, before any is scored."""

    def scores(self, cases: Sequence[Case]) -> Array:
        """One for each case, or a row of counts for each. The cases are one system's corpus."""
        raise NotImplementedError

    @staticmethod
    def from_counts(counts: Array) -> Array:
        """A score for each row. Rows can be summed first, which gives a corpus's score."""
        return divide(counts[:, 0], counts[:, 1])


METRICS: Registry[type[Metric]] = Registry(__name__, "capvar.metrics")


def from_counts(metric: str, counts: Array) -> Array:
    return METRICS[metric].from_counts(counts)


class Scorer:
    """Scores a corpus of candidates on several metrics, which share their models."""

    def __init__(
        self,
        metrics: Sequence[str],
        tokenize: str,
        parser: str | None,
        device: str,
        image_model: str = defaults.GROUNDING_MODEL,
    ) -> None:
        context = Context(tokenize, parser, device, image_model)
        self.tokenize, self._shared = tokenize, context.shared
        self.metrics = {name: METRICS[name](context) for name in metrics}
        self.needs_references = any(metric.needs_references for metric in self.metrics.values())
        self.needs_image = any(metric.needs_image for metric in self.metrics.values())

    def forget(self) -> None:
        """For a scorer that lives long: drop the graphs and vectors, once they are many."""
        for known in self._shared.values():
            if isinstance(known, dict) and len(known) > MOST_REMEMBERED:
                known.clear()

    def check(self, case: Case) -> None:
        for metric in self.metrics.values():
            for text in (case.text, *case.references) if metric.needs == "english" else ():
                if is_foreign(text, said_to_be_english=True):
                    raise BadRecordError(f"{text[:40]!r} is not English. Run `capvar translate`.")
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
