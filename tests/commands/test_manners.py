import gzip
import json
import os
import pty
import signal
import sys

import pytest
from helpers import EXAMPLES, capvar, jsonl, next_line, shell, start

REST = "capvar union --merge exact | capvar coverage --measure objects | capvar compare"
DOG = {"text": "A dog"}
MIXED = jsonl([DOG, {"txt": "A cat", "n": 1}, {"text": 5}, {"text": "Ein Hund", "lang": "de"}, DOG])


def test_bad_records_pass_on_with_an_error():
    result = capvar("parse-sg", stdin=MIXED, status=3)
    errors = [record.get("error", "") for record in result.records]
    assert [bool(error) for error in errors] == [False, True, True, True, False]
    assert "the fields are: txt, n" in errors[1] and "a number" in errors[2]
    assert "capvar translate" in errors[3]
    assert "stdin, line 2" in result.stderr and "3 failed" in result.stderr
    assert capvar("parse-sg", stdin=result.stdout, status=3).records == result.records


def test_on_error_stop_and_skip():
    stopped = capvar("parse-sg", "--on-error", "stop", stdin=MIXED, status=1).records
    assert ["graph" in stopped[0], list(stopped[1]), len(stopped)] == [True, ["capvar_abort"], 2]
    skipped = capvar("parse-sg", "--on-error", "skip", stdin=MIXED + b"{oops\n")
    assert len(skipped.records) == 2 and "4 skipped" in skipped.stderr


def test_a_stage_that_stops_leaves_no_table_and_one_error():
    content = EXAMPLES.read_bytes() + b"{oops\n"
    result = shell(f"capvar parse-sg | {REST}", content, status=1)
    assert [list(record) for record in result.records] == [["capvar_abort"]]
    assert result.stderr.count("\n") == 1 and "line 181" in result.stderr
    assert shell(f"capvar parse-sg | {REST} --format table", content, status=1).stdout == ""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's pipes")
def test_a_stage_that_is_killed_leaves_no_table():
    with start("parse-sg") as first:
        second = start("parse-sg", stdin=first.stdout)
        first.stdin.write(jsonl([{"image": "1", **DOG}]))
        first.stdin.flush()
        received = next_line(second.stdout)
        first.kill()
    rest, complaint = second.communicate()
    assert second.returncode == 1 and b"was killed" in complaint
    assert shell(f"cat | {REST} --format table", received + rest, status=1).stdout == ""


def test_a_saved_abort_is_explained(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(jsonl([{"capvar_abort": "parse-sg: disk full"}]))
    assert "disk full" in capvar("union", tmp_path / "a.jsonl", status=1).stderr


def test_empty_input_gives_empty_output():
    assert shell(f"capvar parse-sg | {REST} --format table").stdout == ""


def test_trickling_input_streams_and_ctrl_c_leaves_whole_lines():
    with start("parse-sg") as process:
        for text in ("dog", "cat"):
            process.stdin.write(jsonl([{"text": f"A {text}"}]))
            process.stdin.flush()
            assert json.loads(next_line(process.stdout))["graph"]["objects"] == [text]
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert "capvar_abort" in json.loads(process.stdout.read())
        assert process.stderr.read() == b""


def test_head_ends_quietly():
    result = shell("capvar parse-sg | head -n 1", [DOG] * 5000)
    assert len(result.records) == 1 and result.stderr == ""


def test_a_terminal_is_told_what_is_awaited():
    ours, theirs = pty.openpty()
    with start("parse-sg", stdin=theirs) as process:
        assert b"waiting for records" in next_line(process.stderr)
        os.write(ours, b"\x04")
        assert process.wait(30) == 0


def test_output_files_are_whole_or_untouched(tmp_path):
    target = tmp_path / "out.jsonl.gz"
    assert capvar("parse-sg", "-q", "-o", target, stdin=[DOG]).stderr == ""
    capvar("parse-sg", "-o", target, stdin=jsonl([DOG, DOG]) + b"{oops", status=1)
    assert json.loads(gzip.decompress(target.read_bytes()))["graph"]["objects"] == ["dog"]
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["parse-sg", "absent.jsonl"], "no such file"),
        (["parse-sg", "--model", "./absent"], "not a folder"),
        (["union", "-o", "absent/out.jsonl"], "does not exist"),
        (["coverage", "--measure", "colour"], "Choose from objects"),
    ],
)
def test_usage_errors(arguments, message):
    result = capvar(*arguments, status=2)
    assert message in result.stderr
    assert [list(record) for record in result.records] == [["capvar_abort"]]


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_full_disk_is_one_message():
    assert "No space left" in shell("capvar parse-sg >/dev/full", [DOG], status=1).stderr


@pytest.mark.parametrize(
    ("pipeline", "remedy"),
    [
        ("capvar union", "Run `capvar parse-sg` first"),
        ("capvar parse-sg | capvar coverage", "Run `capvar union` first"),
        ("capvar parse-sg | capvar compare", "Run `capvar union | capvar coverage` first"),
        (
            "capvar parse-sg | capvar union --merge exact --by image,lang | capvar coverage",
            "without --by",
        ),
    ],
)
def test_a_skipped_stage_is_named(pipeline, remedy):
    stderr = shell(pipeline, [{"image": "1", **DOG}], status=1).stderr
    assert remedy in stderr and "line 1" in stderr


def test_help_and_parsing_import_nothing_heavy():
    def imported(*arguments):
        environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1", "HF_HUB_OFFLINE": "1"}
        lines = capvar(*arguments, stdin=[DOG], env=environment).stderr.splitlines()
        return {line.rpartition("|")[2].strip() for line in lines}

    assert not imported("--help") & {"numpy", "rich", "orjson"}
    modules = imported("parse-sg")
    assert "ctranslate2" in modules and not modules & {"torch", "transformers", "spacy", "scipy"}
