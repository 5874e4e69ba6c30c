"""A copy of examples/client outside the checkout, and the Bazel that builds it."""

import shutil
import time
from pathlib import Path

from tests.clients.client import (
    EXAMPLE,
    ROOT,
    environment,
    output_of,
    system_compiler,
    system_tool,
    user_variables,
)

STALE_SECONDS = 14 * 24 * 3600


class Release:
    """The working tree's files, as a git repository and as an archive."""

    def __init__(self, folder: Path) -> None:
        git = environment() / "bin/git"
        repository, archive = folder / "lull.git", folder / "lull-source.tar.gz"
        output_of(git, "init", "--bare", repository)
        here: list[str | Path] = [git, "--git-dir", repository, "--work-tree", ROOT]
        author = ["-c", "user.name=test", "-c", "user.email=test", "-c", "commit.gpgsign=false"]
        output_of(*here, "add", "--all")
        output_of(*here, *author, "commit", "--no-verify", "--message=Release")
        output_of(*here, "archive", "--prefix=lull/", "--output", archive, "HEAD")
        commit = output_of(*here, "rev-parse", "HEAD")
        self.attributes = {
            "git": f'remote = "{repository.as_uri()}", commit = "{commit}"',
            "archive": f'urls = ["{archive.as_uri()}"], strip_prefix = "lull"',
        }


def disk_cache() -> Path:
    """Lets a run reuse what earlier ones compiled, though each has a new workspace."""
    folder = environment().parent / "client-builds"
    for file in folder.glob("*/*/*"):
        if file.stat().st_mtime < time.time() - STALE_SECONDS:
            file.unlink()
    return folder


class Workspace:
    def __init__(self, folder: Path, *, bzlmod: bool, wrapper: bool) -> None:
        self.folder = folder / "client"
        self.bzlmod = bzlmod
        self.variables = user_variables()
        shutil.copytree(EXAMPLE, self.folder, ignore=shutil.ignore_patterns("bazel-*"))
        with (self.folder / ".bazelrc").open("a") as rc:
            print(f'common --enable_bzlmod={bzlmod} "--disk_cache={disk_cache()}"', file=rc)
            print("common --noshow_progress", file=rc)
        self.command: list[str | Path] = [ROOT / "bazelw"] if wrapper else self._plain_bazel()
        self.command.append(f"--output_base={folder / 'output'}")

    def _plain_bazel(self) -> list[str | Path]:
        prefix = environment()
        if system_tool("git") is None:
            self.variables["PATH"] += f":{prefix}/bin"
        if system_compiler() is None:
            self.variables["CC"] = str(prefix / "bin/x86_64-conda-linux-gnu-gcc")
            self.variables["PATH"] += f":{prefix}/x86_64-conda-linux-gnu/bin"
        return [
            prefix / "bin/bazel-real",
            f"--server_javabase={prefix}/lib/jvm",
            f"--output_user_root={prefix}/share/bazel",
            # In place of a network.
            "--bazelrc=" + output_of(ROOT / "tools/stand_ins.sh", prefix),
        ]

    def depend_on(self, release: Release, kind: str, more: str = "") -> None:
        """Replaces the example's path to lull by a "git" URL or an "archive"."""
        file = "MODULE.bazel" if self.bzlmod else "WORKSPACE"
        if self.bzlmod:
            old, new = "local_path_override(", f"{kind}_override("
        else:
            module, rule = ("git", "git_repository") if kind == "git" else ("http", "http_archive")
            old = "local_repository("
            new = f'load("@bazel_tools//tools/build_defs/repo:{module}.bzl", "{rule}")\n{rule}('
        text = (EXAMPLE / file).read_text().replace(old, new)
        text = text.replace('path = "../.."', release.attributes[kind])
        (self.folder / file).write_text(text + more)

    def bazel(self, *arguments: str) -> str:
        return output_of(*self.command, *arguments, cwd=self.folder, env=self.variables)
