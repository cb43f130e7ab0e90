import re
import shutil

import numpy as np
import pytest
from helpers import capvar, keyed, parsed
from PIL import Image
from tiny_siglip import tiny_siglip

import capvar_cli as api

RECORDS = [
    parsed("a", "en", ["hen", "grass", "hen:1"], source="one"),
    parsed("b", "en", ["dog", "Hen"], source="one"),
    parsed("a", "en", ["zebra", "hen"], source="two"),
    parsed("copy", "en", ["boat"], source="two"),
    parsed("b", "en", [], source="two"),
]


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("ground"), np.random.default_rng(0)
    for name in "ab":
        pixels = rng.integers(256, size=(3, 4, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((80, 60)).save(folder / f"{name}.png")
    shutil.copy(folder / "a.png", folder / "copy.png")
    (folder / "cut.png").write_bytes((folder / "a.png").read_bytes()[:99])
    return {"images": folder, "model": tiny_siglip(folder / "model"), "device": "cpu"}


@pytest.fixture(scope="module")
def grounded(options):
    return api.ground(RECORDS, **options, no_cache=True)


def test_each_object_gets_a_support_that_depends_on_no_other_record(grounded, options):
    assert [list(r["support"]) for r in grounded] == [r["graph"]["objects"] for r in RECORDS]
    first, second, third = (record["support"] for record in grounded[:3])
    assert first["hen"] == first["hen:1"] == third["hen"] != second["Hen"]
    assert 0 < first["hen"] < 1 and first["hen"] != first["grass"]
    assert "model:model" in grounded[0]["made_by"]["ground"]
    assert api.ground(RECORDS[::-1], **options)[::-1] == grounded
    shards = [r for n in range(2) for r in api.ground(RECORDS, **options, shard=f"{n}/2")]
    assert keyed(shards, "image", "source") == keyed(grounded, "image", "source")


def test_each_image_and_name_is_encoded_once_and_kept(options, empty_cache, capsys):
    def closing_line(records):
        api.ground(records, **options, quiet=False)
        return capsys.readouterr().err.splitlines()[-1]

    first = closing_line(RECORDS)
    # The 48 usual names, with `hen` and `zebra`.
    assert "2 images encoded" in first and "50 texts encoded" in first and "cache" not in first
    second = closing_line([*RECORDS, parsed("b", "en", ["zebra", "runs"])])
    assert not re.search("images? encoded", second)
    assert " 1 text encoded" in second and "5 from the cache" in second


def test_a_changed_image_is_not_taken_from_the_cache(options, tmp_path):
    def support(name):
        shutil.copy(options["images"] / name, tmp_path / "a.png")
        return api.ground(RECORDS[:1], **options | {"images": tmp_path})[0]["support"]

    assert support("a.png") != support("b.png")


def test_bad_records_are_named_and_the_rest_go_on(grounded, options):
    bad = [parsed("cut", "en", ["hen"]), parsed("absent", "en", ["hen"]), {"text": "A hen"}]
    *failed, last = api.ground([*bad, RECORDS[0]], **options)
    for record, cause in zip(failed, ("cannot be read", "--images", "parse-sg"), strict=True):
        assert cause in record["error"] and "support" not in record
    assert last == grounded[0]
    for wrong in ([{"image": "a", "text": "A hen"}], api.union(RECORDS, merge="exact")):
        with pytest.raises(api.CapvarError, match="capvar parse-sg"):
            api.ground(wrong, **options)


def test_a_union_leaves_out_what_is_unsupported_and_counts_it(grounded):
    values = sorted(value for record in grounded for value in record["support"].values())
    least = values[len(values) // 2]
    result = capvar("union", "--merge", "exact", "--min-support", least, stdin=grounded)
    kept = {
        name.lower().removesuffix(":1")
        for r in grounded[:3:2]
        for name, value in r["support"].items()
        if value >= least
    }
    found = keyed(result.records, "image")["a"]["graph"]["objects"]
    assert {name.removesuffix(":1") for name in found} == kept
    assert f"{sum(value < least for value in values)} unsupported objects left out" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("engine", [["--jobs", 2], ["--engine", "ray"]])
def test_other_engines_give_the_same_records(engine, grounded, options):
    flags = [part for name, value in options.items() for part in (f"--{name}", value)]
    assert (
        capvar("ground", *flags, *engine, "--no-cache", stdin=RECORDS * 20).records == grounded * 20
    )


@pytest.mark.slow
@pytest.mark.realdata
def test_the_default_model_tells_what_a_photo_shows(data):
    images = data / "flickr8k" / "images"
    texts = ["A girl in a dress climbs the stairs", "A dog on a surfboard in the ocean"]
    records = [{"image": "1000268201_693b08cb0e.jpg", "text": text} for text in texts]
    true, false = api.ground(api.parse_sg(records), images=images)
    # By transformers alone, in batches. The model is unsure of the small dress.
    assert true["support"] == pytest.approx(
        {"girl": 0.91, "dress": 0.33, "stairs": 0.96}, abs=0.015
    )
    assert max(false["support"].values()) < 0.25
    records = [record | {"references": ["A child on wooden steps"]} for record in records]
    true, false = api.score(records, metric="siglip,grounded", images=images)
    assert [true["siglip"], false["siglip"]] == pytest.approx([0.078, -0.096], abs=0.01)
    assert true["grounded"] > false["grounded"] + 0.3
