"""`with_pullback`: one function runs in Python, and the model around it keeps its gradient."""

import pickle

import numpy as np
import pytest
from scipy import special, stats
from scipy.integrate import odeint, quad
from scipy.optimize import brentq, fsolve

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.compiler.functions.fingerprint import digest
from tests.exact import assert_follows
from tests.solvers.checks import assert_traced, model_of

POINT = [0.7, 1.3]
GRID = np.linspace(0, 1, 5)


def untraceable_square(x):
    try:
        return np.asarray(x, float) ** 2
    except TypeError:
        return np.nan


square = mc.with_pullback(untraceable_square, lambda adjoint, result, x: 2 * x * adjoint)
dawson = mc.with_pullback(special.dawsn, lambda adjoint, y, x: adjoint * (1 - 2 * x * y))


def line(grid, slope, label, offset=0.0, *, scale=1.0):
    assert label == "line"
    return scale * (offset + slope * grid), slope**2


def through_line(adjoint, result, grid, slope, label, offset=0.0, *, scale=1.0):
    return None, scale * adjoint[0] @ grid + 2 * slope * adjoint[1], None, scale * adjoint[0].sum()


boxed_line = mc.with_pullback(line, through_line)


def with_data_and_keywords(p):
    heights, penalty = boxed_line(GRID, p[0], "line", offset=np.exp(p[1]), scale=3.0)
    return np.sum(np.sin(heights)) - penalty + boxed_line(GRID, 2.0, "line")[1]


CASES = {
    "array": lambda p: np.sum(np.log(square(p + 1))),
    "list": lambda p: np.sum(dawson(np.array([p[0], 2.0, p[1]]))) + dawson(p[0] * p[1]),
    "data and keywords": with_data_and_keywords,
    "in a scan": lambda p: mc.scan(lambda x, t: (dawson(x + t * p[1]), None), p[0], GRID)[0],
    "in quad": lambda p: quad(lambda x: dawson(p[0] * x), 0, p[1])[0],
    "in brentq": lambda p: brentq(lambda x: square(x) - p[0] * p[1], 0, 5),
    "in fsolve": lambda p: fsolve(lambda z: square(z) + z[::-1] / 4 - p, [1, 1], xtol=1e-12)[0],
    "in odeint": lambda p: odeint(lambda y, t: -p[0] * square(y)[::-1], p, [0, 0.3], rtol=1e-10, atol=1e-10)[1, 0],
}


@pytest.mark.parametrize("name", CASES)
def test_what_surrounds_it_is_traced(name):
    model = assert_traced(CASES[name], POINT)
    assert "in Python" in model.explain()


def test_the_model_may_be_the_black_box_itself():
    assert_traced(
        mc.with_pullback(lambda p: special.dawsn(p).sum(), lambda a, y, p: a * (1 - 2 * p * special.dawsn(p))), POINT
    )


def test_it_is_not_called_on_a_branch_that_is_not_taken():
    def guarded(x):
        assert x > 1
        return np.log(x - 1)

    box = mc.with_pullback(guarded, lambda adjoint, result, x: adjoint / (x - 1))
    model = model_of(lambda p: box(p[0]) if p[0] > 1 else -p[0], 1)
    assert model.gradient(p=[0.7])["p"] == -1
    assert model.gradient(p=[1.5])["p"] == 2


def normal_model(box):
    return mc.Model(lambda x: -0.5 * box(x - 1), params={"x": mc.Real()})


def test_nuts_samples_it_and_a_copy_gives_the_same_draws():
    model = normal_model(square)
    trace, again = (mc.sample(item, draws=1000, seed=1) for item in (model, pickle.loads(pickle.dumps(model))))
    assert trace.posterior.attrs["method"] == "NUTS"
    assert_follows(trace.posterior["x"].values, stats.norm(1))
    np.testing.assert_array_equal(trace.posterior["x"], again.posterior["x"])


