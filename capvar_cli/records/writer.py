"""Write whole lines to stdout, or atomically to a file."""

import errno
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from capvar_cli.errors import UsageError
from capvar_cli.records.files import atomic_file, remove_leftovers

COMPRESSED_ENDINGS = (".gz", ".bz2", ".xz", ".zst")

Write = Callable[[bytes], object]


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


class ReaderGone(BaseException):
    """The reader of stdout has closed the pipe. A socket's broken pipe is a fault, and this not."""


class Stdout:
    """Unbuffered, so that output streams. A first signal waits until the line is whole."""

    def __init__(self) -> None:
        self.descriptor, self.is_terminal = sys.stdout.fileno(), sys.stdout.isatty()
        self.outlives_reader = False  # then what nobody reads is dropped, and the work goes on
        self.has_written = self._is_writing = False
        self._waiting_signal = 0

    def on_signal(self, number: int, _frame: FrameType | None) -> None:
        if not self._is_writing or self._waiting_signal:
            raise Interrupted(number)
        self._waiting_signal = number

    def catch_signals(self) -> None:
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            number = getattr(signal, name, None)
            if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
                signal.signal(number, self.on_signal)

    def write(self, data: bytes) -> None:
        self.has_written = self._is_writing = True
        try:
            if sys.platform == "win32" and self.is_terminal:
                # A console reads bytes in its code page, and Python's stream converts them.
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            else:
                rest = memoryview(data)
                while rest:
                    rest = rest[os.write(self.descriptor, rest) :]
        except OSError as error:
            # EINVAL is how Windows says that the reader has gone.
            if error.errno not in (errno.EPIPE, errno.EINVAL):
                raise
            if not self.outlives_reader:
                raise ReaderGone from error
        finally:
            self._is_writing = False
        if number := self._waiting_signal:
            self._waiting_signal = 0
            raise Interrupted(number)


def check_output(path: Path) -> None:
    if path.is_dir():
        raise UsageError(f"-o {path} is a folder. Name a file.")
    if not path.parent.is_dir():
        raise UsageError(f"-o {path}: the folder {path.parent} does not exist. Make it first.")


def content_ending(path: Path) -> str:
    """`.csv` of `t.CSV` and of `t.csv.gz`."""
    return (path.with_suffix("") if path.suffix in COMPRESSED_ENDINGS else path).suffix.lower()


@contextmanager
def file_output(target: Path) -> Iterator[Write]:
    """The file's ending selects its compression."""
    remove_leftovers(target)
    with atomic_file(target) as path:
        if target.suffix in COMPRESSED_ENDINGS:
            from xopen import xopen

            with xopen(path, "wb", threads=0) as compressed:
                yield compressed.write
        else:
            with path.open("wb") as plain:
                yield plain.write
