"""Draws each workload's speed against its fastest peer, as an SVG file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

LEFT, DOUBLING, ROW, TOP = 110, 62, 24, 44
# The axis is logarithmic, so that a loss takes as much room as a win.
LEAST, MOST = -2, 7
WIN, LOSS, INK = "#2b7bba", "#c8452d", "#333"


@dataclass(frozen=True)
class Bar:
    workload: str
    peer: str
    warm: float  # How many times as fast as the peer lull is.
    cold: float  # The same, against whichever peer is fastest in its first round.


def draw(bars: Sequence[Bar], path: Path) -> None:
    width, bottom = _x(2**MOST) + 130, TOP + ROW * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + 28}"'
        f' font-family="sans-serif" font-size="12" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(LEFT, 22, "lull's speed over the fastest peer's. Bars are warm, and rings are cold."),
    ]
    for power in range(LEAST, MOST + 1):
        x, colour = _x(2**power), INK if power == 0 else "#ddd"
        parts.append(f'<path d="M{x:.0f} {TOP - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(_text(x, bottom + 16, f"{2**power:g}x", "middle"))
    for row, bar in enumerate(bars):
        middle = TOP + ROW * row + ROW // 2
        colour = WIN if bar.warm >= 1 else LOSS
        parts += [
            _text(LEFT - 10, middle + 4, bar.workload, "end"),
            f'<path d="M{_x(1):.0f} {middle}H{_x(bar.warm):.0f}" stroke="{colour}"'
            ' stroke-width="14"/>',
            f'<circle cx="{_x(bar.cold):.0f}" cy="{middle}" r="4" fill="white" stroke="{INK}"/>',
            _text(_x(2**MOST) + 12, middle + 4, f"{bar.warm:.3g}x {bar.peer}"),
        ]
    path.write_text("\n".join([*parts, "</svg>\n"]))


def _x(ratio: float) -> float:
    return LEFT + DOUBLING * (min(max(math.log2(ratio), LEAST), MOST) - LEAST)


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{text}</text>'
