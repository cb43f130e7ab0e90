"""Images and texts as vectors of one space, by SigLIP or another model of its kind."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capvar_cli import defaults
from capvar_cli.engine.cache import ResultCache, content_key
from capvar_cli.errors import UsageError
from capvar_cli.models import hub
from capvar_cli.models.devices import placement
from capvar_cli.models.embedders import Vectors, fitting_parts, stored_vectors, unit
from capvar_cli.models.images import image_digest, load_image
from capvar_cli.records import log

KINDS = ("siglip", "siglip2", "clip")
# An image has so many regions across and down, and each is this share of its side.
REGIONS_ACROSS, REGION_SIDE = 4, 2 / 7
# Of the latest vectors. The cache on disk has the rest.
REMEMBERED_BYTES = 200 << 20


def regions(patches: int) -> NDArray[np.int64]:
    """The numbers of each region's patches, a row for each region of a square image."""
    side = math.isqrt(patches)
    size, grid = max(1, round(side * REGION_SIDE)), np.arange(patches).reshape(side, side)
    starts = np.linspace(0, side - size, REGIONS_ACROSS).round().astype(int)
    return np.stack([grid[y : y + size, x : x + size].flatten() for y in starts for x in starts])


def fetch_siglip() -> None:
    model = Siglip(device="cpu")
    _ = model._network, model._processor, model._tokenizer


class Siglip:
    """A model of images and texts. It loads when first needed, so a cached run loads nothing.

    Each input is encoded alone, so that its vector does not depend on its neighbours.
    """

    def __init__(
        self, model: str = defaults.GROUNDING_MODEL, device: str = "auto", use_cache: bool = True
    ) -> None:
        hub.check_model_name(model)
        self._model, self._device = model, device
        self._cache = ResultCache() if use_cache else None
        self._recent: OrderedDict[str, Vectors] = OrderedDict()
        self._recent_bytes = 0

    @cached_property
    def name(self) -> str:
        return hub.signed_name(self._model)

    @cached_property
    def identity(self) -> str:
        return f"{hub.model_identity(self._model)} {self.name}"

    @cached_property
    def _network(self) -> Any:
        from transformers import AutoConfig, AutoModel

        device = placement(self._device).device
        if (kind := hub.from_pretrained(AutoConfig, self._model).model_type) not in KINDS:
            raise UsageError(
                f"{self._model} is a `{kind}` model, which does not compare images with texts. "
                f"Give a SigLIP or CLIP model, such as {defaults.GROUNDING_MODEL}."
            )
        hub.announce_download(self._model)
        network = hub.from_pretrained(AutoModel, self._model, dtype="float32")
        return network.requires_grad_(False).to(device)

    @cached_property
    def _processor(self) -> Any:
        from transformers.models.auto.image_processing_auto import AutoImageProcessor

        return hub.from_pretrained(AutoImageProcessor, self._model, backend="pil")

    @cached_property
    def _tokenizer(self) -> Any:
        return hub.load_tokenizer(self._model)

    def _encode_image(self, path: Path) -> Vectors:
        """A row for the whole image, and one for each region where the model can pool those."""
        image, network = load_image(path), self._network
        inputs = self._processor(images=[image], return_tensors="pt").to(network.device)
        output = network.get_image_features(**inputs)
        views = [output.pooler_output]
        if network.config.model_type == "siglip":
            states = output.last_hidden_state[0]
            views.append(network.vision_model.head(states[regions(len(states))]))
        log.count("images encoded")
        return unit(np.concatenate([rows.cpu().numpy() for rows in views]))

    def _encode_text(self, text: str) -> Vectors:
        network, vectors = self._network, []
        window = network.config.text_config.max_position_embeddings
        encode = self._tokenizer.encode
        # SigLIP was trained on lower case, padded to its window, and it attends to the padding.
        for part in fitting_parts(text, lambda part: len(encode(part.lower())) <= window):
            ids = encode(part.lower(), padding="max_length", max_length=window, return_tensors="pt")
            output = network.get_text_features(input_ids=ids.to(network.device))
            vectors.append(unit(output.pooler_output[0].cpu().numpy()) * max(1, len(part)))
        log.count("texts encoded")
        return unit(np.sum(vectors, axis=0))

    def _once(
        self, kind: str, content: str, encode: Callable[[], Vectors], form: str = "<f4"
    ) -> Vectors:
        """Vectors of length 1, end to end, and as they are stored."""
        key = content_key(kind, self.identity, content)
        if key in self._recent:
            self._recent.move_to_end(key)
            return self._recent[key]
        if (values := stored_vectors(self._cache, key, form)) is None:
            values = encode().astype(form).ravel()
            if self._cache is not None:
                self._cache.put_bytes({key: values.tobytes()})
        self._recent[key] = values
        self._recent_bytes += values.nbytes
        while self._recent_bytes > REMEMBERED_BYTES:
            self._recent_bytes -= self._recent.popitem(last=False)[1].nbytes
        return values

    def image_vector(self, path: Path) -> Vectors:
        """Of length 1. Raises BadRecordError for a file that is no image."""
        return self._once("image", image_digest(path), lambda: self._encode_image(path)[0])

    def image_views(self, path: Path, digest: str) -> Vectors:
        """A row for the whole image, and then one for each region, where the model has those."""

        def encode() -> Vectors:
            views = self._encode_image(path)
            self._once("image", digest, lambda: views[0])
            return views

        values = self._once("views", digest, encode, "<f2").astype(np.float32)
        return values.reshape(round(float(values @ values)), -1)

    def text_vector(self, text: str) -> Vectors:
        """Of length 1. A text longer than the model's window is read in parts, and none is cut."""
        text = " ".join(text.split())
        return self._once("text", text, partial(self._encode_text, text))

    def image_vectors(self, paths: Iterable[Path]) -> Vectors:
        return np.array([self.image_vector(path) for path in paths], np.float32)

    def text_vectors(self, texts: Sequence[str]) -> Vectors:
        return np.array([self.text_vector(text) for text in texts], np.float32)
