"""Runs lull and the peers in turn, prints their times and judges the targets."""

import json
import statistics
from collections.abc import Sequence

from bench.comparison.chart import Bar
from bench.comparison.checks import check_against_libtorch
from bench.comparison.targets import (
    DENSE_SHARE_OF_PEAK,
    DENSE_WORKLOADS,
    HEADER_SPEEDUP,
    OVERHEADS,
    SUFFICIENT_SHARE_OF_PEAK,
    Workload,
)
from bench.comparison.timing import LULL, LULL_WITHOUT_MEMO, Timing, resident_megabytes, time_once
from bench.comparison.toolchain import header_seconds, lull_program, run

# A ratio nearer to its target than this is within the noise of a few runs.
CLOSE_CALL = 0.1


def measure_peaks() -> dict[str, float]:
    """Billions of operations a second, for each type that has instructions of its own."""
    return dict(json.loads(run(lull_program("peak"))))


def compare_workload(
    workload: Workload, peers: Sequence[str], rounds: int, pairs: int, bars: list[Bar]
) -> bool:
    """Returns whether no target was missed, and adds to the chart's bars."""
    check_against_libtorch(workload)
    ours = [LULL, LULL_WITHOUT_MEMO] if workload.without_memo else [LULL]
    peers = [peer for peer in peers if peer in workload.peers]

    # Alternating spreads any slow spell of the machine over all libraries.
    runs: dict[str, list[Timing]] = {library: [] for library in ours + peers}
    peak_gflops = 0.0
    for _ in range(rounds):
        for library, timings in runs.items():
            if timings and library in workload.slow_peers:
                continue
            # The best of many, like the times: one reading from a slow spell would flatter them.
            if workload.gflop:
                peak_gflops = max(peak_gflops, measure_peaks()["f32"])
            timings.append(time_once(library, workload))
    warm = {library: min(t.warm_ms for t in timings) for library, timings in runs.items()}
    cold = {library: min(t.cold_ms for t in timings) for library, timings in runs.items()}
    shares = {name: workload.gflop * 1e3 / ms / (peak_gflops or 1) for name, ms in warm.items()}
    _print_table(workload, warm, cold, shares)
    if workload.gflop:
        print(f"  multiply-add peak: {peak_gflops:.0f} GFLOP/s")

    verdicts = []
    slowest = max(ours, key=warm.__getitem__)
    is_dense = workload.name in DENSE_WORKLOADS
    share = DENSE_SHARE_OF_PEAK if is_dense else SUFFICIENT_SHARE_OF_PEAK
    if is_dense or shares[slowest] >= share:
        claim = f"warm: {shares[slowest]:.0%} of peak, target {share:.0%}"
        verdicts.append(judge(claim, met=shares[slowest] >= share))
    elif rivals := [peer for peer in peers if peer in workload.rivals]:
        rival = min(rivals, key=warm.__getitem__)
        ratio, note = warm[rival] / warm[slowest], ""
        if pairs and abs(ratio / workload.speedup - 1) < CLOSE_CALL:
            ratio = _paired_ratio(workload, slowest, rival, pairs)
            note = f" (median of {pairs} pairs)"
        claim = f"warm: {ratio:.2f}x {rival}{note}, target {workload.speedup:g}x"
        verdicts.append(judge(claim, met=ratio >= workload.speedup))
    if peers:
        rival = min(peers, key=cold.__getitem__)
        ratio = cold[rival] / cold[LULL]
        verdicts.append(judge(f"cold: {ratio:.2f}x {rival}, target over 1x", met=ratio > 1))
        fastest = min(peers, key=warm.__getitem__)
        bars.append(Bar(workload.name, fastest, warm[fastest] / warm[slowest], ratio))
    if "libtorch" in workload.peers:
        verdicts.append(_compare_memory(workload))
    if absent := [peer for peer in workload.peers if peer not in peers]:
        print(f"  not judged against {', '.join(absent)}")
    return all(verdicts)


def compare_headers(rounds: int) -> bool:
    """Returns whether lull's header compiles fast enough."""
    headers = "lull/lull.h", "torch/torch.h"
    runs = [[header_seconds(header) for header in headers] for _ in range(rounds)]
    ours, theirs = (min(times) for times in zip(*runs, strict=True))
    print(f"\n{'header':<18}{'seconds':>10}")
    print(f"  {headers[0]:<16}{ours:>10.2f}\n  {headers[1]:<16}{theirs:>10.2f}")
    claim = f"compiling: {theirs / ours:.1f}x libtorch, target {HEADER_SPEEDUP}x"
    return judge(claim, met=theirs / ours >= HEADER_SPEEDUP)


def compare_overheads() -> bool:
    """Returns whether lull's tools cost no more than they may."""
    print("\noverheads")
    verdicts = []
    for name, (plain, changed, ratio) in json.loads(run(lull_program("overheads"))).items():
        if name == "Autocast, time" and "bf16" not in measure_peaks():
            continue
        claim = (
            f"{name}: {changed:.4g} against {plain:.4g}, {ratio:.3f}x, target {OVERHEADS[name]:g}x"
        )
        verdicts.append(judge(claim, met=ratio <= OVERHEADS[name]))
    return all(verdicts)


def _compare_memory(workload: Workload) -> bool:
    ours, theirs = resident_megabytes(workload)
    claim = f"memory: {ours:.0f} MB, {ours / theirs:.2f} of libtorch's {theirs:.0f}"
    target = workload.memory_share
    return judge(f"{claim}, target {target:g}", met=ours / theirs <= target)


def _paired_ratio(workload: Workload, ours: str, rival: str, pairs: int) -> float:
    return statistics.median(
        time_once(rival, workload).warm_ms / time_once(ours, workload).warm_ms for _ in range(pairs)
    )


def _print_table(
    workload: Workload, warm: dict[str, float], cold: dict[str, float], shares: dict[str, float]
) -> None:
    heading = f"\n{workload.name:<18}{'warm ms':>10}{'/ lull':>9}{'cold ms':>10}{'/ lull':>9}"
    print(heading + (f"{'of peak':>9}" if workload.gflop else ""))
    for library, share in shares.items():
        row = f"  {library:<16}"
        for ms in warm, cold:
            row += f"{ms[library]:>10.4g}{ms[library] / ms[LULL]:>9.2f}"
        print(row + (f"{share:>9.0%}" if workload.gflop else ""), flush=True)


def judge(claim: str, *, met: bool) -> bool:
    print(f"  {claim}: {'met' if met else 'MISSED'}", flush=True)
    return met
