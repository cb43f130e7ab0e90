"""`train-desc`: one loop for the LSTM, the T5 and pretrained captioners."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

import torch

from capvar_cli.engine.cache import content_key
from capvar_cli.engine.machine import cpu_count
from capvar_cli.errors import CapvarError
from capvar_cli.measures.metrics import Case, Context, Scorer, from_counts
from capvar_cli.models.checkpoints import Checkpoint, about_checkpoint, save_tensors
from capvar_cli.models.devices import placement
from capvar_cli.models.hub import DESCRIBER, short_name, source_of
from capvar_cli.records import log
from capvar_cli.records.kinds import KIND_FIELD
from capvar_cli.records.record import Record
from capvar_cli.statistics.inference import CONFIDENCE, Array, paired_t_test
from capvar_cli.training.describer.corpus import Corpus, Subject, Task, shuffled, usable
from capvar_cli.training.describer.describe import FORMAT_VERSION, describer_signature, writer_kind
from capvar_cli.training.describer.writer import FINE_TUNING, PRESETS, Recipe, Writer, in_batches
from capvar_cli.training.summary import EpochRow

# A T5 takes as long to write one subject's texts as to learn five others.
SEQ2SEQ_VALIDATION = 200
WARM_UP = 0.05
METRICS = ("cider_d", "bleu", "rouge_l")
Batch = Sequence[tuple[Subject, str]]  # each with one of its texts


def make_batches(examples: Batch, size: int, rng: random.Random) -> list[Batch]:
    """Batches in random order. Each has texts of about one length, which spares padding."""
    ordered = sorted(examples, key=lambda example: len(example[1]) * rng.uniform(0.85, 1.15))
    batches = in_batches(ordered, size)
    rng.shuffle(batches)
    return batches


def padded_batches(examples: Batch, size: int, rng: random.Random) -> list[Batch]:
    """Batches for a model that reads its contexts at every step: their length counts too."""

    def rough_length(example: tuple[Subject, str]) -> float:
        return len(example[0].context) * rng.uniform(0.9, 1.1) + rng.random()

    groups = math.isqrt(len(examples) // size) or 1
    step = size * math.ceil(len(examples) / size / groups)
    alike = in_batches(sorted(examples, key=rough_length), step)
    batches = [batch for group in alike for batch in make_batches(group, size, rng)]
    rng.shuffle(batches)
    return batches


def choose_recipe(preset: str, changes: Record, task: Task, out: Path) -> Recipe:
    """A preset with the changes that are not None, and with the revisions of its hub models."""
    changes = {name: value for name, value in changes.items() if value is not None}
    recipe = replace(FINE_TUNING if "base" in changes else PRESETS[preset], **changes)
    used = ["base"] if recipe.base else ["text_encoder", "image_encoder"]
    if recipe.is_seq2seq and not task.uses_image:
        used.remove("image_encoder")
    earlier = about_checkpoint(out).get("recipe", {})
    for part in used:
        model = getattr(recipe, part)
        if str(earlier.get(part)).partition("@")[0] == model:  # a run resumes with its revisions
            changes[part] = earlier[part]
        else:
            changes[part] = "@".join(filter(None, source_of(model)))
    return replace(recipe, **changes)


def train_epoch(writer: Writer, optimizer: torch.optim.Adam, examples: Batch, epoch: int) -> float:
    """Returns the mean loss. It is seeded by epoch, so a resumed run equals an unbroken one."""
    recipe, total = writer.recipe, 0.0
    rng = random.Random(f"{recipe.seed}/{epoch}")
    torch.manual_seed(rng.getrandbits(32))
    writer.module.train()
    batching = padded_batches if recipe.is_seq2seq else make_batches
    batches = batching(examples, recipe.batch_size, rng)
    for step, batch in enumerate(log.progress(batches, f"epoch {epoch}", "batches"), 1):
        rate, done = recipe.learning_rate * recipe.decay ** (epoch - 1), step / len(batches)
        if recipe.is_seq2seq:  # it rises and falls in each epoch, so that any can be the last
            rate *= min(done / WARM_UP, 1.05 - done, 1)
        optimizer.param_groups[0]["lr"] = rate
        loss = writer.loss([subject for subject, _ in batch], [text for _, text in batch])
        if not math.isfinite(loss.item()):
            raise CapvarError("the loss is no longer a number. Train with a lower --learning-rate.")
        loss.backward()
        torch.nn.utils.clip_grad_value_(writer.module.parameters(), recipe.clip)
        optimizer.step()
        optimizer.zero_grad()
        total += len(batch) * loss.item()
    return total / len(examples)


def validate(writer: Writer, subjects: Sequence[Subject]) -> Record:
    """An epoch's scores, and a test against copying the context."""

    def counts(texts: Sequence[str]) -> dict[str, Array]:
        cases = [Case(s.image, text, s.texts) for s, text in zip(subjects, texts, strict=True)]
        with log.muted():
            return Scorer(METRICS, Context()).counts(cases)

    writer.module.eval()
    own = counts([written.text for written in writer.write_all(subjects)])
    scores = {}
    for name, rows in own.items():
        scores[name] = round(from_counts(name, rows.sum(0)[None]).item(), 5)
    if any(contexts := [subject.context for subject in subjects]):
        copied = from_counts("cider_d", counts(contexts)["cider_d"])
        p = paired_t_test((from_counts("cider_d", own["cider_d"]) - copied).round(9))
        scores |= {"copy_cider_d": round(float(copied.mean()), 5), "copy_p": p and round(p, 5)}
    return scores


