"""Makes the API reference from the public headers: their declarations and comments alone."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path

PAGE = Path("docs/api.md")
# Each section's title, and its header in lull/.
SECTIONS = {
    "Types and shapes": "types",
    "Tensors and variables": "tensor",
    "Making tensors": "creation",
    "Elementwise ops": "elementwise",
    "Special functions": "special",
    "More distributions": "distributions",
    "Reductions": "reductions",
    "Statistics": "statistics",
    "Arranging": "arrange",
    "Sorting": "sorting",
    "Products, norms and losses": "functional",
    "Convolutions and pooling": "convolution",
    "Resampling": "resampling",
    "Attention": "attention",
    "Linear algebra": "linalg",
    "Fourier transforms": "fft",
    "Sparse storage": "sparse",
    "Quantized storage": "quantize",
    "Derivatives of tensors": "gradients",
    "Transforms of functions": "transforms",
    "Loops and branches": "control_flow",
    "Subgraphs": "subgraph",
    "Your own gradients and kernels": "custom",
    "Steps and guards": "contexts",
    "Parameters and layers": "nn",
    "Optimizers": "optim",
    "Schedules": "schedules",
    "Solvers": "solvers",
    "Files": "io",
    "Batches": "data",
    "Progress": "progress",
    "Images and sound": "media",
    "Plots": "plot",
    "Language models": "models",
    "ONNX": "onnx",
    "Several processes": "distributed",
    "MPI": "mpi",
    "Other transports": "transport",
    "Sharing memory": "interop",
    "Settings and counters": "runtime",
    "Looking inside": "inspect",
    "Errors": "errors",
}
NOT_FOR_CALLING = {"lull", "echo"}

INTRODUCTION = """\
# API reference

All of it is in namespace `lull`, and `lull/lull.h` includes all but media, plots, models,
ONNX and MPI. Where nothing is said, an op means what NumPy's does, and a layer or optimizer what
PyTorch's does. Negative axes count from the end. The `Location` parameters, which record the
caller's line, are left out here.

`tools/lint.py --fix` writes this page from the headers' comments.
"""

# The end of a function's parameters, and any initializers, up to its body.
BODY = re.compile(r"\)((?: const| noexcept| &)*)\s*(?::[^;]*?[)}] )?\{")
# Applied in turn, once the bodies are gone.
NOISE = (
    r"^#.*\n",
    r"^namespace lull \{\n|^\}  // namespace lull\n",
    r"(?:,\s*)?Location(?: \w+)?\s*=\s*Location::current\(\)",
    r"^ +(?:virtual )?~\w+\(\).*\n",
    r"^(?: +//.*\n)* +(\w+)(?:& operator=)?\((?:const \1&|\1&&)(?: other)?\).*\n",
)


def without_bodies(code: str) -> str:
    while found := BODY.search(code):
        end, depth = found.end(), 1
        while depth > 0:
            depth += {"{": 1, "}": -1}.get(code[end], 0)
            end += 1
        code = f"{code[: found.start()]}){found[1]};{code[end:]}"
    return code


def declarations(code: str) -> str:
    hidden = (
        r"^namespace internal \{.*?^\}  // namespace internal\n|^ (?:private|protected):.*?(?=^\};)"
    )
    code = re.sub(r" +// NOLINT.*", "", code)
    code = without_bodies(re.sub(hidden, "", code, flags=re.MULTILINE | re.DOTALL))
    for pattern in NOISE:
        code = re.sub(pattern, "", code, flags=re.MULTILINE)
    return re.sub(r"\n+(?=\};)", "\n", code).strip()


def section(title: str, header: Path, clang_format: Path) -> str:
    summary, code = header.read_text().split("#pragma once", maxsplit=1)
    prose = re.sub(r"^// ?", "", summary.replace("//   ", "//     "), flags=re.MULTILINE)
    command = [str(clang_format), f"--assume-filename={header}"]
    code = subprocess.check_output(command, input=declarations(code), text=True)
    return f"## {title}\n\n[`{header}`](../{header}). {prose}\n```c++\n{code.strip()}\n```\n"


def render(clang_format: Path) -> str:
    unlisted = {path.stem for path in Path("lull").glob("*.h")} - {*SECTIONS.values()}
    if unlisted != NOT_FOR_CALLING:
        raise ValueError(f"{__file__} needs a section for {sorted(unlisted - NOT_FOR_CALLING)}")
    contents = ", ".join(
        f"[{title}](#{re.sub('[^a-z ]', '', title.lower()).replace(' ', '-')})"
        for title in SECTIONS
    )
    sections = (
        section(title, Path(f"lull/{name}.h"), clang_format) for title, name in SECTIONS.items()
    )
    return "\n".join([INTRODUCTION, f"{contents}.\n", *sections])
