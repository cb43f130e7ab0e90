"""`plan`: how the union grows with more captions, and which ones to collect for a budget."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any, NotRequired

import numpy as np

from capvar_cli import limits
from capvar_cli.analyses import (
    Analysis,
    Gain,
    Interval,
    ends,
    method_of,
    ranked,
    split_by,
)
from capvar_cli.analyses.inputs import Bootstrap, Mentions, signed, unit_of
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.graphs.graph import PARTS, Part
from capvar_cli.graphs.strays import SoundImages, about_groups
from capvar_cli.measures.draws import GroupSet, set_name
from capvar_cli.records import log
from capvar_cli.records.fields import english_text, is_translated, language_of, plain_field
from capvar_cli.records.record import AnyRecord, Record, where
from capvar_cli.render.document import (
    INTERVALS,
    Chart,
    Document,
    Line,
    Number,
    Point,
    Table,
    estimate,
    point,
)
from capvar_cli.statistics.inference import Array, difference_rows, mean_rows, present_mean
from capvar_cli.text.languages import primary
from capvar_cli.text.words import count_words

# With more affordable sets than this, a greedy choice and random ones are tried.
MOST_TRIED = 3000
RANDOM_SETS = 200
FEWEST_IMAGES = 4

Mix = dict[GroupSet, float]  # sets, with the share of the images that gets each


class GrowthRow(Interval, Gain):
    curve: str
    measure: str
    added: str
    set: str
    step: int
    captions: int
    images: int
    mean: float | None
    stray_groups: NotRequired[dict[str, float]]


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
    baseline_set: NotRequired[str | None]
    reason: NotRequired[str]
    stray_groups: NotRequired[dict[str, float]]


def _candidates(images: SoundImages, groups: Sequence[str]) -> list[str]:
    """What is left of a group with many strays is likely to be partly wrong too."""
    if sound := [g for g in groups or images.store.groups if g not in images.stray_groups]:
        return sound
    raise CapvarError(f"{about_groups(images.stray_groups)} Name other groups with --order.")


def _signed(
    kind: str, rows: Iterable[Record], images: SoundImages, stage: str, **settings: object
) -> list[Any]:
    if images.stray_groups:
        rows = ({**row, "stray_groups": images.stray_groups} for row in rows)
    return signed(kind, rows, images.store, stage, **settings, **images.signed)


def _stray_warnings(row: AnyRecord) -> list[str]:
    groups = row.get("stray_groups")
    return [f"{about_groups(groups)} No such group is recommended."] if groups else []


def _mentions(
    images: SoundImages, groups: Sequence[str], parts: Sequence[Part], seed: int
) -> list[Mentions]:
    """For each part, of the images that have all the groups."""
    groups, remedy = sorted(set(groups)), "Name fewer groups with --order."
    if not any(all(image.sizes(groups)) for image in images):
        raise CapvarError(f"no image has captions in all of {', '.join(groups)}. {remedy}")
    found = [Mentions((i for i in images if all(i.sizes(groups))), groups, p, seed) for p in parts]
    log.count("left out for lacking a group", len(images.store.ids) - len(found[0].ids))
    if 2 * len(found[0].ids) < len(images.store.ids):
        log.warn(f"only {len(found[0].ids):,} images have captions in every group. {remedy}")
    return found


def _best_order(mentions: Mentions, size: int) -> list[str]:
    order: list[str] = []
    is_used = mentions.fills(tuple(mentions.groups) * size)

    def with_group(group: str) -> float:
        sizes = mentions.union_sizes((*order, group) * size)
        return round(present_mean(sizes[is_used]) or 0, 9)

    while rest := [group for group in mentions.groups if group not in order]:
        order.append(max(rest, key=with_group))
    return order


def _curve(
    steps: Sequence[GroupSet], mentions: Mentions, bootstrap: Bootstrap, choices: int
) -> Iterator[Record]:
    """Every point is from the images that fill the last one.

    A step that was picked as the best of several `choices` gets an interval that holds for all.
    """
    values = np.column_stack([mentions.union_sizes(groups) for groups in steps])
    values[np.isnan(values).any(1)] = np.nan
    gains = np.diff(values, axis=1, prepend=0)
    found = mean_rows(np.hstack([values, gains]), *bootstrap, choices)
    for at, groups in enumerate(steps):
        row = {
            "step": at + 1,
            "added": groups[-1],
            "set": set_name(groups),
            "captions": len(groups),
        }
        gain = found[len(steps) + at]
        row |= found[at]
        yield row | {"gain": gain["mean"], "gain_low": gain["low"], "gain_high": gain["high"]}


def growth_curves(
    images: SoundImages, order: Sequence[str], size: int, measure: Part, bootstrap: Bootstrap
) -> list[GrowthRow]:
    """A row for each point of the `mixed` curve, and of each group's `single` one."""
    parts = [measure, *(part for part in PARTS if part != measure)]
    first, *_ = by_part = _mentions(images, order or _candidates(images, []), parts, bootstrap.seed)
    if not first.fills(tuple(order or first.groups) * size).any():
        raise CapvarError("no image has that many captions in every group. Lower --size.")
    captions = tuple(group for group in order or _best_order(first, size) for _ in range(size))
    steps = [captions[:end] for end in range(size, len(captions) + 1, size)]
    curves = [("mixed", steps, 1 if order else len(first.groups))]
    for group in first.groups:
        most = min(first.usual[group], limits.CAPTIONS_PER_SET)
        curves.append(("single", [(group,) * count for count in range(1, most + 1)], 1))
    rows = (
        {"curve": curve, "measure": part, **row}
        for part, mentions in zip(parts, by_part, strict=True)
        for curve, steps, choices in curves
        for row in _curve(steps, mentions, bootstrap, choices)
    )
    chosen = "given" if order else f"best-for-{measure}"
    return _signed("growth", rows, images, "plan", order=chosen, size=size, **bootstrap._asdict())


