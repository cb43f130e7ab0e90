"""Whose run a browser may open, and what happens when something goes wrong. All are simulated."""

import re
import shutil

import pytest
from browsing import NARROW, WIDE, assert_accessible, chromium
from helpers import capvar
from taking_part import JAPANESE, client_of, created, enrolled, pairs, served, with_photos

import capvar_cli as api

ENGLISH = "A plain teal square fills all of this picture."


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return with_photos(tmp_path_factory.mktemp("photos"))


def write(client, page, text=ENGLISH):
    position = re.search(r'name="position" value="(\d+)"', page.text)[1]
    return client.post(page.url, data={"position": position, "text": text})


def test_an_id_alone_opens_no_run_and_its_resume_code_does(photos, tmp_path):
    plan = created("captioning", photos, folder := tmp_path / "study", trials=2)
    with served(folder) as url, client_of(url) as owner, client_of(url) as other:
        page = enrolled(owner, "Ada7")
        token, code = page.url.params["token"], re.search(r'"ltr">(\w+)</strong>', page.text)[1]
        enrolled(other, "Bob")
        codes = api.study("export", folder, resume_codes=True)
        assert codes[0] == {"participant": "Ada7", "resume_code": code}
        for name in ("Ada7", "ADA7", "\uff21\uff44\uff41\uff17", " ada7 "):
            for tried in [
                other.get("/", params={"PROLIFIC_PID": name}),
                enrolled(other, name),
                other.post("/resume", data={"participant": name, "code": ""}),
                other.post("/resume", data={"participant": name, "code": codes[1]["resume_code"]}),
            ]:
                seen = f"{tried.text} {tried.url} {tried.headers} {other.cookies}"
                assert "already begun" in seen and token not in seen and code not in seen
            assert enrolled(owner, name).url == page.url
        write(owner, page)
        with chromium() as device:
            device.goto(f"{url}?participant=ada7")
            assert_accessible(device)
            for typed in ("mistyped", f" {code.lower()} "):
                device.get_by_label("Your resume code").fill(typed)
                with device.expect_navigation():
                    device.click("button")
                assert device.locator("[role=alert]").count() == (typed == "mistyped")
            assert device.inner_text("h1") == "2 of 2"
            device.fill("textarea", ENGLISH)
            device.click("button")
            assert device.inner_text(".code") == plan["completion_code"]
    assert [answer["participant"] for answer in api.study("export", folder)] == ["Ada7"] * 2
    assert len(api.study("export", folder, resume_codes=True)) == 2


def test_a_double_click_on_start_locks_nobody_out(photos, tmp_path):
    created("captioning", pairs(1), tmp_path / "study", images=photos, trials=1)
    with served(tmp_path / "study") as url, client_of(url) as client:
        key = re.search('name="key" value="(.*)"', client.get("/").text)[1]
        assert key not in client.get("/").text
        for _ in range(2):
            client.cookies.clear()
            form = {"participant": "p", "lang": "en", "agree": "on", "key": key}
            assert "1 of 1" in client.post("/", data=form).text


def test_two_studies_keep_their_cookies_and_their_figures_apart(tmp_path):
    """They are made alike, and their raters agree within each and not between them."""
    records = [{"lang": "de", "text": f"Huhn {n}", "text_en": f"Hen {n}"} for n in range(4)]
    folders = [tmp_path / name / "study" for name in "ab"]
    for folder in folders:
        created("translation", records, folder, trials=4, completion_code="DONE")
    with served(folders[0]) as first, served(folders[1]) as second, client_of(first) as client:
        for name in "pq":
            for url, ratings in ((first, "1245"), (second, "5421")):
                page = client.post(url, data={"participant": name, "lang": "de", "agree": "on"})
                for position in range(4):
                    form = dict.fromkeys(re.findall(r'name="(\w+)" value="na"', page.text), "na")
                    rating = ratings[int(re.search(r"Huhn (\d)", page.text)[1])]
                    page = client.post(
                        page.url, data=form | {"position": position, "rating": rating}
                    )
        assert len(set(client.cookies)) == 2
        for url in (first, second):  # with the id typed again
            assert (
                "DONE"
                in client.post(url, data={"participant": "q", "lang": "de", "agree": "on"}).text
            )
    answers = [answer for folder in folders for answer in api.study("export", folder)]
    for given, options in ((folders, {}), (answers, {}), (answers, {"rating": "rating"})):
        rows = api.study("analyze", given, **options)
        assert [row["alpha"] for row in rows] == [1, 1] and rows[0]["study"] != rows[1]["study"]
    table = capvar("study", "analyze", *folders, "--format", "table")
    assert all(f"{row['study']}: Rating" in table.stdout for row in rows)
    assert table.stderr.endswith("analyze: 16 responses\n")

    unnamed = [{name: a[name] for name in a if name != "study"} for a in answers[:8]]
    others = [{**answer, "text": "Kuh", "text_en": "A cow"} for answer in unnamed]
    assert api.study("analyze", unnamed)[0]["alpha"] == 1
    with pytest.raises(api.CapvarError, match="another study"):
        api.study("analyze", unnamed + others)


