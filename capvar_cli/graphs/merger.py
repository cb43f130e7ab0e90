"""Merge the graphs of one image into one. docs/merging.md gives the rules and the evidence."""

import hashlib
import heapq
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any, Literal

import numpy as np

from capvar_cli import defaults, limits
from capvar_cli.errors import BadRecordError
from capvar_cli.graphs.graph import PARTS, Graph, bare_name, make_graph
from capvar_cli.graphs.linker import Link, Linker, Renames, read_networks
from capvar_cli.graphs.mentions import Lexicon, head_of
from capvar_cli.graphs.names import (
    NO_THINGS,
    Kind,
    attribute_lemma,
    contrast,
    numbered_lemma,
    object_lemma,
    only_look_alike,
    predicate_lemma,
    usual_senses,
)
from capvar_cli.models.embedders import Embedder, Vectors, load_embedder
from capvar_cli.records.kinds import Merge, MergedGraph
from capvar_cli.records.signatures import signature
from capvar_cli.text import wordnet

MergeMode = Literal["linked", "full", "wordnet", "exact"]


@dataclass(frozen=True)
class MergeSettings:
    """How names are merged. `union` leaves out the options that its user did not give."""

    merge: MergeMode = "linked"
    path_threshold: float = defaults.PATH_THRESHOLD
    embedding_threshold: float = defaults.EMBEDDING_THRESHOLD
    model: str = defaults.ENGLISH_ENCODER
    ignore: Sequence[str] | None = None  # by default NO_THINGS for `linked`, and else none

    @property
    def uses_encoder(self) -> bool:
        return self.merge in ("linked", "full")

    @cached_property
    def ignored(self) -> frozenset[str]:
        """The lemmas of the objects that stay out of unions."""
        if self.ignore is None:
            return NO_THINGS if self.merge == "linked" else frozenset()
        return frozenset(object_lemma(name) for name in self.ignore if name.strip())


Links = dict[tuple[str, str], Link]
Cluster = tuple[str, ...]

# A WordNet path merges at this much less than the cosine threshold. Below, it is a wrong sense.
PATH_ALLOWANCE = 0.25
# Siblings such as `cat` and `dog` need this much more than the cosine threshold.
SIBLING_MARGIN = 0.1
REMEMBERED_VECTORS = 100_000
LEMMATISERS = {"object": numbered_lemma, "attribute": attribute_lemma, "predicate": predicate_lemma}


@lru_cache(maxsize=1 << 16)
def _reach(name: str, kind: Kind, steps: int) -> dict[str, int]:
    """The synsets within `steps` above the name's usual senses."""
    senses = usual_senses(name, kind)
    if kind != "object":
        return dict.fromkeys(senses, 0)
    found: dict[str, int] = {}
    for sense in senses:
        for synset, distance in wordnet.ancestors(sense).items():
            if distance <= steps:
                found[synset] = min(distance, found.get(synset, distance))
    return found


def _wordnet_links(names: Sequence[str], kind: Kind, threshold: float) -> Links:
    steps = int(1 / threshold - 1 + 1e-6)
    below: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
    for name in names:
        for synset, distance in _reach(name, kind, steps).items():
            below[synset].append((name, distance))
    paths: dict[tuple[str, str], int] = {}
    for members in below.values():
        for (first, up), (second, down) in combinations(members, 2):
            if up + down <= paths.get((first, second), steps):
                paths[first, second] = up + down
    return {
        pair: Link(round(1 / (1 + length), 3), "path" if length else "synonym")
        for pair, length in paths.items()
    }


def _are_siblings(first: str, second: str, kind: Kind) -> bool:
    """WordNet knows both, and neither is a kind of the other."""
    senses, other = usual_senses(first, kind), usual_senses(second, kind)
    if kind == "object" and any(
        a in wordnet.ancestors(b) or b in wordnet.ancestors(a) for a in senses for b in other
    ):
        return False
    return bool(senses and other)


def _with_embeddings(
    links: Links, names: Sequence[str], kind: Kind, vectors: Vectors, threshold: float
) -> Links:
    cosines, position = vectors @ vectors.T, {name: at for at, name in enumerate(names)}
    kept = {
        (first, second): link
        for (first, second), link in links.items()
        if link.reason == "synonym"
        or cosines[position[first], position[second]] >= threshold - PATH_ALLOWANCE
    }
    for row, column in np.argwhere(np.triu(cosines >= threshold, 1)).tolist():
        pair, cosine = (names[row], names[column]), float(cosines[row, column])
        if pair in kept or only_look_alike(*pair, kind):
            continue
        if cosine >= threshold + SIBLING_MARGIN or not _are_siblings(*pair, kind):
            kept[pair] = Link(min(1.0, round(cosine, 3)), "embedding")
    return kept


