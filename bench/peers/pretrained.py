"""PyTorch's side of bench/decode.cc and bench/resnet.cc, with the same output."""

import argparse
import json
import time

import timm
import torch
import transformers

Report = dict[str, list[float]]

# "Alan Turing theorized that computers would one day become"
PROMPT = [36235, 39141, 18765, 1143, 326, 9061, 561, 530, 1110, 1716]


def decode(folder: str, count: int) -> Report:
    """A bare loop, which is faster than generate()."""
    transformers.logging.disable_progress_bar()
    model = transformers.GPT2LMHeadModel.from_pretrained(folder).eval()
    # Out of the mapped file, where the weights are unaligned and fault in at first use.
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()
    report: Report = {"ms": [], "choices": []}
    unseen, cache = PROMPT, None
    for _ in range(count):
        start = time.perf_counter()
        output = model(torch.tensor([unseen]), past_key_values=cache, logits_to_keep=1)
        unseen, cache = [int(output.logits[0, -1].argmax())], output.past_key_values
        report["ms"].append((time.perf_counter() - start) * 1e3)
        report["choices"] += unseen
    return {**report, "logits": output.logits[0, -1].tolist()}


def resnet(folder: str, count: int, layout: torch.memory_format) -> Report:
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    model = model.to(memory_format=layout)
    places = torch.arange(3 * 224 * 224, dtype=torch.float64).reshape(1, 3, 224, 224)
    images = [torch.sin(places * (0.01 * (number + 1))).float() for number in range(count)]
    report: Report = {"ms": [], "logits": []}
    for image in images:
        start = time.perf_counter()
        logits = model(image.contiguous(memory_format=layout))
        report["ms"].append((time.perf_counter() - start) * 1e3)
        report["logits"] += logits[0].tolist()
    return report


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.pretrained", description=__doc__)
    parser.add_argument("workload", choices=("decode", "resnet"))
    parser.add_argument("folder")
    parser.add_argument("count", type=int, help="of tokens or images")
    parser.add_argument("--channels-last", action="store_true", help="for resnet")
    args = parser.parse_args()
    layout = torch.channels_last if args.channels_last else torch.contiguous_format
    with torch.no_grad():
        if args.workload == "decode":
            print(json.dumps(decode(args.folder, args.count)))
        else:
            print(json.dumps(resnet(args.folder, args.count, layout)))


if __name__ == "__main__":
    main()
