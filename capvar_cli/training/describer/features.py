"""The frozen encoders' states, computed once and read from memory-mapped files."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from capvar_cli.engine.cache import content_key
from capvar_cli.engine.machine import features_folder
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.models.images import image_digest
from capvar_cli.records import log
from capvar_cli.records.files import atomic_file

# A killed run loses at most one file's work.
FILE_BYTES, FILE_ITEMS = 48 << 20, 1024
BATCH_SIZE = 16


class Encoder(Protocol):
    what: str
    identity: str
    width: int

    def positions(self, item: Any) -> int:
        """How many states the item gets."""

    def encode(self, items: Sequence[Any]) -> list[Tensor | BadRecordError]:
        """Each item's states, one row a position."""


class FeatureStore:
    """Files that never change, keyed by content, so that any runs can share them."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._folder = features_folder() / content_key(encoder.identity)[:16]
        self._files: dict[str, Any] = {}
        for path in sorted(self._folder.glob("[!.]*.safetensors")):
            try:
                self._open(path)
            except (SafetensorError, OSError):
                log.warn(f"{path} is damaged, so its features are computed again.")

    def _open(self, path: Path) -> None:
        file = safe_open(path, "pt")
        self._files.update(dict.fromkeys(file.keys(), file))

    def __getitem__(self, key: str) -> Tensor:
        states: Tensor = self._files[key].get_tensor(key)
        return states

    def add(self, items: Mapping[str, Any]) -> dict[str, BadRecordError]:
        """Encodes the items that are not here yet. Returns why some could not be."""
        encoder = self._encoder
        sizes = {
            k: 2 * encoder.width * encoder.positions(items[k]) for k in items.keys() - self._files
        }
        if not sizes:
            return {}
        self._announce(len(sizes), sum(sizes.values()))
        keys = sorted(sizes, key=lambda key: (sizes[key], key))
        ready: dict[str, Tensor] = {}
        failures = {}
        starts = range(0, len(keys), BATCH_SIZE)
        for start in log.progress(starts, f"encoding {encoder.what}", "batches"):
            batch = keys[start : start + BATCH_SIZE]
            for key, states in zip(batch, encoder.encode([items[k] for k in batch]), strict=True):
                if isinstance(states, BadRecordError):
                    failures[key] = states
                else:
                    ready[key] = states.half().cpu().contiguous()
            is_full = len(ready) >= FILE_ITEMS or _total(sizes, ready) >= FILE_BYTES
            if ready and (is_full or start == starts[-1]):
                target = self._folder / f"{content_key(list(ready))[:16]}.safetensors"
                with atomic_file(target) as path:
                    save_file(ready, path)
                self._open(target)
                ready = {}
        return failures

    def _announce(self, count: int, size: int) -> None:
        what = f"the features of {count:,} {self._encoder.what} take {size / 1e6:,.1f} MB"
        self._folder.mkdir(parents=True, exist_ok=True)
        if size > shutil.disk_usage(self._folder).free:
            raise CapvarError(
                f"{what}, and {self._folder} has less room. Set CAPVAR_CACHE to a larger disk."
            )
        log.say(f"{what} in {self._folder}")


class ImageFeatures:
    """The states of image files, and why some have none."""

    def __init__(self, encoder: Encoder, files: Iterable[Path]) -> None:
        self.failures: dict[Path | None, BadRecordError] = {}
        self._keys: dict[Path, str] = {}
        for file in sorted(set(files)):
            try:
                self._keys[file] = image_digest(file)
            except BadRecordError as error:
                self.failures[file] = error
        self._store = FeatureStore(encoder)
        unread = self._store.add({key: file for file, key in self._keys.items()})
        self.failures |= {file: unread[key] for file, key in self._keys.items() if key in unread}

    def __getitem__(self, file: Path) -> Tensor:
        return self._store[self._keys[file]]


def _total(sizes: Mapping[str, int], keys: Iterable[str]) -> int:
    return sum(sizes[key] for key in keys)
