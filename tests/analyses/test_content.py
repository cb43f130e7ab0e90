import random
from collections import Counter
from itertools import combinations, product
from statistics import fmean

import numpy as np
import pytest
from helpers import capvar, jsonl, keyed, parsed
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import capvar_cli as api
from capvar_cli.analyses.concepts import upper_tail

NAMES = "hen cow bus cup pen hat sky car".split()


def unions(captions):
    return api.union(captions, merge="exact")


def world(seed, images=4, counts=(2, 4), langs=("de", "en", "fr")):
    rng = random.Random(seed)
    return [
        parsed(image, lang, rng.sample(NAMES, rng.randint(0, 4)), id=f"{image}{lang}{n}")
        for image in range(images)
        for lang in langs
        for n in range(rng.randint(*counts))
    ]


def draws(captions, image, groups):
    """Every way to give each place of `groups` a caption, with no text beside its own copy."""
    pools = [[c for c in captions if (c["image"], c["lang"]) == (image, g)] for g in groups]
    for draw in product(*pools):
        if len({c.get("derived_from", c["id"]) for c in draw}) == len(draw):
            yield draw


def size(captions):
    return len({name for caption in captions for name in caption["graph"]["objects"]})


def brute_force(captions, groups, measure):
    per_image = [list(map(measure, draws(captions, image, groups))) for image in range(4)]
    return fmean(fmean(values) for values in per_image if values)


@settings(max_examples=12)
@given(st.integers(), st.integers(1, 2), st.booleans())
def test_overlap_and_growth_equal_brute_force(seed, k, with_copies):
    captions = world(seed, counts=(3, 4) if with_copies else (2, 4))
    for caption in captions if with_copies else ():
        if caption["id"].endswith("fr0"):
            caption["derived_from"] = caption["id"].replace("fr", "en")

    def shared(draw):
        return size(draw[:k]) + size(draw[k:]) - size(draw)

    rows = [
        r for r in api.overlap(unions(captions), resamples=100, size=k) if r["measure"] == "objects"
    ]
    # A group is paired with itself where more than half of the images have the captions for that.
    counts = Counter((caption["lang"], caption["image"]) for caption in captions)
    filled = Counter(lang for (lang, _), count in counts.items() if count >= 2 * k)
    with_itself = [row["groups"][0] for row in rows if len(set(row["groups"])) == 1]
    assert with_itself == sorted(lang for lang in filled if filled[lang] > 2)
    assert len(rows) - len(with_itself) == 3
    for row in rows:
        groups = [group for group in row["groups"] for _ in range(k)]
        assert row["shared"] == pytest.approx(brute_force(captions, groups, shared))
        assert row["union"] == pytest.approx(brute_force(captions, groups, size))
    rows = [
        r for r in api.plan(unions(captions), resamples=100, size=k) if r["measure"] == "objects"
    ]
    assert [row["captions"] for row in rows[:3]] == [k, 2 * k, 3 * k]
    for row in (row for row in rows if row["images"] == 4):
        assert row["mean"] == pytest.approx(brute_force(captions, row["set"].split("+"), size))
    firsts = [brute_force(captions, [lang] * k, size) for lang in ("de", "en", "fr")]
    assert rows[0]["mean"] == pytest.approx(max(firsts))


def test_pairs_are_tested_against_each_other_as_scipy_does():
    captions = world(0, images=30, counts=(1, 1))
    rows = capvar(
        "overlap", "--tests", "--correction", "bonferroni", stdin=unions(captions)
    ).records
    assert (rows[0]["groups"], rows[0]["other"]) == (["de", "en"], ["de", "fr"])
    de, en, fr = ([set(c["graph"]["objects"]) for c in captions[at::3]] for at in range(3))
    first, second = ([len(a & b) for a, b in zip(de, names, strict=True)] for names in (en, fr))
    assert rows[0]["difference"] == pytest.approx(fmean(first) - fmean(second))
    assert rows[0]["p"] == pytest.approx(min(1, 3 * stats.ttest_rel(first, second).pvalue))


def test_a_mix_can_be_the_fixed_side():
    captions = world(1)
    row = api.overlap(unions(captions), against="de+English")[2]
    expected = brute_force(
        captions, ["de", "en", "fr", "fr"], lambda d: size(d[:2]) + size(d[2:]) - size(d)
    )
    assert (row["groups"], row["shared"]) == (["de+en", "fr"], pytest.approx(expected))


def test_the_exact_test_equals_listing_every_draw():
    urns = [(4, 2, 2), (5, 1, 2), (4, 2, 2), (3, 2, 1)]
    counts = [[sum(i < k for i in draw) for draw in combinations(range(n), d)] for n, k, d in urns]
    totals = list(map(sum, product(*counts)))
    for observed in range(7):
        expected = fmean(total >= observed for total in totals)
        assert upper_tail(observed, *np.array(urns).T) == pytest.approx(expected)


def test_a_planted_concept_is_found_with_its_images_and_repeated_captions_make_none():
    captions = world(2, images=120, counts=(1, 1))
    assert not api.overlap(
        unions(c | {"id": f"{c['id']}-{n}"} for c in captions for n in range(4)), concepts=True
    )
    for caption in captions:
        if caption["lang"] == "de" and caption["image"] % 5 == 0:
            caption["graph"]["objects"].append("moss")
    (row,) = capvar("overlap", "--concepts", stdin=unions(captions)).records
    assert (row["group"], row["concept"], row["rate"], row["others_rate"]) == ("de", "moss", 0.2, 0)
    assert row["p"] == pytest.approx(3.0**-24) and all(int(i) % 5 == 0 for i in row["examples"])


