"""An export is made to be shared: nothing private is in it, and no picture is in two splits."""

import io
import shutil
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from helpers import jsonl, shell
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

import capvar_cli as capvar

LAYOUTS = ["imagefolder", "parquet", "webdataset", "coco", "sidecars", "csv"]
SECRET = b"Ada Quill"
PIXELS = np.kron(np.random.default_rng(0).integers(0, 255, (2, 3, 1)), np.ones((16, 16, 3)))
PHOTO = Image.fromarray(PIXELS.astype(np.uint8))
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
pillow_heif.register_heif_opener()


def segment(marker, content):
    return bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content


def chunk(name, content):
    return len(content).to_bytes(4) + name + content + zlib.crc32(name + content).to_bytes(4)


def tagged(file):
    """A photo that lies on its side, with its owner's name wherever its format has room."""
    exif, notes = Image.Exif(), PngImagePlugin.PngInfo()
    exif.update({0x0112: 6, 0x013B: SECRET.decode(), 0x8825: {1: "N", 2: (60.0, 10.0, 1.0)}})
    notes.add_text("Author", SECRET.decode())
    notes.add_itxt("Owner", SECRET.decode(), zip=True)
    options = {"exif": exif.tobytes(), "xmp": b"<x>%s</x>" % SECRET, "comment": SECRET}
    if file.suffix == ".mpo":
        options |= {"save_all": True, "append_images": [PHOTO]}
    PHOTO.save(file, **options, pnginfo=notes, icc_profile=PROFILE, progressive=True)
    content = file.read_bytes()
    if file.suffix == ".jpg":
        thumbnail = segment(0xE0, b"JFIF\0\1\1\0\0\1\0\1\3\1" + SECRET)
        iptc, scan = segment(0xED, b"Photoshop 3.0\0" + SECRET), content.rindex(b"\xff\xda")
        late = segment(0xFE, SECRET + b"\xff\xd9")
        content = content[:2] + thumbnail + iptc + content[20:scan] + late + content[scan:]
    if file.suffix == ".png":
        content = content[:-12] + chunk(b"prVt", SECRET) + content[-12:]
    file.write_bytes(content + SECRET if file.suffix in (".jpg", ".png", ".gif") else content)
    return file


def upright(file):
    with Image.open(file) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"), int)


def exported(records, tmp_path, layout, **options):
    """Its records as they are read back, and all its names and bytes."""
    out = tmp_path / "set"
    assert capvar.export(records, to=layout, out=out, **options) == []
    found = capvar.import_(out, extract_images=tmp_path / "extracted")
    files = [file for file in out.rglob("*") if file.is_file()]
    return found, b"".join(bytes(file.relative_to(out)) + file.read_bytes() for file in files)


@pytest.mark.parametrize(
    ("suffix", "layout"),
    [(".jpg", layout) for layout in LAYOUTS]
    + [(suffix, "imagefolder") for suffix in ".mpo .png .webp .gif .tif .jp2 .avif .heic".split()],
)
def test_a_photo_loses_its_metadata_and_no_pixel(tmp_path, suffix, layout):
    file = tagged(tmp_path / f"tram{suffix}")
    assert SECRET in file.read_bytes()
    (record,), content = exported([{"path": str(file), "text": "A tram"}], tmp_path, layout)
    assert SECRET not in content and np.array_equal(upright(record["path"]), upright(file))
    with Image.open(record["path"]) as image:
        assert image.format in ("JPEG", "PNG", "WEBP") and set(image.getexif()) <= {0x0112}
        assert not getattr(image, "text", None) and not {"xmp", "comment", "mp"} & {*image.info}
        assert suffix not in (".jpg", ".png", ".webp") or image.info["icc_profile"] == PROFILE


