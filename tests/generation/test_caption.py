import base64
import io
import json
import os
import re
import socket
import struct
import subprocess
import sys
import time
import urllib.request
import zlib
from contextlib import suppress

import numpy as np
import pillow_heif
import pytest
import torch
import transformers
from helpers import EXAMPLES, ROOT, capvar, keyed, shell
from PIL import Image, ImageDraw
from server import answer, asked, failure, scripted
from tiny_chat_models import FAMILIES, WORDS, tiny_chat_model
from tiny_models import tiny_captioner

import capvar_cli
from capvar_cli import UsageError, defaults
from capvar_cli.generation import local_captioner as captioner
from capvar_cli.generation.caption import load_wordings

PROMPTS = json.loads((ROOT / "capvar_cli/data/prompts.json").read_bytes())
KITE = "A child flies a kite on the beach."


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    for name, colour in (("a", "red"), ("b", "blue"), ("c", "green")):
        image = Image.new("RGB", (240, 240), "white")
        ImageDraw.Draw(image).ellipse((30, 30, 210, 210), colour)
        image.save(folder / f"{name}.jpg")
    return folder


def caption_locally(paths, **options):
    return capvar_cli.caption(paths, no_cache=True, **options)


def caption_at(server, paths, **options):
    return caption_locally(paths, endpoint=server.url, model="scripted", **options)


def sent_image(request):
    url = request["messages"][-1]["content"][0]["image_url"]["url"]
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def test_every_language_model_and_sample_gets_a_record(photos):
    with scripted(lambda request: f"A dog, {request['model']} {request['seed']}.") as server:
        options = [*server.options, "--model", "other", "--lang", "en,German", "-n", 3]
        assert capvar("caption", photos, *options, "--dry-run").records[0]["requests"] == 36
        records = capvar("caption", photos, *options).records
        assert capvar("caption", photos, *options).records == records and len(server.requests) == 36
    assert (
        len(keyed(records, "image", "source", "lang", "sample"))
        == len(keyed(records, "text"))
        == 36
    )
    assert len(keyed(records, "id")) == 36 and records[0]["path"] == str(photos / "a.jpg")
    assert all(request["temperature"] > 0 for request in server.requests)
    prompts = [(r["messages"][0]["content"], asked(r)) for r in server.requests]
    assert prompts.count((PROMPTS["de"]["system"], PROMPTS["de"]["caption"])) == 18


def test_the_shipped_prompts_are_in_their_languages(photos):
    with scripted(lambda request: f"{request['messages'][0]['content']} {asked(request)}") as echo:
        records = caption_at(echo, photos / "a.jpg", lang=list(PROMPTS))
    texts = [{"lang": tag, "text": " ".join(parts.values())} for tag, parts in PROMPTS.items()]
    records += capvar_cli.check(texts, only="wrong-language")
    assert len(records) == 2 * 36 and not [r for r in records if "detected_lang" in r]


def test_own_prompts(photos, tmp_path):
    (tmp_path / "own.json").write_text('{"DE": {"caption": "Was ist das?"}}', "utf-16")
    with scripted(lambda _: "Ein roter Kreis auf weißem Grund.") as server:
        options = [*server.options, "--prompts", tmp_path / "own.json"]
        capvar("caption", photos / "a.jpg", *options, "--lang", "de")
        assert asked(server.requests[0]) == "Was ist das?"
        assert "--prompts" in capvar("caption", photos, *options, "--lang", "is", status=2).stderr


def test_descriptions_use_the_caption_or_the_context(photos):
    records = [
        {"image": "a", "kind": "caption", "text": "Rex in 1999", "graph": {}, "article": "Dogs"},
        {"image": "b", "context": "Kites fly."},
        {"image": "b", "context": "Kites fly."},
        {"image": "absent"},
    ]
    with scripted(lambda _: KITE) as server:
        options = [*server.options, "--purpose", "description", "--images", photos, "--workers", 1]
        first, second, absent = capvar("caption", *options, stdin=records, status=3).records
    assert "Rex in 1999" in asked(server.requests[0]) and "Kites fly." in asked(server.requests[1])
    assert (first["kind"], first["text"], first["conditioned_on"]) == (
        "description",
        KITE,
        "Rex in 1999",
    )
    assert first["article"] == "Dogs" and "graph" not in first and second["image"] == "b"
    assert "--images" in absent["error"]


