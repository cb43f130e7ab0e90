"""Which file a record's image is."""

import pytest
from helpers import parsed
from PIL import Image
from tiny_siglip import tiny_siglip

import capvar_cli as capvar


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(autouse=True)
def _pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("ferry.jpg", "pics/tram.jpg", "pics/old/kiln.jpg", "pics2/loom.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (8, 8), "red").save(name)


@pytest.mark.parametrize("field", ["image", "path"])
@pytest.mark.parametrize(
    "name", ["ferry.jpg", "./ferry.jpg", "pics2/loom.jpg", "pics/../ferry.jpg"]
)
def test_an_image_outside_the_given_folder_is_not_taken(model, field, name):
    record = parsed("x", "en", ["ferry"]) | {field: name}
    (outside,) = capvar.ground([record], images="pics", model=model)
    assert "there is no image at pics" in outside["error"]
    assert "support" in capvar.ground([record], model=model)[0]


def test_export_does_not_take_the_working_folders_picture(tmp_path):
    records = [{"image": name, "text": f"A {name}."} for name in ("ferry.jpg", "tram.jpg")]
    capvar.export(records, to="imagefolder", images="pics", out="set")
    assert [path.name for path in (tmp_path / "set").rglob("*.jpg")] == ["tram.jpg"]


def test_a_path_that_import_wrote_is_found_under_its_own_folder(model, tmp_path):
    records = [parsed("x", "en", ["tram"]) | record for record in capvar.import_("pics")]
    assert {record["path"] for record in records} == {"pics/tram.jpg", "pics/old/kiln.jpg"}
    for folder in ("pics", tmp_path / "pics", "."):
        assert all("support" in r for r in capvar.ground(records, images=folder, model=model))


def test_the_output_never_replaces_an_image_that_is_read(model, tmp_path):
    before = (picture := (tmp_path / "pics/tram.jpg").rename("pics/tram")).read_bytes()
    with pytest.raises(capvar.UsageError):
        capvar.ground([parsed("tram", "en", ["tram"])], images="pics", model=model, output=picture)
    assert picture.read_bytes() == before
