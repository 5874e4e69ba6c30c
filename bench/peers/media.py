"""Makes the files of bench/media.cc in a folder, and times Pillow, SciPy and Matplotlib."""

import json
import os
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy.io import wavfile

# An image's side, and the number of frames or points.
SIZES = {"small": (64, 1000), "large": (2000, 1_000_000)}


def synced(path: Path, write: Callable[[Path], object]) -> None:
    """lull waits for the disk too."""
    write(path)
    with path.open("rb") as file:
        os.fsync(file.fileno())


def jobs(folder: Path, size: str) -> dict[str, Callable[[], object]]:
    side, count = SIZES[size]
    rng = np.random.default_rng(0)
    smooth = Image.fromarray(rng.integers(0, 250, (16, 16, 3), np.uint8)).resize((side, side))
    image = Image.fromarray(np.asarray(smooth) + rng.integers(0, 4, (side, side, 3), np.uint8))
    png, jpg, wav = (folder / f"{size}.{end}" for end in ("png", "jpg", "wav"))
    image.save(png)
    image.save(jpg, quality=95)
    wavfile.write(wav, 44100, rng.integers(-30000, 30000, (count, 2), np.int16))
    x = rng.normal(size=(2, count))
    np.save(folder / f"{size}.npy", x)

    def draw(kind: str, *data: object, **options: object) -> None:
        figure = Figure((6.4, 4))
        getattr(figure.subplots(), kind)(*data, **options)
        synced(folder / "plot.png", figure.savefig)

    return {
        f"load {size}.png": lambda: np.asarray(Image.open(png)),
        f"load {size}.jpg": lambda: np.asarray(Image.open(jpg)),
        f"save {size}.png": lambda: synced(folder / "copy.png", image.save),
        f"save {size}.jpg": lambda: synced(
            folder / "copy.jpg", lambda to: image.save(to, quality=95)
        ),
        f"load {size}.wav": lambda: wavfile.read(wav)[1].T / np.float32(32768),
        f"plot {size}": lambda: draw("plot", x[0].cumsum()),
        f"scatter {size}": lambda: draw("plot", x[0], x[1], "."),
        f"hist {size}": lambda: draw("hist", x.ravel(), bins=30),
    }


if __name__ == "__main__":
    times = {
        name: [1e3 * min(timeit.repeat(job, number=1, repeat=3))]
        for size in SIZES
        for name, job in jobs(Path(sys.argv[1]), size).items()
    }
    print(json.dumps(times))
