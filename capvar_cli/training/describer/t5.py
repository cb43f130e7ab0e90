"""A pretrained T5 that attends to an image beside its input text."""

import re
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModelForSeq2SeqLM, DynamicCache, EncoderDecoderCache

from capvar_cli.errors import UsageError
from capvar_cli.models.devices import torch_dtype
from capvar_cli.models.hub import loading
from capvar_cli.training.describer.settings import Recipe

PAD, END, UNKNOWN = range(3)  # of every T5's tokens; PAD also starts a text
IMAGE_TOKENS = 4
# Samples leave out the tokens that are less likely than this (Hewitt et al. 2022).
LEAST_CHANCE = 0.02
_LEARNED = re.compile(r"decoder\..*(Attention|layer_norm).*")


class Memory(NamedTuple):
    states: Tensor  # batch, the context's tokens and then the image's, width
    is_token: Tensor
    context: Tensor  # batch, tokens


def has_fast_bfloat(device: str) -> bool:
    """A CPU with the instructions for it is over twice as fast in it, and any other far slower."""
    if device == "cpu":
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return bool(torch_dtype(device) == torch.bfloat16)


class T5Network(nn.Module):
    """Only the decoder's attention and norms learn, with the projection of the image."""

    centre: Tensor
    spread: Tensor
    common: Tensor

    def __init__(
        self, recipe: Recipe, common: list[int], image_width: int, is_bfloat: bool
    ) -> None:
        super().__init__()
        name = recipe.text_encoder
        with loading(name):
            config = AutoConfig.from_pretrained(name, dropout_rate=recipe.dropout)
            if config.model_type != "t5":
                raise UsageError(
                    f"--preset pretrained fine-tunes a T5, and {name} is a `{config.model_type}` "
                    "model. Give --text-encoder a T5, such as google/flan-t5-base."
                )
            if config.dense_act_fn == "gelu_new":
                config.dense_act_fn = "gelu_pytorch_tanh"  # the same function, in one pass
            self.t5: Any = AutoModelForSeq2SeqLM.from_pretrained(
                name, config=config, dtype=torch.float32, attn_implementation="eager"
            )
        for key, value in self.t5.named_parameters():
            value.requires_grad_(bool(_LEARNED.fullmatch(key)))
            if is_bfloat and not value.requires_grad and re.search("Dense|Attention..\\.", key):
                value.data = value.data.bfloat16()  # once, where autocast would at every step
        self.image = nn.Linear(image_width, IMAGE_TOKENS * config.d_model) if image_width else None
        self.register_buffer("centre", torch.zeros(image_width))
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
        scaled: Tensor = hidden / hidden.shape[-1] ** (0.5 * self.t5.config.scale_decoder_outputs)
        return scaled

    def _shortlist(self, *tokens: Tensor) -> Tensor:
        """The output layer runs on these alone, which are an eighth of it."""
        listed: Tensor = torch.cat([self.common, *(part.flatten() for part in tokens)]).unique()
        return listed

    def forward(self, memory: Memory, texts: Tensor) -> Tensor:
        """The summed loss on `texts`, which end with END and are padded."""
        hidden = self._hidden(memory, functional.pad(texts[:, :-1], (1, 0), value=PAD))
        tokens, is_real = self._shortlist(memory.context, texts), texts != PAD
        scores = hidden[is_real] @ self.t5.lm_head.weight[tokens].T
        wanted = torch.searchsorted(tokens, texts[is_real])
        return functional.cross_entropy(scores.float(), wanted, reduction="sum")

    @torch.no_grad()
    def sample(self, start: Memory, draws: Tensor) -> list[list[int]]:
        """For each subject, a text for each row of `draws`, with END if it came to one.

        A draw from 0 to 1 picks a token by its cumulative chance; a negative one, the likeliest.
        """
        tokens, device = self._shortlist(start.context), draws.device
        output, count = self.t5.lm_head.weight[tokens].T, len(start.context)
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
    totals = (chances * (chances >= best.clamp_max(LEAST_CHANCE))).cumsum(-1)
    drawn = torch.searchsorted(totals, draws[:, None] * totals[:, -1:])
    return torch.where(draws[:, None] < 0, likeliest, drawn)[:, 0]
