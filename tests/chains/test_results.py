"""Traces and warnings mean what they say."""

import pickle
import re

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.store import files as store_files
from mcmc_engine.store import sink as store
from tests.exact import assert_follows, assert_mean
from tests.long_runs.kinds import assert_same

X = {"x": mc.Real()}
converges = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")


def warnings_of(model, *arguments, **options):
    with pytest.warns(mc.ConvergenceWarning) as caught:
        trace = mc.sample(model, *arguments, seed=1, **options)
    assert not trace.posterior.attrs["converged"]
    return trace, "\n".join(str(item.message) for item in caught)


@pytest.mark.arviz
@pytest.mark.parametrize("stored", [False, True])
def test_integers_are_int64(stored, tmp_path):
    model = mc.Model(
        lambda N: logpdf.binomial(30, N, 0.4), params={"N": mc.Integer(30, 120)}, derived=lambda N: {"many": N > 70}
    )
    trace = mc.sample(model, seed=1, store=tmp_path / "run" if stored else None)
    counts = np.arange(30, 121)
    assert_mean(2 * trace.posterior["N"], 2 * np.average(counts, weights=stats.binom.pmf(30, counts, 0.4)))
    predicted = mc.predict(trace, model, lambda N: {"most": N > 100})
    for posterior in (trace.posterior, pickle.loads(pickle.dumps(predicted.posterior))):
        assert (200 * posterior["many"].isel(draw=[3, 1], chain=0)).dtype == posterior["N"].values.dtype == np.int64
    assert predicted.posterior_predictive["most"].dtype == np.int64
    trace.posterior["N"][0, 0] = 1000
    assert trace.posterior["N"].max() == 1000
    trace.to_netcdf(str(tmp_path / "trace.nc"))
    assert xr.load_dataset(tmp_path / "trace.nc", group="posterior")["N"].max() == 1000


@pytest.mark.arviz
def test_traces_of_one_shape_share_no_coordinates(normal):
    mc.sample(normal, draws=1000, seed=1).posterior["draw"].attrs["unit"] = "step"
    assert mc.sample(normal, draws=1000, seed=1).posterior["draw"].attrs == {}


def test_statistics_are_int64_too(normal):
    assert mc.sample(normal, mc.Metropolis(), seed=1).sample_stats["acceptance_rate"].dtype == np.int64


@pytest.fixture(scope="module")
def line():
    x = np.linspace(0, 1, 20)
    return mc.Model(
        log_prior=lambda b: logpdf.normal(b, 0, 5),
        log_likelihood={"y": lambda b, x, y: logpdf.normal(y, b * x, 0.1)},
        params={"b": mc.Real()},
        data={"x": x, "y": 2 * x},
        derived=lambda b, x: {"mu": b * x, "steep": b > 2},
    )


def respond(rng, mu, steep):
    return {"y": rng.normal(mu, 1e-6), "twice": steep + steep}


@pytest.mark.arviz
@pytest.mark.parametrize("x", [np.linspace(0, 1, 20) + 100, np.array([3.0, 4.0])], ids=["moved", "shorter"])
@pytest.mark.parametrize("keep", [None, "b"])
def test_new_data_give_predictions_with_derived_values_of_their_own(line, x, keep):
    trace = mc.predict(mc.sample(line, keep=keep, seed=1), line.with_data(x=x, y=0 * x), respond, seed=1)
    b = trace.posterior["b"].values
    np.testing.assert_allclose(trace.predictions["y"], b[..., None] * x, atol=1e-4)
    np.testing.assert_array_equal(trace.predictions["twice"], 2 * (b > 2))
    np.testing.assert_array_equal(trace.predictions_constant_data["x"], x)
    np.testing.assert_array_equal(trace.constant_data["x"], line.data["x"])
    assert "posterior_predictive" not in list(trace) and list(trace.predictions_constant_data) == ["x"]


def test_derived_values_without_their_parameters_serve_only_the_fitted_data(line):
    trace = mc.sample(line, keep=["mu", "steep"], seed=1)
    same = mc.predict(trace, line.with_data(x=list(line.data["x"])), respond, seed=1)
    np.testing.assert_allclose(same.posterior_predictive["y"], trace.posterior["mu"], atol=1e-4)
    with pytest.raises(mc.ModelError, match=r"derived needs `b`.*keep"):
        mc.predict(trace, line.with_data(x=line.data["x"] + 1), respond)


@pytest.fixture(scope="module")
def faint():
    return mc.Model(lambda x: np.logaddexp(-0.5 * x**2 - 25, -0.5 * (x - 12) ** 2), params=X)


def leaving(model, **options):
    """A walk whose steps reach the other mode seldom, and so outlast a short warm-up."""
    return mc.sample(model, mc.Metropolis(scale=1.5), init={"x": 0}, seed=1, **{"warmup": 10} | options)


