"""Weights and training states as safetensors: atomic, versioned, and with a JSON description."""

from dataclasses import dataclass
from pathlib import Path

import orjson
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from capvar_cli.errors import CapvarError
from capvar_cli.models.hub import CHECKPOINT
from capvar_cli.records.files import atomic_file
from capvar_cli.records.record import Record


def save_tensors(tensors: dict[str, torch.Tensor], about: Record, version: int, file: Path) -> None:
    plain = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    # One entry, since several are written in no fixed order.
    metadata = {"capvar": orjson.dumps({"format": version, **about}).decode()}
    with atomic_file(file) as path:
        save_file(plain, path, metadata)
        path.chmod(0o644)


def _about(file: Path) -> Record:
    with safe_open(file, "pt") as opened:
        about: Record = orjson.loads((opened.metadata() or {})["capvar"])
    return about


def load_tensors(file: Path, version: int) -> tuple[dict[str, torch.Tensor], Record]:
    try:
        about = _about(file)
        # Copies, since Windows cannot replace a file that is mapped into memory.
        tensors = {name: value.clone() for name, value in load_file(file).items()}
    except (SafetensorError, KeyError, orjson.JSONDecodeError) as error:
        raise CapvarError(
            f"{file} is damaged or not from capvar ({error}). Copy it again, or train anew."
        ) from error
    if about["format"] > version:
        raise CapvarError(f"{file} has format {about['format']}, from a later capvar. Upgrade.")
    return tensors, about


def about_checkpoint(out: Path) -> Record:
    """The description of the checkpoint in `out`, which is empty unless there is a whole one."""
    try:
        return _about(out / CHECKPOINT)
    except (OSError, SafetensorError, KeyError, orjson.JSONDecodeError):
        return {}


def restore_weights(network: torch.nn.Module, tensors: dict[str, torch.Tensor]) -> None:
    """From a checkpoint's tensors, which leave out the frozen weights."""
    weights = {k.removeprefix("model/"): v for k, v in tensors.items() if k.startswith("model/")}
    network.load_state_dict(weights, strict=False)


@dataclass
class Checkpoint:
    """The state after an epoch. `run` stands for the data and options that led to it."""

    out: Path
    version: int
    run: str
    network: torch.nn.Module
    optimizer: torch.optim.Optimizer

    def save(self, about: Record) -> None:
        tensors: dict[str, torch.Tensor] = {
            f"model/{name}": value
            for name, value in self.network.named_parameters()
            if value.requires_grad
        }
        for number, state in self.optimizer.state_dict()["state"].items():
            tensors.update({f"optimizer/{number}/{name}": value for name, value in state.items()})
        save_tensors(tensors, {"run": self.run, **about}, self.version, self.out / CHECKPOINT)

    def restore(self) -> Record:
        """Returns what was saved with it, which is nothing where there is no checkpoint."""
        if not (self.out / CHECKPOINT).exists():
            return {}
        tensors, about = load_tensors(self.out / CHECKPOINT, self.version)
        if about["run"] != self.run:
            raise CapvarError(
                f"{self.out} was trained on other data or with other options. Resume "
                "with the same command, or choose another --out."
            )
        restore_weights(self.network, tensors)
        saved = self.optimizer.state_dict()
        for key, value in tensors.items():
            section, *names = key.split("/")
            if section != "model":
                saved["state"].setdefault(int(names[0]), {})[names[1]] = value
        self.optimizer.load_state_dict(saved)
        return about
