"""Concadia's decoder: an LSTM that attends to an image and to a context, and can copy from that."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from capvar_cli.training.describer.settings import Recipe
from capvar_cli.training.describer.tokens import END, PAD, UNKNOWN

State = tuple[Tensor, Tensor]
_NEVER = -1e4


class Inputs(NamedTuple):
    """Words outside the vocabulary are numbered after it, for each context on its own."""

    image: Tensor  # batch, cells, width
    context: Tensor  # batch, tokens, width
    is_token: Tensor
    words: Tensor  # the word that starts at each token, or PAD
    before: Tensor  # the word before that one


class Memory(NamedTuple):
    image: Tensor
    image_keys: Tensor
    context: Tensor
    context_keys: Tensor
    is_token: Tensor
    words: Tensor
    before: Tensor


class Attention(nn.Module):
    def __init__(self, width: int, hidden: int, size: int) -> None:
        super().__init__()
        self.keys, self.query = nn.Linear(width, size), nn.Linear(hidden, size)
        self.score, self.gate = nn.Linear(size, 1, bias=False), nn.Linear(hidden, width)

    def forward(
        self, values: Tensor, keys: Tensor, hidden: Tensor, mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        scores = self.score(torch.relu(keys + self.query(hidden)[:, None]))[..., 0]
        weights = (scores if mask is None else scores.masked_fill(~mask, _NEVER)).softmax(-1)
        return self.gate(hidden).sigmoid() * (weights[:, None] @ values)[:, 0], weights


class Pointer(nn.Module):
    """Chooses between writing a word and copying one (See et al. 2017), and which to copy."""

    def __init__(self, width: int, recipe: Recipe) -> None:
        super().__init__()
        self.read = nn.Linear(width, recipe.embedding, bias=False)
        self.query = nn.Linear(recipe.hidden, width)
        self.habits = nn.Linear(recipe.hidden, 2)
        self.gate = nn.Linear(recipe.hidden + width + 2, 1)

    def last_copied(self, memory: Memory, previous: Tensor) -> Tensor:
        """The context's states where the last word stands. They say which unknown word it was."""
        found = (previous[..., None] == memory.words[:, None]) & (previous[..., None] != PAD)
        states: Tensor = self.read(found / found.sum(-1, True).clamp_min(1) @ memory.context)
        return states

    def forward(self, memory: Memory, hidden: Tensor, written: Tensor) -> tuple[Tensor, Tensor]:
        """For the last steps of `written`: the chance of copying, and of each token if so."""
        steps, is_word = hidden.shape[1], (memory.words != PAD)[:, None]
        follows = (written[:, -steps:, None] == memory.before[:, None]) & is_word
        is_used = (written[..., None] == memory.words[:, None]).cumsum(1)[:, -steps:] > 0
        cues = torch.stack([follows, is_used], -1).to(hidden.dtype)
        scores = self.query(hidden) @ memory.context.mT / math.sqrt(memory.context.shape[-1])
        scores = scores + (cues * self.habits(hidden)[:, :, None]).sum(-1)
        weights = scores.masked_fill(~is_word, _NEVER).softmax(-1)
        seen = [hidden, weights @ memory.context, (weights[..., None] * cues).sum(2)]
        return self.gate(torch.cat(seen, -1))[..., 0].sigmoid() * is_word.any(-1), weights