def test_a_mix_of_formats_in_a_tar_is_upright_and_bare(tmp_path):
    files = [tagged(tmp_path / name) for name in ("a.jpg", "b.png", "c.heic")]
    records = [{"path": str(file), "text": "A tram"} for file in files]
    found, content = exported(records, tmp_path, "webdataset")
    assert SECRET not in content
    for record, file in zip(found, files, strict=True):
        assert abs(upright(record["path"]) - upright(file)).mean() < 3


def test_what_is_private_stays_on_request(tmp_path):
    file = tagged(tmp_path / "tram.jpg")
    records = [{"path": str(file), "text": "A tram", "participant": "5f8a1c0de4"}]
    (found,), content = exported(records, tmp_path, "csv", keep_metadata=True, keep_private=True)
    assert file.read_bytes() in content
    assert (found["image"], found["participant"]) == (str(file), "5f8a1c0de4")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_participant_or_local_path_is_in_a_set(tmp_path, layout):
    records = []
    for name in ("a", "b"):
        (folder := tmp_path / "quill and co" / name).mkdir(parents=True)
        PHOTO.save(folder / "5f8a1c0de4.png")
        records.append(
            {
                "path": f"{folder}/5f8a1c0de4.png",
                "text": r"A tram and/or a bus, from C:\Users\Ada quill\tram.png",
                "article": f"{folder}/city.html",
                "pair": "/elsewhere/quill/city.html#1",
                "context": "See file:///home/quill/notes.txt or ~/quill/notes.txt",
                "url": "https://example.org/home/tram.png",
                "source": f"{folder}/model",
                "participant": "5f8a1c0de4",
                "WorkerId": "A1QUILL",
                "id": "5f8a1c0de4-3",
                "nested": {"file": str(folder)},
                "made_by": {"caption": f"model:{folder}/model|prompt:/elsewhere/quill/p.txt"},
            }
        )
    (first, second), content = exported(records, tmp_path, layout)
    for private in ("quill", tmp_path.name, "5f8a1c0de4"):
        assert private.encode() not in content.lower() + jsonl([{**first, "path": ""}]).lower()
    assert first["image"] != second["image"] and first["article"] != second["article"]
    assert first["url"] == records[0]["url"] and first["article"].endswith("/city.html")
    assert first["text"].startswith("A tram and/or a bus, from ")


@pytest.fixture
def scans(tmp_path):
    """Ten pictures, each twice: as the same bytes, with a comment, or in another format."""
    (folder := tmp_path / "scans").mkdir()
    for n in range(10):
        scan = Image.new("RGB", (8 + n, 8))
        scan.save(original := folder / f"{n}.{'jpg' if n % 2 else 'png'}")
        if n < 4:
            shutil.copy(original, folder / f"{n}_copy{original.suffix}")
        else:
            scan.save(folder / f"{n}_copy.{'jpg' if n % 2 else 'bmp'}", comment="A copy")
    return folder


@pytest.mark.parametrize("seed", range(3))
def test_split_keeps_copies_of_a_picture_on_one_side(scans, seed):
    records = [{**record, "text": "A scan"} for record in capvar.import_(scans)]
    by_name = [{"image": record["image"], "text": "A scan"} for record in records]
    options = {"ratios": "6,2,2", "seed": seed}
    for found in capvar.split(records, **options), capvar.split(by_name, images=scans, **options):
        sides = sorted(side for _, side in {(r["image"][0], r["split"]) for r in found})
        assert sides == ["test"] * 2 + ["train"] * 6 + ["val"] * 2
    articles = [{**record, "article": record["image"]} for record in records]
    assert {r["split"] for r in capvar.split(articles, by="article", **options)} == {"train"}


def test_export_writes_no_picture_into_two_splits(scans, tmp_path):
    names = sorted(file.name for file in scans.iterdir())
    records = [
        {"image": n, "text": "A", "split": "test" if "copy" in n else "train"} for n in names
    ]
    failed = capvar.export(records, to="csv", images=scans, out=tmp_path / "a")
    assert [record["image"] for record in failed] == [name for name in names if "copy" in name]
    assert "capvar split" in failed[0]["error"] and not (tmp_path / "a/test").exists()
    texts = [{"image": 1, "text": "A", "split": split} for split in ("train", "val")]
    assert [r["split"] for r in capvar.export(texts, to="csv", out=tmp_path / "b")] == ["val"]


