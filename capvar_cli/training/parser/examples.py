"""Training examples: captions with graphs, read from files and aligned as spans of words."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple, TypeVar

from capvar_cli.errors import BadRecordError
from capvar_cli.graphs.graph import Graph, from_factual, graph_of, make_graph, without_numbers
from capvar_cli.graphs.names import PREPOSITIONS, split_predicate
from capvar_cli.graphs.parser.decoder import ATTRIBUTE_START, OBJECT_START, OUTSIDE, Labels
from capvar_cli.graphs.parser.words import (
    STOP,
    is_word,
    sentence_numbers,
    split_words,
    words_with_stops,
)
from capvar_cli.records import log
from capvar_cli.records.fields import english_text, string_field
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import Record
from capvar_cli.records.sheets import read_delimited
from capvar_cli.records.sources import Place, name_of
from capvar_cli.text import wordnet
from capvar_cli.text.numbers import in_digits

Item = TypeVar("Item")


def _graph(record: Record) -> Graph:
    if "graph" in record:
        return without_numbers(graph_of(record))
    graph = from_factual(string_field(record, "scene_graph"))
    if not graph["objects"]:
        raise BadRecordError("`scene_graph` has no tuple. Write it as ( dog , lie on , rug ).")
    return graph


def _read(paths: Iterable[Place], take: Callable[[Record], Item]) -> Iterator[Item]:
    for path in paths:
        is_table = {".csv", ".tsv"} & set(Path(name_of(path).lower()).suffixes)
        for record in read_delimited(path) if is_table else RecordReader([path]):
            try:
                yield take(record)
            except BadRecordError as error:
                log.failed(record, error)


def read_corpus(paths: Iterable[Place]) -> Iterator[tuple[str, Graph]]:
    return _read(paths, lambda record: (english_text(record), _graph(record)))


def read_texts(paths: Iterable[Place]) -> Iterator[str]:
    return _read(paths, english_text)


class Span(NamedTuple):
    start: int
    end: int

    def shifted(self, by: int) -> "Span":
        return Span(self.start + by, self.end + by)

    def text(self, words: Sequence[str]) -> str:
        return " ".join(words[self.start : self.end])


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
        return span.text(self.words)

    def names(self) -> list[str]:
        return list(map(self.text, self.objects))

    def tags(self) -> list[int]:
        tags = [OUTSIDE] * len(self.words)
        values = [value for _, value in self.attributes]
        for first, spans in ((OBJECT_START, self.objects), (ATTRIBUTE_START, values)):
            for start, end in spans:
                tags[start:end] = [first] + [first + 1] * (end - start - 1)
        return tags


DETERMINERS = frozenset("a an the some this that these those his her its their several".split())
NEVER_NAMES = PREPOSITIONS | DETERMINERS | {"and", "is", "are", "has", "have", "there", "it"}
MIN_CLASS_COUNT = 3
MIN_REWRITE_COUNT = 6
MIN_ASSOCIATION = 0.12
MIN_SPELLING_LIKENESS = 0.8
MAX_ALIGNED_WORDS = 400
# Of a text's objects. A paragraph is still worth learning from where one or two are not found.
MAX_MISSING_SHARE = 0.2
# An attribute this near before its object is taken to describe it, however often that occurs.
ATTRIBUTE_GAP = 2

Key = tuple[bool, str]  # is an object, name


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _spans(words: Sequence[str], longest: int) -> Iterator[Span]:
    for start, length in product(range(len(words)), range(1, longest + 1)):
        end = start + length
        fits = end <= len(words) and STOP not in words[start:end]
        if fits and is_word(words[start]) and is_word(words[end - 1]):
            yield Span(start, end)


def _spelled_alike(name: str, words: Sequence[str], is_object: bool) -> list[Span]:
    """Where the caption spells `name`: exactly, or else inflected, or else misspelled."""
    wanted = _letters(name)
    spans = _spans(words, len(split_words(name.replace("-", " "))) + 1)
    texts = {span: span.text(words) for span in spans}
    if name.isdigit() and not is_object:
        return [span for span, text in texts.items() if in_digits(text) == name]
    spelled = {span: _letters(text) for span, text in texts.items()}
    if exact := [span for span, letters in spelled.items() if letters == wanted]:
        return exact
    forms = {wanted, wanted + "s", *wordnet.base_forms(wanted, "noun")}
    verbs = set() if is_object else set(wordnet.base_forms(wanted, "verb"))
    if inflected := [
        span
        for span, letters in spelled.items()
        if forms & {letters, *wordnet.base_forms(letters, "noun")}
        or verbs & {letters, *wordnet.base_forms(letters, "verb")}
    ]:
        return inflected
    likeness = {span: SequenceMatcher(None, own, wanted).ratio() for span, own in spelled.items()}
    best = max(likeness, key=likeness.__getitem__, default=None)
    return [best] if best and likeness[best] >= MIN_SPELLING_LIKENESS else []


def _lowered(graph: Graph) -> Graph:
    return make_graph(
        map(str.lower, graph["objects"]),
        ([name.lower() for name in pair] for pair in graph["attributes"]),
        ([name.lower() for name in triple] for triple in graph["relations"]),
    )


class _Draft:
    """One text, with the places found so far for each name of its graph."""

    def __init__(self, words: list[str], graph: Graph) -> None:
        self.words, self.graph = words, _lowered(graph)
        self._sentence = sentence_numbers(words)
        names = [(True, name) for name in self.graph["objects"]]
        names += dict.fromkeys((False, value) for _, value in self.graph["attributes"])
        self.places: dict[Key, list[Span]] = {}
        # Longer names choose first, so that `tree` does not take a word of `tree trunk`.
        for is_object, name in sorted(names, key=lambda key: -len(key[1])):
            taken = self.taken()
            places = self.places[is_object, name] = []
            for span in _spelled_alike(name, words, is_object):
                if taken.isdisjoint(range(*span)):
                    places.append(span)
                    taken.update(range(*span))

    def taken(self) -> set[int]:
        return {at for span in chain(*self.places.values()) for at in range(*span)}

    def missing(self) -> list[Key]:
        return [key for key, spans in self.places.items() if not spans]

    def is_usable(self) -> bool:
        absent = sum(is_object for is_object, _ in self.missing())
        return absent <= MAX_MISSING_SHARE * len(self.graph["objects"])

    def free_words(self) -> dict[str, list[int]]:
        taken, free = self.taken(), defaultdict(list)
        for at, word in enumerate(self.words):
            if at not in taken and is_word(word) and word not in NEVER_NAMES:
                free[word].append(at)
        return free

    def _remoteness(self, first: Span, second: Span) -> tuple[bool, bool, float]:
        # Two mentions of a name beat one used twice, and a word before its noun beats one after.
        apart = self._sentence[first.start] != self._sentence[second.start]
        return first == second, apart, abs(first.start - second.start - 0.6)

    def _attributes(self, name: str, value: str) -> list[tuple[Span, Span]]:
        pairs = product(self.places[True, name], self.places[False, value])
        ranked = sorted(pairs, key=lambda pair: self._remoteness(*pair))
        return ranked[:1] + [
            (owner, placed)
            for owner, placed in ranked[1:]
            if 0 <= owner.start - placed.end <= ATTRIBUTE_GAP
            and {STOP, *NEVER_NAMES - {"and"}}.isdisjoint(self.words[placed.end : owner.start])
        ]

    def _relation(self, first: Span, second: Span, predicate: str) -> Relation:
        verb, preposition = split_predicate(predicate)
        # Across sentences, the later one says how the two are related.
        sentence = self._sentence[max(first, second).start]
        spelling = [
            at
            for at, word in enumerate(self.words)
            if self._sentence[at] == sentence
            and (verb == word or verb in wordnet.base_forms(word, "verb"))
        ]
        verb_at = min(spelling, key=lambda at: abs(at - second.start), default=None)
        return Relation(first, second, verb, verb_at, preposition)

    def _implausibility(self, relation: Relation) -> tuple[bool, bool, bool, float]:
        is_reused, apart, distance = self._remoteness(relation.subject, relation.object)
        is_unsaid = relation.verb not in ("", "have") and relation.verb_at is None
        return is_reused, is_unsaid, apart, distance

    def example(self) -> Example:
        example = Example(self.words)
        example.objects = sorted(s for key, spans in self.places.items() if key[0] for s in spans)
        for name, value in self.graph["attributes"]:
            example.attributes += self._attributes(name, value)
        for subject, predicate, target in self.graph["relations"]:
            pairs = product(self.places[True, subject], self.places[True, target])
            if readings := [self._relation(*pair, predicate) for pair in pairs]:
                example.relations.append(min(readings, key=self._implausibility))
        return example


def _place_by_association(drafts: Sequence[_Draft]) -> None:
    """Give a name that is not spelled out (`man`) the free word most seen with it (`he`)."""
    together: Counter[tuple[Key, str]] = Counter()
    seen: Counter[str] = Counter()
    # A paragraph has too many free words to tell, and a text that is given twice tells once.
    for draft in {tuple(d.words): d for d in drafts if STOP not in d.words}.values():
        free = draft.free_words()
        seen.update(free.keys())
        together.update(product(draft.missing(), free))
    for draft in drafts:
        for key in draft.missing():
            free = draft.free_words()
            strength = {word: (together[key, word] - 1) / (seen[word] + 1) for word in free}
            best = max(strength, key=strength.__getitem__, default=None)
            if best is not None and strength[best] >= MIN_ASSOCIATION:
                draft.places[key] = [Span(at, at + 1) for at in free[best]]


def _rewrites(drafts: Sequence[_Draft], of_objects: bool) -> dict[str, str]:
    """Spans that the training graphs usually write in another way."""
    written: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for draft in drafts:
        for (is_object, name), spans in draft.places.items():
            if spans and is_object == of_objects:
                written[spans[0].text(draft.words)][name] += 1
    table = {}
    for span, names in sorted(written.items()):
        name, count = names.most_common(1)[0]
        # An object is only ever respelled (`side walk`), so that it stays grounded in the text.
        is_sure = count >= 2 and _letters(span) == _letters(name) and not {".", "'"} & set(name)
        if not of_objects:
            is_participle = name.endswith("ing") and not span.endswith(("ing", "ed"))
            is_sure |= is_participle and wordnet.verb_lemma(name) == wordnet.verb_lemma(span)
            is_sure |= count >= MIN_REWRITE_COUNT
        if name != span and count > 0.6 * names.total() and is_sure:
            table[span] = name
    return table


def _classes(values: Iterable[str]) -> list[str]:
    counts = Counter(values)
    return ["", *sorted(v for v, count in counts.items() if v and count >= MIN_CLASS_COUNT)]


def _verb_lemmas(examples: Sequence[Example]) -> dict[str, str]:
    """Verb forms that the training graphs lemmatise otherwise than WordNet does."""
    written: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        for relation in example.relations:
            if relation.verb_at is not None:
                written[example.words[relation.verb_at]][relation.verb] += 1
    usual = {word: verbs.most_common(1)[0] for word, verbs in sorted(written.items())}
    return {
        word: verb
        for word, (verb, count) in usual.items()
        if verb != wordnet.verb_lemma(word) and count >= MIN_CLASS_COUNT
    }


def align(pairs: Iterable[tuple[str, Graph]]) -> tuple[list[Example], Labels]:
    """Examples for the texts whose objects were found, and the labels that they use."""
    split = ((words_with_stops(text), graph) for text, graph in pairs)
    drafts = [_Draft(words, graph) for words, graph in split if 0 < len(words) <= MAX_ALIGNED_WORDS]
    _place_by_association(drafts)
    drafts = [draft for draft in drafts if draft.is_usable()]
    examples = [draft.example() for draft in drafts]
    relations = [relation for example in examples for relation in example.relations]
    verbs = _classes(r.verb for r in relations if r.verb_at is None)
    prepositions = _classes(r.preposition for r in relations)
    seen = {(r.verb, r.preposition) for r in relations if r.verb_at is None}
    return examples, Labels(
        verbs=verbs,
        prepositions=prepositions,
        verb_prepositions={verb: [p for p in prepositions if (verb, p) in seen] for verb in verbs},
        verb_lemmas=_verb_lemmas(examples),
        object_names=_rewrites(drafts, of_objects=True),
        attribute_names=_rewrites(drafts, of_objects=False),
    )