def _growth_chart(rows: Sequence[GrowthRow]) -> Chart:
    """Of one measure."""
    measure, mixed = rows[0]["measure"], [row for row in rows if row["curve"] == "mixed"]
    curves = split_by((row for row in rows if row["curve"] == "single"), "added")
    ordered = ranked((curve[-1] for curve in curves.values()), "mean")
    caption = f"{measure.capitalize()} in the union, as captions are added."
    if len(ordered) > 4:
        ordered = ends(ordered, 2)
        caption += " The richest and the sparest single groups are shown."
    points = [point(r["captions"], r, "mean", series=f"Adding {unit_of(r)}s") for r in mixed]
    for row in (row for last in ordered for row in curves[last["added"]]):
        points.append(point(row["captions"], row, "mean", series=f"Only {row['added']}"))
    labels = [Point(row["captions"], row["mean"], series=row["added"]) for row in mixed[:18]]
    titles = "Captions", f"{measure.capitalize()} per image"
    return Chart("lines", f"growth-{measure}", caption, points, *titles, labels=labels)


def _growth_line(row: GrowthRow) -> Line:
    return {
        "Group": row["added"],
        "Captions": row["captions"],
        "Images": row["images"],
        row["measure"].capitalize(): estimate(row, "mean", ".2f"),
        "This step adds": estimate(row, "gain", "+.2f"),
    }


@Analysis("growth", 20, GrowthRow, key=["measure", "curve", "set"])
def growth_document(rows: Sequence[GrowthRow]) -> Document:
    by_measure, unit = split_by(rows, "measure"), unit_of(rows[0])
    curves = split_by(by_measure[rows[0]["measure"]], "curve")
    first, last = curves["mixed"][0], curves["mixed"][-1]
    answer = (
        f"Together, captions hold {Number(first['mean'], '.1f')} {first['measure']} an image with "
        f"{first['added']} alone, and {Number(last['mean'], '.1f')} with {last['step']} {unit}s. "
        f"The last, {last['added']}, adds {estimate(last, 'gain', '.2f')}."
    )
    titles = {"mixed": "Adding the group", "single": "Staying in the group"}
    method = "Growth curves give the mean size of the union over all draws (order: {order})."
    return Document(
        f"How much does each further {unit} add?",
        [answer],
        warnings=_stray_warnings(rows[0]),
        tables=[Table(titles[name], [*map(_growth_line, curve)]) for name, curve in curves.items()],
        notes=[INTERVALS, "More captions add more in any group: compare at equal numbers of them."],
        method=method_of(rows, "plan", method),
        charts=[*map(_growth_chart, by_measure.values())],
        limits="The single-group curves end where the data does. An order that was picked as the "
        "best favours groups with long captions, and is judged on the images it was picked on.",
    )


def _words(caption: Record) -> int:
    try:
        if is_translated(caption):
            return count_words(plain_field(caption, "text_en"))
        is_english = primary(language_of(caption)) == "en"
        return count_words(plain_field(caption) if is_english else english_text(caption))
    except BadRecordError as error:
        raise CapvarError(f"{where(caption)}: {error}") from None


