"""Times ONNX files beside ONNX Runtime and OpenVINO."""

import itertools
import json
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.comparison.contest import judge
from bench.comparison.timing import LULL
from bench.comparison.toolchain import (
    BenchmarkError,
    environment,
    lull_program,
    packages,
    run,
    run_python,
)

TARGETED = ("minilm_f32", "minilm_int8", "piper", "resnet50", "vit", "whisper", "unet")
# Of other kinds. They count toward no target.
OTHERS = ("efficientnet", "convnext", "segmenter", "wav2vec", "lstm")
PEERS = ("onnxruntime", "openvino")
REQUIREMENTS = "bench/peers/vision.txt"
MEAN, LEAST = 1.2, 0.9
# The distance from ONNX Runtime's output, over its length. Roundings to 8 bits fall differently.
TOLERANCE, TOLERANCE_IN_8_BITS = 1e-3, 0.15


@dataclass
class Figures:
    ms: float
    first_ms: float
    peak_mb: float


def compare_onnx(words: Sequence[str], rounds: int) -> bool:
    """Returns whether no target was missed."""
    names = [name for name in TARGETED + OTHERS if any(word in name for word in words or [""])]
    if not names:
        raise BenchmarkError(f"no case's name holds {' or '.join(words)}")
    times = f"{LULL:>9}{'ORT':>9}{'OpenVINO':>9}{'ratio':>7}"
    print(f"\n{'onnx, ms':16}{times}{'first':>9}{'ORT':>7}{'MB':>7}{'ORT':>7}")
    all_figures = {name: _compare(name, rounds) for name in names}
    chosen = {name: figures for name, figures in all_figures.items() if name in TARGETED}
    if not chosen:
        return True
    ratios = [_ratio(figures) for figures in chosen.values()]
    mean = statistics.geometric_mean(ratios)
    verdicts = [
        judge(
            f"the geometric mean is {mean:.2f}x the faster peer, target {MEAN}x", met=mean >= MEAN
        ),
        judge(f"the least is {min(ratios):.2f}x, target {LEAST}x", met=min(ratios) >= LEAST),
    ]
    for field, what in ("first_ms", "the first result"), ("peak_mb", "the peak memory"):
        behind = [
            name
            for name, x in chosen.items()
            if getattr(x[LULL], field) > getattr(x[PEERS[0]], field)
        ]
        verdicts.append(
            judge(f"{what} is behind ONNX Runtime's for {behind or 'none'}", met=not behind)
        )
    return all(verdicts)


def _ratio(figures: dict[str, Figures]) -> float:
    return min(figures[peer].ms for peer in PEERS) / figures[LULL].ms


def _compare(name: str, rounds: int) -> dict[str, Figures]:
    folder = packages(REQUIREMENTS) / "onnx_models"
    if not (folder / f"{name}.npz").exists():
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.onnx").unlink(missing_ok=True)
        run_python(REQUIREMENTS, "-m", "bench.peers.onnx_models", name, folder, quiet=True)
    runs: dict[str, list[Figures]] = {library: [] for library in (LULL, *PEERS)}
    for _, library in itertools.product(range(rounds), runs):
        runs[library].append(_measure(library, folder, name))
    outputs = folder / f"{LULL}.npy", folder / f"{PEERS[0]}.npy"
    distance = float(run_python(REQUIREMENTS, "-m", "bench.peers.runtimes", "distance", *outputs))
    if not distance <= (TOLERANCE_IN_8_BITS if "int8" in name else TOLERANCE):
        raise BenchmarkError(f"{name}: the output is off by {distance}")
    best = {
        library: Figures(
            *map(min, zip(*((x.ms, x.first_ms, x.peak_mb) for x in each), strict=True))
        )
        for library, each in runs.items()
    }
    own, peer = best[LULL], best[PEERS[0]]
    times = "".join(f"{figures.ms:9.2f}" for figures in best.values())
    rest = f"{own.first_ms:9.0f}{peer.first_ms:7.0f}{own.peak_mb:7.0f}{peer.peak_mb:7.0f}"
    print(f"  {name:14}{times}{_ratio(best):7.2f}{rest}", flush=True)
    return best


def _measure(library: str, folder: Path, name: str) -> Figures:
    python = environment("bench/peers/models.yml") / "bin/python"
    program: list[str | Path] = [python, "-s", "-m", "bench.peers.runtimes", library]
    files = folder / f"{name}.onnx", folder / f"{name}.npz", folder / f"{library}.npy"
    output = run(
        sys.executable,
        "bench/comparison/resident.py",
        *([lull_program("onnx")] if library == LULL else program),
        *files,
        variables={"PYTHONPATH": str(packages(REQUIREMENTS))},
    )
    text, _, peak = output.strip().rpartition("\n")
    report = json.loads(text)
    return Figures(statistics.median(report["ms"]), report["first_ms"][0], float(peak))
