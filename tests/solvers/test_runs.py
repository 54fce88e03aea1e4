"""Chains over models that call solvers: their draws, their failures, and the audit."""

import pickle
import warnings

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import odeint, quad, solve_ivp
from scipy.optimize import brentq, fsolve, newton, ridder

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.compiler.solvers import ode
from tests.exact import assert_follows
from tests.solvers.checks import model_of

pytestmark = pytest.mark.filterwarnings(
    "error::mcmc_engine.errors.ConvergenceWarning", "error::mcmc_engine.errors.PerformanceWarning"
)

TIMES = np.linspace(0, 2, 5)

# Each gives back its argument, the long way round.
IDENTITIES = {
    "solve_ivp": lambda x: np.log(solve_ivp(lambda t, y: x * y, (0, 1), [1], t_eval=[1]).y[0, 0]),
    "moving times": lambda x: np.log(solve_ivp(lambda t, y: y, (-9, x), [np.exp(-9)], t_eval=[x], atol=0).y[0, 0]),
    "BDF": lambda x: np.log(solve_ivp(lambda t, y: x * y, (0, 1), [1], "BDF", [1], rtol=1e-2).y[0, 0]),
    "odeint": lambda x: np.log(odeint(lambda y, t: x * y, 1, TIMES)[-1, 0]) / 2,
    "quad": lambda x: np.log(quad(np.exp, -np.inf, x)[0]),
    "brentq": lambda x: brentq(lambda z: np.sinh(z) - np.sinh(x), -50, 50),
}


def through(identity):
    return mc.Model(lambda x: logpdf.normal(identity(x), 0.5, 0.4), params={"x": mc.Interval(-5, 5)})


@pytest.mark.parametrize("name", IDENTITIES)
def test_nuts_draws_from_the_exact_posterior(name):
    trace = mc.sample(through(IDENTITIES[name]), draws=1000, seed=1)
    assert trace.posterior.attrs["method"] == "NUTS"
    assert trace.posterior.attrs["solver_failures"] == 0
    assert_follows(trace.posterior["x"].values, stats.norm(0.5, 0.4))


def test_draws_depend_on_neither_threads_nor_pickling():
    model = through(IDENTITIES["odeint"])
    first = mc.sample(model, draws=500, seed=2, threads=1)
    second = mc.sample(pickle.loads(pickle.dumps(model)), draws=500, seed=2, threads=2)
    np.testing.assert_array_equal(first.posterior["x"], second.posterior["x"])


def test_a_stored_run_resumes(tmp_path):
    whole = mc.sample(through(IDENTITIES["solve_ivp"]), draws=1000, seed=2)
    mc.sample(through(IDENTITIES["solve_ivp"]), draws=500, seed=2, store=tmp_path / "run")
    resumed = mc.sample(through(IDENTITIES["solve_ivp"]), draws=1000, seed=2, store=tmp_path / "run")
    np.testing.assert_array_equal(whole.posterior["x"], resumed.posterior["x"])


def test_a_run_that_was_stored_in_python_resumes_with_our_solver(tmp_path):
    def density(x):
        return logpdf.normal(np.log(solve_ivp(lambda t, y: x * y, (0, 1), [1], "RK23").y[0, -1]), 2, 0.1)

    options = {"method": mc.Slice(), "chains": 1, "seed": 1, "warmup": 10, "store": tmp_path / "run"}
    with warnings.catch_warnings(action="ignore"):
        first = mc.sample(mc.Model(density, params={"x": mc.Interval(1, 3)}, jit=False), draws=20, **options)
        resumed = mc.sample(mc.Model(density, params={"x": mc.Interval(1, 3)}), draws=40, **options)
    np.testing.assert_array_equal(first.posterior["x"], resumed.posterior["x"][:, :20])


def test_conditionals_and_derived_values_may_call_solvers():
    def conditional(rng):
        share = rng.random()
        return brentq(lambda x: quad(lambda t: np.exp(-t), 0, x)[0] - share, 0, 50)

    model = mc.Model(
        params={"x": mc.Positive()}, derived=lambda x: {"root": newton(lambda z: z**2 - x, 1 + x)}, jit=True
    )
    trace = mc.sample(model, mc.Gibbs({"x": conditional}), draws=500, seed=1)
    assert_follows(trace.posterior["x"].values, stats.expon())
    np.testing.assert_allclose(trace.posterior["root"] ** 2, trace.posterior["x"], 1e-7)


def test_other_data_reach_the_callback():
    def density(x, rate, times):
        return odeint(lambda y, t: -rate * y, x, times).sum()

    model = mc.Model(density, params={"x": mc.Real()}, data={"rate": 1.0, "times": TIMES})
    other = model.with_data(rate=2.0, times=TIMES[:3])
    assert other.gradient(x=1.0)["x"] == pytest.approx(np.exp(-2 * TIMES[:3]).sum())


def test_a_mildly_stiff_system_at_the_default_tolerance_does_not_stall_nuts():
    def density(x):
        found = solve_ivp(lambda t, y: 20 * np.exp(x) * (x - y), (0, 5), [0], t_eval=[5]).y[0, 0]
        return logpdf.normal(found, 1, 0.001)

    trace = mc.sample(mc.Model(density, params={"x": mc.Interval(0, 2)}), draws=1000, seed=1, max_time=60)
    assert trace.sample_stats["n_steps"].mean() < 10
    assert_follows(trace.posterior["x"].values, stats.norm(1, 0.001))


