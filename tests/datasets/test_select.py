import re
from collections import Counter
from itertools import combinations, permutations

import numpy as np
import pytest
from helpers import capvar, parsed
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, milp
from server import asked, failure, scripted

import capvar_cli
from capvar_cli import CapvarError, UsageError
from capvar_cli.datasets.select import Problem, best_choice, random_value

NAMES = "hen cow bus cup pen hat sky car".split()


def unions(captions):
    return capvar_cli.union(captions, merge="exact")


def selected(captions, **settings):
    return capvar_cli.select(unions(captions), **settings)


def things(captions):
    return {name for caption in captions for name in caption["graph"]["objects"]}


def words(captions):
    return sum(len(caption["text"].split()) for caption in captions)


def test_it_beats_the_greedy_choice_and_says_what_each_added():
    lists = [NAMES[:2] + NAMES[3:5], NAMES[:3], NAMES[3:6]]
    captions = [parsed(1, "en", names, mine=at) for at, names in enumerate(lists)]
    captions[2]["graph"]["attributes"] = [["hat", "red"]]
    result = capvar("select", "-n", 2, stdin=unions(captions))
    first, second = result.records
    assert (first["mine"], first["pick"], second["mine"]) == (2, 1, 1)
    added = {"objects": ["cup", "hat", "pen"], "attributes": [["hat", "red"]], "relations": []}
    assert first["added"] == added and {"union", "select"} <= {*first["made_by"]}
    assert re.search(r"10 words cover 7 elements, against \d .* equal words \(\+", result.stderr)


CAPTION = st.tuples(
    st.sampled_from(["en", "de", "fr"]), st.sets(st.sampled_from(NAMES)), st.integers(1, 9)
)


@given(
    st.lists(CAPTION, min_size=1, max_size=7),
    st.sampled_from([(1, None), (3, None), (None, 8), (None, 15), (2, 10), (4, 20)]),
)
def test_no_choice_by_brute_force_covers_more(rows, limits):
    captions = [parsed(1, lang, sorted(names), text="a " * n) for lang, names, n in rows]
    count, budget = limits
    chosen = selected(captions, count=count, words=budget)
    choices = [c for size in range((count or 7) + 1) for c in combinations(captions, size)]
    best = max(len(things(c)) for c in choices if words(c) <= (budget or 99))
    assert len(things(chosen)) == best == sum(len(r["added"]["objects"]) for r in chosen)
    assert words(chosen) <= budget if budget else len(chosen) == min(count, len(captions))
    assert selected(captions[::-1], count=count, words=budget) == chosen


@given(st.lists(CAPTION, min_size=1, max_size=7), st.integers(1, 5))
def test_a_balanced_choice_is_the_best_of_the_even_ones(rows, count):
    captions = [parsed(1, lang, sorted(names), text="a") for lang, names, _ in rows]
    choices = list(combinations(captions, min(count, len(captions))))

    def unevenness(choice):
        return sum(n * n for n in Counter(caption["lang"] for caption in choice).values())

    best = min((unevenness(choice), -len(things(choice))) for choice in choices)
    chosen = selected(captions, count=count, balance="lang")
    assert (unevenness(chosen), -len(things(chosen))) == best


def test_balance_evens_out_the_whole_output():
    rich = {"en": NAMES, "de": NAMES[:2], "fr": NAMES[:1]}
    captions = [parsed(n, lang, names) for n in range(30) for lang, names in rich.items()]
    assert {record["lang"] for record in selected(captions, count=1)} == {"en"}
    for settings in ({"count": 1}, {"words": 20}):
        chosen = selected(captions, balance="lang", **settings)
        assert Counter(record["lang"] for record in chosen) == dict.fromkeys(rich, 10)


def test_a_search_that_ends_early_is_within_a_hundredth_of_an_integer_program():
    rng, found, best, ended_early = np.random.default_rng(0), 0, 0, 0
    for count, budget in [(14, None), (None, 170)] * 2:
        mentions = rng.random((40, 120)) < rng.uniform(0.02, 0.1, (40, 1))
        lengths = mentions.sum(1) + rng.integers(1, 9, 40)
        problem = Problem(mentions, np.ones(120), np.zeros(40), lengths, count, budget)
        chosen, is_best = best_choice(problem)
        covered = LinearConstraint(np.hstack([mentions.T, -np.eye(120)]), lb=0)
        room = LinearConstraint(
            [*(lengths if budget else [1] * 40), *[0] * 120], ub=budget or count
        )
        costs, whole = [0] * 40 + [-1] * 120, [1] * 40 + [0] * 120
        best -= milp(costs, constraints=[covered, room], integrality=whole, bounds=(0, 1)).fun
        found, ended_early = found + problem.value(chosen), ended_early + (not is_best)
    assert ended_early and 0.99 * best <= found <= best + 1e-6


def test_the_random_choice_has_as_many_words():
    """Where each word is an element of its own, any choice of 7 words covers 7."""
    lengths, rng = np.array([2, 3, 6]), np.random.default_rng(0)
    problem = Problem(
        np.repeat(np.eye(3, dtype=bool), lengths, 1), np.ones(11), np.zeros(3), lengths
    )
    assert random_value(problem, 7, 5, rng) == pytest.approx(7)
    problem = Problem(
        np.array([[1, 1], [1, 0], [0, 0]], bool), np.ones(2), np.zeros(3), np.ones(3, int)
    )
    exact = np.mean([problem.value(pair) for pair in permutations(range(3), 2)])
    assert random_value(problem, 2, 2000, rng) == pytest.approx(exact, abs=0.05)


