import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import mcmc_engine as mc
from mcmc_engine.model.space import Space
from mcmc_engine.model.state import State
from mcmc_kernels.transforms import Transform, set_values

PARAMS = {
    "real": mc.Real(2),
    "positive": mc.Positive(),
    "interval": mc.Interval([-1, 2, -np.inf, -np.inf], [3, np.inf, -1, np.inf]),
    "simplex": mc.Simplex((2, 3)),
    "ordered": mc.Ordered((2, 3)),
    "factor": mc.CholeskyCorr(4),
    "zero_sum": mc.ZeroSum((2, 3)),
    "covariance": mc.Covariance(4),
    "variance": mc.Covariance(1),
}
# Rounding may leave these no room between their bounds. A bound comes before or after what it bounds.
LINKED = {
    "between": mc.Interval("over", "far_over", (2, 2)),
    "over": mc.Interval("real", np.inf),
    "far_over": mc.Interval("over", np.inf, (2, 2)),
    "under": mc.Interval(-np.inf, "positive"),
    "part": mc.Interval(0, "simplex"),
    "rising": mc.Ordered((4, 3), [[-1], [2], [-np.inf], [-np.inf]], [[3], [np.inf], [-1], [np.inf]]),
}
SPACE = Space(LINKED | PARAMS)
SIZE = SPACE.block(SPACE.continuous).size
# The natural coordinates that a density is taken with respect to.
FREE = {
    "simplex": np.s_[:, :-1],
    "zero_sum": np.s_[:, :-1],
    "factor": np.tril_indices(4, -1),
    "covariance": np.tril_indices(4),
    "variance": np.tril_indices(1),
}


def log_density(**values):
    return sum(np.sum(np.sin(value + np.arange(np.size(value)).reshape(np.shape(value)))) for value in values.values())


def gradient(**values):
    return {name: np.cos(value + np.arange(np.size(value)).reshape(np.shape(value))) for name, value in values.items()}


@pytest.fixture(scope="module")
def place():
    model = mc.Model(log_density, params=LINKED | PARAMS, gradient=gradient, jit=False)
    state = State(model, np.random.SeedSequence(0))
    target = state.target(list(model.params), gradient=True)

    def move(position):
        target.trial[:] = position
        return target(), state

    return move


def positions(limit):
    return arrays(float, SIZE, elements=st.floats(-limit, limit))


def differences(function, position, step=1e-6):
    return np.array([(function(position + h) - function(position - h)) / (2 * step) for h in step * np.eye(SIZE)])


@given(position=positions(3))
def test_the_jacobian_is_the_log_determinant(place, position):
    def free_values(at):
        return np.concatenate([np.ravel(value[FREE.get(name, ...)]) for name, value in place(at)[1].values.items()])

    def gap(at):
        return np.linalg.slogdet(differences(free_values, at))[1] - place(at)[0].trial_log_jacobian

    assert gap(position) == pytest.approx(gap(np.zeros(SIZE)), abs=1e-4)


@given(position=positions(3))
def test_gradients_are_pulled_back(place, position):
    expected = differences(lambda at: place(at)[0].trial_log_density, position)
    np.testing.assert_allclose(place(position)[0].trial_gradient, expected, atol=1e-5)


@given(position=positions(5))
def test_values_lead_back_to_their_position(place, position):
    target, _ = place(position)
    np.testing.assert_allclose(target.transform().position, position, atol=1e-9)


def values_at(space, position):
    block = space.block(space.continuous)
    transform = Transform(
        domain=space.domain(block), values=np.zeros(space.size), position=position[: block.size].copy()
    )
    return set_values(transform), transform


@given(position=positions(700))
def test_no_value_rounds_onto_a_bound(position):
    space = Space(PARAMS)
    _, transform = values_at(space, position)
    assert space.contains(transform.values)
    assert np.isfinite(transform().position).all()
    covariance = space.views(transform.values)["covariance"]
    assert np.array_equal(covariance, covariance.T)
    assert np.isfinite(np.linalg.cholesky(covariance)).all()


@given(position=positions(45))
def test_a_position_that_leaves_no_room_between_bounds_has_no_density(position):
    log_jacobian, transform = values_at(SPACE, position)
    assert log_jacobian < np.inf
    assert SPACE.contains(transform.values) == (log_jacobian > -np.inf)


@given(position=positions(10))
def test_a_zero_sum_keeps_lengths(position):
    values = values_at(Space({"x": mc.ZeroSum(7)}), position)[1].values
    assert values.sum() == pytest.approx(0, abs=1e-13)
    assert np.linalg.norm(values) == pytest.approx(np.linalg.norm(position[:6]))


def test_large_supports_start_well_inside():
    space = Space({"covariance": mc.Covariance(60), "rising": mc.Ordered(200, 0, 1)})
    values = space.views(next(space.scatter(np.random.default_rng(0))))
    assert np.linalg.cond(values["covariance"]) < 1e6
    assert np.diff(values["rising"]).min() > 1e-8


