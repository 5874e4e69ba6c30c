"""Draws the results of //bench:scheduler: a column for each shape, a row for each measure."""

import argparse
import importlib
import json
from pathlib import Path
from typing import Any

Row = dict[str, Any]

# Runner: label, colour, line. The last is drawn on top.
STYLES = {
    "serial": ("serial loop", "#888888", ":"),
    "tbb-flow": ("tbb::flow::graph", "#e69f00", "-"),
    "taskflow": ("Taskflow", "#009e73", "-"),
    "lull-no-inline": ("lull, inlining off", "#56b4e9", "--"),
    "lull": ("lull", "#0050a0", "-"),
}
SIZES = {16: "16", 1024: "1K", 1048576: "1M"}
LENGTHS = {100: "0.1", 1000: "1", 10000: "10", 100000: "100"}


def library(module: str = "") -> Any:
    """Imports matplotlib late and by name, since the tests and the linters do not have it."""
    return importlib.import_module("matplotlib" + module)


def read(results: dict[str, Any], kind: str) -> list[Row]:
    """The medians of the "run" or "build" benchmarks, with the parts of their names as fields."""
    rows = []
    for row in sorted(results["benchmarks"], key=lambda row: row["family_index"]):
        first, shape, *sizes, runner, _ = row["run_name"].split("/")
        # A single repetition has no median.
        if first == kind and (row["repetitions"] == 1 or row.get("aggregate_name") == "median"):
            numbers = {key: int(value) for key, value in (size.split(":") for size in sizes)}
            rows.append(row | numbers | {"shape": shape, "runner": runner})
    return rows


def select(rows: list[Row], **wanted: object) -> list[Row]:
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]


def draw(axes: Any, rows: list[Row], x: str, y: str) -> None:
    ticker = library(".ticker")
    for runner, (label, colour, line) in STYLES.items():
        points = sorted((row[x], row[y]) for row in select(rows, runner=runner) if y in row)
        if points:
            xs, ys = zip(*points, strict=True)
            axes.plot(xs, ys, line, color=colour, label=label, linewidth=1.5)
    axes.set_xscale("log")
    ticks = SIZES if x == "tasks" else LENGTHS
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_xlabel("tasks" if x == "tasks" else "task length (µs)")
    if y == "efficiency":
        axes.set_ylim(0, 1.05)
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    else:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
        axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(axis="y", color="#e4e4e4")
    axes.spines[["top", "right"]].set_visible(False)


def plot(results: dict[str, Any]) -> Any:
    runs = read(results, "run")
    if not runs:
        raise SystemExit("plot: the results have no run/ benchmark")
    threads = max(row["threads"] for row in runs)
    runs = select(runs, threads=threads)
    tasks = min((row["tasks"] for row in runs), key=lambda size: abs(size - 1024))
    shapes = list(dict.fromkeys(row["shape"] for row in runs))
    measures = [
        ("ns per empty task", select(runs, task_ns=0), "tasks", "per_task_ns"),
        (f"efficiency, {tasks:,} tasks", select(runs, tasks=tasks), "task_ns", "efficiency"),
        ("ns per task to build", read(results, "build"), "tasks", "per_task_ns"),
    ]
    figure = library(".figure").Figure(figsize=(9, 5.6), layout="constrained")
    grid = figure.subplots(len(measures), len(shapes), sharey="row", squeeze=False)
    for line, (label, rows, x, y) in zip(grid, measures, strict=True):
        line[0].set_ylabel(label)
        for axes, shape in zip(line, shapes, strict=True):
            draw(axes, select(rows, shape=shape), x, y)
    for axes, shape in zip(grid[0], shapes, strict=True):
        axes.set_title(shape)
    lines = {line.get_label(): line for axes in grid.flat for line in axes.lines}
    figure.legend(
        handles=list(lines.values())[::-1], loc="outside lower center", ncols=5, frameon=False
    )
    figure.suptitle(f"{threads} threads of {results['context']['processor']}", fontsize="medium")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="plot", description=__doc__)
    parser.add_argument("results", type=Path, help="the file that --benchmark_out wrote")
    parser.add_argument("output", type=Path, help="an .svg or .png file")
    args = parser.parse_args()
    # Text stays text, and the same results give the same bytes.
    library().rcParams.update(
        {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "lull", "axes.titlesize": 10}
    )
    figure = plot(json.loads(args.results.read_text()))
    figure.savefig(args.output, dpi=130, metadata={"Date": None})


if __name__ == "__main__":
    main()
