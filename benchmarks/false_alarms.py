"""How often each test and interval finds something in null data."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from statistics import fmean
from unittest.mock import patch

import null_ratings
from null_data import NAMES, TAG_SHARES, Sample, WordVectors

import capvar_cli as capvar
from capvar_cli.analyses import probe, similarity
from capvar_cli.analyses.inputs import Bootstrap, Corpus
from capvar_cli.analyses.pos import tag_shares

RESAMPLES = 400
QUICK = {"resamples": RESAMPLES, "quiet": True}
CONTENT, CORPUS = {"group": "source", **QUICK}, {"by": "source", **QUICK}

# What is checked, and whether it raised an alarm. None where capvar declined.
Alarms = Iterator[tuple[str, bool | None]]
CASES: dict[str, Callable[[Sample], Alarms]] = {}


def case(function: Callable[[Sample], Alarms]) -> Callable[[Sample], Alarms]:
    CASES[function.__name__] = function
    return function


def rejects(p: float | None) -> bool | None:
    return None if p is None else p < 0.05


def misses(row: dict, prefix: str = "", truth: float = 0) -> bool | None:
    low, high = row[f"{prefix}low"], row[f"{prefix}high"]
    return None if low is None else not low <= truth <= high


def any_of(alarms: Iterable[bool | None]) -> bool | None:
    """For a family that is corrected as a whole."""
    made = [alarm for alarm in alarms if alarm is not None]
    return any(made) if made else None


@cache
def truths() -> dict[str, float]:
    """The generator's means, from so many images that their own error hardly counts."""
    sample = Sample(30_000, True, 0)
    pairs = [
        [set(text["things"]) for text in sample.texts[at : at + 2]] for at in range(0, 60_000, 2)
    ]
    return {
        "words": sum(len(text["text"].split()) for text in sample.texts) / len(sample.texts),
        "one": sum(len(a) + len(b) for a, b in pairs) / len(pairs) / 2,
        "union": sum(len(a | b) for a, b in pairs) / len(pairs),
        "shared": sum(len(a & b) for a, b in pairs) / len(pairs),
    }


def of_objects(rows: Iterable[dict]) -> list[dict]:
    return [row for row in rows if row["measure"] == "objects"]


@case
def compare(sample: Sample) -> Alarms:
    rows = capvar.coverage(sample.unions, group="source", size=2, measure="objects", quiet=True)
    for row in capvar.compare(rows, correction="none", measure="objects", **QUICK):
        yield "mean", misses(row, "", truths()["union"])
        for prefix in ("", "adjusted_") if "gain" in row else ():
            yield f"{prefix}gain", misses(row, f"{prefix}gain_")
            yield f"{prefix}p", rejects(row[f"{prefix}p"])


@case
def overlap(sample: Sample) -> Alarms:
    for row in of_objects(capvar.overlap(sample.unions, **CONTENT, size=1, correction="none")):
        yield "shared", misses(row, "", truths()["shared"])
        if "p" in row:
            yield "difference", misses(row, "difference_")
            yield "p", rejects(row["p"])


@case
def overlap_tests(sample: Sample) -> Alarms:
    for row in of_objects(
        capvar.overlap(sample.unions, **CONTENT, size=1, tests=True, correction="none")
    ):
        yield "difference", misses(row, "difference_")
        yield "p", rejects(row["p"])


@case
def concepts(sample: Sample) -> Alarms:
    yield "any discovery", bool(capvar.overlap(sample.unions, concepts=True, **CONTENT))


@case
def contributions(sample: Sample) -> Alarms:
    families = defaultdict(list)
    for row in capvar.overlap(sample.unions, contributions=True, **CONTENT):
        families[row["set"], row["level"]].append(misses(row))
    yield from ((f"any {level}", any_of(alarms)) for (_, level), alarms in families.items())


@case
def plan(sample: Sample) -> Alarms:
    one, two = truths()["one"], truths()["union"]
    for row in of_objects(capvar.plan(sample.unions, keep_strays=True, **CONTENT)):
        if row["step"] <= 2:
            yield f"{row['curve']} mean", misses(row, "", two if row["step"] == 2 else one)
            yield (
                f"{row['curve']} step",
                misses(row, "gain_", two - one if row["step"] == 2 else one),
            )


