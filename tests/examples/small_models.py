"""Writes models with made-up weights, laid out as transformers and timm lay out real ones."""

import itertools
import json
import math
import random
import struct
import zlib
from array import array
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

Weight = tuple[tuple[int, ...], array]

AWKWARD_TEXTS = [
    "Hello, world! It's we'll they'RE I'd've 'tis ''s",
    "  two   three\t\ttabs \n\n lines\r\nand a tail   ",
    "3.14159 1,000,000 x2y ½²Ⅷ ٣٤ #$%&*... a_b-c",
    "naïve cafe\u0301 Straße 日本語のテキスト 한국어 مرحبا हिन्दी",
    "👩\u200d👩\u200d👧 🇳🇴 😀😀!",
    "a \u00a0b \u180e\u180ec \u2028\u3000d \x85e \x1c\x1cf \u200b\ufeffg \x00\x7f\xad",
    "<|endoftext|>one <|endoftext|> two<|endoftext|><|endoftext|><|endoftext",
    "a" * 37 + " " + "ab" * 19 + "=" * 41,
    " ",
    "",
]
END_OF_TEXT = "<|endoftext|>"
CONTEXT = 80  # Past the 64 positions at which a key-value cache first grows.
CLASSES = [f"class {number}" for number in range(7)]


def write_safetensors(path: Path, weights: Mapping[str, Weight]) -> None:
    header, end = {}, 0
    for name, (shape, values) in weights.items():
        start, end = end, end + len(values) * values.itemsize
        dtype = {"f": "F32", "q": "I64"}[values.typecode]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    data = b"".join(values.tobytes() for _, values in weights.values())
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def noise(name: str, shape: tuple[int, ...], spread: float, centre: float = 0) -> Weight:
    """Repeats after a prime number of elements, which keeps large ones quick to make."""
    draw, count = random.Random(zlib.crc32(name.encode())).random, math.prod(shape)
    block = array("f", (centre + spread * (2 * draw() - 1) for _ in range(min(count, 10007))))
    return shape, (block * (count // len(block) + 1))[:count]


def byte_level_tokenizer() -> dict:
    """Learns merges with no regard for words, so that a wrong split gives other tokens."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = itertools.count(256)
    alphabet = [chr(byte if byte in printable else next(others)) for byte in range(256)]
    text = [alphabet[byte] for byte in "".join(AWKWARD_TEXTS).replace(END_OF_TEXT, "").encode()]
    vocabulary, merges = list(alphabet), []
    for _ in range(200):
        pairs = Counter(itertools.pairwise(text))
        left, right = min(pairs, key=lambda pair: (-pairs[pair], len("".join(pair))))
        merges.append(f"{left} {right}")
        vocabulary.append(left + right)
        for i in reversed(range(len(text) - 1)):
            if text[i : i + 2] == [left, right]:
                text[i : i + 2] = [left + right]
    ids = {token: i for i, token in enumerate(dict.fromkeys([*vocabulary, END_OF_TEXT]))}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return {
        "added_tokens": [{"id": ids[END_OF_TEXT], "content": END_OF_TEXT, "special": True} | flags],
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "post_processor": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": ids, "merges": merges},
    }


def write_gpt2(folder: Path) -> Path:
    """It has no dropout, so that fine-tuning it can be compared."""
    tokenizer, width = byte_level_tokenizer(), 24
    tokens = len(tokenizer["model"]["vocab"])
    config = {
        "model_type": "gpt2",
        "vocab_size": tokens,
        "n_positions": CONTEXT,
        "n_embd": width,
        "n_layer": 2,
        "n_head": 3,
        "layer_norm_epsilon": 1e-3,
        **dict.fromkeys(("bos_token_id", "eos_token_id"), tokens - 1),
        **dict.fromkeys(("embd_pdrop", "attn_pdrop", "resid_pdrop"), 0.0),
    }
    weights = {
        "wte.weight": noise("wte", (tokens, width), 0.5),
        "wpe.weight": noise("wpe", (CONTEXT, width), 0.5),
    }
    norms = ["ln_f"]
    projections = (
        ("attn.c_attn", 1, 3),
        ("attn.c_proj", 1, 1),
        ("mlp.c_fc", 1, 4),
        ("mlp.c_proj", 4, 1),
    )
    for block in "h.0", "h.1":
        norms += [f"{block}.ln_1", f"{block}.ln_2"]
        weights[f"{block}.attn.bias"] = noise("mask", (1, 1, CONTEXT, CONTEXT), 0, 1)
        for layer, ins, outs in projections:
            name = f"{block}.{layer}"
            weights[f"{name}.weight"] = noise(name, (ins * width, outs * width), 0.5)
            weights[f"{name}.bias"] = noise(name + "b", (outs * width,), 0.2)
    for name in norms:
        weights[f"{name}.weight"] = noise(name, (width,), 0.3, 1)
        weights[f"{name}.bias"] = noise(name + "b", (width,), 0.2)

    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    write_safetensors(folder / "model.safetensors", weights)
    return folder


def write_resnet(folder: Path, interpolation: str = "bicubic", classes: int = len(CLASSES)) -> Path:
    """Only the default classes have names."""
    weights = {
        "fc.weight": noise("fc", (classes, 512), 0.1),
        "fc.bias": noise("fcb", (classes,), 0.5),
    }

    def add(conv: str, norm: str, ins: int, outs: int, size: int) -> None:
        spread = math.sqrt(4 / (ins * size * size))
        weights[f"{conv}.weight"] = noise(conv, (outs, ins, size, size), spread)
        for name, centre in ("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1):
            weights[f"{norm}.{name}"] = noise(norm + name, (outs,), 0.3, centre)
        weights[f"{norm}.num_batches_tracked"] = (), array("q", [1])

    add("conv1", "bn1", 3, 64, 7)
    ins = 64
    for layer, block in itertools.product(range(1, 5), range(2)):
        name, outs = f"layer{layer}.{block}", 32 << layer
        add(f"{name}.conv1", f"{name}.bn1", ins, outs, 3)
        add(f"{name}.conv2", f"{name}.bn2", outs, outs, 3)
        if ins != outs:
            add(f"{name}.downsample.0", f"{name}.downsample.1", ins, outs, 1)
        ins = outs
    config = {
        "architecture": "resnet18",
        "num_classes": classes,
        "label_names": CLASSES if classes == len(CLASSES) else [],
        "pretrained_cfg": {
            "input_size": [3, 40, 40],
            "interpolation": interpolation,
            "crop_pct": 0.88,
            "mean": [0.5, 0.4, 0.3],
            "std": [0.2, 0.25, 0.3],
        },
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    write_safetensors(folder / "model.safetensors", weights)
    return folder


def edit_json(path: Path, **changes: object) -> None:
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
