import json
import random
from itertools import combinations
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from helpers import keyed, parsed
from scipy import stats

import capvar_cli as api


def captions(images=60, reworded=0.5, linked=True, lang="zh", texts=3):
    """English captions and their translations, which often have `hound` for `dog`."""
    rng, records = random.Random(0), []
    for image in map(str, range(images)):
        is_reworded = rng.random() < reworded
        for number in range(texts):
            names = ["dog", *(f"thing{n}" for n in rng.sample(range(6), rng.randint(1, 3)))]
            translated = ["hound" if is_reworded else "dog", *names[1:]]
            link = {"derived_from": f"{image}-{number}"} if linked else {}
            records.append(parsed(image, "en", names, id=f"{image}-{number}", source="original"))
            records.append(parsed(image, lang, translated, source="translated", **link))
    return records


def native(images=60, lang="zh", share=1.0):
    rng = random.Random(1)
    return [
        parsed(
            str(image),
            lang,
            ["sky" if image < share * images else "dog"]
            + [f"thing{n}" for n in rng.sample(range(6), rng.randint(1, 3))],
            source="native",
        )
        for image in range(images)
        for _ in range(3)
    ]


def coverage(records, **options):
    options = {"measure": "objects", "size": 2} | options
    return api.coverage(api.union(records, merge="exact"), **options)


def findings(records, baseline=None, **options):
    rows = api.compare(coverage(records, **options), baseline=baseline, resamples=200)
    return keyed((row for row in rows if row["measure"] != "words"), "set")


def judged(row):
    return row["floor_source"], row["verdict"]


def made_rows(gain, noise=0.01, groups=("de", "en"), measure="objects", **fields):
    rng, (a, b) = np.random.default_rng(0), groups
    return [
        {"image": str(image), "set": "+".join(members), "groups": members, "group_field": "lang"}
        | {measure: level + rng.normal(0, noise), **fields}
        for members, level in (([a, a], 100), ([b, b], 100), ([a, b], 100 + gain))
        for image in range(100)
    ]


@pytest.mark.parametrize(
    ("gain", "noise", "verdict"),
    [(9, 1, "more"), (-9, 1, "less"), (0.1, 0.01, "within-floor"), (0, 50, "unclear")],
)
def test_a_gain_has_to_clear_the_reference_floor(gain, noise, verdict):
    rows = made_rows(gain, noise)
    *_, pair, mixed = found = api.compare(rows)
    assert judged(pair) == judged(mixed) == ("reference", verdict)
    assert 0.1 < mixed["floor_percent"] < 2 and "verdict" not in found[0]
    for text in (
        api.compare(rows, format="table"),
        api.compare(rows, format="latex", brief=True),
        api.report(found),
    ):
        assert verdict in text
        assert ("mixing gives more" in " ".join(text.split())) == (verdict == "more")


def test_parallel_captions_give_the_floor_and_native_ones_clear_it():
    records = captions() + native()
    rows = findings(records, group="lang,source")
    same = rows["en/original+zh/translated"]
    assert same["adjusted_p"] < 0.001 and judged(same) == ("measured", "within-floor")
    assert judged(rows["en/original+zh/native"]) == ("measured", "more")
    assert same["floor_percent"] == pytest.approx(
        100 * same["adjusted_gain_high"] / same["baseline"]
    )
    # The floor needs no group of translations, and no set of two.
    assert findings(records)["mixed"]["floor_percent"] == same["floor_percent"]
    assert findings(records, group="source", size=3)["mixed"]["floor_source"] == "measured"


def test_the_measured_floor_is_the_end_of_a_t_interval():
    """Each text has two things here, so there is no length to adjust for."""
    gains, records = [], []
    for image in range(40):
        texts = {"en": ["dog", "dog"], "zh": ["hound"] * 2 if image % 3 else ["dog", "dog"]}
        for lang, names in texts.items():
            for n, name in enumerate(names):
                link = {"id" if lang == "en" else "derived_from": f"{image}-{n}"}
                records.append(parsed(str(image), lang, [name, f"thing{n}"], **link))
        gains.append(fmean(len({*pair}) - 1 for pair in zip(*texts.values(), strict=True)))
    high = stats.ttest_1samp(gains, 0).confidence_interval().high
    assert findings(records)["mixed"]["floor_percent"] == pytest.approx(100 * high / 3, rel=0.01)


@pytest.mark.parametrize("options", [{}, {"baseline": "en"}, {"set": "en,en,zh", "size": None}])
def test_the_same_content_never_gives_more(options):
    assert judged(findings(captions(), **options)["mixed"]) == ("measured", "within-floor")


def test_one_translation_an_image_is_enough_beside_other_captions():
    others = [
        record | {"id": None, "derived_from": None, "text": record["text"] + " too"}
        for record in captions()
        if (record.get("id") or record["derived_from"])[-1] != "0"
    ]
    row = findings(captions(texts=1, reworded=1) + others)["mixed"]
    assert row["floor_source"] == "measured" and row["floor_percent"] > 5


