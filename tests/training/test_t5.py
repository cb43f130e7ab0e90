"""--preset pretrained, on a small T5 with random weights unless a test says otherwise."""

import random
from collections import Counter
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tiny_models import tiny_bert, tiny_t5
from tiny_siglip import tiny_siglip

import capvar_cli
from capvar_cli import CapvarError, UsageError
from capvar_cli.training.describer.consensus import Samples, shortenings
from capvar_cli.training.describer.t5 import END, LEAST_CHANCE, T5Network, spread_draws
from capvar_cli.training.describer.writer import PRESETS

COLOURS, NAMES = ["red", "green", "blue"], ["Ada", "Bo", "Cy", "Di"]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Only the picture tells the colour, and only the caption the name."""
    folder, rng, records = tmp_path_factory.mktemp("world"), random.Random(0), []
    tiny_siglip(folder / "siglip")
    tiny_t5(folder / "t5", [*COLOURS, *NAMES, "seen", "A", "hat", "on"])
    for colour in COLOURS:
        Image.new("RGB", (40, 30), colour).save(folder / f"{colour}.png")
    for number in range(340):
        colour, name = rng.choice(COLOURS), rng.choice(NAMES)
        side = "train" if number < 300 else "val" if number < 320 else "test"
        shared = {"image": number, "path": str(folder / f"{colour}.png"), "split": side}
        texts = {"caption": f"seen {name}", "description": f"A {colour} hat on {name}"}
        records += [{**shared, "kind": kind, "text": text} for kind, text in texts.items()]
    return folder, records


def train(world, out, **options):
    folder, records = world
    encoders = {"image_encoder": str(folder / "siglip"), "text_encoder": str(folder / "t5")}
    usual = {"preset": "pretrained", "context": "caption", "learning_rate": 0.005, "epochs": 2}
    return list(
        capvar_cli.train_desc(records, out=out, **usual | encoders | {"batch_size": 8} | options)
    )


def shares_right(world, model):
    """Of the colours, and of the names."""
    described = list(capvar_cli.describe(world[1], model=model, split="test"))
    words = [(record["text"].split(), record["references"][0].split()) for record in described]
    return [sum(wanted[at] in found for found, wanted in words) / len(words) for at in (1, -1)]


def test_it_reads_both_inputs_and_resumes_to_the_same_model(world, tmp_path):
    whole, resumed = (tmp_path / name / "model" for name in ("whole", "resumed"))
    rows = train(world, whole)
    assert shares_right(world, whole) == [1, 1]
    assert rows[-1]["cider_d"] > rows[-1]["copy_cider_d"] and rows[-1]["copy_p"] < 0.05
    train(world, resumed, epochs=1)
    assert train(world, resumed, resume=True) == rows
    assert len({(out / "describer.safetensors").read_bytes() for out in (whole, resumed)}) == 1
    with pytest.raises(UsageError, match="no LSTM"):
        list(capvar_cli.describe(world[1], model=whole, attention=tmp_path / "looks"))


@pytest.mark.parametrize(
    ("shuffle", "kept"), [("images", [False, True]), ("context", [True, False])]
)
def test_a_control_loses_what_it_takes_away(world, tmp_path, shuffle, kept):
    train(world, tmp_path / "model", shuffle=shuffle)
    assert [share > 0.7 for share in shares_right(world, tmp_path / "model")] == kept


def test_the_lstm_takes_siglip_too_and_draws_where_it_looked(world, tmp_path):
    tiny_bert(tmp_path / "bert", ["seen", *NAMES])
    options = {"preset": "laptop", "text_encoder": str(tmp_path / "bert"), "learning_rate": 0.003}
    train(world, tmp_path / "model", **options, epochs=1)
    assert shares_right(world, tmp_path / "model")[0] == 1
    (record,) = capvar_cli.describe(world[1][-2:], model=tmp_path / "model", attention=tmp_path)
    assert Image.open(record["attention"]).width > 100


def recipe_of(world, **changes):
    return replace(PRESETS["pretrained"], text_encoder=str(world[0] / "t5"), **changes)


def test_a_model_that_loses_to_copying_is_told_so(world, tmp_path, capsys):
    records = [{**r, "text": "A hat on " + NAMES[r["image"] % 4]} for r in world[1][560:]]
    options = {"no_copy": True, "learning_rate": 0, "max_tokens": 5, "epochs": 1, "quiet": False}
    train((world[0], records), tmp_path, **options)
    assert "does not beat copying its context" in capsys.readouterr().err


@pytest.mark.parametrize("beam", [1, 12])
def test_without_the_picture_it_says_only_what_the_context_does(world, tmp_path, beam):
    """Every text that it learns from opens with `A hat on`, which no context says."""
    train((world[0], world[1][440:]), tmp_path, no_image=True, epochs=1)
    described = capvar_cli.describe(world[1], model=tmp_path, split="test", beam=beam)
    assert [r["text"] for r in described] == [r["conditioned_on"] for r in described] != []


def test_texts_that_it_cannot_spell_and_models_that_are_no_t5_are_refused(world, tmp_path):
    foreign = world[0], [{**record, "text": "ein Huhn"} for record in world[1]]
    with pytest.raises(CapvarError, match="cannot spell these texts"):
        train(foreign, tmp_path / "model", field="text")
    tiny_bert(tmp_path / "bert", [*COLOURS, *NAMES, "A", "hat", "on"])
    with pytest.raises(UsageError, match="is a `bert` model"):
        train(world, tmp_path / "model", text_encoder=str(tmp_path / "bert"))


@torch.no_grad()
def test_texts_drawn_in_branches_are_those_that_transformers_gives_one_by_one(world):
    words = [END, *range(4, 15)]
    network, draws = T5Network(recipe_of(world), words, 0, False).eval(), spread_draws(6, 5, 0)
    network.t5.decoder.final_layer_norm.weight *= 0.3  # or it would only repeat its last token
    contexts, expected = [[4, 9, 12, END], [7, END]], []
    for context, row in ((context, row) for context in contexts for row in draws):
        expected.append(text := [])
        while len(text) < len(row) and END not in text:
            given = {"input_ids": [context], "decoder_input_ids": [[0, *text]]}
            logits = network.t5(**{k: torch.tensor(v) for k, v in given.items()}).logits[0, -1]
            allowed = words[not text :]
            chances = logits[allowed].softmax(0)
            totals = (chances * (chances >= LEAST_CHANCE)).cumsum(0)
            drawn = (totals < row[len(text)] * totals[-1]).sum()
            text.append(allowed[chances.argmax() if row[0] < 0 else drawn])
    memory = network.read(torch.tensor([contexts[0], contexts[1] + [0, 0]]), None)
    assert network.sample(memory, draws) == expected
    assert len(Counter(map(tuple, expected))) > 6


def test_the_context_is_shortened():
    assert shortenings("Old harbour (left) was built in 1850, by Ada") == [
        "Old harbour (left) was built in 1850, by Ada",
        "Old harbour was built in 1850, by Ada",
        "Old harbour was built in 1850",
        "Old harbour (left) was built in 1850",
        "Old harbour",
        "Old harbour was built",
    ]
    assert shortenings("Ada Byron. She was born")[1:] == ["Ada Byron"]


@given(st.lists(st.sampled_from(["Ada", " in ", ", ", " (", ")", " was ", "猫", ". "]), max_size=9))
def test_a_shortening_adds_nothing(parts):
    context = "".join(parts).strip()
    assert all(text and not Counter(text) - Counter(context) for text in shortenings(context))


def test_the_text_that_most_samples_support_is_chosen():
    samples = ["a tram at night", "a red hen in grass", "a red hen in snow", "the red hen in grass"]
    assert Samples(samples).best(samples, ["Berta"]) == "a red hen in grass"
    assert Samples(samples).best(samples, ["Berta", "a red hen"]) == "a red hen"


def test_long_texts_lose():
    short, long = "Ada at home", "Ada at home with her old dog and two of her three tall sons"
    samples = [long, long, short]
    assert Samples(samples).best([], [short, long]) == long
    assert Samples(samples, usual_words=4).best([], [short, long]) == short
