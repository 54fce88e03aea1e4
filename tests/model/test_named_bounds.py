"""An Interval whose bound is another parameter, wherever values are read, placed or compared."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.model.space import Space
from mcmc_engine.model.state import State
from mcmc_engine.model.symmetry import find_symmetry
from mcmc_engine.model.targets import rescaled_target

CHAIN = {"c": mc.Interval("a", "b", 3), "b": mc.Interval("a", np.inf), "a": mc.Real()}


def three_normals(a, b, c):
    return -0.5 * ((a + 1) ** 2 + (b - 2) ** 2 / 4 + np.sum(c**2))


@pytest.fixture(scope="module")
def model():
    return mc.Model(three_normals, params=CHAIN)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"b": mc.Interval("alfa", 1), "alpha": mc.Real()}, "`b` has the bound `alfa`.*Did you mean `alpha`"),
        ({"a": mc.Interval("a", 1)}, "circle: `a` bounds `a`"),
        ({"a": mc.Interval(0, "b"), "b": mc.Interval("a", 1)}, "circle"),
        ({"a": mc.Real(), "b": mc.Interval("a", "a")}, "`a` < `b` < `a`|`b` < `a` < `b`"),
        ({"a": mc.Integer(0, 3), "b": mc.Interval("a", 5)}, "must be continuous"),
        ({"a": mc.Real(2), "b": mc.Interval("a", 5, 3)}, "`a` has shape \\(2,\\)"),
        ({"a": mc.Real((2, 3)), "b": mc.Interval("a", 5, 3)}, "do not fit its shape"),
        ({"a": mc.Positive(), "b": mc.Interval("a", 0)}, "`b`, Interval\\('a', 0.0\\), has no room"),
    ],
)
def test_impossible_bounds_are_refused(params, message):
    with pytest.raises(mc.ModelError, match=message):
        Space(params)


def test_an_interval_with_no_shape_takes_that_of_its_bounds():
    params = Space({"c": mc.Interval("b", [[5], [6]]), "b": mc.Interval("a", np.inf), "a": mc.Real(3)}).params
    assert (params["b"].shape, params["c"].shape) == ((3,), (2, 3))
    assert (params["a"].parents, params["c"].parents) == ((), ("b",))
    assert Space(params | {"a": mc.Real(4)}).params["c"].shape == (2, 4)


def test_an_interval_with_no_shape_takes_the_labels_of_its_bounds():
    params = {"b": mc.Interval("a", "top"), "a": mc.Real(dims="site"), "top": mc.Real()}
    data = {"site": ["north", "south", "north"]}
    model = mc.Model(lambda a, b, top, site: np.sum(b[site] - a[site]) - top**2, params=params, data=data, jit=False)
    assert (model.params["b"].shape, model.labels.dims["b"]) == ((2,), ["site"])
    assert model.with_data(site=["north", "south", "east"]).params["b"].shape == (3,)


def test_the_density_is_zero_past_a_named_bound(model):
    assert model.log_density(a=-1, b=2, c=0) == 0
    assert model.gradient(a=0, b=2, c=1)["a"] == -1
    for a, b, c in [(3, 2, 2.5), (-1, 2, [0, 0, 2]), (-1, 2, [-1, 0, 0])]:
        assert model.log_density(a=a, b=b, c=c) == -np.inf


@given(values=st.lists(st.floats(-1e6, 1e6), min_size=4, max_size=4), names=st.sets(st.sampled_from("abcd")))
def test_any_possible_values_of_some_parameters_are_completed(values, names):
    space = Space({"a": mc.Real(50), "b": mc.Interval("a", "c"), "c": mc.Real(), "d": mc.Interval("c", 1e7)})
    start = {name: np.full(space.params[name].shape, values["abcd".index(name)]) for name in sorted(names)}
    given_values = [value.flat[0] for value in start.values()]
    is_possible = all(np.diff(given_values) > 0)
    assert (space.without_room(start) is None) == is_possible
    point = next(space.scatter(np.random.default_rng(0)))
    assert space.contains(point)
    if all(np.diff(given_values) > 1e-6):
        space.insert(point, start, np.random.default_rng(0))
        assert space.contains(point)
        assert all(np.array_equal(space.views(point)[name], value) for name, value in start.items())


@pytest.mark.parametrize("init", [{"a": 50}, {"b": -50}, {"c": [-40, 0, 40]}])
def test_chains_start_from_a_partial_init(model, init):
    with pytest.warns(mc.ConvergenceWarning):
        draws = mc.sample(model, mc.Metropolis(scale=1e-9), init=init, warmup=0, draws=20, chains=2, seed=1).posterior
    for name, value in init.items():
        np.testing.assert_allclose(draws[name], np.broadcast_to(value, draws[name].shape), atol=1e-4)
    assert ((draws["a"] < draws["c"]) & (draws["c"] < draws["b"])).all()


@pytest.mark.parametrize("init", [{"a": 1, "b": 0}, {"b": 1, "c": [0, 0, 1]}, [0, 0, 0, 1, 0]])
def test_an_init_past_a_named_bound_is_refused(model, init):
    with pytest.raises(mc.ModelError, match="would not lie strictly between its bounds"):
        mc.sample(model, init=init)


def test_optimize_finds_the_mode_and_its_standard_errors(model):
    found = mc.optimize(model, init={"a": 10}, seed=1)
    assert found.converged
    np.testing.assert_allclose(np.hstack([found.values[name] for name in "abc"]), [-1, 2, 0, 0, 0], atol=1e-3)
    np.testing.assert_allclose(np.hstack([found.standard_errors[name] for name in "abc"]), [1, 2, 1, 1, 1], rtol=1e-2)


@pytest.mark.parametrize("wrong", "abc")
def test_a_wrong_gradient_is_blamed_on_its_own_parameter(wrong):
    def gradient(a, b, c):
        right = {"a": -(a + 1), "b": -(b - 2) / 4, "c": -c}
        return right | {wrong: 2 * right[wrong]}

    with pytest.raises(mc.ModelError, match=f"finite differences of the log-density in `{wrong}`"):
        mc.Model(three_normals, params=dict(reversed(CHAIN.items())), gradient=gradient, jit=False)


def test_a_store_knows_which_parameter_is_the_bound(tmp_path):
    def run(bound):
        model = mc.Model(three_normals, params={"a": mc.Real(), "b": mc.Real(), "c": bound})
        return mc.sample(model, store=tmp_path, draws=1000, seed=1).posterior["c"]

    np.testing.assert_array_equal(run(mc.Interval("a", np.inf)), run(mc.Interval("a", np.inf)))
    for other in (mc.Interval("b", np.inf), mc.Interval(-np.inf, "a"), mc.Interval(-np.inf, np.inf)):
        with pytest.raises(mc.StoreError, match="the model's params"):
            run(other)


def test_change_points_in_order_are_seen_as_a_staircase():
    time = np.arange(60.0)

    def log_density(start, end):
        return -np.sum((np.where((start < time) & (time < end), 1.0, 0.0) - (abs(time - 30) < 9)) ** 2)

    model = mc.Model(log_density, params={"start": mc.Interval(0, 60), "end": mc.Interval("start", 60)})
    assert model.staircases() == ("start", "end")


@pytest.mark.parametrize(("bound", "exchanged"), [(mc.Interval("x", np.inf), 4), (mc.Interval("x", [8, 9]), 0)])
def test_components_are_exchanged_only_with_what_they_bound(bound, exchanged):
    def terms(values):  # It would not notice if `x` were exchanged alone.
        return np.array([-10 * (values[0] * values[1] + 1) ** 2])

    space, peak = Space({"x": mc.Real(2), "over": bound}), np.array([-1.0, 1, 0, 2])
    symmetry = find_symmetry(space, terms, peak, peak[None])
    assert (np.hstack(symmetry.axes).size if symmetry else 0) == exchanged


def test_the_gradient_passes_from_what_an_effect_bounds_to_its_hierarchy():
    def log_density(cap, tau, floor, x, top):
        hierarchy = logpdf.gamma(cap, 3, 1) - tau + np.sum(logpdf.normal(floor, 1, tau))
        return hierarchy + np.sum(logpdf.normal(2.0, floor + x, top - 1)) - np.sum((top - x) ** 2)

    params = {
        "x": mc.Interval("floor", np.inf),
        "top": mc.Interval("x", np.inf),
        "floor": mc.Real(3),
        "tau": mc.Interval(0, "cap"),
        "cap": mc.Positive(),
    }
    target = rescaled_target(State(mc.Model(log_density, params=params), np.random.SeedSequence(0)), tuple(params))
    target.parabolas.information[:], target.parabolas.slope[:] = 2.0, 0.5
    position = np.random.default_rng(0).uniform(0, 1, target.trial.size)

    def at(trial):
        target.trial[:] = trial
        return target().trial_log_density

    expected = [(at(position + step) - at(position - step)) / 2e-6 for step in 1e-6 * np.eye(position.size)]
    assert np.isfinite(at(position))
    np.testing.assert_allclose(target.trial_gradient, expected, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(target.transform().position, position)
