"""The narrow layers that read short passages, and the step of the recipe that makes them."""

import copy
import importlib
import json
import shutil

import pytest
import torch
from helpers import ROOT, capvar, jsonl
from transformers import AutoModel

import capvar_cli as api
from capvar_cli.graphs.parse import SHIPPED_PARSER
from capvar_cli.graphs.parser.onepass import MANIFEST, NARROW, read_manifest

BASE = "sentence-transformers/all-MiniLM-L6-v2"
HENS = [{"text": "Two red hens sit on a wooden box."}]


@pytest.fixture
def narrow(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "recipes/parser")
    return importlib.import_module("narrow")


@pytest.mark.slow
def test_the_neurons_that_stay_are_fitted_by_least_squares(narrow):
    layer = AutoModel.from_pretrained(BASE).encoder.layer[-1].requires_grad_(False)
    before = copy.deepcopy(layer)
    inputs = torch.randn(3000, 384, generator=torch.Generator().manual_seed(0))

    def neurons(of):
        return torch.nn.functional.pad(of.intermediate(inputs), (0, 1), value=1).double()

    narrow.narrow_layer(layer, neurons(before).T @ neurons(before), 100)
    wanted = before.output.dense(before.intermediate(inputs)).double()
    best = neurons(layer) @ torch.linalg.lstsq(neurons(layer), wanted).solution
    found = layer.output.dense(layer.intermediate(inputs)).detach()
    assert neurons(layer).shape[1] == 101
    assert (found - wanted).norm() < 1.01 * (best - wanted).norm()
    first = neurons(before)[:, -101:]
    assert (best - wanted).norm() < (first @ torch.linalg.lstsq(first, wanted)[0] - wanted).norm()


@pytest.mark.slow
def test_the_recipe_resumes_and_its_folder_has_a_name_of_its_own(
    narrow, example_graphs, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(narrow, "WIDTHS", (1520,) * 6)
    graphs, wide, out = tmp_path / "graphs.jsonl", tmp_path / "wide", tmp_path / "out"
    graphs.write_bytes(jsonl(example_graphs[:40]))
    api.train_parser(graphs, out=wide, base=BASE, epochs=1)
    narrow.main(wide, [graphs], out, epochs=1)
    assert (out / NARROW).stat().st_size < (out / "model.bin").stat().st_size / 2
    digest = read_manifest(out)["digest"]
    narrow.main(wide, [graphs], out, epochs=1)
    assert capsys.readouterr().out.count("part 1 of 1") == 1
    assert read_manifest(out)["digest"] == digest
    [before] = capvar("parse-sg", "--model", wide, stdin=HENS).records
    [after] = capvar("parse-sg", "--model", out, stdin=HENS).records
    assert after["graph"] == before["graph"] and after["made_by"] != before["made_by"]


def test_only_short_passages_get_narrow_layers_and_those_of_format_1_give_way(
    example_graphs, tmp_path
):
    folder = shutil.copytree(SHIPPED_PARSER, tmp_path / "p", ignore=shutil.ignore_patterns(NARROW))
    (folder / "narrow.safetensors").touch()
    manifest = read_manifest(folder)
    manifest["narrow"]["format"] = 1
    (folder / MANIFEST).write_text(json.dumps(manifest))
    whole = api.parse_sg(example_graphs, model=str(folder))
    assert f"@{manifest['digest']}-whole|" in whole[0]["made_by"]["parse-sg"]
    changed = [a for a, b in zip(whole, example_graphs, strict=True) if a["graph"] != b["graph"]]
    assert 0 < len(changed) < 0.2 * len(whole)
    longest = max(len(record.get("text_en", record["text"]).split()) for record in changed)
    assert longest <= manifest["narrow"]["pieces"]


def test_damaged_or_newer_narrow_layers_are_refused(tmp_path):
    folder = shutil.copytree(SHIPPED_PARSER, tmp_path / "parser")

    def refusal():
        return capvar("parse-sg", "--model", folder, stdin=HENS, status=1).stderr

    (folder / NARROW).write_bytes((folder / NARROW).read_bytes()[:-9])
    assert "is damaged" in refusal()
    manifest = read_manifest(folder)
    manifest["narrow"]["format"] += 1
    (folder / MANIFEST).write_text(json.dumps(manifest))
    assert "newer capvar" in refusal()
