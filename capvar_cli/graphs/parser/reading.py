"""What the parser found in a text, and the rules for guesses, denials and namesakes."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from capvar_cli.graphs import names as naming
from capvar_cli.graphs.graph import Graph, bare_name, make_graph, numbered
from capvar_cli.graphs.names import NO_THINGS, PREPOSITIONS, is_plural, object_lemma, singular
from capvar_cli.graphs.parser.words import STOP, sentence_numbers
from capvar_cli.text import wordnet

DEFINITE = frozenset("the this that these those its his her their whose both each 's".split())
INDEFINITE = frozenset("a an another".split())
_DETERMINERS = DEFINITE | INDEFINITE
LONGEST_LEAD = 8
_BEFORE_PHRASE = PREPOSITIONS | {STOP, *": ; ( ) is are was were be has have or while".split()}


class Mention(NamedTuple):
    name: str
    first: int  # its words, both inclusive
    last: int


@dataclass
class Reading:
    """Edges name their objects by position in `mentions`, which is in the order of the text."""

    words: list[str]
    mentions: list[Mention] = field(default_factory=list)
    attributes: list[tuple[int, str]] = field(default_factory=list)
    relations: list[tuple[int, str, int]] = field(default_factory=list)

    def lead(self, at: int) -> list[str]:
        """The words of a mention's noun phrase before its name: `the`, `small`, `black`."""
        first = start = self.mentions[at].first
        earliest = max(first - LONGEST_LEAD, self.mentions[at - 1].last + 1 if at else 0)
        while start > earliest and self.words[start - 1] not in _BEFORE_PHRASE:
            start -= 1
            if self.words[start] in _DETERMINERS:
                break
        return self.words[start:first]

    def graph(self, names: Sequence[str | None]) -> Graph:
        """With a name for each mention. One without a name is left out, with its edges."""
        attributes = ((owner, value) for at, value in self.attributes if (owner := names[at]))
        named = ((names[a], predicate, names[b]) for a, predicate, b in self.relations)
        relations = ((a, predicate, b) for a, predicate, b in named if a and b)
        return make_graph(filter(None, names), attributes, relations)


def located(objects: Iterable[str], words: list[str]) -> Reading:
    """For a graph without positions: wherever a last word stands, the name that fits best."""
    by_head: defaultdict[str, list[str]] = defaultdict(list)
    for name in objects:
        by_head[singular(bare_name(name).split()[-1])].append(name)
    mentions: list[Mention] = []
    for last, word in enumerate(words):
        fits = []
        for name in by_head.get(singular(word), [])[:REMEMBERED]:
            parts = bare_name(name).split()
            first = last + 1 - len(parts)
            is_whole = first >= 0 and words[first:last] == parts[:-1]
            rank = is_whole, is_whole and len(parts), parts[-1] == word
            fits.append((rank, Mention(name, first if is_whole else last, last)))
        if fits:
            best = max(fits, key=lambda fit: fit[0])[1]
            while mentions and mentions[-1].last >= best.first:  # the `train` of `train car`
                mentions.pop()
            mentions.append(best)
    return Reading(words, mentions)


def join_readings(passages: Iterable[Reading]) -> Reading:
    whole = Reading([])
    for part in passages:
        words, count = len(whole.words), len(whole.mentions)
        whole.words += [*part.words, STOP]
        whole.mentions += [Mention(name, a + words, b + words) for name, a, b in part.mentions]
        whole.attributes += [(at + count, value) for at, value in part.attributes]
        whole.relations += [(a + count, name, b + count) for a, name, b in part.relations]
    return whole


