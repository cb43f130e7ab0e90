"""Find or fetch spaCy's small English pipeline, which is not on the Python package index."""

import io
import shutil
import subprocess
import tempfile
import zipfile
from importlib.util import find_spec
from pathlib import Path

from capvar_cli.engine.machine import cache_folder
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.files import atomic_folder

NAME, VERSION = "en_core_web_sm", "3.8.0"
RELEASE = (
    "https://github.com/explosion/spacy-models/releases/download/"
    f"{NAME}-{VERSION}/{NAME}-{VERSION}-py3-none-any.whl"
)
CONDA_PROGRAMS = ("micromamba", "mamba", "conda")


def tagger_folder() -> Path:
    """Inside the installed package if there is one, or else in capvar's cache."""
    spec = find_spec(NAME)
    installed = Path(spec.origin).parent.glob(f"{NAME}-*") if spec and spec.origin else ()
    return max(installed, default=cache_folder() / "spacy" / f"{NAME}-{VERSION}")


def _from_release(scratch: Path) -> None:
    import httpx2  # urllib has no certificates in python.org's build for macOS

    try:
        content = httpx2.get(RELEASE, timeout=30, follow_redirects=True).raise_for_status().content
    except httpx2.HTTPError as error:
        raise OSError(error) from error
    zipfile.ZipFile(io.BytesIO(content)).extractall(scratch)


def _from_conda_forge(scratch: Path) -> None:
    program = next(filter(None, map(shutil.which, CONDA_PROGRAMS)), None)
    if program is None:
        raise OSError(f"none of {', '.join(CONDA_PROGRAMS)} is on PATH")
    options = ["--yes", "--no-deps", "--override-channels", "--channel", "conda-forge"]
    command = [program, "create", "--prefix", str(scratch / "env"), *options]
    subprocess.run(
        [*command, f"spacy-model-{NAME}={VERSION}"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
        timeout=600,
    )


def fetch_tagger() -> Path:
    folder = tagger_folder()
    if folder.is_dir():
        return folder
    log.say(f"fetching spaCy's {NAME} (13 MB), once")
    causes = []
    for place, fetch in (("spaCy's release", _from_release), ("conda-forge", _from_conda_forge)):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                fetch(Path(scratch))
                found = next(Path(scratch).rglob(f"{NAME}-{VERSION}/config.cfg")).parent
            except (
                OSError,
                zipfile.BadZipFile,
                subprocess.SubprocessError,
                StopIteration,
            ) as error:
                causes.append(f"{place}: {error}")
                continue
            with atomic_folder(folder) as partial:
                shutil.copytree(found, partial, dirs_exist_ok=True)
            return folder
    raise CapvarError(
        f"cannot fetch {NAME} ({'; '.join(causes)}). With a network, run "
        f"`python -m spacy download {NAME}`, or give a pipeline's folder with --model."
    )
