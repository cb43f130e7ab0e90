"""A participant's way from a crowd platform, through a real nginx with HTTPS, and back."""

import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
from browsing import assert_accessible, chromium
from helpers import ROOT, free_port
from taking_part import JAPANESE, client_of, enrolled, served, with_photos

import capvar_cli

PID = "5f1c0ffee0ddba11ad0c1234"
PARAMETERS = f"PROLIFIC_PID={PID}&STUDY_ID=60d9aadeb86739de712faee0&SESSION_ID=0a1b2c3d4e5"
NGINX = """
daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi; access_log off;
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate site.crt; ssl_certificate_key site.key;
        {location} location / {{ return 404; }}
    }}
}}
"""


@contextmanager
def proxied(url, folder):
    """With the manual's own `location` block."""
    if not (program := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("nginx is not installed")
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=127.0.0.1".split()
    request += ["-keyout", "site.key", "-out", "site.crt"]
    subprocess.run(request, cwd=folder, check=True, capture_output=True)
    location = (ROOT / "docs/studies.md").read_text().split("```nginx\n")[1].split("```")[0]
    location, port = location.replace("http://127.0.0.1:8000/", url), free_port()
    (folder / "nginx.conf").write_text(NGINX.format(port=port, location=location))
    command = [program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
    with subprocess.Popen(command) as process:
        try:
            while not (folder / "nginx.pid").exists():  # written once it listens
                assert process.poll() is None, (folder / "error.log").read_text()
                time.sleep(0.05)
            yield f"https://127.0.0.1:{port}/studies/alt-text/"
        finally:
            process.kill()


@contextmanager
def platform():
    """Stands in for Prolific, and notes who comes back from where."""
    returns = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            returns.append((self.path, self.headers["Referer"]))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", returns
        server.shutdown()


def test_from_prolifics_link_through_a_proxy_to_its_return_address(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    study, completion = tmp_path / "study", "/submissions/complete?cc=C1AB2CD3"
    with platform() as (host, returns):
        options = {"lang": ["en,ja"], "trials": 2, "return_url": host + completion}
        list(capvar_cli.study("create", "captioning", with_photos(photos), out=study, **options))
        with served(study) as inner, proxied(inner, tmp_path) as url, chromium() as blank:
            page, requested = blank.context.browser.new_page(ignore_https_errors=True), []
            page.on("request", lambda request: requested.append(request.url))
            link = f"{url[:-1]}?{PARAMETERS}&lang=ja-JP"
            page.goto(link)
            assert page.get_attribute("html", "lang") == "ja"
            assert not page.query_selector("input[type=text]")
            page.get_by_role("checkbox").check()
            page.click("button")

            def send(text):
                page.fill("textarea", text)
                with page.expect_navigation():
                    page.click("button")

            send("A brown hen pecks at some grain beside a wooden fence.")
            assert "日本語" in page.inner_text("[role=alert]")
            page.fill("textarea", JAPANESE[:9])
            page.goto(link)
            assert page.input_value("textarea") == JAPANESE[:9]
            page.reload()
            assert page.input_value("textarea") == JAPANESE[:9]
            assert page.evaluate("document.images[0].naturalWidth") == 320
            assert page.evaluate("getComputedStyle(document.body).margin") == "0px"
            send(JAPANESE)
            assert page.input_value("textarea") == ""
            send(f"Coca-Colaの看板の下で、{JAPANESE}")
            page.goto(link)
            assert page.inner_text(".code") == "C1AB2CD3"
            (cookie,) = page.context.cookies()
            assert (cookie["path"], cookie["secure"]) == ("/studies/alt-text", True)

            assert page.goto(f"{url}run?token=mistyped").status == 404
            assert "open the link" in page.inner_text("p[lang=en]")
            assert "リンク" in page.inner_text("p[lang=ja]")
            assert_accessible(page)
            assert all(address.startswith(url[:-1]) for address in requested)
            page.goto(link)
            with page.expect_navigation():
                page.click("a")
            assert returns[0] == (completion, None)

            with client_of(url) as other:
                typed = other.post(url, data={"participant": PID, "lang": "en", "agree": "on"})
                for again in (typed, other.get(link)):
                    assert "完了しています" in again.text
                    assert "C1AB2CD3" not in again.text and "token" not in str(again.url)
                unfilled = other.get(
                    url, params={"PROLIFIC_PID": "{{%PROLIFIC_PID%}}", "lang": "EN"}
                )
                assert "Your participant id" in unfilled.text
    answers = list(capvar_cli.study("export", study))
    assert [(a["participant"], a["lang"], a["finished"]) for a in answers] == [
        (PID, "ja", True)
    ] * 2


def test_a_study_of_the_release_goes_on_and_every_refusal_is_a_page(tmp_path):
    study = shutil.copytree(ROOT / "tests/stored/e78f4ae/study", tmp_path / "study")
    (answer,) = capvar_cli.study("export", study)
    with served(study) as url, client_of(url) as client:
        assert "already finished" in enrolled(client, answer["participant"]).text
        run = enrolled(client, "new").url
        assert "in English" in client.post(run, data={"position": 0, "text": JAPANESE}).text
        for refused in [
            *map(client.get, ["run", "run/", "image?position=x", "nothing"]),
            client.put("run"),
            client.post("/", data={"lang": "?"}),
            client.post(run, data={"text": "y" * 70_000}),
        ]:
            assert httpx2.codes.is_client_error(refused.status_code)
            assert refused.text.startswith("<!doctype html>") and "Please" in refused.text
        done = client.post(
            run, data={"position": 0, "text": "A plain teal square fills all of this picture."}
        )
        assert "Your completion code" in done.text
        assert "Your completion code" in enrolled(client, "new").text
        client.cookies.clear()
        assert "Your completion code" not in enrolled(client, "new").text
        (stored, _) = capvar_cli.study("export", study, resume_codes=True)
        form = {"participant": answer["participant"], "code": stored["resume_code"]}
        assert "DONE" in client.post("resume", data=form).text
