from pathlib import Path

import pytest
from helpers import capvar

import capvar_cli


def test_a_sites_own_templates_say_what_their_arguments_mean(tmp_path):
    files = {
        "_includes/shot.html": "{% assign a = include.says %}"
        '<img src="{{ include.at }}" alt="{{ a }}">',
        "layouts/shortcodes/pic.html": '<img src="{{ .Get 1 }}" alt="{{ .Get 0 }}">',
        "layouts/shortcodes/img.html": '<img src="{{ .Get "src" }}">',
        "posts/a.md": '{% include shot.html at="a.png" says="Hen" %}'
        '{% include shot.html at="b.png" %}\n'
        '{{< pic "Goose" "c.png" >}}{{< img src="d.png" alt="Never shown" >}}',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    records = capvar_cli.extract([tmp_path / "posts"])
    texts = {record["image"]: record.get("text", record["alt_status"]) for record in records}
    assert texts == {"a.png": "Hen", "b.png": "missing", "c.png": "Goose", "d.png": "missing"}


@pytest.mark.parametrize(
    ("declared", "encoding", "text"),
    [
        ("<meta charset=iso-8859-2>", "latin2", "Łódź"),
        ('<meta http-equiv=Content-Type content="text/html; charset=gb2312">', "gbk", "猫"),
        ("<!-- <meta charset=koi8-r> --><meta charset='X-SJIS'>", "cp932", "猫①"),
        ("<meta charset=iso-2022-jp>", "iso2022_jp", "猫"),
        ("<meta charset=latin1>", "cp1252", "“Café”"),
        ("<meta charset=latin1>", "utf-8", "Café"),
        ("<meta charset=koi8-r>", "utf-16", "Кот"),
        ("<meta charset=koi8-r>", "utf-8-sig", "Кот"),
    ],
)
def test_a_pages_own_charset_is_honoured(declared, encoding, text, tmp_path):
    (page := tmp_path / "a.html").write_text(f'{declared}<img src=a alt="{text}">', encoding)
    assert [record["text"] for record in capvar_cli.extract([page])] == [text]


def test_the_closing_line_counts_what_was_not_read(tmp_path):
    files = {"a.adoc": "image::a.png[]", "b.md": "![A][x] ![](b.png)", "b.png": "", "c.css": ""}
    for name, text in (files | {"lib.js": "x = '<img src=a>'", "c.tex": "", "d.adoc": ""}).items():
        (tmp_path / name).write_text(text)
    result = capvar("extract", ".", "--ignore", "*.tex", cwd=tmp_path)
    assert [record["path"] for record in result.records] == ["b.png"]
    assert "b.md:1: not read as an image: ![A][x]" in result.stderr
    assert result.stderr.endswith(
        "1 page, 1 image, 2 files passed over (.adoc), 1 that looked like an image but could "
        "not be read; audit the built site to check every image\n"
    )


def test_an_address_from_the_sites_top_is_found_among_its_static_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("static/img/a.png", "content/post.md"):
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text("![](/img/a.png)")
    (record,) = capvar_cli.extract(["content"])
    assert (record["image"], record["path"]) == ("img/a.png", "static/img/a.png")
