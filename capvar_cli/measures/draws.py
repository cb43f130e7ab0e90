"""Sets of groups, and the draws of captions that fill them or that measure translation."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations, compress, permutations, product
from math import comb, prod

import numpy as np

from capvar_cli import limits
from capvar_cli.errors import CapvarError
from capvar_cli.graphs.store import Image
from capvar_cli.records.fields import is_translated, language_of, lookup, stated_language
from capvar_cli.text.languages import primary

GroupSet = tuple[str, ...]
Draw = tuple[int, ...]

ROUND_TRIP = "-x-via-"
COPY_OF = "-t-"  # as in BCP 47: `zh-t-en` is Chinese that was translated from English
ONE_PAIR = "/one"  # ends the name of two languages, where an image has only one text in both
MOST_CAPTIONS = 20  # of an image and language, which bounds the draws

# The draws of the sets a+a, a+b and b+b, where a and b are two languages.
ParallelDraws = dict[tuple[str, str], list[Draw]]


def set_name(groups: GroupSet) -> str:
    return "+".join(groups)


def _sampled_sets(groups: Sequence[str], size: int, count: int, seed: int) -> list[GroupSet]:
    """Dealt from shuffled decks, so that every group is in about as many."""
    rng, found = random.Random(seed), set[GroupSet]()
    while len(found) < count:
        deck = rng.sample(groups, len(groups))
        for start in range(0, len(deck) - size + 1, size)[: count - len(found)]:
            found.add(tuple(sorted(deck[start : start + size])))
    return sorted(found)


def plan_sets(
    groups: Sequence[str], named: Sequence[GroupSet], size: int | None, most: int, seed: int
) -> list[GroupSet]:
    """The named sets, up to `most` of `size` different groups, and the single-group ones."""
    sizes = sorted({len(members) for members in named} | ({size} if size else set()))
    possible = comb(len(groups), size) if size and size > 1 else 0
    count = len(named) + len(sizes) * len(groups) + min(possible, most)
    if count > limits.SETS_PER_IMAGE:
        raise CapvarError(
            f"{len(groups):,} groups make {count:,} sets for each image, over the limit of "
            f"{limits.SETS_PER_IMAGE:,}. Lower --max-sets, or check --group."
        )
    singles = [(group,) * length for length in sizes for group in groups]
    mixed = [tuple(sorted(members)) for members in named]
    if size and possible > most:
        mixed += _sampled_sets(groups, size, most, seed)
    elif size:
        mixed += combinations(groups, size)
    return list(dict.fromkeys([*singles, *mixed]))


def of_equal_length(
    draws: list[Draw], lengths: Sequence[int], tolerance: float | None
) -> list[Draw]:
    """All draws, where there is no `tolerance`."""
    if tolerance is None or not draws:
        return draws
    drawn = np.array(lengths)[np.array(draws)]
    return list(compress(draws, np.ptp(drawn, axis=1) <= tolerance * drawn.max(1) + 1e-9))


class Drawer:
    """Lists the ways to fill one set from an image, or a seeded sample if there are too many."""

    def __init__(self, groups: GroupSet, max_draws: int, seed: int) -> None:
        self.groups, self.name = groups, set_name(groups)
        self._wanted = list(Counter(groups).items())
        self._max_draws, self._seed = max_draws, seed

    def shortage(self, image: Image) -> str:
        """Why it has no draws."""
        for group, count in self._wanted:
            if (present := len(image.members.get(group, ()))) < count:
                return f"needs {count} in {group}, has {present}"
        return "every draw holds a text and its own copy"

    def draws(self, image: Image) -> tuple[list[Draw], bool]:
        """The draws that hold no two texts of one origin, and whether they are a sample."""
        pools = [(image.members.get(group, []), count) for group, count in self._wanted]
        if not (ways := prod(comb(len(pool), count) for pool, count in pools)):
            return [], False
        if is_sample := ways > self._max_draws:
            rng = random.Random(f"{self._seed}/{image.id}/{self.name}")
            draws = [
                tuple(index for pool, count in pools for index in rng.sample(pool, count))
                for _ in range(self._max_draws)
            ]
        else:
            choices = product(*(combinations(pool, count) for pool, count in pools))
            draws = [sum(choice, ()) for choice in choices]
        if image.has_copies:
            draws = [draw for draw in draws if len({image.origins[i] for i in draw}) == len(draw)]
        return draws, is_sample


def languages(image: Image) -> list[str]:
    """Each caption's language. It is `en` only where nothing was translated."""
    own, copies, originals = [], [], {}
    for at, caption in enumerate(image.captions):
        tag = language_of(caption)
        if not stated_language(caption) and is_translated(caption):
            tag = "en" if caption["text_en"] == lookup(caption, "text") else "und"
        own.append("en" if primary(tag) == "en" and ROUND_TRIP not in tag else tag)
        if caption.get("derived_from"):
            copies.append(at)
        else:
            originals[image.origins[at]] = own[at]
    for at in copies:
        original = originals.get(image.origins[at], "und")
        if original != own[at] and ROUND_TRIP not in own[at]:
            own[at] += COPY_OF + original
    return own


def written_in(language: str) -> str:
    return language.partition(COPY_OF)[0]


def _beside(image: Image, tags: list[str], at: int) -> list[int]:
    """The image's other captions in the language of one. Files can repeat a text, unlinked."""
    text, origin = lookup(image.captions[at], "text"), image.origins[at]
    return [
        other
        for other, caption in enumerate(image.captions)
        if tags[other] == tags[at]
        and image.origins[other] != origin
        and lookup(caption, "text") != text
    ][:MOST_CAPTIONS]


def parallel_draws(image: Image, tags: list[str]) -> dict[str, ParallelDraws]:
    """For each two languages that share a text, such as `en+zh`.

    A text and its translation take turns beside another text and its translation. Where the image
    has no second such pair, they take turns beside its other captions in both languages.
    """
    if not image.has_copies:
        return {}
    tags = list(map(written_in, tags))
    versions: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for at, origin in enumerate(image.origins):
        versions[origin].setdefault(tags[at], at)
    pairs: defaultdict[str, list[Draw]] = defaultdict(list)
    for of_text in versions.values():
        for first, second in combinations(sorted(of_text), 2):
            pairs[f"{first}+{second}"].append((of_text[first], of_text[second]))
    found = {}
    for name, texts in sorted(pairs.items()):
        turns = list(permutations(texts[:MOST_CAPTIONS], 2))
        if len(texts) == 1:
            name += ONE_PAIR
            others = (_beside(image, tags, at) for at in texts[0])
            turns = list(product(texts, product(*others)))
        draws: ParallelDraws = defaultdict(list)
        for (a, b), (other_a, other_b) in turns:
            draws["a", "a"].append((a, other_a))
            draws["a", "b"] += [(a, other_b), (b, other_a)]
            draws["b", "b"].append((b, other_b))
        if turns:
            found[name] = draws
    return found
