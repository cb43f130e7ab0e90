"""Other tools' files, written small to their owners' descriptions. The texts are model-written."""

import csv
import gzip
import io
import json
import tarfile
import zipfile
from collections import Counter
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from helpers import capvar, jsonl
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pyarrow import parquet

import capvar_cli
from capvar_cli import CapvarError


def png(width):
    Image.new("RGB", (width, 2)).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, bytes | str) else json.dumps(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


def tar(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def read(paths, *names, **options):
    records = capvar_cli.import_(paths, **options)
    return [tuple(record.get(name) for name in ("image", "text", *names)) for record in records]


def as_sheets(folder, name, rows):
    """As a workbook, and as spreadsheets in two countries export it."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    folder.mkdir(parents=True, exist_ok=True)
    book.save(folder / f"{name}.xlsx")
    yield folder / f"{name}.xlsx"
    for ending, delimiter, encoding in (("csv", ";", "utf-8-sig"), ("tsv", "\t", "utf-16")):
        csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
        yield saved(folder / f"{name}.{ending}", text.getvalue().encode(encoding))


URL = "https://example.org/1.jpg?a=1,2"
VIZWIZ = {"image_id": 1, "is_precanned": False, "is_rejected": False, "id": 1, "caption": "A can"}
TEXTCAPS = {"image_id": "0a", "caption_id": 2, "set_name": "val", "reference_strs": ["A", "B"]}
LOGGED = {"doc_id": 3, "target": "['A']", "filtered_resps": ["A hen"]}
FILES = {
    "names.json": (
        {"pier.jpg": "A pier.", "7": ["A mill.", "Sails."]},
        [("pier.jpg", "A pier.", None), ("7", "A mill.", None), ("7", "Sails.", None)],
    ),
    "half.json": ([{"image_id": 1, "caption": "A \ud83d"}] * 2, [("1", "A ?")] * 2),
    "nested.json": ({"a.png": {"caption": "A hen", "source": "m"}}, [("a.png", "A hen", "m")]),
    "one.json": ({"image": "1.jpg", "caption_1": "A hen"}, [("1.jpg", "A hen", None)]),
    "cc3m.tsv": (f'" Hi, a sign\t{URL}\nA, b"\t{URL}\n', [(URL, '" Hi, a sign'), (URL, 'A, b"')]),
    "cc12m.tsv": (f"{URL}\tA hen\n", [(URL, "A hen")]),
    "trailing.tsv": (f"A hen\t{URL}\t\n", [(URL, "A hen")]),
    "own.csv": ("index,image,prediction\n0,a.jpg,A hen\n", [("a.jpg", "A hen", "own")]),
    "two.tar": (
        tar({"a.long.txt": b"A red hen", "a.png": png(1), "a.txt": b"A\r\nhen"}),
        [("a", "A\nhen")],
    ),
    "cc3m.csv": (f'"A hen, red","{URL}"\r\n', [(URL, "A hen, red")]),
    "laion.csv": (f'URL,TEXT\n"{URL}",A hen\n', [(URL, "A hen")]),
    "bare.tsv": (
        "A tug, a barge\tq.jpg\nRed, blue\tr.jpg\n",
        [("q.jpg", "A tug, a barge"), ("r.jpg", "Red, blue")],
    ),
    "quotes.tsv": (
        'image\ttext\n1\t"Open\n2\tA cart\n3\tWelcome"\n',
        [("1", '"Open'), ("2", "A cart"), ("3", 'Welcome"')],
    ),
    "iiw.jsonl": (
        jsonl([{"IIW": "A bee", "IIW-P5B": "A fly", "image/key": "a_1", "objects": []}]),
        [("a_1", "A bee", "IIW"), ("a_1", "A fly", "IIW-P5B")],
    ),
    "docci_test.jsonl": (
        jsonl([{"DOCCI": "A fly", "IIW": "A bee", "image": "t_1", "metrics/Tldr": "Neutral"}]),
        [("t_1", "A bee", "IIW"), ("t_1", "A fly", "DOCCI")],
    ),
    "docci_descriptions.jsonlines": (
        jsonl(
            [{"example_id": "t_1", "split": "test", "image_file": "t_1.jpg", "description": "A"}]
        ),
        [("t_1", "A", "human", "test", "t_1.jpg")],
    ),
    "TextCaps_0.1_val.json": (
        {"dataset_name": "textcaps", "data": [{**TEXTCAPS, "caption_str": t} for t in "AB"]},
        [("0a", text, "human", "val", "0a.jpg") for text in "AB"],
    ),
    "vizwiz.json": (
        {
            "images": [{"file_name": "V.jpg", "id": 1}],
            "annotations": [
                {**VIZWIZ, "is_precanned": True},
                {**VIZWIZ, "is_rejected": True},
                VIZWIZ,
            ],
        },
        [("1", "A can", "human", None, "V.jpg")],
    ),
    "org__model/20250101_120000_samples_coco2017_cap_val.jsonl": (
        jsonl([{**LOGGED, "coco_CIDEr": {"pred": "A hen", "image_id": 42, "id": 9}}]),
        [("42", "A hen", "org/model")],
    ),
    "runs/1_samples_detail.jsonl": (jsonl([LOGGED]), [("detail/3", "A hen", "1_samples_detail")]),
    "runs/1_samples_capability.jsonl": (
        jsonl([{**LOGGED, "capability_recall": {"file_id": "c_7", "caption": "A hen"}}]),
        [("c_7", "A hen")],
    ),
    "old.json": (
        {"args": {}, "logs": [{**LOGGED, "doc": {"file_name": "a.jpg"}}]},
        [("a.jpg", "A hen", "old")],
    ),
    "rows.json": ([{"regions": [], "image": 1, "text": "A hen"}], [("1", "A hen")]),
}


@pytest.mark.parametrize("name", FILES)
def test_layouts_are_recognised(tmp_path, name):
    content, expected = FILES[name]
    found = read(saved(tmp_path / name, content), "source", "split", "path")
    assert [row[: len(expected[0])] for row in found] == expected


def test_from_names_a_layout_in_any_kind_of_table(tmp_path):
    file = table(tmp_path / "a.parquet", [{"image_id": "0a", "caption_str": ["A", "B"]}])
    assert read(file, from_="textcaps") == read(file) == [("0a", "A"), ("0a", "B")]


def test_vlmevalkit_as_spreadsheets_save_it(tmp_path):
    rows = [["index", "answer", "prediction"], [5, "['A']", "A hen, red"]]
    rows.append([6, "['B']", "Failed to obtain answer via API."])
    for file in as_sheets(tmp_path / "llava_v1.5" / "T20250101_Gabc", "llava_v1.5_COCO_VAL", rows):
        hen, failed = capvar_cli.import_(file)
        assert (hen["image"], hen["text"], hen["source"]) == ("5", "A hen, red", "llava_v1.5")
        assert "no answer" in failed["error"]


def test_several_files_get_their_names_as_source(tmp_path):
    names = ["a/run.json", "b/run.json", "gpt-4.1.json.gz", "own.json"]
    contents = [{"1.jpg": "A"}, [{"image_id": 1, "caption": "A"}], gzip.compress(b'{"1": "A"}')]
    contents.append([{"image": 1, "text": "A", "source": "me"}])
    files = [saved(tmp_path / name, c) for name, c in zip(names, contents, strict=True)]
    assert [row[2] for row in read(files, "source")] == ["a/run", "b/run", "gpt-4.1", "me"]


def test_a_hugging_face_dataset_with_its_images(tmp_path):
    def row(width, name, text):
        return {"image": {"bytes": png(width), "path": name}, "caption": text}

    train = [row(1, "0.png", "A"), row(2, None, "B"), row(2, None, "C"), row(3, "../../x", "D")]
    table(tmp_path / "set/data/train-00000-of-00001.parquet", train)
    table(tmp_path / "set/data/validation-00000-of-00001-ab12.parquet", [row(4, "0.png", "E")])
    saved(tmp_path / "set/teaser.png", png(9))
    mine = saved(tmp_path / "out/0.png", b"mine")
    result = capvar("import", tmp_path / "set", "--extract-images", tmp_path / "out")
    records = result.records
    assert [r["split"] for r in records] == ["train"] * 4 + ["val"]
    assert [Image.open(r["path"]).width for r in records] == [1, 2, 2, 3, 4]
    assert len({r["image"] for r in records}) == 4 and "different images" in result.stderr
    assert [row[0] for row in read(tmp_path / "set")] == [r["image"] for r in records]
    assert capvar_cli.import_(tmp_path / "set", extract_images=tmp_path / "out") == records
    assert mine.read_bytes() == b"mine" and len(list((tmp_path / "out").iterdir())) == 5
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "set"]


def test_what_img2dataset_writes(tmp_path):
    meta = {"caption": "A hen", "url": URL, "key": "000000001", "status": "success"}
    rows = [meta, {**meta, "key": "000000002", "status": "failed_to_download"}]
    files = {"000000001.jpg": png(3), "000000001.txt": b"A hen"}
    files["000000001.json"] = json.dumps(meta, indent=4).encode()
    saved(tmp_path / "tars/00000.tar", tar(files))
    for name, content in files.items():
        saved(tmp_path / "files/00000" / name, content)
    for folder in ("tars", "files"):
        table(tmp_path / folder / "00000.parquet", rows)
    table(tmp_path / "one/00000.parquet", [{**meta, "jpg": png(3)}, {**rows[1], "jpg": None}])
    for name in ("tars", "files", "one", "tars/00000.parquet"):
        found = read(tmp_path / name, "url", "path", extract_images=tmp_path / "out")
        assert [row[:3] for row in found] == [("000000001", "A hen", URL)]
        assert name.endswith("parquet") or Image.open(found[0][3]).width == 3


def test_tars_compressed_cut_off_or_with_names_that_lead_outside(tmp_path):
    files = {"../a.png": png(1), "../a.txt": "Tür".encode(), "._b.txt": b"\0", "b.cls": b"1"}
    content = tar({**files, "/c.png": png(2), "/c.json": b'{"caption": "A hen", "text": "A fox"}'})
    file, out = saved(tmp_path / "in/a.tgz", gzip.compress(content)), tmp_path / "in/out"
    assert read(file, extract_images=out) == [("../a", "Tür"), ("/c", "A fox")]
    assert [path.parent for path in tmp_path.rglob("*.png")] == [out, out]
    for size in (530, 1024, 2100):
        with pytest.raises(CapvarError, match="cut off"):
            read(saved(tmp_path / "cut.tar", content[:size]))


def test_zips_as_datasets_come(tmp_path):
    coco = {"images": [], "annotations": [{"image_id": 1, "caption": "A hen"}]}
    boxes = {"annotations": [{"image_id": 1, "category_id": 2}]}
    zips = {
        "1": {"a/captions_val.json": json.dumps(coco), "a/instances_val.json": json.dumps(boxes)},
        "s/a.b.png": {"s/a.b.txt": "A hen\n", "s/c.png": png(1), "s/a.b.png": png(2)},
    }
    for image, files in zips.items():
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        assert read(tmp_path / "a.zip") == [(image, "A hen")]


def test_a_workbook_with_errors_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in (["image", "en", "de"], ["a", "A hen", "#N/A"], [None, "A bird"], ["b", "A fox"]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == [("a", "A hen"), ("a", "A bird"), ("b", "A fox")]


def test_tabs_win_over_commas_without_a_header(tmp_path):
    file = saved(tmp_path / "a.tsv", "A tug, a barge\tq\nRed, blue\tr\n")
    assert read(file, no_header=True, map={"image": 2, "text": 1})[1] == ("r", "Red, blue")


def test_stray_quotes_that_may_be_one_cell_are_refused(tmp_path):
    file = saved(tmp_path / "a.csv", 'image,text\n1,A cart\n2,"Open\n3,Welcome"\n')
    with pytest.raises(CapvarError, match=r"lines 3 to 4.*--delimiter"):
        read(file)
    assert read(file, delimiter=",") == [("1", "A cart"), ("2", "Open\n3,Welcome")]


def test_a_member_that_is_no_object_is_named(tmp_path):
    file = saved(tmp_path / "a.json", {"images": [None], "annotations": [VIZWIZ, 7]})
    with pytest.raises(CapvarError, match="annotations item 2: this is a number"):
        read(file)
    assert read(file, on_error="skip") == [("1", "A can")]


def test_an_integer_of_thousands_of_digits_is_an_error(tmp_path):
    for content in ('{"annotations": [{"image_id": #}]}', '[{"image_id": #}]', '{"1.jpg": #}'):
        with pytest.raises(CapvarError, match="digits"):
            read(saved(tmp_path / "a.json", content.replace("#", "7" * 5000)))


def test_a_german_file_in_cocos_layout_is_not_labelled_english(tmp_path, capsys):
    texts = ["Eine gelbe Straßenbahn fährt über die Brücke.", "Ein Hund im Park.", "Hamburger"]
    notes = [{"id": 1, "image_id": 2, "caption": text} for text in texts]
    file = saved(
        tmp_path / "a.json", {"annotations": notes, "images": [{"id": 2, "file_name": "a"}]}
    )
    assert [row[2] for row in read(file, "lang")] == [None] * 3
    assert "--lang" in capsys.readouterr().err


VALUES = st.recursive(
    st.none() | st.integers(-(2**70), 2**70) | st.sampled_from(["", '},{"id"', "]猫\\"]),
    lambda inner: st.lists(inner, max_size=2) | st.fixed_dictionaries({"id": inner}),
    max_leaves=4,
)


@given(st.lists(VALUES, min_size=1, max_size=4), VALUES, st.sampled_from([None, 1]), st.booleans())
def test_a_streamed_list_is_what_json_reads(tmp_path_factory, values, other, indent, is_long):
    items = [{"id": value, "image_id": 1, "caption": "x" * 300} for value in values]
    items *= 150 if is_long else 1
    document = {"before": items[:2], "other": other, "annotations": items, "after": items[:2]}
    file = saved(tmp_path_factory.getbasetemp() / "a.json", json.dumps(document, indent=indent))
    assert [row[2] for row in read(file, "id")] == [item["id"] for item in items]


WORDS = st.lists(st.sampled_from([*"Ein und the a sobre sobres 猫 La_ 1el .".split(), ""]))


@given(st.lists(WORDS.map(" ".join), min_size=1))
def test_cocos_quick_path_gives_what_the_general_one_does(tmp_path_factory, texts):
    def imported(**more):
        notes = [{"id": 1, "image_id": 2, "caption": text, **more} for text in texts]
        content = {"annotations": notes, "images": [{"id": 2, "file_name": "a"}]}
        return capvar_cli.import_(saved(tmp_path_factory.getbasetemp() / "coco.json", content))

    assert jsonl(imported()) == jsonl(imported(unused=None))


@pytest.mark.realdata
def test_the_long_captions_import_with_their_sources(data):
    files = [*data.glob("long/comprecap/*.json"), *data.glob("long/imageinwords/*.gz")]
    counts = Counter(record["source"] for record in capvar_cli.import_(files))
    models = {file.stem: len(json.loads(file.read_bytes())) for file in files[:2]}
    assert counts == {**models, "IIW": 400, "IIW-P5B": 1100}


QUESTIONS = {
    "Does the caption state that two hens stand by the gate?": "Two hens stand by the gate.",
    "Does the caption mention the gate is open?": "The gate is open.",
    "Does the caption mention a hen that is asleep?": "There is a hen that is asleep.",
    "Does the caption mention old, fat hens in a yard?": "There are old, fat hens in a yard.",
    "Does the caption describe the hens on the grass as having combs?": (
        "The hens on the grass have combs."
    ),
    "Does the caption place a\xa0bus behind the barn?": "A bus is behind the barn.",
    "Is the hen's comb described in the caption as being red?": "The hen's comb is red.",
    "Are geese, such as a gander, mentioned?": "There are geese, such as a gander.",
    "Is the sign 'Is it mentioned as {red}?' mentioned?": (
        "There is the sign 'Is it mentioned as {red}?'."
    ),
    "Does the caption mention the colour of the barn?": None,
    "Does the caption say whether the gate is open?": None,
    "Does the caption avoid the word 'farm'?": None,
    "Does the description of straw suggest a farm?": None,
}


def test_a_checklist_becomes_facts_of_its_captions_image(tmp_path, capsys):
    image = {"id": "SO1", "img_path": "SO1.jpg"}
    items = [{"Tags": "object", "Question": question} for question in QUESTIONS]
    lists = {"instance_checklist": items[:2], "ui_checklist": [], "text_checklist": items[1:]}
    rows = {"a.jsonl": image | lists, "b.jsonl": image | {"gt_caption": "A hen"}}
    facts, text = capvar_cli.import_([saved(tmp_path / name, row) for name, row in rows.items()])
    assert facts["facts"] == list(filter(None, QUESTIONS.values())) and "text" not in facts
    assert (facts["image"], text["image"], text["text"]) == ("SO1.jpg", "SO1.jpg", "A hen")
    assert "4 questions left out" in capsys.readouterr().err


@pytest.mark.realdata
def test_capeval_has_facts_for_each_caption(data):
    records = capvar_cli.import_(sorted(data.glob("long/capeval/*")))
    facts = {r["image"]: r["facts"] for r in records if "facts" in r}
    assert facts.keys() == {r["image"] for r in records if "text" in r} and len(facts) == 150
    assert sum(map(len, facts.values())) > 0.9 * 7322


def packed(tmp_path, kind, files):
    """Each name's content is its own name."""
    if kind == "tar":
        return saved(tmp_path / "a.tar", tar({name: name.encode() for name in sorted(files)}))
    if kind == "folder":
        for name in files:
            saved(tmp_path / "a" / name, name)
        return tmp_path / "a"
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in files:
            archive.writestr(name, name)
    return tmp_path / "a.zip"


@pytest.mark.parametrize("kind", ["folder", "tar", "zip"])
@pytest.mark.parametrize("ending", [".txt", ".caption", ".jpg.txt"])
def test_names_with_dots_keep_their_own_texts(tmp_path, kind, ending):
    stems = ["2021.06.14_tower", "2021.06.15_bridge", "barn", "barn.old", "barn.v2", "c.1", "well"]
    files = [stem + suffix for stem in stems for suffix in (".jpg", ending)]
    found = read(packed(tmp_path, kind, files), "path", extract_images=tmp_path / "out")
    assert sorted((image.removesuffix(".jpg"), text) for image, text, _ in found) == [
        (stem, stem + ending) for stem in stems
    ]
    assert all(Path(path).read_text() == text.replace(ending, ".jpg") for _, text, path in found)


@pytest.mark.parametrize("kind", ["folder", "tar", "zip"])
def test_no_caption_beside_an_image_is_passed_over_in_silence(tmp_path, kind, capsys):
    files = ["a.jpg", "a.txt", "a.caption", "a.npz", "b.jpg", "b.cap", "list.csv", "README.md"]
    found = [row[1:] for row in read(packed(tmp_path, kind, files), "source") if row[1]]
    assert found == [("a.txt", "txt"), ("a.caption", "caption")]
    said = capsys.readouterr().err
    assert "b.cap is not read" in said and "list.csv is not read" in said and "2 files not" in said


@pytest.mark.parametrize("column", ["image_file_name", "photo_file_name"])
def test_an_imagefolders_other_columns_and_splits(tmp_path, column, capsys):
    splits = {"eval": "test", "holdout": "holdout", "train2017": "train"}
    for folder in splits:
        saved(tmp_path / folder / "metadata.jsonl", {column: "a.jpg", "text": "A hen"})
    saved(tmp_path / "eval/a.caption", "A fox")
    assert read(tmp_path, "split") == [(f"{f}/a.jpg", "A hen", s) for f, s in splits.items()]
    assert "a.caption is not read" in capsys.readouterr().err


def test_a_tsv_cell_whose_lines_look_like_rows_is_refused(tmp_path):
    file = saved(tmp_path / "a.tsv", 'image\ttext\nshop\t"Open\ncart\tA cart\ngate\tWelcome"\n')
    with pytest.raises(CapvarError, match=r"lines 2 to 4.*--delimiter"):
        read(file)
    assert read(file, delimiter="tab") == [("shop", "Open\ncart\tA cart\ngate\tWelcome")]
    with pytest.raises(CapvarError, match="lines 1 to 2"):
        read(saved(tmp_path / "b.tsv", 'my shop.jpg\t"Open\nmy gate.jpg\tWelcome"\n'))
