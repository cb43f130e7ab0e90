"""Where parse-sg's time goes, and how near it comes to this CPU's int8 matrix products."""

import os
import random
import tempfile
import time
import warnings
from pathlib import Path

# As the command does, and before numpy loads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import torch
from common import CAPVAR, data_folder, measure, read_records, show, timed, write_records
from tokenizers import Tokenizer

from capvar_cli.graphs.parse import SHIPPED_PARSER, ParseStage
from capvar_cli.graphs.parser.onepass import TOKENIZER, OnePassParser, PassageEncoder, read_manifest
from capvar_cli.graphs.parser.words import MAX_PASSAGE_WORDS, PieceEncoder, split_passages

CAPTIONS = 20_000
HIDDEN, ROWS = 384, 2048
NARROW = read_manifest(SHIPPED_PARSER)["narrow"]


def shapes(widths: list[int]) -> list[tuple[int, int]]:
    """Each layer's products: query, key and value; attention's output; the feed-forward pair."""
    return [
        shape
        for inner in widths
        for shape in ((HIDDEN, 3 * HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, inner), (inner, HIDDEN))
    ]


SHAPES, WHOLE = shapes(NARROW["widths"]), shapes([4 * HIDDEN] * len(NARROW["widths"]))


def operations_of(products: list[tuple[int, int]]) -> int:
    return 2 * sum(inputs * outputs for inputs, outputs in products)


def int8_rate(engine: str) -> float:
    """Operations a second on all cores, with packed weights of the encoder's shapes."""
    warnings.filterwarnings("ignore", "torch.quantize_per_tensor")
    torch.backends.quantized.engine = engine
    products = []
    for inputs, outputs in SHAPES:
        weights = torch.quantize_per_tensor(torch.randn(outputs, inputs), 0.05, 0, torch.qint8)
        rows = torch.quantize_per_tensor(torch.randn(ROWS, inputs), 0.05, 64, torch.quint8)
        products.append((rows, torch.ops.quantized.linear_prepack(weights)))

    def layers() -> None:
        for rows, packed in products * 5:
            torch.ops.quantized.linear(rows, packed, 1.0, 0)

    return 5 * ROWS * operations_of(SHAPES) / min(timed(layers) for _ in range(10))


def thread_seconds(work) -> float:
    """Of this thread alone. The encoder works on others."""
    started = time.thread_time()
    work()
    return time.thread_time() - started


def main(data: Path, scratch: Path) -> None:
    # First, since CTranslate2 takes torch down to one thread.
    engines = {"fbgemm", "onednn"} & set(torch.backends.quantized.supported_engines)
    peak = max(map(int8_rate, engines or ["qnnpack"]))
    records = [r for path in sorted((data / "xm3600").glob("*.gz")) for r in read_records(path)]
    distinct = sorted({record.get("text_en", record["text"]) for record in records})
    texts = random.Random(0).sample(distinct, CAPTIONS)
    file = write_records(scratch / "texts.jsonl", [{"text": text} for text in texts])
    size = ParseStage().batch_size
    batches = [texts[at : at + size] for at in range(0, CAPTIONS, size)]

    pieces = PieceEncoder(Tokenizer.from_file(str(SHIPPED_PARSER / TOKENIZER)))
    ids: list[list[list[int]]] = []

    def tokenise() -> None:
        for batch in batches:
            passages = (
                words for text in batch for words in split_passages(text, MAX_PASSAGE_WORDS)
            )
            ids.append([pieces.encode(words)[0] for words in passages])

    tokenising = thread_seconds(tokenise)
    encoder, parser = (
        PassageEncoder(SHIPPED_PARSER, NARROW["pieces"]),
        OnePassParser(SHIPPED_PARSER),
    )
    encoding = timed(lambda: [sum(1 for _ in encoder.states(batch)) for batch in ids])
    decoding = thread_seconds(lambda: [parser.parse(batch) for batch in batches]) - tokenising
    whole = measure(CAPVAR, "parse-sg", "-q", file).seconds

    show("the whole command, seconds", whole)
    show("the encoder alone, on all cores", encoding)
    show("splitting and tokenising, on one core", tokenising)
    show("the heads and decoding, on one core", decoding)
    lengths = [len(passage) for batch in ids for passage in batch]
    operations = sum(n * operations_of(WHOLE if n > NARROW["pieces"] else SHAPES) for n in lengths)
    show("int8 products alone, billions of operations a second", peak / 1e9)
    show("the encoder, in percent of that", 100 * operations / encoding / peak)
    show("the whole command, in percent of that", 100 * operations / whole / peak)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(data_folder(__doc__), Path(folder))
