#!/usr/bin/env python3
"""Checks the format and style of C++, Bazel, shell and Python files with the pinned tools."""

from __future__ import annotations

import argparse
import functools
import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import api_reference

ROOT = Path(__file__).resolve().parents[1]
# These need headers that are not in the pinned environment, or another workspace's include path.
BUILT_ELSEWHERE = (Path("bench/peers/libtorch_peer.cc"), Path("tests/clients/crowded/crowded.cc"))
# These forward to the native rules, which all other files must load, as Bazel 9 requires.
STAND_INS = Path("tools/offline")
# Also matches Highway's "#define HWY_TARGET_INCLUDE".
QUOTED_INCLUDE = re.compile(r'^\s*#\s*(?:include|define \w+)\s+"([^"]+)"', re.MULTILINE)


@functools.cache
def prefix(name: str = "environment") -> Path:
    """One of the pinned environments in tools/, which is installed on first use."""
    command = [ROOT / "tools/conda_env.sh", ROOT / f"tools/{name}.yml"]
    return Path(subprocess.check_output(command, text=True).strip())


def cuda_options() -> list[str]:
    """For the sources that include the CUDA toolkit's headers."""
    toolkit = prefix("cuda")
    return [
        f"-isystem{toolkit}/include",
        f"-isystem{toolkit}/targets/x86_64-linux/include",
        f'-DLULL_CUDA_LIBRARIES="{toolkit}/lib"',
    ]


def files_under(path: Path) -> Iterator[Path]:
    """Skips Bazel's links, and hidden folders other than .ci."""
    if path.is_file():
        yield path
    elif not path.is_symlink() and (path.name == ".ci" or not path.name.startswith((".", "__"))):
        for child in sorted(path.iterdir()):
            yield from files_under(child)


def language(path: Path) -> str | None:
    if path.suffix in (".cc", ".h"):
        return "c++"
    if path.suffix in (".bazel", ".bzl") or path.name in ("BUILD", "WORKSPACE"):
        return "bazel"
    if path.suffix == ".py":
        return "python"
    if path.suffix == ".sh" or (not path.suffix and is_bash_script(path)):
        return "shell"
    return None


def is_bash_script(path: Path) -> bool:
    with path.open("rb") as file:
        return re.match(rb"#!.*\bbash\b", file.readline(100)) is not None


def run(tool: str, options: Sequence[str], files: Sequence[Path], last: Sequence[str] = ()) -> bool:
    """Returns whether the tool passed, and shows its output only if it did not."""
    if not files:
        return True
    folder = prefix("tidy") if tool == "clang-tidy" else prefix()
    command = [str(folder / "bin" / tool), *options, *map(str, files), *last]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        print(done.stdout, end="", flush=True)
    return done.returncode == 0


def with_project_headers(source: Path) -> set[Path]:
    """The source, and the project's files that it includes, directly or not."""
    found, pending = {source}, [source]
    while pending:
        for header in map(Path, QUOTED_INCLUDE.findall(pending.pop().read_text())):
            if header not in found and header.is_file():
                found.add(header)
                pending.append(header)
    return found


def compiler_options() -> list[str]:
    sysroot = next(prefix().glob("*-conda-linux-gnu/sysroot"))
    return [
        "-std=c++20",
        "-DNDEBUG",
        "-I.",
        f"-isystem{prefix()}/include",
        f"-isystem{prefix()}/include/freetype2",
        f"--gcc-toolchain={prefix()}",
        f"--target={sysroot.parent.name}",
        f"--sysroot={sysroot}",
    ]


def tidy_one(source: Path) -> bool:
    """Runs clang-tidy, unless the same inputs have passed before."""
    # The options name the environment, and so stand for the system headers.
    options = compiler_options() + (cuda_options() if "cuda" in source.parts else [])
    if source.parts[0] == "repl":
        options.append(f"-isystem{prefix()}/include/cling/UserInterface")
    if source.parts[0] == "mpi":
        options.append(f"-isystem{prefix('mpi')}/include")
    digest = hashlib.sha256(repr(options).encode())
    for path in Path(".clang-tidy"), Path("tools/tidy.yml"), *sorted(with_project_headers(source)):
        digest.update(repr((str(path), path.read_bytes())).encode())
    stamp = prefix().parent / "clang-tidy" / digest.hexdigest()
    if stamp.exists():
        return True
    if not run("clang-tidy", ["--quiet"], [source], ["--", *options]):
        return False
    stamp.parent.mkdir(exist_ok=True)
    stamp.touch()
    return True


def tidy(files: Sequence[Path]) -> bool:
    """Checks a header through the sources that include it."""
    sources = [
        path
        for path in files_under(Path())
        if path.suffix == ".cc"
        and path not in BUILT_ELSEWHERE
        and not with_project_headers(path).isdisjoint(files)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(tidy_one, sources)))


def reference_is_current(*, fix: bool) -> bool:
    page = api_reference.render(prefix() / "bin/clang-format")
    if fix:
        api_reference.PAGE.write_text(page)
    return api_reference.PAGE.read_text() == page


def lint(files: Sequence[Path], *, fix: bool, with_tidy: bool) -> Iterator[tuple[str, bool]]:
    """Yields each check's name, and whether it passed."""
    cpp, bazel, shell, python = (
        [path for path in files if language(path) == name]
        for name in ("c++", "bazel", "shell", "python")
    )
    yield "clang-format", run("clang-format", ["-i"] if fix else ["--dry-run", "--Werror"], cpp)
    mode = "--mode=fix" if fix else "--mode=check"
    own = [path for path in bazel if not path.is_relative_to(STAND_INS)]
    yield (
        "buildifier",
        run("buildifier", [mode], bazel) and run("buildifier", [mode, "--lint=warn"], own),
    )
    yield "shellcheck", run("shellcheck", ["--external-sources"], shell)
    yield "ruff format", run("ruff", ["format"] if fix else ["format", "--diff"], python)
    yield "ruff check", run("ruff", ["check", "--fix"] if fix else ["check"], python)
    yield "mypy", run("mypy", ["--strict"], [path for path in python if path.parts[0] != "tests"])
    yield f"{api_reference.PAGE} follows the headers", reference_is_current(fix=fix)
    if with_tidy:
        yield "clang-tidy", tidy(cpp)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders (default: all)")
    parser.add_argument("--fix", action="store_true", help="format the files in place")
    parser.add_argument("--no-tidy", action="store_true", help="skip clang-tidy, the slow check")
    args = parser.parse_args()
    paths = [path.resolve() for path in args.paths] or [ROOT]
    for path in paths:
        if not path.exists() or not path.is_relative_to(ROOT):
            parser.error(f"{path} is not a file or folder of this project")

    if os.environ.get("LULL_CACHE"):  # It may be relative to the folder that is about to change.
        os.environ["LULL_CACHE"] = str(Path(os.environ["LULL_CACHE"]).absolute())
    os.chdir(ROOT)
    files = [file for path in paths for file in files_under(path.relative_to(ROOT))]
    failed = False
    for name, passed in lint(files, fix=args.fix, with_tidy=not args.no_tidy):
        print(f"{name}: {'ok' if passed else 'FAILED'}", flush=True)
        failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
