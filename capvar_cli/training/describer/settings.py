"""What a describer learns, and how large it is."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from capvar_cli import defaults
from capvar_cli.errors import UsageError

KINDS = ("description", "caption")
Shuffle = Literal["none", "images", "context"]


@dataclass(frozen=True)
class Task:
    """Which text is written from what. `describe` reads it back from the model."""

    target: str | None = None
    context: str = "none"
    field: str | None = None
    uses_image: bool = True
    shuffle: Shuffle = "none"

    def __post_init__(self) -> None:
        if self.target == self.context:
            raise UsageError(f"--context {self.context} is the text to learn. Choose another.")
        if self.shuffle == "context" and self.context == "none":
            raise UsageError("--shuffle context needs a context. Add --context.")
        if self.shuffle == "images" and not self.uses_image:
            raise UsageError("--shuffle images needs images. Leave out --no-image.")


@dataclass(frozen=True)
class Recipe:
    """The defaults are the laptop preset."""

    base: str | None = None
    image_encoder: str = defaults.IMAGE_ENCODER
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


def choose_recipe(preset: str = "laptop", **changes: Any) -> Recipe:
    """A preset, or the one for fine-tuning a `base`, with the changes that are not None."""
    changes = {name: value for name, value in changes.items() if value is not None}
    if "base" not in changes:
        return replace(PRESETS[preset], **changes)
    if preset != "laptop" or {"image_encoder", "text_encoder"} & set(changes):
        raise UsageError("--base is a whole model. Leave out --preset and the encoders.")
    return replace(FINE_TUNING, **changes)