@pytest.mark.parametrize(
    ("reply", "flag"),
    [
        ("Unfortunately I am unable to describe this photo.", "refusal"),
        (answer(None, refusal="That is not possible."), "refusal"),
        (KITE, "wrong-language"),
    ],
    ids=range(3),
)
@pytest.mark.slow
def test_refusals_and_wrong_languages_stay_out_of_figures(photos, reply, flag):
    def script(request):
        is_korean = "이미지" in asked(request)
        return reply if is_korean else "A red circle on a white wall."

    with scripted(script) as server:
        result = capvar("caption", photos / "a.jpg", *server.options, "--lang", "en,ko", "-n", 2)
        translated = capvar("translate", *server.options, stdin=result.stdout).stdout
    assert [record.get("flags") for record in result.records] == [None, None, [flag], [flag]]
    assert f"2 {flag} in ko" in result.stderr
    for option, sets in (("", {"en+en"}), ("--keep-flagged", {"en+en", "ko+ko", "en+ko"})):
        pipeline = f"capvar parse-sg | capvar union {option} | capvar coverage --measure objects"
        rows = shell(pipeline, translated)
        assert {row["set"] for row in rows.records} == sets
        assert ("every caption of ko" in rows.stderr) == (not option)


def test_both_backends_get_upright_pixels(tmp_path, monkeypatch):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (60, 40)).save(tmp_path / "a.jpg", exif=exif)
    with scripted(lambda _: KITE) as server:
        capvar("caption", tmp_path / "a.jpg", *server.options)
    assert (
        sent_image(server.requests[0]).size == (40, 60)
        and not sent_image(server.requests[0]).getexif()
    )
    tiny_captioner(tmp_path / "git", "git")
    monkeypatch.setattr(
        captioner.LocalCaptioner,
        "caption",
        lambda _, requests, *__: [{"text": f"{requests[0].image.size}"}],
    )
    assert caption_locally([tmp_path / "a.jpg"], model=tmp_path / "git")[0]["text"] == "(40, 60)"


