"""`study analyze`: the results of a design, or of any table of ratings."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import NotRequired, TypeVar

from capvar_cli import defaults
from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.records import log
from capvar_cli.records.fields import language_of, text_of
from capvar_cli.records.kinds import Row, marked
from capvar_cli.records.record import Record, where
from capvar_cli.records.sheets import column_name
from capvar_cli.records.signatures import Provenance, signature
from capvar_cli.render.cells import Lines, estimate, grids, p_value, page
from capvar_cli.render.sections import Section, ends, figure, point, ranked, split_by
from capvar_cli.render.tables import cell, paragraph
from capvar_cli.statistics.inference import FEWEST_IMAGES
from capvar_cli.studies import purpose
from capvar_cli.studies.designs import ANSWERS, CATEGORIES, CHECK, CONDITIONS, SURVEY
from capvar_cli.studies.ratings import Rating, rating_rows, with_groups_joined
from capvar_cli.studies.responses import label, number
from capvar_cli.text.words import words_of

Read = TypeVar("Read")
ACCURACY = (1, 5)
_MARKS = {"good": 1.0, "missed": 0.0, "na": math.nan, "n/a": math.nan, "": math.nan}


class StudyRow(Row):
    analysis: str
    measure: NotRequired[str]
    group: NotRequired[str]
    mean: NotRequired[float | None]
    scale: NotRequired[str]
    who: NotRequired[list[str]]
    share: NotRequired[float | None]
    difference: NotRequired[float | None]


@dataclass(frozen=True)
class AnalysisSettings:
    ratings: Sequence[str] = ()  # with these, the input is any table of ratings
    rater: str = "participant"
    item: Sequence[str] = ("item",)
    by: Sequence[str] = ()
    bayes: bool = False
    resamples: int = defaults.RESAMPLES
    seed: int = 0

    def __post_init__(self) -> None:
        if self.bayes and not find_spec("pymc"):
            raise UsageError("--bayes needs PyMC. Install it with: pip install 'capvar[bayes]'")


def _each(rows: Iterable[Record], read: Callable[[Record], Read]) -> list[Read]:
    found = []
    for row in rows:
        try:
            found.append(read(row))
        except BadRecordError as error:
            log.bad_line(f"{where(row)}: {error}")
    return found


def _mark(row: Record, name: str) -> float:
    written = row.get(f"category_{name}", row.get(name))
    if (mark := str(written or "").strip().lower()) not in _MARKS:
        raise BadRecordError(f"`{name}` is {mark[:40]!r}. Make it good, missed or na.")
    return _MARKS[mark]


def _rating_results(
    rows: Sequence[Record], design: str, settings: AnalysisSettings
) -> Iterator[Record]:
    measures = settings.ratings or ["words" if design == "captioning" else "rating"]
    categories = CATEGORIES if design == "translation" else ()

    def read(row: Record) -> Rating:
        values = {name: _mark(row, name) for name in categories}
        if design == "ratings":
            values |= {name: number(row, column_name(name)) for name in measures}
        elif design == "translation":
            values["rating"] = number(row, "rating", *ACCURACY)
        else:
            values["words"] = len(words_of(text_of(row)))
        group = "/".join(label(row, column_name(name)) for name in settings.by)
        group = group or ("all" if design == "ratings" else language_of(row))
        item = tuple(label(row, column_name(name)) for name in settings.item)
        return Rating(label(row, column_name(settings.rater)), item, group, values)

    ratings = with_groups_joined(_each(rows, read))
    log.count("empty ratings", sum(math.isnan(r.values[m]) for r in ratings for m in measures))
    if repeats := len(ratings) - len({rating[:3] for rating in ratings}):
        log.warn(f"{repeats:,} rows repeat a rater and an item, and all count. Check --item.")
    bounds = ACCURACY if design == "translation" else None
    yield from rating_rows(ratings, "mean", measures, settings.resamples, settings.seed, bounds)
    for row in rating_rows(
        ratings, "category", categories, settings.resamples, settings.seed, (0, 1)
    ):
        yield {
            "share" if k == "mean" else k: v for k, v in row.items() if k not in ("median", "p25")
        }


def _purpose_results(rows: Sequence[Record], settings: AnalysisSettings) -> Iterator[Record]:
    every = _each(rows, purpose.read_trial)
    lacking = [f"`{name}`" for name in (*SURVEY, "unrelated") if name not in rows[0]]
    lacking += [] if any(trial.condition == CHECK for trial in every) else ["attention checks"]
    if lacking:
        log.warn(f"the table has no {', '.join(lacking)}, so nobody is excluded for that.")
    trials, exclusions = purpose.exclude(every)
    yield from exclusions
    if not trials:
        log.warn("no trial is left after the exclusions.")
    elif not settings.bayes:
        yield from purpose.bootstrap_rows(trials, settings.resamples, settings.seed)
    elif {trial.condition for trial in trials} != set(CONDITIONS):
        raise CapvarError("the model needs trials in all four conditions. Leave out --bayes.")
    elif min(len({t.participant for t in trials}), len({t.image for t in trials})) < FEWEST_IMAGES:
        raise CapvarError(
            f"the model needs {FEWEST_IMAGES} participants and {FEWEST_IMAGES} images after the "
            "exclusions, or its priors would decide. Leave out --bayes."
        )
    else:
        from capvar_cli.studies.bayes import bayes_rows

        yield from bayes_rows(trials, settings.seed)


def _design_of(row: Record) -> str:
    if str(row.get("design")) in ANSWERS:
        return str(row["design"])
    if "condition" in row and ("imagine" in row or "learn" in row):
        return "purpose"
    if "rating" in row and "lang" in row:
        return "translation"
    raise CapvarError(
        f"{where(row)}: these are not the fields of a study's export "
        f"({', '.join(list(row)[:12])}). Name the columns with --rating, --rater and --item, or "
        "rename them with --map."
    )


def analyse_responses(
    responses: Iterable[Record], settings: AnalysisSettings = AnalysisSettings()
) -> list[Record]:
    if not (rows := list(responses)):
        return []
    log.count("responses", len(rows))
    design = "ratings" if settings.ratings else _design_of(rows[0])
    if design != "ratings" and (other := next((r for r in rows if _design_of(r) != design), None)):
        raise CapvarError(f"{where(other)}: this is from another design. Analyse each one alone.")
    if settings.by if design == "purpose" else settings.bayes:
        raise UsageError("--bayes is for the design purpose, and --by for all others.")
    if design == "purpose":
        results = _purpose_results(rows, settings)
    else:
        results = _rating_results(rows, design, settings)
    provenance = Provenance()
    for row in rows:
        provenance.add(row)
    method = "zero-one-inflated-beta" if settings.bayes else "crossed-bootstrap"
    resamples = None if settings.bayes else settings.resamples
    signed = signature(design=design, method=method, resamples=resamples, seed=settings.seed)
    return marked("study", results, provenance.made_by("study-analysis", signed))


MEASURES = {
    "imagine": "Useful for imagining the picture",
    "learn": "Teaches what the picture can't",
    "words": "Words a caption",
    "rating": "Rating",
}


def measure_name(row: Record) -> str:
    is_category = row["analysis"] == "category"
    name = row["measure"].replace("_", " ").capitalize() if is_category else row["measure"]
    return MEASURES.get(name) or cell(name)


def _line(row: Record) -> tuple[str, dict[str, str]]:
    if row["analysis"] == "exclusion":
        counts = {"Count": f"{row['excluded']:,}", "Left": f"{row['left']:,}"}
        return "Exclusions", {"Excluded": f"{row['unit']}: {row['reason']}", **counts}
    name = measure_name(row)
    if row["analysis"] == "convergence":
        figures = {
            "R-hat": f"{row['r_hat']:.3f}",
            "Effective draws": f"{row['effective_draws']:.0f}",
        }
        verdict = {"Divergences": str(row["divergences"]), "Converged": cell(row["converged"])}
        return "Convergence", {"Model": name, **figures, **verdict}
    if row["analysis"] == "contrast":
        line = {name: row["group"], "Difference": estimate(row, "difference", "", "+.3f")}
        test = (
            {"p": p_value(row["p"])} if "p" in row else {"Above zero": f"{row['above_zero']:.1%}"}
        )
        return f"{name}: contrasts", line | test
    if row["analysis"] == "category":
        title = f"Categories in {cell(row['group'])}"
        line = {title: name, "Good, where it applies": estimate(row, "share", "", ".1%")}
    else:
        title, line = name, {name: cell(row["group"]), "Mean": estimate(row, "mean", "", ".2f")}
        line |= {"Scale": row["scale"]} if "scale" in row else {}
    line |= {"Median": f"{row['median']:g}", "25%": f"{row['p25']:g}"} if "median" in row else {}
    line |= {"Alpha": estimate(row, "alpha", "alpha_", ".2f")} if "alpha" in row else {}
    return title, line | {"Ratings": f"{row['ratings']:,}", "Raters": f"{row['raters']:,}"}


def study_lines(rows: Sequence[Record]) -> Lines:
    tables: Lines = {}
    for title, line in map(_line, rows):
        tables.setdefault(title, []).append(line)
    return tables


def study_note(rows: Sequence[Record]) -> str:
    if any(row["analysis"] == "convergence" for row in rows):
        return "In brackets: 95% credible intervals, for a typical participant and image."
    return (
        "In brackets: 95% intervals, resampling both people and items."
        + f" A figure without one has too few ratings: it takes {FEWEST_IMAGES} items and 2 raters."
        * any(row.get("low", 0) is None for row in rows)
        + " A scale that is `seen` runs from the lowest answer to the highest."
        * any(row.get("scale", "").endswith("seen") for row in rows)
        + " p is Holm-corrected within a question." * any("p" in row for row in rows)
        + " Alpha: Krippendorff's ordinal agreement; 0 is chance." * any("alpha" in r for r in rows)
    )


def study_table(rows: Sequence[Record]) -> str:
    """The ids are here and not in the report, which is for passing on."""
    blocks = grids(study_lines(rows))
    blocks[1:1] = [
        paragraph(f"Excluded, {row['reason']}: {cell(row['who'])}", "    ")
        for row in rows
        if row.get("who")
    ]
    return page(blocks, study_note(rows), rows)


def study_section(rows: Sequence[Record]) -> Section:
    parts, findings, figures = split_by(rows, "analysis"), [], []
    if people := [row for row in parts.get("exclusion", ()) if row["unit"] == "participants"]:
        excluded = sum(row["excluded"] for row in people)
        findings.append(
            f"{people[-1]['left']:,} participants count, and {excluded:,} were excluded."
        )
    for of_measure in split_by(parts.get("mean", ()), "measure").values():
        name = measure_name(of_measure[0])
        means = [
            f"{estimate(row, 'mean', '', '.2f')} for {cell(row['group'])}"
            for row in ends(ranked(of_measure, "mean"), 2)
        ]
        scale = f" ({of_measure[0]['scale']})" if "scale" in of_measure[0] else ""
        findings.append(f"{name}{scale}: the mean is {', and down to '.join(means)}.")
        points = [point(row["group"], row, "mean") for row in of_measure]
        figures += figure("study-means", f"{name}{scale}.", points, "dots", "Mean")
    points = [
        point(row["group"], row, "difference", series=measure_name(row))
        for row in parts.get("contrast", ())
    ]
    figures += figure("study-contrasts", "The contrasts.", points, "dots", "Difference")
    points = [
        point(measure_name(row), row, "share", series=row["group"])
        for row in parts.get("category", ())
    ]
    caption = "How often a translation keeps each kind of content."
    figures += figure("study-categories", caption, points, "dots", "Marked Good", "~%")
    findings += [
        f"Caution: the model of `{row['measure']}` has not converged."
        for row in parts.get("convergence", ())
        if not row["converged"]
    ]
    limits = f"The figures hold for people like these participants. {study_note(rows)}"
    return Section("What did people say?", findings, figures, study_lines(rows), limits)


_METHOD = (
    "People's answers (design: {design}) were analysed by the method `{method}`, with "
    "both participants and items as samples."
)
ANALYSES.add(
    Analysis(
        "study", 70, StudyRow, study_table, study_section, method=_METHOD, stage="study-analysis"
    )
)
