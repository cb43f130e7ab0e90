"""The metrics of a text against references. Each module holds its own, and adds them to METRICS."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from capvar_cli import __version__, defaults
from capvar_cli.engine.cache import ResultCache, content_key
from capvar_cli.engine.engines import LOCAL, Engine
from capvar_cli.engine.workers import Work
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.registry import Registry
from capvar_cli.statistics.inference import Array, divide

MOST_REMEMBERED = 200_000

Item = TypeVar("Item")


class Case(NamedTuple):
    unit: str  # the image, or the record where it has none
    text: str
    references: tuple[str, ...]
    path: str = ""  # the image's file, where a metric needs it
    facts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Context:
    """The options of a run that metrics read."""

    tokenize: str = "ptb"
    parser: str | None = None
    device: str = "auto"
    image_model: str = defaults.GROUNDING_MODEL
    use_cache: bool = False
    engine: Engine = LOCAL
    shared: dict[str, Any] = field(default_factory=dict)

    def once(self, name: str, make: Callable[[], Item]) -> Item:
        """For a model, or a table of results, that several metrics use."""
        if name not in self.shared:
            self.shared[name] = make()
        made: Item = self.shared[name]
        return made


class Metric:
    """Another package adds a subclass under the entry point `capvar.metrics`."""

    name: str
    label: str
    needs: str | None = None  # `english`, where it reads no other language
    needs_references = True
    needs_image = False
    needs_facts = False
    needs_corpus = False  # a text's score depends on the other texts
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

    def details(self, cases: Sequence[Case]) -> list[Record]:
        """Further fields for each case's record. It is called after `scores`."""
        return [{} for _ in cases]

    @staticmethod
    def from_counts(counts: Array) -> Array:
        """A score for each row. Rows can be summed first, which gives a corpus's score."""
        return divide(counts[:, 0], counts[:, 1])


class ModelMetric(Metric):
    """One that runs a model on each case alone, so it is cached, and spread over processes."""

    batch_size = 1024

    def compute(self, cases: Sequence[Case]) -> Iterator[Record]:
        """For each case, its score under the metric's name, and any further fields."""
        raise NotImplementedError

    def identity(self) -> object:
        """For the cache's keys: it changes when the results do."""
        return self.signature()

    def results(self, cases: Sequence[Case]) -> list[Record]:
        run, settings = self.context, content_key(self.name, __version__, self.identity())
        cache = ResultCache() if run.use_cache else None
        given = (case.facts if self.needs_facts else case.references for case in cases)
        keys = [content_key(settings, c.text, own) for c, own in zip(cases, given, strict=True)]
        distinct = dict(zip(keys, cases, strict=True))
        known = {} if cache is None else {k: found for k in distinct if (found := cache.get(k))}
        log.count("scored from the cache", len(known))
        # By image, so that a process reads an image's references once.
        new = sorted(distinct.keys() - known.keys(), key=distinct.__getitem__)
        starts = range(0, len(new), self.batch_size)
        batches = ([distinct[key] for key in new[at : at + self.batch_size]] for at in starts)
        load = partial(_load, type(self), replace(run, shared={}))
        if run.engine.is_in_process:
            load = partial(_load, type(self), run)
        device = "cpu" if run.device == "auto" else run.device
        computed = run.engine.map(load, batches, device=device) if new else ()
        for key, result in zip(log.progress(new, self.name, "texts"), computed, strict=True):
            known[key] = result
            if cache is not None:
                cache.put(key, result)
        return [known[key] for key in keys]

    def scores(self, cases: Sequence[Case]) -> Array:
        self._latest = self.results(cases)
        return np.array([result[self.name] for result in self._latest])

    def details(self, cases: Sequence[Case]) -> list[Record]:
        return self._latest


def _load(kind: type[ModelMetric], context: Context) -> Work:
    return kind(context).compute


METRICS: Registry[type[Metric]] = Registry(__name__, "capvar.metrics")


def from_counts(metric: str, counts: Array) -> Array:
    return METRICS[metric].from_counts(counts)


class Scorer:
    """Scores a corpus of candidates on several metrics, which share their models."""

    def __init__(self, metrics: Sequence[str], context: Context) -> None:
        self.context = context
        self.metrics = {name: METRICS[name](context) for name in metrics}

    def forget(self) -> None:
        """For a scorer that lives long: drop the graphs and vectors, once they are many."""
        for known in self.context.shared.values():
            if isinstance(known, dict) and len(known) > MOST_REMEMBERED:
                known.clear()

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
