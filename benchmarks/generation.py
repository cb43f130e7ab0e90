"""`translate` against transformers on Multi30k, and many workers against one."""

import gzip
import json
import sys
import tempfile
import time
from pathlib import Path

import sacrebleu
from common import CAPVAR, data_folder, measure, show, timed, write_records

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from server import scripted

MODEL, PEER_TEXTS, PEER_BATCH = "google/flan-t5-base", 320, 32


def lines_of(data: Path, language: str) -> list[str]:
    path = data / "multi30k" / "task1" / "raw" / f"val.{language}.gz"
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def peer(texts: list[str]) -> tuple[list[str], float]:
    """Greedy, in float32 and batches of 32. The time leaves loading out."""
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model, results = AutoModelForSeq2SeqLM.from_pretrained(MODEL, dtype=torch.float32), []

    def translate() -> None:
        for at in range(0, len(texts), PEER_BATCH):
            prompts = [
                f"translate German to English: {text}" for text in texts[at : at + PEER_BATCH]
            ]
            inputs = tokenizer(prompts, padding=True, return_tensors="pt")
            outputs = model.generate(**inputs, max_new_tokens=2 * inputs.input_ids.shape[1])
            results.extend(tokenizer.batch_decode(outputs, skip_special_tokens=True))

    return results, timed(translate)


def chrf(texts: list[str], references: list[str]) -> float:
    return sacrebleu.corpus_chrf(texts, [references[: len(texts)]]).score


def local(data: Path, scratch: Path) -> None:
    german, english, out = lines_of(data, "de"), lines_of(data, "en"), scratch / "out.jsonl"
    command = [CAPVAR, "translate", "-q", "--no-cache", "--model", MODEL, "-o", out]
    records = [{"lang": "de", "text": text} for text in german]
    measure(*command, write_records(scratch / "one.jsonl", records[:1]))  # converts the model
    rate = len(german) / measure(*command, write_records(scratch / "de.jsonl", records)).seconds
    ours = [json.loads(line)["text_en"] for line in out.read_bytes().splitlines()]
    theirs, seconds = peer(german[:PEER_TEXTS])
    show("transformers, texts a second", PEER_TEXTS / seconds)
    show("translate with start-up, texts a second", rate)
    show("translate, in times the peer's rate", rate * seconds / PEER_TEXTS)
    show(f"chrF of all {len(ours):,}", chrf(ours, english))
    show(f"chrF of the first {PEER_TEXTS}", chrf(ours[:PEER_TEXTS], english))
    show("the peer's on those", chrf(theirs, english))


def endpoint(data: Path, scratch: Path) -> None:
    texts, rates = list(dict.fromkeys(lines_of(data, "de"))), {}
    with scripted(lambda _: time.sleep(0.2) or "A man sits on a bench in the park.") as server:
        for workers, count in ((1, 100), (16, 1000)):
            records = [{"lang": "de", "text": text} for text in texts[:count]]
            options = [
                *server.options,
                "--workers",
                workers,
                write_records(scratch / "in", records),
            ]
            rates[workers] = (
                count / measure(CAPVAR, "translate", "-q", "--no-cache", *options).seconds
            )
    show("16 workers against a 200 ms endpoint, in times one's rate", rates[16] / rates[1])


if __name__ == "__main__":
    folder = data_folder(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        endpoint(folder, Path(temporary))
        local(folder, Path(temporary))
