"""`score --metric stated`, through the real models. The texts are model-written."""

import pytest
from helpers import keyed

import capvar_cli as api
from capvar_cli import defaults

SENTENCES = [
    "A narrow shop is filled with morning light.",
    "Two red birdcages hang from the ceiling.",
    "A grey cat sleeps under a wooden table.",
    "The shopkeeper is reading a newspaper.",
]
FACTS = {
    "There are two red birdcages.": True,
    "The cat is under the table.": True,
    "A person is reading.": True,
    "There are five birdcages.": False,
    "The birdcages are green.": False,
    "The cat is on top of the table.": False,
    "There is a motorcycle.": False,
}
TEXT = " ".join(SENTENCES)


def test_each_fact_has_its_verdict_and_sentence(empty_cache, capsys):
    records = [{"text": text, "facts": [*FACTS]} for text in (TEXT, "")]
    scored, empty = api.score(records)
    verdicts = scored["verdicts"]
    assert {v["fact"]: v["stated"] for v in verdicts} == FACTS and scored["stated"] == 3 / 7
    assert [v["sentence"] for v in verdicts[:3]] == SENTENCES[1:]
    assert all((v["probability"] > 0.5) == v["stated"] for v in verdicts)
    assert empty["stated"] == 0 and empty["verdicts"][0]["sentence"] is None
    capsys.readouterr()
    file = [{"image": 1, "facts": [*FACTS][:4]}, {"image": 1, "facts": [*FACTS][3:]}]
    texts = [{"image": 1, "text": TEXT, "references": [TEXT]}]
    rows = keyed(api.score(texts, facts=file, metric="rouge_l", summary=True), "metric")
    assert rows["stated"]["score"] == 3 / 7 and "1 scored from the cache" in capsys.readouterr().err


def test_a_fact_is_found_at_the_end_of_a_very_long_sentence():
    text = " and ".join(f"shelf {n} holds jars" for n in range(120)) + " and a parrot sings"
    assert api.score([{"text": text, "facts": "A parrot sings."}])[0]["stated"] == 1


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        (None, "use --facts FILE"),
        ([" "], "`facts` is empty"),
        ([{"fact": "A hen."}], "not a string"),
        (["Auf dem Tisch stehen zwei rote Vogelkäfige."], "not in English"),
        (["hen " * 300], "over the limit"),
    ],
)
def test_bad_facts_are_named(facts, message):
    assert message in api.score([{"text": "A hen", "facts": facts}], metric="stated")[0]["error"]


def test_facts_of_other_images_are_named():
    (record,) = api.score([{"image": 1, "text": "A hen"}], facts=[{"image": 2, "facts": ["A."]}])
    assert "the image 1 has no facts" in record["error"]
    with pytest.raises(api.CapvarError, match="no record has an `image` and `facts`"):
        api.score([record], facts=[{"image": 1, "checklist": ["A hen."]}])


@pytest.mark.slow
def test_the_probabilities_are_those_of_transformers():
    from transformers import pipeline

    from capvar_cli.models.entailment import Entailer

    # Distances of over 128 tokens share their positions.
    long = f"{SENTENCES[2]} {' '.join(SENTENCES[:2] * 14)}"
    pairs = [
        (text, fact) for text in (SENTENCES[0], long) for fact in ("It is day.", "A pet rests.")
    ]
    peer = pipeline("text-classification", defaults.ENTAILMENT_MODEL, top_k=None)
    labels = peer([{"text": text, "text_pair": fact} for text, fact in pairs])
    expected = [keyed(own, "label")["entailment"]["score"] for own in labels]
    assert Entailer("cpu").entails(pairs) == pytest.approx(expected, abs=6e-4)
