"""Reads the cases and results of the table of ops, and compares lull's results with a peer's."""

import math
from dataclasses import dataclass

# How far a float may be from the peer's, relative to its own or its array's mean magnitude.
TOLERANCES = {"f64": 1e-10, "f32": 2e-4, "f16": 5e-3, "bf16": 4e-2}
# Here PyTorch's gradients for the weight and the bias are a tenth of their size off those in f64.
LOOSE = {"layernorm_bf16_bwd": 0.2}
# For random draws, the mean magnitudes may differ by this over the root of their number.
RANDOM_TOLERANCE = 12


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    flags: list[str]  # Any of "product", "backward" and "random".
    type: str
    inputs: str
    code: dict[str, str]  # For each peer that has the op.


@dataclass(frozen=True)
class Summary:
    """Stands for one result."""

    type: str
    shape: list[int]
    magnitude: float
    samples: list[float]


@dataclass(frozen=True)
class Outcome:
    microseconds: float
    results: list[Summary]


def parse_cases(text: str) -> list[Case]:
    cases = []
    for line in text.splitlines():
        name, group, flags, dtype, inputs, pytorch, numpy = line.split("\t")
        code = {peer: code for peer, code in (("pytorch", pytorch), ("numpy", numpy)) if code}
        cases.append(Case(name, group, flags.split(), dtype, inputs, code))
    return cases


def parse_outcomes(text: str) -> dict[str, Outcome]:
    outcomes = {}
    for line in text.splitlines():
        name, microseconds, *results = line.split("\t")
        outcomes[name] = Outcome(float(microseconds), [_parse_summary(one) for one in results])
    return outcomes


def difference(case: Case, ours: Outcome, theirs: Outcome) -> str | None:
    """How lull's results differ from a peer's, if they do."""
    if len(ours.results) != len(theirs.results):
        return f"{len(ours.results)} results against {len(theirs.results)}"
    for a, b in zip(ours.results, theirs.results, strict=True):
        if (a.type, a.shape) != (b.type, b.shape):
            return f"{a.type} {a.shape} against {b.type} {b.shape}"
        is_random = "random" in case.flags
        tolerance = LOOSE.get(case.name, TOLERANCES.get(a.type, 0))
        if is_random:
            tolerance = RANDOM_TOLERANCE / math.sqrt(math.prod(a.shape))
        # The two sides add up the magnitudes in different orders.
        if not math.isclose(a.magnitude, b.magnitude, rel_tol=max(tolerance, 1e-9)):
            return f"a mean magnitude of {a.magnitude:.9g} against {b.magnitude:.9g}"
        for x, y in [] if is_random else zip(a.samples, b.samples, strict=True):
            if not math.isclose(x, y, rel_tol=tolerance, abs_tol=tolerance * b.magnitude):
                return f"an element of {x:.9g} against {y:.9g}"
    return None


def _parse_summary(text: str) -> Summary:
    dtype, sizes, magnitude, *samples = text.split(" ")
    shape = [int(size) for size in sizes.split("x") if size]
    return Summary(dtype, shape, float(magnitude), [float(sample) for sample in samples])
