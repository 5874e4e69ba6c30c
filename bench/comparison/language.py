"""Times language models beside llama.cpp, and encoders, LoRA and tokenizers beside their peers."""

import json
import math
import os
import re
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from bench.comparison import llama_cpp
from bench.comparison.contest import judge
from bench.comparison.pretrained import Report, fetch
from bench.comparison.toolchain import ROOT, BenchmarkError, lull_program, run, run_python

Verdicts = Iterator[tuple[str, bool]]

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# For each type: llama.cpp's, and the targets over it for a prompt and for a token.
TYPES = {
    "f32": ("F32", 1.8, 1),
    "bf16": ("BF16", 1.8, 1.3),
    "8": ("Q8_0", 2, 1.6),
    "4": ("Q4_0", 1.5, 2),
}
SUFFICIENT_SHARE_OF_BANDWIDTH = 0.85
DIVERGENCE_BYTES = 30_000


def _ours(*arguments: str | Path) -> Report:
    return dict(json.loads(run(lull_program("language"), *arguments)))


def _peer(*arguments: str | Path) -> Report:
    output = run_python(llama_cpp.PACKAGES, "-m", "bench.peers.language", *arguments, quiet=True)
    return dict(json.loads(output))


def _warm(reports: Sequence[Report], key: str) -> float:
    return min(statistics.median(report[key][1:]) for report in reports)


def _small() -> Path:
    return Path(fetch(SMALL, "tokenizer.json", "tokenizer_config.json"))


def _files(model: Path, scratch: Path) -> Iterator[tuple[str, Path]]:
    """Each type, and the model in it for llama.cpp."""
    llama_cpp.convert(model, scratch / "F32.gguf")
    for name, (kind, _, _) in TYPES.items():
        if kind != "F32":
            llama_cpp.quantize(scratch / "F32.gguf", scratch / f"{kind}.gguf", kind)
        yield name, scratch / f"{kind}.gguf"


def _llama_bench(file: Path, *, is_large: bool) -> Report:
    """The best of its samples, with and without its fused attention."""
    common = ["-m", str(file), "-t", str(len(os.sched_getaffinity(0))), "-o", "json", "-fa", "0,1"]
    common += ["-r", "1" if is_large else "3"]
    tokens = "-p", "0", "-n", "16" if is_large else "64", "-d", "256,2048"
    report: Report = {}
    for options in ("-p", "256", "-n", "0"), tokens:
        for test in json.loads(
            run(llama_cpp.program("llama-bench"), *common, *options, quiet=True)
        ):
            key = f"token_ms_{test['n_depth']}" if test["n_gen"] else "prompt_ms"
            report.setdefault(key, []).append(min(test["samples_ns"]) / 1e6 / (test["n_gen"] or 1))
    return report


def _speeds(title: str, model: Path, scratch: Path, rounds: int) -> Verdicts:
    is_large = title == "large"
    for name, file in _files(model, scratch):
        ours, theirs, bandwidth = [], [], 0.0
        for _ in range(rounds):
            bandwidth = max(
                bandwidth, json.loads(run(lull_program("bandwidth")))["gigabytes_per_second"]
            )
            ours.append(_ours("speed", model, name))
            theirs.append(_llama_bench(file, is_large=is_large))
        case, (kind, prompt_target, token_target), first = f"{title} {name}", TYPES[name], ours[0]
        for key, target in (
            ("prompt_ms", prompt_target),
            ("token_ms_256", token_target),
            ("token_ms_2048", token_target),
        ):
            own, other = _warm(ours, key), min(min(report[key]) for report in theirs)
            claim = f"{case}, {key}: {own:.2f} and {other:.2f}, "
            claim += f"{other / own:.2f}x {kind}, target {target}x"
            share = 0.0
            if key != "prompt_ms":
                share = (
                    (first["weights_mb"][0] + first[key.replace("token_ms", "cache_mb")][0])
                    / own
                    / bandwidth
                )
                claim += f"; {share:.0%} of {bandwidth:.0f} GB/s"
            yield claim, other / own >= target or share >= SUFFICIENT_SHARE_OF_BANDWIDTH
        for depth in 256, 2048:
            peak = first[f"peak_mb_{depth}"][0]
            limit = 1.2 * (first["weights_mb"][0] + first[f"cache_mb_{depth}"][0]) + 60
            yield f"{case}, peak MB after {depth}: {peak:.0f}, target {limit:.0f}", peak <= limit
        start = min(report["start_ms"][0] for report in ours)
        yield f"{case}, ms to the first token: {start:.0f}, target 1000", start <= 1000


def _small_speeds(scratch: Path, rounds: int) -> Verdicts:
    return _speeds("small", _small(), scratch, rounds)


