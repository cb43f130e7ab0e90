"""Measure sets of captions, and score single texts."""

from collections.abc import Iterable, Sequence
from typing import (
    Annotated,
    Literal,
    Unpack,
)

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
from capvar_cli.records.record import Record


def _measures() -> Iterable[str]:
    from capvar_cli.measures.sets import MEASURES

    return [name for name in MEASURES if name != "words"]


@command
def coverage(
    run: Run,
    *records: Records,
    group: Group = "lang",
    set: Annotated[
        str | Sequence[Names] | None, Help("A set: one caption from each. Repeatable.", "A,B")
    ] = None,
    size: Annotated[
        int | None,
        Help(
            "Every set of K different groups. Without --set, the most that fits, up to 3.",
            "K",
            min=1,
            max=limits.CAPTIONS_PER_SET,
        ),
    ] = None,
    measure: Annotated[
        Names | None, Help("Only these, beside words: {names}.", "NAMES", names=_measures)
    ] = None,
    range_of: Annotated[
        Names | None, Help("Also measure the range of this number. Repeatable.", "FIELD")
    ] = None,
    match_length: Annotated[bool, Help("Keep only draws of about equally long captions.")] = False,
    length_tolerance: Annotated[
        float, Help("By what share the shortest may be shorter.", min=0, max=1)
    ] = defaults.LENGTH_TOLERANCE,
    untranslated: Annotated[bool, Help("Embed `text` with a multilingual encoder.")] = False,
    model: Annotated[
        str | None, Help("Another sentence-transformers encoder.", path="model")
    ] = None,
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
) -> Iterable[Record]:
    """Measure how much each set of captions says about each image.

    Reads the output of union, and writes a row for each image and set. The set de+fr is one German
    and one French caption; de+de is two German ones. A value is the mean over all ways to draw the
    set. Captions without graphs get the measures that need none. The scores analytic, clout,
    authentic and tone are approximations of LIWC's.

    Example:
      capvar coverage unions.jsonl --set de,fr --set en,ja | capvar compare
    """
    from capvar_cli.measures.coverage import CoverageSettings, measure_coverage

    settings = CoverageSettings(
        group=group,
        sets=[listed(names) for names in each(set)],
        size=size,
        measures=listed(measure),
        range_of=listed(range_of),
        match_length=match_length,
        length_tolerance=length_tolerance,
        untranslated=untranslated,
        model=model,
        norms=as_path(norms),
        liwc=as_path(liwc),
        keep_flagged=keep_flagged,
        max_draws=max_draws,
        seed=seed,
        max_sets=max_sets,
        use_cache=not no_cache,
    )
    return measure_coverage(
        run.read_distinct(records), settings, shard=run.shard, engine=run.engine, device=device
    )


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
    references: Annotated[
        Input | None, Help("Records to score against, by image.", path="file")
    ] = None,
    references_by: Annotated[
        str | None, Help("Score against each group of them apart.", "FIELD")
    ] = None,
    summary: Annotated[bool, Help("Write corpus scores, not records.")] = False,
    against: Annotated[
        str | None, Help("Write how each metric agrees with these ratings.", "FIELD")
    ] = None,
    by: By = "",
    baseline: Annotated[
        str | None,
        Help(
            "Test the other systems, or with --against the other metrics, against this; by default "
            "the first.",
            "NAME",
        ),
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
) -> Iterable[Record]:
    """Score texts against references or images, or test the metrics against people's ratings.

    References are each record's `references`, or the records of --references. It adds a field for
    each metric. Of those that need only references, semantic agrees best with people. With
    --images, siglip needs no references, and grounded uses both. With --summary or --by it writes
    corpus scores with intervals and paired tests, and also scores simply copying `conditioned_on`.

    Example:
      capvar score generated.jsonl --references human.jsonl --metric cider_d,spice --by source
      capvar score rated.jsonl --metric semantic,cider_d --against human
    """

    from capvar_cli.analyses.score import score_systems
    from capvar_cli.analyses.score_agreement import score_agreement
    from capvar_cli.measures.score import ScoreSettings, chosen_metrics, score_records

    settings = ScoreSettings(
        metrics=chosen_metrics(listed(metric), images is not None),
        by=listed(by),
        references_by=references_by,
        tokenize=tokenize,
        field=field,
        parser=model,
        baseline=baseline,
        keep_flagged=keep_flagged,
        resamples=resamples,
        seed=seed,
        images=as_path(images),
        image_model=image_model,
    )
    is_summary = against or summary or settings.by
    texts = run.read_distinct(records) if is_summary else run.read(records, passes_on=True)
    others = None if references is None else run.read_option(references)
    if against:
        return run.summary(
            score_agreement(texts, against, settings, references=others, device=device)
        )
    if is_summary:
        rows = score_systems(texts, settings, references=others, device=device)
        return run.summary(rows)
    run.refuse_format("Add --summary for one.")
    return score_records(texts, settings, references=others, device=device)
