"""Failures of ten pumps (Gaver and O'Muircheartaigh 1987): two exact conditionals and a slice step."""

import arviz as az
import numpy as np
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf

failures = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])
hours = np.array([94.32, 15.72, 62.88, 125.76, 5.24, 31.44, 1.048, 1.048, 2.096, 10.48])  # In thousands.


def log_density(a, b, rate, failures, hours):
    prior = logpdf.exponential(a, 1) + logpdf.gamma(b, 0.1, 1) + np.sum(logpdf.gamma(rate, a, rate=b))
    return prior + np.sum(logpdf.poisson(failures, rate * hours))


def draw_rate(rng, a, b, failures, hours):
    return rng.gamma(a + failures, rate=b + hours)


def draw_b(rng, a, rate):
    return rng.gamma(0.1 + len(rate) * a, rate=1 + rate.sum())


params = {"a": mc.Positive(), "b": mc.Positive(), "rate": mc.Positive(10)}
model = mc.Model(log_density, params=params, data={"failures": failures, "hours": hours})
trace = mc.sample(model, mc.Gibbs({"rate": draw_rate, "b": draw_b, "a": mc.Slice()}), draws=20_000, seed=1)

# The check: with the rates integrated out the counts are negative binomial, and a grid covers a and b.
a, b = np.meshgrid(np.linspace(0.01, 5, 250), np.linspace(0.005, 10, 1000))
counts = stats.nbinom.pmf(failures, a[..., None], b[..., None] / (b[..., None] + hours)).prod(axis=-1)
weights = counts * stats.expon.pdf(a) * stats.gamma.pdf(b, 0.1)
for name, grid in (("a", a), ("b", b)):
    found, exact = float(trace.posterior[name].mean()), np.average(grid, weights=weights)
    print(f"{name}: {found:.3f} sampled, {exact:.3f} by quadrature")
    assert abs(found - exact) < 4 * az.mcse(trace)[name]
