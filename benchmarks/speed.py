"""`pos`, `extract`, `import` and `score` against the scripts that one would write without capvar.

Each side is a process of its own, so both times include start-up.
"""

import json
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from common import CAPVAR, arguments, measure, read_records, show, write_records

from capvar_cli.models.tagger import fetch_tagger

CAPTIONS_PER_IMAGE = 5
SPACY = """
import collections, json, sys, spacy
texts = (json.loads(line)["text"] for line in open(sys.argv[2]))
for doc in spacy.load(sys.argv[1]).pipe(texts):
    print(json.dumps(collections.Counter(token.pos_ for token in doc)))
"""
MWPARSERFROMHELL = """
import bz2, sys, mwparserfromhell
from xml.etree.ElementTree import iterparse
for _, element in iterparse(bz2.open(sys.argv[1])):
    if element.tag.endswith("}text"):
        mwparserfromhell.parse(element.text or "").filter_wikilinks()
        element.clear()
"""
JSON_LOAD = """
import json, sys
coco = json.load(open(sys.argv[1]))
names = {image["id"]: image["file_name"] for image in coco["images"]}
for row in coco["annotations"]:
    print(json.dumps({"image": row["image_id"], "path": names[row["image_id"]], **row}))
"""
PYCOCOEVALCAP = """
import json, sys
from pycocoevalcap.cider.cider import Cider
records = [json.loads(line) for line in open(sys.argv[1])]
references = {record["image"]: record["references"] for record in records}
print(Cider().compute_score(references, {r["image"]: [r["text"]] for r in records}))
"""


def against(command: list[object], script: str, *inputs: object) -> None:
    ours = measure(CAPVAR, *command, "-q", inputs[-1])
    peer = measure(sys.executable, "-c", script, *inputs)
    seconds = f"{ours.seconds:.1f} s against {peer.seconds:.1f} s"
    memory = f"{ours.megabytes:.0f} MB against {peer.megabytes:.0f} MB"
    show(f"{command[0]}, in times the peer's speed", peer.seconds / ours.seconds, seconds)
    show("  in times its memory", ours.megabytes / peer.megabytes, memory)


def write_coco(path: Path, texts: list[str], count: int) -> Path:
    """The annotations come first, which is the harder order."""
    annotations = [
        {"id": at, "image_id": at // CAPTIONS_PER_IMAGE, "caption": text}
        for at, text in enumerate(islice(cycle(texts), count))
    ]
    images = [{"id": n, "file_name": f"{n:012}.jpg"} for n in range(count // CAPTIONS_PER_IMAGE)]
    path.write_text(json.dumps({"annotations": annotations, "images": images}), encoding="utf-8")
    return path


def main(scratch: Path) -> None:
    given = arguments(__doc__, texts=7000, coco=500_000)
    records = read_records(given.data / "xm3600" / "en.jsonl.gz")
    distinct = list({record["text"]: record for record in records}.values())[: given.texts]
    against(["pos"], SPACY, fetch_tagger(), write_records(scratch / "texts.jsonl", distinct))
    against(["extract"], MWPARSERFROMHELL, given.data / "wikipedia" / "enwiki-sample.xml.bz2")
    texts = [record["text"] for record in records]
    against(["import"], JSON_LOAD, write_coco(scratch / "coco.json", texts, given.coco))
    judged = read_records(given.data / "judgements" / "pascal50s.jsonl.gz")[: given.texts]
    scored = [
        {"image": str(at), "text": record["text"], "references": record["references"]}
        for at, record in enumerate(judged)
    ]
    cider = ["score", "--metric", "cider_d", "--tokenize", "space"]
    against(cider, PYCOCOEVALCAP, write_records(scratch / "scored.jsonl", scored))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
