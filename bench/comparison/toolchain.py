"""Installs the peers, and builds and starts the programs to compare."""

import functools
import hashlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# A machine may set these for its own OpenBLAS, and they would mislead a peer's.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_LIBTORCH_SOURCES = ("bench/peers/libtorch_peer.cc", "bench/data_stream.h", "bench/evidence.h")


class BenchmarkError(Exception):
    """A program failed or gave a wrong result, so its time does not count."""


def run(
    *command: str | Path, variables: Mapping[str, str] | None = None, quiet: bool = False
) -> str:
    """Runs a command in the repository's root, and returns its standard output."""
    inherited = {name: value for name, value in os.environ.items() if name not in _UNSET}
    done = subprocess.run(
        command,
        cwd=ROOT,
        env={**inherited, **(variables or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE if quiet else None,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        words = " ".join(map(str, command))
        raise BenchmarkError(f"{words} exited with status {done.returncode}\n{done.stderr or ''}")
    return done.stdout


@functools.cache
def environment(spec: str) -> Path:
    """The prefix of the conda-forge environment that a file describes, installed on first use."""
    return Path(run(ROOT / "tools/conda_env.sh", ROOT / spec).strip())


@functools.cache
def packages(requirements: str) -> Path:
    """A folder with those of PyPI, without their dependencies, to go beside models.yml."""
    prefix, path = environment("bench/peers/models.yml"), ROOT / requirements
    folder = prefix / f"{path.stem}-{hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=prefix) as draft:
            pip = prefix / "bin/python", "-m", "pip", "install", "--no-deps"
            run(*pip, f"--target={draft}/new", "-r", path)
            Path(draft, "new").rename(folder)
    return folder


def run_python(requirements: str, *arguments: str | Path, quiet: bool = False) -> str:
    """With PyTorch, transformers and those packages."""
    python = environment("bench/peers/models.yml") / "bin/python"
    variables = {"PYTHONPATH": str(packages(requirements))}
    return run(python, "-s", *arguments, variables=variables, quiet=quiet)


@functools.cache
def lull_program(name: str, package: str = "bench") -> Path:
    """Builds a program of lull's."""
    quiet = "--ui_event_filters=-info", "--show_result=0"
    run(ROOT / "bazelw", "build", *quiet, f"//{package}:{name}")
    return ROOT / "bazel-bin" / package / name


@functools.cache
def libtorch_program() -> Path:
    """Builds the libtorch peer, unless these sources were built before."""
    prefix = environment("bench/peers/libtorch.yml")
    command = [*_compiler(with_libtorch=True), _LIBTORCH_SOURCES[0]]
    command += [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ltorch", "-ltorch_cpu", "-lc10"]
    sources = [(ROOT / source).read_text() for source in _LIBTORCH_SOURCES]
    digest = hashlib.sha256(repr((command, sources)).encode()).hexdigest()
    program = prefix / f"libtorch_peer-{digest[:12]}"
    if not program.exists():
        print("Compiling the libtorch peer (first use only)", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=prefix) as folder:
            run(*command, "-o", f"{folder}/peer")
            Path(folder, "peer").replace(program)
    return program


def header_seconds(header: str) -> float:
    """The time to compile a file that holds only an include of lull's or libtorch's header."""
    command = _compiler(with_libtorch=header.startswith("torch/"))
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "header.cc")
        source.write_text(f"#include <{header}>\n")
        start = time.perf_counter()
        run(*command, "-c", source, "-o", source.with_suffix(".o"))
        return time.perf_counter() - start


def _compiler(*, with_libtorch: bool) -> list[str]:
    """The one compiler command that serves both libraries."""
    prefix = environment("bench/peers/libtorch.yml")
    compiler = next(prefix.glob("bin/*-conda-linux-gnu-g++"))
    command = [str(compiler), "-std=c++20", "-O2", "-DNDEBUG", "-I."]
    if with_libtorch:
        for folder in "include", "include/torch/csrc/api/include":
            command += ["-isystem", str(prefix / folder)]
    return command
