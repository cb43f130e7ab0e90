import inspect
import itertools
import json
import math
import os
import re
import subprocess
import sys

import datasets
import pandas as pd
import polars as pl
import pytest
from helpers import EXAMPLES, ROOT, capvar, keyed, parsed

import capvar_cli as library

CAPTIONS = [json.loads(line) for line in EXAMPLES.read_bytes().splitlines()]


def test_importing_loads_no_library():
    code = "import sys, capvar_cli; print({'numpy', 'typer', 'orjson'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_each_command_is_a_function_with_its_options():
    commands = re.findall(r"(?m)^  ([a-z][a-z-]+)  +[A-Z]", capvar("--help").stdout)
    functions = {"import_" if name == "import" else name.replace("-", "_") for name in commands}
    assert functions == {name for name in library.__all__ if name.islower()}
    for name in functions - {"study"}:
        keywords = inspect.signature(getattr(library, name)).parameters
        assert {"output", "quiet", "stream"} <= keywords.keys()
    assert inspect.signature(library.compare).parameters["correction"].default == "holm"
    assert library.MEASURES["objects"].label and issubclass(library.METRICS["bleu"], library.Metric)
    assert isinstance(library.FORMATS["coco"], library.Format)


SCRIPT = """
import capvar_cli as capvar

unions = capvar.union(capvar.parse_sg([{"image": 1, "text": "A hen"}]), by=["image"], quiet=True)
rows = capvar.coverage(unions, size=2, set=[["de", "fr"]], jobs=2)
capvar.study("analyze", "my-study", rating="stars")
capvar.coverage(rows, sise=2)
capvar.coverage(rows, size="two")
capvar.compare(rows, correction="Holm")
capvar.study("serve", "my-study", prot=80)
unions[0]["mentons"]
capvar.unoin
"""


def test_mypy_checks_a_users_script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    # Other packages are left unread, which would take a minute and has no bearing on the API.
    options = ["--strict", "--no-site-packages", "--follow-imports=silent", "script.py"]
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", *options],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    lines = re.findall(r"(?m)^script.py:(\d+): error", checked.stdout)
    assert sorted(set(map(int, lines))) == [7, 8, 9, 10, 11, 12], checked.stdout
    assert 'Unexpected keyword argument "sise"' in checked.stdout


def test_streams_read_their_input_as_they_go_and_count_apart(capsys):
    endless = ({"text": f"A hen and {number} cows"} for number in itertools.count(2))
    graphs = library.parse_sg(library.check(endless, keep_strays=True, stream=True), stream=True)
    assert [next(graphs)["graph"]["objects"] for _ in range(2)] == [["hen", "cows"]] * 2
    some = library.sample(CAPTIONS, images=2, stream=True)
    assert len(list(library.parse_sg(some, stream=True, no_cache=True))) == 12
    closing = capsys.readouterr().err.splitlines()
    assert [line.partition(":")[0] for line in closing] == ["capvar sample", "capvar parse-sg"]
    assert closing[1].endswith(": 12 records")


def test_what_the_system_refuses_is_a_capvar_error(tmp_path):
    (tmp_path / "trams.jsonl").touch()
    with pytest.raises(library.CapvarError, match=r"--out .*trams.jsonl is a file"):
        library.export(CAPTIONS, to="csv", out=tmp_path / "trams.jsonl/set")
    with pytest.raises(library.CapvarError, match="aaa: File name too long"):
        library.split(CAPTIONS, output=tmp_path / ("a" * 300))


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


def test_records_are_checked_as_on_the_command_line():
    with pytest.raises(library.CapvarError, match="line 2: `text` is a number"):
        library.parse_sg([{"text": "A hen"}, {"text": 7}], on_error="stop")
    with pytest.raises(library.UsageError, match="record 1 is not JSON"):
        library.parse_sg([{"text": object()}])


def test_the_missing_values_of_pandas_are_no_flags_or_errors():
    records = [parsed(1, "en", [name], flags=math.nan, error=math.nan) for name in ("hen", "cow")]
    (union,) = library.union(records, merge="exact")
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
