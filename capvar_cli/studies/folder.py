"""A study's folder: its plan, its images, and the database of participants and their answers."""

import base64
import hashlib
import json
import os
import sqlite3
import threading
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict, cast
from urllib.parse import quote

import numpy as np
import orjson

from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.records import log
from capvar_cli.records.kinds import TextRecord
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import signature
from capvar_cli.records.sources import check_not_output
from capvar_cli.studies import designs

FORMAT_VERSION = 1
PLAN, IMAGES, RESPONSES = "study.json", "images", "responses.sqlite"
_IMPOSSIBLE = 1e12
# After this long without an answer, a participant's open items are free for others.
ABANDONED_SECONDS = 3600
# The closing survey is a last trial, with no item.
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE participants (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, token TEXT UNIQUE NOT NULL,
    lang TEXT NOT NULL, last_active REAL NOT NULL
);
CREATE TABLE trials (
    participant INTEGER REFERENCES participants, position INTEGER, item INTEGER, answer TEXT,
    seconds REAL, PRIMARY KEY (participant, position)
);
"""
_RUNS = "participants JOIN trials ON number = participant"


class Item(TypedDict):
    stratum: str
    shown: dict[str, str]  # what is exported with an answer
    file: NotRequired[str]
    lang: NotRequired[str]


class Answer(TextRecord):
    """It also has what its design asks, such as `rating`."""

    participant: str
    finished: bool
    item: int
    trial: int
    seconds: float
    design: str
    study: str


class ResumeCode(TypedDict):
    participant: str
    resume_code: str


@dataclass
class Study:
    design: str
    trials: int
    seed: int
    completion_code: str
    return_url: str | None
    texts: dict[str, designs.Texts]  # by the language that a participant takes part in
    items: list[Item]

    def save(self, folder: Path) -> None:
        content = {"format": FORMAT_VERSION, **vars(self)}
        (folder / PLAN).write_bytes(orjson.dumps(content, option=orjson.OPT_INDENT_2))
        with closing(sqlite3.connect(folder / RESPONSES)) as database:
            database.executescript(_SCHEMA)


def _strata(study: Study, pools: dict[str, list[int]], seen: Counter[int]) -> list[str]:
    """The stratum of each trial: as even as their sizes allow, the odd ones to the least seen."""
    is_fixed = study.design == "purpose"
    names = designs.CONDITIONS if is_fixed else list(pools)
    totals = {name: sum(seen[item] for item in pools[name]) for name in names}
    taken: Counter[str] = Counter()
    for _ in range(study.trials):
        has_room = [name for name in names if is_fixed or taken[name] < len(pools[name])]
        taken[min(has_room or names, key=lambda name: (taken[name], totals[name]))] += 1
    if is_fixed:
        taken[designs.CHECK] = designs.CHECKS
    return list(taken.elements())


def assign(study: Study, language: str, seen: Counter[int], number: int) -> list[int]:
    """The items of participant `number`, in order: those seen least, and no image twice."""
    from scipy.optimize import linear_sum_assignment

    rng = np.random.default_rng([study.seed, number])
    # Captioning breaks ties alike for everyone, so that all languages take the same images first.
    ties = np.random.default_rng(study.seed) if study.design == "captioning" else rng
    pools = defaultdict[str, list[int]](list)
    columns: dict[object, int] = {}
    for index, item in enumerate(study.items):
        if item.get("lang", language) == language:
            pools[item["stratum"]].append(index)
            columns.setdefault(item.get("file", index), len(columns))
    strata = _strata(study, pools, seen)
    costs = {name: np.full(len(columns), _IMPOSSIBLE) for name in strata}
    best: dict[tuple[str, int], int] = {}
    for name, item_costs in costs.items():
        for index in pools[name]:
            # The noise only breaks ties: all of it together is less than one viewing.
            cost = seen[index] ** 2 + ties.random() / len(strata)
            if cost < item_costs[column := columns[study.items[index].get("file", index)]]:
                item_costs[column], best[name, column] = cost, index
    rows, chosen = linear_sum_assignment(np.array([costs[name] for name in strata]))
    found = [best.get((strata[row], column)) for row, column in zip(rows, chosen, strict=True)]
    if len(found) < len(strata) or None in found:
        sizes = ", ".join(f"{name}: {len(pools[name])}" for name in {**costs, **pools})
        raise CapvarError(
            f"the items ({sizes}) cannot fill {len(strata)} trials in `{language}` without a "
            "repeat. Give more, or lower --trials."
        )
    return [int(index) for index in rng.permutation(np.array(found))]


def _digest(purpose: str, token: str) -> str:
    return base64.b32encode(hashlib.sha256(f"{purpose} {token}".encode()).digest()).decode()


def resume_code(token: str) -> str:
    """What a participant types to go on with their run in another browser."""
    return _digest("resume", token)[:10]


def folded(text: str) -> str:
    """The form in which ids and codes are compared: neither width nor case tells them apart."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


class Progress(NamedTuple):
    token: str
    number: int
    lang: str
    total: int  # of the trials with an item
    is_finished: bool
    # Of the first trial without an answer:
    position: int
    page: str = "survey"
    shown: dict[str, str] | None = None
    image: Path | None = None


