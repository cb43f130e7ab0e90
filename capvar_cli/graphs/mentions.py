"""What the linker's networks see of names and of mentions. Training and use share it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capvar_cli.graphs import names as naming
from capvar_cli.graphs.graph import Graph, bare_name
from capvar_cli.graphs.names import attribute_lemma, colours, head_of, object_lemma, senses_of
from capvar_cli.models.embedders import Vectors
from capvar_cli.text import wordnet

Array = NDArray[Any]

# What a synset or a word can be to a name.
SENSE, ANCESTOR, ANTONYM, WORD, HEAD = ROLES = range(5)
# A name's cosines with these say what sort of thing it is.
SORTS = (
    "person child crowd clothing animal plant food vehicle tool container furniture building "
    "place ground water sign".split()
)
PERSON = "person.n.01"
REMEMBERED = 50_000
# A caption with so many objects is long, whatever its text.
LONG_OBJECTS = 12


class Network(NamedTuple):
    """A network with one hidden layer."""

    hidden: Array
    hidden_bias: Array
    out: Array
    out_bias: Array

    def __call__(self, inputs: Array) -> Array:
        states = inputs @ self.hidden
        states += self.hidden_bias
        outputs: Array = np.maximum(states, 0, out=states) @ self.out + self.out_bias
        return outputs


class Name(NamedTuple):
    keys: Array  # its synsets and words as numbers, each times len(ROLES) plus its role
    exclusive: tuple[int, int]  # its basic kind, and its colours and numbers; 0 for none
    lemmas: tuple[int, int]  # its own, and that of what it is a part of; 0 for none
    vectors: Array  # of the name, and of its head
    stand_in: Array  # two names that stand in for each other have a large product
    traits: Array


class Lexicon:
    def __init__(self, embed: Callable[[Sequence[str]], Vectors], substitutes: Network) -> None:
        self.embed, self._substitutes = embed, substitutes
        self._names: dict[str, Name] = {}
        self._numbers: dict[object, int] = {}

    @cached_property
    def _sorts(self) -> Vectors:
        return 3 * self.embed(SORTS)

    def names(self, lemmas: Iterable[str]) -> list[Name]:
        """Only the names of one call can be compared."""
        if len(self._names) > REMEMBERED:
            self._names.clear()
            self._numbers.clear()
        return [self._names.get(lemma) or self._look_up(lemma) for lemma in lemmas]

    def standing_in(self, one: Name, other: Name) -> float:
        """The log odds that two names of an image are in different captions, and not in one."""
        return float(one.stand_in @ other.stand_in + (one.traits + other.traits)[len(SORTS)])

    def _number(self, key: object) -> int:
        return self._numbers.setdefault(key, len(self._numbers) + 1) if key else 0

    def _look_up(self, lemma: str) -> Name:
        senses, head, words = senses_of(lemma), head_of(lemma), lemma.replace("-", " ").split()
        ancestors = {synset for sense in senses for synset in wordnet.ancestors(sense)}
        antonyms = wordnet.table("noun", "antonyms")
        roles = {
            SENSE: senses,
            ANCESTOR: ancestors,
            ANTONYM: antonyms.get(senses[0], ()) if senses else (),
            WORD: [*words, head],
            HEAD: [head],
        }
        keys = [self._number(key) * len(ROLES) + role for role in roles for key in roles[role]]
        kind = naming.basic_kind(head, senses[0]) if senses else None
        depth = len(wordnet.ancestors(senses[0])) if senses else 0
        uses = np.log1p(wordnet.frequency(lemma, "noun"))
        vectors = self.embed([lemma, head])
        learned = self._substitutes(vectors.sum(0))
        traits = [learned[0], len(words) > 1, not senses, depth / 10, uses / 5, PERSON in ancestors]
        self._names[lemma] = Name(
            np.array(keys),
            (self._number(kind), self._number(naming.colours_and_numbers(words))),
            (self._number(lemma), self._number(naming.whole_of(lemma))),
            vectors,
            learned[1:],
            np.concatenate([self._sorts @ vectors[0], traits], dtype=np.float32),
        )
        return self._names[lemma]


# A couple is no more a woman than two people are.
_COLLECTIVES = frozenset(
    "couple pair duo trio family group crowd audience team crew orchestra choir herd flock".split()
)


@dataclass
class Caption:
    """Its lists are parallel, in the order of the text. Edges name positions in them."""

    lemmas: list[str] = field(default_factory=list)
    plurals: list[bool] = field(default_factory=list)
    attributes: list[tuple[int, str]] = field(default_factory=list)
    relations: list[tuple[int, str, int]] = field(default_factory=list)
    positions: dict[str, int] = field(default_factory=dict)  # by each name as it is written
    is_long: bool = False
    # Of a long one: the pairs that it gives as one thing, each with the words between; those
    # that it gives as two; and for each mention, where it first stands and if it is new there.
    same: dict[tuple[int, int], str] = field(default_factory=dict)
    apart: set[frozenset[int]] = field(default_factory=set)
    entries: dict[int, tuple[int, bool]] = field(default_factory=dict)

    def words(self, mention: int) -> set[str]:
        return {word for at, word in self.attributes if at == mention}

    def descriptions(self) -> list[dict[str, set[str]]]:
        """For each mention, the attributes of what it has, by lemma; and its own, under ""."""
        found: list[dict[str, set[str]]] = [{} for _ in self.lemmas]
        for at, word in self.attributes:
            found[at].setdefault("", set()).add(word)
        for subject, _, target in self.relations:
            if "" in found[target] and self.lemmas[subject] != self.lemmas[target]:
                found[subject].setdefault(self.lemmas[target], set()).update(found[target][""])
        return found


@dataclass
class Thing:
    # A caption's number, a position in it, and the mean chance with the thing's other mentions.
    mentions: list[tuple[int, int, float]] = field(default_factory=list)
    uses: Counter[str] = field(default_factory=Counter)  # how many captions use each lemma
    restated: set[str] = field(default_factory=set)  # the lemmas that only restate another


@lru_cache(maxsize=1 << 16)
def _is_person(name: str) -> bool:
    return wordnet.is_below(senses_of(object_lemma(name))[:1], PERSON)


def _are_for_drinking(glasses: str, graph: Graph) -> bool:
    """`two glasses` and `glasses of wine` are no spectacles."""
    beside = [name for a, _, b in graph["relations"] if glasses in (a, b) for name in (a, b)]
    senses = [sense for name in beside for sense in senses_of(object_lemma(name))[:1]]
    said = [attribute_lemma(value) for name, value in graph["attributes"] if name == glasses]
    return wordnet.is_below(senses, "beverage.n.01") or any(map(str.isdecimal, said))


def caption_of(graph: Graph, text: str = "") -> Caption:
    """`cows` and `the cow on the left` are one mention. `cow:1` is another.

    People are seldom named both ways unless they differ: `two men, and a man who looks on`.
    """
    caption = Caption(is_long=len(graph["objects"]) >= LONG_OBJECTS or bool(text))
    seen: dict[str, int] = {}
    for name in graph["objects"]:
        key = name.lower() if _is_person(name) else naming.numbered_lemma(name)
        at = caption.positions[name] = seen.setdefault(key, len(seen))
        if at == len(caption.lemmas):
            lemma = object_lemma(name)
            is_glass = lemma == "glasses" and _are_for_drinking(name, graph)
            caption.lemmas.append("glass" if is_glass else lemma)
            is_plural = caption.lemmas[at] != bare_name(name).lower()
            caption.plurals.append(is_plural or head_of(caption.lemmas[at]) in _COLLECTIVES)
    places = caption.positions
    caption.attributes = [(places[a], attribute_lemma(value)) for a, value in graph["attributes"]]
    caption.relations = [
        (places[a], naming.predicate_lemma(p), places[b]) for a, p, b in graph["relations"]
    ]
    return caption


# The roles in which two names can have a synset or a word in common.
_MEETINGS = np.array(
    [
        (SENSE, SENSE),
        (ANCESTOR, ANCESTOR),
        (WORD, WORD),
        (HEAD, HEAD),
        (SENSE, ANCESTOR),
        (HEAD, WORD),
        (SENSE, ANTONYM),
    ]
).T
# Columns of a name's own features, some of which its mentions get too.
_IS_UNKNOWN, _IS_PERSON, _SHARE = -7, -4, -3
_CARRIED = [*map(SORTS.index, ("person", "clothing", "place")), _IS_PERSON, _SHARE]


class Features(NamedTuple):
    symmetric: list[Array]  # square matrices
    directed: list[Array]
    single: Array  # a row for each side

    def table(self, rows: Array, columns: Array) -> Array:
        """A row for each pair."""
        matrices = np.array([*self.symmetric, *self.directed], np.float32)
        size = len(self.single)
        flat = matrices.reshape(len(matrices), -1)
        forward = flat.take(rows * size + columns, 1)
        backward = flat[len(self.symmetric) :].take(columns * size + rows, 1)
        sides = self.single.T
        return np.concatenate([forward, backward, sides.take(rows, 1), sides.take(columns, 1)]).T


def _unit(vectors: Array) -> Array:
    """A row of zeros stays one."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    scaled: Array = vectors / np.maximum(lengths, 1e-6)[:, None]
    return scaled


