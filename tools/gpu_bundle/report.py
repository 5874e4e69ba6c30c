"""What a run has found so far, and the files that it is written to."""

import json
import threading
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gpu_bundle import libraries, markdown
from gpu_bundle.jobs import PASSED, SKIPPED, Job

from bench import gpu_targets
from bench.gpu_targets import Figures

# Few and small, since a host may let only so much be brought back.
_MAX_FILE_BYTES = 15 << 20


class Report:
    """Its files are rewritten after each job, so a run that is cut off still leaves them."""

    def __init__(self, folder: Path, commit: str, *, rehearsal: bool, tf32: bool) -> None:
        self.folder, self.rehearsal = folder, rehearsal
        self.setting: dict[str, object] = {"commit": commit, "TF32": tf32}
        self.finished = False
        # By workload and library. Only the runs whose results were right.
        self.figures: dict[str, dict[str, Figures]] = {}
        self.copy: Figures | None = None
        self.profiles: dict[str, str] = {}
        self._jobs: list[Job] = []
        self._libraries: dict[Path, str] = {}
        self._lock = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)

    def add(self, job: Job) -> None:
        with self._lock:
            self._jobs.append(job)
            for path in sorted(job.libraries - self._libraries.keys()):
                self._libraries[path] = libraries.kind_of(path)
                print(f"loaded {path} ({self._libraries[path]})")
            print(f"{job.status:<9} {job.seconds:5.1f} s  {job.name}  {job.detail}".rstrip())
            self.write()

    def fakes(self) -> list[str]:
        return [str(path) for path, kind in self._libraries.items() if kind != libraries.REAL]

    def summary(self) -> dict[str, Any]:
        """The content of report.json."""
        verdicts = [
            asdict(verdict)
            for name, runs in self.figures.items()
            if not self.rehearsal and not self.fakes()
            for verdict in gpu_targets.judge(name, runs, self.copy)
        ]
        problems = [
            f"{job.name}: {job.status}" for job in self._jobs if job.status not in (PASSED, SKIPPED)
        ]
        problems += [
            f"{v['workload']}: missed {v['target']}" for v in verdicts if v["met"] is False
        ]
        if not self.rehearsal:
            problems += [f"{path} is not NVIDIA's real library" for path in self.fakes()]
        if not self.finished:
            problems.append("the run has not finished")
        return {
            "simulated": libraries.STAND_IN in self._libraries.values(),
            "rehearsal": self.rehearsal,
            "problems": problems,
            "setting": self.setting,
            "libraries": {str(path): kind for path, kind in sorted(self._libraries.items())},
            "jobs": {
                job.name: {"status": job.status, "seconds": job.seconds, "detail": job.detail}
                for job in self._jobs
            },
            "figures": self.figures,
            "copy": self.copy,
            "verdicts": verdicts,
            "profiles": self.profiles,
        }

    def write(self) -> None:
        summary = self.summary()
        calls = dict.fromkeys(call for job in self._jobs for call in job.cublas_calls)
        # Failures first, in case the end is cut.
        jobs = sorted(self._jobs, key=lambda job: job.status == PASSED)
        for name, text in {
            "report.json": json.dumps(summary, indent=1),
            "report.md": markdown.render(summary),
            "logs.txt": "".join(job.log() for job in jobs),
            "cublaslt.log": "\n".join(calls) or "cuBLASLt logged nothing.",
        }.items():
            (self.folder / name).write_bytes(text.encode()[:_MAX_FILE_BYTES] + b"\n")