def cluster(names: Iterable[str], links: Links) -> list[Cluster]:
    """Two clusters join only if every pair between them is linked, the strongest first.

    A cluster is its sorted names, so ties break alphabetically and order does not matter.
    """
    neighbours: dict[Cluster, dict[Cluster, float]] = {(name,): {} for name in names}
    queue: list[tuple[float, Cluster, Cluster]] = []
    for (one, other), link in links.items():
        neighbours[one,][other,] = neighbours[other,][one,] = link.score
        heapq.heappush(queue, (-link.score, (one,), (other,)))
    while queue:
        _, first, second = heapq.heappop(queue)
        if first not in neighbours or second not in neighbours:
            continue
        links_of_first, others = neighbours.pop(first), neighbours.pop(second)
        joined = tuple(sorted(first + second))
        neighbours[joined] = {}
        for shared in links_of_first.keys() & others.keys() & neighbours.keys():
            score = min(links_of_first[shared], others[shared])
            neighbours[joined][shared] = neighbours[shared][joined] = score
            heapq.heappush(queue, (-score, min(joined, shared), max(joined, shared)))
    return sorted(neighbours)


def _uses(graphs: Mapping[int, Graph], kind: Kind) -> Iterator[tuple[str, Hashable]]:
    """Each name with its setting. Names that share a setting stand side by side."""
    for index, graph in graphs.items():
        if kind == "object":
            yield from ((name, index) for name in graph["objects"])
        elif kind == "attribute":
            yield from ((value, (index, owner)) for owner, value in graph["attributes"])
        else:
            yield from (
                (name, (index, subject, other)) for subject, name, other in graph["relations"]
            )


def _check_count(names: int, kind: Kind) -> None:
    if names > limits.NAMES_PER_IMAGE:
        raise BadRecordError(
            f"this image has {names:,} different {kind} names, over the limit of "
            f"{limits.NAMES_PER_IMAGE:,}. Check that `image` is each image's own id."
        )


def _listed(settings: MergeSettings) -> str | None:
    """The ignored names, for a signature. A long or odd list is given by its digest."""
    if settings.ignored == NO_THINGS:
        return "default"
    names = ",".join(sorted(settings.ignored))
    if not re.fullmatch(r"[\w ,-]{0,100}", names):
        return f"own@{hashlib.sha256(names.encode()).hexdigest()[:8]}"
    return names or ("none" if settings.merge == "linked" else None)


def _merge(name: str, into: str, link: Link) -> Merge:
    return {"name": name, "into": into, "reason": link.reason, "score": link.score}


