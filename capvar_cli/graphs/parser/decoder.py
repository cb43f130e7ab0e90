"""From the encoder's states to what passages say: the parser's heads, in numpy.

Many passages are decoded at once, and none may depend on its neighbours. So layers treat all
rows alike, and sums stay within a passage. training/parser/network.py has the same heads in torch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capvar_cli.graphs.parser.reading import Mention, Reading
from capvar_cli.graphs.parser.words import STOP, is_word
from capvar_cli.text import wordnet
from capvar_cli.text.numbers import in_digits

Array = NDArray[Any]

OUTSIDE, OBJECT_START, OBJECT_INSIDE, ATTRIBUTE_START, ATTRIBUTE_INSIDE = range(5)
TAG_COUNT = 5

# Distances between spans are clipped to these, counted in words, in spans and in sentences.
REACH, SPAN_REACH, SENTENCE_REACH = 16, 6, 2


@dataclass
class Labels:
    """The classes and rewrite tables learned from the training set. Class 0 is always "none"."""

    verbs: list[str]
    prepositions: list[str]
    # For each verb class, the prepositions that were seen with it: `wear`, but not `wear with`.
    verb_prepositions: dict[str, list[str]]
    verb_lemmas: dict[str, str]
    object_names: dict[str, str]
    attribute_names: dict[str, str]

    def name(self, words: list[str], is_attribute: bool, digits: bool = True) -> str:
        name = " ".join(words).replace(" 's", "'s")
        if is_attribute:
            return self.attribute_names.get(name) or (in_digits(name) if digits else name)
        return self.object_names.get(name, name)

    def verb_lemma(self, word: str) -> str:
        return self.verb_lemmas.get(word) or wordnet.verb_lemma(word)

    def pairings(self) -> list[list[float]]:
        """To add to the prepositions' scores: a row for each verb class, then one for words."""
        allowed = [*map(self.verb_prepositions.__getitem__, self.verbs), self.prepositions]
        return [[0 if word in row else -1e9 for word in self.prepositions] for row in allowed]


# A multiple of the rows that any BLAS kernel takes at once, so that none is treated as an edge.
TILE_ROWS = 48
# In the first and last 8 of every 320 columns, OpenBLAS's AVX2 kernel rounds some rows differently.
# So columns go in narrower blocks, between margins that are thrown away.
TILE_COLUMNS, MARGIN = 240, 8


