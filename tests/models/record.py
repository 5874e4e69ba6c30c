"""Records expected.json from transformers, tokenizers and gguf. lull has no part in it."""

import json
import tempfile
from pathlib import Path

import gguf
import torch
import transformers

from tests.examples.programs import fingerprint
from tests.models import gguf_files, networks, references, texts


def _summary(values: torch.Tensor) -> list[float]:
    numbers = values.flatten().tolist()
    return [round(value, 5) for value in fingerprint(numbers) + numbers[-8:]]


def _language_model(folder: Path) -> dict:
    model = references.load(transformers.AutoModelForCausalLM, folder)
    return {
        "logits": _summary(model(torch.tensor([networks.TOKENS])).logits),
        "greedy": [
            references.greedy(model, prompt, networks.NEW_TOKENS) for prompt in networks.PROMPTS
        ],
    }


def _encoder(folder: Path) -> list[float]:
    model = references.load(transformers.AutoModel, folder)
    mask = torch.arange(len(networks.ROWS[0])) < torch.tensor(networks.LENGTHS)[:, None]
    types = {} if folder.name == "distilbert" else {"token_type_ids": torch.tensor(networks.TYPES)}
    return _summary(model(torch.tensor(networks.ROWS), mask, **types).last_hidden_state[mask])


def _chat(folder: Path, template: str) -> str:
    texts.write_tokenizer(folder, texts.tokenizers()["gpt2"], template)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template(
        texts.MESSAGES, tokenize=False, add_generation_prompt=True, thinks=False
    )


@torch.no_grad()
def _records(folder: Path) -> dict:
    records = {
        name: _language_model(networks.write_model(folder, name))
        for name in networks.LANGUAGE_MODELS
    }
    records |= {
        f"{name} states": _encoder(networks.write_model(folder, name)) for name in networks.ENCODERS
    }
    for name, description in texts.tokenizers().items():
        answers = references.tokenize(
            texts.write_tokenizer(folder / "text", description), texts.TEXTS
        )
        records[f"{name} tokens"] = texts.digests(answers)
    records["chats"] = [_chat(folder / "text", template) for template in texts.TEMPLATES]
    records["gguf"] = {
        tensor.name: gguf_files.digest(
            gguf.dequantize(tensor.data, tensor.tensor_type).flatten().tolist()
        )
        for tensor in gguf.GGUFReader(gguf_files.write_each_type(folder / "types.gguf")).tensors
    }
    return records


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        lines = (
            f' "{name}": {json.dumps(value)}' for name, value in _records(Path(folder)).items()
        )
    Path(__file__).with_name("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
