import pickle
import threading

import arviz as az
import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.analysis import pointwise
from tests import gaussian
from tests.gaussian import FRAME


def expected_terms(posterior):
    mean = (
        posterior["level"].sel(site=FRAME["site"].to_numpy(str)).values
        + posterior["slope"].values[..., None] * FRAME["x"].values
    )
    return stats.norm(mean, 0.5).logpdf(FRAME["y"])


@pytest.mark.parametrize("form", gaussian.FORMS)
def test_both_groups_add_up_to_the_density(form):
    trace = mc.sample(gaussian.build(form), seed=1)
    np.testing.assert_allclose(trace.log_likelihood["y"], expected_terms(trace.posterior))
    assert trace.log_prior["level"].dims == ("chain", "draw", "site")
    prior = trace.log_prior["mu"] + trace.log_prior["slope"] + trace.log_prior["level"].sum("site")
    np.testing.assert_allclose(prior + trace.log_likelihood["y"].values.sum(axis=-1), trace.sample_stats["lp"])
    assert list(trace.observed_data) == ["y"]


def test_loo_matches_the_closed_form():
    gaussian.assert_loo(mc.sample(gaussian.build(), draws=5000, seed=1))


def test_nothing_is_computed_until_it_is_used_and_then_only_what_is_asked_for(monkeypatch, tmp_path):
    counts, replay = [], pointwise.replay

    def counted(draws, *rest, **options):
        counts.append(draws.chains * draws.length)
        return replay(draws, *rest, **options)

    monkeypatch.setattr(pointwise, "replay", counted)
    monkeypatch.setattr(pointwise, "_KEPT_BYTES", 0)
    monkeypatch.setattr(pointwise, "_BLOCK_BYTES", 2**16)
    model = gaussian.build()
    mc.sample(model, draws=500, seed=1, store=tmp_path)
    trace = mc.log_likelihood(mc.open_trace(tmp_path), model)
    repr(trace), az.summary(trace), trace.copy()
    assert not counts
    terms, expected = trace.log_likelihood["y"], expected_terms(trace.posterior)
    np.testing.assert_allclose(terms[1, ::100, [3, 1]], expected[1, ::100, [3, 1]].T)
    assert sum(counts) == 5
    np.testing.assert_allclose(terms[:, 7, 2], expected[:, 7, 2])
    np.testing.assert_allclose(terms, expected)


def test_a_likelihood_too_large_for_memory_still_gives_its_parts():
    y = np.random.default_rng(0).normal(size=10**6)
    model = mc.Model(lambda mu, y: logpdf.normal(y, mu, 1).sum(), params={"mu": mc.Real()}, data={"y": y})
    trace = mc.sample(model, mc.Metropolis(), draws=250_000, seed=1)
    last = trace.posterior["mu"].values[0, -1]
    np.testing.assert_allclose(trace.log_likelihood["y"][0, -1], stats.norm(last).logpdf(y))
    with pytest.raises(MemoryError, match=r"Thin the trace.*del trace\['log_likelihood'\]"):
        np.asarray(trace.log_likelihood["y"])
    back = pickle.loads(pickle.dumps(trace))
    np.testing.assert_allclose(back.log_likelihood["y"][0, -1], stats.norm(last).logpdf(y))


def test_a_large_trace_pickles_though_its_model_cannot():
    lock = threading.Lock()

    def log_density(mu, y):
        return logpdf.normal(y, mu, 1).sum() if len(y) else lock.locked()

    model = mc.Model(log_density, params={"mu": mc.Real()}, data={"y": np.zeros(1000)})
    trace = mc.sample(model, draws=1000, seed=1)
    back = pickle.loads(pickle.dumps(trace))
    np.testing.assert_array_equal(back.posterior["mu"], trace.posterior["mu"])
    with pytest.raises(mc.ModelError, match=r"mc\.log_likelihood\(trace, model\)"):
        back.log_likelihood["y"].load()
    np.testing.assert_array_equal(mc.log_likelihood(back, model).log_likelihood["y"], trace.log_likelihood["y"])


def test_a_failure_in_the_groups_does_not_cost_the_draws(monkeypatch):
    def interrupt(model):
        raise KeyboardInterrupt

    monkeypatch.setattr(pointwise, "all_terms", interrupt)
    with pytest.warns(UserWarning, match="no log_likelihood.*KeyboardInterrupt"):
        assert mc.sample(gaussian.build(), seed=1).posterior.attrs["converged"]


def test_draws_that_were_not_kept_are_asked_for():
    model = gaussian.build()
    with pytest.raises(mc.ModelError, match=r"`level`.*keep"):
        mc.log_likelihood(mc.sample(model, keep=["mu", "slope"], seed=1), model)


def test_a_function_in_python_is_taken_as_it_was_in_the_run():
    scale = np.ones(1)
    model = mc.Model(
        log_prior=lambda mu: -0.5 * mu**2,
        log_likelihood={"y": lambda mu, y: logpdf.normal(y, mu, scale)},
        params={"mu": mc.Real()},
        data={"y": [1.0, 2.0]},
        jit=False,
    )
    trace = mc.sample(model, ess=200, seed=1)
    scale[0] = 10
    mu = trace.posterior["mu"].values
    np.testing.assert_allclose(trace.log_likelihood["y"], stats.norm(mu[..., None]).logpdf([1, 2]))
    np.testing.assert_allclose(trace.log_prior["other_terms"], -0.5 * mu**2)


def test_rows_of_vectors_have_a_term_each():
    y = np.random.default_rng(0).normal(size=(6, 2))

    def log_density(mu, y):
        return logpdf.multivariate_normal(y, mu, np.eye(2)).sum() - np.sum(mu**2)

    trace = mc.sample(mc.Model(log_density, params={"mu": mc.Real(2)}, data={"y": y}), seed=1)
    expected = stats.norm(trace.posterior["mu"].values[:, :, None]).logpdf(y).sum(axis=-1)
    np.testing.assert_allclose(trace.log_likelihood["y"], expected)


def test_a_loop_over_rows_gives_its_terms_under_the_models_names():
    def log_density(p, values):
        return sum(logpdf.normal(value, p, 1) for value in values)

    trace = mc.sample(mc.Model(log_density, params={"mu": mc.Real()}, data=([1.0, 2.0, 4.0],)), seed=1)
    expected = stats.norm(trace.posterior["mu"].values[..., None]).logpdf([1, 2, 4])
    np.testing.assert_allclose(trace.log_likelihood["values"], expected)


@pytest.mark.parametrize("jit", [None, False])
def test_a_likelihood_takes_a_derived_value(jit):
    model = mc.Model(
        log_prior=gaussian.log_prior,
        log_likelihood={"y": lambda mean, y: logpdf.normal(y, mean, 0.5)},
        derived=lambda level, slope, site, x: {"mean": level[site] + slope * x},
        params=gaussian.PARAMS,
        data=FRAME,
        jit=jit,
    )
    point = {"mu": 0.3, "slope": 1.0, "level": [1, 2, 3, 4]}
    assert model.log_density(**point) == pytest.approx(gaussian.build().log_density(**point))
    assert model.with_data(FRAME[:9]).log_density(**point) == pytest.approx(
        gaussian.build().with_data(FRAME[:9]).log_density(**point)
    )
    if jit is None:
        trace = mc.predict(mc.sample(model, seed=1), model, data={"site": ["moor"], "x": [0.0]})
        assert trace.posterior.attrs["method"] == "NUTS" and trace.predictions["y"].shape[2:] == (1,)
        np.testing.assert_allclose(trace.log_likelihood["y"], expected_terms(trace.posterior))
