"""The parser in torch: its batches, its network, and ensembles that teach or score one."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from capvar_cli.graphs.graph import Graph, join_graphs, make_graph
from capvar_cli.graphs.parser import decoder
from capvar_cli.graphs.parser.decoder import REACH, SENTENCE_REACH, SPAN_REACH, TAG_COUNT, Labels
from capvar_cli.graphs.parser.words import PieceEncoder, is_word, sentence_numbers, split_passages
from capvar_cli.models.devices import Placement
from capvar_cli.training.parser.examples import Example, Relation, Span

IGNORED = -100


@dataclass
class Batch:
    ids: Tensor
    attention_mask: Tensor
    word_starts: Tensor
    tags: Tensor
    # A row per (object, span): text, first and last word of each, span distance, is attribute.
    pairs: Tensor
    is_edge: Tensor
    # A row per relation: its pair, its verb (a class, or past them a word) and its preposition.
    relations: Tensor
    sentences: Tensor  # of each word

    def to(self, device: str) -> "Batch":
        return Batch(**{k: v.to(device) for k, v in vars(self).items()})

    def with_pieces(self, examples: Sequence[Example], pieces: PieceEncoder) -> "Batch":
        """The same batch for a network with another vocabulary."""
        return replace(self, **_encoded(examples, pieces))


def _padded(rows: Sequence[list[int]], filler: int) -> Tensor:
    width = max(map(len, rows))
    return torch.from_numpy(np.array([row + [filler] * (width - len(row)) for row in rows]))


def _encoded(examples: Sequence[Example], pieces: PieceEncoder) -> dict[str, Tensor]:
    ids, starts = zip(*(pieces.encode(example.words) for example in examples), strict=True)
    return {
        "ids": _padded(ids, 0),
        "attention_mask": _padded([[1] * len(row) for row in ids], 0),
        "word_starts": _padded(starts, 0),
    }


def make_batch(examples: Sequence[Example], pieces: PieceEncoder, labels: Labels) -> Batch:
    verbs = {name: number for number, name in enumerate(labels.verbs)}
    prepositions = {name: number for number, name in enumerate(labels.prepositions)}
    spans: list[tuple[int, ...]] = []  # text, first word, last word, is attribute
    owners: list[int] = []
    others: list[int] = []
    edges, relations = [], []
    for row, example in enumerate(examples):
        values = {value for _, value in example.attributes}
        ranks = {span: rank for rank, span in enumerate(sorted({*example.objects, *values}))}
        first_pair = {}
        for owner in example.objects:
            first_pair[owner] = len(owners)
            owners += [len(spans) + ranks[owner]] * len(ranks)
            others += range(len(spans), len(spans) + len(ranks))
        spans += [(row, span.start, span.end - 1, span in values) for span in ranks]
        edges += [first_pair[owner] + ranks[value] for owner, value in example.attributes]
        by_pair = {first_pair[r.subject] + ranks[r.object]: r for r in reversed(example.relations)}
        for pair, r in sorted(by_pair.items()):
            verb = verbs.get(r.verb, IGNORED) if r.verb_at is None else len(verbs) + r.verb_at
            relations.append((pair, verb, prepositions.get(r.preposition, IGNORED)))
        edges += by_pair
    table = np.array(spans, np.int64).reshape(-1, 4)
    owning, other = np.array(owners, np.int64), np.array(others, np.int64)
    pairs = np.column_stack([table[owning, :3], table[other, 1:3], other - owning, table[other, 3]])
    is_edge = np.zeros(len(pairs), np.float32)
    is_edge[edges] = 1
    return Batch(
        **_encoded(examples, pieces),
        tags=_padded([example.tags() for example in examples], IGNORED),
        pairs=torch.from_numpy(pairs),
        is_edge=torch.from_numpy(is_edge),
        relations=torch.from_numpy(np.array(relations, np.int64).reshape(-1, 3)),
        sentences=_padded([sentence_numbers(example.words) for example in examples], 0),
    )


def by_length(lengths: Sequence[int], tokens: int, rng: random.Random) -> list[list[int]]:
    """Indices in groups of about equal lengths, in random order. The jitter mixes kinds of text."""
    groups: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda i: lengths[i] + 1.5 * rng.random()):
        if not groups or (len(groups[-1]) + 1) * lengths[index] > tokens:
            groups.append([])
        groups[-1].append(index)
    rng.shuffle(groups)
    return groups


WIDTH = 160


class Scores(NamedTuple):
    """Logits, or the probabilities that they should give."""

    tags: Tensor
    edges: Tensor  # a column for each round; the last one counts
    verbs: Tensor
    prepositions: Tensor

    def probabilities(self) -> "Scores":
        tags, edges, verbs, prepositions = (tensor.float() for tensor in self)
        return Scores(
            tags.softmax(-1), edges[:, -1].sigmoid(), verbs.softmax(-1), prepositions.softmax(-1)
        )


def _offset(distance: Tensor, reach: int) -> Tensor:
    return distance.clamp(-reach, reach) + reach


def _rows(table: Tensor, indices: Tensor) -> Tensor:
    """Its gradient is much faster than that of `table[indices]`."""
    return table.index_select(0, indices)


class Heads(nn.Module):
    def __init__(self, hidden: int, labels: Labels, passages: bool) -> None:
        super().__init__()
        self.tag = nn.Linear(hidden, TAG_COUNT)
        self.span = nn.Linear(hidden, 4 * WIDTH)
        self.word = nn.Linear(hidden, 2 * WIDTH)
        self.word_distance = nn.Embedding(2 * REACH + 1, WIDTH)
        self.span_distance = nn.Embedding(2 * SPAN_REACH + 1, WIDTH)
        self.kind = nn.Embedding(2, WIDTH)
        self.pair = nn.Linear(2 * WIDTH, WIDTH)
        self.edge = nn.Linear(WIDTH, 1)
        # Two pointers, to the verb and to the preposition. Each has a query, and a score for
        # every distance from the subject and from the object.
        self.pointer = nn.Linear(WIDTH, 2 * (WIDTH + 2 * (2 * REACH + 1)))
        self.verb = nn.Linear(2 * WIDTH, len(labels.verbs))
        self.preposition = nn.Linear(2 * WIDTH, len(labels.prepositions))
        for table in (self.word_distance, self.span_distance, self.kind):
            nn.init.normal_(table.weight, std=0.1)
        # Format 1 has none of the layers below.
        self.passages = passages
        if passages:
            self.sentence_distance = nn.Embedding(2 * SENTENCE_REACH + 1, WIDTH)
            nn.init.normal_(self.sentence_distance.weight, std=0.1)
            self.between = nn.Linear(hidden, WIDTH)
            self.first_edge = nn.Linear(WIDTH, 1)
            self.neighbours = nn.Linear(2 * WIDTH, 2 * WIDTH)
            self.pair_again = nn.Linear(WIDTH, WIDTH)

    def forward(self, words: Tensor, batch: Batch) -> Scores:
        pairs = self._pair_states(words, batch)
        rounds = []
        if self.passages:
            rounds.append(self.first_edge(pairs))
            pairs = self._among_neighbours(pairs, rounds[0].sigmoid(), batch)
        chosen = batch.relations[:, 0]
        verbs, prepositions = self._predicates(
            words, batch.tags == IGNORED, _rows(pairs, chosen), batch.pairs[chosen]
        )
        edges = torch.cat([*rounds, self.edge(pairs)], 1)
        return Scores(self.tag(words), edges, verbs, prepositions)

    def loss(self, words: Tensor, batch: Batch, taught: Scores | None = None) -> Tensor:
        """Summed over all decisions, so that a long caption weighs more than a short one.

        The targets are the batch's labels, or else the probabilities in `taught`.
        """

        def cross_entropy(scores: Tensor, targets: Tensor) -> Tensor:
            return functional.cross_entropy(scores.float(), targets, reduction="sum")

        scores = self(words, batch)
        if taught is None:
            targets = Scores(batch.tags, batch.is_edge, *batch.relations[:, 1:].unbind(1))
        else:
            is_padding = batch.tags[..., None] == IGNORED
            targets = taught._replace(tags=taught.tags.masked_fill(is_padding, 0))
        edge_loss = functional.binary_cross_entropy_with_logits(
            scores.edges.float(), targets.edges[:, None].expand_as(scores.edges), reduction="none"
        )
        return (
            cross_entropy(scores.tags.flatten(0, 1), targets.tags.flatten(0, 1))
            + edge_loss.mean(1).sum()
            + cross_entropy(scores.verbs, targets.verbs)
            + cross_entropy(scores.prepositions, targets.prepositions)
        )

    def _pair_states(self, words: Tensor, batch: Batch) -> Tensor:
        start = batch.pairs[:, :1] * words.shape[1]
        own_first, own_last, other_first, other_last = (start + batch.pairs[:, 1:5]).unbind(1)
        as_owner, as_other = self.span(words).flatten(0, 1).chunk(2, -1)
        owner = (_rows(as_owner, own_first) + _rows(as_owner, own_last)) / 2
        other = (_rows(as_other, other_first) + _rows(as_other, other_last)) / 2
        summed = (
            owner[:, :WIDTH]
            + other[:, :WIDTH]
            + self.word_distance(_offset(other_last - own_last, REACH))
            + self.span_distance(_offset(batch.pairs[:, 5], SPAN_REACH))
            + self.kind(batch.pairs[:, 6])
        )
        if self.passages:
            sentences = batch.sentences.flatten()
            apart = sentences[other_last] - sentences[own_last]
            summed = summed + self.sentence_distance(_offset(apart, SENTENCE_REACH))
            totals = self.between(words).float().cumsum(1).flatten(0, 1)
            low = torch.minimum(own_last, other_last)
            high = torch.maximum(torch.maximum(own_first, other_first) - 1, low)
            between = _rows(totals, high) - _rows(totals, low)
            summed = summed + between / (high - low).clamp(min=1).sqrt()[:, None]
        features = torch.cat([summed.relu(), owner[:, WIDTH:] * other[:, WIDTH:]], 1)
        states: Tensor = self.pair(features).relu()
        return states

    def _among_neighbours(self, states: Tensor, likelihood: Tensor, batch: Batch) -> Tensor:
        """Each pair hears of the likely edges that leave and reach its two spans."""
        start = batch.pairs[:, 0] * batch.tags.shape[1]
        owner, other = start + batch.pairs[:, 2], start + batch.pairs[:, 4]
        weighted = (likelihood * states).float()
        empty = weighted.new_zeros(batch.tags.numel(), WIDTH)
        heard = torch.cat([empty.index_add(0, ends, weighted) for ends in (owner, other)], 1)
        as_owner, as_other = self.neighbours(heard).chunk(2, 1)
        news = self.pair_again(states) + _rows(as_owner, owner) + _rows(as_other, other)
        result: Tensor = states + news.relu()
        return result

    def _predicates(
        self, words: Tensor, is_padding: Tensor, states: Tensor, pairs: Tensor
    ) -> tuple[Tensor, Tensor]:
        row, positions = pairs[:, 0], torch.arange(words.shape[1], device=words.device)
        keys, values = _rows(self.word(words), row).chunk(2, -1)
        pointers = self.pointer(states).unflatten(1, (2, self.pointer.out_features // 2))
        scores = pointers[..., :WIDTH] @ keys.transpose(1, 2) / WIDTH**0.5
        by_distance = pointers[..., WIDTH:].chunk(2, -1)
        for table, anchor in zip(by_distance, (pairs[:, 2], pairs[:, 4]), strict=True):
            offsets = _offset(positions - anchor[:, None], REACH)
            scores = scores + table.gather(2, offsets[:, None].expand(-1, 2, -1))
        scores = scores.masked_fill(is_padding[row][:, None], -1e4)
        attended = (scores[:, 1:].softmax(-1) @ values)[:, 0]
        features = torch.cat([states, attended], 1)
        return torch.cat([self.verb(features), scores[:, 0]], 1), self.preposition(features)


class Network(nn.Module):
    def __init__(self, encoder: Any, labels: Labels, passages: bool) -> None:
        super().__init__()
        self.encoder = encoder
        self.heads = Heads(encoder.config.hidden_size, labels, passages)

    def words(self, batch: Batch) -> Tensor:
        states = self.encoder(input_ids=batch.ids, attention_mask=batch.attention_mask)[0]
        firsts = batch.word_starts[..., None].expand(-1, -1, states.shape[2])
        return functional.dropout(states.gather(1, firsts), 0.1, self.training)


WORDS_PER_BATCH = {"cpu": 1024, "mps": 4096, "cuda": 16384}


def graph_of_example(example: Example, labels: Labels) -> Graph:
    def name(span: Span, is_attribute: bool = False) -> str:
        return labels.name(example.words[span.start : span.end], is_attribute)

    return make_graph(
        map(name, example.objects),
        ((name(owner), name(value, True)) for owner, value in example.attributes),
        (
            (name(r.subject), f"{r.verb} {r.preposition}".strip(), name(r.object))
            for r in example.relations
        ),
    )


def _spans_only(words: list[str], tags: list[int]) -> Example:
    """Each attribute goes to the first object, until the edges are known."""
    spans = decoder.tagged_spans(words, tags[: len(words)])
    if decoder.names_nothing(words, spans):
        return Example(words)
    objects = [Span(first, last + 1) for first, last, kind in spans if not kind]
    values = [Span(first, last + 1) for first, last, kind in spans if kind]
    return Example(words, objects, [(objects[0], value) for value in values])


@dataclass
class Ensemble:
    networks: Sequence[Network]
    pieces: Sequence[PieceEncoder]
    labels: Labels
    place: Placement

    @torch.no_grad()
    def words(self, batches: Sequence[Batch]) -> list[Tensor]:
        """Each network's states, from the batch in its own word pieces."""
        with self.place.autocast(on_cpu=False):
            return [net.words(batch) for net, batch in zip(self.networks, batches, strict=True)]

    @torch.no_grad()
    def mean(self, words: Sequence[Tensor], batch: Batch) -> Scores:
        """The networks' mean probabilities."""
        batch = batch.to(self.place.device)
        with self.place.autocast(on_cpu=False):
            scores = [net.heads(w, batch) for net, w in zip(self.networks, words, strict=True)]
        parts = zip(*(score.probabilities() for score in scores), strict=True)
        return Scores(*(torch.stack(part).mean(0) for part in parts))

    def label(self, passages: Sequence[list[str]]) -> list[Example]:
        lengths = [len(words) for words in passages]
        found: dict[int, Example] = {}
        for group in by_length(lengths, WORDS_PER_BATCH[self.place.device], random.Random(0)):
            found.update(zip(group, self._label([passages[i] for i in group]), strict=True))
        return [found[index] for index in range(len(passages))]

    def parse(self, texts: Sequence[str], passage_words: int) -> list[Graph]:
        split = [split_passages(text, passage_words) for text in texts]
        labelled = iter(self.label([words for pieces in split for words in pieces]))
        return [
            join_graphs([graph_of_example(next(labelled), self.labels) for _ in pieces])
            for pieces in split
        ]

    def _label(self, passages: list[list[str]]) -> list[Example]:
        examples = [Example(words) for words in passages]
        batch = make_batch(examples, self.pieces[0], self.labels)
        words = self.words(
            [batch.with_pieces(examples, p).to(self.place.device) for p in self.pieces]
        )
        tags = self.mean(words, batch).tags.argmax(-1).tolist()
        examples = list(map(_spans_only, passages, tags))
        batch = make_batch(examples, self.pieces[0], self.labels)
        edges = self.mean(words, batch).edges.cpu()
        is_attribute = batch.pairs[:, 6] == 1
        links = ((edges > 0.5) & ~is_attribute).nonzero()
        scores = self.mean(words, replace(batch, relations=links))
        results = [Example(example.words, example.objects) for example in examples]
        described = is_attribute & ((edges > 0.5) | _is_likeliest_owner(edges, batch))
        for row, owner, value in _ends(batch.pairs[described]):
            results[row].attributes.append((owner, value))
        related = list(_ends(batch.pairs[links[:, 0]]))
        predicates = self._predicates(scores, [passages[row] for row, _, _ in related])
        for (row, subject, target), predicate in zip(related, predicates, strict=True):
            results[row].relations.append(Relation(subject, target, *predicate))
        return results

    def _predicates(
        self, scores: Scores, passages: list[list[str]]
    ) -> Iterator[tuple[str, int | None, str]]:
        classes = len(self.labels.verbs)
        pairings = torch.tensor(self.labels.pairings(), device=self.place.device)
        best, prepositions = (scores.prepositions.log()[:, None] + pairings).max(2)
        kinds = torch.arange(scores.verbs.shape[1], device=self.place.device).clamp(max=classes)
        ranked = (scores.verbs.log() + best[:, kinds]).argsort(1, descending=True)
        choices = ranked[:, :8].tolist()
        for words, own, row in zip(passages, choices, prepositions.tolist(), strict=True):
            usable = {classes + at for at, word in enumerate(words) if is_word(word)}
            choice = next((c for c in own if c < classes or c in usable), 0)
            preposition = self.labels.prepositions[row[min(choice, classes)]]
            if choice < classes:
                yield self.labels.verbs[choice], None, preposition
            else:
                at = choice - classes
                yield self.labels.verb_lemma(words[at]), at, preposition


def _is_likeliest_owner(edges: Tensor, batch: Batch) -> Tensor:
    others = batch.pairs[:, 0] * batch.tags.shape[1] + batch.pairs[:, 4]
    highest = edges.new_zeros(batch.tags.numel()).scatter_reduce(0, others, edges, "amax")
    return edges == highest[others]


def _ends(pairs: Tensor) -> Iterator[tuple[int, Span, Span]]:
    for row, own_first, own_last, other_first, other_last in pairs[:, :5].tolist():
        yield row, Span(own_first, own_last + 1), Span(other_first, other_last + 1)
