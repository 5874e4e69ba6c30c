"""Turns the content of report.json into report.md."""

from collections.abc import Iterable, Iterator
from typing import Any

from bench import gpu_targets
from bench.gpu_targets import LULL, Figures

Summary = dict[str, Any]

_PROFILE_LINES = 40
# Those of a run's figures that are single numbers: heading, key and unit.
_COLUMNS = (
    ("First step, s", "first_step_ms", 1e3),
    ("Memory held, MB", "held_bytes", 1e6),
    ("Kernels", "kernels", 1),
    ("Graph replays", "replays", 1),
    ("Waits", "waits", 1),
    ("Plans built", "plans_built", 1),
)


def render(summary: Summary) -> str:
    return "\n\n".join(_parts(summary))


def headline(summary: Summary) -> str:
    """Where the results come from, and what is wrong with them."""
    if summary["simulated"]:
        source = (
            "**This report comes from the simulator, not from a GPU.** It says nothing of speed."
        )
    elif summary["rehearsal"]:
        source = "**This is a rehearsal at small sizes.** It says nothing of speed."
    else:
        source = f"GPU: {summary['setting'].get('GPU', 'none was found')}."
    problems = "".join(f"\n- {problem}" for problem in summary["problems"])
    parts = [source, f"Problems:\n{problems}" if problems else "Nothing failed."]
    if summary["verdicts"]:
        words = {True: "met", False: "**missed**", None: "no verdict"}
        rows = (
            (v["workload"], v["target"], v["measured"], words[v["met"]])
            for v in summary["verdicts"]
        )
        parts.append(_table(("Workload", "Target on an H100", "Measured", "Verdict"), rows))
    return "\n\n".join(parts)


def _parts(summary: Summary) -> Iterator[str]:
    yield "# lull's CUDA back end"
    yield headline(summary)
    yield _table(summary["setting"], [summary["setting"].values()])
    if summary["figures"] and not summary["simulated"]:
        yield from _benchmarks(summary)
    yield "## Jobs\n\nlogs.txt has each one's command and output."
    yield _table(
        ("Job", "Status", "Seconds", "Detail"),
        (
            (name, job["status"], f"{job['seconds']:.1f}", job["detail"])
            for name, job in summary["jobs"].items()
        ),
    )
    for name, profile in summary["profiles"].items():
        lines = profile.splitlines()
        if len(lines) > _PROFILE_LINES:
            lines[_PROFILE_LINES:] = ["report.json has the rest."]
        yield f"## Profile of {name}" + (", on the simulator" if summary["simulated"] else "")
        yield "\n".join(["```", *lines, "```"])
    yield "## NVIDIA's libraries that were loaded"
    yield _table(("File", "Kind"), summary["libraries"].items())


def _benchmarks(summary: Summary) -> Iterator[str]:
    yield "## Benchmarks\n\nOnly runs with the right results are listed. Counts are for one step."
    yield _table(
        ("Workload", "Library", "ms a step", "Range", "/ lull", *(c[0] for c in _COLUMNS)),
        (
            (name, library, *_cells(figures, runs.get(LULL)))
            for name, runs in summary["figures"].items()
            for library, figures in runs.items()
        ),
    )
    if (copy := summary["copy"]) and not summary["rehearsal"]:
        shares = "".join(
            f"\n- {name}, {library}: {gpu_targets.share_of_bandwidth(name, figures, copy):.1%}"
            for name in gpu_targets.POINTWISE_BYTES
            for library, figures in summary["figures"].get(name, {}).items()
        )
        bandwidth = gpu_targets.copy_bandwidth(copy) / 1e9
        yield f"A copy on the device reads and writes {bandwidth:.0f} GB/s. Of that:\n{shares}"


def _cells(figures: Figures, ours: Figures | None) -> Iterator[str]:
    ms = gpu_targets.warm_ms(figures)
    yield f"{ms:.4g}"
    yield f"{min(figures['ms']):.4g} to {max(figures['ms']):.4g}"
    yield f"{ms / gpu_targets.warm_ms(ours):.2f}" if ours else ""
    for _, key, unit in _COLUMNS:
        yield f"{round(figures[key][0] / unit, 2):g}" if key in figures else ""


def _table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [headings, ["---" for _ in headings], *rows]
    cells = ([str(cell).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
