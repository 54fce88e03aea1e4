"""A tuple of data, whose items go to the arguments that follow the parameters, and an array as `init`."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest

import mcmc_engine as mc
from tests.exact import assert_mean

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.errors.PerformanceWarning")

X = np.linspace(-1, 1, 9)
Y, ERROR = 1 + 2 * X + np.sin(9 * X), np.full(9, 0.5)
DATA, PARAMS, THETA = (X, Y, ERROR), {"theta": mc.Real(2)}, np.array([0.3, 1.1])
DESIGN = np.column_stack([np.ones(9), X])
MEAN = np.linalg.lstsq(DESIGN, Y)[0]


def pointwise(theta, x, y, yerr):
    return -0.5 * ((y - theta[0] - theta[1] * x) / yerr) ** 2


def line(theta, x, y, yerr):
    return np.sum(pointwise(theta, x, y, yerr))


@functools.wraps(line)
def decorated(*args):
    return line(*args)


class Posterior:
    def __call__(self, p, a, b, c):
        return line(p, a, b, c)


FORMS = {
    "named": line,
    "variadic": lambda theta, *args: line(theta, *args),
    "partly variadic": lambda theta, x, *rest: line(theta, x, *rest),
    "wholly variadic": lambda *args: line(*args),
    "any first name": lambda x, a, b, c: line(x, a, b, c),
    "positional only": lambda p, x, y, /, yerr: line(p, x, y, yerr),
    "defaults": lambda p, x, y, yerr=None, weight=1.0, **more: weight * line(p, x, y, yerr),
    "keywords": functools.partial(lambda p, *args, weight: weight * line(p, *args), weight=1.0),
    "decorated": decorated,
    "object": Posterior(),
    "method": Posterior().__call__,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_function_gets_the_items_in_order(form):
    model = mc.Model(FORMS[form], params=PARAMS, data=DATA)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert np.isclose(each.log_density(theta=THETA), line(THETA, *DATA))
        np.testing.assert_allclose(each.gradient(theta=THETA)["theta"], DESIGN.T @ (Y - DESIGN @ THETA) / 0.25)
    half = [item[:4] for item in DATA]
    assert np.isclose(model.with_data(*half).log_density(theta=THETA), line(THETA, *half))


def test_several_parameters_a_list_and_no_data():
    def density(b, a, *args):
        return line([a, b], *args)

    model = mc.Model(density, params={"a": mc.Real(), "b": mc.Real()}, data=[X.tolist(), pd.Series(Y), 0.5])
    assert np.isclose(model.log_density(a=0.3, b=1.1), line(THETA, *DATA))
    assert np.isclose(model.with_data(args_2=1).log_density(a=0.3, b=1.1), line(THETA, X, Y, 1))
    assert mc.Model(lambda p: -p @ p, params=PARAMS, data=()).log_density(theta=[1, 2]) == -5


def test_tuples_and_frames_are_passed_as_they_are():
    def density(p, frame, place, order):
        return line(p, frame["x"].values, frame["y"].values, np.eye(2)[place] / 2) + sum(range(order))

    model = mc.Model(density, params=PARAMS, data=(pd.DataFrame({"x": X, "y": Y}), (1, 1), 3))
    assert np.isclose(model.log_density(theta=THETA), line(THETA, *DATA) + 3)


def test_a_function_that_numba_compiles_takes_a_tuple():
    def density(p, y, settings):
        size = 1.0
        while size < abs(p[0]):
            size *= settings[0]
        return -size - np.sum((y - p[1]) ** 2) - p[p > 9].sum()

    model = mc.Model(density, params=PARAMS, data=(Y, (2.0, "doubling")), jit=True)
    assert "Numba" in model.explain()
    assert np.isclose(model.log_density(theta=[5, 0]), -8 - Y @ Y)


def test_each_function_takes_all_the_items_or_some_by_name():
    model = mc.Model(
        log_prior=lambda p: 0.0 * p[0],
        log_likelihood={"y": pointwise},
        derived=lambda x, y: {"first": y[0] - x[0]},  # Its `x` is the parameter.
        params=PARAMS,
        data=DATA,
    )
    trace = mc.sample(model, seed=1)
    theta = trace.posterior["theta"].values
    assert trace.posterior.attrs["method"] == "NUTS"
    assert_mean(theta[..., 1], MEAN[1])
    np.testing.assert_allclose(trace.posterior["first"], Y[0] - theta[..., 0])
    assert set(trace.constant_data.data_vars) == {"x", "yerr"} and set(trace.observed_data.data_vars) == {"y"}
    for function in (lambda rng, p, x: {"mean": p[1] * x}, lambda theta, *args, rng: {"mean": theta[1] * args[0]}):
        found = mc.predict(trace, model.with_data(x=2 * X), function).predictions["mean"]
        np.testing.assert_allclose(found, theta[..., 1:] * 2 * X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log_density": line, "data": (X, Y)}, r"2 item\(s\), but log_density takes x, y, yerr after"),
        ({"log_density": line, "data": (*DATA, X)}, r"4 item\(s\)"),
        ({"log_density": line, "data": Y}, r"tuple of arguments, such as \(x, y\) or \(y,\)"),
        ({"log_density": FORMS["variadic"], "data": {"args": DATA}}, r"`\*args` is positional.*data=\(x, y\)"),
        ({"log_density": lambda y, theta: 0.0, "data": (Y, Y)}, "the parameters come first"),
        ({"log_density": line, "data": DATA, "params": {"a": mc.Real(), "b": mc.Real()}}, "as one vector"),
        ({"log_density": line, "data": DATA, "derived": lambda theta, yer: {}}, "some by name: x, y, yerr"),
        ({"log_density": line, "data": DATA, "derived": lambda theta, y, t, e: {}}, "`y` in the place of `x`"),
        ({"log_density": line, "data": (X, ["a"] * 9, ERROR)}, "computes with `y`.*codes"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(mc.ModelError, match=message):
        mc.Model(**{"params": PARAMS} | options)


def test_with_data_says_what_it_takes():
    with pytest.raises(mc.ModelError, match="x, y, yerr by name, or all of them in order"):
        mc.Model(line, params=PARAMS, data=DATA).with_data(DATA)


@pytest.fixture(scope="module")
def mixed():
    def density(b, sigma, k):
        return -np.inf if b[0, 0] > 50 else -np.sum(b**2) - sigma - k

    return mc.Model(density, params={"b": mc.Real((2, 2)), "sigma": mc.Positive(), "k": mc.Integer(0, 9)})


ROWS = np.array([[k, 2, 3, 4, 0.5, k] for k in range(8)])


def starts_of(model, init, chains=2):
    starts = mc.chains.init.given_starts(model, init, chains)
    return [np.concatenate([np.ravel(start[name]) for name in model.params]) for start in starts]


def test_an_array_is_the_parameters_end_to_end(mixed):
    np.testing.assert_array_equal(starts_of(mixed, ROWS[3]), ROWS[[3, 3]])
    np.testing.assert_array_equal(starts_of(mixed, ROWS[:2].tolist()), ROWS[:2])
    by_name = [{"b": [[k, 2], [3, 4]], "sigma": 0.5, "k": k} for k in range(2)]
    first, second = (mc.sample(mixed, init=init, chains=2, seed=1).posterior for init in (ROWS, by_name))
    np.testing.assert_array_equal(first["b"], second["b"])


def test_walkers_where_the_density_is_zero_are_passed_over(mixed):
    walkers = ROWS.copy()
    walkers[0, 4], walkers[2, 0] = -1, 60
    np.testing.assert_array_equal(starts_of(mixed, walkers), ROWS[[1, 3]])
    with pytest.raises(mc.ModelError, match="not strictly inside the support of `sigma`"):
        starts_of(mixed, -ROWS)


def test_one_parameter_keeps_its_shape_and_labels_decide_the_order():
    matrix = mc.Model(lambda b: -np.sum(b**2), params={"b": mc.Real((2, 3))})
    np.testing.assert_array_equal(starts_of(matrix, ROWS[1].reshape(2, 3)), ROWS[[1, 1]])
    pair = mc.Model(lambda a, b: -(a**2) - b**2, params={"a": mc.Real(), "b": mc.Real()})
    assert np.array_equal(starts_of(pair, pd.Series({"b": 1, "a": 2})), [[2, 1], [2, 1]])
    assert np.array_equal(starts_of(pair, pd.DataFrame({"b": [1, 3], "a": [2, 4]})), [[2, 1], [4, 3]])


@pytest.mark.parametrize(
    ("init", "message"),
    [
        (ROWS[0, :5], r"vector of 6 number\(s\) \(b\[2, 2\], sigma, k, end to end\).*got shape \(5,\)"),
        (ROWS.T, r"got shape \(6, 8\)"),
        (ROWS[:3], "3 rows for 4 chains"),
        ("random", "got a str"),
    ],
)
def test_a_wrong_array_is_named(mixed, init, message):
    with pytest.raises(mc.ModelError, match=message):
        mc.sample(mixed, init=init)


def test_optimize_climbs_from_a_vector():
    model = mc.Model(lambda p: -np.sum((p**2 - 4) ** 2), params=PARAMS, data=())
    np.testing.assert_allclose(mc.optimize(model, init=[-1.5, 1.5]).values["theta"], [-2, 2], atol=1e-5)
