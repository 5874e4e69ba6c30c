"""The stage that runs small workloads and test groups under compute-sanitizer."""

import os
import re
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from gpu_bundle import libraries
from gpu_bundle.jobs import NOT_RUN, PASSED, Job, Runner
from gpu_bundle.report import Report

# Between them: fused loops, reductions, gathers, scatters, pooling, cuBLASLt, cuDNN and graphs.
WORKLOADS = ("mlp", "cnn", "gpt2")
# What runs unless the user chooses. That group has the barriers and shuffles.
SELECTION = (*WORKLOADS, "loops_test")
# NVIDIA's own kernels are not lull's to mend, and memcheck reports false bad reads in cuBLAS's.
_NVIDIAS_KERNELS = ("cublas", "cudnn", "cutlass", "gemm", "nvjet", "xmma")
_ONLY_OURS = [word for k in _NVIDIAS_KERNELS for word in ("--kernel-name-exclude", f"kns={k}")]
_TOOLS = {
    # lull checks each call's status itself, and NVIDIA's libraries make calls that may fail.
    "memcheck": ["--report-api-errors", "no", *_ONLY_OURS],
    "racecheck": _ONLY_OURS,
}


def run(
    runner: Runner, report: Report, chosen: Mapping[str, list[str]], limit: float, at_once: int
) -> None:
    """Takes the arguments of each test group, and none for a workload, by its name."""
    path = f"{os.environ.get('PATH', '')}:{libraries.toolkit() / 'bin'}"
    sanitizer = shutil.which("compute-sanitizer", path=path)
    if sanitizer is None:
        report.add(Job("sanitizer", NOT_RUN, "compute-sanitizer is not on PATH or in CUDA_HOME"))
        return
    variables = libraries.search_variables()

    def check(tool: str, name: str) -> None:
        command = [sanitizer, "--tool", tool, "--error-exitcode", "99", *_TOOLS[tool]]
        if name in WORKLOADS:
            command += [str(runner.scratch / "bin/timing"), name, "--device=cuda", "--size=small"]
        else:
            command += [str(runner.scratch / "tests" / name), *chosen[name]]
        job = runner.run(f"sanitizer/{tool}/{name}", command, limit, variables)
        if summaries := re.findall(r"^=+ (\w+ SUMMARY: .*)", job.stdout, re.MULTILINE):
            job.detail = "; ".join(filter(None, [job.detail, summaries[0]]))
        elif job.status == PASSED:
            job.fail("it printed no summary")
        report.add(job)

    with ThreadPoolExecutor(at_once) as pool:
        for done in [pool.submit(check, tool, name) for tool in _TOOLS for name in chosen]:
            done.result()
