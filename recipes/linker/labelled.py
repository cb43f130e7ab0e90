"""Images whose mentions are labelled with the things that they stand for, parsed by parse-sg."""

import csv
import gzip
import json
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import capvar_cli as capvar
from capvar_cli.graphs.graph import Graph, bare_name, without_objects
from capvar_cli.graphs.names import NO_THINGS, object_lemma
from capvar_cli.graphs.parser.words import split_words

LABELS = Path(__file__).with_name("things.tsv")


class Labelled(NamedTuple):
    group: str  # the source language, or `long`
    graph: Graph
    things: dict[str, str]  # by an object's name; one that is not here has no label


Images = dict[str, list[Labelled]]


def _read(path: Path) -> list[dict]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def _parsed(records: list[dict]) -> list[dict]:
    """Without the words that `linked` leaves out."""
    records = [record for record in capvar.parse_sg(records, quiet=True) if "graph" in record]
    for record in records:
        ignored = {name for name in record["graph"]["objects"] if object_lemma(name) in NO_THINGS}
        record["graph"] = without_objects(record["graph"], ignored)
    return records


def _chains(record: dict, namesakes: bool) -> dict[str, str]:
    """An object takes the chain of the one phrase that holds its last word.

    With `namesakes`, `man` and `man:1` take those of two such phrases, in their order.
    """
    by_head = defaultdict(list)
    for name in record["graph"]["objects"]:
        by_head[bare_name(name).split()[-1]].append(name)
    chains = {}
    for head, names in by_head.items():
        found = [p["thing"] for p in record["things"] if head in split_words(p["phrase"])]
        if len(found) == 1:
            chains.update(dict.fromkeys(names, found[0]))
        elif namesakes and len(found) == len(names):
            chains.update(zip(names, found, strict=True))
    return chains


def flickr_images(data: Path, namesakes: bool = False) -> Images:
    images = defaultdict(list)
    for record in _parsed(_read(data / "entities" / "flickr30k.jsonl.gz")):
        images[record["image"]].append(Labelled("en", record["graph"], _chains(record, namesakes)))
    return images


def _labels() -> dict[str, dict[str, str]]:
    with LABELS.open(encoding="utf-8", newline="") as table:
        return {row["image"]: row for row in csv.DictReader(table, delimiter="\t")}


def _crossmodal(data: Path) -> list[dict]:
    return [r for path in sorted((data / "xm3600").glob("*.jsonl.gz")) for r in _read(path)]


def unlabelled_images(data: Path) -> list[list[set[str]]]:
    """Each caption's lemmas, for all of Crossmodal-3600's other images."""
    labels, images = _labels(), defaultdict(list)
    for record in _parsed([r for r in _crossmodal(data) if r["image"] not in labels]):
        images[record["image"]].append(set(map(object_lemma, record["graph"]["objects"])))
    return list(images.values())


def _texts(data: Path) -> list[dict]:
    long, texts = data / "long", _crossmodal(data)
    for name in ("CM_3600", "IIW-400"):
        for row in _read(long / "imageinwords" / f"{name}.jsonl.gz"):
            texts += [
                {"image": row["image/key"], "text": row[by]}
                for by in ("IIW", "IIW-P5B")
                if row.get(by)
            ]
    for name in ("GPT-4o", "LLava-Next-34B"):
        captions = json.loads((long / "comprecap" / f"{name}.json").read_bytes())
        texts += [{"image": image, "text": text} for image, text in captions.items()]
    return texts


def own_images(data: Path, part: str) -> tuple[Images, Images]:
    """Those of Crossmodal-3600, and those with two long captions. `part` is train or test."""
    rows = {image: row for image, row in _labels().items() if row["part"] == part}
    crossmodal, long = defaultdict(list), defaultdict(list)
    for record in _parsed([record for record in _texts(data) if record["image"] in rows]):
        row = rows[record["image"]]
        listed = {name: names for names in row["things"].split("|") for name in names.split(",")}
        things = {
            name: listed.get(lemma, lemma)
            for name in record["graph"]["objects"]
            if name == bare_name(name)
            and (lemma := object_lemma(name)) not in row["unsure"].split(",")
        }
        images = crossmodal if row["source"] == "xm3600" else long
        images[record["image"]].append(
            Labelled(record.get("lang", "long"), record["graph"], things)
        )
    return crossmodal, long
