import csv
import io
import re
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from browsing import assert_accessible, chromium
from helpers import capvar, keyed
from PIL import Image
from taking_part import (
    CHECK,
    CONDITIONS,
    JAPANESE,
    SHIPPED_TEXTS,
    SLIDERS,
    client_of,
    created,
    enrolled,
    pairs,
    served,
    with_photos,
)

import capvar_cli as api

HEBREW = "תרנגולת <b>חומה</b> בחצר"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return with_photos(tmp_path_factory.mktemp("photos"))


def test_captioning_in_japanese_by_keyboard_alone(photos, tmp_path):
    options = ["--lang", "en,ja", "--out", tmp_path / "study", "--trials", 3]
    (about,) = capvar("study", "create", "captioning", photos, *options).records
    with served(tmp_path / "study") as url, chromium() as page:

        def press(*keys):
            with page.expect_navigation():
                for key in keys:
                    page.keyboard.press(key)

        page.goto(f"{url}?PROLIFIC_PID=007")
        press("Tab", "Tab", "Enter")
        assert page.get_attribute("html", "lang") == "ja"
        assert_accessible(page)
        press("Tab", "Space", "Tab", "Enter")
        for text in ["短い", JAPANESE, JAPANESE, f"={JAPANESE}</textarea>"]:
            page.wait_for_selector("textarea:focus")
            page.keyboard.press("ControlOrMeta+a")
            page.keyboard.insert_text(text)
            press("Tab", "Enter")
            if text == "短い":
                assert "15文字以上" in page.inner_text("[role=alert]")
                assert page.input_value("textarea") == text
                assert_accessible(page)
        page.goto(f"{url}?PROLIFIC_PID=007")
        assert page.inner_text(".code") == about["completion_code"]
        assert all(address.startswith(url) for address in page.requested)
    records = capvar("study", "export", tmp_path / "study").records
    assert {(r["participant"], r["lang"], r["finished"]) for r in records} == {("007", "ja", True)}
    assert len({r["image"] for r in records}) == 3 and Image.open(records[0]["path"]).width == 320
    table = capvar("study", "export", tmp_path / "study", "--format", "csv").stdout
    assert [row["text"] for row in csv.DictReader(io.StringIO(table))][1:] == [
        JAPANESE,
        f"'={JAPANESE}</textarea>",
    ]


def test_translation_shows_right_to_left_text_and_balances_sources(tmp_path):
    records = [
        {"lang": "he", "text": f"{HEBREW} {n}", "text_en": "A hen", "source": "ab"[n < 2]}
        for n in range(20)
    ]
    created("translation", records, tmp_path / "study", trials=4)
    with served(tmp_path / "study") as url, chromium() as page:
        page.goto(url)
        page.get_by_label("Your participant id").fill("<i>me</i>")
        page.get_by_role("checkbox").check()
        page.click("button")
        for number in range(1, 5):
            page.get_by_role("heading", name=f"{number} of 4").wait_for()
            assert page.inner_text("[lang=he][dir=rtl]").startswith(HEBREW)
            if number == 2:
                page.reload()
                assert_accessible(page)
            page.check(f"[name=rating][value='{number}']")
            page.eval_on_selector_all("[value=good]", "all => all.forEach(own => own.click())")
            page.check(f"[name=food][value={'na' if number < 3 else 'missed'}]")
            page.fill("textarea", HEBREW)
            if number == 3:  # the draft is what gets sent
                page.reload()
            page.click("button")
        page.wait_for_selector(".code")
    answers = api.study("export", tmp_path / "study")
    assert Counter((r["source"], r["comment"]) for r in answers) == {
        ("a", HEBREW): 2,
        ("b", HEBREW): 2,
    }
    rows = keyed(capvar("study", "analyze", tmp_path / "study").records, "measure")
    assert [rows["rating"][name] for name in ("group", "mean", "median", "p25")] == [
        "he",
        2.5,
        2.5,
        1.75,
    ]
    assert (rows["food"]["share"], rows["food"]["ratings"], rows["shapes"]["share"]) == (0, 2, 1)
    assert len(rows) == 12


def test_purpose_takes_only_sliders_that_were_moved(photos, tmp_path):
    created("purpose", pairs(6), tmp_path / "study", images=photos, trials=4)
    with served(tmp_path / "study") as url, chromium() as page:
        page.goto(f"{url}?workerId=W1")
        page.get_by_role("checkbox").check()
        page.click("button")
        page.wait_for_function("() => document.querySelector('input[type=range]:invalid')")
        assert_accessible(page)
        for number in range(1, 7):
            page.get_by_role("heading", name=f"{number} of 6").wait_for()
            page.wait_for_load_state()
            assert page.evaluate("document.images[0].naturalWidth") == 320
            assert not page.evaluate("document.forms[0].checkValidity()")
            if number == 6:
                page.get_by_role("checkbox").check()
            else:
                page.press("#imagine", "End")
                page.press("#learn", "ArrowLeft")
            if number in (2, 6):
                page.reload()
            page.click("button")
        page.check("[name=native_speaker][value=yes]")
        page.check("[name=did_correctly][value=no]")
        assert_accessible(page)
        page.click("button")
        page.wait_for_selector(".code")
    answers = api.study("export", tmp_path / "study")
    assert [(r["imagine"], r["learn"], r["unrelated"]) for r in answers] == [
        (1, 0.49, False)
    ] * 5 + [(None, None, True)]
    assert (answers[0]["native_speaker"], answers[0]["did_correctly"]) == (True, False)