@pytest.mark.parametrize(
    ("support", "inside", "outside"),
    [
        (mc.Ordered(3, 0, 1), [0.1, 0.2, 0.9], [[0, 0.2, 0.9], [0.1, 0.2, 1], [0.3, 0.2, 0.9], [0.1, 0.9, 0.9]]),
        (mc.Ordered(2, high=0), [-2, -1], [[-1, -2], [-1, 1]]),
        (mc.ZeroSum(3), [0.1, 0.2, -0.3], [[0.1, 0.2, -0.31], [np.inf, -np.inf, 0]]),
        (
            mc.Covariance(2),
            [[2, 1 + 1e-12], [1, 3]],
            [[[2, 0], [1, 3]], [[1, 2], [2, 1]], [[1, 1], [1, 1]], [[-1, 0], [0, 1]], [[1, 0], [0, 0]]],
        ),
    ],
)
def test_the_density_is_zero_outside_a_support(support, inside, outside):
    model = mc.Model(lambda x: 1.0, params={"x": support}, jit=False)
    assert model.log_density(x=inside) == 1
    assert [model.log_density(x=value) for value in outside] == [-np.inf] * len(outside)


@pytest.mark.parametrize(
    "build",
    [
        lambda: mc.Interval(1, 1),
        lambda: mc.Interval(0, np.nan),
        lambda: mc.Interval([0, 0], 1, 3),
        lambda: mc.Periodic(0, np.inf),
        lambda: mc.Integer(0.5, 3),
        lambda: mc.Simplex(1),
        lambda: mc.Real(-1),
        lambda: mc.Real(2.5),
        lambda: mc.Ordered(()),
        lambda: mc.Ordered(3, 1, 0),
        lambda: mc.Ordered(3, [0, 1, 2]),
        lambda: mc.Ordered(3, "a"),
        lambda: mc.ZeroSum(1),
        lambda: mc.Covariance(0),
    ],
)
def test_impossible_supports_are_refused(build):
    with pytest.raises(mc.ModelError):
        build()


@pytest.mark.parametrize(("low", "high", "dtype"), [(0, 1, "i1"), (0, 127, "i1"), (0, 128, "i2"), (0, np.inf, "i8")])
def test_integers_are_stored_compactly(low, high, dtype):
    assert mc.Integer(low, high).dtype == dtype


@pytest.mark.parametrize(
    ("support", "dims", "shape"),
    [
        (mc.Real(dims="site"), ("site",), (4,)),
        (mc.Real(7, dims=["site"]), ("site",), (4,)),
        (mc.Real(7, dims="other"), ("other",), (7,)),
        (mc.Real(7), (), (7,)),
        (mc.Positive(dims=("site", 2)), ("site", None), (4, 2)),
        (mc.Interval([0, 1], 5, dims=("site", "other")), ("site", "other"), (4, 2)),
        (mc.Integer(0, 1, dims="site"), ("site",), (4,)),
        (mc.Periodic(0, 1, dims="site"), ("site",), (4,)),
        (mc.Simplex(dims=("site", "term")), ("site", "term"), (4, 3)),
        (mc.Ordered(dims="term"), ("term",), (3,)),
        (mc.Ordered(low=0, dims="term"), ("term",), (3,)),
        (mc.ZeroSum(dims="term"), ("term",), (3,)),
        (mc.Interval("a", 1, dims="term"), ("term",), (3,)),
        (mc.Covariance(dims="term"), ("term", "term_2"), (3, 3)),
        (mc.CholeskyCorr(dims="term"), ("term", "term_2"), (3, 3)),
        (mc.CholeskyCorr(5, dims=("other", "term")), ("other", "term"), (3, 3)),
        (mc.Real((2, 5)).with_dims(["site"]), ("site", None), (4, 5)),
    ],
)
def test_named_axes_take_their_lengths(support, dims, shape):
    sized = pickle.loads(pickle.dumps(support)).sized({"site": 9, "term": 6}).sized({"site": 4, "term": 3})
    assert (sized.dims, sized.shape, sized.low.shape, sized.high.shape) == (dims, shape, shape, shape)


def test_a_support_shows_its_dims():
    assert repr(mc.Real(dims="site")) == "Real(dims='site')"
    assert (
        repr(mc.Interval(0, 1, dims=("site", 2)).sized({"site": 3})) == "Interval(0.0, 1.0, (3, 2), dims=('site', 2))"
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mc.Real(dims="site").sized({}), "length of `site`. Give it in coords"),
        (lambda: mc.Real(3, dims=("site", "term")), "do not fit the shape"),
        (lambda: mc.Real((3, 4), dims=("site", 2)), "do not fit the shape"),
        (lambda: mc.Real(dims=("site", "site")), "twice"),
        (lambda: mc.Real(dims=2.5), "dims is a name"),
        (lambda: mc.Real(dims="site").sized({"site": 0}), "no labels"),
        (lambda: mc.Real(3).with_dims(["site", "term"]), "too few axes"),
        (lambda: mc.Interval([0, 1], 5, dims="site").sized({"site": 3}), "do not fit its shape"),
        (lambda: mc.Simplex(dims="site").sized({"site": 1}), "at least 2 parts"),
        (lambda: mc.CholeskyCorr(dims=("site", "term")).sized({"site": 2, "term": 3}), "is square"),
        (mc.CholeskyCorr, "one square matrix"),
    ],
)
def test_dims_that_do_not_fit_are_refused(build, message):
    with pytest.raises(mc.ModelError, match=message):
        build()
