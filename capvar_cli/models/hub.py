"""Name, pin, fetch and load models from a folder or the Hugging Face hub, and say why that failed.

A hub model keeps the revision that it had at its first use, so a run needs no network after that.
`lab/model@COMMIT` names a revision outright.
"""

import errno
import hashlib
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from capvar_cli import defaults
from capvar_cli.engine.machine import cache_folder
from capvar_cli.errors import CapvarError, ModelAbsentError, ModelUnavailableError, UsageError
from capvar_cli.records import log
from capvar_cli.records.files import atomic_file

# A new layout of converted models or of pins gets a new folder, and is made again from the source.
CONVERTED_VERSION = 1
PINS = "revisions-v1"
CHECKPOINT, DESCRIBER = "checkpoint.safetensors", "describer.safetensors"
# For when the hub does not say.
KNOWN_MEGABYTES = {
    defaults.ENGLISH_CAPTIONER: 513,
    defaults.MULTILINGUAL_CAPTIONER: 4300,
    defaults.GROUNDING_MODEL: 1500,
}
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


def check_model_name(model: str) -> None:
    """Refuse a mistyped folder before anything heavy is imported or a hub is asked."""
    path = Path(model)
    looks_local = model.startswith((".", "/", "~")) or model.count("/") > 1 or "\\" in model
    if not path.is_dir() and (
        looks_local or path.is_absolute() or path.exists() or not model.strip()
    ):
        raise UsageError(f"the model {model!r} is not a folder. Give a model's folder or a hub id.")


def check_model_folder(out: Path, resume: bool) -> None:
    """Training never writes over what a folder already holds, unless it goes on from it."""
    is_taken = out.is_dir() and any(not path.name.startswith(".") for path in out.iterdir())
    if is_taken and not (resume and (out / CHECKPOINT).exists()):
        remedy = "Add --resume to go on, or choose" if (out / CHECKPOINT).exists() else "Choose"
        raise UsageError(f"--out {out} is not empty. {remedy} another folder.")


def lasting_name(model: str) -> str:
    """A name that finds the model from any working folder."""
    check_model_name(model)
    return str(Path(model).resolve()) if Path(model).is_dir() else model


def short_name(model: str) -> str:
    """A name for records, which should not hold the paths of someone's machine."""
    return Path(model).resolve().name if Path(model).is_dir() else model


def signed_name(model: str) -> str:
    """A name for signatures: a folder's own, or a hub id with its revision."""
    name, revision = source_of(model)
    return f"{name}@{revision[:12]}" if revision else short_name(name)


def model_identity(model: str) -> str:
    """A name for the keys of caches, which changes when the model does."""
    if not Path(model).is_dir():
        return signed_name(model)
    files = ((path.name, path.stat()) for path in sorted(Path(model).iterdir()) if path.is_file())
    state = repr([(name, status.st_size, status.st_mtime_ns) for name, status in files])
    return f"{short_name(model)}@{hashlib.sha256(state.encode()).hexdigest()[:12]}"


def _flat(name: str) -> str:
    return name.replace("/", "--")


def converted_folder(model: str, precision: str = "int8") -> Path:
    """Where the model's revision is, or will be, converted. A first use asks the hub."""
    return cache_folder() / f"{precision}-v{CONVERTED_VERSION}" / _flat(model_identity(model))


def find_converted(model: str, precision: str = "int8") -> Path | None:
    """The newest conversion of a hub model that is on this machine. The hub is not asked."""
    parent = cache_folder() / f"{precision}-v{CONVERTED_VERSION}"
    found = [path for path in parent.glob("*") if path.name.partition("@")[0] == _flat(model)]
    return max(found, key=lambda path: path.stat().st_mtime, default=None)


def find_downloaded(model: str) -> Path | None:
    """The weights of the revision in use, if they are on this machine. The hub is not asked."""
    pin = cache_folder() / PINS / _flat(model)
    revision = pin.read_text(encoding="ascii") if pin.is_file() else None
    return _cached_file(model, "model.safetensors", revision or None)


def _require_answer(model: str) -> None:
    """A download would wait six minutes for a silent hub. It deals with any other fault itself."""
    import httpx2
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    seconds = float(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 60)  # a mirror can be slow
    try:
        get_hf_file_metadata(hf_hub_url(model, "config.json"), timeout=seconds)
    except httpx2.TimeoutException:
        raise
    except (httpx2.HTTPError, OSError):
        return


def _latest_revision(model: str) -> str:
    """The hub's commit. Without a network, that of its cache, or else of a converted copy."""
    os.environ.setdefault("HF_HUB_DISABLE_SYMLINKS_WARNING", "1")
    from huggingface_hub import errors, hf_hub_download, resolve_revision
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        if not _cached_file(model, "config.json", None):
            _require_answer(model)
        with suppress(errors.RemoteEntryNotFoundError), disable_progress_bars():
            return Path(hf_hub_download(model, "config.json")).parent.name
        return resolve_revision(model).resolved
    except Exception as error:
        if converted := find_converted(model) or find_converted(model, "float32"):
            return converted.name.partition("@")[2]  # empty where the folder does not say
        raise diagnose(model, error) from error


def source_of(model: str) -> tuple[str, str | None]:
    """A folder or a hub id, and the revision to load. Raises ModelAbsentError if there is none."""
    check_model_name(model)
    if Path(model).is_dir():
        return model, None
    name, _, revision = model.partition("@")
    if not revision:
        pin = cache_folder() / PINS / _flat(name)
        if not pin.is_file():
            revision = _latest_revision(name)
            pin.parent.mkdir(parents=True, exist_ok=True)
            with atomic_file(pin) as path:
                path.write_text(revision, encoding="ascii")
        revision = pin.read_text(encoding="ascii")
    return name, revision or None


