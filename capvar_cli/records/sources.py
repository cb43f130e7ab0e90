"""Open an input (a file or stdin, however compressed, or records in memory) as bytes or text."""

import codecs
import io
import json
import os
import re
import select
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from capvar_cli import limits
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.records import log, pipes

CHUNK_BYTES = 1 << 16

# Input that takes longer than this to come is trickling, and a stage does not wait for more.
TRICKLE_SECONDS = 0.05
_COMPRESSIONS = {b"\x1f\x8b": "gz", b"BZh": "bz2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zst"}


class Source:
    """One input. `-` is stdin. Without an `encoding`, that is detected."""

    def __init__(self, path: Path, encoding: str | None = None, may_be_output: bool = False):
        self.encoding = encoding
        self.is_stdin = str(path) == "-"
        self.name = name_of(path)
        if not may_be_output:
            check_not_output(path)
        try:
            self.file = io.FileIO(0 if self.is_stdin else path, closefd=not self.is_stdin)
        except OSError as error:
            raise CapvarError(f"cannot read {self.name}: {error.strerror}.") from error
        self.is_saved = stat.S_ISREG(os.fstat(self.file.fileno()).st_mode)
        self._peeked: Iterator[bytes] | None = None

    def has_more_soon(self) -> bool:
        """False where the next read would wait for a slow writer."""
        # Windows can `select` only on sockets.
        if self.is_saved or self.file.closed or sys.platform == "win32":
            return True
        return bool(select.select([self.file], [], [], TRICKLE_SECONDS)[0])

    def starts_as_json(self) -> bool:
        """Ask before reading. What is looked at is read again."""
        if self.is_terminal():
            return True
        rest = self._decompressed()
        start = list(islice(rest, 1))
        self._peeked = chain(start, rest)
        return b"".join(start).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1] in b"{["

    def raw_chunks(self) -> Iterator[bytes]:
        """The content as it arrives, decompressed."""
        return self._peeked or self._decompressed()

    def _decompressed(self) -> Iterator[bytes]:
        with self.file:
            stream: Any = io.BufferedReader(self.file, CHUNK_BYTES)
            if sys.platform == "win32" and self.is_terminal():
                stream = sys.stdin.buffer  # it turns what is typed into UTF-8
            if not (start := stream.peek(6)):
                self._check_writer(is_empty=True)
                return  # a terminal would wait for a second Ctrl-D
            kind = next((v for magic, v in _COMPRESSIONS.items() if start.startswith(magic)), None)
            if kind:
                from xopen import xopen

                stream = xopen(stream, "rb", threads=0, format=kind)
            try:
                while chunk := stream.read1(CHUNK_BYTES):
                    yield chunk
            except Exception as error:  # each decompressor has errors of its own
                if not kind:
                    raise
                raise CapvarError(
                    f"{self.name}: the compressed data is cut off or damaged ({error}). "
                    "Copy or download the file again."
                ) from error
        self._check_writer()

    def is_terminal(self) -> bool:
        return not self.file.closed and os.isatty(self.file.fileno())

    def _check_writer(self, is_empty: bool = False) -> None:
        if self.is_stdin and pipes.take_note(0):
            raise CapvarError(
                "the stage before this one was killed part-way, perhaps for want of memory. "
                "Run the pipeline again."
            )
        if is_empty and pipes.is_pipe(descriptor := self.file.fileno()):
            if pipes.take_note(descriptor, pipes.EMPTY):
                return
            log.current().has_unexplained_input = True
            output = log.current().output
            if isinstance(output, Path) and output.is_file() and output.stat().st_size:
                raise CapvarError(
                    f"nothing came through {self.name}, as when the stage before this one fails, "
                    f"so {output} is left as it was. If there are no records, delete it first."
                )


