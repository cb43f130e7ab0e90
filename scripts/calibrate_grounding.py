"""Fit the scale of `ground` on Flickr8k's validation images, of which it keeps only three means.

python scripts/calibrate_grounding.py IMAGES graphs.jsonl
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from capvar_cli.graphs.graph import bare_name
from capvar_cli.graphs.ground import CALIBRATION, FittedScale, GeneralScale, spoken
from capvar_cli.graphs.names import object_lemma
from capvar_cli.models.images import image_digest
from capvar_cli.models.siglip import Siglip
from capvar_cli.records.reader import RecordReader

# Taking out all of the mean image would also take out that most photos show people.
CENTRING = 0.5
FEWEST_IMAGES = 3
OTHER_IMAGES = 3


def line(
    scale: FittedScale, views: np.ndarray, said: list[list[str]], model: Siglip
) -> list[float]:
    """Slope and intercept at even odds: own objects, against others' that no caption names."""
    scores, labels = [], []
    for at, own in enumerate(said):
        named = set(map(object_lemma, own))
        others = [name for step in range(OTHER_IMAGES) for name in said[at - 1 - 37 * step]]
        others = [name for name in others if object_lemma(name) not in named]
        scores += [*scale.scores(views[at], model.text_vectors(list(map(spoken, own + others))))]
        labels += [1] * len(own) + [0] * len(others)
    fitted = LogisticRegression(C=1e6, class_weight="balanced").fit(np.c_[scores], labels)
    return [round(fitted.coef_.item(), 3), round(fitted.intercept_.item(), 3)]


def main(images: Path, graphs: Path) -> None:
    model, by_image = Siglip(), defaultdict(list)
    for record in RecordReader([graphs]):
        by_image[images / record["image"]] += map(bare_name, record["graph"]["objects"])
    said = list(by_image.values())
    views = np.array([model.image_views(path, image_digest(path)) for path in by_image])
    counts = Counter(name for names in said for name in set(names))
    usual = sorted(spoken(name) for name, count in counts.items() if count >= FEWEST_IMAGES)
    means = {
        "name": model.text_vectors(usual).mean(0),
        "image": CENTRING * views[:, 0].mean(0),
        "region": CENTRING * views[:, 1:].mean((0, 1)),
    }
    fitted = {"version": 1, "fitted_on": f"{len(said)} images of Flickr8k (Hodosh et al. 2013)"}
    fitted |= {part: mean.astype(float).round(5).tolist() for part, mean in means.items()}
    content = json.dumps(fitted).encode()
    fitted["line"] = line(FittedScale(content, model.text_vectors), views, said, model)
    fitted["general_line"] = line(GeneralScale(content, model.text_vectors), views, said, model)
    CALIBRATION.write_text(json.dumps(fitted, separators=(",", ":")) + "\n", "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
