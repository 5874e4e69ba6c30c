"""Times one workload in PyTorch, and prints the figures of bench/timing_main.cc.

The workload `copy` measures the device's bandwidth instead.
"""

import argparse
import json
import struct
import time
from pathlib import Path

import torch

from bench.peers.pytorch_workloads import WORKLOADS, Setting, Workload

Report = dict[str, list[float]]


def measure(workload: Workload, on: Setting, steps: int) -> Report:
    untimed_rounds, timed_rounds = (1, 1) if on.small else (4, 5)
    results: list[float] = []

    def run(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            if on.compiled:
                torch.compiler.cudagraph_mark_step_begin()
            results.append(workload.step(len(results)))
        return (time.perf_counter() - start) * 1e3

    report = {"first_step_ms": [run(1)]}
    run(untimed_rounds * steps - 1)
    if on.device.type == "cuda":
        torch.cuda.empty_cache()  # What compiling left behind does not count.
        torch.cuda.reset_peak_memory_stats()
    report["ms"] = [run(steps) / steps for _ in range(timed_rounds)]
    if on.device.type == "cuda":
        # The allocated bytes would leave out the temporaries of a CUDA graph.
        report["held_bytes"] = [torch.cuda.max_memory_reserved()]
    if on.compiled:
        report["graphs_skipped"] = [torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]]
    return {**report, "steps_per_round": [steps], "first": results[:3], "last": results[-1:]}


def measure_copy(on: Setting) -> Report:
    copies = 20
    source = torch.rand(1 << (14 if on.small else 28), device=on.device)
    target = torch.empty_like(source)

    def run() -> float:
        start = time.perf_counter()
        for _ in range(copies):
            target.copy_(source)
        target[0].item()
        return (time.perf_counter() - start) * 1e3 / copies

    run()
    return {"ms": [run() for _ in range(5)], "bytes": [source.nbytes + target.nbytes]}


def write_evidence(workload: Workload, path: Path) -> None:
    """In the format of bench/evidence.h."""
    with path.open("wb") as file:
        for array in workload.evidence():
            file.write(struct.pack("Q", array.numel()))
            file.write(array.detach().float().cpu().numpy().tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.pytorch", description=__doc__)
    parser.add_argument("workload", choices=[*WORKLOADS, "copy"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--size", choices=("full", "small"), default="full")
    parser.add_argument("--compile", action="store_true", help="with CUDA graphs, on a GPU")
    parser.add_argument("--tf32", action="store_true")
    parser.add_argument("--evidence", type=Path, help="a file for eager PyTorch's arrays")
    args = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = args.tf32

    on = Setting(args.device, compiled=args.compile, small=args.size == "small")
    if args.workload == "copy":
        print(json.dumps(measure_copy(on)))
        return
    make, steps = WORKLOADS[args.workload]
    print(json.dumps(measure(make(on), on, 3 if on.small else steps)))
    if args.evidence:
        write_evidence(make(Setting(args.device, compiled=False, small=on.small)), args.evidence)


if __name__ == "__main__":
    main()
