import csv
import io
import json
import tarfile

import pytest
from helpers import ROOT, capvar, jsonl, shell
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from server import asked, scripted

import capvar_cli
from capvar_cli import CapvarError, UsageError

LAYOUTS = ["imagefolder", "parquet", "webdataset", "coco", "sidecars", "csv"]
WIDTHS = {"007": 10, "../../up": 11, "Hen.v2": 12, "hen.V2": 13, "CON": 14, "test_1": 15}
TEXTS = ["A hen", "=1+1 is the 猫", 'Two\n  "lines", here', "'-3 °C", "#N/A", "Ein Huhn", "A fox"]
SPLITS = ["train", "train", "train", "val", "test", "train", "train"]
RECORDS = [
    {"image": image, "path": f"{WIDTHS[image]}.img", "lang": "en", "text": text, "split": split}
    for image, text, split in zip([*WIDTHS, "007"], TEXTS, SPLITS, strict=True)
]
RECORDS[0] |= {"source": "a|b", "score": 1, "filename": "x", "made_by": {"caption": "model:<m>"}}
RECORDS[5] |= {"lang": "de", "text_en": "A chicken", "score": 0.5, "graph": {"objects": []}}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for width in WIDTHS.values():
        Image.new("RGB", (width, 9)).save(folder / f"{width}.img", "PNG" if width % 2 else "JPEG")
    (folder / "secret.jpg").write_text("no image")
    return folder


@pytest.fixture(scope="module")
def exported(photos, tmp_path_factory):
    root = tmp_path_factory.mktemp("sets") / "a" / "b"
    for layout in LAYOUTS:
        assert capvar_cli.export(RECORDS, to=layout, images=photos, out=root / layout) == []
    return root


def expected(split):
    return [(r["text"], WIDTHS[r["image"]]) for r in RECORDS if r["split"] == split]


def essence(records):
    names = ("image", "text", "lang", "split", "source")
    return sorted([record.get(name, "") for name in names] for record in records)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_import_reads_each_layout_back(exported, layout, tmp_path):
    records = capvar_cli.import_(exported / layout, extract_images=tmp_path)
    assert essence(records) == essence(RECORDS)
    for record in records:
        with Image.open(record["path"]) as image:
            assert image.width == WIDTHS[record["image"]]


def test_no_id_leads_outside(exported):
    assert [*exported.parents[1].iterdir(), *exported.parent.iterdir()] == [
        exported.parent,
        exported,
    ]
    assert sorted(path.name for path in exported.iterdir()) == sorted(LAYOUTS)
    names = [path.name.lower() for path in (exported / "imagefolder/train").iterdir()]
    assert len(set(names)) == 5 and "007.jpg" in names
    with tarfile.open(exported / "webdataset/train-00000.tar") as tar:
        assert not any("/" in name or name.count(".") != 1 for name in tar.getnames())


