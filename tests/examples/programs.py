"""Runs the examples and the probe, as built by Bazel."""

import json
import os
import subprocess
import tempfile
import unittest
from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path

# Bazel starts a test at the root of its copy of the workspace.
ROOT = Path.cwd()
EXPECTED = Path("tests/examples/expected.json")

# What expected.json was recorded for.
TOKENS = [(37 * i * i + 11) % 400 for i in range(70)]
PROMPT = "Hello, café"
NEW_TOKENS = 70
TRAINING_TEXT = "It's one window, so that no draw matters."
TRAINING_STEPS = 8
LEARNING_RATE = 0.01


def recorded() -> dict:
    return json.loads((ROOT / EXPECTED).read_text())


def read_floats(path: Path | str) -> array:
    return array("f", Path(path).read_bytes())


def fingerprint(values: Sequence[float]) -> list[float]:
    """A few numbers that each element bears on."""
    return [sum(values[i::period]) for period in (3, 5) for i in range(period)]


class ProgramTest(unittest.TestCase):
    """Each test has an empty folder, from which the programs are run as if by "bazel run"."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="it's a ", dir=os.environ.get("TEST_TMPDIR"))
        self.folder = Path(self.enterContext(folder))
        self.variables = {**os.environ, "BUILD_WORKING_DIRECTORY": str(self.folder)}

    def run_program(
        self, program: str, *arguments: object, status: int = 0, ranks: int = 0
    ) -> tuple[str, str]:
        """Its output and its errors, which must be UTF-8."""
        words = [word if isinstance(word, bytes) else str(word) for word in arguments]
        launcher = [ROOT / "external/lull_mpi/mpirun", "-n", str(ranks)] if ranks else []
        done = subprocess.run(
            [*launcher, ROOT / program, *words], env=self.variables, capture_output=True
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout.decode(), done.stderr.decode()

    def assert_refuses(self, reason: str, program: str, *arguments: object) -> None:
        with self.subTest(reason):
            output, errors = self.run_program(program, *arguments, status=1)
            self.assertEqual(output, "")
            self.assertIn(reason, errors)

    def assert_close(self, actual: Iterable[float], wanted: Iterable[float], delta: float) -> None:
        for index, (a, b) in enumerate(zip(actual, wanted, strict=True)):
            self.assertAlmostEqual(a, b, delta=delta, msg=f"element {index}")

    def ask_all(self, requests: Sequence[dict]) -> list:
        """The answers of tests/models/probe.cc, from one process."""
        done = subprocess.run(
            [ROOT / "tests/models/probe"],
            input=json.dumps(requests, default=str).encode(),
            env=self.variables,
            capture_output=True,
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def ask(self, call: str, name: object, **more: object):
        [answer] = self.ask_all([{"call": call, "name": name, **more}])
        self.assertFalse(isinstance(answer, dict) and "error" in answer, answer)
        return answer

    def assert_error(self, kind: str, reason: str, call: str, name: object, **more: object) -> None:
        with self.subTest(reason):
            [answer] = self.ask_all([{"call": call, "name": name, **more}])
            self.assertTrue(isinstance(answer, dict) and answer.get("error") == kind, answer)
            self.assertIn(reason, answer["message"])

    def probe_tokens(self, model: Path, texts: Sequence[str]) -> list[list[int]]:
        return [tokens for tokens, _, _ in self.ask("tokenize", model, texts=texts)]

    def probe_logits(self, model: Path, tokens: Sequence[int]) -> tuple[list[float], list[float]]:
        """Those of all positions: from one pass, and with the cache."""
        runs = [3, 2] + [1] * (len(tokens) - 5)
        return tuple(
            self.ask("logits", model, tokens=[tokens], **more) for more in ({}, {"runs": runs})
        )

    def probe_resnet(self, model: Path, images: Iterable[Path]) -> list[tuple[array, array]]:
        """The model's input and logits for each image."""
        images = list(images)
        self.run_program("tests/examples/probe", model, *images)
        return [(read_floats(f"{path}.input"), read_floats(f"{path}.logits")) for path in images]
