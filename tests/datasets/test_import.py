import csv
import gzip
import io
import json
import zipfile
from collections import Counter

import openpyxl
import pyarrow
import pytest
from helpers import capvar, jsonl
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import capvar_cli

BIG = 2**64 + 3
SHEET = 'image,lang,text\n007,de,"Größe; ein ""Café"", hell"\n18446744073709551619,fr,"Un\nchat"\n'
RECORDS = [
    {"image": "007", "lang": "de", "text": 'Größe; ein "Café", hell'},
    {"image": str(BIG), "lang": "fr", "text": "Un\nchat"},
]


def saved(tmp_path, name, content):
    if not isinstance(content, bytes | str):
        content = json.dumps(content)
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def imported(tmp_path, name, content, *options, status=0):
    return capvar("import", saved(tmp_path, name, content), *options, status=status)


def read(tmp_path, name, content):
    return capvar_cli.import_(saved(tmp_path, name, content))


def rewritten(delimiter, header=None, above=""):
    rows, text = list(csv.reader(io.StringIO(SHEET))), io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        [header or rows[0], rows[1], ["", "", ""], rows[2]]
    )
    return above + text.getvalue()


def test_the_command_offers_every_reader():
    offered = capvar("import", "--from", "nothing", status=2).stderr
    assert len(capvar_cli.FORMATS) > 15 and all(name in offered for name in capvar_cli.FORMATS)


@pytest.mark.parametrize(
    "content",
    [
        SHEET.encode(),
        SHEET.encode("utf-8-sig"),
        SHEET.encode("cp1252"),
        SHEET.replace("\n", "\r\n").encode(),
        SHEET.replace("\n", "\r").encode(),
        SHEET.replace("007", '"=""007"""').encode(),
        gzip.compress(SHEET.encode()),
        rewritten("\t").encode("utf-16"),
        rewritten(";", above="sep=;\n").encode(),
        rewritten(";", above="Captions\nExported on 1 May, by hand;;\n\n").encode(),
        rewritten("|", [" Image ID", "LANGUAGE ", "Caption"]).encode(),
    ],
    ids=range(11),
)
def test_sheets_as_people_save_them(tmp_path, content):
    (tmp_path / "sheet.csv").write_bytes(content)
    assert capvar_cli.import_(tmp_path / "sheet.csv") == RECORDS


@given(
    st.lists(
        st.text(' ,;"\t\n|aé猫', min_size=1).map(lambda text: f"a{text}z"), min_size=1, max_size=4
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_any_text_survives_a_csv_writer(tmp_path_factory, texts, delimiter, encoding):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("image", "text"), *enumerate(texts)])
    looks_like_rows = delimiter == "\t" and any({"\t", "\n"} <= set(text) for text in texts)
    records = capvar_cli.import_(path, delimiter="tab" if looks_like_rows else None)
    assert [record["text"] for record in records] == texts


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        ("Bild;Beschreibung\n1;Hund\n", 1, "--map text=COLUMN"),
        ("1.jpg,A dog\n2.jpg,A cat\n", 1, "--no-header"),
        ("img,photo,text\n1,2,A dog\n", 1, "--map image=img"),
        ("image,caption,comment\n1,A dog,fine\n", 1, "--map text=caption"),
        ("en,de\nA dog,Ein Hund\n", 1, "--map image=COLUMN"),
        ("image,text\n1,A dog, running\n", 1, "line 2: this row has 3 cells"),
        ('image,text\n1,"A dog\n2,A cat\n', 1, "line 2: a quote does not close"),
        ("image,text\n1,Tür\n".encode() + "2,Tür\n".encode("cp1252"), 1, "line 3"),
        ("image,text\n1,A dog\nChecked in May\n", 0, "line 3 has one cell"),
        ("image,text\n1.23457E+15,A dog\n", 3, "rounded the id"),
        ("image,lang,text\n1,qq,A dog\n", 3, "not a language"),
        (b"\xd0\xcf\x11\xe0\0\0", 1, "Save it as xlsx"),
    ],
    ids=range(12),
)
def test_doubt_names_the_cause_and_the_flag(tmp_path, content, status, message):
    assert message in imported(tmp_path, "a.csv", content, status=status).stderr


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        (
            "cp1250",
            ["Dvě děti běží přes louku za červeným míčem", "Stařec krmí holuby před kostelem"],
        ),
        ("cp1254", ["Çocuklar bahçede ağacın altında oynuyor", "Yaşlı adam kuşları besliyor"]),
        ("cp1251", ["Кошка спит"]),
        ("shift_jis", ["猫が寝ている"]),
        ("mac_roman", ["Eine grüne Tür", "Möwen über dem Fluß"]),
    ],
)
def test_other_code_pages_are_read_with_a_warning(tmp_path, capsys, encoding, texts):
    content = "image;text\n" + "".join(f"{n}.jpg;{text}\n" for n, text in enumerate(texts, 1))
    records = read(tmp_path, "a.csv", content.encode(encoding))
    assert [record["text"] for record in records] == texts
    said = capsys.readouterr().err
    assert "not UTF-8" in said and "--encoding" in said


