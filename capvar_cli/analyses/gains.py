"""For `compare`: each set's mean, and a mixed set's gain, as written and at equal length."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from capvar_cli.analyses.inputs import Bootstrap
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.measures.draws import GroupSet
from capvar_cli.measures.sets import MEASURES, Measure
from capvar_cli.records import log
from capvar_cli.records.fields import flags_of, has_failed, image_of, lookup, resolve_group
from capvar_cli.records.kinds import COVERAGE_FIELDS, require_kind
from capvar_cli.records.record import Record, type_name, where
from capvar_cli.records.signatures import Provenance
from capvar_cli.statistics import inference
from capvar_cli.statistics.adjustment import intercept, mean_intercept
from capvar_cli.statistics.inference import Array, Correction, present_mean

# Smaller differences are the rounding of coverage's means.
ROUNDING = 1e-9
EXTRAPOLATED = "extrapolated"
# Lengths overlap where at least this share of images has a mixed set as even as its baselines.
OVERLAP = 0.05

Column = Callable[[GroupSet, str], Array]


class AdjustedGain(TypedDict, total=False):
    adjusted_gain: float | None
    adjusted_gain_low: float | None
    adjusted_gain_high: float | None
    adjusted_gain_percent: float | None
    adjusted_p: float | None


def is_count(measure: str) -> bool:
    return MEASURES.get(measure, Measure).is_count


class CoverageRows:
    """The rows of `coverage`, held as numbers and not as records."""

    def __init__(self) -> None:
        self.measures: list[str] = []
        self._counted: list[str] = []  # the measures that the rows give a `spread` of
        self.group_field = "lang"
        self.provenance = Provenance()
        self.flags: defaultdict[GroupSet, set[str]] = defaultdict(set)
        self._numbers: dict[str, int] = {}
        self._images: defaultdict[GroupSet, array[int]] = defaultdict(lambda: array("q"))
        self._values: defaultdict[GroupSet, array[float]] = defaultdict(lambda: array("d"))
        self._has_row: defaultdict[GroupSet, bytearray] = defaultdict(bytearray)
        self._last_made_by = None
        self._languages: defaultdict[str, set[str]] = defaultdict(set)
        # For each two languages, the rows of the captions that exist in both.
        self.parallel: defaultdict[str, CoverageRows] = defaultdict(CoverageRows)

    def read(self, records: Iterable[Record]) -> "CoverageRows":
        for record in log.progress(records, "compare: reading", "rows"):
            if has_failed(record):
                continue
            require_kind(record, "coverage")
            try:
                self._add(record)
                self._add_translations(record)
            except BadRecordError as error:
                log.bad_line(f"{where(record)}: {error}")
            log.count("rows")
            log.count("that the image could not fill", bool(record.get("skipped")))
        self._require_one_plan()
        self.provenance.require_uniform()
        for rows in (self, *self.parallel.values()):
            rows._sort()
        return self

    def _sort(self) -> None:
        # Images are sorted by id, so that the order of the input changes no figure.
        self._ranks = np.argsort([self._numbers[image] for image in sorted(self._numbers)])
        self.image_count = len(self._ranks)
        self.sets = sorted(
            self._images, key=lambda groups: (len(set(groups)) > 1, len(groups), groups)
        )

    def _require_one_plan(self) -> None:
        """One run has a row for every image and set, but each shard can choose its own sets."""
        by_size: defaultdict[int, set[int]] = defaultdict(set)
        for groups, images in self._images.items():
            by_size[len(groups)].update(images)
        is_split = max(map(len, by_size.values()), default=0) < len(self._numbers)
        if is_split or len(self.provenance.values("plan", "coverage")) > 1:
            raise CapvarError(
                "these rows come from runs of `capvar coverage` that chose different sets. Give "
                "every run the same --size (or --set)."
            )

    def _add(self, row: Record) -> None:
        groups = row.get("groups")
        if not groups or not isinstance(groups, list) or not all(type(g) is str for g in groups):
            raise BadRecordError("`groups` is not a list of names. Run `capvar coverage` again.")
        if not self.measures:
            self.group_field = str(row.get("group_field", "lang"))
            self.measures = [
                name
                for name, value in row.items()
                if name not in COVERAGE_FIELDS and (value is None or type(value) in (int, float))
            ]
            self._counted = [n for n in self.measures if n == "words" or is_count(n)]
        key, values, flags = tuple(sorted(groups)), self._numbers_in(row), flags_of(row)
        number = self._numbers.setdefault(image_of(row), len(self._numbers))
        has_row = self._has_row[key]
        has_row.extend(bytes(max(0, number + 1 - len(has_row))))
        if has_row[number]:
            raise CapvarError(
                f"{where(row)}: the image {row['image']} has a second row for {row['set']}. "
                "Compare the output of one run of `capvar coverage` at a time."
            )
        has_row[number] = 1
        self._images[key].append(number)
        self._values[key].extend(values)
        self.flags[key].update(flags, ["sampled"] if row.get("sampled") else [])
        if row.get("made_by") != self._last_made_by:
            self._last_made_by = row.get("made_by")
            self.provenance.add(row)

    def _add_translations(self, row: Record) -> None:
        try:
            self._languages[row["groups"][0]].update(map(str, lookup(row, "langs") or ()))
            for pair, parts in (lookup(row, "parallel") or {}).items():
                for part in parts or ():
                    self.parallel[pair]._add({"image": row["image"], "set": pair, **part})
        except (AttributeError, TypeError):
            raise BadRecordError(
                "`langs` or `parallel` is damaged. Run `capvar coverage` again."
            ) from None

    def languages(self, group: str) -> list[str]:
        """As `coverage` gives them. Rows without `langs` count as translated, unless they say."""
        if stated := self._languages.get(group):
            return sorted(stated)
        if self.group_field == "lang":
            return [group]
        return ["en" if self.provenance.values("langs", "union") == ["en"] else "und"]

    def _numbers_in(self, row: Record) -> list[float]:
        values = []
        for name in self.measures:
            if name not in row and not row.get("skipped"):
                raise BadRecordError(
                    f"this row lacks `{name}`, which earlier rows have. "
                    "Compare rows that `capvar coverage` made with the same options."
                )
            value = row.get(name)
            if value is not None and (type(value) not in (int, float) or abs(value) > 1e100):
                raise BadRecordError(f"`{name}` is {type_name(value)}, not a measure. Mend it.")
            values.append(math.nan if value is None else value)
        spread = row.get("spread") or {}
        try:
            return values + [float(spread.get(name, math.nan)) for name in self._counted]
        except (AttributeError, TypeError, ValueError):
            raise BadRecordError(
                "`spread` holds no numbers. Run `capvar coverage` again."
            ) from None

    def _column(self, groups: GroupSet, at: int | None) -> Array:
        result = np.full(self.image_count, np.nan)
        if groups in self._images and at is not None:
            images = np.frombuffer(self._images[groups], np.int64)
            values = np.frombuffer(self._values[groups]).reshape(len(images), -1)
            result[self._ranks[images]] = values[:, at]
        return result

    def column(self, groups: GroupSet, measure: str) -> Array:
        """One value an image, NaN where it has none."""
        at = self.measures.index(measure) if measure in self.measures else None
        return self._column(groups, at)

    def spread(self, groups: GroupSet, measure: str) -> Array:
        """As `column`: how far two of the set's captions differ in the measure."""
        is_known = measure in self._counted
        at = len(self.measures) + self._counted.index(measure) if is_known else None
        return self._column(groups, at)


