"""Compare how groups of texts are worded."""

from collections.abc import Iterable, Sequence
from typing import (
    Annotated,
    Literal,
    Unpack,
)

from capvar_cli import defaults
from capvar_cli.api.command import Run, command
from capvar_cli.api.options import (
    By,
    Device,
    Encoder,
    Help,
    KeepFlagged,
    Names,
    Records,
    Resamples,
    ScaleOptions,
    Seed,
    SummaryOptions,
    TextField,
    each,
    listed,
)
from capvar_cli.records.record import Record


class PosOptions(SummaryOptions, ScaleOptions, total=False):
    pass


@command
def pos(
    run: Run,
    *records: Records,
    by: By = "",
    tagset: Annotated[
        Literal["universal", "penn"],
        Help("Universal tags, or Concadia's groups of Penn Treebank tags."),
    ] = "universal",
    model: Annotated[
        str | None, Help("A spaCy pipeline: a package or a folder.", path="model")
    ] = None,
    field: TextField = None,
    keep_flagged: KeepFlagged = False,
    resamples: Resamples = defaults.RESAMPLES,
    seed: Seed = 0,
    **_: Unpack[PosOptions],
) -> Iterable[Record]:
    """Count parts of speech in each text, or compare their shares between groups.

    Without --by it adds `pos` and `pos_words` to each record. With --by it writes a row for each
    group and tag, and with two groups it tests the difference. Punctuation is left out. A pipeline
    for another language than English reads `text`.

    Example:
      capvar pos pairs.jsonl --by kind --tagset penn
    """

    from capvar_cli.analyses.pos import tag_shares, tag_texts
    from capvar_cli.analyses.shared.corpus import CorpusSettings

    settings = CorpusSettings(listed(by), field, keep_flagged, resamples, seed)
    texts = run.read_distinct(records) if settings.by else run.read(records, passes_on=True)
    texts = run.shard.of(texts)
    engine = run.engine
    if settings.by:
        rows = tag_shares(texts, settings, tagset=tagset, model=model, engine=engine)
        return run.summary(rows)
    run.refuse_format("Add --by for a summary.")
    return tag_texts(texts, tagset=tagset, model=model, field=field, engine=engine)


@command
def stats(
    run: Run,
    *records: Records,
    by: By = "",
    field: Annotated[str, Help("The field with the text.", "NAME")] = "text",
    keep_flagged: KeepFlagged = False,
    resamples: Resamples = defaults.RESAMPLES,
    seed: Seed = 0,
    **_: Unpack[SummaryOptions],
) -> Iterable[Record]:
    """Count texts, images, articles and words, and measure lengths.

    Writes a row for each group; without --by, for each split and kind that the records have. With
    two groups it tests the differences. Chinese, Japanese and Thai are split into words too.

    Example:
      capvar stats captions.jsonl --by lang
    """

    from capvar_cli.analyses.shared.corpus import CorpusSettings
    from capvar_cli.analyses.stats import corpus_stats

    settings = CorpusSettings(listed(by), field, keep_flagged, resamples, seed)
    return run.summary(corpus_stats(run.read_distinct(records), settings))


@command
def ngrams(
    run: Run,
    *records: Records,
    by: By = "",
    size: Annotated[
        int | Sequence[int] | None,
        Help(
            "Words in an n-gram; by default 2 and 3. Repeatable.", "N", min=1, max=6, aliases=["-n"]
        ),
    ] = None,
    top: Annotated[int, Help("Rows in each list.", min=1, max=500)] = 10,
    field: TextField = None,
    keep_flagged: KeepFlagged = False,
    resamples: Resamples = defaults.RESAMPLES,
    seed: Seed = 0,
    **_: Unpack[SummaryOptions],
) -> Iterable[Record]:
    """List each group's most frequent and most distinctive phrases.

    Stop words are left out. A phrase is distinctive by its log-odds against the other groups'
    texts, with the whole corpus as the prior.

    Example:
      capvar ngrams pairs.jsonl --by kind --top 5
    """

    from capvar_cli.analyses.ngrams import top_ngrams
    from capvar_cli.analyses.shared.corpus import CorpusSettings

    settings = CorpusSettings(listed(by), field, keep_flagged, resamples, seed)
    rows = top_ngrams(run.read_distinct(records), settings, sizes=each(size) or (2, 3), top=top)
    return run.summary(rows)


@command
def similarity(
    run: Run,
    *records: Records,
    by: By = "kind",
    groups: Annotated[Names, Help("Only these groups; by default every pair.", "A,B")] = "",
    model: Encoder = defaults.ENGLISH_ENCODER,
    field: TextField = None,
    keep_flagged: KeepFlagged = False,
    resamples: Resamples = defaults.RESAMPLES,
    seed: Seed = 0,
    device: Device = "auto",
    **_: Unpack[SummaryOptions],
) -> Iterable[Record]:
    """Measure how alike two groups' texts for the same image are.

    Gives the cosine of their embeddings and the Jaccard overlap of their words, beside the same
    for texts of different images, with a Kolmogorov-Smirnov test.

    Example:
      capvar similarity pairs.jsonl --by kind
    """

    from capvar_cli.analyses.shared.corpus import CorpusSettings
    from capvar_cli.analyses.similarity import text_similarity

    settings = CorpusSettings(listed(by), field, keep_flagged, resamples, seed)
    rows = text_similarity(
        run.read_distinct(records), settings, groups=listed(groups), model=model, device=device
    )
    return run.summary(rows)


@command
def probe(
    run: Run,
    *records: Records,
    by: By = "lang",
    folds: Annotated[int, Help("Folds of cross-validation.", min=2, max=100)] = 5,
    model: Encoder = defaults.ENGLISH_ENCODER,
    field: TextField = None,
    keep_flagged: KeepFlagged = False,
    resamples: Resamples = defaults.RESAMPLES,
    seed: Seed = 0,
    device: Device = "auto",
    **_: Unpack[SummaryOptions],
) -> Iterable[Record]:
    """Test whether a text's group can be told from its English text.

    Fits a logistic regression on embeddings, with each image's texts in one fold. Gives the
    balanced accuracy against chance, and a confusion matrix. It detects differences of content and
    style as well as traces of translation; only parallel text separates them.

    Example:
      capvar probe captions.jsonl --by lang
    """

    from capvar_cli.analyses.probe import probe_groups
    from capvar_cli.analyses.shared.corpus import CorpusSettings

    settings = CorpusSettings(listed(by), field, keep_flagged, resamples, seed)
    rows = probe_groups(
        run.read_distinct(records), settings, folds=folds, model=model, device=device
    )
    return run.summary(rows)
