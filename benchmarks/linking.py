"""How well `union --merge linked` finds things, on people's labels and on model-labelled images."""

import csv
import random
import sys
from collections.abc import Callable, Mapping
from itertools import combinations
from pathlib import Path

import numpy as np
from common import data_folder, show

from capvar_cli.graphs.graph import Graph, make_graph
from capvar_cli.graphs.linker import Linker, Renames, read_networks
from capvar_cli.graphs.mentions import Lexicon
from capvar_cli.graphs.merger import Merger, MergeSettings

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes" / "linker"))
import train
from labelled import Labelled, flickr_images, own_images

FOLDS, RESAMPLES = 5, 2000
WORDINGS = Path(__file__).with_name("merge_wordings.tsv")

Method = Callable[[Mapping[int, Graph]], dict[int, Renames]]


class Result:
    """Of one image. Pairs are of labelled mentions in different captions."""

    def __init__(self, captions: list[Labelled], method: Method) -> None:
        found = method(dict(enumerate(caption.graph for caption in captions)))
        self.groups = np.array([caption.group for caption in captions])
        mentions = [
            (at, found[at][name][0], thing)
            for at, caption in enumerate(captions)
            for name, thing in caption.things.items()
        ]
        rows, ours, theirs = (np.array([m[n] for m in mentions]) for n in range(3))
        self.objects, self.things = len({*ours}), len({*theirs})
        linked, same = ours == ours[:, None], theirs == theirs[:, None]
        has = (np.arange(len(captions))[:, None] == rows).astype(float)
        # For each two captions, their pairs that are rightly linked, linked, and one thing.
        self.pairs = has @ np.array([linked & same, linked, same]) @ has.T
        self.pairs *= 1 - np.eye(len(captions))
        # How many things each two captions name together, by the method and by the labels.
        self.sizes = np.zeros((2, len(captions), len(captions)))
        for a, b in combinations(range(len(captions)), 2):
            both = (rows == a) | (rows == b)
            self.sizes[:, a, b] = self.sizes[:, b, a] = len({*ours[both]}), len({*theirs[both]})

    def counts(self, group: str | None = None) -> np.ndarray:
        return self.pairs[:, self.groups == group if group else slice(None)].sum((1, 2))

    def gains(self) -> np.ndarray:
        """The gain of mixed pairs as in `compare`, and the unmixed size, for both countings."""
        groups = [g for g in sorted({*self.groups}) if (self.groups == g).sum() > 1]
        members = (self.groups == np.array(groups)[:, None]).astype(float)
        draws = members @ (1 - np.eye(len(self.groups))) @ members.T
        means = members @ self.sizes @ members.T / draws
        unmixed = means.trace(axis1=1, axis2=2) / len(groups)
        mixed = means[:, ~np.eye(len(groups), dtype=bool)].mean(1)
        return np.array([mixed - unmixed, unmixed])


def f1(counts: np.ndarray) -> np.ndarray:
    return 200 * counts[..., 0] / (counts[..., 1] + counts[..., 2])


def resampled(rows: np.ndarray) -> np.ndarray:
    """Sums over images, drawn alike for every array of as many."""
    return rows[np.random.default_rng(0).integers(len(rows), size=(RESAMPLES, len(rows)))].sum(1)


def interval(values: np.ndarray, digits: int = 1) -> str:
    return "({:.{n}f} to {:.{n}f})".format(*np.percentile(values, [2.5, 97.5]), n=digits)


def describe(name: str, results: list[Result]) -> None:
    rows = np.array([[*r.counts(), r.objects, r.things] for r in results])
    total, draws = rows.sum(0), resampled(rows).T
    cells = (
        f"{what} {total[a] / total[b]:.3f} {interval(draws[a] / draws[b], 3)}"
        for what, a, b in (("precision", 0, 1), ("recall", 0, 2), ("objects a thing", 3, 4))
    )
    print(f"{name:28}F1 {f1(total):.1f}, {', '.join(cells)}", flush=True)


