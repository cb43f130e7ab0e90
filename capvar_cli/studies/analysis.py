"""`study analyze`: from a study's folder, its export or any table of ratings, to its Document."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, cast

from capvar_cli.analyses import Analysis, ends, method_of, ranked, split_by
from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.records import log
from capvar_cli.records.fields import is_included, language_of, missing_field, text_of
from capvar_cli.records.kinds import Row, marked
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import AnyRecord, Located, Record, where
from capvar_cli.records.sheets import column_name, read_delimited
from capvar_cli.records.signatures import Provenance, signature
from capvar_cli.records.sources import Place, opened
from capvar_cli.render import document
from capvar_cli.render.document import Chart, Document, Line, Number, cell, estimate, point
from capvar_cli.statistics.inference import FEWEST_IMAGES
from capvar_cli.studies import results
from capvar_cli.studies.designs import CATEGORIES, CHECK, DESIGNS, SURVEY
from capvar_cli.studies.folder import Store
from capvar_cli.studies.results import Rating, label, number, rating_rows
from capvar_cli.text.words import words_of

ACCURACY = (1, 5)
_USUAL_COLUMNS = ("participant", "condition", "rating", "item", "image")
_MARKS = {"good": 1.0, "missed": 0.0, "na": math.nan, "n/a": math.nan, "": math.nan}
_TITLES = {
    "imagine": "Useful for imagining the picture",
    "learn": "Teaches what the picture can't",
    "words": "Words a caption",
    "rating": "Rating",
}


class StudyRow(Row):
    analysis: str
    study: NotRequired[str]  # where the input has several
    measure: NotRequired[str]
    group: NotRequired[str]
    mean: NotRequired[float | None]
    scale: NotRequired[str]
    who: NotRequired[list[str]]
    share: NotRequired[float | None]
    difference: NotRequired[float | None]


@dataclass(frozen=True)
class Request:
    ratings: Sequence[str]  # with these, the input is any table of ratings
    rater: str
    item: Sequence[str]
    by: Sequence[str]
    renames: Mapping[str, str]  # the column of each of capvar's names
    bayes: bool
    keep_flagged: bool
    resamples: int
    seed: int


def _responses(place: Place, asked: Request) -> Iterator[Record]:
    """With their fields keyed by `column_name`."""
    named = [*_USUAL_COLUMNS, *asked.ratings, asked.rater, *asked.item, *asked.renames.values()]
    if isinstance(place, Path) and place.is_dir():
        store = Store(place)
        with log.muted():  # an export's counts
            rows: Iterable[AnyRecord] = list(store.answers())
    elif (source := opened(place)).starts_as_json():
        rows = RecordReader([source])
    else:
        rows = read_delimited(source, set(map(column_name, named)).__contains__)
    for row in rows:
        renamed = Located({column_name(name): value for name, value in row.items()}, where(row))
        for name, column in asked.renames.items():
            if column_name(column) not in renamed:
                raise CapvarError(f"{where(row)}: {missing_field(renamed, column, 'Check --map.')}")
            renamed[column_name(name)] = renamed[column_name(column)]
        yield renamed


def _each(rows: Iterable[Record], read: Callable[[Record], Rating]) -> list[Rating]:
    found = []
    for row in rows:
        try:
            found.append(read(row))
        except BadRecordError as error:
            log.bad_line(f"{where(row)}: {error}")
    return found


def _category(row: Record, name: str) -> float:
    written = row.get(f"category_{name}", row.get(name))
    if (mark := str(written or "").strip().lower()) not in _MARKS:
        raise BadRecordError(f"`{name}` is {mark[:40]!r}. Make it good, missed or na.")
    return _MARKS[mark]


def _rating_results(rows: Sequence[Record], design: str, asked: Request) -> Iterator[Record]:
    measures = asked.ratings or ["words" if design == "captioning" else "rating"]
    categories = CATEGORIES if design == "translation" else ()

    def read(row: Record) -> Rating:
        values = {name: _category(row, name) for name in categories}
        if design == "ratings":
            values |= {name: number(row, column_name(name)) for name in measures}
        elif design == "translation":
            values["rating"] = number(row, "rating", *ACCURACY)
        else:
            values["words"] = len(words_of(text_of(row)))
        group = "/".join(label(row, column_name(name)) for name in asked.by)
        group = group or ("all" if design == "ratings" else language_of(row))
        item = tuple(label(row, column_name(name)) for name in asked.item)
        return Rating(label(row, column_name(asked.rater)), item, group, values)

    if design == "captioning" and not asked.keep_flagged:  # `capvar check` may have flagged some
        rows = [row for row in rows if not isinstance(row.get("flags"), list) or is_included(row)]
    ratings = results.with_groups_joined(_each(rows, read))
    log.count("empty ratings", sum(math.isnan(r.values[m]) for r in ratings for m in measures))
    if repeats := len(ratings) - len({rating[:3] for rating in ratings}):
        log.warn(f"{repeats:,} rows repeat a rater and an item, and all count. Check --item.")
    for measure in measures:
        bounds = ACCURACY if design == "translation" else None
        yield from rating_rows(ratings, measure, bounds, asked.resamples, asked.seed)
    for category in categories:
        for row in rating_rows(ratings, category, (0, 1), asked.resamples, asked.seed):
            del row["median"], row["p25"]
            row["analysis"] = "category"
            yield {"share" if name == "mean" else name: value for name, value in row.items()}


def _purpose_results(rows: Sequence[Record], asked: Request) -> Iterator[Record]:
    every = _each(rows, results.read_trial)
    lacking = [f"`{name}`" for name in (*SURVEY, "unrelated") if name not in rows[0]]
    if all(trial.group != CHECK for trial in every):
        lacking.append("attention checks")
    if lacking:
        log.warn(f"the table has no {', '.join(lacking)}, so nobody is excluded for that.")
    trials, exclusions = results.exclude(every)
    yield from exclusions
    if not trials:
        log.warn("no trial is left after the exclusions.")
    elif asked.bayes:
        yield from results.bayes_rows(trials, asked.seed)
    else:
        yield from results.bootstrap_rows(trials, asked.resamples, asked.seed)


def _design_of(row: Record) -> str:
    if str(row.get("design")) in DESIGNS:
        return str(row["design"])
    if "condition" in row and ("imagine" in row or "learn" in row):
        return "purpose"
    if "rating" in row and "lang" in row:
        return "translation"
    raise CapvarError(
        f"{where(row)}: these are not the fields of a study's export ({', '.join(list(row)[:12])})."
        " Name the columns with --rating, --rater and --item, or rename them with --map."
    )


def _study_rows(rows: Sequence[Record], asked: Request) -> list[Record]:
    design = "ratings" if asked.ratings else _design_of(rows[0])
    items: dict[str, list[Any]] = {}
    for row in rows:
        if design != "ratings" and _design_of(row) != design:
            raise CapvarError(f"{where(row)}: this is from another design. Analyse each one alone.")
        # Exports without `study` are told apart by an item that shows two things.
        shown = [row.get("image"), row.get("text_en"), row.get("condition")]
        is_unnamed = str(row.get("design")) in DESIGNS and "item" in row and not row.get("study")
        if is_unnamed and items.setdefault(str(row["item"]), shown) != shown:
            raise CapvarError(f"{where(row)}: this is from another study. Analyse each one alone.")
    if asked.by if design == "purpose" else asked.bayes:
        raise UsageError("--bayes is for the design purpose, and --by for all others.")
    if design == "purpose":
        found = _purpose_results(rows, asked)
    else:
        found = _rating_results(rows, design, asked)
    method = "zero-one-inflated-beta" if asked.bayes else "crossed-bootstrap"
    resamples = None if asked.bayes else asked.resamples
    signed = signature(design=design, method=method, resamples=resamples, seed=asked.seed)
    return marked("study", found, Provenance(rows).made_by("study-analysis", signed))


def analyse_studies(places: Iterable[Place], asked: Request) -> Iterator[StudyRow]:
    """Each study is analysed by itself, since all of them number their items from 0."""
    studies: dict[str, list[Record]] = {}
    for row in (row for place in places for row in _responses(place, asked)):
        is_export = str(row.get("design")) in DESIGNS
        studies.setdefault(cell(row.get("study")) if is_export else "", []).append(row)
        log.count("responses")
    for name, rows in sorted(studies.items()):
        about = {"study": name or "unnamed"} if len(studies) > 1 else {}
        yield from (cast(StudyRow, about | row) for row in _study_rows(rows, asked))


def _measure_name(row: StudyRow) -> str:
    if row["analysis"] == "category":
        return row["measure"].replace("_", " ").capitalize()
    return _TITLES.get(row["measure"], row["measure"])


def _line(row: Any) -> tuple[str, Line]:
    """A row's table and its line there. Its fields depend on its `analysis`."""
    if row["analysis"] == "exclusion":
        reason = f"{row['unit']}: {row['reason']}"
        return "Exclusions", {"Excluded": reason, "Count": row["excluded"], "Left": row["left"]}
    title = name = _measure_name(row)
    if row["analysis"] == "convergence":
        line: Line = {"Model": name, "R-hat": Number(row["r_hat"], ".3f")}
        line |= {"Effective draws": int(row["effective_draws"]), "Divergences": row["divergences"]}
        return "Convergence", line | {"Converged": cell(row["converged"])}
    if row["analysis"] == "contrast":
        line = {"Contrast": row["group"], "Difference": estimate(row, "difference", "+.3f")}
        if "p" in row:
            return f"{name}: contrasts", line | {"p": document.PValue(row["p"])}
        return f"{name}: contrasts", line | {"Above zero": Number(row["above_zero"], ".1%")}
    if row["analysis"] == "category":
        title = f"Categories in {row['group']}"
        line = {"Category": name, "Good, where it applies": estimate(row, "share", ".1%")}
    else:
        line = {"Group": row["group"], "Mean": estimate(row, "mean", ".2f")}
        line["Scale"] = row.get("scale", "")
    if "median" in row:
        line |= {"Median": Number(row["median"], "g"), "25%": Number(row["p25"], "g")}
    if "alpha" in row:
        line["Alpha"] = estimate(row, "alpha", ".2f")
    return title, line | {"Ratings": row["ratings"], "Raters": row["raters"]}


