"""`select`: the captions of each image that together cover most, found by branch and bound."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capvar_cli.defaults import MIN_SUPPORT
from capvar_cli.engine.cache import content_key
from capvar_cli.graphs.graph import Part
from capvar_cli.graphs.store import Image, ImageStore
from capvar_cli.graphs.strays import SoundImages, about_groups
from capvar_cli.records import fields, log
from capvar_cli.records.kinds import TextRecord
from capvar_cli.records.record import Record, updated
from capvar_cli.records.signatures import signature
from capvar_cli.records.spool import Spool
from capvar_cli.text.words import count_words

Numbers = NDArray[np.float64]
Indices = NDArray[np.intp]

# The search ends here with the best choice so far. Its first one is the greedy choice.
MOST_STEPS, MOST_CELLS = 1500, 300_000_000
_ROUNDING = 1e-9
RANDOM_DRAWS = 16
# Of an object that was not grounded, beside others that were.
UNKNOWN_SUPPORT = MIN_SUPPORT
# What an element without support costs each caption that has it. It falls to 0 at MIN_SUPPORT.
INVENTION_COST = 3
# A group may run ahead by this share, which leaves each image a choice among the groups.
SLACK = 0.02


class ChosenRecord(TextRecord, total=False):
    """With --fuse, a new caption has the last three fields in place of the first two."""

    pick: int
    added: dict[str, list[str | list[str]]]
    fused_from: list[str]
    dropped: list[str]
    invented: list[str]


@dataclass(frozen=True)
class Quota:
    """Each group has its `places`, and `spare` of the `favoured` groups have one more."""

    groups: Indices  # of each caption
    places: Indices
    favoured: NDArray[np.bool_]
    spare: int

    def admits(self, chosen: Sequence[int]) -> NDArray[np.bool_]:
        taken = np.bincount(self.groups[list(chosen)], minlength=len(self.places))
        has_spare = (taken > self.places).sum() < self.spare
        is_open = taken < self.places + (self.favoured & has_spare)
        return np.asarray(is_open[self.groups], bool)


def _quota(groups: Sequence[str], count: int, earlier: Counter[str]) -> Quota:
    """Even among the captions' `groups`, and over all images. Small groups leave their places."""
    names, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    level = 0
    while level < sizes.max() and np.minimum(sizes, level + 1).sum() <= count:
        level += 1
    places = np.minimum(sizes, level)
    has_more = sizes > level
    spare = min(count - int(places.sum()), int(has_more.sum()))
    totals = np.array([earlier[name] for name in names.tolist()])
    last = np.sort(totals[has_more])[spare - 1] if spare else -1
    return Quota(members, places, has_more & (totals <= last * (1 + SLACK)), spare)


@dataclass(frozen=True)
class Problem:
    mentions: NDArray[np.bool_]  # a row for each caption, and a column for each element
    weights: Numbers
    costs: Numbers  # of each caption, whatever else is chosen
    lengths: Indices
    count: int | None = None
    words: int | None = None
    quota: Quota | None = None

    def covered(self, chosen: Sequence[int]) -> float:
        return float(self.weights[self.mentions[list(chosen)].any(0)].sum())

    def value(self, chosen: Sequence[int]) -> float:
        return self.covered(chosen) - float(self.costs[list(chosen)].sum())

    def gains(self, chosen: Sequence[int], candidates: Indices) -> Numbers:
        missing = self.weights * ~self.mentions[list(chosen)].any(0)
        added: Numbers = np.einsum("ce,e->c", self.mentions[candidates], missing)
        return added - self.costs[candidates]

    def that_fit(self, chosen: Sequence[int], candidates: Indices) -> Indices:
        if len(chosen) == self.count:
            return candidates[:0]
        if self.words is not None:
            left = self.words - self.lengths[list(chosen)].sum()
            candidates = candidates[self.lengths[candidates] <= left]
        return candidates[self.quota.admits(chosen)[candidates]] if self.quota else candidates

    def shares(self, chosen: Sequence[int], candidates: Indices) -> Numbers:
        """Of the room that is left. Those of captions that fit together add up to 1 or less."""
        shares = []
        if self.count is not None:
            shares.append(np.full(len(candidates), 1 / (self.count - len(chosen))))
        if self.words is not None:
            left = self.words - self.lengths[list(chosen)].sum()
            shares.append(self.lengths[candidates] / left)
        return np.asarray(sum(shares) / len(shares))


class _Node(NamedTuple):
    chosen: tuple[int, ...]
    value: float
    candidates: Indices


