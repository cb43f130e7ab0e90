"""Word classes, from capvar's model-written lists or a LIWC dictionary, and scores from them."""

import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

import orjson

from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.sources import text_lines

OWN_CLASSES = Path(__file__).parents[1] / "data" / "word_classes.json"
FUNCTION_CLASSES = "article prep i we you shehe they ipron auxverb conj".split()

# LIWC's summary scores, approximated: a constant, the classes added, and those subtracted.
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
_WORD = re.compile(r"[^\W_]+(?:['-][^\W_]+)*")
_ENTRY = re.compile(r"(.+?)[\t ]+(\d+(?:[\t ,]+\d+)*)[\t ,]*")


class Dictionary:
    """An entry is a word or a phrase, and may end in `*`. The most specific entry decides."""

    def __init__(self, name: str, entries: dict[str, set[str]], classes: Iterable[str]) -> None:
        self.name, self.classes = name, frozenset(classes)
        self._entries, self._longest = entries, max(map(len, entries))
        self._phrase_starts = {key.partition(" ")[0] for key in entries if " " in key}
        self._longest_phrase = max(key.count(" ") for key in entries) + 1
        self._classes_of = lru_cache(maxsize=1 << 16)(self._look_up)

    def _look_up(self, text: str) -> set[str] | None:
        ends = range(min(len(text), self._longest), text.rfind(" ") + 1, -1)
        keys = [text, *(text[:end] + "*" for end in ends)]
        return next((self._entries[key] for key in keys if key in self._entries), None)

    def percentages(self, text: str) -> dict[str, float] | None:
        """Each class's share of the words, or None where there are no words."""
        words = _WORD.findall(text.lower().replace("\u2019", "'"))
        found: list[str] = []
        at = 0
        while at < len(words):
            entry = words[at]
            if entry in self._phrase_starts:
                entry = self._longest_entry(words[at : at + self._longest_phrase])
            found += self._classes_of(entry) or ()
            at += entry.count(" ") + 1
        shares = {name: 100 * count / len(words) for name, count in Counter(found).items()}
        return shares if words else None

    def _longest_entry(self, words: list[str]) -> str:
        phrases = (" ".join(words[:length]) for length in range(len(words), 1, -1))
        return next(filter(self._classes_of, phrases), words[0])


@cache
def own_classes() -> dict[str, list[str]]:
    return {name: words.split() for name, words in orjson.loads(OWN_CLASSES.read_bytes()).items()}


def own_dictionary() -> Dictionary:
    entries = defaultdict(set)
    for name, words in own_classes().items():
        for word in words:
            entries[word].add(name)
    return Dictionary("open-lists", entries, own_classes())


@cache
def function_words() -> frozenset[str]:
    listed = (own_classes()[name] for name in FUNCTION_CLASSES)
    return frozenset({"there", "there's", "some"}.union(*listed))


def read_liwc(path: Path) -> Dictionary:
    """A `.dic` file: numbered categories between two `%` lines, then words with their numbers."""
    categories: dict[int, str] = {}
    entries: defaultdict[str, set[str]] = defaultdict(set)
    section = 0
    for number, written in enumerate(text_lines(path), 1):
        line, place = written.strip(), f"{path}, line {number}"
        if line == "%":
            section += 1
        elif not line or section == 0:
            continue
        elif section == 1:
            if not (category := re.match(r"(\d{1,9})\s+([^\s(]+)", line)):
                raise CapvarError(
                    f"{place}: {line[:40]!r} is not a number and a category's name. "
                    "End the categories with a line that holds only %."
                )
            categories[int(category[1])] = category[2].lower()
        elif (entry := _ENTRY.fullmatch(line)) and not re.search(r"[\t<>/]|\(.*\w.*\)", entry[1]):
            numbers = set(map(int, re.findall(r"\d{1,10}", entry[2])))
            if unknown := numbers - categories.keys():
                log.warn(f"{place}: there is no category {min(unknown)}; it is left out.")
            key = " ".join(entry[1].lower().replace("\u2019", "'").split())
            entries[key].update(categories[known] for known in numbers - unknown)
        else:
            shown = " ".join(line.split())[:40]
            log.warn(f"{place}: {shown!r} is conditional or has no category; it is left out.")
    if not entries:
        raise CapvarError(
            f"{path} is not a LIWC .dic file, which has its categories between two % lines and "
            "then its words. For a .dicx file, score the texts in LIWC and use --range-of."
        )
    content = repr(sorted((key, sorted(kinds)) for key, kinds in entries.items()))
    digest = hashlib.sha256(content.encode()).hexdigest()[:8]
    return Dictionary(f"liwc-dic@{digest}", entries, categories.values())


class ExpressiveScorer:
    def __init__(self, liwc: Path | None) -> None:
        self._dictionary = read_liwc(liwc) if liwc else own_dictionary()
        self.name = f"approximated-from-{self._dictionary.name}"
        self.scores = lru_cache(maxsize=1 << 14)(self._scores)
        self._weights: dict[str, dict[str, int]] = {}
        for score, (_, added, subtracted) in FORMULAS.items():
            signs = dict.fromkeys(added.split(), 1) | dict.fromkeys(subtracted.split(), -1)
            found = {term: self._classes_for(term) for term in signs}
            self._weights[score] = {name: signs[term] for term in signs for name in found[term]}
            if missing := [term for term in signs if not found[term]]:
                outcome = "counts them as zero" if self._weights[score] else "is left empty"
                log.warn(f"{liwc} lacks the categories {', '.join(missing)}: {score} {outcome}.")

    def _classes_for(self, term: str) -> list[str]:
        options = (names.split() for names in [term, *OTHER_NAMES.get(term, ())])
        return next((names for names in options if self._dictionary.classes >= set(names)), [])

    def _scores(self, text: str) -> dict[str, float]:
        """NaN for a text without words."""
        scores = dict.fromkeys(FORMULAS, math.nan)
        shares = self._dictionary.percentages(text)
        for score, weights in self._weights.items():
            if shares is not None and weights:
                terms = [sign * shares[name] for name, sign in weights.items() if name in shares]
                scores[score] = FORMULAS[score][0] + sum(terms)
        return scores
