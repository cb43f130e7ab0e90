"""CIDEr-D, BLEU and ROUGE-L, as coco-caption computes them, and length as their baseline."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from capvar_cli.measures.metrics import METRICS, Case, Metric
from capvar_cli.records import log
from capvar_cli.statistics.inference import Array
from capvar_cli.text.treebank import TOKENISERS, lacks_spaces
from capvar_cli.text.words import words_of

Tokens = list[str]

ORDERS = 4
CIDER_SIGMA = 6
ROUGE_BETA = 1.2
# coco-caption's guards against zero, which also decide a single text's BLEU.
_TINY, _SMALL = 1e-15, 1e-9


class _Table(NamedTuple):
    """The distinct n-grams of one order in each text, sorted by text: candidates come first."""

    text: Array
    gram: Array
    times: Array
    in_references: slice
    # For each row of a reference: its candidate's row for that n-gram, or -1.
    partner: Array


class NgramCounts:
    """Counts all texts' n-grams at once, as arrays."""

    def __init__(self, cases: Sequence[Case], split: Callable[[str], Tokens]) -> None:
        self.candidates = [split(case.text) for case in cases]
        self.references = [list(map(split, case.references)) for case in cases]
        texts = [*self.candidates, *chain(*self.references)]
        self._size = len(cases)
        self._reference_counts = np.array([len(case.references) for case in cases])
        candidate_numbers = np.arange(self._size)
        self._owner = np.r_[candidate_numbers, candidate_numbers.repeat(self._reference_counts)]
        self._lengths = np.array([len(text) for text in texts])
        words = list(chain(*texts))
        numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
        self._tables = list(self._count(np.fromiter(map(numbers.__getitem__, words), np.int64)))

    def _count(self, words: Array) -> Iterator[_Table]:
        base, text = len(words) + 1, np.arange(len(self._lengths)).repeat(self._lengths)
        starts, grams = np.arange(len(words)), words
        left = np.cumsum(self._lengths)[text] - starts
        for order in range(ORDERS):
            if order:
                fits = left[starts] > order
                starts = starts[fits]
                longer = grams[fits] * base + words[starts + order]
                grams = np.unique(longer, return_inverse=True)[1]
            keys, counts = np.unique(text[starts] * base + grams, return_counts=True)
            candidate_text, candidate_gram = np.divmod(keys, base)
            rest = slice(int(np.searchsorted(candidate_text, self._size)), None)
            wanted = self._owner[candidate_text[rest]] * base + candidate_gram[rest]
            found = np.searchsorted(keys, wanted)
            partner = np.where(keys[found] == wanted, found, -1)
            yield _Table(candidate_text, candidate_gram, counts, rest, partner)

    def cider_d(self, is_document: Array) -> Array:
        """Document frequencies come from the references of the candidates marked as documents."""
        size, total = self._size, len(self._lengths)
        similarity = np.zeros(total)
        for text, gram, count, rest, partner in self._tables:
            base, owner = len(gram) + 1, self._owner[text[rest]]
            seen = np.unique((owner * base + gram[rest])[is_document[owner]]) % base
            frequency = np.bincount(seen, minlength=base)
            rarity = np.log(is_document.sum()) - np.log(frequency[gram].clip(1))
            weight = count * rarity
            norm = np.sqrt(np.bincount(text, weight**2, total))
            clipped = np.where(partner >= 0, np.minimum(weight[partner], weight[rest]), 0)
            products = np.bincount(text[rest], clipped * weight[rest], total)
            scale = norm * norm[self._owner]
            similarity += products / np.where(scale > 0, scale, 1)
        bigrams = np.maximum(self._lengths - 1, 0)
        similarity *= np.exp(-((bigrams - bigrams[self._owner]) ** 2) / (2 * CIDER_SIGMA**2))
        sums = np.bincount(self._owner[size:], similarity[size:], size)
        scores: Array = 10 * sums / ORDERS / self._reference_counts
        return scores

    def bleu_counts(self) -> Array:
        """For each candidate: matches and n-grams by order, its length, the closest reference's."""
        size, matches = self._size, []
        for text, _, count, rest, partner in self._tables:
            most = np.zeros(rest.start, np.int64)
            np.maximum.at(most, partner[partner >= 0], count[rest][partner >= 0])
            clipped = np.minimum(most, count[: rest.start])
            matches.append(np.bincount(text[: rest.start], clipped, size))
        lengths, others, owner = self._lengths[:size], self._lengths[size:], self._owner[size:]
        by_closeness = np.lexsort((others, np.abs(others - lengths[owner]), owner))
        closest = others[by_closeness[np.cumsum(self._reference_counts) - self._reference_counts]]
        ngrams = [np.maximum(lengths - order, 0) for order in range(ORDERS)]
        return np.column_stack([*matches, *ngrams, lengths, closest]).astype(float)


