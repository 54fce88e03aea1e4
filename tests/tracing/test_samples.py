"""Functions of a whole array of samples: integrals, order statistics, and reductions that pass over NaNs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import mcmc_engine as mc
from mcmc_engine.distributions import logpdf
from mcmc_kernels.maths import ordering
from tests.tracing.forms import check_graph, in_a_scan, weighted

RNG = np.random.default_rng(3)
POINT = {"s": 0.6, "w": RNG.permutation(41) / 10 - 2.03, "m": RNG.permutation(30).reshape(5, 6) / 10 - 1.23}
GRID = np.cumsum(RNG.uniform(0.1, 1, 41))
GAPS = np.where(RNG.uniform(size=(5, 6)) < 0.3, np.nan, RNG.uniform(1, 2, (5, 6)))
GAPS[:, :2] = 1.5, 0.5
GAPS[0] = 1.2
EDGES = np.array([-1.0, 0.0, 0.5, 1.5])


def sorted_in_place(m):
    copy = m.copy()
    copy.sort(axis=0)
    return copy


CASES = {
    "trapezoid": lambda s, w, m: [
        integrate.trapezoid(w, GRID) + np.trapezoid(GRID, x=w),
        integrate.trapezoid(m, dx=s, axis=0) + np.trapezoid(m, m**2, axis=0),
        integrate.cumulative_trapezoid(w, GRID * s, initial=0),
        integrate.cumulative_trapezoid(m, dx=s, axis=0),
        integrate.cumulative_trapezoid(m, np.exp(m), initial=0),
    ],
    "simpson": lambda s, w, m: [
        *(integrate.simpson(w[:n], x=GRID[:n] ** s) + integrate.simpson(w[-n:], dx=s) for n in (2, 3, 4, 40, 41)),
        integrate.simpson(m, x=GRID[:5], axis=0),
        integrate.simpson(m, x=np.cumsum(np.exp(m), 1)),
        integrate.simpson(w[:6], x=[0, 1, 1, 2, 4, 4]),
    ],
    "sort": lambda w, m: [np.sort(w), np.sort(m), np.sort(m, 0), np.sort(m, axis=None), sorted_in_place(m)],
    "argsort": lambda s, w, m: [
        GRID[np.argsort(w)] * w + s * w.argsort(kind="stable"),
        np.take_along_axis(m**2, np.argsort(m, axis=0), axis=0) + np.argsort(m[:, :1]),
    ],
    "search": lambda s, w, m: [
        GRID[np.searchsorted(EDGES, m)] * m + EDGES.searchsorted(s, side="right"),
        s * np.searchsorted(np.sort(w), EDGES) + np.searchsorted(w, m[0, :4] + 0.05, sorter=np.argsort(w)),
        m * np.digitize(m, EDGES) + np.digitize(m, EDGES[::-1], right=True) + np.digitize(m, EDGES * s),
    ],
    "quantiles": lambda s, w, m: [
        np.median(w) + np.median(m) + np.quantile(w, s + 0.012),
        np.median(m, axis=0, keepdims=True),
        np.quantile(m, [0, 0.3, 1], axis=1),
        np.percentile(m.reshape(5, 2, 3), 40, axis=(0, 2)),
        np.nanmedian(m + GAPS, axis=1) + np.nanpercentile(m * GAPS, 33, 1),
    ],
    "missing": lambda s, m: [
        *(f(np.log(GAPS) * m / s) for f in (np.nansum, np.nanmean, np.nanvar, np.nanstd, np.nanmax, np.nanmin)),
        *(f((GAPS - m) ** 2, axis=1, keepdims=True) for f in (np.nansum, np.nanmean, np.nanprod, np.nanmax)),
        np.nanstd(GAPS**s, axis=1, ddof=1) + m[:, 0] * np.nanargmax(m + GAPS, axis=1),
        np.nancumsum(m * GAPS, axis=1) + np.nancumprod(m / GAPS, 0) + np.nan_to_num(np.exp(s * GAPS), nan=-1),
    ],
    "missing observations": lambda s, m: [
        np.nansum(logpdf.normal(GAPS, m, s)) + np.nansum(stats.t.logpdf(GAPS, 4 * s, m)),
        np.nansum(stats.gamma.logpdf(GAPS, s, scale=np.exp(m))) + np.nansum((GAPS[:, 2] - GAPS @ m[0]) ** 2),
        np.nansum(stats.weibull_min.logsf(GAPS, s)) + np.nansum(np.sqrt(GAPS * s)),
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(subject, name):
    subject(*weighted(CASES[name], POINT), spread=0.001).check()


@pytest.mark.parametrize("name", CASES)
def test_the_graph_of_a_scan(subject, name):
    check_graph(subject(*in_a_scan(*weighted(CASES[name], POINT)), spread=0.001))


def test_a_compiled_scan(subject):
    def case(s, m):
        return [np.sort(m, axis=0), s * np.searchsorted(np.sort(m[0]), s), integrate.cumulative_trapezoid(m[1], dx=s)]

    subject(*in_a_scan(*weighted(case, POINT)), spread=0.001).check()


def test_each_step_of_a_scan_searches_its_own_table(subject):
    def case(s, m):
        def step(carry, row):
            table = np.sort(row)
            return carry + np.interp(s, table, row), table * np.searchsorted(table, carry * EDGES).sum()

        return mc.scan(step, s, m)

    subject(*weighted(case, POINT), spread=0.001).check()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_rows_of_nans_ties_and_infinities(subject):
    functions = (np.nansum, np.nanmean, np.nanvar, np.nanmax, np.nanmin, np.median, np.nanmedian)

    def function(m):
        return np.column_stack([*(f(m, axis=1) for f in functions), np.sort(m), np.nan_to_num(m, posinf=7)])

    item = subject(function, {"m": np.arange(12.0).reshape(4, 3)})
    m = np.array([[np.nan] * 3, [2, np.nan, 2], [np.inf, 1, 0], [3, -np.inf, 3]])
    assert item.traced
    np.testing.assert_allclose(item.value(m=m), function(m), rtol=1e-15)


NUMBERS = st.floats() | st.sampled_from([0.0, 1.0, 2.0, np.nan])


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(NUMBERS, min_size=1, max_size=70), NUMBERS)
def test_the_kernels_order_as_numpy_does(items, value):
    rows, length = np.array([items, items[::-1]]), len(items)
    order = np.empty(rows.size, np.int64)
    ordering.sorting_order(rows.ravel(), order, np.empty(length, np.int64), 2, length)
    assert np.array_equal(order.reshape(2, -1), np.argsort(rows, kind="stable") + np.array([[0], [length]]))
    table = rows.ravel()[order]
    for side in ("left", "right"):
        found = ordering.bisect(table, length, length, value, side == "right")
        assert found == np.searchsorted(table[length:], value, side)
