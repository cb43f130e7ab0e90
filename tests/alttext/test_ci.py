"""What lets a team leave the audit on: settings, comments, a baseline, the hook and SARIF."""

import json
import os
from pathlib import Path

import pytest
from helpers import CAPVAR, capvar, jsonl, shell

import capvar_cli
from capvar_cli import CapvarError, UsageError

ENDINGS = """html htm xhtml njk liquid jinja jinja2 j2 hbs mustache ejs erb twig gohtml php webc vue
    svelte astro md markdown mdown mkd myst rmd mdx qmd rst rest ipynb jsx tsx js""".split()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Writes pages into a repository, which is the working folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".git").mkdir()

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return write


def audit(path=".", **options):
    return capvar_cli.audit(path, pages=True, quiet=True, **options)


def found(path=".", **options):
    return [
        (Path(image["image"]).stem, finding["rule"])
        for image in audit(path, **options)
        for finding in image["findings"]
        if finding.get("new", True)
    ]


def test_rules_and_paths_are_turned_off_by_flag_and_in_pyproject(site, monkeypatch):
    site("docs/a.md", "![](a.png) ![Logo](b.png) ![IMG_1234](c.png)")
    site("docs/drafts/b.md", "![](d.png)")
    site("docs/old/c.md", "![](e.png)")
    assert len(found()) == 5
    assert found(disable="missing,file-name") == [("b", "placeholder")]
    records = capvar_cli.extract("docs", quiet=True)
    assert len(capvar_cli.audit(records, ignore=["drafts/*", "/old", "a.md"], quiet=True)) == 1
    site("pyproject.toml", '[tool.capvar.audit]\ndisable = ["placeholder"]\nignore = ["/docs/old"]')
    monkeypatch.chdir("docs")
    assert found(ignore="drafts") == [("a", "missing"), ("c", "file-name")]


def test_a_pattern_is_the_working_folders_path_only_up_to_a_slash(site):
    site("docs/a.md", "![](a.png)")
    site("docs/b.md", "![](b.png)")
    here = Path.cwd().as_posix()
    assert len(found(ignore=f"{here}docs")) == 2  # as `/sitemap` within /site
    assert found(ignore=[f"{here}/docs/*", f"!{here}/docs/b.md"]) == [("b", "missing")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('[tool.capvar.audit]\ndisable = ["mising"]', "mising is unknown"),
        ('[tool.capvar.audit]\nignore = "old"', "a list of strings"),
        ("[tool.capvar.audit]\nexclude = []", "`exclude` is unknown"),
        ("[tool.capvar]\nignore = []", "under .tool.capvar.audit"),
        ("[tool.capvar", "cannot be read"),
    ],
)
def test_a_slip_in_the_settings_is_named(table, message, site):
    site("pyproject.toml", table)
    with pytest.raises(UsageError, match=f"pyproject.toml.*{message}"):
        audit()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.html", "<!-- capvar-ignore --><img src=a><img src=b>"),
        ("a.html", "<!-- capvar-ignore missing -- a spacer -->\n<img src=a>\n<img src=b>"),
        ("a.html", "<img src=a> <!-- capvar-ignore -->\n<img src=b>"),
        (
            "a.html",
            "{# capvar-ignore #}\n<p>\n<img src=a>\n<!-- capvar-ignore vague --><img src=b>",
        ),
        (
            "a.md",
            "<!-- capvar-ignore: vague, missing -->\n![](a)\n\n`<!-- capvar-ignore -->`\n![](b)",
        ),
        ("a.mdx", "{/* capvar-ignore */}\n<Image src='a' />\n\n![](b)"),
        (
            "a.ipynb",
            '{"cells": [{"cell_type": "code", "source": "# capvar-ignore\\nplot()", "outputs": '
            '[{"data": {"image/png": ""}}]}, {"cell_type": "markdown", "source": "![](b)"}]}',
        ),
        ("a.rst", ".. capvar-ignore\n\n.. image:: a\n.. image:: b"),
    ],
)
def test_a_comment_lets_one_image_off(name, text, site):
    site(name, text)
    assert found() == [("b", "missing")]


def test_a_baseline_fails_only_on_new_findings_wherever_the_old_ones_move(site):
    old = "![](a.png)\n\n![Logo](b.png)\n\n<svg role=img><g/></svg>\n"
    site("docs/a.md", old)
    audit("docs", output="known.jsonl")
    site("docs/a.md", f"# A title\n\n![A red hen](new.png)\n\n{old}")
    for path in ("docs", "docs/a.md", Path("docs").absolute()):
        audit(path, baseline="known.jsonl", fail_on="note")
    Path("docs/a.md").rename("docs/b.md")
    assert found("docs", baseline="known.jsonl") == []
    Path("docs/b.md").rename("docs/a.md")
    site("docs/copy.md", "![](a.png)")
    assert found("docs/copy.md", baseline="known.jsonl") == [("a", "missing")]
    site("docs/a.md", old.replace("Logo", "Photo") + "\n![](a.png)")
    assert found("docs/a.md", baseline="known.jsonl") == [("b", "placeholder"), ("a", "missing")]
    with pytest.raises(CapvarError, match="3 new findings"):
        audit("docs", baseline="known.jsonl", fail_on="error")
    with pytest.raises(CapvarError, match="no record of an audit"):
        audit("docs", baseline=audit("docs", summary=True))


