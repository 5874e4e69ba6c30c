"""The peers of bench/language.cc that are in Python, with the same output."""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

Report = dict[str, list[float]]


def milliseconds_of(body: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    body(*arguments)
    return (time.perf_counter() - start) * 1e3


def make_up(source: str, folder: str) -> Report:
    """Writes a model of Llama 3.2 1B's shape, with random weights and the source's tokenizer."""
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(source)
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
    config.update(sizes | {"num_attention_heads": 32, "num_key_value_heads": 8})
    config.initializer_range = 0.02
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(
        folder
    )
    for name in "tokenizer.json", "tokenizer_config.json":
        Path(folder, name).write_bytes(Path(source, name).read_bytes())
    return {}


def tokenize(folder: str, path: str) -> Report:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    text = Path(path).read_text()

    def encode(texts: list[str]) -> None:
        for each in texts:
            tokenizer.encode_batch_fast([each])

    return {
        "tokens": [len(tokenizer.encode(text))],
        "whole_ms": [milliseconds_of(encode, [text]) for _ in range(3)],
        "lines_ms": [milliseconds_of(encode, text.split("\n")) for _ in range(3)],
    }


def encode(file: str) -> Report:
    import huggingface_hub
    import numpy as np
    import onnxruntime

    path = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")
    session, draws = onnxruntime.InferenceSession(path), np.random.default_rng(0)

    def states_of(tokens: np.ndarray) -> np.ndarray:
        others = {"attention_mask": tokens * 0 + 1, "token_type_ids": tokens * 0}
        return session.run(None, {"input_ids": tokens, **others})[0]

    report = {"states": states_of(np.arange(1000, 1032)[None])[0, 5].tolist()}
    for batch, length, count in (1, 32, 100), (16, 128, 8):
        inputs = draws.integers(20_000, size=(count, batch, length))
        report[f"ms_{batch}"] = [milliseconds_of(states_of, tokens) for tokens in inputs]
    return report


def lora(folder: str) -> Report:
    """As PEFT does it: adapters in f32, on each linear layer of the blocks."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    model.requires_grad_(False).train()
    adapters = torch.nn.ModuleList()
    for layer in model.model.layers.modules():
        if isinstance(layer, torch.nn.Linear):
            down = torch.nn.Linear(layer.in_features, 8, bias=False)
            up = torch.nn.Linear(8, layer.out_features, bias=False)
            torch.nn.init.zeros_(up.weight)
            adapters.append(pair := torch.nn.Sequential(down, up))
            layer.register_forward_hook(lambda _, x, y, pair=pair: y + 2 * pair(x[0]))
    optimizer = torch.optim.AdamW(adapters.parameters(), fused=True)
    losses = []

    def step(number: int) -> None:
        tokens = ((torch.arange(2 * 129) * 7919 + number) % 20_000).reshape(2, 129)
        with torch.autocast("cpu", torch.bfloat16):
            logits = model(tokens[:, :-1], use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    times = [milliseconds_of(step, number) for number in range(6)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return {"ms": times, "losses": losses, "peak_mb": [peak]}


if __name__ == "__main__":
    commands: dict[str, Callable[..., Report]] = {
        "make_up": make_up,
        "tokenize": tokenize,
        "encode": encode,
        "lora": lora,
    }
    print(json.dumps(commands[sys.argv[1]](*sys.argv[2:])))
