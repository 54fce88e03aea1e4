"""`solve_ivp` and `odeint`, against closed forms and SciPy."""

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate
from scipy.integrate import odeint, solve_ivp

import mcmc_engine as mc
from tests.solvers.checks import assert_traced, differences, model_of

TIMES = np.linspace(0.0, 3.0, 7)
WEIGHTS = np.cos(np.arange(7.0)) + 1.5
POINT = [0.7, 1.3, 0.9]
TIGHT = {"rtol": 1e-9, "atol": 1e-11}
METHODS = ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"]


def spiral(t, y, rate, turn):
    return [-rate * y[0] - turn * y[1], turn * y[0] - rate * y[1]]


def first_component(p, t):
    return p[2] * np.exp(-p[0] * t) * np.cos(p[1] * t)


def weighted(p):
    return WEIGHTS @ first_component(p, TIMES)


def at_the_end(p):
    return first_component(p, 3.0)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_the_solution_and_its_gradient(method):
    tolerances = {"rtol": 1e-8, "atol": 1e-10}

    def function(p):
        return WEIGHTS @ solve_ivp(spiral, (0, 3), [p[2], 0], method, TIMES, args=(p[0], p[1]), **tolerances).y[0]

    assert_traced(function, POINT, weighted, value=1e-6)


def closure(p):
    return WEIGHTS @ odeint(lambda y, t: spiral(t, y, *p[:2]), [p[2], 0.0], TIMES)[:, 0]


def time_first(p):
    options = {"tfirst": True, "hmax": 0.4, "mxstep": 900, "tcrit": [3.0], "h0": 0.01, "full_output": True}
    rows, report = odeint(
        spiral, [p[2], 0], list(TIMES), (p[0], p[1]), lambda t, y, a, b: [[-a, -b], [b, -a]], **options
    )
    return WEIGHTS @ rows[:, 0] if report["message"] == "Integration successful." else -np.inf


def by_module(p):
    matrix = np.array([[-p[0], -p[1]], [p[1], -p[0]]])
    options = {"t_eval": TIMES, "max_step": 0.3, "first_step": 1e-3, "rtol": 1e-9, "atol": [1e-11, 1e-10]}
    result = scipy.integrate.solve_ivp(
        lambda t, y: matrix @ y, [0, 3], [p[2], 0], integrate.Radau, jac=matrix, **options
    )
    return WEIGHTS @ result["y"][0] + result.status + (result.t[-1] - 3)


def imported_inside(p):
    from scipy.integrate import solve_ivp as solve

    return WEIGHTS @ solve(spiral, (0, 3), [p[2], 0], t_eval=TIMES, args=p[:2], vectorized=True, **TIGHT).y[0]


def dense(p):
    solution = solve_ivp(spiral, (0, 3), [p[2], 0], "DOP853", dense_output=True, args=p[:2], **TIGHT).sol
    return WEIGHTS[:0:-1] @ solution(TIMES[:0:-1])[0] + WEIGHTS[0] * solution(0.0)[0]


def backwards(p):
    end = p[2] * np.exp(-3 * p[0]) * np.array([np.cos(3 * p[1]), np.sin(3 * p[1])])
    return WEIGHTS[::-1] @ solve_ivp(spiral, (3, 0), end, t_eval=TIMES[::-1], args=p[:2], **TIGHT).y[0]


@pytest.mark.parametrize("function", [closure, time_first, by_module, imported_inside, dense, backwards])
def test_the_ways_to_call_them(function):
    assert_traced(function, POINT, weighted, value=1e-6)


@pytest.mark.parametrize("last", [lambda y: y[0, -1], lambda y: y[:, -1][0], lambda y: y[0][-1], lambda y: y.T[-1, 0]])
def test_the_last_column_needs_no_times(last):
    assert_traced(lambda p: last(solve_ivp(spiral, (0, 3), [p[2], 0], args=p[:2], **TIGHT).y), POINT, at_the_end)


@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_times_may_be_parameters(method):
    def function(p):
        times = p[0] + p[1] * np.array([0.2, 0.5, 1.0])
        return solve_ivp(lambda t, y: -t * y, (p[0], times[-1]), [2.0], method, times, **TIGHT).y.sum()

    assert_traced(
        function,
        [0.7, 1.3],
        lambda p: np.sum(2 * np.exp((p[0] ** 2 - (p[0] + p[1] * np.array([0.2, 0.5, 1])) ** 2) / 2)),
    )


def test_the_derivative_may_branch():
    def infusion(y, t, rate, dose):
        if t < 1:
            return dose - rate * y
        return -rate * y

    def exact(p):
        return p[1] / p[0] * (1 - np.exp(-p[0])) * np.exp(-2 * p[0])

    assert_traced(lambda p: odeint(infusion, 0, [0, 3], (p[0], p[1]), **TIGHT)[-1, 0], [0.7, 1.3], exact, value=1e-6)


@pytest.fixture(scope="module")
def switched_off():
    return model_of(lambda p: odeint(lambda y, t: np.where(t < p[0], 1.0, 0.0), 0, [0, 9])[1, 0], 1, 0.5, 8)


@given(st.floats(0.6, 7.9))
def test_the_tolerance_is_honoured_across_a_jump(switched_off, time):
    assert switched_off.log_density(p=[time]) == pytest.approx(time, abs=10 * 1.5e-8 * (1 + time))


