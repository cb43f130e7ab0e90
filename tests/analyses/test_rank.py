import gzip
import json
import random
from itertools import pairwise

import numpy as np
import pytest
from helpers import capvar, keyed, parsed
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from tiny_models import tiny_bert

import capvar_cli as api

WORDS = (
    "hen dog boat tree bench kite lamp horse apple bridge piano rope tent cake wall duck fence "
    "truck spoon chair candle ladder bucket violin cloud pillow rabbit hammer bottle castle"
).split()


def unions(images):
    """Each image is a dict from a source to its objects, or a list of such pairs."""
    records = [
        parsed(number, "en", list(objects), source=source)
        | ({"support": objects} if isinstance(objects, dict) else {})
        for number, texts in enumerate(images)
        for source, objects in (texts.items() if isinstance(texts, dict) else texts)
    ]
    return api.union(records, merge="exact")


def rank(images, **options):
    return keyed(api.rank(unions(images), resamples=100, **options), "group")


def writers(count, seed=0, **chances):
    """Each names each of an image's six things with its own chance."""
    rng = random.Random(seed)
    return [
        {name: [t for t in things if rng.random() < chance] for name, chance in chances.items()}
        for things in (rng.sample(WORDS, 6) for _ in range(count))
    ]


@pytest.mark.parametrize("others", [[], WORDS[2:], ["café (old)"]])
def test_what_the_union_ignores_is_no_invention(others):
    said = {"human": ["hen"], "model": ["hen", "skies"]}
    records = [parsed(1, "en", objects, source=source) for source, objects in said.items()]
    merged = api.union(records, merge="exact", ignore=["sky", *others])
    model, _ = sorted(api.rank(merged, reference="human"), key=lambda row: row["is_reference"])
    assert (model["precision"], model["objects"], model["invented"]) == (1, 1, [])


def test_unions_that_lack_their_ignore_list_are_refused():
    records = [parsed(1, "en", ["hen", "sky"], source=source) for source in ("human", "model")]
    (union,) = api.union(records, merge="exact", ignore=["sky", *WORDS[2:]])
    del union["ignored"]
    with pytest.raises(api.CapvarError, match="Run `capvar union` again"):
        api.rank([union], reference="human")


def test_names_match_by_the_encoder_that_the_union_had(tmp_path):
    """It knows neither word, so it takes them for the same."""
    tiny_bert(folder := tmp_path / "own-encoder", ["hen"])
    said = {"human": ["blorp"], "model": ["zindle"]}
    records = [parsed(1, "en", objects, source=source) for source, objects in said.items()]
    merged = api.union(records, model=str(folder))
    with pytest.raises(api.CapvarError, match=r"merged with the encoder own-encoder.*--model"):
        api.rank(merged, reference="human")
    own = api.rank(merged, reference="human", model=str(folder))
    usual = api.rank(api.union(records, merge="full"), reference="human")
    assert [keyed(rows, "group")["model"]["recall"] for rows in (own, usual)] == [1, 0]


def test_the_figures_of_one_image():
    image = [
        ("human", ["hen", "dog"]),
        ("human", ["hen", "boat", "tree"]),
        ("long", {"kite": 0.1, "lamp": 0.8, "hen": 0.2, "boat": 0.5}),
        ("short", {"dog": 0.7, "lamp": 0.8}),
    ]
    long, short, human = rank([image], reference="human").values()
    # A reference bears out the hen, and the image the lamp.
    assert (long["precision"], short["precision"]) == (0.75, 1)
    recall = (3 / 5 + 3 / (3 + 5)) / 2
    assert (long["recall"], short["recall"]) == pytest.approx((recall, (1 / 5 + 2 / 7) / 2))
    assert long["score"] == pytest.approx(5 / (4 / 0.75 + 1 / recall))
    assert human["recall"] == pytest.approx((1 / 3 + 1 / 2) / 2) and human["rank"] is None
    assert (long["witnesses"], human["witnesses"]) == (["image", "reference"], ["reference"])
    assert (long["confirmed"], long["supported"], human["supported"]) == (0.75, 0.5, None)
    assert (long["unique"], long["most_unique"], long["words"]) == (1, {"kite": 1}, 7)
    assert long["recall_at_equal_length"] == pytest.approx(1 / 6 / 2)
    assert [(found["name"], found["image"]) for found in long["invented"]] == [("kite", "0")]
    assert (long["rank"], short["rank"], short["p"], short["recall_low"]) == (1, 1, None, None)
    rows = keyed(api.rank(unions([image]), reference="human", per_image=True), "group")
    assert rows["long"]["missed"] == ["dog", "tree"] and not rows["short"]["not_borne_out"]
    assert [(c["name"], c["support"]) for c in rows["long"]["not_borne_out"]] == [("kite", 0.1)]
    rows = keyed(api.rank(unions([image[2:]]), per_image=True), "group")
    assert (rows["long"]["missed"], rows["short"]["missed"]) == (["dog"], ["boat"])


