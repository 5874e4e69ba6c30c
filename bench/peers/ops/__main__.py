"""Times PyTorch's or NumPy's side of the table of ops, and prints what bench/ops/main.cc prints."""

import argparse
import ast
import importlib
import math
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from bench.comparison.op_cases import Case, parse_cases
from bench.peers.ops import in_numpy
from bench.peers.ops.inputs import TYPES, drawn

Body = Callable[[], Any]

# As in bench/ops/main.cc.
ROUNDS, SLOW_ROUNDS, SAMPLES, ROUND_MICROSECONDS = 5, 2, 64, 3000
# The names that lull prints. NumPy adds up bytes as uint64, which lull lacks.
LULL_TYPES = {theirs: ours for ours, theirs in TYPES.items()} | {"bool": "boolean", "uint64": "i64"}


def prepare(case: Case, code: str, library: ModuleType) -> Body:
    """Makes the inputs, runs all statements but the last, and returns that one as a function."""
    names = vars(in_numpy) | vars(library)
    watched = []
    for stream, word in enumerate(case.inputs.split()):
        values, dtype = drawn(word, case.type, stream)
        x = names["abcd"[stream]] = library.array(values, dtype)
        if "float" in dtype and not word.startswith("fixed:"):
            watched.append(x)
    *setup, timed = map(ast.unparse, ast.parse(code).body)
    exec("\n".join(setup), names)
    op: Body = eval(f"lambda: {timed}", names)
    return library.with_gradients(op, watched) if "backward" in case.flags else op


def mean_microseconds(body: Body, runs: int) -> float:
    start = time.perf_counter()
    for _ in range(runs):
        body()
    return (time.perf_counter() - start) * 1e6 / runs


def best_microseconds(body: Body) -> float:
    best = mean_microseconds(body, 1)
    for done in range(ROUNDS):
        if done >= SLOW_ROUNDS and best > ROUND_MICROSECONDS:
            break
        best = min(best, mean_microseconds(body, max(1, int(ROUND_MICROSECONDS / best))))
    return best


def summary(y: Any, *, any_order: bool) -> str:
    """The type, the shape, the mean magnitude, and elements from all over the array."""
    if not hasattr(y, "dtype"):
        y = np.float64(y)
    if "complex" in str(y.dtype):
        return "\t".join(summary(part, any_order=True) for part in (y.real, y.imag))
    dtype = LULL_TYPES[str(y.dtype).removeprefix("torch.")]
    if hasattr(y, "detach"):
        y = y.detach().to_dense()
        y = (y.float() if dtype == "bf16" else y).numpy()
    # A library of linear algebra may give its own order, which its next call takes as well.
    if not y.flags.c_contiguous and not any_order:
        raise ValueError("a result is not in row-major order, so its time would lack a copy")
    values = y.ravel().astype(np.float64)
    places = (np.arange(min(SAMPLES, y.size)) * 2654435761 + y.size - 1) % max(y.size, 1)
    numbers = [float(np.abs(values).sum()) / max(y.size, 1), *values[places].tolist()]
    return " ".join([dtype, "".join(f"{size}x" for size in y.shape), *map(repr, numbers)])


def evidence(results: Any, *, any_order: bool) -> list[str]:
    if isinstance(results, Path):
        return []
    each = results if isinstance(results, list | tuple) else [results]
    return [summary(y, any_order=any_order) for y in each]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.ops", description=__doc__)
    parser.add_argument("peer", choices=("pytorch", "numpy"))
    parser.add_argument("cases", type=Path, help="a file with the output of `ops --list`")
    parser.add_argument("--evidence", action="store_true", help="add a summary of the results")
    parser.add_argument("--once", action="store_true", help="skip the timing")
    args = parser.parse_args()

    warnings.simplefilter("ignore")
    # NumPy's process must not load PyTorch, whose threads would compete with its own.
    library = importlib.import_module(f"bench.peers.ops.in_{args.peer}")
    for case in parse_cases(args.cases.read_text()):
        if args.peer not in case.code:
            continue
        try:
            body = prepare(case, case.code[args.peer], library)
            # The first run warms up, and is the one to check: some rows change their state.
            summaries = evidence(body(), any_order=case.name.startswith(("linalg::", "fft::")))
            microseconds = math.nan if args.once else best_microseconds(body)
        except Exception as error:
            # The comparison counts a missing case as wrong, and the others still run.
            print(f"{case.name} failed in {args.peer}: {error}", file=sys.stderr)
            continue
        shown = summaries if args.evidence else []
        print(case.name, f"{microseconds:.6g}", *shown, sep="\t", flush=True)


if __name__ == "__main__":
    main()
