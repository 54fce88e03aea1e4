import numpy as np
import pytest
from scipy import integrate, stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.analysis import prior as prior_module
from tests import gaussian
from tests.exact import assert_follows, assert_mean

DRAWS = 8000


def drawn(log_density, params, draws=DRAWS, **options):
    prior = mc.sample_prior(mc.Model(log_density, params=params, **options), draws=draws, seed=1).prior
    return {name: item.values for name, item in prior.data_vars.items()}


@pytest.fixture
def no_chain(monkeypatch):
    monkeypatch.delattr(prior_module, "by_chain")


@pytest.mark.parametrize("form", gaussian.FORMS)
def test_a_hierarchy_matches_the_closed_form(form, no_chain):
    model = gaussian.build(form, derived=lambda level: {"gap": level[1] - level[0]})
    trace = mc.sample_prior(model, draws=DRAWS, seed=1)
    assert_follows(trace.prior["level"].sel(site="lake"), stats.norm(0, np.sqrt(5)))
    assert_follows(trace.prior["gap"], stats.norm(0, np.sqrt(2)))
    x = gaussian.FRAME["x"][0]
    assert_follows(trace.prior_predictive["y"][..., 0], stats.norm(0, np.sqrt(5.25 + x**2)))
    np.testing.assert_array_equal(trace.observed_data["y"], gaussian.FRAME["y"])
    np.testing.assert_array_equal(mc.sample_prior(model, draws=DRAWS, seed=1).prior["mu"], trace.prior["mu"])


def test_it_joins_a_trace():
    model = gaussian.build()
    assert {"posterior", "prior", "prior_predictive", "log_likelihood"} <= set(
        mc.sample_prior(model, mc.sample(model, seed=1), draws=10)
    )


CUT = {
    "half": (lambda x: logpdf.normal(x, 0, 2), mc.Positive(), stats.halfnorm(0, 2)),
    "between": (lambda x: stats.norm.logpdf(x, 1, 2), mc.Interval(0, 2), stats.truncnorm(-0.5, 0.5, 1, 2)),
    "shifted": (lambda x: stats.gamma.logpdf(x, 2, loc=1), mc.Real(), stats.gamma(2, loc=1)),
    "flat": (lambda x: 0.0, mc.Interval(1, 4), stats.uniform(1, 3)),
    "flat integer": (lambda x: 0.0, mc.Integer(0, 29), stats.randint(0, 30)),
    "cut count": (lambda x: logpdf.geometric(x, 0.02), mc.Integer(5, np.inf), stats.geom(0.02, loc=4)),
    "circle": (lambda x: logpdf.von_mises(x, np.pi, 2), mc.Periodic(0, 2 * np.pi), stats.vonmises(2, np.pi)),
}


@pytest.mark.parametrize("name", CUT)
def test_a_prior_is_cut_to_its_support(name, no_chain):
    log_density, support, law = CUT[name]
    x = drawn(log_density, {"x": support})["x"]
    for share in (0.1, 0.5, 0.9):
        assert_mean(x <= law.ppf(share), law.cdf(law.ppf(share)))


def test_ordered_draws_are_order_statistics(no_chain):
    x = drawn(lambda x: logpdf.uniform(x, 0, 1).sum(), {"x": mc.Ordered(3)})["x"]
    for k in range(3):
        assert_follows(x[..., k], stats.beta(k + 1, 3 - k))


def test_a_half_normal_may_have_a_drawn_scale(no_chain):
    params = {"scale": mc.Positive(), "x": mc.Positive(40)}
    found = drawn(lambda scale, x: logpdf.gamma(scale, 3) + logpdf.normal(x, 0, scale).sum(), params)
    assert_follows(found["scale"], stats.gamma(3))
    assert_follows(found["x"][..., 7] / found["scale"], stats.halfnorm())


