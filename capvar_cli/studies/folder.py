"""A study's folder: its plan, its images, and the database of participants and their answers."""

import base64
import hashlib
import json
import os
import sqlite3
import threading
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict, cast
from urllib.parse import quote

import numpy as np
import orjson

from capvar_cli.errors import CapvarError, UsageError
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


def load_study(folder: Path) -> Study:
    if not (folder / PLAN).is_file():
        raise UsageError(f"{folder} has no {PLAN}. Give the --out folder of `capvar study create`.")
    for file in [folder / PLAN, *folder.glob(f"{RESPONSES}*"), *folder.glob(f"{IMAGES}/*")]:
        check_not_output(file)
    try:
        content = json.loads((folder / PLAN).read_bytes())
        if content.pop("format") > FORMAT_VERSION:
            raise CapvarError(f"{folder} is from a later capvar. Upgrade.")
        return Study(**content)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise CapvarError(f"{folder / PLAN} is damaged ({error}). Restore a copy.") from None


def _strata(study: Study, pools: dict[str, list[int]], seen: Mapping[int, int]) -> list[str]:
    """The stratum of each trial: as even as their sizes allow, the odd ones to the least seen."""
    names = list(designs.CONDITIONS if study.design == "purpose" else pools)
    totals = {name: sum(seen.get(item, 0) for item in pools.get(name, ())) for name in names}
    taken: Counter[str] = Counter()
    for _ in range(study.trials):
        has_room = [name for name in names if taken[name] < len(pools.get(name, ()))]
        is_fixed = study.design == "purpose" or not has_room
        taken[min(names if is_fixed else has_room, key=lambda n: (taken[n], totals[n]))] += 1
    if study.design == "purpose":
        taken[designs.CHECK] = designs.CHECKS
    return list(taken.elements())


