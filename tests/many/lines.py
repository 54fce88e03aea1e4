"""Straight lines with a known noise, whose posteriors are exactly normal."""

import numpy as np

import mcmc_engine as mc
from mcmc_engine import logpdf

PARAMS = {"a": mc.Real(), "b": mc.Real()}


def log_density(a, b, x, y):
    return logpdf.normal(a, 0, 2) + logpdf.normal(b, 0, 2) + np.sum(logpdf.normal(y, a + b * x, 1))


def datasets(count, seed=0, lengths=(3, 60)):
    rng, found = np.random.default_rng(seed), []
    for _ in range(count):
        x, (a, b) = rng.normal(size=rng.integers(*lengths)), rng.normal(0, 2, 2)
        found.append({"x": x, "y": rng.normal(a + b * x)})
    return found


def model(**options):
    return mc.Model(log_density, params=PARAMS, data=datasets(1, seed=99)[0], **options)


def posterior(data):
    """The means and sds of `a` and `b`."""
    design = np.column_stack([np.ones(len(data["x"])), data["x"]])
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 4)
    return covariance @ design.T @ data["y"], np.sqrt(np.diag(covariance))


def assert_same(first, second):
    for group in ("posterior", "sample_stats"):
        for name, variable in first[group].data_vars.items():
            np.testing.assert_array_equal(variable, second[group][name])
