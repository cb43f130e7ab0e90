"""A describer of any kind, its folder, and `describe`: its text for each use of an image."""

import hashlib
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
import vl_convert
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.generation.caption import load_wordings
from capvar_cli.generation.local_captioner import LocalCaptioner, Request
from capvar_cli.models.checkpoints import load_tensors
from capvar_cli.models.devices import placement
from capvar_cli.models.hub import DESCRIBER, short_name
from capvar_cli.models.images import jpeg_url, load_image
from capvar_cli.records import fields, log
from capvar_cli.records.files import atomic_file, safe_name
from capvar_cli.records.kinds import TextRecord
from capvar_cli.records.record import ERROR_STAGE_FIELD, Record
from capvar_cli.records.signatures import signature
from capvar_cli.render.text import xml_text
from capvar_cli.training.describer.corpus import Subject, Task, gather, shuffled, side_of
from capvar_cli.training.describer.lstm import LstmWriter
from capvar_cli.training.describer.t5 import T5Writer
from capvar_cli.training.describer.writer import Look, Recipe, Writer, Written

FORMAT_VERSION = 2  # an LSTM of format 1 writes its own words even where it sees no picture
# These belong to the text that a record came with, not to its image.
_OF_THE_TEXT = ("id", "derived_from", "flags", "conditioned_on", "lang", "kind", "source", "text")
CONTEXT_CHARACTERS = 1000
_VISION_PARTS = frozenset({"vision_model", "vision_tower", "image_encoder", "visual"})
_IGNORED = -100
TILE, GAP, LINE, COLUMNS = 160, 10, 20, 6
DARKEST = 0.15


class DescribedRecord(TextRecord, total=False):
    references: list[str]
    conditioned_on: str
    attention: str


class CaptionerWriter(Writer):
    """A pretrained transformers captioner. Its vision tower stays frozen."""

    def build(self) -> nn.Module:
        base, self.at_once = str(self.recipe.base), self.recipe.batch_size
        # Small updates vanish in half precision.
        self._captioner = LocalCaptioner(base, ["en"], self.device, "float32")
        model: nn.Module = self._captioner.model
        config = self._captioner.model.config
        if config.is_encoder_decoder or config.model_type == "blip-2":
            raise UsageError(f"--base {base} is not GIT, BLIP or a chat model. Choose one.")
        if not self._captioner.takes_prompts and self.task.context != "none":
            raise UsageError(f"--base {base} reads no context. Leave out --context.")
        self._wording = load_wordings(["en"])["en"]
        for name, value in model.named_parameters():
            value.requires_grad_(_VISION_PARTS.isdisjoint(name.split(".")))
        return model

    def prepare(self, subjects: Sequence[Subject]) -> None:
        too_long = sum(len(subject.context) > CONTEXT_CHARACTERS for subject in subjects)
        log.count(f"contexts cut to {CONTEXT_CHARACTERS:,} characters", too_long)
        for subject in log.progress(subjects, "checking", "images"):
            try:
                self._request(subject)
            except BadRecordError as error:
                subject.fault = error

    def _request(self, subject: Subject) -> Request:
        context = subject.context[:CONTEXT_CHARACTERS]
        prompt = self._wording.prompt(self.task.target or "caption", context)
        return Request(load_image(subject.file or Path()), prompt, seed=0)

    def _targets(self, texts: Sequence[str]) -> Tensor:
        tokenizer = self._captioner.tokenizer
        end = tokenizer.eos_token_id if tokenizer.sep_token_id is None else tokenizer.sep_token_id
        lead = "" if self._captioner.is_plain else " "  # after the role's name
        plain = {"add_special_tokens": False, "split_special_tokens": True}
        rows = [tokenizer.encode(lead + text, **plain)[: self.recipe.max_tokens] for text in texts]
        return self.padded(([*row, end] for row in rows), _IGNORED).cpu()

    def loss(self, subjects: Sequence[Subject], texts: Sequence[str]) -> Tensor:
        model: Any = self.module
        inputs = dict(self._captioner.inputs(list(map(self._request, subjects))))
        wanted = self._targets(texts)
        if self._captioner.is_plain:
            start = torch.full((len(texts), 1), model.config.get_text_config().bos_token_id)
            inputs |= {"input_ids": start, "attention_mask": torch.ones_like(start)}
        # Prompts are padded on the left, so every text starts in the same column.
        given, prompt_shape = wanted[:, :-1], inputs["input_ids"].shape
        padding = self._captioner.tokenizer.pad_token_id
        more = {"input_ids": given.where(given >= 0, padding), "attention_mask": given >= 0}
        for name, value in inputs.items():
            if value.shape == prompt_shape:
                value = torch.cat([value, more.get(name, torch.zeros_like(given))], 1)
            inputs[name] = value.to(model.device)
        logits = model(**inputs).logits[:, -wanted.shape[1] :]
        return functional.cross_entropy(logits.flatten(0, 1), wanted.flatten().to(model.device))

    def write(self, subjects: Sequence[Subject]) -> list[Written]:
        requests, recipe = list(map(self._request, subjects)), self.recipe
        replies = self._captioner.caption(requests, 0, recipe.max_tokens, recipe.beam)
        return [Written(reply["text"], reply["cut_off"]) for reply in replies]

    def export(self, out: Path) -> dict[str, Tensor]:
        with tempfile.TemporaryDirectory(dir=out, prefix=".part-") as scratch:
            self._captioner.model.save_pretrained(scratch, max_shard_size="1000GB")
            self._captioner.processor.save_pretrained(scratch)
            for path in Path(scratch).iterdir():
                path.replace(out / path.name)
        return {}


