"""What `caption` and `translate` share: the cache, dry runs and resuming."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from capvar_cli.engine.cache import ResultCache
from capvar_cli.engine.engines import LOCAL, Engine
from capvar_cli.engine.stage import Stage, Task, count_work, run_on
from capvar_cli.errors import UsageError
from capvar_cli.records import log
from capvar_cli.records.batches import Expanded
from capvar_cli.records.fields import made_by_of
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import Record, where
from capvar_cli.records.resume import recover, written_records
from capvar_cli.records.shards import WHOLE, Shard
from capvar_cli.records.signatures import Signature


class GenerationStage(Stage[Task]):
    @abstractmethod
    def expand(self, record: Record) -> Iterable[Record]:
        """The records that one of the input becomes, before their texts are made."""

    @staticmethod
    @abstractmethod
    def identity(record: Record) -> Hashable:
        """What an expanded record has both before and after the stage."""

    def settings_like(self, earlier: Signature) -> Record:
        """This run's value for each setting that a resumed file must share with it."""
        return {}


@dataclass(frozen=True)
class RunOptions:
    use_cache: bool = True
    dry_run: bool = False  # then the only output is a record that counts the requests
    finished: Counter[Hashable] = field(default_factory=Counter)  # identities to leave out
    engine: Engine = LOCAL
    shard: Shard = WHOLE
    resumed: Path | None = None  # an earlier run's output, whose records are left out too


def _check_resumable(stage: GenerationStage[Any], path: Path) -> None:
    seen = set()
    for record in written_records(path):
        if not (written := made_by_of(record).get(stage.name)) or written in seen:
            continue
        seen.add(written)
        earlier = Signature.parse(written)
        differences = [
            f"`{name}` is {earlier.get(name, 'not set')} there and {now or 'not set'} now"
            for name, value in stage.settings_like(earlier).items()
            if (now := None if value is None else str(value)) != earlier.get(name)
        ]
        if differences:
            raise UsageError(
                f"--resume: {where(record)} was made with other settings: "
                f"{'; '.join(differences)}. Use the same options, or choose another -o."
            )


def generate(
    make: Callable[[], GenerationStage[Any]], records: Iterable[Record], options: RunOptions
) -> Iterator[Record]:
    stage, left = make(), Counter(options.finished)
    if options.resumed:
        _check_resumable(stage, options.resumed)
        left += recover(options.resumed, stage.identity)

    def unfinished(record: Record) -> Iterator[Record]:
        for expanded in stage.expand(record):
            if left and left[identity := stage.identity(expanded)]:
                left[identity] -= 1
                log.count("already in the output")
            else:
                yield expanded

    wanted = Expanded(options.shard.of(records), unfinished)
    if not options.dry_run:
        known = options.shard.of(records.ahead()) if isinstance(records, RecordReader) else ()
        ahead: Iterator[Record] = chain.from_iterable(map(make().expand, known))
        ahead = log.within(log.RunLog(held=[]), ahead)
        return run_on(options.engine, make, wanted, options.use_cache, ahead)
    cache = ResultCache() if options.use_cache else None
    return iter([count_work(stage, wanted, cache)])
