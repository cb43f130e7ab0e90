import csv
import gzip

import numpy as np
import pytest
from helpers import EXAMPLES, capvar, jsonl, keyed
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

import capvar_cli as api
from capvar_cli.graphs.graph import from_factual
from capvar_cli.measures.metrics.meaning import spice
from capvar_cli.text.treebank import treebank_tokens

OVERLAP = {"metric": ["cider_d", "bleu", "rouge_l"], "tokenize": "space", "resamples": 100}
texts = st.lists(st.sampled_from("a A dog cat on mat".split()), min_size=1, max_size=9).map(
    " ".join
)


@given(st.lists(st.tuples(texts, st.lists(texts, min_size=1, max_size=3)), min_size=2, max_size=6))
def test_overlap_metrics_equal_pycocoevalcap(cases):
    records = [
        {"image": n, "text": text, "references": refs} for n, (text, refs) in enumerate(cases)
    ]
    given = {n: refs for n, (_, refs) in enumerate(cases)}, {n: [c[0]] for n, c in enumerate(cases)}
    corpus, each = Bleu().compute_score(*given, verbose=0)
    expected = {
        "bleu": (corpus[3], each[3]),
        "cider_d": Cider().compute_score(*given),
        "rouge_l": Rouge().compute_score(*given),
    }
    scored = api.score(records, **OVERLAP)
    rows = keyed(api.score(records, summary=True, **OVERLAP), "metric")
    for metric, (whole, per_text) in expected.items():
        np.testing.assert_allclose([record[metric] for record in scored], per_text, atol=1e-9)
        assert rows[metric]["score"] == pytest.approx(whole, abs=1e-9)


def test_tokens():
    text = "Mr. Li's T-shirt isn't $3.50 (in the U.S.), cannot be!"
    assert (
        " ".join(treebank_tokens(text)) == "mr. li 's t-shirt is n't $ 3.50 in the u.s. can not be"
    )
    assert (
        treebank_tokens("駅の前に、赤いバス。Größe एक लाल")
        == "駅 の 前 に 赤い バス größe एक लाल".split()
    )


@pytest.mark.parametrize(
    ("lang", "spaced", "reference"),
    [
        ("zh", "一 只 棕色 的 小 狗 在 草 地上 奔跑 。", "一只棕色的小狗在草地上玩球。"),
        (
            "ja",
            "人々 が 駅 の 前 で 赤 い バス を 待っ て いる",
            "駅の前で赤いバスを待っている人々",
        ),
        ("th", "สุนัข สี น้ำตาล วิ่ง บน สนาม หญ้า", "สุนัขสีน้ำตาลนอนบนสนามหญ้า"),
    ],
)
def test_spaces_do_not_matter_where_a_script_has_none(lang, spaced, reference):
    texts = [spaced, spaced.replace(" ", ""), spaced.replace(" ", "\u3000")]
    records = [{"image": 1, "lang": lang, "text": t, "references": [reference]} for t in texts]
    *scored, _ = api.score([*records, {"image": 2, "text": "a", "references": ["b"]}])
    assert scored[0]["cider_d"] == scored[1]["cider_d"] == scored[2]["cider_d"] > 1


def test_one_image_has_no_idf(capsys):
    text = "a green kettle on a stove"
    (record,) = api.score([{"text": text, "references": [text]}])
    assert record["cider_d"] is None and "needs several images" in capsys.readouterr().err


def test_a_long_description_is_scored_to_its_last_sentence():
    market = "A woman sells red apples at a wooden stall in the market. " * 12
    short = [{"text": "A dog on a sofa", "references": ["A dog on a couch"]}] * 10
    long = [
        {"text": market + end, "references": ["A zebra by a fence"]}
        for end in ("", "A zebra stands by a fence.")
    ]
    records = api.score(short + long, metric="spice,soft_spice")
    assert [record["spice"] for record in records[:11]] == [1] * 10 + [0]
    assert records[11]["spice"] > 0 and 0.8 < records[0]["soft_spice"] < 1
    assert records[11]["soft_spice"] > records[10]["soft_spice"]


def test_a_metric_for_english_refuses_other_texts_and_references():
    german = "Eine gelbe Straßenbahn fährt über die Brücke."
    pairs = [(german, "A tram"), ("A tram", german), ("A tram", "A tram")]
    records = [{"text": text, "references": [reference]} for text, reference in pairs]
    *refused, scored = api.score(records, metric="spice")
    assert all("capvar translate" in record["error"] for record in refused) and scored["spice"] == 1


def test_spice_is_the_f_score_of_tuples():
    candidate, references = map(
        from_factual,
        ("( dogs , on , sofa ) , ( dogs , is , red )", "( dog , on , couch ) , ( lamp ) , ( rug )"),
    )
    assert spice(candidate, references) == pytest.approx(2 * 3 / (4 + 5))


@pytest.fixture(scope="module")
def human():
    return api.import_(EXAMPLES)


def test_a_file_of_references_is_joined_by_image_and_gaps_are_named(human, tmp_path):
    (tmp_path / "refs").write_bytes(jsonl(human))
    candidates = [{"image": r["image"], "text": r["text_en"]} for r in human[8::6]] + [
        {"image": "moon", "text": "A moon"}
    ]
    options = ["--references", tmp_path / "refs", "--references-by", "lang", "--metric", "rouge_l"]
    result = capvar("score", *options, stdin=candidates, status=3)
    assert (
        "the image moon has no reference" in result.stderr
        and "no candidate: harbour" in result.stderr
    )
    assert "scores" not in result.records[-1] and result.records[0]["scores"]["de"] == {
        "rouge_l": 1
    }
    rows = keyed(
        capvar("score", *options, "--summary", stdin=candidates, status=3).records, "references"
    )
    assert (rows["de"]["score"], rows["de"]["images"]) == (1, 29) and rows["ja"]["high"] < 0.6


