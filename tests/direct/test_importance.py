import contextlib

import numpy as np
import pytest
from scipy import stats

from mcmc_engine.direct import importance
from mcmc_engine.errors import ConvergenceWarning, ModelError
from tests.random.fit import assert_follows, assert_moments

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.errors.ConvergenceWarning")
LOG_EVIDENCE = np.log(2 * np.pi) / 2


def normal(x):
    return -((x - 1) ** 2) / 2


def test_estimates_and_their_errors_are_calibrated():
    scores, proposal = [], stats.laplace(0, 2)
    for seed in range(300):
        result = importance(normal, proposal, 5000, seed=seed)
        estimate, error = result.expectation(np.square)
        scores.append([(estimate - 2) / error, (result.log_evidence - LOG_EVIDENCE) / result.log_evidence_error])
    assert_moments(np.array(scores), 0, 1)


def test_ess_and_resampling():
    result = importance(normal, stats.norm(1, 2), 10**6, seed=1)
    assert result.ess / 10**6 == pytest.approx(np.sqrt(7) / 4, rel=0.003)
    first, second = result.resample(20_000), result.resample(20_000)
    assert_moments(first, 1, 1)
    assert not np.array_equal(first, second)
    assert_follows(importance(normal, stats.norm(1, 1.2), 10**7, seed=1).resample(500_000), stats.norm(1))


def test_a_shift_of_the_log_weights_changes_only_the_evidence():
    plain = importance(normal, stats.t(3), 10**5, seed=2)
    shifted = importance(lambda x: normal(x) - 1500, stats.t(3), 10**5, seed=2)
    np.testing.assert_allclose(shifted.expectation(np.square), plain.expectation(np.square), rtol=1e-10)
    assert shifted.log_evidence + 1500 == pytest.approx(plain.log_evidence, abs=1e-10)
    assert shifted.ess == pytest.approx(plain.ess)
    np.testing.assert_array_equal(shifted.resample(100), plain.resample(100))


def test_arrays_of_expectations_in_many_dimensions():
    target = stats.multivariate_normal([1, 2], [[1, 0.5], [0.5, 1]])
    result = importance(target.logpdf, stats.multivariate_t([0, 1], 2, df=4), 10**5, seed=3)
    estimate, error = result.expectation(lambda x: x)
    assert np.all(np.abs(estimate - [1, 2]) < 4 * error)
    assert abs(result.log_evidence) < 4 * result.log_evidence_error


def test_f_is_not_asked_for_where_the_target_has_no_mass():
    result = importance(stats.expon.logpdf, stats.cauchy(), 10**5, seed=4)
    estimate, error = result.expectation(np.log)
    assert abs(estimate + np.euler_gamma) < 4 * error
    with pytest.raises(ModelError, match="f is nan"):
        result.expectation(lambda x: np.log(x - 1))


@pytest.mark.parametrize("k", [0.2, 0.8])
def test_pareto_k_of_exactly_pareto_weights(k):
    with pytest.warns(ConvergenceWarning) if k > 0.5 else contextlib.nullcontext():
        result = importance(lambda x: -(1 - k) * x, stats.expon(), 10**6, support=(0, np.inf), seed=5)
    assert abs(result.pareto_k - k) < 4 * (1 + k) / np.sqrt(3000)


@pytest.mark.parametrize("log_density", [lambda x: -np.log1p(x * x), lambda x: -0.5 * ((x - 30) / 0.001) ** 2])
def test_a_poor_proposal_is_reported(log_density):
    with pytest.warns(ConvergenceWarning, match="Pareto k"):
        importance(log_density, stats.norm(), 10**6, seed=6)


def test_equal_and_tied_weights_are_fine():
    result = importance(normal, stats.norm(1), 10**4, seed=7)
    assert result.pareto_k < 0 and result.ess == pytest.approx(10**4)
    assert result.log_evidence == pytest.approx(LOG_EVIDENCE)
    assert importance(stats.poisson(3).logpmf, stats.poisson(4), 10**4, seed=7).pareto_k < 0.5


def test_no_overlap():
    with pytest.raises(ModelError, match="covers the target"):
        importance(stats.expon(50).logpdf, stats.norm(), 1000, seed=1)
