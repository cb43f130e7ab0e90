"""Train the one-pass parser on captions with graphs, or on what teachers make of them."""

import hashlib
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import orjson
import torch

from capvar_cli import defaults
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.graphs.graph import Graph, factual_tuples, without_numbers
from capvar_cli.graphs.parser import save as saving
from capvar_cli.graphs.parser.alignment import align
from capvar_cli.graphs.parser.ensemble import Ensemble, mixed_precision
from capvar_cli.graphs.parser.examples import Example
from capvar_cli.graphs.parser.feeder import Feed, Step
from capvar_cli.graphs.parser.folder import FORMAT_VERSION, MANIFEST, passage_words, read_manifest
from capvar_cli.graphs.parser.labels import Labels
from capvar_cli.graphs.parser.load import load_base, load_teachers, piece_encoder
from capvar_cli.graphs.parser.network import Network
from capvar_cli.graphs.parser.settings import TrainingSettings
from capvar_cli.graphs.parser.words import split_passages
from capvar_cli.models.checkpoints import Checkpoint, stored_version
from capvar_cli.models.devices import torch_device
from capvar_cli.models.names import lasting_name, short_name
from capvar_cli.records import log

__all__ = ["TOKENS_PER_BATCH", "TrainingSettings", "train_parser"]

TOKENS_PER_BATCH = defaults.PARSER_BATCH_TOKENS
WARM_UP = 0.05
HEAD_RATE_FACTOR = 5
FORMAT_1_SETTINGS = ("base", "epochs", "composed", "learning_rate", "seed")


def _validate(graphs: Sequence[Graph], pairs: Sequence[tuple[str, Graph]]) -> dict[str, float]:
    scores = []
    for (_, graph), parsed in zip(pairs, graphs, strict=True):
        right, found = set(factual_tuples(graph)), set(factual_tuples(without_numbers(parsed)))
        scores.append(1.0 if right == found else 2 * len(right & found) / (len(right) + len(found)))
    return {
        "tuple_f1": round(100 * sum(scores) / len(scores), 2),
        "set_match": round(100 * scores.count(1.0) / len(scores), 2),
    }


def _aligned(pairs: Sequence[tuple[str, Graph]]) -> tuple[list[Example], Labels]:
    if not pairs:
        raise CapvarError(
            "there are no captions with graphs to train on. Name a file that has some."
        )
    examples, labels = align(pairs)
    if not examples:
        raise CapvarError(
            "no graph's objects were found in its caption, so nothing can be learned."
        )
    log.count("captions", len(examples))
    log.count("left out as too long or naming an absent object", len(pairs) - len(examples))
    return examples, labels


