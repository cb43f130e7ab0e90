"""Which names stand in for each other, learned without labels.

Names of two things meet within a caption about as often as across two captions of its image.
Names of one thing meet only across captions. A network learns to tell which meeting it sees.
"""

from collections.abc import Callable, Iterable

import numpy as np
import torch

from capvar_cli.graphs.linker import Network
from capvar_cli.graphs.names import head_of

HIDDEN, WIDTH, SCALE = 128, 32, 5
STEPS, BATCH, RATE, DECAY, DROPOUT = 1500, 1024, 0.003, 0.05, 0.1


def _meetings(images: Iterable[list[set[str]]]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The lemmas, their pairs, and each pair's weight across captions and within one."""
    numbers: dict[str, int] = {}
    pairs, weights = [], []
    for captions in images:
        lemmas = sorted(set().union(*captions))
        used = np.array([[lemma in caption for lemma in lemmas] for caption in captions], float)
        within, counts = used.T @ used, used.sum(0)
        across = (np.outer(counts, counts) - within) / (len(captions) - 1)
        rows, columns = np.triu_indices(len(lemmas), 1)
        ids = np.array([numbers.setdefault(lemma, len(numbers)) for lemma in lemmas])
        pairs.append(np.stack([ids[rows], ids[columns]], 1))
        weights.append(np.stack([across[rows, columns], within[rows, columns]], 1))
    return list(numbers), np.concatenate(pairs), np.concatenate(weights)


def learn_substitutes(images: Iterable[list[set[str]]], embed: Callable) -> Network:
    """`images` have each caption's lemmas."""
    lemmas, pairs, weights = _meetings(images)
    inputs = torch.tensor(embed(lemmas) + embed(list(map(head_of, lemmas)))) * SCALE
    rng, totals = np.random.default_rng(0), weights.sum(1)
    chosen = rng.choice(len(pairs), (STEPS, BATCH), p=totals**0.75 / (totals**0.75).sum())
    torch.manual_seed(0)
    tower = torch.nn.Sequential(
        torch.nn.Linear(inputs.shape[1], HIDDEN),
        torch.nn.ReLU(),
        torch.nn.Dropout(DROPOUT),
        torch.nn.Linear(HIDDEN, WIDTH + 1),
    )
    optimiser = torch.optim.AdamW(tower.parameters(), RATE, weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=STEPS)
    for batch in chosen:
        distinct, places = np.unique(pairs[batch], return_inverse=True)
        one, other = tower(inputs[distinct])[places.reshape(-1, 2).T]
        logits = (one[:, 1:] * other[:, 1:]).sum(1) + one[:, 0] + other[:, 0]
        wanted = torch.tensor(weights[batch, 0] / totals[batch], dtype=torch.float32)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    first, last = tower[0], tower[-1]
    parts = (SCALE * first.weight.T, first.bias, last.weight.T, last.bias)
    return Network(*(part.detach().numpy() for part in parts))
