"""What only a real GPU's figures and logs reach, with made-up ones."""

import json
import math
import tempfile
import unittest
from pathlib import Path

from gpu_bundle import cublas_log
from gpu_bundle.report import Report

from bench import gpu_targets
from bench.comparison.toolchain import BenchmarkError

COPY = {"ms": [1.0], "bytes": [12 << 28]}


def run(ms, held=1e9, first_step_ms=1000):
    return {"ms": [ms / 2, ms, ms * 9], "held_bytes": [held], "first_step_ms": [first_step_ms]}


def met(name, **runs):
    return [verdict.met for verdict in gpu_targets.judge(name, runs, COPY)]


class TargetsTest(unittest.TestCase):
    def test_small_workloads_are_held_to_eager_pytorch(self):
        for name in "mlp", "chain", "lstm", "tree":
            self.assertEqual(met(name, lull=run(1), eager=run(5.1), compiled=run(1)), [True])
            self.assertEqual(met(name, lull=run(1), eager=run(4.9), compiled=run(9)), [False])
            self.assertEqual(met(name, eager=run(9)), [None])

    def test_decoding_is_held_to_eager_pytorch(self):
        self.assertEqual(met("decode", lull=run(1), eager=run(3.1)), [True])
        self.assertEqual(met("decode", lull=run(1), eager=run(2.9)), [False])

    def test_pointwise_is_held_to_the_copy(self):
        self.assertEqual(met("pointwise_large", lull=run(1 / 0.86)), [True])
        self.assertEqual(met("pointwise_large", lull=run(1 / 0.84)), [False])

    def test_gpt2_is_held_to_compiled_pytorch(self):
        self.assertEqual(met("gpt2", lull=run(27), compiled=run(30)), [True] * 3)
        self.assertEqual(met("gpt2", lull=run(28, 2e9, 5001), compiled=run(30)), [False] * 3)
        self.assertEqual(met("gpt2", lull=run(30), eager=run(60)), [None, None, True])

    def test_wrong_results_do_not_count(self):
        right = {"first": [2.33042, 2.3841, 2.33261], "last": [2.3], "steps_per_round": [256]}
        gpu_targets.check_results("mlp", right, right, tf32=False, small=False)
        rounded = {**right, "first": [2.33042, 2.3841, 2.333]}
        gpu_targets.check_results("mlp", rounded, right, tf32=True, small=False)
        for ours, eager in (
            (rounded, right),
            (rounded, rounded),
            ({**right, "last": [2.6]}, right),
            ({**right, "steps_per_round": [64]}, right),
        ):
            with self.assertRaises(BenchmarkError):
                gpu_targets.check_results("mlp", ours, eager, tf32=False, small=False)

    def test_wrong_arrays_do_not_count(self):
        for ours in [3, 4.001], [3, math.nan], [3]:
            with self.assertRaises(BenchmarkError):
                gpu_targets.check_arrays("mlp", [[1], ours], [[1], [3, 4]], tf32=False)


class ReportTest(unittest.TestCase):
    def test_a_missed_target_is_a_problem(self):
        with tempfile.TemporaryDirectory() as folder:
            report = Report(Path(folder), "abc", rehearsal=False, tf32=False)
            report.figures = {
                "mlp": {"lull": run(1), "eager": run(2)},
                "pointwise_large": {"lull": run(1.1)},
            }
            report.copy, report.finished = COPY, True
            report.write()
            problems = json.loads(Path(folder, "report.json").read_text())["problems"]
            text = Path(folder, "report.md").read_text()
        self.assertEqual(problems, ["mlp: missed 5x eager PyTorch"])
        self.assertIn("| mlp | 5x eager PyTorch | 2.00x | **missed** |", text)
        self.assertIn("| 85% of copy bandwidth | 90.9% | met |", text)
        self.assertIn("| mlp | eager | 2 | 1 to 18 | 2.00 | 1 | 1000 |", text)

    def test_cublaslts_log_keeps_each_question_once_with_its_answer(self):
        question = "[Api][cublasLtMatmulAlgoGetHeuristic] Adesc=[rows={}] bias={}"
        answer = "[Info][cublasLtMatmulAlgoGetHeuristic] heuristicResults=[{}]"
        lines = [
            *(question.format(8, "0X7FFDB5ABD5E8"), answer.format(1)),
            *("[Api][cublasLtMatmul] A=0X7FFDB5ABD500", "[Trace][cublasLtMatmul] algo=[]"),
            *(question.format(8, "0X7FFDB5ABD6E8"), answer.format(1)),
            *(question.format(3, "0X2"), answer.format(0)),
            *("[Api][cublasLtMatmul] A=0X0", "[Error][cublasLtMatmul] no A"),
        ]
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "log")
            log.write_text("".join(f"[2025-01-01 00:00:00][cublasLt][7]{line}\n" for line in lines))
            calls = cublas_log.distinct_calls([log])
        self.assertEqual(
            calls,
            [
                f"{question.format(8, 'ADDRESS')}\n  {answer.format(1)}",
                f"{question.format(3, '0X2')}\n  {answer.format(0)}",
                "[Error][cublasLtMatmul] no A",
            ],
        )
