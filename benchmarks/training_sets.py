"""The memory of `import`, `check` and `export` on 100,000 and 1,000,000 records.

Crossmodal-3600's English captions are repeated under new ids, five to an image, and every image
is one tiny file. $LAYOUTS names those of `export`.
"""

import csv
import os
import shutil
import tempfile
from pathlib import Path

from common import CAPVAR, data_folder, measure, read_records, show
from PIL import Image

SIZES = (100_000, 1_000_000)
LAYOUTS = os.environ.get("LAYOUTS", "imagefolder parquet webdataset coco sidecars csv").split()


def write_table(path: Path, texts: list[str], size: int) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "path", "lang", "text"])
        writer.writerows([n // 5, "a.png", "en", texts[n % len(texts)]] for n in range(size))


def main(data: Path, scratch: Path) -> None:
    texts = [record["text"] for record in read_records(data / "xm3600" / "en.jsonl.gz")]
    table, records, out = scratch / "table.csv", scratch / "records.jsonl", scratch / "out"
    Image.new("RGB", (8, 8)).save(scratch / "a.png")
    jobs = {"import": ["import", table, "-o", records]}
    jobs["check --keep-strays"] = ["check", "--keep-strays", records]
    for layout in LAYOUTS:
        options = ["--to", layout, "--images", scratch, "--out", out]
        jobs[f"export --to {layout}"] = ["export", records, *options]
    for size in SIZES:
        write_table(table, texts, size)
        for name, words in jobs.items():
            cost = measure(CAPVAR, *words, "-q")
            show(f"{name}, {size:,} records: MB", cost.megabytes)
            show("  CPU seconds", cost.cpu_seconds)
            shutil.rmtree(out, ignore_errors=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(data_folder(__doc__), Path(folder))