def test_the_languages_of_a_study_share_their_images(photos, tmp_path):
    created("captioning", photos, tmp_path / "study", lang="en,ja", trials=3)
    with served(tmp_path / "study") as url, client_of(url) as client:
        for name, language in enumerate(["en", "en", "en", "ja", "ja"]):
            page = enrolled(client, name, language)
            for _ in range(3):
                page = write(client, page, ENGLISH if language == "en" else JAPANESE)
    answers = api.study("export", tmp_path / "study")
    english, japanese = ({a["image"] for a in answers if a["lang"] == tag} for tag in ("en", "ja"))
    assert (len(english), len(japanese)) == (9, 6) and japanese < english


def test_a_missing_image_is_skipped_and_an_old_tab_is_told(photos, tmp_path, capsys):
    folder = tmp_path / "study"
    created("captioning", pairs(4), folder, images=photos, trials=4)
    with served(folder, says="its trials are skipped") as url, client_of(url) as client:
        first = enrolled(client, "p")
        second = write(client, first)
        old = write(client, first, f"Later: {ENGLISH}")
        assert "answered already" in old.text and "2 of 4" in old.text
        assert "answered already" not in second.text
        shown = client.get("image", params={**second.url.params, "position": 1}).content
        next(file for file in folder.glob("images/*") if file.read_bytes() == shown).unlink()
        third = write(client, second, f"Blind: {ENGLISH}")
        assert "was skipped" in third.text and "3 of 4" in third.text
        for file in folder.glob("images/*"):
            file.write_bytes(b"")
        last = client.get(third.url)
        assert "was skipped" in last.text and "Your completion code" in last.text
    assert [answer["text"] for answer in api.study("export", folder)] == [ENGLISH]
    assert "3 skipped for a missing image" in capsys.readouterr().err
    shutil.rmtree(folder / "images")
    with pytest.raises(api.CapvarError, match="has no images"):
        api.study("serve", folder, port=0)


def test_no_text_covers_the_questions_of_a_translation(tmp_path):
    records = [
        {"lang": "de", "text": "Ein Huhn läuft. " * 90, "text_en": "A hen is running. " * 90},
        {"lang": "ja", "text": JAPANESE * 9, "text_en": "A hen is running. " * 5},
    ]
    created("translation", records, tmp_path / "study", trials=1)
    is_reachable = """field => {
        field.scrollIntoView({block: "center"});
        const {x, y, width, height} = field.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2) === field;
    }"""
    with served(tmp_path / "study") as url, chromium() as page:
        for language in ("de", "ja"):
            page.goto(f"{url}?participant={language}&lang={language}")
            page.get_by_role("checkbox").check()
            with page.expect_navigation():
                page.click("button")
            for size in (
                WIDE,
                NARROW,
                {"width": 700, "height": 400},
                {"width": 740, "height": 710},
            ):
                page.set_viewport_size(size)
                fields = "input[type=radio], textarea, button"
                assert (
                    page.eval_on_selector_all(fields, f"all => all.map({is_reachable})")
                    == [True] * 40
                )
