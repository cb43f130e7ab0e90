import inspect
import json
import math
import os
import subprocess
import sys

import datasets
import pandas as pd
import polars as pl
import pytest
from helpers import EXAMPLES, capvar, keyed, parsed

import capvar_cli as library
from capvar_cli.analyses.compare import CompareSettings, compare_sets
from capvar_cli.api import NAMES
from capvar_cli.graphs.links import MergeSettings
from capvar_cli.graphs.union import union_graphs

CAPTIONS = [json.loads(line) for line in EXAMPLES.read_bytes().splitlines()]


def test_importing_loads_no_library():
    code = "import sys, capvar_cli; print({'numpy', 'typer', 'orjson'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_each_command_is_a_function_with_its_options():
    for name in NAMES:
        assert callable(getattr(library, {"import": "import_"}.get(name, name.replace("-", "_"))))
    assert all(getattr(library, name) for name in library.__all__)
    assert inspect.signature(library.compare).parameters["correction"].default == "holm"


@pytest.mark.parametrize(
    "form",
    [
        iter,
        pd.DataFrame,
        lambda records: pd.DataFrame(records).convert_dtypes().set_index("image"),
        pl.DataFrame,
        lambda records: datasets.Dataset.from_pandas(pd.DataFrame(records)),
        lambda _: str(EXAMPLES),
    ],
    ids=["iterator", "pandas", "pandas-indexed", "polars", "datasets", "path"],
)
def test_any_input_gives_the_commands_figures(form, example_graphs):
    graphs = library.parse_sg(form(CAPTIONS))
    assert [record["graph"] for record in graphs] == [record["graph"] for record in example_graphs]
    assert {type(record) for record in graphs} == {dict}


def test_the_main_job_through_data_frames(example_unions):
    rows = library.coverage(
        pd.DataFrame(example_unions), size=2, measure=["objects"], set=[["de", "en"]]
    )
    found = library.compare(pd.DataFrame(rows))
    options = ["--size", 2, "--measure", "objects", "--set", "de,en"]
    piped = capvar("coverage", *options, stdin=example_unions).stdout
    assert found == capvar("compare", stdin=piped).records
    assert "Objects named" in found._repr_html_() and len(pd.DataFrame(found)) == len(found)


def test_outputs_formats_and_second_inputs(example_unions, tmp_path):
    assert library.stats(CAPTIONS, by=["lang"], format="csv").startswith("group,")
    assert library.sample(CAPTIONS, images=2, output=tmp_path / "two") == tmp_path / "two"
    assert len((tmp_path / "two").read_bytes().splitlines()) == 12
    reference = [{"image": union["image"], "objects": ["zorblat"]} for union in example_unions]
    assert library.missing(example_unions, reference=reference)[-1]["covered_share"] == 0
    ratings = [{"participant": n % 5, "item": n % 7, "stars": 2} for n in range(35)]
    assert library.study("analyze", ratings, rating="stars")[0]["mean"] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correction": "Holm"}, "holm"),
        ({"resamples": 3}, "100"),
        ({"colour": "red"}, "no option `colour`"),
        ({"quiet": "no"}, "True or False"),
    ],
)
def test_options_are_checked_as_on_the_command_line(options, message):
    with pytest.raises(library.UsageError, match=message):
        library.compare([], **options)


def test_records_are_checked_as_on_the_command_line(example_rows):
    with pytest.raises(library.CapvarError, match="line 2: `text` is a number"):
        library.parse_sg([{"text": "A hen"}, {"text": 7}], on_error="stop")
    with pytest.raises(library.UsageError, match="record 1 is not JSON"):
        library.parse_sg([{"text": object()}])
    with pytest.raises(library.UsageError, match="Holm"):
        compare_sets(example_rows, CompareSettings(correction="Holm"))


def test_the_missing_values_of_pandas_are_no_flags_or_errors():
    records = [parsed(1, "en", [name], flags=math.nan, error=math.nan) for name in ("hen", "cow")]
    (union,) = union_graphs(records, MergeSettings("exact"))
    assert union["graph"]["objects"] == ["cow", "hen"] and "left_out" not in union


def test_users_columns_may_have_the_names_of_capvars_fields():
    records = [{**record, "set": "a", "groups": ["b"], "group": "c"} for record in CAPTIONS[:6]]
    assert {record["set"] for record in library.parse_sg(records)} == {"a"}
    row = keyed(library.stats(records, by="group,lang"), "group")["c/de"]
    assert (row["by_group"], row["lang"], row["texts"]) == ("c", "de", 2)


OUTSIDE = """
import numpy as np
from capvar_cli.measures.sets import Measure

class Letters(Measure):
    name, label = "letters", "Different letters"

    def for_image(self, image):
        letters = [set(caption["text"]) for caption in image.captions]
        return lambda draws: np.array([len(set().union(*(letters[at] for at in d))) for d in draws])
"""
PROJECT = """
[project]
name = "letters"
version = "1"
entry-points."capvar.measures".letters = "letters:Letters"
[build-system]
build-backend = "hatchling.build"
requires = []
"""


def test_a_measure_from_another_package_reaches_help_tables_and_the_report(tmp_path, monkeypatch):
    (tmp_path / "letters.py").write_text(OUTSIDE)
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    install = ["install", "-q", "--no-index", "--no-build-isolation", "--target", "site", "."]
    subprocess.run([sys.executable, "-m", "pip", *install], cwd=tmp_path, check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    records = [
        {"image": image, "source": source, "text": text}
        for image in range(12)
        for source, text in [("a", "ab"), ("b", "cde")] * 2
    ]
    assert "letters" in capvar("coverage", "--help").stdout
    rows = capvar("coverage", "--group", "source", "--measure", "letters", stdin=records).records
    assert [row["letters"] for row in rows[:3]] == [2, 3, 5]
    assert "Different letters" in capvar("compare", "--format", "table", stdin=rows).stdout
    assert (
        "Different letters" in capvar("report", stdin=capvar("compare", stdin=rows).stdout).stdout
    )
