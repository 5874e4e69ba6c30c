"""Times JAX's side of the programs in bench/science/, under `jit`.

Prints each program's name, the milliseconds of a call, and its result.
"""

import argparse
import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
import numpy as np

Array = Any
Function = Callable[..., Any]
Call = Callable[[], Any]
Programs = Iterator[tuple[str, Call]]

jax.config.update("jax_enable_x64", True)
KEY = jax.random.key(0)


def host_noise(shape: Sequence[int], seed: int) -> Array:
    """The numbers of Noise in bench/science/programs.cc."""
    bits = np.arange(1, math.prod(shape) + 1, dtype=np.uint64) + np.uint64(seed << 32)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return (((bits ^ (bits >> 31)) >> 11) * 2.0**-52 - 1).reshape(shape)


def noise(shape: Sequence[int], seed: int) -> Array:
    return jnp.asarray(host_noise(shape, seed))


def compiled(function: Function, *arguments: Array) -> Call:
    jitted = jax.jit(function)
    return lambda: jitted(*arguments)


def host_gradient(function: Function, at: Sequence[float], *rest: Array) -> Call:
    """The value plus the gradient's first element, from host numbers to host numbers."""
    both, x = jax.jit(jax.value_and_grad(function)), np.array(at, dtype=float)

    def call() -> Any:
        value, gradient = both(x, *rest)
        return np.asarray(gradient)[0] + float(value)

    return call


def sampler(name: str, log_density: Function, step: float, width: int, draws: int) -> Programs:
    force_at = jax.grad(log_density)

    def log_joint(position: Array, momentum: Array) -> Array:
        return log_density(position) - (momentum * momentum).sum() / 2

    def leap(state: Array, _: None) -> Array:
        half = state[1] + step / 2 * state[2]
        position = state[0] + step * half
        force = force_at(position)
        return (position, half + step / 2 * force, force), None

    def leapfrog(position: Array, momentum: Array) -> Array:
        return jax.lax.scan(leap, (position, momentum, force_at(position)), length=20)[0][:2]

    def draw(position: Array, key: Array) -> Array:
        first, second = jax.random.split(key)
        momentum = jax.random.normal(first, (width,))
        end = leapfrog(position, momentum)
        gain = log_joint(*end) - log_joint(position, momentum)
        position = jnp.where(jnp.log(jax.random.uniform(second)) < gain, end[0], position)
        return position, position

    def chain(position: Array, key: Array) -> Array:
        return jax.lax.scan(draw, position, jax.random.split(key, draws))[1][:, 0].mean()

    start = host_noise((width,), 3) * 0.1
    state = jnp.asarray(start), noise((width,), 4)
    yield f"{name}_grad", host_gradient(log_density, start)
    yield f"{name}_leap20_scan", compiled(lambda *x: log_joint(*leapfrog(*x)), *state)
    yield f"{name}_chain", compiled(chain, start, KEY)


def samplers() -> Programs:
    effects = jnp.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    errors = jnp.array([15.0, 10, 16, 11, 9, 11, 10, 18])

    def eight_schools(q: Array) -> Array:
        mu, tau, z = q[0], jnp.exp(q[1]), q[2:]
        prior = -((mu / 5) ** 2) / 2 - jnp.log1p((tau / 5) ** 2) + q[1] - (z * z).sum() / 2
        return prior - (((effects - mu - tau * z) / errors) ** 2).sum() / 2

    yield from sampler("schools", eight_schools, 0.2, 10, 1000)

    x = noise((1000, 25), 1)
    labels = (x @ noise((25,), 2) + 2 * noise((1000,), 5) > 0) * 1.0

    def logistic(w: Array) -> Array:
        z = x @ w
        return (labels * z - jax.nn.softplus(z)).sum() - (w * w).sum() / 2

    yield from sampler("logistic", logistic, 0.05, 25, 100)


def by_formula(s: Array) -> tuple[Array, Array]:
    determinant = s[0, 0] * s[1, 1] - s[0, 1] * s[1, 0]
    inverse = jnp.stack([s[1, 1], -s[0, 1], -s[1, 0], s[0, 0]]).reshape(2, 2) / determinant
    return inverse, jnp.log(determinant)


def by_cholesky(s: Array) -> tuple[Array, Array]:
    factor = jnp.linalg.cholesky(s)
    inverse = jax.scipy.linalg.cho_solve((factor, True), jnp.eye(2))
    return inverse, 2 * jnp.log(jnp.diagonal(factor)).sum()


