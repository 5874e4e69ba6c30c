"""Tests tools/conda_env.sh and bazelw, with stand-ins for the installers and Bazel."""

import hashlib
import platform
from pathlib import Path

from tests.tools.machine import ROOT, MachineTest

# Logs its call and makes an environment, pausing half way while ~/hold exists.
INSTALLER = r"""
echo "${0##*/} $*" >>~/calls
while [[ $1 != --prefix ]]; do shift; done
mkdir "$2" "$2/bin"
mkdir -p "$2/share/bazel/install/0/platforms"
touch ~/started
while [[ -e ~/hold ]]; do sleep 0.01; done
echo "An installer's chatter"
cat >"$2/bin/bazel-real" <<'END'
#!/usr/bin/env bash
printf '%s\n' "$PWD" "$LULL_PREFIX" "$@"
exit "${BAZEL_STATUS:-0}"
END
chmod +x "$2/bin/bazel-real"
"""
MICROMAMBA = "micromamba-linux-" + ("aarch64" if platform.machine() == "aarch64" else "64")


class CondaEnvTest(MachineTest):
    def setUp(self):
        super().setUp()
        self.variables["LULL_MICROMAMBA_URL"] = self.url
        self.spec = self.home / "spec.yml"
        self.spec.write_text("dependencies: [a]\n")

    def start_setup(self):
        return self.start(ROOT / "tools/conda_env.sh", self.spec)

    def assert_whole(self, process):
        prefix = Path(self.output_of(process))
        self.assertEqual(prefix.parent, self.cache)
        self.assertTrue((prefix / "bin/bazel-real").exists())
        return prefix

    def calls(self):
        return (self.home / "calls").read_text().splitlines()

    def publish_micromamba(self, digest=None):
        binary = f"#!/usr/bin/env bash\nset -eu\n{INSTALLER}".encode()
        self.server.files[MICROMAMBA] = binary
        digest = digest or hashlib.sha256(binary).hexdigest()
        self.server.files[f"{MICROMAMBA}.sha256"] = digest.encode()

    def test_downloads_micromamba_when_there_is_no_installer(self):
        self.publish_micromamba()
        self.assert_whole(self.start_setup())
        self.assertEqual(self.server.requests, [MICROMAMBA, f"{MICROMAMBA}.sha256"])

    def test_never_runs_a_download_with_a_wrong_hash(self):
        self.publish_micromamba(digest="0" * 64)
        self.assertIn("0" * 64, self.errors_of(self.start_setup()))
        self.assertFalse((self.home / "calls").exists())
        self.publish_micromamba()
        self.assert_whole(self.start_setup())

    def test_reports_a_failed_download(self):
        self.assertIn(f"could not download {self.url}", self.errors_of(self.start_setup()))

    def test_prefers_micromamba_to_mamba_to_conda(self):
        for name, verb in (
            ("conda", "env create"),
            ("mamba", "env create"),
            ("micromamba", "create"),
        ):
            self.install(name, INSTALLER)
            self.spec.write_text(f"dependencies: [for-{name}]\n")
            self.assert_whole(self.start_setup())
            self.assertRegex(self.calls()[-1], f"^{name} {verb} .*--file .*spec.yml$")
        self.assertEqual(self.server.requests, [])

    def test_installs_once(self):
        self.install("micromamba", INSTALLER)
        self.assertEqual(*(self.assert_whole(self.start_setup()) for _ in range(2)))
        self.assertEqual(len(self.calls()), 1)

    def test_a_relative_cache_gives_an_absolute_prefix(self):
        self.install("micromamba", INSTALLER)
        self.variables["LULL_CACHE"] = "elsewhere"
        self.cache = self.home / "elsewhere"
        self.assert_whole(self.start_setup())

    def test_retries_after_a_failed_install(self):
        self.install("micromamba", INSTALLER + "exit 1")
        self.assertIn("An installer's chatter", self.errors_of(self.start_setup()))
        self.install("micromamba", INSTALLER)
        self.assert_whole(self.start_setup())
        self.assertEqual(len(self.calls()), 2)

    def test_starts_over_after_an_interrupted_install(self):
        self.install("micromamba", INSTALLER)
        (self.home / "hold").touch()
        interrupted = self.start_setup()
        self.wait_for(self.home / "started")
        self.kill(interrupted)
        (self.home / "hold").unlink()
        self.assert_whole(self.start_setup())

    def test_two_runs_at_once_share_one_install(self):
        self.install("micromamba", INSTALLER)
        (self.home / "hold").touch()
        first = self.start_setup()
        self.wait_for(self.home / "started")
        second = self.start_setup()
        self.assertIn("waiting", second.stderr.readline())
        (self.home / "hold").unlink()
        self.assertEqual(self.assert_whole(first), self.assert_whole(second))
        self.assertEqual(len(self.calls()), 1)


class BazelwTest(MachineTest):
    def setUp(self):
        super().setUp()
        self.install("micromamba", INSTALLER)

    def test_passes_arguments_unchanged_from_another_workspace(self):
        workspace = self.home / "another workspace"
        workspace.mkdir()
        arguments = ["run", "//:app", "--", "--data", "my files", "", "*"]
        output = self.output_of(self.start(ROOT / "bazelw", *arguments, cwd=workspace))
        folder, prefix, *received = output.split("\n")
        self.assertEqual(Path(folder), workspace)
        self.assertEqual(Path(prefix).parent, self.cache)
        self.assertEqual(received[-len(arguments) :], arguments)

    def test_uses_stand_ins_unless_told_not_to(self):
        def options():
            arguments = self.output_of(self.start(ROOT / "bazelw", "build")).split("\n")
            (rc,) = (a.removeprefix("--bazelrc=") for a in arguments if a.startswith("--bazelrc="))
            return Path(rc).read_text()

        self.assertIn("--override_repository=rules_cc=", options())
        self.assertIn("--override_module=rules_cc=", options())
        self.variables["LULL_STAND_INS"] = "0"
        self.assertEqual(options(), "")

    def test_exits_with_bazels_status(self):
        self.variables["BAZEL_STATUS"] = "3"
        process = self.start(ROOT / "bazelw", "test")
        process.communicate()
        self.assertEqual(process.returncode, 3)