def test_flags_settle_it(tmp_path):
    expected = [{"image": "01", "lang": "ja", "text": "猫"}]
    options = ["--map", "image=bild", "--map", "text=Beschreibung ", "--lang", "Japanese"]
    content = "Bild;Beschreibung\n01;猫\n".encode("shift_jis")
    assert imported(tmp_path, "a.csv", content, *options, "--encoding", "sjis").records == expected
    options = ["--no-header", "--map", "image=1", "--map", "text:ja=2"]
    assert capvar("import", *options, stdin="01,猫\n").records == expected


def test_rows_below_as_many_notes_are_no_plain_captions(tmp_path):
    content = "# Exported in May\n# By hand\na.jpg#0\tA hen\nb.jpg#0\tA fox\n"
    with pytest.raises(capvar_cli.CapvarError, match="looks like a table"):
        read(tmp_path, "a.txt", content)


def test_a_tsv_that_quotes_nothing(tmp_path):
    texts = ['"Stop" on a sign', '"A 12 inch record', "A dog"]
    content = "image\ttext\n" + "".join(f"1\t{text}\n" for text in texts)
    assert [record["text"] for record in read(tmp_path, "a.tsv", content)] == texts


def test_wide_sheets(tmp_path):
    content = "id,No,English,caption_de,de 2,ja\n05,1,A dog,Ein Hund,Hund,\n"
    records = read(tmp_path, "a.csv", content)
    assert [(r["image"], r["lang"], r["text"]) for r in records] == [
        ("05", "en", "A dog"),
        ("05", "de", "Ein Hund"),
        ("05", "de", "Hund"),
    ]
    records = read(tmp_path, "a.csv", "image,en,id\n1,A dog,Seekor anjing\n")
    assert [record["lang"] for record in records] == ["en", "id"]


def test_captions_beside_alt_text_make_pairs(tmp_path):
    records = read(tmp_path, "a.csv", "image,Caption,Alt text\n1,Rex,A dog\n1,Max,A pup\n")
    assert [record["kind"] for record in records] == ["caption", "description"] * 2
    assert records[0]["pair"] == records[1]["pair"] != records[2]["pair"]


