"""What differs between JAX and MLX, so that each workload is written once for both."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

# The two libraries' arrays share an interface, but no type.
Array: TypeAlias = Any
Function: TypeAlias = Callable[..., Any]


class Framework(Protocol):
    """A peer, used as its documentation advises."""

    xp: Any  # Its NumPy-like namespace.
    value_and_grad: Callable[[Function], Function]
    vmap: Function
    logsumexp: Function
    sigmoid: Function
    wait: Function  # Returns once a nest of arrays is computed.

    def compile(self, function: Function, donate: tuple[int, ...] = ()) -> Function:
        """Returns the function, compiled. It may overwrite the arguments at `donate`."""

    def repeat(self, body: Callable[[Array], Array], state: Array, times: int) -> Array:
        """Applies the body to the state that many times."""

    def fold(self, body: Function, state: Any, items: Array) -> Any:
        """Replaces the state by body(state, item) for each item along the first axis."""

    def convolve(self, images: Array, filters: Array) -> Array:
        """Takes [batch, rows, columns, in] and [out, 3, 3, in], and pads by one."""

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        """Over the last axis."""

    def attend(self, q: Array, k: Array, v: Array) -> Array:
        """Causal attention over [batch, time, heads, width]."""


class Jax(Framework):
    """Whole steps compiled by XLA, with loops written as scans and state donated."""

    def __init__(self) -> None:
        import jax

        self._jax = jax
        self.xp = jax.numpy
        self.value_and_grad = jax.value_and_grad
        self.vmap = jax.vmap
        self.logsumexp = jax.nn.logsumexp
        self.sigmoid = jax.nn.sigmoid
        self.wait = jax.block_until_ready

    def compile(self, function: Function, donate: tuple[int, ...] = ()) -> Function:
        compiled: Function = self._jax.jit(function, donate_argnums=donate)
        return compiled

    def repeat(self, body: Callable[[Array], Array], state: Array, times: int) -> Array:
        return self._jax.lax.scan(lambda carry, _: (body(carry), None), state, length=times)[0]

    def fold(self, body: Function, state: Any, items: Array) -> Any:
        return self._jax.lax.scan(lambda carry, item: (body(carry, item), None), state, items)[0]

    def convolve(self, images: Array, filters: Array) -> Array:
        return self._jax.lax.conv_general_dilated(
            images,
            filters.transpose(1, 2, 3, 0),
            (1, 1),
            "SAME",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        return self._jax.nn.standardize(x, epsilon=1e-5) * weight + bias

    def attend(self, q: Array, k: Array, v: Array) -> Array:
        return self._jax.nn.dot_product_attention(q, k, v, is_causal=True)


class Mlx(Framework):
    """Lazy evaluation with no compile call, the model closest to lull's."""

    def __init__(self) -> None:
        import mlx.core as mx

        mx.set_default_device(mx.cpu)
        self.xp = mx
        self.value_and_grad = mx.value_and_grad
        self.vmap = mx.vmap
        self.logsumexp = mx.logsumexp
        self.sigmoid = mx.sigmoid
        self.wait = mx.eval

    def compile(self, function: Function, donate: tuple[int, ...] = ()) -> Function:
        return function

    def repeat(self, body: Callable[[Array], Array], state: Array, times: int) -> Array:
        for _ in range(times):
            state = body(state)
        return state

    def fold(self, body: Function, state: Any, items: Array) -> Any:
        for index in range(items.shape[0]):
            state = body(state, items[index])
        return state

    def convolve(self, images: Array, filters: Array) -> Array:
        return self.xp.conv2d(images, filters, padding=1)

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        return self.xp.fast.layer_norm(x, weight, bias, 1e-5)

    def attend(self, q: Array, k: Array, v: Array) -> Array:
        by_head = (x.swapaxes(1, 2) for x in (q, k, v))
        attention = self.xp.fast.scaled_dot_product_attention
        return attention(*by_head, scale=q.shape[-1] ** -0.5, mask="causal").swapaxes(1, 2)


# Each imports its library only when made, so that a process holds one peer's threads alone.
FRAMEWORKS: dict[str, Callable[[], Framework]] = {"jax": Jax, "mlx": Mlx}
