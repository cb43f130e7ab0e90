"""Intervals and tests with images as the independent units: of means, ratios and intercepts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy  # which loads `special` on first use
from numpy.typing import NDArray

Array = NDArray[Any]
Interval = tuple[float | None, float | None]
Correction = Literal["holm", "bonferroni", "none"]

CONFIDENCE = 0.95
# On fewer, skewed data gives false alarms well over 5%, so no interval or test is made.
FEWEST_IMAGES = 10
TOO_FEW = "Too few images"
# What is counted on fewer images than this, and on a minority, is too rare to resample.
RARE = 30
_TINY = 1e-7
_WEIGHTS_PER_BLOCK, _WEIGHTS_KEPT = 1 << 22, 1 << 24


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


def _weights(count: int, resamples: int, seed: int) -> Iterator[Array]:
    """How often each resample has each row, in blocks of resamples."""
    rng, step = np.random.default_rng(seed), max(1, _WEIGHTS_PER_BLOCK // count)
    for start in range(0, resamples, step):
        picks = (rng.integers(count, size=count) for _ in range(min(step, resamples - start)))
        yield np.array([np.bincount(picked, minlength=count) for picked in picks], np.uint8)


@lru_cache(maxsize=2)
def _kept_weights(count: int, resamples: int, seed: int) -> list[Array]:
    return list(_weights(count, resamples, seed))


def resampled_sums(values: Array, resamples: int, seed: int) -> Array:
    """Column sums for each resample of the rows. One seed gives every column the same rows."""
    weights = _kept_weights if len(values) * resamples <= _WEIGHTS_KEPT else _weights
    blocks = weights(len(values), resamples, seed)
    return np.concatenate([block.astype(float) @ values for block in blocks])


def too_few(images: int) -> str | None:
    """Why so many images get no interval or test, if they get none."""
    if images >= FEWEST_IMAGES:
        return None
    return f"{TOO_FEW}: {images}, where an interval or a test needs {FEWEST_IMAGES}."


def t_margin(error: float, freedom: float, tests: int = 1) -> float:
    """Half of a t interval. With several `tests`, all their intervals hold together."""
    return float(-scipy.special.stdtrit(freedom, (1 - CONFIDENCE) / 2 / tests) * error)


def t_test(value: float, error: float, freedom: float) -> float:
    """Two-sided. Where all images agree exactly, it is the chance that their signs do."""
    if error <= 1e-12 * abs(value):
        return 0.5**freedom if value else 1.0
    return float(2 * scipy.special.stdtr(freedom, -abs(value) / error))


def percentile_interval(estimates: Array, count: int, tests: int = 1) -> Interval:
    """From resamples of `count` images, and never narrower than a t interval on either side.

    The percentiles are expanded (Hesterberg 2015), since plain ones are too narrow on few images.
    """
    estimates = estimates[np.isfinite(estimates)]
    if too_few(count) or not len(estimates):
        return None, None
    expansion = np.sqrt(count / (count - 1))
    tail = scipy.special.ndtr(-t_margin(expansion, count - 1, tests))
    low, high = np.quantile(estimates, [tail, 1 - tail])
    middle = estimates.mean()
    margin = t_margin(expansion * estimates.std(), count - 1, tests)
    # What no resample puts below zero, such as a count, gets no negative bound.
    floor = 0.0 if estimates.min() >= 0 else -np.inf
    return float(max(min(low, middle - margin), floor)), float(max(high, middle + margin))


def divide(top: Array, bottom: Array) -> Array:
    """NaN where the bottom is zero."""
    quotient = np.full(np.broadcast(top, bottom).shape, np.nan)
    np.divide(top, bottom, out=quotient, where=bottom != 0)
    return quotient


def mean_intervals(columns: Array, resamples: int, seed: int, tests: int = 1) -> list[Interval]:
    """An interval for the mean of each column. A row is an image; NaN is a missing value."""
    present = ~np.isnan(columns)
    sums = resampled_sums(np.hstack([np.nan_to_num(columns), present]), resamples, seed)
    means = divide(*np.hsplit(sums, 2))
    return list(map(percentile_interval, means.T, present.sum(0), repeat(tests)))


def present_mean(values: Array) -> float | None:
    present = values[~np.isnan(values)]
    return float(present.mean()) if len(present) else None


def paired_t_test(differences: Array) -> float | None:
    """The two-sided p of a mean difference of zero."""
    count = len(differences)
    if too_few(count):
        return None
    return t_test(differences.mean(), differences.std(ddof=1) / np.sqrt(count), count - 1)


def corrected(values: Sequence[float | None], method: Correction) -> list[float | None]:
    """Missing values stay missing, and do not count as tests."""
    tested = sorted((value, at) for at, value in enumerate(values) if value is not None)
    result, floor = list(values), 0.0
    if method != "none":
        for rank, (value, at) in enumerate(tested):
            tests = len(tested) - rank if method == "holm" else len(tested)
            floor = max(floor, value * tests)
            result[at] = min(1.0, floor)
    return result


def mean_rows(columns: Array, resamples: int, seed: int, tests: int = 1) -> list[dict[str, Any]]:
    """For each column: its `images`, its `mean`, and the interval's `low` and `high`."""
    intervals = mean_intervals(columns, resamples, seed, tests)
    counts = (~np.isnan(columns)).sum(0).tolist()
    return [
        {"images": count, "mean": present_mean(column), "low": low, "high": high}
        for column, count, (low, high) in zip(columns.T, counts, intervals, strict=True)
    ]


