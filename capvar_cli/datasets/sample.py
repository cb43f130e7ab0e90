"""`sample`: some of the images, some texts of each, or an even mix of groups."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from capvar_cli.engine.cache import content_key
from capvar_cli.errors import BadRecordError, UsageError
from capvar_cli.records import fields, log
from capvar_cli.records.inclusion import has_failed
from capvar_cli.records.record import Record, updated
from capvar_cli.records.signatures import signature
from capvar_cli.records.spool import Spool


class _Entry(NamedTuple):
    lot: str  # a seeded hash of the content, so that the input's order draws nothing
    group: str
    position: int


def _evenly(entries: list[_Entry], count: int, totals: Counter[str]) -> list[_Entry]:
    """Each next text is from the group that this image, and then all images, have least of."""
    left = defaultdict(list)
    for entry in sorted(entries, reverse=True):
        left[entry.group].append(entry)
    turns = [(0, totals[group], queue.pop()) for group, queue in left.items()]
    heapq.heapify(turns)
    chosen: list[_Entry] = []
    while turns and len(chosen) < count:
        taken, _, entry = heapq.heappop(turns)
        chosen.append(entry)
        totals[entry.group] += 1
        if left[entry.group]:
            heapq.heappush(turns, (taken + 1, totals[entry.group], left[entry.group].pop()))
    return chosen


def _equal_groups(entries: Iterable[_Entry]) -> list[_Entry]:
    by_group = defaultdict(list)
    for entry in sorted(entries):
        by_group[entry.group].append(entry)
    smallest = min(map(len, by_group.values()), default=0)
    return [entry for members in by_group.values() for entry in members[:smallest]]


def sample_records(
    records: Iterable[Record],
    *,
    images: int | None = None,
    per_image: int | None = None,
    balance: str | None = None,
    seed: int = 0,
) -> Iterator[Record]:
    """The chosen records, in their order."""
    if not (images or per_image or balance):
        raise UsageError("say what to draw: --images N, --per-image N or --balance FIELD.")
    by_image = defaultdict(list)
    with Spool() as spool:
        for record in log.progress(records):
            log.count("records")
            if has_failed(record):
                continue
            try:
                image, group = (
                    fields.image_of(record),
                    fields.group_of(record, balance) if balance else "",
                )
                fields.made_by_of(record)
            except BadRecordError as error:
                yield from log.failed(record, error)
                continue
            lot = content_key(seed, image, group, repr(fields.lookup(record, "text")))[:16]
            by_image[image].append(_Entry(lot, group, spool.add(record)))
        names = sorted(by_image, key=lambda image: content_key(seed, image))[:images]
        if images and 0 < len(names) < images:
            log.warn(f"there are only {len(names):,} images, so all are taken.")
        totals: Counter[str] = Counter()
        drawn = [
            _evenly(by_image[n], per_image, totals) if per_image else by_image[n] for n in names
        ]
        log.count(
            "images with fewer texts than asked",
            sum(len(queue) < (per_image or 0) for queue in drawn),
        )
        chosen = [entry for queue in drawn for entry in queue]
        chosen = _equal_groups(chosen) if balance and not per_image else chosen
        for group, count in sorted(Counter(entry.group for entry in chosen).items()):
            log.count(f"drawn from {group}" if group else "drawn", count)
        signed = signature(images=images, per_image=per_image, balance=balance, seed=seed)
        for record in map(spool.get, sorted(entry.position for entry in chosen)):
            yield updated(record, made_by={**fields.made_by_of(record), "sample": signed})
