"""Python's loops are captured, with the value that Python gives and the gradient of that value."""

import itertools
import math
from collections import namedtuple

import numpy as np
import pytest
from scipy import special
from scipy.special import logsumexp

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.graph.node import ordered
from mcmc_engine.distributions import logpdf

RNG = np.random.default_rng(5)
N = 40
DATA = {"y": RNG.normal(size=N), "g": RNG.integers(0, 6, N), "X": RNG.normal(size=(N, 3))}
POINT = {"a": [0.5, 0.3, -0.4, 0.6, 0.2, 0.9], "s": 1.3}
STARTS = np.array([0, 3, 3, 10, 22, 31, 40])
WEIGHTS = [0.1 * k for k in range(N)]
State = namedtuple("State", "level trend")

CASES = {}


def case(form):
    """`form` is the slowest thing that the loops may become: array operations, a scan, or a loop with a tape."""

    def register(function):
        CASES[function.__name__] = function, form
        return function

    return register


@pytest.fixture(autouse=True)
def never_unroll(monkeypatch):
    monkeypatch.setattr(paths, "LONGEST_LOOP", 6)


@case("arrays")
def branch_in_every_row(a, s, y):
    total = 0
    for i in range(len(y)):
        residual = y[i] - a[0]
        if abs(residual) < s:
            total += 0.5 * residual**2
        elif y[i] > 0:
            total += s * (abs(residual) - 0.5 * s)
        else:
            total -= math.log1p(residual**2)
    return total


@case("arrays")
def filled_and_summed(a, s, y, g, X):
    mean = np.empty(len(y))
    for i in range(len(y)):
        mean[i] = a[g[i]] + X[i] @ a[:3] + WEIGHTS[i]
    return np.sum(logpdf.normal(y, mean, s))


@case("arrays")
def skipped_rows(a, s, y, g):
    total = 0.0
    for i, (value, group) in enumerate(zip(y, g, strict=True), start=1):
        if group == 2 or value < a[1] - 2:
            continue
        total += logpdf.normal(value, a[group], s) / i
    return total


@case("arrays")
def guard_in_every_row(a, s, y):
    total = 0.0
    for value in y:
        rate = s + a[0] * value
        if rate <= -5:
            return -np.inf
        total -= rate**2
    return total


@case("arrays")
def sums_by_group(a, s, y, g):
    sums, counts = np.zeros(30), np.zeros(30)
    for i in range(len(y)):
        sums[g[i]] += np.sin(a[0] * y[i])
        if y[i] > a[1]:
            counts[g[i] + 1] += s
    return np.sum(np.cos(sums) * (1 + counts))


@case("arrays")
def matrix_by_elements(a, s, y):
    K = np.zeros((9, 9))
    for i in range(9):
        for j in range(9):
            K[i][j] = s * np.exp(-a[0] * (y[i] - y[j]) ** 2)
        K[i, i] += a[1]
    return np.sum(np.linalg.cholesky(K))


@case("arrays")
def product_by_three_loops(a, X):
    left, out = np.outer(X[:7, 0], a), np.zeros((7, 7))
    for i, j in itertools.product(range(7), range(7)):
        for k in range(6):
            out[i, j] += left[i, k] * left[j, k] * (i + 1)
    return np.sum(np.sin(out))


@case("arrays")
def windows(a, s, y):
    x, total = y * a[0] + a[1], 0.0
    for t in range(5, len(y)):
        total += np.tanh(x[t - 5 : t] @ a[:5] - x[t]) * s + x[t : t - 3 : -1][2]
    return total


@case("arrays")
def rows_of_each_group(a, s, y, X, g):
    total = 0.0
    for k in range(6):
        rows = slice(STARTS[k], STARTS[k + 1])
        total += np.sum(logpdf.normal(y[rows], a[k] + X[rows] @ a[:3] + a[g[rows]], s))
    return total


@case("arrays")
def triangle(a, y):
    return sum(np.cos(a[0] * y[i] - y[j]) for i in range(len(y)) for j in range(i))


@case("arrays")
def comprehensions(a, s, y):
    pairs = [(value * a[0], np.exp(-value * s)) for value in y if value > -1]
    squares = [p * q for p, q in pairs]
    table = np.array([[a[0] * i + s * j for j in range(7)] for i in range(8)])
    return sum(squares) + np.sum(np.sin(table)) + np.var(squares) + len(pairs) + squares[-1] + np.stack(squares)[3]


@case("arrays")
def counted_while(a, y):
    i, total = 0, 0.0
    while i < len(y) - 1:
        total += np.sin(a[0] * y[i] + y[i + 1])
        i += 2
    return total * i


@case("arrays")
def own_counter(a, y):
    packed, k = np.zeros(len(y)), 0
    for value in y:
        if value > 0:
            packed[k] = value * a[0]
            k += 1
    return np.sum(np.sin(packed[:k]) * np.arange(k))


