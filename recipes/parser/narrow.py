"""Give a parser narrow feed-forward layers for short passages, taught to answer as its own do."""

import argparse
import copy
import hashlib
import shutil
import tempfile
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path

import torch
from ctranslate2.converters.transformers import BertLoader
from torch import Tensor, nn

from capvar_cli.graphs.parser.decoder import Labels
from capvar_cli.graphs.parser.onepass import NARROW, NARROW_VERSION, read_manifest, zstd
from capvar_cli.models.devices import placement
from capvar_cli.models.hub import CHECKPOINT
from capvar_cli.records.files import atomic_file
from capvar_cli.training.parser.examples import align, read_corpus
from capvar_cli.training.parser.network import Batch, Network
from capvar_cli.training.parser.train import (
    Feed,
    TrainingSettings,
    load_base,
    load_teachers,
    write_manifest,
)

# Of 1,536 in each layer. The lower layers miss theirs most.
WIDTHS = (768, 640, 512, 512, 384, 384)
# They learn from passages of so many words, and read only those of so many word pieces.
TAUGHT_WORDS, SHORT_PIECES = 48, 20
# What may change. The embeddings and the inputs of attention stay as they are.
TAUGHT = ("intermediate", "output")
CALIBRATION_BATCHES = 80
LEARNING_RATE, WARM_UP, BATCH_TOKENS = 4e-4, 0.03, 1024
# The weight of the heads' answers, for each token, beside the error in the states.
ANSWERS = 4
# The window has to reach from the end of the narrow model to the start of the whole one.
PATCH = {
    zstd.CompressionParameter.window_log: 27,
    zstd.CompressionParameter.enable_long_distance_matching: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


@torch.no_grad()
def gram_matrices(network: Network, batches: Iterable[Batch]) -> list[Tensor]:
    """For each layer, the products of its neurons' values. A last neuron of ones is the bias."""
    layers, seen = network.encoder.encoder.layer, []
    hooks = [
        layer.intermediate.register_forward_hook(lambda _, __, values: seen.append(values))
        for layer in layers
    ]
    grams = [0] * len(layers)
    for batch in batches:
        network.words(batch)
        for number, values in enumerate(seen):
            rows = nn.functional.pad(values[batch.attention_mask.bool()], (0, 1), value=1)
            grams[number] += (rows.T @ rows).double()
        seen.clear()
    for hook in hooks:
        hook.remove()
    return grams


@torch.no_grad()
def narrow_layer(layer: nn.Module, gram: Tensor, width: int) -> None:
    """Optimal Brain Surgeon: drop the neuron that the others best stand in for, and again."""
    inner, outer = layer.intermediate.dense, layer.output.dense
    inverse = torch.linalg.inv(gram + 1e-4 * gram.diag().mean() * torch.eye(len(gram)))
    weights = torch.column_stack([outer.weight, outer.bias]).double()
    is_kept = torch.ones(len(gram) - 1, dtype=torch.bool)
    while is_kept.sum() > width:
        costs = (weights.square().sum(0) / inverse.diag())[:-1]
        dropped = costs.masked_fill(~is_kept, torch.inf).argmin()
        row, scale = inverse[dropped].clone(), -1 / float(inverse[dropped, dropped])
        weights.addr_(weights[:, dropped].clone(), row, alpha=scale)
        inverse.addr_(row, row, alpha=scale)
        is_kept[dropped] = False
    inner.weight, inner.bias = (
        nn.Parameter(inner.weight[is_kept]),
        nn.Parameter(inner.bias[is_kept]),
    )
    outer.weight = nn.Parameter(weights[:, :-1][:, is_kept].float())
    outer.bias.copy_(weights[:, -1])


def states(network: Network, batch: Batch) -> tuple[list[Tensor], Tensor]:
    """Of each layer's tokens, and of the words as the heads get them."""
    layers = network.encoder(batch.ids, batch.attention_mask, output_hidden_states=True)
    last, is_token = layers.last_hidden_state, batch.attention_mask.bool()
    words = last.take_along_dim(batch.word_starts[..., None], 1)
    return [layer[is_token] for layer in layers.hidden_states[1:]], words


def loss_of(student: Network, teacher: Network, batch: Batch) -> Tensor:
    with torch.no_grad():
        targets, words = states(teacher, batch)
        taught = teacher.heads(words, batch).probabilities()
    found, words = states(student, batch)
    errors = torch.stack(
        [(a - b).square().mean() / b.var(0).mean() for a, b in zip(found, targets, strict=True)]
    )
    answers = student.heads.loss(words, batch, taught) / BATCH_TOKENS
    return errors.mean() + errors[-1] + ANSWERS * answers


def export(student: Network, tokenizer: object, labels: Labels, wide: Path, out: Path) -> None:
    """Layers of unequal width have no form in transformers' files, so this converts in memory."""
    model = BertLoader()(student.encoder, tokenizer)
    model.validate()
    model.optimize("int8")
    shutil.copytree(wide, out, dirs_exist_ok=True, ignore=shutil.ignore_patterns(CHECKPOINT))
    with tempfile.TemporaryDirectory() as scratch:
        model.save(scratch)
        taught = Path(scratch, "model.bin").read_bytes()
    whole = zstd.ZstdDict((wide / "model.bin").read_bytes(), is_raw=True)
    (out / NARROW).write_bytes(zstd.compress(taught, options=PATCH, zstd_dict=whole.as_prefix))
    about = read_manifest(wide)
    del about["labels"]
    digest = hashlib.sha256(f"{about['digest']} {SHORT_PIECES}".encode() + taught)
    narrow = {"format": NARROW_VERSION, "pieces": SHORT_PIECES, "widths": WIDTHS}
    write_manifest(labels, about | {"digest": digest.hexdigest()[:8], "narrow": narrow}, out)


def main(wide: Path, files: list[Path], out: Path, epochs: int) -> None:
    teachers, _ = load_teachers([str(wide)], placement("cpu"))
    (teacher,), labels = teachers.networks, teachers.labels
    _, tokenizer = load_base(read_manifest(wide)["base"], None, as_teacher=False)
    # The graphs only say which pairs of words to ask the heads about.
    examples, _ = align(list(read_corpus(files)))
    settings = TrainingSettings(
        str(wide), epochs, 0.15, LEARNING_RATE, 0, BATCH_TOKENS, None, False, (str(wide),)
    )
    feed = Feed(examples, labels, teachers.pieces, settings, TAUGHT_WORDS)
    first = islice(chain.from_iterable(feed.parts_after(0, "cpu")), CALIBRATION_BATCHES)
    grams = gram_matrices(teacher, (batch for (batch,) in first))
    student = copy.deepcopy(teacher)
    for layer, gram, width in zip(student.encoder.encoder.layer, grams, WIDTHS, strict=True):
        narrow_layer(layer, gram, width)

    layers = student.requires_grad_(False).encoder.encoder.named_parameters()
    weights = [w.requires_grad_() for name, w in layers if any(part in name for part in TAUGHT)]
    optimizer = torch.optim.Adam(weights, fused=True)
    checkpoint, start = out.with_name(f"{out.name}.checkpoint"), 0
    if checkpoint.exists():
        start, network, moments = torch.load(checkpoint)
        student.load_state_dict(network)
        optimizer.load_state_dict(moments)
    for number in range(start, epochs * feed.parts):
        steps, total = feed[number], 0.0
        for count, (batch,) in enumerate(steps):
            done = (number + (count + 0.5) / len(steps)) / (epochs * feed.parts)
            share = min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * share
            (loss := loss_of(student, teacher, batch)).backward()
            nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            optimizer.zero_grad()
            total += loss.item() / len(steps)
        print(f"part {number + 1} of {epochs * feed.parts}: loss {total:.4f}", flush=True)
        with atomic_file(checkpoint) as path:
            torch.save((number + 1, student.state_dict(), optimizer.state_dict()), path)
    export(student, tokenizer, labels, wide, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wide", type=Path, help="a six-layer parser's folder, with its checkpoint")
    parser.add_argument("files", type=Path, nargs="+", help="records with `text` and `graph`")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=2)
    torch.set_flush_denormal(True)  # for the whole process, and so not in `main`
    main(**vars(parser.parse_args()))
