"""Train the linker of `union --merge linked`."""

import argparse
import random
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from labelled import Images, Labelled, flickr_images, own_images, unlabelled_images
from safetensors.numpy import save
from sklearn.neural_network import MLPClassifier
from substitutes import learn_substitutes

from capvar_cli.graphs.graph import without_objects
from capvar_cli.graphs.linker import SHIPPED_LINKER, Network, after_rounds
from capvar_cli.graphs.mentions import Lexicon, Scene, caption_of
from capvar_cli.graphs.merger import Merger, MergeSettings

ROUNDS, FITS, HIDDEN, DECAY, RATE, EPOCHS = 2, 3, 32, 0.1, 0.005, 8
# Each Crossmodal-3600 image is seen in random draws of so many of its captions.
DRAWS = (2, 2, 2, 3, 3, 4, 5, 5, 8, 13, 29)
# A draw gives at most so many pairs, so that no image outweighs the others.
MOST_PAIRS = 200
FORMAT = 1


class Example(NamedTuple):
    scene: Scene
    same: np.ndarray  # of each pair of mentions
    known: np.ndarray


def example(captions: list[Labelled], lexicon: Lexicon) -> Example | None:
    captions = [caption for caption in captions if caption.graph["objects"]]
    if len(captions) < 2:
        return None
    read, things = [caption_of(caption.graph) for caption in captions], []
    for caption, mentions in zip(captions, read, strict=True):
        found = {at: caption.things.get(name, "") for name, at in mentions.positions.items()}
        things += [found[at] for at in range(len(mentions.lemmas))]
    scene, labels = Scene(read, lexicon), np.array(things)
    known = (labels != "") & (labels != "")[:, None] & ~scene.in_one_caption
    return Example(scene, labels == labels[:, None], known)


def examples(images: Images, lexicon: Lexicon, sizes: Iterable[int] = ()) -> list[Example]:
    rng, draws = random.Random(min(images)), []
    for captions in images.values():
        draws += [rng.sample(captions, min(size, len(captions))) for size in sizes] or [captions]
    return [found for draw in draws if (found := example(draw, lexicon))]


def cut_short(images: Images, lexicon: Lexicon, times: int) -> list[Example]:
    """Two captions of each image with only their first objects, as terse captions are."""
    rng, draws = random.Random(min(images)), []
    for captions in times * list(images.values()):
        kept = rng.choice((1, 2))
        draws.append(
            [
                caption._replace(
                    graph=without_objects(caption.graph, caption.graph["objects"][kept:])
                )
                for caption in rng.sample(captions, 2)
            ]
        )
    return [found for draw in draws if (found := example(draw, lexicon))]


def _pairs(item: Example, networks: list[Network], rng: np.random.Generator) -> tuple:
    """The next network's inputs, and the right answers."""
    scene = item.scene
    if networks:
        chances, wanted = after_rounds(scene, networks)
    else:
        wanted = ~scene.by_mention(scene.contradictions)
    rows, columns = (wanted & item.known).nonzero()
    chosen = rng.permutation(len(rows))[:MOST_PAIRS]
    rows, columns = rows[chosen], columns[chosen]
    if networks:
        return scene.of_mentions(chances).table(rows, columns), item.same[rows, columns]
    return scene.of_names.table(scene.name_of[rows], scene.name_of[columns]), item.same[
        rows, columns
    ]


def _fit(inputs: np.ndarray, answers: np.ndarray, seed: int) -> Network:
    """The weights are the mean over the later epochs."""
    mean, spread = inputs.mean(0), inputs.std(0) + 0.1
    inputs, kept = (inputs - mean) / spread, []
    state = np.random.RandomState(seed)
    model = MLPClassifier(
        [HIDDEN], alpha=DECAY, batch_size=512, learning_rate_init=RATE, random_state=state
    )
    for _ in range(EPOCHS):
        model.partial_fit(inputs, answers, classes=[False, True])
        kept.append([values.copy() for values in (*model.coefs_, *model.intercepts_)])
    hidden, out, hidden_bias, out_bias = (
        np.mean(values, 0) for values in zip(*kept[EPOCHS // 4 :], strict=True)
    )
    hidden /= spread[:, None]
    return Network(hidden, hidden_bias - mean @ hidden, out[:, 0], out_bias)


def _fit_several(inputs: np.ndarray, answers: np.ndarray) -> Network:
    """One network that gives the mean of several. A single one is erratic on rare names."""
    fits = (_fit(inputs, answers, seed) for seed in range(FITS))
    hidden, hidden_bias, out, out_bias = zip(*fits, strict=True)
    return Network(
        np.hstack(hidden), np.hstack(hidden_bias), np.hstack(out) / FITS, np.mean(out_bias, 0)
    )


def train(items: list[Example]) -> list[Network]:
    networks, rng = [], np.random.default_rng(0)
    for _ in range(1 + ROUNDS):
        pairs = [_pairs(item, networks, rng) for item in items]
        networks.append(_fit_several(*map(np.concatenate, zip(*pairs, strict=True))))
    return networks


def write_networks(networks: list[Network], path: Path) -> None:
    tensors = {
        f"{number}.{name}": np.ascontiguousarray(values, np.float16)
        for number, network in enumerate(networks)
        for name, values in network._asdict().items()
    }
    path.write_bytes(save(tensors, {"format": str(FORMAT)}))


def flickr_examples(images: Images, lexicon: Lexicon) -> list[Example]:
    return (
        examples(images, lexicon) + examples(images, lexicon, [2]) + cut_short(images, lexicon, 2)
    )


def own_examples(data: Path, lexicon: Lexicon) -> list[Example]:
    crossmodal, long = own_images(data, "train")
    terse = cut_short(crossmodal, lexicon, 12)
    return examples(crossmodal, lexicon, DRAWS) + terse + 2 * examples(long, lexicon)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data (docs/benchmarks.md)")
    parser.add_argument("--out", type=Path, default=SHIPPED_LINKER)
    options, embed = parser.parse_args(), Merger(MergeSettings(), "auto").embed
    substitutes = learn_substitutes(unlabelled_images(options.data), embed)
    words = Lexicon(embed, substitutes)
    flickr = flickr_examples(flickr_images(options.data, namesakes=True), words)
    write_networks([substitutes, *train(flickr + own_examples(options.data, words))], options.out)
