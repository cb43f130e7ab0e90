"""BERT-style encoders in CTranslate2 int8, with results that do not depend on the batch."""

import hashlib
import os
import platform
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from numpy.typing import NDArray

from capvar_cli.engine.machine import cpu_count
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.models.devices import load_cublas
from capvar_cli.models.hub import loading

TOKENS_PER_CALL = 256


def _with_language_tokens(tokenizer: Any) -> Any:
    """M2M100's tokeniser leaves them out of its vocabulary, and the converter needs them there."""
    vocabulary = {**tokenizer.get_vocab(), **getattr(tokenizer, "lang_token_to_id", {})}
    tokenizer.get_vocab = lambda: vocabulary
    return tokenizer


def _with_tied_output(model: Any) -> Any:
    """Opus-MT's tc-big files hold a stray output layer, which transformers 5 takes for the real."""
    if model.config.model_type == "marian" and model.config.tie_word_embeddings:
        model.lm_head.weight = model.model.decoder.embed_tokens.weight
    return model


def convert(model: str, target: Path, quantization: str = "int8") -> None:
    """Write a transformers model into the folder `target`, in CTranslate2's form."""
    with loading(model) as (name, revision):
        converter = ctranslate2.converters.TransformersConverter(name, revision=revision)
        load_model, load_tokenizer = converter.load_model, converter.load_tokenizer
        converter.load_model = lambda *a, **k: _with_tied_output(load_model(*a, **k))
        converter.load_tokenizer = lambda *a, **k: _with_language_tokens(load_tokenizer(*a, **k))
        converter.convert(str(target), quantization=quantization, force=True)


def ctranslate2_device(device: str) -> str:
    if device != "cuda":  # `auto` too: these models are fast on a CPU, which needs no libraries
        return "cpu"
    if not ctranslate2.get_cuda_device_count():
        raise UsageError("--device cuda: this machine has no such device. Use --device cpu.")
    load_cublas()
    return device


def instruction_set() -> str:
    """The int8 instructions that this CPU has, or that oneDNN is held to."""
    features = getattr(np._core._multiarray_umath, "__cpu_features__", {})  # type: ignore[attr-defined]
    names = {"AVX512VNNI": "vnni", "AVX512BW": "avx512", "AVX2": "avx2"}
    present = (name for feature, name in names.items() if features.get(feature))
    return (os.environ.get("ONEDNN_MAX_CPU_ISA") or next(present, platform.machine())).lower()


class Int8Encoder:
    def __init__(self, folder: Path, device: str = "auto", model: bytes | None = None) -> None:
        """`model` takes the place of the folder's model.bin."""
        files = None
        if model:
            files = {path.name: path.read_bytes() for path in folder.glob("*.json")}
            files["model.bin"] = model
        self._device = ctranslate2_device(device)
        self._pool = ThreadPoolExecutor(cpu_count())
        try:
            self._encoder = ctranslate2.Encoder(
                str(folder),
                device=self._device,
                compute_type="int8_float32",
                # A call for each core is faster than all cores on one call.
                inter_threads=cpu_count(),
                intra_threads=1,
                files=files,
            )
        except RuntimeError as error:
            raise CapvarError(
                f"cannot load the encoder in {folder}: {error}. Delete it and make it again."
            ) from error

    def states(self, texts: Sequence[list[int]]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Each text's index and its hidden states, one row a token, in no fixed order.

        Only texts of equal length share a call. CTranslate2 scales int8 row by row, so without
        padding a text gets the same numbers whatever its neighbours are.
        """
        by_length = defaultdict(list)
        for index, ids in enumerate(texts):
            by_length[len(ids)].append(index)
        running: deque[tuple[list[int], Future[NDArray[np.float32]]]] = deque()
        for length, indices in sorted(by_length.items(), reverse=True):
            step = max(1, TOKENS_PER_CALL // length)
            for start in range(0, len(indices), step):
                chunk = indices[start : start + step]
                running.append((chunk, self._pool.submit(self._run, [texts[i] for i in chunk])))
                if len(running) > 3 * cpu_count():
                    chunk, future = running.popleft()
                    yield from zip(chunk, future.result(), strict=True)
        for chunk, future in running:
            yield from zip(chunk, future.result(), strict=True)

    def arithmetic(self, probe: list[int]) -> str:
        """The kind of processor, and a digest that is equal where a text gets equal numbers."""
        digest = hashlib.sha256(self._run([probe]).tobytes()).hexdigest()[:4]
        return f"{instruction_set() if self._device == 'cpu' else self._device}@{digest}"

    def _run(self, texts: list[list[int]]) -> NDArray[np.float32]:
        output = self._encoder.forward_batch(texts).last_hidden_state
        if self._device != "cpu":
            output = output.to_device(ctranslate2.Device.cpu)
        return np.array(output)
