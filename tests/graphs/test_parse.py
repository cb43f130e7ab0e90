import random

import numpy as np
import pytest
from helpers import capvar, shell
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file
from threadpoolctl import threadpool_limits
from tiny_models import scripted_t5

import capvar_cli as api
from capvar_cli import limits
from capvar_cli.graphs.graph import from_factual
from capvar_cli.graphs.parse import SHIPPED_PARSER, ungrounded_objects
from capvar_cli.graphs.parser import decoder
from capvar_cli.graphs.parser.onepass import HEADS
from capvar_cli.graphs.parser.words import MAX_WINDOW_WORDS, STOP, passage_ranges, windows
from capvar_cli.models.int8 import instruction_set

EMPTY = {"objects": [], "attributes": [], "relations": []}


def graphs(*texts):
    return [record["graph"] for record in api.parse_sg([{"text": t} for t in texts], no_cache=True)]


def test_a_plain_caption():
    assert graphs("Two hens in green grass") == [
        {
            "objects": ["hens", "grass"],
            "attributes": [["hens", "2"], ["grass", "green"]],
            "relations": [["hens", "in", "grass"]],
        }
    ]


def test_line_breaks_are_spaces_and_stray_stops_are_no_sentences():
    texts = [f"A tram crosses{gap}a bridge.{gap}." for gap in ("\n", "\r", "\u2028")]
    records = [
        {"id": n, "text": text} for n, text in enumerate([*texts, "A tram crosses a bridge"])
    ]
    results = capvar("parse-sg", stdin=records).records
    assert [result["id"] for result in results] == [0, 1, 2, 3]
    assert all(r["graph"]["relations"] == [["tram", "cross", "bridge"]] for r in results)


def test_verbless_coordinated_and_reciprocal_captions():
    food, goats = graphs("Rice and beans in a clay bowl", "Two goats butting each other on a hill")
    assert food["relations"] == [["rice", "in", "bowl"], ["beans", "in", "bowl"]]
    assert goats["objects"] == ["goats", "hill"]


def test_pronouns_denials_counts_and_talk_about_the_picture():
    pronoun, denial, count, picture = graphs(
        "A girl stands on a jetty. She is holding a lantern. Gulls fly above her.",
        "A beach with no people and a red tent",
        "Thirteen geese near a barn",
        "In this image we can see a close-up of a snail on a leaf.",
    )
    assert pronoun["relations"] == [
        ["girl", "stand on", "jetty"],
        ["girl", "hold", "lantern"],
        ["gulls", "fly above", "girl"],
    ]
    assert denial["objects"] == ["beach", "tent"]
    assert count["attributes"] == [["geese", "13"]]
    assert picture == from_factual("(snail,on,leaf)")


def test_texts_without_nouns_give_counted_empty_graphs():
    texts = ["", "  ", "🙂🎉", "...", "very quickly and quietly", "and the of", "It is nice!"]
    result = capvar("parse-sg", stdin=[{"text": text} for text in texts])
    assert [record["graph"] for record in result.records] == [EMPTY] * len(texts)
    assert "7 with an empty graph" in result.stderr


def test_nothing_is_cut_off():
    zebra = "A zebra stands by a fence."
    paragraph, run_on, many_pieces = graphs(
        "".join(f"A man sits on a bench in row {n}. " for n in range(150)) + zebra,
        "a man on a bench and " * 200 + "a zebra by a fence",
        "".join(f"The Xqzjvkwpfh Zqxjkvbnmw Wxzqjkpvbf{n} is here. " for n in range(45)) + zebra,
    )
    assert {"zebra", "fence"} <= set(many_pieces["objects"])
    assert {"man", "zebra", "fence"} <= set(paragraph["objects"]) & set(run_on["objects"])


def test_text_past_the_limit_is_refused():
    records = [{"text": "a" * (limits.TEXT_CHARACTERS + extra)} for extra in (0, 1)]
    fits, too_long = capvar("parse-sg", stdin=records, status=3).records
    assert "graph" in fits and "limit" in too_long["error"]


def test_order_and_batches_change_no_graph(example_graphs):
    shuffled = random.Random(0).sample(example_graphs, 60)
    for part in (shuffled[:1], shuffled[1:8], shuffled[8:]):
        assert api.parse_sg(part, no_cache=True) == part


def test_long_and_short_texts_in_one_batch_keep_their_graphs(example_graphs):
    short = [record.get("text_en", record["text"]) for record in example_graphs[:60]]
    texts = ["", *short[:5], *(" ".join(short[:count]) for count in (4, 7, 8, 9, 30, 60)), short[0]]
    together = graphs(*texts)
    for start in range(3):
        assert graphs(*texts[start::3]) == together[start::3]


