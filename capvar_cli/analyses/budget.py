"""`plan --budget`: which captions to collect, chosen on half of the images, judged on the rest."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

import numpy as np

from capvar_cli import limits
from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.analyses.shared.rows import Gain, Interval
from capvar_cli.analyses.shared.union_sizes import UnionSizes, complete_images
from capvar_cli.analyses.shared.unions import ContentSettings, signed
from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.graphs.graph import Part
from capvar_cli.graphs.store import ImageStore, read_unions
from capvar_cli.measures.draws import GroupSet, set_name
from capvar_cli.records import log
from capvar_cli.records.fields import english_text
from capvar_cli.records.record import Record, where
from capvar_cli.render.cells import INTERVALS, estimate, formatted, page
from capvar_cli.render.sections import Section, figure, point
from capvar_cli.render.tables import cell, paragraph
from capvar_cli.statistics.inference import Array, difference_rows, mean_rows, present_mean

# With more affordable sets than this, a greedy choice and random ones are tried.
MOST_TRIED = 3000
RANDOM_SETS = 200
FEWEST_IMAGES = 4


class BudgetRow(Interval, Gain):
    measure: str
    set: str
    collect: dict[str, int]
    budget: float
    cost: float
    chosen_on: int
    images: int
    mean: float | None
    typical_gain: float | None


@dataclass(frozen=True)
class Budget:
    """For one image. A caption costs its group's price, plus `word_cost` for each word."""

    amount: float
    prices: Mapping[str, float] = field(default_factory=dict)
    word_cost: float = 0

    def __post_init__(self) -> None:
        if not all(0 < value < math.inf for value in (self.amount, *self.prices.values())):
            raise UsageError("--budget and each --cost take a number above zero.")


def _costs(store: ImageStore, groups: Sequence[str], budget: Budget) -> dict[str, float]:
    prices = {store.resolve(name, "--cost"): price for name, price in budget.prices.items()}
    lengths: dict[str, list[int]] = {group: [] for group in groups}
    for image in store if budget.word_cost else ():
        for group in groups:
            for caption in (image.captions[index] for index in image.members.get(group, ())):
                try:
                    lengths[group].append(len(english_text(caption).split()))
                except BadRecordError as error:
                    raise CapvarError(f"{where(caption)}: {error}") from None
    usual = 0 if budget.word_cost else 1
    return {
        group: prices.get(group, usual) + budget.word_cost * sum(counts) / max(len(counts), 1)
        for group, counts in lengths.items()
    }


class _Shop:
    """The sets that the budget buys, as far as most images have the captions to judge them."""

    def __init__(self, sizes: UnionSizes, costs: dict[str, float], amount: float) -> None:
        self._costs, self._amount = costs, amount * (1 + 1e-9)
        self.stock = {
            group: int(min(sizes.usual_count(group), self._amount / max(cost, 1e-9)))
            for group, cost in costs.items()
        }
        while sizes.fills(self.everything()).mean() < 0.5:
            scarcest = min(costs, key=lambda group: sizes.fills((group,) * self.stock[group]).sum())
            self.stock[scarcest] -= 1

    def everything(self) -> GroupSet:
        return tuple(group for group, count in self.stock.items() for _ in range(count))

    def cost(self, groups: GroupSet) -> float:
        return sum(self._costs[group] for group in groups)

    def is_spent(self, groups: GroupSet) -> bool:
        return self.cost(groups) + min(map(self._costs.__getitem__, groups)) > self._amount

    def extensions(self, groups: GroupSet) -> list[str]:
        left = self._amount - self.cost(groups) if len(groups) < limits.CAPTIONS_PER_SET else -1
        return [g for g, n in self.stock.items() if groups.count(g) < n and self._costs[g] <= left]

    def all_sets(self, start: GroupSet = ()) -> Iterator[GroupSet]:
        for group in self.extensions(start):
            if not start or group >= start[-1]:
                yield (*start, group)
                yield from self.all_sets((*start, group))

    def at_cost(self, order: Sequence[str], cost: float) -> list[tuple[GroupSet, float]]:
        """Two sets that start `order`, with the shares of images that make their mean cost `cost`.

        Empty where all of `order` costs less.
        """
        for count in range(1, len(order) + 1):
            fewer, more = (tuple(sorted(order[:end])) for end in (count - 1, count))
            if (excess := self.cost(more) - cost) > -1e-9 * cost:
                share = round(excess / (self.cost(more) - self.cost(fewer)), 9)
                return [(more, 1 - share), *[(fewer, share)] * bool(fewer and share > 0)]
        return []

    def filled(self, choose: Callable[[GroupSet, list[str]], str]) -> GroupSet:
        groups: GroupSet = ()
        while options := self.extensions(groups):
            groups = tuple(sorted((*groups, choose(groups, options))))
        return groups


