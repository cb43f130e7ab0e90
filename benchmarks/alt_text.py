"""extract against mwparserfromhell, and what the score of `reads-like-caption` is worth."""

import bz2
import csv
import inspect
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import CAPVAR, data_folder, measure, read_records, show
from scipy.stats import rankdata, spearmanr
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import capvar_cli
from capvar_cli.alttext.likeness import caption_likeness

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from train_likeness import FOLDS, HELD_OUT, fold_of, train

PEER = """
import bz2, sys, mwparserfromhell
from xml.etree.ElementTree import iterparse
for _, element in iterparse(bz2.open(sys.argv[1])):
    if element.tag.endswith("}text"):
        mwparserfromhell.parse(element.text or "").filter_wikilinks()
        element.clear()
"""
THRESHOLD = inspect.signature(capvar_cli.audit).parameters["threshold"].default
RATINGS = {"blind_and_low_vision": "q_overall", "sighted": "q_overall.preimg"}


def speed(dump: Path) -> None:
    ours, peer = measure(CAPVAR, "extract", "-q", dump), measure(sys.executable, "-c", PEER, dump)
    show("seconds of extract", ours.seconds)
    show("ratio to mwparserfromhell", peer.seconds / ours.seconds)
    text = bz2.decompress(dump.read_bytes()).decode()
    first, last = text.index("<page>"), text.rindex("</mediawiki>")
    with tempfile.TemporaryDirectory() as scratch:
        larger = Path(scratch, "larger.xml.bz2")
        larger.write_bytes(
            bz2.compress((text[:first] + 10 * text[first:last] + text[last:]).encode())
        )
        show("megabytes", ours.megabytes)
        show("megabytes at ten times the input", measure(CAPVAR, "extract", "-q", larger).megabytes)


def accuracy(records: list[dict]) -> None:
    """Each fold by a model of the others. The shipped model is the one for HELD_OUT."""
    labels = np.array([record["kind"] == "caption" for record in records])
    folds, texts = np.array(list(map(fold_of, records))), np.array([r["text"] for r in records])
    scores, peers = np.zeros((2, len(records)))
    for fold in range(FOLDS):
        is_held = folds == fold
        model = None if fold == HELD_OUT else train([r for r in records if fold_of(r) != fold])
        scores[is_held] = [caption_likeness(str(text), model).score for text in texts[is_held]]
        peer = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=500))
        peer.fit(texts[~is_held], labels[~is_held])
        peers[is_held] = peer.predict_proba(texts[is_held])[:, 1]
    is_flagged = scores >= THRESHOLD
    for name, by_kind in {
        "all folds": folds >= 0,
        "the shipped model's fold": folds == HELD_OUT,
    }.items():
        show(
            f"{name}: AUC in percent",
            100 * roc_auc_score(labels[by_kind], scores[by_kind]),
        )
        show("  of plain TF-IDF", 100 * roc_auc_score(labels[by_kind], peers[by_kind]))
        show("  percent of descriptions flagged", 100 * is_flagged[by_kind & ~labels].mean())
        show("  percent of captions flagged", 100 * is_flagged[by_kind & labels].mean())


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
    precision = np.linalg.inv(np.corrcoef(rankdata([scores, means, lengths], axis=1)))
    show(
        "of caption_likeness at equal length",
        -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1]),
    )


if __name__ == "__main__":
    data = data_folder(__doc__)
    speed(data / "wikipedia/enwiki-sample.xml.bz2")
    accuracy(read_records(data / "concadia/test_pairs.jsonl.gz"))
    for name, column in RATINGS.items():
        against_raters(data / "ratings" / f"{name}.csv", column)
