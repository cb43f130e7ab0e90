"""Where a torch model runs, and in which precision."""

from typing import Any, NamedTuple

from capvar_cli.errors import UsageError


class Placement(NamedTuple):
    device: str
    dtype: Any  # for weights that are only run; those that learn stay in float32
    has_bfloat: bool  # whether the device has the instructions that make bfloat16 fast

    def autocast(self, on_cpu: bool) -> Any:
        """A block that computes in bfloat16 where that is fast, and on a CPU only if asked."""
        import torch

        is_enabled = self.has_bfloat and (on_cpu or self.device != "cpu")
        return torch.autocast(self.device if is_enabled else "cpu", torch.bfloat16, is_enabled)


def placement(device: str) -> Placement:
    """The device and the precision for `--device`. Every torch model asks here.

    A checkpoint's own bfloat16 is never taken: without avx512_bf16 it is 100 times slower.
    """
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if device == "auto":
        device = next((name for name, is_present in present.items() if is_present), "cpu")
    if not present.get(device, True):
        raise UsageError(f"--device {device}: this machine has no such device. Use --device cpu.")
    if device == "cpu":
        return Placement(
            device, torch.float32, bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        )
    if device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return Placement(device, torch.bfloat16, True)
    return Placement(device, torch.float16, False)
