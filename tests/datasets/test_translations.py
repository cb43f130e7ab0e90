"""Translations are tied to their originals, or else refused."""

import gzip
import json

import pytest

import capvar_cli as capvar


def imported(tmp_path, content, name="a.csv", **options):
    (tmp_path / name).write_text(content, encoding="utf-8")
    return capvar.import_(tmp_path / name, **options)


def links(records):
    texts = {record["id"]: record["text"] for record in records}
    assert len(texts) == len(records)
    return {r["text"]: texts[r["derived_from"]] for r in records if r.get("derived_from")}


BOTH = {"Ein Huhn": "A hen", "Ein Fuchs": "A fox"}
LONG = "image,lang,text,{}\n1,en,A hen,1\n1,en,A fox,2\n".format


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("image,de,en\n1,Ein Huhn,A hen\n1,,A cow\n1,Ein Fuchs,A fox\n", BOTH),
        ("image,en_1,en_2,en_3,de_1,de_2,de_3\n1,A hen,A cow,A fox,Ein Huhn,,Ein Fuchs\n", BOTH),
        ("image,en,de_1,de_2\n1,A hen,Ein Huhn,Henne\n", {"Ein Huhn": "A hen", "Henne": "A hen"}),
        ("image,lang,text\n1,de,Ein Huhn\n2,en,A fox\n2,de,Ein Fuchs\n1,en,A hen\n", BOTH),
        (LONG("id") + "1,de,Ein Huhn,3\n1,de,Ein Fuchs,4\n", BOTH),
        (LONG("id") + "1,de,Ein Fuchs,2\n1,de,Ein Huhn,1\n", BOTH),
        (LONG("words") + "1,de,Ein Huhn,2\n1,de,Ein Fuchs,1\n", BOTH),
        (LONG("Caption No") + "1,de,Ein Fuchs,2\n", {"Ein Fuchs": "A fox"}),
    ],
    ids=range(8),
)
def test_a_sheet_says_that_it_holds_translations(tmp_path, content, expected):
    assert links(imported(tmp_path, content, translated_from="English")) == expected
    assert not any("derived_from" in record for record in imported(tmp_path, content))


@pytest.mark.parametrize(
    "content",
    [
        LONG("words") + "1,de,Ein Fuchs,2\n",
        LONG("id") + "1,de,Ein Huhn,1\n1,de,Ein Fuchs,3\n",
        LONG("id") + "2,de,Ein Fuchs,2\n",
        "image,en_1,en_2,de_1,de_2\n1,,A hen,Ein Fuchs,\n",
    ],
)
def test_a_translation_without_a_plain_original_fails(tmp_path, content):
    fox = imported(tmp_path, content, translated_from="en")[-1]
    assert fox["text"] == "Ein Fuchs" and "original" in fox["error"] and not fox.get("derived_from")
    with pytest.raises(capvar.CapvarError, match="no text has the `lang` fr"):
        imported(tmp_path, content, translated_from="fr")


@pytest.mark.parametrize("mark", ["#", "#enc#"])
def test_flickr8k_cn_in_separate_runs(tmp_path, mark):
    files = [
        f"a.jpg{mark}0\tA hen\na.jpg{mark}1\tA fox\n",
        "a.jpg#zhm#1 狐狸\n",
        "a.jpg#zhc#0 鸡\n",
    ]
    records = [record for file in files for record in imported(tmp_path, file, "a.txt")]
    assert links(records) == {"狐狸": "A fox"}
    assert [record["source"] for record in records[2:]] == ["human-translation", "human"]


@pytest.mark.realdata
def test_the_public_translations_are_linked(data):
    records = [r for file in data.glob("flickr8k/*.txt") for r in capvar.import_(file)]
    found = {r["id"]: (r["text"], r.get("derived_from")) for r in records}
    with gzip.open(data / "parallel/flickr8k-zh.jsonl.gz") as file:
        for record in map(json.loads, file):
            assert found[record["id"]] == (record["text"], record.get("derived_from"))
    records = [r for file in data.glob("multi30k/task1/raw/*") for r in capvar.import_(file)]
    originals = {r["id"]: r["image"] for r in records if "derived_from" not in r}
    assert len(originals) == 1014 and len({r["id"] for r in records}) == 4 * 1014
    assert all(originals[r["derived_from"]] == r["image"] for r in records if r["lang"] != "en")
