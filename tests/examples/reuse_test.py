"""Runs the examples of automatic batching and of the memo, with each on and off."""

import random
import struct

from tests.examples.programs import ProgramTest
from tests.examples.small_models import write_resnet


class ReuseTest(ProgramTest):
    def tree_figures(self, *flags: str) -> list[float]:
        """The first loss, the kernels of a step, and the accuracy."""
        lines = self.run_program("examples/tree_lstm", *flags)[0].splitlines()
        return [float(lines[at].split()[-1].rstrip("%")) for at in (0, -2, -1)]

    def test_the_tree_lstm_learns_in_few_kernels(self) -> None:
        loss, kernels, accuracy = self.tree_figures()
        self.assertGreater(accuracy, 97)
        self.variables["LULL_AUTO_BATCH"] = "0"
        plain_loss, plain_kernels, untrained = self.tree_figures("--steps=1")
        self.assertAlmostEqual(loss, plain_loss, delta=2e-4)
        self.assertLess(10 * kernels, plain_kernels)
        self.assertLess(untrained, 80)

    def test_the_memo_changes_no_loss(self) -> None:
        draws = random.Random(1)
        for split in "train", "t10k":
            images = struct.pack(">4I", 0x803, 40, 28, 28) + draws.randbytes(40 * 784)
            labels = struct.pack(">2I", 0x801, 40) + bytes(range(10)) * 4
            (self.folder / f"{split}-images-idx3-ubyte").write_bytes(images)
            (self.folder / f"{split}-labels-idx1-ubyte").write_bytes(labels)
        write_resnet(self.folder / "small")
        losses = []
        for self.variables["LULL_MEMOIZE"] in "0", "1":
            flags = "--data=.", "--model=small", "--epochs=4"
            *epochs, _ = self.run_program("examples/fine_tune", *flags)[0].splitlines()
            losses.append([line.split()[3] for line in epochs])
        self.assertEqual(losses[0], losses[1])
        self.assertEqual(len(set(losses[0])), 4)

    def test_bad_arguments(self) -> None:
        self.assert_refuses("--steps: needs a whole number", "examples/tree_lstm", "--steps=0")
        self.assert_refuses("--images: needs a whole number", "examples/fine_tune", "--images=0")
        self.assert_refuses("found neither train-images", "examples/fine_tune", "--data=.")
