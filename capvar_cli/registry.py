"""Named things of one kind: capvar's own, and those that other packages add by an entry point."""

import pkgutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")


class Registry(Mapping[str, Item], Generic[Item]):
    """Each item has a `name` and an `order`, and adds itself when its module is imported."""

    def __init__(
        self, package: str, entry_points: str | None = None, also: Iterable[str] = ()
    ) -> None:
        """`also` names modules outside the package that hold items."""
        self._also = also
        self._package, self._entry_points = package, entry_points
        self._items: dict[str, Any] = {}
        self._is_loaded = False

    def add(self, item: Any) -> Any:
        if self._items.setdefault(item.name, item) is not item:
            raise ValueError(f"the name {item.name} is taken")
        return item

    def _load(self) -> None:
        from importlib.metadata import entry_points

        if self._is_loaded:
            return
        self._is_loaded = True
        for module in pkgutil.iter_modules(import_module(self._package).__path__):
            import_module(f"{self._package}.{module.name}")
        for name in self._also:
            import_module(name)
        for entry in entry_points(group=self._entry_points) if self._entry_points else ():
            try:
                self.add(entry.load())
            except Exception as error:  # another package's fault must not stop capvar's own work
                sys.stderr.write(f"capvar: warning: {entry.value} is left out: {error!r}\n")

    def __getitem__(self, name: str) -> Item:
        if name not in self._items:
            self._load()
        item: Item = self._items[name]
        return item

    def __iter__(self) -> Iterator[str]:
        self._load()
        return iter(sorted(self._items, key=lambda name: (self._items[name].order, name)))

    def __len__(self) -> int:
        self._load()
        return len(self._items)