def test_a_truncated_image_is_only_its_own_error(photos):
    content = (photos / "b.jpg").read_bytes()
    (photos / "b.jpg").write_bytes(content[: len(content) // 2])
    with scripted(lambda _: KITE) as server:
        result = capvar("caption", photos, *server.options, status=3)
    assert [record.get("text") for record in result.records] == [KITE, None, KITE]
    assert "b.jpg cannot be read" in result.stderr


@pytest.mark.parametrize(
    ("image", "name", "seen"),
    [
        (Image.new("RGBA", (16, 16), (0, 0, 0, 0)), "a.png", (255, 255, 255)),
        (Image.new("LA", (16, 16), (0, 128)), "a.png", (127, 127, 127)),
        (Image.new("I;16", (16, 16), 32896), "a.png", (128, 128, 128)),
        (Image.new("F", (16, 16), 0.5), "a.tif", (128, 128, 128)),
        (Image.new("CMYK", (16, 16), (0, 255, 255, 0)), "a.jpg", (255, 0, 0)),
        (Image.new("1", (16, 16), 1), "a.bmp", (255, 255, 255)),
        *(
            (Image.new("RGB", (16, 16), "blue"), f"a.{end}", (0, 0, 255))
            for end in ("gif", "webp", "avif", "heic")
        ),
    ],
)
def test_images_arrive_as_a_person_sees_them(tmp_path, image, name, seen):
    pillow_heif.register_heif_opener()
    image.save(tmp_path / name)
    with scripted(lambda _: KITE) as server:
        caption_at(server, tmp_path / name)
    np.testing.assert_allclose(sent_image(server.requests[0]).getpixel((8, 8)), seen, atol=3)


@pytest.mark.parametrize("side", [12_300, 60_000])
def test_an_oversized_image_is_refused_from_its_header(tmp_path, side):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with scripted(lambda _: KITE) as server:
        assert "million pixels" in caption_at(server, tmp_path / "a.png")[0]["error"]


@pytest.mark.parametrize("kind", ["git", "blip"])
def test_plain_captioners_match_transformers_and_refuse_other_languages(photos, tmp_path, kind):
    model, processor = tiny_captioner(tmp_path / kind, kind)
    settings = {"model": tmp_path / kind, "max_tokens": 6}
    pixels = processor.image_processor(Image.open(photos / "a.jpg"), return_tensors="pt")
    expected = processor.decode(
        model.eval().generate(**pixels, max_new_tokens=6)[0], skip_special_tokens=True
    )
    assert caption_locally([photos], **settings)[0]["text"] == expected
    with pytest.raises(UsageError, match="only English, not `de`"):
        caption_locally([photos], lang="de", **settings)


def test_a_model_without_a_template_gets_role_names_and_seeded_samples(photos, tmp_path):
    tiny_captioner(tmp_path / "llava", "llava")
    local = captioner.LocalCaptioner(str(tmp_path / "llava"), ["ja"], "cpu")
    wording = load_wordings(["ja"])["ja"]
    assert local.model.dtype == torch.float32
    assert local.prompt_text(wording.prompt("caption", None)) == (
        f"{wording.system}\nユーザー: <image>\n{wording.caption}\nアシスタント:"
    )
    settings = {
        "model": tmp_path / "llava",
        "samples": 3,
        "max_tokens": 8,
        "temperature": 2,
    }
    together, alone = (caption_locally([path], **settings) for path in (photos, photos / "c.jpg"))
    texts = [record.get("text") for record in alone]
    assert [record.get("text") for record in together[6:]] == texts and len(set(texts)) == 3


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_writes_without_torchvision_and_with_few_image_tokens(tmp_path, family):
    precision = "float32" if family == "paligemma" else "int8"
    settings = str(tiny_chat_model(tmp_path, family)), ["ja"], "cpu", precision
    local = captioner.LocalCaptioner(*settings)
    prompt = load_wordings(["ja"])["ja"].prompt("description", "<image> <|image_pad|> <|image|>")
    large = Image.effect_mandelbrot((1536, 1152), (-2, -1, 1, 1), 50).convert("RGB")
    images = [large, Image.new("RGB", (200, 300), "red"), large]
    requests = [captioner.Request(image, prompt, seed, "ja") for seed, image in enumerate(images)]
    inputs = local.inputs(requests[:1])
    image_tokens = int((inputs["input_ids"] == local.model.config.image_token_id).sum())
    assert 64 <= image_tokens <= {"llava-onevision": 1485, "gemma-4": 280}.get(family, 256)
    together = local.caption(requests, 1, 6)
    assert together == [local.caption([request], 1, 6)[0] for request in requests]
    assert all(reply["text"] and set(reply["text"].split()) <= set(WORDS) for reply in together)
    # transformers' own path encodes every image, and must agree with the shared one.
    plain = local.model.generate(**inputs, max_new_tokens=6)[0, inputs["input_ids"].shape[1] :]
    assert (
        local.caption(requests, 0, 6)[2]["text"]
        == local.tokenizer.decode(plain, skip_special_tokens=True).strip()
    )
    if family == "paligemma":
        assert local.tokenizer.decode(inputs["input_ids"][0]).endswith("<image><bos>caption ja\n")
    local.processor.save_pretrained(tmp_path)  # as train-desc does
    assert captioner.LocalCaptioner(*settings).caption(requests, 1, 6) == together


def test_int8_is_near_float32_and_the_same_to_the_bit_in_any_batch(tmp_path):
    def wider(config):  # enough channels for several turns
        config.text_config.update({"hidden_size": 128, "initializer_range": 0.05})
        config.text_config.update({"num_attention_heads": 8, "intermediate_size": 128})
        config.vision_config.update({"out_hidden_size": 128})
        return config

    def logits(local, requests):
        steps = []
        with local.model.lm_head.register_forward_hook(lambda *call: steps.append(call[2][-1, -1])):
            local.caption(requests, 0, 4)
        return torch.stack(steps)

    folder = str(tiny_chat_model(tmp_path, "qwen3-vl", wider))
    prompts = [wording.prompt("caption", None) for wording in load_wordings(["en", "ja"]).values()]
    image = Image.effect_mandelbrot((300, 200), (-2, -1, 1, 1), 50).convert("RGB")
    short, long = (captioner.Request(image, prompt, 0) for prompt in prompts)
    exact, rounded = (captioner.LocalCaptioner(folder, [], "cpu", p) for p in ("float32", "int8"))
    alone, expected = logits(rounded, [short]), logits(exact, [short])
    assert torch.equal(logits(rounded, [long, long, short]), alone)
    assert 0 < (alone - expected)[:2].norm() < 0.06 * expected[:2].norm()


def test_the_precision_is_signed_and_kept_apart_in_the_cache(photos, tmp_path, monkeypatch):
    def signed(**options):
        (record,) = capvar_cli.caption(photos / "a.jpg", model=model, max_tokens=5, **options)
        assert set(record["text"].split()) <= set(WORDS)
        return record["made_by"]["caption"].partition("precision:")[2].partition("|")[0]

    model = tiny_chat_model(tmp_path / "model", "qwen3-vl")
    assert signed(device="cpu") == "float32"
    monkeypatch.setattr(captioner, "FEWEST_WEIGHTS_FOR_INT8", 1000)
    assert signed(device="cpu") == signed(precision="int8") == "int8"
    with pytest.raises(UsageError, match="int8 runs on a CPU"):
        signed(precision="int8", device="cuda")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    assert signed(precision="bfloat16", device="cpu") == "bfloat16"
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    with pytest.raises(UsageError, match="no fast bfloat16"):
        signed(precision="bfloat16", device="cpu")


def test_a_resumed_file_keeps_to_one_precision(photos, tmp_path, monkeypatch):
    model, out = tiny_chat_model(tmp_path / "model", "qwen3-vl"), tmp_path / "out.jsonl"
    options = {"model": model, "max_tokens": 5, "device": "cpu", "output": out, "resume": True}
    capvar_cli.caption(photos / "a.jpg", **options)
    begun = out.read_text()
    monkeypatch.setattr(captioner, "FEWEST_WEIGHTS_FOR_INT8", 1000)  # now `auto` is int8
    for stored in (begun.replace("|precision:float32", ""), begun):
        out.write_text(stored)
        with pytest.raises(UsageError, match=r"`precision` is .* there and int8 now"):
            capvar_cli.caption(photos, **options)
        capvar_cli.caption(photos, precision="float32", **options)
        assert out.read_text().startswith(stored) and out.read_text().count("\n") == 3


def test_the_sampler_draws_from_transformers_nucleus():
    scores = 3 * torch.randn(200, 50, generator=torch.Generator().manual_seed(0))
    generators = (torch.Generator().manual_seed(seed) for seed in range(200))
    noise = torch.stack([torch.empty(50).exponential_(generator=g) for g in generators])
    expected = transformers.TopPLogitsWarper(0.9)(None, scores / 0.7) - noise.log()
    drawn = captioner.SeededSampler(range(200), 0.7)(None, scores)
    assert torch.equal(drawn.argmax(1), expected.argmax(1))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a terminal, and looks into XDG's folder")
def test_the_bar_times_only_the_photos_and_int8_leaves_no_telemetry(photos, tmp_path):
    model, (ours, theirs) = tiny_chat_model(tmp_path / "model", "qwen3-vl"), os.openpty()
    (home := tmp_path / "home").mkdir()
    env = {**os.environ, "HOME": str(home), "XDG_CACHE_HOME": str(home)}
    env |= {"TQDM_BAR_FORMAT": "<{n}/{total} >", "TQDM_NCOLS": "80", "TQDM_NROWS": "9"}
    env.pop("ORT_DISABLE_TELEMETRY", None)
    command = [sys.executable, "-m", "capvar_cli", "caption", photos, "--model", model, "-n", "3"]
    command += ["--no-cache", "--lang", "en,de,ja", "--precision", "int8", "--max-tokens", "4"]
    subprocess.run(command, env=env, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        counts = re.findall(r"<(\d+)/27 ", terminal.read(4096).decode())
    # It starts again once the model is loaded.
    assert counts[:4] == ["0", "0", "1", "2"] and {"9", "18", "27"} <= set(counts)
    assert not list(home.rglob("*onnxruntime*"))


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("草地上的狗", "zh"),
        ("一只猫", "zh"),
        ("海滩日落", "zh"),
        ("東京駅", None),
        ("目的地", None),
        ("草の上の犬", None),
    ],
)
def test_chinese_is_told_from_japanese_without_kana(photos, text, language):
    with scripted(lambda _: text) as server:
        assert caption_at(server, photos / "a.jpg", lang="ja")[0].get("detected_lang") == language


@pytest.mark.parametrize("purpose", ["caption", "description"])
def test_its_own_failed_records_are_tried_again_and_finished_ones_are_not(photos, purpose):
    images = [{"image": name, "text": f"Disc {name}, 1999"} for name in "ab"]
    options = {"images": photos, "samples": 2, "purpose": purpose, "retries": 0, "workers": 1}
    replies = [failure(503), KITE, KITE, failure(503)]
    other = {"image": "c", "error": "the page was not read", "error_stage": "extract"}
    with scripted(lambda _: replies.pop() if replies else KITE) as server:
        first = caption_at(server, [*images, other], **options)
        assert ["error" in record for record in first] == [True, False, False, True, True]
        second = caption_at(server, first, **options)
        assert len(server.requests) == 6
        assert second == [*caption_at(server, images, **options), other]
        more = caption_at(server, second[:4], **{**options, "samples": 3})
    assert [record["sample"] for record in more] == [0, 1, 2] * 2 and len(server.requests) == 12


def test_an_image_gets_one_draft_or_one_for_each_use(photos):
    models = [{"image": "a", "source": name, "text": f"A disc, says {name}."} for name in "xyz"]
    uses = [{"image": "b", "pair": f"page#{n}", "text": f"Plate {n}"} for n in (1, 2, 1)]
    with scripted(lambda _: KITE) as server:
        drafts = caption_at(server, [*models, *uses], images=photos, purpose="description")
    assert [d["conditioned_on"] for d in drafts] == ["A disc, says x.", "Plate 1", "Plate 2"]
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("draft", "flags"),
    [
        ("A yellow tram crosses the river.", ["copied-context"]),
        ("a yellow tram crosses the river", ["copied-context"]),
        ("The yellow tram crosses the river!", ["copied-context"]),
        ("A yellow tram on an iron bridge, high above a wide brown river.", None),
    ],
)
def test_a_draft_that_copies_its_caption_is_flagged(photos, draft, flags):
    records = [{"image": "a", "text": "A yellow tram crosses the river."}]
    with scripted(lambda _: draft) as server:
        (record,) = caption_at(server, records, images=photos, purpose="description")
    assert record.get("flags") == flags


