"""`--merge linked`: which mentions in an image's captions stand for one thing."""

import hashlib
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
from safetensors.numpy import load

from capvar_cli.graphs.exclusions import exclude_each_other
from capvar_cli.graphs.graph import Graph, bare_name, numbered
from capvar_cli.graphs.mentions import Array, Caption, Features, Lexicon, Network, Scene, Thing
from capvar_cli.graphs.names import object_lemma, senses_of
from capvar_cli.graphs.restatements import join_restated, read_caption
from capvar_cli.text.wordnet import is_below

SHIPPED_LINKER = Path(__file__).parents[1] / "data" / "linker.safetensors"

# Where the names alone give less, no context makes two mentions one thing.
LEAST_BY_NAME = 0.02
# Whole numbers add up exactly, so the sums stay symmetric.
_STEPS, _NEVER = 10_000, -1e10
# Clusters join while the mean chance of their pairs is this or more. recipes/linker says why.
LEAST_CHANCE = 0.63
# It is this with 15 captions or more, where the rare names that stay alone add up.
LEAST_OF_MANY = 0.5
# Every pair within a block is scored, and blocks are joined by their things' names. So time
# grows with the captions, and not with their square.
BLOCK_MENTIONS = 400
# Like contexts alone make a `cup` look like a `plate`, so such names' chances count for less.
UNRELATED_WEIGHT = 0.9