@case("arrays")
def last_values(a, y):
    for i in reversed(range(len(y))):
        last = a[0] * y[i] + i
    return last * (i + 2)


@case("arrays")
def complex_sum(a, y):
    z = 0j
    for t, value in enumerate(y):
        z += value * np.exp(1j * a[0] * t)
    return abs(z)


@case("arrays")
def any_function_of_data(a, g, X):
    total = 0.0
    for i in range(len(g)):
        for j in range(g[i]):
            total += a[j] * math.log(math.factorial(7 * j)) + np.unique(X[i]) @ a[:3] * special.comb(9, g[i])
    return np.sin(total / 1000)


@case("scan")
def garch(a, s, y):
    variance = np.empty(len(y))
    variance[0] = s
    for t in range(1, len(y)):
        variance[t] = a[0] + a[1] * (y[t - 1] - a[2]) ** 2 + a[3] * variance[t - 1]
    return np.sum(logpdf.normal(y, a[2], np.sqrt(variance)))


@case("scan")
def first_pass_by_a_test(a, y):
    x = np.zeros(len(y))
    for t in range(len(y)):
        x[t] = a[0] if t < 3 else a[1] * x[t - 1] + a[2] * x[t - 3] + y[t]
    return np.sum(x**2)


@case("scan")
def backwards(a, y):
    x = a[0] * y
    for t in range(len(y) - 2, -1, -1):
        x[t] += a[1] * np.tanh(x[t + 1])
    return np.sum(x**2)


@case("scan")
def appended(a, y):
    levels = [a[0], 0]
    for value in y:
        levels.append(a[1] * levels[-1] + a[2] * levels[-2] + value)
    levels.append(a[3])
    return np.sum(np.array(levels[2:]) ** 2) + max(levels) + np.sum(logpdf.normal(levels, 0, 2))


@case("scan")
def list_by_index(a, y):
    levels = [0.0] * len(y)
    for t in range(1, len(y)):
        levels[t] = a[1] * levels[t - 1] + y[t]
    return sum(level**2 for level in levels)


@case("scan")
def starts_as_none(a, y):
    previous, total = None, 0
    for value in y:
        if previous is not None:
            total += np.sin(value - previous * a[:2])
        previous = np.tanh(a[0] * value + np.sum(total))
    return np.sum(total)


@case("scan")
def records(a, y):
    state, memory = State(a[0], np.zeros(2)), {"sum": 0.0, "name": "kept"}
    for value in y:
        state = State(0.5 * state.level + value * state.trend[0], np.tanh(state.trend[::-1] + a[1:3] * state.level))
        memory["sum"] += state.level
    return memory["sum"] + state.trend[1]


@case("scan")
def through_a_helper(a, y):
    total = 0.0

    def add(value):
        nonlocal total
        total = total * a[0] + value

    for value in y:
        add(value)
    return total


@case("scan")
def hidden_markov(a, s, y):
    K, transition = 6, np.log(np.outer(a**2, a**2) + np.eye(6))
    forward, terms = np.zeros((len(y), K)), np.zeros(K)
    for t in range(1, len(y)):
        for k in range(K):
            for j in range(K):
                terms[j] = forward[t - 1, j] + transition[j, k]
            forward[t, k] = logsumexp(terms) + logpdf.normal(y[t], a[k], s)
    return logsumexp(forward[-1])


@case("scan")
def lists_for_vectors(a, y):
    belief = [1 / 6] * 6
    for value in y:
        belief = [sum(belief[j] * (1 + (j == k)) for j in range(6)) * np.exp(-((value - a[k]) ** 2)) for k in range(6)]
    return np.log(sum(belief))


@case("scan")
def panel(a, X):
    total = 0.0
    for column in np.tile(X, 3).T:
        level = a[0]
        for value in column:
            level = np.tanh(a[1] * level + value)
            total += level**2
    return total


@case("scan")
def swapped_buffers(a, y):
    old, new = y * a[0], np.zeros(len(y))
    for _ in range(12):
        new[1:-1] = old[1:-1] + a[1] * (old[2:] - 2 * old[1:-1] + old[:-2])
        old, new = new, old
    return np.sum(old**2) + new[3]


@case("scan")
def changed_then_rebound(a, y):
    x = a[:3].copy()
    for value in y:
        x += value
        x = np.tanh(x[::-1] * a[3])
    return x @ x


@case("scan")
def kept_from_some_pass(a, y):
    for value in y:
        if value > a[0]:
            found = value * a[1]
    return found


@case("tape")
def newton(a, y):
    total = 0.0
    for anomaly in y:
        E = anomaly
        while abs(E - a[0] * math.sin(E) - anomaly) > 1e-14:
            E -= (E - a[0] * math.sin(E) - anomaly) / (1 - a[0] * math.cos(E))
        total += math.cos(E + a[1])
    return total


