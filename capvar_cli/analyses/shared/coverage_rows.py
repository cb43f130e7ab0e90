"""The rows of `coverage`, held as numbers and not as records."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.measures.sets import MEASURES, Measure
from capvar_cli.records import log
from capvar_cli.records.fields import flags_of, image_of
from capvar_cli.records.inclusion import has_failed
from capvar_cli.records.kinds import COVERAGE_FIELDS, require_kind
from capvar_cli.records.reader import type_name
from capvar_cli.records.record import Record, where
from capvar_cli.records.signatures import Provenance
from capvar_cli.statistics.inference import Array

GroupSet = tuple[str, ...]


def is_count(measure: str) -> bool:
    return MEASURES.get(measure, Measure).is_count


class CoverageRows:
    def __init__(self, records: Iterable[Record]) -> None:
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
        for record in log.progress(records, "compare: reading", "rows"):
            if has_failed(record):
                continue
            require_kind(record, "coverage")
            try:
                self._add(record)
            except BadRecordError as error:
                log.bad_line(f"{where(record)}: {error}")
            log.count("rows")
            log.count("that the image could not fill", bool(record.get("skipped")))
        # Images are sorted by id, so that the order of the input changes no figure.
        self._ranks = np.argsort([self._numbers[image] for image in sorted(self._numbers)])
        self.image_count = len(self._ranks)
        self.sets = sorted(
            self._images, key=lambda groups: (len(set(groups)) > 1, len(groups), groups)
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
