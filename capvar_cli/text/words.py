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


_MAY_END_SENTENCE = re.compile(r"[^\w\s,'-].")


def split_sentences(text: str, language: str = "en") -> list[str]:
    """Line breaks count as spaces, and bare punctuation is not a sentence."""
    text = " ".join(text.split())
    pieces = sentencex.segment(language, text) if _MAY_END_SENTENCE.search(text) else [text]
    return [piece.strip() for piece in pieces if any(map(str.isalnum, piece))]
