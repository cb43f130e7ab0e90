import bz2
import gzip
import json
import lzma

import pytest
from helpers import capvar, jsonl, shell
from hypothesis import given, settings
from hypothesis import strategies as st

import capvar_cli as library
from capvar_cli import CapvarError, limits

RECORDS = [
    {"image": 2**70 + 1, "text": "A café\u2028table", "more": {"id": -(2**63) - 5}},
    {"image": "007", "text": "猫 🐈", "score": 0.1},
]
CLEAN = jsonl(RECORDS)


def read(tmp_path, content):
    path = tmp_path / "in.jsonl"
    path.write_bytes(content)
    records = library.sample(path, per_image=99, quiet=True)
    return [{name: record[name] for name in record if name != "made_by"} for record in records]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.rstrip(),
        b"\xef\xbb\xbf" + CLEAN,
        b"".join(b"\xef\xbb\xbf" + line for line in CLEAN.splitlines(keepends=True)),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        b"\n \n" + CLEAN.replace(b"\n", b"\n\t\n"),
        *(CLEAN.decode().encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        json.dumps(RECORDS).encode(),
        json.dumps(RECORDS, indent=2, ensure_ascii=False).encode("utf-16"),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
        *(module.compress(CLEAN) for module in (gzip, bz2, lzma)),
    ],
    ids=lambda content: content[:4].hex(),
)
def test_saved_forms_give_the_same_records(tmp_path, content):
    assert read(tmp_path, content) == RECORDS


def test_the_command_keeps_every_digit_and_reads_compressed_stdin():
    records = capvar("split", stdin=gzip.compress(CLEAN.decode().encode("utf-16"))).records
    assert [
        {key: got[key] for key in record} for record, got in zip(RECORDS, records, strict=True)
    ] == RECORDS


@pytest.mark.parametrize(
    ("second_line", "cause"),
    [
        (b'{"text": "a ye', "cut off"),
        (b'{"text": "a",}', "broken JSON at column"),
        (b"{'text': 'a'}", "double quotes"),
        (b"image,text", "capvar import"),
        (b'"a dog"', "a string, not a record"),
        (b'{"text": "caf\xe9"}', "not UTF-8"),
        (b'{"text": "\\ud83d"}', "half of a character"),
        (b'{"a":' + b"[" * 300 + b"]" * 300 + b"}", "nested"),
        (b'{"a":' + b"[" * 100_000, "nested"),
        (b'{"a":' + b"1" * 5000 + b"}", "digits"),
        (b'{"text": "' + b"a" * (32 << 20), "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_line_that_is_no_record_is_named(tmp_path, second_line, cause):
    with pytest.raises(CapvarError, match=f"in.jsonl, line 2: .*{cause}"):
        read(tmp_path, b'{"image": 1}\n' + second_line)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'[{"text": "a"},\n{"text": "b"}', "line 2: the array is cut off"),
        (b'[{"text": "a"},\n\n{"text": b}]', "line 3: broken"),
        (gzip.compress(CLEAN * 50)[:-12], "cut off or damaged"),
        (CLEAN.decode().encode("utf-16")[:-1], "cut off or mixes"),
    ],
    ids=["array", "member", "gzip", "utf-16"],
)
def test_a_damaged_file_is_never_taken_for_a_whole_one(tmp_path, content, cause):
    with pytest.raises(CapvarError, match=cause):
        read(tmp_path, content)


def test_nesting_up_to_the_limit_is_read(tmp_path):
    for number in (b"1", b"1" * 30):  # the second takes the slower parser
        inner = b"[" * (limits.NESTING - 1) + number + b"]" * (limits.NESTING - 1)
        assert len(read(tmp_path, b'{"image": 1, "a": %s}' % inner)) == 1
        with pytest.raises(CapvarError, match="nested"):
            read(tmp_path, b'{"image": 1, "a": [%s]}' % inner)


def test_nan_from_python_is_null(tmp_path):
    assert read(tmp_path, b'{"image": 1, "score": NaN}') == [{"image": 1, "score": None}]


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=25)
@given(st.lists(values, min_size=1, max_size=4), st.integers(1, 60))
def test_where_chunks_end_changes_nothing(tmp_path_factory, extras, shift):
    # Files are read 65,536 bytes at a time, so a chunk ends `shift` bytes after the padding.
    records = [{"image": 1, "padding": "a" * (65_536 - 30 - shift)}]
    records += [{"image": 1, "extra": extra} for extra in extras]
    lines = jsonl(records).replace(b"\n", b"\r\n")
    array = json.dumps(records, indent=1, ensure_ascii=False).encode()
    for content in (lines, array):
        assert read(tmp_path_factory.mktemp("chunks"), content) == records


def imported_as(written):
    return library.import_([{"image": 1, "text": "1", "lang": written}], quiet=True)[0]


@pytest.mark.parametrize(
    ("written", "tag"),
    [
        *(
            (name, "de")
            for name in ("DE", "deu", "ger", "de_DE", "de_DE.UTF-8", "German", "Deutsch")
        ),
        *(
            ("en-US", "en"),
            ("zh-CN", "zh"),
            ("cmn", "zh"),
            ("zh_TW", "zh-Hant"),
            ("pt-PT", "pt-PT"),
        ),
        *(("jpn", "ja"), ("QUZ", "quz"), ("Thai", "th")),
    ],
)
def test_language_spellings(written, tag):
    assert imported_as(written)["lang"] == tag


@pytest.mark.parametrize("written", ["qq", "human", "und", "7"])
def test_unknown_languages_are_refused(written):
    assert "not a language" in imported_as(written)["error"]


def test_other_names_for_text_and_image():
    records = [{"image_id": 7, "caption": "A dog"}, {"image": 7.0, "text": "A cat"}]
    (union,) = shell("capvar parse-sg | capvar union --merge exact", records).records
    assert (union["image"], union["graph"]["objects"]) == ("7", ["cat", "dog"])
