"""A made-up machine on which to run the set-up scripts: a home, a PATH and a web server."""

import contextlib
import http.server
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
import unittest
from pathlib import Path

# Bazel starts a test at the root of its copy of the workspace.
ROOT = Path.cwd()
# No real installer or package manager is among these.
BASE_TOOLS = (
    *("bash", "cat", "chmod", "cp", "cut", "dirname", "find", "flock", "gzip", "mkdir", "mv"),
    *("readlink", "realpath", "rm", "sha256sum", "sleep", "tail", "touch", "uname"),
)
TIMEOUT = 30


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        self.server.requests.append(name)
        if name not in self.server.files:
            self.send_error(404)
            return
        content = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if name in self.server.cut_off else content)

    def log_message(self, *_):
        pass


class MachineTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="a home ", dir=os.environ.get("TEST_TMPDIR"))
        self.home = Path(self.enterContext(folder)).resolve()
        self.cache = self.home / ".cache/lull"
        self.bin = self.home / "bin"
        self.bin.mkdir()
        for tool in BASE_TOOLS:
            (self.bin / tool).symlink_to(shutil.which(tool))
        self.variables = {"HOME": str(self.home), "PATH": str(self.bin)}

        self.server = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        self.server.files, self.server.cut_off, self.server.requests = {}, set(), []
        threading.Thread(target=self.server.serve_forever, args=(0.01,)).start()
        self.addCleanup(self.server.shutdown)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        # Whatever a script asks for, no request leaves for another server.
        self.install(
            "curl",
            f'[[ ${{*: -1}} == {self.url}/* ]] || {{ echo "not the test server" >&2; exit 6; }}\n'
            f'exec "{shutil.which("curl")}" "$@"',
        )

    def install(self, name, script):
        """Puts a Bash script on the PATH."""
        (self.bin / name).write_text(f"#!/usr/bin/env bash\nset -eu\n{script}\n")
        (self.bin / name).chmod(0o755)

    def start(self, *command, cwd=None):
        process = subprocess.Popen(
            command,
            cwd=cwd or self.home,
            env=self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.addCleanup(self.kill, process)
        return process

    def kill(self, process):
        """Ends a process from start() and its children, with no chance to clean up."""
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()

    def output_of(self, process):
        """The standard output of a process that must succeed."""
        output, errors = process.communicate(timeout=TIMEOUT)
        self.assertEqual(process.returncode, 0, errors)
        return output.removesuffix("\n")

    def errors_of(self, process):
        """The standard error of a process that must fail."""
        output, errors = process.communicate(timeout=TIMEOUT)
        self.assertNotEqual(process.returncode, 0)
        self.assertEqual(output, "")
        return errors

    def wait_for(self, path):
        deadline = time.monotonic() + TIMEOUT
        while not path.exists():
            self.assertLess(time.monotonic(), deadline, f"{path} never appeared")
            time.sleep(0.01)
