import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcmc_engine.resampling import jackknife

X = np.random.default_rng(1).exponential(size=50)


@pytest.mark.parametrize("n", [50, 2_000_000])
def test_closed_forms(n):
    x = np.random.default_rng(2).exponential(size=n)
    mean, variance = jackknife(x, np.mean), jackknife(x, np.var)
    assert mean.estimate == x.mean() and mean.values.shape == (n,)
    assert mean.standard_error == pytest.approx(x.std(ddof=1) / np.sqrt(n), rel=1e-11)
    rounding = 4 * n * np.finfo(float).eps
    assert abs(mean.bias) < rounding
    assert variance.estimate - variance.bias == pytest.approx(x.var(ddof=1), rel=rounding)
    assert abs(jackknife(x, functools.partial(np.var, ddof=1)).bias) < rounding


@pytest.mark.parametrize(
    "statistic", [np.mean, np.var, np.std, np.median, functools.partial(np.quantile, q=0.3), np.max]
)
@given(st.lists(st.integers(-3, 3) | st.sampled_from([0.25, 1e12]), min_size=2, max_size=12), st.sampled_from([0, 1e6]))
def test_values_are_those_of_deleting_each_in_turn(statistic, values, offset):
    x = np.array(values) + offset
    expected = [statistic(np.delete(x, i)) for i in range(len(x))]
    np.testing.assert_allclose(jackknife(x.tolist(), statistic).values, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("wrap", [lambda x: x, np.asarray], ids=["recognised", "general"])
def test_several_samples_and_axes(wrap):
    def difference(x, y):
        return wrap(x).mean() - y.mean()

    x, y = X[:30], X[30:]
    apart = jackknife((x, y), difference)
    assert apart.standard_error == pytest.approx(np.sqrt(x.var(ddof=1) / 30 + y.var(ddof=1) / 20))
    assert apart.values[30] == pytest.approx(difference(x, y[1:]))
    paired = jackknife((x[:20], y), difference, paired=True)
    assert paired.standard_error == pytest.approx(np.std(x[:20] - y, ddof=1) / np.sqrt(20))
    table = X.reshape(5, 10)
    by_row = jackknife(table, lambda row: wrap(row).mean(), axis=1)
    np.testing.assert_allclose(by_row.standard_error, table.std(axis=1, ddof=1) / np.sqrt(10))
    assert by_row.values.shape == (5, 10)