@case
def budget(sample: Sample) -> Alarms:
    (row,) = capvar.plan(sample.unions, budget=2, keep_strays=True, **CONTENT)
    yield "mean", misses(row, "", truths()["union"])
    for prefix in ("", "typical_"):
        yield f"{prefix}gain", misses(row, f"{prefix}gain_")
        yield f"{prefix}p", rejects(row[f"{prefix}p"])


@case
def stats(sample: Sample) -> Alarms:
    row = capvar.stats(sample.texts, **CORPUS)[0]
    yield "mean", misses(row, "mean_words_", truths()["words"])
    yield "difference", misses(row, "mean_words_difference_")
    yield "p", rejects(row["mean_words_p"])


@case
def pos(sample: Sample) -> Alarms:
    """The tags are drawn at random, and no tagger runs."""
    corpus = Corpus(sample.tagged, ["source"], None, False, Bootstrap(RESAMPLES, 0))
    rows = tag_shares(corpus, list(TAG_SHARES))[: len(TAG_SHARES)]
    for row in rows:
        rare = " of a rare tag" if row["tag"] == "NUM" else ""
        yield f"share{rare}", misses(row, "", TAG_SHARES[row["tag"]])
        yield f"difference{rare}", misses(row, "difference_")
    yield "any p", any_of(rejects(row["p"]) for row in rows)


@case
def ngrams(sample: Sample) -> Alarms:
    rows = [
        row for row in capvar.ngrams(sample.texts, size=[1, 2], **CORPUS) if row["group"] == "a"
    ]
    yield "any difference", any_of(misses(row, "difference_") for row in rows)
    yield "any p", any_of(rejects(row["p"]) for row in rows)


@case
def missing(sample: Sample) -> Alarms:
    """The reference has each thing by the toss of a coin."""
    reference = [
        {"image": union["image"], "objects": [name for name in NAMES if sample.rng.random() < 0.5]}
        for union in sample.unions
    ]
    for row in capvar.missing(sample.unions, reference=reference, **CONTENT):
        yield "share", misses(row, "missing_", 0.5)


@case
def audit_summary(sample: Sample) -> Alarms:
    """Nine images in ten have a caption, and one in twenty has alt text."""
    sizes = [3] * sample.images if sample.is_balanced else sample.rng.geometric(0.2, sample.images)
    images = [
        {
            "image": f"{page}-{n}",
            "article": f"p{page}",
        }
        | {"caption": "The harbour in May." if sample.rng.random() < 0.9 else None}
        | {"description": "A red boat at a pier." if sample.rng.random() < 0.05 else None}
        for page, size in enumerate(sizes)
        for n in range(size)
    ]
    captioned, described, *_ = capvar.audit(images, summary=True, **QUICK)
    yield "a common share", misses(captioned, "", 0.9)
    yield "a rare share", misses(described, "", 0.05)


@case
def rank(sample: Sample) -> Alarms:
    rows = capvar.rank(sample.unions, reference="c", **CONTENT)
    tested = [row for row in rows if row.get("p") is not None and row["rank"]]
    yield "any lower rank", any_of(row["rank"] > 1 for row in tested)
    yield "any difference", any_of(misses(row, "difference_") for row in tested)


def scored(sample: Sample) -> list[dict]:
    """Two equal systems, whose ratings have nothing to do with their texts."""
    groups = "rrab" if sample.is_balanced else "rrabbbb"
    records = []
    for image in range(sample.images):
        first, second, *texts = sample.captions(f"i{image}", groups)
        ratings = (4 + sample.rng.normal(0, 0.7) + sample.rng.normal(0, 1, len(texts))).round()
        for text, rating in zip(texts, ratings.clip(1, 5).tolist(), strict=True):
            records.append(text | {"references": [first["text"], second["text"]], "human": rating})
    return records