def _notes(rows: Sequence[StudyRow]) -> Iterator[str]:
    if any(row["analysis"] == "convergence" for row in rows):
        yield "In brackets: 95% credible intervals, for a typical participant and image."
    else:
        yield "In brackets: 95% intervals, resampling both people and items."
    if any(row.get("low", 0) is None for row in rows):
        yield f"A figure without one has too few ratings: under {FEWEST_IMAGES} items or 2 raters."
    if any(row.get("scale", "").endswith("seen") for row in rows):
        yield "A scale that is `seen` runs from the lowest answer to the highest."
    if any("p" in row for row in rows):
        yield "p is Holm-corrected within a question."
    if any("alpha" in row for row in rows):
        yield "Alpha: Krippendorff's ordinal agreement; 0 is chance."


def _findings_and_charts(rows: Sequence[Any], prefix: str) -> tuple[list[str], list[Chart]]:
    """Of one study, whose name is the `prefix` where there are several."""
    parts, findings, charts = split_by(rows, "analysis"), [], []
    if people := [row for row in rows if row.get("unit") == "participants"]:
        left, excluded = people[-1]["left"], sum(row["excluded"] for row in people)
        findings.append(f"{prefix}{left:,} participants count, and {excluded:,} were excluded.")
    for own in split_by(parts.get("mean", ()), "measure").values():
        scale = f" ({own[0]['scale']})" if "scale" in own[0] else ""
        name, extremes = f"{prefix}{_measure_name(own[0])}{scale}", ends(ranked(own, "mean"), 2)
        means = [f"{estimate(row, 'mean', '.2f')} for {row['group']}" for row in extremes]
        findings.append(f"{name}: the mean is {', and down to '.join(means)}.")
        points = [point(row["group"], row, "mean") for row in own]
        charts.append(Chart("dots", "study-means", f"{name}.", points, "Mean"))
    contrasts, categories = parts.get("contrast", ()), parts.get("category", ())
    points = [point(r["group"], r, "difference", series=_measure_name(r)) for r in contrasts]
    charts.append(Chart("dots", "study-contrasts", f"{prefix}The contrasts.", points, "Difference"))
    points = [point(_measure_name(row), row, "share", series=row["group"]) for row in categories]
    caption = f"{prefix}How often a translation keeps each kind of content."
    charts.append(Chart("dots", "study-categories", caption, points, "Marked Good", form="~%"))
    return findings, charts


@Analysis("study", 70, StudyRow)
def study_document(rows: Sequence[StudyRow]) -> Document:
    findings, charts, tables = list[str](), list[Chart](), dict[str, list[Line]]()
    for study, own in split_by(rows, "study").items():
        prefix = f"{study}: " if study else ""
        found, drawn = _findings_and_charts(own, prefix)
        findings += found
        charts += drawn
        for title, line in map(_line, own):
            tables.setdefault(prefix + title, []).append(line)
    method = "Answers (design: {design}) were analysed by `{method}`, over participants and items."
    unsure = [row["measure"] for row in rows if row.get("converged") is False]
    excluded = [row for row in rows if row.get("who")]
    return Document(
        "What did people say?",
        findings[:1],
        findings=findings[1:],
        warnings=[f"The model of `{name}` has not converged. Drop --bayes." for name in unsure],
        tables=[document.Table(title, lines) for title, lines in tables.items()],
        notes=[" ".join(_notes(rows))],
        method=method_of(rows, "study-analysis", method),
        charts=charts,
        limits="The figures hold for people like these participants.",
        # The ids are not in the report, which is for passing on.
        listing=[f"Excluded, {row.get('reason')}: {cell(row['who'])}" for row in excluded],
    )