class Network(nn.Module):
    def __init__(self, recipe: Recipe, words: int, image_width: int, context_width: int) -> None:
        super().__init__()
        self.recipe, self.words = recipe, words
        self.image, self.context = self._narrowed(image_width), self._narrowed(context_width)
        image, context = recipe.features or image_width, recipe.features or context_width
        self.first_state = nn.Linear(image + context, 2 * recipe.hidden)
        self.embedding = nn.Embedding(words, recipe.embedding)
        self.image_attention = Attention(image, recipe.hidden, recipe.attention)
        self.context_attention = Attention(context, recipe.hidden, recipe.attention)
        self.cell = nn.LSTMCell(recipe.embedding + image + context, recipe.hidden)
        self.dropout = nn.Dropout(recipe.dropout)
        self.output = nn.Linear(recipe.hidden, words)
        self.pointer = Pointer(context, recipe) if recipe.copy else None
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)

    def _narrowed(self, width: int) -> nn.Module:
        size = self.recipe.features
        if not size:
            return nn.Identity()
        return nn.Sequential(nn.Linear(width, size), nn.LayerNorm(size), nn.Dropout(0.2))

    def start(self, inputs: Inputs) -> tuple[Memory, State]:
        image, context = self.image(inputs.image), self.context(inputs.context)
        if self.recipe.grid and (side := math.isqrt(image.shape[1])) > 1:
            square = image.mT.unflatten(2, (side, side))
            image = functional.adaptive_avg_pool2d(square, self.recipe.grid).flatten(2).mT
        shares = inputs.is_token / inputs.is_token.sum(1, True)
        means = torch.cat([image.mean(1), (context * shares[..., None]).sum(1)], -1)
        hidden, cell = self.first_state(means).chunk(2, -1)
        image_keys = self.image_attention.keys(image)
        context_keys = self.context_attention.keys(context)
        return Memory(image, image_keys, context, context_keys, *inputs[2:]), (hidden, cell)

    def embed(self, memory: Memory, previous: Tensor) -> Tensor:
        vectors: Tensor = self.embedding(previous.masked_fill(previous >= self.words, UNKNOWN))
        return vectors + self.pointer.last_copied(memory, previous) if self.pointer else vectors

    def step(self, memory: Memory, word: Tensor, state: State) -> tuple[State, Tensor, Tensor]:
        """The next state, and the attention on the image and on the context."""
        seen, on_image = self.image_attention(memory.image, memory.image_keys, state[0])
        read, on_context = self.context_attention(
            memory.context, memory.context_keys, state[0], memory.is_token
        )
        return self.cell(torch.cat([word, seen, read], -1), state), on_image, on_context

    def next_words(self, memory: Memory, hidden: Tensor, written: Tensor) -> Tensor:
        """The log-probability of each word of the vocabulary and of the context."""
        chances: Tensor = self.output(hidden).softmax(-1)
        if self.pointer:
            copying, weights = self.pointer(memory, hidden[:, None], written)
            chances = functional.pad(chances * (1 - copying), (0, memory.words.shape[1]))
            chances = chances.scatter_add(1, memory.words, copying * weights[:, 0])
        return chances.clamp_min(1e-30).log()

    def forward(self, inputs: Inputs, texts: Tensor) -> Tensor:
        """The loss on `texts`, which run from START to END and are padded."""
        memory, state = self.start(inputs)
        previous, wanted = texts[:, :-1], texts[:, 1:]
        is_real, hiddens, attention = (wanted != PAD) & (previous != END), [], []
        for word in self.embed(memory, previous).unbind(1):
            state, on_image, _ = self.step(memory, word, state)
            hiddens.append(state[0])
            attention.append(on_image)
        hidden, is_new = self.dropout(torch.stack(hiddens, 1)), wanted >= self.words
        known = wanted.masked_fill(is_new, UNKNOWN).flatten()
        losses = functional.cross_entropy(
            self.output(hidden).flatten(0, 1), known, reduction="none"
        )
        losses = losses.view_as(wanted)
        if self.pointer:
            copying, weights = self.pointer(memory, hidden, previous)
            copied = (weights * (memory.words[:, None] == wanted[..., None])).sum(-1)
            chances = (1 - copying) * (-losses).exp() * ~is_new + copying * copied
            losses = -(chances + 1e-12).log()
        loss = losses[is_real].mean()
        if memory.image.shape[1] == 1:
            return loss
        # Xu et al. 2015: over a whole text, each cell should be looked at about once.
        looks = (torch.stack(attention, 1) * is_real[..., None]).sum(1)
        return loss + self.recipe.attention_penalty * ((1 - looks) ** 2).mean()
