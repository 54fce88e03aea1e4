"""Hierarchies are sampled as they are written, centred or not, whatever the strength of their data."""

import warnings
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax

import mcmc_engine as mc
from bench import datasets, hard_models
from mcmc_engine import logpdf
from mcmc_engine.model.state import State
from mcmc_engine.model.targets import rescaled_target
from mcmc_kernels.rescaling import Parabolas
from mcmc_kernels.samplers.parabolas import fit_parabolas
from tests.exact import SUITE_LIMIT, assert_follows, assert_mean

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")

GROUPS = 6
SCORES = np.array([1.4, -0.3, 0.2, -1.1, 0.6, -0.9])
TWICE = np.tile(np.arange(GROUPS), 2)
CORRELATIONS = 0.6 ** np.abs(np.subtract.outer(np.arange(3), np.arange(3)))
ROOT = np.linalg.cholesky(CORRELATIONS)


def normal(x, mu, sigma):
    return np.sum(logpdf.normal(x, mu, sigma))


def in_a_loop(x, mu, tau, y, noise):
    return sum(logpdf.normal(x[j], mu, tau) + logpdf.normal(y[j], x[j], noise) for j in range(GROUPS))


def pairs_centred(x, mu, tau, y, noise):
    prior = logpdf.multivariate_normal(x.reshape(2, 3), mu + np.zeros(3), tau**2 * CORRELATIONS)
    return np.sum(prior) + normal(y, x, noise)


def pairs_by_factor(x, mu, tau, y, noise):
    prior = logpdf.multivariate_normal_cholesky(x.reshape(2, 3), mu + np.zeros(3), tau * ROOT)
    return np.sum(prior) + normal(y, x, noise)


def pairs_non_centred(x, mu, tau, y, noise):
    return normal(x, 0, 1) + normal(y.reshape(2, 3), mu + x.reshape(2, 3) @ (tau * ROOT).T, noise)


# Each is a normal hierarchy for y, whose effects are independent unless its name begins with "pairs".
FORMS = {
    "centred": lambda x, mu, tau, y, noise: normal(x, mu, tau) + normal(y, x, noise),
    "SciPy's": lambda x, mu, tau, y, noise: stats.norm(mu, tau).logpdf(x).sum() + normal(y, x, noise),
    "by a precision": lambda x, mu, tau, y, noise: normal(x, mu, (tau**-2) ** -0.5) + normal(y, x, noise),
    "log-normal": lambda x, mu, tau, y, noise: np.sum(logpdf.lognormal(x, mu, tau)) + normal(y, np.log(x), noise),
    "non-centred": lambda x, mu, tau, y, noise: normal(x, 0, 1) + normal(y, mu + tau * x, noise),
    "non-centred, by a precision": lambda x, mu, tau, y, noise: (
        normal(x, 0, 1) + normal(y, mu + x / np.sqrt(tau**-2), noise)
    ),
    "non-centred, by rows": lambda x, mu, tau, y, noise: (
        normal(x, 0, 1) + normal(y[TWICE], mu + tau * x[TWICE], noise * 2**0.5)
    ),
    "in a loop": in_a_loop,
    "pairs, centred": pairs_centred,
    "pairs, by a factor": pairs_by_factor,
    "pairs, non-centred": pairs_non_centred,
}


@cache
def build(form):
    def density(x, mu, tau, y, noise):
        return logpdf.normal(mu, 0, 2) + logpdf.normal(tau, 0, 1) + FORMS[form](x, mu, tau, y, noise)

    params = {"x": (mc.Positive if form == "log-normal" else mc.Real)(GROUPS), "mu": mc.Real(), "tau": mc.Positive()}
    return mc.Model(density, params=params, data={"y": SCORES, "noise": 1.0})


