"""Packs programs that Bazel built, with their libraries, so that they run from any folder."""

import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

# The C library must be the host's own, which its loader and NVIDIA's driver go with.
_GLIBC = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|util))\.so\.\d+")


def libraries_of(programs: Iterable[Path]) -> dict[str, Path]:
    """What the programs need beside the C library, by the name under which they ask for it."""
    found: dict[str, Path] = {}
    for program in programs:
        listing = subprocess.check_output(["ldd", program.resolve()], text=True)
        for name, path in re.findall(r"^\s*(\S+) => (.*?)(?: \(0x\w+\))?$", listing, re.MULTILINE):
            if path == "not found":
                raise FileNotFoundError(f"{program} needs {name}, which is not found")
            if not _GLIBC.fullmatch(Path(name).name):
                found.setdefault(name, Path(path))
    return found


def pack(archive: Path, files: Mapping[str, Path], tools: Path) -> None:
    """Each name is one folder deep, and libraries go in lib/. `tools` is the build environment."""
    strip = next(tools.glob("bin/*-conda-linux-gnu-strip"))
    with (
        tempfile.TemporaryDirectory() as stage,
        tarfile.open(archive, "w:gz", compresslevel=6) as tar,
    ):
        copy = Path(stage, "copy")
        for name, source in sorted(files.items()):
            shutil.copyfile(source, copy)
            copy.chmod(0o755)
            # Stripping damages a library whose symbols patchelf has renamed.
            if not source.name.startswith("liblull"):
                subprocess.run([strip, "--strip-debug", copy], check=True)
            # An RPATH, unlike a RUNPATH, comes before the host's LD_LIBRARY_PATH.
            rpath = "--force-rpath", "--set-rpath", "$ORIGIN/../lib"
            subprocess.run([tools / "bin/patchelf", *rpath, copy], check=True)
            tar.add(copy, name)
