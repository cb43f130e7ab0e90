import math
import random
from collections import Counter

import numpy as np
import pytest
from helpers import EXAMPLES, capvar, keyed
from scipy import stats

import capvar_cli as api
from capvar_cli.models.tagger import fetch_tagger
from capvar_cli.statistics.inference import Ratios


@pytest.fixture(scope="module")
def examples():
    return capvar("import", EXAMPLES).records


def english(record):
    return record.get("text_en", record["text"])


def test_tags_equal_those_of_spacys_full_pipeline(examples):
    import spacy

    docs = list(spacy.load(fetch_tagger()).pipe(map(english, examples)))
    expected = [Counter(token.pos_ for token in doc if token.pos_ != "PUNCT") for doc in docs]
    assert [record["pos"] for record in capvar("pos", EXAMPLES).records] == expected
    german = sum(
        (counts for counts, r in zip(expected, examples, strict=True) if r["lang"] == "de"),
        Counter(),
    )
    row = keyed(capvar("pos", EXAMPLES, "--by", "lang").records, "lang", "tag")["de", "NOUN"]
    assert (
        row["low"] < row["share"] == pytest.approx(german["NOUN"] / german.total())
        and row["share"] < row["high"]
    )


def test_penn_groups_and_the_test_of_two_groups():
    texts = {"caption": "Anna Smith in Paris.", "description": "She holds the biggest red apples."}
    records = [
        {"image": n, "kind": kind, "text": text} for n in range(10) for kind, text in texts.items()
    ]
    rows = keyed(
        capvar("pos", "--by", "kind", "--tagset", "penn", stdin=records).records, "kind", "tag"
    )
    counts = {tag: row["count"] / 10 for (kind, tag), row in rows.items() if kind == "description"}
    assert counts == {
        "proper_noun": 0,
        "noun": 1,
        "adjective": 2,
        "verb": 1,
        "pronoun": 1,
        "superlative": 1,
        "determiner": 1,
    }
    assert [rows["caption", "proper_noun"][name] for name in ("share", "difference", "p")] == [
        0.75,
        0.75,
        7 * 2 / 2**10,  # ten equal signs by chance, in one of seven tags
    ]


def test_another_pipeline_tags_untranslated_text(tmp_path):
    import spacy

    nlp = spacy.blank("de")
    nlp.add_pipe("attribute_ruler").add([[{"IS_TITLE": True}]], {"POS": "NOUN"})
    nlp.to_disk(tmp_path)
    records = [{"lang": lang, "text": "ein Hund", "text_en": "a dog"} for lang in ("de", "fr")]
    german, french = capvar("pos", "--model", tmp_path, stdin=records, status=3).records
    assert german["pos"] == {"NOUN": 1, "X": 1} and "tags `de`" in french["error"]


GERMAN, ENGLISH = (
    "Eine gelbe Straßenbahn fährt über die Brücke.",
    "A yellow tram crosses the bridge.",
)


def test_no_text_is_tagged_as_another_language(tmp_path):
    import spacy

    def is_tagged(records, **options):
        return ["pos" in record and "error" not in record for record in api.pos(records, **options)]

    texts = [{"text": GERMAN, "lang": "de"}, {"text": GERMAN}, {"text": ENGLISH}]
    assert is_tagged(texts) == is_tagged(texts, field="text") == [False, False, True]
    own = [
        {"note": text, "lang": lang} for text in (GERMAN, ENGLISH) for lang in ("de", "en", None)
    ]
    assert is_tagged(own, field="note") == [False] * 3 + [True] * 3
    both = [{"lang": "fr", "text": "Un tramway.", "text_en": ENGLISH, "text_de": GERMAN}]
    assert is_tagged(both, field="text_en") + is_tagged(both, field="text_de") == [True, False]
    nlp = spacy.blank("de")
    nlp.add_pipe("attribute_ruler").add([[{"IS_TITLE": True}]], {"POS": "NOUN"})
    nlp.to_disk(tmp_path)
    texts.append({"text": "Punainen raitiovaunu ylittää sillan illalla."})
    assert is_tagged(texts, model=tmp_path, field="text") == [True, True, False, False]
    assert is_tagged(both, model=tmp_path, field="text_de") == [True]
    assert is_tagged(both, model=tmp_path, field="text_en") == [False]


def test_stats():
    records = [
        {"image": 1, "article": "A", "split": "val", "kind": "caption", "text": "A dog, a cat."},
        {"image": 1, "article": "B", "split": "val", "kind": "caption", "text": "Rex's dog"},
        {"image": 2, "split": "test", "kind": "caption", "text": "Hi"},
    ]
    row = keyed(capvar("stats", stdin=records).records, "split")["val"]
    names = ("texts", "images", "articles", "vocabulary", "mean_words", "mean_word_length")
    assert [row[name] for name in names] == pytest.approx([2, 1, 2, 4, 3, 16 / 6])


def test_scripts_without_spaces_have_words():
    texts = {
        "zh": "两只鸡站在草地上",
        "ja": "駅の前の赤いバス",
        "th": "ไก่สามตัวเดินบนหญ้า",
        "hi": "एक लाल कार",
    }
    records = [{"lang": lang, "text": text} for lang, text in texts.items()]
    words = {
        row["lang"]: row["mean_words"]
        for row in capvar("stats", "--by", "lang", stdin=records).records
    }
    assert words.pop("hi") == 3 and all(5 <= count <= 7 for count in words.values())


