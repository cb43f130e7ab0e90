"""What training and describing need from a model, of either kind."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from torch import Tensor, nn

from capvar_cli.errors import BadRecordError
from capvar_cli.records.record import Record
from capvar_cli.training.describer.subjects import Subject


class Look(NamedTuple):
    """Where the model looked before it wrote one word."""

    word: str
    on_image: Tensor | None  # a square grid that sums to 1
    context_word: str


class Written(NamedTuple):
    text: str
    is_cut_off: bool
    looks: Sequence[Look] = ()


class Writer(Protocol):
    module: nn.Module
    # Beside its weights and settings, what it takes to build the model again.
    extras: Record

    def prepare(self, subjects: Sequence[Subject]) -> dict[Path | None, BadRecordError]:
        """Gets ready for these subjects. Returns why some image files cannot be used."""

    def loss(self, subjects: Sequence[Subject], texts: Sequence[str]) -> Tensor: ...

    def write(self, subjects: Sequence[Subject], with_looks: bool = False) -> list[Written]: ...

    def export(self, out: Path) -> dict[str, Tensor]:
        """Writes its own files, if it has any, and returns the weights that are not in them."""
