"""Sentences, and words in any script by ICU's rules and dictionaries."""

import re
import unicodedata

import sentencex
from icu4py.breakers import WordBreaker


def segments(text: str) -> list[str]:
    """Lower-case words and the marks between them, without spaces."""
    plain = unicodedata.normalize("NFC", text).lower().replace("\u2019", "'")
    return [piece for piece in WordBreaker(plain, "und") if not piece.isspace()]


def is_word(segment: str) -> bool:
    return segment[0].isalnum()


def words_of(text: str) -> list[str]:
    return list(filter(is_word, segments(text)))


_ENDING = re.compile(r"['\u2019](s|re|ve|ll|d|m)|n['\u2019]t", re.IGNORECASE)


def count_words(text: str) -> int:
    """Between spaces. Punctuation, and an ending that a tokeniser has split off, are no words."""
    pieces = (piece for piece in text.split() if any(map(str.isalnum, piece)))
    return sum(not _ENDING.fullmatch(piece) for piece in pieces)


_MAY_END_SENTENCE = re.compile(r"[^\w\s,'-].")


def split_sentences(text: str, language: str = "en") -> list[str]:
    """Line breaks count as spaces, and bare punctuation is not a sentence."""
    text = " ".join(text.split())
    pieces = sentencex.segment(language, text) if _MAY_END_SENTENCE.search(text) else [text]
    return [piece.strip() for piece in pieces if any(map(str.isalnum, piece))]
