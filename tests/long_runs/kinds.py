"""One model, and a method of every kind for it. The stores in version_1.zip were written from these: do not edit."""

import numpy as np

import mcmc_engine as mc


def log_prior(mu, sigma):
    return -0.5 * np.sum(mu**2) / 25 - sigma


def log_likelihood(mu, sigma, y):
    return mc.logpdf.normal(y, mu[0] + mu[1] * np.arange(len(y)), sigma)


def derived(mu):
    return {"..": mu[0] + mu[1], "rises": mu[1] > 0}


def draw_k(rng):
    return rng.integers(0, 4)


def nudge(rng, sigma):
    return sigma + rng.normal(), 0.0


def build(integer=False, y=(1.2, 0.4, 2.9, 3.1, 3.3, 5.6)):
    return mc.Model(
        log_prior=log_prior,
        log_likelihood={"y": log_likelihood},
        params={"mu": mc.Real(2), "sigma": mc.Positive()}
        | ({"k": mc.Integer(0, 3), "n": mc.Integer(0, 999)} if integer else {}),
        data={"y": y},
        derived=derived,
        dims={"mu": ["term"]},
        coords={"term": ["level", "slope"]},
    )


METHODS = {
    "metropolis": mc.Metropolis(),
    "evolution": mc.DifferentialEvolution(),
    "slice": mc.Slice(),
    "nuts": mc.NUTS(),
    "gibbs": mc.Gibbs({"k": draw_k, "sigma": mc.Metropolis(proposal=nudge), "mu": mc.NUTS()}, scan="random"),
    "tempering": mc.Tempering(rungs=3),
}


def assert_same(first, second, draws=None):
    for group in ("posterior", "sample_stats"):
        assert set(first[group].data_vars) == set(second[group].data_vars)
        for name, values in first[group].data_vars.items():
            np.testing.assert_array_equal(
                values.values[:, :draws], second[group].data_vars[name].values[:, :draws], strict=True
            )
