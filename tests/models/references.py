"""What transformers and tokenizers compute."""

from collections.abc import Sequence
from pathlib import Path

import tokenizers
import torch
import transformers

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def load(kind: type, name: Path | str) -> torch.nn.Module:
    model, report = kind.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
    if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
        raise ValueError(f"{name} lacks {missing}")
    return model.eval()


def greedy(model: torch.nn.Module, prompt: list[int], count: int) -> list[int]:
    tokens = torch.tensor([prompt])
    [whole] = model.generate(
        tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=count, do_sample=False
    )
    return whole[len(prompt) :].tolist()


def tokenize(folder: Path, texts: Sequence[str]) -> list:
    """As the probe answers."""
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    rows = (tokenizer.encode(text).ids for text in texts)
    return [
        [ids, tokenizer.decode(ids), tokenizer.decode(ids, skip_special_tokens=False)]
        for ids in rows
    ]
