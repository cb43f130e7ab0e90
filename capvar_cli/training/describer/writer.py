"""What the three kinds of describer share: a recipe, an interface, and frozen encoders."""

import math
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from PIL.Image import Resampling
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, ImageProcessingMixin

from capvar_cli import defaults
from capvar_cli.engine.cache import content_key
from capvar_cli.engine.machine import features_folder
from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.models import hub, siglip
from capvar_cli.models.images import image_digest, load_image
from capvar_cli.records import log
from capvar_cli.records.files import atomic_file
from capvar_cli.training.describer.corpus import Subject, Task

# A killed run loses at most one file's features.
FILE_BYTES, FILE_ITEMS = 48 << 20, 1024
BATCH_SIZE = 16
IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}

Item = TypeVar("Item")


@dataclass(frozen=True)
class Recipe:
    """A describer's sizes and how it learns. The defaults are the laptop preset."""

    base: str | None = None
    image_encoder: str = "microsoft/resnet-50"
    text_encoder: str = defaults.ENGLISH_ENCODER
    pixels: int = 224
    grid: int | None = None  # None keeps the encoder's own
    context_tokens: int = 52
    features: int | None = 256  # None attends over the encoders' states as they are
    embedding: int = 256
    attention: int = 128
    hidden: int = 384
    dropout: float = 0.35
    copy: bool = True
    min_count: int = 4
    learning_rate: float = 1.5e-3
    decay: float = 0.8  # of the learning rate, after each epoch
    batch_size: int = 64
    clip: float = 5
    attention_penalty: float = 1
    max_tokens: int = 50
    beam: int = 5
    length_power: float = 1  # a beam's log-probability is divided by its length to this power
    seed: int = 0
    # Then `text_encoder` is a T5, which also writes, and `beam` counts the texts that it draws.
    is_seq2seq: bool = False


PRESETS = {
    "laptop": Recipe(),
    "paper": Recipe(
        image_encoder="microsoft/resnet-101",
        text_encoder="google-bert/bert-base-uncased",
        pixels=256,
        grid=14,
        features=None,
        embedding=512,
        attention=512,
        hidden=1280,
        dropout=0.5,
        min_count=5,
        learning_rate=4e-4,
        decay=1,
        batch_size=32,
        length_power=0,
    ),
    "pretrained": Recipe(
        is_seq2seq=True,
        image_encoder=defaults.GROUNDING_MODEL,
        text_encoder="google/flan-t5-small",
        context_tokens=64,
        dropout=0,
        learning_rate=1e-3,
        decay=0.5,
        batch_size=16,
        clip=1,
        beam=12,
    ),
}
FINE_TUNING = Recipe(learning_rate=2e-5, batch_size=4, clip=1, beam=1, copy=False)


class Look(NamedTuple):
    """Where the model looked before it wrote one word."""

    word: str
    on_image: Tensor | None  # a square grid that sums to 1
    context_word: str


class Written(NamedTuple):
    text: str
    is_cut_off: bool
    looks: Callable[[], list[Look]] = list  # worked out only when they are drawn


def in_batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


