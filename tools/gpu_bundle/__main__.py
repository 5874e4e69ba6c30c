"""Tests and times lull on this machine's GPU, and writes a report.

Exits with 1 if anything failed, ran out of time or missed its target.
"""

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from gpu_bundle import device, markdown, sanitizer, test_groups
from gpu_bundle.benchmarks import Benchmarks
from gpu_bundle.jobs import Runner
from gpu_bundle.report import Report

from bench import gpu_targets

BUNDLE = Path(__file__).resolve().parents[2]


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def parse_arguments(stages: dict[str, list[str]]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="run",
        description=__doc__,
        epilog=" ".join(f"In {stage}: {', '.join(names)}." for stage, names in stages.items())
        + " The sanitizer also takes any other test group by name.",
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="STAGE[/NAME]", help=f"{', '.join(stages)} (default: all)")
    add(
        "--out",
        type=Path,
        default=os.environ.get("OUT") or "gpu-report",
        help="the report's folder (default: $OUT, or else gpu-report)",
    )
    add("--minutes", type=positive, default=9, help="for the whole command (default: 9)")
    add("--limit", type=positive, default=240, help="seconds for one process (default: 240)")
    add(
        "--jobs",
        type=int,
        default=max(1, len(os.sched_getaffinity(0)) // 2),
        help="test groups or sanitizers at once (default: half the cores)",
    )
    add("--tf32", action="store_true", help="let both libraries' benchmarks use TF32")
    add("--no-compile", action="store_true", help="leave out torch.compile")
    add(
        "--rehearsal",
        action="store_true",
        help="accept the simulator, use small sizes, run PyTorch on the CPU, and judge no speed",
    )
    args = parser.parse_intermixed_args()
    known = {*stages, *(f"{stage}/{name}" for stage in stages for name in stages[stage])}
    known |= {f"sanitizer/{name}" for name in stages["tests"]}
    if unknown := [part for part in args.parts if part not in known]:
        parser.error(f"unknown stage or name '{unknown[0]}'; see --help")
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    return args


def main() -> int:
    manifest = json.loads((BUNDLE / "manifest.json").read_text())
    arguments = {name: [] for name in sanitizer.WORKLOADS} | manifest["tests"]
    stages = {
        "smoke": list(test_groups.SMOKE_CASES),
        "tests": [name for name in manifest["tests"] if name != test_groups.SMOKE],
        "benchmarks": list(gpu_targets.NAMES),
        "sanitizer": [name for name in sanitizer.SELECTION if name in arguments],
    }
    args = parse_arguments(stages)
    parts = set(args.parts or stages)
    smoked, groups, timed, sanitized = (
        [name for name in names if parts & {stage, f"{stage}/{name}"}]
        for stage, names in stages.items()
    )
    sanitized += [name for name in stages["tests"] if f"sanitizer/{name}" in parts]
    report = Report(args.out, manifest["commit"], rehearsal=args.rehearsal, tf32=args.tf32)

    with tempfile.TemporaryDirectory(prefix="lull-gpu-") as scratch:
        runner = Runner(Path(scratch), args.minutes * 60)
        # The jobs have process groups of their own, which a signal to this one does not reach.
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, lambda *_: runner.stop())
        if device.describe(runner, report):
            for archive in BUNDLE.glob("*.tar.gz"):
                subprocess.run(["tar", "-xzf", archive, "-C", scratch], check=True)
            test_groups.run_smoke(runner, report, smoked, args.limit, args.jobs)
            tests = {name: arguments[name] for name in groups}
            # The tests alone could take all the time.
            with runner.with_share(0.4 if timed else 1):
                test_groups.run(runner, report, tests, args.limit, args.jobs)
            benchmarks = Benchmarks(runner, report, args.limit, tf32=args.tf32)
            benchmarks.run(timed, compiled=not args.no_compile)
            if sanitized:
                chosen = {name: arguments[name] for name in sanitized}
                sanitizer.run(runner, report, chosen, args.limit, args.jobs)
    report.finished = True
    report.write()
    summary = report.summary()
    print(f"\n{markdown.headline(summary)}\n\nThe report is {args.out / 'report.md'}")
    return 1 if summary["problems"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"run: {error}")
