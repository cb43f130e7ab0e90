"""What `caption_likeness`, the score behind `reads-like-caption`, is worth."""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import data_folder, read_records, show
from scipy.stats import spearmanr
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import capvar_cli as capvar
from capvar_cli.alttext.likeness import caption_likeness

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from train_likeness import HELD_OUT, fold_of

RATINGS = {"blind_and_low_vision": "q_overall", "sighted": "q_overall.preimg"}


def accuracy(records: list[dict]) -> None:
    """On the fold of Concadia's test pairs that the shipped model has not seen."""
    labels = np.array([record["kind"] == "caption" for record in records])
    texts = np.array([record["text"] for record in records])
    is_held = np.array([fold_of(record) == HELD_OUT for record in records])
    scores = np.array([caption_likeness(str(text)).score for text in texts[is_held]])
    peer = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=500))
    peers = peer.fit(texts[~is_held], labels[~is_held]).predict_proba(texts[is_held])[:, 1]
    show(f"AUC in percent, on {len(scores):,} texts", 100 * roc_auc_score(labels[is_held], scores))
    show("  of plain TF-IDF", 100 * roc_auc_score(labels[is_held], peers))
    for kind in ("description", "caption"):
        # Each text stands as the alt text of an image that has a caption.
        own = texts[is_held & (labels == (kind == "caption"))]
        images = ({"image": at, "alt": str(text), "caption": "Qq"} for at, text in enumerate(own))
        rules = [{f["rule"] for f in r["findings"]} for r in capvar.audit(images, quiet=True)]
        noted = np.mean(["reads-like-caption" in found for found in rules])
        show(f"percent of {kind}s that read like a caption", 100 * noted)


def against_raters(file: Path, column: str) -> None:
    ratings = defaultdict(list)
    with file.open(encoding="utf-8") as lines:
        for row in csv.DictReader(lines):
            if row[column].replace(".", "").isdigit():
                ratings[row["description"]].append(float(row[column]))
    means = [np.mean(given) for given in ratings.values()]
    scores, lengths = [caption_likeness(text).score for text in ratings], list(map(len, ratings))
    for name, values in (("caption_likeness", scores), ("length", lengths)):
        found = spearmanr(values, means)
        show(
            f"{file.stem}, {len(means)} texts: rho of {name}",
            found.statistic,
            f"p {found.pvalue:.3f}",
        )


if __name__ == "__main__":
    data = data_folder(__doc__)
    accuracy(read_records(data / "concadia/test_pairs.jsonl.gz"))
    for name, column in RATINGS.items():
        against_raters(data / "ratings" / f"{name}.csv", column)
