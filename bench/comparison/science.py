"""Times the scientific programs beside JAX's `jit`."""

import math
from collections.abc import Sequence
from statistics import geometric_mean

from bench.comparison.contest import judge
from bench.comparison.toolchain import BenchmarkError, environment, lull_program, run

MEAN_SPEEDUP = 2
# The most that nbody_force may take: times nbody_force_xyz's time, and megabytes of temporaries.
SHORT_AXIS_COST = 1.5
SHORT_AXIS_MEGABYTES = 5

TOLERANCE = 1e-9
# How far these results may be from JAX's, in their own units.
LOOSE = {
    # The libraries draw different numbers. Each limit is about six standard errors.
    "schools_chain": 1.5,
    "logistic_chain": 0.2,
    "f64_normal": 0.012,
    "f64_uniform": 0.0025,
    "mc_european": 0.13,
    "mc_asian": 0.22,
    # Its 100 iterations amplify rounding.
    "lbfgs_100": 1,
    # It is in f32.
    "policy_action": 1e-5,
}

# NumPy's results, where JAX's may be wrong. JAX 0.10.2 has given 0 for many f64 arctangents.
KNOWN = {"f64_atan": 1202488.7722882791}

# For each program: its milliseconds, its result, and for lull its bytes of temporaries.
Figures = dict[str, list[float]]


def compare_science(words: Sequence[str], rounds: int) -> bool:
    """Returns whether all results match and no target was missed."""
    print("\nscience", flush=True)
    ours, theirs = _measure(words, rounds)
    for name in KNOWN.keys() & ours.keys():
        if _agree(name, ours[name][1], KNOWN[name]) and _fault(name, ours, theirs):
            print(f"  {name} is left out: lull's result is right, and JAX's is not")
            del ours[name]
    faults = {name: _fault(name, ours, theirs) for name in ours}
    ratios = {name: theirs[_twin(name)][0] / ours[name][0] for name in ours if not faults[name]}

    print(f"  {'':24}{'ratio':>8}{'lull, ms':>11}{'JAX':>11}")
    for name, ratio in sorted(ratios.items(), key=lambda item: item[1]):
        times = f"{ours[name][0]:11.4f}{theirs[_twin(name)][0]:11.4f}"
        note = "" if name == _twin(name) else "  a host loop beside JAX's scan; no target"
        print(f"  {name:24}{ratio:8.3f}{times}{note}")
    for name, fault in faults.items():
        if fault:
            print(f"  {name} does not count: {fault}")

    verdicts = [judge(f"{len(ratios)} of {len(ours)} match JAX", met=len(ratios) == len(ours))]
    if counted := [ratio for name, ratio in ratios.items() if name == _twin(name)]:
        mean, behind = geometric_mean(counted), sum(ratio < 1 for ratio in counted)
        claim = f"{mean:.2f}x on the geometric mean of {len(counted)}, target {MEAN_SPEEDUP}x"
        verdicts.append(judge(claim, met=mean >= MEAN_SPEEDUP))
        verdicts.append(judge(f"{behind} behind, target none", met=behind == 0))
    if {"nbody_force", "nbody_force_xyz"} <= ratios.keys():
        verdicts += _judge_short_axis(ours)
    return all(verdicts)


def _twin(name: str) -> str:
    """JAX's program for one of lull's. JAX writes every loop as a scan."""
    return name.replace("_leap20_loop", "_leap20_scan").removesuffix("_loop")


def _measure(words: Sequence[str], rounds: int) -> tuple[Figures, Figures]:
    """lull's figures and JAX's, each from the round in which the program was fastest."""
    program = lull_program("science", package="bench/science")
    python = environment("bench/peers/python.yml") / "bin/python"
    ours: Figures = {}
    theirs: Figures = {}
    for _ in range(rounds):
        _keep_best(ours, run(program, *words))
        if not ours:
            raise BenchmarkError(f"no program's name holds {' or '.join(words)}")
        _keep_best(theirs, run(python, "-s", "-m", "bench.peers.science", *map(_twin, ours)))
    return ours, theirs


def _keep_best(best: Figures, output: str) -> None:
    for name, *fields in map(str.split, output.splitlines()):
        figures = [float(field) for field in fields]
        best[name] = min(figures, best.get(name, figures))


def _fault(name: str, ours: Figures, theirs: Figures) -> str | None:
    if _twin(name) not in theirs:
        return "JAX has no such program"
    a, b = ours[name][1], theirs[_twin(name)][1]
    return None if _agree(name, a, b) else f"lull has {a}, and JAX {b}"


def _agree(name: str, a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=LOOSE.get(name, 0))


def _judge_short_axis(ours: Figures) -> list[bool]:
    milliseconds, _, temporaries = ours["nbody_force"]
    cost, megabytes = milliseconds / ours["nbody_force_xyz"][0], temporaries / 1e6
    time = f"nbody_force: {cost:.2f}x the time of nbody_force_xyz, target {SHORT_AXIS_COST}x"
    memory = f"nbody_force: {megabytes:.1f} MB of temporaries, target under {SHORT_AXIS_MEGABYTES}"
    return [
        judge(time, met=cost <= SHORT_AXIS_COST),
        judge(memory, met=megabytes < SHORT_AXIS_MEGABYTES),
    ]
