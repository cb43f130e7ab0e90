"""The summaries of `score`: each system's corpus score, and each metric's agreement with people."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NotRequired

import numpy as np

from capvar_cli.analyses import (
    Analysis,
    Difference,
    Interval,
    ends,
    method_of,
    ranked,
    split_by,
    with_parts,
)
from capvar_cli.analyses.inputs import Bootstrap, difference_fields, optional_id
from capvar_cli.errors import BadRecordError, CapvarError, check_choice
from capvar_cli.measures import as_number
from capvar_cli.measures.metrics import METRICS, Case, from_counts
from capvar_cli.measures.score import Corpora
from capvar_cli.records import fields, log
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import Provenance
from capvar_cli.render.document import (
    INTERVALS,
    Chart,
    Document,
    Line,
    Link,
    Point,
    Table,
    difference_cells,
    estimate,
    point,
)
from capvar_cli.statistics import inference
from capvar_cli.statistics.agreement import Jackknife, kendall, numbered, pair_accuracy, pearson
from capvar_cli.statistics.inference import (
    Array,
    Estimate,
    correct_rows,
    percentile_interval,
    present_mean,
    t_test,
)

COPY = "copy of conditioned_on"
STATISTICS = {
    "kendall_b": "Kendall's τb",
    "kendall_c": "Kendall's τc",
    "pearson": "Pearson's r",
    "accuracy": "Accuracy within pairs",
}


class _MetricRow(Interval, Difference):
    metric: str
    references: NotRequired[str]
    baseline: NotRequired[str]
    texts: int
    images: int


class ScoreRow(_MetricRow):
    system: str
    score: float | None


class AgreementRow(_MetricRow):
    statistic: str
    group: NotRequired[str]
    value: float | None


def _read(records: Iterable[Record], corpora: Corpora) -> None:
    corpora.read(records)
    if corpora.records and not corpora.cases:
        raise CapvarError("no record could be scored: each has an error or a flag. Mend those.")


def _signed(kind: str, rows: list[Record], corpora: Corpora, **more: object) -> list[Any]:
    return Provenance(corpora.records).marked(kind, rows, kind, corpora.signature(**more))


class System:
    def __init__(self, cases: Iterable[Case], corpora: Corpora) -> None:
        self.cases = sorted(cases)
        self.units = {case.unit for case in self.cases}
        self._counts = corpora.scorer.counts(self.cases)

    def scores(self, metric: str, units: set[str], bootstrap: Bootstrap) -> Array:
        """The score on those images, and then on each resample of them."""
        rows = {unit: row for row, unit in enumerate(sorted(units))}
        chosen = [at for at, case in enumerate(self.cases) if case.unit in rows]
        counts = self._counts[metric][chosen]
        by_image = np.zeros((len(rows), counts.shape[1]))
        np.add.at(by_image, [rows[self.cases[at].unit] for at in chosen], counts)
        sums = np.vstack([by_image.sum(0), inference.resampled_sums(by_image, *bootstrap)])
        return from_counts(metric, sums)


def _estimate(scores: Array, images: int) -> Estimate:
    """From a figure, followed by its resamples."""
    return Estimate(present_mean(scores[:1]), *percentile_interval(scores[1:], images))


def _difference(system: System, other: System, metric: str, bootstrap: Bootstrap) -> Record:
    """On the images that both systems have. p is a t-test with the bootstrap's standard error."""
    shared = system.units & other.units
    gap, p = Estimate(), None
    if images := len(shared):
        first, second = (one.scores(metric, shared, bootstrap) for one in (system, other))
        gaps = (first - second).round(12)
        gap = _estimate(gaps, images)
        if gap.low is not None:
            error = gaps[1:].std() * np.sqrt(images / (images - 1))
            p = t_test(float(gaps[0]), error, images - 1)
    return difference_fields(gap) | {"p": p, "paired_images": images}


def _systems(corpora: Corpora, group: str) -> dict[tuple[str, ...], System]:
    """Those scored against one group of references, and then copying what they were given."""
    systems: dict[tuple[str, ...], System] = {}
    # A shuffled control was given other texts, which must not be pooled with the true ones.
    copies: dict[frozenset[Case], str] = {}
    for (of_group, name), cases in sorted(corpora.cases.items()):
        if of_group == group:
            systems[name] = System(cases.values(), corpora)
            given = {at: corpora.records[at].get("conditioned_on") for at in cases}
            texts = {at: text for at, text in given.items() if text and isinstance(text, str)}
            copied = frozenset(cases[at]._replace(text=text) for at, text in texts.items())
            if copied:
                copies.setdefault(copied, "/".join(name))
    for copied, owner in copies.items():
        label = COPY if len(copies) == 1 else f"{COPY} of {owner}"
        systems[label,] = System(copied, corpora)
    return systems