def test_a_gradient_may_be_as_wrong_as_a_loose_tolerance_allows():
    def density(x):
        return logpdf.normal(newton(lambda z: z**3 - x, 1 + x, lambda z: 3 * z**2, tol=0.5), 1.2, 0.1)

    trace = mc.sample(mc.Model(density, params={"x": mc.Interval(1, 2)}), mc.NUTS(), draws=1000, seed=1)
    assert trace.posterior.attrs["method"] == "NUTS"


def test_the_noise_of_a_solver_is_not_taken_for_a_staircase():
    def density(p):
        def rates(t, z):
            return [(p[0] - p[1] * z[1]) * z[0], (p[3] * z[0] - p[2]) * z[1]]

        found = solve_ivp(rates, (0, 20), [3, 1], t_eval=np.arange(21), rtol=1e-5, atol=1e-3).y
        return np.sum(logpdf.normal(1.0, found, 0.01))

    assert "NUTS" in mc.Model(density, params={"p": mc.Interval(0.5, 2, shape=4)}).explain()


# Each fails where its argument is above 1.
FAILURES = {
    "same sign at both ends": lambda x: brentq(lambda z: z - x, -20, 1),
    "shrank to nothing": lambda x: solve_ivp(lambda t, y: x * y**2, (0, 1), [1], rtol=1e-8).y[0, -1],
    "outside the span": lambda x: solve_ivp(lambda t, y: -y, (-20, 1), [1], t_eval=[x]).y[0, 0],
    "integral did not converge|NaN or infinite": lambda x: quad(lambda z: z**-x, 0, 1)[0],
    "root did not converge": lambda x: fsolve(lambda z: z**2 + x - 1, 3)[0],
    "search for a root": lambda x: newton(lambda z: z**2 + x - 1, 3, lambda z: 2 * z),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize("cause", FAILURES)
def test_a_failure_rejects_the_point_and_is_counted_and_named(cause):
    solve = FAILURES[cause]
    model = mc.Model(lambda x: -0.5 * x**2 + 1e-30 * np.tanh(solve(x)), params={"x": mc.Interval(-6, 6)})
    with pytest.warns(mc.ConvergenceWarning, match=f"A solver failed at .*({cause})"):
        trace = mc.sample(model, mc.Slice(), draws=1000, seed=1)
    assert trace.posterior.attrs["solver_failures"] > 0 == trace.posterior.attrs["nan_count"]
    assert_follows(trace.posterior["x"].values, stats.truncnorm(-6, 1))


def test_a_solver_is_not_run_on_a_branch_that_is_not_taken():
    def density(x):
        return -0.5 * (x if x > 1 else brentq(lambda z: z - x, -99, 1)) ** 2

    trace = mc.sample(mc.Model(density, params={"x": mc.Interval(-9, 9)}), draws=1000, seed=1)
    assert trace.posterior.attrs["solver_failures"] == 0
    assert_follows(trace.posterior["x"].values, stats.norm())


def test_a_stiff_system_stops_an_explicit_method_and_not_one_that_switches():
    def relaxed(method):
        return lambda p: solve_ivp(lambda t, y: p[0] ** 30 * (np.cos(t) - y), (0, 1), [0], method, [1]).y[0, 0]

    assert not model_of(relaxed("RK45"), 1, 0.1, 2.01).log_density(p=[2.0]) > -np.inf
    assert model_of(relaxed("LSODA"), 1, 0.1, 2.01).log_density(p=[2.0]) == pytest.approx(np.cos(1), 1e-3)


def test_a_solver_that_always_fails_leaves_the_function_to_python():
    with pytest.warns(mc.PerformanceWarning, match="at every point that was tried, an integral did not converge"):
        model_of(lambda p: quad(lambda x: p[0] / x, 0, 1, full_output=True)[0], 1, route="python")


def test_another_root_than_scipys_is_noticed():
    def function(p):
        return ridder(lambda x: np.sin(9 * x) + 0.1 * (x - p[0]), -20, 25)

    with pytest.warns(mc.PerformanceWarning, match="where Python gives"):
        model = model_of(function, 1, route="python")
    assert model.log_density(p=[0.8]) == function([0.8])


def test_a_solver_that_is_wrong_only_in_the_posterior_is_noticed(monkeypatch):
    right = ode.InitialValueProblem.bind

    def careless(problem, *arguments):
        integration = right(problem, *arguments)
        integration.trajectory.atol = np.ones(1)  # Too large to matter where the solution hardly moves.
        return integration

    monkeypatch.setattr(ode.InitialValueProblem, "bind", careless)

    def density(x):
        rate = np.maximum(x - 10, 0) / 3
        return logpdf.normal(x, 20, 1) + 0.1 * np.log(
            odeint(lambda y, t: rate * y * np.cos(9 * t), 1, [0, 2])[1, 0] ** 2
        )

    model = mc.Model(density, params={"x": mc.Real()})
    with warnings.catch_warnings(record=True, action="always") as caught:
        mc.sample(model, chains=1, draws=50, warmup=100, seed=1)
    assert any("where Python gives" in str(item.message) for item in caught)
    assert model.base.route == "python"


def test_a_gradient_that_misses_a_moving_jump_is_withdrawn():
    def density(x):
        return logpdf.normal(x + odeint(lambda y, t: np.where(t < x, 1.0, 0.0), 0, [-9, 9])[1, 0], 9, 1)

    with pytest.warns(mc.PerformanceWarning, match="gradient in x is wrong"):
        trace = mc.sample(mc.Model(density, params={"x": mc.Interval(-8, 8)}), mc.NUTS(), draws=3000, seed=1)
    assert_follows(trace.posterior["x"].values, stats.norm(0, 0.5))
