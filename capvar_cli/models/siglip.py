"""Images and texts as vectors of one space, by SigLIP or another model of its kind."""

import platform
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from capvar_cli import defaults
from capvar_cli.engine.cache import ResultCache, content_key
from capvar_cli.errors import UsageError
from capvar_cli.models.devices import torch_device
from capvar_cli.models.embedders import Vectors
from capvar_cli.models.hub import loading
from capvar_cli.models.images import image_digest, load_image
from capvar_cli.models.names import check_model_name, model_identity, short_name
from capvar_cli.records import log
from capvar_cli.text.sentences import split_sentences

if TYPE_CHECKING:
    from capvar_cli.models.siglip_float import FloatTowers
    from capvar_cli.models.siglip_int8 import Int8Towers

KINDS = ("siglip", "siglip2", "clip")
# Of the latest vectors. The cache on disk has the rest.
REMEMBERED_BYTES = 200 << 20


def unit(vectors: Vectors) -> Vectors:
    scaled: Vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled


def _kind(model: str) -> str:
    if model == defaults.GROUNDING_MODEL:  # known without importing transformers
        return "siglip"
    with loading(model):
        from transformers import AutoConfig

        kind: str = AutoConfig.from_pretrained(model).model_type
    if kind not in KINDS:
        raise UsageError(
            f"{model} is a `{kind}` model, which does not compare images with texts. "
            f"Give a SigLIP or CLIP model, such as {defaults.GROUNDING_MODEL}."
        )
    return kind


class Siglip:
    """Loads what it needs when it first needs it, so a cached run loads no model.

    Each input is encoded alone, so that its vector does not depend on its neighbours.
    """

    def __init__(
        self, model: str = defaults.GROUNDING_MODEL, device: str = "auto", use_cache: bool = True
    ) -> None:
        check_model_name(model)
        self._model, self._wanted_device = model, device
        self._cache = ResultCache() if use_cache else None
        self._recent: OrderedDict[str, Vectors] = OrderedDict()
        self._recent_bytes = 0

    @cached_property
    def _device(self) -> str:
        return torch_device(self._wanted_device)

    @cached_property
    def _is_int8(self) -> bool:
        is_x86 = platform.machine().lower() in ("x86_64", "amd64")
        return _kind(self._model) == "siglip" and is_x86 and self._device == "cpu"

    @cached_property
    def name(self) -> str:
        """For signatures."""
        return short_name(self._model) + "-int8" * self._is_int8

    @cached_property
    def identity(self) -> str:
        """For the keys of the cache."""
        return f"{model_identity(self._model)} {self.name}"

    @cached_property
    def towers(self) -> "Int8Towers | FloatTowers":
        from capvar_cli.models.siglip_float import FloatTowers
        from capvar_cli.models.siglip_int8 import Int8Towers

        if self._is_int8:
            return Int8Towers(self._model)
        return FloatTowers(self._model, self._device)

    def _encode_image(self, path: Path) -> Vectors:
        image = load_image(path)
        views = unit(self.towers.image(image))
        log.count("images encoded")
        return views

    def _parts(self, text: str) -> list[str]:
        """Whole sentences that fit the window. A longer one is halved until its pieces do."""

        def fits(part: str) -> bool:
            return len(self.towers.tokens(part)) <= self.towers.window

        def halved(part: str) -> list[str]:
            if len(part) < 2 or fits(part):
                return [part]
            middle = len(part) // 2
            cut = part.rfind(" ", middle // 2, middle) + 1 or middle
            return halved(part[:cut].strip()) + halved(part[cut:])

        if fits(text.lower()):  # SigLIP was trained on lower case
            return [text.lower()]
        parts: list[str] = []
        for sentence in split_sentences(text) or [text]:
            for piece in halved(sentence.lower()):
                if parts and fits(f"{parts[-1]} {piece}"):
                    parts[-1] += f" {piece}"
                else:
                    parts.append(piece)
        return parts

    def _encode_text(self, text: str) -> Vectors:
        towers, parts = self.towers, self._parts(text)
        vectors = [unit(towers.text(towers.tokens(part))) * max(1, len(part)) for part in parts]
        log.count("texts encoded")
        return unit(np.sum(vectors, axis=0))

    def _stored(self, key: str, form: str) -> Vectors | None:
        content = None if self._cache is None else self._cache.get_bytes(key)
        if not isinstance(content, bytes) or len(content) % np.dtype(form).itemsize:
            return None
        values = np.frombuffer(content, form)
        rows = np.square(values, dtype=float).sum()  # a whole number, unless it is damaged
        return values if rows > 0.5 and abs(rows - rows.round()) < 2e-3 else None

    def _once(
        self, kind: str, content: str, encode: Callable[[], Vectors], form: str = "<f4"
    ) -> Vectors:
        """Vectors of length 1, end to end, and as they are stored."""
        key = content_key(kind, self.identity, content)
        if key in self._recent:
            self._recent.move_to_end(key)
            return self._recent[key]
        if (values := self._stored(key, form)) is None:
            values = encode().astype(form).ravel()
            if self._cache is not None:
                self._cache.put_bytes({key: values.tobytes()})
        self._recent[key] = values
        self._recent_bytes += values.nbytes
        while self._recent_bytes > REMEMBERED_BYTES:
            self._recent_bytes -= self._recent.popitem(last=False)[1].nbytes
        return values

    def image_vector(self, path: Path, digest: str | None = None) -> Vectors:
        """Of length 1. Raises BadRecordError for a file that is no image."""
        return self._once(
            "image", digest or image_digest(path), lambda: self._encode_image(path)[0]
        )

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
