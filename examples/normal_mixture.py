"""A mixture of two normals with a latent label for each row. Every step is exact, so no density is needed."""

import arviz as az
import numpy as np

import mcmc_engine as mc
from mcmc_engine import logpdf

generator = np.random.default_rng(0)
y = generator.normal(np.where(generator.random(300) < 0.35, -1.5, 1.5))
data = {"y": y, "centres": [-2, 2]}  # The means have N(centres, 1) priors, and the weights a flat one.


def draw_labels(rng, mu, weights, y):
    return rng.categorical_logit(np.log(weights) - 0.5 * (y[:, None] - mu) ** 2)


def draw_components(rng, labels, y, centres):
    sizes, totals = np.zeros(2), np.zeros(2)
    for i in range(len(y)):
        sizes[labels[i]] += 1
        totals[labels[i]] += y[i]
    return rng.normal((centres + totals) / (1 + sizes), (1 + sizes) ** -0.5), rng.dirichlet(1 + sizes)


params = {"mu": mc.Real(2), "weights": mc.Simplex(2)}
model = mc.Model(params=params | {"labels": mc.Integer(0, 1, len(y))}, data=data)
sweep = mc.Gibbs({"labels": draw_labels, ("mu", "weights"): draw_components})
trace = mc.sample(model, sweep, keep=["mu", "weights"], init={"mu": [-1, 1]}, ess=4000, seed=1)


# The check: NUTS on the same model with the labels summed out.
def log_density(mu, weights, y, centres):
    parts = np.log(weights) + logpdf.normal(y[:, None], mu, 1)
    return np.sum(logpdf.normal(mu, centres, 1)) + np.sum(np.logaddexp(parts[:, 0], parts[:, 1]))


other = mc.sample(mc.Model(log_density, params=params, data=data), init={"mu": [-1, 1]}, seed=1)
for name in params:
    found, expected = (run.posterior[name].mean(("chain", "draw")).values for run in (trace, other))
    print(f"{name}: {found.round(3)} with labels, {expected.round(3)} without")
    assert np.all(abs(found - expected) < 4 * np.hypot(az.mcse(trace)[name].values, az.mcse(other)[name].values))
