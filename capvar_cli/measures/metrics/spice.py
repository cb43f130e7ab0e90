"""SPICE and SoftSPICE: a candidate's graph against the union of its references' graphs."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from capvar_cli import defaults
from capvar_cli.engine.stage import run_stage
from capvar_cli.graphs.graph import Graph, join_graphs, without_numbers
from capvar_cli.measures.metrics import METRICS, Case, Context, Metric
from capvar_cli.models.embedders import Embedder, embed_all, load_embedder
from capvar_cli.records import log
from capvar_cli.statistics.inference import Array
from capvar_cli.text import wordnet

# A tuple of the graph, each of whose parts is all the senses that it can have.
Meaning = tuple[frozenset[str], ...]


def graph_tuples(graph: Graph) -> list[tuple[str, ...]]:
    edges = map(tuple, [*graph["attributes"], *graph["relations"]])
    return sorted([*((name,) for name in graph["objects"]), *edges])


@lru_cache(maxsize=1 << 16)
def _senses(name: str) -> frozenset[str]:
    """Of the name and of its base form, in any part of speech."""
    parts: tuple[wordnet.Part, ...] = ("noun", "verb", "adj")
    base = next((forms for part in parts if (forms := wordnet.base_forms(name, part))), ())
    found = (s for form in (name, *base[:1]) for part in parts for s in wordnet.senses(form, part))
    return frozenset({name, *found})


def _match(first: Meaning, second: Meaning) -> bool:
    return len(first) == len(second) and not any(map(frozenset.isdisjoint, first, second))


def _meanings(graph: Graph) -> list[Meaning]:
    """Tuples that are synonyms count once."""
    merged: list[Meaning] = []
    for names in graph_tuples(graph):
        meaning = tuple(map(_senses, names))
        at = next((at for at, other in enumerate(merged) if _match(meaning, other)), None)
        if at is None:
            merged.append(meaning)
        else:
            merged[at] = tuple(map(frozenset.union, meaning, merged[at]))
    return merged


def spice(candidate: Graph, references: Graph) -> float:
    meanings, unmatched = _meanings(candidate), _meanings(references)
    total, matches = len(meanings) + len(unmatched), 0
    for meaning in meanings:
        if partner := next((other for other in unmatched if _match(meaning, other)), None):
            unmatched.remove(partner)
            matches += 1
    return 2 * matches / total if total else 0.0


def phrases(graph: Graph) -> list[str]:
    return [" ".join(names[::-1] if len(names) == 2 else names) for names in graph_tuples(graph)]


def soft_spice(candidate: Graph, references: Graph, vectors: Mapping[str, Array]) -> float:
    """The mean, over the candidate's phrases, of the cosine with the closest reference phrase."""

    def stacked(texts: Iterable[str]) -> Array:
        return np.array([vectors[text] for text in texts])

    if not candidate["objects"] or not references["objects"]:
        return 0.0
    return float((stacked(phrases(candidate)) @ stacked(phrases(references)).T).max(1).mean())


@METRICS.add
class Spice(Metric):
    name, label, order = "spice", "SPICE", 10
    needs = "english"

    def __init__(self, context: Context) -> None:
        from capvar_cli.graphs.parse import ParseStage

        super().__init__(context)
        self._parser = context.shared.setdefault(
            "parser", ParseStage(context.parser, context.device)
        )
        self._graphs: dict[str, Graph] = context.shared.setdefault("graphs", {})

    def signature(self) -> dict[str, object]:
        return {"parser": self._parser.parser_name if self._graphs else None}

    def graph_pairs(self, cases: Sequence[Case]) -> list[tuple[Graph, Graph]]:
        graphs, texts = self._graphs, {t for case in cases for t in (case.text, *case.references)}
        new = ({"text": "", "text_en": text} for text in sorted(texts - graphs.keys()))
        for record in run_stage(self._parser, log.progress(new, "parsing")):
            graphs[record["text_en"]] = without_numbers(record["graph"])
        return [(graphs[c.text], join_graphs([graphs[t] for t in c.references])) for c in cases]

    def scores(self, cases: Sequence[Case]) -> Array:
        return np.array([spice(*pair) for pair in self.graph_pairs(cases)])


@METRICS.add
class SoftSpice(Spice):
    name, label, order = "soft_spice", "SoftSPICE", 11

    @property
    def _embedder(self) -> Embedder:
        run = self.context
        if "embedder" not in run.shared:
            run.shared["embedder"] = load_embedder(defaults.ENGLISH_ENCODER, run.device)
        return run.shared["embedder"]  # type: ignore[no-any-return]

    def signature(self) -> dict[str, object]:
        return {**super().signature(), "encoder": self._embedder.name if self._graphs else None}

    def vectors(self, texts: set[str]) -> Mapping[str, Array]:
        """Of those texts, and of others that were needed before."""
        known: dict[str, Array] = self.context.shared.setdefault("vectors", {})
        if new := sorted(texts - known.keys()):
            embedded = embed_all(self._embedder, new)
            known.update(zip(new, embedded, strict=True))
        return known

    def scores(self, cases: Sequence[Case]) -> Array:
        pairs = self.graph_pairs(cases)
        vectors = self.vectors({text for pair in pairs for one in pair for text in phrases(one)})
        return np.array([soft_spice(*pair, vectors) for pair in pairs])
