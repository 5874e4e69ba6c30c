"""Measures what the memo saves and costs, what a step costs the host, and how lull scales."""

import json
import re
import tempfile
from pathlib import Path

from bench.comparison import targets
from bench.comparison.contest import judge
from bench.comparison.toolchain import BenchmarkError, environment, lull_program, run

# Nothing repeats in these.
UNREPEATED = ("chain", "mlp", "lstm", "tree")


def compare_memo() -> bool:
    """Returns whether no target was missed."""
    print("\nmemo")
    (loss, seconds), (plain_loss, plain_seconds) = _third_epoch("1"), _third_epoch("0")
    if abs(loss - plain_loss) > 1e-4 * plain_loss:
        raise BenchmarkError(f"the loss is {loss} with the memo, and {plain_loss} without")
    ratio, target = plain_seconds / seconds, targets.MEMO_SPEEDUP
    claim = f"fine_tune's third epoch: {seconds:.3g} s against {plain_seconds:.3g}, {ratio:.0f}x"
    verdicts = [judge(f"{claim}, target {target}x", met=ratio >= target)]
    for name in UNREPEATED:
        added = _instructions(name, "1") / _instructions(name, "0") - 1
        claim = f"{name}: {added:+.2%} instructions, target under {targets.MEMO_OVERHEAD:.0%}"
        verdicts.append(judge(claim, met=added < targets.MEMO_OVERHEAD))
    return all(verdicts)


def compare_scale() -> bool:
    """Returns whether no target was missed."""
    print("\nscale")
    verdicts = []
    for name, (small, large) in _scale("time").items():
        claim = f"{name}: {small:.0f} ns a node at 100,000 and {large:.0f} at 1,000,000"
        claim += f", {large / small:.2f}x, target under {targets.GROWTH_PER_NODE}x"
        verdicts.append(judge(claim, met=large / small < targets.GROWTH_PER_NODE))
    (size,) = _scale("node")["bytes"]
    claim = f"a pending node: {size:.0f} bytes, target under {targets.NODE_BYTES}"
    verdicts.append(judge(claim, met=size < targets.NODE_BYTES))
    half, whole = _scale("shapes")["megabytes"]
    claim = f"resident after 5,000 and 10,000 shapes: {half:.0f} and {whole:.0f} MB"
    claim += f", target under {targets.GROWTH_OVER_SHAPES}x"
    verdicts.append(judge(claim, met=whole / half < targets.GROWTH_OVER_SHAPES))
    return all(verdicts)


def compare_host() -> bool:
    """Returns whether no target was missed."""
    print("\nhost")
    figures = json.loads(run(lull_program("host")))
    verdicts = [
        judge(f"{name}: {figures[name][0]:.3g}, target {most:g}", met=figures[name][0] <= most)
        for name, most in targets.HOST.items()
    ]
    return all(verdicts)


def _scale(part: str) -> dict[str, list[float]]:
    return dict(json.loads(run(lull_program("scale"), part)))


def _third_epoch(memoize: str) -> tuple[float, float]:
    """Its loss and its seconds."""
    command = lull_program("fine_tune", package="examples"), "--epochs=3", "--device=cpu"
    output = run(*command, variables={"LULL_MEMOIZE": memoize})
    loss, seconds = re.findall(r"loss (\S+) +seconds (\S+)", output)[2]
    return float(loss), float(seconds)


def _instructions(workload: str, memoize: str) -> int:
    """Of the first 32 steps, planning included. One thread, since an idle one spins."""
    with tempfile.TemporaryDirectory() as folder:
        counts = Path(folder, "counts")
        run(
            environment("tools/environment.yml") / "bin/valgrind",
            "--tool=cachegrind",
            "--cache-sim=no",
            "--smc-check=all-non-file",
            f"--log-file={folder}/log",
            f"--cachegrind-out-file={counts}",
            lull_program("steps"),
            workload,
            "32",
            variables={"LULL_MEMOIZE": memoize, "LULL_THREADS": "1"},
        )
        return int(counts.read_text().rpartition("summary:")[2])