def _differ(values: Array) -> Array:
    """Zero differs from nothing."""
    different: Array = (values != values[:, None]) & (values > 0) & (values[:, None] > 0)
    return different


def _incidence(size: int, edges: Sequence[tuple[int, str]]) -> tuple[Array, list[str]]:
    """Which mention (row) has which word (column), and the words."""
    columns = {word: at for at, word in enumerate(sorted({word for _, word in edges}))}
    matrix = np.zeros((size, len(columns)), np.float32)
    matrix[[row for row, _ in edges], [columns[word] for _, word in edges]] = 1
    return matrix, list(columns)


class Scene:
    """The mentions of some captions of one image, numbered through."""

    def __init__(self, captions: Sequence[Caption], lexicon: Lexicon) -> None:
        self._captions, self._lexicon = captions, lexicon
        said = [lemma for caption in captions for lemma in caption.lemmas]
        self.lemmas = sorted(set(said))
        numbers = {lemma: at for at, lemma in enumerate(self.lemmas)}
        self.name_of = np.array([numbers[lemma] for lemma in said])
        self._sizes = np.array([len(caption.lemmas) for caption in captions])
        self._starts = self._sizes.cumsum() - self._sizes
        self.caption_of = np.arange(len(captions)).repeat(self._sizes)
        self.in_one_caption = self.caption_of == self.caption_of[:, None]
        self.plural = np.array([value for caption in captions for value in caption.plurals])
        self._known = lexicon.names(self.lemmas)
        self._vectors = np.array([name.vectors[0] for name in self._known])
        self._uses = np.zeros((len(captions), len(self.lemmas)), np.float32)
        np.add.at(self._uses, (self.caption_of, self.name_of), 1)
        self.of_names, self.contradictions, self.unrelated = self._names()
        self._edges = np.zeros((len(said), len(said)), np.float32)
        self._of_mentions = self._mentions()
        self.apart = self.in_one_caption | self.by_mention(self.contradictions)
        self._tell_namesakes_apart()

    @property
    def namesakes(self) -> Array:
        """Pairs of one lemma, but for one person and several."""
        is_person = self.of_names.single[self.name_of, _IS_PERSON] > 0
        same_number = (self.plural == self.plural[:, None]) | ~is_person
        namesakes: Array = (self.name_of == self.name_of[:, None]) & same_number
        return namesakes

    def by_mention(self, by_name: Array) -> Array:
        spread: Array = by_name.take(self.name_of, 0).take(self.name_of, 1)
        return spread

    def _tell_namesakes_apart(self) -> None:
        """Where a caption has a black cat and a white one, its black cat is nobody's white cat.

        The same goes for a man in a red shirt and a man in a blue shirt.
        """
        twins = (self._uses[self.caption_of, self.name_of] > 1).nonzero()[0]
        if not len(twins):
            return
        said = [described for caption in self._captions for described in caption.descriptions()]
        for one in filter(said.__getitem__, twins.tolist()):
            for other in (self.name_of == self.name_of[one]).nonzero()[0].tolist():
                if any(
                    naming.describe_different_things(said[one][part], said[other][part])
                    for part in said[one].keys() & said[other].keys()
                ):
                    self.apart[one, other] = self.apart[other, one] = True

    def _names(self) -> tuple[Features, Array, Array]:
        names, vectors = self._known, self._vectors
        keys, roles = np.divmod(np.concatenate([name.keys for name in names]), len(ROLES))
        distinct, columns = np.unique(keys, return_inverse=True)
        has = np.zeros((len(ROLES), len(names), len(distinct)), np.float32)
        has[roles, np.arange(len(names)).repeat([len(name.keys) for name in names]), columns] = 1
        shared = has[_MEETINGS[0]] @ has[_MEETINGS[1]].transpose(0, 2, 1)
        synonyms, ancestors, words, heads, includes, modifies, antonyms = shared
        depths = ancestors.diagonal()

        head_vectors = np.array([name.vectors[1] for name in names])
        stand_ins = np.array([name.stand_in for name in names])
        cosines, same = vectors @ vectors.T, np.eye(len(names), dtype=np.float32)
        used = np.minimum(self._uses, 1)
        together, counts = used.T @ used * (1 - same), used.sum(0)
        # Two names of one thing avoid each other, which shows once both are common.
        expected = counts * counts[:, None] / len(used) * (1 - same)
        symmetric = [
            cosines,
            head_vectors @ head_vectors.T,
            same,
            synonyms > 0,
            words > 0,
            heads,
            ancestors / 10,
            2 * ancestors / (depths + depths[:, None] + 1),
            stand_ins @ stand_ins.T,
            together > 0,
            np.log1p(expected) - np.log1p(together),
        ]
        directed = [
            includes > 0,
            modifies,
            vectors @ head_vectors.T,
            together / counts,
            cosines - (cosines - same).max(1),
        ]
        usage = (counts / len(used), np.log(counts), self._uses.max(0) > 1)
        single = np.column_stack([[name.traits for name in names], *usage])
        kinds, qualities = np.array([name.exclusive for name in names]).T
        is_opposite = (antonyms + antonyms.T > 0) & (heads == 0)
        lemmas, wholes = np.array([name.lemmas for name in names]).T
        is_part = (wholes[:, None] == lemmas) & (lemmas > 0)
        is_thing = (single[:, _IS_UNKNOWN] == 0) & (single[:, _IS_PERSON] == 0)
        unrelated = (synonyms + includes + includes.T + heads == 0) & is_thing & is_thing[:, None]
        contradictions = _differ(kinds) | _differ(qualities) | is_opposite | is_part | is_part.T
        return Features(symmetric, directed, single.astype(np.float32)), contradictions, unrelated

    def _mentions(self) -> Features:
        size = len(self.name_of)
        placed = list(zip(self._starts.tolist(), self._captions, strict=True))
        relations = [(at + a, p, at + b) for at, caption in placed for a, p, b in caption.relations]
        self._edges[[a for a, _, _ in relations], [b for _, _, b in relations]] = 1
        qualities, words = _incidence(
            size, [(at + a, word) for at, caption in placed for a, word in caption.attributes]
        )
        does, predicates = _incidence(size, [(a, predicate) for a, predicate, _ in relations])
        undergoes, _ = _incidence(size, [(b, predicate) for _, predicate, b in relations])
        word_vectors = self._lexicon.embed([*self.lemmas[:1], *words, *predicates])[1:]
        described = _unit(qualities @ word_vectors[: len(words)])
        doing, undergoing = (_unit(x @ word_vectors[len(words) :]) for x in (does, undergoes))
        named = self._vectors[self.name_of]
        whole = _unit(named + described)
        tints = [(at, colour) for at, word in enumerate(words) for colour in colours([word])]
        coloured = qualities @ _incidence(len(words), tints)[0]
        counts = (qualities * [int(w) if w.isdecimal() and len(w) < 4 else 0 for w in words]).sum(1)
        plural, place = self.plural, np.arange(size) - self._starts[self.caption_of]
        length = self._sizes[self.caption_of]
        is_coloured, share_colours = np.any(coloured, axis=1), coloured @ coloured.T > 0
        symmetric = [
            self.by_mention(self.of_names.symmetric[0]),
            self.name_of == self.name_of[:, None],
            *(vectors @ vectors.T for vectors in (described, whole, doing, undergoing)),
            share_colours,
            is_coloured & is_coloured[:, None] & ~share_colours,
            _differ(counts),
            (counts == counts[:, None]) & (counts > 0),
            plural == plural[:, None],
            abs(place / length - (place / length)[:, None]),
        ]
        single = np.column_stack(
            [
                self.of_names.single[self.name_of][:, _CARRIED],
                plural,
                counts > 0,
                qualities.any(1),
                does.any(1),
                undergoes.any(1),
                place == 0,
                place / length,
                np.log(length),
                self._uses[self.caption_of, self.name_of] > 1,
            ]
        )
        return Features(symmetric, [described @ named.T], single.astype(np.float32))

    def of_mentions(self, chances: Array) -> Features:
        """With what the last round's chances say of a pair's rivals and neighbours."""
        best = np.maximum.reduceat(chances, self._starts, 1).take(self.caption_of, 1)
        total = np.add.reduceat(chances, self._starts, 1).take(self.caption_of, 1)
        edges, mass = self._edges, chances.sum(1)
        scale = 1 / (np.sqrt(mass * mass[:, None]) + 0.5)
        symmetric = [
            chances,
            np.log((chances + 1e-3) / (1.001 - chances)) / 4,
            np.minimum(edges @ chances @ edges.T, 2),
            np.minimum(edges.T @ chances @ edges, 2),
            # A third caption has one mention that is like both, or two that are like one each.
            chances @ chances * scale,
            (total - chances) @ chances * scale,
        ]
        directed = [chances - best, total - chances]
        fixed = self._of_mentions
        single = np.column_stack([fixed.single, mass / (len(self._sizes) - 1), chances.max(1)])
        return Features(fixed.symmetric + symmetric, fixed.directed + directed, single)
