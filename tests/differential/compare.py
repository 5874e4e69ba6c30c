"""Compares lull's values, types and gradients with PyTorch's.

PyTorch gives the types by running in the inputs' own, and the numbers by running in f64.
Usage: compare.py LIBRARY [WORD...]
"""

import itertools
import sys
import warnings
import zlib

import torch
from bridge import Lull, LullError
from cases import CASES, Indices

# Each element may be off by this many roundings of the result's largest.
ROUNDINGS = {torch.float16: 4, torch.bfloat16: 4, torch.float32: 16, torch.float64: 64}
# What lull has in place of a type that it lacks.
WIDENED = {torch.int16: torch.int32}


def draw(spec, dtype, case, variant):
    if isinstance(spec, Indices):
        x = torch.randint(spec.stop, spec.shape)
    elif dtype.is_floating_point:
        x = torch.empty(spec, dtype=torch.float64).uniform_(case.low, case.high).to(dtype)
    else:
        low = max(case.low, 0) if dtype in (torch.bool, torch.uint8) else case.low
        x = torch.randint(-int(-low // 1), int(case.high) + 1, spec).to(dtype)
    if variant == "non-finite" and x.is_floating_point() and x.numel() > 0:
        for special in (torch.nan, torch.inf, -torch.inf):
            if torch.rand(()) < 0.7:
                x.view(-1)[torch.randint(x.numel(), ())] = special
    if variant == "transposed" and x.dim() > 1:
        x = x.transpose(0, -1).contiguous().transpose(0, -1)
    if variant == "sliced":
        x = torch.stack([x, x], -1)[..., 1]
    return x


def draw_inputs(case, specs, dtypes, variant):
    inputs = {str(i): draw(spec, dtypes[min(i, 1)], case, variant) for i, spec in enumerate(specs)}
    for name, value in case.module().state_dict().items() if case.module else ():
        if value.is_floating_point():
            value = draw(value.shape, dtypes[0], case, None)
        inputs[name] = value.abs() if name == "running_var" else value
    return inputs


def run_torch(case, inputs, convert, gradients):
    """The result, and the tensors that stood for the inputs."""
    inputs = {name: convert(x).clone() for name, x in inputs.items()}
    arguments = [x for name, x in inputs.items() if name.isdigit()]
    for x in arguments:
        x.requires_grad_(gradients and x.is_floating_point())
    if case.module:
        module = case.module()
        module.load_state_dict({k: x for k, x in inputs.items() if not k.isdigit()}, assign=True)
        inputs.update(module.state_dict(keep_vars=True))
        arguments.insert(0, module)
    return case.function(*arguments), list(inputs.values())


def check(what, got, exact, dtype, coarsest):
    assert got.dtype == dtype, f"{what} is {got.dtype}, not {dtype}"
    assert got.shape == exact.shape, f"{what} has shape {got.shape}, not {exact.shape}"
    allowed = 0
    if dtype.is_floating_point:
        got, exact = got.double(), exact.detach().double()
        finite = exact[exact.isfinite()].abs()
        largest = max(finite.max().item() if finite.numel() else 0, 1)
        allowed = largest * max(ROUNDINGS[t] * torch.finfo(t).eps for t in (dtype, coarsest))
    torch.testing.assert_close(
        got, exact.to(got.dtype), rtol=0, atol=allowed, equal_nan=True, msg=lambda m: f"{what}: {m}"
    )


def trial(lull, name, case, inputs, finite):
    native, _ = run_torch(case, inputs, lambda x: x, gradients=False)
    dtype = WIDENED.get(native.dtype, native.dtype)
    floats = [x.dtype for x in inputs.values() if x.is_floating_point()]
    if not floats or not dtype.is_floating_point:
        check("the result", lull.run(name, inputs, None)[0], native, dtype, dtype)
        return

    # Mixed operands are rounded to the result's type first, which can decide a tie or a remainder.
    def widen(x):
        if case.mixed:
            return x.to(dtype).double()
        return x.double() if x.is_floating_point() else x

    gradients = case.gradients and finite
    exact, after = run_torch(case, inputs, widen, gradients)
    seed = torch.empty(exact.shape).uniform_(-1, 1).to(dtype) if gradients else None
    got = lull.run(name, inputs, seed)
    check("the result", got[0], exact, dtype, dtype)
    slopes = iter(got[1 + len(inputs) :])
    if gradients and exact.requires_grad:
        exact.backward(seed.to(exact.dtype))
    for (key, given), mine, theirs in zip(inputs.items(), got[1:], after, strict=False):
        check(f"input {key} afterwards", mine, theirs, given.dtype, dtype)
        if gradients and given.is_floating_point():
            slope = next(slopes)
            if theirs.requires_grad:
                expected = torch.zeros_like(theirs) if theirs.grad is None else theirs.grad
                check(f"the gradient of {key}", slope, expected, given.dtype, dtype)


def trials(case):
    variants = ["dense", "transposed", "sliced"] + ["non-finite"] * (3 * case.non_finite)
    for dtype, specs, variant in itertools.product(case.types, case.inputs, variants):
        if variant != "non-finite" or dtype.is_floating_point:
            yield (dtype, dtype), specs, variant
    for dtypes in itertools.permutations(case.types, 2) if case.mixed else ():
        yield dtypes, case.inputs[0], "dense"


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    lull, words = Lull(sys.argv[1]), sys.argv[2:] or [""]
    if one_sided := lull.names() ^ set(CASES):
        sys.exit(f"these cases lack one side: {sorted(one_sided)}")
    chosen = [name for name in CASES if any(word in name for word in words)]
    failed = count = 0
    for name in chosen:
        case, problems = CASES[name], []
        torch.manual_seed(zlib.crc32(name.encode()))
        for dtypes, specs, variant in trials(case):
            count += 1
            inputs = draw_inputs(case, specs, dtypes, variant)
            try:
                trial(lull, name, case, inputs, finite=variant != "non-finite")
            except (AssertionError, LullError) as error:
                problems.append(f"  {dtypes} {specs} {variant}: {' '.join(str(error).split())}")
        if problems:
            failed += 1
            print(f"{name}: {len(problems)} trials differ", *problems[:3], sep="\n")
    print(f"{count} trials\n{len(chosen) - failed} passed, {failed} failed")
    sys.exit(failed > 0 or not chosen)


if __name__ == "__main__":
    main()
