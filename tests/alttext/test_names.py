import json

import pytest
from pages import audit, extracted, uses

MAP = "<img src=a alt=Plan usemap=#m><map name=m>"


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<img title=Hen>", ["Hen"]),
        ("<img alt=Hen title=No>", ["Hen"]),
        ('<img alt=" " title=No><img alt="" title=No>', ["missing", "empty"]),
        ("<svg role=img hidden></svg>", ["missing"]),
        ("<img role=none tabindex=0>", ["missing"]),
        ("<img role=presentation aria-label=Hen>", ["Hen"]),
        ("<img aria-labelledby=x><p id=x>Red <b hidden>no</b><i aria-label=hen></i>", ["Red hen"]),
        ("<img aria-labelledby=x><p id=x hidden>Red <b hidden>hen</b>", ["Red hen"]),
        ("<img aria-labelledby=nowhere alt=Hen>", ["Hen"]),
        ('<input type=IMAGE alt=""><input type=text>', ["missing"]),
        ("<label>Go <input type=image></label>", ["Go"]),
        ("<object data=a.svg alt=No><img alt=Hen></object>", ["missing", "hidden"]),
        ("<object data=a.html><img alt=Hen></object>", ["Hen"]),
        ("<object type=image/png title=Hen></object>", ["Hen"]),
        ("<svg role=img alt=No><g><title>No</title></g></svg>", ["missing"]),
        ("<svg role=graphics-document><title>Hen</title></svg><svg></svg>", ["Hen"]),
        ("<div role=img alt=No></div>", ["missing"]),
        ("<div role=img aria-label=Stars><img></div>", ["Stars", "hidden"]),
        (
            f'{MAP}<area href=b alt=""><area href=c alt=Hall><area></map>',
            ["Plan", "missing", "Hall"],
        ),
        ("<map name=unused><area href=b></map>", []),
        (
            '<p style="visibility: hidden"><img style="visibility: visible"><img>',
            ["missing", "hidden"],
        ),
        ("<div inert><img></div>", ["hidden"]),
        ('<img alt="{\\displaystyle {{a} \\over {b}}}">', ["{\\displaystyle {{a} \\over {b}}}"]),
    ],
)
def test_names(html, expected):
    assert [use["description"] or use["alt_status"] for use in uses(html, "html")] == expected


def test_a_template_is_read_only_as_a_shadow_tree(capsys):
    (use,) = uses("<template><img></template><template shadowrootmode=open><img>", "html")
    assert use["alt_status"] == "missing" and "<img> in a <template>" in capsys.readouterr().err


@pytest.mark.realdata
def test_the_act_cases_that_need_no_rendering(data):
    wrong = []
    for case in map(json.loads, (data / "act/images.jsonl").read_text().splitlines()):
        rules = {f["rule"] for i in audit(extracted(case["html"], "html")) for f in i["findings"]}
        is_failed = ("file-name" if case["rule"] == "9eb3f6" else "missing") in rules
        if is_failed != (case["expected"] == "failed"):
            wrong.append((case["rule"], case["expected"], case["example"]))
    assert wrong == [("9eb3f6", "failed", 1), ("9eb3f6", "failed", 5)]  # as docs/alt-text.md says
