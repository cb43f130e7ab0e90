"""One run of a command: where its input comes from, and where its result goes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from capvar_cli.analyses import MakeDocument, document_of
from capvar_cli.api.options import Input
from capvar_cli.engine.machine import cpu_count
from capvar_cli.errors import CapvarError, UsageError, explain
from capvar_cli.records import files, jsontext, log
from capvar_cli.records.pipes import Stdout
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import AnyRecord, Record
from capvar_cli.records.sources import Place, check_files, check_not_output, places
from capvar_cli.records.streams import WHOLE, Filtered, Shard, parse_shard, without_duplicates
from capvar_cli.render.text import DOCUMENT_FORMATS, ROW_FORMATS

if TYPE_CHECKING:
    from capvar_cli.engine.engines import Engine

Row = TypeVar("Row", bound=AnyRecord)

_FORMATS_BY_ENDING = {".csv": "csv", ".md": "markdown", ".tex": "latex", ".sarif": "sarif"}
_UNWRITTEN_ENDINGS = frozenset({".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".tar", ".zip"})
# A model's folder holds no such files, so one that lies in it is an earlier result.
_RESULT_ENDINGS = frozenset({".jsonl", *_FORMATS_BY_ENDING})


class Summary(list[Row]):
    """Plain rows, which a terminal or a notebook shows as a table."""

    def __init__(self, rows: Iterable[Row] = (), make_document: MakeDocument = document_of) -> None:
        super().__init__(rows)
        self.make_document = make_document

    def _repr_html_(self) -> str:
        from capvar_cli.render.page import as_html

        return as_html(self.make_document(self)) if self else "No rows."


def _plain(record: AnyRecord) -> Any:
    """As a reader of the command's output would get it."""
    return jsontext.loads(jsontext.dumps(record))