# These hedge the noun phrase after them. `appears to be sitting` hedges no thing.
_HEDGE = re.compile(
    r"\b(?:possibly|probably|likely|perhaps|maybe|presumably|apparently|seemingly|potentially"
    r"|(?:appear|seem|look)(?:s|ed|ing)? to (?:be(?! (?!building|painting)\w+ing\b)|have|show"
    r"|depict|contain)|look(?:s|ed|ing)? like|(?:may|might|could) (?:be|have|contain)"
    r"|resembl(?:es?|ing)|reminiscent of)(?= )"
)
# These hedge the rest of their clause.
_INFERENCE = re.compile(
    r"\b(?:suggest(?:s|ing)?|impl(?:y|ies|ying)|hint(?:s|ing) at|as if|as though"
    r"|indicat(?:es?|ing)(?= (?:that|it|they|he|she|this|an?) ))(?= )"
)
_PHOTOGRAPHING = re.compile(
    r"\b(?:photo|photograph|picture|image|shot) (?:(?:was|is|has|have|been|be|to|may|might|could"
    r"|appears|seems|\w+ly) ){1,4}(?:taken|shot|captured)(?= )"
)
_DENIAL = re.compile(r"\b(?:there (?:is|are) no|no other)(?= )")
_NOT_IN_ITEM = "|".join(sorted(_DETERMINERS | _BEFORE_PHRASE - {*".:;()"} | {"and", "nor", "but"}))
_WORD = rf"(?!(?:{_NOT_IN_ITEM}|just|only) )\w[\w-]* "
_ITEM = rf"{_WORD}(?:(?!\w+ing ){_WORD})"
_NO = r"(?:no|without|neither|(?:not|\w+n't) (?:\w+ ){0,2}any|(?:free|devoid) of|lack(?:s|ing)) "
# A list after `and` may go on with what is there: `no shirt, blue shorts and white shoes`.
_DENIED_LIST = re.compile(
    rf"\b{_NO}(?:(?:an?|any|signs? of) )?(?:{_ITEM}{{0,2}}(?:, |/ )?(?:n?or |, )(?=\w)){{0,20}}?"
    rf"{_ITEM}{{0,2}}(?:, )?(?:n?or (?:any )?{_ITEM}?)+"
    rf"|\b{_NO}(?:{_WORD}, ){{1,20}}{_WORD}(?:, )?and {_WORD}"
    rf"|(?:^|(?<=\. ))no (?:{_ITEM}?(?:, and |, |and )){{1,20}}{_ITEM}?(?=are )"
    rf"|(?:^|(?<=\. ))no (?:{_WORD}, ){{2,20}}{_WORD}"
    rf"|(?:^|(?<=\. ))(?:{_WORD}(?:, and |, |and |or )?){{1,8}}"
    r"(?=(?:is|are) (?:absent|not (?:visible|present|shown)) )"
)
_NEGATIONS = frozenset("no without neither not any free devoid lacks lacking absent".split())
_CLAUSE_ENDS = frozenset({STOP, ";", ")", "but", "while", "which", "because", "given"})
_PHRASE_ENDS = _CLAUSE_ENDS | {"with", "as"}
LONGEST_SCOPE = 25


def _after(cue: re.Pattern[str], words: list[str]) -> Iterator[int]:
    """The position of the word after each match."""
    text, position, counted = " ".join(words), 1, 0
    for match in cue.finditer(text):
        position, counted = position + text.count(" ", counted, match.end()), match.end()
        yield position


def _in_scope(reading: Reading, cue: re.Pattern[str], ends: frozenset[str]) -> Iterator[range]:
    """For each cue, the mentions between it and the end of its clause."""
    words, mentions = reading.words, reading.mentions
    for start in _after(cue, words):
        first = bisect_left(mentions, start, key=lambda mention: mention.first)
        head = mentions[first].first if first < len(mentions) else 0
        end = start
        while end < min(len(words), start + LONGEST_SCOPE) and words[end] not in ends:
            # The comma of `a small , red fox` ends nothing.
            in_phrase = end < head and head - len(reading.lead(first)) <= end
            if words[end] in (",", "and") and not (in_phrase and INDEFINITE & {*words[start:end]}):
                break
            end += 1
        yield range(first, bisect_left(mentions, end, key=lambda mention: mention.first))


def _alternatives(reading: Reading) -> Iterator[int]:
    """Both sides of `a bench or a table`, and of `a fox, or possibly a dog`."""
    for at in range(1, len(reading.mentions)) if "or" in reading.words else ():
        start, end = reading.mentions[at - 1].last + 1, reading.mentions[at].first
        between = [word for word in reading.words[start:end] if word != ","]
        if between[:1] == ["or"] and len(between) <= len(reading.lead(at)) + 2:
            yield from (at - 1, at)


