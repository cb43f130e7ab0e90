"""The results of a study: of any table of ratings, and of Concadia's design with its model."""

import logging
import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from capvar_cli import limits
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log
from capvar_cli.records.fields import identifier, missing_field
from capvar_cli.records.record import Record, where
from capvar_cli.statistics.agreement import CrossedMeans, numbered, ordinal_alpha
from capvar_cli.statistics.inference import FEWEST_IMAGES, Array, Estimate, correct_rows
from capvar_cli.studies.designs import CHECK, CONDITIONS, QUESTIONS, SURVEY

_NO_VALUE = ("", "na", "n/a", "nan", "null", "none", "-", ".")
_YES = ("true", "yes", "y", "1", "1.0", "wahr", "ja", "vrai", "oui")
_NO = ("false", "no", "n", "0", "0.0", "falsch", "nein", "faux", "non")
MOST_TICKED = 0.8
SLIDER = (0, 1)
# Each is the first of CONDITIONS minus the second.
CONTRASTS = {
    "description - caption (original)": (0, 1),
    "description - caption (generated)": (2, 3),
    "original - generated (description)": (0, 2),
    "original - generated (caption)": (1, 3),
}
CHAINS, DRAWS = 4, 1000
HIGHEST_R_HAT, FEWEST_EFFECTIVE = 1.01, 400
# For each of CONDITIONS: the intercept, description or caption, original or generated, and both.
_CODING = np.array([[1, k, o, k * o] for o in (0.5, -0.5) for k in (0.5, -0.5)])


def _value(row: Record, name: str) -> str | None:
    if name not in row:
        raise CapvarError(f"{where(row)}: {missing_field(row, name, 'Name it with --map.')}")
    text = str(row[name]).strip()
    return None if text.lower() in _NO_VALUE else text


def label(row: Record, name: str) -> str:
    """Spreadsheets change spaces and accents, which must not make one item into two."""
    _value(row, name)
    return " ".join(unicodedata.normalize("NFC", identifier(row, name)).split())


def number(row: Record, name: str, low: float = -1e100, high: float = 1e100) -> float:
    """NaN where there is none. A decimal comma is read as a point, unless it could group digits."""
    if (text := _value(row, name)) is None:
        return math.nan
    try:
        value = float(text if re.fullmatch(r"[1-9]\d*,\d{3}", text) else text.replace(",", "."))
    except ValueError:
        raise BadRecordError(f"`{name}` is {text[:40]!r}. Make it a number, or empty.") from None
    if not low <= value <= high:
        raise BadRecordError(f"`{name}` is {text}, not from {low:g} to {high:g}. Rescale it.")
    return value


def _truth(row: Record, name: str) -> bool | None:
    if name not in row or (text := _value(row, name)) is None:
        return None
    if text.lower() not in _YES + _NO:
        raise BadRecordError(f"`{name}` is {text[:40]!r}. Make it yes or no.")
    return text.lower() in _YES


class Rating(NamedTuple):
    rater: str
    item: tuple[str, ...]
    group: str  # in `purpose`, the condition
    values: dict[str, float]  # by measure; NaN where there is none
    # Only in `purpose`:
    image: str = ""
    is_ticked: bool = False
    denied: Sequence[str] = ()  # what the participant said no to


def _grouped(ratings: Iterable[Rating], field: str) -> dict[Any, list[Rating]]:
    groups: dict[Any, list[Rating]] = {}
    for rating in ratings:
        groups.setdefault(getattr(rating, field), []).append(rating)
    return groups


def _mean_row(own: Sequence[Rating], measure: str, group: str, figures: Record) -> Record:
    row = {"analysis": "mean", "measure": measure, "group": group, **figures, "ratings": len(own)}
    return row | {"raters": len(_grouped(own, "rater")), "items": len(_grouped(own, "item"))}


def _spellings(names: Iterable[str], what: str, outcome: str) -> list[list[str]]:
    """Warns of the names that differ only in case. Each has its most frequent spelling first."""
    counts, folded = Counter(names), dict[str, list[str]]()
    for name in sorted(counts, key=lambda name: (-counts[name], name.isupper(), name)):
        folded.setdefault(name.casefold(), []).append(name)
    if alike := [spellings for spellings in folded.values() if spellings[1:]]:
        shown = [" and ".join(f"`{name[:40]}`" for name in own[:3]) for own in alike[:3]]
        log.warn(f"some {what} differ only in case, and count {outcome}: {'; '.join(shown)}.")
    return alike


def with_groups_joined(ratings: Sequence[Rating]) -> list[Rating]:
    """Case tells no groups apart. It may tell ids apart, so those get a warning and stay."""
    _spellings((rating.rater for rating in ratings), "raters", "apart")
    _spellings(("/".join(rating.item) for rating in ratings), "items", "apart")
    alike = _spellings((rating.group for rating in ratings), "groups", "as one")
    usual = {name: names[0] for names in alike for name in names}
    return [rating._replace(group=usual.get(rating.group, rating.group)) for rating in ratings]


