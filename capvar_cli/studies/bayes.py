"""Concadia's model: a zero-one-inflated beta regression, with random intercepts and slopes."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.statistics.agreement import numbered
from capvar_cli.statistics.inference import Array
from capvar_cli.studies.designs import CONDITIONS, QUESTIONS
from capvar_cli.studies.purpose import CONTRASTS, Trial, about_condition

with warnings.catch_warnings(action="ignore"):
    logging.getLogger("pytensor").setLevel(logging.ERROR)
    import arviz
    import pymc

CHAINS, DRAWS = 4, 1000
HIGHEST_R_HAT, FEWEST_EFFECTIVE = 1.01, 400
# For each of CONDITIONS: the intercept, description or caption, original or generated, and both.
_CODING = np.array([[1, k, o, k * o] for o in (0.5, -0.5) for k in (0.5, -0.5)])


def _fit(trials: Sequence[Trial], question: str, seed: int) -> Any:
    """The likelihood falls into three parts: whether at an end, at which, and where between."""
    values = np.array([trial.values[question] for trial in trials])
    conditions = np.array([CONDITIONS.index(trial.condition) for trial in trials])
    is_inner, size = (values > 0) & (values < 1), len(CONDITIONS)
    total, ends, ones = (
        np.bincount(conditions[mask], minlength=size)
        for mask in (values >= 0, ~is_inner, values == 1)
    )
    design = _CODING[conditions[is_inner]]
    with pymc.Model():
        pymc.Binomial("ends", total, pymc.Beta("end_share", 1, 1, shape=size), observed=ends)
        pymc.Binomial("ones", ends, pymc.Beta("one_share", 1, 1, shape=size), observed=ones)
        logit = pymc.math.dot(design, pymc.Normal("fixed", 0, 1.5, shape=size))
        for unit in ("participant", "image"):
            numbers = numbered([getattr(trial, unit) for trial in trials])
            spread = pymc.HalfNormal(f"{unit}_spread", 1, shape=size)
            effects = pymc.Normal(f"{unit}_effects", shape=(numbers.max() + 1, size)) * spread
            logit += (effects[numbers[is_inner]] * design).sum(1)
        precision = pymc.LogNormal("precision", 1.5, 1, shape=size)[conditions[is_inner]]
        pymc.Beta("inner", mu=pymc.math.sigmoid(logit), nu=precision, observed=values[is_inner])
        logging.getLogger("pymc").setLevel(logging.CRITICAL)
        return pymc.sample(
            DRAWS, chains=CHAINS, target_accept=0.9, random_seed=seed, progressbar=False,
            compute_convergence_checks=False,
        )  # fmt: skip


def _interval(draws: Array, name: str) -> Record:
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return {name: float(draws.mean()), "low": low, "high": high}


def bayes_rows(trials: Sequence[Trial], seed: int) -> Iterator[Record]:
    """Means are on the sliders' scale, for a typical participant and image."""
    trials = sorted(trials, key=repr)
    for question in QUESTIONS:
        log.say(f"sampling the model of `{question}`, which takes minutes")
        with warnings.catch_warnings(action="ignore"):
            fit = _fit(trials, question, seed)
        end, one, fixed = (
            fit.posterior[name].values.reshape(-1, len(CONDITIONS))
            for name in ("end_share", "one_share", "fixed")
        )
        means = end * one + (1 - end) * expit(fixed @ _CODING.T)
        for draws, name in zip(means.T, CONDITIONS, strict=True):
            row = {"analysis": "mean", "measure": question, "group": name}
            yield row | _interval(draws, "mean") | about_condition(trials, name)
        for name, (first, second) in CONTRASTS.items():
            draws = means[:, first] - means[:, second]
            row = {"analysis": "contrast", "measure": question, "group": name}
            yield row | _interval(draws, "difference") | {"above_zero": float((draws > 0).mean())}
        r_hat = max(float(variable.max()) for variable in arviz.rhat(fit).data_vars.values())
        effective = min(float(variable.min()) for variable in arviz.ess(fit).data_vars.values())
        divergences = int(fit.sample_stats["diverging"].sum())
        has_converged = r_hat <= HIGHEST_R_HAT and effective >= FEWEST_EFFECTIVE and not divergences
        if not has_converged:
            log.warn(f"the model of `{question}` has not converged. Use the bootstrap's figures.")
        yield {
            **{"analysis": "convergence", "measure": question, "converged": has_converged},
            **{"r_hat": r_hat, "effective_draws": effective, "divergences": divergences},
        }
