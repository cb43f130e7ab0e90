import bz2
import io
import re
from collections import Counter
from xml.etree.ElementTree import iterparse

import mwparserfromhell
import pytest
from helpers import capvar
from hypothesis import given
from hypothesis import strategies as st
from pages import dump, uses
from PIL import Image


def wiki(text, lang="en"):
    return uses(dump(text, lang=lang), "xml", quiet=True)


def triples(found):
    return [(use["address"], use["description"], use["caption"]) for use in found]


def test_options_and_nested_pipes_stay_out_of_the_texts():
    link = (
        "[[Datei:Turm.jpg|mini|hochkant=1.2|alt=Ein runder Turm|Der [[Wehrturm|Turm]] im Winter]]"
    )
    page = dump(f"Alt.\n\n== B ==\n{link}\n\nEr steht am [[Rhein]].", lang="de", namespace="Datei")
    alt, caption = capvar("extract", stdin=page).records
    assert (alt["kind"], alt["text"]) == ("description", "Ein runder Turm")
    assert (caption["kind"], caption["text"]) == ("caption", "Der Turm im Winter")
    assert (alt["lang"], alt["context"], alt["line"]) == ("de", "Er steht am Rhein.", 5)
    assert alt["url"].endswith("/wiki/Special:FilePath/Turm.jpg") and alt["pair"] == caption["pair"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[[image:a_b.png|Cap|200x90px|right|upright 1.2|link=X]]", [("A b.png", "", "Cap")]),
        ("[[File:A.png|thumb|E=mc<sup>2</sup> ''x''<ref>a|b</ref>]]", [("A.png", "", "E=mc2 x")]),
        ("[[File:A.png|thumb|By [http://x.org/a the mill]]]", [("A.png", "", "By the mill")]),
        ("[[File:A.png|thumb|{{convert|3|km|mi}} {{lang|fr|là}}]]", [("A.png", "", "3 km là")]),
        ("[[File:A.png|thumb|a<nowiki>|</nowiki>b &amp; c<br>d]]", [("A.png", "", "a|b & c d")]),
        ("[[File:A.png|thumb|page layout]]", [("A.png", "", "page layout")]),
        ("[[File:A.png|thumb|Up [[File:B.png|9px]]]]", [("A.png", "", "Up"), ("B.png", "", "")]),
        ("<!-- [[File:A.png]] --><nowiki>[[File:B.png]]</nowiki>[[:File:C.png]]", []),
        (
            "<gallery>\nA.png|alt=Hen|[[b|B]]\nFile:C.png\n</gallery>",
            [("A.png", "Hen", "B"), ("C.png", "", "")],
        ),
        ("{{Infobox|image=A.png|alt=Hen|caption=Cap|altitude=3}}", [("A.png", "Hen", "Cap")]),
        ("{{Infobox|logo=[[File:A.png|9px]]|logo_caption=Cap}}", [("A.png", "", "Cap")]),
        (
            "{{Box|image_flag=F.svg|image_map2=M.svg|map_caption2=Cap}}",
            [("F.svg", "", ""), ("M.svg", "", "Cap")],
        ),
        (
            "{{double image|left|A.png|9|B.png|9|One|Two}}",
            [("A.png", "", "One"), ("B.png", "", "Two")],
        ),
        ("{{cite web|title=A.png}}{{Box|url=http://x.org/B.png|legend=C.png}}", []),
    ],
)
def test_wikitext(text, expected):
    assert triples(wiki(text)) == expected


def test_a_wikis_own_words_and_what_a_reader_does_not_see():
    assert triples(wiki("[[ファイル:塔.jpg|サムネイル|代替文=丸い塔|冬の塔|右]]", "ja")) == [
        ("塔.jpg", "丸い塔", "冬の塔")
    ]
    assert triples(wiki("[[Картинка:A.png|Кула|мини|200п]]", "bg")) == [("A.png", "", "Кула")]
    hidden, empty, lossy = wiki(
        "[[File:A.png|Tip]][[File:B.png|alt=]][[File:C.png|thumb|By {{x}}]]"
    )
    assert (hidden["alt_status"], empty["alt_status"]) == ("from-caption", "empty")
    assert (hidden["flags"], lossy["flags"]) == (["hidden-caption"], ["template-dropped"])


@pytest.mark.realdata
@pytest.mark.slow
def test_the_english_dump_has_mwparserfromhells_links_and_no_markup(data):
    file, links = data / "wikipedia/enwiki-sample.xml.bz2", 0
    records = capvar("extract", file).records
    images = {record["pair"]: record for record in records}.values()
    found = Counter(use["image"] for use in images if use["markup"] == "link")
    for _, element in iterparse(io.BytesIO(bz2.decompress(file.read_bytes()))):
        for link in mwparserfromhell.parse(element.text or "").filter_wikilinks():
            if name := re.match(r"(?i)\s*(?:file|image)\s*:\s*(.)(.*)", str(link.title)):
                found[" ".join((name[1].upper() + name[2]).replace("_", " ").split())] -= 1
                links += 1
    assert (links, min(found.values()), found.total()) == (1048, 0, 1)  # it misses one
    assert sum((use["markup"], use["alt_status"]) == ("link", "present") for use in images) == 85
    assert {"gallery", "template"} < {use["markup"] for use in images}
    markup = re.compile(r"\[\[|\]\]|\{\{|\}\}|''|</?[a-z]+[ >/]|&\w+;|\||\d+px")
    assert not [r for r in records if markup.search(r.get("text", "") + r.get("context", ""))]
    bulgarian = capvar("extract", data / "wikipedia/bgwiki-sample.xml.bz2").records
    assert (bulgarian[0]["lang"], bulgarian[0]["text"]) == ("bg", "Папа Григорий XIII")


