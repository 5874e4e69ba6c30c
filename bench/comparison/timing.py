"""Times one workload in one library, in a process of its own."""

import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.comparison.checks import check_first_results
from bench.comparison.targets import Workload
from bench.comparison.toolchain import (
    BenchmarkError,
    environment,
    libtorch_program,
    lull_program,
    run,
)

LULL = "lull"
LULL_WITHOUT_MEMO = "lull, memo off"

# Without these, libtorch's large temporaries go back to the system at every op, and page faults
# are most of what is measured.
KEEP_FREED_MEMORY = {
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_MMAP_THRESHOLD_": "4000000000",
}


@dataclass(frozen=True)
class Timing:
    """Milliseconds per step, and the results of the first three steps."""

    cold_ms: float
    warm_ms: float
    first: list[float]


def time_once(library: str, workload: Workload) -> Timing:
    """Raises BenchmarkError if the library's results are wrong."""
    if library == LULL:
        timing = _time_lull(workload, {})
    elif library == LULL_WITHOUT_MEMO:
        timing = _time_lull(workload, {"LULL_MEMOIZE": "0"})
    else:
        timing = _time_peer(library, workload)
    check_first_results(library, workload, timing.first)
    return timing


def resident_megabytes(workload: Workload) -> tuple[float, float]:
    """The peak of a whole run, in lull and in libtorch with its allocator's own settings."""
    measure = sys.executable, "-m", "bench.comparison.resident"
    ours = f"--benchmark_filter=^{workload.name}/", "--benchmark_format=json"
    theirs = "time", workload.name, str(workload.steps_per_round)
    return (
        float(run(*measure, lull_program("workloads"), *ours).split()[-1]),
        float(run(*measure, libtorch_program(), *theirs).split()[-1]),
    )


def _time_peer(peer: str, workload: Workload) -> Timing:
    arguments = workload.name, str(workload.steps_per_round)
    if peer == "libtorch":
        output = run(libtorch_program(), "time", *arguments, variables=KEEP_FREED_MEMORY)
    else:
        python = environment("bench/peers/python.yml") / "bin/python"
        output = run(python, "-s", "-m", "bench.peers", peer, *arguments)
    return Timing(**json.loads(output))


def _time_lull(workload: Workload, variables: dict[str, str]) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        run(
            lull_program("workloads"),
            f"--benchmark_filter=^{workload.name}/",
            f"--benchmark_out={report}",
            "--benchmark_format=json",  # The console format would fill stderr.
            variables=variables,
        )
        rounds = json.loads(report.read_text())["benchmarks"]

    for entry in rounds:
        if entry.get("error_occurred"):
            raise BenchmarkError(f"lull's {workload.name}: {entry['error_message']}")
    cold = rounds[0]
    warm = next(entry for entry in rounds if entry.get("aggregate_name") == "median")
    if cold["iterations"] != workload.steps_per_round:
        raise BenchmarkError(f"lull's {workload.name} has rounds of another length than the peers'")
    if (warm["kernels"] > 0) != workload.computes:
        raise BenchmarkError(f"lull's {workload.name} ran {warm['kernels']:g} kernels in a step")
    return Timing(cold["real_time"], warm["real_time"], [cold[f"result{i}"] for i in range(3)])
