"""Write, translate and check texts."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from capvar_cli import defaults
from capvar_cli.api.command import Run, command
from capvar_cli.api.options import (
    Device,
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
    ScaleOptions,
    Seed,
    StrPath,
    Texts,
    Timeout,
    Workers,
    as_path,
    each,
    listed,
    pairs,
)
from capvar_cli.errors import UsageError

if TYPE_CHECKING:
    from capvar_cli.generation.endpoint import EndpointSettings
    from capvar_cli.records.kinds import TextRecord

DryRun = Annotated[bool, Help("Only count the requests of a run.")]
Resume = Annotated[bool, Help("Append to the -o file what it lacks, and redo its errors.")]


def endpoint_settings(
    url: str | None, workers: int, retries: int, timeout: float, param: Pairs | None
) -> "EndpointSettings | None":
    from capvar_cli.generation.endpoint import EndpointSettings, parse_parameters

    if url is None:
        if param:
            raise UsageError("--param is sent to a server. Add --endpoint and --model.")
        return None
    parameters = parse_parameters(pairs(param, as_json=True))
    return EndpointSettings(url, workers, retries, timeout, parameters)


def _generator(
    run: Run, no_cache: bool, dry_run: bool, resume: bool
) -> Callable[[Any, Any], "Iterable[TextRecord]"]:
    """What runs a stage on records. It settles the output, so it comes before `run.read`."""
    from capvar_cli.generation.stage import generate

    if dry_run:
        run.keep_output_file()
    resumed = run.append() if resume and not dry_run else None
    return partial(generate, run.engine, run.shard, not no_cache, dry_run, resumed)


@command
def caption(
    run: Run,
    *inputs: Annotated[
        Input, Help("Image files, folders of them, or JSONL records; stdin if none or -.", "PATH")
    ],
    lang: Annotated[Names | None, Help("Languages, as en,de,ja; by default en.", "TAGS")] = None,
    samples: Annotated[int, Help("For each language.", min=1, max=100, aliases=["-n"])] = 1,
    model: Annotated[
        Texts | None,
        Help(
            "A hub id, a folder, or a name that the endpoint knows. Repeatable. By default "
            "SmolVLM-256M-Instruct for English alone, and else Qwen3-VL-2B-Instruct.",
            path="model",
        ),
    ] = None,
    purpose: Annotated[
        Literal["caption", "description"],
        Help("A description is alt text, drafted with the record's caption or context."),
    ] = "caption",
    prompts: Annotated[StrPath | None, Help("Your own prompts, as JSON.", path="file")] = None,
    images: Images = None,
    temperature: Annotated[
        float | None, Help("By default 0 for one sample, and else 0.7.", min=0, max=2)
    ] = None,
    precision: Annotated[
        Literal["auto", "int8", "bfloat16", "float32"],
        Help("Of a local model; auto is half on a GPU, and on a CPU int8 for a large model."),
    ] = "auto",
    endpoint: Endpoint = None,
    workers: Workers = defaults.WORKERS,
    retries: Retries = defaults.RETRIES,
    timeout: Timeout = defaults.TIMEOUT_SECONDS,
    param: Parameters = None,
    max_tokens: MaxTokens = None,
    dry_run: DryRun = False,
    no_cache: NoCache = False,
    resume: Resume = False,
    seed: Seed = 0,
    device: Device = "auto",
    **_: Unpack[ScaleOptions],
) -> "Iterable[TextRecord]":
    """Write captions or alt text for images, in any languages and with any models.

    Writes a new record for each image, model, language and sample. The whole prompt is in the
    language that is asked for. Chatter is removed; refusals, wrong languages, loops and cut-off
    answers are flagged. Finished results are cached, so the same command goes on where it stopped.

    Example:
      capvar caption photos/ --lang en,de,ja -n 3 | capvar translate -o captions.jsonl
    """
    from capvar_cli.generation.caption import CaptionStage, SubjectReader

    models = list(map(str, each(model)))
    server = endpoint_settings(endpoint, workers, retries, timeout, param)
    what = listed(lang), samples, models, purpose, as_path(prompts), as_path(images)
    stage = partial(CaptionStage, *what, server, temperature, max_tokens, seed, precision, device)
    if endpoint and not model:
        raise UsageError("--endpoint needs --model, with a name that the server knows.")
    generate = _generator(run, no_cache, dry_run, resume)
    return generate(stage, SubjectReader(run.inputs(inputs, folders=True)))


@command
def translate(
    run: Run,
    *records: Records,
    from_: Annotated[
        str | None, Help("The language where `lang` is missing, or auto.", "TAG")
    ] = None,
    to: Annotated[str, Help("The language to add.", "TAG")] = "en",
    via: Annotated[
        Names | None, Help("Also add each English text's round trip through these.", "TAGS")
    ] = None,
    model: Annotated[
        str | None,
        Help(
            "A hub id, a folder, or a name that the endpoint knows. By default each "
            "language's opus-mt model or m2m100_1.2B; the run says which.",
            path="model",
        ),
    ] = None,
    precision: Annotated[Literal["int8", "float32"], Help("Of a local model.")] = "int8",
    beams: Annotated[
        int | None, Help("By default 2; 1 for instruction models.", min=1, max=16)
    ] = None,
    endpoint: Endpoint = None,
    workers: Workers = defaults.WORKERS,
    retries: Retries = defaults.RETRIES,
    timeout: Timeout = defaults.TIMEOUT_SECONDS,
    param: Parameters = None,
    max_tokens: MaxTokens = None,
    dry_run: DryRun = False,
    no_cache: NoCache = False,
    resume: Resume = False,
    seed: Seed = 0,
    device: Device = "auto",
    **_: Unpack[ScaleOptions],
) -> "Iterable[TextRecord]":
    """Add each text's English translation, as `text_en`.

    It never changes `text`. English and already translated records pass through. Chatter is
    removed; refusals, wrong languages, loops, cut-off answers and odd lengths are flagged. Finished
    results are cached, so the same command goes on where it stopped.

    Example:
      capvar translate captions.jsonl --endpoint http://localhost:11434/v1 --model qwen3
    """
    from capvar_cli.generation.translate import TranslateStage

    server = endpoint_settings(endpoint, workers, retries, timeout, param)
    if endpoint and not model:
        raise UsageError("--endpoint needs --model, with a name that the server knows.")
    if dry_run and not endpoint:
        raise UsageError("--dry-run counts an endpoint's requests. Add --endpoint and --model.")
    options = from_, to, listed(via), model, server, precision, beams, max_tokens, seed, device
    generate = _generator(run, no_cache, dry_run, resume)
    return generate(partial(TranslateStage, *options), run.read(records, passes_on=True))


@command
def check(
    run: Run,
    *records: Records,
    drop: Annotated[bool, Help("Leave the flagged records out.")] = False,
    only: Annotated[
        Names | None, Help("Look for these flags alone, as refusal,loop.", "FLAGS")
    ] = None,
    group: Annotated[
        Names, Help("Count the flags by these fields.", "FIELDS", aliases=["--by"])
    ] = "source,lang",
    keep_strays: KeepStrays = False,
    no_cache: NoCache = False,
    **_: Unpack[ScaleOptions],
) -> "Iterable[TextRecord]":
    """Flag refusals, loops and other faults in any texts.

    The flags are empty, refusal, loop, chatter, cut-off, wrong-language, duplicate and stray. It
    adds them to `flags`, never changes a text, and counts them by group in its closing line. A
    stray is about another image than its image's other texts, so output waits for the input's end.

    Example:
      capvar import runs/*.json | capvar check --drop -o captions.jsonl
    """
    from capvar_cli.generation.faults import check_texts, wanted_checks

    wanted = wanted_checks(listed(only), keep_strays, run.may_be_endless(records))
    texts = run.read(records, passes_on=not drop)
    return check_texts(texts, wanted, listed(group), drop, run.shard, run.engine, not no_cache)
