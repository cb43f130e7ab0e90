"""Whether one sentence follows from another, by a DeBERTa-v3 model (He et al. 2021).

It is run here and not by transformers, which works out all 512 relative positions for each pair
of sentences. Taking only those that occur is much faster, and gives the same numbers.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from capvar_cli import defaults
from capvar_cli.engine.machine import cpu_count
from capvar_cli.models import hub
from capvar_cli.models.devices import placement, torch_threads

TOKENS_PER_CALL = 512
DIGITS = 3


def fetch_entailer() -> Path:
    """The folder with the model's files."""
    model, revision = hub.source_of(defaults.ENTAILMENT_MODEL)
    hub.announce_download(model)
    try:
        for name in ("config.json", "tokenizer.json", "model.safetensors"):
            file = hf_hub_download(model, name, revision=revision)
    except Exception as error:  # each library on the way has errors of its own
        raise hub.diagnose(model, error) from error
    return Path(file).parent


class Entailer:
    def __init__(self, device: str) -> None:
        folder, self._device = fetch_entailer(), placement(device).device
        try:
            self._config: Any = orjson.loads((folder / "config.json").read_bytes())
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            weights = load_file(folder / "model.safetensors", self._device)
        except Exception as error:
            raise hub.diagnose(defaults.ENTAILMENT_MODEL, error) from error
        self._weights = {name.removeprefix("deberta."): value for name, value in weights.items()}
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._config["max_position_embeddings"])
        self._tokenizer.encode_special_tokens = True  # a user's `[SEP]` is text
        positions = self._norm("encoder", self._weights["encoder.rel_embeddings.weight"])
        layers = (f"encoder.layer.{n}" for n in range(self._config["num_hidden_layers"]))
        # Each layer's queries and keys of the relative positions.
        self._positions = {
            layer: [self._heads(layer, part, positions) for part in ("query", "key")]
            for layer in layers
        }

    def _linear(self, name: str, states: Tensor) -> Tensor:
        weight, bias = (self._weights[f"{name}.{part}"] for part in ("weight", "bias"))
        return functional.linear(states, weight, bias)

    def _norm(self, name: str, states: Tensor) -> Tensor:
        weight, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        epsilon = self._config["layer_norm_eps"]
        return functional.layer_norm(states, weight.shape, weight, bias, epsilon)

    def _heads(self, layer: str, part: str, states: Tensor) -> Tensor:
        projected = self._linear(f"{layer}.attention.self.{part}_proj", states)
        split = torch.unflatten(projected, -1, (self._config["num_attention_heads"], -1))
        return split.transpose(-2, -3)

    def _buckets(self, length: int) -> Tensor:
        """The row of each distance from 1 - length to length - 1. Far ones share rows."""
        span, farthest = self._config["position_buckets"], self._config["max_position_embeddings"]
        distances, near = torch.arange(1 - length, length, device=self._device), span // 2
        far = (distances.abs() / near).log() / math.log((farthest - 1) / near) * (near - 1)
        buckets = distances.where(distances.abs() <= near, (far.ceil() + near) * distances.sign())
        return torch.clamp(buckets.long() + span, 0, 2 * span - 1)

    def _logits(self, ids: Tensor) -> Tensor:
        length = ids.shape[1]
        rows, places = self._buckets(length), torch.arange(length, device=self._device)
        gaps = places[:, None] - places + length - 1
        states = self._norm("embeddings", self._weights["embeddings.word_embeddings.weight"][ids])
        for layer, (place_queries, place_keys) in self._positions.items():
            query, key, value = (self._heads(layer, p, states) for p in ("query", "key", "value"))
            index = gaps.expand(*query.shape[:2], -1, -1)
            scores = query @ key.mT + (query @ place_keys[:, rows].mT).gather(-1, index)
            scores += (key @ place_queries[:, rows].mT).gather(-1, index.mT).mT
            mixed = (scores / math.sqrt(3 * query.shape[-1])).softmax(-1) @ value
            mixed = mixed.transpose(1, 2).flatten(2)
            mixed = self._linear(f"{layer}.attention.output.dense", mixed)
            states = self._norm(f"{layer}.attention.output", states + mixed)
            inner = functional.gelu(self._linear(f"{layer}.intermediate.dense", states))
            inner = self._linear(f"{layer}.output.dense", inner)
            states = self._norm(f"{layer}.output", states + inner)
        pooled = functional.gelu(self._linear("pooler.dense", states[:, 0]))
        return self._linear("classifier", pooled)

    def entails(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """For each pair, the probability that the second sentence follows from the first."""
        by_length: defaultdict[int, dict[tuple[str, str], list[int]]] = defaultdict(dict)
        for pair in pairs:
            ids = self._tokenizer.encode(*pair).ids
            by_length[len(ids)][pair] = ids
        batches: list[Tensor] = []
        for length, encoded in by_length.items():  # so that none is padded
            same = torch.tensor([*encoded.values()], device=self._device)
            batches += torch.split(same, TOKENS_PER_CALL // length or 1)
        label = self._config["label2id"]["entailment"]
        # A call for each core is faster than all cores on one call.
        pool = ThreadPoolExecutor(cpu_count(), "entailment", torch.set_num_threads, (1,))
        with torch_threads(1), pool:
            logits = list(chain.from_iterable(pool.map(self._logits, batches)))
        found = dict(zip(chain.from_iterable(by_length.values()), logits, strict=True))
        return [round(float(found[pair].softmax(0)[label]), DIGITS) for pair in pairs]
