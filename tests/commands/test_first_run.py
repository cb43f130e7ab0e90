"""What a newcomer does first."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import venv
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from helpers import EXAMPLES, PUBLIC_DATA, ROOT, keyed, shell
from hub import loopback_hub
from huggingface_hub import snapshot_download
from PIL import Image
from server import asked, scripted
from tiny_chat_models import ENGLISH_WORDS, tiny_chat_model
from tiny_models import tiny_marian

import capvar_cli as api
from capvar_cli import defaults


def install_wheel(folder):
    """Into a new environment, with the declared dependencies alone. Returns its programs."""
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    install = [folder / "venv/bin/pip", "install", "--no-compile", "-c", ROOT / "constraints.txt"]
    subprocess.run([*install, *folder.glob("*.whl")], check=True, capture_output=True)
    return folder / "venv/bin"


def fifty_photos(folder):
    """Flickr8k's where the public data is here, and else drawn ones."""
    folder.mkdir()
    real = sorted(PUBLIC_DATA.glob("flickr8k/images/*.jpg"))[:50]
    for photo in real:
        shutil.copy(photo, folder)
    for number in range(len(real), 50):
        fractal = Image.effect_mandelbrot((224, 168), (-2, -1, number / 25 - 1, 1), 50)
        fractal.save(folder / f"{number}.jpg")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_readmes_first_pipeline_runs_from_a_wheel_with_the_default_models(tmp_path):
    programs = install_wheel(tmp_path)
    fifty_photos(tmp_path / "photos")
    # With several languages' words, random weights would write texts that parse-sg refuses.
    captioner = tiny_chat_model(tmp_path / "qwen", "qwen3-vl", written=ENGLISH_WORDS)
    models = {defaults.MULTILINGUAL_CAPTIONER: captioner}
    wanted = ["config.json", "model.safetensors", "token*.json", "vocab.txt", "special*.json"]
    models[defaults.ENGLISH_ENCODER] = Path(
        snapshot_download(defaults.ENGLISH_ENCODER, allow_patterns=wanted)
    )
    marian, _ = tiny_marian(tmp_path / "marian", words=ENGLISH_WORDS)
    (tmp_path / "marian/model.safetensors").unlink()  # Opus-MT's weights come as .bin
    torch.save(marian.state_dict(), tmp_path / "marian/pytorch_model.bin")
    models |= dict.fromkeys(
        ("Helsinki-NLP/opus-mt-de-en", "facebook/m2m100_1.2B"), tmp_path / "marian"
    )

    pipeline = re.search(r"```sh\n(capvar .*?)\n```", (ROOT / "README.md").read_text(), re.DOTALL)[
        1
    ]
    pipeline = re.sub(r"capvar (union|coverage)", r"\g<0> --keep-flagged", pipeline)
    # Unaware that the captions are English after all, translate has to run its models.
    pipeline = pipeline.replace("capvar translate", "sed s/detected_lang/noted/ | capvar translate")
    with loopback_hub(models, tmp_path) as hub:
        env = {**hub.env, "PATH": f"{programs}:/usr/bin:/bin"}
        result = shell(f"{pipeline} --format table --full", cwd=tmp_path, env=env)
    print(result.stderr, result.stdout)
    assert "3 captions from different languages" in result.stdout
    assert re.search(r"^de\+en\+ja +50 ", result.stdout, re.MULTILINE)
    assert f"model:{defaults.MULTILINGUAL_CAPTIONER}@" in result.stdout
    assert "German to English: Helsinki-NLP/opus-mt-de-en (1 MB to download)" in result.stderr
    assert max(hub.downloads.values()) == 1


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs the repository")
def test_the_main_job_runs_from_a_git_url(tmp_path):
    """It installs the last commit, beside this environment's dependencies."""
    venv.create(tmp_path / "venv")
    (packages,) = tmp_path.glob("venv/lib/python*/site-packages")
    (packages / "shared.pth").write_text(str(Path(torch.__file__).parents[1]))
    install = [tmp_path / "venv/bin/python", "-m", "pip", "install", "--no-deps", "-I"]
    install += ["--no-compile", "--no-build-isolation", f"git+{ROOT.as_uri()}"]
    subprocess.run(install, check=True, capture_output=True, cwd=tmp_path)
    pipeline = "capvar parse-sg | capvar union | capvar coverage | capvar compare"
    env = {**os.environ, "PATH": f"{tmp_path}/venv/bin:/usr/bin:/bin"}
    rows = shell(f"cat {EXAMPLES} | {pipeline}", cwd=tmp_path, env=env).records
    assert keyed(rows, "set", "measure")["mixed", "objects"]["gain_low"] > 0
    assert (packages / "capvar_cli").is_dir()


def test_the_demo_finds_what_was_planted(example_unions, example_rows):
    rows = keyed(api.compare(example_rows), "set", "measure")
    for pair in ("mixed", "de+en", "de+ja", "en+ja"):
        assert rows[pair, "objects"]["gain_low"] > 0
    _, *scenes = (
        line.split("\t") for line in EXAMPLES.with_name("scenes.tsv").read_text().splitlines()
    )
    favoured = {
        language: " ".join(scene[column] for scene in scenes)
        for column, language in enumerate(("en", "de", "ja"), 2)
    }
    concepts = api.overlap(example_unions, concepts=True)
    found = [(row["group"], row["concept"]) for row in concepts if row["measure"] == "objects"]
    assert {language for language, _ in found} == set(favoured)
    assert all(concept in favoured[language] for language, concept in found)


def test_the_recipe_fetches_crossmodal_3600_and_reads_its_zip(tmp_path):
    images, english = {}, {}
    for record in map(json.loads, EXAMPLES.read_bytes().splitlines()):
        image = images.setdefault(
            record["image"], {"image/key": record["image"], "image/locale": "de"}
        )
        image.setdefault(record["lang"], {"caption": []})["caption"].append(record["text"])
        english[record["text"]] = record.get("text_en")
    with zipfile.ZipFile(tmp_path / "captions.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("captions.jsonl", "\n".join(map(json.dumps, images.values())))
        archive.writestr("__MACOSX/._captions.jsonl", b"\0\5\x16\7")
    files = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), files) as publisher,
        scripted(lambda request: english[asked(request)]) as translator,
    ):
        threading.Thread(target=publisher.serve_forever, daemon=True).start()
        make = (
            f"make -C {ROOT}/examples/xm3600 OUT={tmp_path}/out LANGS='en ja' ANALYSES=compare "
            f"TRANSLATE='{' '.join(translator.options)}' URL=http://127.0.0.1:{publisher.server_port}"
        )
        shell(f"{make}/absent.zip", status=2)
        assert not (tmp_path / "out/captions.zip").exists()
        shell(f"{make}/captions.zip")
        publisher.shutdown()
    rows = keyed(
        map(json.loads, (tmp_path / "out/compare.jsonl").read_bytes().splitlines()),
        "set",
        "measure",
    )
    assert rows["en+ja", "objects"]["gain_images"] == 30 and ("de+en", "objects") not in rows
    assert "English+Japanese" in (tmp_path / "out/report.html").read_text()
