"""Where a model runs, and in which precision."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from capvar_cli.errors import UsageError
from capvar_cli.records import log

OTHER_TORCH = " For an NVIDIA GPU, install the torch that fits it and its driver: see pytorch.org."


class Placement(NamedTuple):
    device: str
    precision: str  # for weights that are only run; those that learn stay in float32
    has_bfloat: bool  # whether the device has the instructions that make bfloat16 fast

    def autocast(self, on_cpu: bool) -> Any:
        """A block that computes in bfloat16 where that is fast, and on a CPU only if asked."""
        import torch

        is_enabled = self.has_bfloat and (on_cpu or self.device != "cpu")
        return torch.autocast(self.device if is_enabled else "cpu", torch.bfloat16, is_enabled)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def load_cublas() -> None:
    """CTranslate2 needs cuBLAS 12, where torch brings 13, and does not look for pip's copy."""
    name = "cublas64_12.dll" if sys.platform == "win32" else "libcublas.so.12"
    packaged = (file for top in sys.path for file in Path(top).glob(f"nvidia/cublas/*/{name}"))
    for library in (*packaged, name):
        with suppress(OSError):
            ctypes.CDLL(str(library), winmode=0 if library == name else None)  # 0 searches PATH
            return
    raise UsageError("--device cuda needs cuBLAS 12. Run: pip install nvidia-cublas-cu12")


def _failure_on(device: str) -> str | None:
    """torch also lists a GPU that it has no code for, or whose memory is full."""
    import torch

    try:
        ones = torch.ones(2, 2, device=device)
        (ones @ ones).sum().item()
    except RuntimeError as error:
        return str(error).partition("\n")[0].rstrip(".")
    return None


def placement(device: str, precision: str = "auto") -> Placement:
    """What `--device` and `--precision` come to. Every torch model asks here.

    A checkpoint's own bfloat16 is never taken: without avx512_bf16 it is 100 times slower.
    """
    import torch

    if precision == "int8":
        if device not in ("auto", "cpu"):
            raise UsageError(f"--precision int8 runs on a CPU. Leave out --device {device}.")
        device = "cpu"
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    is_auto, obstacle = device == "auto", None
    if is_auto:
        device = next((name for name, is_present in present.items() if is_present), "cpu")
    if device != "cpu":
        obstacle = _failure_on(device) if present[device] else "this machine has no such device"
    if obstacle:
        remedy = OTHER_TORCH if device == "cuda" else ""
        if not is_auto:
            raise UsageError(f"--device {device}: {obstacle}. Use --device cpu.{remedy}")
        log.warn(f"{device} fails ({obstacle}), so the CPU is used.{remedy}", kind="GPU fails")
        device = "cpu"
    if device == "cpu":
        has_bfloat, fastest = bool(torch.cpu.get_capabilities().get("avx512_bf16")), "int8"
    else:
        has_bfloat = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        fastest = "bfloat16" if has_bfloat else "float16"
    if precision == "bfloat16" and not has_bfloat:
        raise UsageError(f"the {device} here has no fast bfloat16. Leave out --precision.")
    return Placement(device, fastest if precision == "auto" else precision, has_bfloat)
