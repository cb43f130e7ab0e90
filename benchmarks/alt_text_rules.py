"""The audit against a person's scores, the ACT cases, axe-core, Chromium and swapped pictures.

It needs Chromium, and npm to fetch axe-core. The browser's requests are all answered from here.
"""

import io
import json
import mimetypes
import sys
from itertools import product
from pathlib import Path

import numpy as np
from common import data_folder, show
from PIL import Image

from capvar_cli.alttext.audit import FEWEST_WORDS_TO_COMPARE
from capvar_cli.alttext.rules import LEAST_FIT, RULES
from capvar_cli.models.siglip import Siglip

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browsing import axe_source, chromium
from pages import audit, extracted

SITE = "https://pages.invalid/"
AXE_RULES = "image-alt input-image-alt object-alt role-img-alt svg-img-alt area-alt".split()
FILE_NAME_RULE = "9eb3f6"
ELEMENTS = [
    "<img src=a.png {}>",
    "<input type=image src=a.png {}>",
    "<object data=a.png {}></object>",
    "<div role=img {}></div>",
    "<svg role=img {}></svg>",
    "<svg role=img {}><title>Own title</title></svg>",
]
NAMES = ["", "alt=Alt", 'alt=""', 'alt=" "', "aria-label=Label", 'aria-label=" " alt=Alt']
NAMES += ["aria-labelledby=label alt=Alt", "aria-labelledby=nowhere"]
MORE = ["", "title=Title", "tabindex=0", "hidden", "aria-hidden=true", "style=visibility:hidden"]
PICTURES = slice(140, 210)  # the threshold was chosen on those before


def lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def against_scores(records: list[dict]) -> None:
    audited = audit({**r, "pair": at + 1} for at, r in enumerate(records))
    for scores in ((0, 1), (4, 5)):
        hits = [
            any(finding["severity"] in ("error", "warning") for finding in record["findings"])
            for record in audited
            if record["human"] in scores
        ]
        show(f"of {len(hits)} texts scored {scores}, with an error or a warning", sum(hits))


def audited_page(html: str) -> list[dict]:
    return audit(extracted(html, "html", quiet=True))


def has(image: dict, rule: str) -> bool:
    return any(finding["rule"] == rule for finding in image["findings"])


def axe_faults(page, html: str, axe: str) -> list[str]:
    """Opens the page, and gives the selectors of the elements that lack a name."""
    Image.new("RGB", (9, 9)).save(picture := io.BytesIO(), "PNG")

    def answer(route) -> None:
        kind = mimetypes.guess_type(url := route.request.url)[0] or "text/html"
        body = html if url == SITE else picture.getvalue() if kind.startswith("image/") else ""
        route.fulfill(status=404 if "/invalid/" in url else 200, content_type=kind, body=body)

    page.unroute("**/*")
    page.route("**/*", answer)
    page.goto(SITE)
    page.evaluate(axe)
    found = page.evaluate(
        "rules => axe.run({runOnly: rules, iframes: false, preload: false})", AXE_RULES
    )
    return [node["target"][0] for rule in found["violations"] for node in rule["nodes"]]


def act(cases: list[dict], page, axe: str) -> None:
    right, peer, agreed = [], [], []
    for case in cases:
        is_of_names, fails = case["rule"] != FILE_NAME_RULE, case["expected"] == "failed"
        ours = any(
            has(i, "missing" if is_of_names else "file-name") for i in audited_page(case["html"])
        )
        right.append(ours == fails)
        if is_of_names:
            theirs = bool(axe_faults(page, case["html"], axe))
            peer.append(theirs == fails)
            agreed.append(theirs == ours)
            if theirs != ours:
                print(f"  axe-core differs on {case['rule']}, {case['expected']} {case['example']}")
    show(f"ACT cases right, of {len(right)}", sum(right))
    show(f"  axe-core, of the {len(peer)} on a missing name", sum(peer))
    show("  on which the two agree", sum(agreed))


def every_combination(page, axe: str) -> None:
    tags = [
        element.format(f"id=e{at} {name} {more}")
        for at, (element, name, more) in enumerate(product(ELEMENTS, NAMES, MORE))
    ]
    html = "\n".join([*tags, "<p id=label>Some <b>label</b></p>"])
    ours, faults = audited_page(html), set(axe_faults(page, html, axe))
    tools = page.context.new_cdp_session(page)
    root, verdicts, names = tools.send("DOM.getDocument")["root"]["nodeId"], [], []
    for at, (tag, image) in enumerate(zip(tags, ours, strict=True)):
        node = tools.send("DOM.querySelector", {"nodeId": root, "selector": f"#e{at}"})
        tree = tools.send("Accessibility.getPartialAXTree", {**node, "fetchRelatives": False})
        name = tree["nodes"][0].get("name", {}).get("value", "").strip()
        # Browsers call a nameless image button Submit, which the ACT rules count as no name.
        names.append((image["description"] or "") == name.replace("Submit", ""))
        verdicts.append(has(image, "missing") == (f"#e{at}" in faults))
        if not (names[-1] and verdicts[-1]):
            print(f"  {tag}: {image['alt_status']}; Chromium {name!r}; axe {f'#e{at}' in faults}")
    show(f"of {len(tags)} combinations, named as by Chromium", sum(names))
    show("  judged as by axe-core", sum(verdicts))


def swapped(folder: Path) -> None:
    """Each text with its own picture, and with every other."""
    sample = json.loads((folder / "wiki_split_sample.json").read_bytes())["images"]
    pairs = [{"image": i["filename"], "description": i["description"]["raw"]} for i in sample]
    pairs = [p for p in audit(pairs) if len(p["description"].split()) >= FEWEST_WORDS_TO_COMPARE]
    pairs = [p for p in pairs if not any(RULES[f["rule"]].is_last for f in p["findings"])]
    pairs, model = pairs[PICTURES], Siglip()
    pictures = model.image_vectors(folder / "images" / pair["image"] for pair in pairs)
    fits = model.text_vectors([pair["description"] for pair in pairs]) @ pictures.T
    is_own, is_warned = np.eye(len(pairs), dtype=bool), fits < LEAST_FIT
    show(f"{len(pairs)} pictures: percent of swaps warned of", 100 * is_warned[~is_own].mean())
    show("  true pairs warned of", is_warned[is_own].sum())


if __name__ == "__main__":
    data = data_folder(__doc__)
    against_scores(lines(data / "judgements/alt_text.jsonl"))
    with chromium() as browser_page:
        act(lines(data / "act/images.jsonl"), browser_page, axe_source())
        every_combination(browser_page, axe_source())
    swapped(data / "concadia")