def read_networks() -> tuple[list[Network], str]:
    """The networks of single names, of their pairs and of each round; and their digest."""
    content = SHIPPED_LINKER.read_bytes()
    tensors = {name: values.astype(np.float32) for name, values in load(content).items()}
    networks = [
        Network(*(tensors[f"{number}.{name}"] for name in Network._fields))
        for number in range(len(tensors) // len(Network._fields))
    ]
    return networks, hashlib.sha256(content).hexdigest()[:8]


def _chances(network: Network, features: Features, wanted: Array) -> Array:
    """A symmetric matrix, which is zero where `wanted` is false."""
    rows, columns = wanted.nonzero()
    logits = np.zeros(wanted.shape, np.float32)
    logits[rows, columns] = network(features.table(rows, columns))
    return np.where(wanted, (1 + np.tanh((logits + logits.T) / 4)) / 2, 0)


def after_rounds(scene: Scene, networks: Sequence[Network]) -> tuple[Array, Array]:
    """The chances, and the pairs that are in question."""
    by_name = scene.by_mention(_chances(networks[0], scene.of_names, ~scene.contradictions))
    wanted = (by_name >= LEAST_BY_NAME) & ~scene.apart
    chances = np.where(wanted, by_name, 0)
    for network in networks[1:]:
        chances = _chances(network, scene.of_mentions(chances), wanted)
    return chances, wanted


def average_linkage(chances: Array, apart: Array, least: float) -> Array:
    """A label for each row. No two that are `apart` share one.

    Clusters that are each other's best join all at once. For average linkage, that gives what
    joining the best pair each time does, in far fewer steps.
    """
    sums = np.where(apart, _NEVER, np.rint(chances * _STEPS).astype(np.float64))
    np.fill_diagonal(sums, _NEVER)
    labels, sizes = np.arange(len(sums)), np.ones(len(sums))
    while True:
        rows, means = np.arange(len(sums)), sums / (sizes * sizes[:, None])
        best = means.argmax(1)
        joins = (best[best] == rows) & (rows < best) & (means[rows, best] >= least * _STEPS)
        if not len(kept := joins.nonzero()[0]):
            return labels
        gone = best[kept]
        sums[kept] += sums[gone]
        sums[:, kept] += sums[:, gone]
        sizes[kept] += sizes[gone]
        stays = np.ones(len(rows), bool)
        stays[gone] = False
        rows[gone] = kept
        labels = (stays.cumsum() - 1)[rows[labels]]
        sums, sizes = sums[stays][:, stays], sizes[stays]


def _clusters(scene: Scene, chances: Array, least: float) -> Array:
    """A label for each mention. Only names that came together are asked if they may."""
    excluded = np.zeros((len(scene.lemmas),) * 2, bool)
    while True:
        labels = average_linkage(chances, scene.apart | scene.by_mention(excluded), least)
        names: defaultdict[int, set[int]] = defaultdict(set)
        for label, name in zip(labels.tolist(), scene.name_of.tolist(), strict=True):
            names[label].add(name)
        pairs = (pair for own in names.values() for pair in combinations(sorted(own), 2))
        wrong = [(a, b) for a, b in pairs if exclude_each_other(scene.lemmas[a], scene.lemmas[b])]
        if not wrong:
            return labels
        for a, b in wrong:
            excluded[a, b] = excluded[b, a] = True


class Link(NamedTuple):
    score: float
    reason: str


# For each caption's names as written: what they are called in the union, and why.
Renames = dict[str, tuple[str, Link]]


def _blocks(captions: Sequence[Caption]) -> Iterator[range]:
    """Of about equal size."""
    sizes = np.cumsum([len(caption.lemmas) for caption in captions])
    count = -(-sizes[-1] // BLOCK_MENTIONS)
    ends = np.searchsorted(sizes, sizes[-1] * np.arange(1, count + 1) // count, side="right")
    yield from filter(None, map(range, [0, *ends[:-1]], ends))


class Linker:
    def __init__(self, networks: Sequence[Network], lexicon: Lexicon) -> None:
        self._networks, self._lexicon = networks, lexicon

    def link(self, graphs: Mapping[int, Graph], texts: Mapping[int, str]) -> dict[int, Renames]:
        """`texts` has those of the long captions."""
        # Equal graphs are read once, in an order that depends on their content alone.
        said = {at: (graph, texts.get(at, "")) for at, graph in graphs.items() if graph["objects"]}
        keys = {at: orjson.dumps(graph) + text.encode() for at, (graph, text) in said.items()}
        copies, distinct = Counter(keys.values()), {key: said[at] for at, key in keys.items()}
        order = sorted(distinct, key=lambda key: (zlib.crc32(key), key))
        captions = [read_caption(*distinct[key]) for key in order]
        things = _Joiner(self._lexicon)
        for block in _blocks(captions) if captions else ():
            things.add(self._things(captions, block, [copies[order[at]] for at in block]))
        renames = dict(zip(order, _renames(captions, things.things), strict=True))
        return {index: renames[keys[index]] if index in keys else {} for index in graphs}

    def _things(self, captions: Sequence[Caption], block: range, copies: list[int]) -> list[Thing]:
        places = [(at, place) for at in block for place in range(len(captions[at].lemmas))]
        labels, scores = np.arange(len(places)), np.ones(len(places))
        if len(block) > 1:
            scene = Scene([captions[at] for at in block], self._lexicon)
            chances = after_rounds(scene, self._networks)[0]
            chances[scene.by_mention(scene.unrelated)] *= UNRELATED_WEIGHT
            # One name is one thing, unless it has a better partner.
            by_name = np.where(scene.namesakes, LEAST_CHANCE + 0.001 + chances / 100, 0)
            chances = np.maximum(chances, by_name)
            least = float(np.interp(len(block), (5, 15), (LEAST_CHANCE, LEAST_OF_MANY)))
            labels = _clusters(scene, chances, least)
            others = (labels == labels[:, None]) & ~scene.in_one_caption
            scores = np.where(others, chances, 0).sum(1) / np.maximum(others.sum(1), 1)
        things: defaultdict[int, Thing] = defaultdict(Thing)
        for (at, place), label, score in zip(places, labels.tolist(), scores.tolist(), strict=True):
            things[label].mentions.append((at, place, score))
            things[label].uses[captions[at].lemmas[place]] += copies[at - block.start]
        if any(captions[at].is_long for at in block):
            return join_restated(list(things.values()), captions, self._lexicon)
        return list(things.values())


def _renames(captions: Sequence[Caption], things: list[Thing]) -> list[Renames]:
    """A thing takes its commonest name. Of namesakes, the commonest gets no number."""
    found: list[dict[int, tuple[str, float]]] = [{} for _ in captions]
    namesakes: Counter[str] = Counter()
    for thing in sorted(things, key=lambda thing: -thing.uses.total()):
        *_, lemma = min((-uses, name in thing.restated, name) for name, uses in thing.uses.items())
        into = numbered(lemma, namesakes[lemma])
        namesakes[lemma] += 1
        for at, place, score in thing.mentions:
            found[at][place] = into, score
    return [
        {name: _why(name, *places[place]) for name, place in caption.positions.items()}
        for caption, places in zip(captions, found, strict=True)
    ]


def _why(name: str, into: str, score: float) -> tuple[str, Link]:
    reason = _reason(name, into)
    return into, Link(1.0 if reason == "lemma" else round(score, 3), reason)


@lru_cache(maxsize=1 << 16)
def _reason(name: str, into: str) -> str:
    if object_lemma(name) == bare_name(into):
        return "lemma"
    one, other = senses_of(object_lemma(name)), senses_of(bare_name(into))
    if set(one) & set(other):
        return "synonym"
    return "kind" if is_below(one, *other) or is_below(other, *one) else "context"


class _Joiner:
    """Joins each block's things to those of earlier blocks that have the most names in common."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.things: list[Thing] = []
        self._lexicon = lexicon
        self._named: defaultdict[str, dict[int, None]] = defaultdict(dict)

    def add(self, block: list[Thing]) -> None:
        partners = self._partners(block) if self.things else {}
        for at, thing in enumerate(block):
            if (known := partners.get(at, len(self.things))) == len(self.things):
                self.things.append(thing)
            else:
                self.things[known].mentions += thing.mentions
                self.things[known].uses.update(thing.uses)
            for lemma in thing.uses:
                self._named[lemma][known] = None

    def _partners(self, block: list[Thing]) -> dict[int, int]:
        """One at most for each, so that no caption's two mentions come together."""
        totals = [thing.uses.total() for thing in self.things]
        pairs = []
        for at, thing in enumerate(block):
            overlaps: defaultdict[int, float] = defaultdict(float)
            for lemma, uses in thing.uses.items():
                for known in self._named.get(lemma, ()):
                    overlaps[known] += (
                        uses * (self.things[known].uses[lemma] / totals[known]) ** 0.5
                    )
            pairs += [(-overlap, known, at) for known, overlap in overlaps.items()]
        partners, taken = dict[int, int](), set[int]()
        for _, known, at in sorted(pairs):
            if at not in partners and known not in taken and self._agree(block[at], known):
                partners[at] = known
                taken.add(known)
        return partners

    def _agree(self, thing: Thing, known: int) -> bool:
        if any(exclude_each_other(*pair) for pair in product(thing.uses, self.things[known].uses)):
            return False
        names = self._lexicon.names([*thing.uses, *self.things[known].uses])
        return all(
            len({*values, 0}) <= 2
            for values in zip(*(name.exclusive for name in names), strict=True)
        )
