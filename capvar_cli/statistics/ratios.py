"""Ratios of totals, such as a share of words, with images as the independent units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from capvar_cli.statistics.inference import (
    CONFIDENCE,
    Array,
    divide,
    percentile_interval,
    resampled_sums,
    t_margin,
    t_test,
    too_few,
)

# What is counted on fewer images than this, and on a minority, is too rare to resample.
RARE = 30


@dataclass(frozen=True)
class Estimate:
    value: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None

    @staticmethod
    def bare(value: float) -> "Estimate":
        """Without an interval. NaN is no value."""
        return Estimate(None if np.isnan(value) else value)

    @staticmethod
    def by_t(value: float, error: float, freedom: int) -> "Estimate":
        margin = t_margin(error, freedom)
        return Estimate(value, value - margin, value + margin, t_test(value, error, freedom))

    def times(self, factor: float) -> "Estimate":
        value, low, high = (
            None if x is None else x * factor for x in (self.value, self.low, self.high)
        )
        return Estimate(value, low, high, self.p)

    def fields(self, name: str, prefix: str = "") -> dict[str, float | None]:
        return {name: self.value, f"{prefix}low": self.low, f"{prefix}high": self.high}


def _rare_bounds(tops: Array, bottom: float, tests: int) -> tuple[float, float]:
    """The exact Poisson interval for the number of images that have the thing at all."""
    hits, tail = np.count_nonzero(tops), (1 - CONFIDENCE) / 2 / tests
    each = (tops.sum() / hits if hits else 1) / bottom
    low = special.gammaincinv(hits, tail) if hits else 0
    return float(each * low), float(each * special.gammaincinv(hits + 1, 1 - tail))


class Ratios:
    """`tops` and `bottoms` have a row for each image and a column for each ratio.

    Where the ratios were picked from many `tests`, the intervals hold for all of those together.
    """

    def __init__(
        self, tops: Array, bottoms: Array, resamples: int, seed: int, tests: int = 1
    ) -> None:
        self._tops, self._bottoms, self._tests = tops, bottoms, tests
        self.values = divide(tops.sum(0), bottoms.sum(0))
        self._bootstrap = resamples, seed

    @cached_property
    def resampled(self) -> Array:
        sums = resampled_sums(np.hstack([self._tops, self._bottoms]), *self._bootstrap)
        return divide(*np.hsplit(sums, 2))

    def estimate(self, column: int) -> Estimate:
        tops, bottoms = self._tops[:, column], self._bottoms[:, column]
        value, images = float(self.values[column]), int(np.count_nonzero(bottoms))
        low, high = percentile_interval(self.resampled[:, column], images, self._tests)
        if low is None or high is None:
            return Estimate.bare(value)
        is_amount, rare = (tops >= 0).all(), min(RARE, images / 2)
        if is_amount and np.count_nonzero(tops) < rare:
            least, most = _rare_bounds(tops, bottoms.sum(), self._tests)
            low, high = min(low, least), max(high, most)
        if not is_amount or (tops > bottoms).any():
            return Estimate(value, low, high)
        if np.count_nonzero(bottoms - tops) < rare:  # a share's rest can be rare as well
            least, most = _rare_bounds(bottoms - tops, bottoms.sum(), self._tests)
            low, high = min(low, 1 - most), max(high, 1 - least)
        return Estimate(value, max(low, 0.0), min(high, 1.0))

    def _error(self, pair: list[int]) -> float:
        """Of a difference, from each image's influence on it (the delta method)."""
        bottoms = self._bottoms[:, pair]
        residuals, totals = self._tops[:, pair] - self.values[pair] * bottoms, bottoms.sum(0)
        influence, used = residuals / totals, bottoms.any(1).sum()
        variance = ((influence[:, 0] - influence[:, 1]) ** 2).sum() * used / (used - 1)
        # A small group that stands alone may happen to vary little, so it is given at least the
        # variation of both.
        own, images = (influence**2).sum(0), np.count_nonzero(bottoms, axis=0)
        pooled = (residuals**2).sum() / totals.sum() / totals
        shortfall = (np.maximum(own * images / (images - 1), pooled) - own).sum()
        return float(np.sqrt(variance + shortfall * (1 - bottoms.all(1).sum() / used)))

    def difference(self, first: int, second: int) -> Estimate:
        """A t-test with the smaller group's degrees of freedom, paired where images have both."""
        pair = [first, second]
        value = float(np.round(self.values[first] - self.values[second], 12))
        fewest = int(np.count_nonzero(self._bottoms[:, pair], axis=0).min())
        if too_few(fewest):
            return Estimate.bare(value)
        error = round(self._error(pair), 14)
        margin = t_margin(error, fewest - 1, self._tests)
        bounds = [value - margin, value + margin]
        if self._tests == 1:  # resamples do not reach as far into the tails as many tests need
            resampled = self.resampled[:, first] - self.resampled[:, second]
            bounds += [end for end in percentile_interval(resampled, fewest) if end is not None]
        return Estimate(value, min(bounds), max(bounds), t_test(value, error, fewest - 1))
