"""From records to subjects: one use of an image, its context, and the texts written for it."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from capvar_cli.datasets.formats.published import GENERATED
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import fields, log
from capvar_cli.records.inclusion import has_failed, is_excluded
from capvar_cli.records.record import Located, Record, where
from capvar_cli.training.describer.settings import KINDS, Task


@dataclass(frozen=True)
class Subject:
    image: str
    pair: str
    context: str
    texts: tuple[str, ...]
    record: Record  # the fields that all its records agree on
    file: Path | None = None


def _text(record: Record, task: Task) -> str:
    if task.field:
        return fields.string_field(record, task.field).strip()
    return fields.english_text(record).strip()


def _own_context(record: Record, task: Task) -> str:
    name = "context" if task.context == "paragraph" else task.context
    # Without `text`, `caption` is the record's text itself.
    is_the_text = name == "caption" and record.get("text") is None and record.get("kind") is None
    if task.context == "none" or record.get(name) is None or is_the_text:
        return ""
    return fields.string_field(record, name).strip()


def kind_of(record: Record) -> str | None:
    kind = str(record.get("kind") or "").strip().lower()
    if kind and kind not in KINDS:
        raise BadRecordError(f"`kind` is {kind!r}. Make it caption or description, or remove it.")
    return kind or None


def _shared_fields(records: Sequence[Record]) -> Record:
    first, *others = records
    agreed = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
    return Located(agreed, where(first))


def default_target(task: Task, records: Iterable[Record]) -> str | None:
    if task.target or task.context in KINDS:
        return task.target or KINDS[1 - KINDS.index(task.context)]
    present = {str(record.get("kind")).strip().lower() for record in records}
    return next((kind for kind in KINDS if kind in present), None)


def gather(
    records: Iterable[Record], task: Task, *, needs_text: bool
) -> tuple[list[Subject], list[Record]]:
    """The subjects in the order of their first records, and the records that have an error."""
    uses: defaultdict[tuple[str, str], list[tuple[Record, str | None, str, str]]]
    uses, failed = defaultdict(list), []
    for record in records:
        try:
            if has_failed(record):
                failed.append(record)
                continue
            if record.get("source") == GENERATED:  # neither a text to learn nor a reference
                log.count(f"texts of {GENERATED}, left out")
                continue
            fields.made_by_of(record)
            kind, text = kind_of(record), ""
            is_read = kind is None or kind in (task.target or kind, task.context)
            has_text = fields.lookup(record, task.field or "text") is not None
            is_wanted = has_text or (needs_text and "references" not in record)
            if not is_excluded(record) and is_read and is_wanted:
                text = _text(record, task)
            pair = fields.identifier(record, "pair") if record.get("pair") is not None else ""
            entry = (record, kind, text, _own_context(record, task))
            uses[fields.image_of(record), pair].append(entry)
        except BadRecordError as error:
            failed += log.failed(record, error)
    subjects = []
    for (image, pair), entries in uses.items():
        partners = sorted(text for _, kind, text, _ in entries if text and kind == task.context)
        log.count("further texts not used as context", len(partners[1:]))
        targets = [entry for entry in entries if entry[1] in (None, task.target or entry[1])]
        by_context = defaultdict(list)
        for record, kind, text, context in targets or entries:
            is_target = bool(targets) and kind != task.context
            by_context[partners[0] if partners else context].append((record, text * is_target))
        for context, members in by_context.items():
            texts = tuple(sorted(text for _, text in members if text))
            shared = _shared_fields([record for record, _ in members])
            sides = {str(record.get("split")) for record, _ in members}
            if needs_text and len(sides) > 1:
                raise CapvarError(
                    f"{where(shared)}: the image {image} is in the splits "
                    f"{' and '.join(sorted(sides))}. "
                    "Run `capvar split`, which keeps it on one side."
                )
            # Records may name one file in different ways.
            if path := next((record["path"] for record, _ in members if record.get("path")), None):
                shared["path"] = path
            shared.setdefault("image", image)
            subjects.append(Subject(image, pair, context, texts, shared))
    _check_contexts(subjects, task)
    return subjects, failed


def _check_contexts(subjects: Sequence[Subject], task: Task) -> None:
    lacking = sum(not subject.context for subject in subjects) * (task.context != "none")
    if lacking and lacking == len(subjects):
        name = "context" if task.context == "paragraph" else task.context
        wanted = f"the `kind` {name}" if name in KINDS else f"a `{name}` field"
        raise CapvarError(
            f"the model reads the context `{task.context}`, and no record has {wanted} "
            f"(the fields are: {', '.join(subjects[0].record)}). Add it to the records."
        )
    log.count("without a context", lacking)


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
