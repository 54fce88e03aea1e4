"""Logistic regression by Polya-Gamma augmentation (Polson, Scott and Windle 2013): two exact conditionals."""

import arviz as az
import numpy as np
from scipy.special import expit, log_expit, softmax

import mcmc_engine as mc

generator = np.random.default_rng(0)
X = np.column_stack([np.ones(200), generator.normal(size=200)])
y = generator.binomial(1, expit(X @ [-0.5, 1.2]))


def draw_omega(rng, b, X):
    return rng.polya_gamma(1, X @ b)


def draw_b(rng, omega, X, y):
    return rng.multivariate_normal(precision=(X.T * omega) @ X + np.eye(2) / 25, linear=X.T @ (y - 0.5))


model = mc.Model(params={"b": mc.Real(2), "omega": mc.Positive(len(y))}, data={"X": X, "y": y})
trace = mc.sample(model, mc.Gibbs({"omega": draw_omega, "b": draw_b}), keep="b", draws=5000, seed=1)

# The check: a grid over the two coefficients, whose prior is N(0, 5).
grid = np.stack(np.meshgrid(np.linspace(-2, 1, 150), np.linspace(0, 3, 150)), axis=-1).reshape(-1, 2)
exact = softmax(log_expit((2 * y - 1) * (grid @ X.T)).sum(axis=1) - (grid**2).sum(axis=1) / 50) @ grid
found = trace.posterior["b"].mean(("chain", "draw")).values
print(f"b: {found.round(3)} sampled, {exact.round(3)} by quadrature")
assert np.all(abs(found - exact) < 4 * az.mcse(trace)["b"].values)
