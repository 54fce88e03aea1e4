"""Ordinary ways to write a model and to hold its data."""

import gc
import math
import pickle
import threading
import time
import weakref

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.interpolate import interp1d

import mcmc_engine as mc
from mcmc_engine import logpdf
from tests.exact import assert_follows

X = {"x": mc.Real()}
in_python = pytest.mark.filterwarnings("ignore::mcmc_engine.PerformanceWarning")


def regression(x, u, y):
    return -np.sum((y - x * u) ** 2)


def test_series_whose_indexes_are_in_different_orders_are_refused():
    u = pd.Series([1.0, 2.0, 3.0, 4.0], index=list("abcd"))
    with pytest.raises(mc.ModelError, match=r"'u'.*'y'.*different orders"):
        mc.Model(regression, params=X, data={"u": u, "y": u[::-1]})
    model = mc.Model(regression, params=X, data={"u": u[:-1], "y": u[1:]})  # A lag.
    assert model.log_density(x=1) == -3
    with pytest.raises(mc.ModelError, match="different orders"):
        model.with_data(y=u[:-1][::-1])
    assert model.with_data(u=u[::-1], y=u[::-1]).log_density(x=1) == 0


@pytest.mark.parametrize("y", [[np.ma.array([1, 2], mask=[0, 1])] * 2, [(1.0, np.ma.masked)]])
def test_masks_inside_lists_are_refused(y):
    with pytest.raises(mc.ModelError, match="masked"):
        mc.Model(lambda x, y: -np.sum((y - x) ** 2), params=X, data={"y": y})


@pytest.mark.parametrize(
    "body",
    ["pass", "while abs(x) < 1e-9: x += 1e-9", "x = x + np.zeros(2)[np.zeros(2) > x].sum()"],
    ids=["arrays", "a loop", "Numba"],
)
def test_a_model_holds_on_to_nothing_but_what_it_reads(body):
    script = {"mc": mc, "np": np, "large": np.ones(10), "models": [], "weakref": weakref, "__name__": "script"}
    large = weakref.ref(script["large"])
    source = f"""
for CENTRE in range(3):
    def density(x):
        {body}
        return -(x - CENTRE) ** 2
    model = mc.Model(density, params={{"x": mc.Real()}})
    mc.sample(model, mc.Slice(), seed=1)
    models.append(weakref.ref(model))
del large
"""
    exec(source, script)
    gc.collect()
    assert large() is None and [model() is None for model in script["models"]] == [True, True, False]


@in_python
@pytest.mark.parametrize("busy", [False, True])
def test_the_global_generator_is_refused_only_if_the_function_itself_draws(busy):
    done = threading.Event()

    def draw_elsewhere():
        while busy and not done.wait(0.001):
            np.random.rand()

    threading.Thread(target=draw_elsewhere).start()
    try:
        assert mc.Model(lambda x: time.sleep(0.01) or -x * x, params=X).log_density(x=2) == -4
        with pytest.raises(mc.ModelError, match="global generator"):
            mc.Model(lambda x: x + stats.norm.rvs(), params=X)
    finally:
        done.set()


def test_a_draw_that_seldom_changes_the_result_is_refused_too():
    with pytest.raises(mc.ModelError, match="global generator"):
        mc.Model(lambda x: x + stats.bernoulli.rvs(1e-6), params=X)


@pytest.mark.parametrize("role", ["log_density", "log_likelihood"])
@pytest.mark.parametrize("blob", [1.0, np.ones(3), {"a": 1}])
def test_blobs_are_sent_to_derived(role, blob):
    prior = {"log_prior": lambda: 0.0} if role == "log_likelihood" else {}
    with pytest.raises(mc.ModelError, match="derived=") as caught:
        mc.Model(params=X, **{role: lambda x: (-x * x, blob)}, **prior)
    assert "np.sum" not in str(caught.value)


def test_an_empty_derived_value_and_too_many_chains_are_refused_before_the_run(normal):
    with pytest.raises(mc.ModelError, match="empty array for `e`"):
        mc.Model(lambda x: -x @ x, params={"x": mc.Real(2)}, derived=lambda x: {"e": x[:0]})
    with pytest.raises(ValueError, match="chains must be at most"):
        mc.sample(normal, chains=10**7)


