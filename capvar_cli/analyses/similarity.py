"""`similarity`: how alike two groups' texts for one image are, against those for different ones."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, product
from statistics import fmean

import numpy as np

from capvar_cli import defaults, limits
from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.analyses.shared.corpus import (
    Corpus,
    CorpusSettings,
    difference_fields,
    group_name,
    optional_id,
    require_groups,
)
from capvar_cli.analyses.shared.rows import Difference
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.models.embedders import embed_all, load_embedder
from capvar_cli.models.names import check_model_name
from capvar_cli.records import log
from capvar_cli.records.fields import resolve_group
from capvar_cli.records.kinds import Row
from capvar_cli.records.record import Record
from capvar_cli.render.cells import INTERVALS, Lines, estimate, formatted, grids, p_value, page
from capvar_cli.render.sections import Point, Section, ends, figure, ranked, split_by
from capvar_cli.render.tables import cell
from capvar_cli.statistics.inference import Array, too_few
from capvar_cli.statistics.ratios import Ratios
from capvar_cli.text.words import words_of

HISTOGRAM_EDGES = np.linspace(-1, 1, 41)
MOST_GROUPS = 40

# An image and, where it recurs with other texts, which use of it.
Use = tuple[str, str]
Measure = Callable[[list[str], list[str]], float]


class SimilarityRow(Row, Difference):
    groups: list[str]
    measure: str
    images: int
    pairs: int
    matched: float
    random: float
    ks: float
    histogram: dict[str, list[int]]


def _strangers(uses: Sequence[Use], seed: int) -> list[int]:
    """For each use, one of another image: the next one in a shuffled ring of the images."""
    by_image = defaultdict(list)
    for index, (image, _) in enumerate(uses):
        by_image[image].append(index)
    rng, images = np.random.default_rng(seed), list(by_image.values())
    order, partners = rng.permutation(len(images)), [0] * len(uses)
    for image_number, following in zip(order, np.roll(order, 1), strict=True):
        for index in images[image_number]:
            partners[index] = images[following][rng.integers(len(images[following]))]
    return partners


def _ks_p(distance: float, images: int) -> float:
    """As `ks_2samp` has it, but an image that recurs in several pairs counts once."""
    from scipy.stats import kstwo

    return float(kstwo.sf(distance, round(images / 2)))


def _summary(
    matched: Array, random: Array, uses: Sequence[Use], settings: CorpusSettings
) -> Record:
    from scipy.stats import ks_2samp

    _, image_numbers = np.unique([image for image, _ in uses], return_inverse=True)
    sums = np.column_stack([np.bincount(image_numbers, values) for values in (matched, random)])
    counts = np.repeat(np.bincount(image_numbers)[:, None], 2, axis=1)
    ratios = Ratios(sums, counts, settings.resamples, settings.seed)
    test = ks_2samp(matched, random, method="asymp")
    return {
        "images": len(sums),
        "pairs": len(uses),
        **ratios.estimate(0).fields("matched", "matched_"),
        **ratios.estimate(1).fields("random", "random_"),
        **difference_fields(ratios.difference(0, 1)),
        "ks": float(test.statistic),
        "p": None if too_few(len(sums)) else _ks_p(test.statistic, len(sums)),
        "histogram": {
            name: np.histogram(np.clip(values, -1, 1), HISTOGRAM_EDGES)[0].tolist()
            for name, values in (("matched", matched), ("random", random))
        },
    }


def _measures(texts: Sequence[str], vectors: Array) -> dict[str, Measure]:
    """Each is the mean over all pairs of a text from one side and a text from the other."""
    rows, words = (
        {text: row for row, text in enumerate(texts)},
        {t: set(words_of(t)) for t in texts},
    )

    def cosine(first: list[str], second: list[str]) -> float:
        mean_vector, other = (
            vectors[[rows[text] for text in side]].mean(0) for side in (first, second)
        )
        return float(mean_vector @ other)

    def jaccard(first: list[str], second: list[str]) -> float:
        pairs = ((words[a], words[b]) for a, b in product(first, second))
        return fmean(len(a & b) / (len(a | b) or 1) for a, b in pairs)

    return {"cosine": cosine, "jaccard": jaccard}


def _read(corpus: Corpus) -> dict[str, dict[Use, list[str]]]:
    sides: defaultdict[str, defaultdict[Use, list[str]]] = defaultdict(lambda: defaultdict(list))
    for group, unit, text, record in corpus:
        pair = str(record.get("pair") or "")
        image = optional_id(record, "image") or pair
        if not image:
            log.count("left out, with neither `image` nor `pair`")
        of_use = sides[group_name(group)][image or unit, pair]
        of_use.append(text)
        if len(of_use) > limits.CAPTIONS_PER_IMAGE:
            raise CapvarError(
                f"the image {image} has more than {limits.CAPTIONS_PER_IMAGE:,} texts in a group, "
                "which is the limit. Check that `image` is each image's own id."
            )
    return {
        name: {use: sorted(texts) for use, texts in side.items()} for name, side in sides.items()
    }


def text_similarity(
    records: Iterable[Record],
    settings: CorpusSettings = CorpusSettings(by=["kind"]),
    *,
    groups: Sequence[str] = (),
    model: str = defaults.ENGLISH_ENCODER,
    device: str = "auto",
) -> list[Record]:
    """A row for each pair of groups and each measure."""
    require_groups(settings)
    check_model_name(model)
    if len(set(groups)) == 1:
        raise UsageError("--groups takes two or more, such as en,de.")
    corpus, by = Corpus(records, settings), ",".join(settings.by)
    if not (sides := _read(corpus)):
        return []
    names = sorted({resolve_group(name, sides, by, "--groups") for name in groups} or sides)
    if not 2 <= len(names) <= MOST_GROUPS:
        raise CapvarError(
            f"--by {by} makes {len(names)} groups, and 2 to {MOST_GROUPS} can be compared. "
            "Choose another field, or name groups with --groups."
        )
    shared = {(a, b): sorted(sides[a].keys() & sides[b].keys()) for a, b in combinations(names, 2)}
    usable = {pair: uses for pair, uses in shared.items() if len({use[0] for use in uses}) > 1}
    for first, second in sorted(shared.keys() - usable.keys()):
        message = f"{first} and {second} have texts for fewer than two of the same images."
        if not usable:
            raise CapvarError(f"{message} Texts are matched by `image` and `pair`: check those.")
        log.warn(message)
    texts = sorted(
        {t for pair, uses in usable.items() for n in pair for u in uses for t in sides[n][u]}
    )
    embedder = load_embedder(model, device, use_cache=True)
    measures = _measures(texts, embed_all(embedder, texts))
    rows = []
    for pair, uses in usable.items():
        side, other = ([sides[name][use] for use in uses] for name in pair)
        strangers = [other[index] for index in _strangers(uses, settings.seed)]
        log.count("without a partner", sum(len(sides[name]) - len(uses) for name in pair))
        for name, measure in measures.items():
            matched, random = (np.array(list(map(measure, side, s))) for s in (other, strangers))
            summary = _summary(matched, random, uses, settings)
            rows.append({"groups": list(pair), "measure": name, **summary})
    return corpus.rows("similarity", rows, encoder=embedder.name, words="icu", test="ks")


def similarity_lines(rows: Sequence[Record]) -> Lines:
    lines = [
        {
            "Groups": cell(row["groups"]),
            "Measure": row["measure"],
            "Pairs": formatted(row["pairs"], ","),
            "Same image": estimate(row, "matched", "matched_", ".3f"),
            "Other image": estimate(row, "random", "random_", ".3f"),
            "KS": f"{row['ks']:.2f}",
            "p": p_value(row["p"]),
        }
        for row in rows
    ]
    return {"Similarity": lines}


def similarity_table(rows: Sequence[Record]) -> str:
    note = " KS: the Kolmogorov-Smirnov distance between the two distributions, which p tests."
    return page(grids(similarity_lines(rows)), INTERVALS + note, rows)


MOST_CHARTS = 4


def _histogram(row: Record) -> list[Point]:
    sides = {"matched": "Same image", "random": "Other image"}
    counts = row["histogram"]
    bins = len(counts["matched"])
    first = min(
        at for side_counts in counts.values() for at, count in enumerate(side_counts) if count
    )
    return [
        Point(round((2 * at + 1) / bins - 1, 3), counts[side][at] / row["pairs"], series=series)
        for side, series in sides.items()
        for at in range(max(0, first - 1), bins)
    ]


def similarity_section(rows: Sequence[Record]) -> Section:
    findings, figures = [], []
    for measure, of_measure in split_by(rows, "measure").items():
        for row in ends(ranked(of_measure, "matched"), MOST_CHARTS // 2):
            pair = " and ".join(map(cell, row["groups"]))
            findings.append(
                f"Texts in {pair} have a {measure} similarity of "
                f"{estimate(row, 'matched', 'matched_', '.2f')} for the same image, and "
                f"{estimate(row, 'random', 'random_', '.2f')} for different ones."
            )
            caption = f"The {measure} similarity of texts in {pair}."
            title = f"{measure.capitalize()} similarity"
            figures += figure("similarity", caption, _histogram(row), "distributions", title)
    limits = "A cosine depends on the encoder, so compare it only with others from the same one."
    return Section("How alike are they?", findings, figures, similarity_lines(rows), limits)


_METHOD = (
    "Similarity is the cosine of {encoder} embeddings, or the Jaccard index of words; "
    "distributions were compared by the Kolmogorov–Smirnov test."
)
ANALYSES.add(
    Analysis(
        "similarity",
        53,
        SimilarityRow,
        similarity_table,
        similarity_section,
        method=_METHOD,
        key=("groups", "measure"),
    )
)
