"""Runs the examples of higher derivatives and of vmap in full."""

from tests.examples.programs import ProgramTest


class DerivativesTest(ProgramTest):
    def last_line(self, *command: str) -> str:
        return self.run_program(*command)[0].splitlines()[-1]

    def test_bratu_is_solved_to_a_thousandth(self) -> None:
        def error(*flags: str) -> float:
            return float(self.last_line("examples/bratu", *flags).removeprefix("Relative error: "))

        self.assertLess(error(), 1e-3)
        self.assertGreater(error("--steps=1"), 0.1)

    def test_the_largest_gradients_are_those_of_the_wrong_labels(self) -> None:
        self.assertEqual(self.last_line("examples/per_example"), "Wrong labels found: 20 of 20")

    def test_bad_arguments(self) -> None:
        self.assert_refuses("--steps: needs a whole number", "examples/bratu", "--steps=0")
        self.assert_refuses("--fast", "examples/per_example", "--fast")