def bleu(counts: Array, longest: int = ORDERS) -> Array:
    """Of each row of `bleu_counts`, or of sums of such rows."""
    precisions = (counts[:, :ORDERS] + _TINY) / (counts[:, ORDERS : 2 * ORDERS] + _SMALL)
    ratio = (counts[:, -2] + _TINY) / (counts[:, -1] + _SMALL)
    brevity_penalty = np.exp(np.minimum(0, 1 - 1 / ratio))
    scores: Array = precisions[:, :longest].prod(1) ** (1 / longest) * brevity_penalty
    return scores


def common_length(first: Tokens, second: Tokens) -> int:
    """Of the longest common subsequence, with a row of the usual table in one integer's bits."""
    places: dict[str, int] = {}
    for at, word in enumerate(first):
        places[word] = places.get(word, 0) | 1 << at
    row = ones = (1 << len(first)) - 1
    for word in second:
        matched = row & places.get(word, 0)
        row = ((row + matched) | (row - matched)) & ones
    return len(first) - row.bit_count()


def rouge_l(candidate: Tokens, references: Sequence[Tokens]) -> float:
    lengths = [common_length(candidate, reference) for reference in references]
    if not max(lengths):
        return 0.0
    precision = max(lengths) / len(candidate)
    recall = max(n / len(reference) for n, reference in zip(lengths, references, strict=True) if n)
    return (1 + ROUGE_BETA**2) * precision * recall / (recall + ROUGE_BETA**2 * precision)


class _OnTokens(Metric):
    def counted(self, cases: Sequence[Case]) -> NgramCounts:
        """Once for all metrics."""
        run = self.context
        if run.shared.get("counted cases") is not cases:
            if run.tokenize == "space" and any(lacks_spaces(case.text) for case in cases):
                log.warn("some texts have no spaces between words. Use --tokenize ptb.")
            run.shared["counted cases"] = cases
            run.shared["counted"] = NgramCounts(cases, TOKENISERS[run.tokenize])
        counted: NgramCounts = run.shared["counted"]
        return counted


@METRICS.add
class CiderD(_OnTokens):
    name, label, order = "cider_d", "CIDEr-D", 1
    needs_corpus = True

    def signature(self) -> dict[str, object]:
        return {"idf": "references"}

    def scores(self, cases: Sequence[Case]) -> Array:
        # An image's references are one document, however many candidates it has.
        documents = {(case.unit, case.references): at for at, case in enumerate(cases)}
        if len(documents) > 1:
            is_document = np.isin(range(len(cases)), list(documents.values()))
            return self.counted(cases).cider_d(is_document)
        log.warn(
            "CIDEr-D weighs n-grams by how few images have them (idf), which needs several "
            "images. It is left empty for one: score the whole set in one run."
        )
        return np.full(len(cases), np.nan)


@METRICS.add
class Bleu(_OnTokens):
    name, label, order = "bleu", "BLEU-4", 20
    from_counts = staticmethod(bleu)

    def scores(self, cases: Sequence[Case]) -> Array:
        return self.counted(cases).bleu_counts()


@METRICS.add
class RougeL(_OnTokens):
    name, label, order = "rouge_l", "ROUGE-L", 21

    def scores(self, cases: Sequence[Case]) -> Array:
        counted = self.counted(cases)
        return np.array(list(map(rouge_l, counted.candidates, counted.references)))


@METRICS.add
class Length(Metric):
    name, label, order = "length", "Length in words", 30
    needs_references = False

    def scores(self, cases: Sequence[Case]) -> Array:
        return np.array([len(words_of(case.text)) for case in cases], float)
