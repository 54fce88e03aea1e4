import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_kernels.maths.vectorised import recur_backward, recur_forward

NUMBERS = st.floats(-10, 10)


@given(NUMBERS, st.floats(-1.5, 1.5), st.lists(NUMBERS, min_size=1, max_size=23))
def test_four_steps_at_a_time_match_one_at_a_time(first, factor, added):
    expected, sizes = [first], [abs(first)]
    for term in added:
        expected.append(factor * expected[-1] + term)
        sizes.append(abs(factor) * sizes[-1] + abs(term))
    forward, backward = np.empty((2, len(expected)))
    recur_forward(first, factor, np.array(added), forward, len(added))
    recur_backward(first, factor, np.array(added[::-1]), backward, len(added))
    for found in (forward, backward[::-1]):
        assert (abs(found - expected) <= 1e-13 * np.array(sizes) + 1e-300).all()


@pytest.mark.parametrize("length", [2, 5, 203])
def test_a_garch_variance_has_the_right_gradient(length):
    def log_density(level, memory, y):
        _, variance = mc.scan(lambda last, shock: (shock + memory * last, last), 0.25, level + 0.4 * y**2)
        return np.sum(logpdf.normal(y, 0, np.sqrt(variance)))

    y = np.random.default_rng(0).normal(size=length)
    model = mc.Model(log_density, params={"level": mc.Positive(), "memory": mc.Interval(0, 1)}, data={"y": y})
    assert model.log_density(level=0.7, memory=0.5) == pytest.approx(log_density(0.7, 0.5, y), rel=1e-13)
    rise = log_density(0.7, 0.5 + 1e-6, y) - log_density(0.7, 0.5 - 1e-6, y)
    assert model.gradient(level=0.7, memory=0.5)["memory"] == pytest.approx(rise / 2e-6, rel=1e-6)
