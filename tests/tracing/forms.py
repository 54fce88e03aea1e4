"""Checks of a form of NumPy or SciPy, as it stands and in the step of a scan."""

import numpy as np

import mcmc_engine as mc
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.passes.gradient import gradient


def arguments_of(case):
    return case.__code__.co_varnames[: case.__code__.co_argcount]


def weighted(case, point):
    """One number in which every element of every result has a weight of its own, and the part of the point it takes."""
    names = arguments_of(case)

    def function(**arguments):
        results = [np.asarray(item) for item in case(**{name: arguments[name] for name in names})]
        return sum(np.sum(x * np.cos(k + np.arange(x.size)).reshape(x.shape)) for k, x in enumerate(results))

    return function, {name: point[name] for name in names if name in point}


def in_a_scan(function, point):
    """The function of arguments that the carry moves. So it runs in the loop, and is batched for its gradient."""
    names = list(point)

    def scanned(**arguments):
        def step(carry, size):
            value = function(**arguments | {name: arguments[name] * (1 + carry) for name in names})
            return size * np.sin(value), value

        return np.sum(mc.scan(step, 0.0, np.array([1e-3, -2e-3, 1.5e-3]))[1])

    return scanned, point


def check_graph(item):
    """What `Subject.check` does, for the graph in NumPy, which is far quicker than compiling it."""
    assert item.traced, item.compiled.obstacles
    trace, at = item.compiled.traced, item.nearby()
    (result,) = trace.results
    value, *slopes = evaluate([result, *gradient(result, [trace.inputs[name] for name in item.names])], at)
    np.testing.assert_allclose(value, item.python(**at), rtol=1e-11, atol=1e-12)
    for name, slope in zip(item.names, slopes, strict=True):
        for index in list(np.ndindex(slope.shape))[:: 1 + slope.size // 3]:
            np.testing.assert_allclose(slope[index], item.difference(at, name, index, 1e-5), 1e-6, 1e-7, err_msg=name)
