"""Choose the text that agrees best with a model's own samples (minimum Bayes risk)."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from capvar_cli.text.words import words_of

ORDERS = (1, 2, 3, 4)
LENGTH_SPREAD = 6  # CIDEr-D's
# Phrases in a smaller share of the images all weigh the same, so they need not be stored.
RARE = 0.001
MOST_PHRASES = 20_000
# Samples share the model's stock phrases, and so agree with each other more than with people.
FREE_WEIGHT = 0.5
MOST_CUTS = 6
_VERBS = "is|are|was|were|has|have|had"
_ASIDE = re.compile(r" ?\([^()]*\)")
_CLAUSE_END = re.compile(r"(?<=[^\W\d_]{2})[.,;:] |(?<=[\d)])[.;:] |(?<=\d{4}), ")
_PHRASE_END = re.compile(rf" (?:{_VERBS}|in|on|at|during|from|with|as|which|who|where) ")
# A phrase cannot end so.
_OPEN_END = re.compile(rf"(?:\b(?:{_VERBS}|and|or|as|of|such|up|seen|shown|[a-z]+(?:ed|ing))|\W)$")
_SENTENCE_END = re.compile(r"(?<=[a-z\d]{3})\. ")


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


class Weighed(NamedTuple):
    length: int
    phrases: list[dict[str, float]]  # for each order
    norms: list[float]


def _phrases(words: Sequence[str], order: int) -> Counter[str]:
    return Counter(" ".join(words[at : at + order]) for at in range(len(words) - order + 1))


def phrase_shares(images: Sequence[Iterable[str]]) -> dict[str, float]:
    """For each common phrase, the share of the images that have it in a text."""
    counts = Counter[str]()
    for texts in images:
        found = (_phrases(words, order) for words in map(words_of, texts) for order in ORDERS)
        counts.update(sorted(set[str]().union(*found)))
    return {
        phrase: round(count / (len(images) + 1), 5)
        for phrase, count in counts.most_common(MOST_PHRASES)
        if count > max(1, RARE * len(images))
    }


def _weighed(text: str, shares: Mapping[str, float]) -> Weighed:
    words = words_of(text)
    phrases = [
        {p: -n * math.log(shares.get(p, RARE)) for p, n in _phrases(words, order).items()}
        for order in ORDERS
    ]
    return Weighed(len(words), phrases, [math.hypot(*part.values()) for part in phrases])


def _length_penalty(gap: float) -> float:
    return math.exp(-(gap**2) / (2 * LENGTH_SPREAD**2))


def _agreement(text: Weighed, sample: Weighed) -> float:
    """CIDEr-D, but for its constant factor."""
    overlap = sum(
        sum(min(ours[p], theirs[p]) * theirs[p] for p in ours if p in theirs) / (a * b)
        for ours, a, theirs, b in zip(
            text.phrases, text.norms, sample.phrases, sample.norms, strict=True
        )
        if a and b
    )
    return overlap * _length_penalty(text.length - sample.length)


def consensus(
    drawn: Sequence[str],
    edits: Sequence[str],
    samples: Sequence[str],
    shares: Mapping[str, float],
    usual_words: float,
) -> str:
    """The text with the most agreement, of the context's `edits` and the `drawn` texts.

    Samples stay closer to a long context than people do, so words past `usual_words` cost.
    """
    weighed = {text: _weighed(text, shares) for text in (*drawn, *edits, *samples)}

    def support(text: str) -> float:
        others, weight = list(samples), 1 if text in edits else FREE_WEIGHT
        if text not in edits:  # a sample's agreement with itself is no evidence
            others.remove(text)
        weight *= _length_penalty(max(0, weighed[text].length - usual_words))
        agreement = fmean(_agreement(weighed[text], weighed[other]) for other in others)
        return weight * agreement

    return max(dict.fromkeys([*edits, *drawn]), key=support)


def best_shortening(
    context: str, limit: int, samples: Sequence[str], shares: Mapping[str, float], usual: float
) -> str:
    """The text of a model that saw no picture. Any word of its own would be a guess."""
    texts = shortenings(context)
    fitting = [text for text in texts if len(text.split()) <= limit]
    return consensus([], fitting or [min(texts, key=len, default="")], samples, shares, usual)