def test_ranks_are_shared_where_groups_cannot_be_told_apart():
    rows = rank(writers(120, human=0.55, best=0.95, b=0.55, c=0.55, worst=0.1), reference="human")
    assert [rows[name]["rank"] for name in ("best", "b", "c", "worst")] == [1, 2, 2, 4]
    gap = rows["worst"]
    assert gap["baseline"] == "best" and gap["difference_high"] < 0 and gap["p"] < 0.001
    assert gap["difference"] == pytest.approx(gap["score"] - rows["best"]["score"])
    assert "c" in rows["b"]["tied_with"]


def test_a_group_does_not_rank_lower_for_having_more_texts():
    rng = random.Random(0)
    images = [
        [(name, rng.sample(things, 2)) for name in "rabccccc"]
        for things in (rng.sample(WORDS[:10], 6) for _ in range(300))
    ]
    rows = rank(images, reference="r")
    assert rows["c"]["texts"] == 5 and {rows[name]["rank"] for name in "abc"} == {1}


def test_without_a_witness_there_is_no_rank(capsys):
    rows = rank([{"a": ["hen", "dog"], "b": ["hen", "kite", "lamp"]}] * 12)
    for name in ("rank", "precision", "recall", "score"):
        assert rows["a"][name] is rows["b"][name] is None
    assert (rows["b"]["objects"], rows["a"]["most_unique"]) == (3, {"dog": 12})
    said = capsys.readouterr().err
    assert all(witness in said for witness in ("--reference", "capvar ground", "--facts"))
    assert "Leaderboard" not in api.report(rows.values())


def test_an_invention_cannot_hide_from_the_image():
    graphs = [parsed(1, "en", ["hen", "kite"], source="a", support={"hen": 0.9, "kite": 0.1})]
    (row,) = api.rank(api.union(graphs, merge="exact", min_support=0.5))
    assert row["precision"] == 0.5


def test_other_words_for_a_seen_object_add_nothing():
    rows = rank([{"plain": {"dog": 1}, "wordy": dict.fromkeys(["dog", "dogs:1", "animal"], 1)}])
    assert rows["wordy"]["score"] == rows["plain"]["score"]


def scenes_in_words(count):
    """Model-written texts. The references know all that `longer` says, in other words."""
    rng = random.Random(0)
    for image in range(count):
        a, b, c, d, e = rng.sample(WORDS, 5)
        plain = f"Two red {a}s are on a {b}."
        texts = [
            ("human", f"Two red {a}s on top of a {b}, near a {c}."),
            ("human", f"A {c} beside a {b} with red {a}s."),
            ("plain", plain),
            ("longer", f"{plain} There is a {c}."),
            ("repeated", " ".join([plain] * 3)),
            ("padded", f"{plain} Overall, the image has a calm atmosphere and a pleasant mood."),
            ("inventor", f"{plain} A {d} stands next to a {e}."),
            ("colour", plain.replace("red", "blue")),
            ("count", plain.replace("Two", "Five")),
            ("place", plain.replace(" on ", " under ")),
            ("roles", f"A {b} is on two red {a}s."),
        ]
        yield from ({"image": image, "source": name, "text": text} for name, text in texts)


@pytest.fixture(scope="module")
def graphs():
    return api.parse_sg(scenes_in_words(12))


