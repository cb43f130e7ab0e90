"""The narrow layers that read short passages, and the step of the recipe that makes them."""

import copy
import importlib
import json
import shutil

import numpy as np
import pytest
import torch
from helpers import ROOT, capvar

import capvar_cli as api
from capvar_cli.graphs.parse import SHIPPED_PARSER
from capvar_cli.graphs.parser.onepass import MANIFEST, NARROW, read_manifest
from capvar_cli.models.int8 import Int8Encoder

HENS = [{"text": "Two red hens sit on a wooden box."}]


@pytest.fixture
def narrow(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "recipes/parser")
    return importlib.import_module("narrow")


def test_a_reopened_parser_gives_the_states_of_its_int8_form(narrow):
    network, tokenizer, _ = narrow.reopen(SHIPPED_PARSER)
    ids = tokenizer("two red hens sit on a wooden box next to the old boat").input_ids
    with torch.no_grad():
        floats = network.encoder(torch.tensor([ids]))[0][0].numpy()
    [(_, rounded)] = Int8Encoder(SHIPPED_PARSER).states([ids])
    assert np.linalg.norm(floats - rounded) < 0.15 * np.linalg.norm(floats)


def test_the_neurons_that_stay_are_fitted_by_least_squares(narrow):
    layer = narrow.reopen(SHIPPED_PARSER)[0].encoder.encoder.layer[-1].requires_grad_(False)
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


def test_exported_layers_give_the_states_of_their_float_form(narrow, tmp_path):
    student, tokenizer, labels = narrow.reopen(SHIPPED_PARSER)
    for layer in student.encoder.encoder.layer[::2]:
        narrow.narrow_layer(layer, torch.eye(1537, dtype=torch.float64), 1400)
        layer.attention.output.LayerNorm.bias.data += 0.1
    ids = tokenizer(HENS[0]["text"]).input_ids
    with torch.no_grad():
        floats = student.encoder(torch.tensor([ids]))[0][0].numpy()
    narrow.export(student, tokenizer, labels, SHIPPED_PARSER, tmp_path)
    encoders = Int8Encoder(tmp_path / NARROW), Int8Encoder(tmp_path)
    errors = [np.linalg.norm(floats - next(encoder.states([ids]))[1]) for encoder in encoders]
    assert errors[0] < 0.15 * np.linalg.norm(floats) and errors[0] < errors[1] / 2


def test_the_recipe_resumes_and_its_folder_has_a_name_of_its_own(
    narrow, example_graphs, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(narrow, "WIDTHS", (1520,) * 6)
    graphs, out = tmp_path / "graphs.jsonl", tmp_path / "out"
    graphs.write_text("".join(json.dumps(record) + "\n" for record in example_graphs[:40]))
    narrow.main(SHIPPED_PARSER, [graphs], out, epochs=1)
    digest = read_manifest(out)["digest"]
    narrow.main(SHIPPED_PARSER, [graphs], out, epochs=1)
    assert capsys.readouterr().out.count("part 1 of 1") == 1
    assert read_manifest(out)["digest"] == digest
    [before] = capvar("parse-sg", stdin=HENS).records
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

    (folder / NARROW / "model.bin").write_bytes(b"\6\0\0\0")
    assert "cannot load the encoder" in refusal()
    manifest = read_manifest(folder)
    manifest["narrow"]["format"] += 1
    (folder / MANIFEST).write_text(json.dumps(manifest))
    assert "newer capvar" in refusal()
