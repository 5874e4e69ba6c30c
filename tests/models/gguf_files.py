"""Writes GGUF from the format's description."""

import math
import random
import struct
import zlib
from array import array
from collections.abc import Iterable, Mapping
from pathlib import Path

from tests.models.networks import HEADS, LANGUAGE_MODELS, llama_weights

# Each type's number, the weights and bytes of a block, and the bits in which lull keeps it.
TYPES = {
    "F32": (0, 1, 4, 0),
    "F16": (1, 1, 2, 0),
    "BF16": (30, 1, 2, 0),
    "Q4_0": (2, 32, 18, 4),
    "Q4_1": (3, 32, 20, 0),
    "Q5_0": (6, 32, 22, 8),
    "Q5_1": (7, 32, 24, 0),
    "Q8_0": (8, 32, 34, 8),
    "Q2_K": (10, 256, 84, 0),
    "Q3_K": (11, 256, 110, 4),
    "Q4_K": (12, 256, 144, 0),
    "Q5_K": (13, 256, 176, 0),
    "Q6_K": (14, 256, 210, 8),
}
SHAPE = 19, 512
Entry = tuple[tuple[int, ...], int, bytes]  # The shape, the type's number and the data.


def _value(value: object) -> tuple[int, bytes]:
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        kinds, parts = zip(*map(_value, value), strict=True)
        return 9, struct.pack("<IQ", kinds[0], len(value)) + b"".join(parts)
    kind, code = {bool: (7, "?"), int: (4, "I"), float: (6, "f")}[type(value)]
    return kind, struct.pack("<" + code, value)


def write_gguf(path: Path, keys: Mapping[str, object], tensors: Mapping[str, Entry]) -> Path:
    head, data = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys)), b""
    for key, value in keys.items():
        kind, content = _value(value)
        head += _value(key)[1] + struct.pack("<I", kind) + content
    for name, (shape, kind, content) in tensors.items():
        head += _value(name)[1] + struct.pack(
            f"<I{len(shape)}QIQ", len(shape), *shape[::-1], kind, len(data)
        )
        data += content + bytes(-len(content) % 32)
    path.write_bytes(head + bytes(-len(head) % 32) + data)
    return path


def write_each_type(path: Path) -> Path:
    """Random bytes, but for those that would make a float infinite."""
    tensors = {}
    for name, (kind, length, size, _) in TYPES.items():
        content = bytearray(random.Random(kind).randbytes(math.prod(SHAPE) // length * size))
        content[1::2] = (byte & 0xBF if byte & 0x7C == 0x7C else byte for byte in content[1::2])
        tensors[name] = SHAPE, kind, bytes(content)
    return write_gguf(path, {"text": "café", "number": 7, "list": [True, False]}, tensors)


def digest(values: Iterable[float]) -> int:
    """It takes -0 for 0."""
    return zlib.crc32(array("f", (value + 0.0 for value in values)).tobytes())


def vocabulary_keys(description: dict, pre: str | None) -> dict[str, object]:
    """For a tokenizer.json's BPE. Without a way to split words, it is SentencePiece's."""
    tokens = list(description["model"]["vocab"])
    special = [token["content"] for token in description["added_tokens"]]
    keys = {"tokens": tokens, "token_type": [3 if token in special else 1 for token in tokens]}
    if pre:
        keys |= {
            "model": "gpt2",
            "pre": pre,
            "merges": description["model"]["merges"],
            "bos_token_id": len(tokens) - 1,
        }
    else:
        keys |= {
            "model": "llama",
            "scores": [-1.0 * i for i in range(len(tokens))],
            "bos_token_id": 1,
        }
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def write_llama(path: Path, **changes: object) -> Path:
    """The model "smollm2", with llama.cpp's names, and the rotary pairs side by side."""
    config, tensors = LANGUAGE_MODELS["smollm2"], {}
    names = {
        "model.embed_tokens": "token_embd",
        "model.norm": "output_norm",
        "model.layers": "blk",
        "input_layernorm": "attn_norm",
        "post_attention_layernorm": "ffn_norm",
        "self_attn.o": "attn_output",
        "self_attn.": "attn_",
        "mlp.": "ffn_",
        "_proj": "",
    }
    for name, (shape, values) in llama_weights(config).items():
        own, content = name, values.tobytes()
        for old, new in names.items():
            own = own.replace(old, new)
        if "attn_q" in own or "attn_k" in own:
            rows = (i // 8 * 8 + i % 8 // 2 + i % 2 * 4 for i in range(shape[0]))
            content = b"".join(values[i * shape[1] : (i + 1) * shape[1]].tobytes() for i in rows)
        tensors[own] = shape, 0, content
    settings = {
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "block_count": config["num_hidden_layers"],
        "attention.head_count": HEADS,
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "rope.freq_base": config["rope_theta"],
    }
    keys = {"general.architecture": "llama"} | {
        f"llama.{key}": value for key, value in settings.items()
    }
    return write_gguf(path, keys | changes, tensors)
