"""How time and memory grow when there are ten times as many captions.

The parsed captions of some Crossmodal-3600 images are repeated under new ids, with each image's
captions far apart. Every image is one tiny file.
"""

import tempfile
from pathlib import Path

from common import arguments, crossmodal, measure_pipeline, show, write_records
from PIL import Image

import capvar_cli as capvar

COUNTS = "objects,attributes,relations"


def repeated(graphs: list[dict], copies: int) -> list[dict]:
    return [
        graph | {"image": f"{graph['image']}-{copy}", "path": "a.png"}
        for graph in graphs
        for copy in range(copies)
    ]


def main(scratch: Path) -> None:
    given = arguments(__doc__, images=775)
    graphs = capvar.parse_sg(crossmodal(given.data, given.images), quiet=True)
    Image.new("RGB", (8, 8)).save(scratch / "a.png")
    for copies in (1, 10):
        file = write_records(scratch / "graphs.jsonl", repeated(graphs, copies))
        out = ["--images", scratch, "--out", scratch / f"export-{copies}"]
        for stages in (
            [["union", file], ["coverage", "--measure", COUNTS], ["compare"]],
            [["export", file, "--to", "parquet", *out]],
        ):
            name, cost = " | ".join(stage[0] for stage in stages), measure_pipeline(*stages)
            show(f"{name}, {copies * len(graphs):,} captions, seconds", cost.seconds)
            show("  its largest process, MB", cost.megabytes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
