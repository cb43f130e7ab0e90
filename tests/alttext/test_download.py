import io
import json
import re
import time
import unicodedata
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from threading import Thread
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from helpers import capvar, keyed
from PIL import Image
from server import Server

import capvar_cli
from capvar_cli import CapvarError, UsageError
from capvar_cli.alttext import download as fetching


def files(url, *names):
    return "".join(f'<img src="{url}/wiki/Special:FilePath/{quote(name)}">' for name in names)


@contextmanager
def serving(script):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers, time.monotonic()))
            status, headers, body = script(self.path, f"http://{self.headers['Host']}")
            self.send_response(status)
            for pair in headers.items():
                self.send_header(*pair)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    asked = []
    with Server(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def png():
    Image.new("RGB", (4, 4)).save(file := io.BytesIO(), "PNG")
    return 200, {}, file.getvalue()


def test_downloads_are_asked_for_bounded_safely_named_and_resumed(tmp_path):
    busy = [(429, {"Retry-After": "0"}, b"")]
    replies = {
        "/moved": (302, {"Location": "/hen.png"}, b""),
        "/local": (302, {"Location": "file:///hen.png"}, b""),
        "/huge": (200, {}, png()[2] + bytes(51 << 20)),
        "/page": (200, {}, b"<html>"),
        "/gone": (404, {}, b""),
    }

    def script(path, _):
        return busy.pop() if busy else replies.get(path) or png()

    with serving(script) as (url, asked):
        page = "".join(f'<img src="{url}{path}">' for path in ["/..%2f..%2fx.sh", *replies])
        assert len(capvar("extract", stdin=page).records) == 6 and not asked
        command = ["extract", "--download", tmp_path / "images", "--rate", 20]
        records = capvar(*command, stdin=page, status=3).records
        assert asked[-1][2] - asked[0][2] > 0.9 * (len(asked) - 1) / 20
        asked.clear()
        assert capvar(*command, stdin=page, status=3).records == records
    assert [path for path, *_ in asked] == ["/local", "/huge", "/page", "/gone"]
    assert {record["path"] for record in records[:2]} == set(map(str, tmp_path.rglob("*.png")))
    for record, cause in zip(records[2:], ["only http", "50 MB", "no image", "404"], strict=True):
        assert cause in record["error"] and "path" not in record


def test_commons_gives_licence_and_author_and_what_it_lacks_is_left_out(tmp_path):
    def script(path, url):
        if not path.startswith("/api.php"):
            return png()
        credits = {
            "Artist": {"value": "<a href=x>Some &amp; One</a>"},
            "LicenseShortName": {"value": "CC0"},
        }
        info = {"url": f"{url}/large.png", "thumburl": f"{url}/small.png", "extmetadata": credits}
        pages = [
            {"title": "File:New.png", "imageinfo": [info]},
            {"title": "File:Own.png", "missing": True},
        ]
        moves = [{"from": "File:Old one.png", "to": "File:New.png"}]
        return 200, {}, json.dumps({"query": {"redirects": moves, "pages": pages}}).encode()

    with serving(script) as (url, asked):
        page = files(url, "Old_one.png", "Own.png")
        options = ["--commons-api", f"{url}/api.php", "--contact", "me@example.org", "--rate", 99]
        for _ in range(2):
            result = capvar("extract", "--download", tmp_path, *options, stdin=page)
            (record,) = keyed(result.records, "image").values()
            assert (record["author"], record["license"]) == ("Some & One", "CC0")
    (question, agent, _), (download, _, _) = asked
    query = parse_qs(urlsplit(question).query)
    assert (query["titles"], query["maxlag"]) == (["File:Old one.png|File:Own.png"], ["5"])
    assert (
        download == "/small.png"
        and "(me@example.org)" in agent["User-Agent"]
        and "not on Commons" in result.stderr
    )


def test_addresses_are_judged_before_any_request():
    reaches = [
        fetching.reach_of(host) for host in ("127.0.0.1", "169.254.0.7", "::ffff:169.254.0.7")
    ]
    assert reaches == ["private", "link-local", "link-local"]
    assert fetching.WIKIMEDIA.fullmatch("de.wikipedia.org")
    assert not fetching.WIKIMEDIA.fullmatch("notwikipedia.org")


def commons(path, url):
    """Answers as MediaWiki's ApiPageSet does."""
    if not path.startswith("/api.php"):
        return png()
    titles = parse_qs(urlsplit(path).query)["titles"][0].split("|")
    if len(path) > 8000:
        return 414, {}, b""
    if "File:Odd.pdf" in titles:
        error = {"code": "urlparamnormal", "info": "Could not normalize image parameters."}
        return 200, {}, json.dumps({"error": error}).encode()
    answer = {"normalized": [], "redirects": [], "pages": []}
    for title in titles:
        composed = unicodedata.normalize("NFC", title)
        usual = "File:" + composed[5].upper() + composed[6:].partition("#")[0]
        if composed != title:
            answer["normalized"].append({"fromencoded": True, "from": quote(title), "to": composed})
        if usual != composed:
            answer["normalized"].append({"fromencoded": False, "from": composed, "to": usual})
        if usual == "File:Old.png":
            answer["redirects"] += [{"from": "File:Mid.png", "to": "File:New.png"}]
            answer["redirects"] += [{"from": usual, "to": "File:Mid.png"}]
            usual = "File:New.png"
        if "<" in usual:
            answer["pages"].append({"title": usual, "invalid": True, "invalidreason": "Bad: <."})
        elif usual != "File:Lost.png":
            info = {"url": f"{url}/{len(usual)}.png", "descriptionurl": usual}
            answer["pages"].append({"title": usual, "imageinfo": [info]})
    return 200, {}, json.dumps({"query": answer}).encode()


def downloaded(url, page, folder, **options):
    (file := folder / "page.html").write_text(page)
    options = {"commons_api": f"{url}/api.php", "contact": "me@example.org", **options}
    return capvar_cli.extract(file, download=folder / "images", rate=1000, quiet=True, **options)


def test_a_title_that_commons_changes_or_refuses_concerns_only_its_own_record(tmp_path):
    good = [
        "e\u0301te\u0301.png",
        "old.png",
        "A.png#x",
        *(f"{n}{'猫' * 80}.png" for n in range(12)),
    ]
    bad = {"A<b.png": "Bad: <", "Odd.pdf": "normalize", "Lost.png": "nothing", "a" * 300: "longer"}
    with serving(commons) as (url, asked):
        records = downloaded(url, files(url, *good, *bad), tmp_path)
    assert [r["commons_url"] for r in records[:3]] == ["File:Été.png", "File:New.png", "File:A.png"]
    assert all("path" in record for record in records[: len(good)])
    for record, cause in zip(records[len(good) :], bad.values(), strict=True):
        assert cause in record["error"]
    times = [when for path, _, when in asked if path.startswith("/api.php")]
    assert (len(times) - 1) / (times[-1] - times[0]) < 5


@pytest.fixture
def waits(monkeypatch):
    """What the fetcher would sleep, on a clock that only its sleep and the server move."""

    class Clock(list):
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.append(round(seconds, 2))
            self.now += seconds

    monkeypatch.setattr(fetching, "time", clock := Clock())
    return clock


def test_requests_to_a_wiki_keep_to_the_robot_policy_whatever_the_rate(waits, tmp_path):
    busy = [(429, {}, b"")]

    def script(path, url):
        if path.startswith("/api.php"):
            waits.now += 1.5
            return commons(path, url)
        return busy.pop() if busy else (200, {}, png()[2] + bytes(6_250_000))

    with serving(script) as (url, _):
        downloaded(url, files(url, "A.png", "Bb.png"), tmp_path)
    # After a slow answer, after a 429 that names no time, and after 50 megabits.
    assert waits == [0, 5, 5, 2]


def test_wikimedias_robots_txt_and_its_refusals_are_heeded(waits, tmp_path, monkeypatch):
    def script(path, _):
        rules = (200, {}, b"User-agent: *\nDisallow: /archive/")
        return rules if path == "/robots.txt" else (429, {}, b"") if "busy" in path else png()

    monkeypatch.setattr(fetching, "WIKIMEDIA", re.compile("127.0.0.1"))
    with serving(script) as (url, asked):
        page = f"<img src={url}/archive/a.png><img src={url}/b.png>"
        barred, allowed = downloaded(url, page, tmp_path)
        assert "robots.txt" in barred["error"] and "path" in allowed
        assert [path for path, *_ in asked] == ["/robots.txt", "/b.png"]
        with pytest.raises(CapvarError, match="429 to every request"):
            downloaded(url, "".join(f"<img src={url}/busy{n}>" for n in range(9)), tmp_path)
        assert "/busy3" not in [path for path, *_ in asked]


def test_a_login_and_the_contact_go_only_to_their_own_service(tmp_path, monkeypatch, capsys):
    (netrc := tmp_path / ".netrc").write_text("default login me password made-up-0003")
    monkeypatch.setenv("NETRC", str(netrc))
    monkeypatch.setenv("HOME", str(tmp_path))

    def wiki(path, url):
        moves = {"/near.png": "/b.png", "/far.png": f"{other}/c.png", "/old.png": other[5:] + "/d"}
        if path in moves:
            return 302, {"Location": moves[path], "Set-Cookie": "id=made-up-0004"}, b""
        return (404, {}, b"") if path == "/gone.png" else commons(path, url)

    with serving(lambda *_: png()) as (other, elsewhere), serving(wiki) as (url, asked):
        private = url.replace("//", "//me:made-up-0001@")
        page = "".join(f"<img src={name}.png>" for name in ("near", "far", "old", "gone"))
        page += f"<img src={private}/a.png><img src={other}/e.png><img src={url}/public.png>"
        records = downloaded(url, page, tmp_path, base_url=private)
    assert ["path" in record for record in records] == [True] * 3 + [False] + [True] * 3
    logins = {path: headers["Authorization"] for path, headers, _ in asked}
    assert logins.pop("/public.png") is None and len(logins) == 6
    assert set(logins.values()) == {"Basic bWU6bWFkZS11cC0wMDAx"}
    assert all("me@example.org" in headers["User-Agent"] for _, headers, _ in asked)
    assert [path for path, *_ in elsewhere] == ["/c.png", "/d", "/e.png"]
    assert not re.search("Authorization|Cookie|example", "".join(str(h) for _, h, _ in elsewhere))
    notes = [f"{file} {file.read_text()}" for file in tmp_path.rglob("*.json")]
    assert "made-up" not in f"{records} {notes} {capsys.readouterr()}" and len(notes) == 6


def test_a_busy_server_is_asked_again_when_it_says(waits, tmp_path):
    lag = (200, {"Retry-After": "7", "X-Database-Lag": "9"}, b"{}")
    busy = [lag, None, (503, {}, b""), (429, {"Retry-After": "20"}, b""), None]
    busy += [(500, {"Retry-After": "soon"}, b"")] * 4 + [(429, {"Retry-After": "999"}, b"")]
    with serving(lambda *asked: busy.pop(0) or commons(*asked)) as (url, _):
        page = files(url, "A.png") + f"<img src={url}/b.png>"
        first, second = downloaded(url, page, tmp_path)
        assert "path" in first and "answers 500" in second["error"]
        assert waits == [0, 7, 0.31, 5, 20, 0.06, 1, 2, 4]
        with pytest.raises(CapvarError, match="asks to wait 999 s"):
            downloaded(url, page, tmp_path)
    with pytest.raises(UsageError, match="is also the input"):
        downloaded(url, page, tmp_path, output=next(tmp_path.rglob("*.json")))


def test_a_wikis_own_file_is_not_taken_for_its_namesake_on_commons(waits, tmp_path, monkeypatch):
    def wiki(path, url):
        pages = [
            {"title": f"File:{n}.png", "imagerepository": at, "imageinfo": [{"url": f"{url}/{n}"}]}
            for n, at in enumerate(["local", "shared"])
        ]
        answer = 200, {}, json.dumps({"query": {"pages": pages}}).encode()
        return answer if path.startswith("/w/api.php?") else png()

    monkeypatch.setattr(fetching, "WIKIMEDIA", re.compile("127.0.0.1"))
    with serving(wiki) as (url, asked):
        page = files(url, "0.png", "1.png") + f"<img src={url}/wikipedia/en/a/ab/2.png>"
        (shared,) = downloaded(url, page, tmp_path, commons_api=None)
    assert shared["download_url"] == f"{url}/1" and len(asked) == 3