def assign(study: Study, language: str, seen: Mapping[int, int], number: int) -> list[int]:
    """The items of participant `number`, in order: those seen least, and no image twice."""
    from scipy.optimize import linear_sum_assignment

    rng = np.random.default_rng([study.seed, number])
    # Captioning breaks ties alike for everyone, so that all languages take the same images first.
    ties = np.random.default_rng(study.seed) if study.design == "captioning" else rng
    pools: dict[str, list[int]] = {}
    columns: dict[object, int] = {}
    for index, item in enumerate(study.items):
        if item.get("lang", language) == language:
            pools.setdefault(item["stratum"], []).append(index)
            columns.setdefault(item.get("file", index), len(columns))
    strata = _strata(study, pools, seen)
    costs = {name: np.full(len(columns), _IMPOSSIBLE) for name in strata}
    best: dict[tuple[str, int], int] = {}
    for name, item_costs in costs.items():
        for index in pools.get(name, ()):
            # The noise only breaks ties: all of it together is less than one viewing.
            cost = seen.get(index, 0) ** 2 + ties.random() / len(strata)
            if cost < item_costs[column := columns[study.items[index].get("file", index)]]:
                item_costs[column], best[name, column] = cost, index
    rows, chosen = linear_sum_assignment(np.array([costs[name] for name in strata]))
    found = [best.get((strata[row], column)) for row, column in zip(rows, chosen, strict=True)]
    if len(found) < len(strata) or None in found:
        sizes = {name: len(pools.get(name, ())) for name in dict.fromkeys([*strata, *pools])}
        raise CapvarError(
            f"the items ({', '.join(f'{name}: {n}' for name, n in sizes.items())}) cannot fill "
            f"{len(strata)} trials in `{language}` without a repeat. Give more, or lower --trials."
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
    number: int
    lang: str
    position: int  # of the first trial without an answer
    item: int | None  # of that trial
    total: int  # of the trials with an item
    is_finished: bool


class Store:
    """The database. What a call has returned from is on disk."""

    def __init__(self, folder: Path) -> None:
        self._file = (folder / RESPONSES).resolve()
        # SQLite's own waiting is by polling, which lets some writers starve.
        self._turn = threading.Lock()

    def create(self) -> None:
        with closing(sqlite3.connect(self._file)) as database:
            database.executescript(_SCHEMA)

    @contextmanager
    def _transaction(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        try:
            # SQLite refuses the host that `as_uri` writes for a Windows share.
            address = f"file:{quote(os.fsencode(self._file))}?mode=rw"
            connect = partial(sqlite3.connect, address, 30, isolation_level=None, uri=True)
            with self._turn, closing(connect()) as database:
                database.create_function("folded", 1, folded, deterministic=True)
                database.execute("PRAGMA synchronous = FULL")
                database.execute("PRAGMA fullfsync = ON")  # on macOS, fsync stops short of the disk
                database.execute(f"BEGIN {kind}")
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise CapvarError(f"{self._file}: {error}. Check it, and the free space.") from error

    def identity(self) -> str:
        """Tells this study from any other, even one made alike, once somebody has enrolled."""
        with self._transaction() as database:
            first = database.execute("SELECT token FROM participants ORDER BY number").fetchone()
        return _digest("study", first[0])[:8].lower() if first else ""

    def token_of(self, participant: str) -> str:
        """Empty for one who has not enrolled."""
        # A stored study may have several spellings of one id, each with a run of its own.
        query = "SELECT token FROM participants WHERE folded(id) = folded(?) ORDER BY id != ?"
        with self._transaction() as database:
            found = database.execute(query, [participant, participant]).fetchone()
        return found[0] if found else ""

    def enrol(self, study: Study, participant: str, token: str, language: str) -> None:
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
                "SELECT item, count(*) FROM trials JOIN participants ON number = participant "
                "WHERE lang = ? AND (answer IS NOT NULL OR last_active > ?) GROUP BY item",
                [language, time.time() - ABANDONED_SECONDS],
            )
            items = assign(study, language, dict(seen), number)
            trials = [*items, None] if study.design == "purpose" else items
            rows = [(number, *placed) for placed in enumerate(trials)]
            database.executemany("INSERT INTO trials VALUES (?, ?, ?, NULL, NULL)", rows)

    def progress(self, token: str) -> Progress | None:
        with self._transaction() as database:
            rows = database.execute(
                "SELECT number, lang, item, answer IS NOT NULL FROM participants "
                "JOIN trials ON number = participant WHERE token = ? ORDER BY position",
                [token],
            ).fetchall()
        if not rows:
            return None
        numbers, languages, items, answered = zip(*rows, strict=True)
        position, total = sum(answered), sum(item is not None for item in items)
        item = [*items, None][position]
        return Progress(numbers[0], languages[0], position, item, total, all(answered))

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

    def trials(self) -> list[Record]:
        """Of all participants, answered or not."""
        with self._transaction() as database:
            database.row_factory = sqlite3.Row
            rows = database.execute(
                "SELECT number, id, token, lang, position, item, answer, seconds FROM participants "
                "JOIN trials ON number = participant ORDER BY number, position"
            ).fetchall()
        return [{**row, "answer": row["answer"] and orjson.loads(row["answer"])} for row in rows]


def resume_codes(folder: Path) -> tuple[list[ResumeCode], Counter[str]]:
    load_study(folder)
    tokens = {trial["id"]: trial["token"] for trial in Store(folder).trials()}
    codes = [ResumeCode(participant=name, resume_code=resume_code(tokens[name])) for name in tokens]
    return codes, Counter(participants=len(codes))


def stored_answers(folder: Path) -> tuple[list[Answer], Counter[str]]:
    """A record for each answer, and the counts for `study export` to close with."""
    study, store = load_study(folder), Store(folder)
    trials = store.trials()
    about = {"design": study.design, "study": f"{folder.resolve().name}-{store.identity()}"}
    made_by = {"study": signature(design=study.design, trials=study.trials, seed=study.seed)}
    answers, counts = [], Counter[str]()
    for number, grouped in groupby(trials, lambda trial: trial["number"]):
        own = list(grouped)
        person = {"participant": own[0]["id"], "finished": bool(own[-1]["answer"])}
        if study.design == "purpose":
            person |= own[-1]["answer"] or dict.fromkeys(designs.SURVEY)
            person["first_question"] = designs.question_order(number)[0]
        counts.update({"participants": 1, "of them unfinished": 0 if person["finished"] else 1})
        for trial in own:
            if trial["answer"] == designs.SKIPPED:
                counts["skipped for a missing image"] += 1
            elif trial["answer"] and trial["item"] is not None:
                item = study.items[trial["item"]]
                record = {**item["shown"], "lang": trial["lang"], **trial["answer"]}
                if study.design == "captioning":
                    record.update(source="human", path=str(folder / IMAGES / item["file"]))
                record.update(person, item=trial["item"], trial=trial["position"] + 1)
                record.update(seconds=trial["seconds"], **about, made_by=made_by)
                answers.append(cast(Answer, record))
    return answers, counts + Counter(answers=len(answers))
