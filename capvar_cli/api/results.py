"""Show results, and look after what capvar keeps."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

from capvar_cli.api.command import Run, command
from capvar_cli.api.options import (
    Group,
    Help,
    Images,
    KeepStrays,
    Names,
    NoCache,
    Records,
    RunOptions,
    StrPath,
    SummaryOptions,
    Texts,
    as_path,
    each,
    listed,
)
from capvar_cli.errors import UsageError
from capvar_cli.records.record import Record

if TYPE_CHECKING:
    from capvar_cli.analyses.resources import ResourceRow


@command
def report(
    run: Run,
    *records: Records,
    title: Annotated[str, Help("The heading.", "TEXT")] = "capvar report",
    analyse: Annotated[
        bool, Help("Run the usual analyses on the unions in the input.", aliases=["--analyze"])
    ] = False,
    figures: Annotated[
        StrPath | None, Help("Save each chart as SVG, PDF and PNG.", path="new folder")
    ] = None,
    images: Images = None,
    browse: Annotated[
        int | None, Help("Hold only so many images, each with its graph drawn.", min=0, max=1000)
    ] = None,
    group: Annotated[
        str | None, Help("The unions' groups; by default the analyses' own.", "FIELD")
    ] = None,
    keep_strays: KeepStrays = False,
    no_cache: NoCache = False,
    **_: Unpack[RunOptions],
) -> str:
    """Write the results of any analyses as one HTML page that works offline.

    Reads the JSONL of any summaries, in any mix. Records of union add the captions behind the
    findings and a search of the images; with --analyse, they are all that is needed.

    Example:
      capvar report unions.jsonl --analyse -o report.html
      capvar overlap unions.jsonl | capvar report - unions.jsonl -o report.html --figures figures
    """
    if run.is_seen:
        raise UsageError("the report is an HTML page. Add -o report.html.")

    from capvar_cli.analyses.report import make_report
    from capvar_cli.graphs.strays import SoundImages

    sound = (
        partial(SoundImages, keep_strays=keep_strays, use_cache=not no_cache) if analyse else None
    )
    inputs = run.inputs(records)
    return make_report(inputs, title, group, as_path(images), browse, as_path(figures), sound)


@command
def draw(
    run: Run,
    *records: Records,
    image: Annotated[Texts | None, Help("Only this image. Repeatable.", "ID")] = None,
    group: Group = "lang",
    format: Annotated[
        Literal["svg", "png", "dot", "tree"] | None,
        Help("By default as -o ends, else a tree on a terminal, else svg."),
    ] = None,
    out: Annotated[
        StrPath | None, Help("Write a file for each image here.", path="new folder")
    ] = None,
    union_only: Annotated[bool, Help("Leave out each group's own graph.")] = False,
    **_: Unpack[RunOptions],
) -> Iterable[Record] | bytes:
    """Draw an image's graphs and their union, marked with who mentioned what.

    Reads the output of union. A thing's other names follow it in brackets. What only one group
    mentions has that group's colour, and what several do is grey.

    An SVG or PNG holds one image; with --out, it writes a record that names
    each file.

    Example:
      capvar draw unions.jsonl --format tree
      capvar draw unions.jsonl --out drawings --format png
    """
    from capvar_cli.graphs.draw import choose_form, draw_files, draw_together

    suffix = run.output.suffix.lower().removeprefix(".") if run.output and not out else ""
    chosen = choose_form(format, suffix, run.is_seen and not out)
    options = (list(map(str, each(image))), group, chosen, union_only)
    if out:
        return draw_files(run.read(records), as_path(out), *options)
    return draw_together(run.read(records), *options)


@command
def resources(
    run: Run,
    *names: Annotated[Names, Help("Only these; by default all.", "NAME")],
    fetch: Annotated[bool, Help("Download what is missing, ahead of an offline run.")] = False,
    clear_cache: Annotated[
        bool, Help("Delete cached results and features, and the known hub revisions.")
    ] = False,
    **_: Unpack[SummaryOptions],
) -> "Iterable[ResourceRow]":
    """List the models and data that capvar needs, or fetch them.

    Downloads are kept in your cache folder, or in $CAPVAR_CACHE if that is set.

    Example:
      capvar resources --fetch encoder
    """
    from capvar_cli.analyses.resources import list_resources, resources_document
    from capvar_cli.engine.cache import clear_results
    from capvar_cli.models.hub import forget_revisions

    if clear_cache:
        clear_results()
        forget_revisions()
    rows = list_resources([name for given in names for name in listed(given)], fetch)
    return run.summary(rows, resources_document)


@command
def completion(
    run: Run,
    shell: Annotated[Literal["bash", "zsh", "fish"], Help("bash, zsh or fish.", "SHELL")],
    **_: Unpack[RunOptions],
) -> str:
    """Print the completion script for a shell.

    Example:
      capvar completion fish > ~/.config/fish/completions/capvar.fish
    """
    from typer.completion import get_completion_script  # type: ignore[attr-defined]

    run.log.quiet = True
    script = get_completion_script(prog_name="capvar", complete_var="_CAPVAR_COMPLETE", shell=shell)
    if shell == "zsh":  # loaded from $fpath, the script also has to answer the Tab that loads it
        script += '\nif [[ $funcstack[1] == _capvar ]]; then _capvar_completion "$@"; fi'
    return script + "\n"
