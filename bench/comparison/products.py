"""Times single products beside the processor's peak and the memory's bandwidth."""

import json
import statistics
from collections.abc import Sequence

from bench.comparison.contest import judge, measure_peaks
from bench.comparison.toolchain import BenchmarkError, lull_program, run

BYTES = {"f64": 8, "f32": 4, "bf16": 2, "f16": 2, "i8": 1}
SHARES_OF_PEAK = {"f32": 0.9, "f64": 0.9, "bf16": 0.8, "i8": 0.8}
SHARE_OF_BANDWIDTH = 0.85
# M by N from K terms, and which operands lie transposed.
LARGE: tuple[str, ...] = (
    "256x256x256:nn",
    "512x512x512:nt",
    "1000x1000x1000:nn",
    "2048x2048x2048:nt",
    "4096x256x768:nt",
    "768x1500x3000:tn",
)
FEW_ROWS: tuple[str, ...] = tuple(
    f"{rows}x4096x4096:{layout}" for rows in (1, 4, 8) for layout in ("nt", "nn")
)


def compare_products(words: Sequence[str], rounds: int) -> bool:
    """Returns whether no target was missed."""
    groups = [(dtype, LARGE) for dtype in SHARES_OF_PEAK] + [(dtype, FEW_ROWS) for dtype in BYTES]
    print(f"\n{'products':28}{'G a second':>11}{'limit':>7}", flush=True)
    verdicts = []
    for dtype, shapes in groups:
        cases = [f"{dtype}:{shape}" for shape in shapes]
        if cases := [case for case in cases if not words or any(word in case for word in words)]:
            verdicts += _compare(cases, dtype, rounds, has_few_rows=shapes is FEW_ROWS)
    if not verdicts:
        raise BenchmarkError(f"no case's name holds {' or '.join(words)}")
    return all(verdicts)


def _compare(cases: list[str], dtype: str, rounds: int, *, has_few_rows: bool) -> list[bool]:
    # A shared machine's limits drift, so each round has a reading of its own.
    runs: dict[str, list[tuple[float, float, float]]] = {case: [] for case in cases}
    for _ in range(rounds):
        limit = _bandwidth() if has_few_rows else _peak(dtype)
        for case, ms in map(str.split, run(lull_program("products"), *cases).splitlines()):
            m, n, k = map(int, case.split(":")[1].split("x"))
            rate = (n * k * BYTES[dtype] if has_few_rows else 2 * m * n * k) / float(ms) / 1e6
            runs[case].append((rate / limit, rate, limit))
    target = SHARE_OF_BANDWIDTH if has_few_rows else SHARES_OF_PEAK[dtype]
    verdicts = []
    for case, figures in runs.items():
        share, rate, limit = statistics.median_low(figures)
        claim = f"{case:26}{rate:11.0f}{limit:7.0f}{share:6.0%}, target {target:.0%}"
        verdicts.append(judge(claim, met=share >= target))
    return verdicts


def _bandwidth() -> float:
    return float(json.loads(run(lull_program("bandwidth")))["gigabytes_per_second"])


def _peak(dtype: str) -> float:
    """Without instructions of its own, a type is computed as fast as f32."""
    peaks = measure_peaks()
    return peaks.get(dtype, peaks["f32"])