class Merger:
    def __init__(self, settings: MergeSettings, device: str) -> None:
        self.settings, self._device = settings, device
        self._vectors: dict[str, Vectors] = {}
        (substitutes, *networks), self._digest = read_networks()
        self._lexicon = Lexicon(self.embed, substitutes)
        self._linker = Linker(networks, self._lexicon)

    @cached_property
    def _embedder(self) -> Embedder:
        return load_embedder(self.settings.model, self._device)

    def signature(self, **more: object) -> str:
        settings, mode = self.settings, self.settings.merge
        return signature(
            merge=mode,
            linker=self._digest if mode == "linked" else None,
            wordnet="3.0",
            path=None if mode == "exact" else settings.path_threshold,
            cosine=settings.embedding_threshold if settings.uses_encoder else None,
            encoder=self._embedder.name if settings.uses_encoder else None,
            ignore=_listed(settings),
            **more,
        )

    def prepare(self, graphs: Iterable[Graph]) -> None:
        """Embed many images' names at once, which is much faster than image by image."""
        if not self.settings.uses_encoder:
            return
        if len(self._vectors) > REMEMBERED_VECTORS:
            self._vectors.clear()
        lemmas, names = set[str](), set[str]()
        for graph in graphs:
            lemmas.update(map(object_lemma, graph["objects"]))
            names.update(attribute_lemma(value) for _, value in graph["attributes"])
            names.update(predicate_lemma(name) for _, name, _ in graph["relations"])
        if self.settings.merge == "linked":
            names.update(map(head_of, lemmas))
        self._remember(names | lemmas)

    def _remember(self, names: Iterable[str]) -> None:
        if new := sorted({name for name in names if name not in self._vectors}):
            self._vectors.update(zip(new, self._embedder.embed(new), strict=True))

    def embed(self, names: Sequence[str]) -> Vectors:
        self._remember(names)
        return np.array([self._vectors[name] for name in names])

    def links(self, names: Sequence[str], kind: Kind) -> Links:
        """The pairs of `names` (lemmas, sorted) that may merge, each in alphabetical order."""
        if self.settings.merge == "exact" or len(names) < 2:
            return {}
        links = _wordnet_links(names, kind, self.settings.path_threshold)
        if self.settings.uses_encoder:
            threshold = self.settings.embedding_threshold
            links = _with_embeddings(links, names, kind, self.embed(names), threshold)
        return {pair: link for pair, link in links.items() if not contrast(*pair, kind)}

    def _renames(self, graphs: Mapping[int, Graph], kind: Kind) -> Renames:
        """For each name as written: what it is called in the union, and why."""
        lemmas: dict[str, str] = {}
        settings: defaultdict[str, set[Hashable]] = defaultdict(set)
        for name, setting in _uses(graphs, kind):
            lemmas[name] = LEMMATISERS[kind](name)
            settings[lemmas[name]].add(setting)
        _check_count(len(settings), kind)
        # `cat:1` is no word, and would look like `dog:1`.
        words = sorted(name for name in settings if kind != "object" or name == bare_name(name))
        links = {
            (first, second): link
            for (first, second), link in self.links(words, kind).items()
            if settings[first].isdisjoint(settings[second])
        }
        chosen = {}
        for members in cluster(settings, links):
            into = min(members, key=lambda lemma: (-len(settings[lemma]), lemma))
            for lemma in members:
                pair = (min(lemma, into), max(lemma, into))
                chosen[lemma] = into, links.get(pair, Link(1.0, "lemma"))
        return {name: chosen[lemma] for name, lemma in sorted(lemmas.items())}

    def things(self, graphs: Mapping[int, Graph]) -> dict[int, Renames]:
        """For each caption, what its objects are called in the union, and why."""
        if self.settings.merge != "linked":
            return dict.fromkeys(graphs, self._renames(graphs, "object"))
        _check_count(len({numbered_lemma(name) for name, _ in _uses(graphs, "object")}), "object")
        return self._linker.link(graphs)

    def merge(self, graphs: Mapping[int, Graph]) -> MergedGraph:
        """The graphs, keyed by their caption's index, as one."""
        things = self.things(graphs)
        qualities, predicates = (self._renames(graphs, kind) for kind in ("attribute", "predicate"))
        # For each thing, what each caption calls it.
        objects: defaultdict[str, dict[int, str]] = defaultdict(dict)
        attributes: defaultdict[tuple[str, ...], set[int]] = defaultdict(set)
        relations: defaultdict[tuple[str, ...], set[int]] = defaultdict(set)
        links: Links = {}
        for index, graph in graphs.items():
            thing = {}
            for name in graph["objects"]:
                thing[name], link = things[index][name]
                objects[thing[name]].setdefault(index, name)
                # Where several captions use the name, the least certain of them speaks.
                links[name, thing[name]] = min(link, links.get((name, thing[name]), link))
            for owner, value in graph["attributes"]:
                attributes[thing[owner], qualities[value][0]].add(index)
            for subject, name, target in graph["relations"]:
                relations[thing[subject], predicates[name][0], thing[target]].add(index)
        merges = [_merge(*names, link) for names, link in sorted(links.items())]
        for kind, renames in (("attribute", qualities), ("predicate", predicates)):
            merges += [{**_merge(name, *to), "kind": kind} for name, to in renames.items()]
        found: dict[str, Any] = dict(zip(PARTS, (objects, attributes, relations), strict=True))
        return {
            "graph": make_graph(sorted(objects), sorted(attributes), sorted(relations)),
            "mentions": {part: [sorted(by[k]) for k in sorted(by)] for part, by in found.items()},
            "names": [list(objects[name].values()) for name in sorted(objects)],
            "size": {part: len(elements) for part, elements in found.items()},
            "merges": [merge for merge in merges if merge["name"] != merge["into"]],
        }
