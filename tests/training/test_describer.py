"""The LSTM and fine-tuned captioners, on small models with random weights."""

import json
import random
import re
import subprocess
from itertools import product

import pytest
import torch
from helpers import CAPVAR, capvar, jsonl, keyed
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors import safe_open
from tiny_models import tiny_bert, tiny_captioner, tiny_resnet

import capvar_cli as api
from capvar_cli.training.describer.lstm import (
    END,
    PAD,
    START,
    Memory,
    Network,
    beam_search,
    join_words,
    split_words,
)
from capvar_cli.training.describer.writer import Recipe

COLOURS = ["red", "green", "blue", "white"]
SMALL = {"features": 24, "embedding": 24, "attention": 16, "hidden": 48, "dropout": 0}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Only the picture tells the colour, and only the caption the name, which is always new."""
    folder, rng, records = tmp_path_factory.mktemp("world"), random.Random(0), []
    tiny_resnet(folder / "resnet")
    tiny_bert(folder / "bert", ["seen", "at", "home"])
    (folder / "images").mkdir()
    for number in range(640):
        colour, name = COLOURS[number % 4], "".join(rng.sample("bcdfgklmnprstvz", 6)).title()
        Image.new("RGB", (40, 30), colour).save(folder / "images" / f"{number}.png")
        side = "train" if number < 600 else "val" if number < 620 else "test"
        texts = {"caption": f"seen {name} at home", "description": f"A {colour} hat on {name}"}
        records += [
            {"image": number, "split": side, "kind": k, "text": t} for k, t in texts.items()
        ]
    return folder, records


def trained(world, out, **options):
    folder, records = world
    encoders = {"image_encoder": str(folder / "resnet"), "text_encoder": str(folder / "bert")}
    usual = {"images": folder / "images", "epochs": 1, "batch_size": 16, "learning_rate": 0.003}
    return api.train_desc(records, out=out, **encoders | usual | options)


def described(world, model, **options):
    return api.describe(world[1], model=model, images=world[0] / "images", split="test", **options)


@pytest.fixture(scope="module")
def small_world(world):
    return world[0], world[1][:120] + world[1][-48:-32]


def share_right(found, word):
    words = [(record["text"].split(), record["references"][0].split()) for record in found]
    return sum(wanted[word] in written for written, wanted in words) / len(words)


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_model_which_describes_and_draws(world, tmp_path):
    folder, records = world
    (tmp_path / "records.jsonl").write_bytes(jsonl(records[600:-28]))
    shared = [tmp_path / "records.jsonl", "--images", folder / "images"]
    encoders = ["--image-encoder", folder / "resnet", "--text-encoder", folder / "bert"]
    command = ["train-desc", *shared, *encoders, "--context", "caption", "--epochs", 3]
    command += ["--batch-size", 12, "--learning-rate", 0.003, "--out"]
    whole = capvar(*command, tmp_path / "whole/model")
    assert "the features of 4 images take" in whole.stderr
    assert [row["epoch"] for row in whole.records] == [1, 2, 3]
    broken = [*map(str, command), str(tmp_path / "broken/model")]
    with subprocess.Popen([CAPVAR, *broken], stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["epoch"] == 1
        process.kill()
    assert "--resume" in capvar(*broken, status=2).stderr
    assert capvar(*broken, "--resume").records == whole.records
    files = [tmp_path / run / "model/describer.safetensors" for run in ("whole", "broken")]
    assert files[0].read_bytes() == files[1].read_bytes()

    options = ["--model", tmp_path / "whole/model", "--attention", tmp_path / "looks"]
    found = capvar("describe", *shared, *options, "--split", "test").records
    assert [record["text"] for record in found] == [record["references"][0] for record in found]
    assert len(found) == 6 and found[0]["conditioned_on"].startswith("seen ")
    assert Image.open(found[0]["attention"]).width > 1000
    scores = keyed(capvar("score", "--summary", stdin=found).records, "system")
    assert scores["all"]["score"] > 9 > scores["copy of conditioned_on"]["score"]


@pytest.mark.slow
def test_each_control_loses_only_what_it_takes_away(world, tmp_path):
    parameters = set()
    for name, options, has_colour_and_name in [
        ("images", {"shuffle": "images"}, [False, True]),
        ("context", {"shuffle": "context"}, [True, False]),
        ("none", {"context": "none"}, [True, False]),
        ("text", {"no_image": True}, [False, True]),
    ]:
        rows = trained(world, tmp_path / name, **{"context": "caption", "epochs": 2} | options)
        found = described(world, tmp_path / name)
        assert [share_right(found, at) > 0.7 for at in (1, -1)] == has_colour_and_name, name
        parameters.add(rows[0]["parameters"])
    assert len(parameters) == 1
    trained(world, tmp_path / "plain", context="caption", no_copy=True)
    assert share_right(described(world, tmp_path / "plain"), -1) == 0


def test_without_the_picture_it_says_only_what_the_context_does(small_world, tmp_path):
    trained(small_world, tmp_path, context="caption", no_image=True)
    records = [
        {"image": "a", "kind": "caption", "text": "Old harbour, seen at dusk"},
        {"image": "b", "kind": "description", "text": "A red hat"},
    ]
    with_context, without = api.describe(records, model=tmp_path)
    assert with_context["text"] in ("Old harbour", "Old harbour, seen", records[0]["text"])
    assert "no context to write from" in without["error"]


@pytest.mark.parametrize("options", [{}, {"context": "caption", "no_copy": True}])
def test_a_model_that_could_only_guess_is_not_trained(world, tmp_path, options):
    with pytest.raises(api.UsageError, match="would be guesses"):
        trained(world, tmp_path, no_image=True, **options)


def random_network(recipe, words):
    torch.manual_seed(1)
    network = Network(recipe, words, 6, 5).eval()
    for value in network.parameters():
        value.data.normal_(0, 0.4)
    context = torch.tensor([[PAD, words, 4, words + 1], [PAD, 5, PAD, PAD], [PAD] * 4])
    before = torch.tensor([[PAD, START, words, 4], [PAD, START, PAD, PAD], [PAD] * 4])
    is_token = torch.arange(4) < torch.tensor([[4], [3], [1]])
    return network, Memory(torch.randn(3, 4, 6), torch.randn(3, 4, 5), is_token, context, before)


@torch.no_grad()
def test_a_wide_beam_finds_the_text_that_trying_all_does():
    recipe = Recipe(**SMALL, max_tokens=3, length_power=0, attention_penalty=0)
    network, inputs = random_network(recipe, 6)
    for row, found in enumerate(beam_search(network, inputs, 400)):
        alone = Memory(*(part[row : row + 1] for part in inputs))
        texts = [list(text) for size in (1, 2, 3) for text in product(range(4, 8), repeat=size)]
        scores = [-network(alone, torch.tensor([[START, *t, END]])) * (len(t) + 1) for t in texts]
        assert found.words == texts[int(torch.stack(scores).argmax())]
        assert found.score == pytest.approx(max(scores).item(), abs=1e-4)


def test_pitfall_19_a_beam_that_never_ends_gives_its_best_text_as_cut_off():
    network, inputs = random_network(Recipe(**SMALL, max_tokens=7, copy=False), 30)
    network.output.bias.data[END] = -50
    found = beam_search(network, inputs, 3)
    assert [(hypothesis.is_finished, len(hypothesis.words)) for hypothesis in found] == [
        (False, 7)
    ] * 3


def test_the_paper_preset_has_the_papers_sizes_and_runs(world, tmp_path):
    few = world[0], world[1][:4] + world[1][-44:-38]
    (row,) = trained(few, tmp_path, preset="paper", max_tokens=2)
    assert 0 < row["loss"] < 100 and described(few, tmp_path)[0]["text"]
    with safe_open(tmp_path / "describer.safetensors", "pt") as file:
        shapes = [file.get_slice(f"{n}.weight").get_shape()[1] for n in ("output", "embedding")]
        assert shapes == [1280, 512]
        assert json.loads(file.metadata()["capvar"])["recipe"]["grid"] == 14


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"image": "gone"}, {}, "1 of 5 images are missing or unreadable (gone)"),
        ({"lang": "de", "text": "Ein Hut"}, {}, "capvar translate"),
        ({"split": "tarin"}, {}, "Make it train, val or test"),
        ({"kind": "alt"}, {}, "Make it caption or description"),
        ({}, {"context": "paragraph"}, "no record has a `context` field"),
        ({}, {"target": "description"}, "the split `train` is empty"),
    ],
)
def test_bad_data_is_reported_before_training(world, tmp_path, change, options, message):
    records = [{"image": n, "kind": "caption", "text": "A hat", "split": "train"} for n in range(5)]
    records[3] |= change
    with pytest.raises(api.CapvarError, match=re.escape(message)):
        api.train_desc(records, images=world[0] / "images", out=tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


def test_without_val_some_images_are_held_out_whatever_the_order(world, tmp_path, capsys):
    records = [{**record, "split": None} for record in world[1][:80]]
    options = {"context": "caption", "shuffle": "context", "max_tokens": 6, "quiet": False}
    rows = trained((world[0], records), tmp_path / "a/model", **options)
    said = capsys.readouterr().err
    assert "`val` is empty" in said and "36 texts to learn, 4 images to validate on" in said
    assert trained((world[0], records[::-1]), tmp_path / "b/model", **options) == rows
    found = api.describe(records, model=tmp_path / "a/model", images=world[0] / "images")
    assert {record["kind"] for record in found} == {"description"}
    mixed, true = [r["conditioned_on"] for r in found], [r["text"] for r in records[::2]]
    assert sorted(mixed) == sorted(true) and all(a != b for a, b in zip(mixed, true, strict=True))


def test_an_image_of_the_test_split_is_not_learned(world, tmp_path, capsys):
    records = world[1][:16] + world[1][-44:-40]
    records += [{**record, "split": "test", "pair": "other"} for record in records[:4]]
    trained((world[0], records), tmp_path, max_tokens=2, quiet=False)
    said = capsys.readouterr().err
    assert "2 images, such as 0, are in the split `test`" in said and "6 texts to learn" in said


def test_concadias_generated_texts_are_not_learned_and_foreign_names_are(world, tmp_path, capsys):
    people = [{**record, "lang": "en"} for record in world[1][:16] + world[1][-44:-40]]
    people[1]["text"] = "Kuppelkirche Zminda Sameba, 2170 m und Kazbeg"
    generated = [{**record, "source": "concadia-model", "text": "A hen"} for record in people]
    options = {"context": "caption", "max_tokens": 2, "quiet": False}
    trained((world[0], generated + people), tmp_path, **options)
    assert "8 texts to learn" in capsys.readouterr().err
    found = api.describe(generated + people, model=tmp_path, images=world[0] / "images")
    expected = [(a["text"], [b["text"]]) for a, b in zip(people[::2], people[1::2], strict=True)]
    assert [(record["conditioned_on"], record["references"]) for record in found] == expected


def test_a_damaged_image_stops_training_and_is_one_records_error_in_describe(small_world, tmp_path):
    (folder, records), model = small_world, tmp_path / "model"
    whole = (folder / "images/0.png").read_bytes()
    (tmp_path / "cut.png").write_bytes(whole[:60])
    cut = {"image": "cut", "path": str(tmp_path / "cut.png"), "text": "A hat"}
    with pytest.raises(api.CapvarError, match="1 of 61 images"):
        trained((folder, [cut, *records]), model)
    trained(small_world, model, epochs=3, batch_size=6)
    bad, good = api.describe([cut, {"image": 1}], model=model, images=folder / "images")
    assert "cannot be read" in bad["error"] and "green" in good["text"] and "references" not in good
    (tmp_path / "cut.png").write_bytes(whole)
    (mended,) = api.describe([bad], model=model)
    assert "red" in mended["text"] and not {"error", "error_stage"} & mended.keys()
    (model / "describer.safetensors").write_bytes(b"cut")
    with pytest.raises(api.CapvarError, match="damaged"):
        api.describe([cut], model=model)


def test_an_interrupted_run_keeps_the_features_that_it_has(world, tmp_path, empty_cache, capsys):
    records = [
        {"image": n, "text": "seen", "note": f"seen {n}", "split": "val" if n < 2 else "train"}
        for n in range(1124)
    ]
    options = {"context": "note", "no_image": True, "batch_size": 600, "max_tokens": 1}
    batches = []

    def interrupt(module, _):
        if type(module).__name__ == "BertModel":
            batches.append(module)
        if len(batches) > 66:  # of 16 contexts, where a file holds 1,024
            raise KeyboardInterrupt

    hook = torch.nn.modules.module.register_module_forward_pre_hook(interrupt)
    with hook, pytest.raises(KeyboardInterrupt):
        trained((world[0], records), tmp_path / "model", **options)
    trained((world[0], records), tmp_path / "model", **options, quiet=False)
    assert "the features of 100 contexts take" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["git", "blip", "llava"])
def test_a_pretrained_captioner_learns_its_new_texts(world, tmp_path, kind):
    tiny_captioner(tmp_path / "base", kind, spread=0.05 if kind == "llava" else 0.5)
    records, images = [{"image": n, "text": "red dog sits"} for n in range(24)], world[0] / "images"
    options = {"base": str(tmp_path / "base"), "learning_rate": 0.01, "batch_size": 1, "epochs": 4}
    if kind == "blip":  # built never to end a text
        options["max_tokens"] = 3
    rows = api.train_desc(records, out=tmp_path / "tuned", images=images, **options)
    (record,) = api.describe(records[:1], model=tmp_path / "tuned", images=images)
    assert rows[-1]["loss"] < rows[0]["loss"] and record["text"] == "red dog sits"
    assert record.get("flags") == (["cut-off"] if kind == "blip" else None)


@pytest.mark.slow
@pytest.mark.realdata
@pytest.mark.timeout(900)
def test_smolvlm_is_fine_tuned_for_a_few_steps(data, tmp_path):
    records = capvar("import", data / "concadia/wiki_split_sample.json").records[:12]
    records = [{**record, "split": None} for record in records]
    shared = ["--images", data / "concadia/images"]
    options = ["--base", "HuggingFaceTB/SmolVLM-256M-Instruct", "--context", "caption"]
    options += ["--epochs", 2, "--batch-size", 2, "--max-tokens", 20, "--out", tmp_path]
    first, second = capvar("train-desc", *shared, *options, stdin=records).records
    assert second["loss"] < first["loss"] < 6
    (record,) = capvar("describe", *shared, "--model", tmp_path, stdin=records[:2]).records
    assert record["text"] and record["conditioned_on"]


@pytest.mark.parametrize(
    "text",
    [
        'A close-up of "Note G" (1843), by Lovelace\'s hand.',
        "窓の外は雪だ。",
        "Up 5% in 1,000 days",
    ],
)
def test_words_join_to_their_text(text):
    assert join_words([word.form for word in split_words(text)]) == text


@given(st.text("ab-é猫😀 .\n", max_size=20))
def test_words_know_where_they_stand(text):
    words = split_words(text)
    assert all(text[word.start :].startswith(word.form) for word in words)
    assert "".join("".join(word.form for word in words).split()) == "".join(text.split())
