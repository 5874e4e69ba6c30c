"""Runs the real cling, through a pipe or a terminal."""

import os
import re
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import pexpect

ROOT = Path.cwd()
REPL = str(ROOT / "repl/repl")
# Only a failing test waits this long.
TIMEOUT = 90
PROMPT = r"(?:lull(?::step)*|\.{4,})> "


class ReplTest(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="a b "))).resolve()
        # As "bazel run" sets it.
        self.env = os.environ | {
            "BUILD_WORKING_DIRECTORY": str(self.folder),
            "HOME": str(self.folder),
            "TERM": "dumb",
        }

    def run_repl(self, text="", arguments=(), program=REPL):
        return subprocess.run(
            [program, *arguments],
            input=text,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )

    def terminal(self, *arguments):
        terminal = Terminal(arguments, self.env)
        self.addCleanup(terminal.child.close, force=True)
        return terminal


class Terminal:
    def __init__(self, arguments, env):
        self.child = pexpect.spawn(
            REPL, list(arguments), env=env, encoding="utf-8", timeout=TIMEOUT, dimensions=(50, 500)
        )
        self.greeting = self.answer()

    def answer(self):
        """What comes before the next prompt."""
        self.child.expect(PROMPT)
        self.prompt = self.child.after
        return re.sub(r"\x1b\[[0-9;]*[A-Za-z]|\r", "", self.child.before)

    def start(self, line):
        self.child.send(line + "\r")
        self.child.expect_exact("\n")

    def type(self, line):
        self.start(line)
        return self.answer().removesuffix("\n")

    def start_busy(self, line):
        """Returns once the line has had a fifth of a second of the processor."""
        self.start('std::cout << "started" << std::endl; ' + line)
        self.child.expect_exact("started\r\n")
        wait_for_work(self.child.pid)

    def exit_status(self):
        self.child.expect(pexpect.EOF)
        self.child.close()
        return self.child.exitstatus


def wait_for_work(pid):
    def seconds():
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    goal, deadline = seconds() + 0.2, time.monotonic() + TIMEOUT
    while seconds() < goal:
        assert time.monotonic() < deadline, "it is not working"
        time.sleep(0.01)
