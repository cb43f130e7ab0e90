"""`pos` against a plain spaCy loop."""

import sys
import tempfile
from pathlib import Path

from common import CAPVAR, data_folder, measure, read_records, show, write_records

from capvar_cli.models.tagger import fetch_tagger

PLAIN_LOOP = """
import collections, json, sys, spacy
texts = (json.loads(line)["text"] for line in open(sys.argv[2]))
for doc in spacy.load(sys.argv[1]).pipe(texts):
    print(json.dumps(collections.Counter(token.pos_ for token in doc)))
"""


def main(data: Path, scratch: Path) -> None:
    records = read_records(data / "concadia" / "test_pairs.jsonl.gz")
    distinct = list({record["text"]: record for record in records}.values())
    texts = write_records(scratch / "texts.jsonl", distinct)
    plain = measure(sys.executable, "-c", PLAIN_LOOP, fetch_tagger(), texts)
    show("a plain nlp.pipe loop, texts a second", len(distinct) / plain.seconds)
    for tagset in ("universal", "penn"):
        ours = measure(CAPVAR, "pos", "-q", "--tagset", tagset, texts)
        show(f"pos --tagset {tagset}, in times that", plain.seconds / ours.seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(data_folder(__doc__), Path(folder))
