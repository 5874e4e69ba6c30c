"""Times single products beside the processor's peak and the memory's bandwidth."""

import json
import math
from collections.abc import Sequence

from bench.comparison.contest import judge, measure_peaks
from bench.comparison.toolchain import BenchmarkError, lull_program, run

BYTES = {"f64": 8, "f32": 4, "bf16": 2, "f16": 2, "i8": 1}
SHARES_OF_PEAK = {"f32": 0.9, "f64": 0.9, "bf16": 0.8, "i8": 0.8}
SHARE_OF_BANDWIDTH = 0.85
# M by N from K terms, and which operands lie transposed.
LARGE = (
    "256x256x256:nn",
    "512x512x512:nt",
    "1000x1000x1000:nn",
    "2048x2048x2048:nt",
    "4096x256x768:nt",
    "768x1500x3000:tn",
)
FEW_ROWS = tuple(f"{rows}x4096x4096:{layout}" for rows in (1, 4, 8) for layout in ("nt", "nn"))


def compare_products(words: Sequence[str], rounds: int) -> bool:
    """Returns whether no target was missed."""
    cases = [f"{dtype}:{shape}" for dtype in SHARES_OF_PEAK for shape in LARGE]
    cases += [f"{dtype}:{shape}" for dtype in BYTES for shape in FEW_ROWS]
    cases = [case for case in cases if not words or any(word in case for word in words)]
    if not cases:
        raise BenchmarkError(f"no case's name holds {' or '.join(words)}")
    times = dict.fromkeys(cases, math.inf)
    limits: dict[str, float] = {}
    for _ in range(rounds):
        bandwidth = json.loads(run(lull_program("bandwidth")))["gigabytes_per_second"]
        for name, value in {**measure_peaks(), "memory": bandwidth}.items():
            limits[name] = max(limits.get(name, 0), value)
        for case, figure in map(str.split, run(lull_program("products"), *cases).splitlines()):
            times[case] = min(times[case], float(figure))

    print(
        "\nproducts; G operations or bytes a second:",
        ", ".join(f"{name} {x:.0f}" for name, x in limits.items()),
    )
    verdicts = []
    for case, ms in times.items():
        dtype, shape, _ = case.split(":")
        m, n, k = map(int, shape.split("x"))
        if case.partition(":")[2] in FEW_ROWS:
            limit, amount, target = "memory", n * k * BYTES[dtype], SHARE_OF_BANDWIDTH
        else:
            # Without instructions of its own, a type is computed as fast as f32.
            limit, amount, target = (
                dtype if dtype in limits else "f32",
                2 * m * n * k,
                SHARES_OF_PEAK[dtype],
            )
        rate = amount / ms / 1e6
        share = rate / limits[limit]
        claim = f"{case:26}{ms:9.3f} ms{rate:7.0f}, {share:4.0%} of {limit}, target {target:.0%}"
        verdicts.append(judge(claim, met=share >= target))
    return all(verdicts)
