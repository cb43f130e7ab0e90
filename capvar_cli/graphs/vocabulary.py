"""What a name is a kind of, by WordNet: whether a list has it, and its broad kind."""

import re
from collections.abc import Iterable
from functools import lru_cache

from capvar_cli.graphs.names import PREPOSITIONS, object_lemma, usual_senses
from capvar_cli.text import wordnet

SYNSET = re.compile(r"\S+\.[nvasr]\.\d\d")
# Nearly everything is one of these, so they match only themselves.
_TOO_GENERAL = frozenset(
    "entity.n.01 physical_entity.n.01 abstraction.n.06 object.n.01 whole.n.02 thing.n.12 "
    "artifact.n.01 instrumentality.n.03 living_thing.n.01 organism.n.01 causal_agent.n.01 "
    "matter.n.03 group.n.01 location.n.01 region.n.01 region.n.03 part.n.02 part.n.03".split()
)
# The other prepositions are parts of names too: `left side mirror`, `pick up truck`.
_IN_NAMES = {"side", "up", "down", "out", "off", "past", "parallel"}
_AFTER_HEAD = (PREPOSITIONS - _IN_NAMES) | {"that", "which", "who", "a", "an", "the"}
# WordNet files solid food apart from food.
_ALSO_BELOW = {"food.n.02": "food.n.01"}


def _likely_senses(lemma: str) -> list[str]:
    """The visible senses in real use: a `plant` grows, but a `dog` is no person."""
    every, visible = wordnet.senses(lemma, "noun"), usual_senses(lemma, "object")
    uses = dict(zip(every, wordnet.table("noun", "counts").get(lemma, ()), strict=False))
    most = max((uses.get(sense, 0) for sense in visible), default=0)
    if not most:  # a `day` is no writer either
        return every[:1] if any(uses.values()) else list(visible[:1])
    common = [sense for sense in visible[1:] if 2 * uses.get(sense, 0) >= most]
    # A `pole` is no Pole.
    return [visible[0], *(s for s in common if not wordnet.is_below([s], "inhabitant.n.01"))]


def _is_participle(word: str) -> bool:
    """`sitting` and `parked`, but no `building`."""
    is_made = wordnet.is_below(wordnet.senses(word, "noun")[:1], "artifact.n.01")
    return word.endswith(("ing", "ed")) and bool(wordnet.base_forms(word, "verb")) and not is_made


def _head_phrase(name: str) -> str:
    """`table`, of `table in the background`, `table (left)` and `table holding a vase`."""
    words = (re.split(r"(?<=\w)\s*[,;(\[]", name)[0].lower().split()) or [name]
    end = next((at for at in range(1, len(words) - 1) if words[at] in _AFTER_HEAD), len(words))
    if 1 < end < len(words) and _is_participle(words[end - 1]):
        end -= 1
    return " ".join(words[:end])


@lru_cache(maxsize=1 << 16)
def _senses(name: str) -> frozenset[str]:
    """Those of the head's longest ending that WordNet knows: an `office chair` is a chair."""
    if SYNSET.fullmatch(name):
        return frozenset([name])
    words = object_lemma(name.replace("_", " ")).split()
    phrase = object_lemma(_head_phrase(name.replace("_", " "))).split()
    lemmas = [" ".join(words), *(" ".join(phrase[at:]) for at in range(len(phrase)))]
    return frozenset(next(filter(None, map(_likely_senses, lemmas)), [" ".join(phrase)]))


@lru_cache(maxsize=1 << 16)
def _kinds(name: str) -> frozenset[str]:
    """The name's senses, and all that it is a kind of."""
    above = {synset for sense in _senses(name) for synset in wordnet.ancestors(sense)}
    above |= {_ALSO_BELOW[synset] for synset in above & _ALSO_BELOW.keys()}
    return _senses(name) | (above - _TOO_GENERAL)


def is_known_synset(name: str) -> bool:
    return name in wordnet.table("noun", "parents") or name in _TOO_GENERAL


class Vocabulary:
    def __init__(self, names: Iterable[str]) -> None:
        names = list(names)
        self._senses = frozenset[str]().union(*map(_senses, names))
        self._kinds = frozenset[str]().union(*map(_kinds, names))

    def has_kind_of(self, name: str) -> bool:
        return bool(_kinds(name) & self._senses)

    def __contains__(self, name: str) -> bool:
        """The same thing, a kind of it, or what it is a kind of. Siblings do not match."""
        return self.has_kind_of(name) or bool(_senses(name) & self._kinds)


OTHER = "other"
# The first that fits decides: an apple is food before it is part of a plant.
_KINDS = {
    "people": "person.n.01 people.n.01 gathering.n.01 family.n.01 team.n.01 couple.n.02",
    "animals": "animal.n.01 animal_group.n.01",
    "food": "food.n.01 food.n.02 foodstuff.n.02 edible_fruit.n.01",
    "plants": "plant.n.02 plant_part.n.01 vegetation.n.01 fungus.n.01",
    "parts of bodies": "body_part.n.01 body_covering.n.01",
    "clothing": "clothing.n.01 footwear.n.02 jewelry.n.01 spectacles.n.01 sunglasses.n.01",
    "vehicles": "conveyance.n.03",
    "sky and weather": "sky.n.01 atmosphere.n.05 natural_phenomenon.n.01 celestial_body.n.01 "
    "atmospheric_phenomenon.n.01 cloud.n.02 time_period.n.01",
    "places": "geographical_area.n.01 geological_formation.n.01 body_of_water.n.01 land.n.04 "
    "land.n.02 room.n.01 way.n.06 facility.n.01 district.n.01 place_of_business.n.01 water.n.01 "
    "outdoors.n.01",
    "furniture": "furnishing.n.02 shelf.n.01",
    "buildings": "structure.n.01 floor.n.01 ceiling.n.01 roof.n.01",
    "writing and art": "communication.n.02 creation.n.02 decoration.n.01",
    "tools and containers": "device.n.01 implement.n.01 equipment.n.01 container.n.01 "
    "tableware.n.01 plaything.n.01 appliance.n.02",
}
KINDS = (*_KINDS, OTHER)


@lru_cache(maxsize=1 << 16)
def broad_kind(name: str) -> str:
    fitting = (kind for kind, synsets in _KINDS.items() if _kinds(name) & set(synsets.split()))
    return next(fitting, OTHER)
