"""`ground` on Flickr8k's test images: its AUC, and what each threshold keeps."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from common import arguments, flickr8k, show
from sklearn.metrics import roc_auc_score

import capvar_cli as capvar
from capvar_cli.graphs.names import object_lemma

OTHER_IMAGES = 3


def with_other_images(graphs: list[dict]) -> list[dict]:
    """Each graph under its own image, and under some others."""
    images = list(dict.fromkeys(graph["image"] for graph in graphs))
    place = {image: at for at, image in enumerate(images)}
    return [
        graph | {"image": images[place[graph["image"]] - 23 * step], "own": not step}
        for step in range(1 + OTHER_IMAGES)
        for graph in graphs
    ]


def mentions(records: list[dict]) -> list[tuple[bool, str, str, float]]:
    return [(r["own"], r["image"], *pair) for r in records for pair in r["support"].items()]


def auc(found: list[tuple]) -> float:
    return 100 * roc_auc_score([row[0] for row in found], [row[-1] for row in found])


def accuracy(graphs: list[dict], images: Path) -> None:
    found, named = (
        mentions(capvar.ground(with_other_images(graphs), images=images)),
        defaultdict(set),
    )
    for own, image, name, _ in found:
        if own:
            named[image].add(object_lemma(name))
    clean = [row for row in found if row[0] or object_lemma(row[2]) not in named[row[1]]]
    show("AUC times 100, own objects against other images'", auc(found))
    show("  without other images' objects that its captions name too", auc(clean))
    for least in (0.1, 0.25, 0.5):
        for own, whose in ((True, "own"), (False, "those other")):
            kept = np.mean([row[-1] >= least for row in clean if row[0] == own])
            show(f"support of {least} or more, % of {whose} objects", 100 * kept)


if __name__ == "__main__":
    given = arguments(__doc__, images=100)
    parsed = capvar.parse_sg(flickr8k(given.data, "test", given.images))
    accuracy(parsed, given.data / "flickr8k" / "images")
