import random
import re
from itertools import combinations
from statistics import mean, stdev

import pytest
from helpers import EXAMPLES, capvar, keyed, parsed, shell
from hypothesis import given
from hypothesis import strategies as st

import capvar_cli as api

PARTS = ("objects", "attributes", "relations")
nouns = st.sampled_from(["dog", "cat", "sofa", "couch", "tree", "hen"])
captions = st.builds(
    lambda lang, objects, attributes, relations: parsed(
        "1",
        lang,
        sorted({*objects, *(a[0] for a in attributes), *(n for r in relations for n in r[::2])}),
        attributes,
        relations,
    ),
    st.sampled_from(["en", "de", "fr"]),
    st.lists(nouns, max_size=3),
    st.lists(st.tuples(nouns, st.sampled_from(["red", "big"])).map(list), max_size=2),
    st.lists(st.tuples(nouns, st.sampled_from(["on", "in"]), nouns).map(list), max_size=2),
)


def rows_for(records, **options):
    return keyed(api.coverage(api.union(records, merge="exact"), **options), "set")


@given(st.lists(captions, min_size=1, max_size=8), st.integers(1, 3))
def test_exact_sizes_equal_brute_force(records, size):
    first = records[0]["lang"]
    named = [[first, first, records[-1]["lang"]]]
    for row in rows_for(records, size=size, set=named, measure=PARTS).values():
        draws = [
            draw
            for draw in combinations(records, len(row["groups"]))
            if sorted(caption["lang"] for caption in draw) == row["groups"]
        ]
        assert ("skipped" in row) == (not draws)
        for part in PARTS:
            sizes = [len({str(item) for c in draw for item in c["graph"][part]}) for draw in draws]
            assert row[part] == (pytest.approx(mean(sizes)) if sizes else None)


def test_default_sets_and_unfilled_rows(example_rows):
    assert {row["set"] for row in example_rows} == {
        "de+de",
        "en+en",
        "ja+ja",
        "de+en",
        "de+ja",
        "en+ja",
    }
    records = [parsed("1", lang, ["dog"]) for lang in ("en", "DE", "deu", "German")]
    rows = rows_for(records, measure="objects", set="de_DE,en+de")
    assert list(rows) == ["de+de+de", "en+en+en", "de+de+en"]
    assert (rows["en+en+en"]["objects"], rows["en+en+en"]["skipped"]) == (
        None,
        "needs 3 in en, has 1",
    )


def test_any_field_can_group():
    records = [
        parsed("1", "en", [name], source=by) for name, by in zip("wxyz", "aabb", strict=True)
    ]
    row = rows_for(records, measure="objects", group="source")["a+b"]
    assert (row["group_field"], row["objects"], row["words"]) == ("source", 2, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": "de,sw"}, "groups in the data: de, en, ja"),
        ({"group": "model"}, "another field with --group"),
        ({"measure": "objects"}, "capvar parse-sg | capvar union"),
        ({"range_of": "Tone"}, "no caption has a number"),
    ],
)
def test_what_the_data_cannot_give_is_refused(options, message):
    with pytest.raises(api.CapvarError, match=re.escape(message)):
        api.coverage(EXAMPLES, **options)


def test_too_many_sets_are_refused():
    records = [{"image": "1", "text": "a", "source": n} for n in range(200)]
    with pytest.raises(api.CapvarError, match="10,001 sets for each image, over the limit"):
        api.coverage(records, group="source", size=3, max_sets=9801)


def test_the_sets_of_many_groups_are_sampled_evenly(capsys):
    records = [{"image": "1", "text": "a", "source": n} for n in range(36)] * 3
    rows = api.coverage(records, group="source", measure="words")
    mixed = [row["groups"] for row in rows if len(set(row["groups"])) == 3]
    uses = [sum(str(n) in groups for groups in mixed) for n in range(36)]
    assert (len(mixed), len(rows)) == (200, 236) and max(uses) - min(uses) <= 3
    assert "7,140 mixed sets" in capsys.readouterr().err
    api.compare(rows)
    assert "200 of the 7140" in capsys.readouterr().err


def test_no_draw_holds_a_text_and_its_copy():
    originals = [parsed("1", "en", [name], id=name, source="own") for name in ("dog", "cat")]
    copies = [
        {**original, "id": None, "derived_from": original["id"], "source": "copy"}
        for original in originals
    ]
    rows = rows_for(originals + copies, measure="objects", group="source")
    assert [row["objects"] for row in rows.values()] == [2, 2, 2]


