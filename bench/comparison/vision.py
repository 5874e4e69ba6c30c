"""Times image models beside ONNX Runtime and OpenVINO."""

import itertools
import json
import math
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.comparison.contest import judge, measure_peaks
from bench.comparison.timing import LULL
from bench.comparison.toolchain import BenchmarkError, lull_program, run, run_python

# In f32, over the faster peer. In bf16 the target is to be level with OpenVINO.
SPEEDUPS = {"resnet18": 1.3, "resnet50": 1.1, "mobilenetv2": 1.1}
PEERS = {"f32": ("onnxruntime", "openvino"), "bf16": ("openvino",)}
BATCHES = (1, 16)
# The logits' distance from ONNX Runtime's, over their own length. In bf16, it is times OpenVINO's.
TOLERANCE = {"f32": 1e-3, "bf16": 2}


def compare_vision(words: Sequence[str], rounds: int) -> bool:
    """Returns whether no target was missed."""
    types = ["f32", "bf16"] if "bf16" in measure_peaks() else ["f32"]
    print(
        f"\n{'vision, ms':26}{LULL:>9}{'ONNX Runtime':>14}{'OpenVINO':>10}{'slowest':>9}",
        flush=True,
    )
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        exact: dict[tuple[str, int], list[float]] = {}
        for model, batch, dtype in itertools.product(SPEEDUPS, BATCHES, types):
            name = f"{model} {batch} {dtype}"
            if words and not any(word in name for word in words):
                continue
            if not Path(folder, f"{model}.safetensors").exists():
                _run_peer("export", model, folder)
            if (model, batch) not in exact:
                exact[model, batch] = json.loads(
                    _run_peer("onnxruntime", model, str(batch), "f32", folder)
                )["logits"]
            verdicts.append(_compare(name, folder, rounds, exact[model, batch]))
    if not verdicts:
        raise BenchmarkError(f"no case's name holds {' or '.join(words)}")
    judged = [judge(claim, met=met) for claim, met in verdicts]
    return all(judged)


def _compare(name: str, folder: str, rounds: int, exact: list[float]) -> tuple[str, bool]:
    model, _, dtype = case = name.split()
    times: dict[str, list[list[float]]] = {library: [] for library in (LULL, *PEERS[dtype])}
    errors = {}
    for _, library in itertools.product(range(rounds), times):
        output = (
            run(lull_program("vision"), *case, folder)
            if library == LULL
            else _run_peer(library, *case, folder)
        )
        report = json.loads(output)
        times[library].append(report["ms"][1:])
        errors[library] = math.dist(report["logits"], exact) / math.hypot(*exact)
    if not errors[LULL] <= TOLERANCE[dtype] * (errors["openvino"] if dtype == "bf16" else 1):
        raise BenchmarkError(f"{name}: the logits are off by {errors}")
    warm = {library: min(map(statistics.median, runs)) for library, runs in times.items()}
    slowest = min(max(ms) / statistics.median(ms) for ms in times[LULL])
    peers = f"{warm.get('onnxruntime', math.nan):14.2f}{warm['openvino']:10.2f}"
    print(f"  {name:24}{warm[LULL]:9.2f}{peers}{slowest:8.2f}x", flush=True)
    ratio, target = (
        min(warm[peer] for peer in PEERS[dtype]) / warm[LULL],
        SPEEDUPS[model] if dtype == "f32" else 1,
    )
    return f"{name}: {ratio:.2f}x the faster peer, target {target}x", ratio >= target


def _run_peer(*arguments: str) -> str:
    return run_python("bench/peers/vision.txt", "-m", "bench.peers.vision", *arguments)
