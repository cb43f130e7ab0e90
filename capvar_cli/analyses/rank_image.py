"""What each group's texts say about one image, against the other groups'."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from capvar_cli.graphs.ground import support_of
from capvar_cli.graphs.names import NO_THINGS, object_lemma
from capvar_cli.graphs.store import Image
from capvar_cli.records.fields import is_translated, lookup
from capvar_cli.records.record import Record
from capvar_cli.statistics.inference import Array, divide
from capvar_cli.text.words import words_of


class Mention(NamedTuple):
    thing: int
    name: str  # in the text's own graph
    lemma: str
    support: float | None


def parsed_text(caption: Record) -> str:
    text = lookup(caption, "text_en" if is_translated(caption) else "text")
    return text if isinstance(text, str) else ""


def head_of(lemma: str) -> str:
    words = words_of(lemma.partition(" of ")[0])
    return object_lemma(words[-1]) if words else lemma


def _mentions(image: Image) -> tuple[list[list[Mention]], list[set[str]]]:
    """Each text's mentions, and each thing's names.

    A name counts once in a text, and namesakes are one thing, so that repeating adds nothing.
    """
    lemmas = [object_lemma(name) for name, *_ in image.elements("objects")]
    things = {lemma: thing for thing, lemma in enumerate(dict.fromkeys(lemmas))}
    is_shared = image.mentions["objects"].sum(0) > 1
    names, texts = [{lemma} for lemma in things], []
    for caption, own in zip(image.captions, image.names, strict=True):
        found: dict[int, Mention] = {}
        seen = set(NO_THINGS)
        for column, name in sorted(own.items(), key=lambda p: (not is_shared[p[0]], p[1])):
            if (lemma := object_lemma(name)) not in seen:
                seen.add(lemma)
                names[thing := things[lemmas[column]]].add(lemma)
                found.setdefault(thing, Mention(thing, name, lemma, support_of(caption, name)))
        texts.append(list(found.values()))
    return texts, names


class Scene:
    def __init__(self, image: Image, reference: str | None) -> None:
        self.image, self._reference = image, reference
        self.mentions, self._names = _mentions(image)
        self.said = np.zeros((len(image.captions), len(self._names)))
        for row, mentions in enumerate(self.mentions):
            self.said[row, [mention.thing for mention in mentions]] = 1
        self._take(image.members)

    def _take(self, members: dict[str, list[int]]) -> "Scene":
        self.members = members
        self._shares = {group: self.said[rows].mean(0) for group, rows in members.items()}
        self._total = np.sum([*self._shares.values()], axis=0)
        # The weight that a text could reach at best, whichever group wrote it.
        self._most = float((self._total - np.min([*self._shares.values()], axis=0)).sum())
        return self

    @cached_property
    def rounds(self) -> list["Scene"]:
        """Where groups judge each other, the texts are dealt so that each has as many in a round.

        Otherwise a group with more texts would meet fewer of the others', and miss more often.
        """
        fewest, most = (pick(map(len, self.members.values())) for pick in (min, max))
        if self._reference or fewest == most:
            return [self]
        decks = {group: self._shuffled(group) for group in self.members}
        return [
            copy(self)._take(
                {
                    group: [deck[at % len(deck)] for at in range(start, start + fewest)]
                    for group, deck in decks.items()
                }
            )
            for start in range(0, most, fewest)
        ]

    def _shuffled(self, group: str) -> list[int]:
        """The group's rows, in an order that does not depend on the input's."""
        rows = sorted(self.members[group], key=lambda row: [m.lemma for m in self.mentions[row]])
        return random.Random(f"{self.image.id} {group}").sample(rows, len(rows))

    def is_confirmed(self, group: str) -> Array:
        """For each thing, whether another group names it."""
        return np.asarray(self._total - self._shares[group] > 1e-9)

    def weights(self, group: str) -> Array:
        """For each of the group's texts (row) and each thing: how much there is to recall."""
        own = self.said[self.members[group]]
        if self._reference is None:
            weights = (self._total - self._shares[group]).round(9)
        elif self._reference == group:  # each text against the other references
            weights = own.sum(0) - own
        else:
            weights = self._shares.get(self._reference, np.zeros(own.shape[1]))
        return np.broadcast_to(weights, own.shape)

    def worths(self, group: str) -> tuple[Array, Array]:
        """As `weights`, but shares of a whole that is the same for all groups; and that whole.

        Were it each group's own, a text could lower the others' shares by naming more.
        """
        weights = self.weights(group)
        whole = weights.sum(1) if self._reference else np.full(len(weights), self._most)
        return divide(weights, whole[:, None]), whole

    def by_name(self, values: Array) -> Iterator[tuple[str, float]]:
        """For each name, the largest value of a thing that goes by it."""
        found: dict[str, float] = {}
        for thing in np.flatnonzero(values > 0):
            for name in self._names[thing]:
                found[name] = max(found.get(name, 0), float(values[thing]))
        return iter(found.items())

    @cached_property
    def words(self) -> list[list[str]]:
        return [parsed_text(caption).split() for caption in self.image.captions]

    @cached_property
    def _shortest(self) -> float:
        """The mean words of the tersest group that is ranked."""
        means = (
            np.mean([len(self.words[row]) for row in rows])
            for group, rows in self.image.members.items()
            if group != self._reference
        )
        return float(min(filter(None, means), default=np.inf))

    def said_early(self, row: int) -> Array:
        """As `said`, within as many words as the tersest group has."""
        words, mentions = self.words[row], self.mentions[row]
        if len(words) <= self._shortest:
            return np.asarray(self.said[row])
        cut = round(self._shortest)
        early, late = (
            set(map(object_lemma, words_of(" ".join(part).replace("'s", ""))))
            for part in (words[:cut], words[cut:])
        )
        said = np.zeros(self.said.shape[1])
        for mention in mentions:
            head = head_of(mention.lemma)
            # A name that the text does not spell is as likely to stand anywhere in it.
            said[mention.thing] = 1 if head in early else 0 if head in late else cut / len(words)
        return said


