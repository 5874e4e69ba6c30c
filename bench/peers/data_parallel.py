"""Times the `gpt` workload in two ranks of PyTorch's DistributedDataParallel on Gloo.

It prints the figures of bench/data_parallel_main.cc.
"""

import json
import tempfile
import time

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from bench.peers.pytorch_workloads import Setting

RANKS, WIDTH, HEADS = 2, 256, 4
UNTIMED_STEPS, TIMED_STEPS = 3, 11


def dense(on: Setting, inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    layer.weight = nn.Parameter(on.uniform(outputs, inputs, deviation=0.02))
    nn.init.zeros_(layer.bias)
    return layer


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, on: Setting) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.mix = dense(on, WIDTH, 3 * WIDTH), dense(on, WIDTH, WIDTH)
        self.up, self.down = dense(on, WIDTH, 4 * WIDTH), dense(on, 4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.norm1(x)).unflatten(-1, (3 * HEADS, -1)).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(*qkv.chunk(3, 1), is_causal=True)
        x = x + self.mix(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norm2(x)), approximate="tanh"))


class Gpt(nn.Module):  # type: ignore[misc]
    def __init__(self, on: Setting) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(Block(on) for _ in range(4)), nn.LayerNorm(WIDTH))
        self.embedding = nn.Parameter(on.uniform(256, WIDTH, deviation=0.02))
        self.position = nn.Parameter(on.uniform(128, WIDTH, deviation=0.02))

    def forward(self, text: Tensor) -> Tensor:
        x = self.blocks(functional.embedding(text[:, :-1], self.embedding) + self.position)
        logits = functional.linear(x, self.embedding)
        return functional.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())


def run(rank: int, folder: str) -> None:
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{folder}/store", world_size=RANKS, rank=rank)
    on = Setting("cpu", compiled=False, small=False)
    model = nn.parallel.DistributedDataParallel(Gpt(on), gradient_as_bucket_view=True)
    tokens = on.integers(64, 8, 129, limit=256)
    adam = torch.optim.Adam(model.parameters(), fused=True)
    losses, ms = [], []
    for i in range(UNTIMED_STEPS + TIMED_STEPS):
        start = time.perf_counter()
        adam.zero_grad()
        loss = model(tokens[i * RANKS + rank])
        loss.backward()
        adam.step()
        losses.append(loss.item())
        ms.append((time.perf_counter() - start) * 1e3)
    if rank == 0:
        print(json.dumps({"first": losses[:UNTIMED_STEPS], "ms": ms[UNTIMED_STEPS:]}))
    distributed.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store:
        torch.multiprocessing.spawn(run, (store,), nprocs=RANKS)
