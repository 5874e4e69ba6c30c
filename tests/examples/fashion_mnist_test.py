"""Tests the two Fashion-MNIST examples on images whose class is the place of a bright band."""

import random
import re
import struct
from pathlib import Path

from tests.examples.programs import ProgramTest

PROGRAMS = "examples/fashion_mnist", "examples/fashion_mnist_cnn"


def write_split(folder: Path, split: str, count: int, mislabelled: int = 0) -> None:
    draws = random.Random(count)
    labels = [draws.randrange(10) for _ in range(count)]
    images = b"".join(
        bytes(
            byte // 4 + 190 * (i // 56 == label + 2) for i, byte in enumerate(draws.randbytes(784))
        )
        for label in labels
    )
    labels[:mislabelled] = [(label + 1) % 10 for label in labels[:mislabelled]]
    header = struct.pack(">4I", 0x803, count, 28, 28)
    (folder / f"{split}-images-idx3-ubyte").write_bytes(header + images)
    header = struct.pack(">2I", 0x801, count)
    (folder / f"{split}-labels-idx1-ubyte").write_bytes(header + bytes(labels))


class FashionMnistTest(ProgramTest):
    def test_each_learns_and_counts_the_test_set(self) -> None:
        write_split(self.folder, "train", 1300)
        write_split(self.folder, "t10k", 320, mislabelled=40)
        for program in PROGRAMS:
            *epochs, last = self.run_program(program, "--data=.", "--epochs", 3)[0].splitlines()
            self.assertEqual([line[:9] for line in epochs], [f"Epoch {i}/3" for i in (1, 2, 3)])
            self.assertEqual(last, "Test accuracy: 87.50%")

    def test_two_ranks_learn_as_one_does(self) -> None:
        write_split(self.folder, "train", 1300)
        write_split(self.folder, "t10k", 320, mislabelled=40)
        arguments = "--data=.", "--epochs=3"
        alone, shared = (self.run_program(PROGRAMS[0], *arguments, ranks=n)[0] for n in (0, 2))
        losses = [list(map(float, re.findall(r"loss (\S+)", text))) for text in (alone, shared)]
        self.assertEqual(len(losses[1]), 3)
        self.assert_close(*losses, 2e-3)
        for output in shared, self.run_program(PROGRAMS[1], *arguments, ranks=2)[0]:
            self.assertEqual(output.splitlines()[3:], ["Test accuracy: 87.50%"])

    def test_one_step_is_enough_to_finish(self) -> None:
        write_split(self.folder, "train", 1)
        write_split(self.folder, "t10k", 1)
        for program in PROGRAMS:
            self.assertIn("Test accuracy", self.run_program(program, "--data=.", "--epochs=1")[0])

    def test_bad_arguments(self) -> None:
        for program in PROGRAMS:
            self.assert_refuses("found neither train-images", program, "--data=.")
            self.assert_refuses("--epochs: needs a whole number", program, "--epochs=0")
