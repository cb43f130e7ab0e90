"""The parser's view of a text: lower-case words and a few marks, in windows that fit the model."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate

from tokenizers import Tokenizer

from capvar_cli.text.quotes import MARKED_WORD
from capvar_cli.text.words import split_sentences

MAX_WINDOW_WORDS = 60
MAX_PASSAGE_WORDS = 240
MAX_WORD_PIECES = 6
STOP = "."

_WORD = re.compile(
    rf"'s\b|\d+(?:[.,:]\d+)+|[^\W_]+(?:(?:[-&]|'(?!s\b))[^\W_]+)*|[,;:()/&]|{MARKED_WORD.pattern}"
)
_PLAIN_MARKS = str.maketrans("\u2019\u2018\u2010\u2011\u2013\u2014", "''--,,", "\u00ad\u200b")
_CLAUSE_STARTS = frozenset({",", ";", ":", "and", "while", "with"})
_REFERRING = frozenset("it its he his she her they their this these another".split())


def split_words(text: str) -> list[str]:
    """Full stops, quotes and emoji are left out, so that they cannot change a graph."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS)
    return _WORD.findall(text.lower())


def is_word(word: str) -> bool:
    return word[0].isalnum()


def windows(words: list[str]) -> Iterator[list[str]]:
    """Cut an overlong sentence, where a clause starts if one does. Every word is kept."""
    start = 0
    while len(words) - start > MAX_WINDOW_WORDS:
        last = start + MAX_WINDOW_WORDS
        candidates = range(last, start + MAX_WINDOW_WORDS // 3, -1)
        end = next((at for at in candidates if words[at] in _CLAUSE_STARTS), last)
        yield words[start:end]
        start = end
    yield words[start:]


def words_with_stops(text: str) -> list[str]:
    """With a stop between one sentence and the next. A sentence that is repeated counts once."""
    words: list[str] = []
    seen, is_repeat = set(), False
    for sentence in filter(None, (tuple(split_words(own)) for own in split_sentences(text))):
        # After a new sentence, the same `It is red` speaks of something else.
        is_repeat = sentence in seen and (is_repeat or _REFERRING.isdisjoint(sentence))
        seen.add(sentence)
        if not is_repeat:
            words += [STOP, *sentence]
    return words[1:]


def sentence_numbers(words: Sequence[str]) -> list[int]:
    return list(accumulate([int(word == STOP) for word in words]))


def sentence_ranges(words: Sequence[str]) -> list[tuple[int, int]]:
    stops = [at for at, word in enumerate(words) if word == STOP]
    return list(zip([0, *(at + 1 for at in stops)], [*stops, len(words)], strict=True))


def passage_ranges(words: list[str], limit: int) -> list[tuple[int, int]]:
    """Runs of whole sentences of up to `limit` words. An overlong sentence goes in parts."""
    ranges: list[tuple[int, int]] = []
    for start, end in sentence_ranges(words) if words else ():
        for number, part in enumerate(windows(words[start:end])):
            stop = start + len(part)
            if ranges and number == 0 and stop - ranges[-1][0] <= limit:
                start = ranges.pop()[0]
            ranges.append((start, stop))
            start = stop
    return ranges


def split_passages(text: str, limit: int) -> list[list[str]]:
    words = words_with_stops(text)
    return [words[start:end] for start, end in passage_ranges(words, limit)]


# BERT has 512 positions, and two go to the marks at the ends.
MAX_PIECES = 510


class PieceEncoder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self._tokenizer = tokenizer
        self._first, self._last = tokenizer.encode("").ids
        self._unknown = tokenizer.token_to_id("[UNK]") or 0
        self._pieces = lru_cache(maxsize=1 << 16)(self._split)

    def _split(self, word: str) -> list[int]:
        # Names are read from the text itself, so dropping a long word's last pieces loses none.
        pieces = self._tokenizer.encode(word, add_special_tokens=False).ids
        return pieces[:MAX_WORD_PIECES] or [self._unknown]

    def encode(self, words: Sequence[str]) -> tuple[list[int], list[int]]:
        """The piece ids, and the position of each word's first piece."""
        split = [self._pieces(word) for word in words]
        if sum(map(len, split)) > MAX_PIECES:
            split = [pieces[: MAX_PIECES // len(words)] for pieces in split]
        ids, starts = [self._first], []
        for pieces in split:
            starts.append(len(ids))
            ids += pieces
        return [*ids, self._last], starts
