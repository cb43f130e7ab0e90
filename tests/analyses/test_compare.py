import csv
import io
import random

import numpy as np
import pytest
from helpers import capvar, keyed, parsed, shell
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import capvar_cli as api
from capvar_cli.statistics.inference import corrected

SETS = {"de+de": 6, "en+en": 4, "fr+fr": 5, "de+en": 5.3, "de+fr": 5.5, "en+fr": 4.7}


def make_rows(values, field="lang"):
    return [
        {"image": f"{n:03}", "set": name, "groups": name.split("+"), "group_field": field}
        | {"objects": None if np.isnan(value) else value, "words": 20}
        for name, column in values.items()
        for n, value in enumerate(column.tolist())
    ]


@pytest.fixture(scope="module")
def values():
    rng = np.random.default_rng(0)
    difficulty = rng.normal(0, 2, 200)
    values = {name: level + difficulty + rng.normal(0, 1, 200) for name, level in SETS.items()}
    values["fr+fr"][:20] = np.nan
    return values


def findings(values, **options):
    return keyed(api.compare(make_rows(values), measure="objects", **options), "set")


def test_gains_agree_with_scipy(values):
    row = findings(values)["de+fr"]
    mixed, base = values["de+fr"][20:], (values["de+de"] + values["fr+fr"])[20:] / 2
    test = stats.ttest_rel(mixed, base)
    assert (row["images"], row["gain_images"]) == (200, 180)
    assert (row["mean"], row["baseline"]) == pytest.approx((values["de+fr"].mean(), base.mean()))
    assert (row["gain"], row["p_uncorrected"]) == pytest.approx(
        ((mixed - base).mean(), test.pvalue)
    )
    assert (row["gain_low"], row["gain_high"]) == pytest.approx(
        test.confidence_interval(), abs=0.02
    )
    interval = stats.bootstrap([values["de+fr"]], np.mean, method="percentile", rng=0)
    assert (row["low"], row["high"]) == pytest.approx(interval.confidence_interval, abs=0.04)


def test_mixed_uses_the_images_in_common(values):
    mixed, single = (
        np.mean([values[n] for n in names], 0) for names in (list(SETS)[3:], list(SETS)[:3])
    )
    assert findings(values)["mixed"]["gain"] == pytest.approx(np.nanmean(mixed - single))


def test_both_baselines(values):
    row, english = findings(values)["de+fr"], findings(values, baseline="English")["de+fr"]
    assert english["gain"] == pytest.approx((values["de+fr"] - values["en+en"]).mean())
    assert (row["english_gain"], row["english_p"]) == (english["gain"], english["p"])
    with pytest.raises(api.CapvarError, match="de, en, fr"):
        findings(values, baseline="sw")


def test_corrections(values):
    assert corrected([0.01, None, 0.04, 0.03], "holm") == pytest.approx([0.03, None, 0.06, 0.06])
    for options, factor in (({}, 2), ({"correction": "bonferroni"}, 3)):
        rows = findings(values, **options)
        middle = sorted((rows[name] for name in list(SETS)[3:]), key=lambda row: row["p"])[1]
        assert middle["p"] == pytest.approx(factor * middle["p_uncorrected"])


@given(st.lists(st.floats(0, 1), max_size=8))
def test_holm_lies_between_no_correction_and_bonferroni(p):
    bounds = zip(p, corrected(p, "holm"), corrected(p, "bonferroni"), strict=True)
    assert all(raw <= holm <= strict for raw, holm, strict in bounds)


def test_a_baseline_that_no_image_fills_gives_no_gain(values):
    row = findings({**values, "en+en": np.full(200, np.nan)})["de+en"]
    assert (row["gain"], row["p"], row["reason"]) == (None, None, "no image fills en+en")


def test_input_order_changes_no_figure(example_graphs, example_rows):
    shuffled = random.Random(2).sample(example_graphs, len(example_graphs))
    result = shell("capvar union | capvar coverage | capvar compare", shuffled)
    assert result.records == api.compare(example_rows)
    assert list(result.records[0]["made_by"]) == ["parse-sg", "union", "coverage", "compare"]


def test_skipped_rows_need_no_empty_measures(values):
    rows = make_rows(values)[::-1]
    rows[0] |= {"skipped": "needs 1 in fr, has 0", "objects": None, "words": None}
    without = {name: value for name, value in rows[0].items() if value is not None}
    assert api.compare([without, *rows[1:]], resamples=100) == api.compare(rows, resamples=100)


def test_repeated_rows_are_refused(values):
    assert "second row" in capvar("compare", stdin=make_rows(values) * 2, status=1).stderr


def test_groups_that_differ_in_length_draw_a_warning():
    texts = {"long": "a dog on a sofa by a lamp", "short": "a dog"}
    records = [
        parsed(str(image), "en", ["dog"], text=text, source=source)
        for image in range(3)
        for source, text in [*texts.items()] * 2
    ]
    pipeline = "capvar union --merge exact | capvar coverage --group source --measure objects"
    result = shell(pipeline + " | capvar compare", records)
    assert "--match-length" in result.stderr
    assert keyed(result.records, "set", "measure")["mixed", "objects"]["flags"] == ["length-gap"]


def test_the_table_fits_and_explains_itself(example_rows):
    table = capvar("compare", "--format", "table", stdin=example_rows).stdout
    assert max(map(len, table.splitlines())) <= 100
    assert len(table.splitlines()) <= 32
    for phrase in ("different languages", "Objects named", "Floor:", "Gain:", "LIWC", "gain most"):
        assert phrase in table
    full = api.compare(example_rows, format="table", full=True)
    for phrase in ("vs English", "Tone range*: each mixed set", "seed:0"):
        assert phrase in full and phrase not in table


def test_group_names_stay_text_in_every_format(values):
    name = "=A1|<b>[red]&%_\x1b"
    rows = make_rows({f"{name}+{name}": values["de+de"]}, "source")
    shown = {kind: api.compare(rows, format=kind) for kind in ("csv", "markdown", "latex", "table")}
    assert next(csv.DictReader(io.StringIO(shown["csv"])))["set"] == f"'{name}+{name}".replace(
        "\x1b", "\\x1b"
    )
    assert r"=A1\|\<b\>\[red\]\&" in shown["markdown"]
    assert r"=A1\textbar{}\textless{}b\textgreater{}{[}red]\&\%\_" in shown["latex"]
    assert "[red]" in shown["table"] and "\x1b" not in shown["table"]


def gain_interval(rng, preference):
    """30 images of 8 things. With `preference`, each language keeps to its own half of them."""
    records = []
    for image in range(30):
        for lang, numbers in (("de", range(4)), ("fr", range(4, 8))) * 2:
            weights = [1 + preference * (thing in numbers) for thing in range(8)]
            things = set(rng.choices(range(8), weights, k=rng.randint(2, 5)))
            records.append(parsed(str(image), lang, [f"thing{n}" for n in things]))
    unions = api.union(records, merge="exact")
    rows = api.coverage(unions, measure="objects")
    found = api.compare(rows, measure="objects", resamples=500)
    return found[-1]["gain_low"], found[-1]["gain_high"]


@pytest.mark.slow
def test_intervals_are_calibrated():
    intervals = [gain_interval(random.Random(seed), 0) for seed in range(400)]
    assert 0.92 <= np.mean([low <= 0 <= high for low, high in intervals]) <= 0.98


def test_a_planted_effect_is_found():
    assert all(gain_interval(random.Random(seed), 12)[0] > 0 for seed in range(10))
