"""The peers' side of bench/vision.cc.

Usage: vision.py export MODEL FOLDER
       vision.py onnxruntime|openvino MODEL BATCH f32|bf16 FOLDER
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np

from bench.peers.runtimes import open_model

BATCHES = (1, 16)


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


def measure(peer: str, name: str, batch: int, precision: str, folder: Path) -> None:
    model = open_model(peer, folder / f"{name}-{batch}.onnx", precision)
    images = np.load(folder / "images.npy")[:batch]
    report: dict[str, list[float]] = {"ms": []}
    stream = np.random.default_rng(0)
    for _ in range(100 if batch == 1 else 10):
        start = time.perf_counter()
        logits = model({"x": images})
        report["ms"].append(1e3 * (time.perf_counter() - start))
        report.setdefault("logits", logits.ravel().tolist())
        images = stream.random(images.shape, np.float32)
    print(json.dumps(report))


if __name__ == "__main__":
    if sys.argv[1] == "export":
        export(sys.argv[2], Path(sys.argv[3]))
    else:
        measure(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4], Path(sys.argv[5]))