def test_systems_are_tested_in_pairs_and_beside_copying(human):
    records = []
    for first, second in zip(human[0::6], human[1::6], strict=True):
        shared = {
            "image": first["image"],
            "references": [first["text"]],
            "conditioned_on": first["text"],
        }
        outputs = {
            "a": second["text"],
            "same": second["text"],
            "worse": "A picture",
        }
        records += [{**shared, "source": name, "text": text} for name, text in outputs.items()]
    rows = keyed(api.score(records, by="source", metric="rouge_l"), "system")
    assert (
        rows["same"]["difference"],
        rows["same"]["p"],
        rows["copy of conditioned_on"]["score"],
    ) == (0, 1, 1)
    assert rows["worse"]["difference"] == pytest.approx(rows["worse"]["score"] - rows["a"]["score"])
    assert rows["worse"]["difference_high"] < 0 and rows["worse"]["p"] < 0.05
    table = capvar("score", "--by", "source", "--format", "table", stdin=records).stdout
    assert "tokens:ptb" in table and max(map(len, table.splitlines())) <= 100


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("run", "at"), [("caption_image_only", 0), ("description_given_caption", 1)]
)
def test_concadias_published_scores(data, run, at):
    folder = data / "concadia" / "runs"
    with gzip.open(next(folder.glob(f"{run}*")), "rt", encoding="utf-8") as file:
        records = [
            {"image": row["img"], "text": row["label_generated"], "references": [row["label_true"]]}
            for row in csv.DictReader(file)
        ]
    published = list(csv.DictReader((folder / "published_scores.csv").read_text().splitlines()))[at]
    (row,) = api.score(records, summary=True, tokenize="space", resamples=100)
    assert row["score"] == pytest.approx(float(published["CIDEr"]), abs=1e-6)


def test_a_shuffled_controls_context_is_not_pooled_with_the_true_one():
    texts = ["a red hen in the grass", "two cows on a hill"]
    records = [
        {"image": n, "text": "x", "references": [texts[n]], "source": source}
        | {"conditioned_on": texts[n - shift]}
        for source, shift in (("true", 0), ("shuffled", 1))
        for n in range(2)
    ]
    rows = api.score(records, by="source")
    scores = {
        row["system"].removeprefix("copy of conditioned_on of "): row["score"] for row in rows[2:]
    }
    assert scores == {"true": pytest.approx(10), "shuffled": 0}


@pytest.mark.parametrize("flag", ["loop", "chatter", "cut-off", "refusal"])
def test_flagged_texts_and_references_count_only_when_asked_for(flag, capsys):
    texts = [{"image": n, "text": "a red hen"} for n in range(2)]
    texts.append({"image": 1, "text": "tram tram", "flags": [flag]})
    references = [{"image": n, "text": "a red cow"} for n in range(2)]
    references.append({"image": 0, "text": "a red hen", "flags": [flag]})
    options = {"references": references, "metric": "rouge_l"}
    scores = [record.get("rouge_l") for record in api.score(texts, **options)]
    assert scores == [pytest.approx(2 / 3), pytest.approx(2 / 3), None]
    said = capsys.readouterr().err
    assert "1 left out for their flags" in said and "1 reference left out" in said
    (row,) = api.score(texts, summary=True, **options)
    assert (row["texts"], row["score"]) == (2, pytest.approx(2 / 3))
    kept = api.score(texts, keep_flagged=True, **options)
    assert [record["rouge_l"] for record in kept] == [1, pytest.approx(2 / 3), 0]


def test_the_default_metric_suits_the_length_of_the_texts():
    long = "A woman sells red apples at a wooden stall in the market. " * 5
    pairs = (long, "A market"), ("A market", long), ("A market", "A stall")
    for (text, reference), metric in zip(pairs, ["semantic", "semantic", "cider_d"], strict=True):
        (row,) = api.score([{"text": text, "references": [reference]}], summary=True)
        assert row["metric"] == metric
    german = "Eine Frau verkauft rote Äpfel an einem Stand auf dem Markt. " * 5
    with pytest.raises(api.CapvarError, match=r"near 0 .* choose a --metric"):
        api.score([{"text": german, "lang": "de", "references": [german]}])


def test_a_second_run_and_other_processes_give_the_same_scores(human, empty_cache, capsys):
    records = [
        {"image": a["image"], "text": a["text"], "references": [b["text"]]}
        for a, b in zip(human[0:48:6], human[1:48:6], strict=True)
    ]
    first = api.score(records, metric="semantic")
    assert "scored from the cache" not in capsys.readouterr().err
    assert api.score(records, metric="semantic") == first
    assert "8 scored from the cache" in capsys.readouterr().err
    assert api.score(records, metric="semantic", jobs=2, no_cache=True) == first
    assert "from the cache" not in capsys.readouterr().err
    shards = [api.score(records, metric="semantic", shard=f"{n}/2") for n in range(2)]
    assert all(shards) and keyed(shards[0] + shards[1], "image") == keyed(first, "image")
    changed = api.score([records[0] | {"references": ["A comet"]}], metric="semantic")
    assert changed[0]["semantic"] < first[0]["semantic"]
    with pytest.raises(api.CapvarError, match="CIDEr-D depends on all the texts"):
        api.score(records, shard="0/2")
