import re

import pytest

import capvar_cli as api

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
def test_a_dictionary_as_its_owners_have_it(tmp_path, capsys, encoding, ending):
    path = tmp_path / "own.dic"
    path.write_bytes(DICTIONARY.replace("\n", ending).encode(encoding))

    def tone(text):
        """Its distance from a text that is all positive."""
        records = [{"image": "1", "text": one} for one in (text, "glimmer")]
        return 100 - api.coverage(records, measure="tone", liwc=path)[0]["tone"]

    assert tone("Glimmer, süß glimpse sort") == 25 - 50
    assert re.findall(r", line (\d+):", capsys.readouterr().err) == ["5", "10", "11"]
    assert tone("A kind of glimmer") == 50 - 25
    assert tone("kind kind of kind") == 25 - 25


def test_coverage_counts_with_it(tmp_path, capsys):
    (tmp_path / "own.dic").write_text(DICTIONARY, encoding="utf-8")
    records = [{"image": "1", "text": text} for text in ("A glimmer", "A süß little dog")]
    options = {"measure": "tone,clout", "liwc": tmp_path / "own.dic"}
    (row,) = api.coverage(records, **options)
    assert (row["tone"], row["clout"]) == (75, None)
    said = capsys.readouterr().err
    assert "line 5" in said and "lacks the categories" in said
    (tmp_path / "own.dic").write_text("DicTerm,posemo\nglad,X\n")
    with pytest.raises(api.CapvarError, match=r"\.dicx"):
        api.coverage(records, **options)
