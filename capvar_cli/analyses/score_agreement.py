"""`score --against`: how well each metric agrees with people's ratings."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NotRequired

import numpy as np

from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.analyses.score import metric_label, signed_scores
from capvar_cli.analyses.shared.rows import Difference, Interval
from capvar_cli.errors import BadRecordError, CapvarError, check_choice
from capvar_cli.measures.metrics import Case
from capvar_cli.measures.score import Corpora, ScoreSettings
from capvar_cli.measures.scorer import from_counts
from capvar_cli.records import fields, log
from capvar_cli.records.inclusion import has_failed
from capvar_cli.records.record import Record
from capvar_cli.render.cells import Lines, estimate, grids, p_value
from capvar_cli.render.sections import Section, figure, point, ranked, split_by
from capvar_cli.render.tables import cell, page
from capvar_cli.statistics.agreement import numbered
from capvar_cli.statistics.correlation import Jackknife, kendall, pair_accuracy, pearson
from capvar_cli.statistics.inference import Array, correct_rows

STATISTICS = {
    "kendall_b": "Kendall's τb",
    "kendall_c": "Kendall's τc",
    "pearson": "Pearson's r",
    "accuracy": "Accuracy within pairs",
}


class AgreementRow(Interval, Difference):
    metric: str
    statistic: str
    group: NotRequired[str]
    references: NotRequired[str]
    baseline: NotRequired[str]
    value: float | None
    texts: int
    images: int


def _number(value: Any, field: str) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise BadRecordError(
        f"`{field}` is {cell(value)[:40]!r}, which is no rating. Make it a number, or a list with "
        "each rater's number."
    )


def _ratings(record: Record, field: str) -> list[float]:
    given = fields.lookup(record, field)
    listed = given if isinstance(given, list) else [given]
    return [_number(value, field) for value in listed if value not in (None, "")]


def _pair(record: Record) -> str:
    return "" if fields.lookup(record, "pair") in (None, "") else fields.identifier(record, "pair")


def _rated(records: Iterable[Record], field: str) -> Iterator[Record]:
    unrated, has_any = None, False
    for record in (record for record in records if not has_failed(record)):
        try:
            _pair(record)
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


def _statistics(
    scores: Array, ratings: Sequence[list[float]], images: Array, pairs: Array
) -> dict[str, Jackknife]:
    """In the correlations each rating is an observation, as in published figures."""
    counts, means = list(map(len, ratings)), np.array([np.mean(each) for each in ratings]).round(9)
    observed = scores.repeat(counts), np.concatenate(ratings), images.repeat(counts)
    found = (*kendall(*observed), pearson(*observed), pair_accuracy(scores, means, pairs, images))
    return dict(zip(STATISTICS, found, strict=True))


def _rows(corpora: Corpora, cases: dict[int, Case], field: str, baseline: str) -> list[Record]:
    listed, records = list(cases.values()), [corpora.records[at] for at in cases]
    ratings, images = [_ratings(r, field) for r in records], numbered([c.unit for c in listed])
    pairs = numbered([(c.unit, _pair(r)) for c, r in zip(listed, records, strict=True)])
    by_metric = {
        # A metric has no score only where it has none for any text. Rounding keeps ties.
        metric: _statistics(np.nan_to_num(from_counts(metric, c)).round(9), ratings, images, pairs)
        for metric, c in corpora.scorer.counts(listed).items()
    }
    rows: list[Record] = []
    for statistic, first in by_metric[baseline].items():
        of_statistic: list[Record] = []
        for metric, found in by_metric.items() if len(first.without) else ():
            own = found[statistic]
            row: Record = {"metric": metric, "statistic": statistic}
            row |= own.estimate(0 if statistic == "accuracy" else -1).fields("value")
            row |= {"texts": len(listed), "images": len(own.without)}
            if metric != baseline:
                gap = own.minus(first)
                row |= {"baseline": baseline, **gap.fields("difference", "difference_"), "p": gap.p}
            of_statistic.append(row)
        correct_rows([row for row in of_statistic if "p" in row], "holm")
        rows += of_statistic
    return rows


def score_agreement(
    records: Iterable[Record],
    field: str,
    settings: ScoreSettings = ScoreSettings(),
    *,
    references: Iterable[Record] | None = None,
    device: str = "auto",
) -> list[Record]:
    """A row for each statistic and metric, and for each group of `by` and of references."""
    baseline = settings.baseline or settings.metrics[0]
    check_choice(baseline, settings.metrics, "--baseline")
    corpora = Corpora(_rated(records, field), references, settings, device)
    corpora.require_cases()
    rows: list[Record] = []
    for (against, group), cases in sorted(corpora.cases.items()):
        scope = {"group": "/".join(group), "references": against}
        scope = {name: value for name, value in scope.items() if value}
        rows += [scope | row for row in _rows(corpora, cases, field, baseline)]
    if any(row["value"] is None for row in rows):
        log.warn("where all scores or all ratings are the same, there is no correlation.")
    return signed_scores("score-agreement", rows, corpora, against=field)


def _scope(row: Record) -> str:
    parts = {"group": "in", "references": "with references in"}
    return "".join(f" {word} {cell(row[name])}" for name, word in parts.items() if name in row)


def agreement_lines(rows: Sequence[Record]) -> Lines:
    tables: Lines = {}
    is_tested = any("baseline" in row for row in rows)
    for row in rows:
        title = STATISTICS[row["statistic"]] + _scope(row)
        line = {title: cell(row["metric"]), "Images": f"{row['images']:,}"}
        line["Agreement"] = estimate(row, "value", "", ".3f")
        if "baseline" in row:
            line["Difference"] = estimate(row, "difference", "difference_", "+.3f")
            line["p"] = p_value(row["p"])
        elif is_tested:
            line |= {"Difference": "", "p": ""}
        tables.setdefault(title, []).append(line)
    return tables


def agreement_table(rows: Sequence[Record]) -> str:
    note = "In brackets: 95% intervals, by the jackknife over images."
    if any("baseline" in row for row in rows):
        note += " Differences are from the row that has none; p is paired, and Holm-corrected."
    return page(grids(agreement_lines(rows)), note, rows)


def agreement_section(rows: Sequence[Record]) -> Section:
    findings, figures = [], []
    for statistic, of_statistic in split_by(rows, "statistic").items():
        name, best = STATISTICS[statistic], ranked(of_statistic, "value")
        for scope in dict.fromkeys(map(_scope, best)):
            first = next(row for row in best if _scope(row) == scope)
            value = estimate(first, "value", "", ".3f")
            findings.append(
                f"{name}{scope} is highest for {metric_label(first['metric'])}: {value}."
            )
        points = [point(metric_label(r["metric"]), r, "value", "", _scope(r).strip()) for r in best]
        figures += figure(statistic, f"{name}, for each metric.", points, "dots", name)
    limits = (
        "Agreement with these raters on these texts need not hold for longer texts, other images "
        "or another purpose. Intervals are over images, and take the raters as given."
    )
    title = "Which metric agrees best with people?"
    return Section(title, findings, figures, agreement_lines(rows), limits)


ANALYSES.add(
    Analysis(
        "score-agreement",
        61,
        AgreementRow,
        agreement_table,
        agreement_section,
        "Metrics were compared with the ratings in `{against}`, by the jackknife over images.",
        key=["group", "references", "metric", "statistic"],
    )
)
