"""Train the one-pass parser on captions with graphs, or on what teachers make of them."""

import hashlib
import pickle
import random
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from statistics import mean
from typing import Any

import orjson
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from transformers import AutoModel, AutoTokenizer

from capvar_cli.engine.machine import cpu_count
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.graphs.graph import Graph, factual_tuples, without_numbers
from capvar_cli.graphs.parser import onepass, words
from capvar_cli.graphs.parser.decoder import Labels
from capvar_cli.graphs.parser.onepass import FORMAT_VERSION, MANIFEST, read_manifest
from capvar_cli.graphs.parser.words import PieceEncoder
from capvar_cli.models import checkpoints
from capvar_cli.models.devices import Placement, placement
from capvar_cli.models.hub import CHECKPOINT, from_pretrained, lasting_name, short_name
from capvar_cli.models.int8 import convert
from capvar_cli.records import log
from capvar_cli.records.files import atomic_file
from capvar_cli.records.kinds import EpochRow
from capvar_cli.training.parser.augment import Composer, Narrator, Varier, cut
from capvar_cli.training.parser.examples import Example, align
from capvar_cli.training.parser.network import Batch, Ensemble, Network, by_length, make_batch


@dataclass(frozen=True)
class TrainingSettings:
    """The options of a run. A parser's manifest keeps them, and its checkpoint their digest."""

    base: str
    epochs: int
    composed: float
    learning_rate: float
    seed: int
    batch_tokens: int
    layers: int | None
    as_teacher: bool
    teachers: tuple[str, ...]


# Enough that texts of like length can be found for each batch.
BATCHES_PER_PART = 24
TYPICAL_TOKENS = 16
# Of the composed texts, those of several sentences or with a denial.
NARRATED_SHARE = 0.35
# Of all texts, where teachers give the labels.
VARIED_SHARE = 0.5
TEACHER_TYPES = ("bert", "mpnet", "roberta")
WARM_UP = 0.05
HEAD_RATE_FACTOR = 5
# The settings that format 1 did not have, with the values that it used.
FORMAT_1_FIXED = {"batch_tokens": 512, "layers": None, "as_teacher": False, "teachers": ()}

# A batch in the word pieces of the network that learns, and then of each teacher.
Step = list[Batch]


class Feed(Dataset[list[Step]]):
    """Each epoch comes in `parts`. A part depends on its number and the seed alone."""

    def __init__(
        self,
        examples: Sequence[Example],
        labels: Labels,
        pieces: Sequence[PieceEncoder],
        settings: TrainingSettings,
        passage_words: int,
    ) -> None:
        self._labels, self._pieces, self._settings = labels, pieces, settings
        self._passage_words = passage_words
        self._examples = self._passages(examples)
        self._composer, self._narrator = Composer(self._examples), Narrator(self._examples)
        self._varier = Varier(self._examples) if settings.teachers else None
        self.size = round(len(self._examples) * (1 + settings.composed))
        tokens = self.size * TYPICAL_TOKENS
        self.parts = max(1, tokens // (BATCHES_PER_PART * max(settings.batch_tokens, 2048)))
        self._shuffled = lru_cache(maxsize=1)(self._shuffle)

    def _passages(self, examples: Sequence[Example]) -> list[Example]:
        passages = []
        for example in examples:
            if len(example.words) <= words.MAX_WINDOW_WORDS and words.STOP not in example.words:
                passages.append(example)
            else:
                ranges = words.passage_ranges(example.words, self._passage_words)
                passages += [cut(example, start, end) for start, end in ranges]
        return passages

    def _shuffle(self, epoch: int) -> list[Example]:
        rng = random.Random(f"{self._settings.seed}/{epoch}")
        return rng.sample(self._examples, len(self._examples))

    def __getitem__(self, number: int) -> list[Step]:
        epoch, part = divmod(number, self.parts)
        rng = random.Random(f"{self._settings.seed}/{epoch}/{part}")
        examples = self._shuffled(epoch)[part :: self.parts]
        count = round(self._settings.composed * len(examples))
        narrated = round(NARRATED_SHARE * count)
        composed = self._composer.compose(count - narrated, rng)
        examples += self._passages(composed + self._narrator.compose(narrated, rng))
        if self._varier:
            vary = self._varier.vary
            examples = [
                vary(example, rng) if rng.random() < VARIED_SHARE else example
                for example in examples
            ]
        lengths = [len(self._pieces[0].encode(example.words)[0]) for example in examples]
        groups = by_length(lengths, self._settings.batch_tokens, rng)
        return [self._step([examples[index] for index in group]) for group in groups]

    def _step(self, examples: list[Example]) -> Step:
        batch = make_batch(examples, self._pieces[0], self._labels)
        others = {
            splitter: batch.with_pieces(examples, splitter) for splitter in set(self._pieces[1:])
        }
        return [batch, *(others[splitter] for splitter in self._pieces[1:])]

    def parts_after(self, epochs: int, device: str) -> Iterator[list[Step]]:
        """A GPU would wait for Python, so there other processes make the batches ahead."""
        numbers = range(epochs * self.parts, self._settings.epochs * self.parts)
        if device != "cuda" or sys.platform != "linux":
            return map(self.__getitem__, numbers)
        # As bytes, since each shared tensor would hold a file open.
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=numbers,
            num_workers=cpu_count(),
            collate_fn=pickle.dumps,
            multiprocessing_context="fork",
            generator=torch.Generator(),
        )
        return map(pickle.loads, loader)


