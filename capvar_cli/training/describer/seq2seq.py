"""The pretrained preset as a writer: a T5 reads the context as text, and the image as features."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoTokenizer

from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.models.hub import announce_download, loading
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.text.typography import untokenised
from capvar_cli.text.words import words_of
from capvar_cli.training.describer.consensus import consensus, phrase_shares
from capvar_cli.training.describer.edits import (
    common_openings,
    lower_case_words,
    opened,
    shortenings,
)
from capvar_cli.training.describer.encoders import encoder_width, image_encoder
from capvar_cli.training.describer.features import ImageFeatures
from capvar_cli.training.describer.settings import Recipe, Task
from capvar_cli.training.describer.subjects import Subject
from capvar_cli.training.describer.t5 import END, PAD, Memory, T5Network, has_fast_bfloat
from capvar_cli.training.describer.writer import Written

# It writes these of its training texts' tokens, and those of the context at hand.
COMMON_TOKENS = 4000
MOST_UNKNOWN = 0.05
TEXTS_AT_ONCE = 384
IMAGES_TO_STANDARDISE = 1000


def _tokenizer(model: str) -> Any:
    with loading(model):
        return AutoTokenizer.from_pretrained(model, split_special_tokens=True)


def new_seq2seq_extras(task: Task, recipe: Recipe, subjects: Sequence[Subject]) -> Record:
    texts = [text for subject in subjects for text in subject.texts]
    tokenizer = _tokenizer(recipe.text_encoder)
    rows = tokenizer(texts, verbose=False).input_ids
    too_long = sum(len(row) > recipe.max_tokens + 1 for row in rows)
    log.count(f"texts cut to {recipe.max_tokens} tokens", too_long)
    counts = Counter(token for row in rows for token in row)
    if (unknown := counts[tokenizer.unk_token_id] / counts.total()) > MOST_UNKNOWN:
        raise CapvarError(
            f"{recipe.text_encoder} cannot spell these texts: {unknown:.0%} of their tokens are "
            "unknown to it. Give --text-encoder a T5 of their language, or use --preset laptop."
        )
    return {
        "tokens": sorted(token for token, _ in counts.most_common(COMMON_TOKENS)),
        "mean_tokens": round(counts.total() / len(texts), 2),
        "median_words": median(len(words_of(text)) for text in texts),
        "openings": common_openings(texts),
        "phrases": phrase_shares([subject.texts for subject in subjects]),
        "lower_case": lower_case_words([*texts, *(subject.context for subject in subjects)]),
        "image_width": encoder_width(recipe.image_encoder) if task.uses_image else 0,
    }


def spread_draws(samples: int, steps: int, seed: int) -> Tensor:
    """A row for the likeliest tokens, and one for each sample. Each step's draws lie evenly."""
    noise = torch.rand(steps, samples, generator=torch.Generator().manual_seed(seed))
    return torch.cat([-torch.ones(1, steps), (noise.argsort().T + 0.5) / max(1, samples)])


