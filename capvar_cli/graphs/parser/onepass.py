"""Parsing with a trained parser's folder, in int8. Nothing here imports torch.

Format 1 reads one sentence at a time. Format 2 reads passages, and has more heads for that.
A folder can also have a second encoder with narrow layers, which reads short passages faster.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from safetensors.numpy import load_file
from threadpoolctl import ThreadpoolController
from tokenizers import Tokenizer

from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.graphs.graph import bare_name
from capvar_cli.graphs.parser import reading as rules
from capvar_cli.graphs.parser.decoder import Array, Decoder, Labels
from capvar_cli.graphs.parser.reading import Reading, hedged_objects, join_readings, thing_names
from capvar_cli.graphs.parser.spans import mended_attributes, with_whole_names
from capvar_cli.graphs.parser.words import MAX_PASSAGE_WORDS, PieceEncoder, split_passages
from capvar_cli.models.int8 import Int8Encoder
from capvar_cli.records.record import Record
from capvar_cli.text.numbers import with_whole_numbers
from capvar_cli.text.quotes import QUOTE, split_quotes

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FORMAT_VERSION = 2
MANIFEST, HEADS, TOKENIZER = "parser.json", "heads.safetensors", "tokenizer.json"
NARROW, NARROW_VERSION = "narrow.bin.zst", 2
# So much is decoded at once: about 40 short captions.
CHUNK_SIZE = 20_000
_PROBE = "two red hens sit on a wooden box next to the old boat , and a dog watches".split()

Passage = tuple[str, ...]


def passage_words(version: int) -> int:
    return MAX_PASSAGE_WORDS if version > 1 else 0


@contextmanager
def opening(folder: Path) -> Iterator[None]:
    try:
        yield
    except CapvarError:
        raise
    except Exception as error:  # tokenizers raises a bare Exception
        raise CapvarError(
            f"the parser in {folder} is damaged ({error}). Copy it or train it again."
        ) from error


def read_manifest(folder: Path) -> dict[str, Any]:
    with opening(folder):
        manifest: dict[str, Any] = orjson.loads((folder / MANIFEST).read_bytes())
        narrow = manifest.get("narrow", {"format": 0})
        if manifest["format"] > FORMAT_VERSION or narrow["format"] > NARROW_VERSION:
            raise CapvarError(f"{folder} was made by a newer capvar. Upgrade capvar to use it.")
    return manifest


def _narrow_model(folder: Path) -> bytes:
    """Most of its weights are the whole encoder's, so it is stored as a patch on that one."""
    with opening(folder):
        whole = zstd.ZstdDict((folder / "model.bin").read_bytes(), is_raw=True)
        return zstd.decompress((folder / NARROW).read_bytes(), whole.as_prefix)


def _chunks(states: Iterable[tuple[int, Array]]) -> Iterator[list[tuple[int, Array]]]:
    """A passage's pairs grow with the square of its length."""
    chunk, size = [], 0
    for passage in states:
        chunk.append(passage)
        if (size := size + len(passage[1]) * (len(passage[1]) + 16)) >= CHUNK_SIZE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


class OnePassParser:
    def __init__(self, folder: Path, device: str) -> None:
        manifest = read_manifest(folder)
        if manifest.get("as_teacher"):
            raise UsageError(
                f"{folder} was trained with --as-teacher, so it has no int8 form. Train a parser "
                "from it with `capvar train-parser --teacher`."
            )
        # More threads would divide a product otherwise, and round it otherwise.
        self._on_one_thread = partial(ThreadpoolController().limit, limits=1, user_api="blas")
        with opening(folder), self._on_one_thread():
            weights = {k: v.astype(np.float32) for k, v in load_file(folder / HEADS).items()}
            self._decoder = Decoder(weights, Labels(**manifest["labels"]))
            self._pieces = PieceEncoder(Tokenizer.from_file(str(folder / TOKENIZER)))
            self.name = f"one-pass@{manifest['digest']}"
        self._passage_words, self._short_pieces = passage_words(manifest["format"]), 0
        self._whole = self._narrow = Int8Encoder(folder, device)
        if (narrow := manifest.get("narrow")) and narrow["format"] == NARROW_VERSION:
            self._narrow = Int8Encoder(folder, device, _narrow_model(folder))
            self._short_pieces = narrow["pieces"]
        elif narrow:  # those of format 1 are not used, so the graphs are not those in the cache
            self.name += "-whole"

    def arithmetic(self) -> str:
        """The kind of CPU. Int8 rounds otherwise on another, and a few graphs change with it."""
        return self._whole.arithmetic(self._pieces.encode(_PROBE)[0])

    def results(self, texts: Sequence[str]) -> list[Record]:
        """`graph`, `quoted` and `hedged` for each text."""
        split = list(map(split_quotes, texts))
        if self._passage_words:
            readings = self._read([with_whole_numbers(rest) for rest, _ in split])
        else:  # format 1 gives the same graphs in every release
            readings = self._read([text.replace(QUOTE, " ") for text in texts])
        results = {at: self._result(reading, *split[at]) for at, reading in readings}
        return [results[at] for at in range(len(texts))]

    def _result(self, reading: Reading, text: str, quoted: list[str]) -> Record:
        names: Sequence[str | None] = [mention.name for mention in reading.mentions]
        if self._passage_words:
            reading = with_whole_names(reading, text)
            reading.attributes = mended_attributes(reading)
            reading.relations = rules.without_photographing(reading)
            names = thing_names(reading)
            if any(name and name != bare_name(name) for name in names):
                reading.relations = rules.in_reading_order(reading, names)
                reading.relations = rules.with_parallels(reading, names)
        graph, hedged = reading.graph(names), hedged_objects(reading, names)
        return {"graph": graph, "quoted": quoted, "hedged": hedged}

    def _read(self, texts: Sequence[str]) -> Iterator[tuple[int, Reading]]:
        """Each text as soon as it is whole, so that its rules run while the encoder goes on."""
        split = [list(map(tuple, split_passages(text, self._passage_words))) for text in texts]
        unread, users = list(map(len, split)), defaultdict(list)
        for at, of_text in enumerate(split):
            for words in of_text:
                users[words].append(at)
        yield from ((at, Reading([])) for at, count in enumerate(unread) if not count)
        read: dict[Passage, Reading] = {}
        for passage, reading in self._decoded(list(users)):
            read[passage] = reading
            for at in users[passage]:
                unread[at] -= 1
                if not unread[at]:
                    yield at, join_readings(read[words] for words in split[at])

    def _states(self, passages: list[list[int]]) -> Iterator[tuple[int, Array]]:
        """Each passage's index and its hidden states, the longest first."""
        long = [at for at, ids in enumerate(passages) if len(ids) > self._short_pieces]
        short = [at for at, ids in enumerate(passages) if len(ids) <= self._short_pieces]
        for encoder, indices in ((self._whole, long), (self._narrow, short)):
            for number, states in encoder.states([passages[at] for at in indices]):
                yield indices[number], states

    def _decoded(self, passages: Sequence[Passage]) -> Iterator[tuple[Passage, Reading]]:
        # The encoder reads quoted words. The decoder sees their QUOTE, and makes no name of them.
        encoded = [self._pieces.encode([w.removeprefix(QUOTE) for w in own]) for own in passages]
        for chunk in _chunks(self._states([ids for ids, _ in encoded])):
            words = [passages[n] for n, _ in chunk]
            states = np.concatenate([of_pieces[encoded[n][1]] for n, of_pieces in chunk])
            with self._on_one_thread():
                readings = self._decoder.read(list(map(list, words)), states)
            yield from zip(words, readings, strict=True)
