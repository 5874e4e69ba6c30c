"""ONNX's checker must accept what lull exports, and ONNX Runtime must give lull's values."""

import numpy as np
import onnxruntime
import torch
import transformers

import onnx
from tests.differential.cases import CASES, Indices
from tests.onnx.probing import LullError, ProbeTest

# Words of the cases' names that have a primitive or a loop that docs/onnx.md says is not exported.
REFUSED = [
    "erfc",
    "gamma",
    "erfinv",
    "ndtr",
    "cholesky",
    "solve",
    "slogdet",
    "expm(",
    "qr",
    "eigvalsh",
    "svdvals",
    "pinv",
    "fft",
    "stft",
    "cumprod",
    "nonzero",
    "unique",
    "csr",
    "adaptive",
    "shift",
    "bincount",
    "ctc",
]


class ExportTest(ProbeTest):
    def by_runtime(self, path, inputs):
        onnx.checker.check_model(path, full_check=True)
        return onnxruntime.InferenceSession(path).run(None, inputs)[0]

    def check_network(self, kind, x, folder=""):
        """It is traced on a batch of 2."""
        path = self.folder / "model.onnx"
        expected = self.lull("export", {"x": x}, path, kind, folder)["y"]
        for count in 1, len(x):
            self.assert_near(self.by_runtime(path, {"x": x[:count]}), expected[:count], atol=1e-4)
        self.assert_near(self.lull("run", {"x": x}, path)["y"], expected, atol=1e-4)
        self.assertEqual(
            onnx.load(path).graph.output[0].type.tensor_type.shape.dim[0].dim_param, "batch"
        )

    def test_image_networks(self):
        for kind, shape in {"mlp": (28, 28), "cnn": (1, 28, 28), "resnet": (3, 64, 64)}.items():
            with self.subTest(kind):
                self.check_network(kind, np.random.default_rng(0).random((5, *shape), np.float32))

    def test_networks_of_text(self):
        tokens = np.random.default_rng(0).integers(1000, 2000, (5, 12))
        self.check_network("encoder", tokens, "sentence-transformers/all-MiniLM-L6-v2")
        self.check_network("decoder", tokens, "distilbert/distilgpt2")
        config = transformers.LlamaConfig(
            vocab_size=2000,
            hidden_size=32,
            intermediate_size=48,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            initializer_range=0.2,
        )
        transformers.LlamaForCausalLM(config).save_pretrained(self.folder / "llama")
        self.check_network("decoder", tokens, self.folder / "llama")

    def test_edges(self):
        path, nan = self.folder / "model.onnx", np.nan
        heads = np.float32([[[[1, 1], [nan, 1]]]]), *[np.float32([[[[1, 2], [3, 4]]]])] * 2
        for name, arrays in {
            "attention causal": heads,
            "attention flags": (*heads, np.float32([[-1, -1], [1, 1]])),
            "atan2": (np.float32([1, -1]), np.float32([-0.0, -0.0])),
            "floor_divide": (np.int32([-2147483647, 7, -7]), np.int32([10, -2, -2])),
            "hypot": (np.float64([1e200, 1e-200, 0]), np.float64([1e200, 1e-200, 0])),
        }.items():
            with self.subTest(name):
                inputs = {str(i): x for i, x in enumerate(arrays)}
                expected = self.lull("case", inputs, path, name, "fixed")["y"]
                self.assert_near(self.by_runtime(path, inputs), expected, atol=0)
        inputs = {"0": np.ones((2, 3, 1), "f4"), "1": np.zeros((2, 1, 1), int)}
        self.lull("case", inputs, path, "take_along_axis", "fixed")
        with self.assertRaisesRegex(Exception, "out of data bounds"):
            self.by_runtime(path, {**inputs, "1": np.array([[[4]], [[0]]])})
        inputs = {"0": np.ones((2, 3), "f4"), "1": np.array([2, -100])}
        expected = self.lull("case", inputs, path, "cross_entropy", "fixed")["y"]
        self.assert_near(self.by_runtime(path, inputs), expected)
        for label in 3, -1, 2**40:
            with self.assertRaisesRegex(Exception, "out of data bounds"):
                self.by_runtime(path, {**inputs, "1": np.array([0, label])})

    def test_each_op(self):
        """With a batch where its form allows one."""
        draw, path = np.random.default_rng(0), self.folder / "model.onnx"
        for name, case in CASES.items():
            if case.module or (not case.gradients and not case.non_finite):
                continue
            is_float = torch.float32 in case.types
            inputs = {
                str(i): draw.integers(spec.stop, size=spec.shape)
                if isinstance(spec, Indices)
                else np.array(draw.uniform(case.low, case.high, spec), "f4" if is_float else "i4")
                for i, spec in enumerate(
                    case.inputs[min(2, len(case.inputs) - 1) * (case.inputs[0] == [()])]
                )
            }
            with self.subTest(name):
                for batch in "batched", "fixed":
                    try:
                        expected = self.lull("case", inputs, path, name, batch)["y"]
                    except LullError as error:
                        if batch == "fixed":
                            self.assertTrue(any(word in name + "(" for word in REFUSED), error)
                            self.assertRegex(str(error), "onnx::save")
                        continue
                    self.assert_near(self.by_runtime(path, inputs), expected)