def test_vectors_and_matrices_are_drawn_given_their_parents(no_chain):
    def log_density(scale, corr, effect, share):
        effects = logpdf.multivariate_normal_cholesky(effect, 1.0, scale[:, None] * corr).sum()
        return logpdf.gamma(scale, 3).sum() + logpdf.lkj_cholesky(corr, 2) + effects + logpdf.dirichlet(share, scale)

    params = {"scale": mc.Positive(2), "corr": mc.CholeskyCorr(2), "effect": mc.Real((5, 2)), "share": mc.Simplex(2)}
    found = drawn(log_density, params)
    assert_follows(found["corr"][..., 1, 0], stats.beta(2, 2, -1, 2))
    noise = np.linalg.solve(found["scale"][..., None] * found["corr"], found["effect"][..., 3, :, None] - 1)
    assert_follows(noise[..., 1, 0], stats.norm())
    assert_mean(found["share"][..., 0] - found["scale"][..., 0] / found["scale"].sum(axis=-1), 0)


def test_a_random_walk_is_drawn_step_by_step(no_chain):
    x = drawn(lambda x: logpdf.normal(x[0], 0, 1) + logpdf.normal(x[1:], x[:-1], 1).sum(), {"x": mc.Real(400)}, 2000)
    assert_follows(x["x"][..., -1], stats.norm(0, 20))


def test_a_cut_that_depends_on_a_parent_tilts_it():
    """In order, `mu` would be normal. The density as written makes it skew normal."""
    found = drawn(
        lambda mu, x: logpdf.normal(mu, 0, 0.5) + logpdf.normal(x, mu, 1), {"mu": mc.Real(), "x": mc.Positive()}
    )
    assert_follows(found["mu"], stats.skewnorm(0.5, scale=0.5))


def guarded(x):
    return logpdf.normal(x, 0, 1) if x > 0 else -np.inf


def untraced(x):
    try:
        return -0.5 * x**2
    except OverflowError:
        return -np.inf


@pytest.mark.filterwarnings("ignore::mcmc_engine.errors.PerformanceWarning")
@pytest.mark.parametrize(
    ("arguments", "law"),
    [
        ({"log_density": lambda x: -0.5 * x**2}, stats.norm()),
        ({"log_density": lambda x: logpdf.normal(x, 0, 1) + logpdf.normal(x, 2, 1)}, stats.norm(1, 0.5**0.5)),
        ({"log_density": guarded}, stats.halfnorm()),
        ({"log_density": lambda x, y: -0.5 * x**2 + logpdf.normal(y, x, 0.1).sum()}, stats.norm()),
        ({"log_prior": untraced, "log_likelihood": lambda x, y: logpdf.normal(y, x, 0.1)}, stats.norm()),
    ],
)
def test_a_chain_samples_what_cannot_be_drawn_in_order(arguments, law):
    model = mc.Model(**arguments, params={"x": mc.Real()}, data={"y": [5.0, 6.0]})
    trace = mc.sample_prior(model, draws=1000, seed=1)
    assert_follows(trace.prior["x"], law)
    if "prior_predictive" in trace:
        assert_follows(trace.prior_predictive["y"][..., 1] - trace.prior["x"], stats.norm(0, 0.1))


def test_ordered_variables_with_different_laws_are_not_just_sorted():
    x = drawn(lambda x: logpdf.normal(x, [1.0, 0.0], 1).sum(), {"x": mc.Ordered(2)}, 2000)["x"]
    assert_follows(x[..., 1] - x[..., 0], stats.truncnorm(1 / np.sqrt(2), np.inf, -1, np.sqrt(2)))


def test_a_far_tail_is_still_drawn():
    x = drawn(lambda x: logpdf.normal(x, 0, 1), {"x": mc.Interval(8, np.inf)}, 1000)["x"]
    mass = integrate.quad(lambda x: np.exp(32 - x**2 / 2), 8, 12)[0]
    assert_mean(x, 1 / mass)


