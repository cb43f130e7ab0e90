import pytest
from helpers import capvar, listening

from capvar_cli.measures.word_classes import read_liwc

DICTIONARY = """%
7\tposemo (Positive Emotions)
\t08\tnegemo
%
sort\t<of>7/8
glim*\t\t7
süß\t8\t
glimpse\t8
kind of\t7\t8
like\t(02 134)7/8
odd\t9
größer\t7
fröhlich\t7
"""


@pytest.mark.parametrize(
    ("encoding", "ending"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("cp1252", "\r"), ("utf-16", "\r\n")],
)
def test_a_dictionary_as_its_owners_have_it(tmp_path, encoding, ending):
    path, reporter = tmp_path / "own.dic", listening()
    path.write_bytes(DICTIONARY.replace("\n", ending).encode(encoding))
    dictionary = read_liwc(path)
    assert dictionary.percentages("Glimmer, süß glimpse sort") == {"posemo": 25, "negemo": 50}
    assert dictionary.percentages("kind of kind kind") == {"posemo": 25, "negemo": 25}
    lines = [
        text.split("line ")[1].split(":")[0] for _, text, *_ in reporter.held if ", line" in text
    ]
    assert lines == ["5", "10", "11"]


def test_coverage_counts_with_it(tmp_path):
    (tmp_path / "own.dic").write_text(DICTIONARY, encoding="utf-8")
    records = [{"image": "1", "text": text} for text in ("A glimmer", "A süß little dog")]
    options = ["--measure", "tone,clout", "--liwc", tmp_path / "own.dic"]
    result = capvar("coverage", *options, stdin=records)
    assert (result.records[0]["tone"], result.records[0]["clout"]) == (75, None)
    assert "line 5" in result.stderr and "lacks the categories" in result.stderr
    (tmp_path / "own.dic").write_text("DicTerm,posemo\nglad,X\n")
    assert ".dicx" in capvar("coverage", *options, stdin=records, status=1).stderr
