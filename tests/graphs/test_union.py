import random
from itertools import combinations

import numpy as np
import pytest
from helpers import capvar, parsed
from hypothesis import given
from hypothesis import strategies as st

import capvar_cli as api
from capvar_cli import limits
from capvar_cli.graphs.merger import Link, cluster
from capvar_cli.graphs.store import read_unions

FULL = {"merge": "full"}
LOOSE = {"path_threshold": 0.25, "embedding_threshold": 0.3}


def unions_of(pairs, make, **options):
    records = [make(str(number), name) for number, pair in enumerate(pairs) for name in pair]
    return api.union(records, **options)


def as_object(image, name):
    return parsed(image, "en", [name])


def as_attribute(image, name):
    return parsed(image, "en", ["box"], [["box", name]])


def as_predicate(image, name):
    return parsed(image, "en", ["cat", "box"], relations=[["cat", name, "box"]])


def test_the_record():
    captions = [parsed(7, "en", ["sofa"], [["sofa", "red"]]), parsed("7", "de", ["couch"], own=1)]
    (union,) = capvar("union", "--merge", "full", stdin=captions).records
    assert "langs:de,en" in union.pop("made_by")["union"]
    assert union == {
        "image": "7",
        "captions": captions,
        "graph": {"objects": ["couch"], "attributes": [["couch", "red"]], "relations": []},
        "mentions": {"objects": [[0, 1]], "attributes": [[0]], "relations": []},
        "names": [["sofa", "couch"]],
        "size": {"objects": 1, "attributes": 1, "relations": 0},
        "merges": [{"name": "sofa", "into": "couch", "reason": "synonym", "score": 1.0}],
        "by": ["image"],
        "capvar_row": "union",
    }


def test_each_reason_and_each_mode():
    pairs = [("hens", "hen"), ("rug", "carpet"), ("bunny", "rabbit"), ("vw beetle", "beetle")]
    for mode, reasons in (
        ("full", ["lemma", "synonym", "path", "embedding"]),
        ("wordnet", ["lemma", "synonym", "path"]),
        ("exact", ["lemma"]),
    ):
        unions = unions_of(pairs, as_object, merge=mode)
        assert [merge["reason"] for union in unions for merge in union["merges"]] == reasons


@pytest.mark.parametrize(
    ("make", "pairs", "options"),
    [
        (as_object, "man/woman cat/dog boy/girl fork/spoon car/bus tree/tree_trunk", FULL),
        (as_object, "man/woman red_wine/white_wine", LOOSE),
        (as_attribute, "red/blue gray/white 2/3 large/small open/closed wet/dry", LOOSE),
        (as_predicate, "on/under behind/in_front_of sit_on/sit_in sit_on/stand_on", LOOSE),
    ],
)
def test_siblings_and_opposites_stay_apart(make, pairs, options):
    pairs = [pair.replace("_", " ").split("/") for pair in pairs.split()]
    assert [union["merges"] for union in unions_of(pairs, make, **options)] == [[]] * len(pairs)


def test_attributes_and_predicates_merge_too():
    unions = unions_of([("gray", "grey"), ("big", "large"), ("two", "2")], as_attribute)
    assert [union["size"]["attributes"] for union in unions] == [1, 1, 1]
    unions = unions_of([("beside", "next to"), ("sitting on", "sit on top of")], as_predicate)
    assert [union["size"]["relations"] for union in unions] == [1, 1]


def test_things_named_side_by_side_stay_apart():
    records = [parsed("1", "en", ["sofa", "couch"]), parsed("1", "en", ["sofa"])]
    assert api.union(records, **FULL)[0]["graph"]["objects"] == ["couch", "sofa"]


def test_input_order_changes_no_graph(example_graphs, example_unions):
    shuffled = random.Random(1).sample(example_graphs, len(example_graphs))

    def essence(unions):
        return {union["image"]: (union["graph"], union["merges"]) for union in unions}

    assert essence(api.union(shuffled)) == essence(example_unions)


def test_bad_captions_are_kept_but_not_counted():
    good, homeless = parsed("1", "en", ["dog"]), {"text": "x", "graph": {}}
    bad = [{**good, "graph": {"objects": "cat"}}, parsed("1", "en", ["owl"], flags=["refusal"])]
    lone, union = capvar(
        "union", "--merge", "exact", stdin=[good, *bad, homeless], status=3
    ).records
    assert "no `image` field" in lone["error"]
    assert (union["graph"]["objects"], union["left_out"], len(union["captions"])) == (
        ["dog"],
        [1, 2],
        3,
    )


def test_a_graph_that_was_cut_off_stays_out():
    records = [parsed("1", "en", ["dog"]), parsed("1", "en", ["owl"], flags=["graph-cut-off"])]
    assert api.union(records, merge="exact")[0]["left_out"] == [1]
    assert api.union(records, merge="exact", keep_flagged=True)[0]["size"]["objects"] == 2


