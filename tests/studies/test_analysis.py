"""All responses here are simulated, except those of the `realdata` test."""

import csv
from statistics import fmean

import krippendorff
import numpy as np
import pytest
from helpers import capvar, keyed
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest
from taking_part import CHECK, CONDITIONS

import capvar_cli as api
from capvar_cli.statistics.agreement import CrossedMeans, ordinal_alpha

ORIGINAL = "description - caption (original)"


def simulated(seed, effect, people=20, images=24):
    """Descriptions help imagining by `effect`, in logits. People and images differ in that too."""
    rng, rows = np.random.default_rng(seed), []
    of_people, of_images = (rng.normal(0, 0.4, (count, 2)) for count in (people, images))
    for person, image in np.ndindex(people, images):
        condition, (level, slope) = (
            CONDITIONS[(person + image) % 4],
            of_people[person] + of_images[image],
        )
        sign = 0.5 if "description" in condition else -0.5
        means = expit([level + sign * (effect + slope), level + sign * slope])
        values = np.where(
            rng.random(2) < 0.1, rng.integers(2, size=2), rng.beta(8 * means, 8 - 8 * means)
        )
        rows.append(
            {"participant": f"simulated-{person}", "image": image, "condition": condition}
            | {
                "imagine": round(float(values[0]), 2),
                "learn": round(float(values[1]), 2),
                "unrelated": False,
            }
        )
    return rows


def analysed(rows, **options):
    return api.study("analyze", rows, **options)


def contrasts(rows):
    return keyed([row for row in rows if row["analysis"] == "contrast"], "measure", "group")


def test_a_planted_effect_is_recovered_and_none_is_found_where_there_is_none():
    runs = [contrasts(analysed(simulated(seed, 1.5), resamples=300)) for seed in range(40)]
    noise = np.random.default_rng(0).normal(0, 0.4 * 2**0.5, (2, 100_000))
    truth = 0.9 * np.mean(
        expit(noise[0] + (1.5 + noise[1]) / 2) - expit(noise[0] - (1.5 + noise[1]) / 2)
    )
    planted = [run["imagine", ORIGINAL] for run in runs]
    assert fmean(row["difference"] for row in planted) == pytest.approx(truth, abs=0.02)
    assert sum(row["low"] < truth < row["high"] for row in planted) >= 36
    assert sum(row["p"] < 0.05 for row in planted) >= 36
    assert sum(row["p"] < 0.05 for run in runs for (q, _), row in run.items() if q == "learn") <= 2


def test_each_exclusion_is_counted_also_from_a_spreadsheet(tmp_path):
    rows = [
        {**row, "native_speaker": "yes", "did_correctly": "TRUE"} for row in simulated(0, 1, 8, 10)
    ]
    rows += [{**row, "condition": CHECK, "unrelated": n != 2} for n, row in enumerate(rows[::10])]
    for row in rows:
        person = int(row["participant"][-1])
        row["native_speaker"], row["did_correctly"] = person != 0, person > 1
        row["unrelated"] |= (person == 3 and row["image"] < 9) or (person == 4 and row["image"] < 8)
    found = analysed(rows)
    counts = [(row["excluded"], row["left"]) for row in found if row["analysis"] == "exclusion"]
    assert counts == [(0, 8), (1, 7), (1, 6), (1, 5), (1, 4), (8, 32), (8, 32)]
    assert [row["who"] for row in found[:5]] == [[], *([f"simulated-{n}"] for n in range(4))]
    assert "Excluded, failed an attention check: simulated-2\n" in analysed(rows, format="table")
    assert "simulated" not in api.report(found) and found[7]["scale"] == "0 to 1"
    kept = [r for r in rows if r["participant"][-1] > "3" and not r["unrelated"]]
    mean = fmean(r["imagine"] for r in kept if r["condition"] == CONDITIONS[0])
    assert found[7]["mean"] == pytest.approx(mean)
    lines = [rows[0], *(row.values() for row in rows[::-1])]
    sheet = "\n".join(";".join(map(str, line)) for line in lines)
    sheet = sheet.replace(".", ",").replace("participant", "Worker ID")
    (tmp_path / "answers.csv").write_text(sheet, "utf-16")
    command = ["study", "analyze", tmp_path / "answers.csv"]
    assert "--map" in capvar(*command, status=1).stderr
    again = capvar(*command, "--map", "participant=Worker ID").records
    for first, other in zip(found, again, strict=True):
        assert first.pop("who", None) == other.pop("who", None)
        assert {**first, "made_by": 0} == pytest.approx({**other, "made_by": 0})


