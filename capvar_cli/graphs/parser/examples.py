"""A text with its graph as spans of its words, and ways to splice such examples."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from capvar_cli.graphs.parser.labels import ATTRIBUTE_START, OBJECT_START, OUTSIDE
from capvar_cli.graphs.parser.words import STOP, split_words


class Span(NamedTuple):
    start: int
    end: int


class Relation(NamedTuple):
    subject: Span
    object: Span
    verb: str
    verb_at: int | None  # the word that spells the verb, if one does
    preposition: str


@dataclass
class Example:
    words: list[str]
    objects: list[Span] = field(default_factory=list)
    attributes: list[tuple[Span, Span]] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)

    def text(self, span: Span) -> str:
        return " ".join(self.words[span.start : span.end])

    def tags(self) -> list[int]:
        tags = [OUTSIDE] * len(self.words)
        values = [value for _, value in self.attributes]
        for first, spans in ((OBJECT_START, self.objects), (ATTRIBUTE_START, values)):
            for start, end in spans:
                tags[start:end] = [first] + [first + 1] * (end - start - 1)
        return tags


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


def _as_example(part: Example | str) -> Example:
    if isinstance(part, Example):
        return part
    return Example([STOP] if part == STOP else split_words(part))


def _overlaid(first: Example, second: Example) -> Example:
    return Example(
        second.words,
        sorted(first.objects + second.objects),
        first.attributes + second.attributes,
        first.relations + second.relations,
    )


def insert(example: Example, at: int, addition: Example | str) -> Example:
    addition = _as_example(addition)
    words = example.words[:at] + addition.words + example.words[at:]
    count = len(addition.words)
    if at < len(example.words):
        example = moved(example, words, lambda index: index + count * (index >= at))
    return _overlaid(example, moved(addition, words, lambda index: index + at))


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


def rehomed(relation: Relation, old: Span, new: Span) -> Relation:
    return relation._replace(
        subject=new if relation.subject == old else relation.subject,
        object=new if relation.object == old else relation.object,
    )


def referring(example: Example, mention: Span, meant: Span) -> Example:
    """`mention` is an object no more, and its edges go to `meant`."""
    return Example(
        example.words,
        [span for span in example.objects if span != mention],
        [(meant if owner == mention else owner, value) for owner, value in example.attributes],
        [rehomed(relation, mention, meant) for relation in example.relations],
    )
