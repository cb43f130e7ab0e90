"""No finding from nothing, and no figure from input that would make it wrong."""

import csv
import io
import shutil
import subprocess
from functools import partial

import false_alarms
import pytest
from helpers import capvar, jsonl, keyed, parsed
from scipy import stats

import capvar_cli as api

RUNS = 25


def test_every_test_declines_on_three_images():
    found = false_alarms.rates(false_alarms.CASES, 3, True, range(1))
    assert len(found) > 20 and not any(found.values())
    assert [key for key, rate in found.items() if rate is not None] == [
        ("concepts", "any discovery")
    ]


@pytest.mark.parametrize("is_balanced", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_false_alarms_are_rare(is_balanced):
    """The quick form of benchmarks/false_alarms.py."""
    found = false_alarms.rates(false_alarms.CASES, 10, is_balanced, range(RUNS))
    made = {key: rate for key, rate in found.items() if rate is not None}
    assert len(made) > 25 and sum(made.values()) / len(made) <= 0.07
    most = stats.binom.isf(0.05 / len(made), RUNS, 0.05) / RUNS
    assert not {key: rate for key, rate in made.items() if rate > most}


def two_writers(images=12, **fields):
    things = {"de": ["dog", "barn"], "en": ["dog", "man"]}
    return [
        parsed(f"i{n}", lang, names[: 1 + (n + writer) % 2], **fields)
        for n in range(images)
        for lang, names in things.items()
        for writer in range(2)
    ]


def test_a_file_given_twice_counts_once(tmp_path):
    records = two_writers()
    records.insert(5, records[4])  # two people wrote the same words
    for name in ("a", "copy"):
        (tmp_path / name).write_bytes(jsonl(records))
    union = ["union", "--merge", "exact"]
    once = capvar(*union, tmp_path / "a")
    assert "duplicates" not in once.stderr and len(once.records[1]["captions"]) == 5
    for again in (
        capvar(*union, tmp_path / "a", tmp_path / "a", tmp_path / "copy"),
        capvar(*union, stdin=records * 2),
    ):
        assert again.stdout == once.stdout and "duplicates" in again.stderr


def test_a_small_file_given_twice_counts_once(tmp_path):
    (tmp_path / "a").write_bytes(jsonl([{"text": "A dog."}]))
    assert capvar("stats", tmp_path / "a", tmp_path / "a").records[0]["texts"] == 1


def test_other_repeats_count_unless_their_id_repeats_too(capsys):
    records = two_writers()
    assert api.stats([record for record in records for _ in range(2)])[0]["texts"] == 96
    assert "48 of 96 records are exactly like another" in capsys.readouterr().err
    numbered = [record | {"id": at} for at, record in enumerate(records)]
    assert api.stats([*numbered, numbered[7], numbered[3]]) == api.stats(numbered)


def exact(records):
    return api.union(records, merge="exact")


def test_input_made_with_different_settings_is_refused():
    records = two_writers()
    halves = exact(records[:24]), api.union(records[24:], merge="wordnet")
    rows = [row for half in halves for row in api.coverage(half, measure="objects")]
    for analyse, given in (
        *((command, halves[0] + halves[1]) for command in (api.plan, api.overlap)),
        (partial(api.rank, group="lang"), halves[0] + halves[1]),
        (partial(api.report, analyse=True), halves[0] + halves[1]),
        (api.compare, rows),
    ):
        with pytest.raises(api.CapvarError, match=r"`union` had merge exact .* wordnet"):
            analyse(given)


@pytest.mark.parametrize(
    ("other", "goes_together"),
    [
        ("model:small@aa|rules:3|cpu:avx2|version:0.1.0", True),
        ("model:small@aa|rules:3|cpu:vnni|version:0.2.0", True),
        ("model:small-int8@bb|rules:2|cpu:avx2|version:0.1.0", True),
        ("model:small@bb|rules:3|cpu:avx2|version:0.2.0", False),
        ("model:large@aa|rules:3|cpu:vnni|version:0.1.0", False),
        ("model:small@aa|rules:3|beams:4|cpu:avx2|version:0.1.0", False),
    ],
)
def test_another_version_or_cpu_is_no_other_setting(other, goes_together):
    usual = "model:small@aa|rules:3|cpu:avx2|version:0.2.0"
    records = [
        record | {"made_by": {"parse-sg": usual if at < 24 else other}}
        for at, record in enumerate(two_writers())
    ]
    assert "flags" not in api.stats(records)[0]  # which reads no graph
    if goes_together:
        assert "flags" not in api.overlap(exact(records))[0]
    else:
        with pytest.raises(api.CapvarError, match="different models or settings"):
            api.overlap(exact(records))


def figures(rows):
    return [{k: v for k, v in row.items() if k not in ("flags", "made_by")} for row in rows]


@pytest.mark.parametrize(
    "fault",
    [
        *(
            {"flags": [flag]}
            for flag in ("loop", "chatter", "cut-off", "refusal", "fallback-model")
        ),
        {"text": "a kite and " * 300},
    ],
)
def test_loops_and_flagged_texts_stay_out_of_figures_and_are_counted(fault, capsys):
    records = two_writers()
    faulty = [*records, parsed("i0", "en", ["kite", "hill"]) | fault]
    for analyse in (api.stats, api.ngrams):
        assert analyse(faulty, by="lang") == analyse(records, by="lang")
        assert "1 left out for" in capsys.readouterr().err
    assert api.stats(faulty, keep_flagged=True)[0]["texts"] == 49
    # As stored by a release that kept such texts in its unions.
    unions = exact([*records, parsed("i0", "en", ["kite", "hill"])])
    next(c for c in unions[0]["captions"] if "kite" in c["text"]).update(fault)
    for analyse in (api.overlap, api.plan, partial(api.rank, group="lang")):
        assert figures(analyse(unions)) == figures(analyse(exact(records)))
        assert "1 left out for" in capsys.readouterr().err
    assert "were left out" in api.compare(api.coverage(unions, measure="objects"), format="table")


def test_a_long_text_that_does_not_loop_counts():
    text = " ".join(f"a dog with {number} spots," for number in range(100))
    assert api.stats([*two_writers(), {"text": text}])[0]["texts"] == 49


def test_a_summary_leads_with_the_flags_of_its_input():
    records = two_writers(flags=["blurry"])
    for analyse, given in ((api.overlap, exact(records)), (api.stats, records)):
        table = analyse(given, format="table")
        assert table.startswith("Caution: Some figures rest on flagged input: blurry.")


def test_plans_are_compared_at_equal_cost():
    """Every word is a thing of its own, so no plan is better than another."""
    records = [
        parsed(f"i{n}", lang, names, text=" ".join(names))
        for n in range(20)
        for lang, words in (("de", 3), ("en", 4))
        for writer in range(4)
        for names in [[f"{lang}{writer}x{word}" for word in range(words)]]
    ]
    (row,) = api.plan(exact(records), budget=10, word_cost=1)
    assert (row["cost"], row["mean"], row["baseline"]) == pytest.approx((10, 10, 10))
    assert (row["gain"], row["typical_gain"]) == pytest.approx((0, 0), abs=1e-6)


def test_title_case_is_tagged_as_lower_case(capsys):
    text = "A Red Barn Stands Behind An Old Fence"
    tagged = api.pos([{"text": form} for form in (text, text.upper(), text.lower())])
    assert len({str(record["pos"]) for record in tagged}) == 1
    assert "PROPN" not in tagged[0]["pos"] and "title case" in capsys.readouterr().err
    texts = [
        "A Red Barn Stands behind an Old Fence",
        "Church of St Mary in York",
        "Golden Gate Bridge, San Francisco",
    ]
    tagged = api.pos([{"text": text} for text in texts])
    assert ["PROPN" in record["pos"] for record in tagged] == [False, True, True]


def test_control_characters_do_not_reach_a_spreadsheet():
    records = [{"text": "A dog.", "source": "a\x00b\x1a"}]
    table = capvar("stats", "--by", "source", "--format", "csv", stdin=records).stdout
    assert keyed(csv.DictReader(io.StringIO(table)), "group").keys() == {"a\\x00b\\x1a"}


def test_brief_tables_have_the_terminals_cells_and_compile(example_rows, example_unions, tmp_path):
    shown = {
        form: api.compare(example_rows, brief=True, format=form)
        for form in ("table", "markdown", "latex")
    }
    line = next(line for line in shown["markdown"].splitlines() if line.startswith("| de+en"))
    assert " ".join(line.replace("|", "").replace("\\", "").split()) in " ".join(
        shown["table"].split()
    )
    assert "Table: " in shown["markdown"] and "paired by image" in shown["latex"]
    assert "--format latex" in capvar("compare", "--brief", stdin=example_rows, status=2).stderr
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    body = shown["latex"]
    for command in (["overlap"], ["overlap", "--contributions"], ["plan", "--budget", 2]):
        body += capvar(*command, "--brief", "--format", "latex", stdin=example_unions).stdout
    head = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{head}\n{body}\n\\end{{document}}\n", encoding="utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and "Overfull \\hbox" not in done.stdout, done.stdout
