"""Finds NVIDIA's libraries, and tells the real ones from stubs and stand-ins."""

import functools
import importlib.util
import os
import re
from pathlib import Path

REAL, STUB, STAND_IN = "real", "stub", "stand-in"

_NVIDIA = re.compile(r"lib(cuda|cublas|cudnn|cupti|cufft|curand|cusolver|cusparse|nccl|nv)")
# Stubs and stand-ins are far smaller, and reading the large libraries would take seconds.
_MAX_FAKE_BYTES = 16 << 20
# The driver's stub has no text of its own, but the driver takes tens of megabytes.
_MIN_DRIVER_BYTES = 1 << 20


def package_folders() -> list[Path]:
    """The library folders of Python's `nvidia` packages, which PyTorch uses too."""
    spec = importlib.util.find_spec("nvidia")
    roots = (spec and spec.submodule_search_locations) or []
    return [folder for root in roots for folder in sorted(Path(root).glob("*/lib"))]


def toolkit() -> Path:
    return Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


def search_variables() -> dict[str, str]:
    """What makes lull find the libraries, and makes them find each other."""

    def extended(name: str, folders: list[Path]) -> str:
        return ":".join(filter(None, [os.environ.get(name), *map(str, folders)]))

    packages = package_folders()
    return {
        "LULL_CUDA_PATH": extended("LULL_CUDA_PATH", packages),
        "LD_LIBRARY_PATH": extended("LD_LIBRARY_PATH", [*packages, toolkit() / "lib64"]),
    }


def loaded_in(trace: str) -> set[Path]:
    """NVIDIA's libraries in what the loader wrote under LD_DEBUG=files."""
    paths = map(Path, re.findall(r"calling init: (.+)", trace))
    return {path.resolve() for path in paths if _NVIDIA.match(path.name)}


@functools.cache
def kind_of(library: Path) -> str:
    size = library.stat().st_size
    content = library.read_bytes() if size <= _MAX_FAKE_BYTES else b""
    if b"CUDA simulator: " in content:
        return STAND_IN
    is_hollow_driver = library.name.startswith("libcuda.") and size < _MIN_DRIVER_BYTES
    return STUB if is_hollow_driver or b"the stub version of" in content else REAL
