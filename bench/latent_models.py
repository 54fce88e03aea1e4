"""Models with no conditional written, each for us and for JAGS."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

import mcmc_engine as mc
from bench.datasets import Data
from bench.sweeps import JAGS, rats_table
from mcmc_engine import logpdf


class Contest(NamedTuple):
    model: mc.Model
    programs: dict[str, str]  # For JAGS, by the modules that each loads. The best is compared.
    data: Data  # For JAGS.
    judged: list[str]  # The variables whose ESS counts. JAGS monitors these alone, and we keep everything.
    start: Data  # For JAGS.


def pumps(data: Data) -> Contest:
    def log_density(a, b, rate, failures, hours):
        prior = logpdf.exponential(a, 1) + logpdf.gamma(b, 0.1, 1) + np.sum(logpdf.gamma(rate, a, rate=b))
        return prior + np.sum(logpdf.poisson(failures, rate * hours))

    params = {"a": mc.Positive(), "b": mc.Positive(), "rate": mc.Positive(10)}
    return Contest(mc.Model(log_density, params=params, data=data), {"": JAGS["pumps"]}, data, list(params), {})


def rats(data: Data) -> Contest:
    def log_density(a, b, mu_a, mu_b, tau_a, tau_b, tau_y, x, y):
        total = logpdf.normal(mu_a, 0, 1000) + logpdf.normal(mu_b, 0, 1000)
        total += sum(logpdf.gamma(tau, 0.001, rate=0.001) for tau in (tau_a, tau_b, tau_y))
        total += np.sum(logpdf.normal(a, mu_a, tau_a**-0.5)) + np.sum(logpdf.normal(b, mu_b, tau_b**-0.5))
        return total + np.sum(logpdf.normal(y, a[:, None] + b[:, None] * x, tau_y**-0.5))

    params = {"a": mc.Real(30), "b": mc.Real(30), "mu_a": mc.Real(), "mu_b": mc.Real()}
    params |= {name: mc.Positive() for name in ("tau_a", "tau_b", "tau_y")}
    table, start = rats_table(data), {"mu_a": 150, "mu_b": 10, "tau_a": 1, "tau_b": 1, "tau_y": 1}
    start |= {"a": np.full(30, 250), "b": np.full(30, 6)}
    programs = dict.fromkeys(["", "glm"], JAGS["rats"])
    return Contest(mc.Model(log_density, params=params, data=table), programs, table, list(params), start)


def mixture(size: int) -> Contest:
    """JAGS starts in one labelling and stays there, which keeps its steps conjugate."""

    def log_density(z, mu, tau, w, y):
        prior = np.sum(logpdf.normal(mu, 0, 10)) + np.sum(logpdf.gamma(tau, 2, rate=2)) + logpdf.dirichlet(w, 1)
        return prior + np.sum(logpdf.categorical(z, w)) + np.sum(logpdf.normal(y, mu[z], tau[z] ** -0.5))

    rng = np.random.default_rng(0)
    data = {"y": rng.normal(np.where(rng.random(size) < 0.4, -2.0, 2.0))}
    params = {"z": mc.Integer(0, 1, size), "mu": mc.Ordered(2), "tau": mc.Positive(2), "w": mc.Simplex(2)}
    prior = "for (k in 1:2) { mu[k] ~ dnorm(0, 0.01); tau[k] ~ dgamma(2, 2) } w ~ ddirch(c(1, 1))"
    rows = {"": "z[i] ~ dcat(w); y[i] ~ dnorm(mu[z[i]], tau[z[i]])", "mix": "y[i] ~ dnormmix(mu, tau, w)"}
    programs = {modules: f"model {{ {prior}; for (i in 1:length(y)) {{ {row} }} }}" for modules, row in rows.items()}
    start = {"mu": [-2, 2], "tau": [1, 1], "w": [0.4, 0.6]}
    return Contest(mc.Model(log_density, params=params, data=data), programs, data, ["mu", "tau", "w"], start)


def capture(data: Data) -> Contest:
    def log_density(z, omega, p, y):
        return np.sum(logpdf.bernoulli(z, omega)) + np.sum(logpdf.bernoulli(y, z[:, None] * p))

    y = data["y"]
    params = {"z": mc.Integer(0, 1, len(y)), "omega": mc.Interval(0, 1), "p": mc.Interval(0, 1)}
    model = mc.Model(log_density, params=params, data={"y": y}, derived=lambda z: {"N": z.sum()})
    program = """model {
        omega ~ dbeta(1, 1); p ~ dbeta(1, 1); N <- sum(z)
        for (i in 1:M) { z[i] ~ dbern(omega); for (j in 1:T) { y[i, j] ~ dbern(z[i] * p) } } }"""
    return Contest(
        model, {"": program}, {"y": y, "M": len(y), "T": y.shape[1]}, ["omega", "p", "N"], {"z": np.ones(len(y))}
    )


def occupancy(sites: int = 300, visits: int = 4) -> Contest:
    def log_density(z, a, b, forest, wind, y):
        prior = np.sum(logpdf.normal(a, 0, 2)) + np.sum(logpdf.normal(b, 0, 2))
        present = np.sum(logpdf.bernoulli_logit(z, b[0] + b[1] * forest))
        return prior + present + np.sum(logpdf.bernoulli(y, z[:, None] * expit(a[0] + a[1] * wind)))

    rng = np.random.default_rng(0)
    forest, wind = rng.normal(size=sites), rng.normal(size=(sites, visits))
    is_present = rng.random(sites) < expit(0.3 + forest)
    data = {
        "forest": forest,
        "wind": wind,
        "y": is_present[:, None] * (rng.random(wind.shape) < expit(-0.5 - wind)) * 1,
    }
    params = {"z": mc.Integer(0, 1, sites), "a": mc.Real(2), "b": mc.Real(2)}
    model = mc.Model(log_density, params=params, data=data, derived=lambda z: {"occupied": z.sum()})
    program = f"""model {{
        for (k in 1:2) {{ a[k] ~ dnorm(0, 0.25); b[k] ~ dnorm(0, 0.25) }}
        for (i in 1:{sites}) {{
          z[i] ~ dbern(ilogit(b[1] + b[2] * forest[i]))
          for (j in 1:{visits}) {{ y[i, j] ~ dbern(z[i] * ilogit(a[1] + a[2] * wind[i, j])) }} }}
        occupied <- sum(z) }}"""
    return Contest(model, dict.fromkeys(["", "glm"], program), data, ["a", "b", "occupied"], {"z": np.ones(sites)})


def hidden_markov(steps: int = 1000) -> Contest:
    def log_density(z, mu, tau, moves, y):
        prior = np.sum(logpdf.normal(mu, 0, 10)) + logpdf.gamma(tau, 2, rate=2) + np.sum(logpdf.dirichlet(moves, 1))
        return prior + np.sum(logpdf.categorical(z[1:], moves[z[:-1]])) + np.sum(logpdf.normal(y, mu[z], tau**-0.5))

    rng = np.random.default_rng(0)
    states = np.cumsum(rng.choice(3, steps, p=[0.9, 0.05, 0.05])) % 3
    data = {"y": rng.normal(2.0 * (states - 1))}
    params = {"z": mc.Integer(0, 2, steps), "mu": mc.Ordered(3), "tau": mc.Positive(), "moves": mc.Simplex((3, 3))}
    program = """model {
        for (k in 1:3) { mu[k] ~ dnorm(0, 0.01); moves[k, 1:3] ~ ddirch(c(1, 1, 1)) }
        tau ~ dgamma(2, 2); z[1] ~ dcat(c(1, 1, 1))
        for (t in 2:length(y)) { z[t] ~ dcat(moves[z[t - 1], ]) }
        for (t in 1:length(y)) { y[t] ~ dnorm(mu[z[t]], tau) } }"""
    model, start = mc.Model(log_density, params=params, data=data), {"mu": [-2, 0, 2], "tau": 1, "z": states + 1}
    return Contest(model, {"": program}, data, ["mu", "tau", "moves"], start)


def selection(rows: int = 200, predictors: int = 100) -> Contest:
    """Kuo and Mallick's form. `effect` is judged, and `size` is the number of predictors that are included."""

    def log_density(included, beta, share, tau, X, y):
        prior = np.sum(logpdf.normal(beta, 0, 1)) + logpdf.beta(share, 1, 5) + logpdf.gamma(tau, 2, rate=2)
        prior += np.sum(logpdf.bernoulli(included, share))
        return prior + np.sum(logpdf.normal(y, X @ (included * beta), tau**-0.5))

    def derived(included, beta):
        return {"effect": included * beta, "size": included.sum()}

    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, predictors))
    data = {"X": X, "y": rng.normal(X[:, :5] @ [1, -1, 0.7, -0.7, 0.5])}
    params = {"included": mc.Integer(0, 1, predictors), "beta": mc.Real(predictors)}
    params |= {"share": mc.Interval(0, 1), "tau": mc.Positive()}
    program = f"""model {{
        for (j in 1:{predictors}) {{
          included[j] ~ dbern(share); beta[j] ~ dnorm(0, 1); effect[j] <- included[j] * beta[j] }}
        share ~ dbeta(1, 5); tau ~ dgamma(2, 2); size <- sum(included); mean <- X %*% effect
        for (i in 1:{rows}) {{ y[i] ~ dnorm(mean[i], tau) }} }}"""
    model = mc.Model(log_density, params=params, data=data, derived=derived)
    return Contest(model, dict.fromkeys(["", "glm"], program), data, ["effect", "size", "share", "tau"], {})


