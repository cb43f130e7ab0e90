"""Where output may go, in which format, and what a killed run leaves."""

import gzip
import time

import pytest
from helpers import capvar, jsonl, shell, start

CAPTIONS = jsonl([{"image": str(n), "text": "A hen"} for n in range(10)])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.jsonl").write_bytes(CAPTIONS)
    (tmp_path / "link.jsonl").symlink_to("f.jsonl")
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        "union f.jsonl -o f.jsonl",
        "sample --images 1 -o link.jsonl < f.jsonl",
        "parse-sg f.jsonl >> f.jsonl",
        "split < f.jsonl >> link.jsonl",
        "split f.jsonl --on-error skip -o f.jsonl",
        "parse-sg f.jsonl --shard 0/2 -o f.jsonl",
        "translate f.jsonl --resume -o f.jsonl",
        "score --references f.jsonl -o f.jsonl",
        "score f.jsonl --references <(cat f.jsonl) --summary -o f.jsonl",
    ],
)
def test_an_input_is_never_lost_to_the_output(folder, line):
    assert "the input" in shell(f"capvar {line}", status=2).stderr
    assert (folder / "f.jsonl").read_bytes() == CAPTIONS


def test_a_command_that_passes_every_record_on_may_replace_its_input(folder):
    capvar("split", "f.jsonl", "-o", "f.jsonl")
    assert (folder / "f.jsonl").read_text().count('"split":"train"') == 8


def test_the_ending_picks_a_summarys_format(folder):
    for name, start_of_it in {"t.csv.gz": b"group,", "t.MD": b"| ", "t.tex": b"\\begin"}.items():
        capvar("stats", "f.jsonl", "-o", name)
        content = (folder / name).read_bytes()
        assert (gzip.decompress(content) if ".gz" in name else content).startswith(start_of_it)
    capvar("stats", "f.jsonl", "-o", "t.csv", "--format", "jsonl")
    assert (folder / "t.csv").read_text().startswith("{")


@pytest.mark.parametrize("line", ["split -o t.csv", "split -o t.parquet", "stats -o t.sarif"])
def test_an_ending_that_would_mislead_is_refused(folder, line):
    assert "capvar export" in capvar(*line.split(), "f.jsonl", status=2).stderr
    assert not list(folder.glob("*t.*"))


def test_the_next_run_removes_what_a_killed_one_left_and_spares_a_running_one(folder):
    with start("split", "-o", "out.jsonl") as waiting:
        deadline = time.monotonic() + 60
        while len(parts := list(folder.glob(".part-*"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.02)
        capvar("split", "f.jsonl", "-o", "out.jsonl")
        assert list(folder.glob(".part-*")) == parts != []
        waiting.kill()
    capvar("split", "f.jsonl", "-o", "out.jsonl")
    assert not list(folder.glob(".part-*"))
