"""An OpenAI-compatible server: its workers, its retries, and the parameters that it refuses."""

import queue
import random
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import orjson

from capvar_cli import defaults
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.generation.address import Address
from capvar_cli.generation.answers import Answer, TryAgainError
from capvar_cli.generation.reply import Reply
from capvar_cli.records import log
from capvar_cli.records.record import Record

if TYPE_CHECKING:
    from capvar_cli.generation.client import ChatClient

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

LONGEST_WAIT = 120
# This many records in a row that fail after all retries mean that the server is down.
FAILURES_IN_A_ROW = 8


@dataclass(frozen=True)
class EndpointSettings:
    url: str
    workers: int = defaults.WORKERS
    retries: int = defaults.RETRIES
    timeout: float = defaults.TIMEOUT_SECONDS
    parameters: Mapping[str, Any] = field(default_factory=dict)  # sent beside capvar's own


def _next_finished(finished: queue.SimpleQueue[Outcome]) -> Outcome:
    while True:  # on Windows, Ctrl-C cannot end a wait that has no limit
        with suppress(queue.Empty):
            return finished.get(timeout=1)


class Endpoint:
    def __init__(self, settings: EndpointSettings) -> None:
        self.settings = settings
        self._address = Address(settings.url)
        self.name = self._address.name
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._refused_parameters: set[tuple[str, str]] = set()
        self._paused_until, self._failures, self._has_answered = 0.0, 0, False

    @cached_property
    def _client(self) -> "ChatClient":
        from capvar_cli.generation.client import ChatClient

        return ChatClient(self._address, self.settings.workers, self.settings.timeout)

    def key_parts(self) -> list[Mapping[str, Any]]:
        """For a cache key. Without --param there is none, so earlier answers keep their keys."""
        return [dict(self.settings.parameters)] if self.settings.parameters else []

    def as_sent(self, dropped: Collection[str] = (), **settings: object) -> Record:
        """For a signature: `temperature`, `tokens`, `seed` and --param, as the server took them."""
        gone = {"tokens" if name == "max_tokens" else name for name in dropped}
        added = {
            name: value for name, value in self.settings.parameters.items() if name not in gone
        }
        written = self._address.redacted(orjson.dumps(added, option=orjson.OPT_SORT_KEYS).decode())
        return {
            **{name: value for name, value in settings.items() if name not in gone},
            # These two characters separate settings and signatures.
            "params": written.replace("|", r"\u007c").replace(";", r"\u003b") if added else None,
            "dropped": ",".join(sorted(dropped)) or None,
        }

    def map(
        self, work: Callable[[Job], Outcome], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Outcome | BadRecordError]]:
        """Outcomes as they finish. A job starts only when an earlier outcome has been taken."""
        finished: queue.SimpleQueue[tuple[Job, Any]] = queue.SimpleQueue()

        def run(job: Job) -> None:
            try:
                finished.put((job, work(job)))
            except Exception as error:
                if not isinstance(error, BadRecordError):
                    self._stopped.set()
                finished.put((job, error))

        jobs, running, fault = iter(jobs), 0, None
        while True:
            # One request goes first, so that a bad key costs one and not a volley.
            room = (self.settings.workers if self._has_answered else 1) - running
            for job in islice(jobs, 0 if fault else max(0, room)):
                # A daemon, so that Ctrl-C does not wait for a slow answer.
                threading.Thread(target=copy_context().run, args=[run, job], daemon=True).start()
                running += 1
            if not running:
                break
            try:
                # After a fault, answers that are about to arrive are still worth keeping.
                job, outcome = finished.get(timeout=2) if fault else _next_finished(finished)
            except queue.Empty:
                break
            running -= 1
            if not isinstance(outcome, Exception) or isinstance(outcome, BadRecordError):
                yield job, outcome
            elif not isinstance(outcome, InterruptedError):
                fault = fault or outcome
        if fault:
            raise fault

    def complete(self, model: str, messages: list[Record], **parameters: float) -> Reply:
        for attempt in range(self.settings.retries + 1):
            if self._stopped.wait(max(0, self._paused_until - time.monotonic())):
                raise InterruptedError
            try:
                reply = self._request(model, messages, {**parameters, **self.settings.parameters})
            except TryAgainError as error:
                last = error
                if error.is_unreachable and not self._has_answered and attempt:
                    break
                self._back_off(error, attempt)
            else:
                self._failures = 0
                return reply
        self._failures += 1
        if self._failures >= FAILURES_IN_A_ROW or (last.is_unreachable and not self._has_answered):
            raise CapvarError(
                f"{self.name} keeps failing: {last}. Check --endpoint and the server."
            )
        raise BadRecordError(f"{self.name} failed: {last}. Run again to retry this record.")

    def _back_off(self, error: TryAgainError, attempt: int) -> None:
        if attempt == self.settings.retries:
            return
        self._count("retries", 1)
        if error.wait is None:
            self._stopped.wait(min(8, 0.5 * 2**attempt) * random.uniform(0.75, 1))
        elif error.wait <= LONGEST_WAIT:  # the limit is the key's, so every worker waits
            self._paused_until = max(self._paused_until, time.monotonic() + error.wait)
        else:
            raise CapvarError(
                f"{self.name} asks to wait {error.wait:.0f} s: {error}. Run again then."
            )

    def _count(self, what: str, number: Any) -> None:
        with self._lock:
            log.count(what, number if isinstance(number, int) else 0)

    def _request(self, model: str, messages: list[Record], parameters: Record) -> Reply:
        sent = dict(parameters)
        if (model, "max_tokens") in self._refused_parameters:  # OpenAI's newer name for it
            sent["max_completion_tokens"] = sent.pop("max_tokens")
        dropped = [name for name in sent if (model, name) in self._refused_parameters]
        sent = {name: value for name, value in sent.items() if name not in dropped}
        self._count("requests", 1)
        answer = Answer(self._client.post(model, messages, sent), self._address)
        if refused := answer.refused_parameter(sent):
            self._refused_parameters.add((model, refused))
            if refused != "max_tokens":
                log.warn(
                    f"{model} does not take `{refused}` ({answer.cause}), so it is left out.",
                    kind=f"{model} refuses {refused}",
                )
            return self._request(model, messages, parameters)
        self._has_answered |= answer.is_success
        self._count("prompt tokens", answer.usage.get("prompt_tokens"))
        self._count("completion tokens", answer.usage.get("completion_tokens"))
        reply = answer.reply()
        if dropped:
            reply["dropped"] = [name.replace("max_completion", "max") for name in dropped]
        return reply
