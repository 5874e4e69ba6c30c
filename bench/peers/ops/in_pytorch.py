"""The names that PyTorch's code in the table of ops may use, most with a twin in bench/ops/."""

import importlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from bench.peers.ops.in_numpy import written
from bench.peers.ops.inputs import FIRST_STATE_STREAM, SEED_STREAM, Array, drawn_floats

nn, optim, F = torch.nn, torch.optim, torch.nn.functional
tl, tf, ts = torch.linalg, torch.fft, torch.special
attention = F.scaled_dot_product_attention
_safetensors = importlib.import_module("safetensors.torch")

torch.set_num_threads(len(os.sched_getaffinity(0)))


def array(values: Array, dtype: Any) -> Array:
    """A copy, so that it has the alignment of PyTorch's own allocator."""
    return torch.tensor(values, dtype=getattr(torch, dtype) if isinstance(dtype, str) else dtype)


def _drawn_like(x: Array, stream: int) -> Array:
    return array(drawn_floats(x.shape, stream), x.dtype)


def with_gradients(op: Callable[[], Any], watched: Sequence[Array]) -> Callable[[], Any]:
    """Runs the op, and gives the stored gradients of its first result."""
    for x in watched:
        x.requires_grad_()
    sample = op()
    first = op if torch.is_tensor(sample) else lambda: op()[0]
    seed = _drawn_like(first(), SEED_STREAM)
    return lambda: [x.contiguous() for x in torch.autograd.grad(first(), watched, seed)]


def layer(x: Array, module: Any) -> Any:
    module.to(x.dtype).requires_grad_(False)
    for stream, weight in enumerate(module.parameters(), FIRST_STATE_STREAM):
        weight.copy_(_drawn_like(weight, stream) / 8)
    return module


class Training:
    def __init__(self, x: Array, count: int, kind: Any, **options: float) -> None:
        self.weights = [weight.requires_grad_() for weight in weights(x, count).values()]
        for stream, weight in enumerate(self.weights, FIRST_STATE_STREAM + count):
            weight.grad = _drawn_like(x, stream)
        self.target = self.weights[0].grad
        # The fused SGD of PyTorch 2.13 leaves bf16 weights unchanged.
        fuses = kind != optim.RMSprop and (kind, x.dtype) != (optim.SGD, torch.bfloat16)
        self.optimizer = kind(
            self.weights, lr=0.1, **{"fused" if fuses else "foreach": True}, **options
        )
        self.scaler = torch.amp.GradScaler("cpu")

    def apply(self) -> Array:
        self.optimizer.step()
        return self.weights[0]

    def clip_and_apply(self) -> Array:
        nn.utils.clip_grad_norm_(self.weights, 1, foreach=True)
        return self.apply()

    def minimize(self) -> Array:
        self.optimizer.zero_grad()
        F.mse_loss(self.weights[0], self.target, reduction="sum").backward()
        return self.apply()

    def minimize_scaled(self) -> Array:
        self.optimizer.zero_grad()
        self.scaler.scale(F.mse_loss(self.weights[0], self.target, reduction="sum")).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return self.weights[0]


def one_hot(labels: Array, classes: int) -> Array:
    """In f32 at once, which is faster than converting the integers of F.one_hot."""
    return torch.zeros(len(labels), classes).scatter_(1, labels[:, None], 1.0)


def rotation(x: Array) -> tuple[Array, Array]:
    """The cosines and sines of a rotary embedding, which a model computes once."""
    positions, width = x.shape[-2:]
    speeds = 10000.0 ** (-torch.arange(0, width, 2, dtype=torch.float64) / width)
    angles = (torch.arange(positions)[:, None] * speeds).repeat(1, 2)
    return angles.cos().to(x.dtype), angles.sin().to(x.dtype)


def rotated(x: Array, cosines: Array, sines: Array) -> Array:
    low, high = x.chunk(2, -1)
    return x * cosines + torch.cat((-high, low), -1) * sines


def banded_csr(values: Array, columns: Array, width: int) -> Array:
    rows, bands = values.shape
    columns = columns + torch.arange(bands) * (width // bands)
    offsets = torch.arange(rows + 1) * bands
    return torch.sparse_csr_tensor(offsets, columns.flatten(), values.flatten(), (rows, width))


def weights(x: Array, count: int) -> dict[str, Array]:
    return {f"w{i}": _drawn_like(x, FIRST_STATE_STREAM + i) for i in range(count)}


def saved(name: str, tensors: dict[str, Array]) -> Path:
    return written(name, lambda path: _safetensors.save_file(tensors, path))


def loaded(path: Path) -> list[Array]:
    """Copies, since load_file only maps the file."""
    tensors = _safetensors.load_file(path)
    return [tensors[name].clone() for name in sorted(tensors)]
