"""The passes and kernels under the derived steps, on random inputs."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from mcmc_engine.compiler.graph import elementwise, maths
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.leaves import INPUT, as_node
from mcmc_engine.compiler.graph.markov import forward_recursion
from mcmc_engine.compiler.graph.node import make
from mcmc_engine.compiler.passes.gradient import gradient
from mcmc_engine.compiler.passes.indexed_sums import product_summed_by
from mcmc_engine.compiler.passes.intervals import Interval, Intervals
from mcmc_kernels.derived.colours import colour
from mcmc_kernels.struct import fixed

seeds = st.integers(0, 2**32 - 1)


def named(name, shape, kind="f"):
    return make(INPUT, (), shape, kind, name)


@given(seeds, st.integers(2, 4), st.sampled_from([1.0, 100.0, 2000.0]), st.sampled_from([0.0, 0.3]))
def test_the_recursion_sums_over_every_path(seed, values, spread, impossible):
    rng, count = np.random.default_rng(seed), 4
    arrays = {"singles": spread * rng.normal(size=(count, values)), "pairs": spread * rng.normal(size=(2, values**2))}
    for array in arrays.values():
        array[:, 1:][rng.random(array[:, 1:].shape) < impossible] = -np.inf
    successors = np.array([rng.choice([-1, *range(label + 1, count)]) for label in range(count)])
    tables, tied = rng.integers(0, 2, count), np.flatnonzero(successors >= 0)
    paths = np.array(list(itertools.product(range(values), repeat=count)))
    moves = paths[:, tied] * values + paths[:, successors[tied]]
    logs = arrays["singles"][np.arange(count), paths].sum(axis=1) + arrays["pairs"][tables[tied], moves].sum(axis=1)
    chances, expected = np.exp(logs - logsumexp(logs)), [np.zeros(array.shape) for array in arrays.values()]
    np.add.at(expected[0], (np.arange(count), paths), chances[:, None])
    np.add.at(expected[1], (tables[tied], moves), chances[:, None])

    inputs = [named(name, array.shape) for name, array in arrays.items()]
    log_total = forward_recursion(*inputs, successors, tables).log_total
    found = evaluate([log_total, *gradient(log_total, inputs)], arrays)
    for ours, theirs in zip(found, [logsumexp(logs), *expected], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


@given(seeds, st.sampled_from([(6, 1), (1, 4), (6, 4), ()]), st.booleans())
def test_sums_by_index_are_those_of_numpy(seed, index_shape, is_fixed):
    rng = np.random.default_rng(seed)
    places = rng.integers(0, 5, index_shape)
    arrays = {"index": places, "scalar": np.array(rng.normal()), "each": rng.normal(size=5), "row": rng.normal(size=4)}
    index = as_node(places) if is_fixed else named("index", index_shape, "i")
    data, own = as_node(rng.normal(size=(6, 4))), take(named("each", (5,)), index)
    choices = [data, own, named("scalar", ()), named("row", (4,)), data - own * rng.normal(size=4), data / own]
    factors = [data, *(choices[k] for k in rng.integers(0, len(choices), 3))]
    found, *values = evaluate([product_summed_by(factors, index, 5), *factors], arrays)
    product = np.prod(np.broadcast_arrays(*values), axis=0)
    expected = np.bincount(np.broadcast_to(places, (6, 4)).ravel(), product.ravel(), 5)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12 * np.abs(product).sum())


_UNARY = [elementwise.negative, elementwise.square, elementwise.absolute, maths.sqrt, maths.exp, maths.floor, maths.log]
_BINARY = [elementwise.add, elementwise.subtract, elementwise.multiply, elementwise.divide]
_TESTS = [elementwise.less, elementwise.less_equal, elementwise.equal, elementwise.not_equal]
_ENDS = [-1e308, -3.0, -1.0, 0.0, 5e-324, 0.5, 1.0, 2.0, 1e308]


@given(seeds)
def test_deciding_tests_changes_no_value(seed):
    rng = np.random.default_rng(seed)
    bounds = {name: Interval(*np.sort(rng.choice(_ENDS, 2))) for name in "ab"}
    inside = [[end for end in _ENDS if low <= end <= high] for low, high in bounds.values()]
    arrays = dict(zip(bounds, (rng.choice(ends, 50) for ends in inside), strict=True))
    nodes = [named("a", (50,)), named("b", (50,)), as_node(0.0), as_node(1.0)]

    def any_node():
        return nodes[rng.integers(len(nodes))]

    with np.errstate(all="ignore"):
        for _ in range(30):
            test = rng.choice(_TESTS)(any_node(), any_node())
            nodes += [rng.choice(_UNARY)(any_node()), rng.choice(_BINARY)(any_node(), any_node())]
            nodes.append(elementwise.where(test, any_node(), any_node()))
        decided = Intervals(bounds).decided(nodes)
    for ours, theirs in zip(evaluate(decided, arrays), evaluate(nodes, arrays), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@given(seeds)
def test_no_row_has_two_elements_of_one_colour(seed):
    from scipy.sparse import csr_array

    reads = np.random.default_rng(seed).random((20, 15)) < 0.2
    by_row, by_element, colours = csr_array(reads), csr_array(reads.T), np.zeros(15, np.int64)
    arrays = (by_element.indptr, by_element.indices, by_row.indptr, by_row.indices)
    colour(*(fixed(array, np.int64) for array in arrays), colours, np.zeros_like(colours))
    assert all(len(set(colours[row])) == row.sum() for row in reads)