class Linear:
    """A layer that gives a row the same bits, whichever rows stand around it.

    Matrix products round differently at different sizes, so they are made in tiles of one size.
    """

    def __init__(self, weight: Array, bias: Array) -> None:
        self.inputs, self._bias = weight.shape[1], bias
        blocks = np.array_split(weight, -(-len(weight) // TILE_COLUMNS))
        self._blocks = [
            np.ascontiguousarray(np.pad(block.T, ((0, 0), (MARGIN, MARGIN + -len(block) % MARGIN))))
            for block in blocks
        ]
        self._widths, self._rows = list(map(len, blocks)), TILE_ROWS
        probe = np.sin(np.arange(self.inputs, dtype=np.float32))
        outputs = self(np.tile(probe, (TILE_ROWS, 1)))
        if (outputs != outputs[0]).any():  # a library with other habits
            self._rows = 1

    def __call__(self, inputs: Array) -> Array:
        rows, whole = len(inputs), len(inputs) // self._rows
        tiles = inputs[: whole * self._rows].reshape(whole, self._rows, self.inputs)
        rest = np.zeros((self._rows, self.inputs), np.float32)
        rest[: rows % self._rows] = inputs[whole * self._rows :]
        outputs, start = np.empty((rows, len(self._bias)), np.float32), 0
        for block, width in zip(self._blocks, self._widths, strict=True):
            products = np.empty((whole + 1, self._rows, block.shape[1]), np.float32)
            np.matmul(tiles, block, out=products[:whole])
            if rows % self._rows:
                np.matmul(rest, block, out=products[whole])
            kept = products.reshape(-1, block.shape[1])[:rows, MARGIN : MARGIN + width]
            np.add(kept, self._bias[start : start + width], out=outputs[:, start : start + width])
            start += width
        return outputs


_NEVER_OBJECTS = frozenset("a an the and or of in on at to with is are there this that".split())
# They can take part in a relation, but a sentence that has only these names nothing.
_PRONOUNS = frozenset("i you he she it we they me him her us them".split())


def tagged_spans(words: list[str], tags: list[int]) -> list[list[int]]:
    """First word, last word and is-attribute, for each tagged span."""
    spans: list[list[int]] = []
    for at, tag in enumerate(tags):
        if tag == OUTSIDE or not is_word(words[at]):
            continue
        is_attribute = int(tag >= ATTRIBUTE_START)
        if tag == OBJECT_START and words[at] in _NEVER_OBJECTS:
            continue
        continues = tag in (OBJECT_INSIDE, ATTRIBUTE_INSIDE)
        if continues and spans and spans[-1][1:] == [at - 1, is_attribute]:
            spans[-1][1] = at
        else:
            spans.append([at, at, is_attribute])
    return spans


def names_nothing(words: list[str], spans: list[list[int]]) -> bool:
    return all(kind or words[last] in _PRONOUNS for _, last, kind in spans)


def _distance(start: Array, end: Array, reach: int) -> Array:
    """The row of a distance in a table."""
    rows: Array = np.minimum(np.maximum(end - start, -reach), reach) + reach
    return rows


def _slices(sizes: Array) -> Iterator[slice]:
    return (slice(*ends) for ends in pairwise([0, *sizes.cumsum().tolist()]))


class _Layout(NamedTuple):
    """The words, spans and pairs of several passages, each numbered through."""

    words: list[str]
    word_counts: Array  # for each passage
    span_counts: Array
    owner_counts: Array  # of the spans that are objects
    passage: Array  # for each span
    first: Array
    last: Array
    kinds: Array
    owner: Array  # for each pair: a passage has all its objects by all its spans
    other: Array


def _layout(passages: Sequence[list[str]], spans: Sequence[list[list[int]]]) -> _Layout:
    word_counts, span_counts = (np.array(list(map(len, parts))) for parts in (passages, spans))
    passage = np.arange(len(passages)).repeat(span_counts)
    first, last, kinds = np.array([span for own in spans for span in own]).T
    start = (word_counts.cumsum() - word_counts)[passage]
    owners = (kinds == 0).nonzero()[0]
    partners, first_partner = span_counts[passage[owners]], span_counts.cumsum() - span_counts
    shifts = first_partner[passage[owners]] - (partners.cumsum() - partners)
    return _Layout(
        words=[word for words in passages for word in words],
        word_counts=word_counts,
        span_counts=span_counts,
        owner_counts=np.bincount(passage[owners], minlength=len(passages)),
        passage=passage,
        first=first + start,
        last=last + start,
        kinds=kinds,
        owner=owners.repeat(partners),
        other=np.arange(partners.sum()) + shifts.repeat(partners),
    )


class Decoder:
    def __init__(self, weights: dict[str, Array], labels: Labels) -> None:
        self._labels = labels
        self._tables = {name.removesuffix(".weight"): value for name, value in weights.items()}
        self._layers = {
            name: Linear(matrix, weights[f"{name}.bias"])
            for name, matrix in self._tables.items()
            if f"{name}.bias" in weights
        }
        self._width = len(weights["pair.bias"])
        self._pairings = np.array(labels.pairings(), np.float32)
        self._reads_passages = "sentence_distance" in self._tables
        # One look-up for all that a pair gets from its place.
        self._places = self._tables["kind"]
        for name in ("sentence_distance", "span_distance", "word_distance"):
            if name in self._tables:
                places = self._tables[name][:, None] + self._places
                self._places = places.reshape(-1, self._width)

    def read(self, passages: Sequence[list[str]], states: Array) -> list[Reading]:
        """`states` has a row for each word of all the passages."""
        readings, counts = list(map(Reading, passages)), np.array(list(map(len, passages)))
        tags = self._layers["tag"](states).argmax(1).tolist()
        spans = [
            [] if names_nothing(words, own := tagged_spans(words, tags[part])) else own
            for words, part in zip(passages, _slices(counts), strict=True)
        ]
        if not any(spans):
            return readings
        at = _layout(passages, spans)
        pairs = self._pair_states(at, states)
        if self._reads_passages:
            pairs = self._among_neighbours(at, pairs)
        edges = self._edges(at, pairs)

        digits = self._reads_passages  # format 1 must agree with its graphs in users' caches
        found: list[tuple[Reading, int, str]] = []  # for each span, with its mention's position
        for reading, own in zip(readings, spans, strict=True):
            for first, last, kind in own:
                name = self._labels.name(reading.words[first : last + 1], bool(kind), digits)
                found.append((reading, len(reading.mentions), name))
                if not kind:
                    reading.mentions.append(Mention(name, first, last))
        is_link = at.kinds[at.other[edges]] == 0
        predicates = iter(self._predicates(at, states, pairs, edges[is_link]))
        ends = (at.owner[edges].tolist(), at.other[edges].tolist(), is_link.tolist())
        for owner, other, is_relation in zip(*ends, strict=True):
            (reading, subject, _), (_, target, name) = found[owner], found[other]
            if is_relation:
                reading.relations.append((subject, next(predicates), target))
            else:
                reading.attributes.append((subject, name))
        return readings

    def _pair_states(self, at: _Layout, states: Array) -> Array:
        width, owner, other, last = self._width, at.owner, at.other, at.last
        spans = self._layers["span"]((states[at.first] + states[last]) / 2)
        place = _distance(last[owner], last[other], REACH) * (2 * SPAN_REACH + 1)
        place += _distance(owner, other, SPAN_REACH)
        if self._reads_passages:
            sentences = np.cumsum([word == STOP for word in at.words])[last]
            place *= 2 * SENTENCE_REACH + 1
            place += _distance(sentences[owner], sentences[other], SENTENCE_REACH)
        features = spans[owner, : 2 * width]
        others, summed = spans[other, 2 * width :], self._places[2 * place + at.kinds[other]]
        summed += features[:, :width]
        summed += others[:, :width]
        if self._reads_passages:
            summed += self._words_between(at, states)
        np.maximum(summed, 0, out=features[:, :width])
        features[:, width:] *= others[:, width:]
        pairs = self._layers["pair"](features)
        return np.maximum(pairs, 0, out=pairs)

    def _words_between(self, at: _Layout, states: Array) -> Array:
        totals = self._layers["between"](states)
        for part in _slices(at.word_counts):
            totals[part].cumsum(0, out=totals[part])
        low = np.minimum(at.last[at.owner], at.last[at.other])
        high = np.maximum(np.maximum(at.first[at.owner], at.first[at.other]) - 1, low)
        between: Array = totals[high]
        between -= totals[low]
        between /= np.sqrt(np.maximum(high - low, 1).astype(np.float32))[:, None]
        return between

    def _among_neighbours(self, at: _Layout, pairs: Array) -> Array:
        width = self._width
        weighted = pairs * ((1 + np.tanh(self._layers["first_edge"](pairs) / 2)) / 2)
        from_owner = np.empty((at.owner_counts.sum(), width), np.float32)
        heard = np.zeros((len(at.kinds), 2 * width), np.float32)
        counts = (at.owner_counts * at.span_counts, at.owner_counts, at.span_counts)
        for part, owners, spans in zip(*map(_slices, counts), strict=True):
            if part.stop > part.start:
                grid = weighted[part].reshape(owners.stop - owners.start, -1, width)
                from_owner[owners], heard[spans, width:] = grid.sum(1), grid.sum(0)
        heard[at.kinds == 0, :width] = from_owner
        told, again = self._layers["neighbours"](heard), self._layers["pair_again"](pairs)
        again += told[at.owner, :width]
        again += told[at.other, width:]
        pairs += np.maximum(again, 0, out=again)
        return pairs

    def _edges(self, at: _Layout, pairs: Array) -> Array:
        """The indices of the pairs that have an edge."""
        scores = self._layers["edge"](pairs)[:, 0]
        is_edge = scores > 0
        # A word tagged as an attribute describes something: at least its likeliest owner.
        described = at.kinds[at.other].nonzero()[0]
        ranked = described[np.lexsort((-scores[described], at.other[described]))]
        is_edge[ranked[np.diff(at.other[ranked], prepend=-1) > 0]] = True
        return np.flatnonzero(is_edge)

    def _predicates(self, at: _Layout, states: Array, pairs: Array, links: Array) -> list[str]:
        if not len(links):
            return []
        pairs = pairs[links]
        attended, word_scores, words = self._pointed_at(at, states, pairs, links)
        features = np.concatenate([pairs, attended], 1)
        verbs = np.column_stack([self._layers["verb"](features), word_scores])
        # The best verb and preposition together. A word of the text can take any preposition.
        prepositions = self._layers["preposition"](features)[:, None] + self._pairings
        chosen = (verbs + prepositions.max(2)).argmax(1)
        best = prepositions[np.arange(len(pairs)), chosen].argmax(1)
        labels = self._labels
        predicates = []
        for verb, word, preposition in zip(chosen.tolist(), words, best.tolist(), strict=True):
            said = labels.verbs[verb] if verb < len(labels.verbs) else labels.verb_lemma(word)
            predicates.append(f"{said} {labels.prepositions[preposition]}".strip())
        return predicates

    def _pointed_at(
        self, at: _Layout, states: Array, pairs: Array, links: Array
    ) -> tuple[Array, Array, list[str]]:
        """For each link: what it attends to, and the best word as a verb, after its score."""
        width, passage = self._width, at.passage[at.owner[links]]
        projected = self._layers["word"](states)
        pointers = self._layers["pointer"](pairs).reshape(2 * len(pairs), -1)
        # The scores by distance, for as many words as the longest passage has.
        starts = (at.word_counts.cumsum() - at.word_counts)[passage].repeat(2)[:, None]
        words, rows = starts + np.arange(at.word_counts.max()), np.arange(len(pointers))[:, None]
        subjects, targets = (at.last[end[links]].repeat(2)[:, None] for end in (at.owner, at.other))
        scores = pointers[rows, width + _distance(subjects, words, REACH)]
        scores += pointers[rows, width + 2 * REACH + 1 + _distance(targets, words, REACH)]
        queries = pointers[:, :width] / np.float32(width**0.5)
        attended = np.empty((len(links), width), np.float32)
        counts = np.bincount(passage, minlength=len(at.word_counts))
        for part, own in zip(_slices(at.word_counts), _slices(counts), strict=True):
            if own.stop > own.start:
                both = slice(2 * own.start, 2 * own.stop)
                block = scores[both, : part.stop - part.start]
                block += queries[both] @ projected[part, :width].T
                attention = np.exp(block[1::2] - block[1::2].max(1, keepdims=True))
                attention /= attention.sum(1, keepdims=True)
                attended[own] = attention @ projected[part, width:]
        is_verb = np.array(list(map(is_word, at.words))).take(words[::2], mode="clip")
        is_verb &= words[::2] < starts[::2] + at.word_counts[passage][:, None]
        as_verbs = np.where(is_verb, scores[::2], -np.inf)
        best = (starts[::2, 0] + as_verbs.argmax(1)).tolist()
        return attended, as_verbs.max(1), [at.words[word] for word in best]