def robertson(t, y, p):
    first, second, third = 0.04 * p[0] * y[0], 1e4 * p[1] * y[1] * y[2], 3e7 * p[2] * y[1] ** 2
    return [second - first, first - second - third, third]


def log_of_robertson(method, rtol):
    times = np.logspace(-2, 5, 8)

    def function(p):
        if method == "odeint":
            return np.log(
                odeint(robertson, [1, 0, 0], [0, *times], (p,), tfirst=True, rtol=rtol, atol=1e-6 * rtol, mxstep=5000)[
                    1:
                ]
            ).sum()
        return np.log(
            solve_ivp(robertson, (0, 1e5), [1, 0, 0], method, times, args=(p,), rtol=rtol, atol=1e-6 * rtol).y
        ).sum()

    return function


@pytest.mark.parametrize("method", ["BDF", "LSODA", "odeint"])
def test_a_stiff_system_has_the_gradient_of_finite_differences(method):
    assert_traced(log_of_robertson(method, 1e-7), POINT, log_of_robertson("odeint", 1e-11), value=1e-6)


def test_odeint_finds_a_system_stiff_at_any_tolerance():
    def function(p):
        return odeint(lambda y, t: 1e5 * (np.cos(p[0] * t) - y), 1, [0, 20], rtol=1e-12, atol=1e-14, mxstep=9000)[1, 0]

    exact = (np.cos(20 * 0.8) + 0.8e-5 * np.sin(20 * 0.8)) / (1 + 0.8e-5**2)
    assert model_of(function, 1).log_density(p=[0.8]) == pytest.approx(exact, 1e-10)


@pytest.fixture(scope="module")
def logistic():
    def build(method, rtol):
        def function(p):
            return solve_ivp(
                lambda t, y: p[0] * y * (1 - y), (0, 5), [p[1] / 30], method, [p[2] / 4], rtol=rtol, atol=1e-12
            ).y[0, 0]

        return model_of(function, 3, 0.01, 20)

    return {(method, rtol): build(method, rtol) for method in ("RK45", "DOP853", "Radau") for rtol in (1e-4, 1e-9)}


@given(st.lists(st.floats(0.02, 19.9), min_size=3, max_size=3))
def test_tolerances_are_honoured(logistic, p):
    exact = 1 / (1 + (30 / p[1] - 1) * np.exp(-p[0] * p[2] / 4))
    for (_, rtol), model in logistic.items():
        assert model.log_density(p=p) == pytest.approx(exact, rel=30 * rtol)


def test_at_a_loose_tolerance_the_gradient_is_that_of_the_numbers_computed():
    model = model_of(lambda p: WEIGHTS @ solve_ivp(spiral, (0, 3), [p[2], 0], t_eval=TIMES, args=p[:2]).y[0], 3)
    found = differences(lambda p: model.log_density(p=p), POINT, 1e-6)
    np.testing.assert_allclose(model.gradient(p=POINT)["p"], found, 1e-7)


def test_a_gradient_solves_once():
    gradient = model_of(closure, 3).source.split("def gradient")[1]
    assert gradient.count("delegate(") == 1


def test_solves_in_the_rows_of_a_scan():
    def function(p):
        def step(carry, t):
            return carry, odeint(spiral, [p[2], 0], [0, t], (p[0], p[1]), tfirst=True)[1, 0]

        return WEIGHTS @ mc.scan(step, 0.0, TIMES)[1]

    assert_traced(function, POINT, weighted, value=1e-6)


def test_solves_that_carry_on_from_each_other():
    def function(p):
        def step(y, _):
            return odeint(spiral, y, [0, 0.5], (p[0], p[1]), tfirst=True)[1], None

        return mc.scan(step, np.array([p[2], 0]), np.zeros(6))[0][0]

    assert_traced(function, POINT, at_the_end, value=1e-5)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda p: solve_ivp(lambda t, y: -p * y, (0, 1), [1], events=lambda t, y: y[0]).y[0, -1], "with `events`"),
        (lambda p: solve_ivp(lambda t, y: -p * y, (0, 1), [1]).y[0, 1], "without `t_eval`"),
        (lambda p: solve_ivp(lambda t, y: -p * y, (0, 1), [1]).nfev, "`nfev` in the result"),
        (lambda p: solve_ivp(lambda t, y: -p * y, (0, 1), [1j]).y[0, -1].imag, "complex"),
        (lambda p: odeint(lambda y, t: -p * y, np.ones(501), [0, 1])[1, 0], "more than 500 unknowns"),
        (lambda p: odeint(lambda y, t: -y, 1, [0, 1], hmax=p[0])[1, 0], "`hmax` that depends on a parameter"),
    ],
)
def test_what_is_not_supported_is_named_and_runs_in_python(function, name):
    with pytest.warns(mc.PerformanceWarning, match=name):
        model = model_of(function, 1, route="python")
    assert model.log_density(p=[0.8]) == function(np.array([0.8]))


def test_anything_may_be_done_with_a_solve_on_data_alone():
    def function(p):
        result = solve_ivp(lambda t, y: -y, (0, 1), [1.0], **TIGHT)
        return p[0] * (result.y[0, -1] + result.y[0, 0] + result.t[-1])

    assert_traced(function, [0.8], lambda p: p[0] * (np.exp(-1) + 2))