class _Learner:
    def __init__(
        self, network: Network, teachers: Ensemble | None, settings: TrainingSettings, device: str
    ) -> None:
        self._network, self._teachers = network, teachers
        self._settings, self._device = settings, device
        groups = [[p for p in part.parameters() if p.requires_grad] for part in network.children()]
        self._weights = [weight for group in groups for weight in group]
        self.optimizer = torch.optim.AdamW([{"params": group} for group in groups], fused=True)

    def learn(self, step: Step, done: float) -> torch.Tensor:
        """One update, when a share `done` of the run is over. Returns the loss."""
        rate = self._settings.learning_rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        for group, factor in zip(self.optimizer.param_groups, (1, HEAD_RATE_FACTOR), strict=True):
            group["lr"] = rate * factor
        batch, *for_teachers = (part.to(self._device) for part in step)
        taught = self._teachers.probabilities(for_teachers) if self._teachers else None
        with mixed_precision(self._device):
            loss: torch.Tensor = self._network(batch, taught)
        torch.autograd.backward(loss / self._settings.batch_tokens)
        torch.nn.utils.clip_grad_norm_(self._weights, 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()


def _save(
    network: Network,
    tokenizer: Any,
    labels: Labels,
    settings: TrainingSettings,
    epoch: int,
    out: Path,
) -> None:
    about = {**asdict(settings), "teachers": list(map(short_name, settings.teachers))}
    if settings.as_teacher:
        base = lasting_name(settings.base)
        saving.write_manifest(labels, {**about, "base": base, "epoch": epoch}, out)
    else:
        saving.export(network, tokenizer, labels, {**about, "epoch": epoch}, out)


def train_parser(
    pairs: Sequence[tuple[str, Graph]],
    out: Path,
    settings: TrainingSettings = TrainingSettings(),
    *,
    validation: Sequence[tuple[str, Graph]] = (),
    unlabelled: Sequence[str] = (),
    resume: bool = False,
    device: str = "auto",
) -> Iterator[dict[str, Any]]:
    """Yields a row after each epoch, when `out` holds that epoch's parser and checkpoint."""
    if unlabelled and not settings.teachers:
        raise UsageError("texts without graphs need a teacher to label them. Add --teacher.")
    examples, labels = _aligned(pairs)
    device = torch_device(device)
    # Otherwise several threads add up the heads' gradients in whatever order they finish.
    torch.use_deterministic_algorithms(device == "cpu", warn_only=True)
    version, identity = FORMAT_VERSION, [{**asdict(settings), "teachers": None}, pairs, unlabelled]
    older = {name: getattr(settings, name) for name in FORMAT_1_SETTINGS}
    if resume and stored_version(out) == 1 and settings == TrainingSettings(**older):
        # Such a run goes on in its own format, with the classes in its manifest. If it stopped
        # before writing one, it has finished a single epoch, and trains that again.
        resume = (out / MANIFEST).exists()
        if resume:
            version, labels = 1, Labels(**read_manifest(out)["labels"])
            identity = [older, pairs]
    teachers = None
    if settings.teachers:
        teachers, marks = load_teachers(settings.teachers, device)
        labels, identity = teachers.labels, [*identity, marks]
        limit = passage_words(version)
        examples += teachers.label([w for text in unlabelled for w in split_passages(text, limit)])
        log.count("texts labelled by the teachers", len(unlabelled))
    torch.manual_seed(settings.seed)
    encoder, tokenizer = load_base(settings.base, settings.layers, settings.as_teacher)
    network = Network(encoder, encoder.config.hidden_size, labels, version > 1).to(device)
    learner = _Learner(network, teachers, settings, device)
    pieces = [piece_encoder(tokenizer), *(teachers.pieces if teachers else ())]
    feed = Feed(examples, labels, pieces, settings, passage_words(version))

    out.mkdir(parents=True, exist_ok=True)
    run = hashlib.sha256(orjson.dumps(identity)).hexdigest()
    checkpoint = Checkpoint(out, version, run, network, learner.optimizer)
    finished = checkpoint.restore().get("epoch", 0) if resume else 0
    if finished:  # the run may have stopped between the checkpoint and the export
        _save(network, tokenizer, labels, settings, finished, out)
    parts = feed.parts_after(finished, device)
    for epoch in range(finished + 1, settings.epochs + 1):
        # Seeded by epoch, so that a resumed run equals an unbroken one.
        torch.manual_seed(random.Random(f"{settings.seed}/{epoch}").getrandbits(32))
        network.train()
        started, total = time.monotonic(), torch.zeros((), device=device)
        for number in log.progress(range(feed.parts), f"epoch {epoch}", "parts"):
            steps = next(parts)
            for count, step in enumerate(steps):
                in_epoch = (number + (count + 0.5) / len(steps)) / feed.parts
                total += learner.learn(step, (epoch - 1 + in_epoch) / settings.epochs)
        checkpoint.save({"epoch": epoch})
        _save(network, tokenizer, labels, settings, epoch, out)
        scores = {}
        if validation:
            parser = Ensemble([network.eval()], pieces[:1], labels, device)
            texts = [text for text, _ in validation]
            scores = _validate(parser.parse(texts, passage_words(version)), validation)
        loss, seconds = round(total.item() / feed.size, 4), round(time.monotonic() - started)
        yield {"epoch": epoch, "loss": loss, **scores, "seconds": seconds}
