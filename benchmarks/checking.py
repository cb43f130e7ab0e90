"""What `check` flags in public captions, and how many refusals and moved captions it finds.

Each flagged caption is printed, to be read and judged.
"""

import random
from collections import Counter
from pathlib import Path

from common import LANGUAGES, data_folder, flickr8k, read_records, show

import capvar_cli as capvar

REFUSALS = Path(__file__).parents[1] / "tests" / "generation" / "refusals"
ROUNDS = 4
EXCLUDING = ["refusal", "wrong-language", "loop", "chatter", "cut-off"]


def false_alarms(name: str, records: list[dict]) -> None:
    flagged = [r for r in capvar.check(records, only=EXCLUDING, quiet=True) if r.get("flags")]
    for record in flagged:
        print("   ", record["flags"], repr(record["text"][:70]), repr(record["text"][70:][-50:]))
    counts = Counter(flag for record in flagged for flag in record["flags"])
    show(f"{name}: % of {len(records):,} {dict(counts)}", 100 * len(flagged) / len(records))


def held_out(name: str) -> None:
    lines = (REFUSALS / f"{name}.tsv").read_text(encoding="utf-8").splitlines()
    records = [dict(zip(("lang", "text"), line.split("\t"), strict=True)) for line in lines]
    found = sum("flags" in record for record in capvar.check(records, only="refusal", quiet=True))
    show(f"{name}: % flagged `refusal` of {len(records)}", 100 * found / len(records))


def strays(name: str, records: list[dict]) -> None:
    """One text in twenty is replaced by one of another image."""
    rng, checked = random.Random(0), []
    for _ in range(ROUNDS):
        others = [rng.choice(records) if rng.random() < 0.05 else record for record in records]
        changed = [
            {**other, "image": record["image"], "moved": other["image"] != record["image"]}
            for record, other in zip(records, others, strict=True)
        ]
        checked += capvar.check(changed, only="stray", quiet=True)
    for what, is_moved in (("moved", True), ("sound", False)):
        found = ["flags" in record for record in checked if record["moved"] == is_moved]
        show(f"{name}: % `stray` of {len(found):,} {what}", 100 * sum(found) / len(found))


def all_strays(data: Path) -> None:
    """The rule was set on other images, and in Crossmodal-3600 on en, de, ja and fi."""
    files = (data / f"xm3600/{language}.jsonl.gz" for language in ("fr", "zh", "ko"))
    records = [r for file in files for r in read_records(file) if int(r["image"], 16) % 7 == 3]
    strays("Two each in fr, zh and ko", records)
    strays("One of each", list({(r["image"], r["lang"]): r for r in records}.values()))
    strays("Flickr8k", flickr8k(data, "test", 500))


def main(data: Path) -> None:
    all_strays(data)
    held_out("held_out")
    held_out("held_out_captions")
    texts = [r for lang in LANGUAGES for r in read_records(data / f"xm3600/{lang}.jsonl.gz")]
    false_alarms("Crossmodal-3600", texts)
    files = [*data.glob("long/comprecap/*.json"), *data.glob("long/imageinwords/*.gz")]
    long = capvar.import_(data / "long/capeval/gt_caption.jsonl.gz", map="text=gt_caption")
    false_alarms("Long captions", long + capvar.import_(files))


if __name__ == "__main__":
    main(data_folder(__doc__))
