"""The peers' side of bench/vision.cc.

Usage: vision.py export MODEL FOLDER
       vision.py onnxruntime|openvino MODEL BATCH f32|bf16 FOLDER
"""

import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

BATCHES = (1, 16)
Images: TypeAlias = NDArray[np.float32]


def export(name: str, folder: Path) -> None:
    """Writes a model with random weights for all three, and the first images."""
    import torch
    import torchvision
    from safetensors.torch import save_file

    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    images = torch.randn(max(BATCHES), 3, 224, 224)
    model = torchvision.models.get_model(name.replace("v2", "_v2"))
    layers = [layer for layer in model.modules() if hasattr(layer, "weight")]
    # The norms take their statistics from those images, so no layer's results vanish or explode.
    for layer in layers:
        layer.momentum = 1
    model(images)
    model.eval()
    weights = {
        f"{i}.{key}": x for i, layer in enumerate(layers) for key, x in layer.state_dict().items()
    }
    save_file(weights, folder / f"{name}.safetensors")
    np.save(folder / "images.npy", images.numpy())
    for batch in BATCHES:
        path = folder / f"{name}-{batch}.onnx"
        torch.onnx.export(model, images[:batch], path, input_names=["x"], dynamo=False)


def open_model(peer: str, path: Path, precision: str) -> Callable[[Images], Images]:
    if peer == "onnxruntime":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        session = onnxruntime.InferenceSession(path, options)
        return lambda x: session.run(None, {"x": x})[0]
    import openvino

    hints = {"INFERENCE_PRECISION_HINT": precision, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(path, "CPU", hints).create_infer_request()
    return lambda x: request.infer([x], share_inputs=True)[0]


def measure(peer: str, name: str, batch: int, precision: str, folder: Path) -> None:
    model = open_model(peer, folder / f"{name}-{batch}.onnx", precision)
    images = np.load(folder / "images.npy")[:batch]
    report: dict[str, list[float]] = {"ms": []}
    stream = np.random.default_rng(0)
    for _ in range(100 if batch == 1 else 10):
        start = time.perf_counter()
        logits = model(images)
        report["ms"].append(1e3 * (time.perf_counter() - start))
        report.setdefault("logits", logits.ravel().tolist())
        images = stream.random(images.shape, np.float32)
    print(json.dumps(report))


if __name__ == "__main__":
    if sys.argv[1] == "export":
        export(sys.argv[2], Path(sys.argv[3]))
    else:
        measure(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4], Path(sys.argv[5]))
