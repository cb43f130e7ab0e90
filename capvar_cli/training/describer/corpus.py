"""The subjects to train and to validate on, checked before any model is loaded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from capvar_cli.engine.cache import content_key
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.models.images import image_file
from capvar_cli.records import fields, log
from capvar_cli.records.record import Record, where
from capvar_cli.training.describer.settings import Task
from capvar_cli.training.describer.subjects import Subject, default_target, gather

SIDES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
HELD_OUT = 0.1


class Corpus(NamedTuple):
    task: Task
    train: list[Subject]
    val: list[Subject]
    language: str


def side_of(record: Record) -> str | None:
    name = str(record.get("split") or "").strip().lower()
    return SIDES.get(name, name) or None


def with_files(
    subjects: Iterable[Subject], task: Task, folder: Path | None
) -> list[tuple[Subject, BadRecordError | None]]:
    found: list[tuple[Subject, BadRecordError | None]] = []
    for subject in subjects:
        try:
            file = image_file(subject.record, folder) if task.uses_image else None
            found.append((replace(subject, file=file), None))
        except BadRecordError as error:
            found.append((subject, error))
    return found


def usable(checked: Sequence[tuple[Subject, BadRecordError | None]]) -> list[Subject]:
    """Training on less than was given is the user's decision."""
    faults = [(subject, error) for subject, error in checked if error]
    if faults and log.current().on_error != "skip":
        names = ", ".join(subject.image for subject, _ in faults[:5]) + ", ..." * bool(faults[5:])
        raise CapvarError(
            f"{len(faults):,} of {len(checked):,} images are missing or unreadable ({names}). "
            f"{where(faults[0][0].record)}: {faults[0][1]} To train without them, add "
            "--on-error skip."
        )
    for subject, error in faults:
        log.failed(subject.record, error)
    return [subject for subject, error in checked if not error]


def without_files(corpus: Corpus, faults: Mapping[Path | None, BadRecordError]) -> Corpus:
    train, val = (
        usable([(subject, faults.get(subject.file)) for subject in side])
        for side in (corpus.train, corpus.val)
    )
    return _checked(corpus._replace(train=train, val=val))


def _checked(corpus: Corpus) -> Corpus:
    for name, side, least in (("train", corpus.train, 1), ("val", corpus.val, 2)):
        if (count := len({subject.image for subject in side})) < least:
            raise CapvarError(
                f"the split `{name}` is {'too small' if count else 'empty'}: it has {count} images "
                f"with a {corpus.task.target or 'text'}, and needs {least}. Check `split` and "
                "`kind`, or run `capvar split` on more records."
            )
    return corpus


def read_corpus(records: Iterable[Record], task: Task, images: Path | None, seed: int) -> Corpus:
    wanted = [record for record in records if side_of(record) != "test"]
    task = replace(task, target=default_target(task, wanted))
    # A bad record would otherwise be noticed only after the training.
    on_error: log.OnError = "skip" if log.current().on_error == "skip" else "stop"
    with log.using(replace(log.current(), on_error=on_error)):
        gathered = gather(wanted, task, needs_text=True)[0]
    subjects = [subject for subject in gathered if subject.texts]
    for subject in subjects:
        if side_of(subject.record) not in (None, "train", "val"):
            raise CapvarError(
                f"{where(subject.record)}: `split` is {subject.record['split']!r}. "
                "Make it train, val or test."
            )
    subjects = usable(with_files(subjects, task, images))
    subjects.sort(key=lambda subject: (subject.image, subject.pair, subject.context))
    held_out = {subject.image for subject in subjects if side_of(subject.record) == "val"}
    if subjects and not held_out:
        names = sorted(
            {subject.image for subject in subjects}, key=lambda name: content_key(seed, name)
        )
        held_out = set(names[1:][: max(2, round(HELD_OUT * len(names)))])
        log.warn(
            f"the split `val` is empty, so {len(held_out):,} of the {len(names):,} images are held "
            "out to choose the best epoch. `capvar split` sets the splits."
        )
    leaking = {subject.image for subject in subjects if side_of(subject.record) == "train"} & {
        subject.image for subject in subjects if side_of(subject.record) == "val"
    }
    log.count("images in both train and val, used for val alone", len(leaking))
    train, val = (
        [subject for subject in subjects if (subject.image in held_out) == n] for n in (False, True)
    )
    return _checked(Corpus(task, train, val, _language(wanted, task)))


def _language(records: Sequence[Record], task: Task) -> str:
    if task.field != "text":
        return task.field[5:] if task.field and task.field.startswith("text_") else "en"
    tags = {str(record.get("lang") or "en") for record in records}
    try:
        languages = {fields.language_of({"lang": tag}) for tag in tags}
    except BadRecordError:
        return "und"
    return languages.pop() if len(languages) == 1 else "mul"
