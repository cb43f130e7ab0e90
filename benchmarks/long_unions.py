"""Forty unions of long captions, with their texts, to read for objects that are wrong."""

import json
import random

from common import data_folder, read_records

import capvar_cli as capvar

# Each source's sample has three parts. The rules were written with the first and the last in view.
PARTS, HELD_OUT = 3, 1

if __name__ == "__main__":
    folder, rng = data_folder(__doc__) / "long", random.Random(1)
    gpt, llava = (
        json.loads((folder / f"comprecap/{name}.json").read_bytes())
        for name in ("GPT-4o", "LLava-Next-34B")
    )
    words = read_records(folder / "imageinwords/IIW-400.jsonl.gz")
    capeval = read_records(folder / "capeval/gt_caption.jsonl.gz")
    sources = [
        (60, [(gpt[name], llava[name]) for name in sorted(gpt.keys() & llava.keys())]),
        (36, [(row["IIW"], row["IIW-P5B"]) for row in words if row.get("IIW-P5B")]),
        (24, [(row["gt_caption"],) for row in capeval]),
    ]
    images = [one for count, own in sources for one in rng.sample(own, count)[HELD_OUT::PARTS]]
    records = [{"image": f"{n:02}", "text": text} for n, own in enumerate(images) for text in own]
    for union in capvar.union(capvar.parse_sg(records)):
        print(union["image"], *(caption["text"] for caption in union["captions"]), sep="\n")
        print("Objects:", ", ".join(union["graph"]["objects"]), end="\n\n")
