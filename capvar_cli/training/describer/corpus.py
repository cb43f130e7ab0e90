"""What a describer learns, and from which subjects. All is checked before a model is loaded."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from capvar_cli.datasets.formats.published import GENERATED
from capvar_cli.datasets.values import split_name
from capvar_cli.engine.cache import content_key
from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.models.images import image_file
from capvar_cli.records import fields, log
from capvar_cli.records.record import Located, Record, where

KINDS = ("description", "caption")
HELD_OUT = 0.1


@dataclass(frozen=True)
class Task:
    """Which text is written from what. `describe` reads it back from the model."""

    target: str | None
    context: str
    field: str | None
    uses_image: bool
    shuffle: str

    def __post_init__(self) -> None:
        if self.target == self.context:
            raise UsageError(f"--context {self.context} is the text to learn. Choose another.")
        if self.shuffle == "context" and self.context == "none":
            raise UsageError("--shuffle context needs a context. Add --context.")
        if self.shuffle == "images" and not self.uses_image:
            raise UsageError("--shuffle images needs images. Leave out --no-image.")

    @property
    def context_field(self) -> str:
        return "context" if self.context == "paragraph" else self.context


@dataclass
class Subject:
    """One use of an image, its context, and the texts written for it."""

    image: str
    pair: str
    context: str
    texts: tuple[str, ...]
    record: Record  # the fields that all its records agree on
    file: Path | None = None
    fault: BadRecordError | None = None


class Entry(NamedTuple):
    record: Record
    kind: str | None
    text: str
    context: str


def side_of(record: Record) -> str | None:
    name = str(record.get("split") or "").strip().lower()
    return split_name(name) or None


def _entry(record: Record, task: Task, needs_text: bool) -> Entry:
    fields.made_by_of(record)
    kind = str(record.get("kind") or "").strip().lower() or None
    if kind and kind not in KINDS:
        raise BadRecordError(f"`kind` is {kind!r}. Make it caption or description, or remove it.")
    text = context = ""
    is_read = kind is None or kind in (task.target or kind, task.context)
    has_text = fields.lookup(record, task.field or "text") is not None
    is_wanted = has_text or (needs_text and "references" not in record)
    if not fields.is_excluded(record) and is_read and is_wanted:
        # Nothing is parsed here, so foreign names under `lang: en` are learned as they are.
        is_english = record.get("lang") == "en" and not fields.is_translated(record)
        field = task.field or ("text" if is_english else None)
        text = fields.string_field(record, field) if field else fields.english_text(record)
    # Without `text`, `caption` is the record's text itself.
    is_the_text = task.context == "caption" and record.get("text") is None and kind is None
    if task.context != "none" and record.get(task.context_field) is not None and not is_the_text:
        context = fields.string_field(record, task.context_field)
    return Entry(record, kind, text.strip(), context.strip())


def _shared_fields(records: Sequence[Record], image: str, needs_text: bool) -> Record:
    first, *others = records
    if needs_text and len(sides := sorted({str(record.get("split")) for record in records})) > 1:
        raise CapvarError(
            f"{where(first)}: the image {image} is in the splits {' and '.join(sides)}. "
            "Run `capvar split`, which keeps it on one side."
        )
    shared = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
    # Records may name one file in different ways.
    if path := next((record["path"] for record in records if record.get("path")), None):
        shared["path"] = path
    shared.setdefault("image", image)
    return Located(shared, where(first))


def gather(
    records: Iterable[Record], task: Task, images: Path | None, *, needs_text: bool
) -> tuple[list[Subject], list[Record]]:
    """The subjects in the order of their first records, and the records that have an error."""
    uses, failed, subjects = defaultdict(list), [], []
    for record in records:
        try:
            if fields.has_failed(record):
                failed.append(record)
            elif record.get("source") == GENERATED:  # neither a text to learn nor a reference
                log.count(f"texts of {GENERATED}, left out")
            else:
                entry = _entry(record, task, needs_text)
                pair = fields.identifier(record, "pair") if record.get("pair") is not None else ""
                uses[fields.image_of(record), pair].append(entry)
        except BadRecordError as error:
            failed += log.failed(record, error)
    for (image, pair), entries in uses.items():
        partners = sorted(e.text for e in entries if e.text and e.kind == task.context)
        log.count("further texts not used as context", len(partners[1:]))
        targets = [e for e in entries if e.kind in (None, task.target or e.kind)]
        by_context = defaultdict(list)
        for entry in targets or entries:
            by_context[partners[0] if partners else entry.context].append(entry)
        for context, members in by_context.items():
            texts = sorted(e.text for e in members if targets and e.text and e.kind != task.context)
            shared = _shared_fields([entry.record for entry in members], image, needs_text)
            subjects.append(subject := Subject(image, pair, context, tuple(texts), shared))
            try:
                subject.file = image_file(shared, images) if task.uses_image else None
            except BadRecordError as error:
                subject.fault = error
    if task.context != "none" and (lacking := sum(not subject.context for subject in subjects)):
        if lacking == len(subjects):
            name = task.context_field
            wanted = f"the `kind` {name}" if name in KINDS else f"a `{name}` field"
            raise CapvarError(
                f"the model reads the context `{task.context}`, and no record has {wanted} "
                f"(the fields are: {', '.join(subjects[0].record)}). Add it to the records."
            )
        log.count("without a context", lacking)
    return subjects, failed


def shuffled(subjects: Sequence[Subject], task: Task, seed: int) -> list[Subject]:
    """The controls: each subject gets the picture or the context of another image."""
    if task.shuffle == "none" or not subjects:
        return list(subjects)
    donors = {
        subject.image: subject for subject in sorted(subjects, key=lambda s: (s.pair, s.context))
    }
    images = sorted(donors)
    if len(images) < 2:
        raise CapvarError(f"--shuffle {task.shuffle} needs at least two images in each split.")
    random.Random(seed).shuffle(images)
    other = {image: donors[images[at - 1]] for at, image in enumerate(images)}
    if task.shuffle == "images":
        return [replace(subject, file=other[subject.image].file) for subject in subjects]
    return [replace(subject, context=other[subject.image].context) for subject in subjects]


def usable(subjects: Sequence[Subject]) -> list[Subject]:
    """The subjects without a fault. Training on less than was given is the user's decision."""
    faulty = [(subject, subject.fault) for subject in subjects if subject.fault]
    if faulty and log.current().on_error != "skip":
        names = ", ".join(subject.image for subject, _ in faulty[:5])
        raise CapvarError(
            f"{len(faulty):,} of {len(subjects):,} images are missing or unreadable "
            f"({names}{', ...' if faulty[5:] else ''}). {where(faulty[0][0].record)}: "
            f"{faulty[0][1]} To train without them, add --on-error skip."
        )
    for subject, fault in faulty:
        log.failed(subject.record, fault)
    return [subject for subject in subjects if not subject.fault]


