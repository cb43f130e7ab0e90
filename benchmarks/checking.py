"""What `check` flags in public captions, and how many model-written refusals it finds.

Each flagged caption is printed, to be read and judged.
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


def held_out(name: str) -> None:
    lines = (REFUSALS / f"{name}.tsv").read_text(encoding="utf-8").splitlines()
    records = [dict(zip(("lang", "text"), line.split("\t"), strict=True)) for line in lines]
    found = sum("flags" in record for record in capvar.check(records, only="refusal", quiet=True))
    show(f"{name}: % flagged `refusal` of {len(records)}", 100 * found / len(records))


def main(data: Path) -> None:
    held_out("held_out")
    held_out("held_out_captions")
    for path in sorted(data.glob("xm3600/*.jsonl.gz")):
        only = EXCLUDING if path.name[:2] in ("en", "de", "fr", "zh", "ja", "ko") else ["refusal"]
        false_alarms(f"Crossmodal-3600 {path.name[:2]}", read_records(path), only)
    files = [*data.glob("long/comprecap/*.json"), *data.glob("long/imageinwords/*.gz")]
    long = capvar.import_(data / "long/capeval/gt_caption.jsonl.gz", map="text=gt_caption")
    false_alarms("Long captions", long + capvar.import_(files), EXCLUDING)
    packed = b"".join(map(Path.read_bytes, data.glob("multi30k/task2/raw/val.*")))
    lines = gzip.decompress(packed).decode().splitlines()
    false_alarms("Multi30k", [{"text": line} for line in lines], ["refusal"])
    false_alarms("Concadia", capvar.import_(data / "concadia/wiki_split_sample.json"), ["refusal"])


if __name__ == "__main__":
    main(data_folder(__doc__))
