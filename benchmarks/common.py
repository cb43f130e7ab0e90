"""What the benchmarks share. Each prints ratios to a peer that is measured in the same run."""

import argparse
import compileall
import gzip
import json
import os
import platform
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

CAPVAR = str(Path(sys.executable).with_name("capvar"))
os.environ["CAPVAR_NO_CACHE"] = "1"


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process
    cpu_seconds: float  # which other work on the machine disturbs less


def data_folder(description: str) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of public data (docs/benchmarks.md)")
    folder: Path = parser.parse_args().data.resolve()
    print(f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    return folder


def read_records(path: Path) -> list[dict]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write_records(path: Path, records: list[dict]) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


# A child's peak memory starts from its parent's, so a small process has to launch the command.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, used.ru_maxrss, used.ru_utime + used.ru_stime)
"""


def measure(*command: object) -> Cost:
    launch = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    seconds, peak, cpu_seconds = map(float, subprocess.check_output(launch).split())
    return Cost(seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024), cpu_seconds)


def released(scratch: Path, commit: str = "f21359d") -> list[str]:
    """The command of an earlier commit, with today's libraries."""
    (folder := scratch / commit).mkdir(exist_ok=True)
    git = ["git", "-C", Path(__file__).parents[1], "archive", commit, "capvar_cli"]
    subprocess.run(["tar", "-xC", folder], input=subprocess.check_output(git), check=True)
    compileall.compile_dir(folder, quiet=1)
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-P", "-m", "capvar_cli"]


def timed(work, clock=time.perf_counter) -> float:
    started = clock()
    work()
    return clock() - started


def show(what: str, value: float, note: str = "") -> None:
    print(f"{what:62}{value:10.2f}  {note}", flush=True)
