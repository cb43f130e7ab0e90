"""What `caption` and `translate` share: dry runs, resuming, and taking their own output again."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from capvar_cli.engine.cache import ResultCache
from capvar_cli.engine.engines import Engine
from capvar_cli.engine.stage import Stage, Task, count_work, run_on
from capvar_cli.errors import UsageError
from capvar_cli.records import fields, log, reader
from capvar_cli.records.record import Record, where
from capvar_cli.records.signatures import Signature
from capvar_cli.records.streams import Expanded, Filtered, Shard

_REVISION = re.compile("@[0-9a-f]{12}")


class GenerationStage(Stage[Task]):
    # New records by their ids, held back while the input may bring an earlier run's version.
    expected: dict[str, Record]

    @abstractmethod
    def expand(self, record: Record) -> Iterable[Record]:
        """The records that one of the input becomes, before their texts are made."""

    @abstractmethod
    def identity(self, record: Record) -> Hashable:
        """What an expanded record has both before and after the stage."""

    @abstractmethod
    def settings_like(self, earlier: Signature) -> Record:
        """This run's value for each setting that an earlier record must share with it."""

    def differences(self, written: str) -> list[str]:
        earlier = Signature.parse(written)
        return [
            f"`{name}` is {earlier.get(name, 'not set')} there "
            f"and {'not set' if value is None else value} now"
            for name, value in self.settings_like(earlier).items()
            # A stored signature may name a model without its revision.
            if earlier.get(name, "None") not in (str(value), _REVISION.sub("", str(value)))
        ]

    def overdue(self) -> Iterator[Record]:
        """The expected records that have not come, and are to be made."""
        held, self.expected = self.expected, {}
        yield from held.values()


def _check_resumable(stage: GenerationStage[Any], path: Path) -> None:
    differences = cache(stage.differences)
    for record in reader.written_records(path):
        if (written := fields.made_by_of(record).get(stage.name)) and differences(written):
            raise UsageError(
                f"--resume: {where(record)} was made with other settings: "
                f"{'; '.join(differences(written))}. Use the same options, or choose another -o."
            )


def generate(
    engine: Engine,
    shard: Shard,
    use_cache: bool,
    dry_run: bool,
    resumed: Path | None,
    make: Callable[[], GenerationStage[Any]],
    records: Iterable[Record],
) -> Iterator[Any]:
    """The records that `resumed` lacks, or for a dry run one that counts the requests."""
    stage, finished = make(), Counter[Hashable]()
    if resumed:
        _check_resumable(stage, resumed)
        finished = reader.recover(resumed, stage.identity)

    def unfinished(record: Record) -> list[Record]:
        if finished and finished[identity := stage.identity(record)]:
            finished[identity] -= 1
            log.count("already in the output")
            return []
        return [record]

    expanded = Expanded(shard.of(records), stage.expand)
    wanted = Expanded(Filtered(expanded, chain(expanded, stage.overdue())), unfinished)
    if dry_run:
        return iter([count_work(stage, wanted, ResultCache() if use_cache else None)])
    known = shard.of(records.ahead()) if hasattr(records, "ahead") else ()
    scout = make()  # since expanding a record changes what a stage has seen
    coming = chain(chain.from_iterable(map(scout.expand, known)), scout.overdue())
    ahead = (record for record in coming if not (finished and finished[scout.identity(record)]))
    return run_on(engine, make, wanted, use_cache, log.within(log.RunLog(held=[]), ahead))
