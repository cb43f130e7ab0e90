"""Statistics of ratings: their means, and how well raters agree, with each other or a score."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from capvar_cli.statistics import inference
from capvar_cli.statistics.inference import CONFIDENCE, Array, Estimate, divide, too_few

_RESAMPLES_PER_BLOCK = 200
_TAILS = np.array([1 - CONFIDENCE, 1 + CONFIDENCE]) / 2


def numbered(names: Sequence[Hashable]) -> Array:
    """In sorted order, so that the order of the input changes no figure."""
    numbers = {name: at for at, name in enumerate(sorted(set(names), key=repr))}
    return np.array([numbers[name] for name in names])


def ordinal_alpha(values: Array, items: Array, resamples: int, seed: int) -> Estimate:
    """Krippendorff's alpha, with an interval over items. With two values it is the nominal one.

    His ordinal distance is the difference of mid-ranks, so it is the interval alpha of ranks.
    """
    is_paired = np.bincount(items)[items] > 1
    if len(set(values[is_paired].tolist())) < 2:
        return Estimate()
    units = _ranks(items[is_paired])
    ranks = scipy.stats.rankdata(values[is_paired])
    ranks = ranks - ranks.mean()
    count, total, squares = (np.bincount(units, ranks**power) for power in range(3))
    table = np.column_stack([count, total, squares, (count * squares - total**2) / (count - 1)])
    resampled = inference.resampled_sums(table, resamples, seed)
    n, total, squares, within = np.vstack([table.sum(0), resampled]).T
    alphas = 1 - divide((n - 1) * within, n * squares - total**2)
    low, high = inference.percentile_interval(alphas[1:], len(table))
    if low is None or high is None:
        return Estimate(float(alphas[0]))
    # The bootstrap is too sure where a value is rare, and the F interval where items differ.
    ends = [low, high, *_anova_interval(*table.T[:3])]
    return Estimate(float(alphas[0]), min(ends), max(ends))


def _anova_interval(count: Array, total: Array, squares: Array) -> list[float]:
    """Of the one-way intraclass correlation, from each item's sums of centred values."""
    items, ratings, explained = len(count), count.sum(), (total**2 / count).sum()
    within = (squares.sum() - explained) / (ratings - items)
    between = explained / (items - 1) / special.fdtri(items - 1, ratings - items, _TAILS)
    size = (ratings - (count**2).sum() / ratings) / (items - 1)
    return list(map(float, (between - within) / (between + (size - 1) * within)))


class CrossedMeans:
    """Means of subsets, resampling raters and items apart (Owen's pigeonhole bootstrap)."""

    def __init__(
        self,
        values: Array,
        raters: Array,
        items: Array,
        subsets: Sequence[Array],
        resamples: int,
        seed: int,
    ) -> None:
        shape = raters.max() + 1, items.max() + 1
        self._raters = [len(set(raters[subset])) for subset in subsets]
        self._items = [len(set(items[subset])) for subset in subsets]
        self._means = [float(values[subset].mean()) if subset.any() else None for subset in subsets]
        tables = [
            scipy.sparse.csr_array((weights[subset], (raters[subset], items[subset])), shape)
            for subset in subsets
            for weights in (values, np.ones(len(values)))
        ]
        rng, blocks = np.random.default_rng(seed), []
        for start in range(0, resamples, _RESAMPLES_PER_BLOCK):
            size = min(_RESAMPLES_PER_BLOCK, resamples - start)
            of_raters, of_items = (rng.multinomial(n, np.full(n, 1 / n), size).T for n in shape)
            blocks.append(np.array([(of_raters * (table @ of_items)).sum(0) for table in tables]))
        sums = np.hstack(blocks)
        self._resampled = divide(sums[::2], sums[1::2])

    def _error(self, resampled: Array, *subsets: int) -> tuple[float, int] | None:
        """The standard error and its degrees of freedom, which the scarcer kind of unit sets."""
        raters, items = (min(of[at] for at in subsets) for of in (self._raters, self._items))
        if raters < 2 or too_few(items) or np.isfinite(resampled).sum() < 2:
            return None
        freedom = min(raters, items) - 1
        return round(float(np.nanstd(resampled) * np.sqrt(1 + 1 / freedom)), 12), freedom

    def mean(self, at: int, bounds: tuple[float, float] | None = None) -> Estimate:
        """Within `bounds` the interval is Korn and Graubard's, which holds near the ends too."""
        mean, found = self._means[at], self._error(self._resampled[at], at)
        if mean is None or not found or not (bounds or found[0]):
            return Estimate(mean)
        error, t = found[0], special.stdtrit(found[1], _TAILS)
        if not bounds:
            return Estimate(mean, *(mean + t * error).tolist())
        lowest, width = bounds[0], bounds[1] - bounds[0]
        share = (mean - lowest) / width
        size = share * (1 - share) * (width / error) ** 2 if error else self._items[at]
        size *= (special.ndtri(_TAILS[0]) / t[0]) ** 2
        hits, misses = share * size, (1 - share) * size
        low = special.betaincinv(hits, misses + 1, _TAILS[0]) if hits else 0
        high = special.betaincinv(hits + 1, misses, _TAILS[1]) if misses else 1
        return Estimate(mean, float(lowest + width * low), float(lowest + width * high))

    def difference(self, first: int, second: int) -> Estimate:
        """p is a t-test with the bootstrap's standard error."""
        mean, other = self._means[first], self._means[second]
        if mean is None or other is None:
            return Estimate()
        found = self._error(self._resampled[first] - self._resampled[second], first, second)
        if not found:
            return Estimate(mean - other)
        difference, (error, freedom) = mean - other, found
        p = 2 * special.stdtr(freedom, -round(abs(difference), 12) / max(error, 1e-12))
        low, high = (difference + special.stdtrit(freedom, _TAILS) * error).tolist()
        return Estimate(difference, low, high, float(p))