@converges
def test_no_draw_from_before_a_late_escape_is_kept(faint):
    x = mc.sample(faint, seed=3).posterior["x"]
    assert x.min() > 6
    assert_follows(x, stats.norm(12))


@converges
@pytest.mark.parametrize("options", [{}, {"draws": 20_000, "thin": 2}, {"keep": "half"}], ids=str)
def test_warmup_lasts_until_the_escape(faint, options):
    model = mc.Model(**faint.arguments() | {"derived": lambda x: {"half": x / 2}})
    posterior = leaving(model, **options).posterior
    assert posterior["half"].min() > 3 and posterior.attrs["warmup"] > 100
    assert posterior.sizes["draw"] == options.get("draws", posterior.sizes["draw"])
    assert_follows(2 * posterior["half"], stats.norm(12))


@converges
def test_a_mode_that_is_faint_by_being_narrow():
    def density(x, y):
        return np.logaddexp(-0.5 * (x**2 + (y / 1e-6) ** 2), -0.5 * ((x - 12) ** 2 + y**2))

    def move(rng, x, y):
        return (x + 2.5 * rng.normal(), y + rng.normal() * 10.0 ** (-6 * rng.integers(0, 2))), 0.0

    model = mc.Model(density, params=X | {"y": mc.Real()})
    x = mc.sample(
        model, mc.Metropolis(proposal=move), init={"x": 0, "y": 0}, warmup=10, draws=400_000, seed=1
    ).posterior["x"]
    assert x.min() > 6


@pytest.mark.arviz
@converges
def test_a_store_keeps_those_draws_apart(faint, tmp_path):
    whole = leaving(faint, draws=20_000)
    with pytest.warns(mc.ConvergenceWarning, match="no chain came back to. Raise warmup"):
        leaving(faint, draws=20_000, warmup=0)
    assert_same(whole, stored := leaving(faint, draws=20_000, store=tmp_path))
    early = stored.warmup_posterior["x"]
    assert early.sizes["draw"] == stored.posterior.attrs["warmup"] - 10 and abs(early[:, 0]).max() < 6
    np.testing.assert_allclose(
        stored.warmup_sample_stats["lp"], np.logaddexp(-0.5 * early**2 - 25, -0.5 * (early - 12) ** 2)
    )
    assert xr.open_datatree(tmp_path, engine="zarr")["posterior/x"].min() > 6
    longer = leaving(faint, draws=30_000, store=tmp_path)
    assert_same(whole, longer, 20_000)
    assert longer.posterior.attrs["warmup"] == whole.posterior.attrs["warmup"]


@converges
@pytest.mark.parametrize("when", ["building", "installing"])
def test_a_crash_while_they_are_moved_loses_none(faint, tmp_path, monkeypatch, when):
    def crash(*_, **__):
        raise OSError("crash")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="crash"):
        if when == "building":
            patch.setattr(store.Store, "_copy", crash)
        else:
            rmtree = store_files.shutil.rmtree
            patch.setattr(
                store_files.shutil, "rmtree", lambda path, **options: (rmtree(path, **options), options or crash())
            )
        leaving(faint, draws=20_000, store=tmp_path)
    assert_same(leaving(faint, draws=20_000), leaving(faint, draws=20_000, store=tmp_path))


def test_a_mode_with_mass_of_its_own_is_reported_and_not_dropped():
    def move(rng, x):  # It never goes back, as an exact proposal seldom would in so short a run.
        return (x + 20 if rng.random() < 0.005 and x < 10 else x + 2 * rng.normal()), 0.0

    model = mc.Model(lambda x: np.logaddexp(-0.5 * x**2, -0.5 * (x - 20) ** 2), params=X)
    trace, said = warnings_of(model, mc.Metropolis(proposal=move), init={"x": 0}, warmup=1, draws=200_000)
    assert "may be another mode" in said and trace.posterior["x"].min() < 0


def funnel(v, z):
    """Written by hand, so that it has no factor by which to rescale it."""
    return logpdf.normal(v, 0, 3) - 0.5 * np.sum(z**2 * np.exp(-v) + v)


@pytest.mark.parametrize("scan", ["systematic", "random"])
def test_diverging_covers_every_block(scan):
    model = mc.Model(lambda x, v, z: funnel(v, z) - x * x, params=X | {"v": mc.Real(), "z": mc.Real(9)})
    trace, said = warnings_of(
        model, mc.Gibbs({"x": mc.NUTS(), ("v", "z"): mc.NUTS()}, scan=scan), warmup=1000, draws=3000
    )
    flags, counted = trace.sample_stats["diverging"], int(re.search(r"(\d+) of \d+ transitions", said)[1])
    assert counted / (1 if scan == "systematic" else 2) <= flags.sum() <= counted and counted > 0


