"""Seeded damage to each kind of file that capvar reads: a result or a message, and no hang."""

import json
import os
import random
from contextlib import suppress
from functools import partial

import pytest
from helpers import parsed

import capvar_cli as capvar

ROUNDS = int(os.environ.get("CAPVAR_FUZZ_ROUNDS", 120))
INSERTS = [
    *rb"""' " , ; : | = { } [ ] [[ ]] {{ }} < > </ & \ % # * (""".split(),
    *rb"-1 1e999 NaN null &#0; \ud800".split(),
    *(b"\n", b"\r", b"\t", b"\0", b"\xff", b"\xef\xbb\xbf", "²日\u2028".encode(), b"9" * 5000),
]
VALUES = [None, True, -1, 0.5, 2**70, "", "x", [], [None], [[]], ["x"], [0], {}, {"x": 1}]
QUICK = {"resamples": 100, "quiet": True}
MEASURES = {"measure": ["objects", "tone"], "quiet": True}
HENS = [{"image": 1, "text": "The hen"}] * 2


def imported(file):
    return capvar.import_(file, quiet=True)


def extracted(file):
    return capvar.audit(file, pages=True, quiet=True)


def analysed(file):
    return capvar.study("analyze", file, **QUICK)


def trained_on(file):
    """A second input that is no record stops the run once the first is read."""
    with pytest.raises(capvar.CapvarError) as stop:
        capvar.train_parser(file, [0], out=file.with_name("parser"), quiet=True)
    if "input1" not in str(stop.value):
        raise stop.value
    return [file]


def as_json(value):
    return json.dumps(value, indent=1)


SENTENCE = {"raw": "A hen", "tokens": ["a", "hen"]}
FILES = {
    "records.jsonl": (
        lambda file: capvar.sample(file, images=9, quiet=True),
        '{"text": "A hen", "image": 1}\n' * 2,
    ),
    "sheet.csv": (imported, 'Title\nimage;lang;text\n007;de;"Ein\nHuhn"\n8;en;A hen\n'),
    "tokens.txt": (imported, "a.jpg#0\tA hen\na.jpg#1\tA cow\n"),
    "coco.json": (
        imported,
        as_json(
            {
                "images": [{"id": 1, "file_name": "a"}],
                "annotations": [{"image_id": 1, "id": 2, "caption": "A hen"}],
            }
        ),
    ),
    "karpathy.json": (
        imported,
        as_json({"images": [{"filename": "a", "split": "val", "sentences": [SENTENCE]}]}),
    ),
    "wiki_split.json": (
        imported,
        as_json({"images": [{"filename": "a", "caption": SENTENCE, "description": SENTENCE}]}),
    ),
    "objects.json": (
        imported,
        as_json([{"image_id": 1, "objects": [{"names": ["hen"], "synsets": ["hen.n.01"]}]}]),
    ),
    "captions.jsonl": (imported, '{"image/key": "a", "de": {"caption": ["Ein Huhn"]}}\n'),
    "factual.csv": (
        trained_on,
        'caption,scene_graph\nred hen,"( hen , is , red )"\n',
    ),
    "liwc.dic": (
        lambda file: capvar.coverage(HENS, measure="analytic", liwc=file, quiet=True),
        "%\n1\tart\n2\twe\n%\nthe\t1\nour*\t2\t1\n",
    ),
    "norms.csv": (
        lambda file: capvar.coverage(UNIONS[:1], measure="concreteness", norms=file, quiet=True),
        "Word,Conc.M\nhen,4.9\n",
    ),
    "dump.xml": (
        extracted,
        '<mediawiki xml:lang="en"><page><title>A</title><ns>0</ns><text>{{Box|image=A.png|alt=B}}\n'
        "[[File:B.png|thumb|{{convert|1|m}} [[a|b]]]] A hen.\n&lt;gallery>\nC.png|D\n&lt;/gallery>"
        "</text></page></mediawiki>",
    ),
    "page.html": (
        extracted,
        '<meta charset=latin1><base href="//a/"><figure lang=de><img src="a.png" alt=Hen>'
        "<figcaption>Hen</figcaption></figure><p>A <svg role=img></svg>",
    ),
    "page.md": (extracted, '---\nlang: de\n---\n> A ![b](/c.png "d")\n\n<img src=e>\n'),
    "purpose.csv": (
        analysed,
        "participant,image,condition,imagine,learn,unrelated\n"
        + "a,1,original-caption,0.5,1,no\n" * 2,
    ),
    "translation.csv": (
        analysed,
        "participant,item,lang,rating,category_food\na,1,de,4,good\nb,1,de,2,na\n",
    ),
}


