"""The texts are model-written."""

import json
from pathlib import Path

import pytest
from helpers import capvar, jsonl
from hypothesis import given
from hypothesis import strategies as st

import capvar_cli

LONG = (
    "A narrow lane climbs between whitewashed houses. Two cats sleep on a blue step, and laundry "
    "hangs from a balcony above them. At the top, a bell tower catches the evening light. An old "
    "woman carries a basket of lemons past a parked scooter, while swallows circle over the roofs. "
    "Geraniums fill tin cans along one wall, beneath a faded poster for last summer's festival. "
    "Somebody has chalked a game of hopscotch onto the cobbles"
)
PLACES = ("left", "right", "front", "back")
CIRCLING = " ".join(
    f"To the {PLACES[n % 4]} of the old stone fountain, a {('red', 'tall', 'thin')[n % 3]} "
    f"lamp post number {n} stands on the wet pavement of the square."
    for n in range(40)
)
CASES = [
    ("A hen in green grass", "en", []),
    (f"{LONG}.", "en", []),
    ("A plate with cake on", "en", []),
    ("A jar of vitamin A", "en", []),
    ('A sign that reads "I cannot help you" hangs on a door.', "en", []),
    ("A poster presented as an AI-generated landscape.", "en", []),
    ('The banner says "欢迎光临本店今天所有商品一律八折优惠".', "en", []),
    (f"{LONG}. It shows:\n- two cats\n- a scooter", "en", []),
    ("ป้ายหน้าร้าน Green Valley Coffee House", "th", []),
    ("  ", "en", ["empty"]),
    (None, "de", ["empty"]),
    ("I'm sorry, but I can't describe this image.", "de", ["refusal"]),
    ("A dog on a sofa on a sofa on a sofa on a sofa on a sofa", "en", ["loop"]),
    (f"{LONG}. {CIRCLING}", "en", ["loop"]),
    (f"A {'very ' * 9}old map. {LONG}.", "en", ["loop"]),
    (f"{LONG}. {'A man holds a cup. ' * 4000}A man holds a", "en", ["loop", "cut-off"]),
    ("Sure! Here is a caption: A hen in grass.", "en", ["chatter"]),
    ("A hen in grass. Let me know if you need more detail!", "en", ["chatter"]),
    ("<think>It is a bird.</think>A hen in grass.", "en", ["chatter"]),
    ("A hen in grass.<|im_end|>", "en", ["chatter"]),
    (f"{LONG} next to some", "en", ["cut-off"]),
    ("Ein Huhn steht neben einem", "de", ["cut-off"]),
    ("A brown hen is standing in the grass", "de", ["wrong-language"]),
    ("一只棕色的母鸡站在草地上", "ja", ["wrong-language"]),
    ("แม่ไก่สีน้ำตาลยืนอยู่บนหญ้า", "en", ["wrong-language"]),
]


def test_each_fault_gets_its_flag_and_no_text_changes():
    records = [{"image": n, "lang": c[1], "text": c[0], "n": n} for n, c in enumerate(CASES)]
    checked = capvar("check", stdin=records).records
    assert [record.get("flags", []) for record in checked] == [case[2] for case in CASES]
    assert all(found.items() >= old.items() for found, old in zip(checked, records, strict=True))
    assert [record["detected_lang"] for record in checked[-3:]] == ["en", "zh", "th"]


RUNS = [
    {"image": 7, "source": "a", "text": "A hen."},
    {"image": "8", "source": "a", "text": "A hen."},
    {"image": "7", "source": "b", "text": "A hen."},
    {"image": "7", "source": "a", "text": "a  hen"},
    {"image": "9", "source": "b", "text": "I cannot see any image."},
    {"image": "9", "source": "a", "error": "no answer"},
]


def test_flags_are_counted_by_group_and_can_be_dropped(tmp_path):
    result = capvar("check", "--drop", "--jobs", 2, stdin=RUNS)
    assert [r.get("text") for r in result.records] == ["A hen."] * 3 + [None]
    assert "1 duplicate in a" in result.stderr and "1 refusal in b" in result.stderr
    assert len(capvar_cli.check(RUNS, drop=True, only=["refusal"])) == 5
    (file := tmp_path / "a.jsonl").write_bytes(jsonl(RUNS))
    with pytest.raises(capvar_cli.errors.UsageError, match="also the input"):
        capvar_cli.check(file, drop=True, output=file)


def test_a_mended_text_loses_its_flag_and_a_captioners_flags_stay():
    refused = capvar_cli.check([{**RUNS[4], "flags": ["mine"]}])[0]
    assert capvar_cli.check([{**refused, "text": "A hen."}])[0]["flags"] == ["mine"]
    made = {"text": "A hen", "made_by": {"caption": "model:m"}}
    records = [{**made, "image": flag, "flags": [flag]} for flag in ("cut-off", "chatter")]
    (kept,) = capvar_cli.check(capvar_cli.check(records), drop=True)
    assert (kept["image"], kept["flags"]) == ("chatter", [])


def test_other_errors_stay_and_bare_images_are_counted_once(capsys):
    failed = [{"text": "A hen.", "error": "no"}, {"text": "A", "error": "no", "error_stage": "pos"}]
    records = [*failed, {"image": "a.jpg", "alt_status": "missing"}]
    assert capvar_cli.check(records) == records
    assert "2 with an earlier error, 1 image without text" in capsys.readouterr().err


def test_a_text_without_a_language_has_to_be_english():
    texts = {
        "Punainen raitiovaunu ylittää sillan illalla.": "fi",
        "Eine gelbe Straßenbahn fährt über die Brücke.": "de",
        "A tram on the Rua da Prata in Lisboa": None,
        "Red tram": None,
    }
    records = capvar_cli.check([{"text": text} for text in texts])
    assert [record.get("detected_lang") for record in records] == list(texts.values())
    assert [record.get("flags") for record in records] == [["wrong-language"]] * 2 + [None] * 2


@pytest.mark.parametrize(("name", "flags"), [("tuning", ["refusal"]), ("captions", None)])
def test_refusals_are_told_from_captions_that_share_their_words(name, flags):
    lines = (Path(__file__).parent / "refusals" / f"{name}.tsv").read_text("utf-8").splitlines()
    records = [dict(zip(("lang", "text"), line.split("\t"), strict=True)) for line in lines]
    checked = capvar_cli.check(records, only="refusal")
    assert len(checked) > 30 and [r["text"] for r in checked if r.get("flags") != flags] == []


@given(st.lists(st.text('ab 猫.\n"-', max_size=30), min_size=1, max_size=5))
def test_a_second_check_changes_nothing(texts):
    once = capvar_cli.check([{"image": 1, "text": text} for text in texts])
    assert capvar_cli.check(once) == once and [record["text"] for record in once] == texts


@pytest.mark.realdata
def test_the_loop_in_comprecap_is_found(data):
    texts = json.loads((data / "long/comprecap/LLava-Next-34B.json").read_bytes())
    records = capvar_cli.check([{"image": name, "text": text} for name, text in texts.items()])
    loops = {record["image"] for record in records if "loop" in record.get("flags", ())}
    assert "000000088345.jpg" in loops and len(loops) < 6
