"""Captions of another image, in `check`, `select` and `plan`. The texts are model-written."""

import itertools
import json
import random

import pytest
from helpers import capvar as command
from helpers import parsed

import capvar_cli as capvar

SCENES = [
    scene.split("/")
    for scene in (
        "hen/coop;tram/bridge;violin/stage;pizza/oven;skier/glacier;laptop/desk;cactus/desert;"
        "nurse/hospital;sailboat/harbour;tractor/barn;bride/church;shark/reef;rocket/launchpad;"
        "teddy bear/crib;goalkeeper/stadium;toilet/bathroom;statue/museum;tent/forest;"
        "helicopter/skyscraper;necklace/jewellery shop"
    ).split(";")
]
WORDINGS = {
    "en": ("A {} near a {}", "The {} and the {} by day"),
    "ko": ("One {} at the {}", "There is a {} by the {}"),
    "nl": ("A {} with a {} behind", "Some {} beside some {}"),
    "qu": ("That {} is at that {}", "This {} stays by this {}"),
}


def captions(moved=(), languages=WORDINGS):
    """One language after another. `moved` has the image, language and place of each stray."""
    records = []
    for lang, image, place in itertools.product(languages, range(len(SCENES)), (0, 1)):
        is_moved = (image, lang, place) in moved
        scene = SCENES[image - 7 if is_moved else image]
        text = WORDINGS[lang][place].format(*scene)
        records.append(parsed(image, lang, scene, text=text, at=[image, lang, place]))
    return records


def strays(records):
    return {tuple(record["at"]) for record in records if "stray" in record.get("flags", ())}


def check(records, **options):
    return capvar.check(records, only="stray", **options)


ONE = {(3, "en", 0)}
SHIFTED = {(image, "qu", place) for image in range(0, 20, 3) for place in (0, 1)}


@pytest.mark.parametrize("moved", [set(), ONE, SHIFTED, ONE | SHIFTED])
def test_check_flags_moved_captions_in_any_order(moved):
    records = captions(moved)
    random.Random(0).shuffle(records)
    checked = check(records)
    assert strays(checked) <= moved and len(strays(checked)) >= 0.8 * len(moved)
    assert [r["at"] for r in checked] == [r["at"] for r in records]
    assert check(checked) == checked


def test_the_command_drops_strays_and_names_their_group():
    records = captions(SHIFTED, ("en", "nl", "qu"))
    result = command("check", "--drop", "--only", "stray,loop", stdin=records)
    dropped = len(records) - len(result.records)
    assert f"strays in qu ({dropped / 40:.1%}) than" in result.stderr
    assert f"{dropped} stray in qu" in result.stderr


def test_shards_judge_as_the_whole_does():
    records = captions(ONE | SHIFTED)
    parts = [check(records, shard=f"{number}/8") for number in range(8)]
    assert strays(itertools.chain(*parts)) == strays(check(records)) != set()
    assert sum(map(len, parts)) == len(records)


def test_a_caption_that_was_put_back_loses_the_flag():
    checked = check(captions(ONE))
    checked[6]["image"] = 16
    assert not strays(check(checked))


def test_what_cannot_be_compared_is_counted_and_not_flagged(capsys):
    records = captions(ONE)
    cases = [
        captions(ONE, ["en"]),  # two texts an image
        [record for record in records if record["image"] < 4],
        [{**record, "text_en": None} for record in records],
        [{**record, "image": None} for record in records],
        [{**record, "region_id": 1} for record in records],
    ]
    for case in cases:
        assert not strays(check(case))
        assert f"{len(case)} not checked for strays" in capsys.readouterr().err
    # Where two writers disagree, either may be right.
    assert not strays(check(captions(SHIFTED, ("en", "qu"))))
    records[6]["kind"] = "caption"
    assert not strays(check(records))


