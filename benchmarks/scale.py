"""`union | coverage | compare` on 100,000 and 1,000,000 parsed captions, in no order.

Real graphs are repeated under new ids. Their embeddings come from a cache that is filled
beforehand, so that both sizes do the same work for each caption.
"""

import json
import os
import shlex
import subprocess
import tempfile
from itertools import count, islice
from pathlib import Path

from common import CAPVAR, data_folder, measure, show

LANGUAGES = ("en", "de", "fr", "zh", "ja", "ko")
SIZES = (100_000, 1_000_000)


def replicate(graphs: list[dict], size: int, target: Path) -> None:
    images = sorted({graph["image"] for graph in graphs})
    share = size / len(graphs)  # the last copy has only some of the images, but those whole
    wanted = {
        (copy, image)
        for copy, image in islice(
            ((c, i) for c in count() for i in images), round(share * len(images))
        )
    }
    with target.open("w", encoding="utf-8") as file:
        for graph in graphs:
            for copy in range(int(share) + 1):
                if (copy, graph["image"]) in wanted:
                    file.write(json.dumps({**graph, "image": f"{graph['image']}-{copy}"}) + "\n")


def job(file: Path):
    stages = [["union", str(file)], ["coverage"], ["compare"]]
    pipeline = " | ".join(shlex.join([CAPVAR, *stage, "-q"]) for stage in stages)
    return measure("bash", "-o", "pipefail", "-c", pipeline)


if __name__ == "__main__":
    data = data_folder(__doc__)
    del os.environ["CAPVAR_NO_CACHE"]
    files = [data / "xm3600" / f"{language}.jsonl.gz" for language in LANGUAGES]
    with tempfile.TemporaryDirectory() as scratch:
        file, costs = Path(scratch, "graphs.jsonl"), []
        subprocess.run([CAPVAR, "parse-sg", "-q", *files, "-o", file], check=True)
        graphs = list(map(json.loads, file.read_bytes().splitlines()))
        job(file)
        for size in SIZES:
            replicate(graphs, size, file)
            costs.append(job(file))
            show(f"{size:,} captions: seconds", costs[-1].seconds)
            show("  megabytes of the largest process", costs[-1].megabytes)
        show("growth in time", costs[1].seconds / costs[0].seconds)