@pytest.mark.slow
def test_fifty_simulated_participants_at_once_all_finish_with_even_items(photos, tmp_path):
    about = created("purpose", pairs(), tmp_path / "study", images=photos)

    def take_part(name):
        with client_of(url) as client:
            page = enrolled(client, name)
            for position in range(33):
                assert not re.search("secret|original|generated|a-model|attention", page.text)
                page = client.post(page.url, data={"position": position, **SLIDERS})
            return about["completion_code"] in page.text

    with served(tmp_path / "study") as url, ThreadPoolExecutor(50) as pool:
        assert all(pool.map(take_part, map(str, range(50))))
    answers = api.study("export", tmp_path / "study")
    for name in map(str, range(50)):
        given = [answer for answer in answers if answer["participant"] == name]
        conditions = Counter(answer["condition"] for answer in given)
        assert [conditions[CHECK], *sorted(map(conditions.get, CONDITIONS))] == [2, 7, 7, 8, 8]
        assert len({answer["image"] for answer in given}) == 32
    viewings = Counter(answer["item"] for answer in answers if answer["condition"] != CHECK)
    assert len(viewings) == 160 and set(viewings.values()) <= {9, 10}
    assert set(Counter(answer["first_question"] for answer in answers).values()) == {25 * 32}
    assert all(
        a["image"][6:] != a["text"].split()[1][:-1] for a in answers if a["condition"] == CHECK
    )


def test_answers_outlive_a_kill_count_once_and_stay_private(photos, tmp_path):
    folder = tmp_path / "study"
    created("purpose", pairs(6), folder, images=photos, trials=4)
    with served(folder) as url, client_of(url) as client:
        run = enrolled(client, "p").url
        for bad in ("1.01", "-1", "nan", "x", ""):
            assert (
                client.post(run, data={"position": 0, **SLIDERS, "learn": bad}).status_code == 422
            )
        assert (
            client.post(run, data={"position": 0, **SLIDERS, "x": "y" * 70_000}).status_code == 413
        )
        assert enrolled(client, "{{%PROLIFIC_PID%}}").status_code == 422
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: client.post(run, data={"position": 0, **SLIDERS}), range(4)))
        client.post(run, data={"position": 0, **SLIDERS, "learn": "0"})
        client.post(run, data={"position": 3, **SLIDERS})
        private = ["study.json", "responses.sqlite", "images/0.jpg", "%2e%2e/study.json", "docs"]
        private += ["openapi.json", "run?token=p", f"image?{run.query.decode()}&position=2"]
        assert {client.get(path).status_code for path in private} == {404}
        cookies = client.cookies
    with served(folder) as url, client_of(url) as client:
        client.cookies = cookies
        assert (
            "2 of 6" in client.get("/?participant=p").text
            and "2 of 6" in enrolled(client, "p").text
        )
    assert [(answer["learn"], answer["finished"]) for answer in api.study("export", folder)] == [
        (1, False)
    ]
    assert "127.0.0.1" not in "".join(sqlite3.connect(folder / "responses.sqlite").iterdump())
    assert (
        "may hold answers"
        in capvar("study", "create", "captioning", photos, "--out", folder, status=2).stderr
    )


def test_what_cannot_make_a_study_is_refused_and_leaves_nothing(photos, tmp_path):
    for design, records, options, message in [
        ("purpose", pairs(31), {"images": photos}, "lower --trials"),
        ("purpose", pairs()[::2], {"images": photos}, "generated-caption: 0"),
        ("captioning", photos, {"lang": "de"}, "--texts"),
        ("captioning", pairs(), {}, "--images"),
        ("captioning", photos, {"return_url": "https://a.test/?cc=A", "completion_code": "B"}, "A"),
        ("translation", [{"lang": "de", "text": "Huhn"}], {}, "capvar translate"),
    ]:
        with pytest.raises(api.CapvarError, match=message):
            created(design, records, tmp_path / "study", **options)
    assert not list(tmp_path.iterdir())


def test_another_language_is_a_file(photos, tmp_path):
    (tmp_path / "ar.json").write_text(
        SHIPPED_TEXTS.read_text().replace('"ja"', '"Arabic"'), "utf-8-sig"
    )
    created("captioning", photos, tmp_path / "study", lang="ar", texts=tmp_path / "ar.json")
    with served(tmp_path / "study") as url, client_of(url) as client:
        page = enrolled(client, "p", "ar").text
    assert '<html lang="ar" dir="rtl">' in page and "1\uff0f30" in page


@pytest.mark.parametrize("name", ["responses.sqlite", "study.json", "images/0.jpg"])
def test_the_output_never_replaces_a_file_of_the_study(photos, tmp_path, name):
    folder = tmp_path / "study"
    created("captioning", pairs(1), folder, images=photos, trials=1)
    (tmp_path / "link").symlink_to(folder)
    before = (folder / name).read_bytes()
    for command in ("export", "analyze", "serve"):
        with pytest.raises(api.UsageError, match="is also the input"):
            api.study(command, folder, output=tmp_path / "link" / name)
    assert (folder / name).read_bytes() == before
    for _ in range(2):
        assert api.study("export", folder, output=folder / "answers.jsonl").is_file()


def test_the_output_of_create_replaces_neither_a_photo_nor_the_new_study(photos, tmp_path):
    (folder := tmp_path / "study").mkdir()
    before = (photos / "secret0.png").read_bytes()
    for output in (photos / "secret0.png", folder / "study.json"):
        with pytest.raises(api.UsageError, match="is also the input"):
            api.study("create", "captioning", photos, out=folder, trials=1, output=output)
    assert (photos / "secret0.png").read_bytes() == before and api.study("export", folder) == []
