"""Builds a folder that tests and times lull on a GPU host with no Bazel and no network."""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from gpu_bundle.packing import libraries_of, pack
from gpu_bundle.test_groups import SMOKE

ROOT = Path(__file__).resolve().parents[2]
# Of the source tree and the bundle together, which is what travels to the host.
MAX_BYTES = 64 << 20
PROGRAMS = ("evidence", "profile", "timing")
MODULES = (
    "bench/comparison/checks.py",
    "bench/comparison/targets.py",
    "bench/comparison/toolchain.py",
    "bench/gpu_targets.py",
    "bench/peers/data_stream.py",
    "bench/peers/pytorch*.py",
    "tools/gpu_bundle/*.py",
)


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True)


def bazel(verb: str, *arguments: str) -> str:
    return output_of(ROOT / "bazelw", verb, "--config=cuda", *arguments)


def on_real_gpu(rule: dict[str, Any], name: str) -> list[str]:
    """The value of a rule's list under --define=gpu=real."""
    attribute = next(each for each in rule["attribute"] if each["name"] == name)
    parts = [attribute]
    for selector in attribute.get("selectorList", {}).get("elements", []):
        branches = {entry["label"]: entry for entry in selector["entries"]}
        parts.append(branches.get("//tests/cuda:real_gpu") or branches["//conditions:default"])
    return [value for part in parts for value in part.get("stringListValue", [])]


def gpu_tests() -> dict[str, list[str]]:
    """The arguments of each test that runs without the simulator, by its name."""
    query = "--output=streamed_jsonproto", "--noproto:flatten_selects", "tests(//tests/cuda:all)"
    rules = [json.loads(line)["rule"] for line in bazel("query", *query).splitlines()]
    tests: dict[tuple[str, ...], tuple[str, list[str]]] = {}
    for rule in sorted(rules, key=lambda rule: rule["name"]):
        if not on_real_gpu(rule, "data"):
            # Some differ only in how the simulator runs them.
            code, arguments = on_real_gpu(rule, "deps"), on_real_gpu(rule, "args")
            tests.setdefault((*code, *arguments), (rule["name"].partition(":")[2], arguments))
    return dict(tests.values())


def write_bundle(folder: Path, tests: dict[str, list[str]]) -> None:
    paths = {f"bin/{name}": ("bench", name) for name in PROGRAMS}
    paths |= {f"tests/{name}": ("tests/cuda", name) for name in tests}
    bazel("build", "--show_result=0", *(f"//{package}:{name}" for package, name in paths.values()))
    files = {name: ROOT.joinpath("bazel-bin", *path) for name, path in paths.items()}
    files |= {f"lib/{name}": path for name, path in libraries_of(files.values()).items()}

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    commit = output_of("git", "describe", "--always", "--dirty").strip()
    manifest = {"commit": commit, "tests": tests}
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")
    pack(folder / "programs.tar.gz", files, Path(sys.prefix))
    shutil.copy(ROOT / "tools/gpu_bundle/run", folder)
    for source in (path for pattern in MODULES for path in ROOT.glob(pattern)):
        copy = folder / "python" / str(source.relative_to(ROOT)).removeprefix("tools/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)


def check_size(folder: Path, max_bytes: int = MAX_BYTES) -> str:
    """Returns the sizes in words, and exits if they are over the limit."""
    names = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    tree, bundle = (
        sum(path.stat().st_size for path in paths if path.is_file())
        for paths in ((ROOT / name for name in names.split("\0")), folder.rglob("*"))
    )
    sizes = f"{bundle / 2**20:.1f} MiB, and {(tree + bundle) / 2**20:.1f} with the source tree"
    if tree + bundle >= max_bytes:
        sys.exit(f"The bundle takes {sizes}, but the limit is {max_bytes / 2**20:g}.")
    return sizes


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/gpu_bundle/build", description=__doc__)
    parser.add_argument("tests", nargs="*", help="tests of //tests/cuda (default: all for a GPU)")
    parser.add_argument(
        "--out", type=Path, default=ROOT / ".gpu-bundle", help="(default: .gpu-bundle)"
    )
    args = parser.parse_args()
    if args.out.exists() and not (args.out / "manifest.json").exists():
        parser.error(f"{args.out} exists and is not a bundle, so it will not be replaced")
    tests = gpu_tests()
    if unknown := set(args.tests) - set(tests):
        parser.error(f"unknown test '{unknown.pop()}'; choose from {', '.join(tests)}")
    write_bundle(args.out, {name: tests[name] for name in [SMOKE, *(args.tests or tests)]})
    print(f"The bundle takes {check_size(args.out)}. On the GPU host: {args.out}/run --help")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"tools/gpu_bundle/build: {error.cmd[0]} exited with status {error.returncode}")
