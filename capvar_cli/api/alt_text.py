"""Check a site's alt text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from capvar_cli import defaults
from capvar_cli.api import options
from capvar_cli.api.command import Run, command
from capvar_cli.api.options import Help, Input, Names, RunOptions, StrPath, Texts, as_path, each
from capvar_cli.errors import UsageError, check_choice

if TYPE_CHECKING:
    from capvar_cli.alttext.ci import Config, FindingRow
    from capvar_cli.alttext.rules import AuditedImage
    from capvar_cli.alttext.summary import AuditRow
    from capvar_cli.alttext.uses import ImageRecord

Format = Literal["mediawiki", "html", "markdown", "mdx", "quarto", "rst", "notebook", "jsx"]
Ignore = Annotated[Texts | None, Help("Leave out these pages, as in .gitignore.", "PATTERN")]


@command
def extract(
    run: Run,
    *inputs: Annotated[Input, Help("Wiki dumps, pages, or folders; stdin if none or -.", "PATH")],
    from_: Annotated[Format | None, Help("The format, where name and content do not tell.")] = None,
    lang: Annotated[str | None, Help("The language of pages that state none.", "TAG")] = None,
    base_url: Annotated[str, Help("Where the pages' folder is on the web.", "URL")] = "",
    paired: Annotated[bool, Help("Only images with both texts, by Concadia's filters.")] = False,
    ignore: Ignore = None,
    download: Annotated[StrPath | None, Help("Fetch images to here.", path="new folder")] = None,
    contact: Annotated[str | None, Help("Sent to Wikimedia, which requires one.", "EMAIL")] = None,
    rate: Annotated[float, Help("Requests a second.", min=0.01, max=1000)] = 1.0,
    commons_api: Annotated[str | None, Help("Ask this api.php, and not Commons.", "URL")] = None,
    **_: Unpack[RunOptions],
) -> "Iterable[ImageRecord]":
    """Find the images of a wiki or a site, with their captions and alt text.

    Reads HTML and its templates, Markdown, MyST, MDX, JSX, Quarto, reStructuredText and notebooks.
    Writes a record for each caption and each description (alt text), with the nearest paragraph as
    `context`. An image with neither gets one record without `text`. The closing line counts what
    could not be read. Nothing is fetched without --download.

    Example:
      capvar extract site/ | capvar audit
      capvar extract enwiki.xml.bz2 --paired -o wiki-pairs.jsonl
    """
    from capvar_cli.alttext.ci import Config
    from capvar_cli.alttext.extract import Site, extract_images
    from capvar_cli.text.languages import language_option

    site = Site(run.paths(inputs), Config((), each(ignore)).ignores, from_, base_url)
    records = extract_images(site, language_option(lang, "--lang") if lang else None, paired)
    if not download:
        return records
    from capvar_cli.alttext.download import Downloads, Fetcher

    fetcher = Fetcher(rate, contact, commons_api)
    return Downloads(Path(download), fetcher, site.logins).add_to(records)


class AuditOptions(RunOptions, total=False):
    format: Annotated[
        Literal["jsonl", "table", "csv", "markdown", "latex", "sarif"] | None,
        Help("By default a line for each finding on a terminal, and JSONL elsewhere."),
    ]
    brief: options.Brief


def _extracted(paths: list[Path], config: "Config") -> Iterator[Any]:
    """What `extract` writes, with a closing line of its own, as in a pipeline."""
    from capvar_cli.alttext.extract import Site, extract_images
    from capvar_cli.records import log

    own_log = replace(log.current(), command="extract", counts=Counter())
    yield from log.within(own_log, extract_images(Site(paths, config.ignores), None, False))
    own_log.close()
    log.count("skipped", own_log.counts["skipped"])  # which --fail-on has to know


@command
def audit(
    run: Run,
    *inputs: Annotated[Input, Help("JSONL, or with --pages pages; stdin if none or -.", "PATH")],
    summary: Annotated[bool, Help("The shares of images with each text and finding.")] = False,
    fail_on: Annotated[
        Literal["error", "warning", "note"] | None,
        Help("Exit 1 for a finding this severe or more, an unread page, or no image at all."),
    ] = None,
    allow_empty: Annotated[bool, Help("Let --fail-on pass where there is no image.")] = False,
    baseline: Annotated[
        Input | None, Help("An earlier audit's records. Only new findings fail.", path="file")
    ] = None,
    disable: Annotated[Names | None, Help("Turn these rules off.", "RULES")] = None,
    ignore: Ignore = None,
    pages: Annotated[bool, Help("The inputs are pages or folders: run extract first.")] = False,
    images: Annotated[
        StrPath | None, Help("Compare each alt text with its picture in here.", path="folder")
    ] = None,
    max_length: Annotated[int, Help("Alt text with more characters is too long.", min=1)] = 250,
    threshold: Annotated[float, Help("The `caption_likeness` of a finding.", min=0, max=1)] = 0.7,
    resamples: options.Resamples = defaults.RESAMPLES,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    no_cache: options.NoCache = False,
    **_: Unpack[AuditOptions],
) -> "Iterable[AuditedImage | AuditRow | FindingRow] | str":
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
    from capvar_cli.alttext import ci
    from capvar_cli.alttext.audit import Auditor, failure
    from capvar_cli.alttext.rules import RULES
    from capvar_cli.records.reader import RecordReader

    if summary and run.format == "sarif":
        raise UsageError("SARIF lists findings. Leave out --summary.")
    config, model = ci.Config(options.listed(disable), each(ignore)), None
    for name, origin in config.disabled.items():
        check_choice(name, RULES, origin)
    places = [] if pages else run.inputs(inputs, folders=True)
    if folders := [place for place in places if isinstance(place, Path) and place.is_dir()]:
        raise UsageError(f"{folders[0]} is a folder. Add --pages to audit the pages in it.")
    records = _extracted(run.paths(inputs), config) if pages else RecordReader(places)
    if images:
        from capvar_cli.models.siglip import Siglip

        model = Siglip(device=device, use_cache=not no_cache)
    known = None if baseline is None else ci.Baseline(run.read_option(baseline))
    audited = Auditor(max_length, threshold, config, known, as_path(images), model).audit(records)
    if fail_on:
        run.fail_if(lambda: failure(run.log.counts, fail_on, allow_empty))
    if summary:
        from capvar_cli.alttext.summary import summarise_audit

        return run.summary(summarise_audit(audited, resamples, seed))
    if run.format == "jsonl":
        return audited
    if run.format == "sarif":
        return ci.to_sarif(audited)
    return run.summary(ci.finding_rows(audited), ci.finding_lines)
