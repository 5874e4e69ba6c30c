"""GPT-2 in PyTorch, with the names of models/networks/gpt2.cc and no dropout."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.ModuleDict(
            {"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)}
        )
        self.mlp = nn.ModuleDict(
            {"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)}
        )

    def forward(self, x: Tensor, cache: Tensor | None = None, past: int = 0) -> Tensor:
        qkv = self.attn.c_attn(self.ln_1(x)).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in qkv)
        if cache is not None:
            end = past + x.shape[1]
            cache[0, :, :, past:end], cache[1, :, :, past:end] = k, v
            k, v = cache[:, :, :, :end]
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=past == 0)
        x = x + self.attn.c_proj(attended.transpose(1, 2).flatten(2))
        return x + self.mlp.c_proj(functional.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class Gpt2(nn.Module):  # type: ignore[misc]
    def __init__(self, vocabulary: int, time: int, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(vocabulary, width), nn.Embedding(time, width)
        self.h = nn.Sequential(*(Block(width, heads) for _ in range(layers)))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, text: Tensor) -> Tensor:
        """The loss of predicting each token from those before it."""
        with torch.autocast(text.device.type, torch.bfloat16):
            states = self.ln_f(self.h(self.wte(text[:, :-1]) + self.wpe.weight))
            logits = functional.linear(states, self.wte.weight)
            return functional.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())

    def new_caches(self) -> Tensor:
        """Each layer's keys and values, for one text."""
        heads, (time, width) = self.h[0].heads, self.wpe.weight.shape
        return self.wpe.weight.new_zeros(len(self.h), 2, 1, heads, time, width // heads)

    def decode(self, tokens: Tensor, past: int, caches: Tensor) -> Tensor:
        """The logits after a prompt, or after one more token."""
        x = self.wte(tokens) + self.wpe.weight[past : past + tokens.shape[1]]
        for block, cache in zip(self.h, caches, strict=True):
            x = block(x, cache, past)
        return functional.linear(self.ln_f(x[:, -1]), self.wte.weight)
