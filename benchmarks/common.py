"""What the benchmarks share. docs/results.md and docs/benchmarks.md have their figures."""

import argparse
import csv
import gzip
import json
import os
import platform
import random
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

CAPVAR = str(Path(sys.executable).with_name("capvar"))
LANGUAGES = ("en", "de", "fr", "zh", "ja", "ko")


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process
    cpu_seconds: float  # which other work on the machine disturbs less


def arguments(description: str, **sizes: int) -> argparse.Namespace:
    """The folder of data, and an option for each of these sizes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of public data (docs/benchmarks.md)")
    for name, size in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=size, help=f"by default {size}")
    given = parser.parse_args()
    given.data = given.data.resolve()
    print(f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    return given


def data_folder(description: str) -> Path:
    return arguments(description).data


def read_records(path: Path) -> list[dict]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write_records(path: Path, records: list[dict]) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def crossmodal(data: Path, images: int, languages: tuple[str, ...] = LANGUAGES) -> list[dict]:
    """The captions of so many random images of Crossmodal-3600."""
    records = [r for lang in languages for r in read_records(data / "xm3600" / f"{lang}.jsonl.gz")]
    chosen = set(random.Random(0).sample(sorted({record["image"] for record in records}), images))
    return [record for record in records if record["image"] in chosen]


def flickr8k(data: Path, split: str, images: int | None = None) -> list[dict]:
    """People's five captions of the split's first images."""
    with (data / "flickr8k" / "images.tsv").open(encoding="utf-8") as file:
        listed = [r["image"] for r in csv.DictReader(file, delimiter="\t") if r["split"] == split]
    wanted = set(listed[:images])
    lines = (data / "flickr8k" / "flickr8kenc.caption.txt").read_text(encoding="utf-8")
    pairs = (line.split(maxsplit=1) for line in lines.splitlines())
    records = ({"image": key.partition("#")[0], "source": "human", "text": t} for key, t in pairs)
    return [record for record in records if record["image"] in wanted]


# A child's peak memory starts from its parent's, so a small process has to launch the command.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, used.ru_maxrss, used.ru_utime + used.ru_stime)
"""


def measure(*command: object) -> Cost:
    """What the command costs without the result cache."""
    launch = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    output = subprocess.check_output(launch, env=os.environ | {"CAPVAR_NO_CACHE": "1"})
    seconds, peak, cpu_seconds = map(float, output.split())
    return Cost(seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024), cpu_seconds)


def measure_pipeline(*stages: list[object]) -> Cost:
    commands = (shlex.join([CAPVAR, *map(str, stage), "-q"]) for stage in stages)
    return measure("bash", "-o", "pipefail", "-c", " | ".join(commands))


def timed(work, clock=time.perf_counter) -> float:
    started = clock()
    work()
    return clock() - started


def show(what: str, value: float, note: str = "") -> None:
    print(f"{what:62}{value:10.2f}  {note}", flush=True)
