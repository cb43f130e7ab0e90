"""Notice how the stage before this one ended.

A stage that fails says so in its last line, but one that gets `kill -9` cannot, and its reader
sees an ordinary end of input. So a stage keeps a note, named after its output pipe, until it
ends. A note that outlives the pipe's writer means that the input is incomplete. This needs both
ends of a pipe to share an inode number, as they do on Linux.

An empty pipe is what any program leaves that fails at once, so a stage that rightly has no output
leaves a note of that too.
"""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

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
    if note := _note_for(descriptor, ".empty"):
        with suppress(OSError):
            note.touch()


def _take(note: Path | None) -> bool:
    with suppress(OSError):
        if note:
            note.unlink()
            return True
    return False


def writer_was_killed(descriptor: int) -> bool:
    """Ask at the end of the input."""
    return _take(_note_for(descriptor))


def writer_had_no_output(descriptor: int) -> bool:
    return _take(_note_for(descriptor, ".empty"))
