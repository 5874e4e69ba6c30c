"""Compares with expected.json, which record.sh writes."""

import json

from tests.examples.programs import ROOT, ProgramTest, fingerprint


class RecordedTest(ProgramTest):
    expected = json.loads((ROOT / "tests/models/expected.json").read_text())

    def assert_summary(self, values: list[float], summary: list[float]) -> None:
        self.assert_close(fingerprint(values), summary[:8], 1e-2)
        self.assert_close(values[-8:], summary[8:], 1e-4)
