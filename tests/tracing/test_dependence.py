"""Which rows read which elements, against what changes when each element moves."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmc_engine as mc
from mcmc_engine.compiler.passes.dependence import dependence
from mcmc_engine.distributions import logpdf

X = np.array([0.3, 1.2, 0.8, 1.9, 0.5, 1.4])
GROUP = np.array([0, 0, 3, 5, 5, 1, 3])


def found_and_true(subject, function):
    """Two tables of rows by elements: what the analysis says, and which rows do change."""
    item = subject(function, {"x": X, "k": 2})
    traced = item.compiled._trace
    (found,) = dependence(traced.with_densities, traced.inputs["x"])
    before = np.ravel(item.python())
    changes = np.array([np.ravel(item.python(x=X + 0.01 * step)) != before for step in np.eye(len(X))]).T
    table = np.array([np.isin(np.arange(len(X)), found.of_row(row)) for row in range(len(before))])
    assert found.most_in_a_row() == table.sum(axis=1).max()
    return table, changes


EXACT = {
    "gather": lambda x: logpdf.normal(GROUP, x[GROUP], x[2]),
    "lags": lambda x: x[1:] - 0.5 * x[:-1] ** 2,
    "outer": lambda x: x[:2, None] * x[3:],
    "sums of rows": lambda x: np.exp(x.reshape(3, 2)).sum(axis=1),
    "products of columns": lambda x: x.reshape(2, 3).prod(axis=0),
    "shared mean": lambda x: x[:2] - x[3:].mean(),
    "counts": lambda x: np.bincount([0, 2, 2, 0, 1, 2], weights=x),
    "joined": lambda x: np.concatenate([np.sin(x[4:]), [1.0], x[:1]]),
    "matrix": lambda x: np.arange(1.0, 13).reshape(4, 3) @ x[::2],
    "steps of a scan": lambda x: mc.scan(lambda carry, x_t: (carry, x_t * x[0]), 0.0, x)[1],
    "vectors as rows": lambda x: logpdf.categorical_logit(np.array([0, 2]), x.reshape(2, 3)),
}


@pytest.mark.parametrize("name", EXACT)
def test_fixed_structure_is_found_exactly(subject, name):
    np.testing.assert_array_equal(*found_and_true(subject, EXACT[name]))


STEPS = [
    lambda v, x, k: v[::-1] * x,
    lambda v, x, k: v[GROUP[:6]] + 1,
    lambda v, x, k: np.cumsum(v),
    lambda v, x, k: v - v[k],
    lambda v, x, k: np.repeat(v.reshape(3, 2).max(axis=1), 2),
    lambda v, x, k: np.where(GROUP[:6] > 1, v, np.roll(x, 1)),
    lambda v, x, k: np.concatenate([np.linalg.solve(np.eye(2) + np.diag(v[:2] ** 2), v[2:4]), v[2:]]),
    lambda v, x, k: np.sort(v),
]


@given(st.lists(st.sampled_from(range(len(STEPS))), min_size=1, max_size=4))
def test_no_element_that_matters_is_left_out(subject, steps):
    def function(x, k):
        v = x
        for step in steps:
            v = STEPS[step](v, x, k)
        return v

    table, changes = found_and_true(subject, function)
    assert not (changes & ~table).any()


def test_rows_that_each_read_many_elements_need_no_square_table(subject):
    size = 20_000
    item = subject(lambda x: x - x.reshape(2, -1).mean(axis=1)[np.arange(size) % 2], {"x": np.ones(size)})
    traced = item.compiled._trace
    tracemalloc.start()
    (found,) = dependence(traced.unfolded, traced.inputs["x"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found.of_row(0)) >= size // 2
    assert peak < size**2 / 20
