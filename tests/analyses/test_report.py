import base64
import copy
import json
import re
import sys
from xml.etree import ElementTree

import pygraphviz
import pytest
from browsing import NARROW, assert_accessible, chromium
from helpers import capvar, jsonl, parsed, shell
from PIL import Image
from playwright.sync_api import expect

import capvar_cli as api

NASTY = '<script>x("a&b")</script> \\n\\g \'שלום\\'
GROUP = '<b>"&\\N שלום'


@pytest.fixture(scope="module")
def nasty_unions():
    def caption(image, source, name):
        edges = [[name, NASTY]], [[name, NASTY, "hen"]]
        return parsed(image, "en", [name, "hen"], *edges, source=source, text=NASTY)

    pairs = [(GROUP, NASTY), ("constructor", "cow")]
    captions = [caption(f"{NASTY}{n}", *pair) for n in range(14) for pair in pairs]
    return api.union(captions, merge="exact")


def texts_in(svg):
    return ["".join(node.itertext()) for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_users_text_stays_text_in_drawings_and_latex(nasty_unions, tmp_path):
    command, one = ["draw", "--group", "source"], nasty_unions[:1]
    result = capvar(*command, stdin=one, env={"PATH": ""})
    assert texts_in(result.stdout).count(NASTY) == 10 and GROUP in texts_in(result.stdout)
    assert result.stderr == "capvar draw: 1 image\n"
    graph = pygraphviz.AGraph(string=capvar(*command, "--format", "dot", stdin=one).stdout)
    assert (len(graph.nodes()), len(graph.edges())) == (7, 4)
    assert f"hen  [{GROUP}, constructor]" in capvar(*command, "--format", "tree", stdin=one).stdout
    files = capvar(*command, "--format", "png", "--out", tmp_path, stdin=nasty_unions[:2]).records
    assert [Image.open(file["drawing"]).format for file in files] == ["PNG"] * 2
    assert len(list(tmp_path.iterdir())) == 2
    latex = capvar("overlap", "--group", "source", "--format", "latex", stdin=nasty_unions).stdout
    assert r'\textless{}b\textgreater{}"\&\textbackslash{}N שלום' in latex


def every_analysis(graphs, unions, coverage):
    reference = [{"image": union["image"], "objects": ["boat", "sky"]} for union in unions]
    texts = [
        {**record, "source": record["lang"], "references": ["A blue boat"]}
        for record in graphs[::2]
    ]
    ratings = [{"participant": n % 5, "item": n % 7, "stars": n % 3} for n in range(35)]
    trained = {"loss": 2.0, "cider_d": 0.3, "model": "small", "made_by": {"train-desc": "a:b"}}
    return [
        *api.compare(coverage),
        *api.overlap(unions, size=1),
        *api.overlap(unions, tests=True),
        *api.rank(unions, group="lang", reference="en"),
        *api.plan(unions),
        *api.plan(unions, budget=2),
        *api.missing(unions, reference=reference),
        *(
            row
            for analyse in (api.stats, api.pos, api.ngrams, api.similarity, api.probe)
            for row in analyse(graphs, by="lang", resamples=100)
        ),
        *api.score(texts, metric="bleu", by="source"),
        *({**trained, "epoch": epoch} for epoch in (1, 2)),
        *api.audit([{"image": NASTY, "caption": NASTY}]),
        *api.study("analyze", ratings, rating="stars"),
    ]


def test_every_analysis_gets_a_chart_on_an_accessible_offline_page(
    example_graphs, example_unions, example_rows, tmp_path
):
    rows = every_analysis(example_graphs, example_unions, example_rows)
    Image.new("RGB", (80, 60), "teal").save(tmp_path / "harbour.png")
    options = ["--images", tmp_path, "--figures", tmp_path / "figures"]
    capvar("report", *options, "-o", tmp_path / "report.html", stdin=rows + example_unions)
    with chromium() as page:
        page.goto((tmp_path / "report.html").as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert [url for url in page.requested if not url.startswith("data:")] == [page.url]
        sections = page.locator("section[id^=part]").all()
        assert len(sections) == 16 and all(
            section.locator("figure").count() for section in sections
        )
        assert page.evaluate("[...document.images].every(each => each.naturalWidth && each.alt)")
        gain = next(row for row in rows if row["set"] == "mixed")
        assert f"the gain is {gain['gain']:+.2f}" in sections[0].inner_text()
        assert "not traits" in page.inner_text("main")
        assert not re.search(r"(?i)article|\b1 (image|caption|text)s", page.inner_text("main"))
        methods = page.inner_text("#methods p")
        assert "one-pass@" in methods and "`" not in methods and "<code>" not in methods
        assert_accessible(page)
        charts = page.locator("figure").count()
        page.wait_for_selector("body[data-ready]")
        page.get_by_role("group", name="Leaderboard").get_by_role("link", name="Japanese").click()
        expect(page.locator("#status")).to_have_text("30 images with captions of Japanese.")
        assert page.locator("#found li li").first.inner_text().startswith("Japanese")
    for ending, start in {"svg": b"<svg", "pdf": b"%PDF", "png": b"\x89PNG"}.items():
        files = (tmp_path / "figures").glob(f"*.{ending}")
        assert [file.read_bytes()[:4] for file in files] == [start] * charts


def test_users_text_stays_text_in_the_report(nasty_unions):
    rows = api.overlap(nasty_unions, group="source")
    rows += api.overlap(nasty_unions, group="source", concepts=True)
    html = api.report([*rows, *nasty_unions], title=NASTY)
    svgs = [base64.b64decode(encoded) for encoded in re.findall(r'svg\+xml;base64,([^"]+)', html)]
    assert all(any(GROUP in text for text in texts_in(svg)) for svg in svgs) and len(svgs) == 8
    with chromium() as page:
        page.set_content(html)
        assert page.title() == NASTY and f"In {GROUP}: {NASTY}." in page.inner_text("main")
        page.wait_for_selector("body[data-ready]")
        page.locator("#findings").get_by_role("link", name=NASTY).click()
        expect(page.locator("#status")).to_have_text(f"14 images with “{NASTY}” in {GROUP}.")
        assert page.locator("#found mark").first.inner_text() == NASTY
        page.locator("#found a").first.click()
        expect(page.locator("#view-title")).to_have_text(f"Image {NASTY}0")
        assert f"{NASTY} {NASTY} hen" in page.inner_text(".things")
        assert page.locator("b").count() == 0
        assert page.locator("script:not([type='application/gzip'])").count() == 1
        page.evaluate("""() => {
            const script = document.createElement("script");
            script.textContent = "document.title = 'ran'";
            document.body.append(script);
        }""")
        assert page.title() != "ran"


def test_rows_that_are_no_findings_are_refused(example_rows):
    assert "capvar compare" in capvar("report", stdin=example_rows, status=1).stderr
    rows = [json.loads(line) for line in jsonl(api.compare(example_rows)).splitlines()]
    del rows[0]["low"]
    with pytest.raises(api.CapvarError, match="this row of `compare` lacks low"):
        api.report(rows)


def test_a_report_straight_from_unions_answers_first(example_unions, tmp_path):
    Image.new("RGB", (80, 60), "teal").save(tmp_path / "harbour.png")
    path = tmp_path / "report.html"
    unions = copy.deepcopy(example_unions)
    for union in unions[::2]:
        union["captions"][0]["flags"] = ["stray"]
    api.report(unions, analyse=True, images=tmp_path, output=path)
    sound, kept = (api.plan(unions, keep_strays=keep)[2]["mean"] for keep in (False, True))
    with chromium() as page:
        page.goto(path.as_uri())
        assert f"{sound:.2f} (" in page.locator("section[id^=part]").last.text_content()
        assert f"{sound:.2f}" != f"{kept:.2f}" and "strays:left-out" in page.content()
        assert "2 captions from different languages have more objects" in page.inner_text(
            "#findings"
        )
        page.wait_for_selector("body[data-ready]")
        for link in page.locator("a[href^='#']:not([href*='='])").all():
            assert page.locator(link.get_attribute("href")).count() == 1
        added = page.locator(
            "section > .gallery", has=page.locator("> summary", has_text="Japanese")
        )
        added.locator("> summary").click()
        card = added.locator(".card").first
        captions, concept = card.locator("li"), added.locator(".gallery > summary").first
        assert captions.first.inner_text().startswith("Japanese") and "German" in card.inner_text()
        assert concept.inner_text().startswith(captions.first.locator("mark").inner_text())
        page.set_viewport_size(NARROW)
        page.wait_for_function("[...document.images].every(each => each.complete)")
        for chart in page.locator("figure img").all():
            box = chart.bounding_box()
            assert box["x"] + box["width"] <= NARROW["width"]
            assert box["width"] >= 0.8 * chart.evaluate("each => each.naturalWidth")
        page.emulate_media(color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 18, 18)"
        assert_accessible(page)
        card.get_by_role("link").click()
        expect(page.locator("#view h3").first).to_have_text("6 captions")


def test_an_example_marks_its_phrase_and_lists_the_names_that_were_merged():
    def captions(image):
        for name in ("sofa", "couch"):
            yield parsed(image, "de", [name, "wall"], text="Ein Sofa", text_en=f"A {name}, a wall")
            yield parsed(image, "en", ["wall"])

    unions = api.union([caption for image in range(12) for caption in captions(image)])
    html = api.report([*api.overlap(unions, contributions=True), *unions], browse=1)
    with chromium() as page:
        page.set_content(html)
        page.wait_for_selector("body[data-ready]")
        page.get_by_text(re.compile("^German adds")).last.click()
        card = page.locator(".card").first
        assert sorted(card.locator("mark").all_inner_texts()) == ["couch", "sofa"]
        assert "Counted as one thing: couch, sofa" in card.inner_text()
        assert "Ein Sofa" in card.inner_text() and "English wall" in card.inner_text()
        assert "holds 3 of the 12 images" in page.inner_text("#images")  # the examples stay


def test_the_words_fit_one_image_that_is_in_no_article(example_graphs, example_unions):
    texts = [text for text in example_graphs if text["image"] == example_unions[0]["image"]]
    rows = [*api.stats(texts), *api.audit([{"image": "a.png", "alt": "A hen in the grass"}])]
    rows += api.missing(example_unions[:1], reference=[{**texts[0], "objects": ["sky"]}])
    with chromium() as page:
        page.set_content(api.report([*rows, example_unions[0]], analyse=True))
        text = page.text_content("main")
    assert "On 1 image," in text and "holds 1 image." in text
    assert not re.findall(r"(?i)article|(?<![\d.,])1 (?:image|caption|text|page)s", text)


def test_an_analysis_that_found_nothing_says_so(tmp_path):
    (tmp_path / "concepts.jsonl").touch()
    assert (
        "There are no rows in concepts.jsonl"
        in capvar("report", tmp_path / "concepts.jsonl").stdout
    )
    assert "found nothing" in api.report([])
    assert "--analyse needs unions" in capvar("report", "--analyse", status=1).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not limit address space")
def test_two_runs_are_shown_apart_and_little_memory_costs_only_the_charts(example_graphs):
    runs = api.stats(example_graphs[:90]) + api.stats(example_graphs[90:])
    result = shell("ulimit -v 3000000; capvar report", runs)
    assert result.stdout.count("<h2>How long are the texts? (run ") == 2
    assert "no charts" in result.stderr and "It could not be drawn" in result.stdout
