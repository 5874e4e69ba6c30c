"""The workloads of docs/benchmarking.md, as users of JAX and MLX would write them."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from bench.peers.data_stream import DataStream, drift
from bench.peers.frameworks import Array, Framework, Function

# Runs the step of that number and returns the result that it read.
Step: TypeAlias = Callable[[int], float]
# The weights, and the running means of their gradients and squared gradients.
AdamState: TypeAlias = tuple[list[Array], list[Array], list[Array]]


def cross_entropy(peer: Framework, logits: Array, labels: Array) -> Array:
    picked = peer.xp.take_along_axis(logits, labels[..., None], axis=-1)[..., 0]
    return (peer.logsumexp(logits, axis=-1) - picked).mean()


def gelu(peer: Framework, x: Array) -> Array:
    return 0.5 * x * (1 + peer.xp.tanh(0.79788456 * (x + 0.044715 * x * x * x)))


def dense(
    peer: Framework, stream: DataStream, inputs: int, outputs: int, deviation: float = 0.05
) -> list[Array]:
    """A weight, drawn in PyTorch's layout and transposed as these peers prefer, and a bias."""
    drawn = stream.uniform(outputs, inputs, deviation=deviation)
    return [peer.xp.array(np.ascontiguousarray(drawn.T)), peer.xp.zeros(outputs)]


def with_adam(
    peer: Framework,
    weights: list[Array],
    loss_of: Function,
    batches: list[tuple[Array, ...]],
    *,
    traceable: bool = True,
) -> Step:
    """Minimizes loss_of(weights, *batch) over the batches in turn."""
    xp = peer.xp

    def update(state: AdamState, count: float, *batch: Array) -> tuple[AdamState, Array]:
        weights, means, variances = state
        loss, grads = peer.value_and_grad(loss_of)(weights, *batch)
        means = [0.9 * m + 0.1 * g for m, g in zip(means, grads, strict=True)]
        variances = [0.999 * v + 0.001 * g * g for v, g in zip(variances, grads, strict=True)]
        rate, correction = 1e-3 / (1 - 0.9**count), 1 / (1 - 0.999**count)
        weights = [
            w - rate * m / (xp.sqrt(v * correction) + 1e-8)
            for w, m, v in zip(weights, means, variances, strict=True)
        ]
        return (weights, means, variances), loss

    compiled = peer.compile(update, donate=(0,)) if traceable else update
    state = (weights, [xp.zeros_like(w) for w in weights], [xp.zeros_like(w) for w in weights])

    def step(i: int) -> float:
        nonlocal state
        state, loss = compiled(state, i + 1.0, *batches[i % len(batches)])
        peer.wait((state, loss))
        return float(loss.item())

    return step


def chain(peer: Framework) -> Step:
    xp, stream = peer.xp, DataStream()
    w, b, x = (xp.array(stream.uniform(16)) for _ in range(3))

    def loss_of(weights: list[Array], scale: float) -> Array:
        w, b = weights
        return peer.repeat(lambda y: xp.tanh(y * w + b) * 0.9, x * scale, 250).sum()

    def gradient_sum(weights: list[Array], scale: float) -> Array:
        _, (dw, db) = peer.value_and_grad(loss_of)(weights, scale)
        return (dw + db).sum()

    compiled = peer.compile(gradient_sum)
    return lambda i: float(compiled([w, b], drift(i)).item())


def springs(peer: Framework) -> Step:
    xp, stream = peer.xp, DataStream()
    k, start = xp.ones(1023), xp.array(stream.uniform(1024, deviation=0.1))

    def loss_of(k: Array, scale: float) -> Array:
        def advance(state: Array) -> Array:
            x, v = state
            d = x[1:] - x[:-1]
            f = k * d + 0.5 * d * d * d
            v = v + 0.01 * (xp.pad(f, [(0, 1)]) - xp.pad(f, [(1, 0)]))
            return x + 0.01 * v, v

        x, _ = peer.repeat(advance, (start * scale, xp.zeros(1024)), 200)
        return (x * x).mean()

    compiled = peer.compile(lambda k, scale: peer.value_and_grad(loss_of)(k, scale)[1].sum())
    return lambda i: float(compiled(k, drift(i)).item())


def pointwise(peer: Framework) -> Step:
    xp, stream = peer.xp, DataStream()
    inputs, r = (xp.array(stream.uniform(1 << 22)) for _ in range(2))

    def output(inputs: Array, r: Array, scale: float) -> Array:
        return r + gelu(peer, inputs * scale)

    compiled = peer.compile(output)
    # The conversion computes the whole output, and copies nothing.
    return lambda i: float(np.asarray(compiled(inputs, r, drift(i)))[0])


def mlp_model(peer: Framework) -> tuple[list[Array], Function, list[tuple[Array, ...]]]:
    """The weights, the loss and the batches, as with_adam takes them."""
    xp, stream = peer.xp, DataStream()
    weights = []
    for inputs, outputs in (784, 256), (256, 128), (128, 10):
        weights += dense(peer, stream, inputs, outputs)
    x = xp.array(stream.uniform(128, 784))

    def loss_of(weights: list[Array], x: Array, labels: Array) -> Array:
        w1, b1, w2, b2, w3, b3 = weights
        h = xp.maximum(xp.maximum(x @ w1 + b1, 0) @ w2 + b2, 0)
        return cross_entropy(peer, h @ w3 + b3, labels)

    labels = stream.integers(64, 128, limit=10)
    return weights, loss_of, [(x, xp.array(row)) for row in labels]


def mlp(peer: Framework) -> Step:
    return with_adam(peer, *mlp_model(peer))


