"""`select` on Crossmodal-3600: against chance on held-out captions, and against the best choice.

Each image's candidates are one caption of each language, drawn at random. Its other captions judge.
"""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
from common import CAPVAR, show, write_records
from scipy.optimize import LinearConstraint, milp

PARTS = ("objects", "attributes", "relations")
SETTINGS = ((3, None), (None, 40))
DRAWS, RESAMPLES, SOLVED = 30, 2000, 200


class Case:
    def __init__(self, union: dict, rng: np.random.Generator) -> None:
        captions, by_language = union["captions"], defaultdict(list)
        for at, caption in enumerate(captions):
            caption["at"] = at
            if at not in union.get("left_out", ()):
                by_language[caption["lang"]].append(at)
        self.candidates = [int(rng.choice(indices)) for indices in by_language.values()]
        judges = [at for of in by_language.values() for at in of if at not in self.candidates]
        union["left_out"] = sorted(set(range(len(captions))) - set(self.candidates))
        elements = [by for part in PARTS for by in union["mentions"][part]]
        self.mentions = np.zeros((len(captions), len(elements)), bool)
        for column, by in enumerate(elements):
            self.mentions[by, column] = True
        self.words = np.array([len((c.get("text_en") or c["text"]).split()) for c in captions])
        said = self.mentions[judges].any(0)
        is_object = np.arange(len(elements)) < len(union["graph"]["objects"])
        self.worth = np.array([np.ones(len(elements)), said, said & is_object])

    def covered(self, chosen) -> np.ndarray:
        """All elements; those that a held-out caption has; the objects among these."""
        return self.worth @ self.mentions[list(chosen)].any(0)

    def by_chance(self, words: int, rng: np.random.Generator) -> np.ndarray:
        """Along random orders of the candidates, read off at the same number of words."""
        values = []
        for _ in range(DRAWS):
            order = rng.permutation(self.candidates)
            curves = self.worth @ np.logical_or.accumulate(self.mentions[order]).T
            used = [0, *self.words[order].cumsum()]
            values.append([np.interp(words, used, [0, *curve]) for curve in curves])
        return np.mean(values, 0)

    def best(self, count: int | None, words: int | None) -> float:
        """By brute force, or within a number of words by an integer program."""
        if count:
            return max(self.covered(choice)[0] for choice in combinations(self.candidates, count))
        rows = self.mentions[self.candidates]
        rows = rows[:, rows.any(0)]
        picks, elements = np.ones(len(rows)), np.ones(rows.shape[1])
        limits = [
            LinearConstraint(np.hstack([rows.T, -np.diag(elements)]), lb=0),
            LinearConstraint([*self.words[self.candidates], *0 * elements], ub=words),
        ]
        costs, whole = [*0 * picks, *-elements], [*picks, *0 * elements]
        return -milp(costs, constraints=limits, integrality=whole, bounds=(0, 1)).fun


def selected(cases: dict[str, Case], file: Path, *options: str) -> list[tuple[Case, list[int]]]:
    chosen = defaultdict(list)
    for line in subprocess.check_output([CAPVAR, "select", "-q", file, *options]).splitlines():
        record = json.loads(line)
        chosen[record["image"]].append(record["at"])
    return [(cases[image], picks) for image, picks in chosen.items()]


def compare(cases: dict[str, Case], file: Path, count: int | None, words: int | None) -> None:
    options = ["-n", str(count)] if count else ["--words", str(words)]
    pairs, rng = selected(cases, file, *options), np.random.default_rng(0)
    ours = np.array([case.covered(picks) for case, picks in pairs])
    lengths = [case.words[picks].sum() for case, picks in pairs]
    chance = np.array([case.by_chance(n, rng) for (case, _), n in zip(pairs, lengths, strict=True)])
    draws = rng.integers(len(pairs), size=(RESAMPLES, len(pairs)))
    gains = np.array([100 * (ours[d].sum(0) / chance[d].sum(0) - 1) for d in draws])
    show(f"select {' '.join(options)}, {len(pairs):,} images: words", np.mean(lengths))
    for at, what in enumerate(["all elements", "held-out elements", "held-out objects"]):
        low, high = np.percentile(gains[:, at], [2.5, 97.5])
        a, b = ours[:, at].mean(), chance[:, at].mean()
        show(f"  {what}: {a:.2f} to {b:.2f}, % more", 100 * (a / b - 1), f"{low:.1f} to {high:.1f}")
    # The best choice may hold a stray.
    solved = selected(cases, file, *options, "--keep-strays")[:SOLVED]
    found = sum(case.covered(picks)[0] for case, picks in solved)
    best = sum(case.best(count, words) for case, _ in solved)
    show(f"  % of the best, on {SOLVED} images", 100 * found / best)


def main(source: Path, scratch: Path) -> None:
    unions, rng = list(map(json.loads, source.read_bytes().splitlines())), np.random.default_rng(0)
    cases = {union["image"]: Case(union, rng) for union in unions}
    file = write_records(scratch / "candidates.jsonl", unions)
    for count, words in SETTINGS:
        compare(cases, file, count, words)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("unions", type=Path, help="unions.jsonl, as crossmodal.sh writes it")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args().unions, Path(folder))