@dataclass
class Writer(ABC):
    """A model as training and describing see it."""

    task: Task
    recipe: Recipe
    extras: dict[str, Any]  # beside weights and settings, what it takes to build it again
    device: str
    at_once = 32  # how many subjects `write` gets

    @staticmethod
    def learn_extras(task: Task, recipe: Recipe, subjects: Sequence[Subject]) -> dict[str, Any]:
        return {}

    def __post_init__(self) -> None:
        self.module = self.build()

    @abstractmethod
    def build(self) -> nn.Module: ...

    def prepare(self, subjects: Sequence[Subject]) -> None:
        """Gets ready for these subjects, and sets the `fault` of those with an unreadable image."""
        if files := {subject.file for subject in subjects if subject.file}:
            name = self.recipe.image_encoder
            is_siglip = hub.from_pretrained(AutoConfig, name).model_type in siglip.KINDS
            kind = SiglipEncoder if is_siglip else ImageEncoder
            self.images = kind(name, self.recipe.pixels, self.device)
            faults = self.images.add(files)
            for subject in subjects:
                subject.fault = faults.get(subject.file)

    @abstractmethod
    def loss(self, subjects: Sequence[Subject], texts: Sequence[str]) -> Tensor: ...

    @abstractmethod
    def write(self, subjects: Sequence[Subject]) -> list[Written]: ...

    def write_all(self, subjects: Sequence[Subject]) -> Iterator[Written]:
        for batch in in_batches(subjects, self.at_once):
            yield from self.write(batch)

    def padded(self, rows: Iterable[list[int]], padding: int = 0) -> Tensor:
        tensors = list(map(torch.tensor, rows))
        return nn.utils.rnn.pad_sequence(tensors, True, padding).to(self.device)

    def export(self, out: Path) -> dict[str, Tensor]:
        """Writes its own files, if it has any, and returns the learned weights not in them."""
        parameters = self.module.named_parameters(remove_duplicate=False)
        frozen = {name for name, value in parameters if not value.requires_grad}
        return {k: v for k, v in self.module.state_dict().items() if k not in frozen}


def encoder_width(model: str) -> int:
    config = hub.from_pretrained(AutoConfig, model)
    if config.model_type in siglip.KINDS:
        return int(getattr(config, "projection_dim", 0) or config.vision_config.hidden_size)
    return int(getattr(config, "hidden_sizes", [0])[-1] or config.hidden_size)


class Encoder(ABC):
    """A frozen encoder, whose states are computed once and read from memory-mapped files.

    The files never change and are keyed by content, so any runs can share them.
    """

    what, reads, unit = "images", "pixel_values", "pixels"

    def __init__(self, model: str, size: int, device: str) -> None:
        self.name, self.size, self.device = model, size, device
        identity = f"{hub.model_identity(model)}|{self.unit}:{size}"
        self._folder = features_folder() / content_key(identity)[:16]
        self._keys: dict[Any, str] = {}
        self._files: dict[str, Any] = {}
        for path in sorted(self._folder.glob("[!.]*.safetensors")):
            with suppress(SafetensorError, OSError):  # a damaged file's states are computed again
                self._open(path)

    def key(self, item: Any) -> str:
        return image_digest(item)

    def load(self, item: Any) -> Any:
        """The item as `encode` takes it. Raises BadRecordError where it is unreadable."""
        return item

    @abstractmethod
    def encode(self, items: Sequence[Any]) -> Iterable[Tensor]:
        """Each item's states, one row a position."""

    @cached_property
    def network(self) -> Any:
        hub.announce_download(self.name)
        loaded = hub.from_pretrained(AutoModel, self.name, dtype=torch.float32)
        if loaded.main_input_name != self.reads:
            kind = "images, such as a ResNet" if self.what == "images" else "text, such as a BERT"
            raise UsageError(f"{self.name} is not an encoder of {kind}. Choose one that is.")
        return loaded.requires_grad_(False).to(self.device, memory_format=torch.channels_last)

    def _open(self, path: Path) -> None:
        file = safe_open(path, "pt")
        self._files.update(dict.fromkeys(file.keys(), file))

    def __getitem__(self, item: Any) -> Tensor:
        states: Tensor = self._files[self._keys[item]].get_tensor(self._keys[item])
        return states

    def add(self, items: Iterable[Any]) -> dict[Any, BadRecordError]:
        """Encodes the items that are not stored yet. Returns why some could not be."""
        faults = {}
        for item in sorted(items):
            try:
                self._keys[item] = self.key(item)
            except BadRecordError as error:
                faults[item] = error
        new = {key: item for item, key in self._keys.items() if key not in self._files}
        unread = self._store(new)
        return faults | {item: unread[key] for item, key in self._keys.items() if key in unread}

    def _announce(self, count: int, size: float) -> None:
        need = f"the features of {count:,} {self.what} take up to {size / 1e6:,.1f} MB"
        self._folder.mkdir(parents=True, exist_ok=True)
        if size > shutil.disk_usage(self._folder).free:
            raise CapvarError(
                f"{need}, and {self._folder} has less room. Set CAPVAR_CACHE to a larger disk."
            )
        log.say(f"{need} in {self._folder}")

    def _store(self, items: dict[str, Any]) -> dict[str, BadRecordError]:
        # The longest contexts come first, and those of about one length share a batch.
        keys = sorted(items, key=lambda key: (-len(str(items[key])), key))
        ready, faults, is_announced = {}, {}, False
        for some in log.progress(in_batches(keys, BATCH_SIZE), f"encoding {self.what}", "batches"):
            batch = {}
            for key in some:
                try:
                    batch[key] = self.load(items[key])
                except BadRecordError as error:
                    faults[key] = error
            encoded = self.encode(list(batch.values())) if batch else ()
            for key, states in zip(batch, encoded, strict=True):
                ready[key] = states.half().cpu().contiguous()
            size = sum(states.nbytes for states in ready.values())
            if ready and not is_announced:
                self._announce(len(keys), size / len(ready) * len(keys))
                is_announced = True
            if ready and (len(ready) >= FILE_ITEMS or size >= FILE_BYTES or keys[-1] in some):
                target = self._folder / f"{content_key(list(ready))[:16]}.safetensors"
                with atomic_file(target) as path:
                    save_file(ready, path)
                self._open(target)
                ready.clear()
        return faults


