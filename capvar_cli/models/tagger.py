"""Find or fetch spaCy's small English pipeline, which is not on the Python package index."""

import hashlib
import io
import zipfile
from importlib.util import find_spec
from pathlib import Path

from capvar_cli.engine.machine import cache_folder
from capvar_cli.errors import ModelUnavailableError
from capvar_cli.records import log
from capvar_cli.records.files import atomic_folder

NAME = "en_core_web_sm"
PIPELINE = f"{NAME}-3.8.0"
RELEASE = (
    "https://github.com/explosion/spacy-models/releases/download/"
    f"{PIPELINE}/{PIPELINE}-py3-none-any.whl"
)
SHA256 = "1932429db727d4bff3deed6b34cfc05df17794f4a52eeb26cf8928f7c1a0fb85"


def tagger_folder() -> Path:
    """The folder inside the installed package if there is one, or else in capvar's cache."""
    spec = find_spec(NAME)
    installed = Path(spec.origin).parent.glob(f"{NAME}-*") if spec and spec.origin else ()
    return max(installed, default=cache_folder() / "spacy" / PIPELINE)


def fetch_tagger() -> Path:
    if (folder := tagger_folder()).is_dir():
        return folder
    import httpx2  # urllib has no certificates in python.org's build for macOS

    log.say(f"fetching spaCy's {NAME} (13 MB), once")
    remedy = f"Install the package {NAME} yourself, or give a pipeline's folder with --model."
    try:
        content = httpx2.get(RELEASE, timeout=30, follow_redirects=True).raise_for_status().content
    except httpx2.HTTPError as error:
        raise ModelUnavailableError(f"cannot fetch {RELEASE} ({error}). {remedy}") from error
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise ModelUnavailableError(f"{RELEASE} is not the file that spaCy published. {remedy}")
    with atomic_folder(folder) as partial:
        zipfile.ZipFile(io.BytesIO(content)).extractall(partial)
        for part in list((partial / NAME / PIPELINE).iterdir()):
            part.rename(partial / part.name)
    return folder