def rating_rows(
    ratings: Sequence[Rating],
    measure: str,
    bounds: tuple[int, int] | None,
    resamples: int,
    seed: int,
) -> Iterator[Record]:
    """A row for each group that has any value. `bounds` are the scale's, if known."""
    rated = [rating for rating in ratings if not math.isnan(rating.values[measure])]
    if len(groups := _grouped(rated, "group")) > limits.GROUPS:
        raise CapvarError(f"there are over {limits.GROUPS:,} groups, the limit. Check --by.")
    seen = [rating.values[measure] for rating in rated]
    low, high = bounds or (min(seen, default=0), max(seen, default=0))
    scale = f"{low:g} to {high:g}" if bounds else f"{low:g} to {high:g} seen"
    for group, given in sorted(groups.items()):
        values = np.array([rating.values[measure] for rating in given])
        raters, items = numbered([r.rater for r in given]), numbered([r.item for r in given])
        means = CrossedMeans(values, raters, items, [np.isfinite(values)], resamples, seed)
        row: Record = means.mean(0, (low, high) if low < high else None).fields("mean")
        row.update(scale=scale, median=float(np.median(values)))
        row["p25"] = float(np.percentile(values, 25))
        row |= ordinal_alpha(values, items, resamples, seed).fields("alpha", "alpha_")
        yield _mean_row(given, measure, group, row)


def read_trial(row: Record) -> Rating:
    condition = re.sub(r"[\W_]+", "-", label(row, "condition").lower())
    if condition not in (*CONDITIONS, CHECK):
        raise BadRecordError(f"`condition` is {condition!r}. Use {CHECK}, {', '.join(CONDITIONS)}.")
    image, is_ticked = label(row, "image"), bool(_truth(row, "unrelated"))
    values = {name: number(row, name, *SLIDER) for name in QUESTIONS}
    if condition != CHECK and not is_ticked and any(map(math.isnan, values.values())):
        raise BadRecordError("a slider has no value, and `unrelated` is not ticked. Mend the row.")
    denied = [name for name in ("finished", *SURVEY) if _truth(row, name) is False]
    item = image, condition, str(row.get("text"))
    return Rating(label(row, "participant"), item, condition, values, image, is_ticked, denied)


def _mostly_ticked(trials: Sequence[Rating]) -> bool:
    ticks = [trial.is_ticked for trial in trials if trial.group != CHECK]
    return bool(ticks) and round(fmean(ticks), 9) > MOST_TICKED


_EXCLUDED: dict[str, Callable[[Sequence[Rating]], bool]] = {
    "did not finish": lambda own: any("finished" in t.denied for t in own),
    "not a native speaker": lambda own: any("native_speaker" in t.denied for t in own),
    "says that they did it wrong": lambda own: any("did_correctly" in t.denied for t in own),
    "failed an attention check": lambda own: any(t.group == CHECK and not t.is_ticked for t in own),
    "ticked the box on over 80% of trials": _mostly_ticked,
}


def exclude(trials: Sequence[Rating]) -> tuple[list[Rating], list[Record]]:
    """The trials that remain, and a row for each step. A participant counts at the first one."""
    rows: list[Record] = []

    def count(reason: str, unit: str, before: int, after: int, who: Iterable[str]) -> None:
        row = {"analysis": "exclusion", "reason": reason, "unit": unit}
        rows.append({**row, "excluded": before - after, "left": after, "who": sorted(who)})

    people = list(_grouped(trials, "rater").values())
    for reason, applies in _EXCLUDED.items():
        gone = [person[0].rater for person in people if applies(person)]
        people = [person for person in people if not applies(person)]
        count(reason, "participants", len(people) + len(gone), len(people), gone)
    real = [trial for person in people for trial in person if trial.group != CHECK]
    count("the box is ticked", "trials", len(real), sum(not trial.is_ticked for trial in real), ())
    items = _grouped(real, "item").values()
    kept = [item for item in items if not _mostly_ticked(item)]
    gone = [f"{item[0].image} ({item[0].group})" for item in items if _mostly_ticked(item)]
    count("over 80% ticked the box", "items", len(items), len(kept), gone)
    return [trial for item in kept for trial in item if not trial.is_ticked], rows


def _contrast_row(question: str, name: str, gap: Estimate) -> Record:
    return {"analysis": "contrast", "measure": question, "group": name, **gap.fields("difference")}


def _condition_row(trials: Sequence[Rating], question: str, name: str, mean: Estimate) -> Record:
    own = [trial for trial in trials if trial.group == name]
    return _mean_row(own, question, name, {**mean.fields("mean"), "scale": "0 to 1"})


