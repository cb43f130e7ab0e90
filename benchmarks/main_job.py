"""The main job on Crossmodal-3600, and its parser against one of the size that Ye et al. used."""

import random
import tempfile
from pathlib import Path

from common import (
    CAPVAR,
    arguments,
    crossmodal,
    measure,
    measure_pipeline,
    show,
    timed,
    write_records,
)

PEER, PEER_BATCH, PEER_TOKENS = "google/flan-t5-base", 32, 40


def peer_rate(texts: list[str]) -> float:
    """Captions a second, without the time that loading and a first batch take.

    The peer has the shape of FACTUAL's parser but not its weights, so its length is fixed.
    """
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(PEER)
    model = AutoModelForSeq2SeqLM.from_pretrained(PEER, dtype=torch.float32)

    def parse(batch: list[str]) -> None:
        prompts = [f"Generate Scene Graph: {text}" for text in batch]
        inputs = tokenizer(prompts, padding=True, return_tensors="pt")
        model.generate(
            **inputs, num_beams=1, min_new_tokens=PEER_TOKENS, max_new_tokens=PEER_TOKENS
        )

    parse(texts[:2])
    starts = range(0, len(texts), PEER_BATCH)
    return len(texts) / timed(lambda: [parse(texts[at : at + PEER_BATCH]) for at in starts])


def main(scratch: Path) -> None:
    given = arguments(__doc__, images=3600, captions=10_000, peer=64)
    records = crossmodal(given.data, given.images)
    measure(CAPVAR, "resources", "--fetch", "encoder", "-q")
    file = write_records(scratch / "captions.jsonl", records)
    whole = measure_pipeline(["parse-sg", file], ["union"], ["coverage"], ["compare"])
    show(f"the main job on {len(records):,} captions, seconds", whole.seconds)
    show("  its largest process, MB", whole.megabytes)

    distinct = {record.get("text_en", record["text"]): record for record in records}
    texts = random.Random(0).sample(sorted(distinct), given.captions)
    write_records(file, [distinct[text] for text in texts])
    ours = len(texts) / measure(CAPVAR, "parse-sg", "-q", file).seconds
    peer = peer_rate(texts[: given.peer])
    show("parse-sg with start-up, captions a second", ours)
    show("Flan-T5-base, captions a second", peer)
    show("parse-sg, in times the peer's rate", ours / peer)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
