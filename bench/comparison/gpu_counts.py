"""Counts a GPU's work on full-size workloads, with no GPU."""

import json
from collections.abc import Sequence

from bench.comparison.contest import judge
from bench.comparison.toolchain import ROOT, run

# The most of each count.
TARGETS: dict[str, dict[str, float]] = {
    "training": {"launches": 450, "peak GB": 13},
    "training with dropout": {"launches": 495},
    "training with padding": {"launches": 495},
    # The products' own 5.2 GB, and 6 for the rest.
    "loss": {"GB moved": 11.2},
    # Two for the forward pass, and six for the gradients.
    "attention's gradients": {"launches": 8},
    "update": {"launches": 8},
    "decoding": {"graph launches": 1, "new plans": 0, "host ms": 0.25},
}
H100_GB_PER_MS = 3.35


def _judge_workload(name: str) -> bool:
    quiet = "--ui_event_filters=-info", "--show_result=0"
    command = ROOT / "bazelw", "run", "--config=cuda", *quiet, "//bench/gpu_counts", "--", name
    report: dict[str, list[float]] = json.loads(run(*command))
    print(f"\ngpu_counts: {name}\n  {'kernel':<24} registers  bytes spilled  widest vector load")
    kernels = {key: values for key, values in report.items() if key.startswith("kernel ")}
    for key, (registers, spilled, widest) in kernels.items():
        print(
            f"  {key.removeprefix('kernel '):<24} {registers:9.0f} {spilled:14.0f} {widest:19.0f}"
        )
    counts = {key: values[0] for key, values in report.items() if key not in kernels}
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
