"""The effect of coaching in eight schools (Rubin 1981): a hierarchical model, from a NumPy function to a plot."""

import warnings

import matplotlib.pyplot as plt
import pandas as pd

import mcmc_engine as mc
from mcmc_engine import logpdf

# ArviZ 0.23, the latest for Python 3.11, announces its next version when it is imported.
with warnings.catch_warnings(action="ignore", category=FutureWarning):
    import arviz as az

schools = pd.DataFrame(
    {"school": list("ABCDEFGH"), "y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}
)


def log_density(mu, tau, theta, school, y, sigma):
    prior = logpdf.normal(mu, 0, 5) + logpdf.cauchy(tau, 0, 5) + logpdf.normal(theta, mu, tau).sum()
    return prior + logpdf.normal(y, theta[school], sigma).sum()


params = {"mu": mc.Real(), "tau": mc.Positive(), "theta": mc.Real(dims="school")}
trace = mc.sample(mc.Model(log_density, params=params, data=schools), seed=1)
print(az.summary(trace).to_string())

with plt.rc_context({"figure.constrained_layout.use": True}):
    az.plot_trace(trace, var_names=["mu", "tau"])
    plt.savefig("eight_schools.png")
print("Saved eight_schools.png")
