"""The other end of probe.cc."""

import json
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

import ml_dtypes
import numpy as np

TYPES = {
    "BOOL": np.bool_,
    "U8": np.uint8,
    "I8": np.int8,
    "I32": np.int32,
    "I64": np.int64,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F32": np.float32,
    "F64": np.float64,
    "C64": np.complex64,
}
NAMES = {np.dtype(dtype): name for name, dtype in TYPES.items()}


class LullError(Exception):
    pass


def write(path, arrays):
    header, data = {}, b""
    for name, x in arrays.items():
        offsets = [len(data), len(data) + x.nbytes]
        header[name] = {"dtype": NAMES[x.dtype], "shape": x.shape, "data_offsets": offsets}
        data += x.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def read(path):
    """The arrays, and the metadata."""
    whole = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", whole)[0]
    header = json.loads(whole[8:start])
    metadata, data = header.pop("__metadata__", {}), whole[start:]
    return {
        name: np.frombuffer(data[slice(*x["data_offsets"])], TYPES[x["dtype"]]).reshape(x["shape"])
        for name, x in header.items()
    }, metadata


class ProbeTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.probe = self.enterContext(
            subprocess.Popen(
                "tests/onnx/probe", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        )

    def lull(self, command, inputs, *words):
        """The inputs are arrays by name, or a file."""
        path, out = inputs, self.folder / "out.safetensors"
        if not isinstance(inputs, Path):
            write(path := self.folder / "in.safetensors", inputs)
        print(command, path, out, *words, sep="\t", file=self.probe.stdin, flush=True)
        answer = self.probe.stdout.readline()
        self.assertTrue(answer, "the probe has crashed")
        if answer != "ok\n":
            raise LullError(answer.strip())
        arrays, self.metadata = read(out)
        return arrays

    def assert_near(self, got, expected, rtol=1e-3, atol=1e-5):
        self.assertEqual((got.dtype, got.shape), (expected.dtype, expected.shape))
        if got.dtype.kind in "biu":
            np.testing.assert_array_equal(got, expected)
        else:
            np.testing.assert_allclose(got.astype(complex), expected.astype(complex), rtol, atol)
