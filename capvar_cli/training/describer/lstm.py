"""Concadia's model: an LSTM that attends to an image and to a context, and can copy from that."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import torch
from icu4py.breakers import WordBreaker
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from capvar_cli.records import log
from capvar_cli.training.describer import writer
from capvar_cli.training.describer.consensus import Samples
from capvar_cli.training.describer.corpus import Subject, Task
from capvar_cli.training.describer.writer import Look, Recipe, Writer, Written

State = tuple[Tensor, Tensor]

PAD, START, END, UNKNOWN = range(4)
MOST_WORDS = 20_000
# With fewer texts than this, a minimum count would leave hardly any words.
FEW_TEXTS = 500
_NEVER = -1e4
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\uff00-\uffef"
_INNER_HYPHEN = re.compile(r"\w-\w")
_NO_SPACE = re.compile(rf" (?=[.,;:!?%)\]”/]|[{_UNSPACED}])|(?<=[(\[“$/{_UNSPACED}]) ")


class Word(NamedTuple):
    form: str
    start: int


def split_words(text: str) -> list[Word]:
    """Words and punctuation. A hyphen between letters keeps its word whole."""
    words: list[Word] = []
    start = 0
    for piece in WordBreaker(text, "und"):
        if words and _INNER_HYPHEN.search(text, max(0, start - 2), start + 2):
            words[-1] = words[-1]._replace(form=words[-1].form + piece)
        elif not piece.isspace():
            words.append(Word(piece, start))
        start += len(piece)
    return words


def join_words(forms: Sequence[str]) -> str:
    text = re.sub(r'" (.*?) "', r'"\1"', _NO_SPACE.sub("", " ".join(forms)))
    return text[:1].upper() + text[1:]


def key_of(form: str) -> str:
    return unicodedata.normalize("NFC", form).lower().replace("\u2019", "'")


def learn_vocabulary(texts: Sequence[list[str]], min_count: int) -> list[str]:
    """The common words. Case does not tell them apart, and each has its most frequent spelling."""
    counts = Counter(key_of(form) for forms in texts for form in forms)
    inside = Counter(form for forms in texts for form in forms[1:])  # a first capital says nothing
    spellings = {key_of(form): form for form in sorted(inside, key=lambda f: (inside[f], f))}
    least = min_count if len(texts) >= FEW_TEXTS else 1
    keys = sorted(key for key in counts if counts[key] >= least)
    keys.sort(key=counts.__getitem__, reverse=True)
    special = ["<pad>", "<start>", "<end>", "<unknown>"]
    return special + [spellings.get(key, key) for key in keys[:MOST_WORDS]]


class Memory(NamedTuple):
    """A batch's inputs. Words outside the vocabulary are numbered after it, context by context."""

    image: Tensor  # batch, cells, width
    context: Tensor  # batch, tokens, width
    is_token: Tensor
    words: Tensor  # the word that starts at each token, or PAD
    before: Tensor  # the word before that one
    image_keys: Tensor = torch.empty(0)  # `Network.start` adds these two
    context_keys: Tensor = torch.empty(0)


class Attention(nn.Module):
    def __init__(self, width: int, hidden: int, size: int) -> None:
        super().__init__()
        self.keys = nn.Linear(width, size)
        self.query = nn.Linear(hidden, size)
        self.score = nn.Linear(size, 1, bias=False)
        self.gate = nn.Linear(hidden, width)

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
        steps, words = hidden.shape[1], memory.words[:, None]
        is_word = words != PAD
        follows = (written[:, -steps:, None] == memory.before[:, None]) & is_word
        is_used = (written[..., None] == words).cumsum(1)[:, -steps:] > 0
        cues = torch.stack([follows, is_used], -1).to(hidden.dtype)
        scores = self.query(hidden) @ memory.context.mT / math.sqrt(memory.context.shape[-1])
        scores = scores + (cues * self.habits(hidden)[:, :, None]).sum(-1)
        weights = scores.masked_fill(~is_word, _NEVER).softmax(-1)
        seen = [hidden, weights @ memory.context, (weights[..., None] * cues).sum(2)]
        copying = self.gate(torch.cat(seen, -1))[..., 0].sigmoid()
        return copying * is_word.any(-1), weights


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

    def start(self, inputs: Memory) -> tuple[Memory, State]:
        image, context = self.image(inputs.image), self.context(inputs.context)
        if self.recipe.grid and (side := math.isqrt(image.shape[1])) > 1:
            square = image.mT.unflatten(2, (side, side))
            image = functional.adaptive_avg_pool2d(square, self.recipe.grid).flatten(2).mT
        shares = inputs.is_token / inputs.is_token.sum(1, True)
        mean_context = (context * shares[..., None]).sum(1)
        means = torch.cat([image.mean(1), mean_context], -1)
        hidden, cell = self.first_state(means).chunk(2, -1)
        image_keys = self.image_attention.keys(image)
        context_keys = self.context_attention.keys(context)
        return Memory(image, context, *inputs[2:5], image_keys, context_keys), (hidden, cell)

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

    def forward(self, inputs: Memory, texts: Tensor) -> Tensor:
        """The loss on `texts`, which run from START to END and are padded."""
        memory, state = self.start(inputs)
        previous, wanted = texts[:, :-1], texts[:, 1:]
        is_real = (wanted != PAD) & (previous != END)
        hiddens, attention = [], []
        for word in self.embed(memory, previous).unbind(1):
            state, on_image, _ = self.step(memory, word, state)
            hiddens.append(state[0])
            attention.append(on_image)
        hidden = self.dropout(torch.stack(hiddens, 1))
        is_new = wanted >= self.words
        scores, known = self.output(hidden).flatten(0, 1), wanted.masked_fill(is_new, UNKNOWN)
        losses = functional.cross_entropy(scores, known.flatten(), reduction="none").view_as(wanted)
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


