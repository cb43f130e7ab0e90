import pytest
import torch

from capvar_cli.training.describer.features import FILE_ITEMS, FeatureStore


class Doubler:
    what, identity, width = "numbers", "doubler", 1

    def __init__(self, stop_after=None):
        self.seen, self._stop_after = 0, stop_after

    def positions(self, item):
        return 1

    def encode(self, items):
        if self._stop_after and self.seen >= self._stop_after:
            raise KeyboardInterrupt
        self.seen += len(items)
        return [torch.tensor([[2.0 * item]]) for item in items]


def test_an_interrupted_run_keeps_its_small_features_too(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPVAR_CACHE", str(tmp_path))
    items = {f"n{number}": number for number in range(FILE_ITEMS + 100)}
    with pytest.raises(KeyboardInterrupt):
        FeatureStore(Doubler(stop_after=FILE_ITEMS + 50)).add(items)
    store = FeatureStore(encoder := Doubler())
    store.add(items)
    assert encoder.seen == 100
    assert all(store[key].item() == 2 * number for key, number in items.items())
