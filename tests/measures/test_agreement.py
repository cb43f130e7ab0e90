"""`semantic`, the metrics that see the image, `--against`, and pycocoevalcap's form."""

import gzip
import json
from itertools import combinations

import numpy as np
import pytest
from helpers import capvar, keyed
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from scipy import stats
from tiny_siglip import tiny_siglip

import capvar_cli as api
from capvar_cli.models.siglip import Siglip
from capvar_cli.statistics.agreement import kendall, pair_accuracy, pearson

HENS = ["A brown hen stands in the tall grass", "A chicken is walking across a green meadow"]
CANDIDATES = [
    "A brown chicken standing in a grassy field",
    "A hen",
    "A brown horse standing in a grassy field",
    "Two men repair a bicycle in a workshop",
    "",
]


def semantic(texts, references=HENS):
    records = api.score([{"text": t, "references": references} for t in texts], metric="semantic")
    return [record["semantic"] for record in records]


def test_semantic_orders_texts_by_meaning_whatever_else_is_scored():
    scores = semantic([*CANDIDATES, f"{CANDIDATES[0]}. " * 3, "A hen. " * 6])
    assert scores[:5] == sorted(scores[:5], reverse=True) and scores[0] > 0.7 > 0.25 > scores[3]
    assert scores[4] == 0 and scores[5] < scores[0] and scores[6] < scores[1]
    assert semantic(CANDIDATES[2:3]) == scores[2:3]
    assert semantic(HENS[:1], HENS[:1]) == pytest.approx([1])


def test_semantic_reads_a_long_text_to_its_end():
    market = " ".join(f"Stall {n} of the market sells apples." for n in range(60))
    first, second = semantic([f"{market} A boat passes.", f"{market} {HENS[0]}."])
    assert second > first


def test_scores_from_the_image(tmp_path):
    model = tiny_siglip(tmp_path / "model")
    for name, colour in (("a", "red"), ("b", "blue")):
        Image.new("RGB", (30, 30), colour).save(tmp_path / f"{name}.png")
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    options = {"images": tmp_path, "image_model": model, "device": "cpu"}
    records = [{"image": name, "text": "a hen"} for name in ("a", "b", "cut", "absent")]
    first, second, cut, absent = api.score(records, **options)
    encoder = Siglip(model, "cpu")
    cosine = encoder.image_vector(tmp_path / "a.png") @ encoder.text_vector("a hen")
    assert first["siglip"] == pytest.approx(cosine, abs=1e-6) != second["siglip"]
    assert "cannot be read" in cut["error"] and "no image at" in absent["error"]
    scorer = api.CocoScorer("siglip", **options)
    assert scorer.compute_score(None, {"a": ["a hen"]})[0] == first["siglip"]

    records = [
        {"image": image, "text": "a hen", "references": references}
        for image, references in (("a", HENS), ("b", HENS), ("a", ["A boat"]))
    ]
    base, other_image, other_references = api.score(records, metric="semantic", **options)
    assert base["semantic"] == other_image["semantic"] and base["siglip"] == first["siglip"]
    gaps = [other_image[name] - base[name] for name in ("grounded", "siglip")]
    assert gaps[0] * gaps[1] > 0 and other_references["grounded"] < base["grounded"]


observations = st.lists(
    st.tuples(st.integers(0, 9), st.integers(0, 4), st.integers(0, 3)), min_size=2, max_size=40
)


@given(observations)
@pytest.mark.filterwarnings("ignore")
def test_correlations_are_scipys_with_and_without_each_image(rows):
    scores, ratings, images = np.array(rows).T
    images = np.unique(images, return_inverse=True)[1]
    (tau_b, tau_c), r = kendall(scores, ratings, images), pearson(scores, ratings, images)
    expected = stats.kendalltau(scores, ratings, variant="c").statistic
    np.testing.assert_allclose(tau_c.value, expected, atol=1e-9)
    for found, peer in ((tau_b, stats.kendalltau), (r, stats.pearsonr)):
        for image, value in enumerate([found.value, *found.without], -1):
            if (kept := images != image).sum() > 1:
                expected = peer(scores[kept], ratings[kept]).statistic
                np.testing.assert_allclose(value, expected, atol=1e-6)
    wins = [
        (np.sign((a[0] - b[0]) * (a[1] - b[1])) + 1) / 2
        for a, b in combinations(rows, 2)
        if a[2] == b[2] and a[1] != b[1]
    ]
    np.testing.assert_allclose(pair_accuracy(scores, ratings, images, images).value, np.mean(wins))


def rated(images):
    """Ratings follow the number of right words, which BLEU cannot see out of their order."""
    rng, words = np.random.default_rng(0), "a b c d e f g h".split()
    for image in range(images):
        for pair in range(2):
            for right in rng.choice(range(1, 9), 2, replace=False).tolist():
                text = " x ".join(words[:right]) + " y" * (16 - 2 * right)
                record = {"image": image, "pair": pair, "references": [" ".join(words)]}
                yield record | {"text": text, "human": right + rng.normal()}