def _large_speeds(scratch: Path, rounds: int) -> Verdicts:
    _peer("make_up", _small(), scratch / "model")
    return _speeds("large", scratch / "model", scratch, rounds)


def _manual() -> str:
    return "".join(path.read_text() for path in sorted((ROOT / "docs").glob("*.md")))


def _divergence(scratch: Path, _: int) -> Verdicts:
    text, model = scratch / "text", _small()
    text.write_text(
        ((ROOT / "LICENSE").read_text() + (ROOT / "docs/evaluation.md").read_text() + _manual())[
            :DIVERGENCE_BYTES
        ]
    )
    command = (
        llama_cpp.program("llama-perplexity"),
        "-c",
        "512",
        "--kl-divergence-base",
        scratch / "base",
    )
    for name, file in _files(model, scratch):
        if name == "f32":
            run(*command, "-m", file, "-f", text, quiet=True)
        elif name != "bf16":
            found = re.search(
                r"Mean +KLD: +([\d.]+)", run(*command, "-m", file, "--kl-divergence", quiet=True)
            )
            if not found:
                raise BenchmarkError("llama-perplexity gave no divergence")
            ours = statistics.mean(_ours("divergence", model, name, text)["divergence"])
            yield (
                f"divergence in {name} bits: {ours:.5f}, and {TYPES[name][0]}'s {found[1]}",
                ours <= float(found[1]),
            )


def _tokenizers(scratch: Path, _: int) -> Verdicts:
    (text := scratch / "text").write_text(_manual() * 4)
    for repository in SMALL, ENCODER, "google-t5/t5-small":
        folder = fetch(repository, "tokenizer.json")
        ours, theirs = _ours("tokenize", folder, "-", text), _peer("tokenize", folder, text)
        if ours["tokens"] != theirs["tokens"]:
            raise BenchmarkError(f"{repository}: {ours['tokens']} tokens, not {theirs['tokens']}")
        for key in "whole_ms", "lines_ms":
            ratio, speed = (
                min(theirs[key]) / min(ours[key]),
                text.stat().st_size / min(ours[key]) / 1e3,
            )
            yield f"{repository}, {key}: {speed:.0f} MB/s, {ratio:.1f}x tokenizers", ratio >= 1


def _encoder(_: Path, rounds: int) -> Verdicts:
    exact = _peer("encode", "model.onnx")["states"]
    for name, file, target, tolerance in (
        ("f32", "model.onnx", 1.3, 1e-4),
        ("8", "model_quantized.onnx", 1, 0.05),
    ):
        ours, theirs = zip(
            *((_ours("encode", ENCODER, name), _peer("encode", file)) for _ in range(rounds)),
            strict=True,
        )
        if not math.dist(ours[0]["states"], exact) <= tolerance * math.hypot(*exact):
            raise BenchmarkError(f"the encoder's states in {name} are off")
        for key in "ms_1", "ms_16":
            own, other = _warm(ours, key), _warm(theirs, key)
            yield (
                f"encoder {name}, {key}: {own:.2f}, "
                f"{other / own:.2f}x ONNX Runtime, target {target}x",
                other / own >= target,
            )


def _lora(_: Path, rounds: int) -> Verdicts:
    ours, theirs = zip(
        *((_ours("lora", _small(), "bf16"), _peer("lora", _small())) for _ in range(rounds)),
        strict=True,
    )
    if not abs(ours[0]["losses"][0] - theirs[0]["losses"][0]) < 0.05:
        raise BenchmarkError(f"the losses are {ours[0]['losses']} and {theirs[0]['losses']}")
    own, other = _warm(ours, "ms"), _warm(theirs, "ms")
    yield f"a LoRA step: {own:.0f} ms, {other / own:.2f}x PyTorch, target 2x", other / own >= 2
    own, other = ours[0]["peak_mb"][0], theirs[0]["peak_mb"][0]
    yield f"its peak: {own:.0f} MB, {own / other:.2f} of PyTorch's, target 0.5", own <= other / 2


CASES: dict[str, Callable[[Path, int], Verdicts]] = {
    "small": _small_speeds,
    "large": _large_speeds,
    "divergence": _divergence,
    "tokenizers": _tokenizers,
    "encoder": _encoder,
    "lora": _lora,
}


def compare_language(words: Sequence[str], rounds: int) -> bool:
    """Returns whether no target was missed."""
    chosen = [name for name in CASES if not words or any(word in name for word in words)]
    if not chosen:
        raise BenchmarkError(f"the cases are {', '.join(CASES)}")
    judged = []
    for name in chosen:
        print(f"\nlanguage: {name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            judged += [judge(claim, met=met) for claim, met in CASES[name](Path(scratch), rounds)]
    return all(judged)
