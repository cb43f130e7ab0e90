"""Read records from files or stdin, and from the output that an interrupted run left behind."""

import re
from codecs import BOM_UTF8
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from capvar_cli.errors import CapvarError, UpstreamAbortError
from capvar_cli.records import jsontext, log
from capvar_cli.records.fields import has_error
from capvar_cli.records.files import atomic_file
from capvar_cli.records.jsontext import BadJsonError
from capvar_cli.records.record import ABORT_FIELD, Located, Record, type_name
from capvar_cli.records.sources import Place, Source, json_chunks, line_batches

# An array, or an object whose first line is its opening brace.
_SPREAD = re.compile(rb"\s*(\[\s*[{\]]|\{[ \t]*[\r\n])")
_UNDECIDED = re.compile(rb"\s*(\[\s*|\{[ \t]*)?")


def refuse_value(value: Any, place: str) -> None:
    remedy = 'Write an object for each, such as {"text": "A red sofa"}.'
    log.bad_line(f"{place}: this is {type_name(value)}, not a record. {remedy}")


class RecordReader:
    def __init__(self, paths: Iterable[Place] = (), may_be_output: bool = False) -> None:
        self._paths = list(paths) or [Path("-")]
        self._may_be_output = may_be_output
        self._source: Source | None = None
        self._in_hand = deque[tuple[int, bytes]]()

    def has_more_soon(self) -> bool:
        """Lets a stage finish a short batch, and not wait for input that trickles."""
        return bool(self._in_hand) or self._source is None or self._source.has_more_soon()

    def ahead(self) -> Iterator[Record]:
        """The records of the saved files, for a look before they are read. Faults wait for that."""
        saved = [path for path in self._paths if isinstance(path, Path) and path.is_file()]
        with suppress(CapvarError):
            if saved:
                yield from log.within(log.RunLog(on_error="skip", held=[]), RecordReader(saved))

    def __iter__(self) -> Iterator[Record]:
        for path in self._paths:
            source = Source(path, None, self._may_be_output) if isinstance(path, Path) else path
            self._source = source
            if source.is_terminal():
                log.say(
                    "waiting for records on stdin, one JSON object a line (Ctrl-D ends). "
                    "To read a file, name it."
                )
            try:
                yield from self._read(source)
            except BadJsonError as error:
                raise CapvarError(f"{source.name}, line {error.line}: {error}") from None
            self._source = None

    def _read(self, source: Source) -> Iterator[Record]:
        chunks, start = json_chunks(source), b""
        for chunk in chunks:
            start += chunk
            if not _UNDECIDED.fullmatch(start) or len(start) > 1 << 20:
                break
        chunks = chain([start], chunks)
        if _SPREAD.match(start):
            values = jsontext.Document(chunks).spread_values()
        else:
            values = self._line_values(chunks, source.name)
        for line, value, size in values:
            place = f"{source.name}, line {line}"
            if not isinstance(value, dict):
                refuse_value(value, place)
            elif ABORT_FIELD in value:
                raise UpstreamAbortError(self._abort_reason(str(value[ABORT_FIELD]), source))
            else:
                yield Located(value, place, size)

    def _abort_reason(self, reason: str, source: Source) -> str:
        # In a pipe, the stage that stopped has just said why. A saved file has to say it again.
        if source.is_saved:
            cause = f"{source.name} is from a run that stopped part-way ({reason})"
            log.say(f"{cause}. Make it again.", always=True)
        elif isinstance(output := log.current().output, Path):
            log.say(f"an earlier stage failed, so {output} is not written.", always=True)
        return reason

    def _line_values(self, chunks: Iterator[bytes], name: str) -> Iterator[tuple[int, Any, int]]:
        for first, lines in line_batches(chunks, name):
            # `cat` leaves the marks of later files in the middle.
            bare = enumerate((line.removeprefix(BOM_UTF8).strip() for line in lines), first)
            self._in_hand = deque((number, line) for number, line in bare if line)
            while self._in_hand:
                number, line = self._in_hand.popleft()
                try:
                    yield number, jsontext.loads(line), len(line)
                except BadJsonError as error:
                    log.bad_line(f"{name}, line {number}: {error}")


def _whole_lines(path: Path) -> Iterator[tuple[bytes, Record]]:
    """Without a torn last line or an abort line."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                record = jsontext.loads(line)
            except BadJsonError:
                record = None
            if isinstance(record, dict) and ABORT_FIELD not in record:
                yield line, Located(record, f"{path}, line {number}")
            elif file.read(1) or not line.startswith(b"{"):
                raise CapvarError(
                    f"{path}, line {number}: this is no record, so the file is not just an "
                    "interrupted run's output. Mend it, or choose another -o."
                )
            else:
                log.warn(f"{path}, line {number} is unfinished; it is removed and redone.")


def written_records(path: Path) -> Iterator[Record]:
    if path.exists():
        for _, record in log.within(log.RunLog(held=[]), _whole_lines(path)):
            yield record


def recover(path: Path, identity: Callable[[Record], Hashable]) -> Counter[Hashable]:
    """Counts the finished records, and removes the others from the file, to be done again."""
    finished: Counter[Hashable] = Counter()
    if path.exists():
        with atomic_file(path) as partial, partial.open("wb") as kept:
            for line, record in _whole_lines(path):
                if has_error(record):
                    log.count("earlier errors tried again")
                else:
                    finished[identity(record)] += 1
                    kept.write(line if line.endswith(b"\n") else line + b"\n")
    return finished
