"""Starts jobs of real processes on this machine."""

import os
import subprocess
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MPIRUN, RANKS, JOB = "external/lull_mpi/mpirun", "tests/distributed/ranks", "tests/distributed/job"
# Ranks then talk as they do between hosts.
OVER_TCP = {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo"}


def start(ranks, *command, **variables):
    """With 0 ranks, there is no launcher."""
    launcher = [MPIRUN, "-n", str(ranks)] if ranks else []
    return subprocess.run(
        [*launcher, *map(str, command)],
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )


def numbers(output, label):
    lines = [line.removeprefix(label) for line in output.splitlines() if line.startswith(label)]
    return [list(map(float, line.split())) for line in lines]


class JobsTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def train(self, ranks, name, steps, kind):
        done = start(ranks, JOB, self.folder / f"{name}.safetensors", steps, kind)
        self.assertEqual(done.returncode, 0, done.stdout)
        weights = numbers(done.stdout, "weights")
        self.assertEqual(weights, weights[:1] * max(ranks, 1))
        return weights[0]

    def assert_close(self, actual, expected):
        for a, b in zip(actual, expected, strict=True):
            self.assertAlmostEqual(a, b, delta=1e-5)

    def test_launchers_with_one_process_id_keep_their_jobs_apart(self):
        sandbox = ["unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child"]
        if start(0, *sandbox, "true").returncode != 0:
            self.skipTest("this system allows no namespaces")

        def train(steps):
            job = [JOB, self.folder / f"together{steps}.safetensors", steps, "sharded"]
            done = start(0, *sandbox, MPIRUN, "-n", 2, *job)
            self.assertEqual(done.returncode, 0, done.stdout)
            return numbers(done.stdout, "weights")[0]

        time.sleep(1 - time.time() % 1)  # So that both start in one second.
        with ThreadPoolExecutor() as pool:
            together = list(pool.map(train, (3, 4)))
        self.assertEqual(together, [self.train(2, f"alone{n}", n, "sharded") for n in (3, 4)])

    def test_long_exchanges_go_in_pieces(self):
        done = start(2, RANKS + "_in_pieces", "--gtest_filter=Collectives.*")
        self.assertEqual(done.returncode, 0, done.stdout)
        self.assertNotIn(" 0 tests", done.stdout)

    def test_the_cases_pass_on_every_rank(self):
        for ranks, variables in (
            (0, {}),
            (1, {}),
            (2, {}),
            (4, {}),
            (2, {"LULL_THREADS": "2"}),
            (2, OVER_TCP),
            (2, {"LULL_EAGER": "1", "GTEST_FILTER": "-*AreLazy*:*ABucketLeaves*"}),
        ):
            with self.subTest(ranks=ranks, **variables):
                done = start(ranks, RANKS, **variables)
                self.assertEqual(done.returncode, 0, done.stdout)
                self.assertEqual(done.stdout.count("[  PASSED  ]"), max(ranks, 1))

    def test_a_checkpoint_resumes_at_other_world_sizes(self):
        for ranks, steps, kind in (
            (2, 2, "sharded"),
            (4, 4, "sharded"),
            (2, 6, "plain"),
            (0, 8, "plain"),
        ):
            weights = self.train(ranks, "moved", steps, kind)
        self.assert_close(weights, self.train(0, "whole", 8, "plain"))

    def test_each_rank_resumes_its_own_draws(self):
        self.train(2, "parts", 4, "noisy")
        self.assertEqual(self.train(2, "parts", 8, "noisy"), self.train(2, "whole", 8, "noisy"))

    def test_a_fault_ends_the_job_and_the_checkpoint_resumes(self):
        before, whole = (self.train(0, f"alone{steps}", steps, "plain") for steps in (5, 8))
        for fault, messages in {
            "dies": ["BAD TERMINATION", "signal 9"],
            "crashes": ["lull: rank 3 has crashed"],
            "stalls": [
                "error on 0: minimize: rank 3 has stalled or died; a collective",
                "2 seconds",
            ],
            "shape": [
                "rank 3 calls all_reduce on f32 (3,) during minimize",
                "but rank 0 calls all_reduce on f32 (2,)",
            ],
            "rate": ["rank 3 updates with another learning rate than rank 0"],
            "ends": ["rank 3 has ended, but rank 0 calls all_reduce"],
            "throws": ["rank 3 ends the job", "no data"],
            "label": [
                "error on 0: minimize: rank 3 has failed",
                "error on 3: cross_entropy",
                "731",
            ],
            "index": ["error on 0: minimize: rank 3 has failed", "error on 3: take", "731"],
            "nan": ["error on 0: minimize: rank 3 has failed: log", "error on 3: log"],
        }.items():
            with self.subTest(fault):
                began = time.monotonic()
                path = self.folder / f"{fault}.safetensors"
                done = start(4, JOB, path, 8, "sharded", fault, LULL_TIMEOUT="2")
                self.assertLess(time.monotonic() - began, 30)
                self.assertNotEqual(done.returncode, 0)
                for message in messages:
                    self.assertIn(message, done.stdout)
                stopped = numbers(done.stdout, "stopped at")
                if fault in ("label", "index", "nan"):
                    self.assertEqual(len(stopped), 4)
                for weights in stopped:
                    self.assert_close(weights, before)
                self.assert_close(self.train(2, fault, 8, "sharded"), whole)

    def test_a_dead_rank_is_named_if_the_launcher_lets_the_others_run_on(self):
        # As srun does. The shell outlives the rank that is killed, so mpirun sees no death.
        shell = "sh", "-c", '"$@"; status=$?; [ $status != 137 ] || sleep 60; exit $status', "sh"
        for name, variables in ("memory", {}), ("tcp", OVER_TCP):
            with self.subTest(name):
                job = JOB, self.folder / f"{name}.safetensors", 8, "plain", "dies"
                done = start(2, *shell, *job, LULL_TIMEOUT="2", **variables)
                self.assertNotEqual(done.returncode, 0)
                self.assertRegex(done.stdout, "rank 1 has (stalled or )?died")
                self.assertNotIn("rank 0 has crashed", done.stdout)

    def test_a_save_that_fails_fails_on_every_rank(self):
        done = start(2, JOB, self.folder / "absent/x.safetensors", 2, "plain")
        self.assertIn("error on 1: save_checkpoint: rank 0 could not save", done.stdout)

    def test_a_bad_timeout_and_a_foreign_launcher_are_named(self):
        command = JOB, self.folder / "x.safetensors", 1, "plain"
        self.assertIn("LULL_TIMEOUT", start(0, *command, LULL_TIMEOUT="soon").stdout)
        self.assertIn(
            "started 2 ranks, but MPI sees 1", start(0, *command, SLURM_STEP_NUM_TASKS="2").stdout
        )
