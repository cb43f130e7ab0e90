"""Sentences, and words in any script by ICU's rules and dictionaries."""

import re
import unicodedata
from itertools import filterfalse

import sentencex
from icu4py.breakers import WordBreaker

from capvar_cli.text import wordnet


def segments(text: str) -> list[str]:
    """Lower-case words and the marks between them, without spaces."""
    plain = unicodedata.normalize("NFC", text).lower().replace("\u2019", "'")
    return [piece for piece in WordBreaker(plain, "und") if not piece.isspace()]


def is_word(segment: str) -> bool:
    return segment[0].isalnum()


def words_of(text: str) -> list[str]:
    return list(filter(is_word, segments(text)))


_LETTER = re.compile(r"[^\W_]")
_ENDING = re.compile(r"['\u2019](s|re|ve|ll|d|m)|n['\u2019]t", re.IGNORECASE)


def count_words(text: str) -> int:
    """Between spaces. Punctuation, and an ending that a tokeniser has split off, are no words."""
    pieces = text.split()
    marked = filterfalse(str.isalnum, pieces)
    return len(pieces) - len([p for p in marked if _ENDING.fullmatch(p) or not _LETTER.search(p)])


_MAY_END_SENTENCE = re.compile(r"[^\w\s,'-].")
_LAST_WORD = re.compile(r"(?<![\w'-])([A-Za-z]{1,7}|\d\d?)\.$")
_TITLES = frozenset("Dr Ft Mt St Mr Mrs Ms Prof Gen Sgt Capt Col Lt Rev Sen Gov Pres Ste".split())
# WordNet has these as words.
_ABBREVIATIONS = frozenset(
    "ca est max min no nr vol fig dept govt apt sq ft cm mm km kg lb oz".split()
)
# It lacks these, with which a sentence can end.
_UNLISTED_WORDS = frozenset("them him her itself you this that with from to of for too".split())


def _goes_on(before: str, after: str) -> bool:
    """Whether the dot between two pieces is that of `approx. 30`, `the 3. row` or `Ft. Worth`."""
    last = _LAST_WORD.search(before[-9:])
    if not last or after.partition(" ")[0].lower() in ("a", "an", "the", "it", "there"):
        return False
    word = last[1].lower()
    if not (after[0].islower() or after[0].isdigit()):
        return last[1] in _TITLES and not after.startswith(("In ", "On "))
    if word.isdigit():
        return after[0].islower()
    return word in _ABBREVIATIONS or not (wordnet.is_listed(word) or word in _UNLISTED_WORDS)


def split_sentences(text: str, language: str = "en") -> list[str]:
    """Line breaks count as spaces, and bare punctuation is not a sentence."""
    text = " ".join(text.split())
    pieces = sentencex.segment(language, text) if _MAY_END_SENTENCE.search(text) else [text]
    sentences: list[str] = []
    for piece in (piece.strip() for piece in pieces if any(map(str.isalnum, piece))):
        if sentences and language == "en" and _goes_on(sentences[-1], piece):
            piece = f"{sentences.pop()} {piece}"
        sentences.append(piece)
    return sentences
