"""What the tests of clients share. They run outside Bazel, since they run Bazel."""

import functools
import os
import shutil
import subprocess
import tempfile
import unittest
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/client"


def run(
    *command: str | Path, cwd: Path = ROOT, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)


def output_of(*command: str | Path, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> str:
    """The standard output of a command that must succeed."""
    done = run(*command, cwd=cwd, env=env)
    if done.returncode != 0:
        raise AssertionError(f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


@functools.cache
def environment(spec: str = "tools/environment.yml") -> Path:
    return Path(output_of(ROOT / "tools/conda_env.sh", ROOT / spec))


def user_variables() -> dict[str, str]:
    """The variables of a user who has never activated lull's environment."""
    variables = {k: v for k, v in os.environ.items() if k not in ("CC", "CXX", "LULL_PREFIX")}
    variables["LULL_CACHE"] = str(environment().parent)
    folders = variables["PATH"].split(":")
    variables["PATH"] = ":".join(f for f in folders if not Path(f).is_relative_to(environment()))
    return variables


def system_tool(name: str) -> Path | None:
    found = shutil.which(name, path=user_variables()["PATH"])
    return Path(found) if found else None


@functools.cache
def system_compiler() -> Path | None:
    """The machine's own g++, unless it has none that lull supports."""
    compiler = system_tool("g++")
    if compiler and int(output_of(compiler, "-dumpversion").split(".")[0]) >= 12:
        return compiler
    print("This machine has no g++ 12 or newer, so the pinned one takes its place.")
    return None


class ClientTest(unittest.TestCase):
    scratch: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory())).resolve()

    def assert_trained(self, output: str) -> None:
        """Takes the output of examples/client/train.cc, where a guess would score one half."""
        self.assertRegex(output, r"^accuracy ")
        self.assertGreater(float(output.split()[1]), 0.97)
