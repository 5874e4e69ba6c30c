"""Times each case of the table of ops beside the faster of PyTorch and NumPy."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from bench.comparison.contest import judge
from bench.comparison.op_cases import Case, Outcome, difference, parse_cases, parse_outcomes
from bench.comparison.timing import KEEP_FREED_MEMORY
from bench.comparison.toolchain import BenchmarkError, environment, lull_program, packages, run

MEAN_SPEEDUP = 2
LEAST_SPEEDUP = 0.9
# A case that takes lull no longer than this is mostly the cost of a call, and may be slower.
SHORT_MICROSECONDS = 2

PEERS = ("pytorch", "numpy")


@dataclass(frozen=True)
class Timed:
    case: Case
    microseconds: dict[str, float]  # Of lull, and of each peer that has the op.

    @property
    def speedup(self) -> float:
        return min(self.microseconds[peer] for peer in self.case.code) / self.microseconds["lull"]

    @property
    def is_loss(self) -> bool:
        return self.speedup < LEAST_SPEEDUP and self.microseconds["lull"] > SHORT_MICROSECONDS


def compare_ops(words: Sequence[str], rounds: int) -> bool:
    """Returns whether all results match and no target was missed."""
    print("\nops", flush=True)
    program = lull_program("ops", package="bench/ops")
    listing = run(program, "--list", *words)
    cases = parse_cases(listing)
    if not cases:
        raise BenchmarkError(f"no case's name holds {' or '.join(words)}")
    runs = [_run_all(program, words, listing) for _ in range(rounds)]

    timed, wrong = [], []
    for case in cases:
        if fault := next(filter(None, (_fault(case, one) for one in runs)), None):
            wrong.append(f"  {case.name} does not count: {fault}")
            continue
        sides = "lull", *case.code
        best = {side: min(one[side][case.name].microseconds for one in runs) for side in sides}
        timed.append(Timed(case, best))
    timed.sort(key=lambda one: one.speedup)

    parts = {
        (group, is_product): [
            one
            for one in timed
            if one.case.group == group and ("product" in one.case.flags) == is_product
        ]
        for group in dict.fromkeys(case.group for case in cases)
        for is_product in (False, True)
    }
    parts = {key: part for key, part in parts.items() if part}
    for key, part in parts.items():
        _print_table(_title(*key), part)
    print("", *wrong, sep="\n")
    verdicts = [judge(f"{len(timed)} of {len(cases)} cases match the peers", met=not wrong)]
    for key, part in parts.items():
        print(f"  {_title(*key)}: {', and '.join(_summarize(part))}")
    on_average, behind = _summarize(timed)
    mean = geometric_mean(one.speedup for one in timed)
    verdicts += [
        judge(f"all: {on_average}, target {MEAN_SPEEDUP}x", met=mean >= MEAN_SPEEDUP),
        judge(f"all: {behind}, target none", met=not any(one.is_loss for one in timed)),
    ]
    return all(verdicts)


def _run_all(program: Path, words: Sequence[str], listing: str) -> dict[str, dict[str, Outcome]]:
    """Each side's outcomes, from a process of its own."""
    outputs = {"lull": run(program, "--evidence", *words)}
    # This is the environment that has safetensors too.
    python = environment("bench/peers/models.yml") / "bin/python"
    variables = {**KEEP_FREED_MEMORY, "PYTHONPATH": str(packages("bench/peers/ops.txt"))}
    with tempfile.TemporaryDirectory() as folder:
        cases = Path(folder, "cases.tsv")
        cases.write_text(listing)
        for peer in PEERS:
            command = python, "-s", "-m", "bench.peers.ops", peer, cases, "--evidence"
            outputs[peer] = run(*command, variables=variables)
    return {side: parse_outcomes(output) for side, output in outputs.items()}


def _fault(case: Case, outcomes: dict[str, dict[str, Outcome]]) -> str | None:
    for side in "lull", *case.code:
        if case.name not in outcomes[side]:
            return f"it failed in {side}"
    for peer in case.code:
        if found := difference(case, outcomes["lull"][case.name], outcomes[peer][case.name]):
            return f"lull has {found} in {peer}"
    return None


def _title(group: str, is_product: bool) -> str:
    return f"{group}, {'products, convolutions and attention' if is_product else 'the rest'}"


def _print_table(title: str, part: list[Timed]) -> None:
    print(f"\n  {title:54}{'ratio':>8}{'lull, us':>11}{'PyTorch':>11}{'NumPy':>11}  inputs")
    for one in part:
        times = [one.microseconds.get(side, math.nan) for side in ("lull", *PEERS)]
        columns = "".join(" " * 11 if math.isnan(time) else f"{time:11.2f}" for time in times)
        print(f"  {one.case.name:54}{one.speedup:8.3f}{columns}  {one.case.inputs}")


def _summarize(part: list[Timed]) -> tuple[str, str]:
    mean = geometric_mean(one.speedup for one in part)
    losses = sum(one.is_loss for one in part)
    return (
        f"{mean:.2f}x on the geometric mean of {len(part)}",
        f"{losses} cases of over {SHORT_MICROSECONDS} us under {LEAST_SPEEDUP}x",
    )
