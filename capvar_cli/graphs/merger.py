"""Merge the graphs of one image into one, by the linker or by their names."""

import hashlib
import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any, Literal

import numpy as np

from capvar_cli import defaults, limits
from capvar_cli.errors import BadRecordError
from capvar_cli.graphs import names as naming
from capvar_cli.graphs.exclusions import exclude_each_other
from capvar_cli.graphs.graph import PARTS, Graph, bare_name, make_graph
from capvar_cli.graphs.linker import Link, Linker, Renames, read_networks
from capvar_cli.graphs.mentions import Lexicon
from capvar_cli.graphs.names import attribute_lemma, numbered_lemma, object_lemma, predicate_lemma
from capvar_cli.graphs.restatements import long_texts
from capvar_cli.graphs.wordings import differ, same_attribute, same_predicate, sort_of
from capvar_cli.models.embedders import Embedder, Vectors, load_embedder
from capvar_cli.records.kinds import Merge, MergedGraph
from capvar_cli.records.record import Record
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
            return naming.NO_THINGS if self.merge == "linked" else frozenset()
        return frozenset(object_lemma(name) for name in self.ignore if name.strip())


Graphs = Mapping[int, Graph]  # by their caption's index
Kind = naming.Kind
Links = dict[tuple[str, str], Link]
Cluster = tuple[str, ...]
# What an attribute or a predicate is said of: one thing, or a subject and an object.
Things = tuple[str, ...]
Setting = tuple[int, Things]  # with the caption's index
# It is in the signature, and rises when the rules give other unions.
RULES = 3
SAME_LEMMA = Link(1.0, "lemma")

# A WordNet path merges at this much less than the cosine threshold. Below, it is a wrong sense.
PATH_ALLOWANCE = 0.25
# Siblings such as `cat` and `dog` need this much more than the cosine threshold.
SIBLING_MARGIN = 0.1
REMEMBERED_VECTORS = 100_000
# Of the words for one thing, the commonest are compared, so that time grows linearly.
COMPARED_WORDS = 64
LEMMATISERS = {"object": numbered_lemma, "attribute": attribute_lemma, "predicate": predicate_lemma}


def _wordnet_links(names: Sequence[str], kind: Kind, threshold: float) -> Links:
    steps = int(1 / threshold - 1 + 1e-6)
    below: defaultdict[str, dict[str, int]] = defaultdict(dict)  # names, with their distances
    for name in names:
        for sense in naming.usual_senses(name, kind):
            above = wordnet.ancestors(sense) if kind == "object" else {sense: 0}
            for synset, up in above.items():
                if up <= below[synset].get(name, steps):
                    below[synset][name] = up
    paths: dict[tuple[str, str], int] = {}
    for members in below.values():
        for (first, up), (second, down) in combinations(members.items(), 2):
            if up + down <= paths.get((first, second), steps):
                paths[first, second] = up + down
    return {
        pair: Link(round(1 / (1 + length), 3), "path" if length else "synonym")
        for pair, length in paths.items()
    }


def _are_siblings(first: str, second: str, kind: Kind) -> bool:
    """WordNet knows both, and neither is a kind of the other."""
    senses, other = naming.usual_senses(first, kind), naming.usual_senses(second, kind)
    is_kind = wordnet.is_below(senses, *other) or wordnet.is_below(other, *senses)
    return bool(senses and other) and not (kind == "object" and is_kind)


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
        if pair in kept or naming.only_look_alike(*pair, kind):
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


def _uses(graphs: Graphs, kind: Kind) -> Iterator[tuple[str, Setting]]:
    """Each name with its setting. Names that share a setting stand side by side."""
    for index, graph in graphs.items():
        if kind == "object":
            yield from ((name, (index, ())) for name in graph["objects"])
        elif kind == "attribute":
            yield from ((value, (index, (owner,))) for owner, value in graph["attributes"])
        else:
            yield from ((name, (index, (a, b))) for a, name, b in graph["relations"])


def _clustered(settings: Mapping[str, set[Setting]], links: Links) -> Renames:
    """For each lemma: the commonest of its cluster, and its link to that."""
    links = {(a, b): link for (a, b), link in links.items() if settings[a].isdisjoint(settings[b])}
    chosen = {lemma: (lemma, SAME_LEMMA) for lemma in settings}
    for members in cluster(settings, links) if links else ():
        # `wear` says more than `in`.
        into = min(
            members, key=lambda name: (-len(settings[name]), name in naming.PREPOSITIONS, name)
        )
        for lemma in members:
            chosen[lemma] = into, links.get((min(lemma, into), max(lemma, into)), SAME_LEMMA)
    return chosen


def _check_count(names: int, kind: Kind) -> None:
    if names > limits.NAMES_PER_IMAGE:
        raise BadRecordError(
            f"this image has {names:,} different {kind} names, over the limit of "
            f"{limits.NAMES_PER_IMAGE:,}. Check that `image` is each image's own id."
        )


