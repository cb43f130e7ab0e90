"""Fetch and load models from a folder or the Hugging Face hub, and say why that failed."""

import errno
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from capvar_cli import defaults
from capvar_cli.errors import CapvarError, ModelAbsentError, ModelUnavailableError
from capvar_cli.models.names import check_model_name
from capvar_cli.records import log

# For when the hub does not say.
KNOWN_MEGABYTES = {
    defaults.ENGLISH_CAPTIONER: 513,
    defaults.MULTILINGUAL_CAPTIONER: 4300,
    defaults.GROUNDING_MODEL: 1500,
    "facebook/m2m100_418M": 1940,
    "google/flan-t5-base": 990,
}
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_NO_MEMORY = re.compile(
    r"out of memory|allocate memory|not enough memory|bad_alloc|paging file", re.I
)
_NO_PACKAGE = re.compile(r"pip install ([\w-]+)|requires the (\w+) library|module named '(\w+)")


def _causes(error: BaseException | None) -> list[BaseException]:
    """The error and those that led to it: transformers calls nearly everything an OSError."""
    causes: list[BaseException] = []
    while error and error not in causes:
        causes.append(error)
        error = error.__cause__ or error.__context__
    return causes


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _network_fault(model: str, cause: BaseException) -> CapvarError | None:
    import httpx2
    from huggingface_hub import errors

    start = f"cannot load the model {model}"
    if isinstance(cause, errors.GatedRepoError):
        return ModelUnavailableError(
            f"{start}: it is gated. Accept its terms at https://huggingface.co/{model}, and log "
            "in with `hf auth login` or HF_TOKEN."
        )
    if isinstance(cause, errors.RepositoryNotFoundError | errors.RemoteEntryNotFoundError):
        return ModelAbsentError(
            f"{start}: there is no such model on the hub. Check its name; for a private one, log "
            "in with `hf auth login`."
        )
    if isinstance(cause, errors.OfflineModeIsEnabled):
        return ModelAbsentError(
            f"{start}: it is not on this machine, and HF_HUB_OFFLINE forbids the network. Run "
            "once without that; `capvar resources --fetch` prepares an offline run."
        )
    if isinstance(cause, errors.HfHubHTTPError):
        if (status := cause.response.status_code) in (403, 404):  # as a mirror answers
            return ModelAbsentError(
                f"{start}: the hub refuses it ({status}), or has no such model. Check its name "
                "and HF_ENDPOINT, or give a folder that holds it."
            )
        return ModelUnavailableError(f"{start}: the hub answers {status}. Try again later.")
    if isinstance(cause, httpx2.TransportError):
        what = "timed out" if isinstance(cause, httpx2.TimeoutException) else "failed"
        return ModelUnavailableError(
            f"{start}: the connection to the hub {what} ({_first_line(cause)}). Check the network "
            "and run again, or set HF_HUB_OFFLINE=1 to use only the models that are here."
        )
    return None


def _local_fault(model: str, cause: BaseException) -> CapvarError | None:
    start = f"cannot load the model {model}"
    if isinstance(cause, MemoryError) or _NO_MEMORY.search(str(cause)):
        return ModelUnavailableError(
            f"{start}: there is too little memory. Close other programs, or choose a smaller model."
        )
    if getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return ModelUnavailableError(
            f"{start}: the disk is full. Free some space, or move HF_HOME and CAPVAR_CACHE."
        )
    if isinstance(cause, ImportError) and (named := _NO_PACKAGE.search(str(cause))):
        package = named[named.lastindex or 0].lower()
        return ModelUnavailableError(
            f"{start}: it needs the package {package}. Install that with: pip install {package}"
        )
    if type(cause).__name__ == "SafetensorError":
        return CapvarError(
            f"the weights of {model} are cut off or damaged ({_first_line(cause)}). Copy them "
            "again, or delete the model from the hub's cache (`hf cache rm`) and run again."
        )
    return None


def diagnose(model: str, error: Exception) -> CapvarError:
    faults = (
        find(model, cause) for find in (_local_fault, _network_fault) for cause in _causes(error)
    )
    return next(filter(None, faults), None) or ModelUnavailableError(
        f"cannot load the model {model}: {_first_line(error)}. Check that it is a whole model of "
        "the right kind, and that transformers is recent enough for it."
    )


def check_obtainable(model: str) -> None:
    """Raises ModelAbsentError where the hub lacks it. Only its small config is fetched."""
    check_model_name(model)
    if Path(model).is_dir():
        return
    os.environ.setdefault("HF_HUB_DISABLE_SYMLINKS_WARNING", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        if not isinstance(try_to_load_from_cache(model, "config.json"), str):
            with disable_progress_bars():
                hf_hub_download(model, "config.json")
    except Exception as error:
        raise diagnose(model, error) from error


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Keep the libraries' chatter off stderr, and turn their failures into one message."""
    check_model_name(model)
    # transformers would fetch .bin weights and then the same again as safetensors.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    import transformers

    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        yield
    except CapvarError:
        raise
    except Exception as error:  # each library on the way has errors of its own
        # transformers swallows some network faults, and then reports a missing file.
        check_obtainable(model)
        raise diagnose(model, error) from error


def download_bytes(model: str) -> int | None:
    """The size of the weights that are still to be fetched, or None where that is unknown."""
    from huggingface_hub import HfApi, try_to_load_from_cache

    names = (*_WEIGHTS, *(f"{name}.index.json" for name in _WEIGHTS))
    if Path(model).is_dir() or any(
        isinstance(try_to_load_from_cache(model, name), str) for name in names
    ):
        return 0
    sizes: Counter[str] = Counter()
    with suppress(Exception):  # loading will say what is wrong with the network or the name
        for file in HfApi().model_info(model, files_metadata=True, timeout=10).siblings or ():
            sizes[Path(file.rfilename).suffix] += 0 if "/" in file.rfilename else file.size or 0
    return sizes[".safetensors"] or sizes[".bin"] or 10**6 * KNOWN_MEGABYTES.get(model, 0) or None


def size_in_words(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(1, round(size / 1e6))} MB"


def announce_download(model: str) -> None:
    """Say how large a model is, unless it is already here."""
    if (size := download_bytes(model)) != 0:
        log.say(f"fetching {model}" + (f" (about {size_in_words(size)})" if size else ""))
