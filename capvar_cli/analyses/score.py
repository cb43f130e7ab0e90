"""`score --summary`: each system's corpus score, and its paired difference from another's."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, NotRequired

import numpy as np

from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.analyses.shared.corpus import with_parts
from capvar_cli.analyses.shared.rows import Difference, Interval
from capvar_cli.measures.metrics import METRICS, Case
from capvar_cli.measures.score import Corpora, ScoreSettings
from capvar_cli.measures.scorer import from_counts
from capvar_cli.records import fields
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import Provenance
from capvar_cli.render.cells import INTERVALS, Lines, estimate, grids, p_value, page
from capvar_cli.render.sections import Point, Section, ends, figure, point, ranked, split_by
from capvar_cli.render.tables import cell
from capvar_cli.statistics.inference import (
    Array,
    corrected,
    percentile_interval,
    resampled_sums,
    t_test,
)


class ScoreRow(Interval, Difference):
    system: str
    metric: str
    references: NotRequired[str]
    baseline: NotRequired[str]
    score: float | None
    texts: int
    images: int


class System(NamedTuple):
    cases: Sequence[Case]
    counts: dict[str, Array]

    @property
    def units(self) -> set[str]:
        return {case.unit for case in self.cases}


def _scores(system: System, metric: str, units: set[str], resamples: int, seed: int) -> Array:
    """The score on those images, and then on each resample of them."""
    rows = {unit: row for row, unit in enumerate(sorted(units))}
    chosen = [at for at, case in enumerate(system.cases) if case.unit in rows]
    counts = system.counts[metric]
    by_image = np.zeros((len(rows), counts.shape[1]))
    np.add.at(by_image, [rows[system.cases[at].unit] for at in chosen], counts[chosen])
    return from_counts(
        metric, np.vstack([by_image.sum(0), resampled_sums(by_image, resamples, seed)])
    )


def corpus_score(system: System, metric: str, resamples: int, seed: int) -> Record:
    scores = _scores(system, metric, system.units, resamples, seed)
    low, high = percentile_interval(scores[1:], len(system.units))
    score = None if np.isnan(scores[0]) else float(scores[0])
    sizes = {"texts": len(system.cases), "images": len(system.units)}
    return {"metric": metric, "score": score, "low": low, "high": high, **sizes}


def paired_difference(
    compared: System, other: System, metric: str, resamples: int, seed: int
) -> Record:
    """On the images that both systems have. p is a t-test with the bootstrap's standard error."""
    shared = compared.units & other.units
    row: Record = dict.fromkeys(("difference", "difference_low", "difference_high", "p"))
    if shared:
        first, second = (
            _scores(system, metric, shared, resamples, seed) for system in (compared, other)
        )
        gaps, images = (first - second).round(12), len(shared)
        found, resampled = gaps[0], gaps[1:]
        low, high = percentile_interval(resampled, images)
        row["difference"] = None if np.isnan(found) else float(found)
        if low is not None:
            error = resampled.std() * np.sqrt(images / (images - 1))
            row |= {"difference_low": low, "difference_high": high}
            row["p"] = t_test(float(found), error, images - 1)
    return {**row, "paired_images": len(shared)}


COPY = "copy of conditioned_on"


def _systems(corpora: Corpora, group: str) -> dict[tuple[str, ...], System]:
    """Those scored against one group of references, and then copying what they were given."""
    systems: dict[tuple[str, ...], System] = {}
    # A shuffled control was given other texts, which must not be pooled with the true ones.
    copies: dict[frozenset[Case], str] = {}
    for (of_group, name), cases in sorted(corpora.cases.items()):
        if of_group == group:
            listed = sorted(cases.values())
            systems[name] = System(listed, corpora.scorer.counts(listed))
            given = (
                (case, corpora.records[at].get("conditioned_on")) for at, case in cases.items()
            )
            copied = frozenset(
                case._replace(text=text) for case, text in given if text and isinstance(text, str)
            )
            if copied:
                copies.setdefault(copied, "/".join(name))
    for copied, owner in copies.items():
        label = COPY if len(copies) == 1 else f"{COPY} of {owner}"
        systems[label,] = System(sorted(copied), corpora.scorer.counts(sorted(copied)))
    return systems


