"""`similarity`: how alike two groups' texts for one image are, against those for different ones."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, combinations, product
from statistics import fmean

import numpy as np

from capvar_cli import limits
from capvar_cli.analyses import Analysis, Difference, ends, method_of, ranked, split_by
from capvar_cli.analyses.inputs import Bootstrap, Corpus, difference_fields, group_name, optional_id
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.models.embedders import embed_all, load_embedder
from capvar_cli.models.hub import check_model_name
from capvar_cli.records import log
from capvar_cli.records.fields import resolve_group
from capvar_cli.records.kinds import Row
from capvar_cli.records.record import Record
from capvar_cli.render.document import (
    INTERVALS,
    Chart,
    Document,
    Line,
    Number,
    Point,
    PValue,
    Table,
    estimate,
)
from capvar_cli.statistics.inference import Array, Ratios, too_few
from capvar_cli.text.words import words_of

HISTOGRAM_EDGES = np.linspace(-1, 1, 41)
MOST_GROUPS = 40

# An image and, where it recurs with other texts, which use of it.
Use = tuple[str, str]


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


def _summary(matched: Array, random: Array, uses: Sequence[Use], bootstrap: Bootstrap) -> Record:
    from scipy.stats import ks_2samp, kstwo

    _, image_numbers = np.unique([image for image, _ in uses], return_inverse=True)
    sums = np.column_stack([np.bincount(image_numbers, values) for values in (matched, random)])
    counts = np.repeat(np.bincount(image_numbers)[:, None], 2, axis=1)
    ratios = Ratios(sums, counts, *bootstrap)
    test = ks_2samp(matched, random, method="asymp")
    # As `ks_2samp` has it, but an image that recurs in several pairs counts once.
    p = None if too_few(len(sums)) else float(kstwo.sf(test.statistic, round(len(sums) / 2)))
    return {
        "images": len(sums),
        "pairs": len(uses),
        **ratios.estimate(0).fields("matched", "matched_"),
        **ratios.estimate(1).fields("random", "random_"),
        **difference_fields(ratios.difference(0, 1)),
        "ks": float(test.statistic),
        "p": p,
        "histogram": {
            name: np.histogram(np.clip(values, -1, 1), HISTOGRAM_EDGES)[0].tolist()
            for name, values in (("matched", matched), ("random", random))
        },
    }


def _read(corpus: Corpus) -> dict[str, dict[Use, list[str]]]:
    sides: dict[str, dict[Use, list[str]]] = defaultdict(lambda: defaultdict(list))
    for group, unit, text, record in corpus.texts():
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
    return sides


def text_similarity(
    corpus: Corpus, groups: Sequence[str], model: str, device: str
) -> list[SimilarityRow]:
    """A row for each pair of groups and each measure."""
    check_model_name(model)
    if len(set(groups)) == 1:
        raise UsageError("--groups takes two or more, such as en,de.")
    by = ",".join(corpus.by)
    if not (sides := _read(corpus)):
        return []
    names = sorted({resolve_group(name, sides, by, "--groups") for name in groups} or sides)
    if not 2 <= len(names) <= MOST_GROUPS:
        raise CapvarError(
            f"--by {by} makes {len(names)} groups, and 2 to {MOST_GROUPS} can be compared. "
            "Choose another field, or name groups with --groups."
        )
    usable, lacking = {}, []
    for first, second in combinations(names, 2):
        uses = sorted(sides[first].keys() & sides[second].keys())
        if len({image for image, _ in uses}) > 1:
            usable[first, second] = uses
        else:
            lacking.append(
                f"{first} and {second} have texts for fewer than two of the same images."
            )
    if not usable:
        raise CapvarError(f"{lacking[0]} Texts are matched by `image` and `pair`: check those.")
    for message in lacking:
        log.warn(message)
    matches = (product(pair, uses) for pair, uses in usable.items())
    texts = sorted({text for name, use in chain(*matches) for text in sides[name][use]})
    embedder = load_embedder(model, device, use_cache=True)
    vectors = dict(zip(texts, embed_all(embedder, texts), strict=True))
    words = {text: set(words_of(text)) for text in texts}

    # Each is the mean over all pairs of a text from one side and a text from the other.
    def cosine(first: list[str], second: list[str]) -> float:
        one, other = (np.mean([vectors[text] for text in side], 0) for side in (first, second))
        return float(one @ other)

    def jaccard(first: list[str], second: list[str]) -> float:
        pairs = ((words[a], words[b]) for a, b in product(first, second))
        return fmean(len(a & b) / (len(a | b) or 1) for a, b in pairs)

    rows = []
    for pair, uses in usable.items():
        side, other = ([sorted(sides[name][use]) for use in uses] for name in pair)
        strangers = [other[index] for index in _strangers(uses, corpus.bootstrap.seed)]
        log.count("without a partner", sum(len(sides[name]) - len(uses) for name in pair))
        for measure in (cosine, jaccard):
            matched, random = (np.array(list(map(measure, side, s))) for s in (other, strangers))
            summary = _summary(matched, random, uses, corpus.bootstrap)
            rows.append({"groups": list(pair), "measure": measure.__name__, **summary})
    return corpus.signed("similarity", rows, encoder=embedder.name, words="icu", test="ks")


def _line(row: SimilarityRow) -> Line:
    return {
        "Groups": row["groups"],
        "Pairs": row["pairs"],
        "Same image": estimate(row, "matched", ".3f"),
        "Other image": estimate(row, "random", ".3f"),
        "KS": Number(row["ks"], ".2f"),
        "p": PValue(row["p"]),
    }


def _histogram(row: SimilarityRow) -> list[Point]:
    counts, bins = row["histogram"], len(row["histogram"]["matched"])
    first = min(at for of_side in counts.values() for at, count in enumerate(of_side) if count)
    return [
        Point(round((2 * at + 1) / bins - 1, 3), counts[side][at] / row["pairs"], series=series)
        for side, series in {"matched": "Same image", "random": "Other image"}.items()
        for at in range(max(0, first - 1), bins)
    ]


@Analysis("similarity", 53, SimilarityRow, key=["groups", "measure"])
def similarity_document(rows: Sequence[SimilarityRow]) -> Document:
    note = "KS: the Kolmogorov-Smirnov distance between the two distributions, which p tests."
    method = (
        "Similarity is the cosine of {encoder} embeddings, or the Jaccard index of words; "
        "distributions were compared by the Kolmogorov–Smirnov test."
    )
    shown = Document(
        "How alike are they?",
        notes=[INTERVALS, note],
        method=method_of(rows, "similarity", method),
        limits="A cosine depends on the encoder, so compare it only with others from the same one.",
    )
    for measure, of_measure in split_by(rows, "measure").items():
        title = f"{measure.capitalize()} similarity"
        shown.add(Table(title, [*map(_line, of_measure)]))
        for row in ends(ranked(of_measure, "matched"), 2):
            pair = " and ".join(row["groups"])
            shown.add(
                f"Texts in {pair} have a {measure} similarity of "
                f"{estimate(row, 'matched', '.2f')} for the same image, and "
                f"{estimate(row, 'random', '.2f')} for different ones."
            )
            caption = f"The {measure} similarity of texts in {pair}."
            shown.add(Chart("distributions", "similarity", caption, _histogram(row), title))
    return shown
