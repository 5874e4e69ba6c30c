"""PyTorch's side of each case. cases.cc has lull's, under the same name."""

import itertools
import operator
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
WIDE_FLOATS = FLOATS[2:]
INTEGERS = (torch.uint8, torch.int8, torch.int32, torch.int64)
NUMBERS = INTEGERS + FLOATS
ALL = (torch.bool, *NUMBERS)


@dataclass
class Indices:
    """An input of i64 in [0, stop)."""

    shape: tuple
    stop: int = 3


@dataclass
class Case:
    function: object  # For a layer, it takes the module first.
    inputs: list  # Lists of shapes, each of which is one trial.
    types: tuple = FLOATS
    low: float = -3
    high: float = 3
    module: object = None  # Makes the layer.
    gradients: bool = True
    non_finite: bool = True  # Whether to try NaN and infinities too.
    mixed: bool = False  # Whether to try each pair of types.


CUBE, EMPTY = (3, 4, 5), (0, 4, 5)
ANY = [[()], [(37,)], [CUBE], [EMPTY]]
CUBES = [[CUBE], [(2, 4, 67)], [EMPTY]]
FULL = CUBES[:2]
PAIRS = [[CUBE, CUBE], [(3, 1, 5), (4, 1)], [(37,), ()], [EMPTY, (5,)]]
TWINS = [[CUBE, CUBE], [EMPTY, EMPTY]]


def unary(function, low=-3, high=3, types=NUMBERS):
    return Case(function, ANY, types, low, high)


def science(function, low=-1, high=1):
    """On matrices for both of lull's methods."""
    return Case(function, [[(3, 4, 4)], [(12, 12)]], WIDE_FLOATS, low, high, non_finite=False)


def digamma(x):
    """PyTorch's own has a derivative of nine digits, except at a large argument."""
    return torch.digamma(x + 40) - sum(1 / (x + k) for k in reversed(range(40)))


def log_ndtr(x):
    """PyTorch's own has a derivative that loses x^2 roundings in the lower tail."""
    return torch.where(
        x < 0,
        torch.log(torch.special.erfcx(-x * 0.5**0.5) / 2) - x * x / 2,
        torch.special.log_ndtr(x),
    )


def definite(x):
    return x @ x.mT / 8 + torch.eye(x.shape[-1], dtype=x.dtype)


def gate(function):
    """At an infinity, lull gives the limit, and PyTorch may give NaN."""
    return unary(lambda x: torch.where(x.isinf(), x.relu(), function(x)), types=FLOATS)


def binary(function, low=-3, high=3, types=ALL):
    return Case(function, PAIRS, types, low, high, mixed=True)


def layer(module, shapes, function=operator.call, **options):
    return Case(function, [[shape] for shape in shapes], module=module, **options)


def two_steps(cell, x):
    state = cell(x[1], cell(x[0]))
    return torch.stack(state) if isinstance(state, tuple) else state


def updated(x, index, values):
    y = x.clone()
    y[index] = values
    return y


def unique(x):
    """PyTorch keeps each NaN, and NumPy and lull one."""
    nan = x.isnan()
    return torch.cat([x[~nan].unique(), x[nan][:1]])


def training(make, max_norm=None, **options):
    def train(weight, bias, batches):
        weight.requires_grad_()
        bias.requires_grad_()
        optimizer = make([weight, bias], **options)
        for batch in batches:
            optimizer.zero_grad()
            (functional.linear(batch, weight, bias).tanh() - 0.5).square().sum().backward()
            if max_norm:
                nn.utils.clip_grad_norm_([weight, bias], max_norm)
            optimizer.step()
            optimizer.param_groups[0]["lr"] *= 0.9
        return weight

    shapes = [[(7, 5), (7,), (20, 4, 5)]]
    return Case(train, shapes, WIDE_FLOATS, -1, 1, gradients=False, non_finite=False)


def einsum(equation, *inputs):
    return {
        f"einsum {equation}": Case(
            partial(torch.einsum, equation), inputs, (torch.int64, *FLOATS), non_finite=False
        )
    }


def attention(q, k, v, mask=None, **options):
    # PyTorch's fused kernel turns a row of NaN scores into zeros; its plain one does not.
    with sdpa_kernel(SDPBackend.MATH):
        return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True, **options)


