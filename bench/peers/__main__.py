"""Times one workload in JAX or MLX, and prints the figures as JSON."""

import argparse
import json
import statistics
import time

from bench.peers.frameworks import FRAMEWORKS
from bench.peers.workloads import WORKLOADS

WARM_ROUNDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    parser.add_argument("peer", choices=FRAMEWORKS)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("steps_per_round", type=int)
    args = parser.parse_args()

    step = WORKLOADS[args.workload](FRAMEWORKS[args.peer]())
    steps = args.steps_per_round
    results: list[float] = []
    round_ms = []
    for first in range(0, (1 + WARM_ROUNDS) * steps, steps):
        start = time.perf_counter()
        results += [step(i) for i in range(first, first + steps)]
        round_ms.append((time.perf_counter() - start) * 1e3 / steps)
    cold, *warm = round_ms
    print(json.dumps({"cold_ms": cold, "warm_ms": statistics.median(warm), "first": results[:3]}))


if __name__ == "__main__":
    main()
