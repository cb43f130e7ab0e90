"""Approximations of LIWC's four summary scores, from the shares of word classes."""

import math
from functools import lru_cache
from pathlib import Path

from capvar_cli.graphs.store import Image
from capvar_cli.measures.sets import MEASURES, Context, DrawMeasure, Measure
from capvar_cli.measures.sets.ranges import score_range
from capvar_cli.measures.word_classes import own_dictionary, read_liwc
from capvar_cli.records import log
from capvar_cli.records.fields import english_text

# A constant, the classes that are added and those that are subtracted.
FORMULAS = {
    "analytic": (30, "article prep", "pronoun auxverb conj adverb negate"),
    "clout": (0, "we you social", "i negate swear"),
    "authentic": (0, "i excl", "third negemo motion"),
    "tone": (0, "posemo", "negemo"),
}
# What the editions of LIWC call a class. The first that a dictionary has in full is used.
OTHER_NAMES = {
    "prep": ["preps"],
    "pronoun": ["ppron ipron", "i we you shehe they ipron"],
    "adverb": ["adverbs"],
    "auxverb": ["auxvb"],
    "excl": ["differ"],
    "third": ["shehe they", "other"],
    "posemo": ["tone_pos", "emo_pos"],
    "negemo": ["tone_neg", "emo_neg"],
}


class ExpressiveScorer:
    def __init__(self, liwc: Path | None = None) -> None:
        self._dictionary = read_liwc(liwc) if liwc else own_dictionary()
        self.name = f"approximated-from-{self._dictionary.name}"
        self._weights: list[dict[str, int]] = []
        for score, (_, added, subtracted) in FORMULAS.items():
            signs = dict.fromkeys(added.split(), 1) | dict.fromkeys(subtracted.split(), -1)
            found = {term: self._classes_for(term) for term in signs}
            self._weights.append({name: signs[term] for term in signs for name in found[term]})
            if missing := [term for term in signs if not found[term]]:
                outcome = "counts them as zero" if self._weights[-1] else "is left empty"
                log.warn(f"{liwc} lacks the categories {', '.join(missing)}: {score} {outcome}.")

    def _classes_for(self, term: str) -> list[str]:
        options = (names.split() for names in [term, *OTHER_NAMES.get(term, ())])
        return next((names for names in options if self._dictionary.classes >= set(names)), [])

    def scores(self, text: str) -> list[float]:
        """In the order of FORMULAS; NaN for a text without words."""
        shares = self._dictionary.percentages(text)
        return [
            constant + sum(sign * shares.get(name, 0) for name, sign in weights.items())
            if shares is not None and weights
            else math.nan
            for (constant, _, _), weights in zip(FORMULAS.values(), self._weights, strict=True)
        ]


@MEASURES.add
class Analytic(Measure):
    name, label, order = "analytic", "Analytic range*", 30
    needs, note = "english", "* Approximated from word classes; not LIWC's own scores."

    def __init__(self, context: Context) -> None:
        if "expressive" not in context.shared:  # the four read each text once
            scorer = ExpressiveScorer(context.liwc)
            context.shared["expressive"] = scorer.name, lru_cache(1 << 16)(scorer.scores)
        self._source, self._scores = context.shared["expressive"]

    def signature(self) -> dict[str, object]:
        return {"expressive": self._source}

    def for_image(self, image: Image) -> DrawMeasure:
        column = list(FORMULAS).index(self.name)
        return score_range([self._scores(english_text(c))[column] for c in image.captions])


@MEASURES.add
class Clout(Analytic):
    name, label, order = "clout", "Clout range*", 31


@MEASURES.add
class Authentic(Analytic):
    name, label, order = "authentic", "Authentic range*", 32


@MEASURES.add
class Tone(Analytic):
    name, label, order = "tone", "Tone range*", 33
