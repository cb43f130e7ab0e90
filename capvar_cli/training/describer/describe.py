"""`describe`: a trained model's text for each use of an image, ready for `score`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.models.devices import torch_device
from capvar_cli.models.names import short_name
from capvar_cli.records import fields, log
from capvar_cli.records.record import Record
from capvar_cli.training.describer.corpus import SIDES, side_of, with_files
from capvar_cli.training.describer.folder import Describer, load_describer
from capvar_cli.training.describer.settings import Shuffle
from capvar_cli.training.describer.subjects import Subject, gather, shuffled
from capvar_cli.training.describer.writer import Written

BATCH_SIZE = 64
# These belong to the text that a record came with, not to its image.
_OF_THE_TEXT = ("id", "derived_from", "flags", "conditioned_on", "lang", "kind", "source", "text")


def _record(subject: Subject, written: Written, describer: Describer, name: str) -> Record:
    given = fields.without_analyses(subject.record)
    aliases = ["caption"] * ("text" not in given and describer.task.context != "caption")
    record = {k: v for k, v in given.items() if k not in (*_OF_THE_TEXT, *aliases)}
    record |= {"text": written.text, "lang": describer.language, "source": name}
    optional = {
        "kind": describer.task.target,
        "references": given.get("references") or list(subject.texts),
        "conditioned_on": subject.context,
        "flags": ["cut-off"] * written.is_cut_off,
    }
    return record | {field: value for field, value in optional.items() if value}


def describe_images(
    records: Iterable[Record],
    model: Path,
    *,
    images: Path | None = None,
    split: str | None = None,
    shuffle: Shuffle | None = None,
    beam: int | None = None,
    attention: Path | None = None,
    device: str = "auto",
) -> Iterator[Record]:
    everything = list(records)
    side = split and SIDES.get(split.lower(), split.lower())
    chosen = [record for record in everything if not side or side_of(record) == side]
    if everything and not chosen:
        present = ", ".join(sorted({side_of(record) or "none" for record in everything}))
        raise CapvarError(f"no record is in the split `{split}`. The splits are: {present}.")
    if not chosen:
        return
    describer, digest = load_describer(model, beam, torch_device(device))
    task = replace(describer.task, shuffle=shuffle or describer.task.shuffle)
    describer, name = describer._replace(task=task), short_name(str(model))
    if attention and (describer.recipe.base or describer.recipe.is_seq2seq):
        raise UsageError("--attention draws an LSTM's attention, and this model is no LSTM.")
    if any(side_of(record) == "train" for record in chosen) and not split:
        log.warn("some records are from the split `train`. For fair scores, add --split test.")
    gathered, failed = gather(chosen, task, needs_text=False)
    yield from failed
    located = with_files(gathered, task, images)
    unreadable = describer.writer.prepare([subject for subject, error in located if not error])
    checked = [(subject, error or unreadable.get(subject.file)) for subject, error in located]
    good = shuffled(
        [subject for subject, error in checked if not error], task, describer.recipe.seed
    )
    results = (
        pair
        for batch in (good[at : at + BATCH_SIZE] for at in range(0, len(good), BATCH_SIZE))
        for pair in zip(batch, describer.writer.write(batch, bool(attention)), strict=True)
    )
    own_signature = describer.signature(model=f"{name}@{digest}")
    for original, error in log.progress(checked):
        if error:
            yield from log.failed(original.record, error)
            continue
        subject, written = next(results)
        record = _record(subject, written, describer, name)
        if attention:
            from capvar_cli.training.describer.attention import draw_attention

            record["attention"] = str(draw_attention(subject, written.looks, attention))
        log.count("described")
        log.count("cut off", written.is_cut_off)
        yield {**record, "made_by": {**fields.made_by_of(record), "describe": own_signature}}