def test_flagged_texts_stay_out(tmp_path):
    texts = ["the tram " * 6, "Certainly! Here is the description: A ferry at a pier."]
    texts += ["A potter lifts a bowl out of the", "A kiln glows."]
    checked = capvar.check([{"image": n, "text": text} for n, text in enumerate(texts)])
    found, content = exported(checked, tmp_path / "a", "csv")
    assert [record["text"] for record in found] == texts[3:] and b"3 flagged" in content
    assert len(exported(checked, tmp_path / "b", "csv", keep_flagged=True)[0]) == 4


def test_strays_stay_out(tmp_path):
    records = [{"image": 1, "text": "A kiln"}, {"image": 1, "text": "A fox", "flags": ["stray"]}]
    found, content = exported(records, tmp_path / "a", "csv")
    assert [record["text"] for record in found] == ["A kiln"] and b"1 flagged" in content
    assert len(exported(records, tmp_path / "b", "csv", keep_flagged=True)[0]) == 2


def test_images_that_are_elsewhere_or_over_a_limit_fail(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (pics := tmp_path / "pics").mkdir()
    for name in ("ferry.jpg", "pics/fine.jpg", "pics/heavy.jpg"):
        PHOTO.save(name)
    with (pics / "heavy.jpg").open("r+b") as file:
        file.truncate(600 << 20)
    PHOTO.save(small := io.BytesIO(), "PNG")
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 13_000, 12_500, 8, 2, 0, 0, 0))
    (pics / "wide.png").write_bytes(small.getvalue()[:8] + header + small.getvalue()[33:])
    records = [
        {"image": n, "text": "A"} for n in ("ferry.jpg", "heavy.jpg", "wide.png", "fine.jpg")
    ]
    ferry, heavy, wide = capvar.export(records, to="csv", images="pics", out="set")
    assert "no image at pics/ferry.jpg" in ferry["error"]
    assert "512 MB" in heavy["error"] and "150 million pixels" in wide["error"]
    assert [file.name for file in (tmp_path / "set/train").iterdir()] == ["fine.jpg"]
    with pytest.raises(capvar.UsageError, match="--images"):  # and no set without its images
        capvar.export(records[::-1], to="csv", out="other")


@pytest.mark.parametrize("layout", ["imagefolder", "parquet"])
def test_hugging_face_loads_heic_and_avif(tmp_path, monkeypatch, layout):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    records = [{"path": str(tagged(tmp_path / n)), "text": "A"} for n in ("a.heic", "b.avif")]
    capvar.export(records, to=layout, out=tmp_path / "set", keep_metadata=True)
    rows = datasets.load_dataset(str(tmp_path / "set"), cache_dir=str(tmp_path / "cache"))["train"]
    assert [row["image"].size for row in rows] == [(32, 48)] * 2
    assert not any(file.suffix in (".heic", ".avif") for file in (tmp_path / "set").rglob("*"))


def test_an_out_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "trams.jsonl").touch()
    for out, message in [("trams.jsonl/set", "^--out .*trams.jsonl/set"), ("x" * 300, "too long")]:
        with pytest.raises(capvar.CapvarError, match=message):
            capvar.export([{"image": 1, "text": "A"}], to="csv", out=tmp_path / out)


def test_a_closed_pipe_does_not_end_an_export(tmp_path):
    PHOTO.save(tmp_path / "900.jpg")
    (tmp_path / "many.jsonl").write_bytes(jsonl({"image": n, "text": "A"} for n in range(901)))
    shell(
        "capvar export many.jsonl --to coco --images . --out set | head -1", status=3, cwd=tmp_path
    )
    assert (tmp_path / "set/train/900.jpg").exists()