class Hypothesis(NamedTuple):
    is_finished: bool
    score: float
    words: list[int]


def _forbid_loops(chances: Tensor, written: Tensor) -> None:
    """No three words come twice in the same order."""
    pairs = written.unfold(1, 2, 1)
    repeats = (pairs[:, :-1] == pairs[:, -1:]).all(-1)
    chances.scatter_(1, written[:, 2:].masked_fill(~repeats, PAD), -math.inf)


@torch.no_grad()
def beam_search(network: Network, inputs: Memory, width: int) -> list[Hypothesis]:
    """Each subject's best finished text, or its best unfinished one at the length limit."""
    recipe = network.recipe
    count, device = len(inputs.image), inputs.image.device
    start, first_state = network.start(inputs)
    rows = torch.arange(count, device=device).repeat_interleave(width)
    memory = Memory(*(part[rows] for part in start))
    state = first_state[0][rows], first_state[1][rows]
    written = torch.full((count * width, 1), START, device=device)
    scores = torch.full((count, width), -math.inf, device=device)
    scores[:, 0] = 0
    found: list[list[Hypothesis]] = [[] for _ in range(count)]
    active = list(range(count))
    for length in range(1, recipe.max_tokens + 2):
        last_word = network.embed(memory, written[:, -1:])[:, 0]
        state, *_ = network.step(memory, last_word, state)
        chances = network.next_words(memory, state[0], written)
        chances[:, [PAD, START, UNKNOWN]] = -math.inf
        if length == 1:
            chances[:, END] = -math.inf
        if length > 2 and recipe.length_power:  # only a reward for length makes loops pay
            _forbid_loops(chances, written)
        size, previous = chances.shape[1], scores
        totals = scores.view(-1, 1) + chances
        scores, chosen = totals.view(len(active), -1).topk(width)
        offsets = torch.arange(len(active), device=device)[:, None] * width
        rows, words = offsets + chosen // size, chosen % size
        for at, beam in ((words == END) & scores.isfinite()).nonzero().tolist():
            score = scores[at, beam].item() / length**recipe.length_power
            finished = written[rows[at, beam], 1:].tolist()
            found[active[at]].append(Hypothesis(True, score, finished))
        # A subject's beam narrows by one with each finished text.
        room = torch.tensor([width - len(found[subject]) for subject in active], device=device)
        is_open = (words != END) & ((words != END).cumsum(1) <= room[:, None])
        scores = scores.masked_fill(~is_open, -math.inf)
        goes_on = scores.isfinite().any(1) & (length <= recipe.max_tokens)
        for at in (~goes_on).nonzero()[:, 0].tolist():
            best, beam = previous[at].max(0)
            unfinished = written[at * width + int(beam), 1:].tolist()
            found[active[at]].append(Hypothesis(False, best.item(), unfinished))
        if not goes_on.all():
            active = list(compress(active, goes_on))
            memory = Memory(*(part[goes_on.repeat_interleave(width)] for part in memory))
        if not active:
            break
        rows, scores = rows[goes_on].flatten(), scores[goes_on]
        written = torch.cat([written[rows], words[goes_on].view(-1, 1)], 1)
        state = state[0][rows], state[1][rows]
    return [max(hypotheses) for hypotheses in found]


class Context(NamedTuple):
    words: list[int]  # these three run parallel to the encoder's tokens
    before: list[int]
    forms: list[str]
    new_words: dict[str, int]