def test_a_data_frame_of_rows_keeps_its_floor():
    rows = coverage(captions(20))
    assert api.compare(pd.DataFrame(rows)) == api.compare(rows)


def test_a_floor_holds_for_its_own_languages():
    rows = findings(captions() + native(lang="de"))
    assert (rows["en+zh"]["floor_source"], rows["de+en"]["floor_source"]) == (
        "measured",
        "reference",
    )


@pytest.mark.parametrize(("reworded", "source"), [(0, "reference"), (1, "round-trip")])
def test_a_round_trip_can_only_raise_the_floor(reworded, source):
    english = [record for record in captions() if record["lang"] == "en"]
    usual = findings(english + native())["en+zh"]["floor_percent"]
    row = findings(captions(reworded=reworded, lang="en-x-via-de") + native())["en+zh"]
    assert row["floor_source"] == source
    assert row["floor_percent"] > usual if reworded else row["floor_percent"] == usual


def test_groups_that_were_not_translated_have_no_floor():
    english = [record for record in captions() if record["lang"] == "en"]
    row = findings(english + native(lang="en"), group="source")["mixed"]
    assert (row["floor_percent"], *judged(row)) == (0, "none", "more")
    unnamed = [record | {"lang": None, "text": "狗"} for record in native()]
    assert findings(english + unnamed, group="source")["mixed"]["floor_source"] == "reference"


def test_a_link_to_nothing_is_reported(capsys):
    records = captions(12)
    coverage(records)
    assert "derived_from" not in capsys.readouterr().err
    records[1]["derived_from"] = "lost"
    coverage(records)
    said = capsys.readouterr().err
    assert "'lost'" in said and "1 with a `derived_from` that points nowhere" in said


@pytest.mark.parametrize(
    ("measure", "signed"),
    [
        ("embedding", "text:untranslated"),
        ("embedding", "encoder:another"),
        ("tone", "ranges:tone"),
        ("of_a_plugin", "size:2"),
    ],
)
def test_without_a_known_floor_there_is_no_finding(measure, signed):
    rows = made_rows(300, measure=measure, made_by={"coverage": signed})
    row = api.compare(rows)[-1]
    assert (row["floor_percent"], *judged(row)) == (None, "unknown", "unclear")
    assert "No floor is known" in " ".join(api.compare(rows, format="table").split())


def test_a_measured_floor_serves_any_measure():
    records = [record | {"mine": len(record["lang"] + record["text"])} for record in captions()]
    rows = coverage(records, range_of="mine")
    assert api.compare(rows, measure="mine")[-1]["floor_source"] == "measured"


def test_contributions_have_the_verdict_of_compare():
    records = captions() + native()
    unions, compared = api.union(records, merge="exact"), findings(records, group="source")
    for row in api.overlap(unions, group="source", contributions=True):
        if row["set"] in compared:
            assert judged(row) == judged(compared[row["set"]])
            assert row["floor_percent"] == compared[row["set"]]["floor_percent"]
    same = api.union(captions(), merge="exact")
    for text in (
        api.overlap(same, contributions=True, format="table"),
        api.report(same, analyse=True),
    ):
        assert "within-floor" in text and "hound*" not in text and "adds hound" not in text


def test_rows_without_a_floor_open_and_claim_nothing():
    fields = ("floor_percent", "floor_source", "verdict")
    rows = [{k: v for k, v in row.items() if k not in fields} for row in api.compare(made_rows(9))]
    page = api.report(rows)
    assert "made without a floor" in page and "gives more" not in page


def dealt(records):
    """Two English captions and the translations of two others, in all ways, each as an item."""
    texts = keyed(records, "id")
    for image in sorted({record["image"] for record in records}):
        for english in combinations(range(5), 2):
            for chinese in combinations(sorted({*range(5)} - {*english}), 2):
                ids = [f"{image}#enc#{n}" for n in english] + [f"{image}#zhm#{n}" for n in chinese]
                item = json.dumps([image, english, chinese])
                yield from (texts[name] | {"image": item, "derived_from": None} for name in ids)


@pytest.mark.slow
@pytest.mark.realdata
def test_peoples_translations_give_nothing_and_native_chinese_does(data):
    records = api.parse_sg(data / "parallel" / "flickr8k-zh.jsonl.gz")
    for texts, expected in (
        (dealt(records), set()),
        ([record for record in records if record["source"] != "native"], set()),
        (
            [record for record in records if record["source"] != "translated"],
            {"names", "embedding"},
        ),
    ):
        rows = api.compare(api.coverage(api.union(texts)))
        more = {row["measure"] for row in rows if row.get("verdict") == "more"}
        assert more >= expected if expected else not more
