"""The stage that runs the tests of tests/cuda, each program in a process of its own."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from gpu_bundle import libraries
from gpu_bundle.jobs import PASSED, SKIPPED, Job, Runner
from gpu_bundle.report import Report

_NAMED_FAILURES = 8


def run(
    runner: Runner, report: Report, groups: Mapping[str, list[str]], limit: float, at_once: int
) -> None:
    """Takes each group's arguments by its name."""
    variables = libraries.search_variables()

    def run_group(name: str) -> None:
        command = [str(runner.scratch / "tests" / name), *groups[name]]
        job = runner.run(f"tests/{name}", command, limit, variables, log_cublas=True)
        _count_cases(job)
        report.add(job)

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(run_group, groups))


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
