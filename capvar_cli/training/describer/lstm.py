"""Concadia's model as a writer: frozen encoders, their cached features, and the LSTM."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from capvar_cli.engine.cache import content_key
from capvar_cli.errors import BadRecordError
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.training.describer.beam import Hypothesis, beam_search
from capvar_cli.training.describer.encoders import TextEncoder, encoder_width, image_encoder
from capvar_cli.training.describer.features import FeatureStore, ImageFeatures
from capvar_cli.training.describer.network import Inputs, Network
from capvar_cli.training.describer.settings import Recipe
from capvar_cli.training.describer.subjects import Subject
from capvar_cli.training.describer.tokens import (
    END,
    PAD,
    START,
    UNKNOWN,
    Vocabulary,
    join_words,
    key_of,
    split_words,
)
from capvar_cli.training.describer.writer import Look, Written

SUBJECTS_PER_SEARCH = 32


class Context(NamedTuple):
    key: str | None
    words: list[int]  # these three run parallel to the encoder's tokens
    before: list[int]
    forms: list[str]
    new_words: dict[str, int]


NO_CONTEXT = Context(None, [PAD], [PAD], [""], {})


def new_extras(recipe: Recipe, texts: Sequence[str]) -> Record:
    return {
        "vocabulary": Vocabulary.learn(texts, recipe.min_count).forms,
        "widths": [encoder_width(recipe.image_encoder), encoder_width(recipe.text_encoder)],
    }


class LstmWriter:
    def __init__(self, recipe: Recipe, extras: Record, device: str) -> None:
        self._recipe, self._device = recipe, device
        self.extras, self._vocabulary = extras, Vocabulary(extras["vocabulary"])
        self._network = Network(recipe, len(self._vocabulary.forms), *extras["widths"]).to(device)
        self.module: nn.Module = self._network
        # All ones stand in for what is absent, so that every variant has the same parameters.
        self._absent = [torch.ones(1, width, dtype=torch.half) for width in extras["widths"]]
        self._contexts = {"": NO_CONTEXT}

    def prepare(self, subjects: Sequence[Subject]) -> dict[Path | None, BadRecordError]:
        recipe, failures = self._recipe, dict[Path | None, BadRecordError]()
        if files := [subject.file for subject in subjects if subject.file]:
            encoder = image_encoder(recipe, self._device)
            self._images = ImageFeatures(encoder, files)
            failures = self._images.failures
        if texts := {subject.context for subject in subjects if subject.context}:
            reader = TextEncoder(recipe.text_encoder, recipe.context_tokens, self._device)
            self._contexts.update((text, self._read(text, reader)) for text in texts)
            self._context_features = FeatureStore(reader)
            self._context_features.add({content_key(text): text for text in texts})
        return failures

    def _read(self, text: str, reader: TextEncoder) -> Context:
        spans, goes_on = reader.spans(text)
        log.count(f"contexts cut to {self._recipe.context_tokens} tokens", goes_on)
        context = Context(content_key(text), [], [], [], {})
        waiting = split_words(text[: max(end for _, end in spans) + 100])[::-1]
        known, last, form = self._vocabulary.numbers, START, ""
        for start, end in spans:
            word = PAD
            if start < end and waiting and waiting[-1].start < end:
                form = waiting.pop().form
                number = len(self._vocabulary.forms) + len(context.new_words)
                word = known.get(key_of(form)) or context.new_words.setdefault(key_of(form), number)
                while waiting and waiting[-1].start < end:  # one token can span several words
                    waiting.pop()
            context.words.append(word)
            context.before.append(last if word else PAD)
            context.forms.append(form if start < end else "")
            last = word or last
        return context

    def _image_states(self, subjects: Sequence[Subject]) -> list[Tensor]:
        absent = self._absent[0]
        return [self._images[s.file] if s.file else absent for s in subjects]

    def _inputs(self, subjects: Sequence[Subject]) -> Inputs:
        contexts, absent = (
            [self._contexts[subject.context] for subject in subjects],
            self._absent[1],
        )
        states = [
            self._context_features[context.key] if context.key else absent for context in contexts
        ]
        return Inputs(
            torch.stack(self._image_states(subjects)).to(self._device).float(),
            pad_sequence(states, batch_first=True).to(self._device).float(),
            self._padded([[1] * len(context.words) for context in contexts]).bool(),
            self._padded([context.words for context in contexts]),
            self._padded([context.before for context in contexts]),
        )

    def _padded(self, rows: Sequence[list[int]]) -> Tensor:
        longest = max(map(len, rows))
        return torch.tensor([row + [PAD] * (longest - len(row)) for row in rows]).to(self._device)

    def loss(self, subjects: Sequence[Subject], texts: Sequence[str]) -> Tensor:
        rows, known = [], self._vocabulary.numbers
        for subject, text in zip(subjects, texts, strict=True):
            new = self._contexts[subject.context].new_words if self._recipe.copy else {}
            keys = [key_of(word.form) for word in split_words(text)[: self._recipe.max_tokens]]
            rows.append([START, *(known.get(key) or new.get(key, UNKNOWN) for key in keys), END])
        loss: Tensor = self._network(self._inputs(subjects), self._padded(rows))
        return loss

    def write(self, subjects: Sequence[Subject], with_looks: bool = False) -> list[Written]:
        written = []
        for start in range(0, len(subjects), SUBJECTS_PER_SEARCH):
            batch = subjects[start : start + SUBJECTS_PER_SEARCH]
            found = beam_search(self._network, self._inputs(batch), self._recipe.beam)
            for subject, best in zip(batch, found, strict=True):
                context = self._contexts[subject.context]
                spelled = dict(zip(context.words[::-1], context.forms[::-1], strict=True))
                listed = self._vocabulary.forms
                forms = [listed[n] if n < len(listed) else spelled[n] for n in best.words]
                looks = self._looks(subject, best, forms) if with_looks else []
                written.append(Written(join_words(forms), not best.is_finished, looks))
        return written

    @torch.no_grad()
    def _looks(self, subject: Subject, best: Hypothesis, forms: Sequence[str]) -> list[Look]:
        network, looks = self._network, []
        memory, state = network.start(self._inputs([subject]))
        words = network.embed(memory, self._padded([[START, *best.words[:-1]]])).unbind(1)
        for form, word in zip(forms, words, strict=False):
            state, on_image, on_context = network.step(memory, word, state)
            grid = on_image.view(math.isqrt(on_image.shape[1]), -1).cpu() if subject.file else None
            read = self._contexts[subject.context].forms[int(on_context.argmax())]
            looks.append(Look(form, grid, read))
        return looks

    def export(self, out: Path) -> dict[str, Tensor]:
        return self._network.state_dict()
