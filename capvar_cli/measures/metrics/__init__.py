"""The metrics of a text against references. Each module holds its own, and adds them to METRICS."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from capvar_cli import defaults
from capvar_cli.registry import Registry
from capvar_cli.statistics.inference import Array, divide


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
    shared: dict[str, Any] = field(default_factory=dict)  # for what several metrics work out
    image_model: str = defaults.GROUNDING_MODEL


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
