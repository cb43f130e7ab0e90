"""An epoch of train-desc, against the same model with its encoders run on every batch."""

import random
from pathlib import Path

import torch
from common import data_folder, show, timed
from describer_quality import flickr_records

from capvar_cli.training.describer.corpus import read_corpus
from capvar_cli.training.describer.encoders import ImageEncoder
from capvar_cli.training.describer.lstm import LstmWriter, new_extras
from capvar_cli.training.describer.settings import Recipe, Task
from capvar_cli.training.describer.train import make_batches, train_step

BATCHES = 8  # of the 313 in an epoch, since the peer would take most of an hour


class Uncached(LstmWriter):
    def _image_states(self, subjects):
        return self.encoder.encode([subject.file for subject in subjects])


def main(data: Path) -> None:
    recipe = Recipe()
    corpus = read_corpus(flickr_records(data), Task(), data / "flickr8k/images", 0)
    examples = [(subject, text) for subject in corpus.train for text in subject.texts]
    extras = new_extras(recipe, [text for _, text in examples])
    first, *batches = make_batches(examples, recipe.batch_size, random.Random(0))[: BATCHES + 1]
    cached, uncached = (kind(recipe, extras, "cpu") for kind in (LstmWriter, Uncached))
    cached.prepare([subject for batch in (first, *batches) for subject, _ in batch])
    uncached.encoder = ImageEncoder(recipe.image_encoder, recipe.pixels, "cpu")

    def rate(writer: LstmWriter) -> float:
        optimizer = torch.optim.Adam(writer.module.parameters(), fused=True)
        train_step(writer, optimizer, first, recipe.clip)
        seconds = timed(
            lambda: [train_step(writer, optimizer, batch, recipe.clip) for batch in batches]
        )
        return sum(map(len, batches)) / seconds

    ours, peer = rate(cached), rate(uncached)
    show("texts a second, with cached features", ours)
    show("texts a second, with the encoder on every batch", peer)
    show("ratio", ours / peer, "5 or more")


if __name__ == "__main__":
    main(data_folder(__doc__))
