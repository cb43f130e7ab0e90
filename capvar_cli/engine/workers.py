"""Work in another process, with its messages, counts and faults brought back."""

import os
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from capvar_cli.errors import CapvarError, explain
from capvar_cli.records import log
from capvar_cli.records.record import Record

Work = Callable[[Any], Iterable[Record]]
Load = Callable[[], Work]


@dataclass
class Outcome:
    records: list[Record] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    messages: list[log.Message] = field(default_factory=list)
    fault: CapvarError | None = None


def plan_of(load: Load) -> bytes:
    return pickle.dumps((load, log.current().command, log.current().on_error))


class Worker:
    def __init__(self, plan: bytes, environment: Mapping[str, str]) -> None:
        # Libraries read these when they are imported, which unpickling does.
        os.environ.update(environment)
        self._load, command, on_error = pickle.loads(plan)
        self._log = log.RunLog(command, on_error=on_error)
        self._work: Work | None = None

    def __call__(self, chunk: Any) -> Outcome:
        outcome = Outcome()
        self._log.counts, self._log.held = outcome.counts, outcome.messages
        try:
            with log.using(self._log):
                self._work = self._work or self._load()
                outcome.records.extend(self._work(chunk))
        except CapvarError as error:
            outcome.fault = error
        except Exception as error:  # not every error can be pickled
            outcome.fault = CapvarError(explain(error))
        return outcome


def replay(outcome: Outcome) -> Iterator[Record]:
    for message in outcome.messages:
        # Every worker says that it loads a model, which is to be heard once.
        log.current().emit(message._replace(kind=message.kind or message.text))
    log.current().counts.update(outcome.counts)
    yield from outcome.records
    if outcome.fault:
        raise outcome.fault
