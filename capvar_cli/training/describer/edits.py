"""Texts made from the context: its first phrases, alone and after the model's opening words."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence

from capvar_cli.text.words import words_of

MOST_CUTS = 6
MOST_OPENINGS = 3
MOST_CONTINUED = 4
RARE_OPENING = 0.001
_VERBS = "is|are|was|were|has|have|had"
_ASIDE = re.compile(r" ?\([^()]*\)")
_CLAUSE_END = re.compile(r"(?<=[^\W\d_]{2})[.,;:] |(?<=[\d)])[.;:] |(?<=\d{4}), ")
_PHRASE_END = re.compile(rf" (?:{_VERBS}|in|on|at|during|from|with|as|which|who|where) ")
# A phrase cannot end so.
_OPEN_END = re.compile(rf"(?:\b(?:{_VERBS}|and|or|as|of|such|up|seen|shown|[a-z]+(?:ed|ing))|\W)$")
_HAS_VERB = re.compile(rf"\b(?:{_VERBS}|[a-z]+ed (?:an?|the|his|her|its|their))\b")
_SENTENCE_END = re.compile(r"(?<=[a-z\d]{3})\. ")
_NO_SUBJECT = re.compile(r"(?:In|On|At|During|From|With|As|After|Before|By|Looking) ")
_OPENING = re.compile(r"(?:\S+ ){1,6}?(?:of|showing) ")
_SMALL_WORDS = {"a", "an", "the", "of", "and"}


def lower_case_words(texts: Iterable[str]) -> list[str]:
    """Those that have a capital only at the start of a sentence, and so are no names."""
    counts = Counter(word for text in texts for word in re.findall(r"(?<=[\w,] )\w+", text))
    return sorted(w for w, n in counts.items() if w.islower() and n > 2 * counts[w.capitalize()])


def common_openings(texts: Sequence[str]) -> list[str]:
    counts = Counter(found[0] for found in map(_OPENING.match, texts) if found)
    return sorted(text for text, n in counts.items() if n > max(1, RARE_OPENING * len(texts)))


def shortenings(context: str) -> list[str]:
    """The context, and its first clauses and phrases, with and without what is in brackets."""
    plain = _ASIDE.sub("", context).strip()
    clauses = [
        form[: end.start()]
        for form in (plain, context)
        for end in list(_CLAUSE_END.finditer(form))[:MOST_CUTS]
    ]
    first = _SENTENCE_END.split(plain)[0]
    phrases = [first[: end.start()] for end in list(_PHRASE_END.finditer(first))[:MOST_CUTS]]
    starts = clauses + [text for text in phrases if not _OPEN_END.search(text)]
    whole = [text for text in starts if text.count("(") == text.count(")")]
    return [text for text in dict.fromkeys([context, plain, *whole]) if text]


def _continued(opening: str, text: str, lower_case: Container[str]) -> str:
    first, second = [*text.split(), ""][:2]
    is_name = first.lower() not in _SMALL_WORDS and (
        first.lower() not in lower_case or second[:1].isupper()
    )
    return opening + (text if is_name else text[0].lower() + text[1:])


def _kind_of_picture(text: str) -> str | None:
    """`portrait`, for a text that starts with `A painted portrait of`."""
    found = _OPENING.match(text)
    return found[0].split()[-2].lower() if found else None


def opened(
    context: str, samples: Sequence[str], known: Sequence[str], lower_case: Container[str]
) -> list[str]:
    """A sample's opening, such as `A portrait of`, before the phrases that look like no sentence.

    It has to be a `known` one, since samples also make up openings that mean nothing.
    """
    said, kinds = set(words_of(context)) - _SMALL_WORDS, set(map(_kind_of_picture, known))
    openings = Counter(
        found[0]
        for found in map(_OPENING.match, samples)
        if found and found[0] in known and said.isdisjoint(words_of(found[0]))
    )
    phrases = [
        text
        for text in shortenings(context)
        if not (_HAS_VERB.search(text) or _NO_SUBJECT.match(text))
        and _kind_of_picture(text) not in kinds
    ]
    return [
        _continued(opening, phrase, lower_case)
        for opening, _ in openings.most_common(MOST_OPENINGS)
        for phrase in sorted(phrases, key=len, reverse=True)[:MOST_CONTINUED]
    ]
