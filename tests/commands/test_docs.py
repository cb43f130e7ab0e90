"""Every command in the README and the docs runs, on small stand-ins for its files and models."""

import bz2
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from helpers import EXAMPLES, ROOT, capvar, jsonl, keyed, shell
from manual import outline
from PIL import Image
from server import scripted
from tiny_models import tiny_bert, tiny_resnet, tiny_t5
from tiny_siglip import tiny_siglip

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CARDS = sorted(ROOT.glob("recipes/*/README.md"))
# Each different block, with a name. The tutorial has a test of its own.
BLOCKS = {
    block: f"{page.stem}-{number}"
    for page in [*PAGES, *CARDS]
    for number, block in enumerate(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    if not block.startswith("make ") and page.stem != "tutorial"
}
# Later options win, so these replace the large models and the long runs.
STAND_INS = """
set -eu
export HOME=$PWD/home
capvar() {{
  case "$1 ${{2-}}" in
    caption*|translate*) command capvar "$@" --endpoint {url} --model scripted ;;
    train-desc*) [[ $* != *pretrained* ]] || local reader=./t5
      command capvar "$@" --epochs 1 --image-encoder ./resnet --text-encoder ${{reader-./bert}} ;;
    train-parser*) command capvar "$@" --epochs 1 --base ./bert ;;
    ground*) command capvar "$@" --model ./siglip ;;
    score*) command capvar "$@" --image-model ./siglip ;;
    "study serve") timeout 8 capvar "$@" --port 0 2>said || grep 'serving at' said ;;
    *) command capvar "$@" ;;
  esac
}}
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory, example_unions):
    folder = tmp_path_factory.mktemp("docs")
    for name in ("photos", "site", "factual", "home/.config/fish/completions"):
        (folder / name).mkdir(parents=True)
    captions = list(map(json.loads, EXAMPLES.read_bytes().splitlines()))
    english = [caption for caption in captions if caption["lang"] == "en"]
    for number, caption in enumerate(english[::2]):
        Image.new("RGB", (40, 40), (8 * number, 0, 0)).save(
            folder / f"photos/{caption['image']}.png"
        )
    pairs = [
        {**caption, "kind": ("caption", "description")[number % 2], "article": number // 4}
        for number, caption in enumerate(english)
    ]
    french = [
        {
            **union,
            "captions": [
                {**caption, "lang": lang, "source": "human" if lang == "en" else "model"}
                for caption, lang in zip(
                    union["captions"], ["en", "en", "de", "fr", "ja", "ja"], strict=True
                )
            ],
        }
        for union in example_unions
    ]
    for name, records in {
        "captions": captions,
        "de": [caption for caption in captions if caption["lang"] == "de"][:4],
        "unions": french,
        "checklists": [{"image": c["image"], "facts": ["There is a boat."]} for c in english[::2]],
        "objects": [{"image": "harbour", "objects": ["boat"]}],
        **dict.fromkeys(("english", "human", "generated"), english),
        **dict.fromkeys(("pairs", "test"), pairs),
        "runs": [c | {"source": ("human", "model")[n % 2]} for n, c in enumerate(english)],
        "rated": [c | {"references": ["A boat"], "human": n % 5} for n, c in enumerate(english)],
    }.items():
        (folder / f"{name}.jsonl").write_bytes(jsonl(records))
    book = openpyxl.Workbook()
    book.active.append(["Bild", "Beschreibung"])
    book.active.append(["harbour", "Ein Boot im Hafen"])
    book.save(folder / "bilder.xlsx")
    book = openpyxl.Workbook()
    for row in [["image", "lang", "text"], *([c["image"], c["lang"], c["text"]] for c in captions)]:
        book.active.append(row)
    book.save(folder / "sheet.xlsx")
    shutil.copy(folder / "photos/harbour.png", folder / "site")
    (folder / "site/index.html").write_text('<img src=harbour.png alt="Boats in a harbour">')
    (folder / "runs").mkdir()
    for model, text in {"large": "Boats and gulls in a harbour", "small": "A boat"}.items():
        (folder / f"runs/{model}.json").write_text(json.dumps({"harbour.png": text}))
    page = "<page><ns>0</ns><text>[[File:A.png|alt=A hen|At home]]</text></page>"
    (folder / "enwiki.xml.bz2").write_bytes(bz2.compress(f"<mediawiki>{page}</mediawiki>".encode()))
    (folder / "ratings.csv").write_text("person,text,score\na,x,1\nb,x,2\n")
    for name in ("train.csv", "dev.csv", "factual/train.csv", "factual/dev.csv"):
        (folder / name).write_text("caption,scene_graph\n" + 'red hen,"( hen , is , red )"\n' * 9)
    tiny_resnet(folder / "resnet")
    tiny_siglip(folder / "siglip")
    tiny_t5(folder / "t5", [word for caption in english for word in caption["text"].split()])
    tiny_bert(folder / "bert", ["red", "hen"], layers=6)
    return folder


def answer(request):
    is_translation = isinstance(request["messages"][-1]["content"], str)
    return (
        "A brown hen stands in the grass" if is_translation else f"A hen on {request['seed']} rocks"
    )


@pytest.mark.parametrize("block", BLOCKS, ids=BLOCKS.get)
def test_the_commands_run(block, files, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
    )
    folder = shutil.copytree(files, tmp_path / "work", symlinks=True)
    if "--model model" in block and "--out model" not in block:
        block = f"capvar train-desc pairs.jsonl --images photos --out model\n{block}"
    if "my-study" in block and "study create" not in block:
        block = f"capvar study create captioning photos --out my-study\n{block}"
    with scripted(answer) as server:
        shell(STAND_INS.format(url=server.url) + block, cwd=folder)


def test_every_command_and_option_in_the_docs_exists():
    pages = {page.name: page for page in outline().below}
    recipes = [path.read_text() for path in (ROOT / "Makefile", *ROOT.glob("examples/*/Makefile"))]
    for text in [*BLOCKS, *recipes]:
        for name, rest in re.findall(r"capvar ((?:study )?[a-z][\w-]+)([^|\n]*)", text):
            flags = {flag for option in pages[name].options for flag in option.flags}
            assert set(re.findall(r"(?<= )--[a-z][\w-]*", rest)) <= flags, (name, rest)


def test_the_python_example_gives_the_commands_figure(example_rows):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[0]
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    rows = keyed(capvar("compare", stdin=example_rows).records, "set", "measure")
    assert float(printed) == pytest.approx(rows["mixed", "objects"]["gain"])


def test_links_lead_somewhere():
    for page in [*PAGES, *CARDS, ROOT / "CHANGELOG.md", ROOT / "examples/README.md"]:
        prose = re.sub(r"`[^`\n]+`", "code", page.read_text())
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles
                ]