def test_its_digest_follows_both_functions_and_not_its_use():
    def boxed(function=lambda x: x * x, pullback=lambda a, y, x: 2 * a * x):
        box = mc.with_pullback(function, pullback)
        return lambda x: box(x)

    used = boxed()
    used(1.0)
    assert digest(used) == digest(boxed())
    assert len({digest(used), digest(boxed(function=lambda x: x**2)), digest(boxed(pullback=lambda a, y, x: a))}) == 3


def test_one_that_keeps_state_can_resume_a_stored_run(tmp_path):
    def model():
        known = {}
        box = mc.with_pullback(lambda x: known.setdefault(float(x), x * x), lambda a, y, x: 2 * a * x)
        return normal_model(box)

    used = model()
    whole = mc.sample(used, draws=1000, seed=1)
    mc.sample(used, draws=600, seed=1, store=tmp_path / "run")
    resumed = mc.sample(model(), draws=1000, seed=1, store=tmp_path / "run")
    np.testing.assert_array_equal(whole.posterior["x"], resumed.posterior["x"])


def test_it_may_use_the_engine_itself():
    def running_sum(x):
        return mc.scan(lambda total, item: (total + float(item), None), 0.0, x)[0]

    box = mc.with_pullback(running_sum, lambda adjoint, result, x: np.full(x.shape, adjoint))
    assert_traced(lambda p: box(p**2), POINT)


def test_it_must_be_made_outside_the_model():
    with pytest.warns(mc.PerformanceWarning, match="must be called outside"):
        model_of(lambda p: mc.with_pullback(special.dawsn, lambda a, y, x: a)(p[0]), 1, route="python")


def test_its_exceptions_reach_the_user():
    def fussy(x):
        if x > 50:
            raise KeyError("too far")
        return x * x

    with pytest.raises(KeyError, match="too far"):
        normal_model(mc.with_pullback(fussy, lambda a, y, x: 2 * a * x)).gradient(x=60.0)


@pytest.mark.parametrize(
    ("pullback", "message"),
    [
        (lambda a, y, x: a * x, "pullback of `untraceable_square` .* disagrees with finite differences in argument 1"),
        (lambda a, y, x: 2 * x, "disagrees with finite differences"),
        (lambda a, y, x: None, "gives nothing for argument 1"),
        (lambda a, y, x: np.ones(3), r"gives the shape \(3,\) for argument 1"),
    ],
)
def test_a_wrong_pullback_is_refused_at_once(pullback, message):
    with pytest.raises(mc.ModelError, match=message):
        normal_model(mc.with_pullback(untraceable_square, pullback))


def test_a_wrong_pullback_is_refused_inside_a_solver():
    box = mc.with_pullback(untraceable_square, lambda a, y, x: a * x)
    with pytest.raises(mc.ModelError, match="pullback of `untraceable_square`"):
        model_of(lambda p: odeint(lambda y, t: -box(y), p, [0, 1])[1, 0], 1)


def test_a_pullback_that_is_wrong_only_in_the_posterior_is_refused_by_the_run():
    box = mc.with_pullback(untraceable_square, lambda a, y, x: 2 * a * x * (1 if x < 20 else 1.2))
    model = mc.Model(lambda x: logpdf.normal(box(x), 900, 60), params={"x": mc.Positive()})
    with pytest.raises(mc.ModelError, match="pullback of `untraceable_square`"):
        mc.sample(model, draws=200, seed=1)


def test_a_result_may_not_change_its_shape():
    box = mc.with_pullback(lambda x: np.full(1 + (x > 50), x), lambda a, y, x: a.sum())
    with pytest.raises(mc.ModelError, match="must keep its shape"):
        mc.Model(lambda x: -(box(x).sum() ** 2), params={"x": mc.Real()}).log_density(x=60.0)


def test_both_arguments_must_be_callable():
    with pytest.raises(TypeError, match="`pullback`"):
        mc.with_pullback(np.exp, None)