def test_images_that_are_alike_lose_nothing():
    rng = random.Random(0)
    parts = "black brown white small".split(), "runs plays jumps".split(), "grass park yard".split()
    texts = ("A {} dog {} in the {}".format(*map(rng.choice, parts)) for _ in range(120))
    records = [{"image": at // 4, "text": text, "at": [at]} for at, text in enumerate(texts)]
    assert not strays(check(records))


@pytest.mark.slow
@pytest.mark.realdata
def test_long_texts_in_one_style_are_told_apart(data):
    """Every other sentence of a model's text makes a text. Every fourth image has a stray."""
    models = [json.loads(path.read_bytes()) for path in sorted(data.glob("long/comprecap/*.json"))]
    images, records = list(models[0])[:80], []
    for at, model, half in itertools.product(range(80), (0, 1), (0, 1)):
        text = models[model][images[at - 9 if at % 4 == model == half == 0 else at]]
        text = ". ".join(text.split(". ")[half::2])
        records.append({"image": at, "source": model, "text": text, "at": [at, model, half]})
    found = strays(check(records))
    assert len(found) >= 16 and found <= {(at, 0, 0) for at in range(0, 80, 4)}


def test_an_endless_stream_is_not_held_up_but_a_streamed_list_is_checked(capsys):
    records = captions(ONE, ("en", "nl"))
    assert next(capvar.check(itertools.cycle(records), stream=True))["at"] == records[0]["at"]
    assert "not checked for strays" in capsys.readouterr().err
    assert strays(capvar.check([{**r, "lang": "en"} for r in records], stream=True)) == ONE


def test_what_was_read_before_a_bad_line_is_written():
    result = command("check", stdin='{"image": 1, "text": "A hen"}\n{"image": 2\n', status=1)
    assert result.records[0]["text"] == "A hen"


def test_without_the_encoder_check_goes_on_and_select_says_what_to_do(tmp_path, monkeypatch):
    records = [{**record, "lang": "en"} for record in captions(ONE)]
    unions = capvar.union(records, merge="exact")
    for name, value in {"HF_HUB_OFFLINE": 1, "HF_HOME": tmp_path, "CAPVAR_CACHE": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    result = command("check", stdin=records)
    assert len(result.records) == len(records) and "no text is checked for strays" in result.stderr
    assert "--keep-strays" in command("select", "-n", 1, stdin=unions, status=1).stderr
    assert len(command("select", "-n", 1, "--keep-strays", stdin=unions).records) == len(SCENES)


def test_select_leaves_strays_out_whether_or_not_check_has_run():
    records = captions(ONE)
    records[0].update(flags=["stray"], graph=parsed(0, "en", ["hen", "cup", "sky"])["graph"])
    unions, both = capvar.union(records, merge="exact"), {(0, "en", 0), *ONE}
    assert not both & {tuple(record["at"]) for record in capvar.select(unions, n=8)}
    assert both <= {tuple(record["at"]) for record in capvar.select(unions, n=2, keep_strays=True)}


def test_plan_counts_no_stray_and_recommends_no_group_with_many():
    moved = ONE | {(image, "qu", 0) for image in range(10)}
    unions, quick = capvar.union(captions(moved), merge="exact"), {"resamples": 100}
    assert "qu" in capvar.plan(unions, budget=2, keep_strays=True, **quick)[0]["collect"]
    (row,) = capvar.plan(unions, budget=2, cost={"qu": 0.5}, **quick)
    assert "qu" not in row["collect"] and row["stray_groups"] == {"qu": 0.25}
    rows = [row for row in capvar.plan(unions, **quick) if row["measure"] == "objects"]
    assert {row["added"] for row in rows} == {"en", "ko", "nl"}
    assert {row["mean"] for row in rows} == {2}
    table = capvar.plan(unions, order="qu,en", format="table", **quick)
    assert "strays in qu (25.0%)" in " ".join(table.split()) and "with qu alone" in table
    with pytest.raises(capvar.CapvarError, match="Name other groups"):
        capvar.plan(unions, budget=2, order="qu")


@pytest.mark.slow
@pytest.mark.realdata
def test_moved_captions_of_crossmodal_are_found(xm3600):
    records, rng = xm3600("fr", "zh", "ko", every=4), random.Random(0)
    moved = {at for at, r in enumerate(records) if r["lang"] == "zh" and rng.random() < 0.15}
    texts = [record["text_en"] for record in records]
    for at in moved:
        records[at] = {**records[at], "text_en": rng.choice(texts)}
    found = {at for at, record in enumerate(check(records)) if "flags" in record}
    assert len(found & moved) >= 0.9 * len(moved)
    assert len(found - moved) <= 0.007 * (len(records) - len(moved))
