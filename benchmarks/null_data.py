"""Seeded captions in which no group differs from another, for `false_alarms.py`."""

import zlib
from collections import Counter
from functools import cached_property

import numpy as np

NAMES = [first + second for first in "bdfgklmnprst" for second in ("ak", "el", "im", "ot", "ur")]
# WordNet must not relate the things' names, but the texts have to be English.
_NOUNS = """dog boat tree bench kite lamp horse apple bridge piano rope tent cake wall duck fence
truck spoon chair candle ladder bucket violin cloud pillow rabbit hammer bottle castle table window
street river flower shirt wheel plate grass stone house train sheep knife clock brush shelf tower
field beach bread glass towel mirror basket garden engine jacket forest pencil church"""
WORDS = dict(zip(NAMES, _NOUNS.split(), strict=True))
_COMMONNESS = 1 / np.arange(1, len(NAMES) + 1)
TAG_SHARES = {"NOUN": 0.55, "ADJ": 0.3, "VERB": 0.14, "NUM": 0.01}
OTHER_IMAGES = 300


class Sample:
    """Images have 12 things of unequal salience. Lengths are skewed, and vary by image too.

    Unbalanced, `unions` have 2, 2 and 6 captions in their groups, and `texts` has the first group
    on `images` images and the second on 300 others, with three times the texts for each.
    """

    def __init__(self, images: int, is_balanced: bool, seed: int) -> None:
        self.images, self.is_balanced, self.seed = images, is_balanced, seed
        self.rng = np.random.default_rng([images, is_balanced, seed])

    def captions(self, image: str, groups: str) -> list[dict]:
        rng, count = self.rng, len(groups)
        things = np.argsort(rng.exponential(size=len(NAMES)) / _COMMONNESS)[:12]
        sizes = (rng.lognormal(1.1, 0.25) * rng.lognormal(0, 0.35, count)).round().clip(1, 12)
        orders = np.argsort(rng.exponential(size=(count, 12)) * np.arange(1, 13))
        found = []
        for group, size, order in zip(groups, sizes.astype(int), orders, strict=True):
            names = [NAMES[thing] for thing in things[order[:size]]]
            text = " ".join([WORDS[name] for name in names] + ["the"] * rng.poisson(size))
            found.append(
                {"image": image, "source": group, "lang": "en", "text": text, "things": names}
            )
        return found

    @cached_property
    def texts(self) -> list[dict]:
        if self.is_balanced:
            return [c for n in range(self.images) for c in self.captions(f"i{n}", "ab")]
        few = [c for n in range(self.images) for c in self.captions(f"i{n}", "a")]
        return few + [c for n in range(OTHER_IMAGES) for c in self.captions(f"o{n}", "bbb")]

    @cached_property
    def tagged(self) -> list[dict]:
        words = [len(text["text"].split()) for text in self.texts]
        counts = self.rng.multinomial(words, list(TAG_SHARES.values())).tolist()
        return [
            text | {"pos": dict(zip(TAG_SHARES, tags, strict=True)), "pos_words": sum(tags)}
            for text, tags in zip(self.texts, counts, strict=True)
        ]

    @cached_property
    def strangers(self) -> list[dict]:
        """Texts of one image that have no more in common than those of two."""
        groups = "ab" if self.is_balanced else "abbbbbb"
        return [self.captions(f"i{n}", group)[0] for n in range(self.images) for group in groups]

    @cached_property
    def unions(self) -> list[dict]:
        groups = "aabbcc" if self.is_balanced else "aabbcccccc"
        return [_union(self.captions(f"i{n}", groups)) for n in range(self.images)]


def _union(captions: list[dict]) -> dict:
    names = list(Counter(name for caption in captions for name in caption["things"]))
    mentions = [[at for at, c in enumerate(captions) if name in c["things"]] for name in names]
    empty = {"attributes": [], "relations": []}
    return {
        "image": captions[0]["image"],
        "captions": [c | {"graph": empty | {"objects": c["things"]}} for c in captions],
        "graph": empty | {"objects": names},
        "mentions": empty | {"objects": mentions},
    }


class WordVectors:
    """Stands in for the encoder: the sum of a fixed random vector for each word."""

    name = "random-word-vectors"
    _table = np.random.default_rng(0).normal(size=(997, 64))

    @classmethod
    def embed(cls, _embedder: object, texts: list[str]) -> np.ndarray:
        rows = ([zlib.crc32(word.encode()) % 997 for word in text.split()] for text in texts)
        vectors = np.array([cls._table[of_text].sum(0) for of_text in rows])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
