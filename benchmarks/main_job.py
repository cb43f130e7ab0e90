"""parse-sg and the whole main job, against Flan-T5-base and a bare Python."""

import random
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path

from common import CAPVAR, data_folder, measure, read_records, show, timed, write_records

LANGUAGES = ("en", "de", "fr", "zh", "ja", "ko")
PEER_CAPTIONS, PEER_BATCH, PEER_TOKENS = 256, 32, 40


def peer_rate(texts: list[str], clock=time.perf_counter) -> float:
    """Captions a second, without the time that loading and a first batch take."""
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("google/flan-t5-base")
    model = AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-base", dtype=torch.float32)

    def parse(batch: list[str]) -> None:
        prompts = [f"Generate Scene Graph: {text}" for text in batch]
        inputs = tokenizer(prompts, padding=True, return_tensors="pt")
        model.generate(
            **inputs, num_beams=1, min_new_tokens=PEER_TOKENS, max_new_tokens=PEER_TOKENS
        )

    parse(texts[:2])
    starts = range(0, len(texts), PEER_BATCH)
    return len(texts) / timed(lambda: [parse(texts[at : at + PEER_BATCH]) for at in starts], clock)


def start_up(*command: object) -> float:
    return statistics.median(measure(*command).seconds for _ in range(15))


def main(data: Path, scratch: Path) -> None:
    files = [data / "xm3600" / f"{language}.jsonl.gz" for language in LANGUAGES]
    records = [record for path in files for record in read_records(path)]
    texts = sorted({record.get("text_en", record["text"]) for record in records})
    random.Random(0).shuffle(texts)

    def first(count: int) -> Path:
        return write_records(scratch / f"{count}.jsonl", [{"text": t} for t in texts[:count]])

    measure(CAPVAR, "resources", "--fetch", "encoder", "-q")
    bare = start_up(sys.executable, "-c", "pass")
    show("--help, in starts of a bare Python", start_up(CAPVAR, "--help") / bare)
    show("one caption, likewise", start_up(CAPVAR, "parse-sg", "-q", first(1)) / bare)

    small, large = (measure(CAPVAR, "parse-sg", "-q", first(count)) for count in (4000, 40_000))
    show("parse-sg on 4,000 captions, MB", small.megabytes)
    show("parse-sg on 40,000 captions, MB", large.megabytes)
    peer = peer_rate(texts[:PEER_CAPTIONS])
    show("Flan-T5-base, captions a second", peer)
    show("parse-sg with start-up, captions a second", 40_000 / large.seconds)
    show("parse-sg, in times the peer's rate", 40_000 / large.seconds / peer)

    stages = [["parse-sg", *map(str, files)], ["union"], ["coverage"], ["compare"]]
    pipeline = " | ".join(shlex.join([CAPVAR, *stage, "-q"]) for stage in stages)
    whole = measure("bash", "-o", "pipefail", "-c", pipeline)
    show(f"the main job on {len(records):,} captions, seconds", whole.seconds)
    show("its largest process, MB", whole.megabytes)
    show("the peer's parsing alone, in times that", len(texts) / peer / whole.seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(data_folder(__doc__), Path(folder))
