"""Runs the examples of loops and of sparse storage in full."""

from tests.examples.programs import ProgramTest


class SubgraphsTest(ProgramTest):
    def figures(self, prefix: str, *command: str) -> list[float]:
        lines = self.run_program(*command)[0].splitlines()
        return [float(line.split()[-1].rstrip("%")) for line in lines if line.startswith(prefix)]

    def test_the_rates_are_found_to_a_hundredth(self) -> None:
        self.assertLess(self.figures("Relative error", "examples/ode")[0], 1e-2)
        self.assertGreater(self.figures("Relative error", "examples/ode", "--steps=1")[0], 0.3)

    def test_the_links_reveal_the_communities(self) -> None:
        without_links, with_links = self.figures("Accuracy", "examples/gcn")
        self.assertLess(without_links, 55)
        self.assertGreater(with_links, 90)

    def test_bad_arguments(self) -> None:
        self.assert_refuses("--steps: needs a whole number", "examples/ode", "--steps=0")
        self.assert_refuses("--fast", "examples/gcn", "--fast")
