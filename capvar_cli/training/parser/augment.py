"""Compose long training texts out of short ones.

FACTUAL's captions have six words, and users' have many more. Most steps here splice aligned
examples together, so the graph of the result is known without labelling it.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from capvar_cli.graphs.names import PREPOSITIONS, singular
from capvar_cli.graphs.parser.words import (
    MAX_PASSAGE_WORDS,
    STOP,
    is_word,
    sentence_ranges,
    split_words,
)
from capvar_cli.text import wordnet
from capvar_cli.training.parser.examples import DETERMINERS, Example, Relation, Span


def _options(text: str) -> list[str]:
    return [option.strip() for option in text.split("|")]


# Model-written wording that names no object.
PICTURE_WORDS = _options(
    "close-up | close up | closeup | shot | view | photo | image | picture | photograph | detail"
    "| close-up shot | close-up view | close up view | macro shot | close shot | close-up photo"
    "| portrait shot | snapshot | close-up | view | scene | panorama"
)
PICTURE_QUALITIES = _options(
    "front | side | top | aerial | overhead | rear | wide | low angle | blurred | blurry | night"
    "| partial | distant | panoramic | interior | exterior | outside | beautiful | black and white"
    "| slightly blurred | top and side | bird's eye | outdoor | daytime | frontal | zoomed-in"
)
OPENINGS = _options(
    "there is | there are | this is | here is | we can see | in this image we can see | it is"
    "| the image shows | the picture shows | this photo shows | the image features | you can see"
    "| the image depicts | in the image , | in the picture there is | on the left ,"
    "| on the right there is | outdoors , | at night , | during the day , | in the distance ,"
    "| the image captures | in the center of the image , | on a sunny day , | looking up at"
)
CLOSINGS = _options(
    "in the distance | outdoors | indoors | during the day | during daytime | at night"
    "| in daylight | on a sunny day | close-up | in close-up | , close up | seen from above"
    "| seen from the side | from below | is visible | can be seen | on the left | at dusk"
    "| on the right side of the image | , viewed from the front | in good weather | in the daytime"
    "| taken from a low angle"
)
DENIALS = _options("with no | without | without any | , with no | , but no | and no | , not")
DENYING_SENTENCES = _options(
    "there is no _ | there are no _ | no _ can be seen | no _ is visible | it has no _"
    "| there are no _ in the picture | the image does not show any _ | there isn't any _"
    "| no _ in sight | we cannot see any _ | there is no sign of _"
)
FEMALE = frozenset("woman girl lady mother bride grandmother daughter waitress".split())
FILLERS = _options(
    "very | so | quite | really | too | just | not | almost | rather | oh | wow , | yes , | and"
    "| well , | it is | this is | how | that was | maybe | still | here | ok | no , | hello | hmm"
)
REMARKS = _options(
    "quickly | slowly | quietly | happily | nice | beautiful | lovely | amazing | blurry | again"
    "| far away | together | good | bad | unclear | wonderful | gently | there | here | now | soon"
    "| wow | yes | no | thanks | sorry | running fast | sleeping | raining | went away | bright"
    "| looks great | of the | up and down | over there | because | colorful | dark | softly"
)


def opening(rng: random.Random) -> str:
    if rng.random() < 0.35:
        return rng.choice(OPENINGS)
    quality = rng.choice(PICTURE_QUALITIES) if rng.random() < 0.4 else ""
    return f"{rng.choice(['a', '', ''])} {quality} {rng.choice(PICTURE_WORDS)} of"


def nounless(rng: random.Random) -> str:
    clauses = [
        " ".join([*rng.sample(FILLERS, rng.randint(0, 2)), rng.choice(REMARKS)])
        for _ in range(rng.randint(1, 2))
    ]
    return " and ".join(clauses)


MAX_COMPOSED_WORDS = 36
FINITE_VERBS = frozenset({"is", "are", "has", "have"})
THING_SYNSETS = frozenset({"artifact.n.01", "food.n.01", "food.n.02", "plant.n.02", "animal.n.01"})


def moved(example: Example, words: list[str], move: Callable[[int], int]) -> Example:
    def span(old: Span) -> Span:
        return Span(move(old.start), move(old.end - 1) + 1)

    return Example(
        words,
        [span(old) for old in example.objects],
        [(span(owner), span(value)) for owner, value in example.attributes],
        [
            Relation(span(subject), span(target), verb, at if at is None else move(at), preposition)
            for subject, target, verb, at, preposition in example.relations
        ],
    )


def joined(first: Example, second: Example) -> Example:
    """Of two graphs on the same words."""
    edges = first.attributes + second.attributes, first.relations + second.relations
    return Example(first.words, sorted({*first.objects, *second.objects}), *edges)


def insert(example: Example, at: int, addition: Example | str) -> Example:
    if isinstance(addition, str):
        addition = Example([STOP] if addition == STOP else split_words(addition))
    count = len(addition.words)
    words = example.words[:at] + addition.words + example.words[at:]
    old = moved(example, words, lambda index: index + count if index >= at else index)
    return joined(old, moved(addition, words, lambda index: index + at))


def concatenate(*parts: Example | str) -> Example:
    result = Example([])
    for part in parts:
        result = insert(result, len(result.words), part)
    return result


def cut(example: Example, start: int, end: int) -> Example:
    """The words in a range, with the edges that lie wholly inside it."""

    def inside(*spans: Span) -> bool:
        return all(start <= span.start and span.end <= end for span in spans)

    kept = Example(
        example.words,
        [span for span in example.objects if inside(span)],
        [pair for pair in example.attributes if inside(*pair)],
        [
            r
            for r in example.relations
            if inside(r.subject, r.object) and (r.verb_at is None or start <= r.verb_at < end)
        ],
    )
    return moved(kept, example.words[start:end], lambda index: index - start)


def unsaid(example: Example, start: int, end: int) -> Example:
    """Without the attributes and the verbs that a range of its words spells."""
    attributes = [pair for pair in example.attributes if not start <= pair[1].start < end]
    relations = [r for r in example.relations if r.verb_at not in range(start, end)]
    return replace(example, attributes=attributes, relations=relations)


def rehomed(relation: Relation, old: Span, new: Span) -> Relation:
    return relation._replace(
        subject=new if relation.subject == old else relation.subject,
        object=new if relation.object == old else relation.object,
    )


def referring(example: Example, mention: Span, meant: Span) -> Example:
    """`meant` takes the place of `mention` as an object, with its edges."""
    return Example(
        example.words,
        sorted({meant if span == mention else span for span in example.objects}),
        [(meant if owner == mention else owner, value) for owner, value in example.attributes],
        [rehomed(relation, mention, meant) for relation in example.relations],
    )


def phrase_start(example: Example, head: Span) -> int:
    """Where the noun phrase around `head` starts: at its attributes and its determiner."""
    start = head.start
    for value in sorted((v for owner, v in example.attributes if owner == head), reverse=True):
        if value.end <= start and set(example.words[value.end : start]) <= {"and", ","}:
            start = value.start
    return start - 1 if start and example.words[start - 1] in DETERMINERS else start


def is_plain(example: Example) -> bool:
    """It opens with its subject and ends with an object, so that it can be spliced anywhere."""
    return bool(
        example.objects
        and phrase_start(example, example.objects[0]) == 0
        and example.objects[-1].end == len(example.words)
        and {"'s", STOP}.isdisjoint(example.words)
        and all(a.end < b.start for a, b in pairwise(example.objects))
    )


def _role(relation: Relation, span: Span) -> tuple[str, str, bool]:
    return relation.verb, relation.preposition, relation.subject == span


class Composer:
    """Makes long sentences, by joining, extending and coordinating captions."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._plain = [example for example in examples if is_plain(example)]
        self._clauses = [example for example in self._plain if example.relations]
        self._by_subject: defaultdict[str, list[Example]] = defaultdict(list)
        self._by_role: defaultdict[tuple[str, str, bool], list[Example]] = defaultdict(list)
        for example in self._clauses:
            subject = example.objects[0]
            follower = "".join(example.words[subject.end : subject.end + 1])
            if follower in PREPOSITIONS - {"of"} | FINITE_VERBS or follower.endswith(("ing", "ed")):
                self._by_subject[example.text(subject)].append(example)
            for relation in example.relations:
                for span in (relation.subject, relation.object):
                    phrase = cut(example, phrase_start(example, span), span.end)
                    if len(phrase.objects) == 1:
                        self._by_role[_role(relation, span)].append(phrase)
        self._things = [
            words
            for lemma, synsets in wordnet.table("noun", "senses").items()
            if len(words := split_words(lemma)) <= 2
            and lemma.replace(" ", "").isalpha()
            and synsets[0].startswith(lemma.replace(" ", "_") + ".")
            and THING_SYNSETS & wordnet.ancestors(synsets[0]).keys()
            and not wordnet.senses(words[0], "adj")
        ]

    def compose(self, count: int, rng: random.Random) -> list[Example]:
        return [self._one(rng) for _ in range(count)] if self._clauses else []

    def _one(self, rng: random.Random) -> Example:
        if rng.random() < 0.03:
            return Example(split_words(nounless(rng)))
        example = self._clause(rng)
        if rng.random() < 0.3:
            example = self._join(example, self._clause(rng), rng)
        if rng.random() < 0.25:
            example = self._swap_in_rare_noun(example, rng)
        if rng.random() < 0.3:
            example = concatenate(opening(rng), example)
        if rng.random() < 0.2:
            example = concatenate(example, rng.choice(CLOSINGS))
        return example if len(example.words) <= MAX_COMPOSED_WORDS else rng.choice(self._plain)

    def _clause(self, rng: random.Random) -> Example:
        example = rng.choice(self._plain)
        if rng.random() < 0.08:
            example = self._front(example, rng)
        else:
            for _ in range(rng.choice((0, 1, 1, 2))):
                example = self._extend(example, rng)
        return self._coordinate(example, rng) if rng.random() < 0.4 else example

    def _extend(self, example: Example, rng: random.Random) -> Example:
        """`man on a bench` + `man holding a cup` -> `man on a bench, holding a cup`."""
        on_subject = rng.random() < 0.6
        anchor = example.objects[0 if on_subject else -1]
        donors = self._by_subject.get(example.text(anchor))
        if not donors:
            return example
        donor = rng.choice(donors)
        subject = donor.objects[0]
        if set(example.names()) & set(donor.names()[1:]):
            return example
        is_finite = donor.words[subject.end] in FINITE_VERBS
        if anchor == example.objects[-1]:
            link = rng.choice(("that", "which", ", which")) if is_finite else ""
        elif is_finite:
            link = "and" if FINITE_VERBS & set(example.words) else ""
        else:
            link = rng.choice(("", "", "", ",", "and"))
        result = concatenate(example, link, donor.text(Span(subject.end, len(donor.words))))
        shift = len(result.words) - len(donor.words)
        placed = moved(unsaid(donor, 0, subject.end), result.words, lambda index: index + shift)
        return joined(result, referring(placed, placed.objects[0], anchor))

    def _coordinate(self, example: Example, rng: random.Random) -> Example:
        """`rice in a bowl` -> `rice, corn and beans in a bowl`, each with the same relations."""
        if not example.relations:
            return example
        relation = rng.choice(example.relations)
        first = rng.choice((relation.subject, relation.object))
        peers = self._by_role.get(_role(relation, first))
        if not peers or "and" in example.words[first.end : first.end + 1]:
            return example
        at, count = first.end, rng.choice((1, 1, 1, 2, 2, 3))
        for number in range(1, count + 1):
            link = rng.choice(("and", "and", "and", ", and")) if number == count else ","
            addition = concatenate(link, rng.choice(peers))
            example = insert(example, at, addition)
            added = addition.objects[0].shifted(at)
            shared = [r for r in example.relations if first in (r.subject, r.object)]
            example.relations += [rehomed(r, first, added) for r in shared]
            at += len(addition.words)
        return example

    def _front(self, example: Example, rng: random.Random) -> Example:
        """`a cup on the table` -> `on the table there is a cup`."""
        if len(example.objects) != 2 or len(example.relations) != 1:
            return example
        relation, end = example.relations[0], example.objects[0].end
        if relation.verb or example.words[end] not in PREPOSITIONS - {"of", "with"}:
            return example
        link = split_words(rng.choice(("is", "are", "there is", ", there is", ", there are", ",")))
        words = example.words[end:] + link + example.words[:end]
        result = moved(example, words, lambda index: (index - end) % len(words))
        result.objects.sort()
        return result

    def _join(self, first: Example, second: Example, rng: random.Random) -> Example:
        if FINITE_VERBS & set(second.words) or rng.random() < 0.6:
            links = (",", ",", "and", ", and", ";", ", while") if second.relations else (";",)
            return concatenate(first, rng.choice(links), second)
        result = concatenate(first, rng.choice(("with", ", with")), second)
        companion = result.objects[len(first.objects)]
        result.relations.append(Relation(result.objects[0], companion, "", None, "with"))
        return result

    def _swap_in_rare_noun(self, example: Example, rng: random.Random) -> Example:
        """FACTUAL knows few nouns, and the parser must find `focaccia` too."""
        old, noun = rng.choice(example.objects), rng.choice(self._things)
        growth = len(noun) - (old.end - old.start)
        if growth < 0:
            return example
        grown = insert(example, old.start, " ".join(noun[:growth]))
        grown.words[old.start : old.end + growth] = noun
        shifted = old.shifted(growth)
        return referring(grown, shifted, Span(old.start, shifted.end))


