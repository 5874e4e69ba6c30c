"""What these tests share: a folder, and the prompt that Bazel has built."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

ROOT = Path.cwd()


class PromptTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="a b ")))
        variables = {
            "BUILD_WORKING_DIRECTORY": str(self.folder),
            "JUPYTER_DATA_DIR": str(self.folder / "jupyter"),
            "IPYTHONDIR": str(self.folder / "ipython"),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RUNFILES_DIR": str(ROOT.parent),
        }
        self.enterContext(mock.patch.dict(os.environ, variables))

    def repl(self, text, *arguments):
        done = subprocess.run(
            [ROOT / "repl/repl", *arguments], input=text, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout
