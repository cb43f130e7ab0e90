"""Write whole lines to stdout, and notice how the stage before this one ended.

A stage that fails says so in its last line, but one that gets `kill -9` cannot, and its reader
sees an ordinary end of input. So a stage keeps a note, named after its output pipe, until it
ends. A note that outlives the pipe's writer means that the input is incomplete. This needs both
ends of a pipe to share an inode number, as they do on Linux.

An empty pipe is what any program leaves that fails at once, so a stage that rightly has no output
leaves a note of that too.
"""

import errno
import os
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

EMPTY = ".empty"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)  # ksh joins stages by sockets


def _note_for(descriptor: int, suffix: str = "") -> Path | None:
    if sys.platform != "linux":
        return None
    with suppress(OSError):
        status = os.fstat(descriptor)
        # A named pipe keeps its number from run to run, so an old note would mislead.
        if Path(f"/proc/self/fd/{descriptor}").readlink().name.startswith("pipe:"):
            folder = Path(os.environ.get("TMPDIR") or "/tmp", f"capvar-pipes-{os.getuid()}")
            folder.mkdir(mode=0o700, exist_ok=True)
            if folder.lstat().st_uid == os.getuid():
                boot = _BOOT_ID.read_text().strip()
                return folder / f"{boot}-{status.st_dev}-{status.st_ino}{suffix}"
    return None


@contextmanager
def writing_to(descriptor: int) -> Iterator[None]:
    note = _note_for(descriptor)
    try:
        if note:
            note.touch(exist_ok=False)
    except OSError:  # an earlier writer's note has to stay
        note = None
    try:
        yield
    finally:
        if note:
            note.unlink(missing_ok=True)


def note_empty_output(descriptor: int) -> None:
    if note := _note_for(descriptor, EMPTY):
        with suppress(OSError):
            note.touch()


def take_note(descriptor: int, suffix: str = "") -> bool:
    """At the end of the input: whether its writer was killed, or with EMPTY, had no output."""
    with suppress(OSError):
        if note := _note_for(descriptor, suffix):
            note.unlink()
            return True
    return False


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


class ReaderGone(BaseException):
    """The reader of stdout has closed the pipe. A socket's broken pipe is a fault, and this not."""


class Stdout:
    """Unbuffered, so that output streams. A first signal waits until the line is whole."""

    def __init__(self) -> None:
        self.descriptor = sys.stdout.fileno()
        self.is_terminal = sys.stdout.isatty()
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
