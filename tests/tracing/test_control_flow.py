import time

import numba
import numpy as np
import pytest
from scipy.special import logsumexp

from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.compiler.policy import NUMBA
from mcmc_engine.compiler.scan import scan
from mcmc_engine.distributions import logpdf

Y = np.random.default_rng(2).normal(size=50)


def test_an_unused_branch_of_where_makes_no_nan(subject):
    item = subject(lambda x: np.where(x >= 0, x, np.sqrt(-x)), {"x": 1.0})
    assert item.gradient() == [1, 1]
    assert item.gradient(x=-4) == [2, -0.25]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sum(np.where(x > 0, np.log(x) * x[0], x)),
        lambda x: np.sqrt(x)[0] + np.log(x)[[True, False, True]].sum(),
        lambda x: np.sum(np.where(Y[:3] > 9, np.log(x[1]), x)),
        lambda x: np.linalg.cholesky(np.diag(x)).sum() if x[1] > 0 else x[0] ** 2,
        lambda x: np.sum(np.maximum(x, 0) ** 1.5) + np.sum(np.array([0.0, 1, 2]) ** x[0]),
        lambda x: np.prod(x * [1, 0, 1] + [0, 0, 1]) + np.prod(np.maximum(x, 0) * 2),
        lambda x: np.logaddexp(logpdf.gamma(x[1], 2.5, x[0]), x[2] ** 2),
    ],
)
def test_unused_elements_make_no_nan(subject, function):
    subject(function, {"x": [1.0, -2, 3]}).check()


def branching(x, v):
    if x < -3 or np.any(v > 5):
        return -np.inf
    if not 0 < x <= 1 and all(v < 2):
        total = np.log(abs(x))
    elif x > 0:
        total = np.sqrt(x)
    else:
        total = 0
    for item in v:
        total += item**2 if item > 0 else -item
    return total


def test_every_branch_is_honoured(subject):
    item = subject(branching, {"x": 0.5, "v": [1.0, -1]})
    for x in (-2, 0.5, 2):
        for v in ([1.0, -1], [-1.0, 3]):
            item.check(x=np.array(float(x)), v=np.array(v))
    assert item.value(x=-4) == item.value(v=[0, 6]) == -np.inf
    assert item.gradient(x=-4)[1] == 0


def test_branches_that_leave_out_only_nan(subject):
    def function(x):
        if x > 0:
            return -x
        elif x <= 0:
            return 2 * x

    item = subject(function, {"x": 1.0})
    assert [item.gradient(x=x)[1] for x in (1, -1)] == [-1, 2]
    assert np.isnan(item.value(x=np.nan))


def test_a_branch_on_each_of_many_elements(subject):
    def function(x):
        total = 0.0
        for i in range(len(x)):
            if x[i] < -10:
                return -np.inf
            total -= 0.5 * x[i] ** 2
        return total

    item = subject(function, {"x": Y})
    item.check()
    assert item.value(x=np.append(Y[1:], -11)) == -np.inf


CALLS, LOG, COUNTS, SEEN = 0, [], np.zeros(1), {"calls": 0}


def counts_in_a_global(x):
    global CALLS
    CALLS += 1
    return x


def appends(x):
    LOG.append(1)
    return x


def counts_in_an_array(x):
    COUNTS[0] += 1
    return x


def counts_in_a_dict(x):
    SEEN["calls"] += 1
    return x


def prints(x):
    if x > 9:
        print("far")
    return x


def sleeps(x):
    time.sleep(0)
    return x


def catches(x):
    try:
        return np.linalg.cholesky(np.eye(1) * x)[0, 0]
    except np.linalg.LinAlgError:
        return -np.inf


def raises(x):
    if x > 2:
        raise ValueError("too far")
    return x


@pytest.mark.parametrize(
    ("function", "quoted"),
    [
        (counts_in_a_global, "CALLS += 1"),
        (appends, "LOG.append(1)"),
        (counts_in_an_array, "COUNTS[0] += 1"),
        (counts_in_a_dict, 'SEEN["calls"] += 1'),
        (prints, 'print("far")'),
        (sleeps, "time.sleep(0)"),
        (catches, "except np.linalg.LinAlgError"),
    ],
)
def test_what_cannot_be_traced_takes_another_route_and_names_its_line(subject, function, quoted):
    item = subject(function, {"x": 1.0})
    assert not item.traced
    assert item.value(x=1.5) == pytest.approx(item.python(x=1.5))
    assert quoted in str(item.compiled.gradient_obstacle(["x"]))
    with pytest.raises(Obstacle, match=r"test_control_flow\.py, line"):
        item.compiled.gradient(["x"])


