"""A graph's names: their lemmas, their senses, and which ones contradict each other."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from capvar_cli.graphs.graph import bare_name
from capvar_cli.text import wordnet

Kind = Literal["object", "attribute", "predicate"]

# A word's rarer senses make false synonyms: a `dog` is also a `sausage`.
USUAL_SENSES = 2
PREPOSITIONS = frozenset(
    "about above across after against along alongside amid among amongst around as at atop away "
    "before behind below beneath beside besides between beyond by close down during for from in "
    "inside into near nearby next of off on onto opposite out outside over parallel past side "
    "through throughout to toward towards under underneath up upon with within without".split()
)
# `union --merge linked` leaves out the objects whose whole lemma is one of these.
NO_THINGS = frozenset(
    # The picture and its parts
    "background backdrop foreground distance scene setting view image lighting darkness blur "
    "highlight environment surroundings "
    # A part of anything, or anything at all
    "area section surface side center centre middle corner edge bottom level exterior space zone "
    "row cluster object item thing element feature detail component material formation "
    # How a thing looks
    "shape design pattern finish accent undertone "
    # Writing, which `quoted` holds
    "text word phrase lettering font name time value data information description "
    "specification".split()
)
# Plurals that mean something else than their singular.
_OWN_LEMMAS = frozenset(
    "glasses sunglasses eyeglasses goggles shorts pants jeans trousers tights leggings overalls "
    "woods clothes scissors fries greens goods remains chaps grounds cola data graffiti".split()
)
_IRREGULAR = {"people": "person", "leaves": "leaf", "bases": "base", "axes": "axe"}
_IRREGULAR |= {"bacteria": "bacterium", "chillies": "chili", "chilli": "chili"}
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()
_NUMBERS = {word: str(value) for value, word in enumerate(_NUMBER_WORDS)}


def _plain(name: str) -> list[str]:
    return unicodedata.normalize("NFKC", name).lower().split() or [name]


def singular(word: str) -> str:
    if word in _OWN_LEMMAS or word in _IRREGULAR:
        return _IRREGULAR.get(word, word)
    bases, is_known = wordnet.base_forms(word, "noun"), bool(wordnet.senses(word, "noun"))
    if not bases:
        if is_known:  # WordNet has `bikers` but no `biker`
            return word[:-1] if word.endswith("ers") else word
        if word.endswith(("ies", "oes")) and wordnet.senses(word[:-2], "noun"):
            return word[:-2]  # `chilies`
        has_s = len(word) > 3 and word[-1] == "s" and word[-2] not in "su'"
        return word[:-1] if has_s and not word.endswith(("sis", "tis")) else word
    # `gas` is no plural of `ga`, but `windows` is one of `window`, and `fungi` of `fungus`.
    if is_known and wordnet.frequency(word, "noun") >= wordnet.frequency(bases[0], "noun"):
        is_regular = word.endswith("s") and len(word) > 4 and word[-2] not in "ui"
        is_irregular = word[-1] != "s" and word in wordnet.table("noun", "exceptions")
        return bases[0] if is_regular or is_irregular else word
    return bases[0]


def is_plural(name: str) -> bool:
    return object_lemma(name) != bare_name(name)


def head_senses(name: str) -> list[str]:
    return wordnet.senses(object_lemma(name).split()[-1], "noun")


def is_kind_of(name: str, synset: str) -> bool:
    # A cardinal is a bird only in its fourth sense, but `the bird` after it leaves no doubt.
    usual = head_senses(name) if synset in ("bird.n.01", "dog.n.01") else head_senses(name)[:1]
    return wordnet.is_below(usual, synset)


def is_role(name: str) -> bool:
    """A skier or a cyclist. A printer is a person in WordNet too, but seldom in a picture."""
    is_made = wordnet.is_below(wordnet.senses(name, "noun"), "artifact.n.01")
    is_doer = name.endswith(("er", "or", "ist", "ian"))
    return is_doer and is_kind_of(name, "person.n.01") and not is_made


def as_noun(word: str) -> str:
    """FACTUAL makes an object of the adjective in `a framed picture`. That object is a `frame`."""
    if not word.endswith("ed") or " " in word or wordnet.senses(word, "noun"):
        return word
    stems = (word[:-1], *wordnet.base_forms(word, "verb"))
    return next((stem for stem in stems if wordnet.senses(stem, "noun")), word)


@lru_cache(maxsize=1 << 16)
def object_lemma(name: str) -> str:
    """`cats:1` is a `cat`."""
    words = _plain(bare_name(name))
    head = words.index("of", 1) - 1 if "of" in words[1:] else len(words) - 1
    words[head] = singular(words[head])
    return " ".join(words)


@lru_cache(maxsize=1 << 16)
def numbered_lemma(name: str) -> str:
    """`cats:1` is `cat:1`."""
    return object_lemma(name) + name.removeprefix(bare_name(name))


@lru_cache(maxsize=1 << 16)
def attribute_lemma(name: str) -> str:
    return " ".join(_NUMBERS.get(word, word) for word in _plain(name))


@lru_cache(maxsize=1 << 16)
def predicate_lemma(name: str) -> str:
    first, *rest = _plain(name)
    # `lay` and `saw` are verbs of their own, whatever else they can be.
    is_lemma = wordnet.senses(first, "verb")
    return " ".join([first if is_lemma else wordnet.verb_lemma(first), *rest])


def split_predicate(predicate: str) -> tuple[str, str]:
    """The verb and the preposition, either of which can be empty."""
    first, _, rest = predicate.partition(" ")
    return ("", predicate) if first in PREPOSITIONS else (first, rest)


_COLOURS = frozenset(
    "black white gray red orange yellow green blue purple violet pink brown beige tan gold silver "
    "turquoise teal cyan magenta maroon burgundy navy lilac cream bronze copper khaki".split()
)
_SPELLINGS = {"grey": "gray", "golden": "gold", "silvery": "silver"}
_OPPOSITES = [
    (set(one.split()), set(opposite.split()))
    for one, opposite in (
        ("big bigger large larger huge", "small smaller little tiny"),
        ("tall taller long longer", "short shorter"),
        ("old older elderly adult mother", "young younger baby new"),
        ("male", "female"),
        ("left", "right"),
    )
]
# A plus joins synsets that people take for each other. The nearest one above a sense counts.
_BASIC_KINDS = {
    synset: group
    for group in """
        male.n.02+father.n.01+son.n.01+husband.n.01+brother.n.01
        female.n.02+mother.n.01+daughter.n.01+wife.n.01+sister.n.01+bride.n.01
        dog.n.01+puppy.n.01 cat.n.01+kitten.n.01 horse.n.01 cattle.n.01+cow.n.01 sheep.n.01
        goat.n.01 swine.n.01 bird.n.01 fish.n.01 insect.n.01 elephant.n.01 bear.n.01 giraffe.n.01
        zebra.n.01 rabbit.n.01 monkey.n.01+ape.n.01 big_cat.n.01 snake.n.01 fox.n.01
        bus.n.01 train.n.01+streetcar.n.01+locomotive.n.01 car.n.01+truck.n.01 bicycle.n.01
        motorcycle.n.01 airplane.n.01 helicopter.n.01 vessel.n.02
        cup.n.01+mug.n.04 plate.n.04
        fork.n.01 spoon.n.01 knife.n.01 apple.n.01 orange.n.01 banana.n.01 pear.n.01
        guitar.n.01 piano.n.01 violin.n.01 drum.n.01 cornet.n.01 sun.n.01 moon.n.01
    """.split()
    for synset in group.split("+")
}
_OF_SEVERAL_KINDS = frozenset("bike cycle scooter beetle bug jaguar mustang coach".split())
_PARTS = frozenset(
    "trunk branch root bark leaf stem petal wheel tire door window roof handle lid leg tail "
    "wing".split()
)
_SAME_PLACE = {
    preposition: group[0]
    for group in (
        ["on", "on top of", "upon", "atop", "onto"],
        ["in", "inside", "within", "inside of"],
        ["next to", "beside", "alongside", "near", "close to", "by"],
        ["under", "below", "beneath", "underneath"],
        ["above", "over"],
        ["behind", "in back of"],
        ["toward", "towards"],
        ["among", "amongst", "amid"],
        ["in center of", "on middle of", "in middle of", "in the middle of"],
        ["on edge of", "at the edge of"],
    )
    for preposition in group
}


def predicate_parts(predicate: str) -> tuple[str, str]:
    """The verb, and one spelling for all prepositions that name the same place."""
    verb, preposition = split_predicate(predicate)
    return verb, _SAME_PLACE.get(preposition, preposition)


@lru_cache(maxsize=1 << 16)
def usual_senses(name: str, kind: Kind) -> tuple[str, ...]:
    if kind == "attribute":
        return tuple(wordnet.senses(name, "adj")[:1])
    if kind == "predicate":
        verb, preposition = predicate_parts(name)
        verbs = wordnet.senses(verb, "verb")[:1] or [verb]
        return tuple(f"{sense} {preposition}" for sense in verbs)
    spellings = (name, name.replace("-", " "), name.replace(" ", ""), name.replace(" ", "-"))
    senses = next(filter(None, (wordnet.senses(text, "noun") for text in spellings)), [])
    visible = [sense for sense in senses if "physical_entity.n.01" in wordnet.ancestors(sense)]
    return tuple((visible or senses)[:USUAL_SENSES])


# What these mean in a picture, where WordNet's commonest sense is another, or it has none.
_PICTURED: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["pants", "trousers"], ("trouser.n.01",)),
    **dict.fromkeys(["vegetation", "greenery", "shrubbery"], ("vegetation.n.01",)),
    "foliage": ("vegetation.n.01", "leaf.n.01"),
    "jeans": ("jean.n.01",),
    "plate": ("plate.n.04",),
    "toilet": ("toilet.n.02",),
    "mug": ("mug.n.04", "cup.n.01"),
    "juice": ("fruit_juice.n.01",),
    "chapel": ("chapel.n.01", "church.n.02"),
    "sea": ("ocean.n.01",),
}


def head_of(lemma: str) -> str:
    return lemma.partition(" of ")[0].rpartition(" ")[2]


@lru_cache(maxsize=1 << 16)
def senses_of(lemma: str) -> tuple[str, ...]:
    """Those of the longest ending that WordNet knows."""
    words = lemma.partition(" of ")[0].split()
    endings = [lemma, *(" ".join(words[at:]) for at in range(len(words)))]
    found = (_PICTURED.get(ending) or usual_senses(ending, "object") for ending in endings)
    return next(filter(None, found), ())


def _words(name: str) -> list[str]:
    return [_SPELLINGS.get(word, word) for word in attribute_lemma(name.replace("-", " ")).split()]


def colours_and_numbers(words: Iterable[str]) -> frozenset[str]:
    spelled = (_SPELLINGS.get(word, word) for word in words)
    return frozenset(word for word in spelled if word in _COLOURS or any(map(str.isdigit, word)))


def basic_kind(head: str, sense: str) -> str | None:
    """A thing is of one at most, whatever else captions disagree on."""
    above = {} if head in _OF_SEVERAL_KINDS else wordnet.ancestors(sense)
    return next((_BASIC_KINDS[synset] for synset in above if synset in _BASIC_KINDS), None)


def _are_antonyms(first: str, second: str) -> bool:
    return any(
        opposite in wordnet.senses(second, part)
        for part in ("noun", "adj", "verb")
        for sense in wordnet.senses(first, part)
        for opposite in wordnet.table(part, "antonyms").get(sense, ())
    )


def colours(words: Iterable[str]) -> set[str]:
    parts = (part for word in words for part in word.replace("-", " ").split())
    return {_SPELLINGS.get(part, part) for part in parts} & _COLOURS


def describe_different_things(words: set[str], other: set[str]) -> bool:
    """Two descriptions with no colour in common, or with opposites such as `big` and `small`."""
    own_colours, other_colours = colours(words), colours(other)
    if own_colours and other_colours:
        return own_colours.isdisjoint(other_colours)
    return any(
        (words & one and other & opposite and not words & opposite)
        or (words & opposite and other & one and not words & one)
        for one, opposite in _OPPOSITES
    )


@lru_cache(maxsize=1 << 16)
def contrast(first: str, second: str, kind: str) -> bool:
    """Antonyms, and different colours, numbers or places, never merge."""
    if kind == "predicate" and predicate_parts(first)[1] != predicate_parts(second)[1]:
        return True
    words, other = _words(first), _words(second)
    own, others = colours_and_numbers(words), colours_and_numbers(other)
    if own != others and (kind == "attribute" or (own and others)):
        return True
    return any(
        _are_antonyms(a, b) for a in set(words) - set(other) for b in set(other) - set(words)
    )


@lru_cache(maxsize=1 << 16)
def only_look_alike(first: str, second: str, kind: str) -> bool:
    """Embeddings put names close that share a word, even where it names something else."""
    if kind == "predicate":
        return bool(split_predicate(first)[0]) != bool(split_predicate(second)[0])
    words, other = _words(first) or [first], _words(second) or [second]
    if words[-1] == other[-1] or "".join(words) == "".join(other):
        return False
    if kind == "attribute":  # `white`, `white-haired`
        return words[-1] in other or other[-1] in words
    if not set(wordnet.senses(words[-1], "noun")).isdisjoint(wordnet.senses(other[-1], "noun")):
        return False
    # `tree`, `tree trunk`; `backpack`, `backpacker`
    return any(a.startswith(b) or b.startswith(a) for a in words for b in other)


def whole_of(lemma: str) -> str | None:
    """`tree` for `tree trunk`, which names a part of it."""
    whole, _, last = lemma.rpartition(" ")
    return whole if whole and last in _PARTS else None
