"""`score` against pycocoevalcap and FactualSceneGraph's scorer.

Needs: pip install --no-deps FactualSceneGraph==0.7.3 tabulate, and Java for the peer's tokeniser.
"""

import csv
import gzip
from pathlib import Path
from statistics import fmean

from common import data_folder, read_records, show
from factual_scene_graph.evaluation.spice_evaluation import eval_spice
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

import capvar_cli as capvar
from capvar_cli.graphs.graph import join_graphs, to_factual
from capvar_cli.measures.metrics.meaning import spice
from capvar_cli.text.treebank import treebank_tokens


def ngrams(data: Path) -> None:
    with gzip.open(next(data.glob("concadia/runs/description*")), "rt", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    records = [
        {
            "image": r["img"],
            "text": r["label_generated"],
            "references": [r["label_true"]],
            "conditioned_on": r["context_true"],
        }
        for r in rows
    ]
    # The peer's ROUGE-L would count an empty word between two spaces.
    given = [
        {r["img"]: [" ".join(r[column].split())] for r in rows}
        for column in ("label_true", "label_generated")
    ]
    options = {"tokenize": "space", "quiet": True}
    scored = capvar.score(records, metric=["cider_d", "rouge_l"], **options)
    for metric, peer in (("cider_d", Cider()), ("rouge_l", Rouge())):
        pairs = zip(scored, peer.compute_score(*given)[1], strict=True)
        difference = max(abs(record[metric] - theirs) for record, theirs in pairs)
        print(f"{metric}, largest difference of {len(scored):,} records: {difference:.1e}")
    (ours, _), (theirs, _) = (s.compute_score(*given) for s in (capvar.CocoScorer("bleu"), Bleu()))
    print(f"bleu, difference of the corpus: {abs(ours[3] - theirs[3]):.1e}")
    for row in capvar.score(records, summary=True, **options):
        print(f"{row['system']}: {row['score']:.6f}")


def tokens(title: str, texts: list[str]) -> None:
    theirs = PTBTokenizer().tokenize({n: [{"caption": text}] for n, text in enumerate(texts)})
    same = (" ".join(treebank_tokens(text)) == theirs[n][0] for n, text in enumerate(texts))
    show(f"{title} tokenised as coco-caption does, %", 100 * fmean(same))


def graphs(data: Path) -> None:
    english, german = (read_records(data / "xm3600" / f"{lang}.jsonl.gz") for lang in ("en", "de"))
    tokens("Crossmodal-3600 captions", [record["text"] for record in english])
    tokens(
        "Concadia texts",
        [r["text"] for r in read_records(data / "concadia" / "test_pairs.jsonl.gz")],
    )
    candidates = {record["image"]: record["graph"] for record in capvar.parse_sg(english[:1000:2])}
    references = {image: [] for image in candidates}
    for record in capvar.parse_sg(record for record in german if record["image"] in candidates):
        references[record["image"]].append(record["graph"])
    pairs = [
        (
            spice(candidate, join_graphs(references[image])),
            eval_spice(to_factual(candidate), list(map(to_factual, references[image]))),
        )
        for image, candidate in candidates.items()
    ]
    show("SPICE on the same graphs, points", 100 * fmean(candidate for candidate, _ in pairs))
    show("FactualSceneGraph's", 100 * fmean(other for _, other in pairs))
    show("mean absolute difference of an image", 100 * fmean(abs(a - b) for a, b in pairs))


if __name__ == "__main__":
    folder = data_folder(__doc__)
    ngrams(folder)
    graphs(folder)