class Habits:
    """How each name fares over all images for one group, which tells a guess from a sighting."""

    def __init__(self) -> None:
        self._images = 0.0
        self._worth: defaultdict[str, float] = defaultdict(float)
        self._right: defaultdict[str, float] = defaultdict(float)
        self._missed: defaultdict[str, float] = defaultdict(float)
        self.alone: Counter[str] = Counter()

    def add(self, scene: Scene, group: str) -> None:
        rows, is_confirmed = scene.image.members[group], scene.is_confirmed(group)
        if len(scene.image.members) > 1:
            self.alone.update(
                {m.lemma for row in rows for m in scene.mentions[row] if not is_confirmed[m.thing]}
            )
        for dealt in scene.rounds:
            self._add_round(dealt, group, 1 / len(scene.rounds))

    def _add_round(self, scene: Scene, group: str, weight: float) -> None:
        worths, whole = scene.worths(group)
        if not (counts := whole > 0).any():
            return
        self._images += weight
        for totals, values in ((self._worth, worths), (self._right, worths > 0)):
            for name, value in scene.by_name(values[counts].mean(0)):
                totals[name] += weight * value
        for row, worth in zip(np.array(scene.members[group])[counts], worths[counts], strict=True):
            for mention in scene.mentions[row]:
                if worth[mention.thing] == 0:
                    self._missed[mention.lemma] += weight / counts.sum()

    def _chances_to_miss(self, name: str) -> float:
        return max(self._images - self._right.get(name, 0), self._missed[name])

    def cost(self, name: str) -> float:
        """Of a miss, such that saying the name of every image gains nothing in all."""
        return self._worth.get(name, 0) / self._chances_to_miss(name)

    def rate(self, name: str) -> float:
        """How often the group says the name where it earns nothing."""
        return self._missed[name] / self._chances_to_miss(name)