def _plain(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    for method in ("tolist", "isoformat", "__fspath__"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}")


class MemorySource(Source):
    """Records from Python, one at a time. They pass as JSON, to be checked as a file's are."""

    def __init__(self, rows: Iterable[Any], name: str) -> None:
        self._rows, self.name = rows, name
        self.encoding = "utf-8"
        self.is_stdin = False
        self.is_saved = True
        self._peeked, self._is_trickling = None, False

    def has_more_soon(self) -> bool:
        return not self._is_trickling

    def is_terminal(self) -> bool:
        return False

    def _decompressed(self) -> Iterator[bytes]:
        asked = time.monotonic()
        for number, row in enumerate(self._rows, 1):
            self._is_trickling = time.monotonic() - asked > TRICKLE_SECONDS
            try:
                line = json.dumps(row, default=_plain)
            except (TypeError, ValueError) as error:
                raise UsageError(
                    f"record {number} is not JSON: {error}. Drop that column; images go by `path`."
                ) from None
            yield f"{line}\n".encode()
            asked = time.monotonic()


Place = Path | Source


def opened(place: Place) -> Source:
    return place if isinstance(place, Source) else Source(place)


def name_of(place: Place) -> str:
    if isinstance(place, Source):
        return place.name
    return "stdin" if str(place) == "-" else str(place)


def _rows(given: Any) -> Any:
    if hasattr(given, "iter_rows"):  # polars
        return given.iter_rows(named=True)
    if hasattr(given, "itertuples"):  # pandas
        table = given.reset_index() if any(given.index.names) else given
        return table.to_dict("records")
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise UsageError(f"a {type(given).__name__} is no input. Give a path, or a list of dicts.")
    return given


def places(inputs: Iterable[Any]) -> list[Place]:
    """Each input is a path, several paths, an iterable of dicts or a DataFrame."""
    found: list[Place] = []
    for number, given in enumerate(inputs):
        rows = iter([given] if isinstance(given, str | os.PathLike) else _rows(given))
        first = list(islice(rows, 1))
        if first and isinstance(first[0], str | os.PathLike):
            named = [*first, *rows]
            if not all(isinstance(name, str | os.PathLike) for name in named):
                raise UsageError("an input mixes paths and records. Give them as two inputs.")
            found += map(Path, named)
        else:
            found.append(MemorySource(chain(first, rows), f"input{number or ''}"))
    return found


def check_files(found: Iterable[Place], allow_folders: bool = False) -> None:
    for path in found:
        if not isinstance(path, Path) or str(path) == "-":
            continue
        if not path.exists():
            raise UsageError(f"{path}: no such file. Check the path, or use - for stdin.")
        if path.is_dir() and not allow_folders:
            raise UsageError(f"{path} is a folder. Name the files in it, such as {path}/*.jsonl.")


def check_not_output(path: Place) -> None:
    """Whatever reads a user's file calls this, as `Source` does, so that the output spares it."""
    if (output := log.current().output) is None or not isinstance(path, Path):
        return
    with suppress(OSError):
        written = os.stat(output)  # noqa: PTH116
        read = os.fstat(0) if str(path) == "-" else path.stat()
        if not stat.S_ISREG(written.st_mode) or not os.path.samestat(written, read):
            return
        name = name_of(path)
        if isinstance(output, int):
            raise UsageError(
                f"the output goes to the input ({name}), which `>` empties and `>>` makes "
                "endless. Write to another file."
            )
        raise UsageError(
            f"-o {output} is also the input ({name}), which would be lost. Name another file."
        )


def _decode(chunks: Iterable[bytes], encoding: str) -> Iterator[str]:
    """What comes before a fault is given first, so that the fault's line can be named."""
    try:
        yield from codecs.iterdecode(chunks, encoding)
    except UnicodeDecodeError as error:
        yield error.object[: error.start].decode(encoding, "ignore")
        raise


def json_chunks(source: Source) -> Iterator[bytes]:
    """As UTF-8, without a leading mark."""
    chunks, start = source.raw_chunks(), b""
    while len(start) < 4 and not start.endswith(b"}\n") and (chunk := next(chunks, b"")):
        start += chunk
    encoding = source.encoding or json.detect_encoding(start)
    try:
        if encoding in ("utf-8", "utf-8-sig"):
            yield from chain([start.removeprefix(codecs.BOM_UTF8)], chunks)
        else:
            yield from map(str.encode, _decode(chain([start], chunks), encoding))
    except UnicodeError as error:
        raise CapvarError(
            f"{source.name}: this starts as {encoding.upper()} but is cut off or mixes "
            "encodings. Save it again as UTF-8."
        ) from error


def _is_partly_utf8(sample: bytes) -> bool:
    """As when `cat` has joined two files. A code page would garble those lines."""
    lines = [line for line in sample.splitlines() if not line.isascii()]
    valid = sum(line.decode(errors="ignore").encode() == line for line in lines)
    return 4 * valid > len(lines)


def decoded(chunks: Iterator[bytes], name: str, encoding: str | None) -> Iterator[str]:
    for chunk in () if encoding else chunks:
        # Plain ASCII says nothing of the encoding, so the choice waits for another byte.
        if chunk.isascii() and b"\0" not in chunk:
            yield chunk.decode()
            continue
        import chardet

        sample = b"".join([chunk, *islice(chunks, 2)])
        found = chardet.detect(
            sample, max_bytes=len(sample), prefer_superset=True, compat_names=False
        )
        encoding = found["encoding"] or "utf-8"  # what is no text then fails as such
        if not encoding.startswith("utf") and _is_partly_utf8(sample):
            encoding = "utf-8"  # which fails at the line where it changes
        if not encoding.startswith("utf"):
            words = re.findall(r"\w{0,20}[^\0-\x7f]\w{0,20}", sample.decode(encoding, "replace"))
            log.warn(
                f"{name} is not UTF-8, and is read as {encoding}: {', '.join(words[:3])}. If that "
                "looks wrong, save it as UTF-8, or give `capvar import` its --encoding."
            )
        chunks = chain([sample], chunks)
        break
    yield from _decode(chunks, encoding or "utf-8")


def line_batches(chunks: Iterable[bytes], name: str) -> Iterator[tuple[int, list[bytes]]]:
    """The lines that each chunk completes, with their ends, after the number of the first."""
    number, pending = 1, bytearray()
    try:
        for chunk in chunks:
            pending += chunk
            lines = []
            if b"\n" in chunk or b"\r" in chunk:
                lines = bytes(pending).splitlines(keepends=True)
                pending = bytearray(b"" if lines[-1].endswith(b"\n") else lines.pop())
            if max(map(len, [pending, *lines])) > limits.LINE_BYTES:
                raise CapvarError(
                    f"{name}, line {number}: this line is over the limit of "
                    f"{limits.LINE_BYTES >> 20} MB. Check the format, and write one record a line."
                )
            yield number, lines
            number += len(lines)
    except UnicodeDecodeError as error:
        raise CapvarError(
            f"{name}, line {number}: this is not a text file, or its encoding changes here. "
            "Export it as CSV or JSONL in UTF-8."
        ) from error
    yield number, bytes(pending).splitlines(keepends=True)


def text_lines(place: Place, encoding: str | None = None) -> Iterator[str]:
    """Lines with their ends. Only CR and LF end one; U+2028 and form feeds are text."""
    source = opened(place)
    texts = decoded(source.raw_chunks(), source.name, encoding or source.encoding)
    for _, lines in line_batches(map(str.encode, texts), source.name):
        if b"\0" in b"".join(lines):
            raise CapvarError(f"{source.name} is not a text file. Export it as CSV or JSONL.")
        yield from filter(None, [line.decode().removeprefix("\ufeff") for line in lines])
