"""The main job and long texts, against the last release, with the cache empty."""

import shlex
import tempfile
from pathlib import Path

from common import CAPVAR, data_folder, measure, released, show

LANGUAGES = ("en", "de", "fr", "zh", "ja", "ko")


def pipe(command: list[str], *stages: list[object]) -> list[str]:
    parts = (shlex.join([*command, *map(str, stage), "-q"]) for stage in stages)
    return ["bash", "-o", "pipefail", "-c", " | ".join(parts)]


def compared(what: str, before: list[str], *stages: list[object]) -> None:
    then, now = (measure(*pipe(command, *stages)) for command in (before, [CAPVAR]))
    show(f"{what}: the release, seconds", then.seconds)
    show(f"{what}: today, seconds", now.seconds)
    show(f"{what}: times as fast", then.seconds / now.seconds)
    show(f"{what}: the same in processor time", then.cpu_seconds / now.cpu_seconds)


def main(data: Path, scratch: Path) -> None:
    before = released(scratch)
    measure(CAPVAR, "resources", "--fetch", "encoder", "-q")
    files = [data / "xm3600" / f"{language}.jsonl.gz" for language in LANGUAGES]
    compared("the main job", before, ["parse-sg", *files], ["union"], ["coverage"], ["compare"])
    long = scratch / "long.jsonl"
    measure(CAPVAR, "import", "-q", *sorted(data.glob("long/comprecap/*.json")), "-o", long)
    compared("long texts", before, ["parse-sg", long])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(data_folder(__doc__), Path(folder))
