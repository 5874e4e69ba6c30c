"""Builds examples/client, and a client that crowds lull, from the working tree's contents.

A build of lull takes minutes, so there are two: plain Bazel with MODULE.bazel, and bazelw with
WORKSPACE. The other two pairs are only analysed.
"""

import shutil
from pathlib import Path

from tests.clients.client import ROOT, ClientTest, environment, output_of, run, system_compiler
from tests.clients.workspace import Release, Workspace

# Each would break or slow lull, if it reached lull's sources.
OWN_OPTIONS = """
build -c dbg --copt=-O0 --copt=-ffast-math --copt=-fvisibility=hidden --copt=-iquote.
build --spawn_strategy=local  # A sandbox would hide the headers that must not be found.
"""
OWN_REPOSITORY = '''
new_local_repository(name = "{name}", path = "{prefix}", build_file_content = """
load("@rules_cc//cc:defs.bzl", "cc_library")
package(default_visibility = ["//visibility:public"])
[cc_library(
    name = name,
    hdrs = glob(["include/%s/**" % folder for folder in folders]),
    includes = ["include"],
    linkopts = ["-L{prefix}/lib", "-Wl,-rpath,{prefix}/lib"] + ["-l" + l for l in libraries],
) for name, folders, libraries in [
    ("tbb", ["oneapi"], ["tbb"]),
    ("libraries", ["absl", "hwy"], ["hwy"] + ["absl_" + l for l in [
        "city", "hash", "low_level_hash", "raw_hash_set", "raw_logging_internal", "strings",
        "throw_delegate",
    ]]),
]]
""")
'''


class BazelTest(ClientTest):
    release: Release

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.release = Release(cls.scratch)

    @classmethod
    def new_workspace(cls, *, bzlmod: bool, wrapper: bool) -> Workspace:
        workspace = Workspace(cls.scratch / f"{bzlmod}-{wrapper}", bzlmod=bzlmod, wrapper=wrapper)
        workspace.depend_on(cls.release, "git")
        cls.addClassCleanup(workspace.bazel, "clean", "--expunge")  # Stops the server too.
        return workspace


class WrapperTest(BazelTest):
    def test_trains_from_workspace(self) -> None:
        workspace = self.new_workspace(bzlmod=False, wrapper=True)
        for kind in "git", "archive":
            workspace.depend_on(self.release, kind)
            self.assert_trained(workspace.bazel("run", "//:train"))

    def test_resolves_from_module(self) -> None:
        self.new_workspace(bzlmod=True, wrapper=True).bazel("build", "--nobuild", "//:train")


class PlainBazelTest(BazelTest):
    workspace: Workspace
    repositories: str

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.workspace = cls.new_workspace(bzlmod=True, wrapper=False)
        shutil.copytree(ROOT / "tests/clients/crowded", cls.workspace.folder, dirs_exist_ok=True)
        with (cls.workspace.folder / ".bazelrc").open("a") as rc:
            rc.write(OWN_OPTIONS)
        cls.repositories = (
            "new_local_repository = use_repo_rule("
            '"@bazel_tools//tools/build_defs/repo:local.bzl", "new_local_repository")'
        )
        for name, spec in ("own", "own_libraries.yml"), ("old", "old_tbb.yml"):
            prefix = environment(f"tests/clients/{spec}")
            cls.repositories += OWN_REPOSITORY.format(name=name, prefix=prefix)
        cls.workspace.depend_on(cls.release, "git", cls.repositories)
        cls.workspace.bazel("build", "//:all")

    def built(self, name: str) -> Path:
        return self.workspace.folder / "bazel-bin" / name

    def test_trains_from_module(self) -> None:
        for kind in "archive", "git":
            self.workspace.depend_on(self.release, kind, self.repositories)
            self.assert_trained(self.workspace.bazel("run", "//:train"))

    def test_generates_with_the_models(self) -> None:
        self.assertIn("5 tokens", self.workspace.bazel("run", "//:generate"))

    def test_exchanges_an_onnx_file(self) -> None:
        self.assertIn("18", self.workspace.bazel("run", "//:exchange").splitlines())

    def test_draws_a_plot(self) -> None:
        self.assertIn("(400, 640, 3)", self.workspace.bazel("run", "//:draw").splitlines())

    def test_resolves_from_workspace(self) -> None:
        self.new_workspace(bzlmod=False, wrapper=False).bazel("build", "--nobuild", "//:train")

    def test_compiles_lull_with_the_clients_compiler_and_its_own_options(self) -> None:
        actions = self.workspace.bazel(
            "aquery",
            r'inputs(".*/graph/program/program_0\.cc", mnemonic(CppCompile, deps(//:train)))',
        )
        self.assertIn(" -O2 ", actions)
        self.assertNotRegex(actions, r"-O0|-ffast-math|-fvisibility|-iquote\.")
        if system_compiler():
            self.assertNotIn(str(environment()), actions)

    def test_keeps_its_own_headers_abseil_and_highway(self) -> None:
        self.assertRegex(
            output_of(self.built("crowded")),
            r"^headers 3\nabseil 20240722\nhighway 1.1\nproduct 500\nnan 1\ncaught matmul",
        )

    def test_runs_its_own_tasks_on_lulls_tbb_or_a_newer_one(self) -> None:
        for tbb, version in ("lulls", "2022.3"), ("newer", "2023.1"):
            for arguments in [], ["scheduler"]:
                output = output_of(self.built(f"tasks_on_{tbb}_tbb"), *arguments)
                self.assertIn(f"total 3200 on {version}", output)

    def test_an_older_tbb_is_a_clear_error(self) -> None:
        for arguments in [], ["scheduler"]:
            done = run(self.built("tasks_on_older_tbb"), *arguments)
            self.assertEqual(done.returncode, 1, done.stderr)
            self.assertRegex(done.stderr, r"lull needs oneTBB 2022.3 or newer.*/libtbb.so.12")
