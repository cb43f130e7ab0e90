"""Measure sets of captions, and score single texts."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

from capvar_cli import defaults, limits
from capvar_cli.api.command import Run, command
from capvar_cli.api.options import (
    By,
    Device,
    Group,
    Help,
    Images,
    Input,
    KeepFlagged,
    Names,
    NoCache,
    Records,
    Resamples,
    ScaleOptions,
    Seed,
    StrPath,
    SummaryOptions,
    as_path,
    each,
    listed,
)
from capvar_cli.errors import UsageError

if TYPE_CHECKING:
    from capvar_cli.analyses.score import AgreementRow, ScoreRow
    from capvar_cli.records.kinds import CoverageRow, TextRecord

Sets = str | Sequence[Names]


def _measures() -> Iterable[str]:
    from capvar_cli.measures.sets import MEASURES

    return [name for name in MEASURES if name != "words"]


@command
def coverage(
    run: Run,
    *records: Records,
    group: Group = "lang",
    set: Annotated[Sets | None, Help("A set: one caption from each. Repeatable.", "A,B")] = None,
    size: Annotated[
        int | None,
        Help("All sets of K groups; by default up to 3.", "K", min=1, max=limits.CAPTIONS_PER_SET),
    ] = None,
    measure: Annotated[
        Names | None, Help("Only these, beside words: {names}.", "NAMES", names=_measures)
    ] = None,
    range_of: Annotated[
        Names | None, Help("Also this number's range. Repeatable.", "FIELD")
    ] = None,
    match_length: Annotated[bool, Help("Keep only draws of about equally long captions.")] = False,
    length_tolerance: Annotated[
        float, Help("By what share the shortest may be shorter.", min=0, max=1)
    ] = 0.2,
    untranslated: Annotated[bool, Help("Embed `text` with a multilingual encoder.")] = False,
    model: Annotated[str | None, Help("A sentence-transformers encoder.", path="model")] = None,
    norms: Annotated[StrPath | None, Help("Own concreteness ratings.", path="file")] = None,
    liwc: Annotated[StrPath | None, Help("A LIWC .dic to count with.", path="file")] = None,
    max_draws: Annotated[
        int, Help("Sample this many where there are more.", min=1, max=100_000)
    ] = defaults.MAX_DRAWS,
    max_sets: Annotated[
        int, Help("Sample so many mixed sets of --size.", min=1, max=limits.SETS_PER_IMAGE)
    ] = defaults.MAX_SETS,
    no_cache: NoCache = False,
    keep_flagged: KeepFlagged = False,
    seed: Seed = 0,
    device: Device = "auto",
    **_: Unpack[ScaleOptions],
) -> "Iterable[CoverageRow]":
    """Measure how much each set of captions says about each image.

    Reads the output of union, and writes a row for each image and set. The set de+fr is one German
    and one French caption; de+de is two German ones. A value is the mean over all ways to draw the
    set. Captions without graphs get the measures that need none. The scores analytic, clout,
    authentic and tone are approximations of LIWC's.

    Example:
      capvar coverage unions.jsonl --set de,fr --set en,ja | capvar compare
    """
    from capvar_cli.measures.coverage import Coverage, coverage_rows
    from capvar_cli.measures.sets import Context

    encoder = model or (defaults.MULTILINGUAL_ENCODER if untranslated else defaults.ENGLISH_ENCODER)
    asked = Coverage(
        group=group,
        sets=[listed(names) for names in each(set)],
        size=size,
        measures=listed(measure),
        range_of=listed(range_of),
        length_tolerance=length_tolerance if match_length else None,
        keep_flagged=keep_flagged,
        max_draws=max_draws,
        max_sets=max_sets,
        seed=seed,
        context=Context(encoder, untranslated, as_path(norms), as_path(liwc), not no_cache, device),
    )
    return coverage_rows(run.read_distinct(records), asked, run.shard, run.engine)


def _metrics() -> Iterable[str]:
    from capvar_cli.measures.metrics import METRICS

    return METRICS


@command
def score(
    run: Run,
    *records: Records,
    metric: Annotated[
        Names | None, Help("Of {names}; by default cider_d.", "NAMES", names=_metrics)
    ] = None,
    references: Annotated[Input | None, Help("Records to score against.", path="file")] = None,
    references_by: Annotated[str | None, Help("Score against each group apart.", "FIELD")] = None,
    summary: Annotated[bool, Help("Write corpus scores, not records.")] = False,
    against: Annotated[str | None, Help("Test the metrics on these ratings.", "FIELD")] = None,
    by: By = "",
    baseline: Annotated[
        str | None, Help("The system, or metric, to test against; by default the first.", "NAME")
    ] = None,
    tokenize: Annotated[
        Literal["ptb", "space"], Help("As coco-caption does, or at spaces with case kept.")
    ] = "ptb",
    field: Annotated[str, Help("The field with the text.", "NAME")] = "text",
    model: Annotated[str | None, Help("SPICE's parser, as in parse-sg.", path="model")] = None,
    images: Images = None,
    image_model: Annotated[
        str, Help("The model of siglip and grounded.", path="model")
    ] = defaults.GROUNDING_MODEL,
    keep_flagged: KeepFlagged = False,
    resamples: Resamples = defaults.RESAMPLES,
    seed: Seed = 0,
    device: Device = "auto",
    **_: Unpack[SummaryOptions],
) -> "Iterable[TextRecord | ScoreRow | AgreementRow]":
    """Score texts against references or images, or test the metrics against people's ratings.

    References are each record's `references`, or the records of --references. It adds a field for
    each metric. Of those that need only references, semantic agrees best with people. With
    --images, siglip needs no references, and grounded uses both. With --summary or --by it writes
    corpus scores with intervals and paired tests, and also scores simply copying `conditioned_on`.

    Example:
      capvar score generated.jsonl --references human.jsonl --metric cider_d,spice --by source
      capvar score rated.jsonl --metric semantic,cider_d --against human
    """
    from capvar_cli.analyses.score import score_agreement, score_systems
    from capvar_cli.measures.metrics import Scorer
    from capvar_cli.measures.score import Corpora, ReferenceFile, chosen_metrics, score_records
    from capvar_cli.models.hub import check_model_name

    if references_by and references is None:
        raise UsageError("--references-by groups the records of --references. Add that file.")
    for name in filter(None, [model, image_model]):
        check_model_name(name)
    metrics = chosen_metrics(listed(metric), has_images=images is not None)
    if is_summary := against or summary or listed(by):
        texts = run.read_distinct(records)
    else:
        run.refuse_format("Add --summary for one.")
        texts = run.read(records, passes_on=True)
    file = None
    if references is not None:
        file = ReferenceFile(run.read_option(references), references_by, keep_flagged)
    scorer = Scorer(metrics, tokenize, model, device, image_model)
    corpora = Corpora(scorer, file, field, listed(by), as_path(images), keep_flagged)
    if against:
        return run.summary(score_agreement(texts, corpora, against, baseline or metrics[0]))
    if is_summary:
        return run.summary(score_systems(texts, corpora, baseline, resamples, seed))
    return score_records(texts, corpora)
