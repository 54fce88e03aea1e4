"""The line that is named when a gradient is not finite."""

import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine.compiler.blame import line_of_bad_slope


def blamed(subject, function, **values):
    item = subject(function, {"a": 1.0, "v": [2.0, 3.0, 4.0]})
    return line_of_bad_slope(item.compiled.request, item.compiled.probes, item.names, item.arguments(values))


def helper(v):
    return np.sqrt(v[1:])


def roots(a, v):
    unused = np.where(a > 5, np.log(a - 5), 0.0)
    first = np.cbrt(a)
    if a > 100:
        return -np.inf
    return unused + 3 * first + np.sum(helper(v))


@pytest.mark.parametrize(
    ("values", "line"),
    [({"a": 0}, "`first = np.cbrt(a)`"), ({"v": [1, 1, 0]}, "`return np.sqrt(v[1:])`"), ({}, "`def roots(a, v):`")],
)
def test_the_line_of_the_operation_is_named_or_else_the_first(subject, values, line):
    found = blamed(subject, roots, **values)
    assert found.startswith("test_blame.py, line ")
    assert found.endswith(line)


def test_a_scan_is_named_by_its_call(subject):
    def recurrence(a, v):
        last, _ = mc.scan(lambda level, item: (np.log(level) + 1000 * item, None), a, v)
        return 2 * last

    assert "mc.scan" in blamed(subject, recurrence, a=1e-320)