@dataclass
class Corpus:
    task: Task
    train: list[Subject]
    val: list[Subject]
    language: str

    def __post_init__(self) -> None:
        for name, side, least in (("train", self.train, 1), ("val", self.val, 2)):
            if (count := len({subject.image for subject in side})) < least:
                raise CapvarError(
                    f"the split `{name}` is {'too small' if count else 'empty'}: it has {count} "
                    f"images with a {self.task.target or 'text'}, and needs {least}. Check `split` "
                    "and `kind`, or run `capvar split` on more records."
                )


def read_corpus(records: Iterable[Record], task: Task, images: Path | None, seed: int) -> Corpus:
    wanted, in_test = [], set()
    for record in records:
        if side_of(record) != "test":
            wanted.append(record)
        else:
            with suppress(BadRecordError):  # `describe` reports it
                in_test.add(fields.image_of(record))
    if not task.target:
        present = {str(record.get("kind")).strip().lower() for record in wanted}
        kinds = {*KINDS} - {task.context} if task.context in KINDS else present
        task = replace(task, target=next((kind for kind in KINDS if kind in kinds), None))
    # A bad record would otherwise be noticed only after the training.
    on_error: log.OnError = "skip" if log.current().on_error == "skip" else "stop"
    with log.using(replace(log.current(), on_error=on_error)):
        subjects = [s for s in gather(wanted, task, images, needs_text=True)[0] if s.texts]
    if odd := [s.record for s in subjects if side_of(s.record) not in (None, "train", "val")]:
        raise CapvarError(
            f"{where(odd[0])}: `split` is {odd[0]['split']!r}. Make it train, val or test."
        )
    if leaked := in_test & {subject.image for subject in subjects}:
        log.warn(
            f"{len(leaked):,} images, such as {min(leaked)}, are in the split `test` too, so they "
            "are left out. `capvar split` keeps each image on one side."
        )
    subjects = usable([subject for subject in subjects if subject.image not in leaked])
    subjects.sort(key=lambda subject: (subject.image, subject.pair, subject.context))
    held_out = {subject.image for subject in subjects if side_of(subject.record) == "val"}
    in_train = {subject.image for subject in subjects if side_of(subject.record) == "train"}
    log.count("images in both train and val, used for val alone", len(held_out & in_train))
    if subjects and not held_out:
        names = sorted({s.image for s in subjects}, key=lambda name: content_key(seed, name))
        held_out = set(names[1:][: max(2, round(HELD_OUT * len(names)))])
        log.warn(
            f"the split `val` is empty, so {len(held_out):,} of the {len(names):,} images are held "
            "out to choose the best epoch. `capvar split` sets the splits."
        )
    train = [subject for subject in subjects if subject.image not in held_out]
    val = [subject for subject in subjects if subject.image in held_out]
    return Corpus(task, train, val, _language(wanted, task))


def _language(records: Sequence[Record], task: Task) -> str:
    if task.field != "text":
        return task.field[5:] if task.field and task.field.startswith("text_") else "en"
    try:
        languages = {fields.language_of({"lang": str(r.get("lang") or "en")}) for r in records}
    except BadRecordError:
        return "und"
    return languages.pop() if len(languages) == 1 else "mul"
