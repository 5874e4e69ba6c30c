"""The names that NumPy's code in the table of ops may use. PyTorch's code has them too."""

import importlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.peers.ops.inputs import FIRST_STATE_STREAM, Array, drawn_floats

# SciPy's ops are in NumPy's column.
sl, sf, ss, so = (
    importlib.import_module(f"scipy.{name}") for name in ("linalg", "fft", "special", "optimize")
)
rng = np.random.default_rng(0)
dense = np.ascontiguousarray
_folder = tempfile.TemporaryDirectory(prefix="lull-ops-")


def array(values: Array, dtype: Any) -> Array:
    return values.astype(dtype)


def assigned(x: Array, index: Any, values: Array) -> Array:
    x[index] = values
    return x


def added_at(x: Array, index: Array, values: Array) -> Array:
    np.add.at(x, index, values)
    return x


def smoothed(rows: Array) -> list[Array]:
    state, states = 0.0, []
    for row in rows:
        state = 0.9 * state + row
        states.append(state)
    return states


def halved(x: Array, times: int) -> Array:
    for _ in range(times):
        x = x * 0.5
    return x


def halved_until_small(x: Array) -> Array:
    while x.max() > 0.01:
        x = x * 0.5
    return x


def weights(x: Array, count: int) -> dict[str, Array]:
    return {f"w{i}": drawn_floats(x.shape, FIRST_STATE_STREAM + i) for i in range(count)}


def written(name: str, write: Callable[[Path], object]) -> Path:
    """Waits for the disk and then replaces the file, as lull does."""
    new = Path(_folder.name, f"new-{name}")
    write(new)
    with new.open("rb") as file:
        os.fsync(file.fileno())
    return new.replace(new.with_name(name))


def saved(name: str, data: Any) -> Path:
    if name.endswith(".npz"):
        return written(name, lambda path: np.savez(path, **data))
    return written(name, lambda path: np.save(path, data))
