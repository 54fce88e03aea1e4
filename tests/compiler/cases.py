"""Posteriors that compiled code once got wrong. Each has its exact answer, and a way to bring its fault back."""

import contextlib
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
from scipy import integrate, stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.compiler.backend.numba_route import checks as numba_checks
from mcmc_engine.compiler.backend.numba_route import code as numba_route
from mcmc_engine.compiler.backend.numba_route import guards as numba_guards
from mcmc_engine.compiler.frontend import array, dispatch, functions, keys, paths, registry, scalars
from mcmc_engine.compiler.frontend.rules import linalg
from mcmc_engine.compiler.functions import handlers
from mcmc_engine.compiler.graph import maths
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.leaves import as_node
from mcmc_engine.compiler.graph.maths import exp, floor, log, rint
from tests.exact import assert_follows, assert_mean

C = 299_792_458


class Case(NamedTuple):
    model: Callable  # Builds the model.
    options: dict  # For `mc.sample`.
    unmend: Callable  # Takes `monkeypatch`. A model that is built afterwards has the fault.
    witness: dict  # A point at which the compiled density is then not Python's.
    check: Callable | None = None  # Takes the trace.
    raises: type | None = None  # What `mc.sample` must raise, if there is no posterior.


def expectation(log_density, function, edges):
    """By quadrature between the edges, where the density may jump."""

    def integral(factor):
        pieces = itertools.pairwise(edges)
        return sum(integrate.quad(lambda x: factor(x) * math.exp(log_density(np.float64(x))), *p)[0] for p in pieces)

    return integral(function) / integral(lambda x: 1.0)


def on_the_line(log_density, unmend, witness, edges, beyond):
    """A density of `x`, judged by its mean and by its mass above `beyond`."""

    def check(trace):
        assert_mean(trace.posterior.x, expectation(log_density, lambda x: x, edges))
        assert_mean(trace.posterior.x > beyond, expectation(log_density, lambda x: x > beyond, edges))

    def model():
        return mc.Model(log_density, params={"x": mc.Real()})

    return Case(model, {"method": mc.Slice()}, unmend, {"x": witness}, check)


def on_integers(log_density, low, high, unmend, witness):
    """A density of `k`, judged by its mean and by its mass at the witness."""

    def check(trace):
        values = np.arange(low, high + 1)
        with np.errstate(all="ignore"):
            mass = np.exp([log_density(k) for k in values])
        assert_mean(trace.posterior.k, mass @ values / mass.sum())
        assert_mean(trace.posterior.k == witness, mass[witness - low] / mass.sum())

    return Case(lambda: mc.Model(log_density, params={"k": mc.Integer(low, high)}), {}, unmend, {"k": witness}, check)


def added_truth_values(x):
    return -0.5 * (x / 3) ** 2 + 2.0 * ((math.exp(x) > 10) + (math.exp(x) > 20))


def give_numpy_scalars(monkeypatch):
    monkeypatch.setattr(scalars, "in_python", array.wrap)


def leading_digit(x):
    return -x - 0.1 * x / 10 ** math.floor(math.log10(x))


def check_leading_digit(trace):
    edges = [1e-12, *(10.0**k for k in range(-11, 3))]
    assert_mean(trace.posterior.x < 1, expectation(leading_digit, lambda x: x < 1, edges))


def round_to_int64(monkeypatch):
    monkeypatch.setattr(scalars, "rounded", lambda how, x: cast(how(array.node_of(x)), "i"))


def take_integer_powers_in_floats(monkeypatch):
    def power(x, p):
        return cast(rint(maths.power(x, p)), "i")

    monkeypatch.setattr(functions, "integer_power", power)


def unmend_leading_digit(monkeypatch):
    round_to_int64(monkeypatch)
    take_integer_powers_in_floats(monkeypatch)


def halvings(k):
    return logpdf.normal(0.25, 2**-k, 0.1)


def not_traced(x):
    """0, by way of a mask, which sends a function to Numba."""
    return np.zeros(2)[np.zeros(2) > x].sum()


def temperature(T):
    if not 4000 < T < 7000:
        return -np.inf
    return -0.5 * ((T * C**3 / 2.6944e25 - 5500) / 100) ** 2 + not_traced(T)


def check_temperature(trace):
    unit = C**3 / 2.6944e25
    assert_follows(trace.posterior["T"], stats.norm(5500 / unit, 100 / unit))


def let_numba_wrap(monkeypatch):
    monkeypatch.setattr(numba_guards, "constant_of", lambda function, variable: None)
    monkeypatch.setattr(numba_checks, "INTEGER_CHECKS", {})


def handled(x):
    try:
        extra = math.log(max(3 - x, 0.0))
    except Exception:
        extra = 0.0
    return extra - 0.5 * (x / 3) ** 2


def overlook_handlers(monkeypatch):
    monkeypatch.setattr(handlers, "handler_line", lambda code: None)


def written_diagonal(x):
    matrix = np.eye(2) * x
    if x > 3:
        np.einsum("ii->i", matrix)[:] += 99
    return -0.5 * (x / 3) ** 2 + (np.trace(matrix) - 2 * x) / 99


def copy_in_einsum(monkeypatch):
    for module in (dispatch, linalg):
        monkeypatch.setattr(module, "einsum_gives_view", lambda subscripts, operands: False)


def two_names(x):
    total = np.array(0.0 * x)
    alias = total
    if x > 3:
        total += 2.0
    return alias - 0.5 * (x / 3) ** 2


def give_scalars_for_arrays(monkeypatch):
    monkeypatch.setattr(dispatch, "GIVE_ARRAYS", set())


