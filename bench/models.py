"""The benchmark models, as a NumPy user would write them. `MODELS[name](datasets.load(name, folder))` builds one."""

import numpy as np
from scipy.special import logsumexp

import mcmc_engine as mc
from bench.datasets import Data, wells_design
from mcmc_engine import logpdf


def normal(data: Data, size: int = 100) -> mc.Model:
    return mc.Model(lambda x: -0.5 * np.sum(x**2), params={"x": mc.Real(size)})


def eight_schools(data: Data) -> mc.Model:
    def log_prior(mu, tau, z):
        return logpdf.normal(mu, 0, 5) + logpdf.cauchy(tau, 0, 5) + np.sum(logpdf.normal(z, 0, 1))

    def log_likelihood(mu, tau, z, y, sigma):
        return logpdf.normal(y, mu + tau * z, sigma)

    return mc.Model(
        log_prior=log_prior,
        log_likelihood={"y": log_likelihood},
        params={"mu": mc.Real(), "tau": mc.Positive(), "z": mc.Real(8)},
        data={"y": data["y"], "sigma": data["sigma"]},
        derived=lambda mu, tau, z: {"theta": mu + tau * z},
    )


def kidiq(data: Data) -> mc.Model:
    def log_density(beta, sigma, kid_score, mom_iq):
        return logpdf.cauchy(sigma, 0, 2.5) + np.sum(logpdf.normal(kid_score, beta[0] + beta[1] * mom_iq, sigma))

    params = {"beta": mc.Real(2), "sigma": mc.Positive()}
    return mc.Model(log_density, params=params, data={name: data[name] for name in ("kid_score", "mom_iq")})


def diamonds(data: Data) -> mc.Model:
    def log_density(b, Intercept, sigma, X, Y):
        centred = X[:, 1:] - X[:, 1:].mean(axis=0)
        prior = np.sum(logpdf.normal(b, 0, 1)) + logpdf.student_t(Intercept, 3, 8, 10)
        prior += logpdf.student_t(sigma, 3, 0, 10)
        return prior + np.sum(logpdf.normal(Y, Intercept + centred @ b, sigma))

    params = {"b": mc.Real(data["X"].shape[1] - 1), "Intercept": mc.Real(), "sigma": mc.Positive()}
    return mc.Model(log_density, params=params, data={"X": data["X"], "Y": data["Y"]})


def low_dim_gauss_mix(data: Data) -> mc.Model:
    def log_density(mu, sigma, theta, y):
        first = np.log(theta) + logpdf.normal(y, mu[0], sigma[0])
        second = np.log1p(-theta) + logpdf.normal(y, mu[1], sigma[1])
        prior = np.sum(logpdf.normal(mu, 0, 2)) + np.sum(logpdf.normal(sigma, 0, 2)) + logpdf.beta(theta, 5, 5)
        return prior + np.sum(np.logaddexp(first, second))

    params = {"mu": mc.Ordered(2), "sigma": mc.Positive(2), "theta": mc.Interval(0, 1)}
    return mc.Model(log_density, params=params, data={"y": data["y"]})


def garch11(data: Data) -> mc.Model:
    """beta1 lies under 1 - alpha1, so it is a share of that, and log(1 - alpha1) keeps its prior flat."""

    def log_density(mu, alpha0, alpha1, share, y, sigma1):
        beta1 = share * (1 - alpha1)

        def step(variance, y_t):
            return alpha0 + alpha1 * (y_t - mu) ** 2 + beta1 * variance, variance

        _, variance = mc.scan(step, sigma1**2, y)
        return np.log1p(-alpha1) + np.sum(logpdf.normal(y, mu, np.sqrt(variance)))

    return mc.Model(
        log_density,
        params={"mu": mc.Real(), "alpha0": mc.Positive(), "alpha1": mc.Interval(0, 1), "share": mc.Interval(0, 1)},
        data={"y": data["y"], "sigma1": data["sigma1"]},
        derived=lambda alpha1, share: {"beta1": share * (1 - alpha1)},
    )


def arK(data: Data) -> mc.Model:
    order = int(data["K"])

    def log_density(alpha, beta, sigma, y):
        mean = alpha
        for k in range(order):
            mean = mean + beta[k] * y[order - 1 - k : len(y) - 1 - k]
        prior = logpdf.normal(alpha, 0, 10) + np.sum(logpdf.normal(beta, 0, 10)) + logpdf.cauchy(sigma, 0, 2.5)
        return prior + np.sum(logpdf.normal(y[order:], mean, sigma))

    params = {"alpha": mc.Real(), "beta": mc.Real(order), "sigma": mc.Positive()}
    return mc.Model(log_density, params=params, data={"y": data["y"]})


