"""`import` of a large COCO file, against reading it whole. $COCO_MEGABYTES sets its size."""

import json
import os
import sys
import tempfile
from pathlib import Path

from common import CAPVAR, data_folder, measure, read_records, show

MEGABYTES, CAPTIONS_PER_IMAGE = int(os.environ.get("COCO_MEGABYTES", 500)), 5
WHOLE = """
import json, sys
coco = json.load(open(sys.argv[1]))
names = {image["id"]: image["file_name"] for image in coco["images"]}
for row in coco["annotations"]:
    print(json.dumps({"image": row["image_id"], "path": names[row["image_id"]], **row}))
"""


def write_coco(path: Path, texts: list[str], megabytes: int) -> int:
    """The annotations come first, which is the harder order."""
    with path.open("w", encoding="utf-8") as file:
        size, count = file.write('{"annotations": ['), 0
        while size < 0.88e6 * megabytes or count % CAPTIONS_PER_IMAGE:
            ids = {"id": count, "image_id": count // CAPTIONS_PER_IMAGE}
            size += file.write("," if count else "")
            size += file.write(json.dumps({**ids, "caption": texts[count % len(texts)]}))
            count += 1
        images = range(count // CAPTIONS_PER_IMAGE)
        entries = (
            {"id": n, "file_name": f"{n:012}.jpg", "width": 640, "height": 480} for n in images
        )
        file.write(f'], "images": [{",".join(map(json.dumps, entries))}]}}')
    return count


def main(data: Path, scratch: Path) -> None:
    texts = [record["text"] for record in read_records(data / "concadia" / "test_pairs.jsonl.gz")]
    coco = scratch / "coco.json"
    write_coco(coco, texts, MEGABYTES // 10)
    show("memory on a tenth of the file, MB", measure(CAPVAR, "import", "-q", coco).megabytes)
    count = write_coco(coco, texts, MEGABYTES)
    show(f"the file of {count:,} captions, MB", coco.stat().st_size / 1e6)
    ours, whole = measure(CAPVAR, "import", "-q", coco), measure(sys.executable, "-c", WHOLE, coco)
    show("memory, MB", ours.megabytes)
    show("CPU seconds", ours.cpu_seconds)
    show("a script with json.load: memory, in times that", whole.megabytes / ours.megabytes)
    show("  CPU, in times that", whole.cpu_seconds / ours.cpu_seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(data_folder(__doc__), Path(folder))
