"""The frozen image and text encoders. Their weights load only when something has to be encoded."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Resampling
from torch import Tensor
from transformers import AutoConfig, AutoModel, AutoTokenizer, ImageProcessingMixin

from capvar_cli.errors import BadRecordError, UsageError
from capvar_cli.models.hub import announce_download, loading
from capvar_cli.models.images import load_image
from capvar_cli.models.names import model_identity
from capvar_cli.models.siglip import KINDS as SIGLIP_KINDS
from capvar_cli.models.siglip import Siglip
from capvar_cli.training.describer.features import Encoder
from capvar_cli.training.describer.settings import Recipe

IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


def encoder_width(model: str) -> int:
    with loading(model):
        config = AutoConfig.from_pretrained(model)
        if config.model_type in SIGLIP_KINDS:
            return int(getattr(config, "projection_dim", 0) or config.vision_config.hidden_size)
        return int(getattr(config, "hidden_sizes", [0])[-1] or config.hidden_size)


def _frozen(model: str, reads: str, device: str) -> Any:
    with loading(model):
        announce_download(model)
        loaded = AutoModel.from_pretrained(model, dtype=torch.float32)
    if loaded.main_input_name != reads:
        kind = "images, such as a ResNet" if reads == "pixel_values" else "text, such as a BERT"
        raise UsageError(f"{model} is not an encoder of {kind}. Choose one that is.")
    return loaded.to(device).eval()


class ImageEncoder:
    what = "images"

    def __init__(self, model: str, pixels: int, device: str) -> None:
        self._name, self._pixels, self._device = model, pixels, device
        self.identity = f"{model_identity(model)}|pixels:{pixels}"
        self.width = encoder_width(model)

    @cached_property
    def _model(self) -> Any:
        model = _frozen(self._name, "pixel_values", self._device)
        return model.to(memory_format=torch.channels_last)

    @cached_property
    def _colour_scale(self) -> Tensor:
        stated: dict[str, Any] = {}
        with suppress(OSError):
            stated = ImageProcessingMixin.get_image_processor_dict(self._name)[0]
        return torch.tensor([stated.get(name) or usual for name, usual in IMAGENET.items()])

    @cached_property
    def _grid_size(self) -> int:
        return self._states(torch.zeros(1, self._pixels, self._pixels, 3)).shape[1]

    def positions(self, item: Path) -> int:
        return self._grid_size

    @torch.no_grad()
    def _states(self, pictures: Tensor) -> Tensor:
        mean, deviation = self._colour_scale
        scaled = ((pictures / 255 - mean) / deviation).permute(0, 3, 1, 2)
        states: Tensor = self._model(pixel_values=scaled.to(self._device)).last_hidden_state
        if states.ndim == 4:
            return states.flatten(2).transpose(1, 2)
        return states[:, -(math.isqrt(states.shape[1]) ** 2) :]  # without a ViT's class token

    def encode(self, items: Sequence[Path]) -> list[Tensor | BadRecordError]:
        pictures, failures = [], {}
        for path in items:
            try:  # stretched and not cropped, so that the grid covers the whole picture
                picture = load_image(path).resize((self._pixels,) * 2, Resampling.BICUBIC)
                pictures.append(np.asarray(picture))
            except BadRecordError as error:
                failures[path] = error
        states = iter(self._states(torch.from_numpy(np.stack(pictures))) if pictures else ())
        return [failures[path] if path in failures else next(states) for path in items]


class SiglipEncoder:
    """One position: the vector that SigLIP compares with texts, shared with `ground`."""

    what = "images"

    def __init__(self, model: str, device: str) -> None:
        self._model = Siglip(model, device)
        self.identity, self.width = self._model.identity, encoder_width(model)

    def positions(self, item: Path) -> int:
        return 1

    def _states(self, path: Path) -> Tensor | BadRecordError:
        try:  # entries of about 1, like the other encoders'
            return torch.tensor(self._model.image_vector(path))[None] * math.sqrt(self.width)
        except BadRecordError as error:
            return error

    def encode(self, items: Sequence[Path]) -> list[Tensor | BadRecordError]:
        return list(map(self._states, items))


def image_encoder(recipe: Recipe, device: str) -> Encoder:
    with loading(recipe.image_encoder):
        kind = AutoConfig.from_pretrained(recipe.image_encoder).model_type
    if kind in SIGLIP_KINDS:
        return SiglipEncoder(recipe.image_encoder, device)
    return ImageEncoder(recipe.image_encoder, recipe.pixels, device)


class TextEncoder:
    what = "contexts"

    def __init__(self, model: str, tokens: int, device: str) -> None:
        self._name, self._tokens, self._device = model, tokens, device
        self.identity = f"{model_identity(model)}|tokens:{tokens}"
        self.width = encoder_width(model)
        with loading(model):
            self._tokenizer: Any = AutoTokenizer.from_pretrained(model, split_special_tokens=True)

    @cached_property
    def _model(self) -> Any:
        return _frozen(self._name, "input_ids", self._device)

    def spans(self, text: str) -> tuple[list[tuple[int, int]], bool]:
        """Where each token lies in the text, and whether the text goes on after the last."""
        encoding = self._tokenizer(text, truncation=True, max_length=self._tokens).encodings[0]
        return encoding.offsets, bool(text[max(end for _, end in encoding.offsets) :].strip())

    def positions(self, item: str) -> int:
        return len(self.spans(item)[0])

    @torch.no_grad()
    def encode(self, items: Sequence[str]) -> list[Tensor | BadRecordError]:
        inputs = self._tokenizer(
            list(items), truncation=True, max_length=self._tokens, padding=True, return_tensors="pt"
        ).to(self._device)
        states = self._model(**inputs).last_hidden_state
        return [
            hidden[mask.bool()] for hidden, mask in zip(states, inputs.attention_mask, strict=True)
        ]