class _Search:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.best = _Node((), 0.0, np.arange(len(problem.lengths)))
        self.steps = self.cells = 0

    def children(self, node: _Node) -> Iterator[_Node]:
        """The most promising first, for as long as one of them could beat the best."""
        problem = self._problem
        if not len(candidates := problem.that_fit(node.chosen, node.candidates)):
            return
        gains = problem.gains(node.chosen, candidates).clip(min=0)
        self.steps += 1
        self.cells += len(gains) * len(problem.weights)
        shares = problem.shares(node.chosen, candidates)
        order = np.argsort(-gains / shares, kind="stable")
        candidates, gains, shares = candidates[order], gains[order], shares[order]
        # A caption never adds more later than it does now, so filling the room at these rates
        # bounds what any choice from here on can reach.
        used = np.append(0, shares.cumsum())
        gained = np.append(0, gains.cumsum())
        bounds = np.interp(used[:-1] + 1, used, gained) - gained[:-1] + node.value
        for at, gain in enumerate(gains.tolist()):
            if gain <= 0 or bounds[at] <= self.best.value + _ROUNDING:
                return
            chosen = (*node.chosen, int(candidates[at]))
            yield _Node(chosen, node.value + gain, candidates[at + 1 :])

    def run(self, start: _Node, most_steps: int) -> bool:
        """Whether all that can follow from `start` has been tried or ruled out."""
        path = [self.children(start)]
        while path:
            if (node := next(path[-1], None)) is None:
                path.pop()
                if path and (self.steps > most_steps or self.cells > MOST_CELLS):
                    return False
                continue
            if node.value > self.best.value + _ROUNDING:
                self.best = node
            path.append(self.children(node))
        return True


def _without_needless(problem: Problem, chosen: Sequence[int]) -> list[int]:
    """Later picks can cover all that an earlier one had."""
    kept = list(chosen)
    mentions = problem.mentions[list(chosen)].sum(0)
    for row in sorted(chosen, key=lambda row: -problem.lengths[row]):
        if problem.weights[problem.mentions[row] & (mentions == 1)].sum() <= problem.costs[row]:
            kept.remove(row)
            mentions -= problem.mentions[row]
    return kept


def best_choice(problem: Problem) -> tuple[list[int], bool]:
    """The rows, and whether no other choice can be better."""
    search = _Search(problem)
    everything = np.arange(len(problem.lengths))
    if search.run(search.best, MOST_STEPS):
        return _without_needless(problem, search.best.chosen), True
    # A search that ends early has varied only its last picks. So vary each of them in turn.
    tried: set[int] = set()
    while search.cells < 2 * MOST_CELLS and len(tried) < 50:
        if not (untried := [at for at in search.best.chosen if at not in tried]):
            break
        tried.add(untried[0])
        kept = tuple(at for at in search.best.chosen if at != untried[0])
        others = np.setdiff1d(everything, kept)
        search.run(_Node(kept, problem.value(kept), others), search.steps + 30)
    return _without_needless(problem, search.best.chosen), False


def random_value(problem: Problem, words: int, draws: int, rng: np.random.Generator) -> float:
    """What captions in a random order cover in so many words. The last one counts in part."""
    total = 0.0
    for order in rng.random((draws, len(problem.lengths))).argsort(1):
        used = problem.lengths[order].cumsum()
        last = min(int(used.searchsorted(words)), len(order) - 1)
        length = problem.lengths[order[last]]
        before = problem.mentions[order[:last]].any(0)
        share = min(1, (words - used[last] + length) / length)
        total += problem.weights @ (before + share * (problem.mentions[order[last]] & ~before))
    return float(total / draws)


def _text(caption: Record) -> str:
    """In English where there is a translation, so that words compare between languages."""
    return fields.plain_field(caption, "text_en" if fields.is_translated(caption) else "text")


def _weights(image: Image, rows: list[int], parts: Sequence[Part]) -> Numbers:
    """1 each, or the image's support: an attribute's is its owner's, a relation's the lesser."""
    known = ~np.isnan(image.support[rows])
    support = np.nan_to_num(image.support[rows]).clip(0, 1).max(0, initial=0)
    support = np.where(known.any(0), support, UNKNOWN_SUPPORT if known.any() else 1)
    of = {name: value for (name,), value in zip(image.elements("objects"), support, strict=True)}
    things = (element[::2] for part in parts for element in image.elements(part))
    return np.array([min(of.get(name, 1) for name in names) for names in things], float)


def _filled(problem: Problem, chosen: list[int], texts: list[str]) -> list[int]:
    """Up to the count with captions that add nothing: the least invented, new wordings, short."""
    wanted = problem.count or 1
    seen = {texts[at] for at in chosen}
    left = np.setdiff1d(np.arange(len(texts)), chosen)
    while len(chosen) < wanted and len(left := problem.that_fit(chosen, left)):
        losses = dict(zip(left.tolist(), -problem.gains(chosen, left), strict=True))
        best = min(losses, key=lambda at: (losses[at], texts[at] in seen, problem.lengths[at]))
        chosen, left = [*chosen, best], left[left != best]
        seen.add(texts[best])
    return chosen


