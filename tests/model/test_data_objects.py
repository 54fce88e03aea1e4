"""Objects in `data`: they are traced as a closure's are, copied, and a part of a run's identity."""

import datetime
import pickle
import subprocess
import sys
import threading
from collections import namedtuple
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, sparse, spatial, stats

import mcmc_engine as mc
from mcmc_engine.compiler.compiled import freeze
from mcmc_engine.compiler.functions.fingerprint import digest
from mcmc_engine.model.objects import copied, digests
from tests.exact import assert_mean

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_engine.errors.PerformanceWarning")

KNOTS, PARAMS = np.linspace(-9, 9, 7), {"mu": mc.Real()}
Settings = namedtuple("Settings", "centre width")


class Instrument:
    def __init__(self, gain):
        self.gain, self.library = np.array([gain]), np

    def response(self, mu):
        return self.gain[0] * mu


def scaling(k):
    return lambda mu: k * mu


# Each makes an object from a number, and uses it.
KINDS = {
    "function": (scaling, lambda mu, it: it(mu)),
    "instance": (Instrument, lambda mu, it: it.response(mu)),
    "method": (lambda k: Instrument(k).response, lambda mu, it: it(mu)),
    "frozen": (lambda k: stats.norm(k, 2), lambda mu, it: it.logpdf(mu)),
    "dict": (lambda k: {"a": np.array([k]), "b": None}, lambda mu, it: mu * it["a"][0] if it["b"] is None else 0),
    "indices": (lambda k: (np.arange(2), np.array([0, k - 2])), lambda mu, it: mu * np.eye(2)[it].sum()),
    "named tuple": (lambda k: Settings(k, 2), lambda mu, it: mu * it.centre),
    "list": (lambda k: [scaling(k), scaling(1)], lambda mu, it: sum(item(mu) for item in it)),
    "text": (lambda k: "ab"[k - 2], lambda mu, it: mu if it == "a" else -mu),
    "none": (lambda k: None if k == 2 else k, lambda mu, it: mu if it is None else mu * it),
    "complex": (lambda k: np.array([k * 1j, 1]), lambda mu, it: np.sum(mu * it).imag),
    "records": (lambda k: np.array([(k, 1.0)], "i8,f8"), lambda mu, it: mu * it["f0"][0]),
    "sparse": (lambda k: sparse.csr_array(k * np.eye(2)), lambda mu, it: np.sum(it @ (mu * np.ones(2)))),
    "spline": (lambda k: interpolate.CubicSpline(KNOTS, k * KNOTS), lambda mu, it: it(mu)),
    "interp1d": (lambda k: interpolate.interp1d(KNOTS, k * KNOTS), lambda mu, it: it(np.tanh(mu))),
    "polynomial": (lambda k: np.poly1d([k, 0]), lambda mu, it: it(mu)),
    "date": (lambda k: datetime.date(2000, 1, k), lambda mu, it: mu * it.day),
    "tree": (lambda k: spatial.cKDTree([[k]]), lambda mu, it: mu * it.data[0, 0]),
    "series": (lambda k: {"s": pd.Series([1.0], index=[k])}, lambda mu, it: mu * it["s"].index[0]),
}
TRACED = [
    "function",
    "instance",
    "method",
    "frozen",
    "dict",
    "indices",
    "named tuple",
    "list",
    "text",
    "none",
    "complex",
]


def closure(use, it):
    return lambda mu: use(mu, it)


@pytest.mark.parametrize("kind", KINDS)
def test_an_object_reaches_the_function_as_a_closure_does(kind):
    make, use = KINDS[kind]
    model = mc.Model(use, params=PARAMS, data={"it": make(2)})
    route = mc.Model(closure(use, make(2)), params=PARAMS).base.route
    assert model.base.route == route and (route == "traced" or kind not in TRACED)
    other = model.with_data(it=make(3))
    assert other.base.route == route
    assert np.isclose(other.log_density(mu=0.3), use(0.3, make(3)))
    assert np.isclose(model.log_density(mu=0.3), use(0.3, make(2)))
    assert set(model.object_digests["it"]).isdisjoint(other.object_digests.get("it", ()))


def all_digests():
    return [digests(copied(kind, make(2))) for kind, (make, _) in KINDS.items()]


def test_digests_are_the_same_in_another_process():
    script = "from tests.model.test_data_objects import all_digests; print(all_digests())"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == str(all_digests())


def test_use_does_not_change_the_digest_of_a_sparse_matrix():
    matrix = sparse.csr_array(([1.0, 2.0], [1, 0], [0, 2, 2]))
    before = digests(matrix)
    matrix.sum_duplicates()
    assert digests(matrix) == before


def test_a_pickled_model_keeps_its_digests():
    model = mc.Model(KINDS["instance"][1], params=PARAMS, data={"it": Instrument(2)})
    assert pickle.loads(pickle.dumps(model)).object_digests == model.object_digests


def test_a_draw_from_a_frozen_distribution_is_refused():
    with pytest.raises(mc.ModelError, match="global generator"):
        mc.Model(lambda mu, it: -((mu - it.rvs()) ** 2), params=PARAMS, data={"it": stats.norm(0, 1)})


CHANGES = {
    "instance": lambda it: it.gain.fill(9),
    "frozen": lambda it: setattr(it, "args", (9, 9)),
    "dict": lambda it: it["a"].fill(9),
    "complex": lambda it: it.fill(9j),
    "sparse": lambda it: it.data.fill(9),
    "spline": lambda it: it.c.fill(9),
}


