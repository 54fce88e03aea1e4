"""`Model.explain` says what the engine has found, and what `sample` then does."""

import math
import warnings

import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_engine.PerformanceWarning")

X = {"x": mc.Real()}


def section(model, title):
    lines = model.explain().splitlines()
    following = [*lines[lines.index(title) + 1 :], "end"]
    return [line.strip() for line in following[: [line[0] == " " for line in following].index(False)]]


def test_one_density_shows_what_a_prior_and_a_likelihood_do():
    def log_prior(mu, tau, theta):
        return stats.norm.logpdf(mu, 0, 5) + logpdf.cauchy(tau, 0, 5) + logpdf.normal(theta, mu, tau).sum()

    def log_likelihood(theta, group, y):
        return logpdf.normal(y, theta[group], 2)

    def log_density(mu, tau, theta, group, y):
        return log_prior(mu, tau, theta) + log_likelihood(theta, group, y).sum()

    params = {"mu": mc.Real(), "tau": mc.Positive(), "theta": mc.Real(4)}
    parts = {"params": params, "data": {"group": np.arange(100) % 4, "y": np.sin(np.arange(100))}}
    whole, split = mc.Model(log_density, **parts), mc.Model(log_prior=log_prior, log_likelihood=log_likelihood, **parts)
    for model in (whole, split):
        assert section(model, "Variables") == [
            "mu ~ normal",
            "tau ~ cauchy",
            "theta[4] ~ normal, given mu, tau",
            "y[100] ~ normal, observed, given theta (a row reads 1 of 4)",
        ]
    assert section(split, "Functions") == ["log_prior: traced", "log_likelihood: traced"]
    assert section(whole, "Folded") == ["log_density: 100 squared residuals became 4 group mean(s) and a QR factor"]
    assert repr(whole.explain()) == whole.explain()
    assert "y[60] ~" in whole.with_data(group=np.arange(60) % 4, y=np.arange(60.0)).explain()


def test_loops_parts_and_plain_terms():
    def log_density(lambda_, walk, spare, counts):
        total = logpdf.gamma(lambda_, 2, 1) - spare**2
        for t in range(1, 5):
            total += logpdf.normal(walk[t], walk[t - 1], lambda_) + logpdf.poisson_log(counts[t], walk[t])
        return total + logpdf.normal(walk[0], 0, 1)

    params = {"lambda": mc.Positive(), "walk": mc.Real(5), "spare": mc.Real()}
    assert section(mc.Model(log_density, params=params, data={"counts": [0, 2, 2, 1, 2]}), "Variables") == [
        "lambda ~ gamma",
        "walk[5] ~ normal in 4 element(s), given lambda, walk (a row reads 2 of 5)",
        "walk[5] ~ normal in 1 element(s)",
        "spare: no factor",
        "counts[5] ~ poisson_log in 4 element(s), observed, given walk (a row reads 1 of 5)",
        "log_density has terms that are no factor, in spare.",
    ]


def test_repeated_rows_and_merged_logs():
    data = {"y": np.arange(300) % 2, "dose": np.arange(300) % 15 / 10}
    model = mc.Model(lambda x, y, dose: logpdf.bernoulli_logit(y, x * dose).sum() - x**2, params=X, data=data)
    assert "log_density: 300 rows became 30 distinct row(s) and their counts" in section(model, "Folded")
    model = model.with_data(dose=np.arange(300) / 300)
    assert section(model, "Folded") == ["log_density: 300 logs became logs of products"]


def halved(x):
    while abs(x) > 50:
        x = x / 2
    return -(x**2)


def masked(x):
    knots = np.arange(3.0)
    return -(x**2) - knots[knots < x].sum()


def handled(x):
    try:
        return -(x**2)
    except OverflowError:
        return -np.inf


CHOICES = {
    "smooth": (lambda x: -(x**2), X, {}, "traced", "NUTS", "has a gradient"),
    "while": (halved, X, {}, "traced", "NUTS", "has a gradient"),
    "mask": (masked, X, {}, "Numba, since a mask", "Metropolis", "knots < x"),
    "try": (handled, X, {}, "Python, since a handler", "Metropolis", "needs a gradient"),
    "jit=False": (lambda x: -(x**2), X, {"jit": False}, "Python, as jit=False asks", "Metropolis", "jit=False"),
    "staircase": (lambda x: -np.floor(abs(x) * 3), X, {}, "traced", "Slice", "jumps with x"),
    "label": (lambda x, k: -((x - k) ** 2), X | {"k": mc.Integer(0, 3)}, {}, "traced", "NUTS", "table for k"),
    "count": (lambda x, k: -(x**4) - k, X | {"k": mc.Integer(0, np.inf)}, {}, "traced", "Gibbs", "Slice for x"),
}


@pytest.mark.parametrize("name", CHOICES)
def test_the_route_and_the_method_are_those_of_a_run(name):
    function, params, options, route, method, reason = CHOICES[name]
    model = mc.Model(function, params=params, **options)
    (line,), said = section(model, "Functions"), " ".join(section(model, "Default method"))
    assert line.startswith(f"log_density: {route}")
    assert ("in Python" in repr(model)) == route.startswith("Python")
    assert said.startswith(method) and reason in said
    assert ("x: not known" in model.explain()) == (route != "traced")
    with warnings.catch_warnings(action="ignore", category=mc.ConvergenceWarning):
        assert mc.sample(model, draws=10, seed=1).posterior.attrs["method"].startswith(method)


def test_models_that_cannot_be_sampled_yet():
    assert "no density" in mc.Model(params=X).explain()
    waiting = mc.Model(lambda x: math.log(x - 1e9) - x, params=X)
    assert "not compiled yet" in waiting.explain() and "`init`" in waiting.explain()


def test_it_names_what_is_rescaled(schools):
    assert "NUTS rescales z," in schools.explain()