def test_an_item_is_one_whatever_its_spaces_and_accents():
    items = ["café noir", "cafe\u0301\xa0noir", "tea", "tea"]
    rows = [{"participant": n % 2, "item": item, "stars": n // 2} for n, item in enumerate(items)]
    (row,) = analysed(rows, rating="stars")
    assert (row["items"], row["alpha"]) == (2, 1)


def test_groups_that_differ_in_case_are_one_and_each_mean_has_its_scale(capsys):
    places = ["Museum", "MUSEUM", "Museum", "Park"]
    rows = [
        {"participant": "aAb"[n % 3], "item": n, "place": places[n % 4], "stars": 2 + n % 5}
        for n in range(20)
    ]
    found = analysed(rows, rating="stars", by="place")
    assert [(row["group"], row["ratings"], row["scale"]) for row in found] == [
        ("Museum", 15, "2 to 6 seen"),
        ("Park", 5, "2 to 6 seen"),
    ]
    assert found[0]["low"] > 2 and found[1]["low"] is None
    said = capsys.readouterr().err
    table = analysed(rows, rating="stars", by="place", format="table")
    assert "too few ratings" in " ".join(table.split())
    assert "as one: `Museum` and `MUSEUM`" in said
    assert "apart: `a` and `A`" in said


def test_a_share_that_no_item_misses_has_the_exact_binomial_interval():
    raters, items = np.arange(400), np.arange(400)
    found = CrossedMeans(np.ones(400), raters, items, [items >= 0], 50, 0).mean(0, (0, 1))
    exact = binomtest(400, 400).proportion_ci()
    assert (found.low, found.high) == pytest.approx(exact, abs=1e-4)


def test_a_rating_that_is_no_number_is_refused_with_its_line():
    options = ["--rating", "stars", "--rater", "who", "--item", "what"]
    result = capvar(
        "study", "analyze", *options, stdin="who,what,stars\na,x,4\nb,x,good\n", status=1
    )
    assert "line 3: `stars` is 'good'" in result.stderr


@given(st.lists(st.lists(st.integers(1, 5), min_size=1, max_size=4), min_size=2, max_size=9))
def test_alpha_equals_the_krippendorff_packages(units):
    assume(len({value for unit in units if unit[1:] for value in unit}) > 1)
    matrix = np.array([unit + [np.nan] * (4 - len(unit)) for unit in units]).T
    items = np.repeat(range(len(units)), list(map(len, units)))
    found = ordinal_alpha(np.concatenate(units), items, 10, 0).value
    assert found == pytest.approx(krippendorff.alpha(matrix, level_of_measurement="ordinal"))


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("name", "rating", "rater"),
    [
        ("blind_and_low_vision", "q_overall", "participant"),
        ("sighted", "q_overall.preimg", "anon_worker_id"),
    ],
)
def test_real_ratings_match_an_independent_calculation(data, name, rating, rater):
    file = data / "ratings" / f"{name}.csv"
    options = ["--rating", rating, "--rater", rater, "--item", "description"]
    (row,) = capvar("study", "analyze", file, *options).records
    with file.open(encoding="utf-8") as lines:
        cells = {(r[rater], r["description"]): int(r[rating]) for r in csv.DictReader(lines)}
    raters, items = (sorted({key[at] for key in cells}) for at in (0, 1))
    matrix = [[cells.get((rater, item), np.nan) for item in items] for rater in raters]
    assert row["mean"] == pytest.approx(fmean(cells.values()))
    assert row["alpha"] == pytest.approx(krippendorff.alpha(matrix, level_of_measurement="ordinal"))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_bayesian_model_converges_and_recovers_the_planted_effect():
    pytest.importorskip("pymc")
    rows = capvar("study", "analyze", "--bayes", stdin=simulated(0, 1.5)).records
    planted, none = (contrasts(rows)[question, ORIGINAL] for question in ("imagine", "learn"))
    assert 0.1 < planted["low"] < 0.9 * (expit(0.75) - expit(-0.75)) < planted["high"]
    assert none["low"] < 0 < none["high"]
    assert [row["converged"] for row in rows if row["analysis"] == "convergence"] == [True, True]


def test_flagged_captions_stay_out_of_a_studys_figures():
    rows = [
        {"design": "captioning", "participant": n, "item": 0, "text": "a hen"} for n in range(3)
    ]
    rows[2] |= {"text": "the tram " * 4, "flags": ["loop"]}
    assert [analysed(rows, keep_flagged=keep)[0]["mean"] for keep in (False, True)] == [2, 4]