def test_effects_and_exceptions_reach_the_user(subject):
    item = subject(appends, {"x": 1.0})
    before = len(LOG)
    item.value()
    assert len(LOG) == before + 2
    with pytest.raises(ValueError, match="too far"):
        subject(raises, {"x": 1.0}).value(x=3)


def test_a_trace_that_differs_from_python_is_not_used(subject):
    item = subject(lambda x: x if hasattr(x, "storage") else 2 * x, {"x": 1.0})
    assert not item.traced
    assert item.value(x=3) == 6


def test_an_index_out_of_range_raises_only_where_python_would(subject):
    item = subject(lambda k, x: x[k] if k < 5 else 0.5, {"k": 0, "x": [1.0, 2, 3]})
    assert item.traced
    assert [item.value(k=k) for k in (-3, 2, 5, 2**62)] == [1, 3, 0.5, 0.5]
    for k in (3, -4, -(2**62)):
        for run in (item.value, item.gradient):
            with pytest.raises(IndexError):
                run(k=k)


def garch(a, y):
    def step(variance, y_t):
        return a[0] + a[1] * (y_t - a[3]) ** 2 + a[2] * variance, variance

    return logpdf.normal(y, a[3], np.sqrt(scan(step, 1, y)[1]))


def hidden_markov(a, y):
    transition = np.log(a.reshape(2, 2))

    def step(belief, y_t):
        return logsumexp(belief[:, None] + transition, axis=0) + logpdf.normal(y_t, a[:2], 1), None

    return logsumexp(scan(step, np.array([0, -np.inf]), y)[0])


def kalman(a, y):
    move = np.array([[a[0], 1], [0, a[1]]])

    def step(carry, y_t):
        mean, cov = move @ carry[0], move @ carry[1] @ move.T + np.diag(a[2:])
        gain = np.linalg.solve(cov + np.eye(2), cov)
        score = logpdf.multivariate_normal(y_t, mean, cov + np.eye(2))
        return (mean + gain @ (y_t - mean), cov - cov @ gain), score

    return scan(step, (np.zeros(2), np.eye(2)), y.reshape(-1, 2))[1]


def threshold(a, y):
    def step(carry, x):
        level, count = carry
        if level > x[0]:
            return (a[0] * level + np.sqrt(level - x[0]), count + 1), (level, a[count % 4])
        return (np.cumsum(a)[2] * x[1], count), (2.0, x[1])

    (level, count), (first, second) = scan(step, (a[3], 0), (y, a[1] * y))
    return level * count + np.sum(first * second)


def nested(a, y):
    def step(level, row):
        return scan(lambda inner, x: (np.tanh(a[0] * inner + x), None), level, row * a[1])[0], level

    return scan(step, a[2], y.reshape(-1, 2))[1] * scan(lambda _, x: (x, a[3]), 0.0, y)[1][0]


@pytest.mark.parametrize("function", [garch, hidden_markov, kalman, threshold, nested])
def test_scan(subject, function):
    item = subject(function, {"a": [0.5, 0.3, 0.4, 0.6]}, {"y": Y}, total=True)
    item.check()
    assert item.value() == pytest.approx(np.sum(item.python()), rel=1e-12)


def test_the_code_of_a_scan_is_the_same_for_any_length(subject):
    point = {"a": [0.5, 0.3, 0.4, 0.6]}
    short, long = (subject(garch, point, {"y": np.resize(Y, n)}, total=True) for n in (47, 3001))
    assert short.compiled.source == long.compiled.source
    long.check()


def test_scan_compiles_under_numba():
    @numba.njit
    def step(carry, x):
        return carry * x[0] + x[1], (carry, x[1] * np.ones(2))

    arguments = (0.5, (Y[:5], Y[5:10]))
    (last, ys), (expected_last, expected) = (
        numba.njit(lambda a, b: scan(step, a, b))(*arguments),
        scan(step, *arguments),
    )
    assert last == pytest.approx(expected_last)
    for found, wanted in zip(ys, expected, strict=True):
        np.testing.assert_allclose(found, wanted)


def test_scan_with_a_closure_in_a_function_that_is_not_traced(subject):
    def function(a, y):
        a = y[y > a].sum() / 100
        return scan(lambda level, y_t: (a * level + y_t, level), 0.0, y)[1].sum()

    item = subject(function, {"a": 1.5}, {"y": Y})
    assert item.value() == pytest.approx(item.python())
    assert item.compiled.route == NUMBA
