"""What `check` flags in public captions, and how many model-written refusals it finds.

Each flagged caption and each missed refusal is printed, to be read and judged.
"""

import gzip
from collections import Counter
from pathlib import Path

from common import data_folder, read_records, show

import capvar_cli as capvar

REFUSALS = Path(__file__).parents[1] / "tests" / "generation" / "refusals"
EXCLUDING = ["refusal", "wrong-language", "loop", "chatter", "cut-off"]


def false_alarms(name: str, records: list[dict], only: list[str]) -> None:
    flagged = [r for r in capvar.check(records, only=only, quiet=True) if r.get("flags")]
    for record in flagged:
        print("   ", record["flags"], repr(record["text"][:70]), repr(record["text"][70:][-50:]))
    counts = Counter(flag for record in flagged for flag in record["flags"])
    show(f"{name}: % of {len(records):,} {dict(counts)}", 100 * len(flagged) / len(records))


def recall(path: Path) -> None:
    texts = [line.split("\t")[1] for line in path.read_text(encoding="utf-8").splitlines()]
    checked = capvar.check([{"text": text} for text in texts], only="refusal", quiet=True)
    missed = [record["text"] for record in checked if not record.get("flags")]
    print(*(f"    missed: {text}\n" for text in missed), sep="", end="")
    show(f"{path.stem}: % found of {len(texts)} refusals", 100 - 100 * len(missed) / len(texts))


def main(data: Path) -> None:
    recall(REFUSALS / "held_out.tsv")
    for path in sorted(data.glob("xm3600/*.jsonl.gz")):
        false_alarms(f"Crossmodal-3600 {path.name[:2]}", read_records(path), EXCLUDING)
    files = [*data.glob("long/comprecap/*.json"), *data.glob("long/imageinwords/*.gz")]
    long = capvar.import_(data / "long/capeval/gt_caption.jsonl.gz", map="text=gt_caption")
    false_alarms("Long captions", long + capvar.import_(files), EXCLUDING)
    packed = b"".join(map(Path.read_bytes, data.glob("multi30k/task2/raw/val.*")))
    lines = gzip.decompress(packed).decode().splitlines()
    false_alarms("Multi30k", [{"text": line} for line in lines], ["refusal"])
    false_alarms("Concadia", capvar.import_(data / "concadia/wiki_split_sample.json"), ["refusal"])


if __name__ == "__main__":
    main(data_folder(__doc__))
