"""Any model of SigLIP's kind as transformers runs it, on any device."""

import math
from functools import cached_property
from typing import Any

import torch
from PIL import Image

from capvar_cli.models.embedders import Vectors
from capvar_cli.models.hub import announce_download, loading

# An image has so many regions across and down, and each is this share of its side.
REGIONS_ACROSS, REGION_SIDE = 4, 2 / 7


def regions(patches: int) -> torch.Tensor:
    """For each region (row) of a square image, the numbers of its patches."""
    side = math.isqrt(patches)
    size, grid = max(1, round(side * REGION_SIDE)), torch.arange(patches).view(side, side)
    starts = torch.linspace(0, side - size, REGIONS_ACROSS).round().long().tolist()
    return torch.stack([grid[y : y + size, x : x + size].flatten() for y in starts for x in starts])


def load_network(model: str) -> Any:
    announce_download(model)
    with loading(model):
        from transformers import AutoModel

        return AutoModel.from_pretrained(model, dtype=torch.float32)


def load_processor(model: str) -> Any:
    with loading(model):
        from transformers.models.auto.image_processing_auto import AutoImageProcessor

        return AutoImageProcessor.from_pretrained(model, backend="pil")


def load_tokenizer(model: str) -> Any:
    with loading(model):
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(model, split_special_tokens=True)


class FloatTowers:
    def __init__(self, model: str, device: str) -> None:
        self._model, self._device = model, device
        self._network = load_network(model).to(device)
        self.window: int = self._network.config.text_config.max_position_embeddings

    @cached_property
    def _processor(self) -> Any:
        return load_processor(self._model)

    @cached_property
    def _tokenizer(self) -> Any:
        return load_tokenizer(self._model)

    def _on_device(self, inputs: Any) -> dict[str, torch.Tensor]:
        return {key: torch.as_tensor(value, device=self._device) for key, value in inputs.items()}

    @torch.inference_mode()
    def image(self, image: Image.Image) -> Vectors:
        """A row for the whole image, and one for each region where the model can pool those."""
        inputs = self._on_device(self._processor(images=[image], return_tensors="pt"))
        output = self._network.get_image_features(**inputs)
        views = [output.pooler_output]
        if self._network.config.model_type == "siglip":
            states = output.last_hidden_state[0]
            views.append(self._network.vision_model.head(states[regions(len(states))]))
        return torch.cat(views).cpu().numpy()

    def tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text))

    @torch.inference_mode()
    def text(self, ids: list[int]) -> Vectors:
        given = {"input_ids": [ids]}
        padded = self._tokenizer.pad(given, padding="max_length", max_length=self.window)
        output = self._network.get_text_features(**self._on_device({"input_ids": padded.input_ids}))
        vector: Vectors = output.pooler_output[0].cpu().numpy()
        return vector
