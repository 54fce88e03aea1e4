"""Variable selection: each coefficient has a narrow prior or a wide one (George and McCulloch 1993)."""

from itertools import product

import arviz as az
import numpy as np
from scipy import stats
from scipy.special import softmax

import mcmc_engine as mc
from mcmc_engine import logpdf

SPIKE, SLAB = 0.1, 1.0
generator = np.random.default_rng(0)
X = generator.normal(size=(60, 6))
y = generator.normal(X @ [0.6, 0.4, 0.25, 0, 0, 0])


def draw_b(rng, included, X, y):
    prior_precision = np.where(included == 1, SLAB, SPIKE) ** -2.0
    return rng.multivariate_normal(precision=X.T @ X + np.diag(prior_precision), linear=X.T @ y)


def draw_included(rng, b):
    odds = np.exp(logpdf.normal(b, 0, SPIKE) - logpdf.normal(b, 0, SLAB))
    return rng.binomial(1, 1 / (1 + odds))


model = mc.Model(params={"b": mc.Real(6), "included": mc.Integer(0, 1, 6)}, data={"X": X, "y": y})
trace = mc.sample(model, mc.Gibbs({"b": draw_b, "included": draw_included}), draws=20_000, seed=1)

# The check: the evidence of each of the 64 subsets.
subsets = np.array(list(product([0, 1], repeat=6)))
covariances = (np.eye(60) + X * np.where(subset, SLAB, SPIKE) ** 2 @ X.T for subset in subsets)
exact = softmax([stats.multivariate_normal.logpdf(y, cov=covariance) for covariance in covariances]) @ subsets
found = trace.posterior["included"].mean(("chain", "draw")).values
print(f"Chance of inclusion: {found.round(3)} sampled, {exact.round(3)} exactly")
assert np.all(abs(found - exact) < 4 * az.mcse(trace)["included"].values)
