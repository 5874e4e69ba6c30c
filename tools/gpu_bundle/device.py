"""The first stage of every run: finds out what the GPU and its libraries are."""

import json
import sys

from gpu_bundle import libraries
from gpu_bundle.jobs import PASSED, Runner
from gpu_bundle.report import Report

_SECONDS = 60


def describe(runner: Runner, report: Report) -> bool:
    """Returns whether the other stages are worth running."""
    probe, variables = (sys.executable, "-m", "gpu_bundle.probe"), libraries.search_variables()
    job = runner.run("device", [*probe, "versions"], _SECONDS, variables)
    if job.status == PASSED:
        report.setting |= json.loads(job.stdout)
        if not job.libraries:
            job.fail("the loader named no library, so a stub would go unnoticed")
    report.add(job)
    if job.status != PASSED or (report.fakes() and not report.rehearsal):
        return False

    job = runner.run("cuDNN's device description", [*probe, "cudnn"], _SECONDS, variables)
    if job.status == PASSED:
        (report.folder / "cudnn-device.json").write_text(job.stdout)
    report.add(job)
    return True