def test_a_prior_that_is_scaled_by_the_data_takes_them_as_observed(no_chain):
    def log_density(mu, y):
        return logpdf.normal(mu, y.mean(), 10 * y.std()) + logpdf.normal(y, mu, 1).sum()

    assert_follows(drawn(log_density, {"mu": mc.Real()}, data={"y": [1.0, 3.0]})["mu"], stats.norm(2, 10))


@pytest.mark.parametrize(
    "prior", [lambda mu: 0.0, lambda mu: logpdf.normal(mu[1:], mu[:-1], 1).sum(), lambda mu: -np.sum(np.diff(mu) ** 2)]
)
def test_an_improper_prior_is_named_and_a_function_mends_it(prior):
    likelihood = {"y": lambda mu, y: logpdf.normal(y, mu, 1)}
    model = mc.Model(log_prior=prior, log_likelihood=likelihood, params={"mu": mc.Real(2)}, data={"y": [1, 2]})
    with pytest.raises(mc.ModelError, match=r"(?s)prior of `mu` is improper.*prior=lambda rng"):
        mc.sample_prior(model)
    trace = mc.sample_prior(model, draws=DRAWS, seed=1, prior=lambda rng: {"mu": rng.normal(3, 1, 2)})
    assert_follows(trace.prior_predictive["y"][..., 0], stats.norm(3, np.sqrt(2)))


def test_an_outcome_with_no_factor_is_named_and_a_function_mends_it():
    model = mc.Model(
        log_prior=lambda mu: logpdf.normal(mu, 0, 1),
        log_likelihood=lambda mu, y: -0.5 * (y - mu) ** 2,
        params={"mu": mc.Real()},
        data={"y": [1, 2]},
    )
    with pytest.raises(mc.ModelError, match=r"(?s)`y` cannot be drawn.*def draw\(rng, mu\).*function=draw"):
        mc.sample_prior(model)
    trace = mc.sample_prior(model, draws=DRAWS, seed=1, function=lambda rng, mu: {"y": rng.normal(mu, 1, 2)})
    assert_follows(trace.prior_predictive["y"][..., 0], stats.norm(0, np.sqrt(2)))


GLOBAL = np.array([4.0, 5.0, 7.0])


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda mu, y, n: logpdf.normal(GLOBAL, mu, 1).sum(),
        lambda mu, y, n: logpdf.normal(4.0, mu, 1),
        lambda mu, y, n: -np.sum((GLOBAL - mu) ** 2),
        lambda mu, y, n: -((y.mean() - mu) ** 2),
        lambda mu, y, n: -((n - mu) ** 2),
    ],
)
def test_a_likelihood_is_never_taken_for_a_prior(likelihood):
    def log_density(mu, y, n):
        return logpdf.normal(mu, 0, 1) + likelihood(mu, y, n)

    with pytest.raises(mc.ModelError, match="cannot be told from the likelihood"):
        drawn(log_density, {"mu": mc.Real()}, data={"y": [1, 2], "n": 4})


def test_draws_that_overflow_lose_no_others():
    def log_density(a, k):
        return logpdf.normal(a, 0, 30) + logpdf.poisson_log(k, a).sum()

    model = mc.Model(log_density, params={"a": mc.Real()}, data={"k": [1, 2]})
    with pytest.warns(UserWarning, match=r"of 1,000 draws, `k` cannot be drawn.*narrow it"):
        trace = mc.sample_prior(model, seed=1)
    a, k = trace.prior["a"].values, trace.prior_predictive["k"].values[..., 1]
    assert np.isnan(k[a > 45]).all() and np.isfinite(k[a < 35]).all()
    np.testing.assert_allclose(np.log(k[(a > 15) & (a < 35)]), a[(a > 15) & (a < 35)], atol=0.01)
    with pytest.raises(mc.ModelError, match="`k` cannot be drawn"):
        mc.calibrate(model, seed=1)
