"""`probe`: can a linear model tell a text's group from its embedding?"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import special

from capvar_cli import defaults
from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.analyses.shared.corpus import Corpus, CorpusSettings, group_name, require_groups
from capvar_cli.analyses.shared.rows import Interval
from capvar_cli.errors import CapvarError
from capvar_cli.models.embedders import embed_all, load_embedder
from capvar_cli.models.names import check_model_name
from capvar_cli.records.record import Record
from capvar_cli.render.cells import INTERVALS, Lines, estimate, grids, p_value, page
from capvar_cli.render.sections import Point, Section, figure
from capvar_cli.render.tables import cell, paragraph
from capvar_cli.statistics.inference import FEWEST_IMAGES, Array, t_margin, too_few
from capvar_cli.statistics.ratios import Ratios

# Each text also trains the models that judge the others, which up to doubles the variance.
DEPENDENCE = 2**0.5


class ProbeRow(Interval):
    by: str
    groups: list[str]
    texts: int
    images: int
    balanced_accuracy: float
    chance: float
    p: float | None
    confusion: dict[str, dict[str, int]]


def _against_chance(
    truth: Array, guesses: Array, images: Array, settings: CorpusSettings
) -> Record:
    """Balanced accuracy is the mean of the groups' recalls. The guesses are held fixed."""
    right, total = np.zeros((2, images.max() + 1, truth.max() + 1))
    np.add.at(right, (images, truth), truth == guesses)
    np.add.at(total, (images, truth), 1)
    recalls = Ratios(right, total, settings.resamples, settings.seed)
    accuracy, chance = float(recalls.values.mean()), 1 / total.shape[1]
    row = {"balanced_accuracy": accuracy, "low": None, "high": None, "chance": chance, "p": None}
    fewest = int(np.count_nonzero(total, axis=0).min())
    if reason := too_few(fewest):
        return row | {"reason": reason}
    # A small group that is never guessed has no variation to resample (Agresti and Coull 1998).
    shrunk = (right.sum(0) + 2) / (total.sum(0) + 4)
    least = np.sqrt((shrunk * (1 - shrunk) / (total.sum(0) + 4)).sum()) * chance
    error = DEPENDENCE * float(max(np.nanstd(recalls.resampled.mean(1), ddof=1), least))
    margin, p = t_margin(error, fewest - 1), special.stdtr(fewest - 1, (chance - accuracy) / error)
    return row | {
        "low": max(0.0, accuracy - margin),
        "high": min(1.0, accuracy + margin),
        "p": float(p),
    }


def probe_groups(
    records: Iterable[Record],
    settings: CorpusSettings = CorpusSettings(by=["lang"]),
    *,
    folds: int = 5,
    model: str = defaults.ENGLISH_ENCODER,
    device: str = "auto",
) -> list[Record]:
    """One row, with `confusion[true group][guessed group]` as counts."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import confusion_matrix
    from sklearn.model_selection import GroupKFold, cross_val_predict

    require_groups(settings)
    check_model_name(model)
    corpus, by = Corpus(records, settings), ",".join(settings.by)
    if not (examples := sorted((t.unit, group_name(t.group), t.text) for t in corpus)):
        return []
    units, groups, texts = zip(*examples, strict=True)
    (names, truth), (_, images) = (
        np.unique(labelled, return_inverse=True) for labelled in (groups, units)
    )
    if len(names) < 2:
        raise CapvarError(f"all texts have the same `{by}`, {names[0]}. Choose another with --by.")
    for number, name in enumerate(names):
        if (count := len(set(images[truth == number]))) < folds:
            raise CapvarError(
                f"Too few images: {name} has texts for {count}, too few for {folds} folds, and a "
                f"test needs {FEWEST_IMAGES}. Add images, leave that group out, or lower --folds."
            )
    embedder = load_embedder(model, device, use_cache=True)
    guesses = cross_val_predict(
        LogisticRegression(class_weight="balanced", max_iter=1000),
        embed_all(embedder, texts),
        truth,
        groups=images,
        cv=GroupKFold(folds, shuffle=True, random_state=settings.seed % 2**32),
    )
    labels, counts = names.tolist(), confusion_matrix(truth, guesses).tolist()
    row = {"by": by, "groups": labels, "texts": len(texts), "images": int(images.max()) + 1}
    row.update(_against_chance(truth, guesses, images, settings))
    row["confusion"] = {
        name: dict(zip(labels, guessed, strict=True))
        for name, guessed in zip(labels, counts, strict=True)
    }
    return corpus.rows("probe", [row], encoder=embedder.name, folds=folds)


PROBE_LIMIT = (
    "The probe finds any difference: of content, of style, or traces of translation. "
    "Only parallel text separates them."
)


def probe_sentence(row: Record) -> str:
    return (
        f"`{cell(row['by'])}` is told from the text with a balanced accuracy of "
        f"{estimate(row, 'balanced_accuracy', '', '.1%')}. Chance is {row['chance']:.1%} "
        f"(p {p_value(row['p'])}; {row['texts']:,} texts, {row['images']:,} images)."
    )


def probe_lines(row: Record) -> Lines:
    return {
        f"Guesses, from {cell(row['groups'][at])} on": [
            {"True, guessed as": cell(name)}
            | {
                cell(g): f"{guesses[g] / sum(guesses.values()):.0%}"
                for g in row["groups"][at : at + 14]
            }
            for name, guesses in row["confusion"].items()
        ]
        for at in range(0, len(row["groups"]), 14)
    }


def probe_table(rows: Sequence[Record]) -> str:
    blocks = [paragraph(probe_sentence(rows[0])), *grids(probe_lines(rows[0]))]
    return page(blocks, f"{INTERVALS} {PROBE_LIMIT}", rows)


def probe_section(rows: Sequence[Record]) -> Section:
    points = [
        Point(guess, count / sum(guesses.values()), series=true)
        for true, guesses in rows[0]["confusion"].items()
        for guess, count in guesses.items()
    ]
    caption = "What the texts of each group were taken for."
    return Section(
        "Can the groups be told apart?",
        [probe_sentence(rows[0])],
        figure("probe", caption, points, "matrix", "Guessed", "True", ".0%"),
        probe_lines(rows[0]),
        PROBE_LIMIT,
    )


_METHOD = (
    "The probe is a logistic regression on {encoder} embeddings, in {folds} folds that "
    "keep an image on one side."
)
ANALYSES.add(
    Analysis("probe", 54, ProbeRow, probe_table, probe_section, method=_METHOD, key=("by",))
)