MAX_SHORT_WORDS = 16


def _pronouns(name: str) -> tuple[str, str]:
    """As a subject, and as an object."""
    head = name.split()[-1]
    if singular(head) != head or head in ("men", "children"):
        return "they", "them"
    if head in FEMALE:
        return "she", "her"
    senses = wordnet.senses(head, "noun")
    is_person = senses and "person.n.01" in wordnet.ancestors(senses[0])
    return ("he", "him") if is_person else ("it", "it")


def _with_pronoun(example: Example, mention: Span, pronoun: str) -> tuple[Example, Span]:
    """With a pronoun in place of the noun phrase around `mention`, and where that stands."""
    start, end = phrase_start(example, mention), mention.end
    words = [*example.words[:start], pronoun, *example.words[end:]]
    kept = unsaid(example, start, end)
    shrunk = moved(kept, words, lambda at: at if at < start else max(start, at - end + start + 1))
    return shrunk, Span(start, start + 1)


class Narrator:
    """Makes texts of several sentences, with pronouns and denials."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._sentences = [example for example in examples if STOP not in example.words]
        self._paragraphs = [example for example in examples if STOP in example.words]
        self._words = [len(example.words) for example in self._paragraphs]
        self._plain = [e for e in self._sentences if is_plain(e)]
        self._names = [name for example in self._plain for name in example.names()]
        self._by_subject: defaultdict[str, list[Example]] = defaultdict(list)
        self._by_last: defaultdict[str, list[Example]] = defaultdict(list)
        for example in self._plain:
            if len(example.objects) > 1 and len(example.words) <= MAX_SHORT_WORDS:
                subject, last = example.objects[0], example.objects[-1]
                follower = example.words[subject.end]
                if follower in PREPOSITIONS - {"of"} | FINITE_VERBS or follower.endswith("ing"):
                    self._by_subject[example.text(subject)].append(example)
                if example.words[phrase_start(example, last) - 1] in PREPOSITIONS - {"of", "with"}:
                    self._by_last[example.text(last)].append(example)

    def compose(self, count: int, rng: random.Random) -> list[Example]:
        return [self._one(rng) for _ in range(count)] if self._plain else []

    def _one(self, rng: random.Random) -> Example:
        choice = rng.random()
        if choice < 0.2 and self._paragraphs:
            return self._excerpt(rng)
        if choice < 0.35:
            return self._deny(rng.choice(self._plain), rng)
        example = self._topic(rng)
        for _ in range(rng.choice((0, 0, 0, 1, 1, 2, 5))):
            longer = concatenate(example, STOP, self._topic(rng))
            example = longer if len(longer.words) <= MAX_PASSAGE_WORDS else example
        return example

    def _excerpt(self, rng: random.Random) -> Example:
        (paragraph,) = rng.choices(self._paragraphs, self._words)
        ranges = sentence_ranges(paragraph.words)
        first = rng.randrange(len(ranges))
        last = min(first + rng.choice((0, 0, 1, 2, 4)), len(ranges) - 1)
        return cut(paragraph, ranges[first][0], ranges[last][1])

    def _topic(self, rng: random.Random) -> Example:
        """A sentence, and perhaps more that refer back to it."""
        example = opening = rng.choice(self._sentences)
        for _ in range(rng.choice((0, 1, 1, 2)) if opening.objects else 0):
            meant = opening.objects[0] if rng.random() < 0.5 else rng.choice(opening.objects)
            example = self._refer_back(example, meant, rng)
        return example

    def _refer_back(self, example: Example, meant: Span, rng: random.Random) -> Example:
        """`a man on a bench` + `man holding a cup` -> `a man on a bench . he is holding a cup`."""
        name, as_subject = example.text(meant), rng.random() < 0.7
        donors = (self._by_subject if as_subject else self._by_last).get(name)
        if not donors:
            return example
        donor = rng.choice(donors)
        mention = donor.objects[0 if as_subject else -1]
        others = {donor.text(span) for span in donor.objects if span != mention}
        if others.intersection(example.names()):
            return example
        pronoun = _pronouns(name)[0 if as_subject else 1]
        if as_subject and donor.words[mention.end] not in FINITE_VERBS:
            donor = insert(donor, mention.end, "are" if pronoun == "they" else "is")
        donor, place = _with_pronoun(donor, mention, pronoun)
        mention = place.shifted(len(example.words) + 1)
        return referring(concatenate(example, STOP, donor), mention, meant)

    def _deny(self, example: Example, rng: random.Random) -> Example:
        name = rng.choice(self._names)
        if name in example.names():
            return example
        if rng.random() < 0.5:
            return concatenate(example, rng.choice(DENIALS), name)
        before, after = rng.choice(DENYING_SENTENCES).split("_")
        return concatenate(example, rng.choice((STOP, STOP, ", and", ", but")), before, name, after)


SWAPPED_SHARE = 0.2
EXCERPT_SHARE = 0.2


Context = tuple[int, str | None, str | None]  # a word's tag and its neighbours; None is any


def _contexts(words: list[str], tags: list[int], at: int) -> list[Context]:
    before, _, after = ["", *words, ""][at : at + 3]
    tag = tags[at]
    return [(tag, before, after), (tag, before, None), (tag, None, after)]


class Varier:
    """Makes texts near the examples. Their graphs are not known, so only teachers can use them."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._seen: defaultdict[Context, list[str]] = defaultdict(list)
        for example in examples:
            tags = example.tags()
            for at, word in enumerate(example.words):
                for context in _contexts(example.words, tags, at) if is_word(word) else ():
                    self._seen[context].append(word)

    def vary(self, example: Example, rng: random.Random) -> Example:
        """Swap words for others that were seen beside the same neighbour, in the same part."""
        if len(example.objects) > 2 and rng.random() < EXCERPT_SHARE:
            first = rng.randrange(len(example.objects) - 1)
            last = example.objects[first + 1 : first + 3][rng.choice((0, -1))]
            example = cut(example, phrase_start(example, example.objects[first]), last.end)
        words, tags = list(example.words), example.tags()
        for at, word in enumerate(words):
            if is_word(word) and rng.random() < SWAPPED_SHARE:
                context = rng.choice(_contexts(words, tags, at))
                words[at] = rng.choice(self._seen.get(context, [word]))
        return replace(example, words=words)
