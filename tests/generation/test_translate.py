import re

import pytest
import tiny_models
import torch
from helpers import EXAMPLES, capvar
from hub import loopback_hub
from server import asked, scripted

import capvar_cli

FLAN = "google/flan-t5-base"
GERMAN = ["Ein Boot liegt am Steg.", "Dahinter steht ein Leuchtturm."]
JAPANESE = ["猫が寝ている。", "窓の外は雪だ。"]


def translate(records, **options):
    return capvar_cli.translate(records, no_cache=True, **options)


def exact(folder, text, language, **options):
    records = [{"lang": language, "text": text}]
    return translate(records, model=folder, precision="float32", beams=1, **options)[0]


def output_limit(source_tokens):
    return 2 * source_tokens + 12


def generated(model, tokenizer, text, extra_tokens=0, **options):
    """What transformers makes of the text, within the same limit."""
    inputs = tokenizer(text, return_tensors="pt")
    limit = output_limit(len(tokenizer.tokenize(text)) - extra_tokens) + bool(options)
    ids = model.generate(**inputs, num_beams=1, max_new_tokens=limit, **options)[0]
    return tokenizer.decode(ids[1 + bool(options) :], skip_special_tokens=True).strip()


@pytest.fixture(scope="module")
def marian(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "marian"
    return folder, *tiny_models.tiny_marian(folder)


def test_marian_matches_transformers_sentence_by_sentence(marian):
    folder, model, tokenizer = marian
    for language, sentences, gap in (("de", GERMAN, " "), ("ja", JAPANESE, "")):
        expected = [generated(model, tokenizer, sentence) for sentence in sentences]
        record = exact(folder, gap.join(sentences), language)
        assert record["text_en"] == " ".join(expected) and len(set(expected)) == 2


def test_marian_with_several_targets_gets_its_mark(tmp_path):
    model, tokenizer = tiny_models.tiny_marian(tmp_path, [">>fra<<", ">>spa<<"])
    expected = [generated(model, tokenizer, f">>{code}<<Katze", 1) for code in ("fra", "spa")]
    found = [exact(tmp_path, "Katze", "de", to=tag)[f"text_{tag}"] for tag in ("fr", "es")]
    unmarked = [" ".join(re.sub(">>...<<", "", text).split()) for text in expected]
    assert found == unmarked and found[0] != found[1]


def test_a_group_models_own_mark_is_left_out(tmp_path):
    model, tokenizer = tiny_models.tiny_marian(tmp_path, [">>eng<<"])
    for bias in range(0, 40, 2):  # until it writes the mark among its words
        model.final_logits_bias[0, tokenizer.convert_tokens_to_ids(">>eng<<")] = bias
        if ">>eng<<" in (written := generated(model, tokenizer, f">>eng<<{GERMAN[0]}", 1)):
            break
    model.save_pretrained(tmp_path)
    words = written.replace(">>eng<<", "").split()
    assert ">>eng<<" in written and words
    assert exact(tmp_path, GERMAN[0], "de")["text_en"].split() == words


@pytest.mark.parametrize("is_tied", [True, False])
def test_a_stored_output_layer_counts_only_where_the_config_unties_it(tmp_path, is_tied):
    """As in tc-big's files, whose own layer was never trained."""
    model, tokenizer = tiny_models.tiny_marian(tmp_path)
    with_embeddings = generated(model, tokenizer, GERMAN[0])
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    with_own_layer = generated(model, tokenizer, GERMAN[0])
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    model.config.tie_word_embeddings = is_tied
    model.config.save_pretrained(tmp_path)
    expected = with_embeddings if is_tied else with_own_layer
    assert exact(tmp_path, GERMAN[0], "de")["text_en"].split() == expected.split()
    assert with_embeddings != with_own_layer


def test_capitals_are_translated_as_their_ordinary_form(tmp_path):
    texts = {
        "fr": "Un chat dort à Paris. Il rêve des USA.",
        "de": "Ein müder Hund liegt am Steg.",
        "tr": "İki kırmızı kedi uyuyor.",
        "ru": "Кошка спит.",
    }
    words = re.findall(r"\w+", " ".join(texts.values()))
    tiny_models.tiny_marian(tmp_path, words=[*words, *" ".join(texts.values()).split()])
    for language, text in texts.items():
        capitals = (text.replace("i", "İ") if language == "tr" else text).upper()
        loud, usual = (exact(tmp_path, one, language) for one in (capitals, text))
        assert (loud["text"], loud["text_en"]) == (capitals, usual["text_en"])


def test_nllb_refuses_a_text_whose_character_it_would_drop(tmp_path):
    tiny_models.tiny_nllb(tmp_path)
    known = "猫寝窓外雪駅前赤止"
    assert "text_en" in exact(tmp_path, known, "zh")
    assert "lacks the characters 鸡." in exact(tmp_path, f"{known}鸡", "zh")["error"]


def test_a_list_is_translated_as_its_sentences():
    with scripted(lambda _: "A dog. A ball.") as server:
        records = [{"lang": "de", "text": "- **Ein Hund**\n- Ein Ball"}]
        translate(records, endpoint=server.url, model="scripted")
    assert asked(server.requests[0]) == "Ein Hund. Ein Ball."


@pytest.mark.parametrize(
    ("build", "codes", "target"),
    [
        (tiny_models.tiny_m2m100, {"de": "de", "hi": "hi"}, "__en__"),
        (tiny_models.tiny_nllb, {"de": "deu_Latn", "hi": "hin_Deva"}, "eng_Latn"),
    ],
    ids=["m2m100", "nllb"],
)
def test_each_row_gets_its_own_language_tokens(tmp_path, build, codes, target):
    model, tokenizer = build(tmp_path)
    texts = [
        ("de", GERMAN[0]),
        ("hi", "एक लाल कार"),
        ("qq", "Katze"),
        ("hi", GERMAN[0]),
        ("tlh", "Katze"),
    ]
    records = [{"lang": lang, "text": text} for lang, text in texts]
    results = translate(records, model=str(tmp_path), precision="float32", beams=1)
    assert (
        "not a language" in results[2]["error"] and "does not know Klingon" in results[4]["error"]
    )
    for record in (results[at] for at in (0, 1, 3)):
        tokenizer.src_lang = codes[record["lang"]]
        start = tokenizer.convert_tokens_to_ids(target)
        expected = generated(model, tokenizer, record["text"], forced_bos_token_id=start)
        assert record.get("text_en") == " ".join(expected.split()), record
    assert results[0]["text_en"] != results[3]["text_en"]


@pytest.mark.slow
def test_a_model_that_runs_on_is_capped_and_flagged(marian):
    folder, _, tokenizer = marian
    records = [
        {"lang": "de", "text": text} for text in ("Katze", "!!! foto foto ###", GERMAN[0] * 3)
    ]
    for record in capvar("translate", "--model", folder, stdin=records).records[:2]:
        assert len(record["text_en"].split()) <= output_limit(
            len(tokenizer.tokenize(record["text"]))
        )
        assert "cut-off" in record["flags"]


def test_without_m2m100_every_spelling_of_japanese_gets_opus_mt_ja_en(marian, tmp_path):
    records = [
        {"lang": tag, "text": "駅の前に赤いバスが止まっている。"} for tag in ("ja", "jpn", "ja-JP")
    ]
    with loopback_hub({"Helsinki-NLP/opus-mt-ja-en": marian[0]}, tmp_path) as hub:
        records = capvar("translate", stdin=records, env=hub.env).records
    assert len(records) == 3
    for record in records:
        assert "model:Helsinki-NLP/opus-mt-ja-en@" in record["made_by"]["translate"]


def test_a_model_for_another_pair_is_refused(tmp_path):
    tiny_models.tiny_marian(tmp_path / "opus-mt-de-en")
    (record,) = translate(
        [{"lang": "ja", "text": JAPANESE[0]}], model=str(tmp_path / "opus-mt-de-en")
    )
    assert "translates from `de`, not Japanese" in record["error"]


def test_flan_t5_runs_only_when_it_is_named(marian, tmp_path):
    records = [{"lang": "fr", "text": "Le pain sort du four"}]
    with loopback_hub({FLAN: marian[0]}, tmp_path) as hub:
        stderr = capvar("translate", stdin=records, env=hub.env, status=1).stderr
    assert all(way in stderr for way in ("--model", "--endpoint", "coverage --untranslated"))
    assert not hub.downloads and "flan" not in stderr


def test_max_tokens_bounds_a_local_translation_over_all_its_sentences(marian):
    folder, model, tokenizer = marian
    records = [{"lang": "de", "text": " ".join(GERMAN)}]
    (short,) = translate(records, model=str(folder), precision="float32", beams=1, max_tokens=3)
    ids = model.generate(**tokenizer(GERMAN[0], return_tensors="pt"), max_new_tokens=3)[0]
    assert short["text_en"] == tokenizer.decode(ids, skip_special_tokens=True).strip()
    assert "cut-off" in short["flags"] and "|tokens:3|" in short["made_by"]["translate"]


def test_a_script_that_the_model_cannot_read_is_an_error():
    texts = {
        "Chinese": "一只猫在睡觉",
        "Japanese": JAPANESE[0],
        "Korean": "고양이",
        "Russian": "Жёлтый щенок бежит",
    }
    results = translate([{"lang": name, "text": text} for name, text in texts.items()], model=FLAN)
    for name, record in zip(texts, results, strict=True):
        assert f"{FLAN} cannot read this {name}" in record["error"]


def test_what_passes_through_and_what_is_detected():
    done = [
        {"text": "A dog"},
        {"lang": "en-GB", "text": "A lorry"},
        {"lang": "de", "text": "Hund", "text_en": "Dog"},
    ]
    unmarked = [
        {"text": "Un chien court dans le jardin"},
        {"text": JAPANESE[0]},
        {"text": "A dog on a sofa"},
    ]
    with scripted(lambda _: "A dog runs in the garden") as server:
        at = {"endpoint": server.url, "model": "scripted"}
        assert translate(done, **at) == done and not server.requests
        records = translate(unmarked, from_="auto", **at)
        assert [(r["lang"], "text_en" in r) for r in records] == [
            ("fr", True),
            ("ja", True),
            ("en", False),
        ]
        (record,) = translate(done[:1], to="French", **at)
        assert record["text"] == "A dog" and "text_fr" in record


def test_a_perfect_round_trip_gives_a_gain_of_zero():
    english = [record for record in capvar("import", EXAMPLES).records if record["lang"] == "en"]
    there = {
        r["text"]: f"Ein Hund läuft mit {n} Bällen über die Wiese" for n, r in enumerate(english)
    }
    both_ways = there | {german: text for text, german in there.items()}
    with scripted(lambda request: both_ways[asked(request)]) as server:
        records = capvar("translate", *server.options, "--via", "de", stdin=english).records
        assert len(server.requests) == 2 * len({record["text"] for record in english})
    assert [copy["derived_from"] for copy in records[1::2]] == [
        original["id"] for original in records[::2]
    ]
    rows = capvar_cli.compare(capvar_cli.coverage(capvar_cli.union(capvar_cli.parse_sg(records))))
    gains = [(row["gain"], row["gain_images"]) for row in rows if row["set"] == "en+en-x-via-de"]
    assert gains == [(0, 30)] * 12
