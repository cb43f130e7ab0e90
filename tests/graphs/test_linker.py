import random
from itertools import combinations

import numpy as np
import pytest
from helpers import capvar, keyed, parsed
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

import capvar_cli as api
from capvar_cli import limits
from capvar_cli.graphs.linker import average_linkage

IMAGES = {
    "arch": ["An old stone arch in a garden", "A woman walks under a stone archway"],
    "x-ray": ["An x-ray in a hospital room", "An x-ray machine in a hospital room"],
    "statue": ["A bronze statue in a park", "A sculpture on a lawn", "A stone figure among trees"],
    "cats": ["A black cat watches a white cat on a sofa", "A white cat lies next to a black cat"],
    "men": [
        "A man in a red shirt talks to a man in a blue shirt",
        "A man in a blue shirt listens to a man in a red shirt",
    ],
    "child": ["A boy on a bus", "A girl on a train", "A child in a vehicle"],
    "valley": ["A village below mountains, with hens in the background", "A hen near a village"],
}


@pytest.fixture(scope="module")
def graphs():
    return api.parse_sg({"image": k, "text": t} for k, texts in IMAGES.items() for t in texts)


@pytest.fixture(scope="module")
def unions(graphs):
    return keyed(api.union(graphs), "image")


def things(union):
    return dict(zip(union["graph"]["objects"], union["names"], strict=True))


def test_other_words_for_one_thing_are_one_thing(unions):
    assert ["arch", "archway"] in unions["arch"]["names"]
    assert unions["x-ray"]["size"]["objects"] == 2
    assert ["statue", "sculpture", "figure"] in unions["statue"]["names"]
    assert things(unions["valley"]) == {
        "hen": ["hens", "hen"],
        "mountain": ["mountains"],
        "village": ["village", "village"],
    }


def test_each_merge_has_its_reason_and_score(unions):
    (merge,) = unions["arch"]["merges"]
    assert (merge["name"], merge["into"], merge["reason"]) == ("archway", "arch", "synonym")
    assert 0.5 < merge["score"] <= 1
    assert unions["arch"]["made_by"]["union"].startswith("merge:linked|linker:")


def test_namesakes_find_their_own_partners(unions):
    assert [len(by) for by in unions["cats"]["mentions"]["attributes"]] == [2, 2]
    men = unions["men"]
    worn = zip(men["graph"]["relations"], men["mentions"]["relations"], strict=True)
    assert [by for (_, predicate, _), by in worn if predicate == "wear"] == [[0, 1], [0, 1]]


def test_contradictions_stay_apart_also_through_a_third_name(unions):
    for names in unions["child"]["names"]:
        assert not {"boy", "girl"} <= {*names} and not {"bus", "train"} <= {*names}
    assert {("boy", "child"), ("girl", "child")} & set(map(tuple, unions["child"]["names"]))


def test_names_without_any_context():
    same = "sofa/couch tree/trees man/person street/road bunny/rabbit"
    other = "man/woman cat/dog fork/spoon car/bus tree/tree_trunk table/chair red_wine/white_wine"
    pairs = f"{same} {other} dog/ball mountain/village bike/bike_wheel".split()
    records = [parsed(p, "en", [name.replace("_", " ")]) for p in pairs for name in p.split("/")]
    assert [u["image"] for u in api.union(records) if u["size"]["objects"] == 1] == same.split()


def test_each_captions_things_are_the_same_in_any_order(example_graphs, example_unions):
    def by_caption(unions):
        return {
            (union["image"], union["captions"][at]["text"], name): thing
            for union in unions
            for (thing, names), by in zip(
                things(union).items(), union["mentions"]["objects"], strict=True
            )
            for at, name in zip(by, names, strict=True)
        }

    shuffled = random.Random(2).sample(example_graphs, len(example_graphs))
    assert by_caption(api.union(shuffled)) == by_caption(example_unions)


def test_the_most_captions_of_an_image_give_a_few_things():
    rng, count = random.Random(0), limits.CAPTIONS_PER_IMAGE
    words = [["man", "guy", "person"], ["sofa", "couch"], ["dog", "puppy"], ["lamp"]]
    records = []
    for number in range(count):
        man, sofa, dog, lamp = map(rng.choice, words)
        relations = [[man, "sit on", sofa], [dog, "near", lamp]]
        records.append(parsed("1", "en", [man, sofa, dog, lamp], [[lamp, str(number)]], relations))
    (union,) = api.union(records)
    assert sorted(sorted({*names}) for names in union["names"]) == sorted(map(sorted, words))
    assert union["mentions"]["objects"] == [list(range(count))] * 4


def test_a_threshold_or_an_encoder_alone_means_full(graphs):
    (union,) = api.union(graphs[:2], embedding_threshold=0.78)
    assert union["made_by"]["union"].startswith("merge:full|")
    refused = capvar("union", "--merge", "linked", "--model", "some/other", status=2)
    assert "Use --merge full" in refused.stderr