def test_xlsx(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["My captions"],
        [],
        ["Image", "Lang", "Text"],
        [7, "DE", RECORDS[0]["text"]],
        list(RECORDS[1].values()),
    ):
        book.active.append(row)
    book.active["A4"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert capvar_cli.import_(tmp_path / "a.xlsx") == RECORDS
    for row in (["image", "text"], [1e17, "A dog"]):
        (book["More"] if "More" in book else book.create_sheet("More")).append(row)
    book.save(tmp_path / "a.xlsx")
    assert "--sheet" in capvar("import", tmp_path / "a.xlsx", status=1).stderr
    assert "rounded" in capvar("import", tmp_path / "a.xlsx", "--sheet", "More", status=3).stderr


def test_parquet_with_embedded_images_and_lists(tmp_path):
    columns = {
        "image": [{"bytes": b"\xff", "path": "a.jpg"}],
        "caption": [["A dog", "A pup"]],
        "n": [2**62],
    }
    parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    assert capvar_cli.import_(tmp_path / "a.parquet") == [
        {"image": "a.jpg", "text": text, "n": 2**62} for text in ("A dog", "A pup")
    ]


HUMAN = {"lang": "en", "text": "A dog", "source": "human"}
IMAGES, NOTES = (
    [{"id": BIG, "file_name": "a.jpg"}],
    [{"id": 1, "image_id": BIG, "caption": "A dog\n"}],
)
COCO = [{"image": str(BIG), "path": "a.jpg", "id": 1, **HUMAN}]
CONCADIA = {
    **{
        "article_id": "Dog",
        "filename": "1.jpg",
        "split": "val",
        "context": {"raw": " Dogs bark. "},
    },
    **{"description": {"raw": "A dog"}, "caption": {"raw": "Rex"}},
}
IN_ARTICLE = {
    "image": "1.jpg",
    "split": "val",
    "context": "Dogs bark.",
    "article": "Dog",
    "pair": "Dog/1.jpg",
}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"info": {"year": 2.5}, "images": IMAGES, "annotations": NOTES}, COCO),
        (json.dumps({"annotations": NOTES, "images": IMAGES}, indent=1).encode("utf-16"), COCO),
        ([{"image_id": 4, "caption": "A dog"}], [{"image": "4", **HUMAN, "source": "file"}]),
        (
            {
                "images": [
                    {
                        "filepath": "v",
                        "filename": "a.jpg",
                        "cocoid": 4,
                        "split": "restval",
                        "sentences": [{"tokens": ["A", "dog"]}],
                    }
                ]
            },
            [{"image": "4", "path": "v/a.jpg", "split": "train", **HUMAN}],
        ),
        (
            {"images": [CONCADIA]},
            [
                {**IN_ARTICLE, **HUMAN, "kind": "description"},
                {**IN_ARTICLE, **HUMAN, "kind": "caption", "text": "Rex"},
            ],
        ),
        (
            [{"image_id": 4, "objects": [{"names": ["dog"], "synsets": ["dog.n.01"]}] * 2}],
            [{"image": "4", "objects": ["dog"], "synsets": ["dog.n.01"]}],
        ),
        (
            [{"regions": [{"phrase": "A dog", "image_id": 4, "x": 1.5}], "id": 4}],
            [{"image": "4", "x": 1.5, **HUMAN}],
        ),
        (
            jsonl(
                [{"image/key": "00a", "en": {"caption": ["A dog"]}, "fil": {"caption": ["Aso"]}}]
            ),
            [
                {"image": "00a", "path": "00a.jpg", **HUMAN, **extra}
                for extra in ({}, {"lang": "fil", "text": "Aso"})
            ],
        ),
        ("a.jpg#0\tA dog\r\n\r\n", [{"image": "a.jpg", "id": "a.jpg#enc#0", **HUMAN}]),
        ('"a.jpg#0";"A dog"\n', [{"image": "a.jpg", "id": "a.jpg#enc#0", **HUMAN}]),
        ("Runner #12 wins\n", [{"text": "Runner #12 wins"}]),
        (
            {
                "images": [{"id": 4.0, "file_name": "a"}],
                "annotations": [{"image_id": 4.0, "caption": "A dog"}],
            },
            [{"image": "4", "path": "a", **HUMAN}],
        ),
        ("A dog, running\n\n[A cat]\n", [{"text": "A dog, running"}, {"text": "[A cat]"}]),
        ("Image ID,dog.n.01,sky.n.01\n00a,1,\n", [{"image": "00a", "objects": ["dog.n.01"]}]),
    ],
    ids=range(14),
)
def test_dataset_layouts_are_recognised(tmp_path, content, expected):
    assert read(tmp_path, "file", content) == expected


