"""Counts a GPU's work on full-size workloads, with no GPU."""

import functools
import json
from collections.abc import Sequence

from bench.comparison.contest import judge
from bench.comparison.toolchain import ROOT, run

# The most of each count.
TARGETS: dict[str, dict[str, float]] = {
    "training": {"launches": 450, "peak GB": 13},
    "training with dropout": {"launches over plain training's": 1.1},
    "training with padding": {"launches over plain training's": 1.1},
    "loss": {"GB besides matmuls": 6},
    # Two for the forward pass, and six for the gradients.
    "attention's gradients": {"launches": 8},
    "update": {"launches": 8},
    "decoding": {"graph launches": 1, "new plans": 0, "host ms": 0.25},
}
H100_GB_PER_MS = 3.35


@functools.cache
def _report_of(name: str) -> dict[str, list[float]]:
    quiet = "--ui_event_filters=-info", "--show_result=0"
    command = ROOT / "bazelw", "run", "--config=cuda", *quiet, "//bench/gpu_counts", "--", name
    return dict(json.loads(run(*command)))


def _judge_workload(name: str) -> bool:
    report = _report_of(name)
    print(f"\ngpu_counts: {name}\n  {'kernel':<24} registers  bytes spilled  widest vector load")
    kernels = {key: values for key, values in report.items() if key.startswith("kernel ")}
    for key, (registers, spilled, widest) in kernels.items():
        print(
            f"  {key.removeprefix('kernel '):<24} {registers:9.0f} {spilled:14.0f} {widest:19.0f}"
        )
    counts = {key: values[0] for key, values in report.items() if key not in kernels}
    if name.startswith("training with"):
        plain = _report_of("training")["launches"][0]
        counts["launches over plain training's"] = counts["launches"] / plain
    print("  " + ", ".join(f"{key} {value:.4g}" for key, value in counts.items()))
    print(f"  an estimate, at an H100's bandwidth: {counts['GB moved'] / H100_GB_PER_MS:.3g} ms")
    verdicts = [
        judge(f"{key}: {counts[key]:.4g}, target {most:g}", met=counts[key] <= most)
        for key, most in TARGETS[name].items()
    ]
    return all(verdicts)


def compare_gpu_counts(words: Sequence[str], _rounds: int) -> bool:
    """Returns whether no target was missed."""
    names = [name for name in TARGETS if not words or any(word in name for word in words)]
    verdicts = [_judge_workload(name) for name in names]
    return all(verdicts)
