"""`split`: train, val and test, with each image or article on one side."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from capvar_cli.engine.cache import content_key
from capvar_cli.errors import BadRecordError, UsageError
from capvar_cli.records import fields, log
from capvar_cli.records.inclusion import has_failed
from capvar_cli.records.record import Record, updated
from capvar_cli.records.signatures import signature
from capvar_cli.records.spool import Spool


class _Leaks:
    """Finds the units that would give a test's answer away, and so go to train."""

    def __init__(self) -> None:
        self._uses: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        self._kinds: defaultdict[str, set[str]] = defaultdict(set)
        self._copied: set[str] = set()

    def add(self, record: Record, unit: str) -> None:
        image, use = fields.image_of(record), repr([record.get("pair"), record.get("article")])
        # Concadia gives each use of a picture its own file name, and keeps the address.
        self._uses[str(record.get("url") or image)].add((unit, f"{image} {use}"))
        if (kind := record.get("kind")) in ("caption", "description"):
            text = " ".join(fields.text_of(record).casefold().split())
            kinds = self._kinds[content_key(image, use, text)[:16]]
            kinds.add(kind)
            if len(kinds) == 2:
                self._copied.add(unit)

    def units(self) -> set[str]:
        return self._copied | {
            unit for uses in self._uses.values() if len(uses) > 1 for unit, _ in uses
        }


def _sides(units: set[str], forced: set[str], ratios: Sequence[float], seed: int) -> dict[str, str]:
    free = sorted(units - forced, key=lambda unit: content_key(seed, unit))
    val, test = (round(len(units) * ratio / sum(ratios)) for ratio in ratios[1:])
    if val + test > len(free):
        log.warn("so many images have to go to train that val and test are smaller than asked.")
        val, test = round(len(free) * val / (val + test)), len(free)
    elif units and any(
        ratio and not count for ratio, count in zip(ratios[1:], (val, test), strict=True)
    ):
        log.warn(f"with only {len(units)} to split, val or test is empty.")
    return dict.fromkeys(free[:val], "val") | dict.fromkeys(free[val : val + test], "test")


def split_records(
    records: Iterable[Record],
    *,
    ratios: Sequence[float] = (80, 10, 10),
    by: str = "image",
    seed: int = 0,
) -> Iterator[Record]:
    if len(ratios) != 3 or not all(0 <= ratio < 1e9 for ratio in ratios) or not sum(ratios):
        raise UsageError("--ratios takes the shares of train, val and test, as 80,10,10.")
    leaks, units = _Leaks(), set()
    with Spool() as spool:
        for record in log.progress(records):
            try:
                if has_failed(record):
                    spool.add((None, record))
                    continue
                fields.made_by_of(record)
                leaks.add(record, unit := fields.group_of(record, by))
                units.add(unit)
                spool.add((unit, record))
            except BadRecordError as error:
                for failed in log.failed(record, error):
                    spool.add((None, failed))
        forced = leaks.units()
        sides = _sides(units, forced, ratios, seed)
        signed = signature(ratios=",".join(f"{ratio:g}" for ratio in ratios), by=by, seed=seed)
        for unit, record in spool:
            if unit is not None:
                if record.get("split"):
                    log.warn("the records already have a `split`, which is replaced.")
                made_by = {**fields.made_by_of(record), "split": signed}
                record = updated(record, split=sides.get(unit, "train"), made_by=made_by)
                log.count(record["split"])
                log.count("in train for a repeated image or text", unit in forced)
            yield record
