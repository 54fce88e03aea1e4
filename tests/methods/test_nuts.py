import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mcmc_engine as mc
from bench import models
from mcmc_engine import logpdf
from mcmc_engine.methods.low_rank import solve_metric
from tests.exact import assert_follows, assert_mean

quiet = pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")


@given(seed=st.integers(0, 10**6), size=st.integers(2, 12))
def test_more_draws_than_dimensions_recover_a_gaussian_exactly(seed, size):
    rng = np.random.default_rng(seed)
    root = np.linalg.qr(rng.normal(size=(size, size)))[0] * rng.uniform(0.3, 3, size)
    covariance, x = root @ root.T, rng.normal(size=(2 * size + 2, size))  # The draws need not follow the target.
    axes, variances = solve_metric(x, -x @ np.linalg.inv(covariance))
    np.testing.assert_allclose(axes.T * variances @ axes, covariance, atol=1e-3)


@pytest.mark.parametrize(("size", "shared"), [(30, 0.0), (30, 0.999), (300, 0.99)])
def test_the_metric_takes_up_correlation_by_itself(size, shared):
    def density(x, shared):
        return -0.5 * (np.sum(x**2) - shared * np.sum(x) ** 2 / (1 - shared + shared * len(x))) / (1 - shared)

    trace = mc.sample(mc.Model(density, params={"x": mc.Real(size)}, data={"shared": shared}), draws=1000, seed=1)
    assert trace.sample_stats["n_steps"].mean() < (10 if size < 100 else 32)
    assert_mean((trace.posterior["x"] ** 2).mean("x_dim_0"), 1)


def test_a_constant_gradient_far_from_the_mode_leaves_a_finite_metric():
    model = mc.Model(lambda x: logpdf.laplace(x, 0, 1), params={"x": mc.Real()})
    assert_follows(mc.sample(model, init={"x": -50}, ess=5000, seed=1).posterior["x"], stats.laplace())


@quiet
def test_u_turns_between_subtrees_are_seen():
    model = models.normal({}, 200)
    for size in np.arange(0.05, 0.501, 0.01):
        trace = mc.sample(model, mc.NUTS(step_size=size), warmup=20, draws=100, chains=1, seed=1)
        assert not trace.sample_stats["reached_max_treedepth"].any()
        assert trace.sample_stats["n_steps"].max() * size < 4 * np.pi


def test_steps_taken_in_parts_leave_the_target_invariant():
    """One transition from each of many exact draws of a funnel, at a step size that is often unstable."""

    def simulate(rng):
        v = rng.normal(0, 1.5)
        return {"v": v, "x": rng.normal(0, np.exp(v / 2), 3)}

    def density(v, x):
        return logpdf.normal(v, 0, 1.5) + np.sum(logpdf.normal(x, 0, np.exp(v / 2)))

    model = mc.Model(density, params={"v": mc.Real(), "x": mc.Real(3)})
    assert mc.check_gibbs(model, mc.NUTS(step_size=1.6), simulate, replicates=30_000)


def masked(x):
    """A standard normal, through an array whose length depends on x."""
    both = np.array([x, -x])
    return -0.5 * np.sum(both[both > 0] ** 2)


def test_without_a_gradient_the_line_in_the_way_is_named():
    model = mc.Model(masked, params={"x": mc.Real()})
    with pytest.warns(mc.PerformanceWarning, match="both > 0"):
        assert mc.sample(model, seed=1).posterior.attrs["method"] == "Metropolis"
    with pytest.raises(mc.ModelError, match="both > 0"):
        mc.sample(model, mc.NUTS())


def test_a_users_gradient_gives_nuts_to_the_other_routes():
    model = mc.Model(masked, params={"x": mc.Positive()}, gradient=lambda x: {"x": -x})
    posterior = mc.sample(model, ess=4000, seed=1).posterior
    assert posterior.attrs["method"] == "NUTS"
    assert_follows(posterior["x"], stats.halfnorm())


def test_simulation_based_calibration_on_a_hierarchical_model():
    """Talts et al. (2018): the rank of the truth among the draws is uniform."""

    def density(mu, tau, z, y):
        prior = logpdf.normal(mu, 0, 2) + logpdf.normal(tau, 0, 1.5) + np.sum(logpdf.normal(z, 0, 1))
        return prior + np.sum(logpdf.normal(y, mu + tau * z, 1))

    model = mc.Model(density, params={"mu": mc.Real(), "tau": mc.Positive(), "z": mc.Real(6)}, data={"y": np.zeros(6)})
    rng, ranks = np.random.default_rng(0), []
    for seed in range(400):
        truth = {"mu": rng.normal(0, 2), "tau": abs(rng.normal(0, 1.5)), "z": rng.normal(size=6)}
        y = rng.normal(truth["mu"] + truth["tau"] * truth["z"])
        with warnings.catch_warnings(action="ignore", category=mc.ConvergenceWarning):
            trace = mc.sample(model.with_data(y=y), draws=7, thin=20, chains=1, seed=seed)
        below = [np.sum(trace.posterior[name].values[0] < truth[name], axis=0).flat[0] for name in truth]
        ranks.append([*below, np.sum(trace.sample_stats["lp"].values < density(**truth, y=y))])
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column, minlength=8)).pvalue > 1e-3