@pytest.mark.realdata
@pytest.mark.slow
def test_shuffled_labels_give_next_to_no_concepts(xm3600):
    real, rng = unions(api.parse_sg(xm3600("en", "de", "zh", every=12))), random.Random(0)
    assert len(api.overlap(real, concepts=True)) >= 10
    for union in real:
        labels = [caption["lang"] for caption in union["captions"]]
        for caption, label in zip(union["captions"], rng.sample(labels, len(labels)), strict=True):
            caption["lang"] = label
    assert len(api.overlap(real, concepts=True)) <= 1


def test_the_budget_buys_what_adds_most_for_its_price():
    said = {"de": ["hen", "cow", "bus"], "en": ["hen"], "fr": ["cup", "pen"]}
    records = unions(
        [parsed(n, lang, names) for n in range(11) for lang, names in [*said.items()] * 2]
    )
    (row,) = capvar("plan", "--budget", 2, stdin=records).records
    assert (row["collect"], row["mean"], row["baseline_set"]) == ({"de": 1, "fr": 1}, 5, "de+de")
    assert (row["gain"], row["chosen_on"], row["images"]) == (2, 5, 6)
    assert row["typical_baseline"] == pytest.approx(fmean([3, 3, 5, 1, 3, 2]))
    assert api.plan(records, budget=2, cost={"de": 1.5})[0]["mean"] == 3
    assert api.plan(records, budget=4, word_cost=1)[0]["set"] == "en+fr"
    (row,) = api.plan(records, budget=3)
    assert row["gain"] is None and "no single group" in row["reason"]


def test_a_choice_among_equal_groups_gains_nothing_on_the_other_half():
    langs = "ar cs de en es fi fr ja ko sw".split()
    rows = [
        api.plan(unions(world(s, 20, (1, 1), langs)), budget=1, resamples=100, keep_strays=True)
        for s in range(30)
    ]
    assert abs(fmean(row["typical_gain"] for (row,) in rows)) < 0.2  # on its own half, about 0.7


def is_listed(name, objects):
    reference = [{"image": 1, "objects": objects}]
    row, _ = api.missing(unions([parsed(1, "en", [name])]), reference=reference, per_image=True)
    assert len(row["mentioned"]) == 1
    return not row["missing"]


@pytest.mark.parametrize(
    ("name", "listed", "matches"),
    [
        ("sofas", "couch", True),
        ("poodle", "animal.n.01", True),
        ("animal", "dog", True),
        ("potted plant", "plant.n.02", True),
        ("slice of bread", "slice", True),
        ("bread", "food.n.01", True),
        ("zorblat", "Zorblats", True),
        ("cat", "dog", False),
        ("man", "woman", False),
        ("dog", "person.n.01", False),
        ("day", "person.n.01", False),
        ("object", "dog", False),
        ("pole", "person", False),
        ("italian", "person", True),
    ],
)
def test_names_match_through_synonyms_and_hypernyms(name, listed, matches):
    assert is_listed(name, [listed]) == matches


@pytest.mark.parametrize(
    "name",
    ["table in the background", "Tables on the left", "table (blurred)", "table holding a vase"],
)
def test_a_reference_name_is_matched_by_its_head(name):
    assert is_listed(name, ["table"]) and is_listed("table", [name])
    assert not is_listed(name, ["background", "vase"])


def test_missing_counts_both_ways_and_closed_keeps_to_the_references_categories(tmp_path):
    reference = tmp_path / "objects.jsonl"
    listed = [{"image": 1, "objects": ["animal.n.01", "sofa"]}, {"image": 9, "objects": ["car"]}]
    reference.write_bytes(jsonl(listed))
    said = [parsed(1, "en", ["poodle", "taxi"]), parsed(1, "de", ["couch", "sky"])]
    records, command = (
        unions([*said, parsed(2, "en", ["hen"])]),
        ["missing", "--reference", reference],
    )
    result = capvar(*command, stdin=records)
    rows = keyed(result.records, "group")
    assert (rows["en"]["missing_share"], rows["en"]["covered_share"]) == (0.5, 0.5)
    assert (rows["all"]["most_missing"], rows["all"]["covered_share"]) == ({"sky": 1, "taxi": 1}, 1)
    assert "1 of them without a reference, 1 reference without captions" in result.stderr
    rows = keyed(capvar(*command, "--closed", "--per-image", stdin=records).records, "group")
    assert (rows[None]["missing"], rows["de"]["mentioned"]) == (["taxi"], ["couch"])
    assert "no id in common" in capvar(*command, stdin=records[1:], status=1).stderr


@pytest.mark.parametrize("command", ["overlap", "plan", "draw", "report"])
def test_input_of_the_wrong_kind_names_the_command_that_makes_the_right_one(
    command, example_graphs
):
    assert "capvar union" in capvar(command, stdin=example_graphs, status=1).stderr


@pytest.mark.parametrize("command", ["overlap", "plan", "draw"])
def test_no_input_gives_no_output(command):
    assert capvar(command).stdout == ""
