"""A real Chromium, and axe-core's verdict on what it shows."""

import shutil
import subprocess
import tarfile
from contextlib import contextmanager

import platformdirs
import pytest
from playwright.sync_api import expect, sync_playwright

AXE_VERSION = "4.11.0"
PATIENCE = 90_000  # milliseconds, which a busy machine can need
WIDE, NARROW = {"width": 1280, "height": 900}, {"width": 360, "height": 740}


def axe_source():
    folder = platformdirs.user_cache_path("capvar-tests", ensure_exists=True)
    archive = folder / f"axe-core-{AXE_VERSION}.tgz"
    if not archive.exists():
        if not shutil.which("npm"):
            pytest.skip("npm is needed to fetch axe-core")
        command = ["npm", "pack", "--silent", f"axe-core@{AXE_VERSION}"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    with tarfile.open(archive) as package:
        return package.extractfile("package/axe.min.js").read().decode()


@contextmanager
def chromium():
    """A page whose `requested` lists every address that it asked for."""
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(viewport=WIDE)
        page.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        yield page
        browser.close()


def assert_accessible(page):
    """At both widths: no serious violation, and no scrolling sideways."""
    page.evaluate(axe_source())
    for size in (NARROW, WIDE):
        page.set_viewport_size(size)
        found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        serious = [
            violation for violation in found if violation["impact"] in ("serious", "critical")
        ]
        assert not [(violation["id"], violation["nodes"][0]["html"][:200]) for violation in serious]
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
