"""Runs GPT-2 and ResNet-18 in lull and in PyTorch, prints their times and judges the targets."""

import json
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path

from bench.comparison import targets
from bench.comparison.contest import judge, measure_peaks
from bench.comparison.timing import KEEP_FREED_MEMORY, LULL
from bench.comparison.toolchain import BenchmarkError, environment, lull_program, run

# "ms" has the time of each token or image; see bench/decode.cc and bench/resnet.cc for the rest.
Report = dict[str, list[float]]

PYTORCH = "PyTorch"
PYTORCH_CHANNELS_LAST = "PyTorch, NHWC"
TOKENS = 128
IMAGES = 64
TOLERANCE = 1e-3


def compare_decode(rounds: int) -> bool:
    """Returns whether no target was missed."""
    folder = fetch("openai-community/gpt2")
    runs: dict[str, list[Report]] = {LULL: [], PYTORCH: []}
    bandwidth = 0.0
    for _ in range(rounds):
        bandwidth = max(
            bandwidth, json.loads(run(lull_program("bandwidth")))["gigabytes_per_second"]
        )
        runs[LULL].append(_run_lull("decode", f"--model={folder}", f"--tokens={TOKENS}"))
        runs[PYTORCH].append(_run_pytorch("decode", folder, str(TOKENS)))
        check_agreement(runs[LULL][-1], runs[PYTORCH][-1])

    # The first token is apart, since it takes in the whole prompt.
    gigabytes = statistics.mean(runs[LULL][0]["bytes"][1:]) / 1e9
    speeds = {name: 1e3 / ms for name, ms in _best(runs, lambda t: statistics.mean(t[1:])).items()}
    shares = {name: speed * gigabytes / bandwidth for name, speed in speeds.items()}
    first = _best(runs, lambda t: t[0])
    slowest = _best(runs, lambda t: max(t[1:]) / statistics.median(t[1:]))
    print(f"\n{'decode':<18}{'tokens/s':>10}{'of bandwidth':>14}{'first ms':>10}{'slowest':>9}")
    for name in runs:
        print(
            f"  {name:<16}{speeds[name]:>10.1f}{shares[name]:>14.0%}{first[name]:>10.1f}"
            f"{slowest[name]:>8.2f}x"
        )
    print(f"  memory bandwidth: {bandwidth:.1f} GB/s; a token reads {gigabytes:.3f} GB")

    ratio = speeds[LULL] / speeds[PYTORCH]
    fast = judge(
        f"speed: {ratio:.2f}x PyTorch and {shares[LULL]:.0%} of bandwidth, target "
        f"{targets.DECODE_SPEEDUP:g}x or {targets.DECODE_SHARE_OF_BANDWIDTH:.0%}",
        met=ratio >= targets.DECODE_SPEEDUP or shares[LULL] >= targets.DECODE_SHARE_OF_BANDWIDTH,
    )
    steady = judge(
        f"slowest token: {slowest[LULL]:.2f}x the median, target under "
        f"{targets.DECODE_SLOWEST_TOKEN}x",
        met=slowest[LULL] < targets.DECODE_SLOWEST_TOKEN,
    )
    return fast and steady


def compare_resnet(rounds: int) -> bool:
    """Returns whether no target was missed."""
    folder = fetch("timm/resnet18.a1_in1k")
    peers = {PYTORCH: [], PYTORCH_CHANNELS_LAST: ["--channels-last"]}
    runs: dict[str, list[Report]] = {name: [] for name in (LULL, *peers)}
    peak_gflops = 0.0
    for _ in range(rounds):
        peak_gflops = max(peak_gflops, measure_peaks()["f32"])
        runs[LULL].append(_run_lull("resnet", f"--model={folder}", f"--images={IMAGES}"))
        for peer, flags in peers.items():
            runs[peer].append(_run_pytorch("resnet", folder, str(IMAGES), *flags))
            check_agreement(runs[LULL][-1], runs[peer][-1])

    warm, first = _best(runs, lambda t: statistics.median(t[1:])), _best(runs, lambda t: t[0])
    print(f"\n{'resnet':<18}{'warm ms':>10}{'/ lull':>9}{'first ms':>10}")
    for name in runs:
        print(f"  {name:<16}{warm[name]:>10.2f}{warm[name] / warm[LULL]:>9.2f}{first[name]:>10.1f}")
    rival = min(peers, key=warm.__getitem__)
    ratio, share = warm[LULL] / warm[rival], targets.RESNET_GFLOP * 1e3 / warm[LULL] / peak_gflops
    return judge(
        f"warm: {ratio:.2f} of the time of {rival} and {share:.0%} of {peak_gflops:.0f} GFLOP/s, "
        f"target {targets.RESNET_SHARE_OF_TIME:g} or {targets.SUFFICIENT_SHARE_OF_PEAK:.0%}",
        met=ratio <= targets.RESNET_SHARE_OF_TIME or share >= targets.SUFFICIENT_SHARE_OF_PEAK,
    )


PRETRAINED = {"decode": compare_decode, "resnet": compare_resnet}


def check_agreement(ours: Report, theirs: Report) -> None:
    if ours.get("choices") != theirs.get("choices"):
        raise BenchmarkError(f"lull chose {ours['choices']}, and PyTorch {theirs['choices']}")
    for index, (a, b) in enumerate(zip(ours["logits"], theirs["logits"], strict=True)):
        if not abs(a - b) <= TOLERANCE:
            raise BenchmarkError(f"logit {index} is {a} in lull and {b} in PyTorch")


def _best(
    runs: Mapping[str, list[Report]], figure: Callable[[list[float]], float]
) -> dict[str, float]:
    """The least of a figure of the times, over each library's runs."""
    return {name: min(figure(report["ms"]) for report in reports) for name, reports in runs.items()}


def fetch(repository: str, *files: str) -> str:
    """The folder of Hugging Face's cache that holds a model, and these files of it."""
    script = "import sys, huggingface_hub as h\n"
    script += "for f in sys.argv[2:]: print(h.hf_hub_download(sys.argv[1], f))"
    python = environment("bench/peers/models.yml") / "bin/python"
    paths = run(python, "-s", "-c", script, repository, "config.json", "model.safetensors", *files)
    return str(Path(paths.splitlines()[0]).parent)


def _run_lull(program: str, *flags: str) -> Report:
    try:
        return dict(json.loads(run(lull_program(program), *flags)))
    except json.JSONDecodeError as error:
        raise BenchmarkError(f"lull's {program} gave a number that is not finite") from error


def _run_pytorch(*arguments: str) -> Report:
    command = environment("bench/peers/models.yml") / "bin/python", "-s", "-m"
    output = run(*command, "bench.peers.pretrained", *arguments, variables=KEEP_FREED_MEMORY)
    return dict(json.loads(output))
