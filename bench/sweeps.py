"""Three models with their exact conditionals, for us and for JAGS."""

import numpy as np

import mcmc_engine as mc
from bench.datasets import Data, wells_design
from mcmc_engine import logpdf

Sweep = tuple[mc.Model, mc.Gibbs, list[str]]  # With the variables to record.


def pumps(data: Data) -> Sweep:
    def log_prior(a, b, rate):
        return -a + logpdf.gamma(b, 0.1, 1) + np.sum(logpdf.gamma(rate, a, rate=b))

    def draw_rate(rng, a, b, failures, hours):
        return rng.gamma(a + failures, rate=b + hours)

    def draw_b(rng, a, rate):
        return rng.gamma(0.1 + len(rate) * a, rate=1 + rate.sum())

    model = mc.Model(
        log_prior=log_prior,
        log_likelihood={"failures": lambda rate, failures, hours: logpdf.poisson(failures, rate * hours)},
        params={"a": mc.Positive(), "b": mc.Positive(), "rate": mc.Positive(10)},
        data=data,
    )
    return model, mc.Gibbs({"rate": draw_rate, "b": draw_b, "a": mc.Slice()}), ["a", "b", "rate"]


def rats(data: Data) -> Sweep:
    def draw_a(rng, b, mu_a, tau_a, tau_y, x, y):
        precision = tau_a + len(x) * tau_y
        return rng.normal((tau_a * mu_a + tau_y * (y.sum(axis=1) - b * x.sum())) / precision, precision**-0.5)

    def draw_b(rng, a, mu_b, tau_b, tau_y, x, y):
        precision = tau_b + tau_y * (x @ x)
        return rng.normal((tau_b * mu_b + tau_y * (y @ x - a * x.sum())) / precision, precision**-0.5)

    def group(rng, effects, tau):
        precision = 1e-6 + len(effects) * tau
        mean = rng.normal(tau * effects.sum() / precision, precision**-0.5)
        return mean, rng.gamma(0.001 + len(effects) / 2, rate=0.001 + np.sum((effects - mean) ** 2) / 2)

    def draw_tau_y(rng, a, b, x, y):
        squares = np.sum((y - a[:, None] - b[:, None] * x) ** 2)
        return rng.gamma(0.001 + y.size / 2, rate=0.001 + squares / 2)

    params = {"a": mc.Real(30), "b": mc.Real(30), "mu_a": mc.Real(), "mu_b": mc.Real()}
    params |= {name: mc.Positive() for name in ("tau_a", "tau_b", "tau_y")}
    steps = {
        "a": draw_a,
        "b": draw_b,
        ("mu_a", "tau_a"): lambda rng, a, tau_a: group(rng, a, tau_a),
        ("mu_b", "tau_b"): lambda rng, b, tau_b: group(rng, b, tau_b),
        "tau_y": draw_tau_y,
    }
    return mc.Model(params=params, data=rats_table(data)), mc.Gibbs(steps), list(params)


def rats_table(data: Data) -> Data:
    order = np.lexsort([data["x"], data["rat"]])
    return {
        "x": (data["x"][order][:5] - data["xbar"]).astype(float),
        "y": data["y"][order].reshape(30, 5).astype(float),
    }


def wells(data: Data) -> Sweep:
    def draw_omega(rng, b, X):
        return rng.polya_gamma(1, X @ b)

    def draw_b(rng, omega, Xt, pull):
        return rng.multivariate_normal(precision=(Xt * omega) @ Xt.T + np.eye(4) / 25, linear=pull)

    X = wells_design(data)
    arrays = {"X": X, "Xt": X.T, "pull": X.T @ (data["switched"] - 0.5)}
    model = mc.Model(params={"b": mc.Real(4), "omega": mc.Positive(len(X))}, data=arrays)
    return model, mc.Gibbs({"omega": draw_omega, "b": draw_b}), ["b"]


JAGS = {
    "pumps": """model {
        for (i in 1:10) { rate[i] ~ dgamma(a, b); failures[i] ~ dpois(rate[i] * hours[i]) }
        a ~ dexp(1); b ~ dgamma(0.1, 1) }""",
    "rats": """model {
        for (i in 1:30) {
          a[i] ~ dnorm(mu_a, tau_a); b[i] ~ dnorm(mu_b, tau_b)
          for (t in 1:5) { y[i, t] ~ dnorm(a[i] + b[i] * x[t], tau_y) } }
        mu_a ~ dnorm(0, 1e-6); mu_b ~ dnorm(0, 1e-6)
        tau_a ~ dgamma(0.001, 0.001); tau_b ~ dgamma(0.001, 0.001); tau_y ~ dgamma(0.001, 0.001) }""",
    "wells": """model {
        for (i in 1:length(y)) { y[i] ~ dbern(p[i]); logit(p[i]) <- inprod(X[i, ], b) }
        for (k in 1:4) { b[k] ~ dnorm(0, 0.04) } }""",
}


def jags_data(name: str, data: Data) -> Data:
    return (
        data
        if name == "pumps"
        else rats_table(data)
        if name == "rats"
        else {"X": wells_design(data), "y": data["switched"]}
    )
