"""The report's search and its view of an image, in Chromium."""

import random
import re

import pytest
from browsing import assert_accessible, chromium
from helpers import parsed
from PIL import Image
from playwright.sync_api import expect

import capvar_cli as api

LANGUAGES = {"de": "German", "en": "English", "ja": "Japanese"}
THINGS = ["bench", "car", "carpet", "tree", "lamp", "kite"]
ODD_ID = "yard/a b&c=d#1 %2F.png"


def drawn_captions():
    """One caption a language. German names a bench far more often than the others."""
    chance = random.Random(0)
    for image in range(60):
        for lang in LANGUAGES:
            things = chance.sample(THINGS, 2)
            if lang == "de" and image % 2:
                things = list(dict.fromkeys(["bench", *things]))
            yield parsed(f"im{image:02}", lang, things)


def yard(lang, text, name, *attributes, **fields):
    return parsed(ODD_ID, lang, [name], [[name, a] for a in attributes], text=text, **fields)


CAPTIONS = [
    *drawn_captions(),
    yard("en", "Two red sofas", "sofas", "2", "red"),
    yard("de", "Drei braune Sofas", "couches", "3", "brown", text_en="Three brown couches"),
    yard("ja", "庭の赤いソファ", "sofas", "red", text_en="Red sofas in a yard"),
    yard("en", "Sorry, I cannot see it", "kite", flags=["refusal"]),
    parsed("cat", "en", ["cat", "park bench"], [["cat", "black"]], [["cat", "on", "park bench"]]),
    parsed("cat", "de", ["cat"], [["cat", "black"], ["cat", "white"]]),
]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "yard").mkdir()
    Image.new("RGB", (80, 60), "teal").save(folder / ODD_ID)
    unions = api.union(CAPTIONS, merge="wordnet")
    api.report(unions, analyse=True, images=folder, output=folder / "report.html")
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def tab():
    with chromium() as page:
        yield page


def opened(page, address):
    page.goto("about:blank")
    page.goto(address)
    page.wait_for_selector("body[data-ready]")
    return page


@pytest.fixture
def page(tab, address):
    return opened(tab, address)


def found(page):
    while page.is_visible("#more"):
        page.click("#more")
    return page.locator("#found h3").all_inner_texts()


def images_with(thing, langs):
    own = (c for c in CAPTIONS if c["lang"] in langs and not c.get("flags"))
    return {caption["image"] for caption in own if thing in caption["graph"]["objects"]}


def test_a_concept_gives_its_images_and_is_narrowed_by_group(page):
    page.fill("[name=q]", "car")
    assert set(found(page)) == images_with("car", LANGUAGES)
    page.fill("[name=q]", " Bench")
    *benches, last = found(page)
    assert set(benches) == images_with("bench", LANGUAGES) and last == "cat"
    assert "Longer names: park bench" in page.inner_text("#narrow")
    page.select_option("[name=group]", "German")
    assert set(found(page)) == images_with("bench", ["de"])
    page.check("[name=alone]")
    alone = images_with("bench", ["de"]) - images_with("bench", ["en", "ja"])
    assert set(found(page)) == alone
    assert page.inner_text("#status") == f"{len(alone)} images with “Bench” in German alone."
    assert_accessible(page)
    assert set(found(opened(page, page.url))) == alone


@pytest.mark.parametrize(
    ("typed", "images"),
    [
        ("im59", ["im59"]),
        ("im5", [f"im5{digit}" for digit in range(10)]),
        (ODD_ID, [ODD_ID]),
        ("couch", [ODD_ID]),
        ("ソファ", [ODD_ID]),
        ("black cat", ["cat"]),
        ("cat on park bench", ["cat"]),
        ("(unicorn", []),
    ],
)
def test_any_id_name_or_word_is_found_by_typing_it(page, typed, images):
    page.fill("[name=q]", typed)
    assert found(page) == images


def test_an_image_has_an_address_and_shows_where_captions_differ(page):
    page.fill("[name=q]", ODD_ID)
    page.keyboard.press("Enter")
    page.wait_for_selector("#view")
    opened(page, page.url)
    assert page.locator("#view img").first.evaluate("photo => photo.naturalWidth") == 80
    assert page.locator("#view .captions li").all_inner_texts() == [
        "German Drei braune Sofas\nThree brown couches",
        "English Two red sofas",
        "Japanese 庭の赤いソファ\nRed sofas in a yard",
        "English Sorry, I cannot see it\nIt does not count: refusal",
    ]
    assert "Named sofas (English, Japanese); couches (German)" in page.inner_text(".things")
    assert page.locator(".things .caution").all_inner_texts() == [
        "Captions give different colours: red (English, Japanese); brown (German)",
        "Captions give different counts: 3 (German); 2 (English)",
    ]
    assert_accessible(page)
    assert [url for url in page.requested if not url.startswith(("data:", "file:"))] == []
    opened(page, page.url.partition("#")[0] + "#image=cat")
    assert "white cat" in page.inner_text(".things") and not page.is_visible(".things .caution")
    opened(page, page.url + "s")
    assert "does not hold that image" in page.inner_text("#view")


def test_the_keyboard_leads_from_a_finding_to_an_image_and_back(page):
    def tab_to(text):
        for _ in range(12):
            page.keyboard.press("Tab")
            if re.fullmatch(text, page.evaluate("document.activeElement.textContent")):
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab did not reach {text}")

    tab_to("bench")
    expect(page.locator("#results-title")).to_be_focused()
    assert page.inner_text("#status").startswith(f"{len(images_with('bench', ['de']))} images")
    tab_to(r"im\d+")
    expect(page.locator("#view-title")).to_be_focused()
    assert page.locator("#view .captions mark").first.inner_text() == "bench"
    page.go_back()
    expect(page.locator("#found a").first).to_be_focused()
    page.go_back()
    expect(page.locator("#findings").get_by_role("link", name="bench")).to_be_focused()


def test_one_caption_a_language_gets_a_reason_and_what_it_can_show(page):
    first, *others = page.locator("#findings li").all_inner_texts()
    assert "A gain needs two captions a language" in first
    assert any("German mentions bench" in line for line in others)
    assert any("objects an image" in line for line in others)


def test_without_scripts_the_findings_read(tab, address):
    context = tab.context.browser.new_context(java_script_enabled=False)
    page = context.new_page()
    page.goto(address)
    assert "German mentions bench" in page.inner_text("#findings")
    assert not page.is_visible("#search") and page.locator("figure img").first.is_visible()
    assert "im00" in page.inner_text("#images")
    context.close()
