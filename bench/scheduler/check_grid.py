"""Checks the JSON of grid_test.sh's run for what holds on any machine, however busy."""

import itertools
import json
import sys
from pathlib import Path

SHAPES = ["chain", "fan", "tree", "wavefront", "random", "training"]
VARIANTS = ["lull-no-inline", "lull-no-costs", "lull-costs-low", "lull-costs-high"]
BUILDERS = ["lull", "tbb-flow", "taskflow"]

results = json.loads(Path(sys.argv[1]).read_text())
runs = results["runs"]
threads = {run["threads"] for run in runs}
# Tasks of 0.1 s make over a second of work, so they are skipped.
grid = itertools.product(SHAPES, [16, 50], [0, 10000], threads, [*BUILDERS, *VARIANTS, "serial"])
keys = ["shape", "tasks", "task_ns", "threads", "runner"]
assert sorted(tuple(run[key] for key in keys) for run in runs) == sorted(grid)
for run in runs:
    assert run["run_ns"] > 0, run
    assert (run["bytes"] == 0) == (run["runner"] == "serial"), run
    # Nothing beats the bound, but for the error in the spin's calibration.
    assert run["efficiency"] is None if run["task_ns"] == 0 else 0 < run["efficiency"] < 1.05, run
assert len(results["builds"]) == len(SHAPES) * 2 * len(BUILDERS)
assert [idle["runner"] for idle in results["idle"]] == BUILDERS
unmeasured = [t["target"].split()[0] for t in results["targets"] if t["status"] == "not measured"]
assert unmeasured == ["efficiency", "efficiency", "build"], unmeasured