def test_too_many_captions_for_one_image():
    records = [parsed("1", "en", ["dog"])] * (limits.CAPTIONS_PER_IMAGE + 1)
    assert "limit" in capvar("union", stdin=records, status=1).stderr


def test_a_union_too_large_for_a_record_is_that_images_error():
    large = [parsed("1", "en", ["dog"], note="x" * (limits.LINE_BYTES // 3))] * 3
    result = capvar("union", "--merge", "exact", stdin=[*large, parsed("2", "en", [])], status=3)
    failed, _ = result.records
    assert failed["image"] == "1" and "limit of 32 MB" in failed["error"]
    assert "1 with an earlier error" in capvar("draw", stdin=result.stdout).stderr


GROUNDED = [
    parsed("1", "en", ["hens", "fox"], [["fox", "red"]], [["fox", "near", "hens"]])
    | {"support": {"hens": 0.9, "fox": 0.1}},
    parsed("1", "de", ["hen", "hen:1"], support={"hen": 0.8}),
]


@pytest.mark.parametrize("has_names", [True, False])
def test_an_image_has_each_captions_names_and_support(has_names):
    (union,) = capvar("union", "--merge", "exact", stdin=GROUNDED).records
    if not has_names:
        del union["names"]
    with read_unions([union], "lang") as store:
        (image,) = store
    assert image.graph["objects"] == ["fox", "hen", "hen:1"]
    assert image.names == [{1: "hen", 2: "hen:1"}, {0: "fox", 1: "hens"}]
    np.testing.assert_equal(image.support, [[np.nan, 0.8, 0.8], [0.1, 0.9, np.nan]])


def test_unsupported_objects_are_left_out_and_counted():
    records = [*GROUNDED, parsed("1", "fr", ["owl"])]
    result = capvar("union", "--merge", "exact", "--min-support", 0.5, stdin=records, status=3)
    (union,) = result.records
    assert union["graph"] == {"objects": ["hen", "hen:1"], "attributes": [], "relations": []}
    assert union["captions"][:2] == GROUNDED and "support:0.5" in union["made_by"]["union"]
    assert "1 unsupported objects left out" in result.stderr
    assert union["left_out"] == [2] and "capvar ground" in union["captions"][2]["error"]


@given(
    st.dictionaries(st.sampled_from(list(combinations("abcdef", 2))), st.sampled_from([0.5, 1.0]))
)
def test_linkage_is_complete_and_leaves_nothing_to_join(scores):
    links = {pair: Link(score, "") for pair, score in scores.items()}
    clusters = cluster("abcdef", links)

    def is_complete(names):
        return all(pair in links for pair in combinations(sorted(names), 2))

    assert sorted(name for members in clusters for name in members) == list("abcdef")
    assert all(map(is_complete, clusters))
    assert not any(is_complete(first + second) for first, second in combinations(clusters, 2))
    assert cluster("fedcba", dict(reversed(links.items()))) == clusters


def test_lemmas():
    cases = (
        "men:man leaves:leaf buses:bus gas:gas glass:glass glasses:glasses bikers:biker lens:lens"
    )
    cases += " people:person windows:window knives:knife selfies:selfie cactus:cactus canvas:canvas"
    expected = dict(case.split(":") for case in cases.split())
    expected |= {"Cups of  Tea": "cup of tea", "cats:1": "cat:1", "route 66 :2": "route 66 :2"}
    unions = api.union([as_object(word, word) for word in expected], merge="exact")
    assert {union["image"]: union["graph"]["objects"][0] for union in unions} == expected


def test_a_stored_unions_flagged_and_looping_captions_count_only_if_it_kept_them():
    loop = "a cat and " * 100
    captions = [parsed("1", "en", ["dog"]), parsed("1", "en", ["owl"]), parsed("1", "en", ["cat"])]
    captions[2]["text"] = loop
    for keep_flagged in (False, True):
        (union,) = api.union(captions, merge="exact", keep_flagged=keep_flagged)
        union["captions"][1] = union["captions"][1] | {"flags": ["chatter"]}
        tree = capvar("draw", "--format", "tree", stdin=[union]).stdout
        assert "dog  [en]" in tree
        assert ["owl  [en]" in tree, "cat  [en]" in tree] == [keep_flagged] * 2


@pytest.mark.slow
def test_a_large_input_gives_the_same_unions_on_two_cores(monkeypatch):
    records = [parsed(str(n % 500), "en", [f"dog{n % 7}s", "hen"], id=n) for n in range(20_000)]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    unions = capvar("union", "--merge", "exact", stdin=records).records
    assert unions == api.union(records, merge="exact")