def hedged_objects(reading: Reading, names: Sequence[str | None]) -> list[str]:
    """Those that the text brings in with a guess. `names` are the mentions' in the graph."""
    hedged = {at for scope in _in_scope(reading, _HEDGE, _PHRASE_ENDS) for at in scope[:1]}
    hedged.update(*_in_scope(reading, _INFERENCE, _CLAUSE_ENDS), _alternatives(reading))
    # `the` or `his` takes a thing for granted, whatever is guessed about it.
    guessed = {at for at in hedged if (DEFINITE - {"that"}).isdisjoint(reading.lead(at))}
    first = {name: at for at, name in reversed(list(enumerate(names)))}
    return [name for at in sorted(guessed) if (name := names[at]) and first[name] == at]


def denied_mentions(reading: Reading) -> set[int]:
    """The network leaves most of them out, but not the later ones of `no cars, vans or buses`."""
    if _NEGATIONS.isdisjoint(reading.words):
        return set()
    denied = set[int]().union(*_in_scope(reading, _DENIAL, _PHRASE_ENDS | PREPOSITIONS))
    text, firsts = " ".join([*reading.words, ""]), [mention.first for mention in reading.mentions]
    starts = list(accumulate([len(word) + 1 for word in reading.words], initial=0))
    for match in _DENIED_LIST.finditer(text):
        denied.update(range(*(bisect_left(firsts, bisect_left(starts, at)) for at in match.span())))
    return denied


def without_photographing(reading: Reading) -> list[tuple[int, str, int]]:
    """In `the photo was taken in a park`, no object of the scene was taken in the park."""
    places = {at for scope in _in_scope(reading, _PHOTOGRAPHING, _CLAUSE_ENDS) for at in scope[:1]}
    taking = ("take", "shoot", "capture")
    return [r for r in reading.relations if r[2] not in places or r[1].split()[0] not in taking]


FURTHER = frozenset("another other second third fourth fifth 2nd 3rd 4th additional".split())
# `the vessel` goes back to a ferry. These words mean another synset than their first.
_GENERAL = {"vessel": "vessel.n.02", "bike": "bicycle.n.01", "fruit": "edible_fruit.n.01"}
# Terms of photography, in which the parser finds a `field` or a `ground`.
_IDIOMS = ("middle ground", "mid ground", "depth of field", "field of view", "point of view")
_IN_IDIOMS = frozenset(" ".join(_IDIOMS).split())
_BEFORE_VIEWER = frozenset("at to toward towards into from for facing faces face".split())
_TANGIBLE = ("whole.n.02", "matter.n.03", "thing.n.12", "geological_formation.n.01", "shape.n.02")
_ANYTHINGS = ("inside.n.01", "top.n.01", "side.n.04", "end.n.01")
_OPPOSITE_SIDES = {"left", "right"}
_SIDES = {*_OPPOSITE_SIDES, "upper", "lower"}
# Only so many of the latest things are candidates, which keeps a very long text linear.
REMEMBERED = 50


@dataclass
class _Thing:
    name: str
    sentence: int  # of its latest mention
    described: set[str] = field(default_factory=set)  # the words that led its mentions
    mentions: set[int] = field(default_factory=set)


def _is_idiom(reading: Reading, at: int) -> bool:
    name, _, last = reading.mentions[at]
    if (head := name.rpartition(" ")[2]) not in _IN_IDIOMS:
        return name in _SIDES
    around = " ".join(reading.words[max(last - 2, 0) : last + 3])
    return any(idiom in around and head in idiom.split() for idiom in _IDIOMS)


