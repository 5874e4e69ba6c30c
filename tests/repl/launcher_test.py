"""lull-repl as a package installs it."""

import os
import re
import shutil
from pathlib import Path

from tests.repl.driver import ROOT, ReplTest

CLING = Path(shutil.which("cling"))


class LauncherTest(ReplTest):
    def setUp(self):
        super().setUp()
        self.package = self.folder / "package"
        shutil.copytree(ROOT / "lull", self.package / "include/lull")
        for folder, files in {
            "bin": ["repl/lull-repl"],
            "lib": ["liblull.so", "liblull_media.so"],
            "share/lull": ["repl/prelude.h", "repl/lull_prompt.so"],
        }.items():
            (self.package / folder).mkdir(parents=True)
            for file in files:
                shutil.copy(ROOT / file, self.package / folder)
        # A PATH with the shell's tools, and neither cling nor a compiler.
        self.tools = self.folder / "tools"
        self.tools.mkdir()
        for tool in ["bash", "cat", "dirname", "readlink", "sed"]:
            (self.tools / tool).symlink_to(shutil.which(tool, path=os.defpath))
        (self.tools / "lull-repl").symlink_to(self.package / "bin/lull-repl")
        self.env["PATH"] = str(self.tools)

    def launch(self, text="", *arguments):
        return self.run_repl(text, arguments, program=self.tools / "lull-repl")

    def test_it_uses_the_cling_on_path(self):
        (self.tools / "cling").symlink_to(CLING)
        done = self.launch("auto a = arange(3);\nauto b = a * 2;\nb")
        self.assertEqual((done.stdout, done.stderr), ("(lull::Tensor &) i64 (3,) [0 2 4]\n", ""))

    def test_a_linked_cling_reads_its_own_c_headers_and_not_the_systems(self):
        features = CLING.parent.parent / "x86_64-conda-linux-gnu/sysroot/usr/include/features.h"
        minor = re.search(r"#define\s+__GLIBC_MINOR__\s+(\d+)", features.read_text())[1]
        (self.tools / "cling").symlink_to(CLING)
        self.assertEqual(self.launch("__GLIBC_MINOR__").stdout, f"(int) {minor}\n")

    def test_a_shim_is_started_by_its_own_name(self):
        (self.tools / "shim").write_text(
            "#!/usr/bin/env bash\n"
            f'PATH=$PATH:{CLING.parent} exec {CLING.parent}/"${{0##*/}}" "$@"\n'
        )
        (self.tools / "shim").chmod(0o755)
        (self.tools / "cling").symlink_to("shim")
        self.assertEqual(self.launch("1 + 1").stdout, "(int) 2\n")

    def test_it_says_how_to_get_cling(self):
        done = self.launch()
        self.assertEqual(done.returncode, 127)
        self.assertIn("-c conda-forge cling=1.2", done.stderr)

    def test_another_version_gets_clings_own_prompt(self):
        (self.tools / "cling").write_text(
            "#!/usr/bin/env bash\n"
            f'[[ $1 == --version ]] && echo 9.9 || PATH=$PATH:{CLING.parent} exec {CLING} "$@"\n'
        )
        (self.tools / "cling").chmod(0o755)
        done = self.launch("begin_step()\narange(3)\n")
        self.assertIn("this is 9.9", done.stderr)
        self.assertIn("(lull::Tensor) i64 (3,) [0 1 2]\n", done.stdout)

    def test_bad_arguments_and_a_broken_package(self):
        self.assertIn("Usage", self.launch("", "--help").stdout)
        for arguments, message in [
            (["--fast"], "unknown option"),
            (["missing.cpp"], "cannot read missing.cpp"),
            ([self.folder], "cannot read"),
        ]:
            done = self.launch("", *arguments)
            self.assertEqual(done.returncode, 2)
            self.assertIn(message, done.stderr)
        (self.package / "lib/liblull.so").unlink()
        self.assertIn("liblull.so is missing", self.launch().stderr)
