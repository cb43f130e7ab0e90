"""The mean that differences would have if the differences in other quantities were zero."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from capvar_cli.statistics.inference import Array
from capvar_cli.statistics.ratios import Estimate

_TINY = 1e-7


@dataclass(frozen=True)
class Intercept:
    value: float
    shifts: Array  # how far the value moves when each image is left out
    parameters: int


def intercept(differences: Array, covariates: Array) -> Intercept | None:
    """By least squares. None where the covariates cannot be told from a constant."""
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
    shifts = sum((fit.shifts for fit in fits), np.zeros(1)) / len(fits)
    error = round(float(np.sqrt(shifts @ shifts)), 12)
    return Estimate.by_t(value, error, len(shifts) - max(fit.parameters for fit in fits))
