"""Prints what PyTorch finds for the scientific examples, for science_test.py to expect."""

import torch
from torch.distributions import HalfCauchy, MultivariateNormal, Normal


def minimized(loss, start):
    unknowns = start.clone().requires_grad_()
    solver = torch.optim.LBFGS(
        [unknowns], max_iter=5000, tolerance_change=1e-13, line_search_fn="strong_wolfe"
    )

    def closure():
        solver.zero_grad()
        value = loss(unknowns)
        value.backward()
        return value

    solver.step(closure)
    return unknowns.detach()


def scattered(count, first):
    return torch.arange(float(first), first + count).square().sin()


def gaussian_process():
    x = torch.linspace(-2, 2, 200)
    y = (3 * x).sin() + x / 2 + 0.1414 * scattered(200, 0)

    def surprise(settings):
        length, amplitude, noise = settings.exp()
        near = amplitude**2 * (-((x[:, None] - x) / length).square() / 2).exp()
        return -MultivariateNormal(0 * x, near + noise**2 * torch.eye(200)).log_prob(y)

    return minimized(surprise, torch.tensor([0.0, 0, -1])).exp().tolist()


def eight_schools():
    """The posterior means, by weighing draws from the prior."""
    effects = torch.tensor([28.0, 8, -3, 7, -1, 1, 18, 12])
    errors = torch.tensor([15.0, 10, 16, 11, 9, 11, 10, 18])
    center, spread = (prior.sample((4_000_000, 1)) for prior in (Normal(0, 5), HalfCauchy(5)))
    schools = Normal(center, spread).sample((8,)).squeeze(-1).T
    weights = Normal(schools, errors).log_prob(effects).sum(-1).softmax(0)
    return [(weights @ x).item() for x in (center, spread)]


def bundle_adjustment():
    def pixels(scene):
        turns, shifts = scene[:36].reshape(-1, 1, 6).split(3, -1)
        rotations = torch.linalg.cross(turns, torch.eye(3)[None]).matrix_exp()
        moved = scene[36:].reshape(-1, 3) @ rotations + shifts
        return (500 * moved[..., :2] / moved[..., 2:]).ravel()

    cameras = 0.5 * scattered(36, 1) + torch.tensor([0, 0, 0, 0, 0, 5]).repeat(6)
    truth = torch.cat([cameras, scattered(180, 100)])
    seen = pixels(truth) + scattered(720, 1000)

    def error(scene):
        return (pixels(scene) - seen).square().mean()

    return [error(minimized(error, truth)).sqrt().item()]


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    print(gaussian_process(), eight_schools(), bundle_adjustment(), sep="\n")
