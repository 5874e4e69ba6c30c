"""Checks that the libraries being timed compute the same numbers."""

import math
import struct
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.comparison.targets import Workload
from bench.comparison.toolchain import BenchmarkError, libtorch_program, lull_program, run

TOLERANCE = 2e-5


def check_first_results(library: str, workload: Workload, results: Sequence[float]) -> None:
    pairs = zip(results, workload.first_results, strict=True)
    if not all(math.isclose(actual, known, rel_tol=TOLERANCE) for actual, known in pairs):
        raise BenchmarkError(
            f"{library}'s {workload.name} began with {results}, not {workload.first_results}"
        )


def check_against_libtorch(workload: Workload) -> None:
    """Compares every element of the first step's gradients, or of its output."""
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "lull"), Path(folder, "libtorch")
        run(lull_program("evidence"), workload.name, ours)
        run(libtorch_program(), "evidence", workload.name, theirs)
        check_arrays(workload.name, read_evidence(ours), read_evidence(theirs))


def check_arrays(
    name: str, ours: Sequence[Sequence[float]], theirs: Sequence[Sequence[float]]
) -> None:
    sizes, expected_sizes = [len(a) for a in ours], [len(a) for a in theirs]
    if sizes != expected_sizes:
        raise BenchmarkError(f"{name}: lull's arrays have sizes {sizes}, not {expected_sizes}")
    for number, (actual, expected) in enumerate(zip(ours, theirs, strict=True)):
        # A sum that cancels keeps the rounding error of its terms, hence a floor at the typical
        # element's size.
        typical = math.fsum(map(abs, expected)) / len(expected)
        for index, (a, e) in enumerate(zip(actual, expected, strict=True)):
            if not math.isclose(a, e, rel_tol=TOLERANCE, abs_tol=TOLERANCE * typical):
                raise BenchmarkError(
                    f"{name}: element {index} of array {number} is {a} in lull and {e} in libtorch"
                )


def read_evidence(path: Path) -> list[Sequence[float]]:
    """Reads the format of bench/evidence.h."""
    arrays: list[Sequence[float]] = []
    with path.open("rb") as file:
        while header := file.read(8):
            (count,) = struct.unpack("Q", header)
            arrays.append(memoryview(file.read(4 * count)).cast("f"))
    return arrays
