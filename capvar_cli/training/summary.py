"""The epochs of `train-desc`, in the report."""

from collections.abc import Sequence
from typing import NotRequired

from capvar_cli.analyses import Analysis, ends, method_of, ranked, split_by
from capvar_cli.records.kinds import Row
from capvar_cli.render.document import Chart, Document, Line, Number, Point, Table

LOSS, SCORE = "Training loss", "Validation CIDEr-D"


class EpochRow(Row):
    model: str
    epoch: int
    loss: float
    cider_d: float
    best: NotRequired[bool]
    copy_cider_d: NotRequired[float]
    copy_p: NotRequired[float | None]


# The curves of all models go into one chart.
@Analysis("training", 61, EpochRow, run_of=lambda _: None)
def training_document(rows: Sequence[EpochRow]) -> Document:
    best = [ranked(epochs, "cider_d")[0] for epochs in split_by(rows, "model").values()]
    findings = [
        f"{row['model']} reached a validation CIDEr-D of {row['cider_d']:.3f}, in epoch "
        f"{row['epoch']}."
        + (f" Copying its context gets {row['copy_cider_d']:.3f}." if "copy_cider_d" in row else "")
        for row in ends(ranked(best, "cider_d"), 2)
    ]
    losses = [Point(row["epoch"], row["loss"], series=row["model"]) for row in rows]
    scores = [Point(row["epoch"], row["cider_d"], series=row["model"]) for row in rows]
    lines: list[Line] = [
        {
            "Model": row["model"],
            "Epoch": row["epoch"],
            LOSS: Number(row["loss"], ".3f"),
            SCORE: Number(row["cider_d"], ".3f"),
        }
        for row in rows
    ]
    method = (
        "Models were trained with the context `{context}`, and the epoch with the best "
        "validation CIDEr-D was kept."
    )
    return Document(
        "How did training go?",
        findings[:1],
        findings=findings[1:],
        tables=[Table("Epochs", lines)],
        method=method_of(rows, "train-desc", method),
        charts=[
            Chart("lines", "training-loss", f"{LOSS}.", losses, "Epoch", LOSS),
            Chart("lines", "training-cider_d", f"{SCORE}.", scores, "Epoch", SCORE),
        ],
        limits="The best epoch was picked on the validation split, so its score there is too high.",
    )
