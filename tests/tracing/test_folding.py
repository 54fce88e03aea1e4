"""Folded sums against the same sums unfolded, and against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.special import expit, logsumexp

from mcmc_engine.compiler.graph.node import ordered
from mcmc_engine.compiler.traced_route import TracedFunction
from mcmc_engine.distributions import logpdf

ROWS, GROUPS = 600, 7
RNG = np.random.default_rng(4)
X = RNG.normal(size=(ROWS, 10))
DATA = {
    "X": X,
    "x": X[:, 0],
    "y": X @ np.arange(10) + RNG.normal(size=ROWS),
    "sd": RNG.uniform(0.5, 2, ROWS),
    "weight": RNG.integers(3, size=ROWS),
    "g": RNG.integers(GROUPS, size=ROWS),
    "h": RNG.integers(3, size=ROWS),
    "k": RNG.integers(2, size=ROWS),
}
POINT = {"a": 0.3, "s": 1.5, "b": np.arange(10.0), "u": RNG.normal(size=GROUPS), "v": [0.5, 1.0, 1.5]}


def longest(item):
    """The most elements that any step of the folded function works on."""
    return max(node.size for node in ordered(item.compiled._trace.results))


def unfolded_gradient(item, **values):
    code = TracedFunction(item.compiled.request, item.compiled.probes, folding=False).gradient(item.names)
    outputs = [np.zeros(output.shape) for output in code.outputs]
    code.bind(item.arguments(values), outputs)()
    return outputs


def assert_as_unfolded(item, tolerance=1e-11):
    for found, expected in zip(item.gradient(), unfolded_gradient(item), strict=True):
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())


FOLDED = {
    "regression": lambda a, b, s, X, y: logpdf.normal(y, a + X @ b, s),
    "by hand": lambda b, s, X, y: -0.5 * np.sum(((y - X @ b) / s) ** 2) - len(y) * np.log(s),
    "dot product": lambda b, s, X, y: -(y - np.dot(X, b)) @ (y - np.dot(X, b)) / (2 * s**2),
    "nonlinear coefficients": lambda a, s, x, y: logpdf.normal(y, np.exp(a) * x - s * (a - np.sin(x)), s),
    "known errors": lambda b, X, y, sd: logpdf.normal(y, np.sum(X * b, axis=1), sd),
    "weights": lambda a, s, x, y, weight: weight * logpdf.normal(y, a * x, s),
    "lognormal": lambda a, s, x, sd: logpdf.lognormal(sd, a * x, s),
    "groups": lambda a, b, u, s, X, y, g: logpdf.normal(y, a + s * u[g] + X @ b, s),
    "crossed groups": lambda u, v, a, x, y, g, h: logpdf.normal(y, u[g] * v[h] + a * x, 2),
    "scale by group": lambda a, u, v, y, g, h, k: logpdf.normal(y, u[g] + a * k, v[h]),
    "repeated rows": lambda a, u, g, h, k: logpdf.bernoulli_logit(k, u[g] + a * h),
    "repeated counts": lambda a, s, h, weight: logpdf.negative_binomial(weight, np.exp(a * h), s),
    "repeated mixture": lambda v, s, g: logsumexp(logpdf.normal(g[:, None], v, s), axis=1),
    "sufficient sums": lambda a, s, sd: logpdf.gamma(sd, a, s),
}
REARRANGED = {
    "sorted groups": lambda a, u, x, g, k: logpdf.bernoulli_logit(k, u[g] + a * x),
    "slopes by group": lambda u, v, x, y, g, h: logpdf.student_t(y, 4, u[g] + v[h] * x, 2),
    "products": lambda a, s, x, k: logpdf.bernoulli(k, expit(a + s * x)),
    "exposure": lambda a, x, sd, g: logpdf.poisson(g, sd * np.exp(a * x)),
    "negative weights": lambda a, x, y: x * (y - a) ** 2,
}


@pytest.mark.parametrize("name", FOLDED | REARRANGED)
def test_folding_changes_no_value_and_no_gradient(subject, name):
    item = subject((FOLDED | REARRANGED)[name], POINT, DATA, total=True)
    item.check()
    assert_as_unfolded(item)
    assert (longest(item) < ROWS / 2) == (name in FOLDED)


def exact_regression(design, y, b):
    """The sum of squares, and its gradient, with no rounding."""
    design, y, b = (np.vectorize(Fraction, [object])(array) for array in (design, y, b))
    residual = y - design @ b
    return float(residual @ residual), (-2 * residual @ design).astype(float)


T = np.linspace(0, 1, 200)
HARD = {
    "ill-conditioned": (np.vander(T, 12), np.ones(12)),
    "rank-deficient": (np.column_stack([np.ones(200), T, T, 0 * T, 1 - T]), np.arange(5.0)),
    "offset response": (np.column_stack([np.ones(200), T]), np.array([1e9, 2])),
    "offset covariate": (np.column_stack([np.ones(200), 1.7e9 + 100 * T]), np.array([-1.7e9, 1])),
    "disparate scales": (np.column_stack([1e-9 * T, 1e9 * T**2]), np.array([1e9, 1e-9])),
}


@pytest.mark.parametrize("name", HARD)
def test_folding_is_as_accurate_as_the_rows(subject, name):
    design, b = HARD[name]
    y = design @ b + 1e-3 * np.random.default_rng(5).normal(size=len(design))
    item = subject(lambda b, X, y: np.sum((y - X @ b) ** 2), {"b": b}, {"X": design, "y": y}, spread=100)
    assert longest(item) < len(y)
    (value, slope), (right_value, right_slope) = item.gradient(), exact_regression(design, y, b)
    # What a few roundings of each row's terms can do. Normal equations would be wrong by the square of the terms.
    rounding = 4 * np.finfo(float).eps * (np.abs(design) @ np.abs(b))
    assert abs(value - right_value) <= 2 * rounding @ np.abs(y - design @ b)
    assert (np.abs(slope - right_slope) <= 2 * rounding @ np.abs(design)).all()


def test_an_offset_that_cancels_exactly_in_the_rows_does_so_folded(subject):
    data = {"y": 1e12 + DATA["x"]}
    linear = subject(lambda mu, y: logpdf.exponential(y - mu + 9, 1), {"mu": 1e12}, data, total=True)
    squared = subject(lambda mu, y: logpdf.normal(y, mu, 1), {"mu": 1e12}, data, total=True)
    assert longest(squared) == 1
    for item in (linear, squared):
        assert item.value() == pytest.approx(np.sum(item.python()), rel=1e-13)


def test_other_data_reuse_the_code_and_the_pointwise_values_stay_in_order(subject):
    item = subject(FOLDED["groups"], POINT, DATA, total=True)
    source, item.data = item.compiled.source, {name: value[77:400] for name, value in item.data.items()}
    item.compiled = item.compiled.variant([item.nearby() | item.data])
    assert item.compiled.source == source
    item.check()
    item.compiled = item.compiled.variant([item.nearby() | item.data], total=False)
    np.testing.assert_allclose(item.value(), item.python(), rtol=1e-13)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_data_that_are_not_finite_show_in_the_sum(subject, bad):
    item = subject(FOLDED["regression"], POINT, DATA | {"y": np.append(DATA["y"][1:], bad)}, total=True)
    assert item.traced
    np.testing.assert_equal(item.value(), -bad)


def test_invalid_parameters_give_minus_infinity(subject):
    item = subject(FOLDED["scale by group"], POINT, DATA, total=True)
    assert item.value(v=[1, 0, 1]) == item.value(v=[1, 1, -1]) == -np.inf


@pytest.mark.parametrize("odd", [1.0, 1e300, 1e-300, 5e-324, 0.0, -1.0, np.inf, np.nan])
def test_one_log_for_many_factors_neither_overflows_nor_hides_a_bad_one(subject, odd):
    item = subject(lambda x: np.sum(np.log(x)), {"x": np.ones(2500)})
    assert "sum_log" in item.compiled.source
    for usual in (1.999999, 1e300, 1e-300):
        x = np.full(2500, usual)
        x[1234] = odd
        np.testing.assert_allclose(item.value(x=x), item.python(x=x), rtol=1e-13)


def test_a_sum_of_small_log1p_keeps_its_digits(subject):
    item = subject(lambda x: np.sum(np.log1p(x)), {"x": np.ones(100)})
    assert item.value(x=np.full(100, 1e-20)) == pytest.approx(1e-18, rel=1e-13, abs=0)