class Store:
    """A study's folder. What a call has returned from is on disk."""

    def __init__(self, folder: Path) -> None:
        if not (plan := folder / PLAN).is_file():
            remedy = "Give the --out folder of `capvar study create`."
            raise UsageError(f"{folder} has no {PLAN}. {remedy}")
        for file in [plan, *folder.glob(f"{RESPONSES}*"), *folder.glob(f"{IMAGES}/*")]:
            check_not_output(file)
        try:
            content = json.loads(plan.read_bytes())
            if content.pop("format") > FORMAT_VERSION:
                raise CapvarError(f"{folder} is from a later capvar. Upgrade.")
            self.study = Study(**content)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise CapvarError(f"{plan} is damaged ({error}). Restore a copy.") from None
        self._name, self._file = folder.resolve().name, (folder / RESPONSES).resolve()
        self.images = folder / IMAGES
        # SQLite's own waiting is by polling, which lets some writers starve.
        self._turn = threading.Lock()

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        # SQLite refuses the host that `as_uri` writes for a Windows share.
        address = f"file:{quote(os.fsencode(self._file))}?mode=rw"
        try:
            with self._turn, closing(sqlite3.connect(address, 30, uri=True)) as database:
                database.create_function("folded", 1, folded, deterministic=True)
                database.execute("PRAGMA synchronous = FULL")
                database.execute("PRAGMA fullfsync = ON")  # on macOS, fsync stops short of the disk
                database.execute(f"BEGIN {kind}")
                yield database
                database.commit()
        except sqlite3.Error as error:
            raise CapvarError(f"{self._file}: {error}. Check it, and the free space.") from error

    def _read(self, query: str, *values: str) -> list[Any]:
        with self._transaction("DEFERRED") as database:
            return database.execute(query, values).fetchall()

    def identity(self) -> str:
        """Tells this study from any other, even one made alike, once somebody has enrolled."""
        first = self._read("SELECT token FROM participants ORDER BY number LIMIT 1")
        return _digest("study", first[0][0])[:8].lower() if first else ""

    def token_of(self, participant: str) -> str:
        """Empty for one who has not enrolled."""
        # A stored study may have several spellings of one id, each with a run of its own.
        query = "SELECT token FROM participants WHERE folded(id) = ? ORDER BY id != ?"
        found = self._read(query, folded(participant), participant)
        return found[0][0] if found else ""

    def enrol(self, participant: str, token: str, language: str) -> None:
        """Does nothing for one who has enrolled before."""
        with self._transaction("IMMEDIATE") as database:
            added = database.execute(
                "INSERT INTO participants SELECT NULL, ?, ?, ?, ? WHERE NOT EXISTS "
                "(SELECT 1 FROM participants WHERE folded(id) = ?)",
                [participant, token, language, time.time(), folded(participant)],
            )
            if not added.rowcount or not (number := added.lastrowid):
                return
            seen = database.execute(
                f"SELECT item, count(*) FROM {_RUNS} WHERE lang = ? "
                "AND (answer IS NOT NULL OR last_active > ?) GROUP BY item",
                [language, time.time() - ABANDONED_SECONDS],
            )
            items = assign(self.study, language, Counter(dict(seen)), number)
            trials = [*items, None] if self.study.design == "purpose" else items
            rows = [(number, *placed) for placed in enumerate(trials)]
            database.executemany("INSERT INTO trials VALUES (?, ?, ?, NULL, NULL)", rows)

    def progress(self, token: str) -> Progress | None:
        query = f"SELECT number, lang, item, answer IS NOT NULL FROM {_RUNS} WHERE token = ?"
        if not (rows := self._read(f"{query} ORDER BY position", token)):
            return None
        numbers, languages, indexes, answered = zip(*rows, strict=True)
        items = [self.study.items[index] for index in indexes if index is not None]
        run = token, numbers[0], languages[0], len(items), all(answered)
        if (position := sum(answered)) >= len(items):
            return Progress(*run, position)
        image = self.images / file if (file := items[position].get("file")) else None
        return Progress(*run, position, self.study.design, items[position]["shown"], image)

    def save(self, progress: Progress, answer: Record) -> bool:
        """Whether it is the first answer to the trial, which is the one that stays."""
        with self._transaction("IMMEDIATE") as database:
            now, who = time.time(), progress.number
            changed = database.execute(
                "UPDATE trials SET answer = ?, seconds = round(? - "
                "(SELECT last_active FROM participants WHERE number = participant), 1) "
                "WHERE participant = ? AND position = ? AND answer IS NULL",
                [orjson.dumps(answer).decode(), now, who, progress.position],
            )
            database.execute("UPDATE participants SET last_active = ? WHERE number = ?", [now, who])
            return changed.rowcount == 1

    def resume_codes(self) -> list[ResumeCode]:
        people = self._read("SELECT id, token FROM participants ORDER BY number")
        log.count("participants", len(people))
        return [{"participant": name, "resume_code": resume_code(token)} for name, token in people]

    def answers(self) -> Iterator[Answer]:
        study, columns = self.study, "number, id, lang, item, answer, seconds"
        rows = self._read(f"SELECT {columns} FROM {_RUNS} ORDER BY number, position")
        about = {"design": study.design, "study": f"{self._name}-{self.identity()}"}
        made_by = {"study": signature(design=study.design, trials=study.trials, seed=study.seed)}
        for (number, name, language), own in groupby(rows, lambda row: row[:3]):
            trials = [(at, json.loads(text or "{}"), seconds) for *_, at, text, seconds in own]
            last = trials[-1][1]
            person = {"participant": name, "finished": bool(last)}
            if study.design == "purpose":
                person |= last or dict.fromkeys(designs.SURVEY)
                person["first_question"] = designs.question_order(number)[0]
            log.count("participants")
            log.count("of them unfinished", 0 if last else 1)
            for position, (at, answer, seconds) in enumerate(trials, 1):
                if answer == designs.SKIPPED:
                    log.count("skipped for a missing image")
                elif answer and at is not None:
                    item = study.items[at]
                    record = {**item["shown"], "lang": language, **answer}
                    if study.design == "captioning":
                        record.update(source="human", path=str(self.images / item["file"]))
                    record.update(person, item=at, trial=position, seconds=seconds)
                    yield cast(Answer, {**record, **about, "made_by": made_by})
