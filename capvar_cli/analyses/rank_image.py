"""One text against the witnesses of its image: references, the picture itself, and facts.

No rival's text is seen here, so nothing that one group writes can change another's figures.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from capvar_cli.analyses.inputs import in_words
from capvar_cli.graphs.graph import PARTS, Graph, bare_name, make_graph
from capvar_cli.graphs.ground import support_of
from capvar_cli.graphs.merger import Merger
from capvar_cli.graphs.names import (
    attribute_lemma,
    colours,
    describe_different_things,
    object_lemma,
    predicate_parts,
    usual_senses,
)
from capvar_cli.graphs.store import Element
from capvar_cli.records.fields import parsed_text
from capvar_cli.records.kinds import Verdict
from capvar_cli.records.record import Record
from capvar_cli.text import wordnet
from capvar_cli.text.words import words_of

UNSEEN = "the image does not show it"
DIFFERS = "a witness says otherwise"
UNNAMED = "no witness names it"
UNSAID = "no witness says so"
# What a claim costs in precision, where a true one earns 1. Silence is weak evidence.
COSTS = {UNSEEN: 1.0, DIFFERS: 3.0, UNNAMED: 0.3, UNSAID: 0.1}
# A checklist is a sample of what is true, so it tells less about what is not.
FACT_COSTS = COSTS | {DIFFERS: 1.0, UNNAMED: 0.05, UNSAID: 0.02}
# A picture cannot list what was left out. Naming this many of its objects is a recall of a half.
HALF_RECALL = 5
BETA = 0.5  # of the F-score: precision counts twice as much as recall
_OPPOSITE_PLACES = [
    ({"on", "above"}, {"under"}),
    ({"in front of"}, {"behind"}),
    ({"in"}, {"outside", "outside of"}),
]


class Doubt(NamedTuple):
    """A claim that is not borne out."""

    name: str  # as `ball`, `red ball` or `ball on grass`
    thing: str  # the text's name for what it is about
    reason: str
    support: float | None


class Witnesses(NamedTuple):
    reference: Sequence[Graph]
    image: float | None  # the least support of what it shows, if it was asked
    facts: Graph | None  # all of them in one

    @property
    def names(self) -> list[str]:
        return [name for name, witness in self._asdict().items() if witness not in (None, [])]


def head_of(name: str) -> str:
    words = words_of(object_lemma(name).partition(" of ")[0])
    return object_lemma(words[-1]) if words else name


def said_once(graph: Graph) -> Graph:
    """Namesakes are one thing, so that repeating adds nothing. `dark red` is `red`."""
    first: dict[str, str] = {}
    names = {name: first.setdefault(object_lemma(name), name) for name in graph["objects"]}
    return make_graph(
        first.values(),
        (
            (names[owner], quality)
            for owner, value in graph["attributes"]
            for quality in sorted(colours([value])) or [attribute_lemma(value)]
        ),
        ((names[a], name, names[b]) for a, name, b in graph["relations"] if names[a] != names[b]),
    )


def _are_opposite(predicate: str, other: str) -> bool:
    places = predicate_parts(predicate)[1], predicate_parts(other)[1]
    return any(
        ("left" in a and "right" in b)
        or any(a in up and b in down for up, down in _OPPOSITE_PLACES)
        for a, b in permutations(places)
    )


def _differs(element: Element, known: Collection[Element]) -> bool:
    """Whether the witnesses give its thing another colour, count or size, or the opposite place."""
    if len(element) == 2:
        thing, value = element
        values = {other[1] for other in known if len(other) == 2 and other[0] == thing}
        if value.isdigit():
            return any(map(str.isdigit, values))
        return describe_different_things({value}, values)
    subject, predicate, target = element
    others = (other[1] for other in known if other[::2] == (subject, target))
    backwards = (predicate_parts(other[1]) for other in known if other[::2] == (target, subject))
    is_reversed = predicate_parts(predicate) in backwards
    is_mutual = predicate_parts(predicate)[1] in ("next to", "with")
    return (is_reversed and not is_mutual) or any(_are_opposite(predicate, p) for p in others)


def _most_specific(names: Sequence[str]) -> Iterator[str]:
    """`dog`, `hound` and `animal` are one object."""
    senses = {usual_senses(object_lemma(name), "object")[:1] or (name,): name for name in names}
    above = {
        ancestor
        for (sense,), name in senses.items()
        if sense != name
        for ancestor in wordnet.ancestors(sense)
        if ancestor != sense
    }
    return (name for (sense,), name in senses.items() if sense not in above)


class Judgement:
    """What the witnesses make of a text. `graph` is its own, as `said_once` gives it."""

    def __init__(self, caption: Record, graph: Graph, witnesses: Witnesses, merger: Merger) -> None:
        self._caption, self._least = caption, witnesses.image
        self._names: dict[str, str] = {}  # the text's own, of each thing that it mentions
        self._said: list[Element] = []
        self._known: dict[Element, int] = {}  # with the number of references that have it
        self._link(graph, witnesses, merger)
        self._right: list[Element] = []
        self.doubts: list[Doubt] = []
        for element in self._said:
            self._judge(element)
        costs = COSTS if witnesses.reference else FACT_COSTS
        total = len(self._right) + sum(costs[doubt.reason] for doubt in self.doubts)
        self.precision = len(self._right) / total if total else None

    def _link(self, graph: Graph, witnesses: Witnesses, merger: Merger) -> None:
        references, _, facts = witnesses
        graphs = [graph, *references, *([facts] if facts else [])]
        if len(graphs) == 1:  # the image judges nothing but objects
            self._names = {object_lemma(name): name for name in graph["objects"]}
            self._said = [(thing,) for thing in self._names]
            return
        merged = merger.merge(dict(enumerate(graphs)))
        things = merged["graph"]["objects"], merged["mentions"]["objects"], merged["names"]
        for thing, rows, names in zip(*things, strict=True):
            if 0 in rows:
                self._names.setdefault(bare_name(thing), names[rows.index(0)])
        mentions: defaultdict[Element, set[int]] = defaultdict(set)
        for part in PARTS:
            for found, rows in zip(merged["graph"][part], merged["mentions"][part], strict=True):
                parts = [found] if isinstance(found, str) else found
                mentions[tuple(map(bare_name, parts))].update(rows)
        for element, sources in mentions.items():
            if 0 in sources:
                self._said.append(element)
            if sources != {0}:
                self._known[element] = sum(0 < row <= len(references) for row in sources)

    def _judge(self, element: Element) -> None:
        name, least = self._names[element[0]], self._least
        support = None
        if len(element) == 1 and least is not None:
            support = support_of(self._caption, name)
        if element in self._known or (support is not None and support >= (least or 0)):
            self._right.append(element)
            return
        if len(element) == 1:
            reason = UNNAMED if support is None else UNSEEN
        elif _differs(element, self._known):
            reason = DIFFERS
        elif all((thing,) in self._known for thing in element[::2]):
            reason = UNSAID
        else:  # of a thing that no text describes, and which is judged itself
            return
        own = list(element)
        own[::2] = [bare_name(self._names[thing]) for thing in element[::2]]
        self.doubts.append(Doubt(in_words(tuple(own)), name, reason, support))

    def recall(self, verdicts: Sequence[Verdict], words: int | None = None) -> float:
        """The mean over the witnesses, for the whole text or for its first `words`.

        A claim of the references weighs as many of them as make it.
        """
        text, shares = parsed_text(self._caption), []
        counts = _earliness(text, words)
        if whole := sum(self._known.values()):
            found = (
                self._known.get(element, 0) * min(counts(self._names[t]) for t in element[::2])
                for element in self._right
            )
            shares.append(sum(found) / whole)
        if self._least is not None:
            names = [self._names[element[0]] for element in self._right if len(element) == 1]
            seen = sum(map(counts, _most_specific(names)))
            shares.append(seen / (seen + HALF_RECALL))
        if verdicts:
            start = " ".join(text.split()[:words])
            stated = (v for v in verdicts if v["stated"])
            early = [v for v in stated if words is None or str(v["sentence"]) in start]
            shares.append(len(early) / len(verdicts))
        return sum(shares) / len(shares)

    def score(self, recall: float) -> float:
        precision = self.precision
        if precision is None or not recall:
            return recall
        return (1 + BETA**2) * precision * recall / (BETA**2 * precision + recall)

    def missed(self) -> list[str]:
        """What most references have comes first."""
        lacking = [e for e, count in self._known.items() if count and e not in self._said]
        lacking.sort(key=lambda element: (-self._known[element], len(element)))
        return list(map(in_words, lacking))


def _earliness(text: str, words: int | None) -> Callable[[str], float]:
    """The chance that an object's name stands within the text's first `words`."""
    pieces = text.replace("'s", "").split()
    if words is None or len(pieces) <= words:
        return lambda name: 1.0
    early, late = (
        set(map(object_lemma, words_of(" ".join(part))))
        for part in (pieces[:words], pieces[words:])
    )

    def chance(name: str) -> float:
        if (head := head_of(name)) in early or head in late:
            return float(head in early)
        return words / len(pieces)  # one that the text does not spell may stand anywhere

    return chance
