"""`train-desc`: one loop for the LSTM, the T5 and pretrained captioners."""

import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from capvar_cli.engine.cache import content_key
from capvar_cli.engine.machine import cpu_count
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.models.checkpoints import Checkpoint
from capvar_cli.models.devices import torch_device
from capvar_cli.models.names import short_name
from capvar_cli.records import log
from capvar_cli.records.kinds import KIND_FIELD
from capvar_cli.records.record import Record
from capvar_cli.training.describer.corpus import Corpus, without_files
from capvar_cli.training.describer.folder import Describer, build_writer, save_describer
from capvar_cli.training.describer.lstm import new_extras
from capvar_cli.training.describer.seq2seq import new_seq2seq_extras
from capvar_cli.training.describer.settings import Recipe
from capvar_cli.training.describer.subjects import Subject, shuffled
from capvar_cli.training.describer.tokens import split_words
from capvar_cli.training.describer.validation import compare_with_copying, validate
from capvar_cli.training.describer.writer import Writer

# A T5 takes as long to write one subject's texts as to learn five others.
SEQ2SEQ_VALIDATION = 200
WARM_UP = 0.05
Example = tuple[Subject, str]


def make_batches(examples: Sequence[Example], size: int, rng: random.Random) -> list[list[Example]]:
    """In random order. A batch's texts are about equally long, which spares padding."""
    ordered = sorted(examples, key=lambda example: len(example[1]) * rng.uniform(0.85, 1.15))
    batches = [ordered[start : start + size] for start in range(0, len(ordered), size)]
    rng.shuffle(batches)
    return batches


def padded_batches(
    examples: Sequence[Example], size: int, rng: random.Random
) -> list[list[Example]]:
    """For a model that reads its contexts at every step, so that their length counts too."""
    groups = math.isqrt(len(examples) // size) or 1
    step = size * math.ceil(len(examples) / size / groups)
    ordered = sorted(
        examples, key=lambda e: len(e[0].context) * rng.uniform(0.9, 1.1) + rng.random()
    )
    batches = [
        batch
        for start in range(0, len(ordered), step)
        for batch in make_batches(ordered[start : start + step], size, rng)
    ]
    rng.shuffle(batches)
    return batches


def learning_rate(recipe: Recipe, epoch: int, done: float) -> float:
    """A T5's rises and falls within each epoch, so that any epoch can be the last."""
    shape = min(done / WARM_UP, 1.05 - done, 1) if recipe.is_seq2seq else 1
    return recipe.learning_rate * recipe.decay ** (epoch - 1) * shape


def train_step(
    writer: Writer, optimizer: torch.optim.Optimizer, batch: Sequence[Example], clip: float
) -> float:
    loss = writer.loss([subject for subject, _ in batch], [text for _, text in batch])
    if not math.isfinite(loss.item()):
        raise CapvarError("the loss is no longer a number. Train with a lower --learning-rate.")
    loss.backward()
    torch.nn.utils.clip_grad_value_(writer.module.parameters(), clip)
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


def train_describer(
    corpus: Corpus,
    out: Path,
    epochs: int,
    recipe: Recipe = Recipe(),
    *,
    resume: bool = False,
    device: str = "auto",
) -> Iterator[Record]:
    """Yields a row after each epoch, when `out` holds a checkpoint and the best model so far."""
    task, device = corpus.task, torch_device(device)
    if recipe.base and not task.uses_image:
        raise UsageError("--base is a model of images. Leave out --no-image.")
    torch.set_num_threads(cpu_count())
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    if recipe.is_seq2seq:
        extras = new_seq2seq_extras(task, recipe, corpus.train)
        chosen = sorted(corpus.val, key=lambda subject: content_key(subject.image))
        corpus = corpus._replace(val=chosen[:SEQ2SEQ_VALIDATION])
    else:
        texts = [text for subject in corpus.train for text in subject.texts]
        extras = {} if recipe.base else new_extras(recipe, texts)
    torch.manual_seed(recipe.seed)
    writer = build_writer(task, recipe, extras, device)
    corpus = without_files(corpus, writer.prepare(corpus.train + corpus.val))
    train, val = (shuffled(side, task, recipe.seed) for side in (corpus.train, corpus.val))
    examples = [(subject, text) for subject in train for text in subject.texts]
    log.count("texts to learn", len(examples))
    log.count("images to validate on", len(val))
    if not (recipe.base or recipe.is_seq2seq):
        too_long = sum(len(split_words(text)) > recipe.max_tokens for _, text in examples)
        log.count(f"texts cut to {recipe.max_tokens} tokens", too_long)

    describer = Describer(writer, task, recipe, corpus.language)
    learned = [value for value in writer.module.parameters() if value.requires_grad]
    optimizer = torch.optim.Adam(learned, fused=True)
    data = [
        [(subject.image, subject.context, subject.texts) for subject in side]
        for side in (train, val)
    ]
    run = content_key(describer.about(), data)
    checkpoint = Checkpoint(out, describer.format_version, run, writer.module, optimizer)
    out.mkdir(parents=True, exist_ok=True)
    rows: list[Record] = checkpoint.restore().get("rows", []) if resume else []
    if rows and rows[-1]["best"]:  # the run may have stopped between the two files
        save_describer(describer, len(rows), out)
    labels = {
        "model": short_name(str(out)),
        "parameters": sum(value.numel() for value in learned),
        KIND_FIELD: "training",
        "made_by": {"train-desc": describer.signature()},
    }
    yield from ({**row, **labels} for row in rows)

    for epoch in range(len(rows) + 1, epochs + 1):
        # Seeded by epoch, so that a resumed run equals an unbroken one.
        rng = random.Random(f"{recipe.seed}/{epoch}")
        torch.manual_seed(rng.getrandbits(32))
        writer.module.train()
        batching = padded_batches if recipe.is_seq2seq else make_batches
        batches, total = batching(examples, recipe.batch_size, rng), 0.0
        for step, batch in enumerate(log.progress(batches, f"epoch {epoch}", "batches"), 1):
            optimizer.param_groups[0]["lr"] = learning_rate(recipe, epoch, step / len(batches))
            total += len(batch) * train_step(writer, optimizer, batch, recipe.clip)
        writer.module.eval()
        scores = validate(writer, val)
        # A tie goes to the later epoch, which has learned more.
        is_best = all(scores["cider_d"] >= row["cider_d"] for row in rows)
        loss = round(total / len(examples), 4)
        rows.append({"epoch": epoch, "loss": loss, **scores, "best": is_best})
        checkpoint.save({**describer.about(), "rows": rows})
        if is_best:
            save_describer(describer, epoch, out)
        yield {**rows[-1], **labels}
    compare_with_copying([row for row in rows if row["best"]][-1], val)
