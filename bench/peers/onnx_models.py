"""The models of bench/compare onnx. Usage: onnx_models.py NAME FOLDER

Writes NAME.onnx and its inputs, NAME.npz. Those from PyTorch have random weights.
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import torch
import torchvision
import transformers
from torch import nn

PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, inner: int = 3, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()
        width, *rest = widths
        self.down = self.block(inner, width)
        self.below = UNet(width, tuple(rest)) if rest else None
        if rest:
            self.enlarge = nn.ConvTranspose2d(rest[0], width, 2, 2)
            self.up = self.block(2 * width, width)

    @staticmethod
    def block(inner: int, width: int) -> nn.Module:
        layers = [
            (nn.Conv2d(n, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU())
            for n in (inner, width)
        ]
        return nn.Sequential(*layers[0], *layers[1])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.down(x)
        if self.below is None:
            return x
        return self.up(torch.cat([x, self.enlarge(self.below(nn.functional.max_pool2d(x, 2)))], 1))


class FirstOutput(nn.Module):  # type: ignore[misc]
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.model(x)
        return y if torch.is_tensor(y) else next(iter(y.values())) if isinstance(y, dict) else y[0]


IMAGE = (1, 3, 224, 224)
EXPORTED: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "resnet50": (torchvision.models.resnet50, IMAGE),
    "vit": (lambda: transformers.ViTModel(transformers.ViTConfig()), IMAGE),
    "whisper": (
        lambda: transformers.WhisperModel(transformers.WhisperConfig()).encoder,
        (1, 80, 3000),
    ),
    "unet": (lambda: nn.Sequential(UNet(), nn.Conv2d(32, 2, 1)), (1, 3, 256, 256)),
    "efficientnet": (torchvision.models.efficientnet_b0, IMAGE),
    "convnext": (torchvision.models.convnext_tiny, IMAGE),
    "segmenter": (
        lambda: torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None),
        (1, 3, 384, 384),
    ),
    "wav2vec": (
        lambda: transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(num_hidden_layers=4)),
        (1, 32000),
    ),
    "lstm": (lambda: nn.LSTM(80, 256, 2, bidirectional=True), (200, 1, 80)),
}


def export(name: str, path: Path) -> dict[str, Any]:
    make, shape = EXPORTED[name]
    model, x = FirstOutput(make()), torch.randn(shape)
    # The norms take their statistics from such inputs, so no layer's results vanish or explode.
    for layer in model.modules():
        layer.momentum = 1
    with torch.no_grad():
        model(torch.cat([x, torch.randn(shape)]))
    torch.onnx.export(model.eval(), x, path, input_names=["x"], opset_version=16, dynamo=False)
    return {"x": x.numpy()}


def fetch(name: str, path: Path) -> dict[str, Any]:
    draw = np.random.default_rng(0)
    if name == "piper":
        path.symlink_to(huggingface_hub.hf_hub_download("rhasspy/piper-voices", PIPER))
        # With no noise, all engines give the same sound.
        scales = np.float32([0, 1, 0])
        return {
            "input": draw.integers(14, 60, (1, 100)),
            "input_lengths": np.array([100]),
            "scales": scales,
        }
    file = "model_quantized" if name == "minilm_int8" else "model"
    path.symlink_to(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx"))
    tokens = draw.integers(1000, 20000, (1, 128))
    return {"input_ids": tokens, "attention_mask": 1 + 0 * tokens, "token_type_ids": 0 * tokens}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    chosen, file_path = sys.argv[1], Path(sys.argv[2], f"{sys.argv[1]}.onnx")
    np.savez(
        file_path.with_suffix(".npz"),
        **(export if chosen in EXPORTED else fetch)(chosen, file_path),
    )