@pytest.mark.parametrize("margin", [decoder.MARGIN, 1])
def test_the_heads_give_a_row_the_same_bits_in_any_batch(margin, monkeypatch):
    """Few graphs hang on the last bit, so equal graphs alone would not show it."""
    monkeypatch.setattr(decoder, "MARGIN", margin)  # 1 is too narrow on AVX2, which must be noticed
    weights, rng = load_file(SHIPPED_PARSER / HEADS), np.random.default_rng(0)
    for name in (name.removesuffix(".bias") for name in weights if name.endswith(".bias")):
        weight, bias = (weights[f"{name}.{part}"].astype("f") for part in ("weight", "bias"))
        rows = rng.normal(size=(250, weight.shape[1])).astype("f")
        with threadpool_limits(1):
            layer = decoder.Linear(weight, bias)
            together = layer(rows)
            for part in (slice(0, 1), slice(95, 98), slice(7, 250)):
                np.testing.assert_array_equal(layer(rows[part]), together[part], name)
        np.testing.assert_allclose(together, rows @ weight.T + bias, atol=1e-4)


def test_another_kind_of_cpu_has_its_own_signature_and_cache_entries(empty_cache, monkeypatch):
    if instruction_set() not in ("avx2", "avx512", "vnni"):
        pytest.skip("only an x86 CPU can be held to older instructions")
    record = {"image": "1", "text": "Two hens in green grass"}
    (own,) = api.parse_sg([record])
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX")
    result = capvar("parse-sg", stdin=[record])
    assert "from the cache" not in result.stderr
    assert "|cpu:avx@" in result.records[0]["made_by"]["parse-sg"] != own["made_by"]["parse-sg"]


@given(st.lists(st.sampled_from(["dog", ",", "and"]), max_size=300))
def test_windows_keep_every_word(words):
    parts = list(windows(words))
    assert [word for part in parts for word in part] == words
    assert max(map(len, parts)) <= MAX_WINDOW_WORDS


@given(st.lists(st.integers(1, 150), min_size=1, max_size=12), st.sampled_from([0, 100, 240]))
def test_passages_keep_every_word_and_fit_the_model(lengths, limit):
    words = [word for length in lengths for word in (STOP, *["dog"] * length)][1:]
    passages = [words[start:end] for start, end in passage_ranges(words, limit)]
    assert sum(passage.count("dog") for passage in passages) == sum(lengths)
    assert max(map(len, passages)) <= max(limit, MAX_WINDOW_WORDS)
    assert STOP not in {word for passage in passages for word in (passage[0], passage[-1])}


def test_factual_notation():
    notation = "( man:1 , pv:hold by , clock ) ,(clock,is,10:08), ( kettle ) , ( dog , v:lie"
    assert from_factual(notation) == {
        "objects": ["man", "clock", "kettle"],
        "attributes": [["clock", "10:08"]],
        "relations": [["man", "hold by", "clock"]],
    }


@pytest.mark.slow
def test_invented_objects_are_flagged_and_stay_out_of_the_union(tmp_path):
    scripted_t5(tmp_path, "( woman , talk on , phone )")
    record = {"image": "1", "text": "Perhaps a woman, who chats about the weather"}
    (result,) = capvar("parse-sg", "--model", tmp_path, stdin=[record]).records
    assert result["graph"]["relations"] == [["woman", "talk on", "phone"]]
    assert result["hedged"] == ["woman"]
    assert (result["flags"], result["ungrounded"]) == (["ungrounded"], ["phone"])
    for flags, objects in (("", ["woman"]), ("--keep-flagged", ["phone", "woman"])):
        (union,) = shell(f"capvar union --merge exact {flags}", [result]).records
        assert union["graph"]["objects"] == objects
    (again,) = capvar("parse-sg", stdin=[result]).records
    assert again["flags"] == [] and "ungrounded" not in again


def test_the_shipped_parser_is_small():
    assert sum(file.stat().st_size for file in SHIPPED_PARSER.rglob("*")) <= 30e6


@pytest.mark.realdata
def test_every_object_is_grounded(xm3600):
    for record in api.parse_sg(xm3600("en", "de", "zh", every=20)):
        text = record.get("text_en", record["text"])
        assert ungrounded_objects(record["graph"], text) == [], text


@pytest.mark.realdata
def test_set_match_on_factual_dev(data):
    import csv

    with (data / "factual" / "dev.csv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    found = graphs(*(row["caption"] for row in rows))

    def as_sets(graph):
        return {part: set(map(str, elements)) for part, elements in graph.items()}

    right = [as_sets(from_factual(row["scene_graph"])) for row in rows]
    assert sum(as_sets(a) == b for a, b in zip(found, right, strict=True)) >= 0.75 * len(rows)
