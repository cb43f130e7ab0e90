"""What `train-desc` learns of Flickr8k, and how much of that is lost with the wrong images."""

import tempfile
from pathlib import Path

from common import arguments, flickr8k

import capvar_cli as capvar

EPOCHS = {"pretrained": 2, "laptop": 6}

if __name__ == "__main__":
    given = arguments(__doc__, train=200, val=10, test=50)
    records = [
        record | {"split": split}
        for split in ("train", "val", "test")
        for record in flickr8k(given.data, split, getattr(given, split))
    ]
    common = {"images": given.data / "flickr8k" / "images", "quiet": True}
    with tempfile.TemporaryDirectory() as scratch:
        for preset, epochs in EPOCHS.items():
            model = Path(scratch, preset)
            capvar.train_desc(records, out=model, preset=preset, epochs=epochs, **common)
            for shuffle in ("none", "images"):
                texts = capvar.describe(
                    records, model=model, split="test", shuffle=shuffle, **common
                )
                (row,) = capvar.score(texts, metric="cider_d", summary=True, quiet=True)
                cider = "{score:.3f} ({low:.3f} to {high:.3f})".format(**row)
                print(f"{preset}, --shuffle {shuffle}: CIDEr-D {cider}", flush=True)
