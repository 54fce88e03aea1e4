import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcmc_engine.direct import discrete
from mcmc_engine.direct.alias import alias_table
from tests.random.fit import assert_counts


def probabilities(weights):
    """What the table gives each index, exactly."""
    table = alias_table(np.asarray(weights, float))
    kept = table[:, 0] / 2.0**64
    return (kept + np.bincount(table[:, 2].astype(int), 1 - kept, len(table))) / len(table)


def test_equal_weights_are_uniform_for_every_length():
    for n in range(1, 2001):
        for weight in (1 / n, 0.1):
            assert np.abs(n * probabilities(np.full(n, weight)) - 1).max() < 1e-12


@given(st.lists(st.floats(0, 1.7e308) | st.floats(0, 1), min_size=1, max_size=60).filter(any))
def test_the_table_is_exact(weights):
    scaled = np.array(weights) / max(weights)
    found = probabilities(weights)
    np.testing.assert_allclose(found, scaled / scaled.sum(), rtol=0, atol=1e-14)
    assert not found[scaled == 0].any()


def test_fit():
    weights = np.r_[0, np.geomspace(1, 1e3, 200), 0]
    assert_counts(np.bincount(discrete(weights, 10**6, seed=1), minlength=202), weights)


def test_weights_as_users_hold_them():
    expected = discrete(np.array([1.0, 3.0, 5.0]), (4, 5), seed=1)
    for weights in ([1, 3, 5], np.arange(1, 6)[::2], pd.Series([1, 3, 5], index=[9, 8, 7], dtype="Int64")):
        np.testing.assert_array_equal(discrete(weights, (4, 5), seed=1), expected, strict=True)


@pytest.mark.parametrize(
    "weights", [[], [[1]], [0, 0], [1, -1], [1, np.nan], [1, np.inf], np.ma.array([1, 2], mask=[0, 1])]
)
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="weights"):
        discrete(weights, 1)