@lru_cache(maxsize=1 << 16)
def _is_abstract(name: str) -> bool:
    """`knobby`, `teal` and `texture` say what a thing is like, and `tennis` what it does."""
    lemma = object_lemma(naming.as_noun(name))
    senses = wordnet.senses(lemma, "noun") or naming.head_senses(lemma)
    if not senses:
        return bool(wordnet.senses(name, "adj") or wordnet.senses(name, "verb"))
    if wordnet.is_below(senses, *_TANGIBLE) and naming.colours([lemma]) != {lemma}:
        return False
    is_event = wordnet.is_below(senses[:1], "event.n.01") and not is_plural(name)  # not `ripples`
    return is_event or wordnet.is_below(senses[:1], "attribute.n.02", "magnitude_relation.n.01")


def _is_no_thing(reading: Reading, at: int) -> bool:
    """Of a long text. FACTUAL's short captions count these as objects."""
    name, first, last = reading.mentions[at]
    before, sense = " ".join(reading.words[max(first - 2, 0) : first]), naming.head_senses(name)[:1]
    if name == "camera":  # the one that someone faces is not in the picture
        return before.removesuffix(" the") in _BEFORE_VIEWER
    if _is_abstract(name) or f"{before} {name}" == "in the air":
        return True
    if wordnet.is_below(sense, "administrative_district.n.01"):  # `in London`
        return not reading.lead(at) and not is_plural(name)
    if wordnet.is_below(sense, "arrangement.n.02"):  # `a line of trees`
        return reading.words[last + 1 : last + 2] == ["of"]
    # Anything has an inside and a top, but a top can also be worn.
    is_side = any(wordnet.ancestors(s).get(part, 2) < 2 for s in sense for part in _ANYTHINGS)
    is_worn = object_lemma(name) == "top" and reading.lead(at)[:1] not in ([], ["the"], ["its"])
    return is_side and " " not in name and not is_worn


@lru_cache(maxsize=1 << 16)
def _goes_back_to(name: str, earlier: str) -> bool:
    """`the court` after a tennis court, `the plane` after an airplane, `the bird` after a hen."""
    if earlier.endswith(f" {name}"):
        return True
    if " " in name or is_plural(name) != is_plural(earlier):
        return False  # a compound, or one is a plural and the other not
    if earlier == "person" and naming.is_role(name):
        return True
    general = _GENERAL.get(object_lemma(name)) or next(iter(naming.head_senses(name)), "")
    return object_lemma(name) not in NO_THINGS and naming.is_kind_of(earlier, general)