def load_base(base: str, layers: int | None, as_teacher: bool) -> tuple[Any, Any]:
    """The encoder and its tokeniser."""
    encoder = from_pretrained(AutoModel, base, dtype=torch.float32)
    kind = encoder.config.model_type
    # Words are split one by one, and RoBERTa knows each by the space before it.
    spacing = {"add_prefix_space": True} if kind == "roberta" else {}
    tokenizer = from_pretrained(AutoTokenizer, base, **spacing)
    if kind not in (TEACHER_TYPES if as_teacher else ("bert",)):
        raise CapvarError(
            f"--base {base} is not a BERT encoder. Choose one that is. With --as-teacher, it can "
            "also be MPNet or RoBERTa."
        )
    if layers:
        every = encoder.encoder.layer
        if layers > len(every):
            raise UsageError(f"--layers {layers}: the encoder has only {len(every)}. Lower it.")
        spread = [every[number * len(every) // layers] for number in range(layers)]
        encoder.encoder.layer, encoder.config.num_hidden_layers = nn.ModuleList(spread), layers
    # Words that training never sees keep their place among those that it does.
    encoder.embeddings.word_embeddings.requires_grad_(False)
    return encoder, tokenizer


def piece_encoder(tokenizer: Any) -> PieceEncoder:
    return PieceEncoder(Tokenizer.from_str(tokenizer.backend_tokenizer.to_str()))


def load_teachers(folders: Sequence[str], place: Placement) -> tuple[Ensemble, list[str]]:
    """The ensemble, and for each teacher what tells its run and epoch from any other."""
    networks, pieces, identities, all_labels = [], [], [], []
    by_base: dict[str, PieceEncoder] = {}
    for folder in map(Path, folders):
        if not (folder / CHECKPOINT).exists():
            raise UsageError(f"--teacher {folder} has no {CHECKPOINT}. Name train-parser's --out.")
        manifest = read_manifest(folder)
        all_labels.append(Labels(**manifest["labels"]))
        if all_labels[-1] != all_labels[0]:
            raise UsageError(
                f"the teachers {folders[0]} and {folder} learned from different data. "
                "Train them on the same files."
            )
        encoder, tokenizer = load_base(manifest["base"], manifest.get("layers"), as_teacher=True)
        network = Network(encoder, all_labels[0], manifest["format"] > 1)
        tensors, about = checkpoints.load_tensors(folder / CHECKPOINT, FORMAT_VERSION)
        checkpoints.restore_weights(network, tensors)
        networks.append(network.to(place.device).eval())
        pieces.append(by_base.setdefault(manifest["base"], piece_encoder(tokenizer)))
        identities.append(orjson.dumps(about).decode())
    return Ensemble(networks, pieces, all_labels[0], place), identities


def _export(network: Network, tokenizer: Any, labels: Labels, out: Path) -> str:
    """Writes the parser in int8, and returns its digest."""
    with tempfile.TemporaryDirectory(dir=out, prefix=".part-") as scratch:
        floats, ready = Path(scratch, "float"), Path(scratch, "int8")
        network.encoder.save_pretrained(floats)
        tokenizer.save_pretrained(floats)
        convert(str(floats), ready)
        tokenizer.backend_tokenizer.save(str(ready / onepass.TOKENIZER), pretty=False)
        heads = {name: value.half().cpu() for name, value in network.heads.state_dict().items()}
        save_file(heads, ready / onepass.HEADS)
        digest = hashlib.sha256(orjson.dumps(labels))
        for path in sorted(ready.iterdir()):
            digest.update(path.read_bytes())
            path.chmod(0o644)
            path.replace(out / path.name)
    return digest.hexdigest()[:8]


def write_manifest(labels: Labels, about: dict[str, Any], out: Path) -> None:
    manifest = {"format": FORMAT_VERSION, **about, "labels": asdict(labels)}
    with atomic_file(out / MANIFEST) as path:
        path.write_bytes(orjson.dumps(manifest) + b"\n")


def _validate(graphs: Sequence[Graph], pairs: Sequence[tuple[str, Graph]]) -> tuple[float, float]:
    """The mean F1 of the tuples, and the share of graphs that are wholly right."""
    scores = []
    for (_, graph), parsed in zip(pairs, graphs, strict=True):
        right, found = set(factual_tuples(graph)), set(factual_tuples(without_numbers(parsed)))
        scores.append(1.0 if right == found else 2 * len(right & found) / (len(right) + len(found)))
    return round(100 * mean(scores), 2), round(100 * scores.count(1.0) / len(scores), 2)


def _aligned(pairs: Sequence[tuple[str, Graph]]) -> tuple[list[Example], Labels]:
    if not pairs:
        raise CapvarError("there are no captions with graphs to train on. Name a file with some.")
    examples, labels = align(pairs)
    if not examples:
        raise CapvarError("no graph's objects are in its caption, so nothing can be learned.")
    log.count("captions", len(examples))
    log.count("left out as too long or naming an absent object", len(pairs) - len(examples))
    return examples, labels


def _loss(network: Network, step: Step, teachers: Ensemble | None, place: Placement) -> Tensor:
    batch, *for_teachers = (part.to(place.device) for part in step)
    taught = teachers.mean(teachers.words(for_teachers), for_teachers[0]) if teachers else None
    with place.autocast(on_cpu=False):
        return network.heads.loss(network.words(batch), batch, taught)


def _update(optimizer: torch.optim.Optimizer, highest_rate: float, done: float) -> None:
    """One step of the encoder and the heads, when a share `done` of the run is over."""
    rate = highest_rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
    encoder, heads = optimizer.param_groups
    encoder["lr"], heads["lr"] = rate, rate * HEAD_RATE_FACTOR
    nn.utils.clip_grad_norm_(encoder["params"] + heads["params"], 1.0)
    optimizer.step()
    optimizer.zero_grad()


def train_parser(
    pairs: Sequence[tuple[str, Graph]],
    validation: Sequence[tuple[str, Graph]],
    unlabelled: Sequence[str],
    out: Path,
    settings: TrainingSettings,
    resume: bool,
    device: str,
) -> Iterator[EpochRow]:
    """Yields a row after each epoch, when `out` holds that epoch's parser and checkpoint."""
    examples, labels = _aligned(pairs)
    place, options = placement(device), asdict(settings)
    # Otherwise several threads add up the heads' gradients in whatever order they finish.
    torch.use_deterministic_algorithms(place.device == "cpu", warn_only=True)
    version, identity = FORMAT_VERSION, [{**options, "teachers": None}, pairs, unlabelled]
    is_format_1 = checkpoints.about_checkpoint(out).get("format") == 1
    if resume and is_format_1 and FORMAT_1_FIXED.items() <= options.items():
        # Such a run goes on in its own format, with the classes in its manifest. If it stopped
        # before writing one, it has finished a single epoch, and trains that again.
        resume = (out / MANIFEST).exists()
        if resume:
            version, labels = 1, Labels(**read_manifest(out)["labels"])
            identity = [{k: v for k, v in options.items() if k not in FORMAT_1_FIXED}, pairs]
    teachers, limit = None, onepass.passage_words(version)
    if settings.teachers:
        teachers, identities = load_teachers(settings.teachers, place)
        labels, identity = teachers.labels, [*identity, identities]
        passages = [part for text in unlabelled for part in words.split_passages(text, limit)]
        examples += teachers.label(passages)
        log.count("texts labelled by the teachers", len(unlabelled))
    torch.manual_seed(settings.seed)
    encoder, tokenizer = load_base(settings.base, settings.layers, settings.as_teacher)
    network = Network(encoder, labels, version > 1).to(place.device)
    groups = [[p for p in part.parameters() if p.requires_grad] for part in network.children()]
    optimizer = torch.optim.AdamW([{"params": group} for group in groups], fused=True)
    pieces = [piece_encoder(tokenizer), *(teachers.pieces if teachers else ())]
    feed = Feed(examples, labels, pieces, settings, limit)

    def save(epoch: int) -> None:
        about = {**options, "teachers": list(map(short_name, settings.teachers)), "epoch": epoch}
        if settings.as_teacher:
            about["base"] = lasting_name(settings.base)
        else:
            about = {"format": version, "digest": _export(network, tokenizer, labels, out), **about}
        write_manifest(labels, about, out)

    out.mkdir(parents=True, exist_ok=True)
    run = hashlib.sha256(orjson.dumps(identity)).hexdigest()
    checkpoint = checkpoints.Checkpoint(out, version, run, network, optimizer)
    finished = checkpoint.restore().get("epoch", 0) if resume else 0
    if finished:  # the run may have stopped between the checkpoint and the export
        save(finished)
    parts = feed.parts_after(finished, place.device)
    for epoch in range(finished + 1, settings.epochs + 1):
        # Seeded by epoch, so that a resumed run equals an unbroken one.
        torch.manual_seed(random.Random(f"{settings.seed}/{epoch}").getrandbits(32))
        network.train()
        started, total = time.monotonic(), torch.zeros((), device=place.device)
        for number in log.progress(range(feed.parts), f"epoch {epoch}", "parts"):
            steps = next(parts)
            for count, step in enumerate(steps):
                loss = _loss(network, step, teachers, place)
                torch.autograd.backward(loss / settings.batch_tokens)
                in_epoch = (number + (count + 0.5) / len(steps)) / feed.parts
                _update(optimizer, settings.learning_rate, (epoch - 1 + in_epoch) / settings.epochs)
                total += loss.detach()
        checkpoint.save({"epoch": epoch})
        save(epoch)
        mean_loss, seconds = round(total.item() / feed.size, 4), round(time.monotonic() - started)
        row: EpochRow = {"epoch": epoch, "loss": mean_loss, "seconds": seconds}
        if validation:
            parser = Ensemble([network.eval()], pieces[:1], labels, place)
            graphs = parser.parse([text for text, _ in validation], limit)
            row["tuple_f1"], row["set_match"] = _validate(graphs, validation)
        yield row