def test_wit(tmp_path):
    header = (
        "language page_url image_url caption_reference_description caption_alt_text_description"
    )
    content = "\t".join(header.split()) + '\nde\tp\tu\t"Rex ""I"""\tEin Hund\niw\tp\tv\t\t\n'
    result = imported(tmp_path, "wit.tsv.gz", gzip.compress(content.encode()))
    assert [(r["kind"], r["text"]) for r in result.records] == [
        ("description", "Ein Hund"),
        ("caption", 'Rex "I"'),
    ]
    assert "1 row left out" in result.stderr


def test_cut_off_json_is_an_error(tmp_path):
    content = json.dumps({"images": IMAGES, "annotations": NOTES * 2})[:-20]
    assert "cut off" in imported(tmp_path, "a.json", content, status=1).stderr


def test_image_folders(tmp_path):
    (tmp_path / "train").mkdir()
    for name, content in {
        "a.JPG": "",
        "a.txt": "\ufeffA dog\r\n",
        "b.png": "",
        "._a.JPG": "",
    }.items():
        (tmp_path / "train" / name).write_text(content, encoding="utf-8")
    first = {"image": "train/a.JPG", "path": str(tmp_path / "train/a.JPG"), "text": "A dog"}
    second = {"image": "train/b.png", "path": str(tmp_path / "train/b.png")}
    assert capvar_cli.import_(tmp_path) == [first, second]
    (tmp_path / "train/metadata.jsonl").write_bytes(
        jsonl([{"file_name": "a.JPG", "text": "A dog"}])
    )
    assert capvar_cli.import_(tmp_path) == [{**first, "split": "train"}]


def test_multi30k_lines_have_to_match(tmp_path):
    for name, content in {
        "raw/val.1.de": "Hund\u2028bellt\nKatze\n",
        "image_splits/val_images.txt": "1.jpg\n2.jpg\n",
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(content, encoding="utf-8")
    records = capvar_cli.import_(tmp_path)
    assert [(r["image"], r["text"]) for r in records] == [
        ("1.jpg", "Hund\u2028bellt"),
        ("2.jpg", "Katze"),
    ]
    (tmp_path / "raw/val.1.de").write_text("Katze\n")
    assert "line by line" in capvar("import", tmp_path, status=1).stderr


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("multi30k/task1", dict.fromkeys(["cs", "de", "en", "fr"], 1014)),
        ("multi30k/task2", dict.fromkeys(["de", "en"], 5 * (29000 + 1014))),
        ("flickr8k/flickr8kenc.caption.txt", {"en": 40460}),
        ("flickr8k/flickr8kzhc.caption.txt", {"zh": 40455}),
        ("flickr8k/images", {None: 5000}),
        ("concadia/wiki_split_sample.json", {"en": 1200}),
        ("xm3600/visible_categories.csv", {None: 3600}),
        ("xm3600/de.jsonl.gz", {"de": 8643}),
        ("ratings/sighted.csv", {None: 986}),
    ],
)
def test_public_data_imports_with_the_right_counts(data, name, counts):
    assert Counter(record.get("lang") for record in capvar_cli.import_(data / name)) == counts


def test_a_zip_gives_the_records_of_its_caption_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("../a.csv", "image,text\n1,A hen\n")
        archive.writestr("more/b.jsonl", '{"image": "2", "text": "A fox"}')
        archive.writestr("README.txt", "No caption")
    records = capvar_cli.import_(tmp_path / "all.zip")
    assert [(record["image"], record["text"]) for record in records] == [
        ("1", "A hen"),
        ("2", "A fox"),
    ]
    (tmp_path / "cut.zip").write_bytes((tmp_path / "all.zip").read_bytes()[:100])
    assert "Download it again" in capvar("import", tmp_path / "cut.zip", status=1).stderr