def test_a_parameters_name_does_not_pick_the_sampler():
    model = mc.Model(
        log_prior=lambda x: logpdf.normal(x, 0, 1),
        log_likelihood=lambda x, NUTS2: logpdf.normal(1.0, x, 1) + 0 * NUTS2,
        gradient=lambda x: {"x": 1 - 2 * x},
        params=X | {"NUTS2": mc.Integer(0, 1)},
    )
    assert_follows(mc.sample(model, mc.Tempering(), seed=1).posterior["x"], stats.norm(0.5, 0.5**0.5))


TABLE = interp1d([4000, 7000], [0, 30])


def asserting(T):
    assert 4000 < T < 7000
    return -0.5 * ((T - 5500) / 100) ** 2


@in_python
@pytest.mark.parametrize(
    "functions",
    [
        {"log_density": lambda T: -0.5 * (float(TABLE(T)) - 15) ** 2},
        {"log_density": asserting},
        {
            "log_prior": lambda T: 0.0 if 4000 < T < 7000 else -np.inf,
            "log_likelihood": lambda T: -0.5 * (TABLE([T]) - 15) ** 2,
            "derived": lambda T: {"flux": TABLE(T)},
        },
    ],
    ids=["interp1d", "assert", "likelihood"],
)
def test_a_function_that_is_defined_only_far_from_the_origin_waits_for_init(functions):
    model = mc.Model(**functions, params={"T": mc.Real()})
    with pytest.raises(mc.ModelError, match=r"(?s)raised (Value|Assertion)Error.*pass `init`"):
        mc.sample(model)
    assert pickle.loads(pickle.dumps(model)).log_density(T=5600) == pytest.approx(-0.5)
    assert_follows(mc.sample(model, init={"T": 5400}, seed=1).posterior["T"], stats.norm(5500, 100))


@pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")
@pytest.mark.parametrize("jit", [None, False])
def test_a_reserved_word_is_taken_with_an_underscore(jit, tmp_path):
    model = mc.Model(
        log_prior=lambda lambda_: logpdf.gamma(lambda_, 2, 1),
        log_likelihood={"in": lambda lambda_, in_: logpdf.poisson(in_, lambda_)},
        derived=lambda lambda_: {"mean": 1 / lambda_},
        params={"lambda": mc.Positive()},
        data={"in": [3, 1]},
        jit=jit,
    )
    for method in (None, mc.Gibbs({"lambda": lambda rng, in_: rng.gamma(2 + in_.sum(), 1 / 3)})):
        for draws in (100, 3000):
            trace = mc.sample(model, method, draws=draws, seed=1, store=tmp_path / str(bool(method)))
        assert_follows(trace.posterior["lambda"], stats.gamma(6, scale=1 / 3))
    predicted = mc.predict(mc.log_likelihood(trace, model), model, lambda lambda_, mean: {"one": lambda_ * mean})
    np.testing.assert_allclose(predicted.posterior_predictive["one"], 1)


@in_python
def test_mass_at_the_edge_of_such_a_range_is_cut_off_with_a_warning():
    model = mc.Model(lambda T: -0.5 * (float(TABLE(T)) - 1) ** 2, params={"T": mc.Real()})
    with pytest.warns(mc.ConvergenceWarning, match=r"raised ValueError at \d+ points, such as T=3"):
        draws = mc.sample(model, init={"T": 4100}, seed=1).posterior["T"]
    assert_follows(draws, stats.truncnorm(-1, 29, 4100, 100))


def test_a_masked_result_is_nan_and_not_zero():
    model = mc.Model(lambda x: np.ma.masked if x > 3 else -x * x, params=X, jit=False)
    assert np.isnan(model.log_density(x=4))


@pytest.mark.parametrize("jit", [None, False])
def test_a_python_integer_of_any_size_is_a_number(jit):
    model = mc.Model(lambda x: -math.floor(1e20 if x > 3 else x), params=X, jit=jit)
    assert model.log_density(x=4) == -1e20


def test_an_outer_array_keeps_its_layout():
    table = np.asfortranarray([[1.0, 2.0], [3.0, 4.0]])
    assert mc.Model(lambda x: x * table.ravel(order="K")[1], params=X).log_density(x=1) == 3
