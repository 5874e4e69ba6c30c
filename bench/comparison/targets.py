"""The workloads, their known results and lull's targets."""

from dataclasses import dataclass

PEERS = ("libtorch", "jax", "mlx")

# A workload also meets its target once it runs at this share of the multiply-add peak.
SUFFICIENT_SHARE_OF_PEAK = 0.65
# These are mostly products, and must reach this share.
DENSE_WORKLOADS, DENSE_SHARE_OF_PEAK = ("mlp", "cnn", "gpt"), 0.8
# How many times faster lull/lull.h must compile than torch/torch.h.
HEADER_SPEEDUP = 10

# GPT-2's decoding must reach one of these two: times PyTorch's speed, or of the memory bandwidth.
DECODE_SPEEDUP = 1.5
DECODE_SHARE_OF_BANDWIDTH = 0.85
# No token after the first may take this many times the median.
DECODE_SLOWEST_TOKEN = 3
# ResNet-18 must take at most this share of PyTorch's time, or reach the sufficient share of peak.
RESNET_SHARE_OF_TIME = 0.6
RESNET_GFLOP = 3.63

TWO_RANKS_THROUGHPUT = 1.8
MEMO_SPEEDUP = 10
MEMO_OVERHEAD = 0.02
GROWTH_PER_NODE = 1.5
NODE_BYTES = 200
GROWTH_OVER_SHAPES = 1.1

# The most that each figure of bench/host_main.cc may be.
HOST = {
    "plans for 64 tokens": 4,
    "ms a token outside kernels": 0.25,
    "a new length over a seen one, 9 to 29 tokens": 1.05,
    "a new length over a seen one, 30 to 500 tokens": 1.05,
    "a cold round of lstm over a warm one": 1.3,
    "us for one small op and its read": 0.4,
}

# The most that each ratio of bench/overheads_main.cc may be.
OVERHEADS = {
    "forward mode, time": 2.5,
    "profile, time": 1.1,
    "Autocast, time": 1 / 1.6,  # With bf16 instructions.
    "AutoCheckpoint, time": 1.4,
    "AutoCheckpoint, memory": 0.25,
    "a table of 1,000,000 rows, time": 2,
}


@dataclass(frozen=True)
class Workload:
    name: str
    steps_per_round: int
    first_results: tuple[float, float, float]
    # The target: this many times as fast, warm, as the fastest of the rivals.
    speedup: float
    rivals: tuple[str, ...]
    peers: tuple[str, ...] = PEERS  # Those that have the workload.
    slow_peers: tuple[str, ...] = ()  # Those that take minutes, and so run once.
    gflop: float = 0  # Of a step's matrix products.
    memory_share: float = 1  # The most peak resident memory, as a share of libtorch's.
    without_memo: bool = False  # Whether the target must hold with the memo off too.
    computes: bool = True  # Whether lull runs any kernel.


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload(
            "chain",
            steps_per_round=64,
            first_results=(5.56563, 5.56563, 5.56563),
            speedup=70,
            rivals=("libtorch",),
            without_memo=True,
        ),
        Workload(
            "chain_scan",
            steps_per_round=256,
            first_results=(5.56563, 5.56563, 5.56563),
            speedup=2,
            rivals=("jax",),
            peers=("jax",),
            without_memo=True,
        ),
        Workload(
            "springs",
            steps_per_round=32,
            first_results=(-0.00519068, -0.00519174, -0.00519281),
            speedup=50,
            rivals=("libtorch",),
            without_memo=True,
        ),
        Workload(
            "springs_scan",
            steps_per_round=32,
            first_results=(-0.00519068, -0.00519174, -0.00519281),
            speedup=5,
            rivals=("jax",),
            peers=("jax",),
            without_memo=True,
        ),
        Workload(
            "embedding",
            steps_per_round=256,
            first_results=(2.00254, 2.01390, 2.00844),
            speedup=1,
            rivals=("libtorch",),
            peers=("libtorch",),
        ),
        Workload(
            "csr",
            steps_per_round=16,
            first_results=(0.774510, -4.58019, 0.774510),
            speedup=1,
            rivals=("libtorch",),
            peers=("libtorch",),
            without_memo=True,
        ),
        Workload(
            "pointwise",
            steps_per_round=16,
            first_results=(0.74122, 0.741231, 0.741242),
            speedup=1.1,
            rivals=("jax",),
            without_memo=True,
        ),
        Workload(
            "mlp",
            steps_per_round=256,
            first_results=(2.33042, 2.3841, 2.33261),
            speedup=2,
            rivals=PEERS,
            gflop=0.13,
        ),
        Workload(
            "cnn",
            steps_per_round=16,
            first_results=(2.30519, 2.42234, 2.3708),
            speedup=2,
            rivals=PEERS,
            gflop=1.6,
            memory_share=0.6,
        ),
        Workload(
            "lstm",
            steps_per_round=64,
            first_results=(1.02373, 1.01415, 1.01565),
            speedup=3,
            rivals=PEERS,
            gflop=0.43,
        ),
        Workload(
            "tree",
            steps_per_round=16,
            first_results=(1.5981, 1.60332, 1.61673),
            speedup=15,
            rivals=("libtorch",),
            slow_peers=("jax",),
            gflop=0.12,
        ),
        Workload(
            "gpt",
            steps_per_round=4,
            first_results=(5.60519, 5.62602, 5.60819),
            speedup=2.1,
            rivals=PEERS,
            gflop=21,
            memory_share=0.6,
        ),
        Workload(
            "pinn",
            steps_per_round=128,
            first_results=(1.52283, 1.12723, 0.803084),
            speedup=3,
            rivals=("libtorch",),
            peers=("libtorch",),
        ),
        Workload(
            "per_example",
            steps_per_round=8,
            first_results=(-0.92779, 0.0722079, 0.0722053),
            speedup=1,
            rivals=("jax",),
            peers=("jax",),
        ),
        Workload(
            "record",
            steps_per_round=64,
            first_results=(0, 0, 0),
            speedup=20,
            rivals=("libtorch",),
            peers=("libtorch",),
            computes=False,
        ),
    )
}
