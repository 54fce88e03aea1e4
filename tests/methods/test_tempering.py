import warnings

import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from tests.exact import assert_follows, assert_mean

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")


def two_modes(x, centre):
    return np.logaddexp(np.log(0.3) - 0.5 * np.sum((x + centre) ** 2), np.log(0.7) - 0.5 * np.sum((x - centre) ** 2))


@pytest.mark.parametrize("method", [None, mc.Metropolis(), mc.NUTS()], ids=lambda method: type(method).__name__)
def test_the_weights_of_distant_modes_are_found_from_a_start_in_one(method):
    model = mc.Model(two_modes, params={"x": mc.Real(5)}, data={"centre": np.full(5, 10.0)})
    trace = mc.sample(model, mc.Tempering(method), init={"x": -10}, seed=1)
    assert_mean(trace.posterior["x"][..., 0] > 0, 0.7)
    assert "log_evidence" not in trace.posterior.attrs
    rates = trace.sample_stats["swap_rate"].mean("draw").values
    assert rates.min() > 0.3 and np.ptp(rates, axis=1).max() < 0.35
    assert trace.sample_stats["round_trips"][:, -1].min() > 20


def evidence(prior, support, likelihood=lambda x: logpdf.normal(0.0, x, 1)):
    model = mc.Model(log_prior=prior, log_likelihood=likelihood, params={"x": support})
    return mc.sample(model, mc.Tempering(), seed=1).posterior


@pytest.mark.parametrize(
    ("prior", "support", "expected"),
    [
        (lambda x: logpdf.uniform(x, -10, 10), mc.Real(), np.log(0.05)),
        (lambda: 0.0, mc.Interval(-10, 10), np.log(0.05)),
        (lambda x: 7 - 0.5 * (x / 1e6) ** 2, mc.Real(), stats.norm(0, 1e6).logpdf(0)),
    ],
)
def test_the_evidence_needs_no_normalised_prior(prior, support, expected):
    attrs = evidence(prior, support).attrs
    assert attrs["log_evidence_se"] < 0.1
    assert abs(attrs["log_evidence"] - expected) < 4 * attrs["log_evidence_se"]


def test_the_evidence_counts_where_the_likelihood_is_zero():
    attrs = evidence(lambda: 0.0, mc.Interval(0, 10), lambda x: logpdf.uniform(6.0, 0, x)).attrs
    assert abs(attrs["log_evidence"] - np.log(np.log(10 / 6) / 10)) < 4 * attrs["log_evidence_se"] < 0.2


def test_an_improper_prior_gives_draws_but_no_evidence():
    flat = evidence(lambda: 0.0, mc.Real())
    assert_follows(flat["x"], stats.norm())
    jeffreys = evidence(lambda x: -np.log(x), mc.Positive(), lambda x: logpdf.poisson(4, x))
    assert_follows(jeffreys["x"], stats.gamma(4))
    assert not {"log_evidence", "log_evidence_se"} & {*flat.attrs, *jeffreys.attrs}


def test_a_prior_that_is_flat_along_a_ridge_gives_no_evidence():
    model = mc.Model(
        log_prior=lambda a, b: logpdf.normal(a - b, 0, 1),
        log_likelihood=lambda a: logpdf.normal(0.0, a, 1),
        params={"a": mc.Real(), "b": mc.Real()},
    )
    with warnings.catch_warnings(action="ignore", category=mc.ConvergenceWarning):
        attrs = mc.sample(model, mc.Tempering(), draws=2000, seed=1).posterior.attrs
    assert "log_evidence" not in attrs and "proper prior" in attrs["no_evidence"]


def test_a_likelihood_that_is_zero_on_nearly_all_the_prior_gives_a_warning_and_no_nan():
    model = mc.Model(
        log_prior=lambda x: logpdf.normal(x, 0, 100),
        log_likelihood=lambda x: logpdf.uniform(x, 3, 3.1),
        params={"x": mc.Real()},
    )
    with pytest.warns(mc.ConvergenceWarning, match="round trips"):
        attrs = mc.sample(model, mc.Tempering(), draws=1000, seed=1).posterior.attrs
    assert "log_evidence" not in attrs and "Run longer" in attrs["no_evidence"]


def test_a_gradient_of_the_whole_density_cannot_be_tempered():
    model = mc.Model(
        log_prior=lambda x: -(x**2),
        log_likelihood=lambda x: -(x**2),
        gradient=lambda x: {"x": -4 * x},
        params={"x": mc.Real()},
    )
    with pytest.raises(mc.ModelError, match="gradients apart"):
        mc.sample(model, mc.Tempering(mc.NUTS()))
