"""ONNX Runtime's and OpenVINO's side of bench/onnx.cc.

Usage: runtimes.py onnxruntime|openvino MODEL INPUTS.npz OUTPUT.npy
       runtimes.py distance A.npy B.npy
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

MILLISECONDS, LEAST_RUNS = 2000, 6


def open_model(peer: str, path: Path, precision: str) -> Callable[[dict[str, Any]], Any]:
    """From the inputs by name to the first output."""
    if peer == "onnxruntime":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        session = onnxruntime.InferenceSession(path, options)
        return lambda x: session.run(None, x)[0]
    import openvino

    hints = {"INFERENCE_PRECISION_HINT": precision, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(path, "CPU", hints).create_infer_request()
    return lambda x: request.infer(x, share_inputs=True)[0]


def measure(peer: str, path: str, inputs_path: str, output_path: str) -> None:
    inputs = dict(np.load(inputs_path))
    importlib.import_module(peer)
    start = time.perf_counter()
    model = open_model(peer, Path(path), "f32")
    y = model(inputs)
    report = {"first_ms": [1e3 * (time.perf_counter() - start)], "ms": []}
    while sum(report["ms"]) < MILLISECONDS or len(report["ms"]) < LEAST_RUNS:
        start = time.perf_counter()
        y = model(inputs)
        report["ms"].append(1e3 * (time.perf_counter() - start))
    np.save(output_path, y)
    print(json.dumps(report))


if __name__ == "__main__":
    if sys.argv[1] == "distance":
        a, b = map(np.load, sys.argv[2:])
        print(np.linalg.norm(a - b) / np.linalg.norm(b) if a.shape == b.shape else np.inf)
    else:
        measure(*sys.argv[1:])