class ImageEncoder(Encoder):
    @cached_property
    def _colour_scale(self) -> Tensor:
        stated: dict[str, Any] = {}
        with hub.loading(self.name) as (name, revision), suppress(OSError):
            stated = ImageProcessingMixin.get_image_processor_dict(name, revision=revision)[0]
        return torch.tensor([stated.get(name) or usual for name, usual in IMAGENET.items()])

    def load(self, item: Path) -> Any:
        # Stretched and not cropped, so that the grid covers the whole picture.
        return np.asarray(load_image(item).resize((self.size, self.size), Resampling.BICUBIC))

    def encode(self, items: Sequence[Any]) -> Tensor:
        mean, deviation = self._colour_scale
        pixels = torch.from_numpy(np.stack(items)) / 255
        scaled = ((pixels - mean) / deviation).permute(0, 3, 1, 2)
        states: Tensor = self.network(pixel_values=scaled.to(self.device)).last_hidden_state
        if states.ndim == 4:
            return states.flatten(2).transpose(1, 2)
        return states[:, -(math.isqrt(states.shape[1]) ** 2) :]  # without a ViT's class token


class SiglipEncoder(Encoder):
    """One position: the vector that SigLIP compares with texts, shared with `ground`."""

    @cached_property
    def network(self) -> siglip.Siglip:
        return siglip.Siglip(self.name, self.device)

    def load(self, item: Path) -> Any:
        return self.network.image_vector(item)

    def encode(self, items: Sequence[Any]) -> Tensor:
        # Entries of about 1, like the other encoders'.
        return torch.from_numpy(np.stack(items))[:, None] * math.sqrt(len(items[0]))


class TextEncoder(Encoder):
    what, reads, unit = "contexts", "input_ids", "tokens"

    @cached_property
    def _tokenizer(self) -> Any:
        return hub.load_tokenizer(self.name)

    def key(self, item: str) -> str:
        return content_key(item)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where each token that is read lies in the text."""
        encoded = self._tokenizer(text, truncation=True, max_length=self.size)
        return list(encoded.encodings[0].offsets)

    def encode(self, items: Sequence[str]) -> list[Tensor]:
        inputs = self._tokenizer(
            list(items), truncation=True, max_length=self.size, padding=True, return_tensors="pt"
        ).to(self.device)
        states = self.network(**inputs).last_hidden_state
        return [rows[mask.bool()] for rows, mask in zip(states, inputs.attention_mask, strict=True)]
