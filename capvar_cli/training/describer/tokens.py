"""The words that the LSTM reads and writes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from icu4py.breakers import WordBreaker

PAD, START, END, UNKNOWN = range(4)
MOST_WORDS = 20_000
# With fewer texts than this, a minimum count would leave hardly any words.
FEW_TEXTS = 500

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\uff00-\uffef"
_NO_SPACE = re.compile(rf" (?=[.,;:!?%)\]”/]|[{_UNSPACED}])|(?<=[(\[“$/{_UNSPACED}]) ")


class Word(NamedTuple):
    form: str
    start: int


def split_words(text: str) -> list[Word]:
    """Words and marks. A hyphen between letters keeps its word whole."""
    words: list[Word] = []
    start = 0
    for piece in WordBreaker(text, "und"):
        around = text[max(0, start - 2) : start + 2]
        before, after = text[max(0, start - 1) : start + 2], text[max(0, start - 2) : start + 1]
        if words and "-" in around and any(re.fullmatch(r"\w-\w", n) for n in (before, after)):
            words[-1] = words[-1]._replace(form=words[-1].form + piece)
        elif not piece.isspace():
            words.append(Word(piece, start))
        start += len(piece)
    return words


def join_words(forms: Sequence[str]) -> str:
    text = re.sub(r'" (.*?) "', r'"\1"', _NO_SPACE.sub("", " ".join(forms)))
    return text[:1].upper() + text[1:]


def key_of(form: str) -> str:
    return unicodedata.normalize("NFC", form).lower().replace("\u2019", "'")


class Vocabulary:
    """Case does not tell words apart. Each is written in its most frequent spelling."""

    def __init__(self, forms: Sequence[str]) -> None:
        self.forms = list(forms)
        self.numbers = {key_of(form): at for at, form in enumerate(forms) if at > UNKNOWN}

    @classmethod
    def learn(cls, texts: Iterable[str], min_count: int) -> Self:
        counts, inside, total = Counter[str](), Counter[str](), 0
        for text in texts:
            forms = [word.form for word in split_words(text)]
            counts.update(map(key_of, forms))
            inside.update(forms[1:])  # a first word's capital says nothing
            total += 1
        spellings = {key_of(form): form for form in sorted(inside, key=lambda f: (inside[f], f))}
        least = min_count if total >= FEW_TEXTS else 1
        keys = sorted(
            (key for key in counts if counts[key] >= least), key=lambda k: (-counts[k], k)
        )
        marks = ["<pad>", "<start>", "<end>", "<unknown>"]
        return cls(marks + [spellings.get(key, key) for key in keys[:MOST_WORDS]])