class Seq2SeqWriter:
    def __init__(self, recipe: Recipe, extras: Record, device: str) -> None:
        self._recipe, self._device = recipe, device
        announce_download(recipe.text_encoder)
        is_bfloat = has_fast_bfloat(device)
        self._precision = partial(torch.autocast, device, torch.bfloat16, enabled=is_bfloat)
        network = T5Network(recipe, extras["tokens"], extras["image_width"], is_bfloat)
        self._network = network.to(device)
        self._tokenizer = _tokenizer(recipe.text_encoder)
        self.module: nn.Module = self._network
        self.extras, self._lower_case = extras, set(extras["lower_case"])

    def prepare(self, subjects: Sequence[Subject]) -> dict[Path | None, BadRecordError]:
        recipe, limit = self._recipe, self._recipe.context_tokens
        contexts = {subject.context for subject in subjects}
        too_long = sum(
            len(self._tokenizer.encode(text, verbose=False)) > limit for text in contexts
        )
        log.count(f"contexts cut to {limit} tokens", too_long)
        if not (files := [subject.file for subject in subjects if subject.file]):
            return {}
        encoder = image_encoder(recipe, self._device)
        self._images = ImageFeatures(encoder, files)
        readable = [file for file in files if file not in self._images.failures]
        if readable and not self._network.centre.any():  # a trained model brings its own
            self._network.standardise(self._vectors(readable[:IMAGES_TO_STANDARDISE]))
        return self._images.failures

    def _vectors(self, files: Sequence[Path]) -> Tensor:
        return torch.stack([self._images[file].float().mean(0) for file in files]).to(self._device)

    def _tokens(self, texts: Sequence[str], limit: int) -> Tensor:
        rows = self._tokenizer(list(texts), truncation=True, max_length=limit).input_ids
        return pad_sequence(list(map(torch.tensor, rows)), True, PAD).to(self._device)

    def _read(self, subjects: Sequence[Subject]) -> Memory:
        files = [subject.file for subject in subjects if subject.file]
        context = self._tokens([s.context for s in subjects], self._recipe.context_tokens)
        return self._network.read(context, self._vectors(files) if files else None)

    def loss(self, subjects: Sequence[Subject], texts: Sequence[str]) -> Tensor:
        wanted = self._tokens(texts, self._recipe.max_tokens + 1)
        with self._precision():
            loss: Tensor = self._network(self._read(subjects), wanted)
        # A batch's own mean would weigh the ends of short texts more, and teach it to stop early.
        return loss / (len(texts) * float(self.extras["mean_tokens"]))

    @torch.no_grad()
    def draw(self, subjects: Sequence[Subject]) -> list[list[Written]]:
        """For each subject: the text of the likeliest tokens, and then the samples."""
        recipe, drawn = self._recipe, {}
        draws = spread_draws(recipe.beam - 1, recipe.max_tokens + 1, recipe.seed).to(self._device)
        order = sorted(range(len(subjects)), key=lambda at: len(subjects[at].context))
        step = max(1, TEXTS_AT_ONCE // len(draws))
        for batch in (order[start : start + step] for start in range(0, len(order), step)):
            with self._precision():
                rows = self._network.sample(self._read([subjects[at] for at in batch]), draws)
            for number, at in enumerate(batch):
                own = rows[number * len(draws) : (number + 1) * len(draws)]
                drawn[at] = list(map(self._written, own))
        return [drawn[at] for at in range(len(subjects))]

    def _written(self, tokens: list[int]) -> Written:
        text = self._tokenizer.decode(tokens[: self._recipe.max_tokens], skip_special_tokens=True)
        return Written(untokenised(text), END not in tokens)

    def write(self, subjects: Sequence[Subject], with_looks: bool = False) -> list[Written]:
        return list(map(self._chosen, subjects, self.draw(subjects)))

    def _chosen(self, subject: Subject, drawn: Sequence[Written]) -> Written:
        if len(drawn) == 1:
            return drawn[0]
        extras, texts = self.extras, [written.text for written in drawn]
        context = subject.context if self._recipe.copy else ""
        favoured = opened(context, texts, extras["openings"], self._lower_case)
        edited = [
            text
            for text in shortenings(context) + favoured
            if len(text.split()) <= self._recipe.max_tokens
        ]
        whole = [written.text for written in drawn if not written.is_cut_off]
        is_cut_off = not (whole or edited)
        own = texts if is_cut_off else whole
        best = consensus(own, edited, texts, extras["phrases"], extras["median_words"], favoured)
        return Written(best, is_cut_off)

    def export(self, out: Path) -> dict[str, Tensor]:
        frozen = self._network.named_parameters(remove_duplicate=False)
        names = {name for name, value in frozen if not value.requires_grad}
        return {k: v for k, v in self._network.state_dict().items() if k not in names}