def marked(x, idx):
    marks = np.zeros(2)
    if x > 3:
        marks[idx] = 1.0
    return -0.5 * (x / 3) ** 2 + 2 * marks[1]


def check_marked(trace):
    above = stats.norm.sf(1) * (1 + 3 * math.exp(2)) / 4  # Three of the four values of `idx` hold a 1.
    assert_mean(trace.posterior.x > 3, above / (above + stats.norm.cdf(1)))


def assign_to_the_first_index(monkeypatch):
    monkeypatch.setattr(keys, "flat_index", lambda shape, items: take(paths.checked_index(items[0], shape[0]), 0))


def repeated_knot(x):
    return -0.5 * (x / 3) ** 2 + (np.interp(x, [0, 1, 3, 3], [0, 0.5, 1, 2]) if x > 2.5 else 0.0)


def knot_beside_infinity(k):
    return np.interp(k, [0, 38, 39, 40], [0, 1, 4, -np.inf])


def interpolate_by_slopes_alone(monkeypatch):
    def interp(x, xp, fp):
        knots, fp = as_node(np.asarray(xp, float)), array.node_of(fp)
        x = functions.clip(array.node_of(x), take(knots, 0), take(knots, knots.size - 1))
        left = functions.total(x >= np.asarray(xp)[1:-1])
        slopes = functions.diff(fp) / functions.diff(knots)
        return take(fp, left) + (x - take(knots, left)) * take(slopes, left)

    monkeypatch.setitem(registry.RULES, np.interp, interp)


def divided_by_zero(k):
    return -0.1 * k - (7 // (k - 20) + 7 % (k - 20) > 100) * 5.0


def divide_integers_in_floats(monkeypatch):
    def quotient(a, b):
        return cast(floor(array.node_of(a) / array.node_of(b)), "i")

    monkeypatch.setitem(registry.RULES, np.floor_divide, quotient)


def huge_floor(x):
    return -0.5 * (x / 3) ** 2 + (math.floor(1e20 * x) / (0.5e20 * x) if x > 3 else 0.0)


def power_of_one(x):
    exponent = np.where(x > 3, np.inf, 1.0)
    return -0.5 * (x / 3) ** 2 + np.sum(np.array([1.0, 0.5]) ** exponent)


def take_powers_by_logarithms(monkeypatch):
    monkeypatch.setattr(functions, "power_of_positive", lambda x, p: exp(p * log(x)))


def out_of_bounds(x, y):
    # Beyond the end of this view lies an element of `y`, so that the unchecked read is harmless.
    return -0.5 * (x / 3) ** 2 + y[:2][777 if x > 3 else 0] + not_traced(x)


def without_numbas_bounds_checks():
    """The setting is that of `NUMBA_BOUNDSCHECK=0`."""
    setting, numba.config.BOUNDSCHECK = numba.config.BOUNDSCHECK, 0
    try:
        return mc.Model(out_of_bounds, params={"x": mc.Real()}, data={"y": np.linspace(0, 1, 778)})
    finally:
        numba.config.BOUNDSCHECK = setting


def obey_numbas_setting(monkeypatch):
    monkeypatch.setattr(numba_route, "bounds_checked", contextlib.nullcontext)


_AT_THREE = [-30, 3, 30]
CASES = {
    "added truth values": on_the_line(
        added_truth_values, give_numpy_scalars, 4.0, [-30, math.log(10), math.log(20), 30], math.log(20)
    ),
    "negative power of a Python integer": Case(
        lambda: mc.Model(leading_digit, params={"x": mc.Interval(0, 1000)}),
        {"method": mc.Slice()},
        unmend_leading_digit,
        {"x": 0.5},
        check_leading_digit,
    ),
    "negative power of a NumPy integer": Case(
        lambda: mc.Model(halvings, params={"k": mc.Integer(0, 5)}),
        {},
        take_integer_powers_in_floats,
        {"k": 2},
        raises=ValueError,
    ),
    "integer beyond 64 bits": Case(
        lambda: mc.Model(temperature, params={"T": mc.Real()}),
        {"method": mc.Slice(), "init": {"T": 5500.0}},
        let_numba_wrap,
        {"T": 5500.0},
        check_temperature,
    ),
    "handler": on_the_line(handled, overlook_handlers, 4.0, _AT_THREE, 3),
    "view from einsum": on_the_line(written_diagonal, copy_in_einsum, 4.0, _AT_THREE, 3),
    "array with no axes and two names": on_the_line(two_names, give_scalars_for_arrays, 4.0, _AT_THREE, 3),
    "assignment at integer parameters": Case(
        lambda: mc.Model(marked, params={"x": mc.Real(), "idx": mc.Integer(0, 1, shape=2)}),
        {},
        assign_to_the_first_index,
        {"x": 4.0, "idx": [0, 1]},
        check_marked,
    ),
    "repeated knot": on_the_line(repeated_knot, interpolate_by_slopes_alone, 4.0, [-30, 2.5, 3, 30], 3),
    "knot beside an infinite value": on_integers(knot_beside_infinity, 0, 39, interpolate_by_slopes_alone, 39),
    "integer division by zero": on_integers(divided_by_zero, 0, 30, divide_integers_in_floats, 20),
    "floor of a huge float": on_the_line(huge_floor, round_to_int64, 4.0, _AT_THREE, 3),
    "one to an infinite power": on_the_line(power_of_one, take_powers_by_logarithms, 4.0, _AT_THREE, 3),
    "index out of bounds": Case(
        without_numbas_bounds_checks, {"method": mc.Slice()}, obey_numbas_setting, {"x": 4.0}, raises=IndexError
    ),
}
