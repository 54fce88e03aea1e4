"""The effect of coaching in eight schools (Rubin 1981): a hierarchical model, from a NumPy function to a plot."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np

import mcmc_engine as mc
from mcmc_engine import logpdf


def log_prior(mu, tau, z):
    return logpdf.normal(mu, 0, 5) + logpdf.cauchy(tau, 0, 5) + np.sum(logpdf.normal(z, 0, 1))


def log_likelihood(mu, tau, z, y, sigma):
    return logpdf.normal(y, mu + tau * z, sigma)


model = mc.Model(
    log_prior=log_prior,
    log_likelihood={"y": log_likelihood},
    params={"mu": mc.Real(), "tau": mc.Positive(), "z": mc.Real(8)},
    data={"y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]},
    derived=lambda mu, tau, z: {"theta": mu + tau * z},
    dims={name: ["school"] for name in ("z", "theta", "y", "sigma")},
    coords={"school": list("ABCDEFGH")},
)
trace = mc.sample(model, seed=1)
print(az.summary(trace, var_names=["mu", "tau", "theta"]))

az.plot_trace(trace, var_names=["mu", "tau"])
plt.savefig("eight_schools.png", bbox_inches="tight")
print("Saved eight_schools.png")