def score_systems(
    records: Iterable[Record],
    settings: ScoreSettings = ScoreSettings(),
    *,
    references: Iterable[Record] | None = None,
    device: str = "auto",
) -> list[Record]:
    """A row for each group of references, system and metric."""
    corpora, rows = Corpora(records, references, settings, device), []
    corpora.require_cases()
    for group in sorted({group for group, _ in corpora.cases}):
        keyed = _systems(corpora, group)
        systems = {"/".join(key) or "all": system for key, system in keyed.items()}
        wanted = settings.baseline
        baseline = (
            fields.resolve_group(wanted, systems, ",".join(settings.by), "--baseline")
            if wanted
            else next(iter(systems))
        )
        for metric in corpora.scorer.metrics:
            of_metric: list[Record] = []
            for key, (name, system) in zip(keyed, systems.items(), strict=True):
                row: Record = {"system": name}
                row |= {"references": group} if group else {}
                row |= corpus_score(system, metric, settings.resamples, settings.seed)
                if name != baseline:
                    options = metric, settings.resamples, settings.seed
                    row |= {
                        "baseline": baseline,
                        **paired_difference(system, systems[baseline], *options),
                    }
                of_metric.append(
                    row if name.startswith(COPY) else with_parts(row, settings.by, key)
                )
            for row, p in zip(
                of_metric, corrected([row.get("p") for row in of_metric], "holm"), strict=True
            ):
                rows.append({**row, "p": p} if "p" in row else row)
    return signed_scores("score", rows, corpora, resamples=settings.resamples, seed=settings.seed)


def signed_scores(kind: str, rows: list[Record], corpora: Corpora, **more: object) -> list[Record]:
    provenance = Provenance()
    for record in corpora.records:
        provenance.add(record)
    return provenance.marked(kind, rows, kind, corpora.signature(**more))


def metric_label(metric: str) -> str:
    return METRICS[metric].label if metric in METRICS else cell(metric)


def scores_lines(rows: Sequence[Record]) -> Lines:
    tables: Lines = {}
    baseline = next((row["baseline"] for row in rows if "baseline" in row), None)
    for row in rows:
        title = row["metric"] + (
            f" against {cell(row['references'])}" if "references" in row else ""
        )
        line = {title: cell(row["system"]), "Images": f"{row['images']:,}"}
        line["Score"] = estimate(row, "score", "", ".3f")
        if baseline:
            is_tested = "baseline" in row
            line["Difference"] = (
                estimate(row, "difference", "difference_", "+.3f") if is_tested else ""
            )
            line["p"] = p_value(row["p"]) if is_tested else ""
        tables.setdefault(title, []).append(line)
    return tables


def scores_table(rows: Sequence[Record]) -> str:
    note = " Differences are from the row that has none; p is a paired bootstrap, Holm-corrected."
    is_tested = any("baseline" in row for row in rows)
    return page(grids(scores_lines(rows)), INTERVALS + note * is_tested, rows)


def scores_section(rows: Sequence[Record]) -> Section:
    findings, figures = [], []
    for metric, of_metric in split_by(rows, "metric").items():
        name = metric_label(metric)
        for references, against in split_by(of_metric, "references").items():
            scores = [
                f"{cell(row['system'])} gets {estimate(row, 'score', '', '.3f')}"
                for row in ends(ranked(against, "score"), 2)
            ]
            scope = f" against references in {cell(references)}" if references else ""
            findings += [f"{name}{scope}: {'; the lowest, '.join(scores)}."] if scores else []
        if "references" in of_metric[0]:
            points = [Point(r["references"], r["score"], series=r["system"]) for r in of_metric]
            caption = f"{name} of each system, against each group's references."
            titles = ("References", "System")
            figures += figure(f"{metric}-matrix", caption, points, "matrix", *titles, ".3f")
        points = [
            point(row["system"], row, "score", series=row.get("references", ""))
            for row in ranked(of_metric, "score")
        ]
        figures += figure(metric, f"{name} of each system.", points, "dots", name)
    limits = (
        "These scores measure likeness to the references or the image, not usefulness. Intervals "
        "are over images, and leave out how much training varies from seed to seed."
    )
    return Section("How do the systems score?", findings, figures, scores_lines(rows), limits)


_METHOD = "Texts were scored on `{tokens}` tokens; systems were compared by a paired bootstrap."
_KEY = ("system", "metric", "references")
ANALYSES.add(Analysis("score", 60, ScoreRow, scores_table, scores_section, _METHOD, key=_KEY))