def test_match_length_applies_to_every_set():
    lengths = [("en", 10), ("en", 9), ("en", 3), ("de", 11), ("de", 20)]
    records = [parsed("1", lang, ["dog"], text="dog " * count) for lang, count in lengths]
    rows = rows_for(records, measure="objects", match_length=True)
    assert [rows[name]["words"] for name in ("en+en", "de+en", "de+de")] == [19, 20.5, None]


def test_sampled_draws_are_close_and_ignore_order():
    rng = random.Random(0)
    names = [f"thing{n}" for n in range(30)]
    records = [
        parsed("1", lang, rng.sample(names, rng.randint(1, 9))) for lang in ["en", "de"] * 30
    ]
    exact = rows_for(records, measure="objects")["de+en"]
    sampled = rows_for(records, measure="objects", max_draws=600)["de+en"]
    assert sampled["sampled"] and not exact["sampled"]
    assert sampled["objects"] == pytest.approx(exact["objects"], rel=0.05)
    assert rows_for(records[::-1], measure="objects", max_draws=600)["de+en"] == sampled


def test_ranges(tmp_path):
    records = [
        parsed("1", "en", ["apples", "xyzzy"], text="The apples on a table", wc="5.5"),
        parsed("1", "en", ["big idea"], text="We love it not", wc=2),
    ]
    (tmp_path / "norms.csv").write_text("Word;Conc.M\napple;5\nidea;1,5\n")
    measures = "concreteness,analytic,clout,authentic,tone"
    row = rows_for(records, measure=measures, range_of="wc", norms=tmp_path / "norms.csv")["en+en"]
    # 30 + 40 + 20 against 30 - 50 - 25; then we - not; then not; then love.
    assert [row[name] for name in ("analytic", "clout", "authentic", "tone")] == [135, 0, 25, 25]
    assert (row["concreteness"], row["wc"]) == (3.5, 3.5)
    assert "approximated" in row["made_by"]["coverage"]
    assert rows_for(records, measure="concreteness")["en+en"]["concreteness"] == pytest.approx(
        5 - 1.61
    )


def test_concreteness_rates_only_what_the_union_counts(tmp_path):
    (norms := tmp_path / "norms.csv").write_text("Word,rating\nhen,5\nfox,4\nmood,2\nview,1\n")
    support = {"hen": 0.9, "fox": 0.8, "mood": 0.1, "view": 0.9}
    records = [parsed("1", "en", list(support), support=support)]

    def span(**options):
        unions = api.union(records, **options)
        (row,) = api.coverage(unions, measure="concreteness", norms=norms)
        return row["concreteness"]

    assert [span(ignore="none"), span(), span(min_support=0.5)] == [4, 3, 1]


@pytest.mark.slow
def test_untranslated_text_is_an_error_unless_asked_for():
    texts = [
        ("en", "A dog runs on the beach"),
        ("de", "Ein Hund läuft am Strand"),
        ("fr", "Un gâteau"),
    ]
    records = [{"image": "1", "lang": lang, "text": text} for lang, text in texts]
    assert "capvar translate" in capvar("coverage", stdin=records, status=3).stderr
    result = capvar("coverage", "--untranslated", "--size", 2, stdin=records)
    rows = keyed(result.records, "set")
    assert rows["de+en"]["embedding"] < 0.15 and rows["en+fr"]["embedding"] > 0.7
    assert "have no graphs" in result.stderr and "objects" not in rows["de+en"]


def test_int8_distances_agree_with_sentence_transformers(example_unions, example_rows):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    rows, errors = keyed(example_rows, "image", "set"), []
    for union in example_unions:
        vectors = model.encode([c.get("text_en", c["text"]) for c in union["captions"]])
        expected = 1 - model.similarity(vectors[:2], vectors[2:4]).mean().item()
        errors.append(rows[union["image"], "de+en"]["embedding"] - expected)
    # The errors' deviation is 0.009 on AVX2, so the largest of 30 can reach three times that.
    assert max(map(abs, errors)) < 0.035 and abs(mean(errors)) < 0.01 and stdev(errors) < 0.012


