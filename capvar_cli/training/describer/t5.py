"""The pretrained preset: a T5 that reads the context as text, and attends to the image too."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModelForSeq2SeqLM, DynamicCache, EncoderDecoderCache

from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.models import hub
from capvar_cli.models.devices import placement
from capvar_cli.records import log
from capvar_cli.text.treebank import untokenised
from capvar_cli.text.words import words_of
from capvar_cli.training.describer import consensus
from capvar_cli.training.describer.corpus import Subject, Task
from capvar_cli.training.describer.writer import Recipe, Writer, Written, encoder_width, in_batches

# It writes these of its training texts' tokens, and those of the context at hand.
COMMON_TOKENS = 4000
MOST_UNKNOWN = 0.05
TEXTS_AT_ONCE = 384
IMAGES_TO_STANDARDISE = 1000
PAD, END, UNKNOWN = range(3)  # of every T5's tokens; PAD also starts a text
IMAGE_TOKENS = 4
# Samples leave out the tokens that are less likely than this (Hewitt et al. 2022).
LEAST_CHANCE = 0.02
_LEARNED = re.compile(r"decoder\..*(Attention|layer_norm).*")


class Memory(NamedTuple):
    states: Tensor  # batch, the context's tokens and then the image's, width
    is_token: Tensor
    context: Tensor  # batch, tokens


class T5Network(nn.Module):
    """Only the decoder's attention and norms learn, and what makes states of the image's vector."""

    centre: Tensor
    spread: Tensor
    common: Tensor

    def __init__(self, recipe: Recipe, common: list[int], width: int, is_bfloat: bool) -> None:
        super().__init__()
        name = recipe.text_encoder
        config = hub.from_pretrained(AutoConfig, name, dropout_rate=recipe.dropout)
        if config.model_type != "t5":
            raise UsageError(
                f"--preset pretrained fine-tunes a T5, and {name} is a `{config.model_type}` "
                "model. Give --text-encoder a T5, such as google/flan-t5-base."
            )
        if config.dense_act_fn == "gelu_new":
            config.dense_act_fn = "gelu_pytorch_tanh"  # the same function, in one pass
        hub.announce_download(name)
        options = {"config": config, "dtype": torch.float32, "attn_implementation": "eager"}
        self.t5 = hub.from_pretrained(AutoModelForSeq2SeqLM, name, **options)
        for key, value in self.t5.named_parameters():
            value.requires_grad_(bool(_LEARNED.fullmatch(key)))
            if is_bfloat and not value.requires_grad and re.search("Dense|Attention..\\.", key):
                value.data = value.data.bfloat16()  # once, where autocast would at every step
        self.image = nn.Linear(width, IMAGE_TOKENS * config.d_model) if width else None
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("common", torch.tensor(common), persistent=False)

    def standardise(self, images: Tensor) -> None:
        """Images' vectors lie close together, and learning from their differences is faster."""
        self.centre = images.mean(0)
        self.spread = (images - self.centre).square().mean().sqrt().clamp_min(1e-3)

    def read(self, context: Tensor, images: Tensor | None) -> Memory:
        is_token = context != PAD
        states = self.t5.encoder(input_ids=context, attention_mask=is_token).last_hidden_state
        if self.image and images is not None:
            # Straight to the decoder, since a pass through the encoder costs six times as much.
            seen = self.image((images - self.centre) / self.spread).unflatten(1, (IMAGE_TOKENS, -1))
            states = torch.cat([states, self.t5.encoder.final_layer_norm(seen)], 1)
            is_token = functional.pad(is_token, (0, IMAGE_TOKENS), value=True)
        return Memory(states, is_token, context)

    def _hidden(self, memory: Memory, previous: Tensor, cache: Any = None) -> Tensor:
        hidden: Tensor = self.t5.decoder(
            input_ids=previous,
            encoder_hidden_states=memory.states,
            encoder_attention_mask=memory.is_token,
            cache=cache,
            use_cache=cache is not None,
        ).last_hidden_state
        if self.t5.config.scale_decoder_outputs:
            return hidden / math.sqrt(hidden.shape[-1])
        return hidden

    def _shortlist(self, *tokens: Tensor) -> Tensor:
        """The output layer runs on these alone, which are an eighth of it."""
        listed: Tensor = torch.cat([self.common, *(part.flatten() for part in tokens)]).unique()
        return listed

    def forward(self, memory: Memory, texts: Tensor) -> Tensor:
        """The summed loss on `texts`, which end with END and are padded."""
        previous = functional.pad(texts[:, :-1], (1, 0), value=PAD)
        hidden = self._hidden(memory, previous)
        tokens, is_real = self._shortlist(memory.context, texts), texts != PAD
        scores = hidden[is_real] @ self.t5.lm_head.weight[tokens].T
        wanted = torch.searchsorted(tokens, texts[is_real])
        return functional.cross_entropy(scores.float(), wanted, reduction="sum")

    @torch.no_grad()
    def sample(self, start: Memory, draws: Tensor) -> list[list[int]]:
        """For each subject, a text for each row of `draws`, with END if it came to one.

        A draw from 0 to 1 picks a token by its cumulative chance; a negative one, the likeliest.
        """
        count, device = len(start.context), draws.device
        tokens = self._shortlist(start.context)
        output = self.t5.lm_head.weight[tokens].T
        is_copied = (start.context[..., None] == tokens).any(1)
        is_barred = ~(torch.isin(tokens, self.common) | is_copied)
        is_barred |= (tokens == PAD) | (tokens == UNKNOWN)
        written = torch.full((count * len(draws), draws.shape[1]), PAD, device=device)
        # Texts that have begun alike are one branch, which the decoder runs on once.
        texts, subjects = (torch.arange(n, device=device) for n in (len(written), count))
        branch, previous = texts // len(draws), torch.full_like(subjects, PAD)
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        for step, column in enumerate(draws.T):
            memory = Memory(*(part.index_select(0, subjects) for part in start))
            scores = self._hidden(memory, previous[:, None], cache)[:, 0] @ output
            barred = is_barred[subjects] | ((tokens == END) & (step == 0))
            chances = scores.float().masked_fill(barred, -torch.inf).softmax(-1)
            chosen = tokens[_drawn(chances[branch], column[texts % len(draws)])]
            written[texts, step], goes_on = chosen, chosen != END
            if not goes_on.any():
                break
            forks = torch.stack([branch, chosen])[:, goes_on]
            (parents, previous), branch = forks.unique(dim=1, return_inverse=True)
            texts, subjects = texts[goes_on], subjects[parents]
            cache.reorder_cache(parents)
        return [[token for token in row if token != PAD] for row in written.tolist()]