def exact_tau(form, noise):
    """A grid, and the posterior mass at each point of it, with everything else integrated out."""
    grid = np.arange(0.0025, 6, 0.005)
    shape = np.kron(np.eye(2), CORRELATIONS) if form.startswith("pairs") else np.eye(GROUPS)
    covariances = 4 + grid[:, None, None] ** 2 * shape + noise**2 * np.eye(GROUPS)
    squares = np.linalg.solve(covariances, SCORES) @ SCORES
    return grid, softmax(-0.5 * (grid**2 + squares + np.linalg.slogdet(covariances)[1]))


@pytest.mark.parametrize("noise", [3.0, 0.6, 0.003], ids=["weak", "middling", "strong"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_exact_posterior_in_short_trajectories(form, noise):
    trace = mc.sample(build(form).with_data(noise=noise), draws=4000, seed=1)
    tau, (grid, masses) = trace.posterior["tau"].values, exact_tau(form, noise)
    assert trace.posterior.attrs["rescaled"] == ["x"] and set(trace.posterior.data_vars) == {"x", "mu", "tau"}
    assert trace.sample_stats["n_steps"].mean() < 16
    assert_mean(tau, masses @ grid, SUITE_LIMIT)
    neck = np.searchsorted(np.cumsum(masses), 0.03)
    assert_mean(tau < grid[neck] + 0.0025, masses[: neck + 1].sum(), SUITE_LIMIT)


@cache
def nested():
    def density(top, spread, middle, low, noise, z):
        prior = (
            logpdf.normal(top, 0, 1) + np.sum(logpdf.lognormal(spread, top, 0.5 + noise)) + logpdf.gamma(noise, 9, 0.1)
        )
        prior += normal(middle, top, spread[0]) + normal(low, middle[TWICE], spread[1]) + normal(z, 0, 1)
        return prior + normal(np.tile(SCORES, 2), low + spread[2] * z, noise)

    params = {"low": mc.Real(12), "z": mc.Real(12), "middle": mc.Real(6), "spread": mc.Positive(3)}
    return mc.Model(density, params=params | {"top": mc.Real(), "noise": mc.Positive()})


@given(form=st.sampled_from([*FORMS, "nested"]), seed=st.integers(0, 10**6))
def test_the_map_has_the_jacobian_the_gradient_and_the_inverse_that_it_claims(form, seed):
    model, rng = nested() if form == "nested" else build(form), np.random.default_rng(seed)
    state = State(model, np.random.SeedSequence(0))
    target = rescaled_target(state, tuple(model.params))
    for array in (target.parabolas.information, target.parabolas.slope, target.parabolas.centre):
        array[:] = rng.uniform(0, 2, array.size)

    def at(position):
        target.trial[:] = position
        return np.append(target().trial_log_density, state.point.values)

    position = rng.uniform(-0.7, 0.7, target.trial.size)
    slopes = np.array([at(position + step) - at(position - step) for step in 1e-6 * np.eye(position.size)]) / 2e-6
    at(position)
    np.testing.assert_allclose(target.trial_gradient, slopes[:, 0], rtol=1e-5, atol=1e-5)
    assert target.trial_log_jacobian == pytest.approx(np.linalg.slogdet(slopes[:, 1:])[1], abs=1e-5)
    np.testing.assert_allclose(target.transform().position, position, atol=1e-9)


@pytest.mark.parametrize("form", [form for form in FORMS if form.startswith("pairs")])
def test_long_groups_are_rescaled_by_matrices_as_short_ones_are_by_members(form, monkeypatch):
    def outputs():
        model, rng = mc.Model(**build(form).arguments()), np.random.default_rng(0)
        target = rescaled_target(State(model, np.random.SeedSequence(0)), tuple(model.params))
        for array in (target.parabolas.information, target.parabolas.slope, target.parabolas.centre, target.trial):
            array[:] = rng.uniform(0, 1, array.size)
        found = [target().trial_log_density, *target.trial_gradient, *target.point.values]
        return [*found, *target.transform().position, *target.observation.ravel()]

    by_members = outputs()
    monkeypatch.setattr("mcmc_engine.model.conditionals._SHORT_GROUP", 1)
    np.testing.assert_allclose(outputs(), by_members, rtol=1e-9)


def test_levels_come_after_their_parents():
    assert mc.sample(nested(), seed=1).posterior.attrs["rescaled"] == ["spread", "middle", "low", "z"]


@given(seed=st.integers(0, 10**6))
def test_a_parabola_is_recovered_from_any_draws(seed):
    rng = np.random.default_rng(seed)
    information, top = 10 ** rng.uniform(-3, 3, 4), rng.normal(0, 100, 4)
    places, (sds, weights) = top + rng.normal(1, 1, (30, 4)), rng.uniform(1, 1.5, (2, 30, 4))
    found = Parabolas(information=np.zeros(4), slope=np.zeros(4), centre=np.zeros(4))
    pulls = sds * weights**2 * information * (top - places)
    fit_parabolas(np.stack([sds, places, sds, weights, pulls], 1), found, np.zeros(1, int))
    np.testing.assert_allclose([found.information, found.centre + found.slope / found.information], [information, top])


def test_an_effect_that_hardly_moves_is_not_thought_well_known():
    rng, tiny = np.random.default_rng(0), np.full((200, 4), 1e-5)
    found = Parabolas(information=np.zeros(4), slope=np.zeros(4), centre=np.zeros(4))
    scores, noise = rng.normal(size=(2, 200, 4))
    fit_parabolas(
        np.stack([tiny, tiny * scores, tiny, np.ones((200, 4)), 3 * tiny * noise], 1), found, np.zeros(1, int)
    )
    np.testing.assert_allclose(found.information, 9, rtol=0.4)


def test_effects_that_the_data_pin_only_in_sums_stay_non_centred():
    def density(z, q, y):
        return normal(z, 0, 1) + normal(y, np.cumsum(q * z), 1) + logpdf.normal(q, 0, 1)

    rng = np.random.default_rng(0)
    y = rng.normal(np.cumsum(rng.normal(0, 0.2, 200)))
    model = mc.Model(density, params={"z": mc.Real(200), "q": mc.Positive()}, data={"y": y})
    grid = np.arange(0.005, 1, 0.005)
    variances, axes = np.linalg.eigh(np.minimum.outer(*2 * [np.arange(1.0, 201)]))
    totals = 1 + grid[:, None] ** 2 * variances
    masses = softmax(-0.5 * (grid**2 + np.sum((y @ axes) ** 2 / totals + np.log(totals), axis=1)))
    q = mc.sample(model, seed=1).posterior["q"]
    assert q.sizes["draw"] < 4000
    assert_mean(q, masses @ grid)


def test_crossed_effects_with_one_intercept_converge_in_short_trajectories():
    rng, sizes = np.random.default_rng(1), {"a": 4, "b": 5, "c": 6, "d": 30}
    levels = np.array([rng.integers(0, size, 3000) for size in sizes.values()])
    effects = [rng.normal(0, 0.15, size)[level] for size, level in zip(sizes.values(), levels, strict=True)]
    y = rng.normal(0.5 + sum(effects), 1)

    def density(mu, a, b, c, d, sds):
        prior = sum(logpdf.normal(effect, 0, sd).sum() for effect, sd in zip((a, b, c, d), sds, strict=True))
        mean = mu + a[levels[0]] + b[levels[1]] + c[levels[2]] + d[levels[3]]
        return prior - sds.sum() + logpdf.normal(mu, 0, 10) + logpdf.normal(y, mean, 1).sum()

    params = {"mu": mc.Real(), "sds": mc.Positive(4)} | {name: mc.Real(size) for name, size in sizes.items()}
    model = mc.Model(density, params=params)
    for seed in range(3):
        assert mc.sample(model, seed=seed).sample_stats["n_steps"].mean() < 16


def test_neals_funnel_needs_no_second_warmup():
    def density(v, x):
        return logpdf.normal(v, 0, 3) + normal(x, 0, np.exp(v / 2))

    posterior = mc.sample(mc.Model(density, params={"v": mc.Real(), "x": mc.Real(9)}), seed=1).posterior
    assert posterior.attrs["warmup"] < 500
    assert_follows(posterior["v"], stats.norm(0, 3))


def test_centred_eight_schools():
    data = {name: np.array(values) for name, values in datasets.EIGHT_SCHOOLS.items()}
    grid = np.arange(0.005, 200, 0.01)
    covariances = 25 + np.eye(8) * (grid[:, None, None] ** 2 + data["sigma"] ** 2)
    squares = np.linalg.solve(covariances, data["y"]) @ data["y"]
    masses = softmax(stats.cauchy(0, 5).logpdf(grid) - 0.5 * (squares + np.linalg.slogdet(covariances)[1]))
    tau = mc.sample(hard_models.eight_schools_centered(data | {"J": 8}), ess=8000, seed=1).posterior["tau"]
    assert_mean(tau, masses @ grid)
    assert_mean(tau < 0.2, masses[:20].sum())


@pytest.mark.parametrize(
    "method", [mc.Gibbs({("x", "tau"): mc.NUTS()}), mc.Gibbs({"x": mc.NUTS()})], ids=["with", "without"]
)
def test_in_a_sweep_with_or_without_the_scale(method):
    grid, masses = exact_tau("centred", 0.3)
    tau = mc.sample(build("centred").with_data(noise=0.3), method, ess=4000, seed=1).posterior["tau"]
    assert_mean(tau, masses @ grid)


def test_in_a_sweep_that_moves_the_mean_in_another_block():
    """The effects must stay where they are as the mean moves, though their coordinates then change."""

    def log_density(mu, tau, x):
        return logpdf.normal(mu, 0, 1) + logpdf.lognormal(tau, 0, 0.3) + normal(x, mu, tau)

    model = mc.Model(log_density, params={"mu": mc.Real(), "tau": mc.Positive(), "x": mc.Real(3)})
    draws = mc.sample(model, mc.Gibbs({("x", "tau"): mc.NUTS()}), draws=10_000, thin=3, seed=1).posterior
    assert_follows(draws["mu"], stats.norm())


NOT_HIERARCHIES = {
    "a regression": lambda x, s: normal(x, 0, 5) + normal(SCORES, x[0] + x[1] * SCORES[::-1], s),
    "a random walk": lambda x, s: logpdf.normal(x[0], 0, 1) + normal(x[1:], x[:-1], s),
    "half of a prior": lambda x, s: 0.5 * normal(x, 0, s),
    "a spread that reads the effects": lambda x, s: normal(x, 0, s + x[::-1] ** 2),
}


@pytest.mark.parametrize("name", NOT_HIERARCHIES)
def test_what_is_left_as_it_is_written(name):
    model = mc.Model(NOT_HIERARCHIES[name], params={"x": mc.Real(GROUPS), "s": mc.Positive()})
    assert model.structure.effects(("x", "s")) == []


@pytest.mark.parametrize("noise", [5.0, 0.02], ids=["weak", "strong"])
def test_simulation_based_calibration_on_a_centred_hierarchy(noise):
    """Talts et al. (2018): the rank of the truth among the draws is uniform."""
    model, rng, ranks = build("centred"), np.random.default_rng(0), []
    for seed in range(300):
        mu, tau = rng.normal(0, 2), abs(rng.normal())
        truth = {"mu": mu, "tau": tau, "x": rng.normal(mu, tau, GROUPS)}
        given_data = model.with_data(y=rng.normal(truth["x"], noise), noise=noise)
        with warnings.catch_warnings(action="ignore", category=mc.ConvergenceWarning):
            trace = mc.sample(given_data, draws=7, thin=20, chains=1, seed=seed)
        below = [np.sum(trace.posterior[name].values[0] < truth[name], axis=0).flat[0] for name in truth]
        ranks.append([*below, np.sum(trace.sample_stats["lp"].values < given_data.log_density(**truth))])
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column, minlength=8)).pvalue > 1e-3
