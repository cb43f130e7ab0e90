"""Sets of groups, and the draws of captions that fill them."""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, compress, product
from math import comb, prod

import numpy as np

from capvar_cli import limits
from capvar_cli.errors import CapvarError
from capvar_cli.graphs.store import Image

GroupSet = tuple[str, ...]
Draw = tuple[int, ...]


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

    def shortage(self, image: Image) -> str | None:
        for group, count in self._wanted:
            if (present := len(image.members.get(group, ()))) < count:
                return f"needs {count} in {group}, has {present}"
        return None

    def draws(self, image: Image) -> tuple[list[Draw], bool]:
        """The draws that hold no two texts of one origin, and whether they are a sample."""
        pools = [(image.members[group], count) for group, count in self._wanted]
        is_sample = prod(comb(len(pool), count) for pool, count in pools) > self._max_draws
        if is_sample:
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

    def fill(
        self, image: Image, lengths: Sequence[int], tolerance: float | None
    ) -> tuple[list[Draw], bool, str | None]:
        """As `draws`, with why there are none."""
        if shortage := self.shortage(image):
            return [], False, shortage
        draws, is_sample = self.draws(image)
        if not draws:
            return [], is_sample, "every draw holds a text and its own copy"
        draws = of_equal_length(draws, lengths, tolerance)
        return draws, is_sample, None if draws else "no draw has captions of about equal length"