def test_metrics_are_compared_with_ratings_and_with_each_other():
    records = list(rated(30))
    for record in records[::4]:
        record["text"] += " e f g h" * (record["human"] < 4)
    options = ["--metric", "bleu,rouge_l", "--against", "human"]
    result = capvar("score", *options, stdin=[*records, {"text": "a"}])
    rows = keyed(result.records, "metric", "statistic")
    scored = api.score(records, metric="rouge_l")
    columns = [[record[name] for record in scored] for name in ("rouge_l", "human")]
    row = rows["rouge_l", "pearson"]
    assert row["low"] < row["value"] == pytest.approx(stats.pearsonr(*columns).statistic)
    assert row["difference"] == pytest.approx(row["value"] - rows["bleu", "pearson"]["value"])
    assert row["difference_low"] > 0 and row["p"] < 0.01 and "1 without a rating" in result.stderr
    wins = np.sign(np.diff(columns)[:, ::2].prod(0))
    assert rows["rouge_l", "accuracy"]["value"] == pytest.approx((wins.mean() + 1) / 2)
    assert "Which metric agrees best" in api.report(result.records)


def test_length_is_a_baseline():
    texts = [(n, "a hen " * (1 + n * step % 7)) for n in range(12) for step in (1, 2)]
    records = [{"image": n, "text": t, "references": ["a hen"], "human": len(t)} for n, t in texts]
    rows = keyed(api.score(records, against="human"), "metric", "statistic")
    assert rows["length", "pearson"]["value"] == pytest.approx(1)
    assert rows["length", "pearson"]["baseline"] == "cider_d"


def test_each_of_several_ratings_counts():
    records = [r | {"human": [r["human"], str(n % 3)]} for n, r in enumerate(rated(4))]
    rows = keyed(api.score(records, metric="rouge_l", against="human"), "metric", "statistic")
    pairs = [
        (r["rouge_l"], float(h)) for r in api.score(records, metric="rouge_l") for h in r["human"]
    ]
    expected = stats.kendalltau(*np.round(pairs, 9).T, variant="c").statistic
    assert rows["rouge_l", "kendall_c"]["value"] == pytest.approx(expected)


def test_a_field_without_ratings_is_named():
    with pytest.raises(api.CapvarError, match=r"no record has a number in `humans`.*human\)"):
        api.score(rated(2), against="humans")
    result = capvar("score", "--against", "human", stdin=[*rated(2), {"human": "good"}], status=3)
    assert "line 9: `human` is 'good', which is no rating" in result.stderr


@pytest.mark.parametrize("options", [{"against": "human"}, {"by": "pair"}])
def test_three_images_are_too_few(options):
    options |= {"metric": "rouge_l,bleu"}
    rows = api.score(rated(3), **options)
    assert {(row["low"], row.get("difference_low"), row.get("p")) for row in rows} == {(None,) * 3}
    table = " ".join(api.score(rated(3), **options, format="table").split())
    assert "Too few images: 3, where an interval or a test needs 10" in table


@pytest.mark.parametrize(
    ("metric", "peer"), [("cider_d", Cider), ("rouge_l", Rouge), ("bleu", Bleu)]
)
def test_a_scorer_stands_in_for_pycocoevalcaps(metric, peer):
    gts = {9: HENS, 2: ["Two men repair a car", "Men in a workshop ."], 5: ["A horse in a field"]}
    res = {2: [CANDIDATES[3]], 5: [CANDIDATES[2]], 9: [CANDIDATES[0]]}
    ours, theirs = api.CocoScorer(metric).compute_score(gts, res), peer().compute_score(gts, res)
    for own, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own, other, atol=1e-9)


def test_a_scorer_gives_the_commands_scores_and_names_what_is_wrong():
    scorer = api.CocoScorer("semantic")
    gts = {n: [{"caption": text} for text in HENS] for n in range(2)}
    mean, each = scorer.compute_score(gts, {n: [CANDIDATES[n]] for n in gts})
    assert each.tolist() == semantic(CANDIDATES[:2]) and mean == pytest.approx(each.mean())
    assert scorer.method() == "Semantic"
    for res, message in (({0: ["a"]}, "only `gts` has the image 1"), (gts, "0: `res` has 2 texts")):
        with pytest.raises(api.CapvarError, match=message):
            scorer.compute_score(gts, res)


@pytest.mark.realdata
@pytest.mark.slow
def test_semantic_agrees_with_thumbs_raters_better_than_cider(data):
    with gzip.open(data / "judgements" / "thumb.jsonl.gz") as file:
        rows = api.score(map(json.loads, file), metric="cider_d,semantic", against="human")
    row = keyed(rows, "metric", "statistic")["semantic", "pearson"]
    assert row["value"] > 0.4 and row["difference_low"] > 0.1
