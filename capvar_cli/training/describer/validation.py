"""An epoch's scores, and whether the model does better than copying its context."""

from collections.abc import Sequence

from capvar_cli.measures.metrics import Case
from capvar_cli.measures.scorer import Scorer, from_counts
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.statistics.inference import CONFIDENCE, Array, paired_t_test
from capvar_cli.training.describer.subjects import Subject
from capvar_cli.training.describer.writer import Writer

VALIDATION_METRICS = ("cider_d", "bleu", "rouge_l")


def _counts(
    subjects: Sequence[Subject], texts: Sequence[str], metrics: Sequence[str]
) -> dict[str, Array]:
    cases = [Case(s.image, text, s.texts) for s, text in zip(subjects, texts, strict=True)]
    with log.muted():
        return Scorer(metrics, "ptb", None, "cpu").counts(cases)


def _copying(subjects: Sequence[Subject]) -> Array | None:
    """Each subject's CIDEr-D, if its context were its text."""
    if not any(contexts := [subject.context for subject in subjects]):
        return None
    return from_counts("cider_d", _counts(subjects, contexts, ["cider_d"])["cider_d"])


def validate(writer: Writer, subjects: Sequence[Subject]) -> Record:
    counts = _counts(subjects, [out.text for out in writer.write(subjects)], VALIDATION_METRICS)
    scores: Record = {
        name: round(float(from_counts(name, per_case.sum(0)[None])[0]), 5)
        for name, per_case in counts.items()
    }
    if (copied := _copying(subjects)) is not None:
        p = paired_t_test((from_counts("cider_d", counts["cider_d"]) - copied).round(9))
        scores |= {"copy_cider_d": round(float(copied.mean()), 5), "copy_p": p and round(p, 5)}
    return scores


def compare_with_copying(best: Record, subjects: Sequence[Subject]) -> None:
    """`best` is the row of the epoch that is kept. An older checkpoint's has no `copy_p`."""
    if (copied := _copying(subjects)) is None:
        return
    copying, p = round(float(copied.mean()), 5), best.get("copy_p")
    scores = (
        f"a CIDEr-D of {best['cider_d']:.3f} against {copying:.3f}, on {len(subjects):,} of val"
    )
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
