"""Times load_table and save_table beside pandas, each in a new process."""

import itertools
import json
import math
import tempfile
from pathlib import Path

from bench.comparison.contest import judge
from bench.comparison.toolchain import BenchmarkError, lull_program, run, run_python

KINDS, ROWS = ("numbers", "mixed", "narrow", "scripts", "integers"), (1000, 1_100_000)


def compare_tables(rounds: int) -> bool:
    """Returns whether no target was missed."""
    print(f"\n{'tables, ms':24}{'load':>9}{'pandas':>9}{'save':>9}{'pandas':>9}", flush=True)
    verdicts = [_compare(kind, rows, rounds) for kind, rows in itertools.product(KINDS, ROWS)]
    judged = [
        judge(f"{name}: {ratio:.2f}x pandas, target 1x", met=ratio > 1) for name, ratio in verdicts
    ]
    return all(judged)


def _compare(kind: str, rows: int, rounds: int) -> tuple[str, float]:
    own, peer = [], []
    with tempfile.TemporaryDirectory() as folder:
        path, copy = Path(folder, "table.csv"), Path(folder, "copy.csv")
        _run_peer("make", kind, str(rows), path)
        name = f"{kind}, {path.stat().st_size / 1e6:.1f} MB"
        for _ in range(rounds):
            own.append(json.loads(run(lull_program("tables"), path, copy)))
            peer.append(json.loads(_run_peer(path, copy)))
    if not math.isclose(own[0]["sum"][0], peer[0]["sum"][0], rel_tol=1e-7):
        raise BenchmarkError(f"{name}: the sums differ")
    ms = [min(x[job][0] for x in runs) for job in ("load", "save") for runs in (own, peer)]
    print(f"  {name:22}" + "".join(f"{x:9.1f}" for x in ms), flush=True)
    return name, ms[1] / ms[0]


def _run_peer(*arguments: str | Path) -> str:
    return run_python("bench/peers/tables.txt", "-m", "bench.peers.tables", *arguments)