def _ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def concordance(x: Array, y: Array, groups: Array) -> Array:
    """For each item: the others of its group that x and y order alike, less those they don't.

    Two values of y first differ in one bit, so each bit takes one sort: n log² n in all.
    """
    x, y = sorted((_ranks(x), _ranks(y)), key=np.max, reverse=True)
    total = np.zeros(len(x))
    width = int(x.max()) + 1
    for bit in range(int(y.max()).bit_length()):
        starts = _ranks(groups * width + (y >> bit + 1)) * width
        keys = starts + x
        is_high = (y >> bit & 1).astype(bool)
        for own, sign in ((is_high, 1), (~is_high, -1)):
            place = np.sort(keys[~own]).searchsorted
            below = place(keys[own]) - place(starts[own])
            above = place(starts[own] + width) - place(keys[own], "right")
            total[own] += sign * (below - above)
    return total


def _unequal(values: Array, groups: Array) -> Array:
    """For each item: the others of its group that have another value."""
    ties = _ranks(groups * len(values) + _ranks(values))
    return np.asarray(np.bincount(groups)[groups] - np.bincount(ties)[ties], float)


def _error(without: Array) -> float:
    return float(np.sqrt((len(without) - 1) * without.var()))


class Jackknife(NamedTuple):
    """A statistic, and its value without each image in turn."""

    value: float
    without: Array

    @staticmethod
    def of(values: Array) -> "Jackknife":
        return Jackknife(float(values[0]), values[1:])

    def estimate(self, lowest: float = -1) -> Estimate:
        """The interval is made on Fisher's scale, which keeps it between `lowest` and 1."""
        value, images = self.value, len(self.without)
        if too_few(images) or np.isnan(self.without).any():
            return Estimate.bare(value)
        middle, half = (1 + lowest) / 2, (1 - lowest) / 2
        scaled = (np.append(value, self.without) - middle) / half
        if np.abs(scaled).max() > 1 - 1e-9 or _error(self.without) < 1e-9:
            # All images agree, or all but one. So large a share of others could still differ.
            margin = (1 - lowest) * float(special.betaincinv(2, images - 1, CONFIDENCE))
            return Estimate(value, max(lowest, value - margin), min(1.0, value + margin))
        fisher = np.arctanh(scaled)
        error = max(_error(fisher[1:]), _error(scaled[1:]) / (1 - scaled[0] ** 2))
        margin = inference.t_margin(error, images - 2)
        bounds = np.tanh(fisher[0] + [-margin, margin])
        return Estimate(value, *(middle + half * bounds).tolist())

    def minus(self, other: "Jackknife") -> Estimate:
        """A paired t-test."""
        value = round(self.value - other.value, 12)
        gaps = (self.without - other.without).round(12)
        if too_few(len(gaps)) or np.isnan(gaps).any():
            return Estimate.bare(value)
        return Estimate.by_t(value, _error(gaps), len(gaps) - 1)


def _sums(values: Array, images: Array) -> Array:
    """Of all, and then without each image."""
    by_image = np.bincount(images, values)
    return np.append(by_image.sum(), by_image.sum() - by_image)


def _pair_sums(partners: Callable[[Array], Array], images: Array) -> Array:
    """The same for a sum over pairs. `partners` gives each item's sum within its group."""
    overall = np.bincount(images, partners(np.zeros_like(images)))
    within = np.bincount(images, partners(images))
    return np.append(overall.sum() / 2, overall.sum() / 2 - overall + within / 2)


def kendall(scores: Array, ratings: Array, images: Array) -> tuple[Jackknife, Jackknife]:
    """τb and Stuart's τc. `images` are numbered from 0 without gaps."""
    agreeing = _pair_sums(lambda groups: concordance(scores, ratings, groups), images)
    untied_scores = _pair_sums(lambda groups: _unequal(scores, groups), images)
    untied_ratings = _pair_sums(lambda groups: _unequal(ratings, groups), images)
    levels = min(len(np.unique(scores)), len(np.unique(ratings)))
    squares = _sums(np.ones(len(images)), images) ** 2
    return (
        Jackknife.of(divide(agreeing, np.sqrt(untied_scores * untied_ratings))),
        Jackknife.of(divide(2 * levels * agreeing, squares * (levels - 1))),
    )


def pearson(scores: Array, ratings: Array, images: Array) -> Jackknife:
    x, y = ((values - np.median(values)) / (np.ptp(values) or 1) for values in (scores, ratings))
    count = _sums(np.ones_like(x), images)

    def comoment(a: Array, b: Array) -> Array:
        return np.asarray(count * _sums(a * b, images) - _sums(a, images) * _sums(b, images))

    spread = comoment(x, x).round(9) * comoment(y, y).round(9)
    correlations = divide(comoment(x, y), np.sqrt(spread.clip(0)))
    return Jackknife.of(correlations.clip(-1, 1))


def pair_accuracy(scores: Array, ratings: Array, pairs: Array, images: Array) -> Jackknife:
    """Of two texts of a pair whose ratings differ, how often the scores agree. A tie is half."""
    counts = _unequal(ratings, pairs)
    if not (is_used := counts > 0).any():
        return Jackknife(np.nan, np.zeros(0))
    used = _ranks(images[is_used])
    agreeing = _sums(concordance(scores, ratings, pairs)[is_used], used)
    return Jackknife.of((1 + divide(agreeing, _sums(counts[is_used], used))) / 2)
