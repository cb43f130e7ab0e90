import errno
import json

import psutil
import pytest
import tiny_models
import transformers
from helpers import capvar, free_port, parsed
from hub import loopback_hub
from PIL import Image
from tiny_chat_models import tiny_chat_model

import capvar_cli as api
from capvar_cli.generation import local_translator as routing
from capvar_cli.generation.caption import SHIPPED_PROMPTS

GERMAN = {"lang": "de", "text": "Ein Boot liegt am Steg."}
OPUS_GERMAN, M2M100 = "Helsinki-NLP/opus-mt-de-en", "facebook/m2m100_1.2B"


@pytest.fixture(scope="module")
def translators(tmp_path_factory):
    folder = tmp_path_factory.mktemp("translators")
    tiny_models.tiny_marian(folder / "marian")
    tiny_models.tiny_m2m100(folder / "m2m")
    return {OPUS_GERMAN: folder / "marian", M2M100: folder / "m2m"}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (None, "no such model"),
        ("gated", "it is gated"),
        (403, "refuses it (403)"),
        ("offline", "HF_HUB_OFFLINE forbids"),
    ],
)
def test_a_model_that_cannot_be_fetched_says_why(tmp_path, entry, cause):
    with loopback_hub({"lab/model": entry}, tmp_path) as hub:
        env = {**hub.env, "HF_HUB_OFFLINE": str(int(entry == "offline"))}
        result = capvar("translate", "--model", "lab/model", stdin=[GERMAN], env=env, status=1)
    assert cause in result.stderr and "Check the network" not in result.stderr


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("silent", "timed out"),
        (501, "answers 501"),
        (None, "Check the network"),
    ],
)
def test_a_passing_fault_never_leads_to_the_next_translator(translators, tmp_path, entry, cause):
    with loopback_hub({**translators, OPUS_GERMAN: entry}, tmp_path) as hub:
        env = {**hub.env, "HF_HUB_ETAG_TIMEOUT": "1", "HF_HUB_DOWNLOAD_TIMEOUT": "1"}
        env |= {} if entry else {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
        result = capvar("translate", stdin=[GERMAN], env=env, status=1)
    assert cause in result.stderr and OPUS_GERMAN in result.stderr and not hub.downloads


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "the disk is full"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "too little memory"),
        (MemoryError(), "too little memory"),
    ],
)
def test_a_full_machine_is_named_through_the_librarys_own_error(ground_with, fault, cause):
    def load(*_, **__):
        raise OSError("Can't load the model. Check your connection.") from fault

    with pytest.raises(api.CapvarError, match=cause):
        ground_with(load)


def test_a_missing_package_is_named(ground_with):
    if transformers.utils.is_timm_available():
        pytest.skip("timm is installed")
    with pytest.raises(api.CapvarError, match="pip install timm"):
        ground_with(lambda *_, **__: transformers.utils.requires_backends("Gemma 3n", ["timm"]))


@pytest.fixture
def ground_with(tmp_path, monkeypatch):
    """Runs `ground` with a stand-in for transformers' loader."""

    def ground(load):
        Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
        monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", load)
        api.ground([parsed("a", "en", ["hen"])], images=tmp_path, model=str(tmp_path))

    return ground


def test_a_captioner_too_large_for_the_machine_is_refused_from_its_config(tmp_path):
    tiny_chat_model(tmp_path, "qwen3-vl")
    config = transformers.AutoConfig.from_pretrained(tmp_path)
    config.text_config.vocab_size = psutil.virtual_memory().total + psutil.swap_memory().total
    config.save_pretrained(tmp_path)
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    with pytest.raises(api.CapvarError, match=r"needs about [\d.]+ GB of memory"):
        api.caption([{"image": "a"}], images=tmp_path, model=str(tmp_path), device="cpu")


def test_the_plan_comes_before_the_work_and_nothing_is_fetched_twice(translators, tmp_path):
    late = [{"lang": "hi", "text": "एक लाल कार"}, {"lang": "nl", "text": "Katze"}]
    capvar("import", "-o", tmp_path / "in.jsonl", stdin=[GERMAN] * 1100 + late)
    with loopback_hub(translators, tmp_path) as hub:
        result = capvar("translate", tmp_path / "in.jsonl", env=hub.env)
        fetched = dict(hub.downloads)
        again = capvar("translate", tmp_path / "in.jsonl", "--precision", "float32", env=hub.env)
    plan = result.stderr.partition("converting")[0]
    assert f"German to English: {OPUS_GERMAN} (1 MB to download)" in plan
    assert f"Hindi to English, Dutch to English: {M2M100} (1 MB" in plan
    assert "opus-mt-nl-en cannot be had" in plan and "to download in all" in plan
    assert f"For one model for all, add --model {M2M100}" in plan
    assert f"model:{M2M100}@" in result.records[-1]["made_by"]["translate"]
    assert hub.downloads == fetched and max(fetched.values()) == 1
    assert "download" not in again.stderr


def test_every_shipped_language_has_a_listed_route_in_both_directions():
    languages = set(json.loads(SHIPPED_PROMPTS.read_bytes())) - {"en"}
    codes = set(map(routing.short_code, languages))
    assert set(routing.OPUS_MODELS) == {p for code in codes for p in ((code, "en"), ("en", code))}
    candidates = routing.Router(None, "int8", None, "cpu").candidates
    first = {code: candidates(code, "en")[0] for code in languages}
    assert {code for code in languages if "nllb" in first[code]} == {"te", "mi", "quz"}
    assert first["fil"].endswith("opus-mt-tl-en")
    assert {code for code in languages if first[code] == M2M100} == set(
        "bn fa hi ja ko sw th vi".split()
    )
    assert candidates("en", "ja") == [M2M100, "facebook/m2m100_418M"]


def test_nllb_is_never_recommended_for_chinese(translators, tmp_path):
    tiny_models.tiny_nllb(tmp_path / "nllb")
    models = {**translators, "facebook/nllb-200-distilled-1.3B": tmp_path / "nllb"}
    records = [{"lang": "te", "text": "Katze"}, {"lang": "zh", "text": "猫"}]
    with loopback_hub(models, tmp_path) as hub:
        stderr = capvar("translate", stdin=records, env=hub.env).stderr
    assert "non-commercial" in stderr and "For one model for all, add --endpoint" in stderr


def test_a_language_without_any_translator_names_the_ways_out(tmp_path):
    with loopback_hub({}, tmp_path) as hub:
        result = capvar(
            "translate", stdin=[{"lang": "zh", "text": "一只猫"}], env=hub.env, status=1
        )
    assert all(way in result.stderr for way in ("--model", "--endpoint", "coverage --untranslated"))
