"""Runs programs, each in a process group of its own and under a time limit."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpu_bundle import cublas_log, libraries

PASSED, SKIPPED, FAILED, TIMED_OUT, NOT_RUN = "passed", "skipped", "FAILED", "TIMED OUT", "NOT RUN"
# Of each stream, so that the logs of a whole run stay within a few megabytes.
_KEPT_BYTES = 48 << 10


@dataclass
class Job:
    name: str
    status: str
    detail: str = ""
    seconds: float = 0
    command: str = ""
    stdout: str = ""
    stderr: str = ""
    libraries: set[Path] = field(default_factory=set)
    cublas_calls: list[str] = field(default_factory=list)

    def fail(self, why: str) -> None:
        self.status, self.detail = FAILED, why

    def log(self) -> str:
        streams = "".join(_shortened(stream) for stream in (self.stdout, self.stderr))
        return f"==== {self.name}: {self.status}\n$ {self.command}\n{streams}\n"


def _shortened(text: str) -> str:
    half = _KEPT_BYTES // 2
    return text if len(text) <= _KEPT_BYTES else f"{text[:half]}\n[...]\n{text[-half:]}"


class Runner:
    """Several threads may use it at once."""

    def __init__(self, scratch: Path, seconds: float) -> None:
        self.scratch = scratch
        self._deadline = time.monotonic() + seconds

    def stop(self) -> None:
        """Ends the jobs that are running, and starts no more. A signal handler may call it."""
        self._deadline = 0

    @contextlib.contextmanager
    def with_share(self, share: float) -> Iterator[None]:
        """The jobs within get only that share of the time that is left."""
        whole = self._deadline
        self._deadline -= (1 - share) * max(whole - time.monotonic(), 0)
        try:
            yield
        finally:
            self._deadline = self._deadline and whole

    def run(
        self,
        name: str,
        command: Sequence[str | Path],
        limit: float,
        variables: Mapping[str, str] | None = None,
        *,
        log_cublas: bool = False,
    ) -> Job:
        start = time.monotonic()
        if start >= self._deadline:
            return Job(name, NOT_RUN, "the command's time was up")
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        environment = {
            **os.environ,
            "LD_DEBUG": "files",
            "LD_DEBUG_OUTPUT": str(folder / "loader"),
            "LULL_CACHE": str(self.scratch / "cache"),
            "TEST_TMPDIR": str(folder),
            **(variables or {}),
        }
        if log_cublas:
            environment |= cublas_log.variables(folder / "cublas")
        job = Job(name, PASSED, command=" ".join(map(str, command)))
        # Files, since a child that outlives the program would hold a pipe open.
        with (folder / "stdout").open("wb") as stdout, (folder / "stderr").open("wb") as stderr:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                env=environment,
                start_new_session=True,
            )
        status = self._wait(process, start + limit)
        job.seconds = time.monotonic() - start
        job.stdout, job.stderr = (
            (folder / stream).read_text(errors="replace") for stream in ("stdout", "stderr")
        )
        if status is None:
            job.status = TIMED_OUT
            job.detail = (
                f"over {limit:g} s" if job.seconds >= limit else "the command's time was up"
            )
        elif status != 0:
            ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            job.fail(": ".join([str(ending), *job.stderr.strip().splitlines()[-1:]]))
        for trace in folder.glob("loader.*"):
            job.libraries |= libraries.loaded_in(trace.read_text(errors="replace"))
        job.cublas_calls = cublas_log.distinct_calls(folder.glob("cublas.*"))
        shutil.rmtree(folder, ignore_errors=True)
        return job

    def _wait(self, process: subprocess.Popen[bytes], until: float) -> int | None:
        """The exit status, or None if time ran out. It ends the process's children too."""
        while process.poll() is None and time.monotonic() < min(until, self._deadline):
            time.sleep(0.05)
        status = process.returncode
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        # One that is stuck inside the driver may never end.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        return status
