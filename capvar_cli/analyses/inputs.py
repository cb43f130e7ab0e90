"""What the analyses read: texts by group and image, or the elements of unions."""

import heapq
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any, NamedTuple

import langcodes
import numpy as np

from capvar_cli import defaults, limits
from capvar_cli.analyses import with_parts
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.graphs.graph import Part
from capvar_cli.graphs.store import Element, Image, ImageStore
from capvar_cli.measures.draws import Drawer, GroupSet
from capvar_cli.records import fields, log
from capvar_cli.records.kinds import kind_of, require_kind
from capvar_cli.records.record import AnyRecord, Record, where
from capvar_cli.records.signatures import Provenance, signature
from capvar_cli.statistics.inference import Array, Estimate, Ratios, divide

Group = tuple[str | None, ...]


class Bootstrap(NamedTuple):
    resamples: int
    seed: int


class Text(NamedTuple):
    group: Group
    unit: str  # what the bootstrap resamples: the image, or the text itself where it has none
    text: str
    record: Record


def optional_id(record: Record, name: str) -> str | None:
    return None if fields.lookup(record, name) in (None, "") else fields.identifier(record, name)


def field_language(record: Record, field: str) -> str | None:
    """That of a translation such as `text_de`, or else the record's own, if it states one."""
    translation = re.fullmatch(r"text_([a-z]{2,3})(_\w{2,4})*", field)
    if translation and langcodes.tag_is_valid(translation[1]):
        return translation[1]
    return fields.stated_language(record)


def group_name(group: Group) -> str:
    return "/".join(filter(None, group)) or "all"


def difference_fields(difference: Estimate, prefix: str = "") -> Record:
    """This group minus the other one."""
    name = f"{prefix}difference"
    return {**difference.fields(name, f"{name}_"), f"{prefix}p": difference.p}


@dataclass
class Corpus:
    """The input of the analyses of wording."""

    records: Iterable[Record]
    by: Sequence[str]
    field: str | None  # none means the English text
    keep_flagged: bool
    bootstrap: Bootstrap

    def __post_init__(self) -> None:
        self._provenance = Provenance()
        self._groups: set[Group] = set()

    def texts(
        self, *, needs_by: bool = True, read: Callable[[Record], str] | None = None
    ) -> Iterator[Text]:
        """Those that count. Unless it `needs_by`, a record may lack the fields of --by."""
        first_fault = None
        for number, record in enumerate(log.progress(self.records)):
            if kind_of(record) != "text":
                require_kind(record, "parsed")
            try:
                is_counted = fields.is_included(record, self.keep_flagged)
                if not is_counted or (not self.keep_flagged and fields.is_long_loop(record)):
                    continue
                group = tuple(
                    fields.group_of(record, name)
                    if needs_by or record.get(name) is not None
                    else None
                    for name in self.by
                )
                text = (read or self._chosen_text)(record)
                fields.stated_language(record)
                has_image = fields.lookup(record, "image") is not None
                unit = f"image {fields.image_of(record)}" if has_image else f"text {text}\0{number}"
                self._provenance.flags.update(fields.flags_of(record))
            except BadRecordError as error:
                first_fault = first_fault or f"{where(record)}: {error}"
                log.failed(record, error)
                continue
            self._provenance.add(record)
            self._groups.add(group)
            if len(self._groups) > limits.GROUPS:
                raise CapvarError(
                    f"--by {','.join(self.by)} makes more than {limits.GROUPS:,} groups, which is "
                    "the limit. Choose a field with fewer values."
                )
            log.count("texts")
            yield Text(group, unit, text, record)
        if first_fault and not self._groups:
            raise CapvarError(f"no text is usable. {first_fault}")

    def _chosen_text(self, record: Record) -> str:
        return fields.plain_field(record, self.field) if self.field else fields.english_text(record)

    @property
    def groups(self) -> list[Group]:
        """Known once the texts have been read."""
        return sorted(self._groups, key=lambda group: [value or "" for value in group])

    def signed(
        self, kind: str, rows: Iterable[Record], stage: str = "", **own: object
    ) -> list[Any]:
        """A row's `group` comes as a tuple, and becomes a name and a field for each part."""
        named = (
            with_parts({**row, "group": group_name(row["group"])}, self.by, row["group"])
            if "group" in row
            else row
            for row in rows
        )
        settings = {"by": ",".join(self.by) or None, "text": self.field or "english"}
        flagged = "kept" if self.keep_flagged else None
        text = signature(**settings, flagged=flagged, **own, **self.bootstrap._asdict())
        return self._provenance.marked(kind, named, stage or kind, text)


