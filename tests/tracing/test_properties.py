"""Random expressions: values equal NumPy's, and gradients equal finite differences.

Random programs: every route gives what Python does, far from where it was checked.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from mcmc_engine.compiler.scan import scan
from mcmc_engine.distributions import logpdf
from tests.tracing.programs import check
from tests.tracing.random_programs import random_points, random_program

ROWS = 36
RNG = np.random.default_rng(3)
POINT = {"s": 0.7, "one": [0.4], "v": RNG.normal(size=3), "m": RNG.normal(size=(3, 3)), "w": RNG.normal(size=ROWS)}
DATA = {
    "y": RNG.normal(size=ROWS),
    "few": RNG.choice([-1.0, 0.5, 2.0], ROWS),
    "X": RNG.normal(size=(ROWS, 3)),
    "g": RNG.integers(3, size=ROWS),
}


def fitted(a, b):
    """`b`, reduced until it broadcasts with `a`."""
    for candidate in (b, np.transpose(b), np.ravel(b)[:1]):
        if all(1 in pair or pair[0] == pair[1] for pair in zip(a.shape[::-1], candidate.shape[::-1], strict=False)):
            return candidate
    return b


def assigned(a, b):
    out = np.zeros((2, *a.shape))
    out[0] = a
    out[-1] += np.mean(b)
    out[..., ::2] *= 2
    return out if out.size < 200 else out[0]


def recurrence(a, b):
    rate = np.tanh(np.mean(b))
    return scan(lambda level, x: (rate * level + np.sin(x), level * x), a[0], a)[1] if a.ndim else a


# Every step is smooth near its argument, with probability 1, and none grows fast.
STEPS = [
    lambda a, b: a + fitted(a, b),
    lambda a, b: fitted(a, b) - a,
    lambda a, b: a * np.tanh(fitted(a, b)),
    lambda a, b: a / (1 + fitted(a, b) ** 2),
    lambda a, b: np.sum((a - fitted(a, b)) ** 2) / a.size,
    lambda a, b: np.logaddexp(a, fitted(a, b)),
    lambda a, b: logpdf.normal(a, fitted(a, b), 2 + np.cos(np.mean(b))) / 4,
    lambda a, b: np.where(np.arange(a.size).reshape(a.shape) % 3 == 1, np.sin(a), fitted(a, b)),
    lambda a, b: np.concatenate([np.ravel(a), np.ravel(b)])[:50],
    lambda a, b: np.outer(np.ravel(a)[:40], np.tanh(np.ravel(b)[:4])),
    lambda a, b: a @ np.cos(a).T / a.size if a.ndim in (1, 2) else a,
    lambda a, b: -0.5 * a + 1,
    lambda a, b: np.exp(-np.square(a)),
    lambda a, b: np.log(1 + a * a),
    lambda a, b: np.log(2 * np.exp(np.sin(a))),
    lambda a, b: np.log1p(special.expit(a)),
    lambda a, b: np.mean(a),
    lambda a, b: np.mean(a, axis=0) if a.ndim else a,
    lambda a, b: np.prod(np.cos(a), axis=-1, keepdims=True) if a.ndim else a,
    lambda a, b: special.logsumexp(a, axis=-1) if a.ndim else a,
    lambda a, b: np.cumsum(a, axis=0) / len(a) if a.ndim else a,
    lambda a, b: np.transpose(a),
    lambda a, b: np.flip(a)[..., None] if a.ndim < 3 else a[0],
    lambda a, b: np.ravel(a)[DATA["g"] % a.size],
    lambda a, b: np.ravel(a)[1::2] if a.size > 1 else a,
    lambda a, b: np.broadcast_to(a, (2, *a.shape)) if a.ndim < 2 else a,
    lambda a, b: DATA["X"] @ a if a.shape[:1] == (3,) and a.ndim < 3 else a,
    assigned,
    recurrence,
]
PROGRAMS = st.lists(
    st.tuples(st.integers(0, len(STEPS) - 1), st.integers(0, 20), st.integers(0, 20)), min_size=2, max_size=9
)


def expression(program):
    def function(s, one, v, m, w, y, few, X, g):
        values, total = [s, one, v, m, w, y, few, X, v[g]], 0.0
        for step, first, second in program:
            values.append(STEPS[step](values[-1 - first % len(values)], values[-1 - second % len(values)]))
            total = 0.5 * total + np.mean(values[-1])
        return total + np.sum(values[-1] * np.cos(np.arange(values[-1].size)).reshape(values[-1].shape))

    return function


@settings(max_examples=80)
@given(program=PROGRAMS)
def test_random_expressions(subject, program):
    subject(expression(program), POINT, DATA).check()


@pytest.mark.parametrize(
    ("route", "kinds", "count"),
    [("traced", "fib", 60), ("traced", "fibam", 50), ("numba", "fib", 15), ("python", "fibam", 20)],
)
def test_random_programs(route, kinds, count):
    taken = [
        check(random_program(seed, kinds), random_points(seed, 20), route, required=False) for seed in range(count)
    ]
    assert sum(taken) > count / 2
