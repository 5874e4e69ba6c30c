"""Writes PNG files of each kind, byte by byte from the format's description."""

import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
_CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
# The first column and row of each pass, and its steps.
_ADAM7 = (
    *((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4)),
    *((0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)),
)


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    kind: int = RGB
    bits: int = 8
    interlaced: bool = False


PICTURES = {
    "wide": Picture(173, 97),
    "tall": Picture(90, 131),
    "unscaled": Picture(45, 47),
    "small": Picture(9, 7),
    "one pixel": Picture(1, 1),
    "very tall": Picture(46, 4700, GREY),
    "grey": Picture(64, 50, GREY),
    "grey, 1 bit": Picture(61, 50, GREY, 1),
    "grey, 16 bits": Picture(64, 50, GREY, 16),
    "grey and alpha": Picture(64, 50, GREY_ALPHA),
    "alpha": Picture(64, 50, RGBA),
    "alpha, 16 bits": Picture(64, 50, RGBA, 16),
    "palette": Picture(64, 50, PALETTE),
    "palette, 4 bits": Picture(63, 50, PALETTE, 4),
    "interlaced": Picture(67, 53, interlaced=True),
}


def chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def _row(picture: Picture, y: int, columns: range) -> bytes:
    """Ramps that wrap, for edges as well as slopes."""
    samples = (
        (x * (1500 + 900 * c) + y * (2100 - 700 * c) + x * y * 13 + 20000 * c) % 65536
        for x in columns
        for c in range(_CHANNELS[picture.kind])
    )
    bits = "".join(f"{sample:016b}"[: picture.bits] for sample in samples)
    bits += "0" * (-len(bits) % 8)
    return b"\0" + int(bits, 2).to_bytes(len(bits) // 8)


def png(picture: Picture) -> bytes:
    width, height = picture.width, picture.height
    header = struct.pack(
        ">II5B", width, height, picture.bits, picture.kind, 0, 0, picture.interlaced
    )
    chunks = [chunk(b"IHDR", header), chunk(b"gAMA", struct.pack(">I", 100000))]
    if picture.kind == PALETTE:
        colors = bytes(i * 67 % 256 for i in range(3 << picture.bits))
        chunks += [chunk(b"PLTE", colors), chunk(b"tRNS", b"\xff\x00")]
    rows = b"".join(
        _row(picture, y, range(left, width, across))
        for left, top, across, down in (_ADAM7 if picture.interlaced else [(0, 0, 1, 1)])
        for y in range(top, height, down)
    )
    chunks += [chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def write_pictures(folder: Path) -> dict[str, Path]:
    paths = {name: folder / f"{name}.png" for name in PICTURES}
    for name, path in paths.items():
        path.write_bytes(png(PICTURES[name]))
    return paths
