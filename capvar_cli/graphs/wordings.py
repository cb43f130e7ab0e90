"""`--merge linked`: which words say the same of one thing, or of one pair of things."""

import re
from functools import lru_cache

from capvar_cli.graphs import names as naming
from capvar_cli.graphs.names import colours, contrast, predicate_parts, usual_senses
from capvar_cli.text import wordnet

# What a thing is decides what a word means: `in` a coat, `in` a field, `in` a box.
_SORTS = {
    "person": "person.n.01 people.n.01 gathering.n.01 couple.n.02",
    "animal": "animal.n.01",
    "clothing": "clothing.n.01 footwear.n.02 jewelry.n.01 spectacles.n.01 sunglasses.n.01 "
    "goggles.n.01 helmet.n.01 mask.n.01 collar.n.01 backpack.n.01 life_preserver.n.01 gear.n.04",
    "road": "road.n.01 path.n.02 walk.n.05 trail.n.02 racetrack.n.01 passageway.n.01 beach.n.01 "
    "shore.n.01",
    "ground": "geographical_area.n.01 land.n.04 land.n.02 grass.n.01 vegetation.n.01 earth.n.02 "
    "snow.n.01 snow.n.02 playing_field.n.02 court.n.04",
    "water": "body_of_water.n.01 water.n.01",
    "venue": "building.n.01 room.n.01 facility.n.01 establishment.n.04 social_event.n.01 game.n.01",
    "container": "container.n.01 conveyance.n.03",
}
# Prepositions that say no more than where, of a thing of that sort.
_WHERE = {
    "road": {"on", "in", "at", "along", "down"},
    "ground": {"on", "in", "at", "across", "through"},
    "water": {"on", "in", "through"},
    "venue": {"in", "at", "during"},
}
_WEARING = {"wear", "in", "with", "have", "have on", "dress in", "dress up in", "clothe in"}
# A verb means the same without these. `down`, `off` and `from` can turn it round.
_PARTICLES = {"up", "out", "on", "on to", "at", "in", "with", "over", "across", "through", "along"}
_SAME_WAY = ({"in", "into"}, {"to", "toward"}, {"off", "off of", "from"}, {"out of", "from"})
# WordNet joins these only by rare senses, or not at all.
_SAME_VERBS = {
    verb: group[0]
    for group in (
        ["hold", "carry", "grip", "grasp", "clutch"],
        ["look", "watch", "gaze", "stare", "peer", "observe"],
        ["jump", "leap", "hop"],
        ["run", "jog", "sprint", "dash", "trot"],
        ["climb", "scale", "ascend"],
        ["hang", "dangle"],
        ["talk", "speak", "chat"],
        ["lie", "lay"],
        ["", "be", "place", "put", "set", "position", "locate", "situate"],
    )
    for verb in group
}
# What sits on a bench is on it, and what slides down a hill goes down it.
_STAYING = {"sit", "stand", "lie", "rest", "perch", "park", "hang", "mount", "arrange", "display"}
_MOVING = {"go", "come", "move", "get"}
_WAYS = {"up", "down", "into", "out of", "from", "off", "through", "across", "toward", "along"}
_DIRECTIONS = frozenset(
    "left right up down upper lower top bottom front back rear forward backward upward downward "
    "north south east west northern southern eastern western".split()
)
_SCALES = {"cardinal.a.02", "ordinal.a.02", "chromatic.a.03"}
_FILLERS = re.compile(r"^(very|quite|rather|made of) | (style|looking|covered|of)$")
# The least cosines of two attributes that have one root, and of two that WordNet relates.
SAME_ROOT, RELATED = 0.6, 0.45


@lru_cache(maxsize=1 << 16)
def sort_of(thing: str) -> str:
    """By its commonest sense, in which a `pole` is no person."""
    lemma = naming.object_lemma(thing)
    if all(colours([word]) for word in lemma.split()):  # `a girl in red`
        return "clothing"
    sense = naming.senses_of(lemma)[:1]
    return next((sort for sort, up in _SORTS.items() if wordnet.is_below(sense, *up.split())), "")


def _are_related(first: str, second: str, part: wordnet.Part) -> bool:
    """Among their commoner senses one is shared, or is directly above the other's."""
    one, other = wordnet.senses(first, part), wordnet.senses(second, part)
    parents, top = wordnet.table(part, "parents"), 2 if part == "adj" else 1
    return not set(one[: top + 1]).isdisjoint(other[: top + 1]) or any(
        a in parents.get(b, ()) or b in parents.get(a, ()) for a in one[:top] for b in other[:top]
    )


