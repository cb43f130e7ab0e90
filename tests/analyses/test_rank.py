import random

import numpy as np
import pytest
from helpers import capvar, keyed, parsed
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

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


def test_the_figures_of_one_image():
    image = [
        ("human", ["hen", "dog"]),
        ("human", ["hen", "boat", "tree"]),
        ("long", {"kite": 0.1, "lamp": 0.8, "hen": 0.9, "boat": 0.5}),
        ("short", {"dog": 0.7, "lamp": 0.8}),
    ]
    long, short, human = (
        rank([image], reference="human")[name] for name in ("long", "short", "human")
    )
    assert (long["recall"], short["recall"]) == pytest.approx((3 / 5, 1 / 5))
    assert human["recall"] == pytest.approx((1 / 3 + 1 / 2) / 2) and human["rank"] is None
    assert (long["confirmed"], long["supported"], human["supported"]) == (0.75, 0.75, None)
    assert (long["unique"], long["most_unique"], long["words"]) == (1, {"kite": 1}, 7)
    assert (long["recall_at_equal_length"], short["recall_at_equal_length"]) == (0, short["recall"])
    assert [(found["name"], found["image"]) for found in long["invented"]] == [("kite", "0")]
    assert (long["rank"], short["rank"], short["p"], short["recall_low"]) == (1, 1, None, None)
    # Without a reference, each other group weighs the same, however many texts it has.
    assert rank([image])["long"]["recall"] == pytest.approx((1 + 0.5 + 1) / (2.5 + 2))


@pytest.mark.parametrize("reference", [None, "human"])
def test_ranks_are_shared_where_groups_cannot_be_told_apart(reference):
    rows = rank(writers(120, human=0.55, best=0.95, b=0.55, c=0.55, worst=0.1), reference=reference)
    ranks = [rows[name]["rank"] for name in ("best", "b", "c", "worst")]
    assert ranks == [1, 2, 2, 4 if reference else 5] and "c" in rows["b"]["tied_with"]
    gap = rows["worst"]
    assert gap["baseline"] == "best" and gap["difference_high"] < 0 and gap["p"] < 0.001
    assert gap["difference"] == pytest.approx(
        gap["net_recall"] - rows["best"]["net_recall"], abs=0.01
    )


def test_a_group_does_not_rank_lower_for_having_more_texts():
    rng = random.Random(0)
    images = [
        [(name, rng.sample(things, 2)) for name in "abccccc"]
        for things in (rng.sample(WORDS[:10], 6) for _ in range(300))
    ]
    rows = rank(images)
    assert rows["c"]["texts"] == 5 and {row["rank"] for row in rows.values()} == {1}


@pytest.mark.parametrize("lengths", [(6, 3), (6, 4, 2)])
def test_saying_all_that_the_others_say_and_more_ranks_first_with_a_warning(lengths):
    images = [{f"n{n}": image["all"][:n] for n in lengths} for image in writers(40, all=1)]
    rows = list(rank(images).values())
    assert [(row["group"], row["rank"]) for row in rows] == [
        (f"n{n}", place) for place, n in enumerate(lengths, 1)
    ]
    assert rows[0]["unchecked"] and not rows[-1]["unchecked"]


PADDINGS = {
    "repeated": lambda said, rng: [*said, *(f"{name}:1" for name in said)],
    "filler": lambda said, rng: [*said, "atmosphere", "background", "mood"],
    "a list of guesses": lambda said, rng: [*said, *(w for w in WORDS[:15] if w not in said)],
    "random guesses": lambda said, rng: [
        *said,
        *(w for w in rng.sample(WORDS, 8) if w not in said),
    ],
}


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("setting", ["reference", "peers", "alone"])
def test_padding_does_not_raise_a_rank(padding, setting):
    rng, others = random.Random(1), {} if setting == "alone" else {"human": 0.7, "other": 0.5}
    images = writers(100, plain=0.5, **others)
    for image in images:
        image["padded"] = PADDINGS[padding](image["plain"], rng)
    if (padding, setting) == ("random guesses", "alone"):  # only the image can tell
        assert rank(images)["padded"]["unchecked"]
        images = [
            {
                source: {name: float(name in i["plain"]) for name in said}
                for source, said in i.items()
            }
            for i in images
        ]
    rows = rank(images, reference="human" if setting == "reference" else None)
    assert rows["padded"]["rank"] >= rows["plain"]["rank"]
    assert rows["padded"]["net_recall"] <= rows["plain"]["net_recall"] + 1e-9
    assert rows["padded"]["words"] > 1.5 * rows["plain"]["words"]


def test_repeated_and_padded_sentences_through_the_real_parser():
    rng, records = random.Random(0), []
    for image in range(12):
        first, second, third = rng.sample(WORDS, 3)
        plain = f"A {first} stands next to a {second}."
        texts = {"human": f"A {first} and a {third} near a {second}.", "plain": plain}
        texts["repeated"] = " ".join([plain] * 3)
        texts["padded"] = f"{plain} Overall, the image has a calm atmosphere and a pleasant mood."
        records += [{"image": image, "source": name, "text": text} for name, text in texts.items()]
    rows = keyed(api.rank(api.union(api.parse_sg(records)), reference="human"), "group")
    for name in ("rank", "recall", "net_recall", "recall_at_equal_length"):
        assert rows["padded"][name] == rows["repeated"][name] == rows["plain"][name] > 0.5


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
            assert np.isfinite(row["net_recall"]) and row["net_recall"] <= 1 + 1e-9


def test_the_leaderboard_and_the_report(tmp_path):
    images = [
        {source: dict.fromkeys(said, 0.9) for source, said in image.items()}
        for image in writers(12, a=0.9, b=0.4, c=0.5)
    ]
    images[3]["b"]["<b>unicorn"] = 0.02
    Image.new("RGB", (20, 20), "teal").save(tmp_path / "3.png")
    table = capvar("rank", "--format", "table", stdin=unions(images)).stdout
    assert "Supported" in table and max(map(len, table.splitlines())) <= 100
    page = api.report(api.rank(unions(images)), images=tmp_path)
    assert "What b most likely invented" in page and "What a most" not in page
    assert "&lt;b&gt;unicorn" in page and "<b>unicorn" not in page and "data:image/jpeg" in page
    assert "Recall against the share of objects that are supported" in page


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ([{"a": ["hen"]}], {}, "nothing to compare"),
        ([{"a": ["hen"]}, {"b": ["hen"]}], {}, "same image ids"),
        ([{"a": ["hen"], "b": ["hen"]}], {"reference": "human"}, "groups in the data: a, b"),
    ],
)
def test_what_cannot_be_ranked_is_explained(images, options, message):
    with pytest.raises(api.CapvarError, match=message):
        api.rank(unions(images), **options)