def masked_attention(q, k, v, mask, **options):
    """What a mask hides does not count in lull, so each query gets only the keys that it sees."""
    mask = mask.expand(len(q), 1, -1, -1)
    out = attention(q, k, v)  # For its shape and type.
    for b, i in itertools.product(range(len(q)), range(q.shape[-2])):
        row = mask[b, :, i : i + 1]
        seen = (row if row.dtype == torch.bool else ~row.isneginf()).flatten()
        operands = q[b, :, i : i + 1], k[b][:, seen], v[b][:, seen], row[..., seen]
        out[b, :, i : i + 1] = attention(*operands, **options) if seen.any() else 0
    return out


def causal_attention(q, k, v):
    """PyTorch's is_causal lines the first query up with the first key, and lull's the last."""
    queries, keys = q.shape[-2], k.shape[-2]
    return masked_attention(q, k, v, torch.ones(queries, keys).tril(keys - queries) > 0, scale=0.2)


def rotary_embedding(x):
    """As complex numbers, with the real parts in the first half."""
    time, width = x.shape[-2:]
    speeds = 10000 ** (-torch.arange(0, width, 2).double() / width)
    angles = torch.outer(3 + torch.arange(time), speeds)
    turned = torch.complex(*x.double().chunk(2, -1)) * torch.exp(1j * angles)
    return torch.cat([turned.real, turned.imag], -1).to(x.dtype)


def multi_head(heads, shapes, function):
    module = partial(nn.MultiheadAttention, 6, heads, batch_first=True)
    return Case(function, [shapes], low=-1, high=1, module=module, non_finite=False)


def scattering(reduce, *, include_self):
    def scatter(x, indices, values):
        return x.scatter_reduce(1, indices, values, reduce, include_self=include_self)

    # PyTorch's gradient at a tie counts an element that was left out.
    types = (*INTEGERS[2:], *(FLOATS if include_self else WIDE_FLOATS))
    return Case(scatter, [[CUBE, Indices((3, 6, 5)), (3, 6, 5)]], types)


def resizing(shape, **options):
    return Case(
        partial(functional.interpolate, **options), [[shape]], WIDE_FLOATS, non_finite=False
    )


def sampling(mode, padding, *, aligned):
    function = partial(
        functional.grid_sample, mode=mode, padding_mode=padding, align_corners=aligned
    )
    shapes = [[IMAGE, (2, 3, 5, 2)]] + [[VOLUME, (2, 2, 3, 2, 3)]] * (mode != "bicubic")
    return Case(function, shapes, WIDE_FLOATS, -1.6, 1.6, non_finite=False)


def recurrent(module, shapes, lengths=None):
    def run(layers, x):
        packed = lengths and nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        output, state = layers(packed or x)
        output = nn.utils.rnn.pad_packed_sequence(output)[0] if lengths else output
        return torch.cat([y.flatten() for y in (output, *state)])

    return layer(module, shapes, run, low=-1, high=1, types=WIDE_FLOATS, non_finite=False)


IMAGE, VOLUME = (2, 4, 7, 6), (2, 3, 5, 4, 6)
SIGNALS, VOLUMES = [[CUBE], [(3, 8)]], [[VOLUME], [VOLUME[1:]]]
IMAGES = [[IMAGE], [(19, 4, 5)], [(0, 4, 7, 6)]]
HEADS = [
    [(2, 4, 5, 8), (2, 4, 5, 8), (2, 4, 5, 8)],
    [(1, 6, 70, 4), (1, 2, 90, 4), (1, 2, 90, 3)],
    [(0, 2, 3, 4), (0, 2, 3, 4), (0, 2, 3, 4)],
]
MASKED = [[*HEADS[0], (2, 1, 5, 5)], [*HEADS[1], (70, 90)]]
ADAM = {"lr": 0.05, "betas": (0.8, 0.9), "eps": 1e-3, "max_norm": 2}