def _roots(word: str) -> set[str]:
    """`wood` for `wooden`, and `pebble` for `pebbly`, among strings that are no words."""
    stem = re.sub(r"(?<=...)(y|en|ed|s)$", "", word)
    return {word, stem, stem + "e", stem[:-1] + "y"}


def _exact_words(attribute: str) -> set[str]:
    """Its directions and shades, and the senses of its numbers and hues."""
    words, parents = attribute.replace("-", " ").split(), wordnet.table("adj", "parents")
    if colours(words):
        return colours(words) | {w for w in words if not colours([w]) and w[:4] != "colo"}
    senses = (sense for word in words for sense in wordnet.senses(word, "adj")[:1])
    on_scale = {sense for sense in senses if _SCALES.intersection(parents.get(sense, ()))}
    return on_scale | (_DIRECTIONS & set(words))


def differ(first: str, second: str, kind: str) -> bool:
    """Opposites, colours, counts and directions stay apart, whatever else speaks for a merge."""
    if kind == "attribute":
        return contrast(first, second, kind) or _exact_words(first) != _exact_words(second)
    verbs = (predicate_parts(predicate)[0] for predicate in (first, second))
    return contrast(*verbs, "verb")


def same_attribute(first: str, second: str, owner: str, cosine: float) -> str | None:
    """Why the two say the same of a thing of the sort `owner`, if they do."""
    first, second = (_FILLERS.sub("", word.replace("-", " ")) for word in (first, second))
    if colours([first]) and colours([second]):  # `differ` tells other shades apart
        return "synonym"
    if first == second or (cosine >= SAME_ROOT and _roots(first) & _roots(second)):
        return "form"
    if owner == "person" and {first, second} <= {"young", "little", "small"}:
        return "synonym"
    is_same = usual_senses(first, "attribute") == usual_senses(second, "attribute") != ()
    is_related = cosine >= RELATED and _are_related(first, second, "adj")
    return "synonym" if is_same or is_related else None


def _same_preposition(first: str, second: str, verb: str, target: str) -> str | None:
    short, long = sorted((first, second), key=len)
    if verb and not short:
        return "particle" if long in _PARTICLES else None
    particle, _, rest = long.partition(" ")
    is_preposition = short in naming.PREPOSITIONS - {"of"}
    if rest == short and is_preposition and particle in ("up", "down", "out"):
        return "particle"  # `look up at`
    if any({first, second} <= group for group in _SAME_WAY):
        return "synonym"
    # To jump across a brook is not to jump in it.
    if verb not in ("jump", "look", "point") and {first, second} <= _WHERE.get(target, set()):
        return "place"
    return None


def _verb_and_place(predicate: str) -> tuple[str, str]:
    verb, place = predicate_parts(predicate)
    verb = _SAME_VERBS.get(verb, verb)
    return verb, "up" if verb == "climb" and place in ("", "on") else place


def _is_motion(verb: str) -> bool:
    above = wordnet.senses(verb, "verb")[:2]
    for sense in above:
        above += [up for up in wordnet.table("verb", "parents").get(sense, ()) if up not in above]
    return verb in (*_MOVING, "emerge") or "travel.v.01" in above or "move.v.03" in above


def _same_verb(first: str, second: str, places: set[str]) -> bool:
    """Of two in alphabetical order, one can be the vaguer: `on` and `sit on`, `go down`."""
    if not first:
        return not second or second in _STAYING
    verbs = {first, second}
    is_vague = verbs & _MOVING or (places == {"up"} and "climb" in verbs)
    if is_vague and places <= _WAYS and all(map(_is_motion, verbs)):
        return True
    return first == second or _are_related(first, second, "verb")


def same_predicate(first: str, second: str, subject: str, target: str) -> str | None:
    """Why the two say the same of things of the sorts `subject` and `target`, if they do."""
    is_alive = subject in ("person", "animal")
    if is_alive and target == "clothing" and {first, second} <= _WEARING:
        return "clothing"
    (verb, place), (other_verb, other_place) = sorted(map(_verb_and_place, (first, second)))
    if not verb and other_place in ("", place):
        is_held = is_alive and target in ("", "container") and other_verb == "hold"
        is_had = place == "with" and (is_held or other_verb == "have")
        if is_had or (place == "on" and other_verb == "ride"):
            return "synonym"
    if not _same_verb(verb, other_verb, {place, other_place}):
        return None
    if place != other_place:
        return _same_preposition(place, other_place, verb, target)
    return "synonym" if verb else "place"
