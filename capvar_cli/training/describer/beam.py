"""Beam search over a batch of subjects."""

from typing import NamedTuple

import torch
from torch import Tensor

from capvar_cli.training.describer.network import Inputs, Memory, Network
from capvar_cli.training.describer.tokens import END, PAD, START, UNKNOWN

_IMPOSSIBLE = float("-inf")


class Hypothesis(NamedTuple):
    is_finished: bool
    score: float
    words: list[int]


def _forbid_loops(chances: Tensor, written: Tensor) -> None:
    """No three words come twice in the same order."""
    repeats = (written[:, :-2] == written[:, -2:-1]) & (written[:, 1:-1] == written[:, -1:])
    chances.scatter_(1, written[:, 2:].masked_fill(~repeats, PAD), _IMPOSSIBLE)


@torch.no_grad()
def beam_search(network: Network, inputs: Inputs, width: int) -> list[Hypothesis]:
    """Each subject's best finished text, or its best unfinished one at the length limit."""
    recipe, count, device = network.recipe, len(inputs.image), inputs.image.device
    start, first_state = network.start(inputs)
    rows = torch.arange(count, device=device).repeat_interleave(width)
    memory = Memory(*(part[rows] for part in start))
    state = first_state[0][rows], first_state[1][rows]
    written = torch.full((count * width, 1), START, device=device)
    scores = torch.full((count, width), _IMPOSSIBLE, device=device)
    scores[:, 0] = 0
    found: list[list[Hypothesis]] = [[] for _ in range(count)]
    active = list(range(count))
    for length in range(1, recipe.max_tokens + 2):
        state, *_ = network.step(memory, network.embed(memory, written[:, -1:])[:, 0], state)
        chances = network.next_words(memory, state[0], written)
        chances[:, [PAD, START, UNKNOWN] + [END] * (length == 1)] = _IMPOSSIBLE
        if length > 2 and recipe.length_power:  # only a reward for length makes loops pay
            _forbid_loops(chances, written)
        size, previous = chances.shape[1], scores
        scores, chosen = (scores.view(-1, 1) + chances).view(len(active), -1).topk(width)
        offsets = torch.arange(len(active), device=device)[:, None] * width
        rows, words = offsets + chosen // size, chosen % size
        for at, beam in ((words == END) & scores.isfinite()).nonzero().tolist():
            score = scores[at, beam].item() / length**recipe.length_power
            found[active[at]].append(Hypothesis(True, score, written[rows[at, beam], 1:].tolist()))
        # A subject's beam narrows by one with each finished text.
        room = torch.tensor([width - len(found[subject]) for subject in active], device=device)
        is_open = (words != END) & ((words != END).cumsum(1) <= room[:, None])
        scores = scores.masked_fill(~is_open, _IMPOSSIBLE)
        goes_on = scores.isfinite().any(1) & (length <= recipe.max_tokens)
        for at in (~goes_on).nonzero()[:, 0].tolist():
            best, beam = previous[at].max(0)
            unfinished = written[at * width + int(beam), 1:].tolist()
            found[active[at]].append(Hypothesis(False, best.item(), unfinished))
        if not goes_on.all():
            active = [subject for subject, on in zip(active, goes_on.tolist(), strict=True) if on]
            memory = Memory(*(part[goes_on.repeat_interleave(width)] for part in memory))
        if not active:
            break
        rows, scores = rows[goes_on].flatten(), scores[goes_on]
        written = torch.cat([written[rows], words[goes_on].view(-1, 1)], 1)
        state = state[0][rows], state[1][rows]
    return [max(hypotheses) for hypotheses in found]
