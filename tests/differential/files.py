"""NumPy and safetensors write files, lull loads and saves them, and they read what lull saved."""

import gzip
import itertools
import json
import os
import pickle
import subprocess
import tempfile
import unittest
import zipfile
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import safetensors.numpy

BF16 = np.dtype(ml_dtypes.bfloat16)
CODES = ["?", "u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
TYPES = [*map(np.dtype, CODES), BF16]
WIDENED = {"int16": "int32", "uint16": "int32", "uint32": "int64", "uint64": "int64"}
SHAPES = [(), (0,), (3, 0, 2), (7,), (5, 3), (4, 3, 5, 2), (300, 301)]
RANDOM = np.random.default_rng(0)


def sample(dtype, shape):
    """Random bits, so that NaNs and denormals are among the floats."""
    bits = RANDOM.bytes(int(np.prod(shape)) * dtype.itemsize)
    array = np.frombuffer(bits, dtype)
    if dtype == np.bool_:
        array = array.view("u1") > 127
    elif dtype == np.uint64:
        array = array >> 1
    return array.reshape(shape)


def samples():
    return {f"{t.name}/重み é {s}": sample(t, s) for t, s in itertools.product(TYPES, SHAPES)}


def layouts(array):
    swapped = array if array.dtype == BF16 else array.byteswap().view(array.dtype.newbyteorder())
    return [array, array.copy("F"), swapped, swapped.copy("F")]


def read(path):
    if path.suffix == ".safetensors":
        return safetensors.numpy.load_file(path)
    if path.suffix == ".npy":
        arrays = {"x": np.load(path)}
    else:
        with np.load(path) as archive:
            arrays = dict(archive)
    return {name: x.view(BF16) if x.dtype == "V2" else x for name, x in arrays.items()}


class Files(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def convert(self, source, name, *options):
        command = ["tests/differential/convert", source, self.folder / name, *options]
        return subprocess.run(command, capture_output=True, text=True)

    def check(self, source, expected, *options, suffixes=(".safetensors", ".npz")):
        for suffix in suffixes:
            done = self.convert(source, "out" + suffix, *options)
            self.assertEqual((done.returncode, done.stderr), (0, ""))
            got = read(self.folder / f"out{suffix}")
            self.assertEqual(got.keys(), expected.keys())
            for name, array in expected.items():
                wanted = array.astype(WIDENED.get(array.dtype.name, array.dtype))
                mine = got[name]
                self.assertEqual((mine.dtype, mine.shape), (wanted.dtype, wanted.shape), name)
                self.assertTrue(mine.tobytes() == wanted.tobytes(), f"{name} differs in {suffix}")

    def test_safetensors(self):
        arrays, path = samples(), self.folder / "in.safetensors"
        metadata = {"format": "np", "ключ": 'a "b"\n'}
        safetensors.numpy.save_file(arrays, path, metadata)
        self.check(path, arrays)
        with safetensors.safe_open(self.folder / "out.safetensors", "np") as file:
            self.assertEqual(file.metadata(), metadata)
        with zipfile.ZipFile(self.folder / "out.npz") as file:
            self.assertEqual(json.loads(file.comment), metadata)

    def test_npy(self):
        path = self.folder / "in.npy"
        for dtype, shape in itertools.product(TYPES, [(), (0, 2), (7,), (4, 3, 5)]):
            array = sample(dtype, shape)
            for layout in layouts(array) if len(shape) == 3 else [array]:
                with self.subTest(dtype=layout.dtype, strides=layout.strides):
                    np.save(path, layout)
                    self.check(path, {"x": array}, suffixes=[".npy"])

    def test_npy_versions_and_gzip(self):
        array = sample(np.dtype("f4"), (50, 60))
        for version, (name, opener) in itertools.product(
            [(1, 0), (2, 0), (3, 0)], [("in.npy", open), ("in.npy.gz", gzip.open)]
        ):
            with opener(self.folder / name, "wb") as file:
                np.lib.format.write_array(file, array, version)
            self.check(self.folder / name, {"x": array})

    def test_npz(self):
        arrays, path = samples(), self.folder / "in.npz"
        arrays["zeros"] = np.zeros((1000, 1000), "f4")
        for write, layout in itertools.product([np.savez, np.savez_compressed], range(4)):
            write(path, **{name: layouts(x)[layout] for name, x in arrays.items()})
            self.check(path, arrays)

    def test_zip64_directory(self):
        arrays, path = samples(), self.folder / "in.npz"
        with mock.patch.object(zipfile, "ZIP64_LIMIT", 100):
            np.savez_compressed(path, **arrays)
        self.assertIn(b"PK\6\6", path.read_bytes()[-100:])
        self.check(path, arrays)

    def test_more_entries_than_plain_zip_counts(self):
        arrays, path = {str(i): np.array(i) for i in range(66000)}, self.folder / "in.npz"
        np.savez(path, **arrays)
        self.check(path, arrays)

    @unittest.skipUnless(os.environ.get("LULL_TEST_LARGE"), "takes 5 GB of disk and of memory")
    def test_over_4_gb(self):
        path, size = self.folder / "in.npz", 2**32 + 5
        np.savez_compressed(path, big=np.broadcast_to(np.uint8(7), size), last=np.arange(3))
        self.assertEqual(self.convert(path, "out.npz").stderr, "")
        got = read(self.folder / "out.npz")
        self.assertEqual((got["big"].size, got["big"].min(), got["big"].max()), (size, 7, 7))
        self.assertEqual(got["last"].tolist(), [0, 1, 2])

    def test_no_entries(self):
        np.savez(self.folder / "in.npz")
        self.check(self.folder / "in.npz", {})
        safetensors.numpy.save_file({}, self.folder / "in.safetensors")
        self.check(self.folder / "in.safetensors", {})

    def test_shards(self):
        arrays = samples()
        files = {
            name: f"model-0000{i % 3 + 1}-of-00003.safetensors" for i, name in enumerate(arrays)
        }
        for file in set(files.values()):
            part = {name: x for name, x in arrays.items() if files[name] == file}
            safetensors.numpy.save_file(part, self.folder / file)
        index = self.folder / "model.safetensors.index.json"
        index.write_text(json.dumps({"metadata": {"total_size": 1}, "weight_map": files}, indent=2))
        self.check(index, arrays)

    def test_float_type(self):
        arrays = {"x": RANDOM.normal(size=1000).astype("f4"), "count": np.arange(1000, 1005)}
        np.savez(self.folder / "in.npz", **arrays)
        for name, dtype in {"f16": "f2", "bf16": BF16, "f64": "f8"}.items():
            self.check(self.folder / "in.npz", arrays | {"x": arrays["x"].astype(dtype)}, name)

    def test_what_lull_refuses(self):
        path = self.folder / "in.npz"
        for cause, array in {
            "pickle": np.array([{}]),
            "<c32": np.array([1j], np.clongdouble),
            "<U1": np.array(["a"]),
            "structured": np.zeros(2, "f4,i4"),
            "does not fit": np.array([2**63], "u8"),
        }.items():
            np.savez(path, good=np.ones(2), bad=array)
            self.assertRegex(self.convert(path, "out.npz").stderr, f"entry 'bad'.*{cause}")
        for protocol in range(2, 6):
            path.write_bytes(pickle.dumps({"x": np.ones(2)}, protocol))
            self.assertIn("pickle", self.convert(path, "out.npz").stderr)
        self.assertFalse((self.folder / "out.npz").exists())


if __name__ == "__main__":
    unittest.main()