def _listed(settings: MergeSettings) -> str | None:
    """The ignored names, for a signature. A long or odd list is given by its digest."""
    if settings.ignored == naming.NO_THINGS:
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
        self._linker = Linker(networks, Lexicon(self.embed, substitutes))
        self._link_words = lru_cache(maxsize=1 << 16)(self._word_link)

    @cached_property
    def _embedder(self) -> Embedder:
        return load_embedder(self.settings.model, self._device)

    def signature(self, **more: object) -> str:
        settings, mode = self.settings, self.settings.merge
        return signature(
            merge=mode,
            linker=self._digest if mode == "linked" else None,
            rules=RULES,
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
            names.update(map(naming.head_of, lemmas))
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
        return {
            pair: link
            for pair, link in links.items()
            if not naming.contrast(*pair, kind)
            and not (kind == "object" and exclude_each_other(*pair))
        }

    def _renames(self, graphs: Graphs, kind: Kind) -> Renames:
        """For each lemma: what it is called in the union, and why."""
        settings: defaultdict[str, set[Setting]] = defaultdict(set)
        for name, setting in _uses(graphs, kind):
            settings[LEMMATISERS[kind](name)].add(setting)
        _check_count(len(settings), kind)
        # `cat:1` is no word, and would look like `dog:1`.
        words = sorted(name for name in settings if kind != "object" or name == bare_name(name))
        return _clustered(settings, self.links(words, kind))

    def _word_link(self, first: str, second: str, kind: Kind, sorts: Things) -> Link | None:
        cosine, link = float(self._vectors[first] @ self._vectors[second]), None
        if kind == "attribute":
            reason = same_attribute(first, second, sorts[0], cosine)
        else:
            reason = same_predicate(first, second, *sorts)
        if reason:
            link = Link(1.0, reason)
        elif cosine >= self.settings.embedding_threshold:
            link = self.links([first, second], kind).get((first, second))
        return None if not link or differ(first, second, kind) else link

    def _wordings(self, said: Mapping[str, set[Setting]], kind: Kind, of: Things) -> Renames:
        """For each lemma that is said of these things: what it is called in the union, and why."""
        words = sorted(sorted(said, key=lambda word: (-len(said[word]), word))[:COMPARED_WORDS])
        self._remember(words)
        sorts, links = tuple(map(sort_of, of)), {}
        if "wear" in words and not sorts[-1]:  # WordNet has no `hoodie`
            sorts = (*sorts[:-1], "clothing")
        for pair in combinations(words, 2):
            if link := self._link_words(*pair, kind, sorts):
                links[pair] = link
        return _clustered(said, links)

    def _edges(
        self, graphs: Graphs, things: Mapping[int, Renames], kind: Kind
    ) -> tuple[dict[tuple[str, ...], set[int]], list[Merge]]:
        """The union's attributes or relations, each with its captions; and the words' merges."""
        said: defaultdict[Things, dict[str, set[Setting]]] = defaultdict(dict)
        lemmas = {}
        for word, (index, names) in _uses(graphs, kind):
            lemmas[word] = LEMMATISERS[kind](word)
            of = tuple([things[index][name][0] for name in names])
            # A `tree` that is `pine` has become a `pine tree`.
            if kind != "attribute" or lemmas[word] not in of[0].split()[:-1]:
                said[of].setdefault(lemmas[word], set()).add((index, names))
        _check_count(len(set(lemmas.values())), kind)
        is_linked = self.settings.merge == "linked"
        by_name = {} if is_linked else self._renames(graphs, kind)
        merges: list[Merge] = [
            {**_merge(word, *by_name.get(lemma, (lemma, SAME_LEMMA))), "kind": kind}
            for word, lemma in sorted(lemmas.items())
        ]
        edges: defaultdict[tuple[str, ...], set[int]] = defaultdict(set)
        for of, words in sorted(said.items()):
            renames = self._wordings(words, kind, of) if is_linked and len(words) > 1 else by_name
            for lemma, settings in sorted(words.items()):
                into, link = renames.get(lemma, (lemma, SAME_LEMMA))
                edges[of[0], into, *of[1:]].update([index for index, _ in settings])
                if is_linked and into != lemma:
                    merges.append({**_merge(lemma, into, link), "kind": kind, "of": list(of)})
        return edges, merges

    def things(self, graphs: Graphs, captions: Sequence[Record] = ()) -> dict[int, Renames]:
        """For each caption, what its objects are called in the union, and why."""
        if self.settings.merge != "linked":
            renames = self._renames(graphs, "object")
            by_name = {name: renames[numbered_lemma(name)] for name, _ in _uses(graphs, "object")}
            return dict.fromkeys(graphs, by_name)
        _check_count(len({numbered_lemma(name) for name, _ in _uses(graphs, "object")}), "object")
        return self._linker.link(graphs, long_texts(captions))

    def merge(self, graphs: Graphs, captions: Sequence[Record] = ()) -> MergedGraph:
        """The graphs as one. `linked` also reads the texts of long `captions`."""
        things = self.things(graphs, captions)
        # For each thing, what each caption calls it.
        objects: defaultdict[str, dict[int, str]] = defaultdict(dict)
        links: Links = {}
        for index, graph in graphs.items():
            for name in graph["objects"]:
                thing, link = things[index][name]
                objects[thing].setdefault(index, name)
                if name != thing:
                    # Where several captions use the name, the least certain of them speaks.
                    links[name, thing] = min(link, links.get((name, thing), link))
        attributes, of_attributes = self._edges(graphs, things, "attribute")
        relations, of_predicates = self._edges(graphs, things, "predicate")
        merges = [_merge(*names, link) for names, link in sorted(links.items())]
        merges += of_attributes + of_predicates
        found: dict[str, Any] = dict(zip(PARTS, (objects, attributes, relations), strict=True))
        return {
            "graph": make_graph(sorted(objects), sorted(attributes), sorted(relations)),
            "mentions": {part: [sorted(by[k]) for k in sorted(by)] for part, by in found.items()},
            "names": [list(objects[name].values()) for name in sorted(objects)],
            "size": {part: len(elements) for part, elements in found.items()},
            "merges": [merge for merge in merges if merge["name"] != merge["into"]],
        }
