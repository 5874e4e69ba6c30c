"""The stage that runs the tests of tests/cuda, each program in a process of its own."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from gpu_bundle import libraries
from gpu_bundle.jobs import PASSED, SKIPPED, Job, Runner
from gpu_bundle.report import Report

_NAMED_FAILURES = 8
SMOKE = "smoke_test"
SMOKE_CASES = (
    "Driver",
    "Nvrtc",
    "Graphs",
    "Cublas",
    "CudnnConvolution",
    "CudnnAttention",
    "CudnnDropout",
    "CudnnMask",
)


def run_smoke(runner: Runner, report: Report, cases: list[str], limit: float, at_once: int) -> None:
    """A library that ruins its process then hides nothing of the others."""
    commands = {f"smoke/{case}": [SMOKE, f"--gtest_filter=Smoke.{case}"] for case in cases}
    _run_all(runner, report, commands, limit, at_once)


def run(
    runner: Runner, report: Report, groups: Mapping[str, list[str]], limit: float, at_once: int
) -> None:
    """Takes each group's arguments by its name."""
    commands = {f"tests/{name}": [name, *arguments] for name, arguments in groups.items()}
    _run_all(runner, report, commands, limit, at_once)


def _run_all(
    runner: Runner, report: Report, commands: Mapping[str, list[str]], limit: float, at_once: int
) -> None:
    variables = libraries.search_variables()

    def run_one(name: str) -> None:
        program, *arguments = commands[name]
        command = [str(runner.scratch / "tests" / program), *arguments]
        job = runner.run(name, command, limit, variables, log_cublas=True)
        _count_cases(job)
        report.add(job)

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(run_one, commands))


def _count_cases(job: Job) -> None:
    """From GoogleTest's console output, since a crash or a hang leaves no other."""
    cases: dict[str, str] = {}
    pattern = r"\[ +(RUN|OK|FAILED|SKIPPED) +\] ([\w/]+\.[\w/]+)"
    for state, case in re.findall(pattern, job.stdout):
        cases[case] = state
    passed, skipped, failed, running = (
        [case for case in cases if cases[case] == state]
        for state in ("OK", "SKIPPED", "FAILED", "RUN")
    )
    if job.status == PASSED and (running or not cases):
        job.fail("it ended without running its cases")
    elif job.status == PASSED and not passed:
        job.status = SKIPPED
    notes = [job.detail, f"{len(passed)} passed, {len(failed)} failed, {len(skipped)} skipped"]
    notes += [f"failed {case}" for case in failed[:_NAMED_FAILURES]]
    notes += [f"stopped in {case}" for case in running]
    job.detail = "; ".join(filter(None, notes))
