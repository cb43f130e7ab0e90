"""Seeded damage to each kind of file that capvar reads: a result or a message, and no hang."""

import json
import os
import random
from contextlib import suppress

import pytest
from helpers import jsonl, parsed

from capvar_cli.alttext.audit import audit_images
from capvar_cli.alttext.extract import extract_images
from capvar_cli.analyses.compare import CompareSettings, compare_sets
from capvar_cli.analyses.concepts import distinctive_concepts
from capvar_cli.analyses.growth import growth_curves
from capvar_cli.analyses.missing import summarise_missing
from capvar_cli.analyses.overlap import measure_overlap
from capvar_cli.analyses.report import Intake
from capvar_cli.analyses.shared.unions import ContentSettings
from capvar_cli.datasets.importer import import_files
from capvar_cli.errors import CapvarError
from capvar_cli.graphs.draw import draw_together
from capvar_cli.graphs.links import MergeSettings
from capvar_cli.graphs.parser.corpus import read_corpus
from capvar_cli.graphs.union import union_graphs
from capvar_cli.measures.coverage import CoverageSettings, measure_coverage
from capvar_cli.measures.sets.concreteness import Norms
from capvar_cli.measures.word_classes import read_liwc
from capvar_cli.records.jsontext import dumps
from capvar_cli.records.reader import RecordReader
from capvar_cli.studies.analysis import AnalysisSettings, analyse_responses
from capvar_cli.studies.responses import read_responses

ROUNDS = int(os.environ.get("CAPVAR_FUZZ_ROUNDS", 120))
INSERTS = [
    *rb"""' " , ; : | = { } [ ] [[ ]] {{ }} < > </ & \ % # * (""".split(),
    *rb"-1 1e999 NaN null &#0; \ud800".split(),
    *(b"\n", b"\r", b"\t", b"\0", b"\xff", b"\xef\xbb\xbf", "²日\u2028".encode(), b"9" * 5000),
]
VALUES = [None, True, -1, 0.5, 2**70, "", "x", [], [None], [[]], ["x"], [0], {}, {"x": 1}]
QUICK, EXACT = ContentSettings(resamples=5), MergeSettings("exact")
MEASURES = CoverageSettings(measures=["objects", "tone"])


def imported(file):
    return import_files([file])


def extracted(file):
    return audit_images(extract_images([file]))


def analysed(file):
    return analyse_responses(read_responses([file], [], {}), AnalysisSettings(resamples=5))


def as_json(value):
    return json.dumps(value, indent=1)


SENTENCE = {"raw": "A hen", "tokens": ["a", "hen"]}
FILES = {
    "records.jsonl": (lambda file: RecordReader([file]), '{"text": "A hen", "image": 1}\n' * 2),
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
        lambda file: read_corpus([file]),
        'caption,scene_graph\nred hen,"( hen , is , red )"\n',
    ),
    "liwc.dic": (
        lambda file: [read_liwc(file).classes.__len__()],
        "%\n1\tart\n2\twe\n%\nthe\t1\nour*\t2\t1\n",
    ),
    "norms.csv": (lambda file: [Norms(file).rating("hen")], "Word,Conc.M\nhen,4.9\n"),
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
    assert list(read(file))
    for _ in range(ROUNDS):
        content = damaged(text.encode(), rng)
        if name.endswith(".json") and rng.random() < 0.5:
            content = json.dumps(mistyped(json.loads(text), rng)).encode()
        file.write_bytes(content)
        with suppress(CapvarError):
            list(map(dumps, read(file)))


GRAPHS = [
    parsed(
        image,
        lang,
        ["hen", "hens", "cow"],
        [["hen", "red"]],
        [["hen", "by", "cow"]],
        flags=["loop"],
    )
    for image in range(2)
    for lang in ("de", "de", "en", "en")
]
UNIONS = list(union_graphs(GRAPHS, EXACT))
ROWS = list(measure_coverage(UNIONS, MEASURES))
REFERENCE = [{"image": 0, "objects": ["hen"], "synsets": ["cow.n.01"]}]
RECORDS = {
    "union": (GRAPHS, lambda records: union_graphs(records, EXACT)),
    "coverage": (UNIONS, lambda records: measure_coverage(records, MEASURES)),
    "compare": (ROWS, lambda records: compare_sets(records, CompareSettings(resamples=5))),
    "overlap": (UNIONS, lambda records: measure_overlap(records, QUICK)),
    "concepts": (UNIONS, distinctive_concepts),
    "plan": (UNIONS, lambda records: growth_curves(records, QUICK)),
    "missing": (UNIONS, lambda records: summarise_missing(records, REFERENCE, QUICK)),
    "reference": (REFERENCE, lambda records: summarise_missing(UNIONS, records, QUICK)),
    "draw": (UNIONS, lambda records: draw_together(records, form="dot")),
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
        audit_images,
    ),
    "report": (measure_overlap(UNIONS)[:1], lambda records: Intake(records, 0).sections()),
}


@pytest.mark.timeout(ROUNDS // 2)
@pytest.mark.parametrize("name", RECORDS)
def test_records_with_a_wrong_type(name, tmp_path):
    (records, work), rng, file = RECORDS[name], random.Random(name), tmp_path / "records"
    assert list(work(records)) or name == "concepts"
    for _ in range(ROUNDS):
        file.write_bytes(jsonl([mistyped(records[0], rng), *records[1:]]))
        with suppress(CapvarError):
            list(work(RecordReader([file])))