class LstmWriter(Writer):
    module: Network

    @staticmethod
    def learn_extras(task: Task, recipe: Recipe, subjects: Sequence[Subject]) -> dict[str, Any]:
        texts = [[word.form for word in split_words(text)] for s in subjects for text in s.texts]
        too_long = sum(len(forms) > recipe.max_tokens for forms in texts)
        log.count(f"texts cut to {recipe.max_tokens} tokens", too_long)
        return {
            "vocabulary": learn_vocabulary(texts, recipe.min_count),
            "widths": list(map(writer.encoder_width, (recipe.image_encoder, recipe.text_encoder))),
        }

    def build(self) -> Network:
        self._forms: list[str] = self.extras["vocabulary"]
        self._numbers = {key_of(form): at for at, form in enumerate(self._forms) if at > UNKNOWN}
        self._contexts = {"": Context([PAD], [PAD], [""], {})}
        return Network(self.recipe, len(self._forms), *self.extras["widths"]).to(self.device)

    def prepare(self, subjects: Sequence[Subject]) -> None:
        super().prepare(subjects)
        if texts := {subject.context for subject in subjects if subject.context}:
            name, tokens = self.recipe.text_encoder, self.recipe.context_tokens
            self._encoder = writer.TextEncoder(name, tokens, self.device)
            self._contexts.update((text, self._read(text)) for text in texts)
            self._encoder.add(texts)

    def _read(self, text: str) -> Context:
        spans, context = self._encoder.spans(text), Context([], [], [], {})
        read = max(end for _, end in spans)
        log.count(f"contexts cut to {self.recipe.context_tokens} tokens", bool(text[read:].strip()))
        waiting = split_words(text[: read + 100])[::-1]
        known, last, form = self._numbers, START, ""
        for start, end in spans:
            word = PAD
            if start < end and waiting and waiting[-1].start < end:
                form = waiting.pop().form
                number = len(self._forms) + len(context.new_words)
                word = known.get(key_of(form)) or context.new_words.setdefault(key_of(form), number)
                while waiting and waiting[-1].start < end:  # one token can span several words
                    waiting.pop()
            context.words.append(word)
            context.before.append(last if word else PAD)
            context.forms.append(form if start < end else "")
            last = word or last
        return context

    def _inputs(self, subjects: Sequence[Subject]) -> Memory:
        # All ones stand in for what is absent, so that every variant has the same parameters.
        no_image, no_context = (torch.ones(1, width).half() for width in self.extras["widths"])
        images = [self.images[s.file] if s.file else no_image for s in subjects]
        states = [self._encoder[s.context] if s.context else no_context for s in subjects]
        contexts = [self._contexts[subject.context] for subject in subjects]
        return Memory(
            torch.stack(images).to(self.device).float(),
            pad_sequence(states, batch_first=True).to(self.device).float(),
            self.padded([1] * len(context.words) for context in contexts).bool(),
            self.padded(context.words for context in contexts),
            self.padded(context.before for context in contexts),
        )

    def loss(self, subjects: Sequence[Subject], texts: Sequence[str]) -> Tensor:
        rows, known = [], self._numbers
        for subject, text in zip(subjects, texts, strict=True):
            new = self._contexts[subject.context].new_words if self.recipe.copy else {}
            keys = [key_of(word.form) for word in split_words(text)[: self.recipe.max_tokens]]
            numbers = (known.get(key) or new.get(key, UNKNOWN) for key in keys)
            rows.append([START, *numbers, END])
        loss: Tensor = self.module(self._inputs(subjects), self.padded(rows))
        return loss

    def write(self, subjects: Sequence[Subject]) -> list[Written]:
        found = beam_search(self.module, self._inputs(subjects), self.recipe.beam)
        written = []
        for subject, best in zip(subjects, found, strict=True):
            context = self._contexts[subject.context]
            spelled = dict(zip(context.words[::-1], context.forms[::-1], strict=True))
            forms = [self._forms[n] if n < len(self._forms) else spelled[n] for n in best.words]
            text, is_cut_off = join_words(forms), not best.is_finished
            if not subject.file and self.extras.get("format") != 1:
                text = Samples([text]).best_shortening(subject.context, self.recipe.max_tokens)
                is_cut_off = False
            written.append(Written(text, is_cut_off, partial(self._looks, subject, best, forms)))
        return written

    @torch.no_grad()
    def _looks(self, subject: Subject, best: Hypothesis, forms: Sequence[str]) -> list[Look]:
        network, looks = self.module, []
        memory, state = network.start(self._inputs([subject]))
        words = network.embed(memory, self.padded([[START, *best.words]]))
        for form, word in zip(forms, words.unbind(1), strict=False):
            state, on_image, on_context = network.step(memory, word, state)
            grid = on_image.view(math.isqrt(on_image.shape[1]), -1).cpu() if subject.file else None
            read = self._contexts[subject.context].forms[int(on_context.argmax())]
            looks.append(Look(form, grid, read))
        return looks
