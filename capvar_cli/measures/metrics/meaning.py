"""The metrics that need a model: of a text's graph, of its embedding, and of its image."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capvar_cli import defaults
from capvar_cli.engine.engines import LOCAL
from capvar_cli.engine.stage import run_on
from capvar_cli.graphs.graph import Graph, join_graphs, without_numbers
from capvar_cli.graphs.names import object_lemma
from capvar_cli.measures.metrics import METRICS, Case, Context, Metric, ModelMetric
from capvar_cli.measures.word_classes import FUNCTION_CLASSES, own_classes
from capvar_cli.models.embedders import Embedder, embed_all, load_embedder
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.statistics.inference import Array
from capvar_cli.text import wordnet
from capvar_cli.text.treebank import treebank_tokens

# Captions of other images stay below this likeness. Length and style matter only above it.
RELEVANT = 0.4
_FUNCTION_WORDS = {word for name in [*FUNCTION_CLASSES, "adverb"] for word in own_classes()[name]}
IMAGE_WEIGHT = 1 / 3
# The default model's cosines at which it stands where `semantic` is 0 and 1.
UNRELATED, FITTING = -0.06, 0.22

# A tuple of the graph, each of whose parts is a name with its usual senses.
Meaning = tuple[frozenset[str], ...]


def graph_tuples(graph: Graph) -> list[tuple[str, ...]]:
    edges = map(tuple, [*graph["attributes"], *graph["relations"]])
    return sorted([*((name,) for name in graph["objects"]), *edges])


@lru_cache(maxsize=1 << 16)
def _senses(name: str, parts: tuple[wordnet.Part, ...]) -> frozenset[str]:
    """The name's usual senses, in the first of these parts of speech that has it."""
    for part in parts:
        bases = (object_lemma(name),) if part == "noun" else wordnet.base_forms(name, part)[:1]
        found = [sense for form in bases or (name,) for sense in wordnet.common_senses(form, part)]
        if found:
            return frozenset({name, *found})
    return frozenset({name, object_lemma(name)})


def _meaning(names: tuple[str, ...]) -> Meaning:
    subject, *rest = names
    if len(rest) == 1:
        return _senses(subject, ("noun",)), _senses(rest[0], ("adj", "verb", "noun"))
    return tuple(map(_senses, names, [("noun",), ("verb", "adj"), ("noun",)]))


def _match(first: Meaning, second: Meaning) -> bool:
    return len(first) == len(second) and not any(map(frozenset.isdisjoint, first, second))


def _meanings(graph: Graph) -> list[Meaning]:
    """Tuples that are synonyms count once."""
    merged: list[Meaning] = []
    for names in graph_tuples(graph):
        meaning = _meaning(names)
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


def _texts(cases: Sequence[Case]) -> set[str]:
    return {text for case in cases for text in (case.text, *case.references)}


@METRICS.add
class Spice(ModelMetric):
    """A candidate's graph against the union of its references' graphs."""

    name, label, order = "spice", "SPICE", 10
    needs = "english"

    def __init__(self, context: Context) -> None:
        from capvar_cli.graphs.parse import ParseStage

        super().__init__(context)
        self._parser = context.once("parser", partial(ParseStage, context.parser, context.device))

    def signature(self) -> dict[str, object]:
        from capvar_cli.graphs.parse import RULES

        return {"parser": self._parser.parser_name, "rules": RULES}

    def identity(self) -> object:
        return self.signature(), self._parser.cache_key("")

    def graph_pairs(self, cases: Sequence[Case]) -> list[tuple[Graph, Graph]]:
        graphs = self.context.once("graphs", dict[str, Graph])
        new = ({"text": "", "text_en": text} for text in sorted(_texts(cases) - graphs.keys()))
        for record in run_on(LOCAL, lambda: self._parser, new, self.context.use_cache):
            graphs[record["text_en"]] = without_numbers(record["graph"])
        return [(graphs[c.text], join_graphs([graphs[t] for t in c.references])) for c in cases]

    def values(self, cases: Sequence[Case]) -> Array:
        return np.array([spice(*pair) for pair in self.graph_pairs(cases)])

    def compute(self, cases: Sequence[Case]) -> Iterator[Record]:
        return ({self.name: value} for value in self.values(cases).tolist())


