"""The CPU time of parse-sg and union, and union at its limit of captions."""

import json
import random
import tempfile
from pathlib import Path

from common import CAPVAR, data_folder, measure, read_records, show, write_records

from capvar_cli import limits

LANGUAGES, IMAGES, LONG_TEXTS = ("en", "de", "fr", "zh", "ja", "ko"), 900, 300


def report(what: str, *arguments: object) -> None:
    cost = measure(CAPVAR, *arguments, "-q")
    show(f"{what}: seconds", cost.cpu_seconds, f"{cost.megabytes:.0f} MB")


def at_the_limit(what: str, graphs: Path) -> None:
    records = [json.loads(line) | {"image": "1"} for line in graphs.read_bytes().splitlines()]
    file = write_records(graphs.with_suffix(".one"), records[: limits.CAPTIONS_PER_IMAGE])
    for mode in ("full", "linked"):
        report(f"{what} as one image, {mode}", "union", "--merge", mode, file)


def main(data: Path, scratch: Path) -> None:
    records = [r for lang in LANGUAGES for r in read_records(data / "xm3600" / f"{lang}.jsonl.gz")]
    chosen = set(random.Random(0).sample(sorted({record["image"] for record in records}), IMAGES))
    short = write_records(scratch / "short", [r for r in records if r["image"] in chosen])
    texts = [
        text
        for path in sorted((data / "long" / "comprecap").glob("*.json"))
        for text in json.loads(path.read_bytes()).values()
    ]
    texts += [r["IIW-P5B"] for r in read_records(data / "long/imageinwords/CM_3600.jsonl.gz")]
    texts += [r["gt_caption"] for r in read_records(data / "long/capeval/gt_caption.jsonl.gz")]
    sample = random.Random(0).sample(texts, LONG_TEXTS)
    long = write_records(scratch / "long", [{"text": text} for text in sample])

    graphs = {file: file.with_suffix(".jsonl") for file in (short, long)}
    measure(CAPVAR, "resources", "--fetch", "encoder", "-q")
    report("parse-sg, short captions", "parse-sg", "--no-cache", short, "-o", graphs[short])
    report("parse-sg, long captions", "parse-sg", "--no-cache", long, "-o", graphs[long])
    for mode in ("full", "linked"):
        report(f"union, {mode}", "union", "--merge", mode, graphs[short])
    at_the_limit(f"{limits.CAPTIONS_PER_IMAGE:,} unrelated captions", graphs[short])
    at_the_limit(f"{LONG_TEXTS} unrelated long ones", graphs[long])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(data_folder(__doc__), Path(folder))
