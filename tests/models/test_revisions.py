"""A hub model that changes. The hub is on loopback, and each folder is a revision."""

import shutil

import pytest
import torch
import transformers
from helpers import capvar, parsed
from hub import commit_of, loopback_hub
from PIL import Image
from tiny_models import tiny_bert, tiny_marian
from tiny_siglip import tiny_siglip

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
RECORDS = [parsed("a", "en", ["hen"]), parsed("a", "en", ["grass"])]
GERMAN = [{"lang": "de", "text": "Ein Boot liegt am Steg."}]
JOBS = {
    "union": (
        ENCODER,
        lambda folder: tiny_bert(folder, ["hen", "grass"]),
        ["--merge", "full"],
        RECORDS,
    ),
    "ground": ("lab/model", tiny_siglip, ["--model", "lab/model"], RECORDS),
    "translate": ("lab/model", tiny_marian, ["--model", "lab/model"], GERMAN),
}


def revisions(make, folder):
    make(folder / "old")
    shutil.copytree(folder / "old", folder / "new")
    kind = transformers.AutoConfig.from_pretrained(folder / "old").architectures[0]
    network = getattr(transformers, kind).from_pretrained(folder / "old")
    torch.manual_seed(1)
    for value in network.parameters():
        value.data += torch.randn_like(value) / 10
    network.save_pretrained(folder / "new")
    return folder / "old", folder / "new"


@pytest.mark.parametrize(
    "command",
    ["union", *(pytest.param(n, marks=pytest.mark.slow) for n in ("ground", "translate"))],
)
def test_clearing_the_cache_brings_the_new_revision(command, tmp_path):
    model, make, options, records = JOBS[command]
    old, new = revisions(make, tmp_path)
    Image.new("RGB", (8, 8), "red").save(tmp_path / "a.png")

    def run(**more):
        return capvar(command, *options, stdin=records, env=hub.env | more, cwd=tmp_path).records[0]

    with loopback_hub({model: old}, tmp_path) as hub:
        first = run()
        assert f"@{commit_of(old)[:12]}" in first["made_by"][command]
        hub.models[model] = new
        assert run() == first
        capvar("resources", "--clear-cache", env=hub.env)
        second = run()
        assert f"@{commit_of(new)[:12]}" in second["made_by"][command]
        assert hub.downloads[model, "model.safetensors"] == 2
    capvar("resources", "--clear-cache", env=hub.env)
    if command == "ground":
        assert second["support"] != first["support"]
    else:  # a converted model needs no download beside it
        shutil.rmtree(tmp_path / "hub")
    assert run(HF_HUB_OFFLINE="1") == second


def test_a_conversion_that_does_not_name_its_revision_still_opens(
    example_graphs, example_unions, tmp_path
):
    (row,) = capvar("resources", "encoder").records
    shutil.copytree(row["path"], tmp_path / "capvar/int8-v1" / ENCODER.replace("/", "--"))
    with loopback_hub({}, tmp_path) as hub:
        found = capvar("union", stdin=example_graphs, env=hub.env | {"HF_HUB_OFFLINE": "1"}).records
    assert [union["graph"] for union in found] == [union["graph"] for union in example_unions]