def test_workers_give_the_same_distances():
    rng, words = random.Random(0), "red hen dog runs on a wet beach near two old boats".split()
    records = [
        parsed(str(image), "en", ["hen"]) | {"text": " ".join(rng.sample(words, 2))}
        for image in range(70)
        for _ in range(6)
    ]
    unions = api.union(records, merge="exact")
    alone = api.coverage(unions, size=2, measure="embedding", no_cache=True)
    assert alone == api.coverage(unions, size=2, measure="embedding", no_cache=True, jobs=2)
    assert len({row["embedding"] for row in alone}) == 70


def shard_of(image):
    return 0 if api.union([parsed(image, "en", ["hen"])], merge="exact", shard="0/2") else 1


@pytest.mark.parametrize(
    ("languages", "options"),
    [
        (("es es it it pl pl", "es es es it it it pl pl pl"), {}),
        (("es es it it", "es es it it pl pl"), {}),
        (("de de es es it it", "es es it it pl pl"), {"size": 2, "max_sets": 2}),
    ],
)
def test_shards_that_chose_different_sets_are_not_compared(languages, options):
    records = [
        parsed(str(image), lang, [f"thing{n}"])
        for image in range(8)
        for n, lang in enumerate(languages[shard_of(str(image))].split())
    ]

    def joined(**options):
        shards = (api.union(records, merge="exact", shard=f"{n}/2") for n in range(2))
        return [row for own in shards for row in api.coverage(own, measure="objects", **options)]

    with pytest.raises(api.CapvarError, match="--size"):
        api.compare(joined(**options))
    whole = api.coverage(api.union(records, merge="exact"), measure="objects", size=2)
    found, expected = (
        {
            (row["set"], row["measure"]): (row["images"], row["mean"])
            for row in rows
            if row["images"]
        }
        for rows in (api.compare(joined(size=2)), api.compare(whole))
    )
    assert found == expected


def test_the_end_of_a_long_text_counts():
    start = "A man sits on a bench. " * 40
    records = [
        {"image": "1", "text": start + end * 40} for end in ("A zebra grazes. ", "A jet lands. ")
    ]
    assert api.coverage(records, keep_flagged=True)[0]["embedding"] > 0.05


def test_two_unions_of_one_image_are_refused(example_unions):
    with pytest.raises(api.CapvarError, match="second union"):
        api.coverage(example_unions[:1] * 2)


@pytest.mark.realdata
@pytest.mark.slow
def test_reference_values_on_crossmodal_3600(xm3600):
    pipeline = "capvar coverage --measure embedding | capvar compare"
    rows = keyed(shell(pipeline, xm3600("en", "ko")).records, "set", "measure")
    for name, images, distance, words in (
        ("en+en", 3600, 0.382, 18.74),
        ("ko+ko", 3585, 0.404, 20.16),
    ):
        assert rows[name, "embedding"]["images"] == images
        assert rows[name, "embedding"]["mean"] == pytest.approx(distance, abs=0.01)
        assert rows[name, "words"]["mean"] == pytest.approx(words, abs=0.01)


def test_names_tell_new_words_from_new_things_and_quotations_count_once():
    records = [
        parsed("1", "en", ["sofas", "cat", "cat:1"], quoted=["OPEN", "7"]),
        parsed("1", "de", ["couch", "cats"], quoted=["Open"]),
        parsed("1", "fr", ["sofa"]),
    ]
    measures = ["objects", "names", "quoted"]
    rows = keyed(api.coverage(api.union(records, merge="wordnet"), size=2, measure=measures), "set")
    assert [rows["de+en"][name] for name in measures] == [3, 3, 2]
    assert [rows["de+fr"][name] for name in measures] == [2, 3, None]


def test_the_users_own_tone_is_not_called_approximated():
    records = [{"image": "1", "lang": "en", "text": "A dog", "tone": tone} for tone in (20, 95)]
    rows = api.coverage(records, measure="words", range_of="tone")
    assert rows[0]["tone"] == 75
    table = capvar("compare", "--format", "table", stdin=rows).stdout
    assert "Your tone range" in table and "pproximated" not in table


def test_tokenised_captions_have_no_more_words():
    texts = ["The man's dog doesn't run, or bark.", "The man 's dog does n't run , or bark ."]
    records = [parsed("1", "en", ["dog"], text=t, source=str(n)) for n, t in enumerate(texts)]
    rows = api.coverage(
        api.union(records, merge="exact"), group="source", size=1, measure="objects"
    )
    assert [row["words"] for row in rows] == [7, 7]
