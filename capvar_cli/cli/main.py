"""The process: its exit status, its signals, and what it tells the next stage of a pipeline."""

import atexit
import gc
import json
import os
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from capvar_cli.api import NAMES
from capvar_cli.api.command import Command
from capvar_cli.errors import UpstreamAbortError, UsageError, explain
from capvar_cli.records import pipes
from capvar_cli.records.record import ABORT_FIELD

if TYPE_CHECKING:
    from capvar_cli.api.run import Run
    from capvar_cli.records.pipes import Stdout

EXIT_STOPPED, EXIT_USAGE, EXIT_SOME_FAILED = 1, 2, 3
_COMPLETION_VARIABLE = "_CAPVAR_COMPLETE"


def _abort(reason: str) -> None:
    """The last line of a stage that stops, so that the next one does not take it for finished."""
    line = json.dumps(
        {ABORT_FIELD: reason.encode(errors="replace").decode()}, separators=(",", ":")
    )
    with suppress(OSError, KeyboardInterrupt):
        os.write(1, f"{line}\n".encode())


def _stop(run: "Run", stdout: "Stdout", error: BaseException, debug: bool) -> int:
    """Says why to the user and to the next stage, and returns the exit status."""
    from capvar_cli.records import log

    if debug:
        sys.excepthook(type(error), error, error.__traceback__)
    status, reason = EXIT_STOPPED, f"{run.log.command}: {explain(error)}"
    if isinstance(error, UpstreamAbortError):
        reason = str(error)
    elif isinstance(error, KeyboardInterrupt):
        status = 128 + getattr(error, "signal_number", signal.SIGINT)
    else:
        log.say(f"error: {explain(error)}", always=True)
        status = EXIT_USAGE if isinstance(error, UsageError) else status
    if run.is_closed:  # its output is whole
        return status
    if status == EXIT_USAGE and not stdout.has_written:
        is_read_on = pipes.is_pipe(1)  # a file that `>>` names is spared, as nothing was begun
    else:
        is_read_on = not stdout.is_terminal and not run.output and run.format == "jsonl"
    if is_read_on:
        _abort(reason)
    return status


class _Process:
    has_started = False

    def execute(self, command: Command, arguments: list[Any], options: dict[str, Any]) -> int:
        """Returns the exit status."""
        # numpy's matrices here are small, and its idle threads would take the models' cores.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        from capvar_cli.api.run import Run
        from capvar_cli.records import log
        from capvar_cli.records.pipes import ReaderGone, Stdout

        self.has_started = True
        run = Run(command.name, stdout := Stdout())
        stdout.catch_signals()
        with log.using(run.log):
            try:
                with suppress(ReaderGone):  # `| head` has seen enough
                    run.write(command.start(run, arguments, options))
                    if not stdout.has_written and not run.log.has_unexplained_input:
                        pipes.note_empty_output(1)
                    run.close()
            except (Exception, KeyboardInterrupt) as error:
                return _stop(run, stdout, error, options.get("debug", False))
        return EXIT_SOME_FAILED if run.log.counts[log.FAILED] else 0


def main() -> None:
    # At its default rate, and at exit, the collector takes a quarter of the time of torch's import.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    process, arguments = _Process(), sys.argv[1:]
    with pipes.writing_to(1):
        try:
            from capvar_cli.cli.app import build_app

            if _COMPLETION_VARIABLE in os.environ:
                from typer.completion import completion_init  # type: ignore[attr-defined]

                completion_init()
                typed = os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS", "")
                arguments = typed.split()[1:]
            wanted = [name for name in arguments[:1] if name in NAMES]
            build_app(process.execute, wanted)(prog_name="capvar")
        except BaseException as error:
            has_failed = not isinstance(error, SystemExit) or error.code
            if has_failed and sys.argv[1:] and not process.has_started and pipes.is_pipe(1):
                _abort(f"{sys.argv[1]}: it could not start, as for a wrong option")
            raise