def difference_rows(
    columns: Array, name: str, resamples: int, seed: int
) -> list[dict[str, float | None]]:
    """For each column of paired differences: `name`, its interval, and an uncorrected `p`."""
    columns = columns.round(9)  # what is smaller is the rounding of means
    return [
        {name: row["mean"], f"{name}_low": row["low"], f"{name}_high": row["high"]}
        | {"p": paired_t_test(column[~np.isnan(column)])}
        for column, row in zip(columns.T, mean_rows(columns, resamples, seed), strict=True)
    ]


def correct_rows(rows: Sequence[dict[str, Any]], method: Correction) -> None:
    for row, p in zip(rows, corrected([row["p"] for row in rows], method), strict=True):
        row["p"] = p


def _rare_bounds(tops: Array, bottom: float, tests: int) -> tuple[float, float]:
    """The exact Poisson interval for the number of images that have the thing at all."""
    hits, tail = np.count_nonzero(tops), (1 - CONFIDENCE) / 2 / tests
    each = (tops.sum() / hits if hits else 1) / bottom
    low = scipy.special.gammaincinv(hits, tail) if hits else 0
    return float(each * low), float(each * scipy.special.gammaincinv(hits + 1, 1 - tail))


class Ratios:
    """Of totals, such as a share of words. A row is an image, and a column is a ratio.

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
        totals, used = bottoms.sum(0), bottoms.any(1).sum()
        residuals = self._tops[:, pair] - self.values[pair] * bottoms
        influence = residuals / totals
        variance = (np.diff(influence) ** 2).sum() * used / (used - 1)
        # A small group that stands alone may happen to vary little, so it is given at least the
        # variation of both.
        own = (influence**2).sum(0)
        images = np.count_nonzero(bottoms, axis=0)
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


class Intercept(NamedTuple):
    value: float
    shifts: Array  # how far the value moves when each image is left out
    parameters: int


def intercept(differences: Array, covariates: Array) -> Intercept | None:
    """The mean difference if the covariates were zero. None where they are too like a constant."""
    scales = np.abs(covariates).max(0)
    varying = covariates[:, scales > _TINY] / scales[scales > _TINY]
    basis, strengths, _ = np.linalg.svd(varying, full_matrices=False)
    basis = basis[:, strengths > _TINY * strengths.max(initial=0)]
    # What the covariates cannot express of a constant is all that tells the intercept.
    alone = 1 - basis @ basis.sum(0)
    if (size := alone @ alone) < _TINY * len(alone):
        return None
    weights = alone / size
    value = weights @ differences
    residuals = differences - basis @ (differences @ basis) - value * alone
    leverage = (basis**2).sum(1) + weights * alone
    shifts = weights * residuals / np.maximum(1 - leverage, _TINY)
    return Intercept(float(value), shifts, basis.shape[1] + 1)


def mean_intercept(fits: Sequence[Intercept]) -> Estimate:
    """Of fits to the same images, with the jackknife's error (HC3, MacKinnon and White 1985)."""
    value = round(sum(fit.value for fit in fits) / len(fits), 12) + 0
    shifts = np.mean([fit.shifts for fit in fits], axis=0)
    error = round(float(np.sqrt(shifts @ shifts)), 12)
    return Estimate.by_t(value, error, len(shifts) - max(fit.parameters for fit in fits))
