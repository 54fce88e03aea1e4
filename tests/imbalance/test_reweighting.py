import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.utils.class_weight import compute_class_weight

from mcmc_engine.imbalance import class_weights, correct_prior, weighted_cross_entropy


def test_class_weights():
    y = np.repeat(["b", "c", "a"], [10, 30, 60])
    expected = compute_class_weight("balanced", classes=np.unique(y), y=y)
    assert class_weights(pd.Series(y)) == pytest.approx(dict(zip("abc", expected, strict=True)))


@given(st.lists(st.tuples(st.booleans(), st.floats(-8, 8)), min_size=1), st.floats(0, 1))
def test_cross_entropy_is_the_formula(rows, alpha):
    y, logits = np.array(rows).T
    p = special.expit(logits)
    parts = [-np.sum((1 - alpha) * (1 - y) * np.log1p(-p)), -np.sum(alpha * y * np.log(p))]
    assert weighted_cross_entropy(y.astype(bool).tolist(), pd.Series(p), alpha) == pytest.approx(sum(parts))
    assert weighted_cross_entropy(y, logits, alpha, logits=True, by_class=True) == pytest.approx(parts)


def test_cross_entropy_at_the_extremes():
    assert weighted_cross_entropy([1, 0], [-1000, 2000], 0.25, logits=True) == 250 + 1500
    assert weighted_cross_entropy([1], [50], 1, logits=True) == pytest.approx(np.exp(-50), rel=1e-12, abs=0)
    assert weighted_cross_entropy([1, 0], [1, 0], 0.3) == 0
    assert weighted_cross_entropy([1, 0], [0, 0], 0.3) == np.inf
    assert weighted_cross_entropy([1, 0], [1, 1], 1) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 3], [0.5, 0.5]), "has 3"),
        ((["a", "b"], [0.5, 0.5]), "has 'a'"),
        (([0, 1], [[0.5, 0.5], [0.5, 0.5]]), r"\[:, 1\]"),
        (([0, 1], [-2, 3]), "logits=True"),
        (([0, 1], [0.5, 0.5], 9), "alpha"),
    ],
)
def test_cross_entropy_refuses(arguments, message):
    with pytest.raises(ValueError, match=message):
        weighted_cross_entropy(*arguments)


def test_correct_prior_is_bayes_rule():
    likelihood = stats.norm.pdf(np.linspace(-3, 3, 9)[:, None], [0, 1, 2])

    def posterior(prior):
        joint = likelihood[:, : len(prior)] * prior
        return joint / joint.sum(axis=1, keepdims=True)

    np.testing.assert_allclose(correct_prior(posterior([1, 1, 1]), [90, 9, 1]), posterior([90, 9, 1]))
    np.testing.assert_allclose(correct_prior(posterior([2, 1, 1]), [0.9, 0.09, 0.01], [2, 1, 1]), posterior([90, 9, 1]))
    np.testing.assert_allclose(correct_prior(posterior([3, 1])[:, 1], 0.02, 0.25), posterior([98, 2])[:, 1])
    assert correct_prior([0.5], pd.Series(["b", "b", "b", "a"]).value_counts()).tolist() == [0.75]
    assert correct_prior([0, 0.5, 1], 0.1).tolist() == [0, 0.1, 1]


@pytest.mark.parametrize(
    ("p", "prior"), [([1.5], 0.1), ([np.nan], 0.1), ([[0.2], [0.3]], 0.1), ([0.5], 0), ([0.5], [1, 2, 3])]
)
def test_correct_prior_refuses(p, prior):
    with pytest.raises(ValueError, match="must be"):
        correct_prior(p, prior)
