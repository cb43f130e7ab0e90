"""Run studies with people."""

from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, ParamSpec, Protocol, Unpack, overload

from capvar_cli import defaults
from capvar_cli.api.command import Run, command
from capvar_cli.api.options import (
    Help,
    Images,
    Input,
    KeepFlagged,
    Names,
    Pairs,
    Resamples,
    RunOptions,
    Seed,
    StrPath,
    SummaryOptions,
    Texts,
    as_path,
    each,
    listed,
    pairs,
)
from capvar_cli.errors import UsageError, check_choice
from capvar_cli.records.record import Record

if TYPE_CHECKING:
    from capvar_cli.studies.analysis import StudyRow
    from capvar_cli.studies.create import StudyInfo
    from capvar_cli.studies.folder import Answer, ResumeCode

Design = Literal["captioning", "translation", "purpose"]
Folder = Annotated[StrPath, Help("The study's folder.", path="folder")]


@command
def study_create(
    run: Run,
    design: Annotated[Design, Help("captioning, translation or purpose.", "DESIGN")],
    *inputs: Annotated[Input, Help("Records, images or folders; stdin if none or -.", "PATH")],
    out: Annotated[StrPath, Help("The new folder.", path="new folder")],
    images: Images = None,
    lang: Annotated[Names | None, Help("The languages to write in or to rate.", "TAGS")] = None,
    texts: Annotated[
        StrPath | None, Help("Your consent or language, as JSON.", path="file")
    ] = None,
    trials: Annotated[int, Help("For each participant.", min=1, max=500)] = 30,
    completion_code: Annotated[str | None, Help("Shown at the end; else random.", "CODE")] = None,
    return_url: Annotated[str | None, Help("A link at the end, such as Prolific's.", "URL")] = None,
    keep_flagged: KeepFlagged = False,
    seed: Seed = 0,
    **_: Unpack[RunOptions],
) -> "Iterable[StudyInfo]":
    """Make a study's folder, with its items, images and texts.

    captioning needs images. translation needs the output of translate. purpose needs descriptions
    and captions with their images, both people's and a model's (`source`).

    Example:
      capvar study create captioning photos/ --lang en,ja --out my-study
    """
    from capvar_cli.generation.caption import SubjectReader
    from capvar_cli.studies.create import completion_code_of, create_study
    from capvar_cli.studies.folder import Study

    code = completion_code_of(completion_code, return_url)
    study = Study(design, trials, seed, code, return_url, texts={}, items=[])
    records, photos = SubjectReader(run.inputs(inputs, folders=True)), as_path(images)
    return [
        create_study(study, records, Path(out), photos, listed(lang), as_path(texts), keep_flagged)
    ]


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
    **_: Unpack[SummaryOptions],
) -> "Iterable[Answer | ResumeCode]":
    """Write a record for each answer so far.

    Those of captioning are caption records, ready for translate and parse-sg.

    Example:
      capvar study export my-study --format csv -o answers.csv
    """
    from capvar_cli.records.jsontext import dumps
    from capvar_cli.render.document import Document
    from capvar_cli.studies import folder

    read = folder.resume_codes if resume_codes else folder.stored_answers
    rows, run.log.counts = read(Path(study))
    return run.summary(rows, lambda rows: Document(listing=[dumps(row).decode() for row in rows]))


@command
def study_analyze(
    run: Run,
    *inputs: Annotated[Input, Help("A study's folder, JSONL or CSV; stdin if none or -.", "PATH")],
    rating: Annotated[Texts | None, Help("Any table's ratings. Repeatable.", "COL")] = None,
    rater: Annotated[str, Help("Who rated.", "COL")] = "participant",
    item: Annotated[Names, Help("What was rated.", "COLS")] = "item",
    by: Annotated[Names, Help("Analyse these groups apart.", "COLS")] = "",
    map: Annotated[Pairs | None, Help("A field's column. Repeatable.", "FIELD=COL")] = None,
    bayes: Annotated[bool, Help("Fit Concadia's zero-one-inflated beta model.")] = False,
    keep_flagged: KeepFlagged = False,
    resamples: Resamples = defaults.RESAMPLES,
    seed: Seed = 0,
    **_: Unpack[SummaryOptions],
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
    if not all("=" in pair for pair in pairs(map)):
        raise UsageError("--map takes a field and its column, as in participant=worker.")
    renames = dict(pair.split("=", 1) for pair in pairs(map))
    columns = each(rating), rater, listed(item), listed(by), renames
    asked = Request(*columns, bayes, keep_flagged, resamples, seed)
    return run.summary(analyse_studies(run.inputs(inputs, folders=True), asked))


_Create = ParamSpec("_Create")
_Serve = ParamSpec("_Serve")
_Export = ParamSpec("_Export")
_Analyze = ParamSpec("_Analyze")


class _Study(Protocol[_Create, _Serve, _Export, _Analyze]):
    """Gives `study` the keywords of the subcommand that it is called with."""

    @overload
    def __call__(
        self, name: Literal["create"], /, *a: _Create.args, **k: _Create.kwargs
    ) -> list[Record]: ...
    @overload
    def __call__(
        self, name: Literal["serve"], /, *a: _Serve.args, **k: _Serve.kwargs
    ) -> list[Record]: ...
    @overload
    def __call__(
        self, name: Literal["export"], /, *a: _Export.args, **k: _Export.kwargs
    ) -> list[Record]: ...
    @overload
    def __call__(
        self, name: Literal["analyze"], /, *a: _Analyze.args, **k: _Analyze.kwargs
    ) -> list[Record]: ...


def _with_subcommands(
    create: Callable[_Create, Any],
    serve: Callable[_Serve, Any],
    export: Callable[_Export, Any],
    analyze: Callable[_Analyze, Any],
) -> _Study[_Create, _Serve, _Export, _Analyze]:
    functions: Record = {"create": create, "serve": serve, "export": export, "analyze": analyze}

    def study(name: str = "", /, *arguments: Any, **options: Any) -> Any:
        """Run and analyse a study with people: captioning, translation or purpose.

        The first two designs are those of Ye et al., and the third is Concadia's.

        Example:
          capvar study create captioning photos/ --lang en,ja --out my-study
          capvar study serve my-study --port 8000
        """
        check_choice(name, functions, "study")
        return functions[name](*arguments, **options)

    return study


study = _with_subcommands(study_create, study_serve, study_export, study_analyze)
