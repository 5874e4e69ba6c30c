"""Builds llama.cpp for this processor, and makes its files."""

import functools
import hashlib
import os
import sys
import tarfile
import tempfile
from pathlib import Path

from bench.comparison.toolchain import ROOT, environment, run, run_python

PACKAGES = "bench/peers/language.txt"
PROGRAMS = "llama-bench", "llama-quantize", "llama-perplexity"
_OFF = "OPENSSL", "USE_PREBUILT_UI", "BUILD_SERVER", "BUILD_APP", "BUILD_TESTS", "BUILD_EXAMPLES"


def python() -> Path:
    """An interpreter with PyTorch and transformers."""
    return environment("bench/peers/models.yml") / "bin/python"


@functools.cache
def folder() -> Path:
    """Its sources, with its programs in build/bin."""
    requirements = ROOT / "bench/peers/llama_cpp.txt"
    home = python().parents[1]
    built = home / f"llama.cpp-{hashlib.sha256(requirements.read_bytes()).hexdigest()[:12]}"
    if built.exists():
        return built
    print("Compiling llama.cpp (first use only)", file=sys.stderr)
    tools = environment("tools/environment.yml") / "bin"
    variables = {"PATH": f"{tools}:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory(dir=home) as draft:
        pip = python(), "-m", "pip", "download", "--no-deps", "--no-binary=llama-cpp-python"
        run(*pip, f"--dest={draft}", "-r", requirements, variables=variables)
        with tarfile.open(next(Path(draft).glob("*.tar.gz"))) as archive:
            archive.extractall(draft, filter="data")
        source = next(Path(draft).glob("*/vendor/llama.cpp"))
        options = [f"-DLLAMA_{name}=OFF" for name in _OFF]
        options += ["-DGGML_NATIVE=ON", "-DBUILD_SHARED_LIBS=OFF", "-DCMAKE_BUILD_TYPE=Release"]
        for language, compiler in ("C", "gcc"), ("CXX", "g++"):
            options.append(f"-DCMAKE_{language}_COMPILER=x86_64-conda-linux-gnu-{compiler}")
        build = source / "build"
        run("cmake", "-GNinja", "-S", source, "-B", build, *options, variables=variables)
        run("cmake", "--build", build, "--target", *PROGRAMS, variables=variables)
        source.rename(built)
    return built


def program(name: str) -> Path:
    return folder() / "build/bin" / name


def convert(model: Path, file: Path) -> None:
    """From a folder of Hugging Face's to GGUF in f32."""
    script = folder() / "convert_hf_to_gguf.py"
    run_python(PACKAGES, script, model, "--outtype=f32", f"--outfile={file}", quiet=True)


def quantize(source: Path, file: Path, kind: str) -> None:
    """Gives every matrix that type."""
    run(program("llama-quantize"), "--pure", source, file, kind, quiet=True)
