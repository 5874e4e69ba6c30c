"""When a time on a GPU counts, and whether it meets lull's targets on an H100."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.comparison.targets import WORKLOADS
from bench.comparison.toolchain import BenchmarkError

# What bench/timing_main.cc and bench/peers/pytorch.py print.
Figures = Mapping[str, Sequence[float]]

LULL, EAGER, COMPILED = "lull", "eager", "compiled"
# In this order, since torch.compile decides a target for the first and is slow on the last.
NAMES = (
    "gpt2",
    "decode",
    "resnet50",
    "pointwise_large",
    "pointwise",
    "mlp",
    "tree",
    "lstm",
    "chain",
)
# Their graphs change at each step.
ONLY_EAGER = ("decode", "tree")

SPEEDUPS = {
    **dict.fromkeys(("mlp", "chain", "lstm", "tree"), (5.0, EAGER)),
    "decode": (3.0, EAGER),
    "gpt2": (1.1, COMPILED),
}
SHARE_OF_BANDWIDTH = 0.85
FIRST_STEP_SECONDS = 5
# Two arrays of floats are read, and one is written.
POINTWISE_BYTES = {"pointwise": 12 << 22, "pointwise_large": 12 << 28}

IN_BF16 = ("gpt2", "decode", "resnet50")
TRAINING = ("gpt2", "resnet50", "mlp", "lstm", "tree")
# How far apart their last losses may be, relative.
DRIFT = 0.02


@dataclass(frozen=True)
class Verdict:
    workload: str
    target: str
    measured: str
    met: bool | None  # None if a run that it needs does not count.


def tolerances(name: str, *, tf32: bool) -> tuple[float, float]:
    """The relative errors allowed in a step's result, and in an array by its norm."""
    if tf32 and name == "mlp":
        return 2e-3, 1e-1  # Rounding flips some ReLUs, and each changes a row of a gradient.
    rounds_operands = name in IN_BF16 or (tf32 and name in ("lstm", "tree"))
    return (2e-3, 5e-2) if rounds_operands else (2e-5, 1e-4)


def check_results(
    name: str, figures: Figures, eager: Figures | None, *, tf32: bool, small: bool
) -> None:
    """Holds the first three results to eager PyTorch's, and to the known ones if there are any."""
    references = [eager["first"]] if eager else []
    if name in WORKLOADS and not (small and name in POINTWISE_BYTES):
        references.append(WORKLOADS[name].first_results)
    tolerance, _ = tolerances(name, tf32=tf32)
    for reference in references:
        pairs = zip(figures["first"], reference, strict=True)
        if not all(math.isclose(a, b, rel_tol=tolerance) for a, b in pairs):
            raise BenchmarkError(f"it began with {figures['first']}, not {list(reference)}")
    if eager is None:
        return
    if figures["steps_per_round"] != eager["steps_per_round"]:
        raise BenchmarkError("its rounds have another length than eager PyTorch's")
    # The first steps come before any CUDA graph. Two training runs drift apart, though.
    (last,), (expected,) = figures["last"], eager["last"]
    if not math.isclose(last, expected, rel_tol=DRIFT if name in TRAINING else tolerance):
        raise BenchmarkError(f"it ended with {last}, not {expected}")


def check_arrays(
    name: str, ours: Sequence[Sequence[float]], theirs: Sequence[Sequence[float]], *, tf32: bool
) -> float:
    """Returns the largest relative error."""
    sizes, expected_sizes = [len(a) for a in ours], [len(a) for a in theirs]
    if sizes != expected_sizes:
        raise BenchmarkError(f"its arrays have sizes {sizes}, not {expected_sizes}")
    _, tolerance = tolerances(name, tf32=tf32)
    errors = [math.dist(a, b) / math.hypot(*b) for a, b in zip(ours, theirs, strict=True)]
    for number, error in enumerate(errors):
        if not error <= tolerance:
            raise BenchmarkError(f"array {number} is off by {error:.2g}, over {tolerance:g}")
    return max(errors)


def warm_ms(figures: Figures) -> float:
    return statistics.median(figures["ms"])


def copy_bandwidth(copy: Figures) -> float:
    """Bytes read and written in a second."""
    return copy["bytes"][0] / warm_ms(copy) * 1e3


def share_of_bandwidth(name: str, figures: Figures, copy: Figures) -> float:
    return POINTWISE_BYTES[name] / warm_ms(figures) * 1e3 / copy_bandwidth(copy)


def judge(name: str, runs: Mapping[str, Figures], copy: Figures | None) -> list[Verdict]:
    """Takes the runs that count, by library."""
    verdicts = []

    def add(target: str, finding: tuple[str, bool] | None) -> None:
        verdicts.append(Verdict(name, target, *(finding or ("not measured", None))))

    ours = runs.get(LULL)
    if name in SPEEDUPS:
        speedup, rival = SPEEDUPS[name]
        finding = None
        if ours and rival in runs:
            ratio = warm_ms(runs[rival]) / warm_ms(ours)
            finding = f"{ratio:.2f}x", ratio >= speedup
        add(f"{speedup:g}x {rival} PyTorch", finding)
    # At its usual size, `pointwise` fits in the L2 cache and lasts about as long as a launch.
    if name == "pointwise_large":
        finding = None
        if ours and copy:
            share = share_of_bandwidth(name, ours, copy)
            finding = f"{share:.1%}", share >= SHARE_OF_BANDWIDTH
        add(f"{SHARE_OF_BANDWIDTH:.0%} of copy bandwidth", finding)
    if name == "gpt2":
        finding = None
        if ours and COMPILED in runs:
            (held,), (most,) = ours["held_bytes"], runs[COMPILED]["held_bytes"]
            finding = f"{held / 1e9:.2f} GB against {most / 1e9:.2f}", held <= most
        add("no more memory than compiled PyTorch", finding)
        finding = None
        if ours:
            seconds = ours["first_step_ms"][0] / 1e3
            finding = f"{seconds:.2f} s", seconds < FIRST_STEP_SECONDS
        add(f"first step under {FIRST_STEP_SECONDS} s", finding)
    return verdicts
