"""What train-desc's presets learn: on Flickr8k, and on Concadia's texts without images."""

import argparse
import csv
import json
import subprocess
import tempfile
from pathlib import Path

from common import CAPVAR, measure, show, write_records

TEXT_ONLY = ["--no-image", "--context", "caption"]
EPOCHS = {"flickr": {"laptop": 6, "pretrained": 2}, "concadia": {"laptop": 6, "pretrained": 1}}
# With --short, a control learns for one epoch from the first images of each split.
SHORT = {
    "flickr": {"train": 200, "val": 20, "test": 200},
    "concadia": {"train": 800, "val": 20, "test": 200},
}
FLICKR_VAL = 100  # enough to choose an epoch, and every image costs
STEPS = ("model", "likeliest", "swapped", "control")


def capvar(*arguments: object) -> list[dict]:
    output = subprocess.check_output([CAPVAR, *map(str, arguments), "-q"])
    return [json.loads(line) for line in output.splitlines()]


def flickr_records(data: Path) -> list[dict]:
    with (data / "flickr8k/images.tsv").open() as file:
        splits = {row["image"]: row["split"] for row in csv.DictReader(file, delimiter="\t")}
    records = capvar("import", data / "flickr8k/flickr8kenc.caption.txt")
    return [
        {**record, "split": splits[record["image"]]}
        for record in records
        if record["image"] in splits
    ]


def first_images(records: list[dict], counts: dict[str, int]) -> list[dict]:
    dropped = {
        image
        for side, count in counts.items()
        for image in sorted({r["image"] for r in records if r["split"] == side})[count:]
    }
    return [record for record in records if record["image"] not in dropped]


def score(file: Path, *options: str) -> None:
    """Records with a context are also tested against a copy of it."""
    metrics = ["--metric", "cider_d", "--metric", "semantic", "--by", "source"]
    subprocess.run(
        [CAPVAR, "score", file, *metrics, *options, "--format", "table", "-q"], check=True
    )


def tested(model: Path, records: list[dict], name: str, *options: object) -> None:
    file = write_records(model.with_suffix(".test"), records)
    described = capvar("describe", file, "--model", model, "--split", "test", *options)
    print(f"{model.name}: {name}", flush=True)
    score(write_records(model.with_suffix(f".{name}"), described))


def trained(model: Path, records: list[dict], training: list, images: list) -> None:
    file = write_records(model.with_suffix(".jsonl"), records)
    out = ["--out", model, "--resume", "-o", model.with_suffix(".log")]
    cost = measure(CAPVAR, "train-desc", file, *out, *images, *training)
    show(f"{model.name}: minutes of training", cost.seconds / 60)
    show(f"{model.name}: minutes of CPU", cost.cpu_seconds / 60)
    show(f"{model.name}: MB", cost.megabytes)
    tested(model, records, "texts", *images)


def run(work: Path, name: str, given: argparse.Namespace) -> None:
    data, preset = given.data.resolve(), given.preset
    if name == "flickr":
        sizes = {"train": given.flickr_images, "val": FLICKR_VAL}
        records, shuffle = first_images(flickr_records(data), sizes), "images"
        training = ["--image-encoder", given.image_encoder] if given.image_encoder else []
        images = ["--images", data / "flickr8k/images"]
    else:
        records, training = capvar("split", data / "concadia/test_pairs.jsonl.gz"), TEXT_ONLY
        shuffle, images = "context", []
    print(f"{name}, {preset}")
    model, training = work / f"{name}-{preset}", [*training, "--preset", preset]
    epochs = given.epochs or EPOCHS[name][preset]
    whole, few = [*training, "--epochs", epochs], first_images(records, SHORT[name])
    if "model" in given.steps:
        trained(model, records, whole, images)
    if "likeliest" in given.steps:
        tested(model, records, "likeliest", *images, "--beam", 1)
    if "swapped" in given.steps:
        tested(model, few if given.short else records, "swapped", *images, "--shuffle", shuffle)
    if "control" in given.steps:
        control = [*training, "--shuffle", shuffle, "--epochs", 1 if given.short else epochs]
        trained(work / f"{model.name}-shuffled", few if given.short else records, control, images)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data (docs/benchmarks.md)")
    parser.add_argument("--preset", choices=["pretrained", "laptop"], default="pretrained")
    parser.add_argument("--only", choices=EPOCHS, help="one of the two data sets")
    parser.add_argument("--image-encoder", help="in place of the preset's")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--flickr-images", type=int, default=4000, help="to train on")
    parser.add_argument("--short", action="store_true", help="controls on a part of the data")
    parser.add_argument("--work", type=Path, help="keeps the models, so that a run can go on")
    parser.add_argument(
        "--steps",
        nargs="+",
        choices=STEPS,
        default=STEPS,
        help="swapped shuffles the model's test inputs; control also trains on shuffled ones",
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (arguments.work or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        for data_set in [arguments.only] if arguments.only else EPOCHS:
            run(folder, data_set, arguments)
