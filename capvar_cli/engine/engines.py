"""Where work runs: in this process, in several, or on Ray. Output keeps the input's order."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from capvar_cli.engine.machine import cpu_count
from capvar_cli.engine.workers import Load, Outcome, Worker, plan_of, replay
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.records.record import Record


@dataclass(frozen=True)
class Engine:
    name: str = "local"
    jobs: int | None = None  # by default one process, or all that a cluster has room for
    ray_address: str | None = None

    def __post_init__(self) -> None:
        if self.ray_address and self.name != "ray":
            raise UsageError("--ray-address joins a cluster. Add --engine ray.")
        if self.name == "ray" and not find_spec("ray"):
            raise UsageError("--engine ray needs Ray. Install it with: pip install 'capvar[ray]'")

    @property
    def is_in_process(self) -> bool:
        return self.name == "local" and (self.jobs or 1) == 1

    def map(
        self,
        load: Load,
        chunks: Iterable[Any],
        *,
        device: str = "cpu",
        has_more_soon: Callable[[], bool] = lambda: True,
    ) -> Iterator[Record]:
        """`load` runs once in each process, and gives the function from a chunk to its records.

        `device` is what the work asks for: `cuda`, `auto` for a GPU if there is one, or `cpu`.
        """
        if self.is_in_process:
            work = load()
            yield from (record for chunk in chunks for record in work(chunk))
            return
        plan = plan_of(load)
        if self.name == "ray":
            from capvar_cli.engine.cluster import on_ray

            outcomes = on_ray(plan, chunks, self.jobs, self.ray_address, device)
        else:
            outcomes = _in_processes(plan, chunks, self.jobs or 1, has_more_soon)
        try:
            for outcome in outcomes:
                yield from replay(outcome)
        finally:
            outcomes.close()


LOCAL = Engine()

_workers: list[Worker] = []


def _start(plan: bytes, threads: int) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    # A worker must not keep the pipeline's pipe open, nor outlive a parent that got `kill -9`.
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    _workers.append(Worker(plan, {"OMP_NUM_THREADS": str(threads)}))


def _work(chunk: Any) -> Outcome:
    return _workers[0](chunk)


def _in_processes(
    plan: bytes, chunks: Iterable[Any], jobs: int, has_more_soon: Callable[[], bool]
) -> Generator[Outcome, None, None]:
    if sys.platform == "win32":
        jobs = min(jobs, 61)  # the most processes that it can wait for
    others = set(multiprocessing.active_children())
    context, threads = multiprocessing.get_context("spawn"), max(1, cpu_count() // jobs)
    pool = ProcessPoolExecutor(jobs, context, _start, (plan, threads))
    waiting: deque[Future[Outcome]] = deque()
    try:
        try:
            for chunk in chunks:
                waiting.append(pool.submit(_work, chunk))
                while waiting and (len(waiting) > 2 * jobs or not has_more_soon()):
                    yield waiting.popleft().result()
        except CapvarError:  # what was read before a fault is not lost
            yield from (future.result() for future in waiting)
            raise
        yield from (future.result() for future in waiting)
    except BrokenProcessPool:
        raise CapvarError(
            "a worker was killed, perhaps for want of memory. Lower --jobs."
        ) from None
    finally:
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        pool.shutdown(cancel_futures=True)
