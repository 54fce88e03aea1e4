"""The year in which a Poisson rate changed. `sample` sees the integer parameter and sums it out by itself."""

import arviz as az
import numpy as np
from scipy.special import gammaln, softmax

import mcmc_engine as mc
from mcmc_engine import logpdf

years = np.arange(100)
counts = np.random.default_rng(0).poisson(np.where(years < 40, 3.0, 1.5))


def log_density(change, rates, years, counts):
    rate = np.where(years < change, rates[0], rates[1])
    return np.sum(logpdf.exponential(rates, 1)) + np.sum(logpdf.poisson(counts, rate))


params = {"change": mc.Integer(1, 99), "rates": mc.Positive(2)}
trace = mc.sample(mc.Model(log_density, params=params, data={"years": years, "counts": counts}), seed=1)
print(trace.posterior.attrs["method"])

# The check: both rates integrate out in closed form.
change = np.arange(1, 100)
before = np.cumsum(counts)[:-1]
after = counts.sum() - before
scores = (
    gammaln(before + 1) - (before + 1) * np.log(change + 1) + gammaln(after + 1) - (after + 1) * np.log(101 - change)
)
found, exact = float(trace.posterior["change"].mean()), softmax(scores) @ change
print(f"change: {found:.2f} sampled, {exact:.2f} exactly")
assert abs(found - exact) < 4 * az.mcse(trace)["change"]
