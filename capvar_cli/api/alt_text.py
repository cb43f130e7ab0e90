"""Check a site's alt text."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import (
    Annotated,
    Literal,
    Unpack,
)

from capvar_cli import defaults
from capvar_cli.api.command import Run, command
from capvar_cli.api.options import (
    Brief,
    Device,
    Help,
    Input,
    Names,
    NoCache,
    Resamples,
    RunOptions,
    Seed,
    StrPath,
    Texts,
    as_path,
    each,
    listed,
)
from capvar_cli.errors import UsageError, check_choice
from capvar_cli.records.record import Record

Format = Literal["mediawiki", "html", "markdown", "mdx", "quarto", "rst", "notebook", "jsx"]


@command
def extract(
    run: Run,
    *inputs: Annotated[
        Input, Help("MediaWiki dumps, pages, or folders of pages; stdin if none or -.", "PATH")
    ],
    from_: Annotated[
        Format | None, Help("The format, where the name and the content do not tell.")
    ] = None,
    lang: Annotated[str | None, Help("The language of pages that state none.", "TAG")] = None,
    base_url: Annotated[str, Help("Where the pages' folder is on the web.", "URL")] = "",
    paired: Annotated[bool, Help("Only images with both texts, by Concadia's filters.")] = False,
    ignore: Annotated[
        Texts | None, Help("Leave out these pages, as in .gitignore.", "PATTERN")
    ] = None,
    download: Annotated[
        StrPath | None, Help("Fetch the images into this folder.", path="new folder")
    ] = None,
    contact: Annotated[
        str | None, Help("Sent with each request; Wikimedia requires one.", "EMAIL")
    ] = None,
    rate: Annotated[
        float, Help("Requests a second.", min=0.01, max=1000)
    ] = defaults.REQUESTS_A_SECOND,
    commons_api: Annotated[
        str | None, Help("Another wiki's api.php, in place of Commons.", "URL")
    ] = None,
    **_: Unpack[RunOptions],
) -> Iterable[Record]:
    """Find the images of a wiki or a site, with their captions and alt text.

    Reads HTML and its templates, Markdown, MyST, MDX, JSX, Quarto, reStructuredText and notebooks.
    Writes a record for each caption and each description (alt text), with the nearest paragraph as
    `context`. An image with neither gets one record without `text`. The closing line counts what
    could not be read. Nothing is fetched without --download.

    Example:
      capvar extract site/ | capvar audit
      capvar extract enwiki.xml.bz2 --paired -o wiki-pairs.jsonl
    """
    from capvar_cli.alttext.config import read_config
    from capvar_cli.alttext.extract import extract_images
    from capvar_cli.text.languages import language_option

    records = extract_images(
        run.paths(inputs),
        form=from_,
        language=language_option(lang, "--lang") if lang else None,
        base_url=base_url,
        paired=paired,
        ignored=read_config(ignore=each(ignore)).ignored,
    )
    if download:
        from capvar_cli.alttext.download import DownloadSettings, download_images

        settings = DownloadSettings(as_path(download), rate, contact, commons_api)
        records = download_images(records, settings)
    return records


class AuditOptions(RunOptions, total=False):
    format: Annotated[
        Literal["jsonl", "table", "csv", "markdown", "latex", "sarif"] | None,
        Help("By default a line for each finding on a terminal, and JSONL elsewhere."),
    ]
    brief: Brief


def _records(run: Run, inputs: Sequence[Input]) -> Iterable[Record]:
    from capvar_cli.records.reader import RecordReader

    found = run.inputs(inputs, folders=True)
    if folders := [place for place in found if isinstance(place, Path) and place.is_dir()]:
        raise UsageError(f"{folders[0]} is a folder. Add --pages to audit the pages in it.")
    return RecordReader(found)


def _extracted(paths: list[Path], ignored: Container[Path]) -> Iterator[Record]:
    """With a closing line of its own, as in a pipeline."""
    from capvar_cli.alttext.extract import extract_images
    from capvar_cli.records import log

    own_log = replace(log.current(), command="extract", counts=Counter())
    yield from log.within(own_log, extract_images(paths, ignored=ignored))
    own_log.close()


@command
def audit(
    run: Run,
    *inputs: Annotated[
        Input, Help("JSONL, or with --pages what extract reads; stdin if none or -.", "PATH")
    ],
    summary: Annotated[bool, Help("The shares of images with each text and finding.")] = False,
    fail_on: Annotated[
        Literal["error", "warning", "note"] | None,
        Help("Exit 1 if a finding is this severe or more, or if no image was read."),
    ] = None,
    allow_empty: Annotated[bool, Help("Let --fail-on pass where there is no image.")] = False,
    baseline: Annotated[
        Input | None, Help("An earlier audit's records. Only new findings fail.", path="file")
    ] = None,
    disable: Annotated[Names | None, Help("Turn these rules off.", "RULES")] = None,
    ignore: Annotated[
        Texts | None, Help("Leave out these pages, as in .gitignore.", "PATTERN")
    ] = None,
    pages: Annotated[
        bool, Help("The inputs are pages or folders: run extract on them first.")
    ] = False,
    images: Annotated[
        StrPath | None, Help("Compare each alt text with its picture in here.", path="folder")
    ] = None,
    max_length: Annotated[
        int, Help("Alt text with more characters is too long.", min=1)
    ] = defaults.LONGEST_ALT,
    threshold: Annotated[
        float, Help("The `caption_likeness` that is a finding.", min=0, max=1)
    ] = defaults.LIKENESS_THRESHOLD,
    resamples: Resamples = defaults.RESAMPLES,
    seed: Seed = 0,
    device: Device = "auto",
    no_cache: NoCache = False,
    **_: Unpack[AuditOptions],
) -> Iterable[Record] | str:
    """Check each image's alt text, and say what to mend first.

    Reads the output of extract, or any records with `kind`. Writes one record for each use of an
    image, with `findings`: missing, file-name, placeholder, points-to-caption, vague, mismatch,
    repeats-caption, duplicate, wrong-language, too-long and reads-like-caption. `disable` and
    `ignore` are also read from [tool.capvar.audit] in pyproject.toml.

    Example:
      capvar extract site/ | capvar audit --summary
      capvar extract site/ | capvar audit --format sarif -o alt-text.sarif
      capvar audit --pages site/ --fail-on error --format table
    """

    from capvar_cli.alttext.audit import audit_images, failure
    from capvar_cli.alttext.baseline import Baseline
    from capvar_cli.alttext.config import read_config
    from capvar_cli.alttext.rules import RULES, AuditSettings
    from capvar_cli.alttext.sarif import to_sarif
    from capvar_cli.alttext.summary import finding_lines, finding_rows, summarise_audit

    if summary and run.format == "sarif":
        raise UsageError("SARIF lists findings. Leave out --summary.")
    disabled, ignored = read_config(listed(disable), each(ignore))
    for name, origin in disabled.items():
        check_choice(name, RULES, origin)
    fit = None
    if images:
        from capvar_cli.alttext.fit import Fit
        from capvar_cli.models.siglip import Siglip

        model = Siglip(device=device, use_cache=not no_cache)
        fit = Fit(as_path(images), model)
    audited = audit_images(
        _extracted(run.paths(inputs), ignored) if pages else _records(run, inputs),
        AuditSettings(max_length, threshold, frozenset(disabled)),
        ignored=ignored,
        baseline=None if baseline is None else Baseline(run.read_option(baseline)),
        fit=fit,
    )
    if fail_on:
        run.fail_if(lambda: failure(run.log.counts, fail_on, allow_empty))
    if summary:
        return run.summary(summarise_audit(audited, resamples, seed))
    if run.format == "jsonl":
        return audited
    if run.format == "sarif":
        return to_sarif(audited)
    return run.summary(list(finding_rows(audited)), finding_lines)
