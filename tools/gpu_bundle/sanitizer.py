"""The stage that runs small workloads under compute-sanitizer."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

from gpu_bundle import libraries
from gpu_bundle.jobs import NOT_RUN, PASSED, Job, Runner
from gpu_bundle.report import Report

# Between them: fused loops, reductions, gathers, scatters, pooling, cuBLASLt, cuDNN and graphs.
WORKLOADS = ("mlp", "cnn", "gpt2")
# The races in NVIDIA's own kernels are not lull's to mend, and checking them is slow.
_NVIDIAS_KERNELS = ("cublas", "cudnn", "cutlass", "gemm", "nvjet", "xmma")
_TOOLS = {
    "memcheck": [],
    "racecheck": [word for k in _NVIDIAS_KERNELS for word in ("--kernel-name-exclude", f"kns={k}")],
}


def run(runner: Runner, report: Report, workloads: list[str], limit: float, at_once: int) -> None:
    path = f"{os.environ.get('PATH', '')}:{libraries.toolkit() / 'bin'}"
    sanitizer = shutil.which("compute-sanitizer", path=path)
    if sanitizer is None:
        report.add(Job("sanitizer", NOT_RUN, "compute-sanitizer is not on PATH or in CUDA_HOME"))
        return
    variables = libraries.search_variables()

    def check(tool: str, workload: str) -> None:
        command = [sanitizer, "--tool", tool, "--error-exitcode", "99", *_TOOLS[tool]]
        command += [str(runner.scratch / "bin/timing"), workload, "--device=cuda", "--size=small"]
        job = runner.run(f"sanitizer/{tool}/{workload}", command, limit, variables)
        if summaries := re.findall(r"^=+ (\w+ SUMMARY: .*)", job.stdout, re.MULTILINE):
            job.detail = "; ".join(filter(None, [job.detail, summaries[0]]))
        elif job.status == PASSED:
            job.fail("it printed no summary")
        report.add(job)

    with ThreadPoolExecutor(at_once) as pool:
        for done in [pool.submit(check, tool, name) for tool in _TOOLS for name in workloads]:
            done.result()