def _drawn(chances: Tensor, draws: Tensor) -> Tensor:
    best, likeliest = chances.max(-1, keepdim=True)
    totals = chances.where(chances >= best.clamp_max(LEAST_CHANCE), 0).cumsum(-1)
    drawn = torch.searchsorted(totals, draws[:, None] * totals[:, -1:])
    return torch.where(draws[:, None] < 0, likeliest, drawn)[:, 0]


def spread_draws(samples: int, steps: int, seed: int) -> Tensor:
    """A row for the likeliest tokens, and one for each sample. Each step's draws lie evenly."""
    noise = torch.rand(steps, samples, generator=torch.Generator().manual_seed(seed))
    even = (noise.argsort().T + 0.5) / samples
    return torch.cat([-torch.ones(1, steps), even])


class T5Writer(Writer):
    module: T5Network

    @staticmethod
    def learn_extras(task: Task, recipe: Recipe, subjects: Sequence[Subject]) -> dict[str, Any]:
        texts = [text for subject in subjects for text in subject.texts]
        tokenizer = hub.load_tokenizer(recipe.text_encoder)
        rows = tokenizer(texts, verbose=False).input_ids
        too_long = sum(len(row) > recipe.max_tokens + 1 for row in rows)
        log.count(f"texts cut to {recipe.max_tokens} tokens", too_long)
        counts = Counter(token for row in rows for token in row)
        if (unknown := counts[tokenizer.unk_token_id] / counts.total()) > MOST_UNKNOWN:
            raise CapvarError(
                f"{recipe.text_encoder} cannot spell these texts: {unknown:.0%} of their tokens "
                "are unknown. Give --text-encoder a T5 of their language, or use --preset laptop."
            )
        return {
            "tokens": sorted(token for token, _ in counts.most_common(COMMON_TOKENS)),
            "mean_tokens": round(counts.total() / len(texts), 2),
            "median_words": median(len(words_of(text)) for text in texts),
            "phrases": consensus.phrase_shares([subject.texts for subject in subjects]),
            "image_width": encoder_width(recipe.image_encoder) if task.uses_image else 0,
        }

    def build(self) -> T5Network:
        extras, self._placement = self.extras, placement(self.device)
        self._tokenizer = hub.load_tokenizer(self.recipe.text_encoder)
        self.at_once = max(1, TEXTS_AT_ONCE // self.recipe.beam)
        return T5Network(
            self.recipe, extras["tokens"], extras["image_width"], self._placement.has_bfloat
        ).to(self.device)

    def prepare(self, subjects: Sequence[Subject]) -> None:
        super().prepare(subjects)
        contexts, limit = {subject.context for subject in subjects}, self.recipe.context_tokens
        lengths = (len(self._tokenizer.encode(text, verbose=False)) for text in contexts)
        log.count(f"contexts cut to {limit} tokens", sum(length > limit for length in lengths))
        readable = [subject.file for subject in subjects if subject.file and not subject.fault]
        if readable and not self.module.centre.any():  # a trained model brings its own
            self.module.standardise(self._vectors(readable[:IMAGES_TO_STANDARDISE]))

    def _vectors(self, files: Sequence[Path]) -> Tensor:
        vectors = [self.images[file].float().mean(0) for file in files]
        return torch.stack(vectors).to(self.device)

    def _tokens(self, texts: Sequence[str], limit: int) -> Tensor:
        return self.padded(self._tokenizer(texts, truncation=True, max_length=limit).input_ids)

    def _read(self, subjects: Sequence[Subject]) -> Memory:
        files = [subject.file for subject in subjects if subject.file]
        context = self._tokens([s.context for s in subjects], self.recipe.context_tokens)
        return self.module.read(context, self._vectors(files) if files else None)

    def loss(self, subjects: Sequence[Subject], texts: Sequence[str]) -> Tensor:
        wanted = self._tokens(texts, self.recipe.max_tokens + 1)
        with self._placement.autocast(on_cpu=True):
            loss: Tensor = self.module(self._read(subjects), wanted)
        # A batch's own mean would weigh the ends of short texts more, and teach it to stop early.
        return loss / (len(texts) * float(self.extras["mean_tokens"]))

    @torch.no_grad()
    def write(self, subjects: Sequence[Subject]) -> list[Written]:
        recipe = self.recipe
        draws = spread_draws(recipe.beam - 1, recipe.max_tokens + 1, recipe.seed).to(self.device)
        with self._placement.autocast(on_cpu=True):
            rows = self.module.sample(self._read(subjects), draws)
        return list(map(self._chosen, subjects, in_batches(rows, recipe.beam)))

    def _chosen(self, subject: Subject, drawn: Sequence[list[int]]) -> Written:
        limit, decode = self.recipe.max_tokens, self._tokenizer.decode
        texts = [untokenised(decode(tokens[:limit], skip_special_tokens=True)) for tokens in drawn]
        whole = [text for text, tokens in zip(texts, drawn, strict=True) if END in tokens]
        samples = consensus.Samples(texts, self.extras["phrases"], self.extras["median_words"])
        if not subject.file:
            return Written(samples.best_shortening(subject.context, limit), False)
        if len(texts) == 1:
            return Written(texts[0], not whole)
        edits = consensus.shortenings(subject.context, limit) if self.recipe.copy else []
        is_cut_off = not (whole or edits)
        return Written(samples.best(texts if is_cut_off else whole, edits), is_cut_off)