def test_ignore_sets_the_list_for_any_method():
    record = parsed("1", "en", ["hens", "sky", "background"], [], [["hens", "in", "background"]])

    def union(merge=None, **options):
        return api.union([record], merge=merge, **options)[0]

    assert union()["graph"] == {"objects": ["hen", "sky"], "attributes": [], "relations": []}
    assert union()["captions"] == [record]
    assert union("exact")["size"]["objects"] == union(ignore="none")["size"]["objects"] == 3
    result = capvar("union", "--merge", "exact", "--ignore", "Hen,skies", stdin=[record])
    assert result.records[0]["graph"]["objects"] == ["background"]
    assert "ignore:hen,sky" in result.stdout and "2 ignored objects left out" in result.stderr


def test_a_drawing_shows_a_things_names(unions):
    tree = capvar("draw", "--format", "tree", stdin=[unions["statue"]]).stdout
    assert "figure (sculpture, statue)  [en]" in tree
    assert ">(sculpture, statue)<" in capvar("draw", stdin=[unions["statue"]]).stdout


@given(st.integers(0, 10**6), st.integers(2, 25))
def test_average_linkage_agrees_with_scipy(seed, size):
    rng = np.random.default_rng(seed)
    steps = rng.permutation(10_000)[: size * (size - 1) // 2] / 10_000
    labels = average_linkage(squareform(steps), np.zeros((size, size), bool), 0.55005)
    expected = hierarchy.fcluster(hierarchy.linkage(1 - steps, "average"), 0.44995, "distance")
    assert ((labels == labels[:, None]) == (expected == expected[:, None])).all()


@given(st.sets(st.sampled_from(list(combinations(range(6), 2)))))
def test_no_cluster_holds_a_pair_that_is_apart(pairs):
    apart = np.zeros((6, 6), bool)
    for pair in pairs:
        apart[pair] = apart[pair[::-1]] = True
    labels = average_linkage(np.ones((6, 6)), apart, 0.5)
    assert all(labels[a] != labels[b] for a, b in pairs)
    assert pairs or len({*labels}) == 1


def pairs_of(text):
    return [pair.split("/") for pair in text.split(", ")]


@pytest.mark.parametrize("options", [{}, {"merge": "wordnet"}, {"embedding_threshold": 0.3}])
def test_names_that_exclude_each_other_stay_apart_in_equal_contexts(options):
    pairs = pairs_of(
        "hot dog/dog, hot dog/puppy, teddy bear/bear, sea lion/lion, ice cream/cream, "
        "ferris wheel/wheel, glasses/glass, glasses/wine glass, woods/wood, wine/beer, coffee/tea, "
        "lion/tiger, duck/swan, mosque/church, violin/cello, rose/tulip, oak/pine, peach/plum, "
        "apple/pineapple, dog/dog bowl, face/face paint, gummy bear/bear, milk/juice, "
        "chocolate rabbit/rabbit, fire engine/engine"
    )
    records = [
        parsed(str(pair), "en", [name, "lamp"], [], [[name, "near", "lamp"]])
        for pair in pairs
        for name in pair
    ]
    assert [u["image"] for u in api.union(records, **options) if u["size"]["objects"] != 3] == []


def test_true_compounds_and_kinds_are_one_thing():
    pairs = pairs_of(
        "polar bear/bear, baseball bat/bat, fishing boat/boat, wine/drink, lion/animal, "
        "cathedral/church, cow/bull, rose/flower, puppy/poodle, coffee shop/shop, chapel/church, "
        "water tower/tower, orange juice/juice, jeans/pants"
    )
    records = [
        parsed(str(pair), "en", [name, "lamp"], [], [[name, "near", "lamp"]])
        for pair in pairs
        for name in pair
    ]
    assert [u["image"] for u in api.union(records) if u["size"]["objects"] != 2] == []


@pytest.mark.parametrize(
    ("texts", "objects"),
    [
        ("A man eats a hot dog in a park./A dog runs across the park.", {"hot dog", "dog"}),
        ("A woman sips wine./A beer stands on a counter.", {"wine", "beer"}),
        ("A mosque stands on a hill./A church stands on a hill.", {"mosque", "church"}),
        ("A white cup stands on a table./A white plate stands on a table.", {"cup", "plate"}),
        ("A woman wears glasses./A woman holds a glass of lemonade.", {"glasses", "glass"}),
    ],
)
def test_captions_about_different_things(texts, objects):
    (union,) = api.union(api.parse_sg({"image": "1", "text": text} for text in texts.split("/")))
    assert objects <= set(union["graph"]["objects"])


def test_only_a_long_caption_has_two_words_for_one_thing():
    others = [f"crate{number}" for number in range(10)]
    short, long = api.union(
        [
            parsed("1", "en", ["airplane", "plane"]),
            parsed("2", "en", ["airplane", "plane", *others]),
        ]
    )
    assert (short["size"]["objects"], long["size"]["objects"]) == (2, 11)
    assert long["merges"] == [
        {"name": "plane", "into": "airplane", "reason": "synonym", "score": 1}
    ]


FILLER = (
    " It is all rather soft and even, and the whole has a calm, quiet and timeless mood, as in "
    "a picture that was taken quickly and without much thought on an ordinary day."
)
RESTATED = {
    "A white sailboat floats on a lake. The boat is old and has a tall mast.": "lake mast sailboat",
    "A man sits on a bench. Behind him hangs a green tarp or fence.": "bench man tarp",
    "A stone gargoyle statue sits on a wall. The gargoyle has wings.": "gargoyle_statue wall wing",
    "A plastic water bottle stands on a table. A green bottle lies on a rug.": (
        "bottle rug table water_bottle"
    ),
    "Grey rocks and stones lie in a wide and shallow river, which flows fast.": "river rock stone",
    "A chart has a long x-axis. The y-axis is black and very thin.": "chart x-axis y-axis",
    "A car and a truck stand on a street. The vehicle is red.": "car street truck vehicle",
}


def test_a_long_caption_can_restate_a_thing():
    records = api.parse_sg({"image": text, "text": text + FILLER} for text in RESTATED)
    found = {union["image"]: union["graph"]["objects"] for union in api.union(records)}
    assert found == {
        text: [name.replace("_", " ") for name in names.split()] for text, names in RESTATED.items()
    }


def test_a_things_name_is_not_its_attribute():
    records = [parsed("1", "en", ["tree"], [["tree", "pine"]]), parsed("1", "en", ["pine tree"])]
    graph = api.union(records)[0]["graph"]
    assert (graph["objects"], graph["attributes"]) == (["pine tree"], [])


def test_counted_glasses_are_for_drinking():
    records = [parsed("1", "en", ["glasses"], [["glasses", "two"]]), parsed("1", "en", ["glass"])]
    assert api.union(records)[0]["graph"]["objects"] == ["glass"]


def test_exclusions_hold_through_a_third_name_and_across_blocks():
    names = 300 * ["wine", "drink", "beer"]
    records = [parsed("1", "en", [name], [[name, str(at)]]) for at, name in enumerate(names)]
    for captions in (records[:3], records):
        assert not any({"wine", "beer"} <= {*own} for own in api.union(captions)[0]["names"])


def said(image, thing, word, other=None):
    if other:
        return parsed(image, "en", [thing, other], [], [[thing, word, other]])
    return parsed(image, "en", [thing], [[thing, word]])


def reasons(cases):
    """For each `thing: word/word` or `thing: word/word: thing`, why its words merged, or None."""
    records = []
    for case in cases:
        thing, words, *other = case.split(": ")
        records += [said(case, thing, word, *other) for word in words.split("/")]
    return {u["image"]: next((m["reason"] for m in u["merges"]), None) for u in api.union(records)}


def test_other_words_for_one_relation_or_attribute_merge_with_their_reason():
    expected = {
        "boy: hold/hold up: sign": "particle",
        "girl: look at/look up at: kite": "particle",
        "man: in/wear: coat": "clothing",
        "man: in/wear: hoodie": "clothing",
        "dog: with/wear: collar": "clothing",
        "man: walk down/walk on: street": "place",
        "vase: on/stand on: table": "place",
        "boy: go down/slide down: hill": "synonym",
        "dog: leap over/jump over: log": "synonym",
        "boy: carry/hold: kite": "synonym",
        "girl: little/young": "synonym",
        "church: huge/large": "synonym",
        "hill: snowy/snow-covered": "form",
        "door: wood/wooden": "form",
    }
    assert reasons(expected) == expected


def test_opposites_colours_counts_and_directions_stay_apart():
    cases = (
        "man: walk up/walk down: street, man: climb/climb down: rock, man: put on/take off: coat, "
        "dog: run into/run out of: water, dog: run to/run from: man, cat: in/on: box, "
        "girl: look up at/look down at: kite, man: in/wear: car, man: hold/wear: hat, "
        "man: walk across/walk along: street, dog: jump over/jump in: river, man: push/pull: cart, "
        "bottle: stand on/lie on: table, man: walk on/run on: beach, dog: little/young, "
        "dog: tan/brown, car: blue/light blue, car: crimson/indigo, hen: thirteen/fourteen, "
        "man: climb/pick up: ladder, "
        "window: upper left/left, man: young/old, door: opened/closed, coast: northern/eastern"
    ).split(", ")
    assert reasons(cases) == dict.fromkeys(cases)


def test_a_merge_of_words_holds_for_its_things_alone():
    edges = [("in", "coat"), ("wear", "coat"), ("in", "car")]
    (union,) = api.union([said("1", "man", *edge) for edge in edges])
    assert union["graph"]["relations"] == [["man", "in", "car"], ["man", "wear", "coat"]]
    assert union["mentions"]["relations"] == [[2], [0, 1]]
    why = {"reason": "clothing", "score": 1.0, "kind": "predicate", "of": ["man", "coat"]}
    assert union["merges"] == [{"name": "in", "into": "wear", **why}]
