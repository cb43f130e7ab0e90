"""Finished results on disk, so that a run that was killed goes on where it stopped."""

import hashlib
import os
import shutil
import sqlite3
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import orjson

from capvar_cli.engine.machine import cache_folder, features_folder
from capvar_cli.records import log
from capvar_cli.records.record import Record

# A new layout gets a new file, and has to take over the entries of the earlier ones.
FORMAT_VERSION = 1
BUSY_SECONDS = 60


def results_file() -> Path:
    return cache_folder() / f"results-v{FORMAT_VERSION}.sqlite"


def content_key(*parts: object) -> str:
    return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).hexdigest()


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(
        path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    # Changing the journal does not wait for a lock, and two first runs can meet here.
    for attempts_left in reversed(range(50)):
        try:
            database.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not attempts_left:
                raise
            time.sleep(0.1)
    database.execute("PRAGMA synchronous = NORMAL")
    database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value BLOB)")
    return database


class ResultCache:
    """Safe for parallel runs. If it cannot be used, the run says so and goes on without it."""

    def __init__(self) -> None:
        self._is_usable = not os.environ.get("CAPVAR_NO_CACHE")
        self._database: sqlite3.Connection | None = None

    def _execute(self, statement: str, *values: object) -> list[tuple[bytes]]:
        try:
            if self._is_usable:
                self._database = self._database or _connect(results_file())
                return self._database.execute(statement, values).fetchall()
        except (sqlite3.Error, OSError) as error:
            self._is_usable = False
            if self._database:  # an open transaction would hold up other runs
                self._database.close()
            log.warn(
                f"the cache {results_file()} cannot be used ({error}), so results are not kept. "
                "Run `capvar resources --clear-cache`, or set CAPVAR_CACHE to another folder.",
                kind="cache",
            )
        return []

    def get_bytes(self, key: str) -> bytes | None:
        rows = self._execute("SELECT value FROM results WHERE key = ?", key)
        return rows[0][0] if rows else None

    def put_bytes(self, values: Mapping[str, bytes]) -> None:
        self._execute("BEGIN IMMEDIATE")
        for pair in values.items():
            self._execute("INSERT OR REPLACE INTO results VALUES (?, ?)", *pair)
        self._execute("COMMIT")

    def get(self, key: str) -> Record | None:
        """A damaged entry is made again."""
        with suppress(orjson.JSONDecodeError):
            result = orjson.loads(self.get_bytes(key) or b"")
            return result if isinstance(result, dict) else None
        return None

    def put(self, key: str, result: Record) -> None:
        self.put_bytes({key: orjson.dumps(result)})

    def __len__(self) -> int:
        rows = self._execute("SELECT count(*) FROM results")
        return int(rows[0][0]) if rows else 0


def clear_results() -> None:
    for ending in ("", "-wal", "-shm"):
        Path(f"{results_file()}{ending}").unlink(missing_ok=True)
    shutil.rmtree(features_folder(), ignore_errors=True)
