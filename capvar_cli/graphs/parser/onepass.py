"""Parsing with a trained parser's folder, in int8. Nothing here imports torch.

Format 1 reads one sentence at a time. Format 2 reads passages, and has more heads for that.
A folder can also have narrow layers, which take the place of the encoder's for short passages.
"""

import io
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray
from safetensors.numpy import load_file
from threadpoolctl import ThreadpoolController
from tokenizers import Tokenizer

from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.graphs.graph import Graph, bare_name
from capvar_cli.graphs.parser.decoder import Array, Decoder, Labels
from capvar_cli.graphs.parser.reading import (
    Reading,
    hedged_objects,
    in_reading_order,
    join_readings,
    thing_names,
    with_parallels,
    without_photographing,
)
from capvar_cli.graphs.parser.words import MAX_PASSAGE_WORDS, PieceEncoder, split_passages
from capvar_cli.models.int8 import Int8Encoder
from capvar_cli.records.record import Record
from capvar_cli.text.quotes import QUOTE, split_quotes

FORMAT_VERSION = 2
MANIFEST, HEADS, TOKENIZER = "parser.json", "heads.safetensors", "tokenizer.json"
NARROW, NARROW_VERSION = "narrow.safetensors", 1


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


VERSION = 6
TYPES = tuple(map(np.dtype, ("float32", "int8", "int16", "int32", "float16")))


class Variable(NamedTuple):
    name: str
    values: NDArray[Any]
    start: int  # of its shape, which follows the name
    end: int


def variables(model: bytes) -> Iterator[Variable]:
    file = io.BytesIO(model)

    def number(code: str) -> int:
        return int(struct.unpack(code, file.read(struct.calcsize(code)))[0])

    def string() -> str:
        return file.read(number("H"))[:-1].decode()

    if (version := number("I")) != VERSION:
        raise ValueError(f"model.bin has CTranslate2's format {version}, and not {VERSION}")
    string(), number("I")  # the kind of model, and its revision
    for _ in range(number("I")):
        name, start = string(), file.tell()
        shape, dtype = [number("I") for _ in range(number("B"))], TYPES[number("B")]
        values = np.frombuffer(file.read(number("I")), dtype).reshape(shape)
        yield Variable(name, values, start, file.tell())


def with_variables(model: bytes, others: Mapping[str, NDArray[Any]]) -> bytes:
    """The model with other values, of any shape, for some of its variables."""
    parts: list[bytes] = []
    done = 0
    for name, _, start, end in variables(model):
        if (values := others.get(name)) is not None:
            about = values.ndim, *values.shape, TYPES.index(values.dtype), values.nbytes
            parts += model[done:start], struct.pack(f"=B{values.ndim}IBI", *about), values.tobytes()
            done = end
    return b"".join([*parts, model[done:]])


class PassageEncoder:
    def __init__(self, folder: Path, short_pieces: int, device: str = "auto") -> None:
        """`short_pieces` is the most that the narrow layers read, or 0 if the folder has none."""
        self._short_pieces = short_pieces
        self._whole = self._narrow = Int8Encoder(folder, device)
        self.arithmetic = self._whole.arithmetic
        if short_pieces:
            with opening(folder):
                model = (folder / "model.bin").read_bytes()
                model = with_variables(model, load_file(folder / NARROW))
            self._narrow = Int8Encoder(folder, device, model)

    def states(self, passages: Sequence[list[int]]) -> Iterator[tuple[int, Array]]:
        """Each passage's index and its hidden states, the longest first."""
        long = [at for at, ids in enumerate(passages) if len(ids) > self._short_pieces]
        short = [at for at, ids in enumerate(passages) if len(ids) <= self._short_pieces]
        for encoder, indices in ((self._whole, long), (self._narrow, short)):
            for number, states in encoder.states([passages[at] for at in indices]):
                yield indices[number], states


# So much is decoded at once: about 40 short captions.
CHUNK_SIZE = 20_000
# A passage of so many word pieces fills the heads' products by itself, and goes alone.
LONG_PASSAGE = 80
_PROBE = "two red hens sit on a wooden box next to the old boat , and a dog watches".split()

Passage = tuple[str, ...]


def _chunks(states: Iterable[tuple[int, Array]]) -> Iterator[list[tuple[int, Array]]]:
    """A passage's pairs grow with the square of its length."""
    chunk, size = [], 0
    for passage in states:
        if len(passage[1]) >= LONG_PASSAGE:
            yield [passage]
            continue
        chunk.append(passage)
        if (size := size + len(passage[1]) * (len(passage[1]) + 16)) >= CHUNK_SIZE:
            yield chunk
            chunk, size = [], 0
    yield from [chunk] if chunk else []


class OnePassParser:
    def __init__(self, folder: Path, device: str = "auto") -> None:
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
            labels = Labels(**manifest["labels"])
            self._of_short = Decoder(weights, labels)
            self._of_long = Decoder(weights, labels, alone=True)
            self._pieces = PieceEncoder(Tokenizer.from_file(str(folder / TOKENIZER)))
            self.name = f"one-pass@{manifest['digest']}"
        self._passage_words = passage_words(manifest["format"])
        self._encoder = PassageEncoder(folder, manifest.get("narrow", {}).get("pieces", 0), device)

    @property
    def arithmetic(self) -> str:
        """Int8 rounds otherwise on another kind of CPU, and a few graphs change with it."""
        return self._encoder.arithmetic(self._pieces.encode(_PROBE)[0])

    def parse(self, sentences: Sequence[str]) -> list[Graph]:
        """A graph for each text, which can also have several sentences."""
        return [result["graph"] for result in self.results(sentences)]

    def results(self, texts: Sequence[str]) -> list[Record]:
        """`graph`, `quoted` and `hedged` for each text."""
        split = list(map(split_quotes, texts))
        if self._passage_words:
            readings = self._read([rest for rest, _ in split])
        else:  # format 1 gives the same graphs in every release
            readings = self._read([text.replace(QUOTE, " ") for text in texts])
        results = {at: self._result(reading, split[at][1]) for at, reading in readings}
        return [results[at] for at in range(len(texts))]

    def _result(self, reading: Reading, quoted: list[str]) -> Record:
        names: Sequence[str | None] = [mention.name for mention in reading.mentions]
        if self._passage_words:
            reading.relations = without_photographing(reading)
            names = thing_names(reading)
            if any(name and name != bare_name(name) for name in names):
                reading.relations = in_reading_order(reading, names)
                reading.relations = with_parallels(reading, names)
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

    def _decoded(self, passages: Sequence[Passage]) -> Iterator[tuple[Passage, Reading]]:
        # The encoder reads quoted words. The decoder sees their mark, and makes no name of them.
        encoded = [
            self._pieces.encode([word.removeprefix(QUOTE) for word in words]) for words in passages
        ]
        for chunk in _chunks(self._encoder.states([ids for ids, _ in encoded])):
            words = [passages[n] for n, _ in chunk]
            states = np.concatenate([of_pieces[encoded[n][1]] for n, of_pieces in chunk])
            decoder = self._of_long if len(chunk[0][1]) >= LONG_PASSAGE else self._of_short
            with self._on_one_thread():
                readings = decoder.read(list(map(list, words)), states)
            yield from zip(words, readings, strict=True)
