"""Pyro's nested Monte Carlo, in Quoin's precision and with validation off."""

import harness
import pyro
import pyro.distributions as dist
import torch
from pyro.contrib.oed.eig import nmc_eig

torch.set_default_dtype(torch.float64)
pyro.enable_validation(False)


def timed(center, spread, moments, designs, draws):
    def model(design):
        with pyro.plate_stack("draws", design.shape[:-2]):
            theta = pyro.sample("theta", dist.Normal(center, spread).to_event(1))
            return pyro.sample("y", dist.Normal(*moments(theta, design)).to_event(1))

    pyro.set_rng_seed(1)
    with torch.no_grad():
        return harness.best_of(lambda: nmc_eig(model, torch.from_numpy(designs), ["y"], ["theta"], N=int(draws), M=int(draws)).item())


def linear(designs, draws):
    return timed(torch.zeros(3), 1.0, lambda theta, x: ((x * theta.unsqueeze(-2)).sum(-1), 1.0), designs, draws)


def location(designs, draws):
    def moments(theta, x):
        gaps = x.unsqueeze(-2) - theta.unflatten(-1, (1, 2, 2))
        return (0.1 + (1 / (1e-4 + gaps.square().sum(-1))).sum(-1)).log(), 0.5

    return timed(torch.zeros(4), 1.0, moments, designs, draws)


def pharmacokinetic(designs, draws):
    def moments(theta, x):
        absorption, elimination, volume = theta.exp().split(1, -1)
        time = x[..., 0]
        mean = 400 / volume * absorption / (absorption - elimination) * ((-elimination * time).exp() - (-absorption * time).exp())
        return mean, (0.01 * mean.square() + 0.1).sqrt()

    return timed(torch.tensor([1, 0.1, 20]).log(), 0.05**0.5, moments, designs, draws)


harness.serve(linear, location, pharmacokinetic)
