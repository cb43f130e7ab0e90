"""Does `compare` find nothing where there is nothing, or only length, and find what is planted?"""

import gzip
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from common import crossmodal, data_folder, show

import capvar_cli as capvar

RUNS, IMAGES_PER_RUN, IMAGES = 200, 100, 600
LANGUAGES = ("en", "de", "ja")

Captions = list[dict]


def finding(unions: list[dict], **settings: object) -> dict:
    rows = capvar.coverage(unions, size=2, measure="objects", quiet=True, **settings)
    return capvar.compare(rows, measure="objects", resamples=1000, quiet=True)[-1]


def shuffled(union: dict, rng: random.Random) -> dict:
    labels = rng.sample([caption["lang"] for caption in union["captions"]], len(union["captions"]))
    captions = [
        {**caption, "lang": label, "text_en": caption.get("text_en", caption["text"])}
        for caption, label in zip(union["captions"], labels, strict=True)
    ]
    return {**union, "captions": captions}


def with_labels_shuffled(unions: list[dict]) -> None:
    rows = [
        finding([shuffled(union, rng) for union in rng.sample(unions, IMAGES_PER_RUN)])
        for rng in map(random.Random, range(RUNS))
    ]
    for name in ("gain", "adjusted_gain"):
        covers = fmean(row[f"{name}_low"] <= 0 <= row[f"{name}_high"] for row in rows)
        show(f"shuffled languages: intervals of {name} that cover zero, %", 100 * covers)


def words(caption: dict) -> list[str]:
    return caption.get("text_en", caption["text"]).split()


def cut(caption: dict) -> dict:
    kept = words(caption)[: max(1, round(0.6 * len(words(caption))))]
    return {"image": caption["image"], "text": " ".join(kept)}


def with_a_habit(caption: dict) -> dict:
    """In one image of five, a tower takes the place of the last object, so no length changes."""
    if random.Random(caption["image"]).random() >= 0.2:
        return caption
    objects = [*caption["graph"]["objects"][:-1], "tower"]
    return {**caption, "graph": {"objects": objects, "attributes": [], "relations": []}}


def by_words(five: Captions) -> Captions:
    """The two shortest, and the two longest."""
    return [sorted(five, key=lambda caption: len(words(caption)))[at] for at in (0, 1, 3, 4)]


def habit_in_the_last_two(four: Captions) -> Captions:
    return [*four[:2], *map(with_a_habit, four[2:4])]


def cases(fives: list[Captions]) -> Iterator[tuple[str, list[Captions]]]:
    """For each image, two captions of one group and two of another."""
    yield "the shortest and the longest", [by_words(five) for five in fives]
    short = capvar.parse_sg(cut(caption) for five in fives for caption in five[2:4])
    yield (
        "whole, and cut to 60%",
        [[*c[:2], *short[2 * n : 2 * n + 2]] for n, c in enumerate(fives)],
    )
    yield "no difference", [five[:4] for five in fives]
    yield "a planted habit", [habit_in_the_last_two(five) for five in fives]


def in_percent(row: dict, name: str) -> str:
    value, low, high = (100 * row[name + end] / row["baseline"] for end in ("", "_low", "_high"))
    return f"{value:+.1f}% ({low:+.1f} to {high:+.1f})"


def by_image(records: Captions) -> list[Captions]:
    images: dict[str, Captions] = {}
    for record in capvar.parse_sg(records):
        images.setdefault(record["image"], []).append(record)
    return [random.Random(name).sample(found, len(found)) for name, found in images.items()]


def main(data: Path) -> None:
    sixes = [c for c in by_image(crossmodal(data, IMAGES, LANGUAGES)) if len(c) >= 6]
    files = (data / f"multi30k/task2/raw/val.{number}.en.gz" for number in range(1, 6))
    lines = (gzip.decompress(file.read_bytes()).decode().splitlines() for file in files)
    fives = by_image([{"image": str(n), "text": t} for of in lines for n, t in enumerate(of)])
    for name, images in cases(fives):
        labelled = (c | {"source": s} for four in images for c, s in zip(four, "aabb", strict=True))
        row = finding(capvar.union(labelled), group="source")
        gains = f"{in_percent(row, 'gain')}, at equal length {in_percent(row, 'adjusted_gain')}"
        print(f"{name:32}gain {gains} {row['flags']}", flush=True)
    with_labels_shuffled(capvar.union(caption for six in sixes for caption in six))


if __name__ == "__main__":
    main(data_folder(__doc__))
