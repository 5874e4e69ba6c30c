"""ONNX's own tests of its ops. Each must pass, or be refused by name."""

import re
from pathlib import Path

import numpy as np

import onnx
from onnx import numpy_helper
from tests.onnx.probing import NAMES, LullError, ProbeTest

TESTS = Path(onnx.__file__).parent / "backend/test/data/node"
# Their expected values are NumPy's draws.
RANDOM = re.compile(r"test_bernoulli|test_training_dropout(_default)?(_mask)?$")
# The lists in docs/onnx.md.
DISPUTED = re.compile(r"the (Attention|MaxUnpool|Resize) .* disagree on")
REFUSED = re.compile(
    r"the op '(ai\.onnx\.\S+|BitCast|DeformConv|ImageDecoder|MelWeightMatrix|TfIdfVectorizer"
    r"|Upsample)'|Scan .*|RoiAlign with mode = 'max'|the type (u?int(16|32|64)|string)"
)


def arrays(folder, kind):
    paths = sorted(folder.glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def has_lulls_types(model):
    types = [port.type.tensor_type.elem_type for port in [*model.graph.input, *model.graph.output]]
    return all(x and onnx.helper.tensor_dtype_to_np_dtype(x) in NAMES for x in types)


def saturated_product(inputs):
    """QLinearMatMul as its specification has it. The stored results in int8 have wrapped."""
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    sums = (a.astype(int) - a_zero) @ (b.astype(int) - b_zero)
    steps = sums * (a_scale.astype(float) * b_scale / scale)
    return np.clip(np.round(steps) + zero, -128, 127).astype(np.int8)


class NodeTest(ProbeTest):
    def check(self, folder, model, *, as_constants):
        """As constants, small inputs take the host's way."""
        data = folder / "test_data_set_0"
        inputs = dict(zip((x.name for x in model.graph.input), arrays(data, "input"), strict=True))
        path = folder / "model.onnx"
        if as_constants:
            model = onnx.load(path)
            del model.graph.input[:]
            for name, x in inputs.items():
                value = numpy_helper.from_array(x)
                model.graph.node.insert(
                    0, onnx.helper.make_node("Constant", [], [name], value=value)
                )
            onnx.save(model, path := self.folder / "model.onnx")
        outputs = self.lull("run", {} if as_constants else inputs, path)
        for port, stored in zip(model.graph.output, arrays(data, "output"), strict=True):
            got, expected = outputs[port.name], stored
            if RANDOM.match(folder.name):
                got, expected = np.zeros_like(got), np.zeros_like(expected)
            if re.match(r"test_qlinearmatmul_.D_int8", folder.name):
                expected = saturated_product(inputs.values())
            # ONNX's own tolerance, but for its DFTs, whose references round their angles in f32.
            atol = 1e-3 if "dft" in folder.name or "stft" in folder.name else 1e-7
            self.assert_near(got, expected, 2**-6 if got.dtype.name == "bfloat16" else 1e-3, atol)

    def test_all(self):
        passed, refused, drawn = [], [], []
        for folder in sorted(TESTS.glob("test_*")):
            model = onnx.load(folder / "model.onnx")
            with self.subTest(folder.name):
                if not has_lulls_types(model):
                    with self.assertRaisesRegex(LullError, "lull lacks"):
                        self.lull("run", {}, folder / "model.onnx")
                    continue
                try:
                    self.check(folder, model, as_constants=False)
                except LullError as error:
                    lacking = str(error).partition("lull lacks what it needs: ")[2].split("; ")
                    is_listed = all(map(REFUSED.fullmatch, lacking))
                    self.assertTrue(is_listed or DISPUTED.search(str(error)), error)
                    refused.append(folder.name)
                    continue
                self.check(folder, model, as_constants=True)
                (drawn if RANDOM.match(folder.name) else passed).append(folder.name)
        print(f"\n{len(passed)} passed, {len(refused)} were refused, and {len(drawn)} draw numbers")
        self.assertGreaterEqual(len(passed), 0.95 * len(passed + refused + drawn))
