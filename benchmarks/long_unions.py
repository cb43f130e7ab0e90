"""Forty unions of long captions, with their texts, to read for objects that are wrong.

A union has a fault if at least one of its objects, read beside the texts, has it:
- No thing: it names nothing visible, but an activity, a quality, a quantity, a side, or a place
  or a person that is only spoken of. Light, shadows, marks and writing are visible.
- Twice: the texts make plain that two objects stand for the same thing, also where one name is
  more general or an alternative. A part, a place and a member of a group are other things.
- Garbled: a fragment of a name, a verb or an adjective, or words that do not belong together.
- Joined: names of what the texts plainly give as different things are one object.
"""

import csv
import json
import random
from pathlib import Path

from common import data_folder, read_records

import capvar_cli as capvar

LABELS = Path(__file__).parents[1] / "recipes" / "linker" / "things.tsv"

if __name__ == "__main__":
    folder, rng = data_folder(__doc__) / "long", random.Random(1)
    gpt, llava = (
        json.loads((folder / f"comprecap/{name}.json").read_bytes())
        for name in ("GPT-4o", "LLava-Next-34B")
    )
    words = read_records(folder / "imageinwords/IIW-400.jsonl.gz")
    capeval = read_records(folder / "capeval/gt_caption.jsonl.gz")
    sources = [
        (20, {name: (gpt[name], llava[name]) for name in sorted(gpt.keys() & llava.keys())}),
        (12, {r["image/key"]: (r["IIW"], r["IIW-P5B"]) for r in words if r.get("IIW-P5B")}),
        (8, {row["id"]: (row["gt_caption"],) for row in capeval}),
    ]
    with LABELS.open(encoding="utf-8", newline="") as table:
        seen = {row["image"] for row in csv.DictReader(table, delimiter="\t")}
    images = []
    for count, texts in sources:
        seen.update(rng.sample(list(texts), 3 * count))  # the rules were written from these
        images += [own for name, own in texts.items() if name not in seen][:count]
    records = [{"image": f"{n:02}", "text": text} for n, own in enumerate(images) for text in own]
    for union in capvar.union(capvar.parse_sg(records)):
        print(union["image"], *(caption["text"] for caption in union["captions"]), sep="\n")
        things = ("=".join(dict.fromkeys(names)) for names in union["names"])
        print("Objects:", ", ".join(things), end="\n\n")
