"""Make capvar_cli/data/floors.json from English captions and people's Chinese translations.

A floor is the gain of these captions, which have the same content, plus a margin for other data.
Run it again when the parser, the linker or a measure changes.
"""

import argparse
import gzip
import json
from pathlib import Path

import capvar_cli as capvar
from capvar_cli.analyses.floors import REFERENCE, in_percent, judged_prefix

# Standard errors. Held-out images stay under this margin (benchmarks/floors.py).
ERRORS = 3
# Too few of these captions quote or have a tone to give an error, so a gain must double the level.
RARE, DOUBLE = ("quoted", "tone"), 100.0
# They count words alike, and a gain in one of them comes from few images, so they share a floor.
WORD_CLASSES = ("analytic", "clout", "authentic")
# Each set, and the share of its pairs of captions that are in different languages.
SETS = {"en+zh": 1, "en+en+zh": 2 / 3, "en+en+zh+zh": 4 / 6, "en+en+en+zh+zh": 6 / 10}


def bound(row: dict) -> float:
    gain, low, high = in_percent(row, judged_prefix(row)) or (DOUBLE, 0, 0)
    return abs(gain) + ERRORS * (high - low) / 2 / 1.98


def floors_of(rows: list[dict], sets: dict[str, float]) -> dict[str, dict]:
    own, *others = (
        {(r["measure"], r["set"]): r for r in capvar.compare(rows, baseline=group, quiet=True)}
        for group in (None, "en", "zh")
    )
    floors = {}
    for measure in dict.fromkeys(measure for measure, _ in own):
        floors[measure] = {
            "mixing": [round(bound(own[measure, name]) / share, 2) for name, share in sets.items()],
            "baseline": round(max(bound(found[measure, "en+zh"]) for found in others), 2),
        }
    scores = [floors[measure]["mixing"] for measure in WORD_CLASSES]
    for measure, floor in floors.items():
        if measure in WORD_CLASSES:
            floor["mixing"] = [max(of_size) for of_size in zip(*scores, strict=True)]
        elif measure in RARE:
            floor.update(mixing=[DOUBLE], baseline=DOUBLE)
    return floors


def reference(parsed: list[dict]) -> dict:
    """`exact` stands for every other mode of merging, with the higher floor of the two."""
    tables = {}
    for merge in ("linked", "exact"):
        unions = capvar.union(parsed, merge=merge)
        rows = capvar.coverage(unions, set=list(SETS))
        tables[merge] = floors_of(rows, SETS)
        matched = capvar.coverage(unions, size=2, match_length=True)
        tables[f"{merge}-matched"] = floors_of(matched, {"en+zh": 1})
    for table in ("", "-matched"):
        for measure, floor in tables[f"exact{table}"].items():
            linked = tables[f"linked{table}"][measure]
            floor["mixing"] = list(map(max, floor["mixing"], linked["mixing"]))
            floor["baseline"] = max(floor["baseline"], linked["baseline"])
    return {
        "version": 1,
        "data": f"{len(unions)} images of Flickr8k (Hodosh et al. 2013), with the translations of "
        "Flickr8k-CN (Li et al. 2016), which a model translated back",
        "coverage": rows[0]["made_by"]["coverage"],
        "floors": tables,
    }


def same_content(data: Path) -> list[dict]:
    with gzip.open(data / "parallel" / "flickr8k-zh.jsonl.gz", "rt", encoding="utf-8") as lines:
        records = [json.loads(line) for line in lines]
    return capvar.parse_sg(record for record in records if record["source"] != "native")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data (docs/benchmarks.md)")
    made = reference(same_content(parser.parse_args().data))
    REFERENCE.write_text(json.dumps(made, indent=1) + "\n", encoding="utf-8")
