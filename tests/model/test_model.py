import pickle

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf

X = {"x": mc.Real()}
SHIFT = np.array([1.0])


def located(x, y):
    return np.sum(logpdf.normal(y, x, 2))


@pytest.fixture(scope="module")
def model():
    return mc.Model(located, params=X, data={"y": [1.0, 2.0, 6.0]})


def test_the_density_and_its_gradient_are_on_the_natural_scale(schools):
    z, y, sigma = np.linspace(-1, 1, 8), schools.data["y"], schools.data["sigma"]
    expected = stats.norm(0, 5).logpdf(1) + stats.cauchy(0, 5).logpdf(2) + stats.norm.logpdf(z).sum()
    expected += stats.norm(1 + 2 * z, sigma).logpdf(y).sum()
    assert schools.log_density(mu=1, tau=2, z=z) == pytest.approx(expected, rel=1e-12)
    pull = (y - 1 - 2 * z) / sigma**2
    found = schools.gradient(mu=1, tau=2, z=list(z))
    assert found["tau"] == pytest.approx(pull @ z - 4 / 29)
    np.testing.assert_allclose(found["z"], 2 * pull - z)
    assert schools.log_density(mu=1, tau=-2, z=z) == -np.inf


@pytest.mark.parametrize(
    "y",
    [
        [1, 2, 6],
        np.array([1, 2, 6], np.uint8),
        np.array([1, 0, 2, 0, 6], np.float32)[::2],
        pd.Series([1, 2, 6], index=[7, 8, 9], dtype="Int64"),
        np.broadcast_to(np.array([1.0, 2, 6]), 3),
        np.array([1, 2.0, 6], object),
    ],
)
def test_data_as_users_hold_them(model, y):
    assert mc.Model(located, params=X, data={"y": y}).log_density(x=0.5) == pytest.approx(model.log_density(x=0.5))


def test_data_are_copied():
    y = np.array([1.0, 2.0])
    model = mc.Model(located, params=X, data={"y": y})
    before = model.log_density(x=0)
    y[:] = 100
    assert model.log_density(x=0) == before


def test_with_data_takes_other_lengths_and_leaves_the_original(model):
    longer = model.with_data(y=np.arange(50))
    assert longer.log_density(x=1) == pytest.approx(stats.norm(1, 2).logpdf(np.arange(50)).sum())
    assert model.log_density(x=1) == pytest.approx(stats.norm(1, 2).logpdf([1, 2, 6]).sum())
    with pytest.raises(mc.ModelError, match="`why`"):
        model.with_data(why=[1])


def test_a_model_keeps_its_globals_and_a_new_one_follows_them():
    def shifted(x):
        return -((x - SHIFT[0]) ** 2)

    old = mc.Model(shifted, params=X)
    SHIFT[0] = 5.0
    assert mc.Model(shifted, params=X).log_density(x=0) == -25
    assert old.log_density(x=0) == pickle.loads(pickle.dumps(old)).log_density(x=0) == -1


@numba.njit
def pick(effects, group):
    total = 0.0
    for g in group:
        total += effects[g]
    return total


@pytest.mark.parametrize("density", [lambda x, group: np.sum(x[group]), lambda x, group: pick(x, group)])
def test_labels_that_count_from_one_are_caught(density):
    with pytest.raises(mc.ModelError, match="count from 0"):
        mc.Model(density, params={"x": mc.Real(3)}, data={"group": [1, 2, 3]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log_density": lambda x, sigam: 0.0, "data": {"sigma": 1}}, "Did you mean `sigma`"),
        ({"log_density": lambda x, y: x - y, "data": {"y": [1, 2]}}, "np.sum"),
        ({"log_density": lambda x, y: np.sum(y + np.ones(3)), "data": {"y": [1, 2]}}, "shapes"),
        ({"log_density": lambda x: None}, "return"),
        ({"log_density": lambda x: x + np.random.normal()}, "rng"),
        (
            {"log_density": lambda x, y: -np.sum((y - x) ** 2), "data": {"y": np.ma.array([1, 2], mask=[0, 1])}},
            "'y'.*masked",
        ),
        ({"log_density": located, "data": {"y": ["a", "b"]}}, "'y'.*labels"),
        ({"log_density": located, "data": {"y": [[1], [2, 3]]}}, "'y'"),
        ({"log_density": located, "data": {"x": 1, "y": 1}}, "both params and data"),
        ({"log_density": located, "log_prior": located}, "not both"),
        ({"log_likelihood": located}, "needs a log_prior"),
        ({"log_density": lambda x: -x * x, "derived": lambda x: x}, "dict"),
        ({"log_density": lambda x: -x * x, "derived": lambda x: {"x": x}}, "already a parameter"),
        ({"log_density": lambda x: -x * x, "derived": lambda x: {"../up": x}}, "'/'"),
        ({"log_density": lambda x: -x * x, "gradient": lambda x: {"x": 2 * x}}, "finite differences.*`x`"),
        ({"data": {"y": [1, 2]}, "dims": {"y": ["row"]}, "coords": {"row": list("abc")}}, "length 2 along `row`"),
        (
            {"log_prior": lambda: 0.0, "log_likelihood": {"y": lambda x, y: y[:, None] - y - x}, "data": {"y": [1, 2]}},
            "more than once",
        ),
    ],
)
def test_mistakes_get_a_few_lines_in_the_users_terms(arguments, message):
    with pytest.raises(mc.ModelError, match=message) as caught:
        mc.Model(params=X, **arguments)
    assert str(caught.value).count("\n") < 4


def test_a_function_that_cannot_be_compiled_runs_in_python_after_one_warning():
    def density(x):
        return stats.skewnorm._logpdf(np.array([x]), 3.0)[0]

    with pytest.warns(mc.PerformanceWarning, match="skewnorm") as caught:
        model = mc.Model(density, params=X)
    assert len(caught) == 1
    assert model.log_density(x=0.3) == pytest.approx(stats.skewnorm(3).logpdf(0.3))
    with pytest.raises(mc.ModelError, match="jit=True"):
        mc.Model(density, params=X, jit=True)


def test_hundreds_of_named_scalars_keep_their_gradient():
    def log_density(**values):
        return sum(mc.logpdf.normal(value, k, 2) for k, value in enumerate(values.values()))

    names = [f"p{k}" for k in range(400)]
    model = mc.Model(log_density, params={name: mc.Real() for name in names})
    np.testing.assert_allclose(list(model.gradient(**dict.fromkeys(names, 0.0)).values()), np.arange(400) / 4)