def score_systems(
    records: Iterable[Record], corpora: Corpora, wanted: str | None, resamples: int, seed: int
) -> list[ScoreRow]:
    """A row for each group of references, system and metric. `wanted` names the baseline."""
    _read(records, corpora)
    rows, bootstrap = list[Record](), Bootstrap(resamples, seed)
    for group in sorted({group for group, _ in corpora.cases}):
        keyed = _systems(corpora, group)
        systems = {"/".join(key) or "all": system for key, system in keyed.items()}
        baseline = next(iter(systems))
        if wanted:
            baseline = fields.resolve_group(wanted, systems, ",".join(corpora.by), "--baseline")
        for metric in corpora.scorer.metrics:
            of_metric = []
            for key, (name, system) in zip(keyed, systems.items(), strict=True):
                row: Record = {"system": name, "references": group} if group else {"system": name}
                score = _estimate(system.scores(metric, system.units, bootstrap), len(system.units))
                row.update(metric=metric, **score.fields("score"))
                row.update(texts=len(system.cases), images=len(system.units))
                if name != baseline:
                    row["baseline"] = baseline
                    row |= _difference(system, systems[baseline], metric, bootstrap)
                of_metric.append(row if name.startswith(COPY) else with_parts(row, corpora.by, key))
            correct_rows([row for row in of_metric if "p" in row], "holm")
            rows += of_metric
    return _signed("score", rows, corpora, resamples=resamples, seed=seed)


def _ratings(record: Record, field: str) -> list[float]:
    """A number, or a list with each rater's."""
    given = fields.lookup(record, field)
    listed = given if isinstance(given, list) else [given]
    numbers = [as_number(value, field, "rating") for value in listed]
    return [number for number in numbers if not np.isnan(number)]


def _rated(records: Iterable[Record], field: str) -> Iterator[Record]:
    unrated, has_any = None, False
    for record in (record for record in records if not fields.has_failed(record)):
        try:
            optional_id(record, "pair")
            if _ratings(record, field):
                has_any = True
                yield record
            else:
                unrated = unrated or record
                log.count("without a rating")
        except BadRecordError as error:
            unrated = unrated or record
            log.failed(record, error)
    if unrated and not has_any:
        raise CapvarError(
            f"--against: no record has a number in `{field}` (the fields are: "
            f"{', '.join(list(unrated)[:20])}). Name the field with people's ratings."
        )


def _agreement(corpora: Corpora, cases: dict[int, Case], field: str, baseline: str) -> list[Record]:
    """In the correlations each rating is an observation, as in published figures."""
    listed, records = list(cases.values()), [corpora.records[at] for at in cases]
    ratings, images = [_ratings(r, field) for r in records], numbered([c.unit for c in listed])
    raters, means = list(map(len, ratings)), np.round([np.mean(own) for own in ratings], 9)
    pairs = numbered(
        [(c.unit, optional_id(r, "pair") or "") for c, r in zip(listed, records, strict=True)]
    )
    found: dict[str, list[Jackknife]] = {}  # by metric, in the order of STATISTICS
    for metric, counts in corpora.scorer.counts(listed).items():
        # A metric has no score only where it has none for any text. Rounding keeps ties.
        scores = np.nan_to_num(from_counts(metric, counts)).round(9)
        observed = scores.repeat(raters), np.concatenate(ratings), images.repeat(raters)
        accuracy = pair_accuracy(scores, means, pairs, images)
        found[metric] = [*kendall(*observed), pearson(*observed), accuracy]
    rows: list[Record] = []
    for at, statistic in enumerate(STATISTICS):
        for metric in found if len(found[baseline][at].without) else ():
            own = found[metric][at]
            row: Record = {"metric": metric, "statistic": statistic}
            row |= own.estimate(0 if statistic == "accuracy" else -1).fields("value")
            row |= {"texts": len(listed), "images": len(own.without)}
            if metric != baseline:
                row.update(baseline=baseline, **difference_fields(own.minus(found[baseline][at])))
            rows.append(row)
        correct_rows([row for row in rows if "p" in row and row["statistic"] == statistic], "holm")
    return rows


