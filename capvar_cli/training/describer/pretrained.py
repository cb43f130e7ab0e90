"""A pretrained transformers captioner as a writer. Its vision tower stays frozen."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from capvar_cli.errors import BadRecordError, UsageError
from capvar_cli.generation.caption import load_wordings
from capvar_cli.generation.local_captioner import LocalCaptioner, Request
from capvar_cli.models.images import load_image
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.training.describer.settings import Recipe, Task
from capvar_cli.training.describer.subjects import Subject
from capvar_cli.training.describer.writer import Written

CONTEXT_CHARACTERS = 1000
_VISION_PARTS = frozenset({"vision_model", "vision_tower", "image_encoder", "visual"})
_IGNORED = -100


class PretrainedWriter:
    def __init__(self, task: Task, recipe: Recipe, device: str) -> None:
        self._task, self._recipe = task, recipe
        # Small updates vanish in half precision.
        self._captioner = LocalCaptioner(str(recipe.base), ["en"], device, torch.float32)
        config = self._captioner.model.config
        if config.is_encoder_decoder or config.model_type == "blip-2":
            raise UsageError(f"--base {recipe.base} is not GIT, BLIP or a chat model. Choose one.")
        if not self._captioner.takes_prompts and task.context != "none":
            raise UsageError(f"--base {recipe.base} reads no context. Leave out --context.")
        self.module: nn.Module = self._captioner.model
        self.extras: Record = {}
        self._wording = load_wordings(["en"])["en"]
        for name, value in self.module.named_parameters():
            value.requires_grad_(_VISION_PARTS.isdisjoint(name.split(".")))

    def prepare(self, subjects: Sequence[Subject]) -> dict[Path | None, BadRecordError]:
        too_long = sum(len(subject.context) > CONTEXT_CHARACTERS for subject in subjects)
        log.count(f"contexts cut to {CONTEXT_CHARACTERS:,} characters", too_long)
        failures: dict[Path | None, BadRecordError] = {}
        files = {subject.file for subject in subjects if subject.file}
        for file in log.progress(files, "checking", "images"):
            try:
                load_image(file)
            except BadRecordError as error:
                failures[file] = error
        return failures

    def _requests(self, subjects: Sequence[Subject]) -> list[Request]:
        purpose = self._task.target or "caption"
        return [
            Request(
                load_image(subject.file or Path()),
                self._wording.prompt(purpose, subject.context[:CONTEXT_CHARACTERS]),
                seed=0,
            )
            for subject in subjects
        ]

    def _targets(self, texts: Sequence[str]) -> Tensor:
        tokenizer = self._captioner.tokenizer
        end = tokenizer.eos_token_id if tokenizer.sep_token_id is None else tokenizer.sep_token_id
        lead = "" if self._captioner.is_plain else " "  # after the role's name
        plain = {"add_special_tokens": False, "split_special_tokens": True}
        rows = [tokenizer.encode(lead + text, **plain)[: self._recipe.max_tokens] for text in texts]
        tensors = [torch.tensor([*row, end]) for row in rows]
        return nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=_IGNORED)

    def loss(self, subjects: Sequence[Subject], texts: Sequence[str]) -> Tensor:
        model: Any = self.module
        inputs, wanted = (
            dict(self._captioner.inputs(self._requests(subjects))),
            self._targets(texts),
        )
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

    def write(self, subjects: Sequence[Subject], with_looks: bool = False) -> list[Written]:
        recipe, replies = self._recipe, []
        for start in range(0, len(subjects), recipe.batch_size):
            requests = self._requests(subjects[start : start + recipe.batch_size])
            replies += self._captioner.caption(requests, 0, recipe.max_tokens, recipe.beam)
        return [Written(reply["text"], reply["cut_off"]) for reply in replies]

    def export(self, out: Path) -> dict[str, Tensor]:
        with tempfile.TemporaryDirectory(dir=out, prefix=".part-") as scratch:
            self._captioner.model.save_pretrained(scratch, max_shard_size="1000GB")
            self._captioner.processor.save_pretrained(scratch)
            for path in Path(scratch).iterdir():
                path.replace(out / path.name)
        return {}
