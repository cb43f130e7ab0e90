"""The runner of every per-record stage: batching, de-duplication, caching, errors and progress."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from capvar_cli.engine.cache import ResultCache
from capvar_cli.engine.engines import Engine
from capvar_cli.engine.workers import Work
from capvar_cli.errors import BadRecordError
from capvar_cli.records import fields, log
from capvar_cli.records.log import EARLIER_ERRORS, FAILED
from capvar_cli.records.record import ERROR_STAGE_FIELD, Record, updated
from capvar_cli.records.streams import batches, has_more_soon

Task = TypeVar("Task", bound=Hashable)
Result = Record | BadRecordError


class Stage(ABC, Generic[Task]):
    """Adds fields to records. It loads its model when the first task needs it."""

    name: str
    batch_size: int
    # What a cluster should give it: `cuda`, `auto` for a GPU if there is one, or `cpu`.
    device = "cpu"
    # Flags that this stage sets, and so clears when it runs on a record again.
    own_flags: frozenset[str] = frozenset()
    # Whether the progress bar counts what lies ahead, which is then all of the input or none.
    shows_time_left = False

    @abstractmethod
    def task(self, record: Record) -> Task | None:
        """All that the result depends on; None passes the record on. May raise BadRecordError."""

    @abstractmethod
    def run(self, tasks: Sequence[Task]) -> Iterable[tuple[Task, Result]]:
        """Each task with its result, in any order, as soon as it is finished."""

    @abstractmethod
    def signature(self, task: Task, result: Record) -> str:
        """The model and the settings that made the result."""

    def retries(self, stage: str | None) -> bool:
        """Whether it takes a record with that stage's `error`. None is an unknown stage."""
        return stage in (self.name, None)

    def preview(self, records: Iterable[Record]) -> None:
        """Sees records in the main process, before any work on them, to say what it will do."""

    def cache_key(self, task: Task) -> str | None:
        """Of the content, the model and the settings. None where results are not worth keeping."""
        return None

    def is_stale(self, result: Record) -> bool:
        """Whether a cached result is to be made again."""
        return False

    def requests(self, task: Task) -> int:
        """How many calls of a model the task takes."""
        return 1

    def fields(self, task: Task, result: Record) -> Record:
        """What a result adds to a record. This runs on cached results too."""
        return result

    def finish(self, record: Record) -> Record:
        """Sees each finished record, to count what the closing line should mention."""
        return record


def _load(make: Callable[[], Stage[Any]], use_cache: bool) -> Work:
    cache = ResultCache() if use_cache else None
    return partial(_run_batch, make(), cache=cache)


def run_on(
    engine: Engine,
    make: Callable[[], Stage[Any]],
    records: Iterable[Record],
    use_cache: bool = False,
    ahead: Iterable[Record] = (),
) -> Iterator[Record]:
    """The records in their order, each with the stage's fields or an `error`.

    Each of the engine's processes makes its own stage, so `make` is pickled. `ahead` is
    what is known of the input before it is read, for the stage's `preview`.
    """
    stage = make()
    stage.preview(ahead)

    def previewed(batch: list[Record]) -> list[Record]:
        stage.preview(batch)
        return batch

    done = engine.map(
        partial(_load, make, use_cache),
        map(previewed, filter(None, batches(records, stage.batch_size))),
        device=stage.device,
        has_more_soon=partial(has_more_soon, records),
    )
    return iter(log.progress(done, ahead=ahead if stage.shows_time_left else ()))


def count_work(
    stage: Stage[Any], records: Iterable[Record], cache: ResultCache | None = None
) -> Record:
    """What a run would do, without doing it. Retries come on top."""
    counts = dict.fromkeys(("records", "requests", "cached"), 0)
    seen: set[str | None] = set()
    for batch in batches(records, stage.batch_size):
        if cache is None:  # then only the repeats within a batch are spared
            seen.clear()
        for record in batch:
            counts["records"] += 1
            task = _task_for(stage, record)
            if isinstance(task, BadRecordError):
                log.failed(record, task)
            elif task is not None and (key := stage.cache_key(task)) not in seen:
                seen.add(key)
                if _cached(stage, task, cache) is None:
                    counts["requests"] += stage.requests(task)
                else:
                    counts["cached"] += 1
    log.count("requests would be made", counts["requests"])
    return {**counts, FAILED: log.current().counts[FAILED]}


def _task_for(stage: Stage[Any], record: Record) -> Any:
    log.count("records")
    origin, error = fields.lookup(record, ERROR_STAGE_FIELD), fields.lookup(record, "error")
    if error and not stage.retries(origin):
        log.count(EARLIER_ERRORS)
        return None
    if fields.is_bare_image(record):
        return None
    task: Any
    try:
        fields.flags_of(record)
        fields.made_by_of(record)
        task = stage.task(record)
    except BadRecordError as fault:
        # Another stage's error is the first cause, and this one only follows from it.
        task = None if error and origin != stage.name else fault
    if error:
        log.count(EARLIER_ERRORS if task is None else "earlier errors tried again")
    return task


def _cached(stage: Stage[Any], task: Any, cache: ResultCache | None) -> Record | None:
    result = cache.get(key) if cache is not None and (key := stage.cache_key(task)) else None
    return None if result is None or stage.is_stale(result) else result


def _run_batch(
    stage: Stage[Any], batch: list[Record], cache: ResultCache | None
) -> Iterator[Record]:
    tasks = [_task_for(stage, record) for record in batch]
    results: dict[Any, Result] = {}
    to_do = []
    for task in dict.fromkeys(task for task in tasks if task is not None):
        if isinstance(task, BadRecordError):
            results[task] = task
        elif (known := _cached(stage, task, cache)) is not None:
            results[task] = known
            log.count("from the cache")
        else:
            to_do.append(task)
    arriving = iter(stage.run(to_do) if to_do else ())
    for record, task in zip(batch, tasks, strict=True):
        if task is None:
            yield record
            continue
        while task not in results:
            finished, result = next(arriving)
            results[finished] = result
            if (
                cache is not None
                and isinstance(result, dict)
                and (key := stage.cache_key(finished))
            ):
                cache.put(key, result)
        try:
            yield _with_result(stage, record, task, results[task])
        except BadRecordError as error:
            yield from log.failed(record, error)


def _with_result(stage: Stage[Any], record: Record, task: Any, result: Result) -> Record:
    if isinstance(result, BadRecordError):
        raise result
    added = dict(stage.fields(task, result))
    flags = [flag for flag in fields.flags_of(record) if flag not in stage.own_flags]
    flags += [flag for flag in added.pop("flags", ()) if flag not in flags]
    if flags or "flags" in record:
        added["flags"] = flags
    added["made_by"] = {**fields.made_by_of(record), stage.name: stage.signature(task, result)}
    finished = updated(record, **added)
    return stage.finish(fields.without_error(finished) if fields.has_error(record) else finished)
