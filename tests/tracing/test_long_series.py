"""Loops over thousands of steps give independent answers, from code whose size does not grow with them."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

import mcmc_engine as mc
from bench.series_models import PARAMS, hidden_markov, kalman, kepler

STEPS = 3000
Y = np.cumsum(np.random.default_rng(0).normal(size=STEPS)) / 10 + np.random.default_rng(1).normal(size=STEPS)


def joint_normal(scales, y):
    """The same likelihood from the covariance of all the observations, with no filter."""
    lag = np.subtract.outer(np.arange(len(y)), np.arange(len(y)))
    of_level, of_slope = (lag >= 0) * 1.0, np.where(lag >= 0, 2 - 2 * 0.5 ** np.abs(lag), 0.0)
    loadings = [
        shocks * np.r_[1, np.full(len(y) - 1, s)] for shocks, s in zip((of_level, of_slope), scales, strict=False)
    ]
    factor = np.linalg.cholesky(sum(item @ item.T for item in loadings) + scales[2] ** 2 * np.eye(len(y)))
    return stats.multivariate_normal(cov=stats.Covariance.from_cholesky(factor)).logpdf(y)


def test_a_kalman_filter_gives_the_joint_normal_density():
    model, scales = mc.Model(kalman, params={"scales": mc.Positive(3)}, data={"y": Y}), np.array([0.1, 0.05, 0.9])
    assert model.log_density(scales=scales) == pytest.approx(joint_normal(scales, Y), rel=1e-10)
    shift = 1e-5 * np.array([1.0, -0.5, 2.0])
    rise = kalman(scales + shift, Y) - kalman(scales - shift, Y)
    assert 2 * model.gradient(scales=scales)["scales"] @ shift == pytest.approx(rise, rel=1e-6)


def test_a_hidden_markov_model_has_the_gradient_that_smoothing_gives():
    stay, means = 0.9, np.array([-1.0, 2.0])
    moves, emitted = np.array([[stay, 1 - stay], [1 - stay, stay]]), np.exp(-0.5 * (Y[:, None] - means) ** 2)
    filtered, later, scales = np.empty((STEPS, 2)), np.ones((STEPS, 2)), np.empty(STEPS)
    for t in range(STEPS):
        joint = (filtered[t - 1] @ moves if t else 0.5) * emitted[t]
        scales[t], filtered[t] = joint.sum(), joint / joint.sum()
    for t in range(STEPS - 2, -1, -1):
        later[t] = moves @ (emitted[t + 1] * later[t + 1]) / scales[t + 1]
    model = mc.Model(hidden_markov, params={"stay": mc.Interval(0, 1), "means": mc.Real(2)}, data={"y": Y})
    assert model.log_density(stay=stay, means=means) == pytest.approx(np.log(scales).sum(), rel=1e-11)
    expected = np.sum(filtered * later * (Y[:, None] - means), axis=0)
    np.testing.assert_allclose(model.gradient(stay=stay, means=means)["means"], expected, rtol=1e-7)


def test_keplers_equation_by_a_while_loop_has_the_implicit_derivative():
    e, model = 0.4, mc.Model(kepler, params={"e": mc.Interval(0, 0.7)}, data={"y": Y})
    roots = np.array([optimize.brentq(lambda E, M=M: E - e * math.sin(E) - M, M - 1, M + 1, xtol=1e-14) for M in Y])
    assert model.log_density(e=e) == pytest.approx(roots.sum(), rel=1e-12)
    assert model.gradient(e=e)["e"] == pytest.approx(np.sum(np.sin(roots) / (1 - e * np.cos(roots))), rel=1e-9)


@pytest.mark.parametrize(("function", "params"), PARAMS.items())
def test_ten_times_the_steps_is_the_same_code(function, params):
    short, long = (mc.Model(function, params=params, data={"y": Y[:steps]}) for steps in (299, 2990))
    assert short.source == long.source