def test_the_difference_of_two_ratios_is_the_paired_test_where_all_images_have_both():
    values = np.random.default_rng(0).normal([0, 0.3], 1, (50, 2))
    difference = Ratios(values, np.ones((50, 2)), 2000, 0).difference(0, 1)
    test = stats.ttest_rel(*values.T)
    assert difference.p == pytest.approx(test.pvalue)
    assert (difference.low, difference.high) == pytest.approx(test.confidence_interval(), abs=0.04)


def test_that_test_is_calibrated_with_uneven_and_missing_texts():
    rng, rejected = np.random.default_rng(1), 0
    for _ in range(400):
        words = rng.integers(5, 40, (80, 2)) * (rng.random((80, 2)) < 0.7)
        nouns = rng.binomial(words, rng.uniform(0.1, 0.6, (80, 1)))
        rejected += Ratios(nouns, words, 2, 0).difference(0, 1).p < 0.05
    assert 0.02 <= rejected / 400 <= 0.08


def test_ngrams():
    texts = {"a": ["A black and white dog"] * 6 + ["Old town, new hall"], "b": ["The old town"] * 3}
    records = [{"source": by, "text": text} for by, of_group in texts.items() for text in of_group]
    rows = keyed(
        capvar("ngrams", "--by", "source", "-n", 2, stdin=records).records,
        "group",
        "ranking",
        "ngram",
    )
    frequent = {key[2]: row["count"] for key, row in rows.items() if key[:2] == ("a", "frequent")}
    assert frequent == {"black white": 6, "white dog": 6, "new hall": 1, "old town": 1}
    row = rows["b", "distinctive", "old town"]
    # 3 of 3 against 1 of 14, with a tenth of the pooled 4 of 17 added to both.
    odds = math.log(3.4 / 1.3) - math.log(1.4 / 14.3)
    assert (row["log_odds"], row["z"]) == pytest.approx((odds, odds / math.sqrt(1 / 3.4 + 1 / 1.4)))
    assert row["per_1000_texts"] == 1000 and ("a", "distinctive", "old town") not in rows


def test_similarity_agrees_with_sentence_transformers(examples):
    from sentence_transformers import SentenceTransformer

    rows = keyed(
        capvar("similarity", EXAMPLES, "--by", "lang", "--groups", "EN,de").records, "measure"
    )
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    vectors = model.encode([english(record) for record in examples]).reshape(30, 3, 2, -1).mean(2)
    cosines, row = vectors[:, 0] @ vectors[:, 1].T, rows["cosine"]
    assert row["matched"] == pytest.approx(cosines.trace() / 30, abs=0.01)
    assert row["random_low"] < (cosines.sum() - cosines.trace()) / (30 * 29) < row["random_high"]
    assert row["ks"] > 0.9 and row["p"] < 1e-6 and sum(row["histogram"]["matched"]) == 30


def test_similarity_keeps_each_use_of_an_image_apart():
    uses = [("1", "p", "red dog", "red cat"), ("1", "q", "sun", "sun"), ("2", "r", "x y", "z")]
    records = [
        {"image": image, "pair": pair, "kind": kind, "text": text}
        for image, pair, *texts in uses
        for kind, text in zip(("caption", "description"), texts, strict=True)
    ]
    row = keyed(capvar("similarity", stdin=records).records, "measure")["jaccard"]
    assert (row["pairs"], row["images"], row["matched"], row["random"]) == pytest.approx(
        (3, 2, 4 / 9, 0)
    )


def test_the_probe_finds_a_planted_difference_and_no_leak_through_images(examples):
    rng, texts = random.Random(0), [english(record) for record in examples]
    # An image's texts are copies with one random label: folds that split an image would find it.
    labels = [rng.choice("ab") for _ in texts]
    copies = [{"image": n, "source": labels[n], "text": text} for n, text in enumerate(texts)] * 3
    (row,) = capvar("probe", "--by", "source", stdin=copies).records
    assert row["low"] < row["chance"] == 0.5 and row["p"] > 0.01
    planted = [
        {**copy, "text": copy["text"] + " At night." * (copy["source"] == "a")} for copy in copies
    ]
    (row,) = capvar("probe", "--by", "source", stdin=planted).records
    recalls = [guesses[name] / sum(guesses.values()) for name, guesses in row["confusion"].items()]
    assert row["balanced_accuracy"] == pytest.approx(np.mean(recalls)) and row["low"] > 0.8


@pytest.mark.parametrize("command", ["stats", "ngrams", "similarity", "probe", "pos"])
@pytest.mark.slow
def test_tables_fit_and_order_changes_nothing(command, examples):
    two = [record for record in examples if record["lang"] != "ja"]
    table = capvar(command, "--by", "lang", "--format", "table", stdin=two).stdout
    assert 0 < max(map(len, table.splitlines())) <= 100
    assert capvar(command, "--by", "lang", "--format", "table", stdin=two[::-1]).stdout == table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["stats", "--by", "model"], "no `model` field (the fields are: image"),
        (["probe", "--by", "source"], "the same `source`"),
        (["similarity", "--by", "lang", "--groups", "en,sw"], "de, en, ja"),
        (["similarity", "--by", "text"], "2 to 40"),
    ],
)
def test_groups_that_cannot_work_are_explained(arguments, message):
    assert message in capvar(*arguments, EXAMPLES, status=1).stderr