@dataclass(frozen=True)
class Subject:
    """One set, or all mixed sets of a size taken together."""

    name: str
    sets: list[GroupSet]
    is_pooled: bool = False

    @property
    def is_mixed(self) -> bool:
        return len(set(self.sets[0])) > 1

    def baselines(self, group: str | None) -> list[GroupSet]:
        """With repeats, so that `de+de+fr` weighs German twice."""
        return [(group or member,) * len(groups) for groups in self.sets for member in groups]


def subjects_of(rows: CoverageRows) -> list[Subject]:
    subjects = [Subject("+".join(groups), [groups]) for groups in rows.sets]
    by_size: dict[int, list[GroupSet]] = {}
    for subject in subjects:
        if subject.is_mixed:
            by_size.setdefault(len(subject.sets[0]), []).extend(subject.sets)
    return subjects + [
        Subject("mixed" if len(by_size) == 1 else f"mixed-{size}", sets, is_pooled=True)
        for size, sets in by_size.items()
    ]


class Comparison:
    def __init__(
        self, rows: CoverageRows, baseline: str | None, correction: Correction, bootstrap: Bootstrap
    ) -> None:
        """Without a `baseline`, each mixed set is compared with its own groups."""
        self.rows, self._correction, self.bootstrap = rows, correction, bootstrap
        groups = {group for members in rows.sets for group in members}
        self.baseline = baseline and resolve_group(baseline, groups, rows.group_field, "--baseline")
        # The prefix of each comparison's fields, and the group that it is made with.
        self._against = {"": self.baseline}
        if rows.group_field == "lang" and "en" in groups and not self.baseline:
            self._against["english_"] = "en"

    def _per_image(self, sets: Sequence[GroupSet], measure: str) -> Array:
        """The mean over the sets, for the images that fill them all."""
        columns = {groups: self.rows.column(groups, measure) for groups in set(sets)}
        return sum((columns[groups] for groups in sets), np.zeros(1)) / len(sets)

    def findings(self, measure: str, subjects: Sequence[Subject]) -> list[Record]:
        rows = []
        estimated: list[tuple[Record, str, Array]] = []
        for subject in subjects:
            values = self._per_image(subject.sets, measure)
            row = self._describe(subject, measure, values)
            estimated.append((row, "", values))
            for prefix, group in self._against.items() if subject.is_mixed else ():
                fields, differences = self._gain(subject.baselines(group), measure, values)
                row.update({prefix + name: value for name, value in fields.items()})
                estimated.append((row, f"{prefix}gain_", differences))
            row["flags"] = sorted({flag for s in subject.sets for flag in self.rows.flags[s]})
            if subject.is_mixed and is_count(measure):
                self._adjust(row, subject, measure)
            rows.append(row)
        columns = np.column_stack([values for _, _, values in estimated])
        intervals = inference.mean_intervals(columns, *self.bootstrap)
        for (row, prefix, _), (low, high) in zip(estimated, intervals, strict=True):
            row.update({f"{prefix}low": low, f"{prefix}high": high})
        # `mixed` is one planned test of its own, so it is not part of the family.
        family = [
            row
            for row, subject in zip(rows, subjects, strict=True)
            if subject.is_mixed and not subject.is_pooled
        ]
        prefixes = [*self._against, "adjusted_"] if is_count(measure) else self._against
        for name in (f"{prefix}p" for prefix in prefixes):
            values_of_p = inference.corrected([row[name] for row in family], self._correction)
            for row, p in zip(family, values_of_p, strict=True):
                row[name] = p
        return rows

    def _describe(self, subject: Subject, measure: str, values: Array) -> Record:
        is_filled = ~np.isnan(values)
        groups = {group for members in subject.sets for group in members}
        return {
            "set": subject.name,
            "measure": measure,
            "groups": sorted(groups) if subject.is_pooled else list(subject.sets[0]),
            "group_field": self.rows.group_field,
            "size": len(subject.sets[0]),
            "images": int(is_filled.sum()),
            "skipped": int((~is_filled).sum()),
            "mean": present_mean(values),
            "low": None,
            "high": None,
            "words": present_mean(self._per_image(subject.sets, "words")[is_filled]),
        }

    def _gain(self, baselines: list[GroupSet], measure: str, values: Array) -> tuple[Record, Array]:
        base = self._per_image(baselines, measure)
        differences = values - base
        differences[np.abs(differences) < ROUNDING] = 0
        paired = ~np.isnan(differences)
        gain, level = present_mean(differences), present_mean(base[paired])
        p = inference.paired_t_test(differences[paired])
        names = ["+".join(groups) for groups in sorted(set(baselines))]
        fields: Record = {
            "baseline": level,
            "baseline_sets": names,
            "baseline_words": present_mean(self._per_image(baselines, "words")[paired]),
            "gain": gain,
            "gain_low": None,
            "gain_high": None,
            "gain_percent": 100 * gain / level if gain is not None and level else None,
            "gain_images": int(paired.sum()),
            "p": p,
            "p_uncorrected": p,
        }
        if gain is None:
            levels = {"+".join(b): present_mean(self.rows.column(b, measure)) for b in baselines}
            empty = ", ".join(name for name in names if levels[name] is None)
            fields["reason"] = f"no image fills {empty or 'both the set and all its baselines'}"
        return fields, differences

    def contrast(self, column: Column, groups: GroupSet, measure: str) -> Array:
        """A mixed set minus its baselines, for each image."""
        baselines = Subject("", [groups]).baselines(self.baseline)
        unmixed = sum((column(members, measure) for members in baselines), np.zeros(1))
        contrast: Array = column(groups, measure) - unmixed / len(baselines)
        return contrast

    def _lengths(self, groups: GroupSet, measure: str) -> Array:
        """Unions grow when their captions differ in length, even at the same total."""
        columns = [self.contrast(self.rows.spread, groups, name) for name in ("words", measure)]
        if self.baseline:  # whose captions can be longer in total as well
            columns.append(self.contrast(self.rows.column, groups, "words"))
        return np.column_stack(columns)

    def _adjust(self, row: Record, subject: Subject, measure: str) -> None:
        """Each set's gain is regressed on its differences in length. The intercept is left."""
        row.update(dict.fromkeys(AdjustedGain.__annotations__))
        if reason := row.get("reason") or inference.too_few(row["gain_images"]):
            row["adjusted_reason"] = reason
            return
        gains = np.array([self.contrast(self.rows.column, g, measure) for g in subject.sets])
        is_used = ~np.isnan(gains).any(0)
        lengths = np.array([self._lengths(groups, measure)[is_used] for groups in subject.sets])
        if np.isnan(lengths).any():
            row["adjusted_reason"] = "the rows have no `spread`. Run `capvar coverage` again."
            return
        fits = [fit for fit in map(intercept, gains[:, is_used], lengths) if fit]
        if len(fits) < len(subject.sets):
            row["adjusted_reason"] = (
                "the groups differ in length by the same amount in every image, so length and "
                "content cannot be told apart."
            )
            return
        found = mean_intercept(fits)
        row.update(found.fields("adjusted_gain", "adjusted_gain_"), adjusted_p=found.p)
        if row["baseline"] and found.value is not None:
            row["adjusted_gain_percent"] = 100 * found.value / row["baseline"]
        if ((lengths[..., 0] < ROUNDING).mean(1) < OVERLAP).any():
            row["flags"] = sorted([*row["flags"], EXTRAPOLATED])
            row["adjusted_reason"] = (
                "the groups' lengths hardly overlap, so the gain at equal length is extrapolated."
            )
