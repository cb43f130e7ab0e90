"""Compare what groups of captions say: languages, models or any others."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar, Unpack

from capvar_cli import defaults, limits
from capvar_cli.api.command import Run, command
from capvar_cli.api.options import (
    Correction,
    FactFile,
    Group,
    Help,
    Input,
    KeepStrays,
    Names,
    NoCache,
    Pairs,
    Records,
    Resamples,
    Seed,
    SummaryOptions,
    listed,
    pairs,
)
from capvar_cli.errors import UsageError
from capvar_cli.records.record import AnyRecord, Record

if TYPE_CHECKING:
    from capvar_cli.analyses.compare import CompareRow
    from capvar_cli.analyses.concepts import ConceptRow
    from capvar_cli.analyses.contributions import ContributionRow
    from capvar_cli.analyses.missing import MissingRow
    from capvar_cli.analyses.overlap import OverlapRow
    from capvar_cli.analyses.plan import BudgetRow, GrowthRow
    from capvar_cli.analyses.rank import RankRow
    from capvar_cli.analyses.rank_rows import ImageRow
    from capvar_cli.graphs.store import ImageStore

Row = TypeVar("Row", bound=AnyRecord)
Part = Literal["objects", "attributes", "relations"]
_MOST = limits.CAPTIONS_PER_SET


def _of_unions(
    records: Iterable[Record], group: str, analysis: "Callable[[ImageStore], Iterable[Row]]"
) -> Iterator[Row]:
    from capvar_cli.graphs.store import read_unions

    with read_unions(records, group) as store:
        store.provenance.require_uniform()
        if store.ids:
            yield from analysis(store)


@command
def compare(
    run: Run,
    *records: Records,
    baseline: Annotated[
        str | None, Help("Compare with this group, not with each set's own.", "GROUP")
    ] = None,
    measure: Annotated[
        Names | None, Help("Only these. The table ranks the sets by the first.", "NAMES")
    ] = None,
    correction: Correction = "holm",
    resamples: Resamples = defaults.RESAMPLES,
    seed: Seed = 0,
    **_: Unpack[SummaryOptions],
) -> "Iterable[CompareRow]":
    """Test whether mixed sets of captions cover more than unmixed ones.

    Reads the output of coverage, and writes a row for each set and measure. The gain of de+fr is
    its value minus the mean of de+de and fr+fr, paired by image, with a 95% bootstrap interval and
    a paired t-test. `adjusted_gain` is what is left at equal length. The verdict is `more` where
    its interval lies above the floor, which is what translation alone gives. The set `mixed` is all
    mixed sets together.

    Example:
      capvar coverage unions.jsonl | capvar compare --baseline en
    """
    from capvar_cli.analyses.compare import compare_sets
    from capvar_cli.analyses.gains import CoverageRows
    from capvar_cli.analyses.inputs import Bootstrap

    rows, bootstrap = CoverageRows().read(run.read(records)), Bootstrap(resamples, seed)
    return run.summary(compare_sets(rows, baseline, listed(measure), correction, bootstrap))


@command
def overlap(
    run: Run,
    *records: Records,
    group: Group = "lang",
    size: Annotated[
        int | None,
        Help(
            "Captions on each side. By default the most that fits, up to 3.", "K", min=1, max=_MOST
        ),
    ] = None,
    against: Annotated[
        str | None, Help("Hold one side fixed: a group, or a mix such as a+b+c.", "GROUP")
    ] = None,
    tests: Annotated[bool, Help("Test each pair against each other pair.")] = False,
    concepts: Annotated[bool, Help("List what each group mentions more than the others.")] = False,
    contributions: Annotated[
        bool, Help("Split each pair's gain into concepts and broad kinds.")
    ] = False,
    measure: Annotated[
        Part | None, Help("What --contributions splits; by default objects.")
    ] = None,
    fdr: Annotated[float, Help("The false discovery rate of --concepts.", min=0, max=0.5)] = 0.05,
    top: Annotated[
        int | None, Help("Only so many concepts of each group and measure.", min=1)
    ] = None,
    correction: Correction = "holm",
    resamples: Resamples = defaults.RESAMPLES,
    seed: Seed = 0,
    **_: Unpack[SummaryOptions],
) -> "Iterable[OverlapRow | ConceptRow | ContributionRow]":
    """Measure how much two groups' graphs share, or list what sets a group apart.

    Reads the output of union. For each pair of groups, `shared` is the mean number of objects,
    attributes or relations that both mention, and `difference` compares it with the other pairs.

    Example:
      capvar overlap unions.jsonl --size 1
      capvar overlap unions.jsonl --concepts --top 5
      capvar overlap unions.jsonl --contributions
    """
    from capvar_cli.analyses.concepts import distinctive_concepts
    from capvar_cli.analyses.contributions import TOP, split_gains
    from capvar_cli.analyses.inputs import Bootstrap
    from capvar_cli.analyses.overlap import measure_overlap

    if contributions and (concepts or tests or size not in (None, 2)):
        raise UsageError(
            "--contributions is for sets of two. Leave out --concepts, --tests and --size."
        )
    if measure and not contributions:
        raise UsageError("--measure is for splitting a gain. Add --contributions.")
    if concepts and (size or against or tests):
        raise UsageError("--concepts reads all captions. Leave out --size, --against and --tests.")
    if top and not concepts and not contributions:
        raise UsageError("--top is for the list of concepts. Add --concepts or --contributions.")

    def analysis(store: "ImageStore") -> "Iterable[OverlapRow | ConceptRow | ContributionRow]":
        if contributions:
            return split_gains(store, measure or "objects", against, top or TOP, seed)
        if concepts:
            return distinctive_concepts(store, fdr, top)
        return measure_overlap(store, size, against, tests, correction, Bootstrap(resamples, seed))

    return run.summary(_of_unions(run.read(records), group, analysis))


@command
def plan(
    run: Run,
    *records: Records,
    group: Group = "lang",
    order: Annotated[Names, Help("Only these groups, in this order, as en,de,ja.", "GROUPS")] = "",
    size: Annotated[int, Help("Captions that each group adds.", "K", min=1, max=_MOST)] = 1,
    measure: Annotated[Part, Help("What to get the most of.")] = "objects",
    budget: Annotated[
        float | None, Help("Recommend captions for this much an image; each costs 1.", "N")
    ] = None,
    cost: Annotated[
        Pairs | None, Help("The price of a group's caption. Repeatable.", "GROUP=X")
    ] = None,
    word_cost: Annotated[
        float, Help("Pay by the English word, not the caption.", min=0, max=1e9)
    ] = 0,
    keep_strays: KeepStrays = False,
    no_cache: NoCache = False,
    resamples: Resamples = defaults.RESAMPLES,
    seed: Seed = 0,
    **_: Unpack[SummaryOptions],
) -> "Iterable[GrowthRow | BudgetRow]":
    """Show what each further language adds, or which captions to collect.

    Reads the output of union. Writes the growth of the union as the best next group is added, and
    as more captions of one group are. With --budget it chooses a set of captions on half of the
    images, and reports its gain on the other half. It leaves out captions of another image, and
    recommends no group that has far more of those than the others.

    Example:
      capvar plan unions.jsonl
      capvar plan unions.jsonl --budget 4 --cost ja=2
    """
    from capvar_cli.analyses.inputs import Bootstrap
    from capvar_cli.analyses.plan import growth_curves, recommend_captions
    from capvar_cli.graphs.strays import SoundImages

    if budget is None and (cost or word_cost):
        raise UsageError("--cost and --word-cost are for a recommendation. Add --budget.")
    if budget is not None and size > 1:
        raise UsageError("--budget chooses how many captions of each group. Leave out --size.")
    try:
        given = (pair.rsplit("=", 1) for pair in listed(pairs(cost)))
        prices = {name: float(price) for name, price in given}
    except ValueError:
        raise UsageError("--cost takes groups with their prices, as in de=2,ja=3.5.") from None
    if budget is not None and not all(0 < x < math.inf for x in (budget, *prices.values())):
        raise UsageError("--budget and each --cost take a number above zero.")

    def analysis(store: "ImageStore") -> "Iterable[GrowthRow | BudgetRow]":
        images, bootstrap = (
            SoundImages(store, keep_strays, not no_cache),
            Bootstrap(resamples, seed),
        )
        groups = [store.resolve(name, "--order") for name in listed(order)]
        if budget is None:
            return growth_curves(images, groups, size, measure, bootstrap)
        return recommend_captions(images, groups, measure, budget, prices, word_cost, bootstrap)

    return run.summary(_of_unions(run.read(records), group, analysis))


@command
def missing(
    run: Run,
    *records: Records,
    reference: Annotated[Input, Help("Records with `image` and `objects`.", path="file")],
    group: Group = "lang",
    closed: Annotated[bool, Help("Count only the categories that the reference knows.")] = False,
    per_image: Annotated[bool, Help("List the objects for each image and group.")] = False,
    resamples: Resamples = defaults.RESAMPLES,
    seed: Seed = 0,
    **_: Unpack[SummaryOptions],
) -> "Iterable[MissingRow | Record]":
    """Find objects that captions mention and a reference lacks, and the reverse.

    Reads the output of union. The reference lists names or WordNet synsets for each image, as
    import makes them from Visual Genome or from a table of categories. Synonyms and hypernyms
    match.

    Example:
      capvar missing unions.jsonl --reference objects.jsonl --closed
    """
    from capvar_cli.analyses.inputs import Bootstrap
    from capvar_cli.analyses.missing import missing_by_image, read_reference, summarise_missing

    listings, unions = read_reference(run.read_option(reference)), run.read(records)
    if per_image:
        run.refuse_format("Leave out --per-image for a summary.")
        return _of_unions(unions, group, lambda store: missing_by_image(store, listings, closed))
    options = listings, closed, Bootstrap(resamples, seed)
    return run.summary(_of_unions(unions, group, lambda store: summarise_missing(store, *options)))


@command
def rank(
    run: Run,
    *records: Records,
    group: Group = "source",
    reference: Annotated[
        str | None, Help("The group whose texts are true, such as people's.", "GROUP")
    ] = None,
    facts: FactFile = None,
    min_support: Annotated[
        float, Help("The least support of an object that counts as supported.", min=0, max=1)
    ] = defaults.MIN_SUPPORT,
    model: Annotated[
        str, Help("The encoder of names that union had.", path="model")
    ] = defaults.ENGLISH_ENCODER,
    per_image: Annotated[
        bool, Help("Write each image's rows, with what was missed or not borne out.")
    ] = False,
    no_cache: NoCache = False,
    resamples: Resamples = defaults.RESAMPLES,
    seed: Seed = 0,
    **_: Unpack[SummaryOptions],
) -> "Iterable[RankRow | ImageRow]":
    """Rank captioners by how much they say, and how much of it is true.

    Reads the output of union; one text an image is enough. Ranks need a witness: a --reference
    group, the image through ground, or facts. All that there are count. Writes a row for each
    group, with its precision, recall and score, and what it most likely invented. Groups share a
    rank unless a paired test tells them apart.

    Example:
      capvar parse-sg runs.jsonl | capvar ground --images photos | capvar union | capvar rank
      capvar rank unions.jsonl --reference human --per-image
    """
    from capvar_cli.analyses.inputs import Bootstrap
    from capvar_cli.analyses.rank import rank_groups, rank_images
    from capvar_cli.analyses.rank_rows import Judge
    from capvar_cli.measures.metrics.facts import read_facts

    checklists = None if facts is None else read_facts(run.read_option(facts))
    options = reference, min_support, checklists, model, not no_cache
    if per_image:
        run.refuse_format("Leave out --per-image for a summary.")
        return _of_unions(run.read(records), group, lambda u: rank_images(Judge(u, *options)))
    bootstrap = Bootstrap(resamples, seed)
    rows = _of_unions(
        run.read(records), group, lambda u: rank_groups(Judge(u, *options), bootstrap)
    )
    return run.summary(rows)
