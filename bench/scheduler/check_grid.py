"""Checks the output of grid_test.sh's runs for what holds on any machine, however busy."""

import itertools
import json
import re
import sys
from pathlib import Path

from bench.scheduler.plot import read

SHAPES = ["chain", "fan", "tree", "wavefront", "random", "training"]
VARIANTS = ["lull-no-inline", "lull-no-costs", "lull-costs-low", "lull-costs-high"]
BUILDERS = ["lull", "tbb-flow", "taskflow"]

folder = Path(sys.argv[1])
results = json.loads((folder / "grid.json").read_text())
assert results["context"]["processor"]
runs = read(results, "run")
threads = {run["threads"] for run in runs}
grid = itertools.product(SHAPES, [16, 128], [0, 10000], threads, [*BUILDERS, *VARIANTS, "serial"])
keys = ["shape", "tasks", "task_ns", "threads", "runner"]
assert sorted(tuple(run[key] for key in keys) for run in runs) == sorted(grid)
for run in runs:
    assert min(run["real_time"], run["first_run_ns"], run["from_idle_ns"]) > 0, run
    assert abs(run["per_task_ns"] * run["tasks"] / run["real_time"] - 1) < 1e-6, run
    assert (run["bytes"] == 0) == (run["runner"] == "serial"), run
    # Nothing beats the bound, but for the error in the spin's calibration.
    assert "efficiency" not in run if run["task_ns"] == 0 else 0 < run["efficiency"] < 1.05, run
assert len(read(results, "build")) == len(SHAPES) * 2 * len(BUILDERS)
idle = {row["run_name"].split("/")[2] for row in results["benchmarks"] if "cores" in row}
assert idle == set(BUILDERS), idle

table = (folder / "grid.txt").read_text()
unmeasured = re.findall(r"^not measured: (\w+)", table, re.MULTILINE)
assert unmeasured == ["efficiency", "efficiency", "build"], unmeasured
# The table judges the medians that the JSON has.
worst = max(
    (run["bytes"] - 8 * run["edges"]) / run["tasks"] for run in runs if run["runner"] == "lull"
)
assert re.search(rf"8 per edge, at most .*\n +{worst:.3f} ", table), worst

assert len(read(json.loads((folder / "one.json").read_text()), "run")) == 1