def test_resuming_with_other_settings_is_refused_and_changes_nothing(photos, tmp_path):
    out = tmp_path / "out.jsonl"
    with scripted(lambda _: KITE) as server:
        command = ["caption", photos, "--endpoint", server.url, "-o", out, "--resume"]
        capvar(*command, "--model", "a")
        written = out.read_bytes()
        assert "`model` is a there and b now" in capvar(*command, "--model", "b", status=2).stderr
        hotter = capvar(*command, "--model", "a", "--temperature", 1, status=2)
        assert "`temperature` is 0.0 there and 1.0 now" in hotter.stderr
        assert out.read_bytes() == written
        assert "3 already in the output" in capvar(*command, "--model", "a", "--model", "b").stderr


@pytest.mark.slow
def test_smolvlm_sees_the_image_and_is_caught_answering_in_english(photos):
    options = ["--model", defaults.ENGLISH_CAPTIONER, "--lang", "en,de", "--max-tokens", 24]
    english, german = capvar("caption", photos / "a.jpg", *options).records
    assert "red" in english["text"].lower() and "wrong-language" in german["flags"]


@pytest.mark.slow
def test_a_default_that_cannot_be_fetched_shows_the_ways_out(photos, tmp_path):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    stderr = capvar("caption", photos, "--lang", "de", env=offline, status=1).stderr
    assert all(
        part in stderr for part in (defaults.MULTILINGUAL_CAPTIONER, "--model", "--endpoint")
    )


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_real_server(photos):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = f"transformers serve --host 127.0.0.1 --port {port} --dtype float32".split()
    with subprocess.Popen(command) as server:
        try:
            for _ in range(120):
                with suppress(OSError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
                    break
                time.sleep(1)
            options = ["--endpoint", f"http://127.0.0.1:{port}/v1", "--max-tokens", 24]
            result = capvar(
                "caption", photos / "a.jpg", *options, "--model", defaults.ENGLISH_CAPTIONER
            )
        finally:
            server.terminate()
    assert "red" in result.records[0]["text"].lower() and "completion tokens" in result.stderr


def test_the_whole_pipeline_through_an_endpoint(photos):
    examples = capvar("import", EXAMPLES).records
    written = {tag: [r["text"] for r in examples if r["lang"] == tag] for tag in ("en", "de")}
    translations = {record["text"]: record.get("text_en") for record in examples}

    def script(request):
        language = "de" if "Bild" in asked(request) else "en"
        return translations.get(asked(request)) or written[language][request["seed"] % 60]

    with scripted(script) as server:
        options = " ".join(server.options)
        result = shell(
            f"capvar caption {photos} --lang en,de -n 3 {options} | capvar translate {options}"
            " | capvar parse-sg | capvar union | capvar coverage | capvar compare"
        )
    row = keyed(result.records, "set", "measure")["de+en", "objects"]
    assert row["gain_images"] == 3 and row["mean"] > 2
    assert list(row["made_by"]) == "caption translate parse-sg union coverage compare".split()