class Tally:
    """Sums of numbers for each image and group."""

    def __init__(self) -> None:
        self._sums: dict[Group, dict[str, array[float]]] = {}

    def add(self, group: Group, unit: str, values: Sequence[float]) -> None:
        units = self._sums.setdefault(group, {})
        earlier = units.get(unit)
        units[unit] = array("d", values if earlier is None else map(add, earlier, values))

    def ratios(
        self, corpus: Corpus, tops: Sequence[int], bottoms: Sequence[int]
    ) -> Iterator[tuple[Group, Array, list[Estimate], list[Estimate]]]:
        """Each group's sums by image, its ratios, and of two groups how its ratios differ.

        Images are sorted, so that input order changes nothing. More than two groups are taken one
        by one, to save memory.
        """
        groups, count = corpus.groups, len(tops)
        for together in [groups] if len(groups) == 2 else [[group] for group in groups]:
            sums = [self._sums[group] for group in together]
            nothing = [0] * len(next(iter(sums[0].values())))
            units = sorted(set().union(*sums))
            table = np.array([[own.get(unit, nothing) for own in sums] for unit in units], float)
            above, below = (table[..., part].reshape(len(units), -1) for part in (tops, bottoms))
            ratios = Ratios(above, below, *corpus.bootstrap)
            for at, group in enumerate(together):
                own, other = (range(n * count, (n + 1) * count) for n in (at, 1 - at))
                differences = map(ratios.difference, own, other) if len(together) == 2 else ()
                yield group, table[:, at], [*map(ratios.estimate, own)], [*differences]


def require_two_groups(store: ImageStore) -> None:
    if len(store.groups) < 2:
        raise CapvarError(
            f"all captions have one `{store.group_field}`, so there is nothing to compare. "
            "Name another field with --group."
        )


def signed(
    kind: str, rows: Iterable[Record], store: ImageStore, stage: str = "", **settings: object
) -> list[Any]:
    """The finished rows of an analysis of unions."""
    grouped = ({**row, "group_field": store.group_field} for row in rows)
    text = signature(group=store.group_field, **settings)
    return store.provenance.marked(kind, grouped, stage or kind, text)


def unit_of(row: AnyRecord) -> str:
    """What a group is, in a sentence."""
    field = str(row["group_field"])
    return "group" if "," in field else {"lang": "language"}.get(field, field)


def in_words(element: Element) -> str:
    """`car`, `red car` or `man ride horse`."""
    return " ".join(element[::-1] if len(element) == 2 else element)


def most_common(counts: Mapping[str, float], top: int = 10) -> dict[str, float]:
    """Ties go by name, and not by the order that they were counted in."""
    return dict(heapq.nsmallest(top, counts.items(), key=lambda pair: (-pair[1], pair[0])))


class Mentions:
    """How likely a draw of captions is to mention each element, for all images at once.

    A slot is one element of one image, and images are in the order of their ids. The chance that
    a draw misses an element is hypergeometric, so no draw has to be listed. Images with copies of
    a text are the exception, since some of their draws are ruled out.
    """

    def __init__(self, images: Iterable[Image], groups: list[str], part: Part, seed: int) -> None:
        self.groups, self._part, self._seed = groups, part, seed
        found = {
            image.id: (
                image.sizes(groups),
                image.counts(groups, part).astype(np.int16),
                image if image.has_copies else None,
            )
            for image in images
        }
        self.ids = sorted(found)
        sizes, blocks, copies = zip(*map(found.__getitem__, self.ids), strict=True)
        self._with_copies = {at: image for at, image in enumerate(copies) if image}
        self._captions, self._counts = np.array(sizes), np.hstack(blocks)
        self.owners = np.repeat(range(len(blocks)), [block.shape[1] for block in blocks])
        # The most captions that more than half of the images have, in each group.
        middle = np.sort(self._captions, 0)[(len(sizes) - 1) // 2]
        self.usual = Counter(dict(zip(groups, middle.tolist(), strict=True)))

    def fills(self, groups: GroupSet) -> Array:
        wanted = np.array([groups.count(group) for group in self.groups])
        return np.asarray((self._captions >= wanted).all(1))

    def rates(self, group: str) -> Array:
        """For each slot, the share of the group's captions that mention it."""
        at = self.groups.index(group)
        return divide(self._counts[at], self._captions[:, at][self.owners])

    def chances(self, groups: GroupSet) -> tuple[Array, Array]:
        """Each slot's chance to be in the set's union, and which images can fill the set."""
        missed, is_filled = np.ones(len(self.owners)), self.fills(groups)
        for group, wanted in Counter(groups).items():
            at = self.groups.index(group)
            present = self._captions[:, at][self.owners]
            for drawn in range(wanted):
                silent = np.maximum(present - self._counts[at] - drawn, 0)
                missed *= silent / np.maximum(present - drawn, 1)
        chances, drawer = 1 - missed, Drawer(groups, defaults.MAX_DRAWS, self._seed)
        for at, image in self._with_copies.items():
            if is_filled[at] and (draws := drawer.draws(image)[0]):
                slots = slice(*np.searchsorted(self.owners, [at, at + 1]))
                chances[slots] = image.mentions[self._part][np.array(draws)].any(1).mean(0)
            else:
                is_filled[at] = False
        return chances, is_filled

    def union_sizes(self, groups: GroupSet) -> Array:
        """One mean an image, NaN where it cannot fill the set."""
        chances, is_filled = self.chances(groups)
        sizes = np.bincount(self.owners, chances, len(self.ids))
        return np.where(is_filled, sizes, np.nan).round(12)
