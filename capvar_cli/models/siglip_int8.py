"""SigLIP's two towers with their linear layers in 8 bits, for x86 CPUs.

A model is converted once, and from then on starts without transformers.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from capvar_cli.errors import CapvarError
from capvar_cli.models.embedders import Vectors
from capvar_cli.models.hub import loading
from capvar_cli.models.names import converted_folder
from capvar_cli.models.siglip_float import load_network, load_processor, load_tokenizer, regions
from capvar_cli.records import log
from capvar_cli.records.files import atomic_folder

WEIGHTS, SETTINGS, TOKENIZER = "towers.safetensors", "towers.json", "tokenizer.json"
BLOCK = 32
# Without VNNI, sums of two products saturate at 16 bits, so inputs get 7.
LEVELS = 63

Weights = dict[str, Tensor]


@cache
def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1], [1, -1]]) / math.sqrt(2), _hadamard(size // 2))


def _rotated(rows: Tensor) -> Tensor:
    block = math.gcd(rows.shape[1], BLOCK)
    return (rows.reshape(-1, block) @ _hadamard(block)).view(rows.shape)


def _rounded(name: str, rows: Tensor) -> Weights:
    scales = torch.maximum(rows.amax(1), -rows.amin(1)).clamp_min(1e-12) / 127
    parts = zip(rows.split(4096), scales.split(4096), strict=True)
    levels = [(part / scale[:, None]).round_().to(torch.int8) for part, scale in parts]
    return {f"{name}.weight": torch.cat(levels), f"{name}.scales": scales}


def _convert(network: Any, processor: Any, tokenizer: Any, folder: Path) -> None:
    weights: Weights = dict(network.state_dict())
    for attention in [key.removesuffix("q_proj.bias") for key in weights if "q_proj.bias" in key]:
        for part in ("weight", "bias"):
            projections = [weights.pop(f"{attention}{letter}_proj.{part}") for letter in "qkv"]
            weights[f"{attention}qkv.{part}"] = torch.cat(projections)
    for key, values in list(weights.items()):
        if values.ndim == 2 and (".encoder." in key or "token_embedding" in key):
            rows = _rotated(values) if ".encoder." in key else values
            weights |= _rounded(key.removesuffix(".weight"), rows)
    save_file({key: values.contiguous() for key, values in weights.items()}, folder / WEIGHTS)
    configs = {"vision": network.config.vision_config, "text": network.config.text_config}
    settings = {
        f"{name}_model": {"heads": config.num_attention_heads, "epsilon": config.layer_norm_eps}
        for name, config in configs.items()
    } | {
        "size": (processor.size["width"], processor.size["height"]),
        "resample": int(processor.resample),
        "mean": processor.image_mean,
        "deviation": processor.image_std,
        "padding": tokenizer.pad_token_id,
    }
    (folder / SETTINGS).write_bytes(orjson.dumps(settings))
    if hasattr(tokenizer, "backend_tokenizer"):
        tokenizer.backend_tokenizer.save(str(folder / TOKENIZER), pretty=False)


class _Int8Linear:
    """Each token has its own scale, and its few huge channels are first spread over the others.

    Inputs and weights get the same Hadamard rotation, which leaves their product as it was. That
    cuts the error to a third, and needs no data to calibrate on.
    """

    def __init__(self, weights: Weights, name: str) -> None:
        self._bias = weights[f"{name}.bias"]
        self._weights = (
            torch.ops.onednn.qlinear_prepack(weights[f"{name}.weight"], None),
            weights[f"{name}.scales"],
            torch.zeros(len(self._bias), dtype=torch.long),
        )

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = _rotated(inputs)
        largest = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
        step = largest.clamp_min_(1e-12).div_(LEVELS)
        levels = rows.div_(step).add_(LEVELS + 1.5).to(torch.int8).view(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, LEVELS + 1, *self._weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, product, step, out=product)


class _Tower:
    def __init__(self, weights: Weights, name: str, settings: dict[str, Any]) -> None:
        self._own = {
            key.removeprefix(f"{name}."): values
            for key, values in weights.items()
            if key.startswith(name)
        }
        self._heads, self._epsilon = settings[name]["heads"], settings[name]["epsilon"]
        self._positions = self._own["embeddings.position_embedding.weight"]
        parts = ("self_attn.qkv", "self_attn.out_proj", "mlp.fc1", "mlp.fc2")
        self._layers = [
            [_Int8Linear(self._own, f"encoder.layers.{number}.{part}") for part in parts]
            for number in range(sum(key.endswith("qkv.bias") for key in self._own))
        ]

    def _norm(self, name: str, rows: Tensor) -> Tensor:
        scale, shift = self._own[f"{name}.weight"], self._own[f"{name}.bias"]
        return functional.layer_norm(rows, scale.shape, scale, shift, self._epsilon)

    def _linear(self, name: str, rows: Tensor) -> Tensor:
        return functional.linear(rows, self._own[f"{name}.weight"], self._own[f"{name}.bias"])

    def _encode(self, states: Tensor, wanted: slice = slice(None)) -> Tensor:
        """The last layer works out only the `wanted` tokens."""
        for number, (project, mix, expand, contract) in enumerate(self._layers):
            norm = f"encoder.layers.{number}.layer_norm"
            kept = wanted if number == len(self._layers) - 1 else slice(None)
            by_head = project(self._norm(f"{norm}1", states)).unflatten(1, (3, self._heads, -1))
            query, key, value = by_head[None].permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(query[:, :, kept], key, value)
            states = mix(attended[0].transpose(0, 1).flatten(1)).add_(states[kept])
            # The exact GELU is within 0.0005 of SigLIP's own, and three times as fast.
            states = contract(functional.gelu(expand(self._norm(f"{norm}2", states)))).add_(states)
        return states


class _ImageTower(_Tower):
    def __call__(self, pixels: Tensor) -> Tensor:
        kernel, bias = (self._own[f"embeddings.patch_embedding.{n}"] for n in ("weight", "bias"))
        patches = functional.conv2d(pixels[None], kernel, bias, stride=kernel.shape[-1])
        states = self._encode(patches[0].flatten(1).T.contiguous() + self._positions)
        return self._pooled(self._norm("post_layernorm", states))

    def _pooled(self, states: Tensor) -> Tensor:
        """A row for the whole image, and one for each region.

        There is one query, so it meets the weights first, and no patch has to be projected.
        """
        width = states.shape[1]
        weights = self._own["head.attention.in_proj_weight"].view(3, self._heads, -1, width)
        biases = self._own["head.attention.in_proj_bias"].view(3, self._heads, -1)
        query = weights[0] @ self._own["head.probe"].flatten() + biases[0]
        scores = states @ (query[:, None] @ weights[1])[:, 0].T / math.sqrt(query.shape[1])
        views = torch.arange(len(states))[None], regions(len(states))
        mixed = torch.cat([scores[patches].softmax(1).mT @ states[patches] for patches in views])
        values = torch.einsum("vhw,hdw->vhd", mixed, weights[2]) + biases[2]
        pooled = self._linear("head.attention.out_proj", values.flatten(1))
        hidden = self._linear("head.mlp.fc1", self._norm("head.layernorm", pooled))
        return pooled + self._linear("head.mlp.fc2", functional.gelu(hidden))


class _TextTower(_Tower):
    def __call__(self, ids: list[int]) -> Tensor:
        levels, scales = (
            self._own[f"embeddings.token_embedding.{n}"][ids] for n in ("weight", "scales")
        )
        last = self._encode(levels * scales[:, None] + self._positions, slice(-1, None))
        return self._linear("head", self._norm("final_layer_norm", last[0]))


class Int8Towers:
    def __init__(self, model: str) -> None:
        self._model, self._folder = model, converted_folder(model)
        if not self._folder.is_dir():
            network, processor = load_network(model), load_processor(model)
            log.say(f"converting {model} to int8, once")
            with atomic_folder(self._folder) as partial, loading(model):
                _convert(network, processor, load_tokenizer(model), partial)
        with self._reading():
            self._settings = orjson.loads((self._folder / SETTINGS).read_bytes())
            self._weights = load_file(self._folder / WEIGHTS)
        self.window = len(self._weights["text_model.embeddings.position_embedding.weight"])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each library has errors of its own
            raise CapvarError(
                f"{self._folder} is damaged ({error}). Delete it and run again."
            ) from error

    @cached_property
    def _image_tower(self) -> _ImageTower:
        return _ImageTower(self._weights, "vision_model", self._settings)

    @cached_property
    def _text_tower(self) -> _TextTower:
        return _TextTower(self._weights, "text_model", self._settings)

    @torch.inference_mode()
    def image(self, image: Image.Image) -> Vectors:
        settings = self._settings
        values = np.asarray(image.resize(settings["size"], settings["resample"])) / 255
        pixels = ((values - settings["mean"]) / settings["deviation"]).transpose(2, 0, 1)
        return self._image_tower(torch.tensor(pixels, dtype=torch.float32)).numpy()

    @torch.inference_mode()
    def text(self, ids: list[int]) -> Vectors:
        """SigLIP was trained on texts padded to its window, and attends to the padding."""
        return self._text_tower(
            ids + [self._settings["padding"]] * (self.window - len(ids))
        ).numpy()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        with self._reading():
            tokenizer = Tokenizer.from_file(str(self._folder / TOKENIZER))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True
        return tokenizer

    @cached_property
    def tokens(self) -> Callable[[str], list[int]]:
        if (self._folder / TOKENIZER).exists():
            return lambda text: self._tokenizer.encode(text).ids
        return load_tokenizer(self._model).encode  # type: ignore[no-any-return]
