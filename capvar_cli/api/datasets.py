"""Bring texts in, choose among them, and write them out as training sets."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal, Unpack, cast

from capvar_cli import defaults
from capvar_cli.api.command import Run, command
from capvar_cli.api.generation import endpoint_settings
from capvar_cli.api.options import (
    Endpoint,
    Help,
    Images,
    Input,
    KeepStrays,
    MaxTokens,
    Names,
    NoCache,
    Pairs,
    Parameters,
    Records,
    Retries,
    RunOptions,
    Seed,
    StrPath,
    Timeout,
    Workers,
    as_path,
    listed,
    pairs,
)
from capvar_cli.errors import UsageError, check_choice

if TYPE_CHECKING:
    from capvar_cli.datasets.select import ChosenRecord
    from capvar_cli.records.kinds import TextRecord


def _formats() -> Iterable[str]:
    from capvar_cli.datasets.formats import FORMATS

    return FORMATS


@command
def import_(
    run: Run,
    *inputs: Annotated[
        Input, Help("Files, plain or compressed, and folders; stdin if none or -.", "PATH")
    ],
    from_: Annotated[
        str | None, Help("Where the format is not recognised: {names}.", "FORMAT", names=_formats)
    ] = None,
    map: Annotated[
        Pairs | None,
        Help("Name a column, as text=Beschreibung or text:de=Spalte. Repeatable.", "FIELD=COLUMN"),
    ] = None,
    lang: Annotated[str | None, Help("The language of texts that state none.", "TAG")] = None,
    source: Annotated[str | None, Help("Who wrote the texts: human, or a model.", "NAME")] = None,
    kind: Annotated[
        Literal["caption", "description"] | None, Help("The kind of texts that state none.")
    ] = None,
    translated_from: Annotated[
        str | None, Help("The texts in other languages translate those in this one.", "TAG")
    ] = None,
    encoding: Annotated[
        str | None, Help("A code page, such as cp1251 or shift_jis.", "NAME")
    ] = None,
    delimiter: Annotated[str | None, Help("The character between cells, or tab.", "X")] = None,
    sheet: Annotated[str | None, Help("A workbook's sheet.", "NAME")] = None,
    no_header: Annotated[bool, Help("The first row is data; columns are 1, 2 and so on.")] = False,
    extract_images: Annotated[
        StrPath | None, Help("Write the images in Parquet files and tars here.", path="new folder")
    ] = None,
    **_: Unpack[RunOptions],
) -> "Iterable[TextRecord]":
    """Turn a dataset, a spreadsheet or a folder of images into records.

    It recognises the format. A table can have a column for each language. Of several files,
    each one's name is the `source` of its texts that state none.

    Example:
      capvar import bilder.xlsx --map image=Bild --map text=Beschreibung --lang de
    """
    from capvar_cli.datasets.formats import ImportSettings, Mapping
    from capvar_cli.datasets.importer import import_files, linked
    from capvar_cli.text.languages import language_option

    try:
        b"a ".decode(encoding or "utf-8", "ignore")
    except LookupError:
        raise UsageError(f"--encoding {encoding} is unknown. Try cp1251 or shift_jis.") from None
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise UsageError("--delimiter takes one character, or `tab`.")
    mappings = [Mapping.parse(written) for written in pairs(map)]
    lang = language_option(lang, "--lang") if lang else None
    original = language_option(translated_from, "--translated-from") if translated_from else None
    settings = ImportSettings(
        from_, mappings, lang, source, kind, encoding, delimiter, sheet, not no_header, original
    )
    run.buffer_bytes = 1 << 16
    records = import_files(run.inputs(inputs, folders=True), settings, as_path(extract_images))
    return cast("Iterable[TextRecord]", linked(records, original) if original else records)


@command
def sample(
    run: Run,
    *records: Records,
    images: Annotated[int | None, Help("Keep N images.", min=1)] = None,
    per_image: Annotated[int | None, Help("Keep N records of each image.", min=1)] = None,
    balance: Annotated[str | None, Help("Draw evenly from this field's groups.", "FIELD")] = None,
    seed: Seed = 0,
    **_: Unpack[RunOptions],
) -> "Iterable[TextRecord]":
    """Draw a seeded subset of the images or of their texts.

    Records keep their order, and the input's order does not change what is drawn. With one seed,
    a smaller number of images is a part of a larger one.

    Example:
      capvar sample captions.jsonl --images 500 --per-image 3 --balance lang
    """
    from capvar_cli.datasets.subsets import sample_records

    if not (images or per_image or balance):
        raise UsageError("say what to draw: --images N, --per-image N or --balance FIELD.")
    run.buffer_bytes = 1 << 16
    return sample_records(run.read(records), images, per_image, balance, seed)


@command
def select(
    run: Run,
    *records: Records,
    count: Annotated[int | None, Help("Captions for each image.", min=1, aliases=["-n"])] = None,
    words: Annotated[
        int | None, Help("The most words for each image, counted in English.", min=1)
    ] = None,
    balance: Annotated[str | None, Help("Choose evenly from this field's groups.", "FIELD")] = None,
    measure: Annotated[Names, Help("What to cover.", "NAMES")] = "objects,attributes,relations",
    keep_strays: KeepStrays = False,
    fuse: Annotated[bool, Help("Have a model write one caption from the chosen ones.")] = False,
    endpoint: Endpoint = None,
    model: Annotated[
        str | None, Help("With --fuse: a name that the endpoint knows.", path="model")
    ] = None,
    workers: Workers = defaults.WORKERS,
    retries: Retries = defaults.RETRIES,
    timeout: Timeout = defaults.TIMEOUT_SECONDS,
    param: Parameters = None,
    max_tokens: MaxTokens = None,
    no_cache: NoCache = False,
    seed: Seed = 0,
    **_: Unpack[RunOptions],
) -> "Iterable[ChosenRecord]":
    """Choose the captions of each image that together cover most.

    Reads unions, and writes caption records, each with what it `added`. It leaves out captions of
    another image. Where the input is grounded, an object counts by its support, and an unsupported
    one costs. The closing line compares the choice with a random one of equal words. With --fuse,
    it writes one new caption for each image instead, and lists what that `dropped` or `invented`.

    Example:
      capvar select unions.jsonl -n 3 -o chosen.jsonl
    """
    from capvar_cli.datasets.select import Selector
    from capvar_cli.graphs.graph import PARTS

    if not (count or words):
        raise UsageError("say how much to choose for each image: -n N, --words N, or both.")
    for part in listed(measure) or [""]:
        check_choice(part, PARTS, "--measure")
    parts = [part for part in PARTS if part in listed(measure)]
    server = endpoint_settings(endpoint, workers, retries, timeout, param)
    selector = Selector(count, words, balance, parts, seed)
    chosen = selector.select(run.read(records), keep_strays, not no_cache)
    if fuse and server and model:
        from capvar_cli.generation.fuse import fuse_captions

        chosen = fuse_captions(chosen, server, model, max_tokens, seed, not no_cache)
    elif fuse or server or model:
        raise UsageError("--fuse, --endpoint and --model go together. Give all three, or none.")
    return cast("Iterable[ChosenRecord]", chosen)


def _layouts() -> Iterable[str]:
    from capvar_cli.datasets.formats import FORMATS

    return [name for name, form in FORMATS.items() if form.write]


@command
def export(
    run: Run,
    *records: Records,
    to: Annotated[str, Help("The layout: {names}.", "FORMAT", names=_layouts)],
    out: Annotated[
        StrPath, Help("A new folder, which appears whole or not at all.", path="new folder")
    ],
    images: Images = None,
    field: Annotated[str, Help("The field to train on, such as text_en.", "NAME")] = "text",
    keep_flagged: Annotated[bool, Help("Also write flagged texts: refusals, strays.")] = False,
    keep_metadata: Annotated[bool, Help("Keep images' metadata, such as GPS and owner.")] = False,
    keep_private: Annotated[bool, Help("Keep participants' ids and local paths.")] = False,
    **_: Unpack[RunOptions],
) -> "Iterable[TextRecord]":
    """Write records and their images as a training set.

    It keeps `split`, and adds a data card. Images' metadata, participants' ids and local paths
    stay out. `capvar import DIR` reads the folder back. Records that cannot be exported, as for a
    missing image or one that is in another split, go to stdout with their `error`.

    Example:
      capvar export captions.jsonl --to imagefolder --images photos --out train
    """
    from capvar_cli.datasets.export import Export

    if run.output and run.output.resolve().is_relative_to(as_path(out).resolve()):
        raise UsageError("-o lies inside --out, which has to be empty. Name another file.")
    job = Export(to, as_path(images), field, keep_flagged, keep_metadata, keep_private)
    return job.run(run.read(records), as_path(out))


@command
def split(
    run: Run,
    *records: Records,
    ratios: Annotated[str, Help("The shares of train, val and test.", "A,B,C")] = "80,10,10",
    by: Annotated[str, Help("What stays on one side, such as article.", "FIELD")] = "image",
    images: Images = None,
    seed: Seed = 0,
    **_: Unpack[RunOptions],
) -> "Iterable[TextRecord]":
    """Set each record's `split` to train, val or test.

    All records of an image stay on one side, and so do copies of a picture whose files are found.
    As in Concadia, images that are used more than once, and those whose caption equals their
    description, go to train.

    Example:
      capvar split pairs.jsonl --by article --seed 1 -o split.jsonl
    """
    from capvar_cli.datasets.subsets import split_records

    try:
        shares = [float(share) for share in ratios.replace("/", ",").split(",")]
    except ValueError:
        shares = []
    if len(shares) != 3 or not all(0 <= share < 1e9 for share in shares) or not sum(shares):
        raise UsageError("--ratios takes the shares of train, val and test, as 80,10,10.")
    run.buffer_bytes = 1 << 16
    return split_records(run.read(records, passes_on=True), shares, by, as_path(images), seed)