def hmm(data: Data) -> mc.Model:
    def log_density(theta1, theta2, mu, y):
        if mu[0] <= 0:
            return -np.inf
        transition = np.log(np.stack([theta1, theta2]))

        def forward(belief, y_t):
            return logsumexp(belief[:, None] + transition, axis=0) + logpdf.normal(y_t, mu, 1), 0.0

        belief, _ = mc.scan(forward, logpdf.normal(y[0], mu, 1), y[1:])
        return logpdf.normal(mu[0], 3, 1) + logpdf.normal(mu[1], 10, 1) + logsumexp(belief)

    params = {"theta1": mc.Simplex(2), "theta2": mc.Simplex(2), "mu": mc.Ordered(2)}
    return mc.Model(log_density, params=params, data={"y": data["y"]})


def gp_regr(data: Data) -> mc.Model:
    def log_density(rho, alpha, sigma, x, y):
        cov = alpha**2 * np.exp(-((x[:, None] - x[None, :]) ** 2) / (2 * rho**2)) + sigma * np.eye(len(x))
        prior = logpdf.gamma(rho, 25, rate=4) + logpdf.normal(alpha, 0, 2) + logpdf.normal(sigma, 0, 1)
        return prior + logpdf.multivariate_normal(y, np.zeros(len(x)), cov)

    params = {"rho": mc.Positive(), "alpha": mc.Positive(), "sigma": mc.Positive()}
    return mc.Model(log_density, params=params, data={"x": data["x"], "y": data["y"]})


def wells(data: Data) -> mc.Model:
    def log_density(b, X, switched):
        return np.sum(logpdf.normal(b, 0, 5)) + np.sum(logpdf.bernoulli_logit(switched, X @ b))

    return mc.Model(log_density, params={"b": mc.Real(4)}, data={"X": wells_design(data), "switched": data["switched"]})


def radon(data: Data) -> mc.Model:
    def log_density(z, b, mu, tau, s, county, floor, log_radon):
        prior = np.sum(logpdf.normal(z, 0, 1)) + logpdf.normal(b, 0, 10) + logpdf.normal(mu, 0, 10)
        prior += logpdf.normal(tau, 0, 1) + logpdf.normal(s, 0, 1)
        return prior + np.sum(logpdf.normal(log_radon, mu + tau * z[county] + b * floor, s))

    return mc.Model(
        log_density,
        params={
            "z": mc.Real(int(data["J"])),
            "b": mc.Real(),
            "mu": mc.Real(),
            "tau": mc.Positive(),
            "s": mc.Positive(),
        },
        data={"county": data["county_idx"] - 1, "floor": data["floor_measure"], "log_radon": data["log_radon"]},
    )


def rats(data: Data) -> mc.Model:
    def log_density(a, b, mu_a, mu_b, tau_y, tau_a, tau_b, rat, x, y):
        prior = logpdf.normal(mu_a, 0, 1000) + logpdf.normal(mu_b, 0, 1000)
        for precision in (tau_y, tau_a, tau_b):
            prior += logpdf.gamma(precision, 0.001, rate=0.001)
        prior += np.sum(logpdf.normal(a, mu_a, tau_a**-0.5)) + np.sum(logpdf.normal(b, mu_b, tau_b**-0.5))
        return prior + np.sum(logpdf.normal(y, a[rat] + b[rat] * x, tau_y**-0.5))

    params = {"a": mc.Real(30), "b": mc.Real(30), "mu_a": mc.Real(), "mu_b": mc.Real()}
    params |= {name: mc.Positive() for name in ("tau_y", "tau_a", "tau_b")}
    columns = {"rat": data["rat"] - 1, "x": data["x"] - data["xbar"], "y": data["y"]}
    return mc.Model(log_density, params=params, data=columns)


def volatility(data: Data) -> mc.Model:
    def log_density(mu, phi, sigma, shocks, y):
        def step(level, shock):
            level = phi * level + sigma * shock
            return level, level

        _, level = mc.scan(step, 0.0, shocks)
        prior = logpdf.normal(mu, 0, 5) + logpdf.normal(sigma, 0, 1) + np.sum(logpdf.normal(shocks, 0, 1))
        return prior + np.sum(logpdf.normal(y, 0, np.exp((mu + level) / 2)))

    params = {"mu": mc.Real(), "phi": mc.Interval(-1, 1), "sigma": mc.Positive(), "shocks": mc.Real(len(data["y"]))}
    return mc.Model(log_density, params=params, data={"y": data["y"]})


MODELS = {
    build.__name__: build
    for build in (
        *(normal, eight_schools, kidiq, wells, radon, diamonds, low_dim_gauss_mix, garch11),
        *(arK, hmm, gp_regr, rats, volatility),
    )
}
