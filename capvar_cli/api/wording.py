"""Compare how groups of texts are worded."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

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
from capvar_cli.errors import UsageError
from capvar_cli.records.record import Record

if TYPE_CHECKING:
    from capvar_cli.analyses.inputs import Corpus
    from capvar_cli.analyses.ngrams import NgramRow
    from capvar_cli.analyses.pos import TagRow
    from capvar_cli.analyses.probe import ProbeRow
    from capvar_cli.analyses.similarity import SimilarityRow
    from capvar_cli.analyses.stats import StatsRow


class PosOptions(SummaryOptions, ScaleOptions, total=False):
    pass


def _corpus(
    texts: Iterable[Record], by: Names, field: str | None, keep_flagged: bool, *bootstrap: int
) -> "Corpus":
    from capvar_cli.analyses.inputs import Bootstrap, Corpus

    return Corpus(texts, listed(by), field, keep_flagged, Bootstrap(*bootstrap))


def _require(by: Names) -> None:
    if not listed(by):
        raise UsageError("--by needs a field, such as kind or lang.")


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
) -> "Iterable[TagRow | Record]":
    """Count parts of speech in each text, or compare their shares between groups.

    Without --by it adds `pos` and `pos_words` to each record. With --by it writes a row for each
    group and tag, and with two groups it tests the difference. Punctuation is left out. A pipeline
    for another language than English reads `text`. A text in another language than the
    pipeline's is an error.

    Example:
      capvar pos pairs.jsonl --by kind --tagset penn
    """
    from capvar_cli.analyses.pos import TAGS, PosStage, tag_shares
    from capvar_cli.engine.stage import run_on

    if not listed(by):
        run.refuse_format("Add --by for a summary.")
    texts = run.read_distinct(records) if listed(by) else run.read(records, passes_on=True)
    tagged = run_on(run.engine, partial(PosStage, tagset, model, field), run.shard.of(texts))
    if not listed(by):
        return tagged
    corpus = _corpus(tagged, by, field, keep_flagged, resamples, seed)
    return run.summary(tag_shares(corpus, TAGS[tagset]))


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
) -> "Iterable[StatsRow]":
    """Count texts, images, articles and words, and measure lengths.

    Writes a row for each group; without --by, for each split and kind that the records have. With
    two groups it tests the differences. Chinese, Japanese and Thai are split into words too.

    Example:
      capvar stats captions.jsonl --by lang
    """
    from capvar_cli.analyses.stats import corpus_stats

    corpus = _corpus(run.read_distinct(records), by, field or "text", keep_flagged, resamples, seed)
    return run.summary(corpus_stats(corpus))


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
) -> "Iterable[NgramRow]":
    """List each group's most frequent and most distinctive phrases.

    Stop words are left out. A phrase is distinctive by its log-odds against the other groups'
    texts, with the whole corpus as the prior.

    Example:
      capvar ngrams pairs.jsonl --by kind --top 5
    """
    from capvar_cli.analyses.ngrams import top_ngrams

    corpus = _corpus(run.read_distinct(records), by, field, keep_flagged, resamples, seed)
    return run.summary(top_ngrams(corpus, sorted(set(each(size) or (2, 3))), top))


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
) -> "Iterable[SimilarityRow]":
    """Measure how alike two groups' texts for the same image are.

    Gives the cosine of their embeddings and the Jaccard overlap of their words, beside the same
    for texts of different images, with a Kolmogorov-Smirnov test.

    Example:
      capvar similarity pairs.jsonl --by kind
    """
    from capvar_cli.analyses.similarity import text_similarity

    _require(by)
    corpus = _corpus(run.read_distinct(records), by, field, keep_flagged, resamples, seed)
    return run.summary(text_similarity(corpus, listed(groups), model, device))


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
) -> "Iterable[ProbeRow]":
    """Test whether a text's group can be told from its English text.

    Fits a logistic regression on embeddings, with each image's texts in one fold. Gives the
    balanced accuracy against chance, and a confusion matrix. It detects differences of content and
    style as well as traces of translation; only parallel text separates them.

    Example:
      capvar probe captions.jsonl --by lang
    """
    from capvar_cli.analyses.probe import probe_groups

    _require(by)
    corpus = _corpus(run.read_distinct(records), by, field, keep_flagged, resamples, seed)
    return run.summary(probe_groups(corpus, folds, model, device))
