"""A default run moves between the modes that matter, and gives each its weight."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.chains.survey import Surveyor
from mcmc_engine.model.modes import Survey
from tests.exact import SUITE_LIMIT, assert_follows, assert_mean
from tests.long_runs.kinds import assert_same

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")
X = {"x": mc.Real()}


def twins(x):
    return np.logaddexp(logpdf.normal(x, 0, 1), logpdf.normal(x, 20, 1))


@pytest.mark.arviz
@pytest.mark.parametrize("init", [None, {"x": 0}], ids=["no init", "init"])
def test_two_modes_are_listed_with_their_weights(init, tmp_path):
    trace = mc.sample(mc.Model(twins, params=X), init=init, seed=1)
    x, attrs = trace.posterior["x"].values, trace.posterior.attrs
    assert_mean(x > 10, 0.5)
    assert_follows(x - 20 * (x > 10), stats.norm())
    assert attrs["method"] == "NUTS" and len(attrs["modes"]) == 2
    for mode, (place, weight) in enumerate(zip(attrs["modes"], attrs["mode_weights"], strict=True)):
        own = x[trace.sample_stats["mode"].values == mode]
        assert own.size / x.size == pytest.approx(weight) and abs(own.mean() - float(place.removeprefix("x="))) < 4
    trace.to_netcdf(str(tmp_path / "trace.nc"))
    assert len(xr.load_dataset(tmp_path / "trace.nc", group="posterior").attrs["mode_weights"]) == 2


def of_shares(first, second):
    return np.logaddexp(np.log(0.2) + np.sum(first), np.log(0.8) + np.sum(second))


# The second mode has 80% of the mass, and is where the last function says.
UNEQUAL = {
    "widths": (lambda x: of_shares(logpdf.normal(x, 0, 3), logpdf.normal(x, 30, 0.1)), mc.Real(), lambda x: x > 25),
    "tiny units": (
        lambda x: of_shares(logpdf.normal(x, 0, 1e-15), logpdf.normal(x, 4e-14, 1e-15)),
        mc.Real(),
        lambda x: x > 2e-14,
    ),
    "skewed": (
        lambda x: of_shares(logpdf.gamma(x, 2, 0.1), logpdf.lognormal(x, 6, 0.2)),
        mc.Positive(),
        lambda x: x > 30,
    ),
    "heavy tails": (
        lambda x: of_shares(logpdf.student_t(x, 4, -90, 1), logpdf.student_t(x, 4, 90, 2)),
        mc.Real(),
        lambda x: x > 0,
    ),
    "30 dimensions": (
        lambda x: of_shares(logpdf.normal(x, -3, 1), logpdf.normal(x, 3, 0.7)),
        mc.Real(30),
        lambda x: x.mean(axis=-1) > 0,
    ),
    "angles": (
        lambda x: of_shares(logpdf.von_mises(x, 0, 300), logpdf.von_mises(x, np.pi, 40)),
        mc.Periodic(0, 2 * np.pi),
        lambda x: np.cos(x) < 0,
    ),
    "integers": (
        lambda x: of_shares(logpdf.poisson(x, 5), logpdf.poisson(x, 900)),
        mc.Integer(0, np.inf),
        lambda x: x > 300,
    ),
}


@pytest.mark.parametrize("name", UNEQUAL)
def test_unequal_modes(name):
    density, support, is_second = UNEQUAL[name]
    x = mc.sample(mc.Model(density, params={"x": support}), ess=4000, seed=1).posterior["x"].values
    assert_mean(is_second(x), 0.8, SUITE_LIMIT)


def test_with_no_gradient():
    model = mc.Model(lambda x: of_shares(logpdf.normal(x, 0, 3), logpdf.normal(x, 50, 1)), params=X, jit=False)
    posterior = mc.sample(model, seed=1).posterior
    assert posterior.attrs["method"] == "Metropolis"
    assert_mean(posterior["x"] > 25, 0.8)


@pytest.mark.parametrize("params", [X, X | {"k": mc.Integer(0, 3)}], ids=["reversible", "a sweep"])
def test_the_draws_are_exact_however_badly_the_modes_are_fitted(params, monkeypatch):
    """The fits overlap, so that the shares which pick a step and correct a jump are far from 0 and 1."""
    centres = np.array([[-1.0, 1.0], [1.5, 2.0], [2.0, 0.5]])[:, : len(params)]
    homes = np.column_stack([centres[:, 0], np.zeros(3)])[:, : len(params)]
    roots = np.array([0.3, 2.0, 0.7])[:, None, None] * np.array([[1.0, 0.0], [0.5, 1.0]])[: len(params), : len(params)]
    survey = Survey(weights=np.array([0.6, 0.3, 0.1]), homes=homes, centres=centres, roots=roots)
    monkeypatch.setattr(Surveyor, "survey", lambda *_: survey)
    monkeypatch.setattr(mc.Model, "marginal", lambda model: None)
    posterior = mc.sample(mc.Model(lambda x: -x - np.exp(-x), params=params), draws=50_000, seed=1).posterior
    assert_follows(posterior["x"], stats.gumbel_r())
    assert "k" not in params or abs(posterior["k"].mean() - 1.5) < 0.02


def test_a_chain_that_is_started_in_a_faint_mode_leaves_it():
    model = mc.Model(lambda x: np.logaddexp(-0.5 * x**2 - 40, -0.5 * (x - 60) ** 2), params=X)
    assert_follows(mc.sample(model, init={"x": 0}, seed=1).posterior["x"], stats.norm(60))


@pytest.mark.parametrize("options", [{"chains": 1}, {"init": {"x": 0}}], ids=str)
def test_a_chosen_method_that_stays_in_one_mode_is_told_so(options):
    with pytest.warns(mc.ConvergenceWarning, match=r"several modes.*about [45]\d% of the mass.*Leave the method out"):
        posterior = mc.sample(mc.Model(twins, params=X), mc.Slice(), seed=1, **options).posterior
    assert not posterior.attrs["converged"]


def test_more_modes_than_a_run_can_hold_are_reported():
    model = mc.Model(lambda x: 30 * np.cos(x) - 0.5 * (x / 100) ** 2, params=X)
    with pytest.warns(mc.ConvergenceWarning) as caught:
        mc.sample(model, draws=500, seed=1)
    assert any("more than a run can move between" in str(item.message) for item in caught)


def test_the_draws_are_the_same_in_a_store_and_on_an_executor(tmp_path):
    model = mc.Model(twins, params=X)
    whole = mc.sample(model, draws=2000, seed=1, threads=1)
    with ThreadPoolExecutor(2) as pool:
        mc.sample(model, draws=1000, seed=1, store=tmp_path, executor=pool)
    resumed = mc.sample(model, draws=2000, store=tmp_path)
    assert_same(whole, resumed)
    assert resumed.posterior.attrs["mode_weights"] == whole.posterior.attrs["mode_weights"]


@pytest.mark.parametrize("centre", [np.full(5, 4.0), np.array([3.0, -2, 4, 1, 5])], ids=["mirrored", "anywhere"])
def test_tempering_keeps_a_narrow_mode_in_the_weights_and_the_evidence(centre):
    def likelihood(x):
        return np.logaddexp(
            np.log(0.3) + np.sum(logpdf.normal(x, -4, 1)), np.log(0.7) + np.sum(logpdf.normal(x, centre, 0.1))
        )

    model = mc.Model(
        log_prior=lambda x: np.sum(logpdf.normal(x, 0, 5)), log_likelihood=likelihood, params={"x": mc.Real(5)}
    )
    posterior = mc.sample(model, mc.Tempering(), seed=1).posterior
    broad, narrow = 0.3 * stats.norm(0, 26**0.5).pdf(4) ** 5, 0.7 * stats.norm(0, 25.01**0.5).pdf(centre).prod()
    assert_mean(posterior["x"][..., 0] > 1.5, narrow / (broad + narrow))
    assert abs(posterior.attrs["log_evidence"] - np.log(broad + narrow)) < 4 * posterior.attrs["log_evidence_se"] < 0.3


@pytest.mark.parametrize("method", [None, mc.NUTS()], ids=["Slice", "NUTS"])
@pytest.mark.parametrize("outside", [-1e300, -1e100, -1e30])
def test_a_vast_negative_likelihood_gives_the_evidence_that_zero_does(outside, method):
    model = mc.Model(
        log_prior=lambda x: logpdf.normal(x, 0, 5),
        log_likelihood=lambda x: np.where(abs(x) < 3, -2 * x * x, outside),
        params=X,
    )
    attrs = mc.sample(model, mc.Tempering(method), seed=1).posterior.attrs
    assert abs(attrs["log_evidence"] + 0.5 * np.log(101)) < 4 * attrs["log_evidence_se"] < 0.3


def mixed(mu, sigma, weights, y):
    prior = np.sum(logpdf.normal(mu, 0, 10) + logpdf.lognormal(sigma, 0, 1))
    return prior + np.sum(logsumexp(np.log(weights) + logpdf.normal(y[:, None], mu, sigma), axis=1))


def clusters(count):
    return np.random.default_rng(0).normal(np.repeat(8.0 * np.arange(count) - 8, 30 + 20 * np.arange(count)))


@cache
def mixture(count, support=mc.Real):
    params = {"mu": support(count), "sigma": mc.Positive(count), "weights": mc.Simplex(count)}
    return mc.Model(mixed, params=params, data={"y": clusters(count)})


@pytest.mark.parametrize(("count", "method"), [(2, None), (2, mc.Slice()), (3, None), (5, None)], ids=str)
def test_a_mixture_with_no_order_shows_every_labelling_with_a_notice(count, method):
    with pytest.warns(UserWarning, match=rf"symmetry: the {count} components of mu, sigma, weights.*mc.Ordered"):
        posterior = mc.sample(mixture(count), method, seed=1).posterior
    with warnings.catch_warnings(action="error", category=UserWarning):
        ordered = mc.sample(mixture(count, mc.Ordered), draws=10_000, seed=1).posterior
    order = np.argsort(posterior["mu"].values)
    assert_mean(order[..., 0] == 0, 1 / count)
    for name in ("mu", "sigma", "weights"):
        assert_mean(
            np.take_along_axis(posterior[name].values, order, -1)[..., 0], float(ordered[name][..., 0].mean()), 5
        )


def test_components_with_names_of_their_own_and_one_weight():
    def density(left, right, share, y):
        return mixed(np.array([left, right]), 1.0, np.array([share, 1 - share]), y)

    model = mc.Model(
        density, params={"left": mc.Real(), "right": mc.Real(), "share": mc.Interval(0, 1)}, data={"y": clusters(2)}
    )
    with pytest.warns(UserWarning, match="components of left, right, share"):
        posterior = mc.sample(model, seed=1).posterior
    is_ordered = posterior["left"] < posterior["right"]
    assert_mean(is_ordered, 0.5)
    assert_follows(np.where(is_ordered, posterior["share"], 1 - posterior["share"]), stats.beta(31, 51))


@pytest.mark.filterwarnings("ignore:The posterior has a symmetry")
def test_a_relabelled_run_resumes_exactly(tmp_path):
    mc.sample(mixture(3), draws=1000, seed=1, store=tmp_path)
    assert_same(mc.sample(mixture(3), draws=1500, seed=1), mc.sample(mixture(3), draws=1500, store=tmp_path))


def test_init_picks_a_labelling():
    with pytest.warns(UserWarning, match="keep the labelling that they started in"):
        mu = mc.sample(mixture(2), init={"mu": [0, -8]}, seed=1).posterior["mu"]
    assert (mu[..., 0] > mu[..., 1]).all()


@pytest.mark.filterwarnings("ignore:The posterior has a symmetry")
def test_modes_with_fewer_labellings_than_others_keep_their_weights():
    model = mc.Model(lambda x: np.sum(np.logaddexp(-0.5 * (x - 8) ** 2, -0.5 * (x + 8) ** 2)), params={"x": mc.Real(2)})
    for seed in range(4):
        assert_mean(mc.sample(model, seed=seed).posterior["x"].prod("x_dim_0") > 0, 0.5)
