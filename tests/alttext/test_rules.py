import json

import pytest
from pages import audit


def verdict(alt, image="a.png", **more):
    (audited,) = audit([{"image": image, "alt": alt, **more}])
    return [f"{finding['rule']} {finding['severity']}" for finding in audited["findings"]]


TEXTS = {
    "file-name error": """
        Screen Shot 2025-03-09 at 14 02 51 | Bildschirmfoto 2021-11-02 um 09.15.44 | _DSC4471
        WhatsApp Image 2022-05-01 at 8.03.11 PM (2) | Capture d’écran 2020-01-31 à 10.11.12
        スクリーンショット 2023-04-05 12.30.01 | Pasted image 20230102030405 | Screenshot (154)
        ChatGPT Image Apr 3, 2025, 10_11_12 AM | PXL_20230101_101010123 | DSCF0042 edited | P1040523
        4Q2A0917 | 20240612_183355 | shutterstock_481516234 | AdobeStock 123456789 | iStock-5123412
        jane-doe-Ab3dE9x-unsplash | pexels-ann-lee-1234 | 3f2b8c1e-77aa-4c0d-9a51-0d6b1c2e9f10
        Harbour at dawn.jpeg | https://example.org/a | C:\\Users\\me\\hen | IMG 0412""",
    "file-name warning": """
        hero_spring_sale | team-outing-summer | SummerFairPoster | Brochure front 1200x630
        Copy of Open day | Open day (2) | acme-logo | Spring campaign FINAL | Report cover_v2""",
    "placeholder error": """
        Logo | Company logo | image1 | Hero image | Untitled design (4) | [object Object] | - | 7
        enter image description here | No photo description available. | Figure 2b | Screen shot
        Profile picture | Slide 12 | 写真 | Ohne Titel 3 | Frame 427""",
    "vague warning": """
        Careers page banner | Team photo | About us image | Kitchen 3 | © Ann Lee 2020 | Click here
        Photo by Ann Lee on Unsplash
        A picture containing text Description automatically generated""",
    "": """
        Acme logo | Apollo 11 | Boeing 747 | COVID-19 | Coca-Cola | YouTube | X | Search | H2O
        merry-go-round | Marchers holding a banner | Loss against learning_rate | x_1 + x_2
        Screenshot of the settings page, taken on 2024-01-02 | A terminal that lists notes.png
        Call us on 08001234567 for free advice | The copyright symbol | Cup final
        Ann Lee | The bar | Windows 11 | 2024
        Chita Rivera on stage in 2018 | Map of Peru | A4 paper | Node.js | ★★★★☆ | 猫""",
}


@pytest.mark.parametrize("expected", TEXTS)
def test_texts_are_known_by_their_kind(expected):
    texts = [t.strip() for line in TEXTS[expected].strip().split("\n") for t in line.split("|")]
    assert {text: found for text in texts if (found := "".join(verdict(text))) != expected} == {}


@pytest.mark.parametrize(
    ("alt", "image", "expected"),
    [
        ("north gate", "/m/north%20gate.png?v=2", ["file-name warning"]),
        ("north gate", "north_gate-300x200.png", ["file-name warning"]),
        ("Ann’s rule", "Anns_rule_x7Kp2aQ.png", ["file-name warning"]),
        ("search", "search.png", []),
        ("North gate", "north-gate.png", []),
        ("Oslo", "oslo.png", []),
        ("Test", "https://example.org/workflows/test/badge.svg", []),
    ],
)
def test_a_text_that_is_its_own_files_name(alt, image, expected):
    assert verdict(alt, image) == expected


def test_names_read_like_a_caption_only_beside_one_or_as_a_bare_dateline():
    name = "Ada Lovelace in London"
    assert verdict(name, caption="The first programmer") == ["reads-like-caption note"]
    assert verdict(name) == []
    assert verdict("Ada Lovelace in London, 1843") == ["reads-like-caption note"]


def test_sizes_and_themes_of_one_picture_are_no_duplicates():
    names = ["hen.png", "hen-300x200.png", "hen-dark.webp", "hen@2x.png"]
    assert not any(r["findings"] for r in audit({"image": n, "alt": "A hen"} for n in names))


@pytest.mark.realdata
def test_findings_agree_with_a_persons_scores(data):
    lines = (data / "judgements/alt_text.jsonl").read_text().splitlines()
    audited = audit({**json.loads(line), "pair": line} for line in lines)

    def share(scores, severities):
        found = [{f["severity"] for f in r["findings"]} for r in audited if r["human"] in scores]
        return sum(bool(kinds & severities) for kinds in found) / len(found)

    assert share((0, 1), {"error", "warning"}) >= 0.65
    assert share((4, 5), {"error", "warning"}) <= 0.05
    assert share((4, 5), {"error", "warning", "note"}) <= 0.12
