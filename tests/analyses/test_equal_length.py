import random
from itertools import combinations, product
from statistics import fmean

import numpy as np
import pytest
from helpers import keyed, parsed
from scipy import stats

import capvar_cli as api


def captions(images=120, sizes=None, own_thing=False):
    """Everyone names an image's things in the same order, and German goes on for longer."""
    rng, records = random.Random(0), []
    for image, _, (lang, (least, most)) in product(
        range(images), range(2), (sizes or {"de": (2, 9), "fr": (1, 6)}).items()
    ):
        things = sorted(range(10), key=lambda thing: thing + rng.gauss(0, 1))
        names = [f"thing{n}" for n in things[: rng.randint(least, most)]]
        if own_thing and lang == "de" and image % 2:
            names[-1] = "tower"
        text = " ".join(names + ["word"] * rng.randint(0, 2))
        records.append(parsed(f"{image:03}", lang, names, text=text))
    return records


def coverage(records, size=2):
    unions = api.union(records, merge="exact")
    return api.coverage(unions, size=size, measure="objects")


def shown(rows):
    return " ".join(api.compare(rows, format="table").split())


def mixed(rows):
    return keyed(api.compare(rows), "set", "measure")["mixed", "objects"]


def test_a_gain_from_length_alone_vanishes_and_the_verdict_says_so():
    rows = coverage(captions(300))
    row = mixed(rows)
    assert row["gain_low"] > 0.1 and row["adjusted_gain_low"] < 0 < row["adjusted_gain_high"]
    assert abs(row["adjusted_gain"]) < row["gain"] / 5
    assert "no clear difference" in shown(rows)


def test_a_difference_in_content_survives():
    rows = coverage(captions(own_thing=True))
    assert mixed(rows)["adjusted_gain_low"] > 0.1 and mixed(rows)["adjusted_p"] < 0.001
    assert "mixing gives more" in shown(rows)


def test_it_is_the_intercept_of_least_squares_with_a_jackknife_interval():
    records = captions(40, own_thing=True)
    quantities = (
        lambda a, b: len({*a["graph"]["objects"], *b["graph"]["objects"]}),
        lambda a, b: abs(len(a["text"].split()) - len(b["text"].split())),
        lambda a, b: abs(len(a["graph"]["objects"]) - len(b["graph"]["objects"])),
    )
    table = []
    for at in range(0, len(records), 4):
        de, fr = records[at : at + 4 : 2], records[at + 1 : at + 4 : 2]
        table.append(
            [
                fmean(q(*pair) for pair in product(de, fr)) - (q(*de) + q(*fr)) / 2
                for q in quantities
            ]
        )
    gains, design = np.array(table)[:, 0], np.column_stack([np.ones(40), np.array(table)[:, 1:]])
    value = np.linalg.lstsq(design, gains)[0][0]
    without = [
        np.linalg.lstsq(np.delete(design, n, 0), np.delete(gains, n))[0][0] for n in range(40)
    ]
    error = np.linalg.norm(without - value)
    row = mixed(coverage(records))
    assert [row[f"adjusted_{name}"] for name in ("gain", "gain_low", "gain_high", "p")] == (
        pytest.approx(
            [value, *stats.t.interval(0.95, 37, value, error), 2 * stats.t.sf(value / error, 37)]
        )
    )


def test_the_spread_of_a_larger_set_is_the_mean_over_its_pairs():
    records = captions(1, {"de": (1, 9), "fr": (1, 9), "ja": (1, 9)})
    sizes = [[len(r["graph"]["objects"]) for r in records[at::3]] for at in range(3)]
    gaps = [abs(a - b) for draw in product(*sizes) for a, b in combinations(draw, 2)]
    row = keyed(coverage(records, 3), "set")["de+fr+ja"]
    assert row["spread"]["objects"] == pytest.approx(fmean(gaps))


def test_lengths_that_never_overlap_are_extrapolated():
    rows = coverage(captions(sizes={"de": (8, 10), "fr": (1, 2)}))
    assert "extrapolated" in mixed(rows)["flags"]
    assert "is extrapolated" in shown(rows)


def test_rows_without_a_spread_get_null_and_a_reason():
    stored = [{k: v for k, v in row.items() if k != "spread"} for row in coverage(captions(12))]
    row = keyed(api.compare(stored), "set", "measure")["mixed", "objects"]
    assert row["gain"] == mixed(coverage(captions(12)))["gain"]
    assert (row["adjusted_gain"], row["adjusted_p"]) == (None, None)
    assert "capvar coverage" in row["adjusted_reason"]


def test_three_images_get_no_verdict():
    rows = coverage(captions(3, own_thing=True))
    table = shown(rows)
    assert table.startswith("Caution: Too few images: 3, where an interval or a test needs 10.")
    assert mixed(rows)["p"] is None and "mixing gives" not in table
