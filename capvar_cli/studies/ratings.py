"""Means, quantiles and agreement, for any table of ratings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from capvar_cli import limits
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.statistics.agreement import CrossedMeans, numbered, ordinal_alpha


class Rating(NamedTuple):
    rater: str
    item: tuple[str, ...]
    group: str
    values: dict[str, float]  # by measure; NaN where there is none


def _spellings(names: Iterable[str]) -> list[list[str]]:
    """The names that differ only in case, each with its most frequent spelling first."""
    counts, alike = Counter(names), dict[str, list[str]]()
    for name in sorted(counts, key=lambda name: (-counts[name], name.isupper(), name)):
        alike.setdefault(name.casefold(), []).append(name)
    return [spellings for spellings in alike.values() if spellings[1:]]


def _shown(alike: Sequence[Sequence[str]]) -> str:
    examples = ("`" + "` and `".join(name[:40] for name in names[:3]) + "`" for names in alike[:3])
    return "; ".join(examples) + "; ..." * bool(alike[3:])


def with_groups_joined(ratings: Sequence[Rating]) -> list[Rating]:
    """Case tells no groups apart. It may tell ids apart, so those get a warning and stay."""
    raters, items = (r.rater for r in ratings), ("/".join(r.item) for r in ratings)
    for what, names in (("raters", raters), ("items", items)):
        if alike := _spellings(names):
            log.warn(f"these {what} differ only in case, and count apart: {_shown(alike)}.")
    if alike := _spellings(rating.group for rating in ratings):
        log.warn(f"these groups differ only in case, and count as one: {_shown(alike)}.")
    usual = {name: names[0] for names in alike for name in names}
    return [rating._replace(group=usual.get(rating.group, rating.group)) for rating in ratings]


def scale_of(bounds: tuple[float, float]) -> str:
    return f"{bounds[0]:g} to {bounds[1]:g}"


def rating_rows(
    ratings: Sequence[Rating],
    analysis: str,
    measures: Sequence[str],
    resamples: int,
    seed: int,
    bounds: tuple[float, float] | None = None,
) -> Iterator[Record]:
    """A row for each group and measure that has any value. `bounds` are the scale's, if known."""
    groups: dict[str, list[Rating]] = {}
    for rating in ratings:
        groups.setdefault(rating.group, []).append(rating)
    if len(groups) > limits.GROUPS:
        raise CapvarError(f"there are over {limits.GROUPS:,} groups, the limit. Check --by.")
    for measure in measures:
        seen = [value for rating in ratings if not np.isnan(value := rating.values[measure])]
        ends = bounds or (min(seen, default=0), max(seen, default=0))
        scale = scale_of(ends) + " seen" * (not bounds)
        for group, members in sorted(groups.items()):
            if not (
                given := [rating for rating in members if not np.isnan(rating.values[measure])]
            ):
                continue
            values = np.array([rating.values[measure] for rating in given])
            raters, items = numbered([r.rater for r in given]), numbered([r.item for r in given])
            means = CrossedMeans(
                values, raters, items, [np.ones(len(given), bool)], resamples, seed
            )
            row = {"analysis": analysis, "measure": measure, "group": group}
            yield (
                row
                | means.mean(0, ends if ends[0] < ends[1] else None).fields("mean")
                | {"scale": scale}
                | {"median": float(np.median(values)), "p25": float(np.percentile(values, 25))}
                | ordinal_alpha(values, items, resamples, seed).fields("alpha", "alpha_")
                | {"ratings": len(given), "raters": len(set(raters)), "items": len(set(items))}
            )