class _Resolver:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._sentences = reading, sentence_numbers(reading.words)
        self._namesakes: defaultdict[str, list[_Thing]] = defaultdict(list)
        self._introduced: list[tuple[str, _Thing]] = []
        self._related: defaultdict[int, set[int]] = defaultdict(set)
        for subject, _, target in reading.relations:
            self._related[max(subject, target)].add(min(subject, target))

    def name(self, at: int) -> str:
        name, _, last = self._reading.mentions[at]
        name = naming.as_noun(name)
        lead, sentence = {*self._reading.lead(at), *self._side(at)}, self._sentences[last]
        namesakes = self._namesakes[name]
        if namesakes:
            thing = self._among_namesakes(at, lead, sentence, namesakes[-REMEMBERED:])
        else:
            thing = self._under_another_name(at, lead)
        if not thing:
            thing = _Thing(numbered(name, len(namesakes)), sentence)
            namesakes.append(thing)
            self._introduced.append((name, thing))
        thing.sentence = sentence
        thing.described |= lead
        thing.mentions.add(at)
        return thing.name

    def _among_namesakes(
        self, at: int, lead: set[str], sentence: int, namesakes: list[_Thing]
    ) -> _Thing | None:
        is_definite, further = bool(lead & DEFINITE), lead & FURTHER
        if further and not is_definite:
            return None
        if further:  # `the other cat`, `the second cat`
            same = {*further, "another"} if further & {"other", "second"} else further
            return next((thing for thing in namesakes if thing.described & same), None)

        subject, verb = self._words_before(at)
        is_predicate = verb in ("is", "are") and subject != "there"
        if is_predicate or object_lemma(self._reading.mentions[at].name) in NO_THINGS:
            return namesakes[-1]

        def is_another(thing: _Thing) -> bool:
            is_near, is_new = thing.sentence == sentence, bool(lead & INDEFINITE)
            if (side := self._side(at)) and thing.described & _OPPOSITE_SIDES - side:
                return True
            if (is_near or is_new) and naming.describe_different_things(lead, thing.described):
                return True
            return is_near and is_new and self._stand_side_by_side(at, thing)

        fitting = [thing for thing in namesakes if not is_another(thing)]
        telling = lead - DEFINITE - INDEFINITE
        return max(fitting, key=lambda t: (len(t.described & telling), t.sentence), default=None)

    def _stand_side_by_side(self, at: int, thing: _Thing) -> bool:
        """`a man talks to a man`; `a man in a cap and a man in a hat`."""
        is_added = self._words_before(at)[1] in ("and", "while")
        return is_added or bool(self._related[at] & thing.mentions)

    def _side(self, at: int) -> set[str]:
        """Of `the man on the left`, but not of `on the left of the door` or `on the left side`."""
        start = self._reading.mentions[at].last + 1
        on, the, side, after = [*self._reading.words[start : start + 4], *[""] * 4][:4]
        is_place = (on, the) == ("on", "the") and after not in ("of", "side")
        return _OPPOSITE_SIDES & {side} if is_place else set()

    def _words_before(self, at: int) -> list[str]:
        """The two before a mention's noun phrase."""
        start = self._reading.mentions[at].first - len(self._reading.lead(at))
        return ["", "", *self._reading.words[max(start - 2, 0) : start]][-2:]

    def _under_another_name(self, at: int, lead: set[str]) -> _Thing | None:
        if not lead & {"the", "this", "these"} or lead & FURTHER:
            return None
        name = self._reading.mentions[at].name
        fitting = [
            thing
            for earlier, thing in self._introduced[-REMEMBERED:]
            if _goes_back_to(name, earlier)
            and not self._related[at] & thing.mentions
            and not naming.describe_different_things(lead, thing.described)
        ]
        return fitting[0] if len(fitting) == 1 else None


def thing_names(reading: Reading) -> list[str | None]:
    """For each mention, its thing's name in the graph; None where it names nothing."""
    resolver, denied = _Resolver(reading), denied_mentions(reading)
    is_long, names = STOP in reading.words[:-1], list[str | None]()
    for at in range(len(reading.mentions)):
        is_nothing = _is_idiom(reading, at) or (is_long and _is_no_thing(reading, at))
        names.append(None if is_nothing or at in denied else resolver.name(at))
    return names


def in_reading_order(reading: Reading, names: Sequence[str | None]) -> list[tuple[int, str, int]]:
    """The network learned from graphs in which namesakes are one, so it gives an edge to either.

    A subject that comes after its object gives way to a namesake that comes before it.
    """
    mentions, sentences = reading.mentions, sentence_numbers(reading.words)
    relations = []
    for subject, predicate, target in reading.relations:
        sentence = sentences[mentions[subject].last]
        namesakes = [
            at
            for at in range(max(target - REMEMBERED, 0), target + 1 if target < subject else 0)
            if mentions[at].name == mentions[subject].name
            and names[at] != names[subject]
            and sentences[mentions[at].last] == sentence
        ]
        if not namesakes:
            relations.append((subject, predicate, target))
        elif namesakes[-1] == target:
            relations.append((target, predicate, subject))
        else:
            relations.append((namesakes[-1], predicate, target))
    return relations


def with_parallels(reading: Reading, names: Sequence[str | None]) -> list[tuple[int, str, int]]:
    """In `a man in a red shirt and a man in a blue shirt`, it gives only one of the two edges."""

    def wording(at: int) -> tuple[str, ...]:
        one, following = reading.mentions[at : at + 2]
        between = reading.words[one.last + 1 : following.first - len(reading.lead(at + 1))]
        return (one.name, *between, following.name)

    said = {wording(a): predicate for a, predicate, b in reading.relations if b == a + 1}
    related = {frozenset((a, b)) for a, _, b in reading.relations}
    return reading.relations + [
        (at, said[wording(at)], at + 1)
        for at in range(len(names) - 1)
        if frozenset((at, at + 1)) not in related and wording(at) in said
    ]