def _kepler(anomaly, eccentricity):
    E = anomaly.copy()
    for _ in range(50):
        step = (E - eccentricity * np.sin(E) - anomaly) / (1 - eccentricity * np.cos(E))
        E -= step
        if np.max(np.abs(step)) < 1e-13:
            return E
    raise RuntimeError("no convergence")


@case("tape")
def newton_on_arrays(a, y):
    return np.sum(np.cos(_kepler(y + a[1], a[0])))


@case("tape")
def break_and_else(a, y):
    level = 0.0
    for t, value in enumerate(y):  # noqa: B007
        level += a[0] * abs(value)
        if level > 7.77:
            break
    else:
        return level
    return level * t


@case("tape")
def forever(a, s):
    x, count = s, 0
    while True:
        x, count = x * (1 + a[0] ** 2), count + 1
        if x > 100:
            return x / count


@case("tape")
def series_in_a_list(s):
    terms = [1.0]
    while abs(terms[-1]) > 1e-18:
        terms.append(-terms[-1] * s / len(terms))
    return sum(terms) + np.sum(np.array(terms) ** 2)


@case("tape")
def chosen_into_a_list(a, y):
    above = []
    for value in y:
        if value > a[0]:
            above.append(value - a[0])
    return np.mean(above) + len(above) + above[0] + max(above)


@case("tape")
def renewal(a, y):
    cases, delay = np.zeros(len(y)), np.exp(-a[0] * np.arange(len(y)))
    cases[0] = a[1]
    for t in range(1, len(y)):
        cases[t] = np.tanh(y[t] + np.dot(cases[:t], delay[:t][::-1]))
    return np.sum(cases**2)


@case("tape")
def tree(a, y, g):
    x = np.zeros(100)
    for k in range(1, 100):
        x[k] = np.tanh(a[0] * x[k // 2] + a[1] * x[k * 7 % 11] + y[k % 40])
    return np.sum(x**2)


@case("tape")
def cholesky_by_hand(a, s, y):
    n = 9
    K, L = np.exp(-a[0] * np.subtract.outer(y[:n], y[:n]) ** 2) + s * np.eye(n), np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            rest = K[i, j] - np.sum(L[i, :j] * L[j, :j])
            L[i, j] = np.sqrt(rest) if i == j else rest / L[j, j]
    return np.sum(L * y[:n])


@case("tape")
def insertion_sort(a, y):
    x = y * a[0] + a[1] * y**2
    for i in range(1, len(x)):
        j = i
        while j > 0 and x[j - 1] > x[j]:
            x[j - 1], x[j] = x[j], x[j - 1]
            j -= 1
    return x @ np.arange(len(x))


@case("tape")
def slices_of_varying_length(a, y):
    x = np.zeros(len(y))
    for t in range(2, len(y)):
        x[:t] += a[0] * y[len(y) - t :] / t
        x[t] = logsumexp(x[:t]) - np.max(x[1:t]) + np.mean(np.diff(x[:t]))
    return np.sum(x**2)


@case("tape")
def loop_that_hangs_off_its_branch(a, s):
    x = a[2]
    if x > 0:
        while x < 10:
            x *= 2
    return x * s


@case("arrays")
def groups_by_mask(a, s, y, g, X):
    total = 0
    for j in range(8):  # The last two groups are empty.
        is_member = g == j
        total += np.sum(logpdf.normal(y[is_member], a[j % 6] + X[is_member] @ a[:3], s)) + np.sum(X[is_member, 1] * s)
    return total


@case("arrays")
def groups_of_one_size_by_mask(a, y):
    return sum(np.var(y[np.arange(N) % 8 == j] * a[0] + a[1:]) for j in range(8))


@case("arrays")
def risk_sets(a, y, g, X):
    score, total = X @ a[:3], 0
    for i in range(len(y)):
        if g[i] > 1:
            total += score[i] - np.log(np.sum(np.exp(score[y >= y[i]])))
    return total


@case("arrays")
def groups_by_their_indices(a, y, g):
    total = 0
    for j in range(7):
        rows = np.where(g == j)[0]
        total += len(rows) * a[0] + np.sum((y[rows] - a[j % 6]) ** 2) + np.sum(np.unique(g[: N // 2] * j) * a[1])
    return total


@case("tape")
def assignment_by_mask(a, y, g):
    mean = np.zeros(len(y))
    for j in range(7):
        mean[g == j] = a[j % 6] * y[g == j]
        mean[g > j] += np.sin(mean[g > j] + a[0])
    return np.sum(mean**2)


def slowest_form(item):
    names = {node.primitive.name for node in ordered(item.compiled.traced.results)}
    return "tape" if "loop" in names else "scan" if "scan" in names else "arrays"


@pytest.mark.parametrize("name", CASES)
def test_a_loop_has_pythons_value_and_its_gradient(subject, name):
    function, form = CASES[name]
    item = subject(function, POINT, DATA, spread=0.002)
    item.check()
    assert slowest_form(item) == form