class Run:
    """Without a `stdout`, it is a call from Python, which returns what would be written there."""

    def __init__(self, command: str, stdout: Stdout | None = None) -> None:
        self.log, self._stdout = log.RunLog(command), stdout
        self.output: Path | None = None
        self.buffer_bytes = 0  # for a command whose records never trickle
        self.is_closed = False
        self._gate: Callable[[], str | None] | None = None  # why a complete run fails all the same
        self._options: Mapping[str, Any] = {}
        self._appends = False

    def configure(
        self, options: Mapping[str, Any], paths: Iterable[tuple[str | None, Path]]
    ) -> None:
        """`options` are the shared ones, and `paths` those that the command's own ones name."""
        self._options = options
        self.log.quiet = options.get("quiet", False)
        self.log.on_error = options.get("on_error", "mark")
        if str(output := options.get("output", "-")) != "-":
            self.log.output = self.output = Path(output)
            files.check_output(self.output)
            if self._ending in _UNWRITTEN_ENDINGS and "format" not in options:
                raise self._wrong_ending()
        elif self._stdout:
            self.log.output = self._stdout.descriptor
        if options.get("brief") and self.format not in ("markdown", "latex", "table"):
            raise UsageError("--brief is for a paper's tables. Add --format latex or markdown.")
        if options.get("stream") and (self.output or self.format != "jsonl"):
            raise UsageError("stream=True gives records. Leave out output= and format=.")
        for kind, path in paths:
            check_not_output(path)
            if kind == "new folder":
                self.outlive_reader()
            if kind == "model" and self.output and self._ending not in _RESULT_ENDINGS:
                is_inside = self.output.resolve().is_relative_to(path.resolve())
                if is_inside:
                    check_not_output(self.output)

    def inputs(self, given: Sequence[Input], *, folders: bool = False) -> list[Place]:
        """The files, the folders and the records in memory that the command is to read."""
        found = self._places(given)
        check_files(found, folders)
        for place in found:
            check_not_output(place)
        return found

    def paths(self, given: Sequence[Input]) -> list[Path]:
        """For a command that reads other things than records."""
        found = self.inputs(given, folders=True)
        paths = [place for place in found if isinstance(place, Path)]
        if paths != found:
            raise UsageError(f"{self.log.command} reads files and folders. Give it their paths.")
        return paths

    def _places(self, given: Sequence[Input]) -> list[Place]:
        if found := places(given):
            return found
        if not self._stdout:
            raise UsageError(f"{self.log.command} needs its input: a path, records or a DataFrame.")
        return [Path("-")]

    def read(self, given: Sequence[Input], *, passes_on: bool = False) -> RecordReader:
        """A command that `passes_on` every record may replace its input with its output."""
        loses_some = "shard" in self._options or self.log.on_error == "skip" or self._appends
        if not passes_on or loses_some or not self.output:
            return RecordReader(self.inputs(given))
        check_files(found := self._places(given))
        return RecordReader(found, may_be_output=True)

    def read_option(self, given: Input) -> RecordReader:
        """The records of an option such as --references."""
        return RecordReader(self.inputs([given]))

    def read_distinct(self, given: Sequence[Input]) -> Iterable[Record]:
        """For figures, which a file that is given twice would change."""
        records = self.read(given)
        return Filtered(records, without_duplicates(records))

    def may_be_endless(self, given: Sequence[Input]) -> bool:
        """Whether a caller streams from an iterator, and so cannot wait for its end."""
        return bool(self._options.get("stream")) and any(isinstance(i, Iterator) for i in given)

    @property
    def shard(self) -> Shard:
        return parse_shard(self._options["shard"]) if "shard" in self._options else WHOLE

    @property
    def engine(self) -> "Engine":
        from capvar_cli.engine.engines import Engine

        given = self._options.get
        return Engine(given("engine", "local"), given("jobs"), given("ray_address"))

    @property
    def free_cores(self) -> int:
        """How many processes the work may take without --jobs."""
        # A worker imports the caller's script again, which few Python programs are ready for.
        return cpu_count() if self._stdout else 1

    @property
    def is_seen(self) -> bool:
        """Whether the output goes to a terminal."""
        return bool(self._stdout and self._stdout.is_terminal) and not self.output

    @property
    def _ending(self) -> str:
        return files.uncompressed(self.output).suffix.lower() if self.output else ""

    @property
    def format(self) -> str:
        usual = "table" if self.is_seen else "jsonl"
        return self._options.get("format") or _FORMATS_BY_ENDING.get(self._ending, usual)

    def refuse_format(self, remedy: str) -> None:
        """For a command that writes records this time, and no summary."""
        if (given := self._options.get("format", "jsonl")) != "jsonl":
            raise UsageError(f"--format {given} is for summaries. {remedy}")

    def summary(self, rows: Iterable[Row], document: MakeDocument = document_of) -> Summary[Row]:
        """`document` is for rows that are no analysis's."""
        return Summary(rows, document)

    def keep_output_file(self) -> None:
        """Write to stdout after all: a dry run must not replace a real run's output."""
        self.log.output = self.output = None

    def append(self) -> Path:
        """Records will be appended to the output file. Call it before `read`."""
        if not self.output or self.output.suffix in files.COMPRESSED_ENDINGS:
            raise UsageError("--resume needs -o FILE, and a file that is not compressed.")
        files.remove_leftovers(self.output)
        self._appends = True
        return self.output

    def outlive_reader(self) -> None:
        """For work that is more than its output: it is finished even where `head` has left."""
        if self._stdout:
            self._stdout.outlives_reader = True

    def fail_if(self, gate: Callable[[], str | None]) -> None:
        """`gate` is asked once all input is read. Where it gives a reason, the run fails."""
        self._gate = gate
        self.outlive_reader()

    def _wrong_ending(self) -> UsageError:
        return UsageError(
            f"-o {self.output}: this output is not in the format that the ending names. Records "
            "are .jsonl, which `capvar export` turns into CSV, Parquet and other layouts. A "
            "summary can also be .csv, .md or .tex."
        )

    def _shown(self, rows: Summary[Any]) -> Summary[Any] | str:
        """In the format that was asked for."""
        if self.format not in ("jsonl", "table", *ROW_FORMATS):
            raise self._wrong_ending()
        if not rows:
            return rows if self.format == "jsonl" else ""
        document = rows.make_document(rows)
        if self.format != "table":
            for warning in document.warnings:
                log.warn(warning)
        if self.format == "table" or self._options.get("brief"):
            return DOCUMENT_FORMATS[self.format](document.as_text(self._options.get("full", False)))
        return rows if self.format == "jsonl" else ROW_FORMATS[self.format](rows)

    @contextmanager
    def _appending(self, path: Path) -> Iterator[files.Write]:
        with path.open("ab", buffering=0) as file:
            yield file.write

    def _writer(self) -> AbstractContextManager[files.Write]:
        if self.output:
            return self._appending(self.output) if self._appends else files.file_output(self.output)
        assert self._stdout
        return nullcontext(self._stdout.write)

    def write(self, result: Iterable[AnyRecord] | str | bytes) -> None:
        """To the output file, or else to stdout."""
        if isinstance(result, Summary):
            result = self._shown(result)
        if self.output and files.is_image(self.output) and not isinstance(result, bytes):
            raise UsageError(f"-o {self.output} names a picture, which this output is not.")
        if isinstance(result, str | bytes):
            with self._writer() as write:
                write(result.encode() if isinstance(result, str) else result)
            return
        if self._ending in _FORMATS_BY_ENDING and "format" not in self._options:
            raise self._wrong_ending()
        with self._writer() as write:
            lines = bytearray()
            try:
                for record in result:
                    lines += jsontext.dumps(record)
                    lines += b"\n"
                    if len(lines) > self.buffer_bytes:
                        full, lines = lines, bytearray()
                        write(bytes(full))
            finally:
                if lines:
                    write(bytes(lines))

    def close(self) -> None:
        self.is_closed = True
        self.log.close()
        with log.using(self.log):
            if self._gate and (reason := self._gate()):
                raise CapvarError(reason)

    def result(self, start: Callable[[], Any]) -> Any:
        """What a call from Python returns."""
        with _explained(), log.using(self.log):
            result = start()
            if self.output:
                self.write(result)
                result = self.output
            elif isinstance(result, Summary):
                result = self._shown(Summary(map(_plain, result), result.make_document))
            elif isinstance(result, bytes) and not result.startswith(b"\x89PNG"):
                result = result.decode()
            if isinstance(result, Path | str | bytes):
                self.close()
                return result
            if self._options.get("stream"):
                return self._streamed(result)
            result = result if isinstance(result, Summary) else list(map(_plain, result))
        self.close()
        return result

    def _streamed(self, records: Iterable[AnyRecord]) -> Iterator[Record]:
        with _explained():
            yield from map(_plain, log.within(self.log, records))
        self.close()


@contextmanager
def _explained() -> Iterator[None]:
    """What the system refuses is raised with the message that the command would give."""
    try:
        yield
    except (OSError, UnicodeEncodeError) as error:
        raise CapvarError(explain(error)) from error