@dataclass
class Selector:
    count: int | None
    words: int | None
    balance: str | None
    parts: Sequence[Part]
    seed: int

    def __post_init__(self) -> None:
        self._totals: Counter[str] = Counter()  # of chosen captions, by group
        self._words = 0
        self._covered = 0.0
        self._by_chance = 0.0
        self._is_grounded = False

    def _choice(self, problem: Problem, texts: list[str], groups: list[str]) -> list[int]:
        # Of choices that cover as much, the one whose elements more captions bear out wins.
        agreement = problem.mentions.mean(0) / (2 * len(problem.weights) + 2)
        problem = replace(problem, weights=problem.weights * (1 + agreement))
        if self.balance:
            count = problem.count or max(1, len(best_choice(problem)[0]))
            problem = replace(problem, count=count, quota=_quota(groups, count, self._totals))
        chosen, is_best = best_choice(problem)
        if not is_best:
            log.count("images where the search ended early")
        chosen = _filled(problem, chosen, texts)
        self._totals.update(groups[at] for at in chosen)
        return chosen

    def _select(self, image: Image) -> Iterator[Record]:
        # Whatever the union kept: a text that loops is long, and would be chosen before any other.
        group_of = {at: group for group, members in image.members.items() for at in members}
        rows, texts = [], []
        for at in group_of:
            if fields.is_included(caption := image.captions[at]) and _text(caption).strip():
                rows.append(at)
                texts.append(" ".join(_text(caption).casefold().split()))
        mentions = np.hstack([image.mentions[part][rows] for part in self.parts])
        lengths = np.array([count_words(text) or 1 for text in texts], np.intp)
        weights = _weights(image, rows, self.parts)
        costs = INVENTION_COST * (mentions @ (1 - weights / MIN_SUPPORT).clip(min=0))
        problem = Problem(mentions, weights, costs, lengths, self.count, self.words)
        chosen = self._choice(problem, texts, [group_of[at] for at in rows]) if rows else []
        if not chosen:
            log.count("images without a caption that fits")
            return
        log.count("captions chosen", len(chosen))
        if len(chosen) < (self.count or 0):
            log.count("images with fewer than asked")
        self._compare(problem, chosen, image)
        elements = [(part, element) for part in self.parts for element in image.elements(part)]
        missing = np.ones(len(elements), bool)
        for pick in range(1, len(chosen) + 1):
            gains = (mentions[chosen] & missing) @ problem.weights
            at = chosen.pop(int(gains.argmax()))
            added: dict[str, list[object]] = {part: [] for part in self.parts}
            for column in np.flatnonzero(mentions[at] & missing):
                part, element = elements[column]
                added[part].append(element[0] if part == "objects" else list(element))
            missing &= ~mentions[at]
            yield updated(image.captions[rows[at]], pick=pick, added=added)

    def _compare(self, problem: Problem, chosen: list[int], image: Image) -> None:
        words = int(problem.lengths[chosen].sum())
        rng = np.random.default_rng(int(content_key(self.seed, image.id)[:16], 16))
        self._words += words
        self._covered += problem.covered(chosen)
        self._by_chance += random_value(problem, words, RANDOM_DRAWS, rng)
        self._is_grounded |= bool((problem.weights != 1).any())

    def select(
        self, unions: Iterable[Record], keep_strays: bool, use_cache: bool
    ) -> Iterator[Record]:
        """Each image's chosen captions together, the one that adds most first."""
        with Spool() as spool:
            store = ImageStore(spool, self.balance or "lang", _check_caption)
            store.read(unions, needs_graphs=True)
            log.count("images", len(store.ids))
            images = SoundImages(store, keep_strays, use_cache)
            if images.stray_groups:
                log.warn(about_groups(images.stray_groups))
            signed = {"union": stage} if (stage := store.provenance.stages().get("union")) else {}
            settings = {"n": self.count, "words": self.words, "balance": self.balance}
            signed["select"] = signature(**settings, measure=",".join(self.parts), **images.signed)
            for image in log.progress(images, "select", "images"):
                for record in self._select(image):
                    record["made_by"] = {**fields.made_by_of(record), **signed}
                    yield record
        if self.balance:
            for group, count in sorted(self._totals.items()):
                log.count(f"from {group}", count)
        if self._by_chance:
            what = "supported elements" if self._is_grounded else "elements"
            log.count(
                f"words cover {self._covered:,.0f} {what}, against {self._by_chance:,.0f} for a "
                f"random choice of equal words ({self._covered / self._by_chance - 1:+.1%})",
                self._words,
            )


def _check_caption(caption: Record) -> None:
    _text(caption)
    fields.made_by_of(caption)
