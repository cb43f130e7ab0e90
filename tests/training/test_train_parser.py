import json
import random
import subprocess
import tarfile
from itertools import permutations, product

import pytest
from helpers import CAPVAR, ROOT, capvar, jsonl
from tiny_models import tiny_bert

import capvar_cli as api
from capvar_cli import UsageError
from capvar_cli.graphs.graph import from_factual, without_numbers
from capvar_cli.graphs.parser.decoder import in_digits
from capvar_cli.graphs.parser.words import MAX_PASSAGE_WORDS
from capvar_cli.models.devices import placement
from capvar_cli.training.parser.augment import Composer, Narrator, Varier
from capvar_cli.training.parser.examples import align
from capvar_cli.training.parser.network import graph_of_example
from capvar_cli.training.parser.train import load_teachers

NOUNS, COLOURS = ["dog", "cat", "bench", "boat", "hen", "box"], ["red", "blue", "white"]
LINKS = {"on": "on", "under": "under", "sitting on": "sit on", "pulling": "pull"}
PAIRS = [
    (f"a {colour} {a} {link} the {b}", f"( {a} , is , {colour} ) , ( {a} , {LINKS[link]} , {b} )")
    for (a, b), colour, link in product(permutations(NOUNS, 2), COLOURS, LINKS)
]
GRAPHS = [(text, from_factual(graph)) for text, graph in PAIRS]


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    tiny_bert(folder / "base", " ".join(text for text, _ in PAIRS).split())
    rows = [f'{text};"{graph}"' for text, graph in PAIRS]
    (folder / "train.csv").write_text("\n".join(["Caption;Scene graph", *rows * 3]), "utf-16")
    (folder / "dev.csv").write_text("\n".join(["caption;scene_graph", *rows[::9]]))
    options = ["--base", folder / "base", "--epochs", 4, "--learning-rate", 0.002]
    return ["train-parser", folder / "train.csv", "--dev", folder / "dev.csv", *options]


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_working_parser(command, tmp_path):
    rows = capvar(*command, "--out", tmp_path / "whole").records
    assert [row["epoch"] for row in rows] == [1, 2, 3, 4]
    assert rows[-1]["loss"] < rows[0]["loss"] and rows[-1]["set_match"] >= 90
    text = [{"text": "A blue hen sitting on the boat."}]
    (record,) = capvar("parse-sg", "--model", tmp_path / "whole", stdin=text).records
    assert record["graph"] == from_factual("( hen , is , blue ) , ( hen , sit on , boat )")

    broken = [*map(str, command), "--out", str(tmp_path / "broken")]
    with subprocess.Popen([CAPVAR, *broken], stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["epoch"] == 1
        process.kill()
    assert "--resume" in capvar(*broken, status=2).stderr
    assert capvar(*broken, "--resume").records[-1]["loss"] == rows[-1]["loss"]
    for name in ("model.bin", "heads.safetensors"):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


@pytest.mark.slow
def test_a_student_learns_from_its_teachers_and_not_from_the_graphs(command, tmp_path):
    teachers = []
    for seed in (1, 2):
        teachers += ["--teacher", tmp_path / str(seed)]
        capvar(*command, "--as-teacher", "--seed", seed, "--epochs", 6, "--out", teachers[-1])
    text = [{"text": "A blue hen sitting on the boat."}]
    assert "--teacher" in capvar("parse-sg", "--model", teachers[1], stdin=text, status=2).stderr

    misleading = [
        {"text": text, "graph": {**graph, "relations": [graph["relations"][0][::-1]]}}
        for text, graph in GRAPHS
    ]
    (tmp_path / "misleading.jsonl").write_bytes(jsonl(misleading))
    (tmp_path / "more.jsonl").write_bytes(jsonl({"text": text} for text, _ in PAIRS))
    student = ["train-parser", tmp_path / "misleading.jsonl", *command[2:], "--epochs", 8]
    student += ["--unlabelled", tmp_path / "more.jsonl", "--out", tmp_path / "student"]
    result = capvar(*student, *teachers)
    assert result.records[-1]["set_match"] >= 90
    assert f"{len(PAIRS)} texts labelled by the teachers" in result.stderr
    assert str(tmp_path / "1") not in (tmp_path / "student" / "parser.json").read_text()


def test_unlabelled_texts_need_a_teacher_and_some_text(tmp_path):
    (tmp_path / "train.csv").write_text("caption,scene_graph\na dog,( dog )\n")
    (tmp_path / "more.csv").write_text("caption\n")
    command = ["train-parser", "train.csv", "--out", "out", "--unlabelled", "more.csv"]
    assert "Add --teacher" in capvar(*command, status=2, cwd=tmp_path).stderr
    assert "has no text" in capvar(*command, "--teacher", ".", status=2, cwd=tmp_path).stderr


def test_numpy_and_torch_decode_alike(tmp_path):
    tiny_bert(tmp_path / "base", [".", *" ".join(text for text, _ in PAIRS).split()])
    records = [{"text": text, "graph": graph} for text, graph in GRAPHS]
    options = {"base": str(tmp_path / "base"), "epochs": 3, "composed": 1, "learning_rate": 0.002}
    api.train_parser(records, out=tmp_path / "parser", device="cpu", **options)
    rng = random.Random(0)
    texts = [". ".join(text for text, _ in rng.sample(PAIRS, 1 + n % 3)) for n in range(90)]
    teachers, _ = load_teachers([tmp_path / "parser"], placement("cpu"))
    in_torch = teachers.parse(texts, MAX_PASSAGE_WORDS)
    parsed = api.parse_sg([{"text": text} for text in texts], model=str(tmp_path / "parser"))
    in_numpy = [without_numbers(record["graph"]) for record in parsed]
    assert sum(bool(graph["relations"]) for graph in in_numpy) > 80
    # int8 tips a few close decisions.
    assert sum(a == b for a, b in zip(in_torch, in_numpy, strict=True)) >= 80
    with pytest.raises(UsageError, match="only 1"):
        api.train_parser(records, out=tmp_path / "deep", layers=2, **options)


def test_format_1_parses_as_it_did_and_resumes(tmp_path, monkeypatch):
    """A run of five epochs, stopped after four. Its checkpoint's numbers are rounded, for size."""
    with tarfile.open(ROOT / "tests" / "stored" / "parser-format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    stored = [json.loads(line) for line in (tmp_path / "parsed.jsonl").read_text().splitlines()]
    texts = [{"text": record["text"]} for record in stored]

    def parsed():
        return [record["graph"] for record in api.parse_sg(texts, model="parser", no_cache=True)]

    assert parsed() == [record["graph"] for record in stored]
    options = {"base": "base", "epochs": 5, "learning_rate": 0.002}
    (row,) = api.train_parser("train.csv", out="parser", resume=True, **options)
    assert row["epoch"] == 5 and parsed() == [record["graph"] for record in stored]

    # Its signature and cached graphs are the old ones, so a count must stay a word as well.
    tokenizer = tmp_path / "parser" / "tokenizer.json"
    tokenizer.write_text(tokenizer.read_text().replace('"red"', '"seven"'))
    texts = [{"text": "a seven dog on the cat"}]
    assert parsed()[0]["attributes"] == [["dog", "seven"]]


def test_a_parser_from_a_later_release_or_a_damaged_one_is_named(tmp_path):
    for manifest, message in (('{"format": 99}', "newer capvar"), ("{", "damaged")):
        (tmp_path / "parser.json").write_text(manifest)
        result = capvar("parse-sg", "--model", tmp_path, stdin=[{"text": "a"}], status=1)
        assert message in result.stderr


def test_alignment_learns_rewrites_and_drops_absent_objects():
    pairs = [(f"two {noun}s", f"( {noun}s , is , 2 )") for noun in NOUNS]
    pairs += [("a side walk", "( sidewalk )")] * 2 + [("a cliff", "( fence )")]
    examples, labels = align((text, from_factual(graph)) for text, graph in pairs)
    assert len(examples) == len(pairs) - 1
    assert (labels.attribute_names, labels.object_names) == (
        {"two": "2"},
        {"side walk": "sidewalk"},
    )


def test_alignment_of_a_paragraph_takes_the_mentions_that_say_it():
    text = "A white Vespa by a wall. It has fifteen mirrors. The wall is white, and ivy covers it."
    graph = from_factual(
        "(Vespa,white) (wall,white) (Vespa,by,wall) (Vespa,have,mirrors) (mirrors,15) "
        "(ivy,cover,wall) (ivy,in,pot)"
    )
    (example,), labels = align([(text, graph)])
    assert [(o.start, v.start) for o, v in example.attributes] == [(2, 1), (13, 15), (10, 9)]
    assert [(r.subject.start, r.object.start) for r in example.relations] == [
        (2, 5),
        (2, 10),
        (18, 13),
    ]
    assert graph_of_example(example, labels)["attributes"][2] == ["mirrors", "15"]


@pytest.mark.parametrize(
    ("name", "digits"),
    [("twenty-one", "21"), ("dozen", "12"), ("three hundred", "300"), ("two-storey", "two-storey")],
)
def test_counts_are_digits(name, digits):
    assert in_digits(name) == digits


@pytest.mark.parametrize("maker", [Composer, Narrator])
def test_composed_captions_keep_their_labels_on_the_right_words(maker):
    composed = maker(align(GRAPHS)[0]).compose(500, random.Random(0))
    assert max(len(example.words) for example in composed) > 25
    for example in composed:
        for owner, value in example.attributes:
            assert owner in example.objects and example.text(value) in COLOURS
        for relation in example.relations:
            assert {relation.subject, relation.object} <= set(example.objects)
            if relation.verb:
                assert example.words[relation.verb_at].startswith(relation.verb)


def test_a_pronoun_gives_its_edges_to_what_it_means_and_a_denied_noun_is_no_object():
    texts = {"a hen on a box": "(hen,on,box)", "the hen pulling a boat": "(hen,pull,boat)"}
    examples, labels = align((text, from_factual(graph)) for text, graph in texts.items())
    composed = {
        " ".join(example.words): graph_of_example(example, labels)
        for example in Narrator(examples).compose(3000, random.Random(0))
    }
    assert composed["a hen on a box without boat"] == from_factual("(hen,on,box)")
    assert composed["the hen pulling a boat . it is on a box"] == from_factual(
        "(hen,pull,boat) (hen,on,box)"
    ) | {"objects": ["hen", "boat", "box"]}


def test_varied_texts_have_objects_where_the_old_ones_did():
    examples, rng = align(GRAPHS)[0], random.Random(0)
    varier = Varier(examples)
    varied = [varier.vary(example, rng) for example in examples]
    assert 0.2 < sum(a != b for a, b in zip(varied, examples, strict=True)) / len(varied) < 0.9
    assert {example.text(span) for example in varied for span in example.objects} == set(NOUNS)
