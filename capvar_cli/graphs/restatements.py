"""`--merge linked`: a long caption varies its words, so its `boat` can be its `sailboat`.

The networks link mentions of different captions. These rules then join the things that long
captions name twice, by what the text says of the two names and by how the names are related.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from capvar_cli.errors import BadRecordError
from capvar_cli.graphs import names
from capvar_cli.graphs.exclusions import exclude_each_other
from capvar_cli.graphs.graph import Graph
from capvar_cli.graphs.mentions import Caption, Lexicon, Thing, caption_of
from capvar_cli.graphs.parser.reading import DEFINITE, FURTHER, INDEFINITE, located
from capvar_cli.graphs.parser.words import words_with_stops
from capvar_cli.records.fields import english_text
from capvar_cli.records.record import Record
from capvar_cli.text import wordnet

# The least cosine of two names, by how they are related, chosen by reading unions of long captions.
LEAST_COSINE = {"synonym": 0.35, "kind": 0.42, "compound": 0.35, "form": 0.6, "near": 0.76}
LONG_WORDS = 40
# So many of a block's mentions are compared, so that time grows linearly.
MOST_MENTIONS = 600

_GUESS = "(?:possibly|probably|likely|perhaps|maybe|presumably) "
_NO_MODIFIER = "|".join(sorted(names.PREPOSITIONS | DEFINITE | {"and", "is", "have", r"\w+ing"}))
_PHRASE = rf"(?:an? )?(?:(?!(?:{_NO_MODIFIER}|an?) )\w\S* ){{0,3}}"
# What stands between two names: `a tarp or a fence`, `a tub, possibly a bin`; `rocks and stones`.
_SAME = re.compile(
    rf"(?:, )?(?:or (?:{_GUESS})?|{_GUESS}|(?:which |that )?(?:appears?|seems?) to be "
    rf"|(?:\w+ ){{0,2}}known as ){_PHRASE}"
)
_LISTED = re.compile(rf"(?:, and|,|and) (?:the )?{_PHRASE}")
_ENDINGS = ("side", "line", "top", "ing", "age")


def long_texts(captions: Sequence[Record]) -> dict[int, str]:
    """The plain English of the long ones, by their index."""
    texts = {}
    for at, caption in enumerate(captions):
        if len(str(caption.get("text_en") or caption.get("text")).split()) >= LONG_WORDS:
            with suppress(BadRecordError):  # a graph needs no text
                texts[at] = english_text(caption)
    return {at: text for at, text in texts.items() if len(text.split()) >= LONG_WORDS}


def read_caption(graph: Graph, text: str) -> Caption:
    """Of a long one, also which mentions its text gives as one thing, and which as two."""
    if not (caption := caption_of(graph, text)).is_long:
        return caption
    reading = located(graph["objects"], words_with_stops(text))
    places = [caption.positions[mention.name] for mention in reading.mentions]
    times = Counter(places)
    caption.apart = {frozenset((a, b)) for a, _, b in caption.relations}
    for (one, a), (other, b) in pairwise(zip(reading.mentions, places, strict=True)):
        between = " ".join([*reading.words[one.last + 1 : other.first], ""])
        if _SAME.fullmatch(between) and 1 in (times[a], times[b]):
            caption.same[a, b] = between
        elif _LISTED.fullmatch(between):
            caption.apart.add(frozenset((a, b)))
    caption.apart -= set(map(frozenset, caption.same))
    for at, place in reversed(list(enumerate(places))):
        caption.entries[place] = at, not (INDEFINITE | FURTHER).isdisjoint(reading.lead(at))
    return caption


def _is_compound_of(compound: str, general: str) -> bool:
    """As `tennis ball` and `sailboat` are, but not `forehead`."""
    if compound.endswith(f" {general}"):
        return True
    start = compound.removesuffix(general)
    is_closed = 2 < len(start) < len(compound) and bool(wordnet.senses(start, "noun"))
    return is_closed and not wordnet.is_below(names.senses_of(general)[:1], "body_part.n.01")


def _is_form_of(longer: str, name: str) -> bool:
    """`shoreline`, `taxi cab`, `stage area` and `owl statue` say no more than their first word."""
    if longer.removeprefix(name) in _ENDINGS:
        return True
    modifier, _, head = longer.rpartition(" ")
    senses = names.senses_of(head)[:1]
    return modifier == name and (
        head in names.NO_THINGS | {"structure", "range"}
        or wordnet.is_below(senses, "art.n.01")
        or wordnet.is_below(names.senses_of(name), *senses)
    )


@lru_cache(maxsize=1 << 16)
def _kinship(specific: str, general: str) -> str | None:
    """How two lemmas are related. A `compound` and a `kind` hold in this direction alone."""
    one, other = names.senses_of(specific), names.senses_of(general)
    is_known = all(wordnet.senses(name, "noun") or " " not in name for name in (specific, general))
    if specific == general or (is_known and one[:1] == other[:1] != ()):
        return "synonym"
    if _is_form_of(specific, general) or specific.replace(" ", "") == general:
        return "form"
    if _is_compound_of(specific, general):
        return "compound"
    if names.only_look_alike(specific, general, "object") or _is_compound_of(general, specific):
        return None
    if " " in general and not wordnet.senses(general, "noun"):
        return None  # `dragon fruit` has the senses of its last word, but is not any fruit
    if wordnet.is_below(one[:1], *other[:1], *wordnet.common_senses(general, "noun")[:2]):
        return "kind"
    last, other_last = (re.split("[ -]", name)[-1] for name in (specific, general))
    if last.endswith(other_last) or other_last.endswith(last):
        return None  # `headlight` and `tail light`; `x-axis` and `y-axis`
    if wordnet.is_below(other[:1], "body_part.n.01", *one):
        return None
    above, beside = (
        {up for sense in senses for up, steps in wordnet.ancestors(sense).items() if steps <= 2}
        for senses in (one, other)
    )
    return "near" if above & beside or not (one and other) else None


class _Link(NamedTuple):
    is_vague: bool  # then the general name must fit no other thing, and not come in as a new one
    distance: float
    specific: int
    general: int


def _are_apart(caption: Caption, a: int, b: int, is_vague: bool) -> bool:
    """`a vehicle` after a car is another one, unless both are described alike."""
    pair = frozenset((a, b))
    if not caption.is_long or pair in caption.apart or caption.lemmas[a] == caption.lemmas[b]:
        return True
    _, is_new = max(caption.entries.get(at, (0, False)) for at in pair)
    return is_vague and is_new and not caption.words(a) & caption.words(b)


def _may_join(one: Thing, other: Thing, captions: Sequence[Caption], is_vague: bool) -> bool:
    return not any(
        at == other_at and _are_apart(captions[at], a, b, is_vague)
        for (at, a, _), (other_at, b, _) in product(one.mentions, other.mentions)
    ) and not any(
        exclude_each_other(*pair) or names.contrast(*pair, "object")
        for pair in product(one.uses, other.uses)
    )


def _links(things: list[Thing], captions: Sequence[Caption], lexicon: Lexicon) -> Iterator[_Link]:
    said = [(n, captions[at], a) for n, thing in enumerate(things) for at, a, _ in thing.mentions]
    said = [mention for mention in said if mention[1].is_long][:MOST_MENTIONS]
    known = lexicon.names([caption.lemmas[a] for _, caption, a in said])
    vectors = np.array([name.vectors[0] for name in known])
    cosines = (vectors @ vectors.T).round(3).tolist()
    for (row, (one, caption, a)), (column, (other, own, b)) in product(enumerate(said), repeat=2):
        cosine, specific, general = cosines[row][column], caption.lemmas[a], own.lemmas[b]
        if caption is own and (between := own.same.get((b, a))):
            # A guess can be about an earlier noun: `a ball in her hand, possibly a toy`.
            is_kind = wordnet.is_below(names.senses_of(specific), *names.senses_of(general))
            if "or" in between.split():
                yield _Link(False, 1 - cosine, other, one)
            elif is_kind or cosine >= LEAST_COSINE["kind"]:
                yield _Link(False, 1 - cosine, one, other)
        is_role = general == "person" and names.is_role(specific)
        if one == other or (cosine < LEAST_COSINE["synonym"] and not is_role):
            continue
        kinship = _kinship(specific, general)
        bonus = lexicon.standing_in(known[row], known[column]) / 10 if kinship == "near" else 0
        if not kinship or (cosine + bonus < LEAST_COSINE[kinship] and not is_role):
            continue
        is_vague = kinship == "kind" or (kinship in ("compound", "near") and cosine < 0.85)
        # One of several is a member, and not the same; so is one of two namesakes.
        is_strict = specific == general or kinship == "kind" or (is_vague and caption is own)
        if is_strict and caption.plurals[a] != own.plurals[b]:
            continue
        if is_vague and own.lemmas.count(general) > 1:
            continue
        if not names.describe_different_things(caption.words(a), own.words(b)):
            yield _Link(is_vague, 0 if kinship == "synonym" else 1 - cosine, one, other)


def join_restated(
    things: list[Thing], captions: Sequence[Caption], lexicon: Lexicon
) -> list[Thing]:
    """The closest names first. A general name joins a specific one only where no other fits it."""
    links, fitting = sorted(set(_links(things, captions, lexicon))), defaultdict(set)
    for link in links:
        fitting[link.general].add(link.specific)
    home = list(range(len(things)))  # the thing that each has become a part of
    for is_vague, distance, specific, general in links:
        kept, gone = home[specific], home[general]
        if kept == gone or not _may_join(things[kept], things[gone], captions, is_vague):
            continue
        rivals = (things[at] for at in {home[at] for at in fitting[general]} - {kept, gone})
        fits_others = (_may_join(rival, things[gone], captions, True) for rival in rivals)
        if is_vague and (gone != general or any(fits_others)):
            continue
        score = max(1 - distance, 0)
        things[kept].mentions += [(at, place, score) for at, place, _ in things[gone].mentions]
        things[kept].uses.update(things[gone].uses)
        things[kept].restated.update(things[gone].uses)
        home = [kept if at == gone else at for at in home]
    return [things[at] for at in sorted(set(home))]