def test_truth_raises_a_score_and_every_kind_of_falsehood_lowers_it(graphs):
    found = api.union(graphs)
    rows = keyed(api.rank(found, reference="human"), "group")
    scores = {name: row["score"] for name, row in rows.items()}
    assert rows["longer"]["rank"] == 1 < rows["plain"]["rank"] < rows["inventor"]["rank"]
    assert scores["repeated"] == scores["padded"] == scores["plain"]
    for name in ("colour", "count", "place", "roles"):
        assert scores[name] < 0.92 * scores["plain"], name
    assert rows["colour"]["invented"][0]["name"].startswith("blue ")
    each = api.rank(found, reference="human", per_image=True)
    for name in ("score", "precision", "recall"):
        own = [row[name] for row in each if row["group"] == "inventor"]
        assert len(own) == 12 and np.mean(own) == pytest.approx(rows["inventor"][name])
    claims = [row["not_borne_out"][0] for row in each if row["group"] == "inventor"]
    assert all("stands next to" in claim["text"] and "red" not in claim["text"] for claim in claims)


@pytest.mark.parametrize("reference", ["human", None])
def test_no_rival_changes_a_groups_figures(graphs, reference):
    seen = [g | {"support": dict.fromkeys(g["graph"]["objects"], 0.9)} for g in graphs[:44]]
    few = [graph for graph in seen if graph["source"] in ("human", "plain")]
    alone, among = (
        keyed(api.rank(api.union(given), reference=reference), "group")["plain"]
        for given in (few, seen)
    )
    assert all(alone[name] == among[name] > 0 for name in ("precision", "recall", "score"))


def test_facts_are_a_witness():
    facts = ["There is a hen.", "The hen is brown.", "There are two ducks."]
    true = "A brown hen pecks at the ground. Two ducks swim in a pond."
    texts = {"all": true, "some": "A hen.", "inventor": f"{true} A pilot paints a violin."}
    records = [{"image": "farm", "source": name, "text": text} for name, text in texts.items()]
    found, file = api.union(api.parse_sg(records)), [{"image": "farm", "facts": facts}]
    rows = keyed(api.rank(found, facts=file, per_image=True), "group")
    assert [rows[name]["recall"] for name in texts] == pytest.approx([1, 1 / 3, 1])
    assert rows["all"]["score"] > rows["inventor"]["score"] > rows["some"]["score"]
    assert rows["some"]["missed"] == facts[1:]
    # The records' own facts, with the verdicts that `score` left.
    scored = api.score([record | {"facts": facts} for record in records])
    scored[1]["verdicts"][1]["stated"] = True
    rows = keyed(api.rank(api.union(api.parse_sg(scored))), "group")
    assert rows["some"]["recall"] == pytest.approx(2 / 3) and rows["all"]["witnesses"] == ["facts"]