def test_supported_objects_are_preferred_and_loops_never_are():
    invented = parsed(1, "en", NAMES[:3], [["hen", "red"]], support=dict.fromkeys(NAMES, 0.1))
    seen = parsed(1, "en", ["sky"], support={"sky": 0.9})
    looping = parsed(1, "en", NAMES, support=dict.fromkeys(NAMES, 1), flags=["loop"])
    assert selected([invented, seen, looping], count=1)[0]["text"] == "sky"
    ungrounded = [{**caption, "support": None} for caption in (invented, seen)]
    assert selected(ungrounded, count=1)[0]["text"] == invented["text"]


def test_what_the_image_does_not_support_costs():
    support = dict(zip(NAMES, [0.9] * 5 + [0.1] * 3, strict=True))
    lists = {"half": NAMES[:3] + NAMES[5:], "true": NAMES[:2], "less": NAMES[:1]}
    captions = [parsed(1, "en", names, source=s, support=support) for s, names in lists.items()]
    for settings, sources in [({"n": 1}, "true"), ({"words": 99}, "true"), ({"n": 2}, "true less")]:
        assert [record["source"] for record in selected(captions, **settings)] == sources.split()


@given(st.lists(st.sets(st.sampled_from(NAMES), min_size=1), min_size=1, max_size=6))
def test_no_choice_by_brute_force_is_worth_more_after_its_costs(lists):
    support = dict(zip(NAMES, [1, 1, 1, 1, 1, 0.5, 0.25, 0], strict=True))
    captions = [parsed(1, "en", sorted(names), support=support) for names in lists]

    def worth(choice):
        said = [support[name] for caption in choice for name in caption["graph"]["objects"]]
        return sum(map(support.get, things(choice))) - sum(max(0, 3 - 6 * value) for value in said)

    best = max(worth(c) for size in range(1, 7) for c in combinations(captions, size))
    assert worth(selected(captions, words=999)) == best


@pytest.mark.slow
@pytest.mark.realdata
def test_a_half_invented_text_is_seldom_taken_after_ground(data):
    folder = data / "flickr8k"
    rows = [line.split("\t") for line in (folder / "images.tsv").read_text().splitlines()]
    texts = {row[0]: [] for row in [row for row in rows if row[1] == "test"][:50]}
    for line in (folder / "flickr8kenc.caption.txt").read_text().splitlines():
        texts.get(line.partition("#")[0], []).append(line.split(maxsplit=1)[1].strip(" .") + ".")
    captions, all_own = [], list(texts.values())
    for at, (image, own) in enumerate(texts.items()):
        half = [*own[3:], all_own[at - 7][0], all_own[at - 19][0]]
        written = {"short": own[:1], "long": own[1:3], "half": half}
        captions += [{"image": image, "source": s, "text": " ".join(t)} for s, t in written.items()]
    graphs = capvar_cli.parse_sg(captions)

    def taken(graphs):
        chosen = capvar_cli.select(capvar_cli.union(graphs), n=1)
        return sum(record["source"] == "half" for record in chosen) / len(texts)

    assert taken(graphs) > 0.8
    assert taken(capvar_cli.ground(graphs, images=folder / "images")) < 0.1


@pytest.mark.parametrize("flag", ["loop", "chatter", "cut-off", "refusal"])
def test_a_flagged_text_is_never_chosen_even_if_the_union_kept_it(flag):
    captions = [parsed(1, "en", NAMES, flags=[flag]), parsed(1, "en", ["sky"])]
    kept = capvar_cli.union(captions, merge="exact", keep_flagged=True)
    assert [record["text"] for record in capvar_cli.select(kept, n=2)] == ["sky"]


def test_what_is_missing_is_named():
    with pytest.raises(UsageError, match="--words"):
        capvar_cli.select([{}])
    with pytest.raises(UsageError, match="--endpoint"):
        capvar_cli.select([{}], n=1, fuse=True)
    with pytest.raises(CapvarError, match="capvar union"):
        capvar_cli.select([parsed(1, "en", ["hen"])], n=1)


def test_a_fused_caption_is_flagged_for_what_it_dropped_or_invented():
    replies = {
        "hens": "Two brown hens stand on the grass near a fence.",
        "cows": "Here is the caption: Two blue cows stand on the grass with a dog.",
        "goats": "I'm sorry, but I can't help with that.",
        "pigs": failure(500),
    }
    captions = [
        {"image": name, "path": f"{name}.jpg", "split": "val", "text": text}
        for name in replies
        for text in (f"Two brown {name} on the grass", f"The {name} stand near a fence")
    ]
    with scripted(lambda request: next(r for n, r in replies.items() if n in asked(request))) as s:
        options = ["select", "-n", 2, "--fuse", "--retries", 0, *s.options]
        result = capvar(*options, stdin=unions(capvar_cli.parse_sg(captions)), status=3)
    hens, cows, goats, pigs = map({r["image"]: r for r in result.records}.get, replies)
    assert (hens["dropped"], hens["invented"], hens.get("flags")) == ([], [], None)
    assert (hens["path"], hens["split"], hens["source"]) == ("hens.jpg", "val", "scripted")
    assert "fence" in hens["graph"]["objects"] and len(hens["fused_from"]) == 2
    assert (cows["dropped"], cows["invented"]) == (["fence", "brown cow"], ["dog", "blue cow"])
    assert cows["flags"] == ["dropped", "invented"]
    assert goats["flags"] == ["refusal"] and "error" in pigs
    assert not any(name.startswith("capvar") for record in result.records for name in record)
