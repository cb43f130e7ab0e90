"""What a run says on stderr (warnings, progress, the closing count) and does about bad input.

The functions here act on the run that is current, so nothing has to be handed down to use them.
Messages go to the logger `capvar`.
"""

import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, cast

from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records.record import ERROR_STAGE_FIELD, AnyRecord, updated, where

Item = TypeVar("Item")
Kind = TypeVar("Kind", bound=AnyRecord)
OnError = Literal["mark", "stop", "skip"]

SHOWN_FAULTS = 3
FAILED = "failed"
EARLIER_ERRORS = "with an earlier error"

# Windows' older console shows an escape sequence as it stands.
_CLEAR_LINE = f"\r{' ' * 79}\r" if sys.platform == "win32" else "\r\x1b[K"
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != 10}
_PLURAL_NOUN = re.compile(
    r"^(answer|caption|chart|context|error|file|image|item|name|note|object|page|participant"
    r"|record|reference|request|response|row|test|text|union|warning)s\b(?! that)"
)


def printable(text: str) -> str:
    """Users' text, with the characters that would steer a terminal written out."""
    return text.translate(_CONTROLS)


def counted(number: int, what: str) -> str:
    """`2 pages` and `1 page`."""
    return "1 " + _PLURAL_NOUN.sub(r"\1", what) if number == 1 else f"{number:,} {what}"


class _Stderr(logging.Handler):
    """Writes over a progress bar, to the stream that is stderr now, which notebooks replace."""

    def emit(self, record: logging.LogRecord) -> None:
        clear = _CLEAR_LINE if sys.stderr.isatty() else ""
        try:
            sys.stderr.write(f"{clear}{self.format(record)}\n")
        except OSError:  # as after `2>&1 | head`, which must not end the work
            self.handleError(record)


logger = logging.getLogger("capvar")
logger.addHandler(_Stderr())
logger.setLevel(logging.INFO)
logger.propagate = False


class Message(NamedTuple):
    level: int
    text: str
    kind: str | None = None  # messages of one kind are said only `times` times
    times: int = 1


@dataclass
class RunLog:
    command: str = ""
    quiet: bool = False
    on_error: OnError = "mark"
    counts: Counter[str] = field(default_factory=Counter)
    said: Counter[str] = field(default_factory=Counter)  # by kind
    held: list[Message] | None = None  # where this is a list, messages go to it and are not shown
    output: Path | int | None = None  # a file or a descriptor, which the run must not also read
    has_unexplained_input: bool = False  # an empty pipe, whose writer may have failed
    bar: Any = None  # one that shows the time that is left

    def emit(self, message: Message) -> None:
        if message.kind is not None:
            self.said[message.kind] += 1
            if self.said[message.kind] > message.times:
                return
        if self.held is not None:
            self.held.append(message)
        elif message.level >= logging.ERROR or not self.quiet:
            name = f"capvar {self.command}".strip()
            logger.log(message.level, "%s: %s", name, printable(message.text))

    def close(self) -> None:
        parts = [counted(number, what) for what, number in self.counts.items() if number]
        self.emit(Message(logging.INFO, ", ".join(parts) or "no records"))


_OUTSIDE_ANY_RUN = RunLog()
_current = ContextVar("capvar_log", default=_OUTSIDE_ANY_RUN)
current = _current.get


@contextmanager
def using(run_log: RunLog) -> Iterator[RunLog]:
    """Makes it the current one. The block must not yield: a generator goes through `within`."""
    token = _current.set(run_log)
    try:
        yield run_log
    finally:
        _current.reset(token)


def within(run_log: RunLog, items: Iterable[Item]) -> Iterator[Item]:
    """Makes it the current one for as long as each item takes to make."""
    rest = iter(items)
    while True:
        with using(run_log):
            try:
                item = next(rest)
            except StopIteration:
                return
        yield item


def muted() -> AbstractContextManager[RunLog]:
    """For work whose counts and messages belong to no run."""
    return using(RunLog(held=[]))


def say(message: str, *, always: bool = False) -> None:
    current().emit(Message(logging.ERROR if always else logging.INFO, message))


def warn(message: str, kind: str | None = None) -> None:
    """Says it once for each `kind`, which is the message itself by default."""
    current().emit(Message(logging.WARNING, f"warning: {message}", kind or message))


def count(what: str, number: int = 1) -> None:
    current().counts[what] += number


def _skip(message: str) -> None:
    count("skipped")
    current().emit(Message(logging.WARNING, f"warning: skipped {message}", "skipped", SHOWN_FAULTS))


def bad_line(message: str) -> None:
    """Input that is no record at all stops the run, unless the user asked to skip it."""
    if current().on_error != "skip":
        raise CapvarError(message)
    _skip(message)


def failed(record: Kind, error: BadRecordError) -> list[Kind]:
    """What passes on for a record that cannot be processed: it with `error`, or nothing."""
    run_log = current()
    message = f"{where(record)}: {error}"
    if run_log.on_error == "stop":
        raise CapvarError(message)
    if run_log.on_error == "skip":
        _skip(message)
        return []
    count(FAILED)
    run_log.emit(Message(logging.ERROR, message, FAILED, SHOWN_FAULTS))
    fields: dict[str, Any] = {"error": str(error), ERROR_STAGE_FIELD: run_log.command}
    return [cast(Kind, updated(record, **fields))]


def progress(
    items: Iterable[Item], title: str = "", unit: str = "", ahead: Iterable[object] = ()
) -> Iterable[Item]:
    """`ahead` has one thing for each item, where those are slow enough to be worth counting."""
    run_log = current()
    if run_log.quiet or run_log.held is not None or not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    look: dict[str, Any] = {"desc": title or run_log.command, "unit": f" {unit or 'records'}"}
    if not (total := sum(1 for _ in ahead)):
        return cast(Iterable[Item], tqdm(items, **look, leave=False, delay=1))

    def shown() -> Iterator[Item]:
        # Items come in bursts, so only the mean rate after the last of a burst is right.
        with tqdm(**look, total=total, leave=False, smoothing=0, mininterval=0, miniters=1) as bar:
            run_log.bar = bar
            for item in items:
                bar.update()
                yield item

    return shown()


def restart_progress() -> None:
    """The time so far, such as that of loading a model, is left out of the estimate."""
    if (bar := current().bar) is not None:
        bar.reset(bar.total - bar.n)


@contextmanager
def without_stderr() -> Iterator[None]:
    """For what native libraries write there."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
