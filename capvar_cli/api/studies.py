"""Run studies with people."""

from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, Literal, TypeVar, Unpack, overload

from capvar_cli import defaults
from capvar_cli.api import options
from capvar_cli.api.command import Options, Run, command
from capvar_cli.api.options import Help, Input, Names, Pairs, RunOptions, StrPath, as_path, listed
from capvar_cli.errors import UsageError, check_choice
from capvar_cli.records.record import Record

if TYPE_CHECKING:
    from capvar_cli.studies.analysis import StudyRow
    from capvar_cli.studies.create import StudyInfo
    from capvar_cli.studies.folder import Answer, ResumeCode

Name = TypeVar("Name")
Design = Literal["captioning", "translation", "purpose"]
Folder = Annotated[StrPath, Help("The study's folder.", path="folder")]


@command
def study_create(
    run: Run,
    design: Annotated[Design, Help("captioning, translation or purpose.", "DESIGN")],
    *inputs: Annotated[Input, Help("Records, images or folders; stdin if none or -.", "PATH")],
    out: Annotated[StrPath, Help("The new folder.", path="new folder")],
    images: options.Images = None,
    lang: Annotated[Names | None, Help("The languages to write in or to rate.", "TAGS")] = None,
    texts: Annotated[
        StrPath | None, Help("Your consent or language, as JSON.", path="file")
    ] = None,
    trials: Annotated[int, Help("For each participant.", min=1, max=500)] = 30,
    completion_code: Annotated[str | None, Help("Shown at the end; else random.", "CODE")] = None,
    return_url: Annotated[str | None, Help("A link at the end, such as Prolific's.", "URL")] = None,
    keep_flagged: options.KeepFlagged = False,
    seed: options.Seed = 0,
    **_: Unpack[RunOptions],
) -> "Iterable[StudyInfo]":
    """Make a study's folder, with its items, images and texts.

    captioning needs images. translation needs the output of translate. purpose needs descriptions
    and captions with their images, both people's and a model's (`source`).

    Example:
      capvar study create captioning photos/ --lang en,ja --out my-study
    """
    from capvar_cli.generation.caption import SubjectReader
    from capvar_cli.records.fields import has_failed, is_included
    from capvar_cli.studies.create import completion_code_of, create_study
    from capvar_cli.studies.folder import Study

    code = completion_code_of(completion_code, return_url)
    study = Study(design, trials, seed, code, return_url, texts={}, items=[])
    records = SubjectReader(run.inputs(inputs, folders=True))
    if design == "captioning":  # which shows no text, so flags do not matter
        usable = (record for record in records if not has_failed(record))
    else:
        usable = (record for record in records if is_included(record, keep_flagged))
    return [create_study(study, usable, Path(out), as_path(images), listed(lang), as_path(texts))]


@command
def study_serve(
    run: Run,
    study: Folder,
    *,
    port: Annotated[int, Help("0 takes any free one.", min=0, max=65535)] = 8000,
    host: Annotated[str, Help("0.0.0.0 opens it to other machines.", "ADDRESS")] = "127.0.0.1",
    **_: Unpack[RunOptions],
) -> Iterable[Record]:
    """Serve a study to its participants, until it is stopped.

    The participant's id comes from PROLIFIC_PID, workerId or participant in the address. Each
    answer is on disk before the next page is sent.

    Example:
      capvar study serve my-study --port 8000
    """
    from capvar_cli.studies.site import serve_study

    serve_study(Path(study), host, port)
    return []


@command
def study_export(
    run: Run,
    study: Folder,
    *,
    resume_codes: Annotated[bool, Help("Write each participant's code for a new device.")] = False,
    **_: Unpack[options.SummaryOptions],
) -> "Iterable[Answer | ResumeCode]":
    """Write a record for each answer so far.

    Those of captioning are caption records, ready for translate and parse-sg.

    Example:
      capvar study export my-study --format csv -o answers.csv
    """
    from capvar_cli.records.jsontext import dumps
    from capvar_cli.render.document import Document
    from capvar_cli.studies.folder import Store

    store = Store(Path(study))
    rows: list[Any] = list(store.resume_codes() if resume_codes else store.answers())
    if not resume_codes:
        run.log.counts["answers"] = len(rows)
    return run.summary(rows, lambda rows: Document(listing=[dumps(row).decode() for row in rows]))


@command
def study_analyze(
    run: Run,
    *inputs: Annotated[Input, Help("A study's folder, JSONL or CSV; stdin if none or -.", "PATH")],
    rating: Annotated[options.Texts | None, Help("Any table's ratings. Repeatable.", "COL")] = None,
    rater: Annotated[str, Help("Who rated.", "COL")] = "participant",
    item: Annotated[Names, Help("What was rated.", "COLS")] = "item",
    by: Annotated[Names, Help("Analyse these groups apart.", "COLS")] = "",
    map: Annotated[Pairs | None, Help("A field's column. Repeatable.", "FIELD=COL")] = None,
    bayes: Annotated[bool, Help("Fit Concadia's zero-one-inflated beta model.")] = False,
    keep_flagged: options.KeepFlagged = False,
    resamples: options.Resamples = defaults.RESAMPLES,
    seed: options.Seed = 0,
    **_: Unpack[options.SummaryOptions],
) -> "Iterable[StudyRow]":
    """Give a study's results, or the means and agreement of any table of ratings.

    For purpose: the exclusions, each condition's mean, and the contrasts. For translation: the
    ratings and the categories by language, with Krippendorff's alpha.

    Example:
      capvar study analyze my-study
      capvar study analyze ratings.csv --rating score --rater person --item text
    """
    from capvar_cli.studies.analysis import Request, analyse_studies

    if bayes and not find_spec("pymc"):
        raise UsageError("--bayes needs PyMC. Install it with: pip install 'capvar[bayes]'")
    if not all("=" in pair for pair in options.pairs(map)):
        raise UsageError("--map takes a field and its column, as in participant=worker.")
    renames = dict(pair.split("=", 1) for pair in options.pairs(map))
    columns = options.each(rating), rater, listed(item), listed(by), renames
    asked = Request(*columns, bayes, keep_flagged, resamples, seed)
    return run.summary(analyse_studies(run.inputs(inputs, folders=True), asked))


def _with_options_of(
    subcommand: Callable[Options, Any],
) -> Callable[[Callable[[Name], None]], Callable[Concatenate[Name, Options], list[Record]]]:
    """Tells type checkers which keywords `study` takes after a subcommand's name."""
    return lambda overloaded: overloaded  # type: ignore[return-value]


@overload
@_with_options_of(study_create)
def study(name: Literal["create"]) -> None: ...
@overload
@_with_options_of(study_serve)
def study(name: Literal["serve"]) -> None: ...
@overload
@_with_options_of(study_export)
def study(name: Literal["export"]) -> None: ...
@overload
@_with_options_of(study_analyze)
def study(name: Literal["analyze"]) -> None: ...
def study(name: str = "", /, *arguments: Any, **keywords: Any) -> Any:
    """Run and analyse a study with people: captioning, translation or purpose.

    The first two designs are those of Ye et al., and the third is Concadia's.

    Example:
      capvar study create captioning photos/ --lang en,ja --out my-study
      capvar study serve my-study --port 8000
    """
    subcommands = study_create, study_serve, study_export, study_analyze
    named: Record = {one.__name__.removeprefix("study_"): one for one in subcommands}
    check_choice(name, named, "study")
    return named[name](*arguments, **keywords)