def forget_revisions() -> None:
    """Each hub model's next use then takes its latest revision."""
    for pin in (cache_folder() / PINS).glob("*"):
        pin.unlink(missing_ok=True)


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _absence(cause: BaseException) -> str | None:
    """Why the model cannot be had, where trying again will not help."""
    from huggingface_hub import errors

    if isinstance(cause, errors.GatedRepoError):  # a kind of RepositoryNotFoundError
        return None
    if isinstance(cause, errors.RepositoryNotFoundError | errors.RemoteEntryNotFoundError):
        return (
            "there is no such model on the hub. Check its name; for a private one, log in with "
            "`hf auth login`."
        )
    if isinstance(cause, errors.RevisionNotFoundError):
        return "the hub lacks that revision. `capvar resources --clear-cache` brings the latest."
    if isinstance(cause, errors.OfflineModeIsEnabled):
        return (
            "it is not on this machine, and HF_HUB_OFFLINE forbids the network. Run once without "
            "that; `capvar resources --fetch` prepares an offline run."
        )
    if isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (403, 404):
        return (  # as a mirror answers
            f"the hub refuses it ({cause.response.status_code}), or has no such model. Check its "
            "name and HF_ENDPOINT, or give a folder that holds it."
        )
    return None


def _obstacle(cause: BaseException) -> str | None:
    """What stands in the way of a model that exists."""
    import httpx2
    from huggingface_hub import errors
    from safetensors import SafetensorError

    # On a CPU, torch has no error of its own for this.
    if isinstance(cause, MemoryError) or "allocate memory" in str(cause):
        return "there is too little memory. Close other programs, or choose a smaller model."
    if getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "the disk is full. Free some space, or move HF_HOME and CAPVAR_CACHE."
    if isinstance(cause, ImportError):
        return f"it needs a package that is not installed. {' '.join(str(cause).split())}"
    if isinstance(cause, SafetensorError):
        return (
            f"its weights are cut off or damaged ({_first_line(cause)}). Copy them again, or "
            "delete the model from the hub's cache (`hf cache rm`) and run again."
        )
    if isinstance(cause, errors.GatedRepoError):
        return (
            "it is gated. Accept its terms on its page at https://huggingface.co, and log in with "
            "`hf auth login` or HF_TOKEN."
        )
    if isinstance(cause, errors.HfHubHTTPError):
        return f"the hub answers {cause.response.status_code}. Try again later."
    if isinstance(cause, httpx2.TransportError):
        what = "timed out" if isinstance(cause, httpx2.TimeoutException) else "failed"
        return (
            f"the connection to the hub {what} ({_first_line(cause)}). Check the network and run "
            "again, or set HF_HUB_OFFLINE=1 to use only the models that are here."
        )
    return None


def diagnose(model: str, error: Exception) -> CapvarError:
    """By the errors that led to it too, since transformers calls nearly everything an OSError."""
    start, seen = f"cannot load the model {model}", []
    cause: BaseException | None = error
    while cause and cause not in seen:
        if reason := _absence(cause):
            return ModelAbsentError(f"{start}: {reason}")
        if reason := _obstacle(cause):
            return ModelUnavailableError(f"{start}: {reason}")
        seen.append(cause)
        cause = cause.__cause__ or cause.__context__
    return ModelUnavailableError(
        f"{start}: {_first_line(error)}. Check that it is a whole model of the right kind, and "
        "that transformers is recent enough for it."
    )


@contextmanager
def loading(model: str) -> Iterator[tuple[str, str | None]]:
    """Yields `source_of(model)`, keeps the libraries quiet, and explains their failures."""
    source = source_of(model)
    # transformers would fetch .bin weights and then the same again as safetensors.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    import transformers

    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        yield source
    except CapvarError:
        raise
    except Exception as error:  # each library on the way has errors of its own
        raise diagnose(model, error) from error


def from_pretrained(kind: Any, model: str, **options: Any) -> Any:
    """`kind.from_pretrained`, at the model's revision."""
    with loading(model) as (name, revision):
        return kind.from_pretrained(name, revision=revision or "main", **options)


def load_tokenizer(model: str) -> Any:
    """One that reads a user's `</s>` as text."""
    from transformers import AutoTokenizer

    return from_pretrained(AutoTokenizer, model, split_special_tokens=True)


def _cached_file(model: str, name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(model, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def download_bytes(model: str) -> int | None:
    """The size of the weights that are still to be fetched, or None where that is unknown."""
    from huggingface_hub import HfApi

    model, revision = source_of(model)
    names = (*_WEIGHTS, *(f"{name}.index.json" for name in _WEIGHTS))
    if Path(model).is_dir() or any(_cached_file(model, name, revision) for name in names):
        return 0
    sizes: Counter[str] = Counter()
    with suppress(Exception):  # loading will say what is wrong with the network or the name
        for file in HfApi().model_info(model, files_metadata=True, timeout=10).siblings or ():
            if "/" not in file.rfilename:
                sizes[Path(file.rfilename).suffix] += file.size or 0
    return sizes[".safetensors"] or sizes[".bin"] or 10**6 * KNOWN_MEGABYTES.get(model, 0) or None


def size_in_words(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(1, round(size / 1e6))} MB"


def announce_download(model: str) -> None:
    """Say how large a model is, unless it is already here."""
    if (size := download_bytes(model)) != 0:
        log.say(f"fetching {model}" + (f" (about {size_in_words(size)})" if size else ""))
