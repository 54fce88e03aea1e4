"""What pandas' labels and NumPy's masks say about the data is never dropped in silence."""

import numpy as np
import pandas as pd
import pytest

from mcmc_engine.resampling import bootstrap, jackknife

BOTH = pytest.mark.parametrize("method", [bootstrap, jackknife])
X = pd.Series(np.random.default_rng(1).normal(size=30))
FRAME = pd.DataFrame({"a": X, "b": X + 5})
MASKED = np.ma.masked_greater(X.to_numpy(), 1)


def product(x, y, axis):
    return np.mean(x * y, axis=axis)


@BOTH
@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((X, X[::-1]), {"paired": True}),
        ((FRAME, FRAME[::-1]), {"paired": True}),
        ((FRAME, FRAME[["b", "a"]]), {}),
        (([X, X[::-1]], [X, X]), {"axis": 1}),
    ],
)
def test_labels_that_disagree_with_positions_are_refused(method, data, options):
    with pytest.raises(ValueError, match="pandas labels"):
        method(data, product, **options)


def test_strata_in_another_order_are_refused():
    with pytest.raises(ValueError, match="their strata have pandas labels"):
        bootstrap((X,), np.mean, strata=(X > 0)[::-1])


@BOTH
def test_labels_that_agree_or_play_no_part_are_accepted(method):
    assert method((X[::-1], X[::-1]), product, paired=True).estimate == pytest.approx(np.mean(X * X))
    assert method((X, X[:9:-1]), lambda x, y: x.mean() - y.mean()).estimate == pytest.approx(X.mean() - X[10:].mean())
    renamed = FRAME.rename(columns=str.upper)
    np.testing.assert_allclose(method((FRAME, renamed), product, paired=True).estimate, (FRAME**2).mean())


@BOTH
@pytest.mark.parametrize("data", [MASKED, [MASKED], ([MASKED, MASKED],), (list(MASKED),), list(MASKED)])
def test_masked_data_are_refused(method, data):
    with pytest.raises(ValueError, match="masked values"):
        method(data, np.mean)


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_masked_result_is_undefined(vectorized):
    def mean_of_the_largest(x, axis=-1):
        return np.ma.masked_less(x, X.max()).mean(axis=axis)

    values = jackknife(X, mean_of_the_largest, vectorized=vectorized).values
    np.testing.assert_array_equal(np.isnan(values), X.max() == X)


def test_a_series_pairs_with_its_own_lag():
    found = jackknife((X[1:], X[:-1]), product, paired=True).estimate
    np.testing.assert_allclose(found, np.mean(X.values[1:] * X.values[:-1]))
