"""Prints what SciPy finds for the scientific examples, for science_test.py to expect."""

import numpy as np
from scipy import linalg, optimize, stats
from scipy.spatial.transform import Rotation


def gaussian_process():
    x = np.linspace(-2, 2, 200)
    y = np.sin(3 * x) + x / 2 + 0.1414 * np.sin(np.arange(200.0) ** 2)

    def surprise(settings):
        length, amplitude, noise = np.exp(settings)
        near = amplitude**2 * np.exp(-(((x[:, None] - x) / length) ** 2) / 2)
        factor = linalg.cho_factor(near + noise**2 * np.eye(len(x)))
        return y @ linalg.cho_solve(factor, y) / 2 + np.log(factor[0].diagonal()).sum()

    best = optimize.minimize(surprise, [0, 0, -1], method="Nelder-Mead", tol=1e-7)
    return np.exp(best.x)


def eight_schools():
    """The posterior means, by quadrature once the schools' own effects are integrated out."""
    effects = np.array([28, 8, -3, 7, -1, 1, 18, 12])
    errors = np.array([15, 10, 16, 11, 9, 11, 10, 18])
    center, spread = np.meshgrid(np.arange(-25, 35, 0.2), np.arange(0.025, 100, 0.05))
    weight = stats.norm.pdf(center, 0, 5) * stats.halfcauchy.pdf(spread, 0, 5)
    for effect, error in zip(effects, errors, strict=True):
        weight *= stats.norm.pdf(effect, center, np.hypot(error, spread))
    return [np.average(x, weights=weight) for x in (center, spread)]


def bundle_adjustment():
    def scattered(count, first):
        return np.sin(np.arange(first, first + count) ** 2.0)

    def pixels(scene):
        places = scene[36:].reshape(-1, 3)
        cameras = scene[:36].reshape(-1, 6)
        moved = np.array([Rotation.from_rotvec(c[:3]).apply(places) + c[3:] for c in cameras])
        return (500 * moved[..., :2] / moved[..., 2:]).ravel()

    truth = np.r_[0.5 * scattered(36, 1) + np.tile([0, 0, 0, 0, 0, 5], 6), scattered(180, 100)]
    seen = pixels(truth) + scattered(720, 1000)
    best = optimize.least_squares(lambda scene: pixels(scene) - seen, truth)
    return np.sqrt(np.mean(best.fun**2))


if __name__ == "__main__":
    print(gaussian_process(), eight_schools(), bundle_adjustment(), sep="\n")