def kalman_filter() -> Programs:
    motion = jnp.array([[1.0, 0, 0.1, 0], [0, 1, 0, 0.1], [0, 0, 1, 0], [0, 0, 0, 1]])
    sensor = jnp.eye(2, 4)
    readings = jnp.cumsum(noise((1000, 2), 8), 0)

    def loss(invert: Function, noises: Array) -> Array:
        drift, error = jnp.exp(noises[0]) * jnp.eye(4), jnp.exp(noises[1]) * jnp.eye(2)

        def step(state: Array, reading: Array) -> Array:
            center, spread = motion @ state[0], motion @ state[1] @ motion.T + drift
            surprise, s = reading - sensor @ center, sensor @ spread @ sensor.T + error
            inverse, log_determinant = invert(s)
            gain = spread @ sensor.T @ inverse
            cost = (surprise @ (inverse @ surprise) + log_determinant) / 2
            return (center + gain @ surprise, spread - gain @ (sensor @ spread)), cost

        return jax.lax.scan(step, (jnp.zeros(4), jnp.eye(4)), readings)[1].sum()

    yield "kalman_2x2", host_gradient(functools.partial(loss, by_formula), [-1, -1])
    yield "kalman_cholesky", host_gradient(functools.partial(loss, by_cholesky), [-1, -1])


def gaussian_process() -> Programs:
    def loss(t: Array, x: Array, y: Array) -> Array:
        s = x / jnp.exp(t[:3])
        near = jnp.exp(t[3] - ((s[:, None] - s) ** 2).sum(-1) / 2)
        factor = jnp.linalg.cholesky(near + jnp.exp(t[4]) * jnp.eye(len(x)))
        white = jax.scipy.linalg.solve_triangular(factor, y, lower=True)
        return (white**2).sum() / 2 + jnp.log(jnp.diagonal(factor)).sum()

    for n in 200, 1000:
        x = noise((n, 3), 6)
        y = jnp.sin(3 * x.sum(1)) + 0.1 * noise((n,), 7)
        yield f"gp_{n}", host_gradient(loss, [0, 0, 0, 0, -3], x, y)


def bundle_adjustment() -> Programs:
    def project(v: Array) -> Array:
        rotation, point = v[:3], v[9:]
        angle = jnp.sqrt((rotation * rotation).sum())
        axis = rotation / angle
        moved = point * jnp.cos(angle) + jnp.cross(axis, point) * jnp.sin(angle)
        moved += axis * (axis * point).sum() * (1 - jnp.cos(angle)) + v[3:6]
        pixel = -moved[:2] / moved[2]
        r = (pixel * pixel).sum()
        return v[6] * (1 + r * (v[7] + r * v[8])) * pixel

    views = noise((30000, 12), 9) * 0.3 + jnp.array([0.0, 0, 0, 0, 0, -5, 2, 0, 0, 0, 0, 0])
    # Compiled apart, so that the results are stored, as a solver needs them.
    sum_of_squares = jax.jit(lambda x: (x * x).sum())
    residuals = compiled(jax.vmap(project), views)
    jacobians = compiled(jax.vmap(jax.jacrev(project)), views)
    yield "ba_residuals", lambda: sum_of_squares(residuals())
    yield "ba_jacobians", lambda: sum_of_squares(jacobians())


def lbfgs() -> Programs:
    """Only the gradient is JAX's. The recursion runs on the host, as SciPy's does."""

    def rosenbrock(x: Array) -> Array:
        return (100 * (x[1:] - x[:-1] * x[:-1]) ** 2 + (1 - x[:-1]) ** 2).sum()

    both = jax.jit(jax.value_and_grad(rosenbrock))

    def evaluate(x: Array) -> tuple[float, Array]:
        value, slope = both(x)
        return float(value), np.asarray(slope)

    def direction_from(slope: Array, history: list[Array]) -> Array:
        direction, alphas = -slope, []
        for s, y, rho in reversed(history):
            alphas.append(rho * (s @ direction))
            direction -= alphas[-1] * y
        if history:
            _, y, rho = history[-1]
            direction /= rho * (y @ y)
        else:
            direction /= np.linalg.norm(slope)
        for s, y, rho in history:
            direction += (alphas.pop() - rho * (y @ direction)) * s
        return direction

    def minimize() -> float:
        x = np.full(1000, -1.2)
        value, slope = evaluate(x)
        history: list[Array] = []
        for _ in range(100):
            direction = direction_from(slope, history)
            descent, length = slope @ direction, 1.0
            while True:
                trial = x + length * direction
                next_value, next_slope = evaluate(trial)
                if next_value <= value + 1e-4 * length * descent:
                    break
                length /= 2
            s, y = trial - x, next_slope - slope
            if (curvature := s @ y) > 1e-12:
                history = [*history[-9:], (s, y, 1 / curvature)]
            x, value, slope = trial, next_value, next_slope
        return value

    yield "lbfgs_100", minimize


def stencil(name: str, step: Function) -> Programs:
    def by_scan(u: Array) -> Array:
        return (jax.lax.scan(lambda u, _: (step(u), None), u, length=200)[0] ** 2).sum()

    start = noise((256, 256), 10)
    yield f"{name}_forward", compiled(by_scan, start)
    yield f"{name}_grad", compiled(lambda u: (jax.grad(by_scan)(u) ** 2).sum(), start)


