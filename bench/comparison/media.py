"""Times images, sound and plots beside Pillow, SciPy and Matplotlib. They have no target."""

import json
import tempfile

from bench.comparison.toolchain import environment, lull_program, run


def compare_media() -> bool:
    python = environment("bench/peers/media.yml") / "bin/python"
    with tempfile.TemporaryDirectory() as folder:
        peer = json.loads(run(python, "-s", "-m", "bench.peers.media", folder))
        own = json.loads(run(lull_program("media"), folder))
    print(f"\n{'media, ms':24}{'lull':>9}{'peer':>9}{'ratio':>9}")
    for name, (ms,) in own.items():
        others = f"{peer[name][0]:9.2f}{peer[name][0] / ms:9.2f}" if name in peer else ""
        print(f"  {name:22}{ms:9.2f}{others}")
    return True
