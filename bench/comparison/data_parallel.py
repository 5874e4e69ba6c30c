"""Measures two ranks of one thread on `gpt`, against one such rank and against PyTorch's two."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from bench.comparison import targets
from bench.comparison.checks import TOLERANCE
from bench.comparison.contest import judge
from bench.comparison.timing import KEEP_FREED_MEMORY
from bench.comparison.toolchain import BenchmarkError, environment, lull_program, run

Report = dict[str, list[float]]


def compare_data_parallel(rounds: int) -> bool:
    """Returns whether no target was missed."""
    print("\ndata_parallel")
    program = lull_program("data_parallel")
    job = environment("tools/mpi.yml") / "bin/mpiexec", "-n", "2", program
    python = environment("bench/peers/libtorch.yml") / "bin/python"
    runs: dict[str, list[Report]] = {}
    for _ in range(rounds):
        # Two processes that never meet show how much of a loss is the machine's.
        with ThreadPoolExecutor(2) as pool:
            apart = max(pool.map(_measure, [program] * 2), key=lambda one: median(one["ms"]))
        for name, report in {
            "one rank": _measure(program),
            "two ranks": _measure(*job),
            "two ranks, sharded": _measure(*job, "sharded"),
            "two processes apart": apart,
            "PyTorch": _measure(python, "-s", "-m", "bench.peers.data_parallel"),
        }.items():
            runs.setdefault(name, []).append(report)
    for name in "two ranks", "two ranks, sharded":
        ours, theirs = runs[name][0]["first"], runs["PyTorch"][0]["first"]
        if not all(
            math.isclose(a, b, rel_tol=TOLERANCE) for a, b in zip(ours, theirs, strict=True)
        ):
            raise BenchmarkError(f"{name} began with {ours}, and PyTorch with {theirs}")
    ms = {name: min(median(one["ms"]) for one in reports) for name, reports in runs.items()}
    for name, step_ms in ms.items():
        print(f"  {name:20} {step_ms:.0f} ms a step")
    scaling, lead = 2 * ms["one rank"] / ms["two ranks"], ms["PyTorch"] / ms["two ranks"]
    whole, part = (
        runs[name][0]["optimizer_bytes"][0] for name in ("two ranks", "two ranks, sharded")
    )
    target = targets.TWO_RANKS_THROUGHPUT
    return all(
        [
            judge(f"{scaling:.2f}x one rank's throughput, target {target}x", met=scaling >= target),
            judge(f"{lead:.2f}x DistributedDataParallel, target over 1x", met=lead > 1),
            judge(
                f"optimizer: {part / 1e6:.2f} MB against {whole / 1e6:.2f}, target half",
                met=round(part / whole, 2) <= 0.5,
            ),
        ]
    )


def _measure(*command: str | Path) -> Report:
    variables = {"LULL_THREADS": "1", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    return dict(json.loads(run(*command, variables=variables | KEEP_FREED_MEMORY)))
