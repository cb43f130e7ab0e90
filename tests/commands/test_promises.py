"""What was written against a release, or stored by it, keeps working.

Each folder of tests/stored was made by the commit that it is named after, from model-written texts
and a simulated participant. flags.json has each command's options, with their choices.
"""

import json
import shutil

import pytest
from helpers import ROOT, capvar, keyed
from manual import outline

import capvar_cli

STORED = ROOT / "tests/stored/e78f4ae"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(STORED, tmp_path / "stored"))
    return folder


def saved(name):
    return [json.loads(line) for line in (STORED / f"{name}.jsonl").read_bytes().splitlines()]


def assert_holds(found, released):
    """Fields may be added, and signatures may change."""
    for row, old in zip(found, released, strict=True):
        for name in old.keys() - {"made_by"}:
            assert row[name] == (pytest.approx(v) if isinstance(v := old[name], float) else v), name


def test_every_released_flag_and_choice_is_still_there():
    pages = {page.name: page for page in outline().below}
    for command, released in json.loads((STORED / "flags.json").read_text()).items():
        flags = {flag: option for option in pages[command].options for flag in option.flags}
        for flag, choices in released.items():
            assert not flags[flag].choices or {*choices} <= {*flags[flag].choices}, (command, flag)
            assert choices or not flags[flag].choices, (command, flag)


def test_stored_records_give_the_figures_that_they_gave(stored):
    rows = capvar("coverage", "unions.jsonl", "--measure", "objects").records
    assert_holds(rows, saved("coverage"))
    found, released = (
        keyed(rows, "set", "measure")
        for rows in (capvar("compare", "coverage.jsonl").records, saved("compare"))
    )
    for key, row in released.items():
        assert [found[key].get(name) for name in ("mean", "gain")] == [row["mean"], row.get("gain")]
    page = capvar("report", "compare.jsonl", "summaries.jsonl", "unions.jsonl").stdout
    assert page.count('<section id="part-') == 6 and saved("unions")[0]["image"] in page


def test_answers_that_were_paid_for_come_from_the_stored_cache(stored, monkeypatch):
    monkeypatch.setenv("CAPVAR_CACHE", str(stored))
    options = ["--endpoint", "http://127.0.0.1:1/v1", "--model", "scripted", "--retries", 0]
    captions = capvar("caption", "photos", "--lang", "de", *options).records
    assert_holds(capvar("translate", *options, stdin=captions).records, saved("captioned"))


def test_a_stored_study_gives_its_answers(stored):
    assert_holds(capvar("study", "export", "study").records, saved("answers"))


def test_a_stored_describer_writes_what_it_wrote(stored):
    assert_holds(capvar_cli.describe("pairs.jsonl", model="describer"), saved("described"))
