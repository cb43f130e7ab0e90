"""A transformers model whose linear layers run in int8 on a CPU, by ONNX Runtime.

torch's own int8 is deprecated, and its successor is slower than float32 on a CPU without VNNI.

Each row of weights and each token has its own scale. A few huge channels would use that up, so both
are first turned by one orthogonal matrix, which spreads those channels and keeps the product.
Rounding magnifies the least difference, so a sequence's numbers must not depend on its batch.
"""

import gc
import math
import os
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from scipy.linalg import hadamard
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from capvar_cli.engine.machine import cpu_count
from capvar_cli.models import hub
from capvar_cli.models.devices import torch_threads
from capvar_cli.records import log
from capvar_cli.records.files import atomic_folder

# Without VNNI, x86 adds two products in 16 bits, and larger weights would overflow those.
LARGEST_WEIGHT = 63
CHANNELS_PER_TURN = 64
OUTPUTS_PER_TILE = 128  # a tile of weights lies together, and fits the processor's cache
ATTENTION = "unpadded_sdpa"
# The weights are an input, so that all layers have one session and one set of threads.
_PRODUCT = """
<ir_version: 10, opset_import: ["": 21]>
product (float[m, g, b] states, float[b, b] turn, int8[t, k, n] tiles, float[t, n] scales)
    => (float[m, w] result)
    <int64[1] across = {1}, int64[2] inner = {1, 2},
     float levels = {127}, float least = {1e-30}, uint8 zero = {128}>
{
    groups = MatMul(states, turn)
    turned = Flatten(groups)
    sizes = Abs(turned)
    peaks = ReduceMax<keepdims = 0>(sizes, across)
    shares = Div(peaks, levels)
    steps = Max(shares, least)
    tokens = Shape(steps)
    zeros = Expand(zero, tokens)
    rounded = QuantizeLinear<axis = 0>(turned, steps, zeros)
    by_tile = MatMulInteger(rounded, tiles, zero)
    by_token = Transpose<perm = [1, 0, 2]>(by_tile)
    sums = Cast<to = 1>(by_token)
    scaled = Mul(sums, scales)
    column = Unsqueeze(steps, inner)
    products = Mul(scaled, column)
    result = Flatten(products)
}
"""


@cache
def _session() -> Any:
    # Unless it is told so before it is imported, it reports its use to Microsoft.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cpu_count()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    graph = onnx.parser.parse_model(_PRODUCT).SerializeToString()
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def _rounded(weight: Tensor) -> dict[str, Tensor]:
    """A layer's inputs to the product. Zeros fill up the last tile."""
    size = math.gcd(weight.shape[1], CHANNELS_PER_TURN)
    # With mixed signs, or a mean that all channels have would end up in one.
    signs = np.random.RandomState(0).choice([-1, 1], (size, 1))
    turn = torch.tensor(signs * hadamard(size) / math.sqrt(size), dtype=torch.float32)
    parts = weight.detach().split(OUTPUTS_PER_TILE)
    tiles = torch.zeros(len(parts), weight.shape[1], OUTPUTS_PER_TILE, dtype=torch.int8)
    scales = torch.zeros(len(parts), OUTPUTS_PER_TILE)
    for at, rows in enumerate(parts):
        groups = rows.float().unflatten(1, (-1, size)).permute(1, 2, 0)
        columns = (turn.T @ groups).flatten(0, 1)
        steps = torch.maximum(columns.amax(0), -columns.amin(0)).clamp_min(1e-30) / LARGEST_WEIGHT
        scales[at, : len(rows)] = steps
        tiles[at, :, : len(rows)] = columns.div_(steps).round_()
    return {"turn": turn, "tiles": tiles, "scales": scales}


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, rounded: dict[str, Tensor]) -> None:
        super().__init__()
        self._inputs = {name: tensor.numpy() for name, tensor in rounded.items()}
        self._outputs, self.bias = linear.out_features, linear.bias
        self.weight = torch.empty(0)  # some models ask it for the type of their inputs

    def forward(self, states: Tensor) -> Tensor:
        groups = states.flatten(0, -2).unflatten(1, (-1, len(self._inputs["turn"])))
        (result,) = _session().run(None, {"states": groups.numpy(), **self._inputs})
        outputs = torch.from_numpy(result)[:, : self._outputs].contiguous()
        if self.bias is not None:
            outputs += self.bias
        return outputs.view(*states.shape[:-1], -1)


def _attend(
    module: Any, query: Any, key: Any, value: Any, attention_mask: Any, **options: Any
) -> Any:
    """Each sequence alone, and without the padding on its left."""
    usual = AttentionInterface()["sdpa"]
    sequences, heads, length, _ = query.shape
    mixed = query.new_zeros(sequences, length, heads, value.shape[-1])
    with torch_threads(cpu_count() if length > 1 else 1):
        for at in range(sequences):
            row, mask = slice(at, at + 1), None
            asking = seen = slice(None)
            if attention_mask is not None:
                allowed = attention_mask[at, 0]
                asking = slice(int(allowed.any(1).byte().argmax()), None)
                seen = slice(int(allowed.any(0).byte().argmax()), None)
                mask = attention_mask[row, :, asking, seen]
            parts = query[row, :, asking], key[row, :, seen], value[row, :, seen]
            mixed[row, asking] = usual(module, *parts, mask, **options)[0]
    return mixed, None


def _mask(**options: Any) -> Any:
    """Also where nothing is padded, since attention without a mask rounds otherwise."""
    return AttentionMaskInterface()["sdpa"](**{**options, "allow_is_causal_skip": False})


AttentionInterface.register(ATTENTION, _attend)
AttentionMaskInterface.register(ATTENTION, _mask)


def _linear_layers(network: nn.Module) -> dict[str, nn.Linear]:
    return {name: layer for name, layer in network.named_modules() if type(layer) is nn.Linear}


def _convert(network: nn.Module, folder: Path) -> None:
    for name, layer in _linear_layers(network).items():
        save_file(_rounded(layer.weight), folder / f"{name}.safetensors")


def load_in_int8(kind: Any, model: str, config: Any) -> Any:
    """Its layers are converted on first use. Run it under `torch_threads(1)`."""
    load = partial(hub.from_pretrained, kind, model, config=config, dtype="auto")
    folder = hub.converted_folder(model, "int8-tiles")
    if not folder.is_dir():
        log.say(f"converting {hub.short_name(model)} to int8, once")
        with atomic_folder(folder) as new:
            _convert(load(), new)
        gc.collect()  # what was read of the mapped weights stays in memory as long as their model
    network = load(attn_implementation=ATTENTION)
    with hub.loading(str(folder)):
        for name, layer in _linear_layers(network).items():
            rounded = load_file(folder / f"{name}.safetensors")
            network.set_submodule(name, Int8Linear(layer, rounded))
    return network.float().requires_grad_(False)
