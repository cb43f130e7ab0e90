"""What raters see of a text, and what writers may send. All texts here are model-written."""

import json

import pytest
from helpers import listening
from hypothesis import given
from hypothesis import strategies as st
from taking_part import JAPANESE, pairs, with_photos

import capvar_cli
from capvar_cli.errors import CapvarError
from capvar_cli.studies.create import StudySettings, create_study
from capvar_cli.studies.folder import load_study
from capvar_cli.studies.scripts import is_in_language
from capvar_cli.studies.texts import SHIPPED_TEXTS, load_texts, matching_language
from capvar_cli.text.typography import untokenised
from capvar_cli.training.describer.corpus import read_corpus
from capvar_cli.training.describer.settings import Task


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return with_photos(tmp_path_factory.mktemp("photos"))


def shown(records, photos, out):
    create_study(records, out, StudySettings("purpose", images=photos, trials=4))
    return {item["stratum"]: item["shown"]["text"] for item in load_study(out).items[::-1]}


def test_concadias_generated_texts_are_conditions_and_are_not_learned(photos, tmp_path):
    rows = [
        {"filename": f"secret{n}.png", "description": {"raw": "A hen"}, "caption": {"raw": "Berta"}}
        | {"generated_descr": "A hen , running", "generated_capt": "`` Berta '' is n't home"}
        for n in range(8)
    ]
    (tmp_path / "wiki_split.json").write_text(json.dumps({"images": rows}))
    records = list(capvar_cli.import_(tmp_path / "wiki_split.json"))
    assert shown(records, photos, tmp_path / "study") == {
        "original-description": "A hen",
        "original-caption": "Berta",
        "generated-description": "A hen, running",
        "generated-caption": '"Berta" isn\'t home',
        "attention-check": "A hen",
    }
    corpus = read_corpus(records, Task(context="caption", uses_image=False), None, 0)
    assert {(s.context, s.texts) for s in corpus.train + corpus.val} == {("Berta", ("A hen",))}


def test_one_text_in_two_conditions_is_never_silent(photos, tmp_path):
    twice = [r if r["source"] == "human" else {**r, "text": f"A {r['image']}"} for r in pairs(8)]
    with pytest.raises(CapvarError, match="8 of 8 texts are in both generated-caption and gen"):
        shown(twice, photos, tmp_path / "study")
    copied, reporter = pairs(8), listening()
    copied[1]["text"] = copied[2]["text"]
    shown(copied, photos, tmp_path / "study")
    assert "generated-description and original-caption" in str(reporter.held)


def test_a_models_habits_are_evened_out(photos, tmp_path):
    forms = {"human": "Rex\u2019s {} (left)", "a-model": "a dog 's {} ( right ) ."}
    records = [{**r, "text": forms[r["source"]].format(r["kind"])} for r in pairs(8)]
    texts = shown(records, photos, tmp_path / "study")
    assert texts["original-caption"] == "Rex's caption (left)."
    assert texts["generated-caption"] == "A dog's caption (right)."


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        ("No . 19 -LRB- left -RRB- ; 5 % of $ 20 ?!", "No. 19 (left); 5% of $20?!"),
        ("The players ' bus ca n't stop ...", "The players' bus can't stop..."),
        ('a man \' s sign says " stop " .', 'a man\'s sign says "stop".'),
        ("The ` Rose ' , at sea", "The 'Rose', at sea"),
        ("猫 が 寝 て いる 。", "猫が寝ている。"),
        *[
            (text, text)
            for text in ['A .22 rifle, 5" x 7", in the \'90s', "The 'm' of 'sea' - A & B"]
        ],
    ],
)
def test_tokens_become_the_text_that_a_person_would_type(tokens, text):
    assert untokenised(tokens) == text


@given(st.text("ab s.,()%猫\n", max_size=20))
def test_only_spaces_change_in_a_text_without_quotes(text):
    assert untokenised(text).replace(" ", "") == "".join(text.split())


@pytest.mark.parametrize(
    ("language", "instructions", "right", "wrong"),
    [
        ("ja", None, "iPhoneとMacBookが机の上にある。", "tori ga niwa de esa wo tabete iru"),
        ("ja", None, "ﾆﾜﾄﾘｶﾞﾆﾜﾆｲﾙ", "一只棕色的母鸡在木栅栏旁边啄食"),
        ("ja", None, JAPANESE, "\uff41 \uff48\uff45\uff4e"),
        ("en", None, "A sign says 出口 over a door", JAPANESE),
        ("de", "Beschreiben Sie das Bild.", "Ein Huhn im Gras", "A hen is standing in the grass"),
        ("ru", "Опишите картинку.", "Курица на траве", "kuritsa na trave"),
    ],
)
def test_a_caption_has_to_be_in_the_studys_language(language, instructions, right, wrong):
    texts = {"lang": language, "instructions": instructions}
    texts = texts if instructions else load_texts("captioning", language, None)
    assert is_in_language(right, texts) and not is_in_language(wrong, texts)


@pytest.mark.realdata
def test_real_captions_are_hardly_ever_refused(xm3600):
    for language in ("en", "de", "fr", "ja", "zh", "ko"):
        captions = [record["text"] for record in xm3600(language, every=10)]
        texts = {"lang": language, "instructions": " ".join(captions[:20])}
        assert sum(not is_in_language(text, texts) for text in captions) < 0.005 * len(captions)


def test_a_links_language_is_understood_however_it_is_written():
    offered = ["en", "ja", "pt", "pt-PT", "zh-Hant"]
    asked = [
        "ja-JP",
        "JA_jp",
        "jpn",
        "en-GB",
        "pt-BR",
        "pt-PT",
        "zh-TW",
        "pt-AO",
        "de",
        "",
        "?" * 99,
    ]
    found = [matching_language(tag, offered) for tag in asked]
    assert found == ["ja", "ja", "ja", "en", "pt", "pt-PT", "zh-Hant", None, None, None, None]


def test_a_translation_made_for_the_release_is_still_taken(photos, tmp_path):
    texts, reporter = json.loads(SHIPPED_TEXTS.read_text())["en"], listening()
    del texts["common"]["finished"], texts["captioning"]["wrong_language"]
    (tmp_path / "de.json").write_text(json.dumps({"de": texts}))
    settings = StudySettings("captioning", ["de"], photos, tmp_path / "de.json", trials=1)
    create_study(pairs(1), tmp_path / "study", settings)
    assert "finished, wrong_language: those are English" in str(reporter.held)
