"""For `compare`: each set's mean, and a mixed set's gain, as written and at equal length."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from sys import intern
from typing import NamedTuple, TypedDict

import numpy as np

from capvar_cli.analyses.inputs import Bootstrap
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.measures.draws import GroupSet, set_name
from capvar_cli.measures.sets import MEASURES, Measure
from capvar_cli.records import fields, log
from capvar_cli.records.kinds import COVERAGE_FIELDS, require_kind
from capvar_cli.records.record import Record, type_name, where
from capvar_cli.records.signatures import Provenance
from capvar_cli.statistics import inference
from capvar_cli.statistics.inference import Array, Correction, present_mean

# Smaller differences are the rounding of coverage's means.
ROUNDING = 1e-9
EXTRAPOLATED = "extrapolated"
# Lengths overlap where at least this share of images has a mixed set as even as its baselines.
OVERLAP = 0.05
_NUMBERS, _LARGEST = {int, float}, 1e100
_REMEDY = "Run `capvar coverage` again."


class AdjustedGain(TypedDict, total=False):
    adjusted_gain: float | None
    adjusted_gain_low: float | None
    adjusted_gain_high: float | None
    adjusted_gain_percent: float | None
    adjusted_p: float | None


def is_count(measure: str) -> bool:
    return MEASURES.get(measure, Measure).is_count


def _number(row: Record, name: str) -> float:
    if name not in row and not row.get("skipped"):
        raise BadRecordError(
            f"this row lacks `{name}`, which earlier rows have. "
            "Compare rows that `capvar coverage` made with the same options."
        )
    value = row.get(name)
    if value is not None and (type(value) not in _NUMBERS or abs(value) > _LARGEST):
        raise BadRecordError(f"`{name}` is {type_name(value)}, not a measure. Mend it.")
    return math.nan if value is None else value


class CoverageRows:
    """The rows of `coverage`, held as numbers and not as records."""

    def __init__(self) -> None:
        self.measures: list[str] = []
        self.sets: list[GroupSet] = []
        self.group_field = "lang"
        self.provenance = Provenance()
        self.flags = defaultdict[GroupSet, set[str]](set)
        # For each two languages, the rows of the captions that exist in both.
        self.parallel = defaultdict[str, CoverageRows](CoverageRows)
        self._languages = defaultdict[str, set[str]](set)
        self._counted: list[str] = []  # the measures that the rows give a `spread` of
        # Each set's images, and whether their rows added to its values.
        self._images = defaultdict[GroupSet, dict[str, bool]](dict)
        self._values: defaultdict[GroupSet, array[float]] = defaultdict(lambda: array("d"))
        self._columns: dict[tuple[GroupSet, str, bool], Array] = {}

    def read(self, records: Iterable[Record]) -> "CoverageRows":
        made_by = None
        for record in log.progress(records, "compare: reading", "rows"):
            if fields.has_failed(record):
                continue
            require_kind(record, "coverage")
            try:
                self._add(record)
                if record.get("made_by") != made_by:
                    made_by = record.get("made_by")
                    self.provenance.add(record)
                self._add_translations(record)
            except BadRecordError as error:
                log.bad_line(f"{where(record)}: {error}")
            log.count("rows")
            log.count("that the image could not fill", bool(record.get("skipped")))
        self._require_one_plan()
        self.provenance.require_uniform()
        for rows in (self, *self.parallel.values()):
            rows._make_columns()
        return self

    def _add(self, row: Record) -> None:
        groups = row.get("groups")
        if not isinstance(groups, list) or set(map(type, groups)) != {str}:
            raise BadRecordError(f"`groups` is not a list of names. {_REMEDY}")
        if not self.measures:
            self.group_field = str(row.get("group_field", "lang"))
            self.measures = [
                name
                for name, value in row.items()
                if name not in COVERAGE_FIELDS and (value is None or type(value) in _NUMBERS)
            ]
            self._counted = [n for n in self.measures if n == "words" or is_count(n)]
        values = [row.get(name, "") for name in self.measures]
        if not _NUMBERS.issuperset(map(type, values)) or max(map(abs, [0, *values])) > _LARGEST:
            values = [_number(row, name) for name in self.measures]
        spread = row.get("spread") or {}
        try:
            values += [float(spread.get(name, math.nan)) for name in self._counted]
        except (AttributeError, TypeError, ValueError):
            raise BadRecordError(f"`spread` holds no numbers. {_REMEDY}") from None
        key, flags, image = tuple(sorted(groups)), fields.flags_of(row), fields.image_of(row)
        if image in self._images[key]:
            raise CapvarError(
                f"{where(row)}: the image {image} has a second row for {row['set']}. "
                "Compare the output of one run of `capvar coverage` at a time."
            )
        self._images[key][intern(image)] = bool(values)
        self._values[key].fromlist(values)
        self.flags[key].update(flags, ["sampled"] if row.get("sampled") else [])

    def _add_translations(self, row: Record) -> None:
        try:
            if languages := row.get("langs"):
                self._languages[row["groups"][0]].update(map(str, languages))
            for pair, parts in (row.get("parallel") or {}).items():
                for part in parts or ():
                    self.parallel[pair]._add({"image": row["image"], "set": pair, **part})
        except (AttributeError, TypeError):
            raise BadRecordError(f"`langs` or `parallel` is damaged. {_REMEDY}") from None

    def _require_one_plan(self) -> None:
        """One run has a row for every image and set, but each shard can choose its own sets."""
        by_size = defaultdict[int, set[str]](set)
        for groups, images in self._images.items():
            by_size[len(groups)].update(images)
        is_split = by_size and set().union(*by_size.values()) not in by_size.values()
        if is_split or len(self.provenance.values("plan", "coverage")) > 1:
            raise CapvarError(
                "these rows come from runs of `capvar coverage` that chose different sets. Give "
                "every run the same --size (or --set)."
            )

    def _make_columns(self) -> None:
        # Images are sorted by id, so that the order of the input changes no figure.
        ids = sorted(set().union(*self._images.values()))
        places = {image: at for at, image in enumerate(ids)}
        self.image_count = len(ids)
        self.sets = sorted(self._images, key=lambda s: (len(set(s)) > 1, len(s), s))
        names = [(name, False) for name in self.measures] + [(n, True) for n in self._counted]
        for groups in self.sets:
            held = [places[image] for image, is_held in self._images.pop(groups).items() if is_held]
            table = np.full((len(names), len(ids)), np.nan)
            table[:, held] = np.reshape(self._values.pop(groups), (len(held), len(names))).T
            for name, column in zip(names, table, strict=True):
                self._columns[groups, *name] = column

    def mean(self, sets: Sequence[GroupSet], measure: str, of_spread: bool = False) -> Array:
        """Over the sets, for each image; NaN where it does not fill them all.

        A spread is how far two of a set's captions differ in the measure.
        """
        columns = (self._columns.get((groups, measure, of_spread), np.nan) for groups in sets)
        return np.asarray(sum(columns, np.zeros(self.image_count)) / len(sets))

    def languages(self, group: str) -> list[str]:
        """As `coverage` gives them. Rows without `langs` count as translated, unless they say."""
        if stated := self._languages.get(group):
            return sorted(stated)
        if self.group_field == "lang":
            return [group]
        return ["en" if self.provenance.values("langs", "union") == ["en"] else "und"]


class Subject(NamedTuple):
    """One set, or several mixed sets of a size taken together."""

    name: str
    sets: list[GroupSet]
    is_pooled: bool = False

    @property
    def is_mixed(self) -> bool:
        return len(set(self.sets[0])) > 1


def _baselines(sets: Sequence[GroupSet], group: str | None) -> list[GroupSet]:
    """With repeats, so that `de+de+fr` weighs German twice."""
    return [(group or member,) * len(groups) for groups in sets for member in groups]


class Comparison:
    def __init__(
        self, rows: CoverageRows, baseline: str | None, correction: Correction, bootstrap: Bootstrap
    ) -> None:
        """Without a `baseline`, each mixed set is compared with its own groups."""
        self.rows, self._correction, self.bootstrap = rows, correction, bootstrap
        groups = set().union(*rows.sets)
        if baseline:
            baseline = fields.resolve_group(baseline, groups, rows.group_field, "--baseline")
        # The prefix of each comparison's fields, and the group that it is made with.
        self.baseline, self._against = baseline, {"": baseline}
        if rows.group_field == "lang" and "en" in groups and not baseline:
            self._against["english_"] = "en"

    def findings(self, measure: str, subjects: Sequence[Subject]) -> list[Record]:
        rows, family = [], []
        estimated: list[tuple[Record, str, Array]] = []
        for subject in subjects:
            name, sets, is_pooled = subject
            values = self.rows.mean(sets, measure)
            is_filled = ~np.isnan(values)
            row: Record = {
                "set": name,
                "measure": measure,
                "groups": sorted(set().union(*sets)) if is_pooled else list(sets[0]),
                "group_field": self.rows.group_field,
                "size": len(sets[0]),
                "images": int(is_filled.sum()),
                "skipped": int((~is_filled).sum()),
                "mean": present_mean(values),
                "low": None,
                "high": None,
                "words": present_mean(self.rows.mean(sets, "words")[is_filled]),
            }
            estimated.append((row, "", values))
            for prefix, group in self._against.items() if subject.is_mixed else ():
                gain, differences = self._gain(_baselines(sets, group), measure, values)
                row.update({prefix + name: value for name, value in gain.items()})
                estimated.append((row, f"{prefix}gain_", differences))
            row["flags"] = sorted({flag for groups in sets for flag in self.rows.flags[groups]})
            if subject.is_mixed and is_count(measure):
                row.update(dict.fromkeys(AdjustedGain.__annotations__))
                if reason := self._adjust(row, sets, measure):
                    row["adjusted_reason"] = reason
            # `mixed` is one planned test of its own.
            if subject.is_mixed and not is_pooled:
                family.append(row)
            rows.append(row)
        columns = np.column_stack([values for _, _, values in estimated])
        intervals = inference.mean_intervals(columns, *self.bootstrap)
        for (row, prefix, _), interval in zip(estimated, intervals, strict=True):
            row[f"{prefix}low"], row[f"{prefix}high"] = interval
        for name in ("p", "english_p", "adjusted_p"):
            corrected = inference.corrected([row.get(name) for row in family], self._correction)
            for row, p in zip(family, corrected, strict=True):
                if name in row:
                    row[name] = p
        return rows

    def _gain(self, baselines: list[GroupSet], measure: str, values: Array) -> tuple[Record, Array]:
        base = self.rows.mean(baselines, measure)
        differences = values - base
        differences[np.abs(differences) < ROUNDING] = 0
        paired, distinct = ~np.isnan(differences), sorted(set(baselines))
        gain, level = present_mean(differences), present_mean(base[paired])
        p = inference.paired_t_test(differences[paired])
        found: Record = {
            "baseline": level,
            "baseline_sets": list(map(set_name, distinct)),
            "baseline_words": present_mean(self.rows.mean(baselines, "words")[paired]),
            "gain": gain,
            "gain_low": None,
            "gain_high": None,
            "gain_percent": 100 * gain / level if gain is not None and level else None,
            "gain_images": int(paired.sum()),
            "p": p,
            "p_uncorrected": p,
        }
        if gain is None:
            empty = (set_name(s) for s in distinct if np.isnan(self.rows.mean([s], measure)).all())
            what = ", ".join(empty) or "both the set and all its baselines"
            found["reason"] = f"no image fills {what}"
        return found, differences

    def contrast(self, groups: GroupSet, measure: str, of_spread: bool = False) -> Array:
        """A mixed set minus its baselines, for each image."""
        unmixed = self.rows.mean(_baselines([groups], self.baseline), measure, of_spread)
        return self.rows.mean([groups], measure, of_spread) - unmixed

    def _lengths(self, groups: GroupSet, measure: str) -> Array:
        """Unions grow when their captions differ in length, even at the same total."""
        columns = [self.contrast(groups, name, of_spread=True) for name in ("words", measure)]
        if self.baseline:  # whose captions can be longer in total as well
            columns.append(self.contrast(groups, "words"))
        return np.column_stack(columns)

    def _adjust(self, row: Record, sets: Sequence[GroupSet], measure: str) -> str | None:
        """Each set's gain is regressed on its differences in length, and the intercept is left.

        Returns why there is none, or why it is in doubt.
        """
        if reason := row.get("reason") or inference.too_few(row["gain_images"]):
            return reason
        gains = np.array([self.contrast(groups, measure) for groups in sets])
        is_used = ~np.isnan(gains).any(0)
        lengths = np.array([self._lengths(groups, measure)[is_used] for groups in sets])
        if np.isnan(lengths).any():
            return f"the rows have no `spread`. {_REMEDY}"
        fits = [fit for fit in map(inference.intercept, gains[:, is_used], lengths) if fit]
        if len(fits) < len(sets):
            return (
                "the groups differ in length by the same amount in every image, so length and "
                "content cannot be told apart."
            )
        found = inference.mean_intercept(fits)
        row.update(found.fields("adjusted_gain", "adjusted_gain_"), adjusted_p=found.p)
        if row["baseline"] and found.value is not None:
            row["adjusted_gain_percent"] = 100 * found.value / row["baseline"]
        if ((lengths[..., 0] < ROUNDING).mean(1) >= OVERLAP).all():
            return None
        row["flags"] = sorted([*row["flags"], EXTRAPOLATED])
        return "the groups' lengths hardly overlap, so the gain at equal length is extrapolated."