def cross_validate(data: Path, merger: Merger, full: Merger) -> None:
    """The first network learns without labels, and from no Flickr30k caption, so it is kept."""
    lexicon = Lexicon(merger.embed, read_networks()[0][0])
    images, for_training = flickr_images(data), flickr_images(data, namesakes=True)
    own, ids = (
        train.own_examples(data, lexicon),
        random.Random(0).sample(sorted(images), len(images)),
    )
    folds = [ids[fold::FOLDS] for fold in range(FOLDS)]
    examples = [
        train.flickr_examples({i: for_training[i] for i in fold}, lexicon) for fold in folds
    ]
    results = []
    for fold, held_out in zip(folds, examples, strict=True):
        others = [item for part in examples if part is not held_out for item in part]
        linker = Linker(train.train(others + own), lexicon)
        results += [
            Result(images[image], lambda graphs, link=linker.link: link(graphs, {}))
            for image in fold
        ]
    for name, other in (("exact", Merger(MergeSettings("exact"), "auto")), ("full", full)):
        describe(f"Flickr30k, {name}", [Result(c, other.things) for c in images.values()])
    describe("Flickr30k, linked", results)


def by_group(linked: list[Result], full: list[Result], group: str) -> None:
    ours, theirs = (np.array([r.counts(group) for r in results]) for results in (linked, full))
    lead = interval(f1(resampled(ours)) - f1(resampled(theirs)))
    show(f"  {group}: F1 of linked", f1(ours.sum(0)), f"full {f1(theirs.sum(0)):.1f}; lead {lead}")


def p_of_differing(results: list[Result], languages: list[str]) -> float:
    """A test of how far the languages' F1 spreads, which permutes them within each image."""
    rng = np.random.default_rng(0)
    rows = np.array([[r.counts(language) for language in languages] for r in results])
    images = np.arange(len(rows))[:, None]
    orders = rng.random((RESAMPLES, *rows.shape[:2])).argsort(2)
    chance = f1(rows[images, orders].sum(1)).var(1)
    return (1 + (chance >= f1(rows.sum(0)).var()).sum()) / (1 + RESAMPLES)


def held_out(data: Path, merger: Merger, full: Merger) -> None:
    crossmodal, long = own_images(data, "test")
    for name, images in (("Two long captions", long), ("Crossmodal-3600", crossmodal)):
        ours, theirs = ([Result(c, m.things) for c in images.values()] for m in (merger, full))
        describe(f"{name}, full", theirs)
        describe(f"{name}, linked", ours)
        groups = sorted({caption.group for captions in images.values() for caption in captions})
        for group in groups:
            by_group(ours, theirs, group)
    languages = [group for group in groups if group != "long"]
    for name, results in (("full", theirs), ("linked", ours)):
        show(f"{name}: F1 differs by language, p", p_of_differing(results, languages))
        rows = np.array([result.gains() for result in results])
        (found, right), draws = 100 * np.divide(*rows.sum(0)), resampled(rows)
        error = interval(np.subtract(*(draws[:, 0] / draws[:, 1] * 100).T))
        show("  gain in objects, %", found, f"by the labels {right:.2f}; error {error}")


def wordings(merger: Merger) -> None:
    """The table is a random draw of merged attributes and predicates, so it gives no recall."""
    with WORDINGS.open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    labels = []
    for row in rows:
        subject, target, words = row["subject"], row["object"], (row["first"], row["second"])
        if target:
            graphs = [make_graph(relations=[(subject, word, target)]) for word in words]
        else:
            graphs = [make_graph(attributes=[(subject, word)]) for word in words]
        if any("of" in merge for merge in merger.merge(dict(enumerate(graphs)))["merges"]):
            labels.append(row["model_label"])
    print(f"wordings: {len(labels)} of {len(rows)} merge, {labels.count('same')} of them rightly")


if __name__ == "__main__":
    folder = data_folder(__doc__)
    mergers = [Merger(MergeSettings(mode), "auto") for mode in ("linked", "full")]
    wordings(mergers[0])
    held_out(folder, *mergers)
    cross_validate(folder, *mergers)