def _costs(
    images: SoundImages, groups: Sequence[str], prices: Mapping[str, float], word_cost: float
) -> dict[str, float]:
    """A caption costs its group's price, plus `word_cost` for each word."""
    prices = {images.store.resolve(name, "--cost"): price for name, price in prices.items()}
    if not word_cost:
        return {group: prices.get(group, 1.0) for group in groups}
    lengths: dict[str, list[int]] = {group: [] for group in groups}
    for image in images:
        for group in groups:
            lengths[group] += (_words(image.captions[at]) for at in image.members.get(group, ()))
    return {g: prices.get(g, 0) + word_cost * sum(own) / len(own) for g, own in lengths.items()}


class _Budget:
    """The sets that the budget buys, as far as most images have the captions to judge them."""

    def __init__(self, mentions: Mentions, costs: dict[str, float], amount: float) -> None:
        self._costs, self.amount, self.stock = costs, amount * (1 + 1e-9), Counter[str]()
        for group, cost in costs.items():
            self.stock[group] = int(min(mentions.usual[group], self.amount / max(cost, 1e-9)))
        while (is_filled := mentions.fills(tuple(self.stock.elements()))).mean() < 0.5:
            scarcest = min(costs, key=lambda g: mentions.fills((g,) * self.stock[g]).sum())
            self.stock[scarcest] -= 1
        self.images = np.flatnonzero(is_filled)

    def cost(self, groups: GroupSet) -> float:
        return sum(self._costs[group] for group in groups)

    def _extensions(self, groups: GroupSet) -> list[str]:
        left = self.amount - self.cost(groups) if len(groups) < limits.CAPTIONS_PER_SET else -1
        return [g for g, n in self.stock.items() if groups.count(g) < n and self._costs[g] <= left]

    def _all_sets(self, start: GroupSet = ()) -> Iterator[GroupSet]:
        for group in self._extensions(start):
            if not start or group >= start[-1]:
                yield (*start, group)
                yield from self._all_sets((*start, group))

    def _filled(self, choose: Callable[[GroupSet, list[str]], str]) -> GroupSet:
        groups: GroupSet = ()
        while options := self._extensions(groups):
            groups = tuple(sorted((*groups, choose(groups, options))))
        return groups

    def search(
        self, worth: Callable[[GroupSet], float], seed: int
    ) -> tuple[GroupSet, list[GroupSet], str]:
        """The best set, the sets that one might have chosen blindly, and how it was found."""
        affordable = list(islice(self._all_sets(), MOST_TRIED + 1))
        if len(affordable) <= MOST_TRIED:
            full = [groups for groups in affordable if not self._extensions(groups)]
            return max(full, key=worth), full, "exhaustive"

        def best_value(groups: GroupSet, options: list[str]) -> str:
            so_far = worth(groups) if groups else 0
            gains = {group: worth((*groups, group)) - so_far for group in options}
            return max(gains, key=lambda group: gains[group] / (self._costs[group] or 1e-9))

        rng = random.Random(seed)
        blind = [self._filled(lambda _, options: rng.choice(options)) for _ in range(RANDOM_SETS)]
        return max([self._filled(best_value), *blind], key=worth), blind, "greedy"

    def at_cost(self, order: Sequence[str], cost: float) -> Mix:
        """Of two sets that start `order`, at a mean cost of `cost`. Empty where all costs less."""
        for count in range(1, len(order) + 1):
            fewer, more = (tuple(sorted(order[:end])) for end in (count - 1, count))
            if (excess := self.cost(more) - cost) > -1e-9 * cost:
                share = round(excess / (self.cost(more) - self.cost(fewer)), 9)
                return {more: 1 - share, fewer: share} if fewer and share > 0 else {more: 1 - share}
        return {}


