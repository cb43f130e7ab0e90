"""Bootstrap intervals over images, paired tests, and corrections for many tests."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import scipy  # which loads `special` on first use
from numpy.typing import NDArray

Array = NDArray[Any]
Correction = Literal["holm", "bonferroni", "none"]

CONFIDENCE = 0.95
# On fewer, skewed data gives false alarms well over 5%, so no interval or test is made.
FEWEST_IMAGES = 10
TOO_FEW = "Too few images"
_WEIGHTS_PER_BLOCK, _WEIGHTS_KEPT = 1 << 22, 1 << 24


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


def percentile_interval(
    estimates: Array, count: int, tests: int = 1
) -> tuple[float | None, float | None]:
    """From resamples of `count` images, and never narrower than a t interval on either side.

    The percentiles are expanded (Hesterberg 2015), since plain ones are too narrow on few images.
    """
    estimates = estimates[np.isfinite(estimates)]
    if too_few(count) or not len(estimates):
        return None, None
    expansion = np.sqrt(count / (count - 1))
    tail = scipy.special.ndtr(-t_margin(expansion, count - 1, tests))
    low, high = np.quantile(estimates, [tail, 1 - tail])
    middle, margin = estimates.mean(), t_margin(expansion * estimates.std(), count - 1, tests)
    # What no resample puts below zero, such as a count, gets no negative bound.
    floor = 0.0 if estimates.min() >= 0 else -np.inf
    return float(max(min(low, middle - margin), floor)), float(max(high, middle + margin))


def divide(top: Array, bottom: Array) -> Array:
    """NaN where the bottom is zero."""
    quotient = np.full(np.broadcast(top, bottom).shape, np.nan)
    np.divide(top, bottom, out=quotient, where=bottom != 0)
    return quotient


def mean_intervals(
    columns: Array, resamples: int, seed: int, tests: int = 1
) -> list[tuple[float | None, float | None]]:
    """An interval for the mean of each column. A row is an image; NaN is a missing value."""
    present = ~np.isnan(columns)
    sums = resampled_sums(np.hstack([np.nan_to_num(columns), present]), resamples, seed)
    means = divide(*np.hsplit(sums, 2))
    return [
        percentile_interval(resampled, n, tests)
        for resampled, n in zip(means.T, present.sum(0), strict=True)
    ]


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
    return [
        {
            "images": int((~np.isnan(column)).sum()),
            "mean": present_mean(column),
            "low": low,
            "high": high,
        }
        for column, (low, high) in zip(columns.T, intervals, strict=True)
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
