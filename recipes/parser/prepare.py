"""Write the shipped parser's training files, from the public data and the labels beside this."""

import argparse
import csv
import gzip
import hashlib
import json
import random
import re
from collections import defaultdict
from pathlib import Path

from capvar_cli.graphs.graph import from_factual

HERE = Path(__file__).parent
# The paragraphs after these are the test set of benchmarks/parser_accuracy.py.
TRAINING_PARAGRAPHS = 240
# With --tune, every so-manyth text of a source is kept out, for choosing settings.
TUNING_STEP = {"factual": 12, "crossmodal": 12, "written": 10, "discosg": 6}
REPEATS = {"factual": 1, "crossmodal": 2, "written": 2, "discosg": 2}


def read_tsv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))


def key_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def crossmodal_texts(data: Path, parity: int) -> dict[str, list[str]]:
    """The English texts by source language. Images with even ids train, and odd ones test."""
    texts = defaultdict(list)
    for path in sorted((data / "xm3600").glob("*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            for record in map(json.loads, lines):
                text = record["text"] if record["lang"] == "en" else record.get("text_en")
                if text and int(record["image"], 16) % 2 == parity:
                    texts[record["lang"]].append(text)
    return texts


def crossmodal_rows(data: Path, labels: Path, parity: int) -> list[dict[str, str]]:
    """The labels name their captions by a hash, and this adds the text."""
    texts = {
        key_of(text): text for texts in crossmodal_texts(data, parity).values() for text in texts
    }
    return [{**row, "text": texts[row["key"]]} for row in read_tsv(labels)]


def factual_rows(data: Path, split: str) -> list[dict[str, str]]:
    with (data / "factual" / f"{split}.csv").open(encoding="utf-8", newline="") as table:
        return [{**row, "text": row["caption"]} for row in csv.DictReader(table)]


def discosg_rows(data: Path) -> list[dict[str, str]]:
    rows = json.loads((data / "discosg" / "train_300.json").read_bytes())
    return [{**row, "text": row["caption"]} for row in rows]


def unlabelled_texts(data: Path) -> list[str]:
    """Equally many from each language, and none that the other half of the images has too."""
    tested = {text.lower() for texts in crossmodal_texts(data, 1).values() for text in texts}
    usable = [
        [text for text in dict.fromkeys(texts) if text.lower() not in tested]
        for texts in crossmodal_texts(data, 0).values()
    ]
    count, rng = min(map(len, usable)), random.Random(0)
    return [text for candidate in usable for text in rng.sample(candidate, count)]


def sentences(data: Path) -> list[str]:
    """Of ImageInWords' descriptions. Of Crossmodal-3600's images, again only the even ones."""
    texts = []
    for name in ("CM_3600", "IIW-400"):
        with gzip.open(data / f"long/imageinwords/{name}.jsonl.gz", "rt", encoding="utf-8") as rows:
            for row in map(json.loads, rows):
                if name != "CM_3600" or int(row["image/key"], 16) % 2 == 0:
                    texts += filter(None, (row.get("IIW"), row.get("IIW-P5B")))
    return [sentence for text in texts for sentence in re.split(r"(?<=\.)\s+(?=[A-Z])", text)]


def write(path: Path, records: list[dict]) -> None:
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")


def main(data: Path, out: Path, tune: bool) -> None:
    sources = {
        "factual": factual_rows(data, "train"),
        "crossmodal": crossmodal_rows(data, HERE / "crossmodal.tsv", 0),
        "written": read_tsv(HERE / "written.tsv"),
        "discosg": discosg_rows(data)[:TRAINING_PARAGRAPHS],
    }
    out.mkdir(parents=True, exist_ok=True)
    training, kept_out = [], set()
    for name, rows in sources.items():
        records = [
            {"source": name, "text": row["text"], "graph": from_factual(row["scene_graph"])}
            for row in rows
        ]
        if tune:
            write(out / f"tune-{name}.jsonl", records[:: TUNING_STEP[name]])
            kept_out |= {record["text"] for record in records[:: TUNING_STEP[name]]}
            del records[:: TUNING_STEP[name]]
        training += records * REPEATS[name]
    write(out / "train.jsonl", training)
    unlabelled = [text for text in unlabelled_texts(data) if text not in kept_out]
    write(out / "unlabelled.jsonl", [{"text": text} for text in unlabelled])
    write(out / "sentences.jsonl", [{"text": text} for text in sentences(data)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data (docs/benchmarks.md)")
    parser.add_argument("out", type=Path)
    parser.add_argument("--tune", action="store_true", help="keep parts out, to choose settings")
    main(**vars(parser.parse_args()))