def _search(
    shop: _Shop, worth: Callable[[GroupSet], float], seed: int
) -> tuple[GroupSet, list[GroupSet], str]:
    """The best set, the sets that one might have chosen blindly, and how it was found."""
    affordable = list(islice(shop.all_sets(), MOST_TRIED + 1))
    if len(affordable) <= MOST_TRIED:
        full = [groups for groups in affordable if not shop.extensions(groups)]
        return max(full, key=worth), full, "exhaustive"

    def best_value(groups: GroupSet, options: list[str]) -> str:
        so_far = worth(groups) if groups else 0
        return max(
            options, key=lambda g: (worth((*groups, g)) - so_far) / (shop.cost((g,)) or 1e-9)
        )

    rng = random.Random(seed)
    blind = [shop.filled(lambda _, options: rng.choice(options)) for _ in range(RANDOM_SETS)]
    return max([shop.filled(best_value), *blind], key=worth), blind, "greedy"


def _gain(values: Array, baseline: Array, prefix: str, settings: ContentSettings) -> Record:
    differences = (values - baseline)[:, None]
    (gain,) = difference_rows(differences, "gain", settings.resamples, settings.seed)
    level = present_mean(baseline)
    percent = 100 * gain["gain"] / level if level and gain["gain"] is not None else None
    return {prefix + k: v for k, v in {"baseline": level, **gain, "gain_percent": percent}.items()}


def recommend_captions(
    records: Iterable[Record],
    budget: Budget,
    settings: ContentSettings = ContentSettings(),
    *,
    groups: Sequence[str] = (),
    measure: Part = "objects",
) -> list[Record]:
    """One row: the set, and its gains over the best single group and over a typical choice."""
    with read_unions(records, settings.group) as store:
        if not store.ids:
            return []
        groups = [store.resolve(name, "--order") for name in groups] or store.groups
        sizes = complete_images(store, groups, settings.seed)
        costs = _costs(store, sizes.groups, budget)
    shop = _Shop(sizes, costs, budget.amount)
    if not shop.everything():
        raise CapvarError(f"the cheapest caption costs {min(costs.values()):g}. Raise --budget.")
    usable = np.flatnonzero(sizes.fills(shop.everything()))
    if len(usable) < FEWEST_IMAGES:
        raise CapvarError(
            f"{len(usable)} images cannot be halved. Give it {FEWEST_IMAGES} or more."
        )
    judging, choosing = np.array_split(np.random.default_rng(settings.seed).permutation(usable), 2)

    @cache
    def worth(chosen: GroupSet) -> float:
        return round(present_mean(sizes.of(chosen, measure)[choosing]) or 0, 9)

    def judged(chosen: GroupSet) -> Array:
        values: Array = sizes.of(chosen, measure)[judging]
        return values

    def judged_mix(mix: list[tuple[GroupSet, float]]) -> Array:
        nothing = np.full(len(judging), 0 if mix else np.nan)
        return sum((judged(chosen) * share for chosen, share in mix), nothing)

    best, blind, search = _search(shop, worth, settings.seed)
    values = judged(best)
    row: Record = {"measure": measure, "set": set_name(best), "budget": budget.amount}
    row["collect"] = {group: best.count(group) for group in best}
    row.update(cost=shop.cost(best), chosen_on=len(choosing))
    row.update(mean_rows(values[:, None], settings.resamples, settings.seed)[0])
    # Plans that leave different parts of the budget unspent would differ for that alone.
    singles = {g: shop.at_cost((g,) * sizes.usual_count(g), row["cost"]) for g in sizes.groups}
    single = max(singles.values(), key=lambda mix: sum(worth(s) * share for s, share in mix))
    row["baseline_set"] = set_name(single[0][0]) if single else None
    row["baseline_captions"] = sum(len(s) * share for s, share in single) or None
    row.update(_gain(values, judged_mix(single), "", settings))
    if not single:
        row["reason"] = "no single group has enough captions to spend the budget"
    rng = random.Random(settings.seed)
    stock = Counter({group: sizes.usual_count(group) for group in sizes.groups})

    def shuffled(groups: Iterable[str]) -> list[str]:
        return sorted(groups, key=lambda _: rng.random())

    orders = ([*shuffled(own), *shuffled((stock - Counter(own)).elements())] for own in blind)
    typical = np.mean([judged_mix(shop.at_cost(order, row["cost"])) for order in orders], 0)
    row.update(_gain(values, typical, "typical_", settings))
    if not shop.is_spent(best):
        log.warn(f"the data has captions for only {row['cost']:g} of the budget.")
    prices = ",".join(f"{group}={cost:.4g}" for group, cost in costs.items() if cost != 1) or None
    return signed(
        "budget", [row], store, settings, amount=budget.amount, costs=prices, search=search
    )