def bootstrap_rows(trials: Sequence[Rating], resamples: int, seed: int) -> Iterator[Record]:
    people, images = numbered([t.rater for t in trials]), numbered([t.image for t in trials])
    subsets = [np.array([trial.group == name for trial in trials]) for name in CONDITIONS]
    for question in QUESTIONS:
        values = np.array([trial.values[question] for trial in trials])
        means = CrossedMeans(values, people, images, subsets, resamples, seed)
        for at, name in enumerate(CONDITIONS):
            yield _condition_row(trials, question, name, means.mean(at, SLIDER))
        gaps = {name: means.difference(*pair) for name, pair in CONTRASTS.items()}
        rows = [_contrast_row(question, name, gap) | {"p": gap.p} for name, gap in gaps.items()]
        correct_rows(rows, "holm")
        yield from rows


def _fit(trials: Sequence[Rating], question: str, seed: int) -> Any:
    """A zero-one-inflated beta regression: whether at an end, at which, and where between.

    Raters and images have independent random intercepts and slopes.
    """
    logging.getLogger("pytensor").setLevel(logging.ERROR)
    import pymc

    values = np.array([trial.values[question] for trial in trials])
    conditions = np.array([CONDITIONS.index(trial.group) for trial in trials])
    is_inner, size = (values > 0) & (values < 1), len(CONDITIONS)
    masks = values >= 0, ~is_inner, values == 1
    total, ends, ones = (np.bincount(conditions[mask], minlength=size) for mask in masks)
    design = _CODING[conditions[is_inner]]
    with pymc.Model():
        pymc.Binomial("ends", total, pymc.Beta("end_share", 1, 1, shape=size), observed=ends)
        pymc.Binomial("ones", ends, pymc.Beta("one_share", 1, 1, shape=size), observed=ones)
        logit = pymc.math.dot(design, pymc.Normal("fixed", 0, 1.5, shape=size))
        for unit in ("rater", "image"):
            numbers = numbered([getattr(trial, unit) for trial in trials])
            spread = pymc.HalfNormal(f"{unit}_spread", 1, shape=size)
            effects = pymc.Normal(f"{unit}_effects", shape=(numbers.max() + 1, size)) * spread
            logit += (effects[numbers[is_inner]] * design).sum(1)
        precision = pymc.LogNormal("precision", 1.5, 1, shape=size)[conditions[is_inner]]
        pymc.Beta("inner", mu=pymc.math.sigmoid(logit), nu=precision, observed=values[is_inner])
        logging.getLogger("pymc").setLevel(logging.CRITICAL)
        silent = {"progressbar": False, "compute_convergence_checks": False}
        return pymc.sample(DRAWS, chains=CHAINS, target_accept=0.9, random_seed=seed, **silent)


def _credible(draws: Array) -> Estimate:
    return Estimate(float(draws.mean()), *np.quantile(draws, [0.025, 0.975]).tolist())


def bayes_rows(trials: Sequence[Rating], seed: int) -> Iterator[Record]:
    """Means are on the sliders' scale, for a typical participant and image."""
    fewest = min(len(_grouped(trials, unit)) for unit in ("rater", "image"))
    if fewest < FEWEST_IMAGES or len(_grouped(trials, "group")) < len(CONDITIONS):
        raise CapvarError(
            f"the model needs all four conditions, and {FEWEST_IMAGES} participants and images "
            "after the exclusions, or its priors would decide. Leave out --bayes."
        )
    trials = sorted(trials, key=repr)
    for question in QUESTIONS:
        log.say(f"sampling the model of `{question}`, which takes minutes")
        with warnings.catch_warnings(action="ignore"):
            fit = _fit(trials, question, seed)
            import arviz
        shape, names = (-1, len(CONDITIONS)), ("end_share", "one_share", "fixed")
        end, one, fixed = (fit.posterior[name].values.reshape(shape) for name in names)
        means = end * one + (1 - end) * expit(fixed @ _CODING.T)
        for draws, name in zip(means.T, CONDITIONS, strict=True):
            yield _condition_row(trials, question, name, _credible(draws))
        for name, (first, second) in CONTRASTS.items():
            draws = means[:, first] - means[:, second]
            row = _contrast_row(question, name, _credible(draws))
            yield row | {"above_zero": float((draws > 0).mean())}
        r_hat = max(float(variable.max()) for variable in arviz.rhat(fit).data_vars.values())
        effective = min(float(variable.min()) for variable in arviz.ess(fit).data_vars.values())
        divergences = int(fit.sample_stats["diverging"].sum())
        has_converged = r_hat <= HIGHEST_R_HAT and effective >= FEWEST_EFFECTIVE and not divergences
        row = {"analysis": "convergence", "measure": question, "converged": has_converged}
        yield row | {"r_hat": r_hat, "effective_draws": effective, "divergences": divergences}
