"""Runs lull beside libtorch, JAX and MLX, and says whether it meets its speed targets.

Installs the peers on first use. Exits with 1 if a target is missed or a result is wrong.
"""

import argparse
import sys
from pathlib import Path

from bench.comparison.chart import Bar, draw
from bench.comparison.contest import compare_headers, compare_overheads, compare_workload
from bench.comparison.data_parallel import compare_data_parallel
from bench.comparison.gpu_counts import compare_gpu_counts
from bench.comparison.language import compare_language
from bench.comparison.media import compare_media
from bench.comparison.onnx import compare_onnx
from bench.comparison.ops import compare_ops
from bench.comparison.pretrained import PRETRAINED
from bench.comparison.products import compare_products
from bench.comparison.reuse import compare_host, compare_memo, compare_scale
from bench.comparison.science import compare_science
from bench.comparison.tables import compare_tables
from bench.comparison.targets import PEERS, WORKLOADS
from bench.comparison.toolchain import BenchmarkError
from bench.comparison.vision import compare_vision

ONCE = {
    "overheads": compare_overheads,
    "memo": compare_memo,
    "scale": compare_scale,
    "host": compare_host,
    "media": compare_media,
}
IN_ROUNDS = {
    **PRETRAINED,
    "data_parallel": compare_data_parallel,
    "header": compare_headers,
    "tables": compare_tables,
}
# These have many cases, and the arguments after their name choose among those.
WITH_WORDS = {
    "ops": compare_ops,
    "science": compare_science,
    "products": compare_products,
    "vision": compare_vision,
    "language": compare_language,
    "onnx": compare_onnx,
    "gpu_counts": compare_gpu_counts,
}
NAMES = (*WORKLOADS, *ONCE, *IN_ROUNDS, *WITH_WORDS)
ROUNDS = 5


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/compare", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="WORKLOAD",
        help=f"{', '.join(NAMES)} (default: all). Any words after {' or '.join(WITH_WORDS)} choose"
        " the cases whose names hold one",
    )
    parser.add_argument(
        "--peers",
        type=lambda text: text.split(","),
        default=PEERS,
        help=f"the peers to time (default: {','.join(PEERS)}); libtorch always checks the results",
    )
    parser.add_argument(
        "--rounds",
        type=int,
        help=f"runs of each library; the best counts (default: {ROUNDS}, and 1 for"
        f" {' and '.join(WITH_WORDS)})",
    )
    parser.add_argument(
        "--pairs",
        type=int,
        default=30,
        help="pairs of runs that settle a ratio within 10%% of its target, or 0 (default: 30)",
    )
    parser.add_argument("--chart", type=Path, metavar="FILE", help="where to draw an SVG chart")
    args = parser.parse_intermixed_args()
    end = next((i + 1 for i, name in enumerate(args.names) if name in WITH_WORDS), len(args.names))
    args.names, args.words = args.names[:end], args.names[end:]
    for kind, given, known in ("workload", args.names, NAMES), ("peer", args.peers, PEERS):
        for name in given:
            if name not in known:
                parser.error(f"unknown {kind} '{name}'; choose from {', '.join(known)}")
    if (args.rounds is not None and args.rounds < 1) or args.pairs < 0:
        parser.error("--rounds must be at least 1, and --pairs at least 0")
    return args


def main() -> int:
    args = parse_arguments()
    rounds = args.rounds or ROUNDS
    failures = []
    bars: list[Bar] = []
    for name in args.names or NAMES:
        try:
            if name in ONCE:
                met = ONCE[name]()
            elif name in IN_ROUNDS:
                met = IN_ROUNDS[name](rounds)
            elif name in WITH_WORDS:
                met = WITH_WORDS[name](args.words, args.rounds or 1)
            else:
                met = compare_workload(WORKLOADS[name], args.peers, rounds, args.pairs, bars)
        except BenchmarkError as error:
            print(f"\n{name} does not count: {error}")
            met = False
        if not met:
            failures.append(name)
    if args.chart:
        draw(bars, args.chart)
    print(f"\nNot met: {', '.join(failures)}" if failures else "\nNo target was missed.")
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(f"bench/compare: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
