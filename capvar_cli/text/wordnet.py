"""WordNet 3.0, read from the compact index that scripts/build_wordnet.py makes."""

import zipfile
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

import orjson

INDEX = Path(__file__).parents[1] / "data" / "wordnet.zip"

Part = Literal["noun", "verb", "adj"]

SUFFIXES: dict[Part, list[tuple[str, str]]] = {
    "noun": [
        ("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh"),
        ("men", "man"), ("ies", "y"), ("ves", "f"), ("oes", "o"),
    ],
    "verb": [
        ("s", ""), ("ies", "y"), ("es", ""), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", ""),
    ],
    "adj": [],
}  # fmt: skip


@cache
def table(part: Part, name: str) -> dict[str, Any]:
    """One of `senses`, `counts`, `exceptions` (by word) or `parents`, `antonyms` (by synset)."""
    with zipfile.ZipFile(INDEX) as archive:
        content: dict[str, Any] = orjson.loads(archive.read(f"{part}.{name}.json"))
    return content


def senses(lemma: str, part: Part) -> list[str]:
    """The lemma's synsets, the most frequent first."""
    found: list[str] = table(part, "senses").get(lemma, [])
    return found


def common_senses(lemma: str, part: Part) -> list[str]:
    """Those with at least a fifth of the first one's count; the first two where none is counted."""
    found, counts = senses(lemma, part), table(part, "counts").get(lemma, ())
    if not any(counts):
        return found[:2]
    return [sense for sense, count in zip(found, counts, strict=False) if 5 * count >= counts[0]]


def frequency(lemma: str, part: Part) -> int:
    """How often the lemma occurs in WordNet's sense-tagged corpus."""
    return sum(table(part, "counts").get(lemma, ()))


@lru_cache(maxsize=1 << 16)
def base_forms(word: str, part: Part) -> tuple[str, ...]:
    """The lemmas that `word` can be an inflection of, the most frequent first."""
    forms = table(part, "exceptions").get(word)
    if forms is None and not word.endswith("ss"):
        forms = [word[: -len(old)] + new for old, new in SUFFIXES[part] if word.endswith(old)]
    known = dict.fromkeys(form for form in forms or () if len(form) > 1 and senses(form, part))
    return tuple(sorted(known, key=lambda form: -frequency(form, part)))


def is_listed(word: str) -> bool:
    """In any part of speech, and any inflection."""
    return any(senses(word, part) or base_forms(word, part) for part in SUFFIXES)


def verb_lemma(word: str) -> str:
    return next(iter(base_forms(word, "verb")), word)


@lru_cache(maxsize=1 << 16)
def ancestors(synset: str) -> dict[str, int]:
    """The synset and all its hypernyms, each with the length of the shortest path to it."""
    found, queue = {synset: 0}, [synset]
    for current in queue:
        for parent in table("noun", "parents").get(current, ()):
            if parent not in found:
                found[parent] = found[current] + 1
                queue.append(parent)
    return found


def is_below(synsets: Iterable[str], *kinds: str) -> bool:
    """Whether any of the nouns' synsets is one of the kinds, or a kind of one."""
    return any(kind in ancestors(synset) for synset in synsets for kind in kinds)