def writer_kind(recipe: Recipe) -> type[Writer]:
    if recipe.base:
        return CaptionerWriter
    return T5Writer if recipe.is_seq2seq else LstmWriter


def describer_signature(task: Task, recipe: Recipe, model: str | None) -> str:
    has_encoders, has_context = not recipe.base, task.context != "none"
    is_lstm = has_encoders and not recipe.is_seq2seq
    return signature(
        model=model,
        base=None if is_lstm else short_name(recipe.base or recipe.text_encoder),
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


def _lit(picture: Image.Image, look: Look) -> str:
    """The picture as a data address, dark where the model did not look."""
    grid = np.asarray(look.on_image, np.float32)
    light = Image.fromarray(grid / grid.max()).resize(picture.size, Image.Resampling.BICUBIC)
    scale = DARKEST + (1 - DARKEST) * np.asarray(light).clip(0, 1)[..., None]
    return jpeg_url(Image.fromarray((np.asarray(picture) * scale).astype(np.uint8)), quality=90)


def draw_attention(subject: Subject, looks: Sequence[Look], folder: Path) -> Path:
    """Draws where the LSTM looked, with a tile for each word."""
    picture = load_image(subject.file) if subject.file else None
    if picture:
        picture.thumbnail((TILE, TILE))
    picture_height = picture.height if picture else 0
    row_height = picture_height + (2 * LINE if subject.context else LINE) + 2 * GAP
    parts = []
    for number, look in enumerate(looks):
        row, column = divmod(number, COLUMNS)
        tile = f'<text y="{LINE - 4}" font-weight="bold">{xml_text(look.word)}</text>'
        if picture:
            tile += f'<image y="{LINE}" href="{_lit(picture, look)}"/>'
        if look.context_word:
            below = picture_height + 2 * LINE - 4
            tile += f'<text y="{below}" fill="#444">reads: {xml_text(look.context_word)}</text>'
        left, top = GAP + column * (TILE + GAP), GAP + row * row_height
        parts.append(f'<g transform="translate({left} {top})">{tile}</g>')
    width = GAP + COLUMNS * (TILE + GAP)
    height = max(1, math.ceil(len(looks) / COLUMNS)) * row_height
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="15"><rect width="100%" height="100%" fill="white"/>'
        f"{''.join(parts)}</svg>"
    )
    target = folder / f"{safe_name(subject.image, subject.pair, subject.context)}.png"
    folder.mkdir(parents=True, exist_ok=True)
    with atomic_file(target) as path:
        path.write_bytes(vl_convert.svg_to_png(svg, scale=1))
    return target


