"""What raters see of a text, and what writers may send. All texts here are model-written."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from taking_part import (
    JAPANESE,
    SHIPPED_TEXTS,
    client_of,
    created,
    enrolled,
    pairs,
    served,
    with_photos,
)

import capvar_cli
from capvar_cli import CapvarError
from capvar_cli.studies.designs import is_in_language
from capvar_cli.text.treebank import untokenised
from capvar_cli.training.describer.corpus import Task, read_corpus


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return with_photos(tmp_path_factory.mktemp("photos"))


def shown(records, photos, out):
    items = created("purpose", records, out, images=photos, trials=4)["items"]
    return {item["stratum"]: item["shown"]["text"] for item in items[::-1]}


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
    corpus = read_corpus(records, Task(None, "caption", None, False, "none"), None, 0)
    assert {(s.context, s.texts) for s in corpus.train + corpus.val} == {("Berta", ("A hen",))}


def test_one_text_in_two_conditions_is_never_silent(photos, tmp_path, capsys):
    twice = [r if r["source"] == "human" else {**r, "text": f"A {r['image']}"} for r in pairs(8)]
    with pytest.raises(CapvarError, match="8 of 8 texts are in both generated-caption and gen"):
        shown(twice, photos, tmp_path / "study")
    copied = pairs(8)
    copied[1]["text"] = copied[2]["text"]
    shown(copied, photos, tmp_path / "study")
    assert "generated-description and original-caption" in capsys.readouterr().err


def test_a_foreign_title_is_left_out_of_an_english_study(photos, tmp_path, capsys):
    records = pairs(8)
    records[2]["text"] = "La vasque de l'abbaye et les jardins du cloître"
    plan = created("purpose", records, tmp_path / "study", images=photos, trials=4)
    assert "vasque" not in str(plan) and "1 left out as not English" in capsys.readouterr().err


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


def texts_file(folder, **instructions):
    """The shipped texts, and copies of the English ones with other instructions."""
    texts = json.loads(SHIPPED_TEXTS.read_text())
    for tag, own in instructions.items():
        texts[tag] = texts["en"] | {"captioning": texts["en"]["captioning"] | {"instructions": own}}
    for parts in texts.values():
        parts["captioning"] = parts["captioning"] | {"shortest": 2}
    (folder / "texts.json").write_text(json.dumps(texts))
    return folder / "texts.json"


def test_a_caption_has_to_be_in_the_studys_language(photos, tmp_path):
    texts = texts_file(tmp_path, de="Beschreiben Sie das Bild.", ru="Опишите картинку.")
    created("captioning", photos, tmp_path / "study", lang="en,ja,de,ru", texts=texts, trials=2)
    cases = [
        ("ja", "iPhoneとMacBookが机の上にある。", "tori ga niwa de esa wo tabete iru"),
        ("ja", "ﾆﾜﾄﾘｶﾞﾆﾜﾆｲﾙ", "一只棕色的母鸡在木栅栏旁边啄食"),
        ("ja", JAPANESE, "\uff41 \uff48\uff45\uff4e"),
        ("en", "A sign says 出口 over a door", JAPANESE),
        ("de", "Ein Huhn im Gras", "A hen is standing in the grass"),
        ("ru", "Курица на траве", "kuritsa na trave"),
        ("en", "Bus 42 at 10 Main Street", "1 2 3 4 5 6 7 8 9"),
        ("en", "A hen.", "a 1 2 3 4 5 6 7 8"),
        ("ja", JAPANESE, "。、🐔" * 9),
    ]
    with served(tmp_path / "study") as url, client_of(url) as client:
        for number, (language, right, wrong) in enumerate(cases):
            run = enrolled(client, number, language).url
            for text, status in ((wrong, 422), (right, 200)):
                assert client.post(run, data={"position": 0, "text": text}).status_code == status
    answers = capvar_cli.study("export", tmp_path / "study")
    assert [answer["text"] for answer in answers] == [right for _, right, _ in cases]


@pytest.mark.realdata
def test_real_captions_are_hardly_ever_refused(xm3600):
    for language in ("en", "de", "fr", "ja", "zh", "ko"):
        captions = [record["text"] for record in xm3600(language, every=10)]
        texts = {"lang": language, "instructions": " ".join(captions[:20])}
        assert sum(not is_in_language(text, texts) for text in captions) < 0.005 * len(captions)


def test_a_links_language_is_understood_however_it_is_written(tmp_path):
    offered = ["de", "ja", "pt", "pt-PT", "zh-Hant"]
    records = [{"lang": tag, "text": "?", "text_en": "A hen"} for tag in offered]
    created("translation", records, tmp_path / "study", trials=1)
    meant = {"ja-JP": "ja", "JA_jp": "ja", "jpn": "ja", "de-AT": "de", "pt-BR": "pt"}
    meant |= {"pt-PT": "pt-PT", "zh-TW": "zh-Hant", "pt-AO": None, "fr": None, "?" * 99: None}
    with served(tmp_path / "study") as url, client_of(url) as client:
        for asked, tag in {**meant, "": None}.items():
            page = client.get("/", params={"lang": asked}).text
            assert re.findall('name="lang" value="(.*)"', page) == ([tag] if tag else [])


def test_a_translation_made_for_the_release_is_still_taken(photos, tmp_path, capsys):
    texts = json.loads(SHIPPED_TEXTS.read_text())["en"]
    del texts["common"]["finished"], texts["captioning"]["wrong_language"]
    (tmp_path / "de.json").write_text(json.dumps({"de": texts}))
    options = {"lang": "de", "texts": tmp_path / "de.json", "trials": 1, "images": photos}
    created("captioning", pairs(1), tmp_path / "study", **options)
    assert "finished, wrong_language: those are English" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("texts", "named"),
    [
        ({"en": {"consent": "Ours"}}, "`en.consent`"),
        ({"en": {"general": {"consent": "Ours"}}}, "`en.general`"),
        ({"en": {"common": {"consent_text": "Ours"}}}, "`en.common.consent_text`"),
        ({"consent": "Ours"}, "consent"),
        ({"en": {"purpose": {"consent": "Ours"}}}, "none for `en`"),
        ({"en-GB": {"common": {"consent": "Ours"}}}, "none for `en`"),
        ({"en": {"common": {"consent": "Ours"}}}, "none for `ja`"),
    ],
)
def test_a_consent_text_that_would_not_be_shown_is_refused(photos, tmp_path, texts, named):
    (file := tmp_path / "texts.json").write_text(json.dumps(texts))
    with pytest.raises(CapvarError, match=named):
        created("captioning", photos, tmp_path / "study", lang="en,ja", texts=file)
    assert not (tmp_path / "study").exists()


def test_a_german_purpose_study_asks_about_german_and_shows_the_own_consent(photos, tmp_path):
    (file := tmp_path / "texts.json").write_text('{"en": {"common": {"consent": "Our board"}}}')
    options = {"images": photos, "lang": "de", "trials": 4, "texts": file}
    with pytest.raises(CapvarError, match="not in `de`"):
        created("purpose", [{**r, "lang": "en"} for r in pairs(6)], tmp_path / "study", **options)
    created("purpose", [{**r, "lang": "de"} for r in pairs(6)], tmp_path / "study", **options)
    with served(tmp_path / "study") as url, client_of(url) as client:
        assert "Our board" in client.get("/").text
        page = enrolled(client, "p", "de")
        for position in range(6):
            page = client.post(page.url, data={"position": position, "unrelated": "on"})
    assert "Is German your native language?" in page.text


@pytest.mark.parametrize("flag", ["loop", "chatter", "cut-off", "refusal"])
def test_flagged_texts_are_not_shown_to_raters_unless_asked_for(photos, tmp_path, flag):
    translations = [{"lang": "de", "text": f"Huhn {n}", "text_en": "A hen"} for n in range(3)]
    for design, records in (("translation", translations), ("purpose", pairs(8))):
        records[0]["flags"] = [flag]
        for keep in (False, True):
            out = tmp_path / f"{design}-{keep}"
            trials = 4 if design == "purpose" else 1
            plan = created(design, records, out, images=photos, trials=trials, keep_flagged=keep)
            assert (records[0]["text"] in {item["shown"]["text"] for item in plan["items"]}) == keep
