"""Builds the GPU bundle, moves it elsewhere, and runs its command on the simulator.

The checkout, Bazel's outputs and lull's libraries are hidden from it. The rest of the build
environment stays, since the simulator needs its compiler.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from gpu_bundle import build, packing

from tests.clients.package_test import IN_NAMESPACE, can_hide

ROOT = build.ROOT
SIMULATOR = ROOT / "bazel-bin/tests/cuda/simulator"
# Quick on the simulator: with and without tests/cuda's own main, and one of two processes.
GROUPS = ["placement_test", "steps_test", "nccl_test"]
FAULTS = ["Crashes", "Exits", "Fails", "Hangs", "Passes", "Skips"]
WORKLOADS = [
    "gpt2",
    "decode",
    "resnet50",
    "pointwise_large",
    "pointwise",
    "mlp",
    "tree",
    "lstm",
    "chain",
]

# The real one needs a GPU. This one runs the program, and finds a race in it.
SANITIZER = """#!/bin/sh
tool=$2
while [ "${1#/}" = "$1" ]; do shift; done
"$@" || exit
[ "$tool" = racecheck ] && echo "========= RACECHECK SUMMARY: 1 hazard displayed" && exit 99
echo "========= ERROR SUMMARY: 0 errors"
"""
HIDE = 'while [ "$1" != -- ]; do mount -t tmpfs "" "$1" || exit; shift; done; shift; exec "$@"'


def environment(spec):
    return Path(build.output_of(ROOT / "tools/conda_env.sh", ROOT / spec).strip())


class RehearsalTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.host = host = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="a host ")))
        tools = environment("tools/environment.yml")
        cls.toolkit = environment("tools/cuda.yml")
        # LULL_BUNDLE_TESTS=few saves building the others.
        few = GROUPS if os.environ.get("LULL_BUNDLE_TESTS") == "few" else []
        command = [ROOT / "tools/gpu_bundle/build", *few, "--out", host / "built"]
        subprocess.run(command, check=True)
        cls.bundle = (host / "built").rename(host / "bundle")
        manifest = json.loads((cls.bundle / "manifest.json").read_text())

        build.bazel("build", "//tests/cuda/simulator:folder", "//tests/gpu_bundle:faulty")
        faulty = ROOT / "bazel-bin/tests/gpu_bundle/faulty"
        files = {f"tests/{fault}": faulty for fault in FAULTS}
        packing.pack(cls.bundle / "faults.tar.gz", files, tools)
        faults = {fault: [f"--gtest_filter=*.{fault}"] for fault in FAULTS}
        with_faults = {**manifest, "tests": faults | manifest["tests"]}
        (cls.bundle / "manifest.json").write_text(json.dumps(with_faults))

        # As on a host whose cuDNN and NCCL came with PyTorch.
        for folder, names in {
            "driver": ["check_kernels", "libcuda.so.1", "libcublasLt.so.13", "libnvrtc.so.13"],
            "site/nvidia/cudnn/lib": ["libcudnn.so.9", "libplanning_driver.so"],
            "site/nvidia/nccl/lib": ["libnccl.so.2"],
        }.items():
            (host / folder).mkdir(parents=True)
            for name in names:
                shutil.copy(SIMULATOR / name, host / folder)
        (host / "bin").mkdir()
        (host / "bin/compute-sanitizer").write_text(SANITIZER)
        (host / "bin/compute-sanitizer").chmod(0o755)
        hidden = ROOT, (ROOT / "bazel-out").resolve(), *tools.glob("lib/lull-*")
        cls.hiding = [*IN_NAMESPACE, "sh", "-c", HIDE, "sh", *hidden, "--"] if can_hide() else []
        cls.variables = {
            "HOME": str(host),
            "PATH": f"{host}/bin:/usr/bin:/bin",
            "PYTHON": str(environment("bench/peers/libtorch.yml") / "bin/python"),
            "PYTHONPATH": str(host / "site"),
            "LULL_CUDA_PATH": str(host / "driver"),
            "LULL_PREFIX": str(tools),
        }

    def run_bundle(self, *arguments, status, **variables):
        """Returns the report, and keeps its other forms in self."""
        self.out = Path(tempfile.mkdtemp(dir=self.host))
        done = subprocess.run(
            [*self.hiding, self.bundle / "run", *arguments],
            cwd=self.host,
            env={**self.variables, "OUT": str(self.out), **variables},
            stdout=subprocess.PIPE,
            text=True,
        )
        self.printed, self.markdown = done.stdout, (self.out / "report.md").read_text()
        logs = (self.out / "logs.txt").read_text()
        self.assertEqual(done.returncode, status, f"{done.stdout}\n{logs[:5000]}")
        report = json.loads((self.out / "report.json").read_text())
        self.statuses = {name: job["status"] for name, job in report["jobs"].items()}
        return report

    def test_needs_only_itself_and_the_c_library(self):
        self.assertEqual([path for path in self.bundle.rglob("*") if path.is_symlink()], [])
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["tar", "-xzf", self.bundle / "programs.tar.gz"], cwd=folder, check=True)
            needed = packing.libraries_of(Path(folder).glob("[bt]*/*"))
            self.assertIn("liblull.so", needed)
            for path in needed.values():
                self.assertEqual(path.resolve().parent, Path(folder, "lib").resolve())

    def test_leaves_out_the_tests_that_need_the_simulator(self):
        tests = build.gpu_tests()
        self.assertIn("loops_test", tests)
        self.assertNotIn("loops_test_reversed", tests)
        self.assertNotIn("simulator_test", tests)

    def test_refuses_a_bundle_over_the_limit(self):
        with self.assertRaisesRegex(SystemExit, "the limit is 8"):
            build.check_size(self.bundle, 8 << 20)

    def test_runs_tests_and_benchmarks_and_judges_no_speed(self):
        parts = [f"tests/{group}" for group in GROUPS]
        report = self.run_bundle(
            "benchmarks", *parts, "smoke", "--rehearsal", "--no-compile", status=0
        )
        stages = [name.partition("/")[0] for name in self.statuses if "/" in name]
        self.assertEqual(list(dict.fromkeys(stages))[-3:], ["smoke", "tests", "benchmarks"])
        self.assertEqual(self.statuses["smoke/CudnnMask"], "passed")
        for part in parts:
            self.assertEqual(self.statuses[part], "passed")
        self.assertEqual(list(report["figures"]), WORKLOADS)
        for name, runs in report["figures"].items():
            self.assertEqual(set(runs), {"lull", "eager"})
            self.assertGreater(runs["lull"]["waits"][0], 0, f"{name} was not on the GPU")
            self.assertRegex(report["profiles"][name], r"\d +\d+% +\d+ .* cuda:0: \w")
        self.assertEqual(report["figures"]["gpt2"]["lull"]["replays"], [1])
        self.assertEqual(report["verdicts"], [])
        self.assertIn("comes from the simulator", self.markdown)
        self.assertNotIn("Verdict", self.markdown)

        cudnn = str((self.host / "site/nvidia/cudnn/lib/libcudnn.so.9").resolve())
        self.assertEqual(report["libraries"][cudnn], "stand-in")
        self.assertIn(f"loaded {cudnn}", self.printed)
        description = json.loads((self.out / "cudnn-device.json").read_text())
        self.assertEqual(description["multiProcessorCount"], 132)

    def test_shows_each_fault_and_carries_on(self):
        parts = [f"tests/{fault}" for fault in FAULTS]
        report = self.run_bundle(*parts, "--rehearsal", "--limit=2", "--jobs=1", status=1)
        self.assertEqual(
            [self.statuses[part] for part in parts],
            ["FAILED", "FAILED", "FAILED", "TIMED OUT", "passed", "skipped"],
        )
        self.assertEqual(len(report["problems"]), 4)
        self.assertRegex(self.markdown, "tests/Hangs . TIMED OUT .* stopped in Faulty.Hangs")
        self.assertRegex(self.markdown, "tests/Crashes . FAILED .* Aborted")
        self.assertIn("on purpose", (self.out / "logs.txt").read_text())

    def test_keeps_within_its_minutes(self):
        arguments = "tests/Hangs", "tests/Passes", "--rehearsal", "--minutes=0.15", "--jobs=1"
        self.run_bundle(*arguments, status=1)
        self.assertEqual(self.statuses["tests/Passes"], "NOT RUN")

    def test_reports_what_the_sanitizer_finds(self):
        names = "gpt2", "Passes"
        self.run_bundle(*(f"sanitizer/{name}" for name in names), "--rehearsal", status=1)
        for name in names:
            self.assertEqual(self.statuses[f"sanitizer/memcheck/{name}"], "passed")
            self.assertRegex(self.markdown, f"racecheck/{name} . FAILED .* 1 hazard")

    def test_refuses_the_simulator_unless_told(self):
        report = self.run_bundle(status=1)
        self.assertEqual(self.statuses, {"device": "passed"})
        self.assertTrue(report["simulated"])
        self.assertIn("libcuda.so.1 is not NVIDIA's real library", self.markdown)

    def test_refuses_stubs(self):
        folder = self.host / "plain"
        folder.mkdir()
        for name in "libcuda.so.1", "libcublasLt.so.13":
            stub = next(self.toolkit.glob(f"targets/*/lib/stubs/{re.sub(r'[.0-9]+$', '', name)}"))
            shutil.copy(stub, folder / name)
        path = f"{folder}:{self.variables['LULL_CUDA_PATH']}"
        report = self.run_bundle(status=1, LULL_CUDA_PATH=path)
        self.assertEqual(self.statuses, {"device": "FAILED"})
        for stub in folder.iterdir():
            self.assertEqual(report["libraries"][str(stub.resolve())], "stub")