CASES = {
    **{name: unary(getattr(torch, name)) for name in ("abs", "floor", "ceil", "round", "square")},
    "trunc": unary(torch.trunc),
    **{name: unary(getattr(torch, name)) for name in ("exp", "expm1", "sin", "cos", "atan", "erf")},
    **{name: unary(getattr(torch, name)) for name in ("sinh", "cosh", "tanh", "sigmoid", "relu")},
    **{name: unary(getattr(torch, name)) for name in ("isnan", "isinf", "isfinite")},
    **{
        name: unary(getattr(torch, name), 0.1, 9)
        for name in ("sqrt", "rsqrt", "log", "log2", "log1p")
    },
    **{name: unary(getattr(torch, name)) for name in ("exp2", "asinh", "erfc")},
    "log10": unary(torch.log10, 0.1, 9),
    "lgamma": unary(torch.lgamma, 0.1, 9),
    "acosh": unary(torch.acosh, 1.1, 9),
    "atanh": unary(torch.atanh, -0.9, 0.9),
    "hypot": binary(torch.hypot, 1, 3, FLOATS),
    "digamma": science(digamma, 0.3, 9),
    "erfinv": science(torch.erfinv, -0.9, 0.9),
    "log_ndtr": science(log_ndtr, -9, 3),
    "ndtri": science(torch.special.ndtri, 0.05, 0.95),
    "cholesky": science(lambda x: torch.linalg.cholesky(definite(x))),
    "solve": science(lambda x: torch.linalg.solve(definite(x), x)),
    "slogdet": science(lambda x: torch.linalg.slogdet(definite(x))[1]),
    "expm": science(lambda x: torch.linalg.matrix_exp(x / 4)),
    "qr": science(lambda x: torch.linalg.qr(definite(x))[0]),
    "eigvalsh": science(lambda x: torch.linalg.eigvalsh(x + x.mT)),
    "svdvals": science(torch.linalg.svdvals),
    "pinv": science(lambda x: torch.linalg.pinv(definite(x)[..., 1:])),
    "fft": science(lambda x: torch.fft.fft(torch.complex(x, x * x).sqrt()).imag, 0.1, 1),
    "irfftn": science(lambda x: torch.fft.irfftn(torch.fft.rfftn(x).conj() * 1j)),
    "stft": science(lambda x: x.flatten().stft(8, 3, return_complex=True).real),
    "quantile": science(lambda x: x.quantile(0.25, -1)),
    "cov": science(lambda x: x.flatten(0, -2).cov()),
    "softplus": unary(functional.softplus, types=FLOATS),
    "silu": gate(functional.silu),
    "gelu": gate(functional.gelu),
    "negate": unary(torch.neg),
    # PyTorch's sign of NaN is 0, and NumPy's and lull's NaN.
    "sign": unary(lambda x: torch.where(x.isnan(), x, x.sign())),
    "tan": unary(torch.tan, -1.3, 1.3),
    "asin": unary(torch.asin, -0.9, 0.9),
    "acos": unary(torch.acos, -0.9, 0.9),
    "leaky_relu": unary(partial(functional.leaky_relu, negative_slope=0.2), types=FLOATS),
    "elu": unary(partial(functional.elu, alpha=0.5), types=FLOATS),
    "gelu_tanh": gate(partial(functional.gelu, approximate="tanh")),
    "not": unary(operator.invert, types=(torch.bool, *INTEGERS)),
    # At a bound, lull passes the gradient on, and PyTorch does not.
    "clip": unary(lambda x: torch.where((x == 1) | (x == 2), x, x.clamp(1, 2))),
    "host numbers": unary(lambda x: (2 - x) * 0.5 + x**2),
    "add": binary(operator.add),
    "subtract": binary(operator.sub, types=NUMBERS),
    "multiply": binary(operator.mul),
    "divide": binary(operator.truediv, 1, 3, NUMBERS),
    "modulo": binary(operator.mod, 1, 9, NUMBERS),
    "floor_divide": Case(torch.floor_divide, PAIRS, NUMBERS, 1, 9, gradients=False),
    "pow": binary(operator.pow, 1, 3, NUMBERS),
    "atan2": binary(torch.atan2, 1, 3, NUMBERS),
    "maximum": binary(torch.maximum),
    "minimum": binary(torch.minimum),
    "where": binary(lambda a, b: torch.where(a > 1, a, b)),
    "equal": binary(operator.eq),
    "not_equal": binary(operator.ne),
    "less": binary(operator.lt),
    "less_equal": binary(operator.le),
    "greater": binary(operator.gt),
    "greater_equal": binary(operator.ge),
    "and": binary(operator.and_, types=(torch.bool, *INTEGERS)),
    "or": binary(operator.or_, types=(torch.bool, *INTEGERS)),
    "xor": binary(operator.xor, types=(torch.bool, *INTEGERS)),
    # Along axes.
    "sum": Case(lambda x: x.sum((0, 2)), CUBES, ALL),
    "prod": Case(lambda x: x.prod(1), CUBES, ALL),
    "mean": Case(lambda x: x.mean(-1, keepdim=True), CUBES),
    "max": Case(lambda x: x.amax((0, 1)), FULL, ALL),
    "min": Case(lambda x: x.amin(2), CUBES, ALL),
    "var": Case(lambda x: x.var(1, correction=0), CUBES),
    "stddev": Case(lambda x: x.std((1, 2)), CUBES),
    "l2_norm": Case(lambda x: x.norm(dim=0), CUBES),
    "logsumexp": Case(lambda x: x.logsumexp(1), CUBES, NUMBERS),
    "any_of": Case(lambda x: (x > 2).any(1), CUBES),
    "all_of": Case(lambda x: (x > -2).all(1), CUBES),
    "argmax": Case(lambda x: x.argmax(1), CUBES, NUMBERS),
    "argmin": Case(lambda x: x.argmin(-1), CUBES, NUMBERS),
    "cumsum": Case(lambda x: x.cumsum(1), CUBES, ALL),
    "cumprod": Case(lambda x: x.cumprod(1), CUBES, ALL),
    "sort": Case(lambda x: x.sort(dim=1, stable=True)[0], CUBES, ALL),
    "argsort": Case(lambda x: x.argsort(stable=True), CUBES, ALL),
    # PyTorch's topk breaks ties in no fixed way.
    "topk values": Case(
        lambda x: x.sort(dim=1, descending=True, stable=True)[0][:, :2], CUBES, ALL
    ),
    "topk indices": Case(lambda x: x.argsort(descending=True, stable=True)[..., :1], CUBES, ALL),
    "nonzero": Case(torch.nonzero, ANY, ALL),
    "unique": Case(unique, ANY, ALL, gradients=False),
    # Moving elements.
    "reshape": Case(lambda x: x.permute(1, 2, 0).reshape(x.shape[1], -1), FULL, ALL),
    "flatten": Case(lambda x: x.transpose(0, 1).flatten(1), CUBES, ALL),
    "broadcast_to": Case(lambda x: x.expand(2, 3, 4, 5), [[(3, 1, 5)], [()]], ALL),
    "flip": Case(lambda x: x.flip(0, 2), CUBES, ALL),
    "roll": Case(lambda x: x.roll(-7, 2), CUBES, ALL),
    "tile": Case(lambda x: x.repeat(2, 1, 1, 3), CUBES, ALL),
    "repeat": Case(lambda x: x.repeat_interleave(3, 1), CUBES, ALL),
    "tril": Case(lambda x: x.tril(1), CUBES, ALL),
    "triu": Case(lambda x: x.triu(-1), CUBES, ALL),
    "concat": Case(
        lambda a, b: torch.cat([a, b, a], 1), [*TWINS, [CUBE, (3, 0, 5)]], ALL, mixed=True
    ),
    "stack": Case(lambda a, b: torch.stack([a, b], -2), TWINS, ALL),
    "split": Case(lambda x: x.chunk(2, 1)[1], CUBES, ALL),
    "pad": Case(lambda x: functional.pad(x, (2, 3, 0, 0, 0, 1), value=1), CUBES, ALL),
    "slices": Case(lambda x: x[1:, None, -1, :-1:2], CUBES, ALL),
    "index tensors": Case(lambda x, i: x[i, ..., i - 2], [[CUBE, Indices((2, 4))]], ALL),
    "take": Case(lambda x, i: x[:, i], [[CUBE, Indices((2, 4))], [CUBE, Indices((0,))]], ALL),
    "take_along_axis": Case(lambda x, i: x.take_along_dim(i, 1), [[CUBE, Indices((3, 6, 1))]], ALL),
    "scatter_add": Case(
        lambda x, i, v: x.index_add(1, i, v), [[CUBE, Indices((6,)), (3, 6, 5)]], NUMBERS
    ),
    "updated slices": Case(
        lambda x, v: updated(x, (slice(1, None), 2, slice(None, None, 2)), v),
        [[CUBE, (2, 3)], [CUBE, ()], [EMPTY, (3,)]],
        ALL,
    ),
    "updated rows": Case(lambda x, v: updated(x, (..., [3, -1, 0]), v), [[CUBE, (4, 3)]], ALL),
    # lull's is in the default float type.
    "one_hot": Case(lambda i: functional.one_hot(i, 4).float(), [[Indices((2, 9))]], FLOATS[2:3]),
    # Products, norms and losses.
    "matmul": Case(
        torch.matmul,
        [
            [(33, 20), (20, 47)],
            [(2, 1, 4, 5), (3, 5, 6)],
            [(5,), (3, 5, 2)],
            [CUBE, (5,)],
            [(5,), (5,)],
            [(2, 0), (0, 3)],
        ],
        NUMBERS,
    ),
    "linear": Case(
        functional.linear, [[CUBE, (7, 5), (7,)], [(5,), (7, 5), (7,)], [EMPTY, (7, 5), (7,)]]
    ),
    "csr product": Case(
        torch.matmul, [[(9, 20), (20, 7)]], NUMBERS, gradients=False, non_finite=False
    ),
    **einsum("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)], [(2, 3, 4, 1), (2, 1, 6, 5)]),
    **einsum("...ij,...j", [(2, 1, 4, 5), (3, 5)], [(4, 0), (0,)]),
    **einsum("iji->j", [(4, 3, 4)]),
    **einsum("ba", [(2, 3)]),
    **einsum("ij,kl,jk,ml->m", [(2, 3), (4, 5), (3, 4), (6, 5)]),
    **einsum("i,j,->ji", [(3,), (4,), ()]),
    # Libraries differ in whether an infinite weight times the padding is NaN.
    "conv1d": Case(
        partial(functional.conv1d, stride=2, padding=3, dilation=2),
        [[CUBE, (6, 4, 3), (6,)], [(4, 9), (6, 4, 3), (6,)], [EMPTY, (6, 4, 3), (6,)]],
        non_finite=False,
    ),
    "conv2d": Case(
        functional.conv2d,
        [[IMAGE, (5, 4, 3, 2), (5,)], [(3, 24, 16, 16), (40, 24, 3, 3), (40,)]],
        (torch.int64, *FLOATS),
    ),
    "conv2d options": Case(
        lambda x, w: functional.conv2d(x, w, None, (2, 1), (1, 2), (1, 2), 2),
        [[IMAGE, (6, 2, 3, 3)], [(0, 4, 7, 6), (6, 2, 3, 3)]],
        non_finite=False,
    ),
    "conv3d": Case(
        partial(functional.conv3d, stride=(2, 1, 1), padding=(1, 0, 2)),
        [[(2, 3, 5, 6, 7), (4, 3, 3, 2, 3), (4,)], [(16, 4, 8, 8), (16, 16, 3, 3, 3), (16,)]],
        non_finite=False,
    ),
    "conv_transpose3d": Case(
        partial(functional.conv_transpose3d, stride=2, padding=(0, 1, 1), output_padding=(1, 0, 1)),
        [[(2, 3, 3, 4, 5), (3, 4, 2, 3, 3), (4,)]],
        non_finite=False,
    ),
    "conv_transpose1d": Case(
        partial(functional.conv_transpose1d, stride=3, padding=1), [[CUBE, (4, 2, 4), (2,)]]
    ),
    "conv_transpose2d": Case(
        lambda x, w, b: functional.conv_transpose2d(x, w, b, 2, (1, 0), (1, 2), 2, (1, 3)),
        [[IMAGE, (4, 3, 3, 2), (6,)], [(2, 32, 16, 16), (32, 16, 3, 3), (32,)]],
        non_finite=False,
    ),
    "max_pool2d": Case(lambda x: functional.max_pool2d(x, 2), IMAGES, NUMBERS),
    "max_pool2d options": Case(
        lambda x: functional.max_pool2d(x, (3, 2), 2, 1, ceil_mode=True), IMAGES
    ),
    "avg_pool2d": Case(lambda x: functional.avg_pool2d(x, 3, 2, 1, True), IMAGES),
    "avg_pool2d options": Case(
        lambda x: functional.avg_pool2d(x, (2, 3), 1, 1, False, False), IMAGES
    ),
    "adaptive_max_pool2d": Case(lambda x: functional.adaptive_max_pool2d(x, (3, 2)), IMAGES),
    "adaptive_avg_pool2d": Case(lambda x: functional.adaptive_avg_pool2d(x, (3, 7)), IMAGES),
    "attention": Case(attention, HEADS),
    "attention causal": Case(causal_attention, HEADS),
    "attention flags": Case(lambda q, k, v, m: masked_attention(q, k, v, m > 0), MASKED),
    "attention bias": Case(masked_attention, MASKED),
    "rotary_embedding": Case(rotary_embedding, [[IMAGE], [(0, 3, 4)]], non_finite=False),
    "softmax": Case(lambda x: x.softmax(1), CUBES),
    "log_softmax": Case(lambda x: x.log_softmax(-1), CUBES),
    "layer_norm": Case(
        lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
        [[CUBE, (5,), (5,)], [CUBE, (4, 5), (4, 5)], [EMPTY, (5,), (5,)]],
    ),
    "rms_norm": Case(
        lambda x, w: functional.rms_norm(x, w.shape, w, 1e-3), [[CUBE, (5,)], [CUBE, (4, 5)]]
    ),
    "cross_entropy": Case(
        functional.cross_entropy, [[(9, 5), Indices((9,))], [(0, 5), Indices((0,))]]
    ),
    "cross_entropy options": Case(
        lambda x, i: functional.cross_entropy(
            x.movedim(-1, 1), i, label_smoothing=0.1, ignore_index=2, reduction="none"
        ),
        [[CUBE, Indices((3, 4))]],
    ),
    "cross_entropy soft": Case(functional.cross_entropy, [[(9, 5), (9, 5)]], low=0, high=1),
    "mse_loss": Case(functional.mse_loss, TWINS),
    # For a logit of -inf, lull gives the limit, and PyTorch NaN.
    "binary_cross_entropy": Case(
        partial(functional.binary_cross_entropy_with_logits, reduction="sum"),
        TWINS,
        non_finite=False,
    ),
    # Layers and optimizers.
    "Linear": layer(partial(nn.Linear, 5, 7), [CUBE, EMPTY]),
    "Conv1d": layer(partial(nn.Conv1d, 4, 6, 3, padding=1), [CUBE, EMPTY]),
    "Conv2d": layer(partial(nn.Conv2d, 4, 6, (3, 2), 2, groups=2, bias=False), [IMAGE]),
    "ConvTranspose2d": layer(partial(nn.ConvTranspose2d, 4, 6, 2, 2, groups=2), [IMAGE]),
    "MultiHeadAttention self": multi_head(2, [(3, 4, 6)], lambda m, x: m(x, x, x)[0]),
    "MultiHeadAttention cross": multi_head(
        3, [(2, 4, 6), (2, 5, 6), (2, 5, 6)], lambda m, *x: m(*x)[0]
    ),
    "Embedding": layer(partial(nn.Embedding, 3, 7), [Indices((2, 5)), Indices(()), Indices((0,))]),
    "LayerNorm": layer(partial(nn.LayerNorm, 5, 1e-2), [CUBE, EMPTY]),
    "RmsNorm": layer(partial(nn.RMSNorm, 5, 1e-5), [CUBE, EMPTY]),
    "GroupNorm": layer(partial(nn.GroupNorm, 2, 4), [CUBE, (2, 4, 3, 3), EMPTY]),
    "BatchNorm training": layer(
        partial(nn.BatchNorm1d, 4, momentum=0.3), [CUBE, (9, 4)], lambda m, x: m(x) + m(x * x)
    ),
    "BatchNorm inference": layer(lambda: nn.BatchNorm2d(4).eval(), [(2, 4, 3, 3), (0, 4, 3, 3)]),
    "LstmCell": layer(partial(nn.LSTMCell, 5, 6), [CUBE, (2, 5)], two_steps, low=-1, high=1),
    "GruCell": layer(partial(nn.GRUCell, 5, 6), [CUBE, (2, 5)], two_steps, low=-1, high=1),
    "Sgd": training(torch.optim.SGD),
    "Sgd options": training(torch.optim.SGD, lr=0.05, momentum=0.8, weight_decay=0.1, max_norm=2),
    "Adam": training(torch.optim.Adam),
    "Adam options": training(torch.optim.Adam, weight_decay=0.1, **ADAM),
    "AdamW": training(torch.optim.AdamW),
    "AdamW options": training(torch.optim.AdamW, weight_decay=0.5, **ADAM),
    # Resampling, scattering, sequences and the rest of everyday PyTorch.
    "left_shift": Case(operator.lshift, PAIRS, INTEGERS, -2, 70),
    "right_shift": Case(lambda x, n: x >> n % 9, PAIRS, INTEGERS, -100, 100),
    "split sizes": Case(lambda x: x.split([1, 0, 3], 1)[2], CUBES, ALL),
    "pad reflect": Case(lambda x: functional.pad(x, (0, 4, 3, 1), "reflect"), [[IMAGE]], NUMBERS),
    "pad edge": Case(lambda x: functional.pad(x, (0, 4, 3, 1), "replicate"), [[IMAGE]], NUMBERS),
    "pad wrap": Case(lambda x: functional.pad(x, (0, 4, 3, 1), "circular"), [[IMAGE]], NUMBERS),
    "scatter_along_axis": Case(
        lambda x, y, v: x.scatter(1, y.argsort(dim=1, stable=True)[:, :2], v),
        [[CUBE, CUBE, (3, 2, 5)]],
        ALL,
    ),
    "scatter sum": scattering("sum", include_self=True),
    "scatter sum alone": scattering("sum", include_self=False),
    "scatter prod": scattering("prod", include_self=True),
    "scatter prod alone": scattering("prod", include_self=False),
    "scatter mean": scattering("mean", include_self=True),
    "scatter mean alone": scattering("mean", include_self=False),
    "scatter max": scattering("amax", include_self=True),
    "scatter max alone": scattering("amax", include_self=False),
    "scatter min": scattering("amin", include_self=True),
    "scatter min alone": scattering("amin", include_self=False),
    "bincount": Case(
        lambda i, w: i.bincount(w, 5), [[Indices((9,)), (9,)]], WIDE_FLOATS, gradients=False
    ),
    "unique inverse": Case(lambda x: x.unique(return_inverse=True)[1], ANY, INTEGERS),
    "unique counts": Case(lambda x: x.unique(return_counts=True)[1], ANY, INTEGERS),
    "conv2d same": Case(
        partial(functional.conv2d, padding="same", dilation=(1, 3)),
        [[IMAGE, (5, 4, 4, 2)]],
        non_finite=False,
    ),
    "conv2d uneven": Case(
        lambda x, w: functional.conv2d(functional.pad(x, (0, 1, 2, 1)), w, None, 2),
        [[IMAGE, (5, 4, 3, 2)]],
        non_finite=False,
    ),
    "max_pool1d": Case(lambda x: functional.max_pool1d(x, 3, 2, 1, ceil_mode=True), SIGNALS),
    "avg_pool1d": Case(lambda x: functional.avg_pool1d(x, 3, 2, 1, True, False), SIGNALS),
    "adaptive_max_pool1d": Case(lambda x: functional.adaptive_max_pool1d(x, 3), SIGNALS),
    "adaptive_avg_pool1d": Case(lambda x: functional.adaptive_avg_pool1d(x, 3), SIGNALS),
    "max_pool3d": Case(
        lambda x: functional.max_pool3d(x, (3, 2, 3), 2, 1, ceil_mode=True), VOLUMES
    ),
    "avg_pool3d": Case(
        lambda x: functional.avg_pool3d(x, (3, 2, 3), 2, 1, True, False), VOLUMES, WIDE_FLOATS
    ),
    "adaptive_max_pool3d": Case(lambda x: functional.adaptive_max_pool3d(x, (3, 2, 3)), VOLUMES),
    "adaptive_avg_pool3d": Case(lambda x: functional.adaptive_avg_pool3d(x, (3, 2, 3)), VOLUMES),
    "unfold": Case(lambda x: functional.unfold(x, (3, 2), (1, 2), (1, 0), 2), IMAGES),
    "fold": Case(
        lambda x: functional.fold(x, (5, 4), (3, 2), 1, (1, 0), (2, 1)), [[(2, 12, 9)], [(6, 9)]]
    ),
    "interpolate nearest": resizing(IMAGE, size=(10, 4)),
    "interpolate doubled": resizing(VOLUME, scale_factor=2),
    "interpolate exact": resizing(IMAGE, scale_factor=1.7, mode="nearest-exact"),
    "interpolate linear": resizing(CUBE, scale_factor=2.3, mode="linear"),
    "interpolate bilinear": resizing(IMAGE, size=(4, 11), mode="bilinear", align_corners=True),
    "interpolate trilinear": resizing(VOLUME, size=(7, 3, 9), mode="trilinear"),
    "interpolate bicubic": resizing(IMAGE, scale_factor=(1.5, 0.7), mode="bicubic"),
    "interpolate bilinear antialias": resizing(IMAGE, size=(3, 9), mode="bilinear", antialias=True),
    "interpolate bicubic antialias": resizing(
        (1, 2, 9, 40), size=(4, 5), mode="bicubic", antialias=True
    ),
    "grid_sample nearest zeros": sampling("nearest", "zeros", aligned=False),
    "grid_sample nearest border": sampling("nearest", "border", aligned=True),
    "grid_sample nearest reflection": sampling("nearest", "reflection", aligned=False),
    "grid_sample linear zeros": sampling("bilinear", "zeros", aligned=True),
    "grid_sample linear border": sampling("bilinear", "border", aligned=False),
    "grid_sample linear reflection": sampling("bilinear", "reflection", aligned=True),
    "grid_sample cubic zeros": sampling("bicubic", "zeros", aligned=False),
    "grid_sample cubic border": sampling("bicubic", "border", aligned=True),
    "grid_sample cubic reflection": sampling("bicubic", "reflection", aligned=False),
    "affine_grid": Case(
        lambda x: functional.affine_grid(x, (2, 1, 3, 4), False),
        [[(2, 2, 3)]],
        WIDE_FLOATS,
        non_finite=False,
    ),
    "cross_entropy weighted": Case(
        lambda x, i, w: functional.cross_entropy(
            x, i, w.detach() + 4, ignore_index=2, label_smoothing=0.1
        ),
        [[(9, 5), Indices((9,)), (5,)]],
        WIDE_FLOATS,
        non_finite=False,
    ),
    "cross_entropy soft weighted": Case(
        lambda x, p, w: functional.cross_entropy(x, p, w.detach()),
        [[(9, 5), (9, 5), (5,)]],
        low=0,
        high=1,
        non_finite=False,
    ),
    "huber_loss": Case(partial(functional.huber_loss, delta=0.5), TWINS),
    "kl_div": Case(
        partial(functional.kl_div, reduction="batchmean"),
        TWINS[:1],
        low=0.1,
        high=1,
        non_finite=False,
    ),
    "kl_div logs": Case(
        partial(functional.kl_div, reduction="none", log_target=True), TWINS, non_finite=False
    ),
    "ctc_loss": Case(
        lambda x, i: functional.ctc_loss(
            x.log_softmax(-1), i + 1, (9, 4, 1, 6), (4, 2, 3, 0), zero_infinity=True
        ),
        [[(9, 4, 5), Indices((4, 4))]],
        WIDE_FLOATS,
        non_finite=False,
    ),
    "Embedding padded": layer(partial(nn.Embedding, 3, 7, -2), [Indices((2, 5))]),
    "Lstm": recurrent(partial(nn.LSTM, 5, 3, 2, bidirectional=True), [CUBE, (2, 5)]),
    "Gru": recurrent(partial(nn.GRU, 5, 3, 2, bias=False, batch_first=True), [CUBE]),
    "Lstm lengths": recurrent(partial(nn.LSTM, 5, 3, bidirectional=True), [CUBE], [3, 1, 2, 3]),
    "Sgd nesterov": training(
        torch.optim.SGD, lr=0.05, momentum=0.8, weight_decay=0.1, max_norm=2, nesterov=True
    ),
    "RmsProp": training(torch.optim.RMSprop),
    "RmsProp options": training(
        torch.optim.RMSprop,
        lr=0.02,
        alpha=0.8,
        eps=1e-3,
        momentum=0.5,
        weight_decay=0.1,
        max_norm=2,
        centered=True,
    ),
}
