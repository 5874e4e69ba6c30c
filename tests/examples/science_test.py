"""Runs the scientific examples in full. The science_by_*.py programs find the expected numbers."""

import re

from tests.examples.programs import ProgramTest


class ScienceTest(ProgramTest):
    def numbers(self, name: str, pattern: str) -> list[float]:
        return [float(x) for x in re.findall(pattern, self.run_program(f"examples/{name}")[0])]

    def assert_near(self, found: list[float], expected: list[float], delta: float) -> None:
        for a, b in zip(found, expected, strict=True):
            self.assertAlmostEqual(a, b, delta=delta)

    def test_the_gaussian_process_finds_scipys_settings(self) -> None:
        found = self.numbers("gaussian_process", r"(?:Length|amplitude|noise) ([\d.]+)")
        self.assert_near(found, [0.58714, 1.03864, 0.09742], 1e-4)

    def test_the_sampler_has_the_posterior_means(self) -> None:
        self.assert_near(self.numbers("eight_schools", r"mean ([\d.]+)"), [4.397, 3.598], 0.1)

    def test_the_bundle_reaches_scipys_minimum(self) -> None:
        self.assert_near(self.numbers("bundle_adjustment", r"([\d.]+) after"), [0.60621], 1e-4)
