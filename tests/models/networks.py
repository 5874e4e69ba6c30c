"""Small models of each family with made-up weights, laid out as transformers lays out real ones."""

import json
from pathlib import Path

from tests.examples.small_models import Weight, byte_level_tokenizer, noise, write_safetensors

WIDTH, INNER, HEADS, VOCABULARY, CONTEXT = 32, 64, 4, 460, 96
TOKENS = [(37 * i * i + 11) % 400 + 2 for i in range(70)]
PROMPTS = [TOKENS[:9], TOKENS[20:22], TOKENS[30:60]]
NEW_TOKENS = 12
# An encoder's batch.
ROWS, LENGTHS = [TOKENS[:11], TOKENS[11:18] + [1] * 4], [11, 7]
TYPES = [[0] * 4 + [1] * 7] * 2

_SIZES = {
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": HEADS,
    "num_hidden_layers": 2,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": CONTEXT,
}
_SCALED = {"factor": 4.0, "original_max_position_embeddings": 24}
LANGUAGE_MODELS = {
    name: _SIZES
    | {"num_key_value_heads": 2, "head_dim": 8, "rms_norm_eps": 1e-3, "eos_token_id": 0}
    | own
    for name, own in {
        "smollm2": {"model_type": "llama", "tie_word_embeddings": True, "rope_theta": 500.0},
        "llama3": {
            "model_type": "llama",
            "rope_scaling": _SCALED
            | {"rope_type": "llama3", "low_freq_factor": 0.2, "high_freq_factor": 2.0},
        },
        "biased": {
            "model_type": "llama",
            "attention_bias": True,
            "mlp_bias": True,
            "rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 100.0},
        },
        "qwen2": {
            "model_type": "qwen2",
            "use_sliding_window": True,
            "sliding_window": 9,
            "max_window_layers": 1,
        },
        "qwen3": {
            "model_type": "qwen3",
            "head_dim": 16,
            "rope_scaling": _SCALED | {"rope_type": "yarn"},
        },
        "mistral": {"model_type": "mistral", "sliding_window": 5, "num_key_value_heads": 1},
    }.items()
}
ENCODERS = {
    "bert": _SIZES | {"model_type": "bert"},
    "roberta": _SIZES | {"model_type": "roberta", "layer_norm_eps": 1e-3},
    "distilbert": {
        "model_type": "distilbert",
        "dim": WIDTH,
        "hidden_dim": INNER,
        "n_heads": HEADS,
        "n_layers": 2,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": CONTEXT,
    },
}


def _layer(name: str, *shape: int, bias: bool = False) -> dict[str, Weight]:
    """With one axis it is a norm."""
    weights = {f"{name}.weight": noise(name, shape, 0.4, 1 if len(shape) == 1 else 0)}
    return weights | ({f"{name}.bias": noise(name + "b", shape[:1], 0.2)} if bias else {})


def llama_weights(config: dict) -> dict[str, Weight]:
    kind, head, bias = config["model_type"], config["head_dim"], config.get("mlp_bias", False)
    weights = _layer("model.embed_tokens", VOCABULARY, WIDTH) | _layer("model.norm", WIDTH)
    if not config.get("tie_word_embeddings"):
        weights |= _layer("lm_head", VOCABULARY, WIDTH)
    for block in "model.layers.0.", "model.layers.1.":
        for name in "qkv":
            rows = head * (HEADS if name == "q" else config["num_key_value_heads"])
            weights |= _layer(
                f"{block}self_attn.{name}_proj", rows, WIDTH, bias=bias or kind == "qwen2"
            )
            if kind == "qwen3" and name != "v":
                weights |= _layer(f"{block}self_attn.{name}_norm", head)
        weights |= _layer(block + "self_attn.o_proj", WIDTH, head * HEADS, bias=bias)
        for name, *shape in ("gate", INNER, WIDTH), ("up", INNER, WIDTH), ("down", WIDTH, INNER):
            weights |= _layer(f"{block}mlp.{name}_proj", *shape, bias=bias)
        for name in "input", "post_attention":
            weights |= _layer(f"{block}{name}_layernorm", WIDTH)
    return weights


def _bert_weights(config: dict) -> dict[str, Weight]:
    weights = _layer("embeddings.LayerNorm", WIDTH, bias=True)
    tables = {"word": VOCABULARY, "position": CONTEXT}
    if config["model_type"] == "distilbert":
        blocks, names = "transformer", [f"attention.{name}_lin" for name in ("q", "k", "v", "out")]
        names += "ffn.lin1", "ffn.lin2", "sa_layer_norm", "output_layer_norm"
    else:
        tables["token_type"] = 2
        blocks, names = "encoder", [f"attention.self.{name}" for name in ("query", "key", "value")]
        names += "attention.output.dense", "intermediate.dense", "output.dense"
        names += "attention.output.LayerNorm", "output.LayerNorm"
    for name, rows in tables.items():
        weights |= _layer(f"embeddings.{name}_embeddings", rows, WIDTH)
    shapes = [(WIDTH, WIDTH)] * 4 + [(INNER, WIDTH), (WIDTH, INNER), (WIDTH,), (WIDTH,)]
    for block in range(2):
        for name, shape in zip(names, shapes, strict=True):
            weights |= _layer(f"{blocks}.layer.{block}.{name}", *shape, bias=True)
    return weights


def write_model(parent: Path, name: str) -> Path:
    config, folder = (LANGUAGE_MODELS | ENCODERS)[name], parent / name
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(byte_level_tokenizer()))
    weights = _bert_weights(config) if name in ENCODERS else llama_weights(config)
    write_safetensors(folder / "model.safetensors", weights)
    return folder
