"""Go on with an output file that an interrupted run left behind."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path

from capvar_cli.errors import CapvarError
from capvar_cli.records import jsontext, log
from capvar_cli.records.files import atomic_file
from capvar_cli.records.inclusion import has_error
from capvar_cli.records.record import ABORT_FIELD, Located, Record

Identity = Callable[[Record], Hashable]


def _whole_lines(path: Path) -> Iterator[tuple[bytes, Record]]:
    """Without a torn last line or an abort line."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                record = jsontext.loads(line)
            except jsontext.BadJsonError:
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
        yield from (record for _, record in log.within(log.RunLog(held=[]), _whole_lines(path)))


def recover(path: Path, identity: Identity) -> Counter[Hashable]:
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
