import random
from collections import Counter

import pytest
from helpers import capvar, keyed, parsed

import capvar_cli as api

THINGS = "dog man pizza tree car chair river cup church hat".split()


def split_gains(unions, **options):
    return api.overlap(unions, contributions=True, **options)


def unions(seed, images=14, habits=None):
    """Groups have one to three captions of an image, and some captions are copies of others."""
    rng, records = random.Random(seed), []
    for image in range(images):
        for lang in ("de", "en", "ja"):
            for _ in range(2 if habits else rng.choice([1, 2, 2, 2, 3, 3])):
                names = rng.sample(THINGS, rng.randint(1, 4))
                names += (habits or {}).get(lang, []) * (image % 2)
                copy = {"derived_from": len(records)} if not habits and rng.random() < 0.1 else {}
                relations = [[names[0], "near", names[-1]]]
                records.append(
                    parsed(f"i{image}", lang, names, [], relations, id=len(records) + 1, **copy)
                )
    return api.union(records, merge="exact")


@pytest.mark.parametrize(("seed", "measure"), [(0, "objects"), (1, "objects"), (2, "relations")])
def test_concepts_and_kinds_each_add_up_to_the_gain(seed, measure):
    made = unions(seed)
    found = api.compare(api.coverage(made, size=2, measure=measure))
    gains = {
        row["set"]: row["gain"] for row in found if row["measure"] == measure and "gain" in row
    }
    totals = Counter()
    for row in split_gains(made, measure=measure, top=2):
        totals[row["set"], row["level"]] += row["contribution"]
    assert len(gains) == 4
    for name, gain in gains.items():
        assert (totals[name, "concept"], totals[name, "kind"]) == pytest.approx(
            (gain, gain), abs=1e-9
        )


def test_a_planted_habit_is_found_with_its_group_kind_and_examples():
    made = unions(0, 80, {"ja": ["cloud"]})
    rows = capvar("overlap", "--contributions", stdin=made).records
    row = keyed(rows, "set", "level", "concept")["en+ja", "concept", "cloud"]
    assert (row["contribution"], row["more_in"], row["kind"]) == (0.25, "ja", "sky and weather")
    assert row["rates"] == {"en": 0, "ja": 0.5} and 0 < row["low"] < 0.25 < row["high"]
    assert len(row["examples"]) == 3 and all(int(name[1:]) % 2 for name in row["examples"])
    assert {r["concept"] for r in rows if (r["low"] or 0) > 0} == {"cloud", "sky and weather"}
    assert split_gains(made[::-1]) == rows


def test_equal_groups_are_not_said_to_lose_by_mixing():
    alarms = 0
    for seed in range(20):
        rng = random.Random(seed)
        records = [
            parsed(f"i{image}", lang, rng.sample(things, 2))
            for image in range(100)
            for things in [rng.sample(THINGS, 5)]
            for lang in ["de"] * 2 + ["en"] * 6
        ]
        rows = split_gains(api.union(records, merge="exact"), top=2)
        alarms += any(row["high"] is not None and row["high"] < 0 for row in rows)
        assert keyed(rows, "concept")["(the rest)"]["high"] is None
    assert alarms <= 3  # at the 5% level, more would be rare


def test_one_caption_a_group_is_refused_with_a_remedy():
    made = api.union([parsed("a", lang, ["dog"]) for lang in ("de", "en")], merge="exact")
    with pytest.raises(api.CapvarError, match="--concepts"):
        split_gains(made)


def test_broad_kinds():
    expected = {
        **{"young woman": "people", "hen": "animals", "apple": "food", "pine tree": "plants"},
        **{"beach": "places", "bus": "vehicles", "church": "buildings", "blorp": "other"},
    }
    said = [parsed("a", "en", expected), parsed("a", "de", ["dog"])] * 2
    rows = split_gains(api.union(said, merge="exact"))
    kinds = {row["concept"]: row["kind"] for row in rows if row["level"] == "concept"}
    assert kinds == {**expected, "dog": "animals"}