@pytest.mark.parametrize("jit", [None, False])
@pytest.mark.parametrize("kind", CHANGES)
def test_a_later_change_does_not_reach_the_model(kind, jit):
    make, use = KINDS[kind]
    model = mc.Model(use, params=PARAMS, data={"it": (it := make(2))}, jit=jit)
    CHANGES[kind](it)
    assert model.with_data().log_density(mu=0.3) == pytest.approx(use(0.3, make(2)))
    assert use(0.3, it) != pytest.approx(use(0.3, make(2)))


OF_SCIPY = [
    *(sparse.coo_array(np.eye(2)).asformat(name) for name in ("coo", "csr", "csc", "dia", "lil", "dok", "bsr")),
    *(kind(KNOTS, KNOTS**2) for kind in (interpolate.CubicSpline, interpolate.interp1d, interpolate.UnivariateSpline)),
    *(kind(KNOTS, KNOTS**2) for kind in (interpolate.PchipInterpolator, interpolate.make_interp_spline)),
    interpolate.interp1d(KNOTS, KNOTS**2, "cubic"),
    interpolate.RegularGridInterpolator((KNOTS, KNOTS), np.eye(7)),
    interpolate.RectBivariateSpline(KNOTS, KNOTS, np.eye(7)).ev,
    interpolate.RBFInterpolator(KNOTS[:, None], KNOTS),
    interpolate.LinearNDInterpolator(np.array([[0, 0], [0, 1], [1, 0.0]]), np.ones(3)),
    interpolate.NearestNDInterpolator(np.eye(2), np.ones(2)),
    interpolate.BarycentricInterpolator(KNOTS, KNOTS**2),
]


@pytest.mark.parametrize("it", OF_SCIPY, ids=lambda it: type(it).__name__)
def test_a_global_of_scipy_is_copied_and_keeps_the_digest_that_stores_hold(it):
    def function(again=it):
        return it, again

    frozen = freeze(function)
    assert getattr(frozen()[0], "__self__", frozen()[0]) is not getattr(it, "__self__", it)
    assert digest(frozen) == digest(function)


def density(mu, y, transform):
    return -0.5 * np.sum((y - transform(mu)) ** 2)


@pytest.fixture(scope="module")
def model():
    return mc.Model(density, params=PARAMS, data={"y": [1.0, 3.0], "transform": scaling(2)})


def test_predictions_know_whether_an_object_is_the_one_that_was_fitted(model, tmp_path):
    trace = mc.sample(model, seed=1, store=tmp_path / "run")
    assert_mean(trace.posterior["mu"].values, 1.0)
    assert set(trace.constant_data.data_vars) == {"y"}

    def function(mu, transform):
        return {"mean": transform(mu)}

    same = mc.predict(trace, model.with_data(transform=scaling(2)), function)
    np.testing.assert_allclose(same.posterior_predictive["mean"], 2 * trace.posterior["mu"])
    new = mc.predict(trace, model.with_data(transform=scaling(3)), function)
    np.testing.assert_allclose(new.predictions["mean"], 3 * trace.posterior["mu"])


def test_a_store_continues_with_an_equal_object_alone(model, tmp_path):
    options = {"seed": 1, "store": tmp_path / "run"}
    mc.sample(model, draws=1000, **options)
    with pytest.raises(mc.StoreError, match=r"What differs: the data `transform`\."):
        mc.sample(model.with_data(transform=scaling(3)), draws=1500, **options)
    resumed = mc.sample(model.with_data(transform=scaling(2)), draws=1500, **options)
    np.testing.assert_array_equal(resumed.posterior["mu"], mc.sample(model, draws=1500, seed=1).posterior["mu"])


def test_workers_get_the_objects():
    model = mc.Model(lambda p, *args: density(p, *args), params=PARAMS, data=([1.0, 3.0], Instrument(2).response))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        remote = mc.sample(model, draws=1000, seed=1, executor=pool)
    np.testing.assert_array_equal(remote.posterior["mu"], mc.sample(model, draws=1000, seed=1).posterior["mu"])


def test_a_gibbs_step_takes_an_object_and_is_compiled_once():
    def conditional(rng, y, noise):
        return rng.normal(y.mean(), noise["scale"] / np.sqrt(y.size))

    def simulate(rng):
        mu = rng.uniform(-1e4, 1e4)
        return {"mu": mu, "y": rng.normal(mu, 2.0, 2)}

    data = ([1.0, 3.0], {"scale": 2.0})
    model = mc.Model(lambda mu, y, noise: -0.5 * np.sum((y - mu) ** 2) / noise["scale"] ** 2, params=PARAMS, data=data)
    method = mc.Gibbs({"mu": conditional})
    assert_mean((mc.sample(model, method, seed=1).posterior["mu"].values - 2) ** 2, 2.0)
    steps = list(model._steps)
    mc.sample(model, method, seed=1)
    assert list(model._steps) == steps
    assert mc.check_gibbs(model, method, simulate, replicates=200).passed


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([[1.0, 2.0], [3.0]], "regular array of numbers.*put them in a tuple"),
        ([np.ones(2), np.ones(3)], "regular array of numbers.*put them in a tuple"),
        (np.ma.masked_equal([1j, 2], 2), "masked entries"),
        ({"lock": threading.Lock()}, "cannot be copied.*read it as a global"),
        (np.random.default_rng(0), "draws from `y`"),
    ],
)
def test_mistakes_are_still_named(y, message):
    with pytest.raises(mc.ModelError, match=message):
        mc.Model(lambda mu, y: -(mu**2), params=PARAMS, data={"y": y})


@pytest.mark.parametrize("y", [[1.0, None], [1j, complex("nan")]])
def test_a_missing_value_is_blamed(y):
    with pytest.raises(mc.ModelError, match=r"data\['y'\] holds .*nan.* at \[1\]"):
        mc.sample(mc.Model(lambda mu, y: -np.sum(abs(y - mu)), params=PARAMS, data={"y": y}))