def test_sarif_has_help_and_fingerprints_that_outlast_moves(site):
    def run(path):
        return json.loads(audit(path, format="sarif"))["runs"][0]

    def marks(path):
        return [r["partialFingerprints"]["primaryLocationLineHash"] for r in run(path)["results"]]

    site("docs/a.md", page := "![](a.png) ![](a.png) ![Logo](a.png)")
    before = marks("docs")
    site("docs/a.md", f"![](new.png)\n\n{page}\n\nMore")
    assert marks(Path("docs/a.md").absolute())[1:] == before and len(set(before)) == 3
    log = run(Path.cwd())
    assert log["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"] == {
        "uri": "docs/a.md"
    }
    for rule in log["tool"]["driver"]["rules"]:
        assert rule["help"]["text"] and rule["helpUri"] in rule["help"]["markdown"]
        assert 0 < len(rule["fullDescription"]["text"]) <= 1024


def test_fail_on_does_not_pass_what_it_has_not_seen(site):
    site("a.md", "No image.")
    assert "no image was read" in capvar("audit", "--fail-on", "error", status=1).stderr
    audit(fail_on="error", allow_empty=True)
    site("a.md", "![A red hen](a.png)")
    site("b.ipynb", "{")
    with pytest.raises(CapvarError, match="1 pages or records could not be checked"):
        audit(fail_on="error")
    with pytest.raises(CapvarError, match="could not be checked"):
        audit(fail_on="error", on_error="skip")
    audit(fail_on="error", ignore="*.ipynb")
    Path("c.md").symlink_to("gone.md")
    with pytest.raises(CapvarError, match="1 pages or records could not be checked"):
        audit(fail_on="error", ignore="*.ipynb")


def test_fail_on_does_not_pass_a_folder_that_cannot_be_opened(site, monkeypatch):
    def scandir(path, real=os.scandir):  # permissions do not bind the superuser
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    site("a.md", "![A red hen](a.png)")
    site("locked/b.md", "![](b.png)")
    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(CapvarError, match="could not be checked"):
        audit(fail_on="error")
    audit(fail_on="error", ignore="locked/")


@pytest.mark.parametrize("form", ["jsonl", "table", "csv", "markdown", "latex", "sarif", "summary"])
def test_a_closed_pipe_does_not_hide_a_failed_gate(form, site):
    site("big/a.html", "".join(f"<img src={n}.png>\n" for n in range(900)))
    option = "--summary" if form == "summary" else f"--format {form}"
    result = shell(f"{CAPVAR} audit --pages big --fail-on error {option} | head -c1", status=1)
    assert "--fail-on error: 900 findings" in result.stderr


@pytest.mark.parametrize(
    "name", ["web/a.html", "web/old.html", "web/a.svg", "_includes/pic.html", "pyproject.toml"]
)
@pytest.mark.parametrize("command", [audit, capvar_cli.extract])
def test_the_output_never_replaces_what_the_run_reads(name, command, site):
    site("web/a.html", '{% include pic.html at="a.svg" %}')
    site(name, text := Path(name).read_text() if Path(name).exists() else "# Kept")
    with pytest.raises(UsageError, match="is also the input"):
        command("web", output=name, ignore="old.html")
    assert Path(name).read_text() == text
    for _ in range(2):
        assert command("web", output="web/new.jsonl").read_text()


@pytest.mark.parametrize(
    ("old", "page", "new", "is_known"),
    [
        ("2023/cover.png", "blog/news", "2024/cover.png", False),
        ("2023/cover.png", "blog/shop", "shop/cover.png", False),
        ("cover.png", "blog/news", "2024/cover.png", False),
        ("../cover.png", "blog/news", "cover.png", False),
        ("cover.png", "shop/news", "cover.png", False),
        ("//a.invalid/cover.png", "blog/news", "//b.invalid/cover.png", False),
        ("show.php?id=1", "blog/news", "show.php?id=2", False),
        ("/_next/image?url=a.png", "blog/news", "/_next/image?url=b.png", False),
        ("cover.png?v=1", "blog/news", "cover.png?v=2", True),
        ("2023/cover.png", "blog/renamed", "2023/cover.png", True),
        ("2023/cover.png", "blog/old/news", "../2023/cover.png", True),
        ("/cover.png", "news", "/cover.png", True),
    ],
)
def test_a_baseline_excuses_only_its_own_images(old, page, new, is_known, site):
    site("web/blog/news.html", f'<img src="{old}">')
    known = audit("web")
    Path("web/blog/news.html").unlink()
    site(f"web/{page}.html", f'\n<img src="{new}">')
    for path in ("web", f"web/{page}.html", Path.cwd()):
        assert (found(path, baseline=known) == []) == is_known


def test_a_baseline_without_src_as_0_1_wrote_it(site):
    finding = {"rule": "missing", "severity": "error", "reason": "", "wcag": "1.1.1"}
    image = {"image": "2023/cover.png", "article": "web/a.html", "file": "web/a.html"}
    Path("known.jsonl").write_bytes(
        jsonl([{**image, "description": None, "findings": [finding], "made_by": {"audit": ""}}])
    )
    site("web/a.html", "<img src=2024/cover.png>\n<img src=2023/cover.png>")
    for path in ("web", "web/a.html", Path("web/a.html").absolute()):
        assert [i["findings"][0]["new"] for i in audit(path, baseline="known.jsonl")] == [
            True,
            False,
        ]


def test_sarif_keeps_to_githubs_limit_with_the_new_and_the_worst_findings(monkeypatch, capsys):
    monkeypatch.setattr("capvar_cli.alttext.ci.SARIF_RESULTS", 2)
    records = [{"image": n, "alt": alt} for n, alt in enumerate([None, "A hen", "A fox", None])]
    known = capvar_cli.audit(records[:1])
    text = capvar_cli.audit(records, baseline=known, max_length=3, format="sarif")
    (run,) = json.loads(text)["runs"]
    assert [result["message"]["text"][0] for result in run["results"]] == ["3", "1"]
    assert "of the 4 findings" in capsys.readouterr().err
