"""No finding from nothing, and no figure without its doubts."""

import csv
import io
import shutil
import subprocess

import false_alarms
import pytest
from helpers import capvar, jsonl, keyed, listening, parsed
from scipy import stats

from capvar_cli.analyses.budget import Budget, recommend_captions
from capvar_cli.analyses.growth import growth_curves
from capvar_cli.analyses.overlap import measure_overlap
from capvar_cli.analyses.pos import is_title_case
from capvar_cli.analyses.stats import corpus_stats
from capvar_cli.graphs.links import MergeSettings
from capvar_cli.graphs.union import union_graphs
from capvar_cli.records.duplicates import without_duplicates

RUNS = 25


def test_every_test_declines_on_three_images():
    found = false_alarms.rates(false_alarms.CASES, 3, True, range(1))
    assert len(found) > 20 and not any(found.values())
    assert [key for key, rate in found.items() if rate is not None] == [
        ("concepts", "any discovery")
    ]


@pytest.mark.parametrize("is_balanced", [True, False])
def test_false_alarms_are_rare(is_balanced):
    """The quick form of benchmarks/false_alarms.py."""
    found = false_alarms.rates(false_alarms.CASES, 10, is_balanced, range(RUNS))
    made = {key: rate for key, rate in found.items() if rate is not None}
    assert len(made) > 25 and sum(made.values()) / len(made) <= false_alarms.LIMIT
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


def test_other_repeats_count_unless_their_id_repeats_too():
    reporter, records = listening(), two_writers()
    paired = [record for record in records for _ in range(2)]
    assert list(without_duplicates(paired)) == paired
    assert "48 of 96 records are exactly like another" in str(reporter.held)
    numbered = [record | {"id": at} for at, record in enumerate(records)]
    assert list(without_duplicates([*numbered, numbered[7], numbered[3]])) == numbered


def exact(records):
    return list(union_graphs(records, MergeSettings("exact")))


def test_mixed_settings_are_flagged_and_warned_of():
    records = two_writers()
    unions = exact(records[:24]) + list(union_graphs(records[24:], MergeSettings("wordnet")))
    assert {tuple(row["flags"]) for row in growth_curves(unions)} == {("mixed-settings",)}
    assert "different models or settings" in capvar("overlap", stdin=unions).stderr
    assert "flags" not in measure_overlap(exact(records))[0]


def test_every_summary_leads_with_a_fallback_translator():
    records = two_writers(flags=["fallback-model"])
    for command, given in (("overlap", exact(records)), ("stats", records)):
        table = capvar(command, "--format", "table", stdin=given).stdout
        assert table.startswith("Caution: Some texts were translated by a fallback model")


def test_a_text_far_longer_than_its_groups_others_is_warned_of():
    records = two_writers()
    records[6] |= {"text": "a dog and " * 300}
    for analyse, given in ((corpus_stats, records), (measure_overlap, exact(records))):
        reporter = listening()
        assert analyse(given)[0]["flags"] == ["overlong-text"]
        assert "3,000 characters" in str(reporter.held)


def test_plans_are_compared_at_equal_cost():
    """Every word is a thing of its own, so no plan is better than another."""
    records = [
        parsed(f"i{n}", lang, names, text=" ".join(names))
        for n in range(20)
        for lang, words in (("de", 3), ("en", 4))
        for writer in range(4)
        for names in [[f"{lang}{writer}x{word}" for word in range(words)]]
    ]
    (row,) = recommend_captions(exact(records), Budget(10, word_cost=1))
    assert (row["cost"], row["mean"], row["baseline"]) == pytest.approx((10, 10, 10))
    assert (row["gain"], row["typical_gain"]) == pytest.approx((0, 0), abs=1e-6)


def test_title_case_is_tagged_as_lower_case():
    text = "A Red Barn Stands Behind An Old Fence"
    result = capvar("pos", stdin=[{"text": form} for form in (text, text.upper(), text.lower())])
    assert len({str(record["pos"]) for record in result.records}) == 1
    assert "PROPN" not in result.records[0]["pos"] and "title case" in result.stderr
    assert is_title_case("A Red Barn Stands behind an Old Fence")
    assert not any(
        map(is_title_case, ["Church of St Mary in York", "Golden Gate Bridge, San Francisco"])
    )


def test_control_characters_do_not_reach_a_spreadsheet():
    records = [{"text": "A dog.", "source": "a\x00b\x1a"}]
    table = capvar("stats", "--by", "source", "--format", "csv", stdin=records).stdout
    assert keyed(csv.DictReader(io.StringIO(table)), "group").keys() == {"a\\x00b\\x1a"}


def test_brief_tables_have_the_terminals_cells_and_compile(example_rows, example_unions, tmp_path):
    shown = {
        form: capvar("compare", "--brief", "--format", form, stdin=example_rows).stdout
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
