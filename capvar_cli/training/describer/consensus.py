"""Choose the text that agrees best with a model's own samples (minimum Bayes risk)."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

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


def shortenings(context: str, most_words: float = math.inf) -> list[str]:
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
    texts = dict.fromkeys([context, plain, *whole])
    return [text for text in texts if text and len(text.split()) <= most_words]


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


def _length_penalty(gap: float) -> float:
    return math.exp(-(gap**2) / (2 * LENGTH_SPREAD**2))


class _Weighed:
    def __init__(self, text: str, shares: Mapping[str, float]) -> None:
        words = words_of(text)
        self.length = len(words)
        self.orders = [
            {p: -n * math.log(shares.get(p, RARE)) for p, n in _phrases(words, order).items()}
            for order in ORDERS
        ]

    def agreement(self, sample: "_Weighed") -> float:
        """CIDEr-D, but for its constant factor."""
        overlap = sum(map(_clipped_cosine, self.orders, sample.orders))
        return overlap * _length_penalty(self.length - sample.length)


def _clipped_cosine(ours: dict[str, float], theirs: dict[str, float]) -> float:
    product = sum(min(ours[p], theirs[p]) * theirs[p] for p in ours if p in theirs)
    return product and product / (math.hypot(*ours.values()) * math.hypot(*theirs.values()))


@dataclass
class Samples:
    texts: Sequence[str]
    shares: Mapping[str, float] = field(default_factory=dict)
    # Samples stay closer to a long context than people do, so words past this many cost.
    usual_words: float = math.inf

    def best(self, drawn: Sequence[str], edits: Sequence[str]) -> str:
        """The text with the most agreement, of the context's `edits` and the `drawn` samples."""
        weighed = {text: _Weighed(text, self.shares) for text in (*edits, *self.texts)}

        def support(text: str) -> float:
            others, weight = list(self.texts), 1.0
            if text not in edits:
                others.remove(text)  # a sample's agreement with itself is no evidence
                weight = FREE_WEIGHT
            weight *= _length_penalty(max(0, weighed[text].length - self.usual_words))
            return weight * fmean(weighed[text].agreement(weighed[other]) for other in others)

        return max(dict.fromkeys([*edits, *drawn]), key=support)

    def best_shortening(self, context: str, most_words: int) -> str:
        """The text of a model that saw no picture. Any word of its own would be a guess."""
        shortest = min(shortenings(context), key=len, default="")
        return self.best([], shortenings(context, most_words) or [shortest])
