"""Fits the weights of `score --metric semantic`, and cross-validates them."""

import zlib
from pathlib import Path

import numpy as np
from common import data_folder, read_records, show
from scipy.optimize import minimize

from capvar_cli.measures.metrics import Case, Context
from capvar_cli.measures.metrics.meaning import WEIGHTS, Semantic, Weights, combined

FOLDS = 5


class Judged:
    def __init__(self, records: list[dict], metric: Semantic) -> None:
        self.records = records
        cases = [Case(r["image"], r["text"], tuple(sorted(r["references"]))) for r in records]
        self.parts = metric.parts(cases)
        self.fold = np.array([zlib.crc32(r["image"].encode()) % FOLDS for r in records])
        self.human = self.column("human")

    def column(self, field: str) -> np.ndarray:
        return np.array([record[field] for record in self.records])


def margins(scores: np.ndarray, human: np.ndarray) -> np.ndarray:
    """By how much the preferred text of each pair wins. A pair's texts stand together."""
    return (scores[::2] - scores[1::2]) * (human[::2] - human[1::2])


def accuracy(scores: np.ndarray, human: np.ndarray) -> float:
    return 100 * float(np.mean(np.sign(margins(scores, human).round(6)) + 1) / 2)


def fit(pascal: Judged, thumb: Judged, left_out: int | None = None) -> Weights:
    """To Pascal-50S's preferences, and to THumB's total and precision ratings."""
    pairs, rated = pascal.fold != left_out, thumb.fold != left_out
    ratings = thumb.human[rated], thumb.column("human_precision")[rated]

    def loss(values: np.ndarray) -> float:
        weights, sharpness = Weights(*values[:3]), 30 * values[3]
        won = margins(combined(pascal.parts[pairs], weights), pascal.human[pairs])
        correlations = np.corrcoef(combined(thumb.parts[rated], weights), ratings)[0, 1:]
        return np.logaddexp(0, -sharpness * won).mean() - correlations.sum()

    return Weights(*minimize(loss, [0.5] * 4, bounds=[(0, 1)] * 4).x[:3].round(2).tolist())


def agreement(data: Path) -> None:
    metric = Semantic(Context("ptb", None, "cpu", image_model=""))
    pascal, thumb = (
        Judged(read_records(data / "judgements" / f"{name}.jsonl.gz"), metric)
        for name in ("pascal50s", "thumb")
    )
    print(f"fitted on all: {fit(pascal, thumb)}\nshipped:       {WEIGHTS}")
    held_out = np.zeros(len(pascal.fold)), np.zeros(len(thumb.fold))
    for fold in range(FOLDS):
        weights = fit(pascal, thumb, fold)
        for scores, judged in zip(held_out, (pascal, thumb), strict=True):
            scores[judged.fold == fold] = combined(judged.parts[judged.fold == fold], weights)
    show("Pascal-50S, cross-validated, %", accuracy(held_out[0], pascal.human))
    correlation = np.corrcoef(held_out[1], thumb.human)[0, 1]
    show("THumB, cross-validated, Pearson's r times 100", 100 * correlation)


if __name__ == "__main__":
    agreement(data_folder(__doc__))
