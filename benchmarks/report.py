"""The report of Crossmodal-3600 in six languages, and of ten times as many images.

It needs Chromium. Each time is the best of three tries.
"""

import argparse
import json
import random
import string
import subprocess
import sys
import tempfile
from pathlib import Path

from common import CAPVAR, measure, show, timed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browsing import chromium

LANGUAGES = ("en", "de", "fr", "zh", "ja", "ko")
# A concept, the commonest word, one letter, a word in no caption, and a word that is not English.
QUERIES = ("bench", "a", "t", "xylophonist", "ベンチ")
TRIES = 3
# It returns once the results have been laid out.
SEARCH = """text => {
    const started = performance.now(), box = document.querySelector("[name=q]");
    box.value = text;
    box.dispatchEvent(new Event("input", {bubbles: true}));
    document.body.offsetHeight;
    return (performance.now() - started) / 1000;
}"""


def repeated(unions: Path, times: int, target: Path) -> Path:
    """Copies get other ids, and a random word in each text, so that they pack no better."""
    chance = random.Random(0)
    with target.open("w", encoding="utf-8") as file:
        for copy in range(times):
            for line in unions.read_bytes().splitlines():
                union = json.loads(line)
                union["image"] = f"{chance.getrandbits(64):016x}" if copy else union["image"]
                for caption in union["captions"] if copy else ():
                    for field in {"text", "text_en"} & caption.keys():
                        caption[field] += " " + "".join(chance.choices(string.ascii_lowercase, k=4))
                file.write(json.dumps(union, ensure_ascii=False) + "\n")
    return target


def browse(name: str, report: Path) -> None:
    def load() -> None:
        page.goto(report.as_uri(), timeout=0)
        page.wait_for_selector("body[data-ready]", timeout=0)

    def metrics() -> dict[str, float]:
        return {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}

    show(f"{name}: size, MB", report.stat().st_size / 1e6)
    tries = []
    for _ in range(TRIES):
        with chromium() as page:
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            figures = {"opening, s": timed(load), "opening, CPU s": metrics()["ProcessTime"]}
            for query in QUERIES:
                before = metrics()["ThreadTime"]
                figures[f"search for {query}, s"] = page.evaluate(SEARCH, query)
                figures[f"search for {query}, CPU s"] = metrics()["ThreadTime"] - before
            figures["the script's memory, MB"] = metrics()["JSHeapUsedSize"] / 1e6
        tries.append(figures)
    for what in tries[0]:
        show(f"{name}: {what}", min(figures[what] for figures in tries))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data (docs/benchmarks.md)")
    parser.add_argument("--unions", type=Path, help="those of the six languages, if you have them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        unions, report = options.unions or Path(folder, "six.jsonl"), Path(folder, "report.html")
        if not options.unions:
            captions = [options.data / f"xm3600/{lang}.jsonl.gz" for lang in LANGUAGES]
            graphs = Path(folder, "graphs.jsonl")
            subprocess.run([CAPVAR, "parse-sg", "-q", *captions, "-o", graphs], check=True)
            subprocess.run([CAPVAR, "union", "-q", graphs, "-o", unions], check=True)
        for times in (1, 10):
            name, given = f"{3600 * times:,} images", repeated(unions, times, Path(folder, "in"))
            # The findings take the same room at any size, and most of the time to make.
            analyse = ["--analyse"] if times == 1 else []
            cost = measure(CAPVAR, "report", "-q", *analyse, given, "-o", report)
            show(f"{name}: making it, CPU s", cost.cpu_seconds)
            show(f"{name}: making it, MB", cost.megabytes)
            browse(name, report)


if __name__ == "__main__":
    main()