def stencils() -> Programs:
    roll = jnp.roll

    def by_rolls(u: Array) -> Array:
        return u + 0.2 * (roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1) - 4 * u)

    def inside(u: Array) -> Array:
        neighbours = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u[1:-1, 1:-1] + 0.2 * (neighbours - 4 * u[1:-1, 1:-1])

    def burgers(u: Array) -> Array:
        slopes = roll(u, -1, 0) - roll(u, 1, 0) + roll(u, -1, 1) - roll(u, 1, 1)
        return by_rolls(u) - 0.05 * u * slopes

    yield from stencil("heat_roll", by_rolls)
    yield from stencil("heat_pad", lambda u: inside(jnp.pad(u, 1)))
    yield from stencil("heat_updated", lambda u: u.at[1:-1, 1:-1].set(inside(u)))
    yield from stencil("burgers", burgers)


def functions() -> Programs:
    x = noise((1000000,), 11) * 3 + 3.5
    plain = "exp", "log", "sin", "cos", "tanh", "log1p", "sqrt", "atan"
    others = {"erf": jax.scipy.special.erf, "softplus": jax.nn.softplus, "pow": lambda x: x**1.7}
    for name, function in ({name: getattr(jnp, name) for name in plain} | others).items():
        yield f"f64_{name}", compiled(lambda x, function=function: function(x).sum(), x)


def monte_carlo() -> Programs:
    normal, million = jax.random.normal, (1000000,)

    def european(market: Array, key: Array) -> Array:
        spot, volatility, rate = market
        growth = rate - volatility**2 / 2 + volatility * normal(key, million)
        return jnp.exp(-rate) * jnp.maximum(spot * jnp.exp(growth) - 100, 0).mean()

    def asian(market: Array, key: Array) -> Array:
        spot, volatility, rate = market
        dates, paths, period = 50, (100000,), 1 / 50

        def step(state: Array, key: Array) -> Array:
            shock = volatility * period**0.5 * normal(key, paths)
            price = state[0] * jnp.exp((rate - volatility**2 / 2) * period + shock)
            return (price, state[1] + price * period), None

        start = spot * jnp.ones(paths), jnp.zeros(paths)
        average = jax.lax.scan(step, start, jax.random.split(key, dates))[0][1]
        return jnp.exp(-rate) * jnp.maximum(average - 100, 0).mean()

    yield "f64_normal", compiled(lambda key: (normal(key, million) ** 2).mean(), KEY)
    yield "f64_uniform", compiled(lambda key: jax.random.uniform(key, million).mean(), KEY)
    yield "mc_european", host_gradient(european, [100, 0.2, 0.05], KEY)
    yield "mc_asian", host_gradient(asian, [100, 0.2, 0.05], KEY)


def n_bodies() -> Programs:
    places, masses = noise((2000, 3), 12), noise((2000,), 13) + 2

    def force(x: Array) -> Array:
        d = x - x[:, None]
        r = jax.lax.rsqrt((d * d).sum(-1) + 0.01)
        return ((d * (masses * r * r * r)[..., None]).sum(1) ** 2).sum()

    def force_xyz(coordinates: Array) -> Array:
        x, y, z = (each - each[:, None] for each in coordinates)
        r = jax.lax.rsqrt(x * x + y * y + z * z + 0.01)
        w = masses * r * r * r
        return ((x * w).sum(1) ** 2 + (y * w).sum(1) ** 2 + (z * w).sum(1) ** 2).sum()

    def energy(x: Array) -> Array:
        r = jax.lax.rsqrt(((x - x[:, None]) ** 2).sum(-1) + 0.01)
        return (masses * masses[:, None] * r).sum()

    yield "nbody_force", compiled(force, places)
    yield "nbody_force_xyz", compiled(force_xyz, places.T)
    yield "nbody_energy_grad", compiled(lambda x: (jax.grad(energy)(x) ** 2).sum(), places)


def policy() -> Programs:
    def act(state: Array, w1: Array, b1: Array, w2: Array, b2: Array) -> Array:
        return jax.nn.softmax(w2 @ jnp.tanh(w1 @ state + b1) + b2)

    shapes = (64, 4), (64,), (2, 64), (2,)
    weights = [noise(shape, seed).astype(jnp.float32) for seed, shape in enumerate(shapes, 14)]
    action = compiled(act, np.array([0.1, 0.2, 0.3, 0.4], np.float32), *weights)
    yield "policy_action", lambda: np.asarray(action())[0]


def median_milliseconds(call: Call) -> float:
    """Of at least three calls, and a quarter of a second, as in bench/science/main.cc."""
    times: list[float] = []
    total = 0.0
    while total < 250 or len(times) < 3:
        start = time.perf_counter()
        float(call())
        times.append((time.perf_counter() - start) * 1e3)
        total += times[-1]
    return statistics.median_high(times)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.science", description=__doc__)
    parser.add_argument("words", nargs="*", help="run the programs whose names hold one of these")
    parser.add_argument("--once", action="store_true", help="skip the timing")
    args = parser.parse_args()

    small_steps = samplers, kalman_filter, gaussian_process, lbfgs, policy
    for subject in *small_steps, bundle_adjustment, stencils, functions, monte_carlo, n_bodies:
        for name, call in subject():
            if not args.words or any(word in name for word in args.words):
                result = float(call())
                milliseconds = math.nan if args.once else median_milliseconds(call)
                print(name, f"{milliseconds:.6g}", result, sep="\t", flush=True)


if __name__ == "__main__":
    main()
