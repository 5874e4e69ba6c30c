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
    logsumexp: Function
    wait: Function  # Returns once a nest of arrays is computed.

    def compile(self, function: Function, donate: tuple[int, ...] = ()) -> Function:
        """Returns the function, compiled. It may overwrite the arguments at `donate`."""

    def repeat(self, body: Callable[[Array], Array], state: Array, times: int) -> Array:
        """Applies the body to the state that many times."""


class Jax(Framework):
    """Whole steps compiled by XLA, with loops written as scans and state donated."""

    def __init__(self) -> None:
        import jax

        self._jax = jax
        self.xp = jax.numpy
        self.value_and_grad = jax.value_and_grad
        self.logsumexp = jax.nn.logsumexp
        self.wait = jax.block_until_ready

    def compile(self, function: Function, donate: tuple[int, ...] = ()) -> Function:
        compiled: Function = self._jax.jit(function, donate_argnums=donate)
        return compiled

    def repeat(self, body: Callable[[Array], Array], state: Array, times: int) -> Array:
        return self._jax.lax.scan(lambda carry, _: (body(carry), None), state, length=times)[0]


class Mlx(Framework):
    """Lazy evaluation with no compile call, the model closest to lull's."""

    def __init__(self) -> None:
        import mlx.core as mx

        mx.set_default_device(mx.cpu)
        self.xp = mx
        self.value_and_grad = mx.value_and_grad
        self.logsumexp = mx.logsumexp
        self.wait = mx.eval

    def compile(self, function: Function, donate: tuple[int, ...] = ()) -> Function:
        return function

    def repeat(self, body: Callable[[Array], Array], state: Array, times: int) -> Array:
        for _ in range(times):
            state = body(state)
        return state


# Each imports its library only when made, so that a process holds one peer's threads alone.
FRAMEWORKS: dict[str, Callable[[], Framework]] = {"jax": Jax, "mlx": Mlx}
