"""The epochs of `train-desc`, in the report."""

from collections.abc import Sequence
from typing import NotRequired

from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.records.kinds import Row
from capvar_cli.records.record import Record
from capvar_cli.render.sections import Point, Section, ends, figure, ranked, split_by
from capvar_cli.render.tables import cell


class EpochRow(Row):
    model: str
    epoch: int
    loss: float
    cider_d: float
    best: NotRequired[bool]
    copy_cider_d: NotRequired[float]
    copy_p: NotRequired[float | None]


def training_section(rows: Sequence[Record]) -> Section:
    best = [ranked(epochs, "cider_d")[0] for epochs in split_by(rows, "model").values()]
    findings = [
        f"{cell(row['model'])} reached a validation CIDEr-D of {row['cider_d']:.3f}, in epoch "
        f"{row['epoch']}."
        + (f" Copying its context gets {row['copy_cider_d']:.3f}." if "copy_cider_d" in row else "")
        for row in ends(ranked(best, "cider_d"), 2)
    ]
    names, figures = {"loss": "Training loss", "cider_d": "Validation CIDEr-D"}, []
    for name, title in names.items():
        points = [Point(row["epoch"], row[name], series=row["model"]) for row in rows]
        figures += figure(f"training-{name}", f"{title}.", points, "lines", "Epoch", title)
    lines = [
        {"Model": cell(row["model"]), "Epoch": str(row["epoch"])}
        | {title: f"{row[name]:.3f}" for name, title in names.items()}
        for row in rows
    ]
    limits = "The best epoch was picked on the validation split, so its score there is too high."
    return Section("How did training go?", findings, figures, {"Epochs": lines}, limits)


_METHOD = (
    "Models were trained with the context `{context}`, and the epoch with the best "
    "validation CIDEr-D was kept."
)
# The curves of all models go into one chart.
ANALYSES.add(
    Analysis(
        "training",
        61,
        EpochRow,
        section=training_section,
        method=_METHOD,
        stage="train-desc",
        run_of=lambda _: None,
    )
)
