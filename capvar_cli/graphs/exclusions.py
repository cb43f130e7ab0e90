"""Names that are never one thing, whatever their contexts and embeddings say.

A compound that WordNet lacks counts as a kind of its last word, unless it is a sweet.
"""

import re
from functools import lru_cache

from capvar_cli.graphs.names import head_of, senses_of
from capvar_cli.text import wordnet
from capvar_cli.text.wordnet import is_below

# The kinds of each of these exclude each other. Those of others need not: a `chair` is also called
# a `bench`, and a `pond` a `lake`.
_FAMILIES = frozenset(
    """
    vertebrate.n.01 invertebrate.n.01 young_mammal.n.01 tree.n.01 flower.n.01 beverage.n.01
    edible_fruit.n.01 vegetable.n.01 meat.n.01 dish.n.02 baked_goods.n.01 musical_instrument.n.01
    tool.n.01 cutlery.n.02 home_appliance.n.01 plumbing_fixture.n.01 weapon.n.01 jewelry.n.01
    building.n.01 room.n.01 aircraft.n.01 athletic_game.n.01 electronic_equipment.n.01 board.n.03
    broadcasting.n.02
    """.split()
)
# Captions do not tell the kinds of these apart.
_CONFUSED = frozenset(["cattle.n.01", "antelope.n.01"])
# Other plants' names exclude each other. WordNet's `rose` is a shrub, and no `flower`.
_ANY_PLANT = frozenset("flower wildflower tree bush shrub grass herb weed vine houseplant".split())
# These animals' names are as often those of things: a `baseball bat` is a `bat`.
_ALSO_THINGS = frozenset(["bat", "mouse", "crane", "seal"])
_NATURAL = frozenset(["animal.n.01", "plant.n.02", "body_part.n.01", "beverage.n.01"])
_OWN_PLURALS = {"glasses": "glass", "woods": "wood", "greens": "green", "shorts": "short"}


@lru_cache(maxsize=1 << 16)
def _above(senses: tuple[str, ...]) -> frozenset[str]:
    return frozenset(synset for sense in senses for synset in wordnet.ancestors(sense))


def _names_a_sweet(word: str) -> bool:
    """The `gummy` of `gummy bear`, or the `chocolate` of `chocolate bunny`."""
    noun = re.sub(r"(\w)\1y$", r"\1", word)
    return is_below(senses_of(noun), "sweet.n.03", "chocolate.n.02", "baked_goods.n.01")


def _is_false_compound(compound: str, other: str) -> bool:
    """A `hot dog` is no `dog`, nor a `puppy`; and `ice cream` is no `cream`."""
    head, own = head_of(compound), senses_of(compound)
    if head == compound or not (of_head := senses_of(head)):
        return False
    every, parents = wordnet.senses(head, "noun"), wordnet.table("noun", "parents")
    if "animal.n.01" in _above(tuple(every[:1])):
        is_animal = every[0] in _above(senses_of(other)[:1]) and head not in _ALSO_THINGS
        is_sweet = own == of_head and _names_a_sweet(compound.split()[0])
        return is_animal and (is_sweet or _above(own).isdisjoint(of_head))
    # A `water tower` is a tower, though not in WordNet. A `fire engine` is no engine.
    is_made = is_below(own, "artifact.n.01") and is_below(of_head, "artifact.n.01")
    if is_made and not is_below(own, "conveyance.n.03", "ride.n.02"):
        return False
    # WordNet has a `fishing boat` beside `boat`, and not below it.
    beside = {parent for sense in every for parent in parents.get(sense, ())}
    near = {synset for sense in own for synset, up in wordnet.ancestors(sense).items() if up <= 2}
    is_kind = own == of_head or compound.split()[0].endswith("ed")  # `whipped cream`
    return (
        other == head
        and not is_kind
        and _above(own).isdisjoint({*every, *of_head})
        and not near & beside
    )


def _is_made_for(compound: str, other: str) -> bool:
    """A `dog bowl` is no `dog`, but a `dog statue` can be called one."""
    own, is_natural = _above(senses_of(compound)[:1]), is_below(senses_of(other)[:1], *_NATURAL)
    is_made = "artifact.n.01" in own and "creation.n.02" not in own
    return is_made and is_natural and compound.startswith(f"{other} ")


@lru_cache(maxsize=1 << 16)
def exclude_each_other(first: str, second: str) -> bool:
    """Whether two lemmas name different things in any picture."""
    for a, b in ((first, second), (second, first)):
        if _is_false_compound(a, b) or _is_made_for(a, b) or _OWN_PLURALS.get(a) == head_of(b):
            return True
    one, other = senses_of(first), senses_of(second)
    is_kind = not _above(one).isdisjoint(other) or not _above(other).isdisjoint(one)
    # WordNet misses that a `skateboard` is a `board`.
    is_made = "artifact.n.01" in _above(one) & _above(other)
    is_named = is_made and (first.endswith(second) or second.endswith(first))
    is_young = [("young.n.01" in _above(senses[:1])) for senses in (one, other)]
    if is_kind or is_named or is_young[0] != is_young[1]:  # a `puppy` can be a `poodle`
        return False
    # One name's commonest sense says in which sense the other is meant.
    shared = _above(one[:1]) & _above(other) | _above(other[:1]) & _above(one)
    if "vascular_plant.n.01" in shared and _ANY_PLANT.isdisjoint(map(head_of, (first, second))):
        return True
    return shared.isdisjoint(_CONFUSED) and not shared.isdisjoint(_FAMILIES)
