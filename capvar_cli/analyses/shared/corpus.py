"""Texts by group and image: the input of every wording analysis."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import add
from typing import NamedTuple

import numpy as np

from capvar_cli import defaults, limits
from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.records import log
from capvar_cli.records.fields import (
    english_text,
    flags_of,
    group_of,
    identifier,
    image_of,
    lookup,
    stated_language,
    string_field,
)
from capvar_cli.records.inclusion import OVERLONG, LengthWatch, is_included
from capvar_cli.records.kinds import kind_of, require_kind
from capvar_cli.records.record import Record, where
from capvar_cli.records.signatures import Provenance, signature
from capvar_cli.statistics.inference import Array
from capvar_cli.statistics.ratios import Estimate

Group = tuple[str | None, ...]


@dataclass(frozen=True)
class CorpusSettings:
    by: Sequence[str] = ()
    field: str | None = None  # none means the English text
    keep_flagged: bool = False
    resamples: int = defaults.RESAMPLES
    seed: int = 0


class Text(NamedTuple):
    group: Group
    unit: str  # what the bootstrap resamples: the image, or the text itself where it has none
    text: str
    record: Record


def optional_id(record: Record, name: str) -> str | None:
    return None if lookup(record, name) in (None, "") else identifier(record, name)


class Corpus:
    def __init__(
        self,
        records: Iterable[Record],
        settings: CorpusSettings,
        *,
        optional_fields: bool = False,
        read: Callable[[Record], str] | None = None,
    ) -> None:
        self._records, self.settings = records, settings
        self._optional_fields, self._read = optional_fields, read or self._chosen_text
        self._provenance = Provenance()
        self._groups: set[Group] = set()
        self._lengths = LengthWatch()

    def __iter__(self) -> Iterator[Text]:
        first_fault = None
        for number, record in enumerate(log.progress(self._records)):
            if kind_of(record) != "text":
                require_kind(record, "parsed")
            try:
                if text := self._text(record, number):
                    yield text
            except BadRecordError as error:
                first_fault = first_fault or f"{where(record)}: {error}"
                log.failed(record, error)
        if first_fault and not self._groups:
            raise CapvarError(f"no text is usable. {first_fault}")
        if self._lengths.bounds():
            self._provenance.flags.add(OVERLONG)

    def _text(self, record: Record, number: int) -> Text | None:
        settings = self.settings
        if not is_included(record, settings.keep_flagged):
            return None
        group = tuple(
            None if self._optional_fields and record.get(name) is None else group_of(record, name)
            for name in settings.by
        )
        text = self._read(record)
        stated_language(record)
        has_image = lookup(record, "image") is not None
        unit = f"image {image_of(record)}" if has_image else f"text {text}\0{number}"
        self._groups.add(group)
        if len(self._groups) > limits.GROUPS:
            raise CapvarError(
                f"--by {','.join(settings.by)} makes more than {limits.GROUPS:,} groups, which is "
                "the limit. Choose a field with fewer values."
            )
        self._provenance.add(record)
        self._provenance.flags.update(flags_of(record))
        self._lengths.add(group_name(group), record)
        log.count("texts")
        return Text(group, unit, text, record)

    def _chosen_text(self, record: Record) -> str:
        field = self.settings.field
        return string_field(record, field) if field else english_text(record)

    @property
    def groups(self) -> list[Group]:
        """Known once the texts have been read."""
        return sorted(self._groups, key=lambda group: [value or "" for value in group])

    def label(self, group: Group) -> Record:
        """The fields that name a group in a row."""
        return with_parts({"group": group_name(group)}, self.settings.by, group)

    def made_by(self, command: str, **own: object) -> dict[str, str]:
        return self._provenance.made_by(command, self._signature(**own))

    def _signature(self, **own: object) -> str:
        settings = self.settings
        return signature(
            by=",".join(settings.by) or None,
            text=settings.field or "english",
            flagged="kept" if settings.keep_flagged else None,
            **own,
            resamples=settings.resamples,
            seed=settings.seed,
        )

    def rows(
        self, kind: str, rows: Iterable[Record], stage: str = "", **more: object
    ) -> list[Record]:
        """A row's `group` comes as a tuple, and becomes a name and a field for each part."""
        by = self.settings.by
        named = (
            with_parts({**row, "group": group_name(row["group"])}, by, row["group"])
            if "group" in row
            else row
            for row in rows
        )
        return self._provenance.marked(kind, named, stage or kind, self._signature(**more))


def with_parts(row: Record, by: Sequence[str], values: Group) -> Record:
    """The values of --by follow the row's name. One that clashes with a field gets `by_`."""
    parts = {
        f"by_{name}" if row.get(name, value) != value else name: value
        for name, value in zip(by, values, strict=True)
        if value
    }
    return {**dict(islice(row.items(), 1)), **parts, **row}


def group_name(group: Group) -> str:
    return "/".join(filter(None, group)) or "all"


def require_groups(settings: CorpusSettings) -> None:
    if not settings.by:
        raise UsageError("--by needs a field, such as kind or lang.")


class Tally:
    """Sums of numbers for each image and group."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._sums: dict[Group, dict[str, array[float]]] = {}

    def add(self, group: Group, unit: str, values: Sequence[float]) -> None:
        units = self._sums.setdefault(group, {})
        earlier = units.get(unit)
        units[unit] = array("d", values if earlier is None else map(add, earlier, values))

    def table(self, groups: Sequence[Group]) -> Array:
        """Images by groups by numbers. Images are sorted, so that input order changes nothing."""
        units = sorted({unit for group in groups for unit in self._sums[group]})
        rows = {unit: row for row, unit in enumerate(units)}
        table = np.zeros((len(units), len(groups), self._width))
        for column, group in enumerate(groups):
            for unit, values in self._sums[group].items():
                table[rows[unit], column] = values
        return table

    def tables(self, groups: Sequence[Group]) -> Iterator[tuple[Sequence[Group], Array]]:
        """Two groups come together, to be tested. More come one by one, to save memory."""
        for together in [groups] if len(groups) == 2 else [[group] for group in groups]:
            yield together, self.table(together)


def difference_fields(difference: Estimate, prefix: str = "") -> Record:
    """This group minus the other one."""
    name = f"{prefix}difference"
    return {**difference.fields(name, f"{name}_"), f"{prefix}p": difference.p}