@pytest.mark.parametrize(
    ("layout", "loader"),
    [*((name, None) for name in LAYOUTS[:3]), ("imagefolder", "imagefolder")],
)
def test_hugging_face_loads_it(exported, layout, loader, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    folder = str(exported / layout)
    where = {"path": loader, "data_dir": folder} if loader else {"path": folder}
    loaded = datasets.load_dataset(**where, cache_dir=str(tmp_path))
    text, image = ("txt", "jpg") if layout == "webdataset" else ("text", "image")
    assert set(loaded) == {"train", "validation", "test"}
    for split, rows in loaded.items():
        found = [(row[text], row[image].width) for row in rows]
        assert found == expected(split.replace("validation", "val"))


def test_hugging_face_loads_the_csv_files(exported, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    rows = datasets.load_dataset(str(exported / "csv"), cache_dir=str(tmp_path))["train"]
    found = [(r["text"], Image.open(exported / "csv" / r["file_name"]).width) for r in rows]
    assert [(text.removeprefix("'"), width) for text, width in found] == expected("train")


def test_webdataset_loads_it(exported):
    from webdataset import WebDataset

    samples = WebDataset(str(exported / "webdataset/train-00000.tar"), shardshuffle=False)
    found = [(s["txt"], s["jpg"].width, s["json"]["lang"]) for s in samples.decode("pil")]
    assert [row[:2] for row in found] == expected("train") and found[3][2] == "de"


def test_pycocotools_loads_it(exported):
    from pycocotools.coco import COCO

    coco = COCO(exported / "coco/annotations/captions_train.json")
    found = [(a["caption"], coco.imgs[a["image_id"]]["width"]) for a in coco.anns.values()]
    assert found == expected("train")
    assert all((exported / "coco/train" / i["file_name"]).exists() for i in coco.imgs.values())
    assert coco.loadRes([{"image_id": min(coco.imgs), "caption": "A hen"}]).anns


def test_coco_keeps_ids_that_are_numbers(tmp_path):
    capvar_cli.export([{"image": 42, "text": "A hen"}], to="coco", out=tmp_path)
    written = json.loads((tmp_path / "annotations/captions_train.json").read_text())
    assert written["images"][0]["id"] == written["annotations"][0]["image_id"] == 42


def test_a_spreadsheet_runs_no_cell(tmp_path):
    texts = ["=cmd()", " +1", "@a", "\x00-1", "a\x1b[2Jb"]
    records = [{"image": "-1", "text": text, "=name": "\t=2"} for text in texts]
    capvar_cli.export(records, to="csv", out=tmp_path)
    content = (tmp_path / "train.csv").read_text()
    cells = [cell for row in csv.reader(io.StringIO(content)) for cell in row]
    assert not any(cell.lstrip()[0] in "=+-@" for cell in cells) and not {*content} & {*"\0\x1b"}


def test_the_card_has_the_counts_and_the_signatures(exported):
    card = (exported / "parquet/README.md").read_text()
    assert "| train | 4 | 5 |" in card and r"model:\<m\>" in card and r"a\|b" in card


def test_a_field_and_records_that_fail_or_are_flagged(photos, tmp_path):
    bad = [{"image": "gone", "text": "A"}, {"image": "secret", "text": "B"}]
    records = [*RECORDS, *bad, {**RECORDS[0], "flags": ["refusal"]}, {"error": "earlier"}]
    options = ["export", "--to", "imagefolder", "--images", photos, "--field", "text_en"]
    result = capvar(*options, "--out", tmp_path / "a", stdin=records, status=3)
    assert [record["image"] for record in result.records] == ["gone", "secret"]
    found = {record["text"]: record for record in capvar_cli.import_(tmp_path / "a")}
    assert set(found) == {*TEXTS, "A chicken"} - {"Ein Huhn"}
    assert (found["A chicken"]["lang"], found["A chicken"]["original_lang"]) == ("en", "de")
    assert "2 that could not be exported" in (tmp_path / "a/README.md").read_text()


def test_the_folder_appears_whole_or_not_at_all(photos, tmp_path):
    options = ["export", "--to", "csv", "--images", photos, "--out", tmp_path / "a"]
    capvar(*options, stdin=jsonl(RECORDS) + b'{"capvar_abort": "killed"}\n', status=1)
    Image.effect_noise((99, 99), 50).save(cut := tmp_path / "cut.png")
    cut.write_bytes(cut.read_bytes()[:2000])
    with pytest.raises(CapvarError, match="cannot be read"):
        records = [*RECORDS, {"image": "cut", "path": str(cut), "text": "A"}]
        capvar_cli.export(records, to="csv", images=photos, out=tmp_path / "a", on_error="stop")
    assert list(tmp_path.iterdir()) == [cut]
    for out, cause in [(tmp_path, "not empty"), (tmp_path / "b", "needs the images")]:
        with pytest.raises(UsageError, match=cause):
            capvar_cli.export(RECORDS, to="sidecars", out=out)


@pytest.mark.parametrize("layout", ["parquet", "webdataset"])
def test_large_sets_are_written_in_shards(layout, photos, tmp_path, monkeypatch):
    for name, size in [
        ("SHARD_SAMPLES", 2),
        ("ROW_GROUP_ROWS", 2),
        ("SHARD_BYTES", 100 if layout == "parquet" else 10**6),
    ]:
        monkeypatch.setattr(f"capvar_cli.datasets.formats.shards.{name}", size)
    capvar_cli.export(RECORDS, to=layout, images=photos, out=tmp_path)
    assert len(list(tmp_path.rglob("train-0000*"))) == 3
    assert essence(capvar_cli.import_(tmp_path)) == essence(RECORDS)


@pytest.mark.slow
@pytest.mark.realdata
def test_the_recipe_ends_in_a_loaded_dataset(data, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    files = f"MULTI30K={data}/multi30k/task2 FLICKR8K={data}/flickr8k/flickr8kenc.caption.txt"
    with scripted(lambda request: f"A sign with {len(asked(request))} letters") as server:
        options = f"LIMIT=4 TRANSLATE='{' '.join(server.options)}' IMAGES={data}/flickr8k/images"
        result = shell(f"make -s -C {ROOT}/examples/training OUT={tmp_path} {files} {options}")
    assert "{'train': 12} (224, 224)" in result.stdout


NAMES = st.text("aA1./\\ é'=", min_size=1, max_size=4).map(str.strip).filter(bool)
CAPTIONS = st.text("a猫 ,;\"'\n\t=#\\", min_size=1, max_size=8).map(str.strip).filter(bool)


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=20)
@given(st.lists(st.tuples(NAMES, CAPTIONS, NAMES), min_size=1, max_size=4))
def test_any_texts_come_back(layout, photos, tmp_path_factory, rows):
    paths = {split: f"{10 + at}.img" for at, (_, _, split) in enumerate(rows)}
    records = [
        {"image": image, "text": text, "split": split, "lang": "en", "path": paths[split]}
        for image, text, split in rows
    ]
    out = tmp_path_factory.mktemp("set")
    assert not capvar_cli.export(records, to=layout, out=out, images=photos)
    assert essence(capvar_cli.import_(out)) == essence(records)


def test_a_sidecar_holds_one_line(photos, tmp_path):
    text = "A harbour at dusk.\n\nTwo boats lie at the quay.\r\nGulls fly.\u2028Fog comes."
    records = [{"image": "10.img", "text": text}]
    capvar_cli.export(records, to="sidecars", images=photos, out=tmp_path)
    (file,) = tmp_path.glob("train/*.txt")
    assert file.read_text() == "A harbour at dusk. Two boats lie at the quay. Gulls fly. Fog comes."
    assert capvar_cli.import_(tmp_path)[0]["text"] == text
    file.write_text("A port.")
    assert capvar_cli.import_(tmp_path)[0]["text"] == "A port."


def test_an_imagefolder_loads_whatever_its_names(photos, tmp_path, monkeypatch, capsys):
    import datasets

    def loaded(path, **options):
        splits = datasets.load_dataset(str(path), **options, cache_dir=str(tmp_path / "cache"))
        return {split: list(rows["text"]) for split, rows in splits.items()}

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    names = ["crash_test_dummy.jpg", "toy-train.jpg", "harbour.jpg", "dev", "2val2", "a eval.png"]
    records = [{"image": name, "path": "10.img", "text": name} for name in names]
    capvar_cli.export(records, to="imagefolder", images=photos, out=tmp_path / "a")
    for folder in ("a", "a/train"):
        assert loaded("imagefolder", data_dir=str(tmp_path / folder)) == {"train": names}
    assert not (tmp_path / "a/data").exists() and "data/" not in capsys.readouterr().err


@pytest.mark.parametrize("layout", ["imagefolder", "webdataset", "csv", "parquet"])
def test_splits_of_any_name_load(layout, photos, tmp_path, monkeypatch, capsys):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    splits = ["train", "holdout", "test_hard"]
    records = [
        {"image": f"{10 + at}.img", "lang": "en", "text": f"A {split}", "split": split}
        for at, split in enumerate(splits)
    ]
    out, text = tmp_path / "set", "txt" if layout == "webdataset" else "text"
    capvar_cli.export(records, to=layout, images=photos, out=out)
    for where in ({"path": str(out)}, {"path": layout, "data_dir": str(out)}):
        loaded = datasets.load_dataset(**where, cache_dir=str(tmp_path / "cache"))
        found = {split: [row[text] for row in rows] for split, rows in loaded.items()}
        assert found == {split: [f"A {split}"] for split in splits}
    assert essence(capvar_cli.import_(out)) == essence(records)
    assert "not read" not in capsys.readouterr().err


@pytest.mark.parametrize("other", [None, "unknown", "2021-13-45"])
def test_a_column_with_dates_in_one_split_loads(other, photos, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    records = [
        {"image": "10.img", "text": "A hen", "split": "train", "taken": "2021-06-14", "n": 1},
        {"image": "11.img", "text": "A fox", "split": "test", "taken": other, "n": 2},
    ]
    capvar_cli.export(records, to="imagefolder", images=photos, out=(out := tmp_path / "set"))
    for where in ({"path": str(out)}, {"path": "imagefolder", "data_dir": str(out)}):
        loaded = datasets.load_dataset(**where, cache_dir=str(tmp_path / "cache"))
        found = [(row["taken"], row["n"]) for rows in loaded.values() for row in rows]
        assert found == [("2021-06-14", 1), (other or "", 2)]
    assert [record.get("taken") for record in capvar_cli.import_(out)] == [other, "2021-06-14"]
