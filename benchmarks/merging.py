"""Precision and recall of `union`'s merges, on model-labelled pairs of names and of wordings."""

import csv
from pathlib import Path

from capvar_cli.graphs.graph import make_graph
from capvar_cli.graphs.merger import Merger, MergeSettings

PAIRS = Path(__file__).with_name("merge_pairs.tsv")
WORDINGS = Path(__file__).with_name("merge_wordings.tsv")


def report(title: str, rows: list[dict], settings: MergeSettings) -> None:
    merger = Merger(settings, "auto")
    merger.prepare([make_graph(name for row in rows for name in (row["first"], row["second"]))])
    merged = [row for row in rows if merger.links([row["first"], row["second"]], row["kind"])]
    right, same = (sum(row["model_label"] == "same" for row in side) for side in (merged, rows))
    print(
        f"{title:32} precision {right / len(merged):.3f} ({right}/{len(merged)})"
        f"  recall {right / same:.3f} ({right}/{same})"
    )


def report_wordings() -> None:
    """The table is a random draw of the merges that `linked` made, so it gives no recall."""
    with WORDINGS.open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    merger, labels = Merger(MergeSettings(), "auto"), []
    for row in rows:
        subject, target, words = row["subject"], row["object"], (row["first"], row["second"])
        if target:
            graphs = [make_graph(relations=[(subject, word, target)]) for word in words]
        else:
            graphs = [make_graph(attributes=[(subject, word)]) for word in words]
        if any("of" in merge for merge in merger.merge(dict(enumerate(graphs)))["merges"]):
            labels.append(row["model_label"])
    print(f"wordings: {len(labels)} of {len(rows)} merge, {labels.count('same')} of them rightly")


def main() -> None:
    with PAIRS.open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    choose, test = ([row for row in rows if row["part"] == part] for part in ("choose", "test"))
    for path in (1, 0.5, 0.33):
        for cosine in (0.62, 0.66, 0.7, 0.74, 0.78, 0.82):
            settings = MergeSettings("full", path, cosine)
            report(f"choose: path {path}, cosine {cosine}", choose, settings)
    report("test: defaults", test, MergeSettings())
    for kind in ("object", "attribute", "predicate"):
        report(f"test: {kind}s", [r for r in test if r["kind"] == kind], MergeSettings())
    report("test: --merge wordnet", test, MergeSettings("wordnet"))
    report_wordings()


if __name__ == "__main__":
    main()
