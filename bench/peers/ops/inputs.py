"""The inputs of the table of ops: the numbers that bench/ops/inputs.cc makes."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Array = Any

SEED_STREAM, FIRST_STATE_STREAM = 4, 5

TYPES = {
    "bool": "bool",
    "u8": "uint8",
    "i8": "int8",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}


@functools.lru_cache(maxsize=16)
def hashed_bits(count: int, stream: int) -> Array:
    bits = np.arange(count, dtype=np.uint32) + np.uint32((stream + 1) * 40000003 % 2**32)
    bits *= np.uint32(2654435761)
    bits = (bits ^ bits >> 15) * np.uint32(2246822519)
    return ((bits ^ bits >> 13) >> 8).astype(np.int32)


def drawn_floats(shape: Sequence[int], stream: int, low: float = -1) -> Array:
    bits = hashed_bits(math.prod(shape), stream)
    return (bits.astype(np.float32) * 2.0**-23 + low).reshape(shape)


def drawn(word: str, default_type: str, stream: int) -> tuple[Array, str]:
    """The numbers for a word of bench/ops/inputs.h, and the name of the type that they take."""
    *marks, sizes = word.split(":")
    shape = [int(size) for size in sizes.split("x")]
    kind = next((mark for mark in marks if mark not in ("fixed", "pos", "spd")), default_type)
    kind, _, limit = kind.partition("<")
    bits = hashed_bits(math.prod(shape), stream).reshape(shape)
    if limit:
        values = bits % int(limit)
    elif kind.startswith("c"):
        values = drawn_floats(shape, stream) + 1j * drawn_floats(shape, stream + SEED_STREAM)
    elif "spd" in marks:
        values = drawn_floats(shape, stream).astype(TYPES[kind])
        values = (values + values.swapaxes(-1, -2)) / (4 * shape[-1]) + np.eye(shape[-1])
    elif kind == "bool":
        values = bits < 1 << 23
    elif "f" in kind:
        values = drawn_floats(shape, stream, 0.5 if "pos" in marks else -1)
    else:
        values = bits % 100 + 1
    return values, TYPES[kind]