def per_example(peer: Framework) -> Step:
    weights, loss_of, batches = mlp_model(peer)

    def gradients(weights: list[Array], x: Array, labels: Array, scale: float) -> Array:
        return peer.vmap(peer.value_and_grad(loss_of), (None, 0, 0))(weights, x * scale, labels)[1]

    compiled = peer.compile(gradients)

    def step(i: int) -> float:
        grads = compiled(weights, *batches[i % len(batches)], drift(i))
        peer.wait(grads)
        return float(np.asarray(grads[-1])[0, 0])

    return step


def cnn(peer: Framework) -> Step:
    xp, stream = peer.xp, DataStream()
    weights = []
    for inputs, outputs in (1, 32), (32, 64):
        drawn = stream.uniform(outputs, inputs, 3, 3, deviation=0.05)
        weights += [xp.array(np.ascontiguousarray(drawn.transpose(0, 2, 3, 1))), xp.zeros(outputs)]
    weights += dense(peer, stream, 3136, 128) + dense(peer, stream, 128, 10)
    x = xp.array(stream.uniform(64, 28, 28, 1))

    def loss_of(weights: list[Array], h: Array, labels: Array) -> Array:
        k1, c1, k2, c2, w1, b1, w2, b2 = weights
        for filters, bias in (k1, c1), (k2, c2):
            h = xp.maximum(peer.convolve(h, filters) + bias, 0)
            half = h.shape[1] // 2
            h = h.reshape(64, half, 2, half, 2, -1).max(axis=(2, 4))
        h = xp.maximum(h.transpose(0, 3, 1, 2).reshape(64, -1) @ w1 + b1, 0)
        return cross_entropy(peer, h @ w2 + b2, labels)

    labels = stream.integers(64, 64, limit=10)
    return with_adam(peer, weights, loss_of, [(x, xp.array(row)) for row in labels])


def lstm(peer: Framework) -> Step:
    xp, stream = peer.xp, DataStream()
    lengths, shortest = 64, 20
    wx, b = dense(peer, stream, 64, 512)
    wh, _ = dense(peer, stream, 128, 512)

    def loss_of(weights: list[Array], inputs: Array, target: Array) -> Array:
        wx, wh, b = weights

        def cell(state: tuple[Array, Array], x: Array) -> tuple[Array, Array]:
            h, c = state
            i, f, g, o = xp.split(x @ wx + b + h @ wh, 4, axis=1)
            c = peer.sigmoid(f) * c + peer.sigmoid(i) * xp.tanh(g)
            return peer.sigmoid(o) * xp.tanh(c), c

        h, _ = peer.fold(cell, (xp.zeros((16, 128)), xp.zeros((16, 128))), inputs)
        return ((h - target) ** 2).mean()

    inputs, targets = stream.uniform(shortest + lengths, 16, 64), stream.uniform(lengths, 16, 128)
    return with_adam(
        peer,
        [wx, wh, b],
        loss_of,
        [(xp.array(inputs[: shortest + i]), xp.array(targets[i])) for i in range(lengths)],
    )


def tree(peer: Framework) -> Step:
    xp, stream = peer.xp, DataStream()
    weights = dense(peer, stream, 256, 128) + dense(peer, stream, 128, 5)[:1]
    words = [xp.array(word) for word in stream.uniform(1000, 1, 128)]
    labels = [xp.array(label) for label in stream.integers(1000, 1, limit=5)]

    def loss_of(weights: list[Array]) -> Array:
        w, b, out = weights

        def encode(leaves: int) -> Array:
            if leaves == 1:
                return words[stream.below(1000)]
            left = 1 + stream.below(leaves - 1)
            return xp.tanh(xp.concatenate([encode(left), encode(leaves - left)], axis=1) @ w + b)

        loss = 0
        for _ in range(32):
            root = encode(10 + stream.below(21))
            loss += cross_entropy(peer, root @ out, labels[stream.below(1000)])
        return loss / 32

    # A compiled step would have one set of trees for good.
    return with_adam(peer, weights, loss_of, [()], traceable=False)


def gpt(peer: Framework) -> Step:
    xp, stream = peer.xp, DataStream()
    width, heads = 256, 4

    def norm() -> list[Array]:
        return [xp.ones(width), xp.zeros(width)]

    weights = []
    for _ in range(4):
        for wide, narrow in (3 * width, width), (4 * width, 4 * width):
            weights += norm() + dense(peer, stream, width, wide, 0.02)
            weights += dense(peer, stream, narrow, width, 0.02)
    weights += [xp.array(stream.uniform(rows, width, deviation=0.02)) for rows in (256, 128)]
    weights += norm()

    def loss_of(weights: list[Array], text: Array) -> Array:
        embedding, position = weights[-4:-2]
        rest = iter(weights[:-4] + weights[-2:])

        def normed(x: Array) -> Array:
            return peer.layer_norm(x, next(rest), next(rest))

        def linear(x: Array) -> Array:
            return x @ next(rest) + next(rest)

        x = embedding[text[:, :-1]] + position
        for _ in range(4):
            qkv = linear(normed(x)).reshape(*x.shape[:2], 3 * heads, -1)
            x = x + linear(peer.attend(*xp.split(qkv, 3, axis=2)).reshape(x.shape))
            x = x + linear(gelu(peer, linear(normed(x))))
        return cross_entropy(peer, normed(x) @ embedding.T, text[:, 1:])

    texts = stream.integers(64, 8, 129, limit=256)
    return with_adam(peer, weights, loss_of, [(xp.array(text),) for text in texts])


WORKLOADS: dict[str, Callable[[Framework], Step]] = {
    "chain": chain,
    "chain_scan": chain,
    "cnn": cnn,
    "gpt": gpt,
    "lstm": lstm,
    "mlp": mlp,
    "per_example": per_example,
    "pointwise": pointwise,
    "springs": springs,
    "springs_scan": springs,
    "tree": tree,
}