def damaged(content, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(content))
        end = start + rng.choice([0, 0, 1, 4, 20, 10_000])
        middle = rng.choice([b"", rng.choice(INSERTS), rng.choice(INSERTS), content[start:end] * 2])
        content = content[:start] + middle + content[end:]
    return content


def mistyped(value, rng):
    """With one part, at any depth, of another type or gone."""
    if not value or not isinstance(value, list | dict) or rng.random() < 0.1:
        return rng.choice(VALUES)
    key, copy = (
        rng.choice(range(len(value)) if isinstance(value, list) else list(value)),
        value.copy(),
    )
    if rng.random() < 0.1:
        del copy[key]
    else:
        copy[key] = mistyped(value[key], rng)
    return copy


@pytest.mark.timeout(ROUNDS // 2)
@pytest.mark.parametrize("name", FILES)
def test_damaged_files(name, tmp_path):
    (read, text), rng, file = FILES[name], random.Random(name), tmp_path / name
    file.write_text(text)
    assert read(file)
    for _ in range(ROUNDS):
        content = damaged(text.encode(), rng)
        if name.endswith(".json") and rng.random() < 0.5:
            content = json.dumps(mistyped(json.loads(text), rng)).encode()
        file.write_bytes(content)
        with suppress(capvar.CapvarError):
            read(file)


# Only German captions name a fox, so that there is a concept to find.
GRAPHS = [
    parsed(
        image,
        lang,
        ["hen", "hens", "cow", "fox" if lang == "de" else "hen"],
        [["hen", "red"]],
        [["hen", "by", "cow"]],
        flags=["duplicate"],
    )
    for image in range(12)
    for lang in ("de", "de", "en", "en")
]
UNIONS = capvar.union(GRAPHS, merge="exact", quiet=True)
ROWS = capvar.coverage(UNIONS[:2], **MEASURES)
REFERENCE = [{"image": 0, "objects": ["hen"], "synsets": ["cow.n.01"]}]
RECORDS = {
    "union": (GRAPHS[:8], partial(capvar.union, merge="exact", quiet=True)),
    "coverage": (UNIONS[:2], partial(capvar.coverage, **MEASURES)),
    "compare": (ROWS, partial(capvar.compare, **QUICK)),
    "overlap": (UNIONS[:2], partial(capvar.overlap, **QUICK)),
    "concepts": (UNIONS, partial(capvar.overlap, concepts=True, **QUICK)),
    "plan": (UNIONS[:2], partial(capvar.plan, **QUICK)),
    "missing": (UNIONS[:2], partial(capvar.missing, reference=REFERENCE, **QUICK)),
    "reference": (REFERENCE, lambda given: capvar.missing(UNIONS[:2], reference=given, **QUICK)),
    "draw": (UNIONS[:2], partial(capvar.draw, format="dot", quiet=True)),
    "audit": (
        [
            {
                "image": 1,
                "kind": "description",
                "text": "A hen",
                "lang": "en",
                "alt_status": "present",
                "flags": [],
                "pair": 1,
            }
        ],
        partial(capvar.audit, quiet=True),
    ),
    # A row without a value has no chart, whose drawing would take a second each time.
    "report": (
        [{**capvar.overlap(UNIONS[:2], **QUICK)[0], "shared": None}],
        partial(capvar.report, quiet=True),
    ),
}


@pytest.mark.timeout(ROUNDS // 2)
@pytest.mark.parametrize("name", RECORDS)
def test_records_with_a_wrong_type(name):
    (records, work), rng = RECORDS[name], random.Random(name)
    assert work(records)
    for _ in range(ROUNDS):
        damaged = [mistyped(records[0], rng), *records[1:]]
        with suppress(capvar.CapvarError):
            work(damaged)
