"""A served study, and its participants' browsers."""

import json
import re
import subprocess
from contextlib import contextmanager

import httpx2
from helpers import CAPVAR, ROOT
from PIL import Image

import capvar_cli as api

SHIPPED_TEXTS = ROOT / "capvar_cli/data/study_texts.json"
CHECK = "attention-check"
CONDITIONS = [
    f"{by}-{kind}" for by in ("original", "generated") for kind in ("description", "caption")
]
JAPANESE = "茶色い鶏が木の柵のそばで餌をついばんでいる。"
SLIDERS = {"imagine": "0.25", "learn": "1", "native_speaker": "yes", "did_correctly": "yes"}


def with_photos(folder):
    for number in range(40):
        Image.new("RGB", (320, 200), (6 * number, 90, 140)).save(folder / f"secret{number}.png")
    return folder


def pairs(images=40):
    return [
        {"image": f"secret{n}", "kind": kind, "source": source, "text": f"Text {n}, number {at}"}
        for n in range(images)
        for at, (kind, source) in enumerate(
            (k, s) for k in ("description", "caption") for s in ("human", "a-model")
        )
    ]


def created(design, records, out, **options):
    """The plan of a new study, as it is stored."""
    api.study("create", design, records, out=out, **options)
    return json.loads((out / "study.json").read_text())


@contextmanager
def served(folder, says=""):
    command = [CAPVAR, "study", "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127.0.0.1:\d+/", process.stderr.readline())[0]
        finally:
            process.kill()
        said = process.stderr.read()
        assert says in said if says else said == ""


def enrolled(client, name, lang="en"):
    return client.post("/", data={"participant": name, "lang": lang, "agree": "on"})


def client_of(url):
    return httpx2.Client(
        base_url=url, follow_redirects=True, trust_env=False, timeout=60, verify=False
    )
