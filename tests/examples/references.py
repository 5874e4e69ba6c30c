"""What transformers and timm compute. As a program, it records expected.json."""

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image

from tests.examples import programs
from tests.examples.pictures import write_pictures
from tests.examples.programs import PROMPT, TOKENS, fingerprint
from tests.examples.small_models import AWKWARD_TEXTS, write_gpt2, write_resnet

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def load_gpt2(folder: Path) -> tuple[torch.nn.Module, transformers.PreTrainedTokenizerBase]:
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True
    )
    if report["missing_keys"]:
        raise ValueError(f"{folder} lacks {report['missing_keys']}")
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)


@torch.no_grad()
def gpt2_logits(model: torch.nn.Module, tokens: Sequence[int]) -> torch.Tensor:
    return model(torch.tensor([tokens])).logits[0]


def greedy_text(model: torch.nn.Module, tokenizer, prompt: str, count: int) -> str:
    inputs = tokenizer(prompt, return_tensors="pt")
    [tokens] = model.generate(**inputs, max_new_tokens=count, do_sample=False)
    return tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)


def fine_tune(model: torch.nn.Module, tokens: list[int], steps: int, rate: float) -> list[float]:
    """Returns the losses."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate, weight_decay=0)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, steps)
    batch, losses = torch.tensor([tokens]), []
    for _ in range(steps):
        loss = model(batch, labels=batch).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


@torch.no_grad()
def classify(folder: Path, paths: Sequence[Path]) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """The model's input and logits for each image."""
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    inputs = [transform(_open_rgb(path)) for path in paths]
    return [(image.flatten(), model(image[None])[0]) for image in inputs]


def _open_rgb(path: Path) -> Image.Image:
    with Image.open(path) as image:
        if image.mode == "I;16":  # convert() would clip this one kind to 255, not scale it.
            return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert("RGB")
        return image.convert("RGB")


def _rounded(values: Sequence[float]) -> list[float]:
    return [round(value, 5) for value in values]


def _record_gpt2(folder: Path) -> dict:
    model, tokenizer = load_gpt2(write_gpt2(folder / "gpt2"))
    logits = gpt2_logits(model, TOKENS).flatten().tolist()
    prompt = tokenizer.encode(PROMPT)
    scores, likeliest = (part.tolist() for part in gpt2_logits(model, prompt)[-1].topk(3))
    texts = [PROMPT + tokenizer.decode([token]) for token in likeliest]
    record = {
        "tokens": [tokenizer.encode(text) for text in AWKWARD_TEXTS],
        "logits": _rounded(fingerprint(logits)),
        "last_logits": _rounded(logits[-8:]),
        "first_token": likeliest[0],
        "likeliest": list(zip(texts, _rounded(scores), strict=True)),
        "text": greedy_text(model, tokenizer, PROMPT, programs.NEW_TOKENS),
    }
    text = tokenizer.encode(programs.TRAINING_TEXT)
    losses = fine_tune(model, text, programs.TRAINING_STEPS, programs.LEARNING_RATE)
    tuned = gpt2_logits(model, TOKENS)[-1, -8:].tolist()
    return record | {"losses": _rounded(losses), "tuned_logits": _rounded(tuned)}


def _record_resnet(folder: Path) -> dict:
    paths = write_pictures(folder)
    results = classify(write_resnet(folder / "bicubic"), list(paths.values()))
    results += classify(write_resnet(folder / "bilinear", "bilinear"), [paths["wide"]])
    return {
        name: {"input": _rounded(fingerprint(image.tolist())), "logits": _rounded(logits.tolist())}
        for name, (image, logits) in zip([*paths, "bilinear"], results, strict=True)
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        records = {"gpt2": _record_gpt2(Path(folder)), "resnet": _record_resnet(Path(folder))}
    sections = (
        f' "{model}": {{\n'
        + ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in record.items())
        + "\n }"
        for model, record in records.items()
    )
    path = os.environ["BUILD_WORKSPACE_DIRECTORY"] / programs.EXPECTED
    path.write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    main()