def score_agreement(
    records: Iterable[Record], corpora: Corpora, field: str, baseline: str
) -> list[AgreementRow]:
    """A row for each statistic and metric, and for each group of `by` and of references."""
    check_choice(baseline, corpora.scorer.metrics, "--baseline")
    _read(_rated(records, field), corpora)
    rows: list[Record] = []
    for (against, group), cases in sorted(corpora.cases.items()):
        scope = {"group": "/".join(group), "references": against}
        scope = {name: value for name, value in scope.items() if value}
        rows += [scope | row for row in _agreement(corpora, cases, field, baseline)]
    if any(row["value"] is None for row in rows):
        log.warn("where all scores or all ratings are the same, there is no correlation.")
    return _signed("score-agreement", rows, corpora, against=field)


def _metric_name(row: _MetricRow) -> str:
    return METRICS[row["metric"]].label if row["metric"] in METRICS else row["metric"]


def _scope(row: _MetricRow) -> str:
    group = f" in {row.get('group')}" if "group" in row else ""
    return f"{group} against references in {row['references']}" if "references" in row else group


def _add_rankings(
    shown: Document, name: str, rows: Sequence[Any], heading: str, value: str
) -> None:
    """A table and a finding for each scope, and a chart, of rows that are ranked by `value`."""

    def label(row: Any) -> str:
        return str(row["system"]) if heading == "System" else _metric_name(row)

    for scope in dict.fromkeys(map(_scope, rows)):
        scoped, lines = [row for row in rows if _scope(row) == scope], []
        extremes = ends(ranked(scoped, value), 2)
        if said := [f"{label(r)} gets {estimate(r, value, '.3f')}" for r in extremes]:
            shown.add(f"{name}{scope}: {'; the lowest, '.join(said)}.")
        for row in scoped:
            named = Link(label(row), group=label(row)) if heading == "System" else label(row)
            line: Line = {heading: named, "Images": row["images"]}
            line[value.capitalize()] = estimate(row, value, ".3f")
            lines.append(line | difference_cells(row, "+.3f"))
        shown.add(Table(name + scope, lines))
    points = [point(label(r), r, value, _scope(r).strip()) for r in ranked(rows, value)]
    file = rows[0].get("statistic", rows[0]["metric"])
    shown.add(Chart("dots", file, f"{name} of each {heading.lower()}.", points, name))
    if any("baseline" in row for row in rows):
        note = "Differences are from the row that has none; p is paired, and Holm-corrected."
        shown.notes = [shown.notes[0], note]


@Analysis("score", 60, ScoreRow, key=["system", "references", "metric"])
def scores_document(rows: Sequence[ScoreRow]) -> Document:
    method = "Texts were scored on `{tokens}` tokens; systems were compared by a paired bootstrap."
    shown = Document(
        "How do the systems score?",
        notes=[INTERVALS],
        method=method_of(rows, "score", method),
        limits="These scores measure likeness to the references or the image, not usefulness. "
        "Intervals are over images, and leave out how much training varies from seed to seed.",
    )
    matrices = []
    for metric, own in split_by(rows, "metric").items():
        name = _metric_name(own[0])
        _add_rankings(shown, name, own, "System", "score")
        points = [Point(r["references"], r["score"], series=r["system"]) for r in own if _scope(r)]
        about = f"{metric}-matrix", f"{name} against each group's references."
        matrices.append(Chart("matrix", *about, points, "References", "System", form=".3f"))
    return shown.add(*matrices)


@Analysis("score-agreement", 61, AgreementRow, key=["group", "references", "metric", "statistic"])
def agreement_document(rows: Sequence[AgreementRow]) -> Document:
    method = "Metrics were compared with the ratings in `{against}`, by the jackknife over images."
    shown = Document(
        "Which metric agrees best with people?",
        notes=["In brackets: 95% intervals, by the jackknife over images."],
        method=method_of(rows, "score-agreement", method),
        limits="Agreement with these raters on these texts need not hold for longer texts, other "
        "images or another purpose. Intervals are over images, and take the raters as given.",
    )
    for statistic, own in split_by(rows, "statistic").items():
        _add_rankings(shown, STATISTICS[statistic], own, "Metric", "value")
    return shown