def compare_with_copying(best: Record, subjects: int) -> None:
    copying, p = best["copy_cider_d"], best["copy_p"]
    scores = f"a CIDEr-D of {best['cider_d']:.3f} against {copying:.3f}, on {subjects:,} of val"
    if best["cider_d"] <= copying:
        log.warn(
            f"the model does not beat copying its context: {scores}. It needs more data or "
            "epochs; of the presets, `pretrained` does best."
        )
    elif p is None or p >= 1 - CONFIDENCE:
        log.warn(
            f"the model is not shown to beat copying its context: {scores}, which may be chance. "
            "`describe --split test | capvar score --summary` tests it anew."
        )
    else:
        log.say(f"the model beats copying its context: {scores}")


def train_describer(
    corpus: Corpus, out: Path, epochs: int, recipe: Recipe, device: str
) -> Iterator[EpochRow]:
    """Yields a row after each epoch, when `out` holds a checkpoint and the best model so far."""
    task, kind = corpus.task, writer_kind(recipe)
    device = placement(device).device
    torch.set_num_threads(cpu_count())
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    extras = about_checkpoint(out).get("extras") or kind.learn_extras(task, recipe, corpus.train)
    if recipe.is_seq2seq:
        corpus.val = sorted(corpus.val, key=lambda s: content_key(s.image))[:SEQ2SEQ_VALIDATION]
    torch.manual_seed(recipe.seed)
    writer = kind(task, recipe, extras, device)
    writer.prepare(corpus.train + corpus.val)
    corpus = replace(corpus, train=usable(corpus.train), val=usable(corpus.val))
    train, val = (shuffled(side, task, recipe.seed) for side in (corpus.train, corpus.val))
    examples = [(subject, text) for subject in train for text in subject.texts]
    log.count("texts to learn", len(examples))
    log.count("images to validate on", len(val))

    about: Record = {"task": asdict(task), "recipe": asdict(recipe)}
    about |= {"language": corpus.language, "extras": extras}
    if not recipe.is_seq2seq:  # as in format 1, whose checkpoints then resume
        del about["recipe"]["is_seq2seq"]
    learned = [value for value in writer.module.parameters() if value.requires_grad]
    optimizer = torch.optim.Adam(learned, fused=True)
    data = [[(s.image, s.context, s.texts) for s in side] for side in (train, val)]
    checkpoint = Checkpoint(out, FORMAT_VERSION, content_key(about, data), writer.module, optimizer)
    out.mkdir(parents=True, exist_ok=True)
    rows = checkpoint.restore().get("rows", [])
    labels = {
        "model": short_name(str(out)),
        "parameters": sum(value.numel() for value in learned),
        KIND_FIELD: "training",
        "made_by": {"train-desc": describer_signature(task, recipe, None)},
    }
    for epoch in range(1, max(epochs, len(rows)) + 1):
        if epoch > len(rows):
            loss = round(train_epoch(writer, optimizer, examples, epoch), 4)
            scores = validate(writer, val)
            # A tie goes to the later epoch, which has learned more.
            is_best = all(scores["cider_d"] >= row["cider_d"] for row in rows)
            rows.append({"epoch": epoch, "loss": loss, **scores, "best": is_best})
            checkpoint.save({**about, "rows": rows})
        # Also on resuming, since the run may have stopped between the two files.
        if epoch == len(rows) and rows[-1]["best"]:
            weights = writer.export(out)
            save_tensors(weights, {**about, "epoch": epoch}, FORMAT_VERSION, out / DESCRIBER)
        yield cast(EpochRow, rows[epoch - 1] | labels)
    if "copy_p" in (best := [row for row in rows if row["best"]][-1]):
        compare_with_copying(best, len(val))