def lattice(size: int) -> mc.Model:
    """A noisy image of two colours, with 20 columns."""

    def log_density(z, mu, y):
        agreements = np.sum(z[1:] == z[:-1]) + np.sum(z[:, 1:] == z[:, :-1])
        return 0.6 * agreements + np.sum(logpdf.normal(mu, [-1, 1], 1)) + np.sum(logpdf.normal(y, mu[z], 1))

    y = np.random.default_rng(0).normal(np.sign(np.arange(20) - 9.5), size=(size // 20, 20))
    return mc.Model(log_density, params={"z": mc.Integer(0, 1, y.shape), "mu": mc.Ordered(2)}, data={"y": y})


def abundance(sites: int) -> mc.Model:
    """Royle's N-mixture: repeated counts of an unknown number at each site."""

    def log_density(n, mean, p, y):
        prior = logpdf.gamma(mean, 2, rate=0.1) + np.sum(logpdf.poisson(n, mean))
        return prior + np.sum(logpdf.binomial(y, n[:, None], p))

    rng = np.random.default_rng(0)
    params = {"n": mc.Integer(0, np.inf, sites), "mean": mc.Positive(), "p": mc.Interval(0, 1)}
    return mc.Model(log_density, params=params, data={"y": rng.binomial(rng.poisson(10, (sites, 1)), 0.7, (sites, 4))})
