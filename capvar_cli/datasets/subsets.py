"""`sample` and `split`: seeded subsets of the records, whatever their order."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, cast

from capvar_cli.engine.cache import content_key
from capvar_cli.errors import BadRecordError
from capvar_cli.records import fields, log
from capvar_cli.records.kinds import TextRecord
from capvar_cli.records.record import Record, updated
from capvar_cli.records.signatures import signature
from capvar_cli.records.spool import Spool

Records = Iterable[Record]


class _Entry(NamedTuple):
    lot: str  # a seeded hash of the content, so that the input's order draws nothing
    group: str
    position: int


def _turns(entries: list[_Entry]) -> Iterator[tuple[int, _Entry]]:
    """Each after its place in its group, from 1."""
    sizes: Counter[str] = Counter()
    for entry in sorted(entries):
        sizes[entry.group] += 1
        yield sizes[entry.group], entry


def _evenly(entries: list[_Entry], count: int, totals: Counter[str]) -> list[_Entry]:
    """Each next text is from the group that this image, and then all images, have least of."""
    if len(entries) < count:
        log.count("images with fewer texts than asked")
    ranked = sorted((turn, totals[entry.group], entry) for turn, entry in _turns(entries))
    chosen = [entry for _, _, entry in ranked[:count]]
    totals.update(entry.group for entry in chosen)
    return chosen


def _signed(record: Record, stage: str, settings: str, **more: str) -> TextRecord:
    made_by = {**fields.made_by_of(record), stage: settings}
    return cast(TextRecord, updated(record, **more, made_by=made_by))


def sample_records(
    records: Records, images: int | None, per_image: int | None, balance: str | None, seed: int
) -> Iterator[TextRecord]:
    """The chosen records, in their order."""
    by_image = defaultdict(list)
    with Spool() as spool:
        for record in log.progress(records):
            log.count("records")
            if fields.has_failed(record):
                continue
            try:
                image = fields.image_of(record)
                group = fields.group_of(record, balance) if balance else ""
                fields.made_by_of(record)
            except BadRecordError as error:
                yield from log.failed(cast(TextRecord, record), error)
                continue
            lot = content_key(seed, image, group, repr(fields.lookup(record, "text")))[:16]
            by_image[image].append(_Entry(lot, group, spool.add(record)))
        names = sorted(by_image, key=lambda image: content_key(seed, image))[:images]
        if images and 0 < len(names) < images:
            log.warn(f"there are only {len(names):,} images, so all are taken.")
        totals, chosen = Counter[str](), []
        for entries in map(by_image.__getitem__, names):
            chosen += _evenly(entries, per_image, totals) if per_image else entries
        if balance and chosen and not per_image:
            smallest = min(Counter(entry.group for entry in chosen).values())
            chosen = [entry for turn, entry in _turns(chosen) if turn <= smallest]
        for group, count in sorted(Counter(entry.group for entry in chosen).items()):
            log.count(f"drawn from {group}" if group else "drawn", count)
        settings = signature(images=images, per_image=per_image, balance=balance, seed=seed)
        for position in sorted(entry.position for entry in chosen):
            yield _signed(spool.get(position), "sample", settings)


def _digest(record: Record, name: str, folder: Path | None) -> str:
    """Of the picture where its file is at hand, or else its name."""
    with suppress(BadRecordError, OSError):
        if folder or Path(name).exists():
            from capvar_cli.datasets.pictures import examined
            from capvar_cli.models.images import image_file

            return examined(image_file(record, folder))[-1]
    return name


class _Units:
    """What `split` keeps on one side: images, or the values of another field."""

    def __init__(self, by: str, folder: Path | None) -> None:
        self._by, self._folder = by, folder
        self._uses: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        self._kinds: defaultdict[str, set[str]] = defaultdict(set)
        self._copied: set[str] = set()
        self._pictures: dict[tuple[str, str], str] = {}  # by id and path
        self._with_picture: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, record: Record) -> str:
        fields.made_by_of(record)
        unit = fields.group_of(record, self._by)
        image = fields.image_of(record)
        use = repr([image, record.get("pair"), record.get("article")])
        if (kind := record.get("kind")) in ("caption", "description"):
            text = " ".join(fields.text_of(record).casefold().split())
            kinds = self._kinds[content_key(use, text)[:16]]
            kinds.add(kind)
            if len(kinds) == 2:
                self._copied.add(unit)
        # Concadia gives each use of a picture its own file name, and keeps the address.
        self._uses[str(record.get("url") or image)].add((unit, use))
        if (key := (image, str(record.get("path")))) not in self._pictures:
            self._pictures[key] = _digest(record, str(record.get("path") or image), self._folder)
        self._with_picture[self._pictures[key]].add(unit)
        return unit

    def settled(self) -> tuple[dict[str, str], set[str]]:
        """The unit whose side each unit takes, and those that would give a test's answer away."""
        forced = {unit for uses in self._uses.values() if len(uses) > 1 for unit, _ in uses}
        forced |= self._copied
        leaders = {unit: unit for units in self._with_picture.values() for unit in units}
        shared = [units for units in self._with_picture.values() if len(units) > 1]
        counts = Counter(unit for units in shared for unit in units)
        for units in shared:
            # Copies count as one image. What ties articles or further pictures goes to train.
            if self._by == "image" and not any(u in forced or counts[u] > 1 for u in units):
                leaders |= dict.fromkeys(units, min(units))
            else:
                forced |= units
        return leaders, forced


def _sides(units: set[str], forced: set[str], ratios: Sequence[float], seed: int) -> dict[str, str]:
    free = sorted(units - forced, key=lambda unit: content_key(seed, unit))
    val, test = (round(len(units) * ratio / sum(ratios)) for ratio in ratios[1:])
    if val + test > len(free):
        log.warn("so many images have to go to train that val and test are smaller than asked.")
        val, test = round(len(free) * val / (val + test)), len(free)
    elif units and ((ratios[1] and not val) or (ratios[2] and not test)):
        log.warn(f"with only {len(units)} to split, val or test is empty.")
    return dict.fromkeys(free[:val], "val") | dict.fromkeys(free[val : val + test], "test")


def split_records(
    records: Records, ratios: Sequence[float], by: str, images: Path | None, seed: int
) -> Iterator[TextRecord]:
    units = _Units(by, images)
    with Spool() as spool:
        for record in log.progress(records):
            try:
                spool.add((None if fields.has_failed(record) else units.add(record), record))
            except BadRecordError as error:
                for failed in log.failed(record, error):
                    spool.add((None, failed))
        leaders, forced = units.settled()
        sides = _sides(set(leaders.values()), forced, ratios, seed)
        settings = signature(ratios=",".join(f"{ratio:g}" for ratio in ratios), by=by, seed=seed)
        for unit, read in spool:
            if unit is None:
                yield read
                continue
            if read.get("split"):
                log.warn("the records already have a `split`, which is replaced.")
            log.count(side := sides.get(leaders[unit], "train"))
            if leaders[unit] in forced:
                log.count("in train for a repeated image or text")
            yield _signed(read, "split", settings, split=side)
