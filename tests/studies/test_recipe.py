"""examples/concadia, with real models and simulated participants."""

import json
import re
import sqlite3
import subprocess
from contextlib import closing

import pytest
from helpers import ROOT
from taking_part import CHECK, CONDITIONS, SLIDERS, client_of, enrolled


@pytest.mark.slow
@pytest.mark.realdata
@pytest.mark.timeout(3600)
def test_pairs_become_a_describer_a_study_and_its_report(data, tmp_path):
    settings = {
        **{"DATA": data / "concadia/wiki_split_sample.json", "IMAGES": data / "concadia/images"},
        **{"RESPLIT": 1, "RATIOS": "75,10,15", "PRETRAINED_EPOCHS": 1},
        **{"PARTICIPANTS": 4, "PORT": 0, "OUT": tmp_path},
    }
    command = ["make", "-C", ROOT / "examples/concadia", "study"]
    command += [f"{name}={value}" for name, value in settings.items()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as make:
        said = ""
        while not (url := re.search(r"http://127.0.0.1:\d+/", said)):
            line = make.stderr.readline()
            assert line, said
            said += line
        items = json.loads((tmp_path / "study/study.json").read_text())["items"]
        query = "SELECT item FROM trials JOIN participants ON number = participant WHERE id = ?"
        for name in "abcd":
            with client_of(url[0]) as client:
                run = enrolled(client, name).url
                with closing(sqlite3.connect(tmp_path / "study/responses.sqlite")) as database:
                    given = database.execute(f"{query} ORDER BY position", [name]).fetchall()
                for position, (item,) in enumerate(given):
                    is_check = item is not None and items[item]["stratum"] == CHECK
                    ticked = {"unrelated": "on"} if is_check and name != "d" else {}
                    client.post(run, data={"position": position, **SLIDERS, **ticked})
        said += make.stderr.read()
    assert make.returncode == 0, said
    sources = {"human", "description-pretrained", "caption-pretrained"}
    assert {item["shown"]["source"] for item in items} == sources
    rows = list(map(json.loads, (tmp_path / "study.jsonl").read_text().splitlines()))
    assert [row["who"] for row in rows if row.get("who")] == [["d"]]
    means = {r["group"]: r["mean"] for r in rows if "mean" in r and r["measure"] == "imagine"}
    assert means == dict.fromkeys(CONDITIONS, 0.25)
    page = (tmp_path / "study.html").read_text()
    assert "What did people say?" in page and "How did training go?" in page