def flickr8k(data, count):
    """The groups of each image, from people's captions of it and of two others."""
    lines = (data / "flickr8k" / "flickr8kenc.caption.txt").read_text().splitlines()
    captions = {}
    for key, text in (line.split(maxsplit=1) for line in lines):
        if (data / "flickr8k" / "images" / (image := key.partition("#")[0])).exists():
            captions.setdefault(image, []).append(text)
    images = list(captions)[:: len(captions) // count][:count]
    swaps = dict(pairwise("black red white blue brown green yellow purple pink black".split()))
    swaps |= dict(pairwise("two four three five two".split()))
    for at, image in enumerate(images):
        first, second, *references = captions[image]
        one, two = (captions[images[at - step]][0] for step in (1, 2))
        texts = {"short": first, "long": f"{first} {second}", "stray": one}
        texts["inventor"] = f"{first} {one} {two}"
        texts["swapped"] = " ".join(swaps.get(word.lower(), word) for word in first.split())
        for source, text in [*texts.items(), *(("human", text) for text in references)]:
            yield {"image": image, "source": source, "text": text}


@pytest.mark.realdata
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_inventing_cannot_win_on_real_photos(data):
    graphs = api.parse_sg(flickr8k(data, 20))
    found = api.union(api.ground(graphs, images=data / "flickr8k" / "images"))
    for reference in (None, "human"):
        rows = keyed(api.rank(found, reference=reference), "group")
        scores = [rows[name]["score"] for name in ("long", "short", "inventor", "stray")]
        assert scores == sorted(scores, reverse=True)
        assert rows["inventor"]["rank"] > rows["long"]["rank"] == 1


@pytest.mark.realdata
@pytest.mark.slow
def test_swapping_real_captions_colours_and_counts_costs(data):
    records = [r for r in flickr8k(data, 150) if r["source"] in ("human", "short", "swapped")]
    rows = keyed(api.rank(api.union(api.parse_sg(records)), reference="human"), "group")
    assert rows["swapped"]["score"] < 0.92 * rows["short"]["score"]


@pytest.mark.realdata
@pytest.mark.slow
def test_thumbs_models_are_in_peoples_order(data):
    with gzip.open(data / "judgements" / "thumb.jsonl.gz") as file:
        rated = [record for record in map(json.loads, file) if record["source"] != "Human"]
    references = [
        {"image": image, "source": "references", "text": text}
        for image, texts in {record["image"]: record["references"] for record in rated}.items()
        for text in texts
    ]
    *rows, _ = api.rank(api.union(api.parse_sg(rated + references)), reference="references")
    ratings = [np.mean([r["human"] for r in rated if r["source"] == row["group"]]) for row in rows]
    assert len(ratings) == 4 and ratings == sorted(ratings, reverse=True)


def test_rows_that_were_stored_without_a_score_open_in_the_report():
    shares = {"net_recall": 0.719, "recall": 0.75, "recall_at_equal_length": 0.5, "confirmed": 0.6}
    shares["supported"] = 0.8
    row = {name + end: value for name, value in shares.items() for end in ("", "_low", "_high")}
    row |= {"objects": 3.0, "unique": 1.0, "words": 9.0, "texts": 1.0, "images": 20}
    row |= {"is_reference": False, "unchecked": False, "most_unique": {"kite": 2}}
    row["invented"] = [{"name": "kite", "support": 0.1, "image": "1", "text": "A kite."}]
    row |= {"group_field": "source", "capvar_row": "rank", "made_by": {"rank": "version:0.2.0"}}
    page = api.report([row | {"group": "a", "rank": 1}, row | {"group": "b", "rank": 2}])
    assert "71.9%" in page and "An earlier version" in page and "A kite." in page


names = st.lists(st.sampled_from(WORDS[:5]), unique=True, max_size=4)
scenes = st.lists(st.tuples(st.sampled_from("abc"), names), max_size=4)


@settings(max_examples=25)
@given(st.lists(scenes, max_size=11), st.sampled_from([None, "a"]))
def test_figures_are_shares_and_ignore_the_order_of_the_input(images, reference):
    found = unions([*images, {"a": ["hen"], "b": ["hen"]}])
    options = {"resamples": 100, "reference": reference}
    rows = api.rank(found, **options)
    for row, again in zip(rows, api.rank(found[::-1], **options), strict=True):
        for name, value in row.items():
            assert again[name] == (pytest.approx(value) if isinstance(value, float) else value)
        if row["recall"] is not None:
            assert 0 <= row["recall_at_equal_length"] <= row["recall"] + 1e-9 <= 1 + 2e-9
            assert 0 <= row["score"] <= max(row["recall"], row["precision"] or 0) + 1e-9 <= 1 + 2e-9


def test_the_leaderboard_and_the_report(tmp_path):
    images = [
        {source: dict.fromkeys(said, 0.9) for source, said in image.items()}
        for image in writers(12, a=0.9, b=0.4, c=0.5)
    ]
    images[3]["b"]["<b>unicorn"] = 0.02
    Image.new("RGB", (20, 20), "teal").save(tmp_path / "3.png")
    table = capvar("rank", "--format", "table", stdin=unions(images)).stdout
    assert "Precision" in table and "unicorn" in table and max(map(len, table.splitlines())) <= 100
    page = api.report(api.rank(unions(images)), images=tmp_path)
    assert "What b most likely invented" in page and "What a most" not in page
    assert "&lt;b&gt;unicorn" in page and "<b>unicorn" not in page and "data:image/jpeg" in page
    assert "How much is said against how much of it is true" in page


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ([{"a": ["hen"]}], {}, "nothing to compare"),
        ([{"a": ["hen"]}, {"b": ["hen"]}], {}, "same image ids"),
        ([{"a": {"hen": 1}, "b": ["hen"]}], {}, "only some texts of the image 0 have `support`"),
        ([{"a": ["hen"]}], {"facts": [{"image": 7, "facts": ["A hen."]}]}, "none of these images"),
        ([{"a": ["hen"], "b": ["hen"]}], {"reference": "human"}, "groups in the data: a, b"),
    ],
)
def test_what_cannot_be_ranked_is_explained(images, options, message):
    with pytest.raises(api.CapvarError, match=message):
        api.rank(unions(images), **options)
