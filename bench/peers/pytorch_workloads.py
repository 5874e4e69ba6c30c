"""The workloads of the comparison on a GPU, as a user of PyTorch would write them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import Parameter, functional

from bench.peers.data_stream import DataStream, drift
from bench.peers.pytorch_gpt2 import Gpt2
from bench.peers.pytorch_resnet import ResNet

Function: TypeAlias = Callable[..., Any]


@dataclass(frozen=True)
class Workload:
    """The counterpart of the one in bench/workloads.h."""

    step: Callable[[int], float]
    evidence: Callable[[], Sequence[Tensor]]


class Setting:
    """Where and how a workload runs, and the source of its data."""

    def __init__(self, device: str, *, compiled: bool, small: bool) -> None:
        self.device, self.compiled, self.small = torch.device(device), compiled, small
        self._stream = DataStream()

    def compile(self, function: Function) -> Function:
        """The mode is the one that uses CUDA graphs."""
        if self.compiled:
            function = torch.compile(function, mode="reduce-overhead", fullgraph=True)
        return function

    def drift(self, step: int) -> Any:
        """A compiled function would be compiled again for each new Python number."""
        return torch.full((), drift(step), device=self.device) if self.compiled else drift(step)

    def uniform(self, *shape: int, deviation: float = 1) -> Tensor:
        return torch.from_numpy(self._stream.uniform(*shape, deviation=deviation)).to(self.device)

    def integers(self, *shape: int, limit: int) -> Tensor:
        return torch.from_numpy(self._stream.integers(*shape, limit=limit)).long().to(self.device)

    def below(self, limit: int) -> int:
        return self._stream.below(limit)

    def zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, device=self.device)


def sampled(array: Tensor) -> Tensor:
    """As in bench/inputs.h."""
    return array.reshape(-1)[:: (array.numel() >> 16) | 1]


def training(optimizer: Any, loss_at: Callable[[int], Tensor]) -> Workload:
    def step(i: int) -> float:
        optimizer.zero_grad()
        loss = loss_at(i)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    weights = optimizer.param_groups[0]["params"]
    return Workload(step, lambda: torch.autograd.grad(loss_at(0), weights))


def chain(on: Setting) -> Workload:
    w, b, x = Parameter(on.uniform(16)), Parameter(on.uniform(16)), on.uniform(16)

    @on.compile
    def loss_of(scale: Any, iterations: int) -> Tensor:
        y = x * scale
        for _ in range(iterations):
            y = torch.tanh(y * w + b) * 0.9
        return y.sum()

    def gradients_at(i: int, iterations: int) -> Sequence[Tensor]:
        return tuple(torch.autograd.grad(loss_of(on.drift(i), iterations), (w, b)))

    def step(i: int) -> float:
        dw, db = gradients_at(i, 250)
        return float((dw + db).sum().item())

    return Workload(step, lambda: [*gradients_at(0, 250), *gradients_at(0, 10)])


def pointwise_over(on: Setting, inputs: Tensor, r: Tensor) -> Workload:
    # A CUDA graph would otherwise copy them at each step.
    torch._dynamo.mark_static_address(inputs)
    torch._dynamo.mark_static_address(r)

    @on.compile
    def output(scale: Any) -> Tensor:
        x = inputs * scale
        return r + 0.5 * x * (1 + torch.tanh(0.79788456 * (x + 0.044715 * x * x * x)))

    return Workload(lambda i: float(output(on.drift(i))[0].item()), lambda: [output(on.drift(0))])


def outer_pointwise(on: Setting, rows: int, columns: int) -> Workload:
    inputs, r = ((on.uniform(columns) * on.uniform(rows, 1)).flatten() for _ in range(2))
    whole = pointwise_over(on, inputs, r)
    return Workload(whole.step, lambda: [sampled(array) for array in whole.evidence()])


def pointwise(on: Setting) -> Workload:
    if on.small:
        return outer_pointwise(on, 1, 1 << 12)
    return pointwise_over(on, on.uniform(1 << 22), on.uniform(1 << 22))


def pointwise_large(on: Setting) -> Workload:
    return outer_pointwise(on, 4, 1 << 12) if on.small else outer_pointwise(on, 64, 1 << 22)


def mlp(on: Setting) -> Workload:
    weights = []
    for inputs, outputs in (784, 256), (256, 128), (128, 10):
        weights += [on.uniform(outputs, inputs, deviation=0.05), on.zeros(outputs)]
    w1, b1, w2, b2, w3, b3 = weights = [Parameter(weight) for weight in weights]
    x, labels = on.uniform(128, 784), on.integers(64, 128, limit=10)

    @on.compile
    def loss_of(x: Tensor, labels: Tensor) -> Tensor:
        h = functional.linear(functional.linear(x, w1, b1).relu(), w2, b2).relu()
        return functional.cross_entropy(functional.linear(h, w3, b3), labels)

    return training(torch.optim.Adam(weights, fused=True), lambda i: loss_of(x, labels[i % 64]))


def lstm(on: Setting) -> Workload:
    lengths, shortest = 64, 20
    wx, wh = (Parameter(on.uniform(512, inputs, deviation=0.05)) for inputs in (64, 128))
    b = Parameter(on.zeros(512))
    inputs, targets = on.uniform(shortest + lengths, 16, 64), on.uniform(lengths, 16, 128)

    # The cell alone, since the loop would be unrolled and compiled again for each length.
    @on.compile
    def cell(x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        i, f, g, o = (functional.linear(x, wx, b) + functional.linear(h, wh)).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c

    def loss_at(i: int) -> Tensor:
        h, c = on.zeros(16, 128), on.zeros(16, 128)
        for t in range(shortest + i % lengths):
            h, c = cell(inputs[t], h, c)
        return functional.mse_loss(h, targets[i % lengths])

    return training(torch.optim.Adam([wx, wh, b], fused=True), loss_at)


def tree(on: Setting) -> Workload:
    w, b = Parameter(on.uniform(128, 256, deviation=0.05)), Parameter(on.zeros(128))
    out = Parameter(on.uniform(5, 128, deviation=0.05))
    words, labels = on.uniform(1000, 1, 128), on.integers(1000, 1, limit=5)

    def encode(leaves: int) -> Tensor:
        if leaves == 1:
            return words[on.below(1000)]
        left = 1 + on.below(leaves - 1)
        return functional.linear(torch.cat([encode(left), encode(leaves - left)], 1), w, b).tanh()

    def loss_at(_: int) -> Tensor:
        loss = on.zeros()
        for _tree in range(32):
            logits = functional.linear(encode(10 + on.below(21)), out)
            loss = loss + functional.cross_entropy(logits, labels[on.below(1000)])
        return loss / 32

    return training(torch.optim.Adam([w, b, out], fused=True), loss_at)


def drawn_gpt2(on: Setting) -> tuple[Gpt2, dict[str, Parameter]]:
    """With its weights in the order of their names."""
    with on.device:
        model = Gpt2(*((97, 16, 32, 2, 2) if on.small else (50257, 1024, 768, 12, 12)))
    weights = dict(sorted(model.named_parameters()))
    with torch.no_grad():
        for name, weight in weights.items():
            if weight.dim() == 2:
                weight.copy_(on.uniform(*weight.shape, deviation=0.02))
            elif name.endswith("bias"):
                weight.zero_()
    return model, weights


def gpt2(on: Setting) -> Workload:
    model, weights = drawn_gpt2(on)
    batch, time = 2 if on.small else 16, model.wpe.num_embeddings
    tokens = on.integers(64, batch, time + 1, limit=model.wte.num_embeddings)
    loss_of = on.compile(model)
    optimizer = torch.optim.AdamW(weights.values(), lr=1e-4, fused=True)
    whole = training(optimizer, lambda i: loss_of(tokens[i % 64]))
    return Workload(whole.step, lambda: [sampled(array) for array in whole.evidence()])


def decode(on: Setting) -> Workload:
    model = drawn_gpt2(on)[0].bfloat16().requires_grad_(False)
    prompt, count = model.wpe.num_embeddings // 4, model.wpe.num_embeddings // 8
    tokens = on.integers(1, prompt + count, limit=model.wte.num_embeddings)
    caches = model.new_caches()
    model.decode(tokens[:, :prompt], 0, caches)

    def logits_at(i: int) -> Tensor:
        at = prompt + i % count
        return model.decode(tokens[:, at : at + 1], at, caches).float()

    return Workload(lambda i: float(logits_at(i).logsumexp(-1).item()), lambda: [logits_at(0)])


def resnet50(on: Setting) -> Workload:
    depths, width, side, batch = ((1, 1), 8, 16, 8) if on.small else ((3, 4, 6, 3), 64, 224, 64)
    with on.device:
        model = ResNet(depths, width, on.uniform)
    model.to(memory_format=torch.channels_last)
    images = on.uniform(batch, 3, side, side).contiguous(memory_format=torch.channels_last)
    labels = on.integers(64, batch, limit=1000)
    loss_of = on.compile(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, fused=True)
    whole = training(optimizer, lambda i: loss_of(images, labels[i % 64]))
    return Workload(whole.step, lambda: [sampled(whole.evidence()[0])])


# With the steps in a round.
WORKLOADS: dict[str, tuple[Callable[[Setting], Workload], int]] = {
    "chain": (chain, 64),
    "decode": (decode, 128),
    "gpt2": (gpt2, 4),
    "lstm": (lstm, 64),
    "mlp": (mlp, 256),
    "pointwise": (pointwise, 16),
    "pointwise_large": (pointwise_large, 16),
    "resnet50": (resnet50, 4),
    "tree": (tree, 16),
}
