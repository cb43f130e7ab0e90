import gzip
import json
import re

import numpy as np
import pytest
from browsing import assert_accessible, chromium
from helpers import capvar, keyed
from pages import audit
from PIL import Image
from selectolax.lexbor import LexborHTMLParser
from server import asked, scripted
from sklearn.metrics import roc_auc_score

import capvar_cli
from capvar_cli.models.images import load_image

GOOD = "A brown hen pecks at grain beside a wooden fence"
PAGE = f"""<html lang=en>
<figure><img src=a.png><figcaption>Our hen Berta in 2019</figcaption></figure>
<img src=b.png alt="{GOOD}">
<img src=c.png alt=""><img src=d.png hidden>
<a href=/><img src=e[1].png alt=""></a>
"""


@pytest.mark.parametrize(
    ("alt", "rules"),
    [
        (None, ["missing"]),
        ("", []),
        (GOOD, []),
        ("IMG_2041", ["file-name"]),
        ("red hen.JPG", ["file-name"]),
        ("red-hen", ["file-name"]),
        ("Red hen", []),
        ("Image 3", ["placeholder"]),
        ("Insert alt text here.", ["placeholder"]),
        ("Photo of a hen on a perch", []),
        ("Refer to caption", ["points-to-caption"]),
        ("a small hen in the yard!", ["repeats-caption"]),
        ("Ein braunes Huhn pickt neben einem alten Zaun", ["wrong-language"]),
        (", ".join([GOOD] * 6), ["too-long"]),
        ("Ada Lovelace in London, 1843", ["reads-like-caption"]),
    ],
)
def test_rules(alt, rules):
    record = {
        "image": "red-hen.png",
        "lang": "en",
        "alt": alt,
        "caption": "A small hen in the yard.",
    }
    (audited,) = audit([record])
    assert [finding["rule"] for finding in audited["findings"]] == rules


def test_texts_join_by_pair_in_any_order_and_only_different_images_are_duplicates():
    uses = [("a", 1, GOOD), ("a", 2, GOOD), ("b", 3, "A grey goose"), ("c", 4, "a grey goose.")]
    records = [{"image": i, "pair": p, "kind": "description", "text": text} for i, p, text in uses]
    records.append({"image": "a", "pair": 1, "kind": "caption", "text": GOOD})
    audited = audit(records)
    rules = [[finding["rule"] for finding in image["findings"]] for image in audited]
    assert rules == [["repeats-caption"], [], ["duplicate"], ["duplicate"]]
    assert audit(audited) == audited


def test_the_summary_averages_over_articles():
    texts = [
        ("x", GOOD),
        ("x", "image"),
        ("x", None),
        ("x", None),
        ("x", ""),
        ("y", "A grey goose"),
    ]
    records = [
        {"image": n, "article": heading, "alt": alt} for n, (heading, alt) in enumerate(texts)
    ]
    rows = keyed(capvar("audit", "--summary", stdin=records).records, "measure")
    assert [rows[name]["share"] for name in ("caption", "alt", "useful_alt")] == [0, 0.75, 0.625]
    assert (rows["alt"]["images"], rows["alt"]["exempt"], rows["missing"]["count"]) == (5, 1, 2)
    assert rows["alt"]["low"] is rows["alt"]["high"] is None
    table = capvar("audit", "--summary", "--format", "table", stdin=records).stdout
    assert "Too few pages for intervals, which need 10." in " ".join(table.split())


def test_ci_gets_places_sarif_and_an_exit_status(tmp_path):
    (tmp_path / "my page.html").write_text(PAGE)
    records = capvar("extract", "my page.html", cwd=tmp_path).records
    lines = capvar(
        "audit", "--format", "table", "--fail-on", "error", stdin=records, status=1
    ).stdout
    assert [line.partition(": error")[0] for line in lines.splitlines()] == [
        "my page.html:2",
        "my page.html:5",
    ]
    capvar("audit", "--fail-on", "note", stdin=records[1:4])
    log = json.loads(capvar("audit", "--format", "sarif", stdin=records).stdout)
    (run,) = log["runs"]
    first, second = run["results"]
    assert run["tool"]["driver"]["rules"][first["ruleIndex"]]["id"] == first["ruleId"] == "missing"
    place = {"artifactLocation": {"uri": "my%20page.html"}, "region": {"startLine": 2}}
    assert first["locations"] == [{"physicalLocation": place}] and log["version"] == "2.1.0"
    assert second["message"]["text"].startswith(r"e\[1\].png")


def test_drafts_are_written_only_for_images_that_lack_alt_text(tmp_path):
    (tmp_path / "page.html").write_text(PAGE.rpartition("<a ")[0])
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    audited = capvar("audit", stdin=capvar("extract", tmp_path).records).records
    with scripted(lambda _: GOOD) as server:
        (draft,) = capvar(
            "caption", "--purpose", "description", *server.options, stdin=audited
        ).records
    assert "Our hen Berta in 2019" in asked(*server.requests)
    assert (draft["text"], draft["draft"], draft["location"][-11:]) == (GOOD, True, "page.html:2")
    assert "findings" not in draft


