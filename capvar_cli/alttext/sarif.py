"""Findings as SARIF 2.1.0, which code hosts show beside the lines."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import orjson

from capvar_cli import __version__
from capvar_cli.alttext.baseline import Fingerprints
from capvar_cli.alttext.config import relative_to
from capvar_cli.alttext.rules import RULES, Rule
from capvar_cli.records.inclusion import has_error
from capvar_cli.records.record import Record

_UNDERSTANDING = "https://www.w3.org/WAI/WCAG22/Understanding/{}.html"
_CRITERIA = {"1.1.1": "non-text-content", "3.1.2": "language-of-parts"}
_TUTORIAL = "https://www.w3.org/WAI/tutorials/images/"


def _place(location: str) -> Record:
    """From the working folder, since a code host knows the files of its repository by that."""
    file, _, line = location.rpartition(":")
    path = Path(relative_to(file or location, Path.cwd()))
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix())
    region = {"region": {"startLine": max(1, int(line))}} if line.isdecimal() else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}


def _plain(text: str) -> str:
    """Square brackets would make a link."""
    return text.translate({ord(sign): f"\\{sign}" for sign in "\\[]"})


def _described(name: str, rule: Rule) -> Record:
    link = _UNDERSTANDING.format(_CRITERIA[rule.wcag]) if rule.wcag else _TUTORIAL
    title = f"WCAG {rule.wcag}" if rule.wcag else "The W3C's tutorial on images"
    way_out = f"To let one image off, put a comment with `capvar-ignore {name}` before it."
    return {
        "id": name,
        "name": name.title().replace("-", ""),
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": f"{rule.summary} {rule.help}"},
        "help": {
            "text": f"{rule.help} {way_out}",
            "markdown": f"{rule.help}\n\n{way_out}\n\n[{title}]({link})",
        },
        "helpUri": link,
        "defaultConfiguration": {"level": rule.severity},
        "properties": {
            "tags": ["accessibility", *([title] if rule.wcag else [])],
            "problem.severity": rule.severity.replace("note", "recommendation"),
        },
    }


def _result(image: Record, finding: Record, fingerprints: Fingerprints) -> Record:
    result = {
        "ruleId": finding["rule"],
        "ruleIndex": list(RULES).index(finding["rule"]),
        "level": finding["severity"],
        "message": {"text": _plain(f"{image['image']}: {finding['reason']}")},
        "locations": [_place(image["location"])],
        # GitHub reads no fingerprint of another name.
        "partialFingerprints": {"primaryLocationLineHash": fingerprints.of(image, finding["rule"])},
    }
    if "new" in finding:
        result["baselineState"] = "new" if finding["new"] else "unchanged"
    return result


def to_sarif(audited: Iterable[Record]) -> str:
    fingerprints = Fingerprints()
    results = [
        _result(image, finding, fingerprints)
        for image in audited
        if not has_error(image)
        for finding in image["findings"]
    ]
    rules = [_described(name, rule) for name, rule in RULES.items()]
    tool = {"driver": {"name": "capvar", "version": __version__, "rules": rules}}
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0"}
    whole = {**log, "runs": [{"tool": tool, "results": results}]}
    return orjson.dumps(whole, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()
