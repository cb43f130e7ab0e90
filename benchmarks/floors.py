"""Do captions of the same content stay under the floor, and do native ones clear it?"""

import random
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path

from common import data_folder

import capvar_cli as capvar
from capvar_cli.analyses.floors import in_percent, judged_prefix

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from measure_floors import floors_of

SPLITS = 20


def coverage(records: Iterable[dict]) -> list[dict]:
    return capvar.coverage(capvar.union(records, quiet=True), size=2, quiet=True)


def pooled(rows: list[dict]) -> list[dict]:
    found = capvar.compare(rows, quiet=True)
    return [row for row in found if row["set"] == "mixed" and row["baseline"]]


def show(title: str, rows: list[dict]) -> None:
    print(title)
    for row in pooled(rows):
        gain = "{:+.2f}% ({:+.2f} to {:+.2f})".format(*in_percent(row, judged_prefix(row)))
        floor = f"{row['floor_percent'] or 0:.2f}% {row['floor_source']}"
        print(f"  {row['measure']:14}{gain:30}{floor:20}{row['verdict']}", flush=True)


def dealt(records: list[dict]) -> Iterator[dict]:
    """Two English captions and the translations of two others, in all 30 ways, each as an item."""
    texts = {record["id"]: record | {"derived_from": None} for record in records}
    for image in sorted({record["image"] for record in records}):
        for english in combinations(range(5), 2):
            for chinese in combinations(sorted({*range(5)} - {*english}), 2):
                ids = [f"{image}#enc#{n}" for n in english] + [f"{image}#zhm#{n}" for n in chinese]
                yield from (texts[name] | {"image": f"{image} {english}{chinese}"} for name in ids)


def held_out(linked: list[dict], items: list[dict]) -> None:
    """Floors are made from half of the images, and tried on the items of the other half."""
    images, cleared, tests = sorted({row["image"] for row in linked}), Counter[str](), 0
    for seed in range(SPLITS):
        half = set(random.Random(seed).sample(images, len(images) // 2))
        own = [row | {"parallel": None} for row in linked if row["image"] in half]
        floors = floors_of(own, {"en+zh": 1})
        for row in pooled([row for row in items if row["image"].split()[0] not in half]):
            tests += 1
            if in_percent(row, judged_prefix(row))[1] > floors[row["measure"]]["mixing"][0]:
                cleared[row["measure"]] += 1
    print(f"held out: {cleared.total()} of {tests} gains clear the floor {dict(cleared)}")


def main(data: Path) -> None:
    records = capvar.parse_sg(data / "parallel" / "flickr8k-zh.jsonl.gz")
    same = [record for record in records if record["source"] != "native"]
    native = [record for record in records if record["source"] != "translated"]
    linked = coverage(same)
    show("translated", linked)
    show("written in Chinese", coverage(native))
    held_out(linked, coverage(dealt(same)))


if __name__ == "__main__":
    main(data_folder(__doc__))