@case
def score(sample: Sample) -> Alarms:
    records, metrics = scored(sample), ["cider_d", "rouge_l"]
    for row in capvar.score(records, metric=metrics, **CORPUS):
        if "p" in row:
            yield "difference", misses(row, "difference_")
            yield "p", rejects(row["p"])
    for row in capvar.score(records, metric=metrics, against="human", quiet=True):
        name = row["statistic"]
        yield name, misses(row, "", 0.5 if name == "accuracy" else 0)
        if "p" in row:
            yield f"{name} p", rejects(row["p"])


def with_word_vectors(module: object) -> ExitStack:
    stack = ExitStack()
    stack.enter_context(patch.object(module, "load_embedder", return_value=WordVectors))
    stack.enter_context(patch.object(module, "embed_all", WordVectors.embed))
    return stack


@case
def probes(sample: Sample) -> Alarms:
    with with_word_vectors(probe):
        (row,) = capvar.probe(sample.texts, **CORPUS)
    yield "accuracy", misses(row, "", row["chance"])
    yield "p", rejects(row["p"])


@case
def similarities(sample: Sample) -> Alarms:
    with with_word_vectors(similarity):
        rows = capvar.similarity(sample.strangers, **CORPUS)
    for row in rows:
        yield "difference", misses(row, "difference_")
        yield "p", rejects(row["p"])


def study_rows(answers: list[dict], *columns: str) -> list[dict]:
    return capvar.study("analyze", answers, rating=columns, **QUICK)


@case
def study_ratings(sample: Sample) -> Alarms:
    size = sample.rng, sample.images, sample.is_balanced
    rating, category = study_rows(answers := null_ratings.translation_ratings(*size))
    yield "mean", misses(rating, "", null_ratings.MEAN_ANSWER)
    yield "share", misses(category, "", 1 - null_ratings.MISSED)
    yield "of any table", misses(study_rows(answers, "rating")[0], "", null_ratings.MEAN_ANSWER)
    for row in study_rows(null_ratings.translation_ratings(*size, spread=0)):
        yield f"alpha of {row['measure']}", misses(row, "alpha_")


@case
def study_purpose(sample: Sample) -> Alarms:
    rows = study_rows(null_ratings.purpose_ratings(sample.rng, sample.images, sample.is_balanced))
    for row in (row for row in rows if row.get("measure") == "imagine"):
        if row["analysis"] == "mean":
            yield "mean", misses(row, "", null_ratings.MEAN_SLIDER)
        else:
            yield "difference", misses(row)
    yield "any p", any_of(rejects(r.get("p")) for r in rows if r.get("measure") == "imagine")


def rates(
    names: Iterable[str], images: int, is_balanced: bool, seeds: range
) -> dict[tuple[str, str], float | None]:
    """By case and check. None where capvar always declined."""
    found = defaultdict(list)
    for sample in (Sample(images, is_balanced, seed) for seed in seeds):
        for name in names:
            try:
                for check, alarm in CASES[name](sample):
                    found[name, check] += [] if alarm is None else [alarm]
            except capvar.CapvarError as error:
                if "images" not in str(error):
                    raise
    return {key: sum(alarms) / len(alarms) if alarms else None for key, alarms in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--images", type=int, default=30)
    parser.add_argument("--runs", type=int, default=200, help="half of them with unbalanced groups")
    given = parser.parse_args()
    balanced, unbalanced = (
        rates(given.cases or CASES, given.images, is_balanced, range(given.runs // 2))
        for is_balanced in (True, False)
    )
    print(f"{'':34}{'balanced':>12}{'unbalanced':>12}{'both':>12}")
    overall = []
    for key in balanced | unbalanced:
        pair = balanced.get(key), unbalanced.get(key)
        made = [rate for rate in pair if rate is not None]
        both = fmean(made) if made else None
        cells = ("declined" if rate is None else f"{rate:.1%}" for rate in (*pair, both))
        print(f"{': '.join(key):34}" + "".join(f"{text:>12}" for text in cells))
        if both is not None:
            overall.append(both)
    if overall:
        print(f"{len(overall)} checks: mean {fmean(overall):.1%}, highest {max(overall):.1%}")


if __name__ == "__main__":
    main()
