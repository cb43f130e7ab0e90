"""With stand-ins for a GPU and its libraries."""

import ctypes
import shutil
import subprocess
import sys

import ctranslate2
import pytest
import tiny_models
import torch
from PIL import Image

import capvar_cli
from capvar_cli import CapvarError, UsageError

LOAD = """
import ctypes
from capvar_cli.models.devices import load_cublas
load_cublas()
print(ctypes.CDLL("libcublas.so.12").version())  # by its name alone, as CTranslate2 asks for it
"""


@pytest.fixture
def caption(tmp_path, monkeypatch):
    """Captions on a machine that lists a GPU."""
    tiny_models.tiny_captioner(tmp_path, "git")
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    options = {"model": str(tmp_path), "max_tokens": 3, "no_cache": True}
    return lambda device: capvar_cli.caption(tmp_path / "a.png", device=device, **options)


def stand_in_for_the_gpu(monkeypatch, fault=None):
    def ones(*shape, device=None, **options):
        if device == "cuda" and fault:
            raise RuntimeError(fault)
        return real(*shape, device=None if device == "cuda" else device, **options)

    real = torch.ones
    monkeypatch.setattr(torch, "ones", ones)


def test_auto_passes_over_a_gpu_that_torch_has_no_code_for(caption, monkeypatch, capsys):
    stand_in_for_the_gpu(monkeypatch, "CUDA error: no kernel image is available\nSearch for it.")
    assert caption("auto") == caption("cpu")
    assert "no kernel image" in capsys.readouterr().err
    with pytest.raises(UsageError, match=r"no kernel image.*install the torch that fits"):
        caption("cuda")


def test_auto_passes_over_a_gpu_that_is_too_small(caption, monkeypatch):
    stand_in_for_the_gpu(monkeypatch)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (10**9, 2 * 10**9))
    assert caption("auto") == caption("cpu")
    with pytest.raises(CapvarError, match=r"the GPU has 1\.0 GB free"):
        caption("cuda")


def test_without_cublas_12_cuda_says_what_to_install(monkeypatch):
    def load(name, *arguments, **options):
        if "cublas" in str(name):
            raise OSError(f"{name}: cannot open shared object file")
        return real(name, *arguments, **options)

    real = ctypes.CDLL
    monkeypatch.setattr(ctypes, "CDLL", load)
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    with pytest.raises(UsageError, match="pip install nvidia-cublas-cu12"):
        capvar_cli.parse_sg([{"text": "A dog on a sofa"}], device="cuda")
    assert capvar_cli.parse_sg([{"text": "A dog on a sofa"}])[0]["graph"]["objects"]


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs a compiler")
def test_the_cublas_that_pip_installs_is_found(tmp_path):
    (folder := tmp_path / "nvidia/cublas/lib").mkdir(parents=True)
    build = "cc -shared -x c - -Wl,-soname,libcublas.so.12 -o libcublas.so.12".split()
    subprocess.run(build, input=b"int version(void) { return 12; }", cwd=folder, check=True)
    result = subprocess.run([sys.executable, "-c", LOAD], cwd=tmp_path, capture_output=True)
    assert result.stdout == b"12\n", result.stderr
