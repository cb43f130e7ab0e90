import json
import random
import subprocess
from dataclasses import replace
from itertools import product

import pytest
import torch
from helpers import CAPVAR, capvar, jsonl, keyed, listening
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tiny_models import tiny_bert, tiny_captioner, tiny_resnet

from capvar_cli.errors import CapvarError
from capvar_cli.training.describer.beam import beam_search
from capvar_cli.training.describer.corpus import read_corpus
from capvar_cli.training.describer.describe import describe_images
from capvar_cli.training.describer.network import Inputs, Network
from capvar_cli.training.describer.settings import PRESETS, Recipe, Task, choose_recipe
from capvar_cli.training.describer.subjects import shuffled
from capvar_cli.training.describer.tokens import END, PAD, START, join_words, split_words
from capvar_cli.training.describer.train import train_describer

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


def trained(world, out, task, epochs=3, **changes):
    folder, records = world
    encoders = {"image_encoder": str(folder / "resnet"), "text_encoder": str(folder / "bert")}
    recipe = Recipe(**encoders, **SMALL, batch_size=16, learning_rate=0.01, **changes)
    corpus = read_corpus(records, task, folder / "images", 0)
    rows = list(train_describer(corpus, out, epochs, recipe))
    return rows, list(describe_images(records, out, images=folder / "images", split="test"))


def share_right(described, word):
    words = [(record["text"].split(), record["references"][0].split()) for record in described]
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
    described = capvar("describe", *shared, *options, "--split", "test").records
    assert [record["text"] for record in described] == [
        record["references"][0] for record in described
    ]
    assert len(described) == 6 and described[0]["conditioned_on"].startswith("seen ")
    assert Image.open(described[0]["attention"]).width > 1000
    scores = keyed(capvar("score", "--summary", stdin=described).records, "system")
    assert scores["all"]["score"] > 9 > scores["copy of conditioned_on"]["score"]


@pytest.mark.slow
def test_each_control_loses_only_what_it_takes_away(world, tmp_path):
    task, parameters = Task(context="caption"), set()
    for name, settings, has_colour, has_name in [
        ("images", replace(task, shuffle="images"), False, True),
        ("context", replace(task, shuffle="context"), True, False),
        ("none", Task(), True, False),
        ("text", replace(task, uses_image=False), False, True),
    ]:
        rows, described = trained(world, tmp_path / name, settings)
        assert (share_right(described, 1) > 0.7, share_right(described, -1) > 0.7) == (
            has_colour,
            has_name,
        ), name
        parameters.add(rows[0]["parameters"])
    assert len(parameters) == 1
    assert share_right(trained(world, tmp_path / "plain", task, copy=False)[1], -1) == 0


def random_network(recipe, words):
    torch.manual_seed(1)
    network = Network(recipe, words, 6, 5).eval()
    for value in network.parameters():
        value.data.normal_(0, 0.4)
    context = torch.tensor([[PAD, words, 4, words + 1], [PAD, 5, PAD, PAD], [PAD] * 4])
    before = torch.tensor([[PAD, START, words, 4], [PAD, START, PAD, PAD], [PAD] * 4])
    is_token = torch.arange(4) < torch.tensor([[4], [3], [1]])
    return network, Inputs(torch.randn(3, 4, 6), torch.randn(3, 4, 5), is_token, context, before)


@torch.no_grad()
def test_a_wide_beam_finds_the_text_that_trying_all_does():
    recipe = Recipe(**SMALL, max_tokens=3, length_power=0, attention_penalty=0)
    network, inputs = random_network(recipe, 6)
    for row, found in enumerate(beam_search(network, inputs, 400)):
        alone = Inputs(*(part[row : row + 1] for part in inputs))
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


def test_the_paper_preset_has_the_papers_sizes_and_runs():
    recipe = PRESETS["paper"]
    network, inputs = random_network(recipe, 6)
    assert network.start(inputs)[0].image.shape == (3, 14 * 14, 6)
    assert (network.cell.hidden_size, network.embedding.embedding_dim) == (1280, 512)
    assert network(inputs, torch.tensor([[START, 4, END]] * 3)).isfinite()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"image": "gone"}, [], "1 of 5 images are missing or unreadable (gone)"),
        ({"lang": "de"}, [], "capvar translate"),
        ({"split": "tarin"}, [], "Make it train, val or test"),
        ({"kind": "alt"}, [], "Make it caption or description"),
        ({}, ["--context", "paragraph"], "no record has a `context` field"),
        ({}, ["--target", "description"], "the split `train` is empty"),
    ],
)
def test_bad_data_is_reported_before_training(world, tmp_path, change, options, message):
    records = [
        {"image": n, "kind": "caption", "text": "Ein Hut", "split": "train"} for n in range(5)
    ]
    records[3] |= change
    places = ["--images", world[0] / "images", "--out", tmp_path / "model"]
    assert message in capvar("train-desc", *places, *options, stdin=records, status=1).stderr
    assert not (tmp_path / "model").exists()


def test_without_val_some_images_are_held_out_and_none_keeps_its_own_context(world):
    records, reporter = (
        [{**record, "split": None} for record in world[1][:80]],
        listening(),
    )
    task = Task(context="caption", uses_image=False, shuffle="context")
    corpus = read_corpus(records, task, None, 0)
    assert (len(corpus.train), len(corpus.val), corpus.task.target) == (36, 4, "description")
    assert "`val` is empty" in str(reporter.held)
    assert corpus == read_corpus(records[::-1], task, None, 0)
    mixed = [subject.context for subject in shuffled(corpus.train, task, 0)]
    true = [subject.context for subject in corpus.train]
    assert sorted(mixed) == sorted(true) and all(a != b for a, b in zip(mixed, true, strict=True))


def test_a_damaged_image_stops_training_and_is_one_records_error_in_describe(world, tmp_path):
    (tmp_path / "cut.png").write_bytes((world[0] / "images/0.png").read_bytes()[:60])
    cut = {"image": "cut", "path": str(tmp_path / "cut.png"), "text": "A hat"}
    with pytest.raises(CapvarError, match="1 of 601 images"):
        trained((world[0], [cut, *world[1]]), tmp_path / "model", Task())
    trained(world, tmp_path / "model", Task())
    bad, good = describe_images([cut, {"image": 1}], tmp_path / "model", images=world[0] / "images")
    assert "cannot be read" in bad["error"] and "green" in good["text"] and "references" not in good
    (tmp_path / "model/describer.safetensors").write_bytes(b"cut")
    with pytest.raises(CapvarError, match="damaged"):
        list(describe_images([cut], tmp_path / "model"))


@pytest.mark.parametrize("kind", ["git", "blip", "llava"])
def test_a_pretrained_captioner_learns_its_new_texts(world, tmp_path, kind):
    tiny_captioner(tmp_path / "base", kind, spread=0.05 if kind == "llava" else 0.5)
    records = [{"image": n, "text": "red dog sits"} for n in range(12)]
    corpus = read_corpus(records, Task(), world[0] / "images", 0)
    recipe = choose_recipe(
        base=str(tmp_path / "base"), learning_rate=0.01, batch_size=1, decay=0.95
    )
    if kind == "blip":  # built never to end a text
        recipe = replace(recipe, max_tokens=3)
    rows = list(train_describer(corpus, tmp_path / "tuned", 8, recipe))
    (record,) = describe_images(records[:1], tmp_path / "tuned", images=world[0] / "images")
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