@pytest.mark.realdata
def test_caption_likeness_on_pairs_that_it_was_not_trained_on(data):
    with gzip.open(data / "concadia/test_pairs.jsonl.gz") as lines:
        held = [r for r in map(json.loads, lines) if int(r["image"][:-4]) // 500 % 5 == 0]
    texts = [record["text"] for record in held]
    texts += [f"{text}." for text in texts[:200]]
    audited = audit({"image": at, "alt": text} for at, text in enumerate(texts))
    scores, stopped = np.split([image["caption_likeness"] for image in audited], [len(held)])
    area = roc_auc_score([record["kind"] == "caption" for record in held], scores)
    assert area == pytest.approx(0.8698, abs=0.0005)  # as docs/results.md states it
    assert list(stopped) == list(scores[:200])


def test_the_page_has_every_finding_the_worst_first_with_its_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("capvar_cli.alttext.summary.WORST_CASES", 50)
    (tmp_path / "a.html").write_text(
        "".join(f"<img src={n}.png alt=IMG_10{n}0>" for n in range(60))
    )
    (tmp_path / "z.html").write_text('<img src=x.png alt="<b>a</b>.png">\n<img src=hen.png>')
    Image.new("RGB", (9, 9)).save("hen.png")
    audited = capvar_cli.audit(".", pages=True, quiet=True)
    page = LexborHTMLParser(capvar_cli.report(audited, quiet=True))
    titles = [title.text() for title in page.css(".gallery > summary")]
    assert titles == ["z.html: 2 errors", "a.html: 60 errors"]
    first, second, *others = page.css(".card")
    assert "has no alt text. Say what can be seen" in first.text() and "z.html:2" in first.text()
    assert first.css_first("img") and not second.css_first("img") and len(others) == 60
    assert "Alt text: <b>a</b>.png" in second.text()
    assert "only the worst 50 of the 62" in capvar_cli.report(audit(audited, summary=True))


@pytest.mark.realdata
@pytest.mark.slow
def test_images_warns_of_texts_whose_pictures_were_swapped(data):
    folder = data / "flickr8k/images"
    lines = (data / "flickr8k/flickr8kenc.caption.txt").read_text().splitlines()
    texts = {line.partition("#")[0]: line.partition(" ")[2] for line in lines}
    names = sorted(file.name for file in folder.iterdir())[:6]
    records = [{"image": name, "alt": texts[name]} for name in names]
    records += [{"image": name, "alt": "A chart of sales by month", "pair": 1} for name in names]
    audited = capvar("audit", "--images", folder, "--disable", "duplicate", stdin=records).records
    assert [[f["rule"] for f in r["findings"]] for r in audited] == [[]] * 6 + [["mismatch"]] * 6


def test_only_descriptions_of_pictures_on_disk_are_compared(tmp_path, monkeypatch, capsys):
    class Colours:
        name = "colours"

        def image_vector(self, file):
            return np.array(load_image(file).getpixel((0, 0))) / 255

        def text_vector(self, text):
            return np.array(["red" in text, "green" in text, "blue" in text])

    Image.new("RGB", (9, 9), "red").save(tmp_path / "a.png")
    (tmp_path / "b.svg").write_text("<svg/>")
    uses = [("a.png", t) for t in ("A red wall", "A blue wall", "Acme", "Untitled design (4)")]
    uses += [("b.svg", "A blue door"), ("gone.png", "A blue roof")]
    records = [{"image": image, "alt": alt, "pair": alt} for image, alt in uses]
    monkeypatch.setattr("capvar_cli.models.siglip.Siglip", lambda *_, **__: Colours())
    audited = capvar_cli.audit(records, images=tmp_path)
    assert [r.get("image_fit") for r in audited] == [1, 0, None, None, None, None]
    assert [f["rule"] for r in audited for f in r["findings"]] == ["mismatch", "placeholder"]
    assert "images:colours" in audited[0]["made_by"]["audit"]
    reasons = re.findall(r"1 not compared \((.*?)\)", capsys.readouterr().err)
    assert reasons == ["a name or a target", "SVG or unreadable", "not on disk"]
    monkeypatch.chdir(tmp_path.parent)
    (tmp_path / "a.html").write_text('<img src=a.png alt="A red wall">')
    assert audit(tmp_path.name, pages=True, images=tmp_path.name)[0]["image_fit"] == 1


@pytest.fixture
def site_audit(tmp_path, monkeypatch):
    """A header on 30 pages, known from a baseline; then a new logo, and a page that is broken."""
    monkeypatch.chdir(tmp_path)
    for n in range(30):
        (tmp_path / f"p{n}.html").write_text("<img src=header.png>")
    known = audit(".", pages=True)
    (tmp_path / "z.html").write_text("<a href=/><div><div><picture><img src=logo.png>")
    (tmp_path / "broken.ipynb").write_text("{")
    return audit(".", pages=True, baseline=known)


def test_the_page_starts_with_what_was_not_read_and_what_is_new(site_audit, tmp_path):
    capvar_cli.report([*site_audit, *audit(site_audit, summary=True)], output="a.html", quiet=True)
    with chromium() as page:
        page.goto((tmp_path / "a.html").as_uri())
        lines = page.locator("#findings li").all_inner_texts()
        assert sum("could not be checked" in line and "broken.ipynb" in line for line in lines) == 2
        assert "broken.ipynb" in lines[0] and "on the pages that were read" in lines[2]
        part = page.locator("#part-2")
        titles = part.locator(".gallery > summary").all_text_contents()
        assert titles == ["z.html: 1 error", "Known from the baseline", "On several pages: 1 error"]
        logo, header = part.locator(".card").all_text_contents()
        assert "say where the link leads" in logo and 'alt=""' not in logo
        assert "In 30 places" in header and all(f"p{n}.html:1" in header for n in range(30))
        assert part.locator(".card:visible").count() == 1
        assert_accessible(page)


def test_the_page_never_says_that_all_is_well_where_a_page_was_not_read(site_audit):
    for alt in (GOOD, ""):
        audited = audit([site_audit[0], {"image": "a.png", "alt": alt}])
        lines = LexborHTMLParser(capvar_cli.report(audited, quiet=True)).css("#findings li")
        assert "broken.ipynb" in lines[0].text()
        assert all(re.search("that (was|were) read", line.text()) for line in lines[1:])
