"""Rules that mend the network's spans: names that it took apart, and counts that it missed."""

import re

from capvar_cli.graphs.names import NO_THINGS, is_kind_of, is_plural, object_lemma, whole_of
from capvar_cli.graphs.parser.reading import INDEFINITE, Mention, Reading
from capvar_cli.graphs.parser.words import STOP, split_words
from capvar_cli.text import wordnet

_CAPITALISED = r"[A-Z][a-z][\w-]*(?:['’]s(?= [A-Z]))?"
_PROPER_NAME = re.compile(
    r"\b(?:St\.?|Saint) [A-Z]\w+['’]s (?i:church|cathedral|basilica|chapel|abbey)\b"
    rf"|(?<=[a-z,] )(?:St\.|{_CAPITALISED})(?: (?:of )?{_CAPITALISED}){{1,5}}"
)
_COUNT = re.compile(r"(?!(?:1[5-9]|20)\d\d$)[1-9]\d*")  # not a year
_PLACEHOLDERS = frozenset("area section structure item".split())
_DEPICTIONS = frozenset("icon symbol logo emoji".split())


def _proper_names(text: str) -> set[str]:
    names = _PROPER_NAME.findall(text)
    if names and not re.search(r"\b[a-z]{5}", text):
        return set()  # a title, in which every word has a capital
    return {" ".join(split_words(name)) for name in names}


def _mention(reading: Reading, first: int, last: int) -> Mention:
    return Mention(" ".join(reading.words[first : last + 1]).replace(" 's", "'s"), first, last)


def _widened(reading: Reading, mention: Mention, known: set[str]) -> Mention:
    """`owl` in `an owl statue`, where the text or WordNet has that as one name."""
    _, first, last = mention
    for before in range(min(first, 3), -1, -1) if known else ():
        for after in range(3, -1, -1):
            longer = reading.words[first - before : last + after + 1]
            if len(longer) == before + last - first + after + 1 and " ".join(longer) in known:
                return _mention(reading, first - before, last + after)
    compound = " ".join(reading.words[first : last + 2])
    if last + 1 < len(reading.words) and wordnet.senses(lemma := object_lemma(compound), "noun"):
        return mention if whole_of(lemma) else Mention(compound, first, last + 1)
    return mention


def _is_compound(reading: Reading, at: int) -> bool:
    """Whether a mention and the one before it are one name. `tree branches` are a tree's."""
    modifier, head = reading.mentions[at - 1 : at + 1]
    if modifier.last + 1 != head.first or is_plural(modifier.name):
        return False
    compound, kind = object_lemma(f"{modifier.name} {head.name}"), object_lemma(head.name)
    if wordnet.senses(compound, "noun"):
        return not whole_of(compound)
    return (
        kind in _DEPICTIONS
        or any(is_kind_of(modifier.name, sense) for sense in wordnet.senses(kind, "noun")[:1])
        or not any({a, b} == {at - 1, at} for a, _, b in reading.relations)
    )


def _is_attribute(reading: Reading, at: int) -> bool:
    """Of the mention before it. The `flip` of `flip phone` is no place, as in `wall tiles`."""
    modifier, head = reading.mentions[at - 1 : at + 1]
    if modifier.last + 1 != head.first or is_plural(modifier.name):
        return False
    return not is_kind_of(modifier.name, "whole.n.02") and object_lemma(head.name) not in NO_THINGS


def _without_placeholder(mention: Mention) -> Mention:
    """A `chest area` is a chest, and a `cabin structure` a cabin. A `picnic area` is no picnic."""
    name, _, head = mention.name.rpartition(" ")
    kinds = ("artifact.n.01", "body_part.n.01", "food.n.01")
    if name and head in _PLACEHOLDERS and any(is_kind_of(name, kind) for kind in kinds):
        return mention._replace(name=name)
    return mention


def with_whole_names(reading: Reading, text: str) -> Reading:
    """In a single sentence, the network's own spans agree best with FACTUAL's, and stay."""
    known = _proper_names(text)
    if not known and STOP not in reading.words[:-1]:
        return reading
    known |= {name for name, first, last in reading.mentions if last > first}
    mentions: list[Mention] = []
    places, modifiers = [], []
    for at, mention in enumerate(reading.mentions):
        _, first, last = mention = _widened(reading, mention, known)
        if mentions and (first <= mentions[-1].last or _is_compound(reading, at)):
            earlier = mentions.pop()
            mention = _mention(reading, min(first, earlier.first), max(last, earlier.last))
        elif mentions and _is_attribute(reading, at):
            modifiers.append((at, mentions.pop().name))
        places.append(len(mentions))
        mentions.append(_without_placeholder(mention))
    if mentions == reading.mentions:
        return reading
    attributes = [
        (places[at], value)
        for at, value in reading.attributes + modifiers
        if value not in mentions[places[at]].name.split()
    ]
    relations = [
        (places[a], name, places[b])
        for a, name, b in reading.relations
        if a == b or places[a] != places[b]
    ]
    return Reading(reading.words, mentions, attributes, relations)


def mended_attributes(reading: Reading) -> list[tuple[int, str]]:
    """The network has seen few large numbers, as in `1200 runners`, and few verbs as `waits`."""
    attributes = []
    for at, value in reading.attributes:
        name, _, last = reading.mentions[at]
        is_verb = value.endswith("s") and not is_plural(name) and value in reading.words[last:]
        attributes.append((at, _participle(value) if is_verb else value))
    for at, (name, first, _) in enumerate(reading.mentions):
        if first and _COUNT.fullmatch(count := reading.words[first - 1]) and is_plural(name):
            is_found = any(owner == at and count in value for owner, value in attributes)
            if not is_found and INDEFINITE.isdisjoint(reading.lead(at)):
                attributes.append((at, count))
    return attributes


def _participle(word: str) -> str:
    """`waiting` for `waits`. A word that is mostly a noun stays."""
    verb = wordnet.verb_lemma(word)
    is_noun = wordnet.frequency(verb, "noun") >= max(wordnet.frequency(verb, "verb"), 1)
    if verb == word or is_noun or wordnet.senses(verb, "adj"):
        return word
    irregular = (verb + verb[-1] + "ing", verb[:-2] + "ying")  # `sitting`, `lying`
    regular = re.sub("(?<=[^eoy])e$", "", verb) + "ing"
    listed = wordnet.table("verb", "exceptions")
    return next((form for form in irregular if verb in listed.get(form, ())), regular)