def _record(subject: Subject, written: Written, task: Task, language: str, name: str) -> Record:
    given = fields.without_analyses(subject.record)
    record = {field: value for field, value in given.items() if field not in _OF_THE_TEXT}
    if "text" not in given and task.context != "caption":
        record.pop("caption", None)  # it is the text, under another name
    record |= {"text": written.text, "lang": language, "source": name}
    optional = {
        "kind": task.target,
        "references": given.get("references") or list(subject.texts),
        "conditioned_on": subject.context,
        "flags": ["cut-off"] if written.is_cut_off else None,
    }
    return record | {field: value for field, value in optional.items() if value}


def _chosen(records: Sequence[Record], split: str | None) -> list[Record]:
    side = side_of({"split": split})
    chosen = [record for record in records if not side or side_of(record) == side]
    if records and not chosen:
        present = ", ".join(sorted({side_of(record) or "none" for record in records}))
        raise CapvarError(f"no record is in the split `{split}`. The splits are: {present}.")
    if not split and any(side_of(record) == "train" for record in chosen):
        log.warn("some records are from the split `train`. For fair scores, add --split test.")
    return [
        fields.without_error(record) if record.get(ERROR_STAGE_FIELD) == "describe" else record
        for record in chosen
    ]


def describe_images(
    records: Iterable[Record],
    model: Path,
    images: Path | None,
    split: str | None,
    shuffle: str | None,
    beam: int | None,
    attention: Path | None,
    device: str,
) -> Iterator[DescribedRecord]:
    if not (chosen := _chosen(list(records), split)):
        return
    weights, about = load_tensors(model / DESCRIBER, FORMAT_VERSION)
    task = Task(**about["task"] | ({"shuffle": shuffle} if shuffle else {}))
    recipe = Recipe(**about["recipe"] | ({"beam": beam} if beam else {}))
    if attention and writer_kind(recipe) is not LstmWriter:
        raise UsageError("--attention draws an LSTM's attention, and this model is no LSTM.")
    tuned = replace(recipe, base=str(model)) if recipe.base else recipe
    extras = about["extras"] | {"format": about["format"]}
    writer = writer_kind(recipe)(task, tuned, extras, placement(device).device)
    writer.module.eval().load_state_dict(weights, strict=isinstance(writer, LstmWriter))
    name, digest = short_name(str(model)), hashlib.sha256()
    for part in [DESCRIBER, "model.safetensors"] if recipe.base else [DESCRIBER]:
        with (model / part).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    made_by = describer_signature(task, recipe, f"{name}@{digest.hexdigest()[:8]}")

    subjects, failed = gather(chosen, task, images, needs_text=False)
    yield from cast(list[DescribedRecord], failed)
    for subject in subjects:
        if not (task.uses_image or subject.context):
            subject.fault = BadRecordError(
                "the model sees no picture, and there is no context to write from. Add the "
                "context, or train a model without --no-image."
            )
    writer.prepare([subject for subject in subjects if not subject.fault])
    good = shuffled([subject for subject in subjects if not subject.fault], task, recipe.seed)
    results = zip(good, writer.write_all(good), strict=True)
    for original in log.progress(subjects):
        if original.fault:
            yield from cast(list[DescribedRecord], log.failed(original.record, original.fault))
            continue
        subject, written = next(results)
        record = _record(subject, written, task, about["language"], name)
        if attention:
            record["attention"] = str(draw_attention(subject, written.looks(), attention))
        record["made_by"] = {**fields.made_by_of(record), "describe": made_by}
        log.count("described")
        log.count("cut off", written.is_cut_off)
        yield cast(DescribedRecord, record)
