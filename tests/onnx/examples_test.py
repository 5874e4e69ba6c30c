"""The examples that take an ONNX file, beside PyTorch and ONNX Runtime."""

import numpy as np
import onnxruntime
import torch
from torch import nn

from tests.examples.fashion_mnist_test import write_split
from tests.examples.programs import ProgramTest


class ExamplesTest(ProgramTest):
    def setUp(self):
        super().setUp()
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Conv2d(3, 4, 3, stride=2), nn.BatchNorm2d(4), nn.ReLU())
        self.x = torch.randn(2, 3, 28, 28)
        torch.onnx.export(
            self.model.eval(),
            self.x,
            self.folder / "model.onnx",
            input_names=["x"],
            output_names=["y"],
            dynamic_axes={"x": [0]},
            dynamo=False,
        )

    def test_runs_a_file(self):
        np.save(self.folder / "x.npy", self.x.double().numpy())
        output, _ = self.run_program(
            "examples/run_onnx", "model.onnx", "x.npy", "--output", "y.npz"
        )
        self.assertIn("y: f32 (2, 4, 13, 13)", output)
        y = np.load(self.folder / "y.npz")["y"]
        np.testing.assert_allclose(y, self.model(self.x).detach().numpy(), atol=1e-5)
        self.assert_refuses("x: f32 (?, 3, 28, 28)", "examples/run_onnx", "model.onnx")

    def test_a_tuned_file_classifies_in_onnx_runtime(self):
        write_split(self.folder, "train", 500)
        write_split(self.folder, "t10k", 40)
        output, _ = self.run_program(
            "examples/fine_tune_onnx", "model.onnx", "tuned.onnx", "--data", self.folder
        )
        self.assertIn("100.00%", output)
        images = np.fromfile(self.folder / "t10k-images-idx3-ubyte", np.uint8, offset=16)
        labels = np.fromfile(self.folder / "t10k-labels-idx1-ubyte", np.uint8, offset=8)
        session = onnxruntime.InferenceSession(self.folder / "tuned.onnx")
        logits = session.run(None, {"images": images.reshape(-1, 28, 28)})[0]
        np.testing.assert_array_equal(logits.argmax(1), labels)
