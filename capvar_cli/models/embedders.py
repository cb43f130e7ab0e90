"""Sentence embeddings: int8 for the two default encoders, sentence-transformers for any other."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capvar_cli import defaults
from capvar_cli.engine.cache import ResultCache, content_key
from capvar_cli.errors import CapvarError
from capvar_cli.models import hub
from capvar_cli.models.devices import placement
from capvar_cli.records import log
from capvar_cli.records.files import atomic_folder
from capvar_cli.text.words import split_sentences

Vectors = NDArray[np.float32]

BATCH_SIZE = 2048
# Each default encoder's window in tokens, and the size of its download in MB.
INT8_ENCODERS = {defaults.ENGLISH_ENCODER: (256, 91), defaults.MULTILINGUAL_ENCODER: (128, 480)}


def unit(vectors: Vectors) -> Vectors:
    scaled: Vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled


def stored_vectors(cache: ResultCache | None, key: str, form: str = "<f4") -> Vectors | None:
    """Vectors of length 1, end to end, unless the entry is missing or damaged."""
    content = None if cache is None else cache.get_bytes(key)
    if not isinstance(content, bytes) or len(content) % np.dtype(form).itemsize:
        return None
    values = np.frombuffer(content, form)
    rows = np.square(values, dtype=float).sum()
    return values if rows > 0.5 and abs(rows - rows.round()) < 2e-3 else None


def full_name(model: str) -> str:
    """`LaBSE` is short for `sentence-transformers/LaBSE`, as it is in that library."""
    longer = f"sentence-transformers/{model}"
    if "/" in model or Path(model).exists():
        return model
    if longer in INT8_ENCODERS:
        return longer
    from sentence_transformers.util.misc import ORIGINAL_TRANSFORMER_MODELS

    return model if model.lower() in ORIGINAL_TRANSFORMER_MODELS else longer


def fetch_encoder(model: str) -> Path:
    """The folder with a default encoder in int8, which is made on first use."""
    folder = hub.converted_folder(model)
    if not folder.is_dir():
        log.say(f"fetching {model} ({INT8_ENCODERS[model][1]} MB) and converting it, once")
        from capvar_cli.models.int8 import convert

        with atomic_folder(folder) as partial:
            from transformers import AutoTokenizer

            convert(model, partial)
            tokenizer = hub.from_pretrained(AutoTokenizer, model).backend_tokenizer
            tokenizer.save(str(partial / "tokenizer.json"), pretty=False)
            digest = hashlib.sha256((partial / "model.bin").read_bytes()).hexdigest()
            (partial / "digest").write_text(digest[:8], encoding="ascii")
    return folder


def fitting_parts(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Runs of whole sentences that fit a model. A longer one is halved until its pieces do."""

    def halved(part: str) -> list[str]:
        if len(part) < 2 or fits(part):
            return [part]
        middle = len(part) // 2
        cut = part.rfind(" ", middle // 2, middle) + 1 or middle
        return halved(part[:cut].strip()) + halved(part[cut:])

    if fits(text):
        return [text]
    parts: list[str] = []
    for sentence in split_sentences(text) or [text]:
        for piece in halved(sentence):
            if parts and fits(f"{parts[-1]} {piece}"):
                parts[-1] += f" {piece}"
            else:
                parts.append(piece)
    return parts


class Embedder(ABC):
    """An encoder of texts. One that is longer than its window is read in parts, so none is cut."""

    name: str
    identity: str | None = None  # in the cache's keys; without one, nothing is cached

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> Vectors: ...

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One vector of length 1 for each text."""
        if not self.identity:
            return self.encode(texts)
        keys = {text: content_key("sentence", self.identity, self.name, text) for text in texts}
        stored = {text: stored_vectors(self._cache, key) for text, key in keys.items()}
        known = {text: vector for text, vector in stored.items() if vector is not None}
        log.count("embeddings from the cache", len(known))
        if new := [text for text in keys if text not in known]:
            known.update(zip(new, self.encode(new), strict=True))
            self._cache.put_bytes({keys[text]: known[text].astype("<f4").tobytes() for text in new})
        return np.array([known[text] for text in texts], np.float32)

    @cached_property
    def _cache(self) -> ResultCache:
        return ResultCache()


class Int8Embedder(Embedder):
    def __init__(self, model: str, device: str) -> None:
        from tokenizers import Tokenizer

        from capvar_cli.models.int8 import Int8Encoder

        folder = fetch_encoder(model)
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            digest = (folder / "digest").read_text(encoding="ascii")
        except Exception as error:  # tokenizers raises a bare Exception
            raise CapvarError(f"{folder} is damaged ({error}). Delete it and run again.") from error
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._encoder = Int8Encoder(folder, device)
        self._window = INT8_ENCODERS[model][0] - 2
        self.name = f"{hub.signed_name(model).rpartition('/')[2]}-int8@{digest}"

    def encode(self, texts: Sequence[str]) -> Vectors:
        distinct = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        rows, parts = [], []
        for text, row in distinct.items():
            first, *inner, last = self._tokenizer.encode(text).ids
            for start in range(0, len(inner) or 1, self._window):
                rows.append(row)
                parts.append([first, *inner[start : start + self._window], last])
        sums = {part: states.sum(0) for part, states in self._encoder.states(parts)}
        vectors = np.zeros((len(distinct), len(sums[0]) if sums else 0), np.float32)
        for part, row in enumerate(rows):
            vectors[row] += sums[part]
        return unit(vectors)[[distinct[text] for text in texts]]


class SentenceTransformerEmbedder(Embedder):
    def __init__(self, model: str, device: str) -> None:
        with hub.loading(model) as (name, revision):
            from sentence_transformers import SentenceTransformer

            device = placement(device).device
            self._model: Any = SentenceTransformer(name, revision=revision, device=device).float()
        self.name = hub.signed_name(model)

    def _fits(self, text: str) -> bool:
        window = self._model.max_seq_length or float("inf")
        return 4 * len(text) <= window or len(self._model.tokenizer.encode(text)) <= window

    def encode(self, texts: Sequence[str]) -> Vectors:
        parts = [fitting_parts(text, self._fits) for text in texts]
        vectors = iter(self._model.encode(list(chain(*parts)), normalize_embeddings=True))
        sums = [sum(next(vectors) * max(1, len(part)) for part in own) for own in parts]
        return unit(np.array(sums, np.float32))


def load_embedder(model: str, device: str = "auto", use_cache: bool = False) -> Embedder:
    model = full_name(model)
    kind = Int8Embedder if model in INT8_ENCODERS else SentenceTransformerEmbedder
    embedder = kind(model, device)
    embedder.identity = hub.model_identity(model) if use_cache else None
    return embedder


def embedder_device(model: str, device: str) -> str:
    return "cpu" if device == "auto" and full_name(model) in INT8_ENCODERS else device


def embed_all(embedder: Embedder, texts: Sequence[str]) -> Vectors:
    """In batches, with progress."""
    starts = log.progress(range(0, len(texts), BATCH_SIZE), "embedding", "batches")
    return np.concatenate([embedder.embed(texts[start : start + BATCH_SIZE]) for start in starts])
