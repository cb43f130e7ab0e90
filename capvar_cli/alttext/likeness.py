"""How much an English text reads like a caption: a logistic regression that names its reasons.

scripts/train_likeness.py trains it on four fifths of Concadia's test pairs.
"""

import math
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from capvar_cli.graphs.names import singular
from capvar_cli.text import wordnet

MODEL = Path(__file__).parents[1] / "data" / "likeness.json"
SHOWN_CUES = 3

_WORD = re.compile(r"[^\W_]+|[(),:;\"]")
_LETTERS = 4


class Likeness(NamedTuple):
    score: float
    cues: list[str]  # the words that pushed it up most


def _shape(word: str) -> str:
    if word.isdigit():
        return "<year>" if len(word) == 4 and word[0] in "12" else "<number>"
    return "<Name>" if word[0].isupper() else word if len(word) < 5 else "<word>"


@lru_cache(maxsize=1 << 16)
def _kinds(word: str) -> list[str]:
    senses = wordnet.senses(singular(word), "noun") if word.islower() and len(word) > 2 else []
    return list(wordnet.ancestors(senses[0])) if senses else []


def _runs(words: list[str], size: int) -> Iterator[list[str]]:
    padded = ["^", *words, "$"]
    return (padded[at : at + size] for at in range(len(padded) - size + 1))


def features(text: str) -> dict[str, tuple[float, str]]:
    """Words, letter runs, WordNet kinds and shapes, but never full stops.

    Each has its value, and the words that it comes from.
    """
    words = _WORD.findall(text)
    pairs = [(run, " ".join(run).strip("^$ ")) for run in _runs(words, 2)]
    triples = [(run, " ".join(run).strip("^$ ")) for run in _runs(words, 3)]
    phrases = {word.lower(): word for word in words}
    phrases |= {" ".join(run).lower(): source for run, source in pairs}
    phrases |= {"+".join(map(_shape, run)): source for run, source in pairs}
    families = [
        (1.0, phrases),
        (0.8, {f"#{''.join(run)}": word for word in words for run in _runs([*word], _LETTERS)}),
        (0.6, {kind: word for word in words for kind in _kinds(word)}),
        (0.5, {"+".join(map(_shape, run)): source for run, source in triples}),
    ]
    names = [word for word in words[1:] if word[0].isupper()]
    years = [word for word in words if _shape(word) == "<year>"]
    return {
        name: (weight / math.sqrt(len(family)), source)
        for weight, family in families
        for name, source in family.items()
    } | {
        f"<length {round(2 * math.log2(len(words) + 1))}>": (0.3, ""),
        "<names>": (len(names) / max(len(words), 1), " ".join(names[:2])),
        "<years>": (0.3 if years else 0, "".join(years[:1])),
    }


@cache
def model() -> dict[str, Any]:
    return dict(orjson.loads(MODEL.read_bytes()))


def caption_likeness(text: str, trained: dict[str, Any] | None = None) -> Likeness:
    trained = trained or model()
    weights, pushes = trained["weights"], dict[str, float]()
    for name, (value, source) in features(text).items():
        pushes[source] = pushes.get(source, 0) + value * weights.get(name, 0)
    logit = trained["bias"] + sum(pushes.values())
    cues = [cue for cue in pushes if pushes[cue] > 0 and cue[:1].isalnum() and cue[-1].isalnum()]
    cues.sort(key=lambda cue: -pushes[cue])
    return Likeness(round(0.5 + math.tanh(logit / 2) / 2, 4), cues[:SHOWN_CUES])
