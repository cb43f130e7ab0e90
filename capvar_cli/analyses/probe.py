"""`probe`: can a linear model tell a text's group from its embedding?"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from capvar_cli.analyses import Analysis, Interval, method_of
from capvar_cli.analyses.inputs import Bootstrap, Corpus, group_name
from capvar_cli.errors import CapvarError
from capvar_cli.models.embedders import embed_all, load_embedder
from capvar_cli.models.hub import check_model_name
from capvar_cli.records.record import Record
from capvar_cli.render.document import (
    INTERVALS,
    Chart,
    Document,
    Line,
    Number,
    Point,
    PValue,
    Table,
    estimate,
)
from capvar_cli.statistics.inference import FEWEST_IMAGES, Array, Ratios, t_margin, too_few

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


def _against_chance(truth: Array, guesses: Array, images: Array, bootstrap: Bootstrap) -> Record:
    """Balanced accuracy is the mean of the groups' recalls. The guesses are held fixed."""
    right, total = np.zeros((2, images.max() + 1, truth.max() + 1))
    np.add.at(right, (images, truth), truth == guesses)
    np.add.at(total, (images, truth), 1)
    recalls = Ratios(right, total, *bootstrap)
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
    low, high = max(0.0, accuracy - margin), min(1.0, accuracy + margin)
    return row | {"low": low, "high": high, "p": float(p)}


def probe_groups(corpus: Corpus, folds: int, model: str, device: str) -> list[ProbeRow]:
    """One row, with `confusion[true group][guessed group]` as counts."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import confusion_matrix
    from sklearn.model_selection import GroupKFold, cross_val_predict

    check_model_name(model)
    by = ",".join(corpus.by)
    examples = sorted((unit, group_name(group), text) for group, unit, text, _ in corpus.texts())
    if not examples:
        return []
    units, groups, texts = zip(*examples, strict=True)
    names, truth = np.unique(groups, return_inverse=True)
    _, images = np.unique(units, return_inverse=True)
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
        cv=GroupKFold(folds, shuffle=True, random_state=corpus.bootstrap.seed % 2**32),
    )
    labels, counts = names.tolist(), confusion_matrix(truth, guesses).tolist()
    row = {"by": by, "groups": labels, "texts": len(texts), "images": int(images.max()) + 1}
    row.update(_against_chance(truth, guesses, images, corpus.bootstrap))
    row["confusion"] = {
        name: dict(zip(labels, guessed, strict=True))
        for name, guessed in zip(labels, counts, strict=True)
    }
    return corpus.signed("probe", [row], encoder=embedder.name, folds=folds)


@Analysis("probe", 54, ProbeRow, key=["by"])
def probe_document(rows: Sequence[ProbeRow]) -> Document:
    row, lines, points = rows[0], list[Line](), []
    for group, guesses in row["confusion"].items():
        shares = {guess: count / sum(guesses.values()) for guess, count in guesses.items()}
        lines.append(
            {"True, guessed as": group, **{g: Number(s, ".0%") for g, s in shares.items()}}
        )
        points += [Point(guess, share, series=group) for guess, share in shares.items()]
    answer = (
        f"`{row['by']}` is told from the text with a balanced accuracy of "
        f"{estimate(row, 'balanced_accuracy', '.1%')}. Chance is {row['chance']:.1%} "
        f"(p {PValue(row['p'])}; {row['texts']:,} texts, {row['images']:,} images)."
    )
    note = (
        "The probe finds any difference: of content, of style, or traces of translation. "
        "Only parallel text separates them."
    )
    method = (
        "The probe is a logistic regression on {encoder} embeddings, in {folds} folds that "
        "keep an image on one side."
    )
    title = "What the texts of each group were taken for"
    return Document(
        "Can the groups be told apart?",
        [answer],
        tables=[Table(title, lines)],
        notes=[INTERVALS, note],
        method=method_of(rows, "probe", method),
        charts=[Chart("matrix", "probe", f"{title}.", points, "Guessed", "True", form=".0%")],
    )