@pytest.mark.parametrize("size", [1, 300, 20_000])
def test_a_parameter_that_keep_leaves_out_is_still_checked(size):
    def stay(rng, far):
        return rng.normal(np.where(np.arange(size) == 0, 20 * np.sign(far), 0))

    model = mc.Model(params=X | {"far": mc.Real(size)})
    sweep = mc.Gibbs({"x": lambda rng: rng.normal(), "far": stay})
    options = {"keep": "x", "warmup": 10, "draws": 500}
    _, said = warnings_of(model, sweep, init=[{"far": side} for side in (-1, -1, 1, 1)], **options)
    assert re.search(r"disagree, with R-hat above 1.01 for far\[0\] \([\d.]+\)\.", said)
    assert mc.sample(model, sweep, init={"far": 1}, seed=1, **options).posterior.attrs["converged"]


@converges
def test_a_run_goes_on_for_a_parameter_that_is_left_out_and_resumes_exactly(tmp_path):
    model = mc.Model(params=X | {"slow": mc.Real()})
    sweep = mc.Gibbs({"x": lambda rng: rng.normal(), "slow": lambda rng, slow: rng.normal(0.98 * slow)})
    whole = mc.sample(model, sweep, keep="x", seed=1)
    assert whole.posterior.sizes["draw"] > 10_000
    mc.sample(model, sweep, keep="x", ess=20, seed=1, store=tmp_path)
    np.testing.assert_array_equal(
        whole.posterior["x"], mc.sample(model, sweep, keep="x", store=tmp_path).posterior["x"]
    )


def test_divergences_in_a_hierarchy_are_placed_and_blamed_on_it():
    def density(mu, tau, theta, y):
        prior = logpdf.normal(mu, 0, 5) + logpdf.cauchy(tau, 0, 5)
        prior -= np.sum(0.5 * ((theta - mu) / tau) ** 2 + np.log(tau))
        return prior + np.sum(logpdf.normal(y, theta, 12))

    params = {"mu": mc.Real(), "tau": mc.Positive(), "theta": mc.Real(8)}
    model = mc.Model(density, params=params, data={"y": [28, 8, -3, 7, -1, 1, 18, 12]})
    _, said = warnings_of(model, warmup=300, draws=4000)
    assert "logpdf.normal" in said and "non-centred" in said and re.search(r"around tau=[01]\.", said)


def test_divergences_elsewhere_are_not():
    model = mc.Model(lambda x, y: -0.5 * (x * x + y * y) - 1e6 * np.maximum(y - 1, 0) ** 2, params=X | {"y": mc.Real()})
    _, said = warnings_of(model, mc.NUTS(), warmup=300, draws=2000)
    assert re.search(r"divergent.* around y=0\.[5-9]", said)
    assert not re.search("hierarch|centred", said)


Y = np.arange(4.0)
HIERARCHIES = {
    "a funnel": (True, lambda a, s, u: funnel(a, u)),
    "by hand": (True, lambda a, s, u: -0.5 * np.sum((u - a) ** 2) / s**2),
    "a precision": (True, lambda a, s, u: -0.5 * s * np.sum((u - a) ** 2)),
    "a covariate": (True, lambda a, s, u: np.sum(logpdf.student_t(u, 3, a * Y, s))),
    "SciPy's": (True, lambda a, s, u: stats.norm(a, s).logpdf(u).sum()),
    "a regression": (False, lambda a, s, u: np.sum(logpdf.normal(Y, a + u[0] * Y, s)) - np.sum(u**2)),
    "one observation": (False, lambda a, s, u: logpdf.normal(1.5, a, s) + logpdf.normal(0.0, 1.0, s)),
    "non-centred": (False, lambda a, s, u: np.sum(logpdf.normal(Y, a + s * u, 1)) - np.sum(u**2)),
    "a banana": (False, lambda a, s, u: logpdf.normal(u[0], a**2, 0.1) + logpdf.normal(s, 0, 1)),
    "a ratio": (False, lambda a, s, u: np.sum(logpdf.normal(Y, a / s, 1))),
}


@pytest.mark.parametrize("name", HIERARCHIES)
def test_what_counts_as_a_centred_hierarchy(name):
    expected, density = HIERARCHIES[name]
    assert mc.Model(density, params={"a": mc.Real(), "s": mc.Positive(), "u": mc.Real(4)}).has_hierarchy() == expected


def test_a_fallback_names_the_line_that_blocked_the_gradient_and_the_sampler():
    def density(x):
        prior, knots = stats.norm.logpdf(x), np.arange(3.0)
        return prior - knots[knots < x].sum()

    with pytest.warns(mc.PerformanceWarning, match=r"(?s)knots < x.*Metropolis") as caught:
        mc.Model(density, params=X)
    assert "stats.norm" not in str(caught[0].message)


def test_a_sweep_says_when_it_has_no_gradient_for_a_large_block():
    def density(u, k):
        return -np.sum(u**2) - np.sum(u[u > 0] ** 2) - k

    model = mc.Model(density, params={"u": mc.Real(40), "k": mc.Integer(0, 1)})
    with pytest.warns(mc.PerformanceWarning, match="Using Slice for u.*u > 0"):
        mc.sample(model, seed=1)
