"""The stage that times lull and PyTorch, one process at a time."""

import importlib.metadata
import json
import sys
from pathlib import Path

from gpu_bundle import libraries
from gpu_bundle.jobs import PASSED, Job, Runner
from gpu_bundle.report import Report

from bench import gpu_targets
from bench.comparison.checks import read_evidence
from bench.comparison.toolchain import BenchmarkError
from bench.gpu_targets import COMPILED, EAGER, LULL, Figures


class Benchmarks:
    def __init__(self, runner: Runner, report: Report, limit: float, *, tf32: bool) -> None:
        self._runner, self._report, self._limit, self._tf32 = runner, report, limit, tf32
        self._size = f"--size={'small' if report.rehearsal else 'full'}"

    def run(self, names: list[str], *, compiled: bool) -> None:
        """torch.compile comes last, since it can take minutes."""
        for name in names:
            self._report.figures[name] = {}
        if any(name in gpu_targets.POINTWISE_BYTES for name in names):
            job = self._pytorch("benchmarks/copy", "copy")
            self._report.copy = _figures_of(job)
            self._report.add(job)
        for name in names:
            self._compare(name)
        for name in (each for each in names if compiled and each not in gpu_targets.ONLY_EAGER):
            job = self._pytorch(f"benchmarks/{name}/{COMPILED}", name, "--compile")
            self._count(job, name, COMPILED)

    def _compare(self, name: str) -> None:
        ours, theirs = (self._runner.scratch / f"{name}.{who}" for who in (LULL, EAGER))
        job = self._pytorch(f"benchmarks/{name}/{EAGER}", name, f"--evidence={theirs}")
        self._count(job, name, EAGER)

        check = self._lull("evidence", name, ours, log_cublas=True)
        if check.status == PASSED:
            try:
                self._eager(name)
                arrays = read_evidence(ours), read_evidence(theirs)
                error = gpu_targets.check_arrays(name, *arrays, tf32=self._tf32)
                check.detail = f"within {error:.1e} of eager PyTorch"
            except BenchmarkError as problem:
                check.fail(str(problem))
        self._report.add(check)

        # Every cache of kernels is empty, the driver's too.
        empty = str(self._runner.scratch / f"{name}.cache")
        job = self._lull("timing", name, LULL_CACHE=empty, CUDA_CACHE_PATH=empty)
        if job.status == PASSED and check.status != PASSED:
            job.fail("its time does not count without the evidence")
        self._count(job, name, LULL)

        job = self._lull("profile", name, LULL_CACHE=empty, CUDA_CACHE_PATH=empty)
        if job.status == PASSED:
            self._report.profiles[name] = job.stdout
        self._report.add(job)

    def _count(self, job: Job, name: str, library: str) -> None:
        """Reports the job, and its figures if its results are right."""
        if figures := _figures_of(job):
            try:
                eager = None if library == EAGER else self._eager(name)
                small = self._report.rehearsal
                gpu_targets.check_results(name, figures, eager, tf32=self._tf32, small=small)
                self._report.figures[name][library] = figures
                if not small and any(figures.get("graphs_skipped", [])):
                    job.detail = "torch.compile gave up on some CUDA graphs"
            except BenchmarkError as problem:
                job.fail(str(problem))
        self._report.add(job)

    def _eager(self, name: str) -> Figures:
        if EAGER not in self._report.figures[name]:
            raise BenchmarkError("eager PyTorch gave nothing to check it against")
        return self._report.figures[name][EAGER]

    def _lull(
        self, program: str, name: str, *files: Path, log_cublas: bool = False, **variables: str
    ) -> Job:
        return self._runner.run(
            f"benchmarks/{name}/{program}",
            [self._runner.scratch / "bin" / program, name, *files, "--device=cuda", self._size],
            self._limit,
            {**libraries.search_variables(), "LULL_TF32": str(int(self._tf32)), **variables},
            log_cublas=log_cublas,
        )

    def _pytorch(self, job_name: str, name: str, *flags: str) -> Job:
        command = [sys.executable, "-m", "bench.peers.pytorch", name, self._size]
        command += [f"--device={'cpu' if self._report.rehearsal else 'cuda'}", *flags]
        job = self._runner.run(job_name, command + ["--tf32"] * self._tf32, self._limit)
        if job.status == PASSED:
            self._report.setting["PyTorch"] = importlib.metadata.version("torch")
        return job


def _figures_of(job: Job) -> Figures | None:
    if job.status != PASSED:
        return None
    try:
        return dict(json.loads(job.stdout))
    except json.JSONDecodeError:
        job.fail("it printed a number that is not finite, or something else than its figures")
        return None
