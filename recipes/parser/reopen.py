"""A parser's folder as a torch network again, from its int8 weights and without a checkpoint."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from capvar_cli.graphs.parser.decoder import Labels
from capvar_cli.graphs.parser.onepass import HEADS, read_manifest
from capvar_cli.training.parser.network import Network
from capvar_cli.training.parser.train import load_base

# CTranslate2's names for the modules of a layer, and transformers'.
LAYER = {
    "self_attention/linear_1": "attention.output.dense",
    "self_attention/layer_norm": "attention.output.LayerNorm",
    "ffn/linear_0": "intermediate.dense",
    "ffn/linear_1": "output.dense",
    "ffn/layer_norm": "output.LayerNorm",
}
EMBEDDINGS = {
    "embeddings_0": "word_embeddings",
    "embeddings_1": "token_type_embeddings",
    "position_encodings": "position_embeddings",
    "layernorm_embedding": "LayerNorm",
}
PARAMETERS = {"gamma": "weight", "beta": "bias", "encodings": "weight"}
BINARY_VERSION, BINARY_TYPES = 6, ("float32", "int8", "int16", "int32", "float16")


def stored_variables(model: bytes) -> Iterator[tuple[str, np.ndarray]]:
    """The variables in `model.bin`, which CTranslate2's API writes but does not read."""
    file = io.BytesIO(model)

    def number(code: str) -> int:
        return struct.unpack(code, file.read(struct.calcsize(code)))[0]

    if (version := number("I")) != BINARY_VERSION:
        raise ValueError(f"model.bin has CTranslate2's format {version}, not {BINARY_VERSION}")
    file.read(number("H") + 4)  # the kind of model, and its revision
    for _ in range(number("I")):
        name = file.read(number("H"))[:-1].decode()
        shape, dtype = [number("I") for _ in range(number("B"))], BINARY_TYPES[number("B")]
        yield name, np.frombuffer(file.read(number("I")), dtype).reshape(shape)


def read_variables(path: Path) -> dict[str, torch.Tensor]:
    stored = {name: torch.tensor(v).float() for name, v in stored_variables(path.read_bytes())}
    for key in [key for key in stored if key.endswith("_scale")]:
        stored[key.removesuffix("_scale")] /= stored.pop(key)[:, None]
    return stored


def encoder_weights(path: Path) -> dict[str, torch.Tensor]:
    weights = {}
    for key, values in read_variables(path).items():
        module, _, parameter = key.removeprefix("encoder/").rpartition("/")
        parameter = PARAMETERS.get(parameter, parameter)
        layer, _, part = module.partition("/")
        prefix = f"encoder.{layer.replace('_', '.')}"
        if not values.ndim:  # a setting
            continue
        if module in EMBEDDINGS:
            weights[f"embeddings.{EMBEDDINGS[module]}.{parameter}"] = values
        elif module == "pooler_dense":
            weights[f"pooler.dense.{parameter}"] = values
        elif part in LAYER:
            weights[f"{prefix}.{LAYER[part]}.{parameter}"] = values
        else:
            for role, third in zip(("query", "key", "value"), values.chunk(3), strict=True):
                weights[f"{prefix}.attention.self.{role}.{parameter}"] = third
    return weights


def reopen(folder: Path) -> tuple[Network, object, Labels]:
    """The network, its tokeniser and its classes."""
    manifest = read_manifest(folder)
    labels = Labels(**manifest["labels"])
    encoder, tokenizer = load_base(manifest["base"], manifest["layers"], as_teacher=False)
    weights = encoder_weights(folder / "model.bin")
    for name, parameter in encoder.named_parameters():
        parameter.data = weights[name]
    network = Network(encoder, labels, passages=True)
    network.heads.load_state_dict(load_file(folder / HEADS))
    return network.eval(), tokenizer, labels
