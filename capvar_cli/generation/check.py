"""`check`: flag what is wrong with any texts, and count it by group."""

import hashlib
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import cast

from capvar_cli.engine.engines import Engine
from capvar_cli.engine.stage import Stage, run_on
from capvar_cli.errors import BadRecordError, check_choice
from capvar_cli.generation.faults import FAULTS, unexpected_language
from capvar_cli.records import fields, log
from capvar_cli.records.batches import Expanded
from capvar_cli.records.diskmap import DiskMap, disk_map
from capvar_cli.records.inclusion import is_usable
from capvar_cli.records.kinds import TextRecord, require_kind
from capvar_cli.records.record import Record, updated, where
from capvar_cli.records.signatures import signature

WRONG_LANGUAGE, DUPLICATE = "wrong-language", "duplicate"
CHECKS = (*FAULTS, WRONG_LANGUAGE, DUPLICATE)
NAMED_GROUPS = 40

Task = tuple[str, str | None]  # a text, and its language if that is stated


def _text(record: Record) -> str:
    """A table's empty cell is null or NaN."""
    is_null = fields.lookup(record, "text") is None and ("text" in record or "caption" in record)
    return "" if is_null else fields.text_of(record).strip()


class CheckStage(Stage[Task]):
    name, batch_size = "check", 1024

    def __init__(self, wanted: Collection[str]) -> None:
        self._wanted = wanted
        self._signature = signature(only=None if len(wanted) == len(CHECKS) else ",".join(wanted))

    def retries(self, stage: str | None) -> bool:
        return stage == self.name  # checking mends nothing else

    def task(self, record: Record) -> Task:
        require_kind(record, "text")
        return _text(record), fields.stated_language(record)

    def signature(self, task: Task) -> str:
        return self._signature

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Record]]:
        return ((task, self._findings(*task)) for task in tasks)

    def _findings(self, text: str, language: str | None) -> Record:
        wanted = (name for name in FAULTS if name in self._wanted)
        flags = [name for name in wanted if FAULTS[name](text, language or "en")]
        is_judged = WRONG_LANGUAGE in self._wanted and not {"empty", "refusal"} & {*flags}
        if is_judged and (detected := unexpected_language(text, language)):
            return {"flags": [*flags, WRONG_LANGUAGE], "detected_lang": detected}
        return {"flags": flags}


def _is_duplicate(record: Record, seen: DiskMap) -> bool:
    """Two sources that agree are no duplicates: dropping one's text would bias a comparison."""
    words = unicodedata.normalize("NFKC", _text(record)).casefold().rstrip(".。 ").split()
    image = fields.lookup(record, "image")
    setting = [
        str(image).removesuffix(".0") if isinstance(image, float) else str(image),
        fields.language_of(record),
        *(record.get(name) for name in ("source", "kind", "pair")),
    ]
    key = hashlib.blake2b(repr([setting, words]).encode(), digest_size=12).digest()
    return bool(words) and not seen.add(key)


def _without_stale_flags(record: Record, wanted: Collection[str]) -> Record:
    """A text may have been mended since an earlier check."""
    with suppress(BadRecordError):  # the stage meets the same fault, and reports it
        stages = fields.made_by_of(record).keys() if record.get("flags") else set()
        # A generator's flags can say what no text shows, such as that the token limit was reached.
        is_generated = not stages.isdisjoint({"caption", "translate", "fuse"})
        if (is_generated or "check" in stages) and not record.get("error"):
            stale = {DUPLICATE, "chatter"} if is_generated else CHECKS
            flags = [f for f in fields.flags_of(record) if not (f in stale and f in wanted)]
            record = updated(record, flags=flags)
            if WRONG_LANGUAGE not in flags:
                record.pop("detected_lang", None)
    return record


def _count(record: Record, flags: Sequence[str], by: Sequence[str], named: set[str]) -> None:
    """Counts each flag under the record's group. `named` are the groups that have been."""
    log.count("flagged")
    stated = {**record, "lang": fields.stated_language(record)}
    values = (fields.lookup(stated, name) for name in by)
    group = " ".join(str(value)[:60] for value in values if value not in (None, ""))
    if len(named) < NAMED_GROUPS:
        named.add(group)
    group = group if group in named else "other groups"
    for flag in flags:
        log.count(f"{flag} in {group}" if group else flag)
    if WRONG_LANGUAGE in flags and not fields.stated_language(record):
        log.warn(
            f"{where(record)}: this has no `lang`, so it should be English, and is not. "
            "Give `capvar import` its --lang.",
            kind="no language",
        )


def check_texts(
    records: Iterable[Record], only: Sequence[str], by: Sequence[str], drop: bool, engine: Engine
) -> Iterator[TextRecord]:
    for name in only:
        check_choice(name, CHECKS, "--only")
    wanted, named = [name for name in CHECKS if name in only or not only], set[str]()
    fresh = Expanded(records, lambda record: [_without_stale_flags(record, wanted)])
    with disk_map() as seen:
        for record in run_on(engine, partial(CheckStage, wanted), fresh):
            if is_usable(record, keep_flagged=True):
                if DUPLICATE in wanted and _is_duplicate(record, seen):
                    record["flags"] = [*fields.flags_of(record), DUPLICATE]
                if found := [flag for flag in fields.flags_of(record) if flag in wanted]:
                    _count(record, found, by, named)
                    if drop:
                        log.count("dropped")
                        continue
            yield cast(TextRecord, record)
