"""`import` takes the right columns and rows or asks, and spares what it reads."""

import json

import pyarrow
import pytest
from pyarrow import parquet

import capvar_cli as capvar


def imported(tmp_path, content, **options):
    (tmp_path / "a.csv").write_text(content, encoding="utf-8")
    return [(r.get("lang"), r["text"]) for r in capvar.import_(tmp_path / "a.csv", **options)]


IDS = ["harbour", "pasture", "market", "beach"]
KILN = [("en", "A kiln glows."), ("fr", "Un four brille.")]
WIDE = "photo,English,French,{}\nk.jpg,A kiln glows.,Un four brille.,{}\n".format


@pytest.mark.parametrize(
    "content",
    [
        "photo,description,comment\nk.jpg,A kiln glows.,redo this one\n",
        "photo,comment,alt text\nk.jpg,redo this one,A kiln glows.\n",
        "photo,Beschreibung,comment\nk.jpg,Ein Ofen glüht.,redo this one\n",
        "photo,caption,text\nk.jpg,A bakery front.,OPEN 7-18\n",
        "photo,text,description\nk.jpg,OPEN 7-18,A bakery front.\n",
        "photo,caption_1,caption_2,text\nk.jpg,A bakery front.,A shop.,\n",
        WIDE("comment", "redo this one"),
        WIDE("text", "OPEN 7-18"),
        WIDE("Ms,hr", "pending,approved"),
        WIDE("hr", "approved by the manager"),
        WIDE("cat", "pottery"),
        WIDE("German", "not started yet"),
        WIDE("pasture", "A shepherd leads the flock up the hill."),
        WIDE("id", "kiln"),
        WIDE("id", "old brick kiln"),
    ],
)
def test_a_doubtful_column_asks_for_map(tmp_path, content):
    with pytest.raises(capvar.CapvarError, match="--map text"):
        imported(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("image_name| comment_number| comment\n1.jpg| 0| A kiln .\n", [(None, "A kiln .")]),
        ("photo,text,comment\nk.jpg,A kiln.,redo this one\n", [(None, "A kiln.")]),
        ("photo,text,caption\nk.jpg,A kiln.,A kiln.\n", [(None, "A kiln.")]),
        (WIDE("hr", "Stara pec svijetli u mraku."), [*KILN, ("hr", "Stara pec svijetli u mraku.")]),
        (WIDE("id", "Tungku menyala."), [*KILN, ("id", "Tungku menyala.")]),
        (
            WIDE("Croatian,de,ja", "Peć,Ofen,窯"),
            [*KILN, ("hr", "Peć"), ("de", "Ofen"), ("ja", "窯")],
        ),
        (WIDE("comment_fr", "à refaire demain"), KILN),
        ("photo,caption\ncount1.jpg,2 dogs\n", [(None, "2 dogs")]),
        (WIDE("id,no,hr", "k_1,7,"), KILN),
    ],
)
def test_plain_columns_are_taken(tmp_path, content, expected):
    assert imported(tmp_path, content) == expected


@pytest.mark.parametrize(
    "last", ["Total,2,5", "Total,,5", "TOTAL:,2 captions,5", "Yhteensä,2,5", ",2,5", ",Sum,5"]
)
def test_a_sum_row_is_left_out_and_counted(tmp_path, capsys, last):
    rows = "photo,caption,words\ntotal.jpg,42,1\nTotal,A petrol station.,3\nk.jpg,Total,1\n"
    texts = [text for _, text in imported(tmp_path, f"{rows}{last}\n")]
    assert texts == ["42", "A petrol station.", "Total"]
    assert "1 row left out" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["A shepherd leads the flock.", "Ein Schäfer führt die Herde."])
def test_an_id_that_looks_like_a_language_is_no_column(tmp_path, text):
    (file := tmp_path / "a.json").write_text(json.dumps(dict.fromkeys(IDS, text)))
    with pytest.raises(capvar.CapvarError, match="--from name-to-caption"):
        capvar.import_(file)
    assert [record["image"] for record in capvar.import_(file, from_="name-to-caption")] == IDS


def test_a_sum_row_in_other_tables(tmp_path):
    assert imported(tmp_path, WIDE("words", "3") + "Total,1,1,3\n") == KILN
    assert imported(tmp_path, "a.jpg\tA hen\nb.jpg\tA fox\nTotal\t2\n")[-1] == (None, "A fox")


def test_an_exported_description_is_no_rival_of_the_text(tmp_path):
    record = {
        "image": "total",
        "lang": "en",
        "text": "2",
        "split": "val",
        "description": "A kiln glows.",
    }
    for layout in ("csv", "parquet"):
        capvar.export([record], to=layout, out=tmp_path / layout)
        assert capvar.import_(tmp_path / layout) == [record]


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("side", "side/tram.txt"),
        ("side", "side/tram.json"),
        ("side", "side/tram.jpg"),
        ("side", "link.jsonl"),
        ("hub", "hub/train/metadata.jsonl"),
        ("task", "task/raw/val.de"),
        ("task", "task/image_splits/val.txt"),
        ("coco", "coco/annotations/captions_train.json"),
        ("shards", "shard.jsonl"),
        ("run/1_samples_cap.jsonl", "run/1_results.json"),
    ],
)
def test_the_output_replaces_no_file_that_is_read(tmp_path, given, read):
    files = {
        **dict.fromkeys(["side/tram.txt", "side/tram.jpg", "task/raw/val.de"], "Eine Tram"),
        **dict.fromkeys(["side/tram.json", "run/1_results.json", "shards/notes.md"], "{}"),
        "hub/train/metadata.jsonl": json.dumps({"file_name": "a.jpg", "text": "A tram"}),
        "task/image_splits/val.txt": "1.jpg",
        "run/1_samples_cap.jsonl": json.dumps({"doc_id": 3, "filtered_resps": ["A hen"]}),
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    rows = [{"image": "1", "text": "A tram"}]
    capvar.export(rows, to="coco", out=tmp_path / "coco")
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "shards/a.parquet")
    (tmp_path / "shard.jsonl").symlink_to(tmp_path / "shards/a.parquet")
    (tmp_path / "link.jsonl").symlink_to(tmp_path / "side/tram.jpg")
    before = (tmp_path / read).read_bytes()
    with pytest.raises(capvar.UsageError, match=r"Name another file|names a picture"):
        capvar.import_(tmp_path / given, output=tmp_path / read)
    assert (tmp_path / read).read_bytes() == before
    new = (tmp_path / read).with_name("records.jsonl")
    for _ in range(2):  # a new file, and then the earlier output
        capvar.import_(tmp_path / given, output=new)
        assert len(new.read_text().splitlines()) == 1
