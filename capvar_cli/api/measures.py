"""Measure sets of captions, and score single texts."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

from capvar_cli import defaults, limits
from capvar_cli.api.command import Run, command
from capvar_cli.api.options import (
    By,
    Device,
    FactFile,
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
        encoder=encoder,
        untranslated=untranslated,
        norms=as_path(norms),
        liwc=as_path(liwc),
        use_cache=not no_cache,
        device=device,
    )
    return coverage_rows(run.read_distinct(records), asked, run.shard, run.engine)


def _metrics() -> Iterable[str]:
    from capvar_cli.measures.metrics import METRICS

    return METRICS


class ScoreOptions(SummaryOptions, ScaleOptions, total=False):
    pass


@command
def score(
    run: Run,
    *records: Records,
    metric: Annotated[
        Names | None,
        Help("Of {names}; by default one that suits.", "NAMES", names=_metrics),
    ] = None,
    references: Annotated[Input | None, Help("Records to score against.", path="file")] = None,
    references_by: Annotated[str | None, Help("Score against each group apart.", "FIELD")] = None,
    facts: FactFile = None,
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
    no_cache: NoCache = False,
    device: Device = "auto",
    **_: Unpack[ScoreOptions],
) -> "Iterable[TextRecord | ScoreRow | AgreementRow]":
    """Score texts against references, facts or images, or test the metrics on people's ratings.

    References are each record's `references`, or the records of --references. It adds a field for
    each metric. The default is cider_d for short texts, and for long ones semantic, which agrees
    best with people. stated is the share of the record's `facts`, or those of --facts, that the
    text states. With --images, siglip needs no references, and grounded uses both. With --summary
    or --by it writes corpus scores with intervals and paired tests, and also scores simply copying
    `conditioned_on`.

    Example:
      capvar score generated.jsonl --references human.jsonl --metric cider_d,spice --by source
      capvar score generated.jsonl --facts checklists.jsonl --metric stated
      capvar score rated.jsonl --metric semantic,cider_d --against human
    """
    from capvar_cli.analyses.score import score_agreement, score_systems
    from capvar_cli.measures import score as scoring
    from capvar_cli.measures.metrics import Context, Scorer
    from capvar_cli.measures.metrics.facts import read_facts
    from capvar_cli.models.hub import check_model_name

    if references_by and references is None:
        raise UsageError("--references-by groups the records of --references. Add that file.")
    for name in filter(None, [model, image_model]):
        check_model_name(name)
    metrics = scoring.chosen_metrics(listed(metric), images is not None, facts is not None)
    if is_summary := against or summary or listed(by):
        texts = run.read_distinct(records)
    else:
        run.refuse_format("Add --summary for one.")
        texts = run.read(records, passes_on=True)
    given = None if references is None else list(run.read_option(references))
    file = None if given is None else scoring.ReferenceFile(given, references_by, keep_flagged)
    checklists = None if facts is None else read_facts(run.read_option(facts))
    if not metrics or (metrics == ["stated"] and given and not listed(metric)):
        texts = list(texts)  # all of them, so that all shards choose alike
        metrics.append(scoring.default_metric(texts, field, given))
    if against and "length" not in metrics:
        metrics.append("length")
    context = Context(tokenize, model, device, image_model, not no_cache, run.engine)
    scorer = Scorer(metrics, context)
    corpora = scoring.Corpora(
        scorer, file, field, listed(by), as_path(images), keep_flagged, checklists, run.shard
    )
    if against:
        return run.summary(score_agreement(texts, corpora, against, baseline or metrics[0]))
    if is_summary:
        return run.summary(score_systems(texts, corpora, baseline, resamples, seed))
    return scoring.score_records(texts, corpora)
