"""The plain importance estimate, which is not divided by the sum of the weights."""

import numpy as np
import pytest
from scipy import stats

from mcmc_engine.direct import importance
from mcmc_engine.errors import ConvergenceWarning, ModelError
from tests.random.fit import assert_moments

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.errors.ConvergenceWarning")


def normal(x):
    return -x * x / 2 - np.log(2 * np.pi) / 2


@pytest.mark.parametrize("proposal", [stats.expon(5, 1 / 5), stats.norm(5)], ids=["exponential", "shifted"])
def test_a_rare_event_is_found_to_one_per_cent_from_every_seed(proposal):
    size = 10_000 if proposal.dist.name == "expon" else 10**6
    for seed in range(10):
        estimate, error = importance(normal, proposal, size, support=(5, np.inf), seed=seed).integral(lambda x: x > 5)
        assert estimate == pytest.approx(stats.norm.sf(5), rel=0.01)
        assert error < 0.003 * estimate


def test_it_is_unbiased_in_small_samples_and_its_errors_are_calibrated():
    """Half of these draws have no weight. The integral of x over the tail is the density at its end."""
    found = np.array(
        [
            importance(normal, stats.norm(2), 400, support=(2, np.inf), seed=seed).integral(lambda x: x)
            for seed in range(300)
        ]
    )
    estimates, errors = found.T
    assert_moments(estimates, stats.norm.pdf(2), np.mean(errors**2))


def test_it_is_the_textbooks_mean_of_weighted_values():
    result = importance(lambda x: 3 + normal(x), stats.t(3), 5000, seed=1)
    terms = np.exp(result.log_weights)[:, None] * np.column_stack([np.cos(result.draws), result.draws])
    estimate, error = result.integral(lambda x: np.array([np.cos(x), x]))
    np.testing.assert_allclose(estimate, terms.mean(axis=0), rtol=1e-10)
    np.testing.assert_allclose(error, stats.sem(terms), rtol=1e-10)


def test_an_event_in_several_dimensions():
    def beyond(x):
        return np.sum(normal(x)) if x.sum() > 12 else -np.inf

    result = importance(beyond, stats.multivariate_normal(np.full(4, 3.0)), 200_000, seed=1)
    estimate, error = result.integral(lambda x: 1.0)
    assert abs(estimate - stats.norm.sf(6)) < 4 * error < 0.03 * estimate


@pytest.mark.parametrize(("edge", "message"), [(3.1, "few terms of the integral"), (6, "0 at every draw")])
def test_an_event_that_few_draws_reach_is_reported(edge, message):
    result = importance(normal, stats.norm(), 10_000, seed=1)
    with pytest.warns(ConvergenceWarning, match=message):
        result.integral(lambda x: x > edge)


def test_an_event_beyond_the_proposal_is_refused():
    result = importance(normal, stats.uniform(-6, 12), 10_000, seed=1)
    with pytest.raises(ModelError, match="cannot reach"):
        result.integral(lambda x: x > 5.9)


def test_an_integral_that_no_float_holds_is_refused():
    result = importance(lambda x: normal(x) - 1500, stats.t(3), 1000, seed=1)
    with pytest.raises(ValueError, match="Add log_evidence"):
        result.integral(np.square)