def recommend_captions(
    images: SoundImages,
    groups: Sequence[str],
    measure: Part,
    amount: float,
    prices: Mapping[str, float],
    word_cost: float,
    bootstrap: Bootstrap,
) -> list[BudgetRow]:
    """One row: the set, and its gains over the best single group and over a typical choice.

    Both get the set's cost. Where whole captions cannot match it, some images get one more.
    """
    (mentions,) = _mentions(images, _candidates(images, groups), [measure], bootstrap.seed)
    costs = _costs(images, mentions.groups, prices, word_cost)
    budget = _Budget(mentions, costs, amount)
    if not budget.stock.total():
        raise CapvarError(f"the cheapest caption costs {min(costs.values()):g}. Raise --budget.")
    if (usable := len(budget.images)) < FEWEST_IMAGES:
        raise CapvarError(f"{usable} images cannot be halved. Give it {FEWEST_IMAGES} or more.")
    shuffled = np.random.default_rng(bootstrap.seed).permutation(budget.images)
    judging, choosing = np.array_split(shuffled, 2)

    @cache
    def worth(chosen: GroupSet) -> float:
        return round(present_mean(mentions.union_sizes(chosen)[choosing]) or 0, 9)

    def judged(mix: Mix) -> Array:
        sizes = (mentions.union_sizes(chosen)[judging] * share for chosen, share in mix.items())
        return sum(sizes, np.full(len(judging), 0 if mix else np.nan))

    best, blind, search = budget.search(worth, bootstrap.seed)
    values, cost = judged({best: 1}), budget.cost(best)
    row: Record = {"measure": measure, "set": set_name(best), "budget": amount}
    row.update(collect=dict(Counter(best)), cost=cost, chosen_on=len(choosing))
    row.update(mean_rows(values[:, None], *bootstrap)[0])

    def compare_with(baseline: Array, prefix: str) -> None:
        (gain,) = difference_rows((values - baseline)[:, None], "gain", *bootstrap)
        level, value = present_mean(baseline), gain["gain"]
        gain["gain_percent"] = 100 * value / level if level and value is not None else None
        for name, figure in {"baseline": level, **gain}.items():
            row[prefix + name] = figure

    # Plans that leave different parts of the budget unspent would differ for that alone.
    singles = (budget.at_cost([group] * count, cost) for group, count in mentions.usual.items())
    single = max(singles, key=lambda mix: sum(worth(s) * share for s, share in mix.items()))
    row["baseline_set"] = next(map(set_name, single), None)
    row["baseline_captions"] = sum(len(s) * share for s, share in single.items()) or None
    compare_with(judged(single), "")
    if not single:
        row["reason"] = "no single group has enough captions to spend the budget"
    rng, typical = random.Random(bootstrap.seed), []
    for own in blind:
        parts = own, (mentions.usual - Counter(own)).elements()
        order = [group for part in parts for group in sorted(part, key=lambda _: rng.random())]
        typical.append(judged(budget.at_cost(order, cost)))
    compare_with(np.mean(typical, 0), "typical_")
    if cost + min(costs[group] for group in best) <= budget.amount:
        log.warn(f"the data has captions for only {cost:g} of the budget.")
    listed = ",".join(f"{group}={cost:.4g}" for group, cost in costs.items() if cost != 1) or None
    settings = {"amount": amount, "costs": listed, "search": search, **bootstrap._asdict()}
    return _signed("budget", [row], images, "budget", **settings)


@Analysis("budget", 21, BudgetRow, key=["measure"])
def budget_document(rows: Sequence[BudgetRow]) -> Document:
    row: AnyRecord = rows[0]
    wanted = ", ".join(f"{count} in {group}" for group, count in row["collect"].items())
    answer = (
        f"For a budget of {row['budget']:g} an image, collect these captions: {wanted}. They cost "
        f"{row['cost']:.4g}, and hold {estimate(row, 'mean', '.2f')} {row['measure']}."
    )
    findings, points = [], []
    for prefix, name in {"": "the best single group", "typical_": "a typical choice"}.items():
        points.append(point(f"Against {name}", row, f"{prefix}gain"))
        if (gain := estimate(row, f"{prefix}gain", "+.2f")).value is not None:
            which = "" if prefix else f" ({row.get('baseline_set')})"
            percent = Number(row.get(f"{prefix}gain_percent"), "+.1f")
            findings.append(
                f"Against {name}{which} at the same cost, that is {gain}, or {percent}%."
            )
    if "reason" in row:
        findings.append(f"There is no comparison with one group: {row['reason']}.")
    findings.append(
        f"The set was chosen on {row['chosen_on']:,} images, and these figures are from "
        f"{row['images']:,} others."
    )
    caption = f"The gain of {row['set']}, on the images that it was not chosen on."
    method = (
        "Captions for a budget of {amount} were chosen by {search} search on a random half of "
        "the images, and judged on the other half."
    )
    return Document(
        "Which captions should be collected?",
        [answer],
        findings=findings,
        warnings=_stray_warnings(row),
        notes=[INTERVALS],
        method=method_of(rows, "budget", method),
        charts=[Chart("dots", "budget", caption, points, f"Gain in {row['measure']} per image")],
        limits="The choice holds for writers and instructions like those in the data. Where every "
        "caption costs the same, it favours the groups that write the most.",
    )
