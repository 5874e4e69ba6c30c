"""The workloads' inputs, for the peers that are written in Python."""

from typing import Any

import numpy as np


class DataStream:
    """The same draws as bench/data_stream.h, as NumPy arrays."""

    def __init__(self) -> None:
        self._engine = np.random.RandomState(0)  # The same sequence as std::mt19937.

    def uniform(self, *shape: int, deviation: float = 1.0) -> Any:
        return ((self._draw(shape) / 2**31 - 1) * 1.732 * deviation).astype(np.float32)

    def integers(self, *shape: int, limit: int) -> Any:
        return (self._draw(shape) % limit).astype(np.int32)

    def below(self, limit: int) -> int:
        return int(self._draw(())) % limit

    def _draw(self, shape: tuple[int, ...]) -> Any:
        return self._engine.randint(2**32, size=shape, dtype=np.uint32)


def drift(step: int) -> float:
    """A factor that makes each step's input new, so that no cache of values can answer."""
    return 1 + 1e-4 * step
