"""Merge the graphs of one image into one, keeping track of who mentioned what."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from capvar_cli import limits
from capvar_cli.errors import BadRecordError
from capvar_cli.graphs.graph import PARTS, Graph, bare_name
from capvar_cli.graphs.linkage import cluster
from capvar_cli.graphs.linker.lexicon import Lexicon, head_of
from capvar_cli.graphs.linker.link import Linker, Renames
from capvar_cli.graphs.linker.network import Network, read_networks
from capvar_cli.graphs.links import Kind, Link, MergeSettings, find_links
from capvar_cli.graphs.names import (
    NO_THINGS,
    attribute_lemma,
    numbered_lemma,
    object_lemma,
    predicate_lemma,
)
from capvar_cli.models.embedders import Embedder, Vectors, load_embedder
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import signature

LEMMATISERS: dict[Kind, Callable[[str], str]] = {
    "object": numbered_lemma,
    "attribute": attribute_lemma,
    "predicate": predicate_lemma,
}
REMEMBERED_VECTORS = 100_000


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


class Merger:
    def __init__(self, settings: MergeSettings = MergeSettings(), device: str = "auto") -> None:
        self.settings, self._device = settings, device
        self._vectors: dict[str, Vectors] = {}

    @cached_property
    def _embedder(self) -> Embedder:
        return load_embedder(self.settings.model, self._device)

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(self.embed, self._networks[0][0])

    @cached_property
    def _networks(self) -> tuple[Sequence[Network], str]:
        return read_networks()

    def signature(self, **more: object) -> str:
        settings, mode = self.settings, self.settings.merge
        return signature(
            merge=mode,
            linker=self._networks[1] if mode == "linked" else None,
            wordnet="3.0",
            path=None if mode == "exact" else settings.path_threshold,
            cosine=settings.embedding_threshold if settings.uses_encoder else None,
            encoder=self._embedder.name if settings.uses_encoder else None,
            ignore=_listed(settings),
            **more,
        )

    def prepare(self, images: Sequence[Mapping[int, Graph]]) -> None:
        """Embed many images' names at once, which is much faster than image by image."""
        if len(self._vectors) > REMEMBERED_VECTORS:
            self._vectors.clear()
        self._learn(graph for graphs in images for graph in graphs.values())

    def look_ahead(self, graphs: Iterable[Graph]) -> None:
        """Learn the names of graphs that will be merged later, as far as there is room."""
        if len(self._vectors) < REMEMBERED_VECTORS // 2:
            self._learn(graphs)

    def _learn(self, graphs: Iterable[Graph]) -> None:
        if not self.settings.uses_encoder:
            return
        lemmas, names = set[str](), set[str]()
        for graph in graphs:
            lemmas.update(map(object_lemma, graph["objects"]))
            names.update(attribute_lemma(value) for _, value in graph["attributes"])
            names.update(predicate_lemma(name) for _, name, _ in graph["relations"])
        if self.settings.merge == "linked":
            self._remember([*names, *lemmas, *map(head_of, lemmas)])
            self._lexicon.names(lemmas)
        else:
            self._remember(names | lemmas)

    def _remember(self, names: Iterable[str]) -> None:
        if new := sorted({name for name in names if name not in self._vectors}):
            self._vectors.update(zip(new, self._embedder.embed(new), strict=True))

    def embed(self, names: Sequence[str]) -> Vectors:
        self._remember(names)
        return np.array([self._vectors[name] for name in names])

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
            for (first, second), link in find_links(words, kind, self.settings, self.embed).items()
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
        return Linker(self._networks[0][1:], self._lexicon).link(graphs)

    def merge(self, graphs: Mapping[int, Graph]) -> Record:
        """The union's own fields, for graphs keyed by their caption's index."""
        things = self.things(graphs)
        qualities, predicates = (self._renames(graphs, kind) for kind in ("attribute", "predicate"))
        mentions: dict[str, defaultdict[str | tuple[str, ...], set[int]]]
        mentions = {part: defaultdict(set) for part in PARTS}
        said: dict[tuple[object, int], str] = {}
        merged: dict[tuple[str, str], Link] = {}
        for index, graph in graphs.items():
            thing = {}
            for name in graph["objects"]:
                thing[name], link = things[index][name]
                mentions["objects"][thing[name]].add(index)
                said.setdefault((thing[name], index), name)
                # Where several captions use the name, the least certain of them speaks.
                merged[name, thing[name]] = min(link, merged.get((name, thing[name]), link))
            for owner, value in graph["attributes"]:
                mentions["attributes"][thing[owner], qualities[value][0]].add(index)
            for subject, name, target in graph["relations"]:
                mentions["relations"][thing[subject], predicates[name][0], thing[target]].add(index)
        ordered = {part: sorted(found.items()) for part, found in mentions.items()}
        no_kind: dict[str, str] = {}
        merges = [(*names, link, no_kind) for names, link in sorted(merged.items())] + [
            (name, into, link, {"kind": kind})
            for kind, renamed in (("attribute", qualities), ("predicate", predicates))
            for name, (into, link) in renamed.items()
        ]
        return {
            "graph": {
                part: [key if isinstance(key, str) else list(key) for key, _ in found]
                for part, found in ordered.items()
            },
            "mentions": {part: [sorted(by) for _, by in found] for part, found in ordered.items()},
            "names": [[said[key, index] for index in sorted(by)] for key, by in ordered["objects"]],
            "size": {part: len(found) for part, found in ordered.items()},
            "merges": [
                {"name": name, "into": into, "reason": link.reason, "score": link.score, **more}
                for name, into, link, more in merges
                if name != into
            ],
        }