def budget_sentences(row: Record) -> list[str]:
    wanted = ", ".join(f"{count} in {cell(group)}" for group, count in row["collect"].items())
    sentences = [
        f"For a budget of {row['budget']:g} an image, collect these captions: {wanted}. "
        f"They cost {row['cost']:.4g}, and hold {estimate(row, 'mean', '', '.2f')} "
        f"{row['measure']}."
    ]
    baselines = {
        "": f"the best single group ({cell(row['baseline_set'])}) at the same cost",
        "typical_": "a typical choice at the same cost",
    }
    for prefix, name in baselines.items():
        if row[f"{prefix}gain"] is not None:
            gain = estimate(row, f"{prefix}gain", f"{prefix}gain_", "+.2f")
            percent = formatted(row[f"{prefix}gain_percent"], "+.1f")
            sentences.append(f"Against {name}, that is {gain}, or {percent}%.")
    if "reason" in row:
        sentences.append(f"There is no comparison with one group: {cell(row['reason'])}.")
    sentences.append(
        f"The set was chosen on {row['chosen_on']:,} images, and these figures are from "
        f"{row['images']:,} others."
    )
    return sentences


def budget_table(rows: Sequence[Record]) -> str:
    return page([paragraph(" ".join(budget_sentences(rows[0])))], INTERVALS, rows)


def budget_section(rows: Sequence[Record]) -> Section:
    row, findings = rows[0], budget_sentences(rows[0])
    points = [
        point("Against the best single group", row, "gain", "gain_"),
        point("Against a typical choice", row, "typical_gain", "typical_gain_"),
    ]
    caption = f"The gain of {cell(row['set'])}, on the images that it was not chosen on."
    return Section(
        "Which captions should be collected?",
        [" ".join(findings)],
        figure("budget", caption, points, "dots", f"Gain in {row['measure']} per image"),
        limits="The choice holds for writers and instructions like those in the data. Where every "
        "caption costs the same, it favours the groups that write the most.",
    )


_METHOD = (
    "Captions for a budget of {amount} were chosen by {search} search on a random half of"
    " the images, and judged on the other half."
)
ANALYSES.add(
    Analysis(
        "budget", 21, BudgetRow, budget_table, budget_section, method=_METHOD, key=("measure",)
    )
)