@METRICS.add
class SoftSpice(Spice):
    """The mean, over the candidate's phrases, of the cosine with the closest reference phrase."""

    name, label, order = "soft_spice", "SoftSPICE", 11

    @property
    def _embedder(self) -> Embedder:
        load = partial(load_embedder, defaults.ENGLISH_ENCODER, self.context.device)
        return self.context.once("embedder", load)

    def signature(self) -> dict[str, object]:
        return {**super().signature(), "encoder": self._embedder.name}

    def vectors(self, texts: set[str]) -> Mapping[str, Array]:
        """Of those texts, and of others that were needed before."""
        known = self.context.once("vectors", dict[str, Array])
        if new := sorted(texts - known.keys()):
            known.update(zip(new, embed_all(self._embedder, new), strict=True))
        return known

    def values(self, cases: Sequence[Case]) -> Array:
        pairs = self.graph_pairs(cases)
        vectors = self.vectors({text for pair in pairs for one in pair for text in phrases(one)})
        scores = np.zeros(len(pairs))
        for at, pair in enumerate(pairs):
            if all(graph["objects"] for graph in pair):
                own, others = (np.array([vectors[text] for text in phrases(g)]) for g in pair)
                scores[at] = (own @ others.T).max(1).mean()
        return scores


class Weights(NamedTuple):
    graph: float
    shortfall: float
    repetition: float


# benchmarks/semantic.py fits them. Other weights need another EDITION.
WEIGHTS, EDITION = Weights(graph=0.25, shortfall=0.45, repetition=0.18), 1


def _wording(text: str) -> tuple[int, float]:
    """Its different words, and the share of its content words that it has said before."""
    words = treebank_tokens(text)
    content = [word for word in words if word not in _FUNCTION_WORDS]
    return len(set(words)), 1 - len(set(content)) / len(content) if content else 0


def combined(parts: Array, weights: Weights = WEIGHTS) -> Array:
    meaning, graph, shortfall, repetition = parts.T
    likeness = (1 - weights.graph) * meaning + weights.graph * graph
    kept = (1 - weights.shortfall * shortfall) * (1 - weights.repetition * repetition)
    above = (likeness - RELEVANT).clip(0)
    return np.asarray(likeness - above * (1 - kept)).clip(0, 1)


@METRICS.add
class Semantic(SoftSpice):
    """How close a text's meaning is to its references', weighted as people weigh it.

    Likeness mixes the cosine with the references' mean and SoftSPICE. Its part above RELEVANT is
    cut for having fewer different words than they have, and for repeating more content words.
    """

    name, label, order = "semantic", "Semantic", 5

    def signature(self) -> dict[str, object]:
        return {**super().signature(), "semantic": EDITION}

    def parts(self, cases: Sequence[Case]) -> Array:
        """A row for each case, which depends on no other case: the columns of `combined`."""
        texts = _texts(cases)
        vectors = self.vectors(texts)
        wordings = {text: _wording(text) for text in texts}
        parts = np.zeros((len(cases), 4))
        for row, case, graph in zip(parts, cases, super().values(cases), strict=True):
            words, repetition = wordings[case.text]
            if not words:
                continue
            centre = np.sum([vectors[text] for text in case.references], axis=0, dtype=float)
            meaning = vectors[case.text] @ centre / np.linalg.norm(centre)
            usual_words, usual_repetition = np.mean([wordings[t] for t in case.references], axis=0)
            # Where a side names no object, the graphs say nothing.
            row[:2] = meaning, graph or meaning
            row[2:] = 1 - words / max(usual_words, words), max(0, repetition - usual_repetition)
        return parts

    def values(self, cases: Sequence[Case]) -> Array:
        return combined(self.parts(cases)).round(6)


@METRICS.add
class SiglipScore(Metric):
    name, label, order = "siglip", "SigLIP", 6
    needs_references, needs_image = False, True

    def __init__(self, context: Context) -> None:
        from capvar_cli.models.siglip import Siglip

        super().__init__(context)
        load = partial(Siglip, context.image_model, context.device, context.use_cache)
        self._model = context.once("siglip", load)

    def signature(self) -> dict[str, object]:
        return {"images": self._model.name}

    def check(self, case: Case) -> None:
        self._model.image_vector(Path(case.path))

    def _cosine(self, case: Case) -> float:
        if not case.text.strip():
            return 0.0
        return float(self._model.image_vector(Path(case.path)) @ self._model.text_vector(case.text))

    def scores(self, cases: Sequence[Case]) -> Array:
        return np.round([self._cosine(case) for case in log.progress(cases, "siglip", "texts")], 6)


@METRICS.add
class Grounded(SiglipScore):
    name, label, order = "grounded", "Grounded", 7
    needs, needs_references = "english", True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._semantic = Semantic(context)
        if context.image_model != defaults.GROUNDING_MODEL:
            log.warn(
                "`grounded` is scaled for the default --image-model. With another, the image may "
                "count for more or less than a third."
            )

    def signature(self) -> dict[str, object]:
        return {**self._semantic.signature(), **super().signature()}

    def scores(self, cases: Sequence[Case]) -> Array:
        seen = (super().scores(cases) - UNRELATED) / (FITTING - UNRELATED)
        seen[[not case.text.strip() for case in cases]] = 0
        return (IMAGE_WEIGHT * seen + (1 - IMAGE_WEIGHT) * self._semantic.scores(cases)).round(6)