def test_redirects_and_other_pages_are_left_out_and_a_cut_off_dump_gives_what_it_has():
    whole = dump(
        "#REDIRECT [[X]] [[File:A.png]]", "[[File:B.png]]", "[[File:C.png]]", "[[File:D.png]]"
    )
    whole = whole.replace("P2</title><ns>0", "Talk:P2</title><ns>1")
    result = capvar("extract", stdin=whole[:-40], status=1)
    assert [record.get("image") for record in result.records] == ["B.png", None]
    assert "cut off" in result.records[-1]["capvar_abort"] and "line 5" in result.stderr


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        ('<!DOCTYPE mediawiki [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>' + dump("x"), 1, "DOCTYPE"),
        ("<mediawiki>" + "<a>" * 100_000, 1, "nested over 200"),
        (dump("{{" * 100_000), 3, "nested over 200"),
        ("<html>" + "<div>" * 100_000, 3, "nested over 2,000"),
        ('{"text": "A hen"}', 1, "capvar import"),
    ],
    ids=["entities", "xml", "wikitext", "html", "records"],
)
def test_absurd_input_is_refused(content, status, message):
    assert message in capvar("extract", stdin=content, status=status).stderr


@pytest.mark.parametrize(
    ("markup", "status", "description", "caption"),
    [
        ("<img src=a>", "missing", "", ""),
        ('<img src=a alt="">', "empty", "", ""),
        ("<img src=a alt>", "empty", "", ""),
        ("<img src=a role=presentation>", "empty", "", ""),
        ("<div aria-hidden=true><img src=a alt=Hen></div>", "hidden", "", ""),
        ('<img src=a style="display: none">', "hidden", "", ""),
        ('<img src=a alt="The <img> tag &amp; I">', "present", "The <img> tag & I", ""),
        ("<img src=a alt=No aria-label=Hen>", "present", "Hen", ""),
        (
            '<img src=a aria-labelledby="x y"><b id=x>Red</b><b id=y>hen</b>',
            "present",
            "Red hen",
            "",
        ),
        (
            "<figure><a><img src=a></a><figcaption>O<b>ne</b><br>two</figcaption></figure>",
            "missing",
            "",
            "One two",
        ),
        (
            "<div class=wp-caption><img src=a><p class=wp-caption-text>Cap</div>",
            "missing",
            "",
            "Cap",
        ),
        (
            "<div class=thumbinner><img src=a><div class=thumbcaption>Cap<sup class=reference>1",
            "missing",
            "",
            "Cap",
        ),
        (
            '<img src="data:," data-src=a alt=Hen><noscript><img src=a></noscript>',
            "present",
            "Hen",
            "",
        ),
        ('<picture><source srcset="a 1x, b 2x"><img alt=Hen></picture>', "present", "Hen", ""),
    ],
)
def test_html(markup, status, description, caption):
    (use,) = uses(f"<!-- <img src=x> -->\n\n{markup}", "html")
    assert (use["alt_status"], use["line"]) == (status, 3)
    assert triples([use]) == [("a", description, caption)]


def test_a_folder_of_pages_in_several_encodings(tmp_path):
    (tmp_path / "blog").mkdir()
    Image.new("RGB", (4, 4)).save(tmp_path / "a b.png")
    page = '<html lang=ru><meta charset=windows-1251><p>Текст<img src="/a%20b.png" alt=Кот></p><p>x'
    (tmp_path / "blog/old.html").write_text(page, "cp1251")
    text = "---\nlang: de\n---\n`![x](no.png)`\n\nText\n![Ein *Huhn* \\& Co][r]\n\n"
    text += '<img src="c.png">\n\n[r]: <../a b.png> "Titel"'
    (tmp_path / "blog/post.md").write_text(text, "utf-16", newline="\r\n")
    records = capvar("extract", tmp_path).records
    assert [(r["image"], r["lang"], r.get("text"), r["line"], r["context"]) for r in records] == [
        ("a b.png", "ru", "Кот", 1, "Текст"),
        ("a b.png", "de", "Ein Huhn & Co", 7, "Text"),
        ("a b.png", "de", "Titel", 7, "Text"),
        ("blog/c.png", "de", None, 9, "Text"),
    ]
    assert records[0]["path"] == str(tmp_path / "a b.png")
    assert "1 image without text" in capvar("stats", "--by", "kind", stdin=records).stderr


def test_paired_counts_each_filter():
    parts = [
        "alt=A red hen|At home",
        "Cap only",
        "alt=Alt only",
        "alt=ab|Cap",
        "alt=See caption.|Cap",
    ]
    links = [f"[[File:A.png|thumb|{part}]]" for part in [*parts, "alt=alt text|Cap"]]
    result = capvar("extract", "--paired", stdin=dump(*links, "[[File:A.ogv|alt=Hens|Hens]]"))
    assert [record["text"] for record in result.records] == ["A red hen", "At home"]
    assert len(re.findall(r"1 left out \(", result.stderr)) == 6


PIECES = "[[ ]] {{ }} | = File:A.png B.jpg alt= <ref> </ref> <gallery> </gallery> <!-- -->".split()
PIECES += ["\n", " ", *"'' {| lang convert ![ ]( ) <img > <figure> role=img <svg <p>".split()]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_markup_gives_uses_on_its_own_lines(text):
    lines = text.count("\n") + 1
    assert all(2 <= use["line"] <= lines + 1 and "[[" not in use["caption"] for use in wiki(text))
    assert all(1 <= use["line"] <= lines for use in uses(text, "html") + uses(text, "md"))
