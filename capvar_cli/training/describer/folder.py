"""A describer's folder: the best epoch's weights, with its task, recipe and vocabulary."""

import hashlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from capvar_cli.models.checkpoints import load_tensors, save_tensors
from capvar_cli.models.names import DESCRIBER, short_name
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import signature
from capvar_cli.training.describer.settings import Recipe, Task
from capvar_cli.training.describer.writer import Writer

# Only a T5 needs format 2, so the other models stay readable by releases that know only 1.
FORMAT_VERSION = 2


class Describer(NamedTuple):
    writer: Writer
    task: Task
    recipe: Recipe
    language: str

    @property
    def format_version(self) -> int:
        return FORMAT_VERSION if self.recipe.is_seq2seq else 1

    def about(self) -> Record:
        settings = {"task": asdict(self.task), "recipe": asdict(self.recipe)}
        if self.format_version == 1:
            del settings["recipe"]["is_seq2seq"]
        return {**settings, "language": self.language, "extras": self.writer.extras}

    def signature(self, **more: object) -> str:
        task, recipe = self.task, self.recipe
        has_encoders, has_context = not recipe.base, task.context != "none"
        is_lstm, base = has_encoders and not recipe.is_seq2seq, recipe.base or recipe.text_encoder
        return signature(
            **more,
            base=None if is_lstm else short_name(base),
            image=short_name(recipe.image_encoder) if has_encoders and task.uses_image else None,
            text=short_name(recipe.text_encoder) if is_lstm and has_context else None,
            hidden=recipe.hidden if is_lstm else None,
            target=task.target,
            context=task.context,
            copy=("yes" if recipe.copy else "no") if has_encoders and has_context else None,
            shuffle=None if task.shuffle == "none" else task.shuffle,
            beam=recipe.beam,
            seed=recipe.seed,
        )


def build_writer(task: Task, recipe: Recipe, extras: Record, device: str) -> Writer:
    if recipe.base:
        from capvar_cli.training.describer.pretrained import PretrainedWriter

        return PretrainedWriter(task, recipe, device)
    if recipe.is_seq2seq:
        from capvar_cli.training.describer.seq2seq import Seq2SeqWriter

        return Seq2SeqWriter(recipe, extras, device)
    from capvar_cli.training.describer.lstm import LstmWriter

    return LstmWriter(recipe, extras, device)


def save_describer(describer: Describer, epoch: int, out: Path) -> None:
    about = {**describer.about(), "epoch": epoch}
    save_tensors(describer.writer.export(out), about, describer.format_version, out / DESCRIBER)


def load_describer(folder: Path, beam: int | None, device: str) -> tuple[Describer, str]:
    """The model, and a digest of its file."""
    weights, about = load_tensors(folder / DESCRIBER, FORMAT_VERSION)
    task, recipe = Task(**about["task"]), Recipe(**about["recipe"])
    recipe = replace(recipe, beam=beam or recipe.beam)
    tuned = replace(recipe, base=str(folder)) if recipe.base else recipe
    writer = build_writer(task, tuned, about["extras"], device)
    if weights:
        writer.module.load_state_dict(weights, strict=not recipe.is_seq2seq)  # less the frozen
    writer.module.eval()
    digest = hashlib.sha256()
    for name in (DESCRIBER, "model.safetensors")[: 2 if recipe.base else 1]:
        with (folder / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return Describer(writer, task, recipe, about["language"]), digest.hexdigest()[:8]
