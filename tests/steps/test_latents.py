"""Each step for integers against exact enumeration, both in a sweep and summed out."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, gammaln

import mcmc_engine as mc
from mcmc_engine import logpdf
from tests.exact import assert_follows, assert_mean
from tests.steps.enumeration import assert_matches, enumerated

pytestmark = pytest.mark.filterwarnings(
    "error::mcmc_engine.ConvergenceWarning", "error::mcmc_engine.PerformanceWarning"
)

Y = np.array([-1.2, 0.4, 0.1, 1.9, 0.8])
SEEN = np.array([[0, 0], [1, 0], [0, 0], [1, 1], [0, 0]])
MOVES = np.array([[0.7, 0.2, 0.1], [0.3, 0.4, 0.3], [0.05, 0.35, 0.6]])
X = np.random.default_rng(0).normal(size=(5, 5))
POINTS = np.random.default_rng(1).normal(size=(5, 2))
SITE = np.array([0, 0, 2, 2, 1])
REAL, UNIT = (mc.Real(), np.linspace(-5, 5, 41)), (mc.Interval(0, 1), (np.arange(60) + 0.5) / 60)
BITS, THREES = mc.Integer(0, 1, 5), mc.Integer(0, 2, 4)


def prior(t):
    return logpdf.normal(t, 0, 1)


def mixture(z, t):
    means = np.array([-1.0, t, 2.0])
    return prior(t) + np.sum(logpdf.categorical(z, [0.2, 0.5, 0.3])) + np.sum(logpdf.normal(Y[:4], means[z], 1))


def by_hand(z, t):
    each = z * (-0.5 * (Y - t) ** 2) + (1 - z) * np.where(Y > 1, -1e300, -0.5 * (Y + 1) ** 2)
    return -0.5 * t * t + each.sum() + z.sum() * math.log(0.3) + (5 - z.sum()) * math.log(0.7)


def as_a_loop(z, t):
    total = 0.0
    for i in range(len(Y)):
        if z[i] == 1:
            total += np.log(t) + logpdf.normal(Y[i], 1, 1)
        elif Y[i] > 1:
            return -np.inf
        else:
            total += np.log(1 - t) + logpdf.normal(Y[i], 0, 1)
    return total


def capture(z, t):
    return np.sum(logpdf.bernoulli(z, 0.6)) + np.sum(logpdf.bernoulli(SEEN, z[:, None] * t))


def several_rows_a_label(z, t):
    return prior(t) + np.sum(logpdf.normal(Y, t * z[SITE], 1))


def vectors(z, t):
    means = np.array([[0.0, 0.0], [1.0, t]])
    return prior(t) + np.sum(logpdf.multivariate_normal(POINTS, means[z], np.array([[1, 0.5], [0.5, 2]])))


def change_point(z, t):
    return prior(t) + np.sum(logpdf.normal(Y, np.where(np.arange(5) < z, -t, t), 1))


def counts(z, t):
    return prior(t) + np.sum(logpdf.poisson_log(z, 0.5 * t)) + np.sum(logpdf.binomial(np.array([1, 0, 2]), z, 0.4))


def hidden_markov(z, t):
    return prior(t) + np.sum(logpdf.categorical(z[1:], MOVES[z[:-1]])) + np.sum(logpdf.normal(Y[:4], t * z, 1))


def markov_loop(z, t):
    total = prior(t) + logpdf.normal(Y[0], t * z[0], 1)
    for i in range(1, len(z)):
        total += np.log(MOVES[z[i - 1], z[i]]) + logpdf.normal(Y[i], t * z[i], 1)
    return total


def switching(z, t):
    """Each pair has a table of its own, and the slices are of values that were computed from the labels."""
    residual = Y - np.where(z == 1, t, -0.5)
    return prior(t) + np.sum(logpdf.normal(residual[1:], 0.6 * residual[:-1], 1)) + 0.3 * z[0]


def survival(z, t):
    """The dead stay dead, and are not seen."""
    seen = np.array([[1, 0, 1], [1, 0, 0]])
    return np.sum(logpdf.bernoulli(z[:, 1:], t * z[:, :-1])) + np.sum(logpdf.bernoulli(seen, 0.5 * z))


def lattice(z, t):
    spins = 2 * z - 1
    bonds = np.sum(spins[1:] * spins[:-1]) + np.sum(spins[:, 1:] * spins[:, :-1])
    return prior(t) + 0.3 * bonds + np.sum(logpdf.normal(POINTS[:3], t * z, 1))


def ring(z, t):
    return prior(t) + 0.8 * np.sum(z == np.roll(z, 1)) + np.sum(logpdf.normal(Y, t * z, 1))


def second_order(z, t):
    return prior(t) + np.sum(logpdf.bernoulli_logit(z[2:], 1.5 * z[1:-1] - 2 * z[:-2] + t))


def selection(z, t):
    return prior(t) + np.sum(logpdf.bernoulli(z, 0.4)) + np.sum(logpdf.normal(Y, X @ (z * t), 1))


def logistic_selection(z, t):
    chances = expit((X * z) @ np.array([1, -1, 0.5, 2, 1]) + t)
    return prior(t) + gammaln(z.sum() + 1) + gammaln(6 - z.sum()) + np.sum(logpdf.bernoulli(Y > 0.3, chances))


def grouped_selection(z, t):
    return prior(t) + np.sum(logpdf.normal(Y, X @ np.array([0.0, 0.5, -1.0])[z[SITE]] + t, 1))


def by_masks(z, t):
    total = prior(t) + np.bincount(z, minlength=3) @ np.log([0.2, 0.5, 0.3])
    for k, mean in enumerate([-1.0, t, 2.0]):
        own = Y[:4][z == k]
        own -= mean
        total += -0.5 * own @ own + 0.1 * len(own)
    return total


def vectors_by_masks(z, t):
    first = logpdf.multivariate_normal(POINTS[z == 0], np.array([t, 0]), np.eye(2)).sum()
    return prior(t) + first + stats.norm.logpdf(POINTS[z == 1, 0], 1, 2).sum()


def filled_by_masks(z, t):
    means = np.zeros(5)
    means[z > 0] = (t * X[:, 0])[z > 0] + np.array([0.0, 0.5])[z[z > 0]]
    return prior(t) + np.sum(logpdf.normal(Y, means, 1))


def remembered(z, t):
    total, previous = prior(t), 0
    for i in range(len(z)):
        total += np.log(MOVES[previous, z[i]]) + logpdf.normal(Y[i], t * z[i], 1)
        previous = z[i]
    return total


def collapsed_mixture(z, t):
    sizes, sums = np.bincount(z, minlength=3), np.bincount(z, weights=Y[:4] - t, minlength=3)
    return prior(t) + np.sum(gammaln(sizes + 1) - 0.5 * np.log(1 + sizes) + 0.5 * sums**2 / (1 + sizes)) - 2 * t * t


def unless_empty(z, t):
    own = Y[z == 1]
    return prior(t) + (logpdf.normal(own.mean(), t, 1) if len(own) else -2.0)


def tangled(z, t):
    return prior(t) + logpdf.normal(1.0, t * np.prod(1 + 0.3 * z) + np.max(z * Y), 1)


SUMMED = {
    mixture: (THREES, REAL, "table"),
    by_hand: (BITS, REAL, "table"),
    as_a_loop: (BITS, UNIT, "table"),
    capture: (BITS, UNIT, "table"),
    several_rows_a_label: (mc.Integer(-1, 1, 4), REAL, "table"),
    vectors: (BITS, REAL, "table"),
    by_masks: (THREES, REAL, "table"),
    vectors_by_masks: (BITS, REAL, "table"),
    filled_by_masks: (BITS, REAL, "table"),
    remembered: (THREES, REAL, "forward-backward"),
    change_point: (mc.Integer(0, 5), REAL, "table"),
    counts: (mc.Integer([1, 0, 2], [4, 3, 6]), REAL, "table"),
    hidden_markov: (THREES, REAL, "forward-backward"),
    markov_loop: (THREES, REAL, "forward-backward"),
    switching: (BITS, REAL, "forward-backward"),
    survival: (mc.Integer(0, 1, (2, 3)), UNIT, "forward-backward"),
}
SWEPT = {
    lattice: (mc.Integer(0, 1, (3, 2)), REAL, "coloured sweep"),
    ring: (BITS, REAL, "coloured sweep"),
    second_order: (BITS, REAL, "coloured sweep"),
    selection: (BITS, REAL, "incremental"),
    logistic_selection: (BITS, REAL, "incremental"),
    grouped_selection: (mc.Integer(0, 2, 3), REAL, "incremental"),
    collapsed_mixture: (THREES, REAL, "incremental"),
    unless_empty: (BITS, REAL, "incremental"),
    tangled: (BITS, REAL, "coloured sweep"),
}
CASES = SUMMED | SWEPT


@pytest.fixture(scope="module", params=CASES, ids=lambda function: function.__name__)
def case(request):
    function = request.param
    labels, (support, grid), name = CASES[function]
    params = {"z": labels, "t": support}
    return function, mc.Model(function, params=params), name, enumerated(function, params, {}, grid)


def test_the_derived_sweep_matches_enumeration(case):
    _, model, name, exact = case
    posterior = mc.sample(model, mc.Gibbs(), draws=10_000, seed=1).posterior
    assert f"z: {name}" in posterior.attrs["method"]
    assert_matches(posterior, *exact)


def test_the_default_sums_out_what_it_can(case):
    function, model, name, exact = case
    trace = mc.sample(model, draws=5000, seed=1)
    method = trace.posterior.attrs["method"]
    assert method == f"NUTS(z: summed out, {name})" if function in SUMMED else method.startswith("Gibbs(")
    assert_matches(trace.posterior, *exact)
    for draw in range(3):
        point = {key: trace.posterior[key].values[0, draw] for key in model.params}
        np.testing.assert_allclose(trace.sample_stats["lp"][0, draw], function(**point), rtol=1e-9, atol=1e-9)


def test_two_labels_in_a_row_are_summed_out_in_turn():
    def density(z, w, t):
        return prior(t) + np.sum(logpdf.bernoulli(w, 0.2 + 0.6 * z)) + np.sum(logpdf.normal(Y[:3], t * z + w, 0.7))

    params = {"z": mc.Integer(0, 1, 3), "w": mc.Integer(0, 1, 3), "t": mc.Real()}
    model = mc.Model(density, params=params, derived=lambda z, w, t: {"both": t * np.sum(z * w)})
    posterior = mc.sample(model, draws=5000, seed=1).posterior
    assert posterior.attrs["method"].count("summed out") == 2
    assert_matches(posterior, *enumerated(density, params, {}, REAL[1]))
    np.testing.assert_allclose(
        posterior["both"], posterior["t"] * (posterior["z"] * posterior["w"].values).sum("z_dim_0")
    )


def test_integers_that_only_move_together_are_drawn_exactly():
    model = mc.Model(lambda a, b: 0.5 * a if a == b else -np.inf, params={"a": mc.Integer(0, 1), "b": mc.Integer(0, 1)})
    assert_mean(mc.sample(model, seed=1).posterior["b"], expit(0.5))


def test_unbounded_counts_get_local_steps_and_a_valid_start():
    caught = np.random.default_rng(0).binomial(np.geomspace(5, 5000, 300).astype(int), 0.3)
    means = np.geomspace(5, 5000, 300)

    def density(n, caught):
        return np.sum(logpdf.poisson(n, means)) + np.sum(logpdf.binomial(caught, n, 0.3)) + penalty(n)

    def penalty(n):
        return -np.inf if np.any(n > 2 * means + 30) else 0.0

    model = mc.Model(density, params={"n": mc.Integer(0, np.inf, 300)}, data={"caught": caught})
    posterior = mc.sample(model, seed=1).posterior
    assert posterior.attrs["method"] == "Gibbs(n: local walk)"
    for site in (0, 150, 299):
        assert_follows(posterior["n"][..., site] - caught[site], stats.poisson(0.7 * means[site]))


def test_labels_that_the_data_force_both_ways_get_a_valid_start():
    is_known, truth = np.arange(400) % 3 > 0, np.arange(400) % 2

    def density(z, p):
        return np.sum(logpdf.bernoulli(z, p)) + np.sum(np.where(is_known & (z != truth), -np.inf, 0.0))

    model = mc.Model(density, params={"z": mc.Integer(0, 1, 400), "p": mc.Interval(0, 1)})
    exact = stats.beta(1 + truth[is_known].sum(), 1 + (1 - truth[is_known]).sum())
    for method in (None, mc.Gibbs()):
        assert_follows(mc.sample(model, method, seed=1).posterior["p"], exact)


def test_a_path_survives_weights_that_underflow():
    """The state can only rise, and the last rows show that it never did, whatever the first ones say."""
    y = np.append(np.full(20, 10.0), np.zeros(21))

    def density(z, t):
        rises = np.log(np.array([[0.9, 0.1], [0.0, 1.0]])[z[:-1], z[1:]])
        return prior(t) + rises.sum() + np.sum(logpdf.normal(y, 10.0 * z, 1))

    posterior = mc.sample(mc.Model(density, params={"z": mc.Integer(0, 1, 41), "t": mc.Real()}), seed=1).posterior
    assert "forward-backward" in posterior.attrs["method"] and not posterior["z"].values.any()


def test_labels_follow_the_components_as_those_are_exchanged():
    y = np.random.default_rng(0).normal(np.repeat([-4.0, 4.0], 20))

    def density(z, mu):
        return np.sum(logpdf.normal(mu, 0, 5)) + np.sum(logpdf.normal(y, mu[z], 1))

    with pytest.warns(UserWarning, match="label switching"):
        posterior = mc.sample(mc.Model(density, params={"z": mc.Integer(0, 1, 40), "mu": mc.Real(2)}), seed=1).posterior
    assert_mean(posterior["z"][..., 0], 0.5)
    assert (np.take_along_axis(posterior["mu"].values, posterior["z"].values[..., :1], 2) < 0).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_sweep_does_not_start_with_its_components_crossed(seed):
    """That mode has e^-18 of the mass, and a sweep would never leave it."""
    y = np.random.default_rng(0).normal(np.repeat([-3.0, 3.0], 150))

    def density(z, mu):
        return np.sum(logpdf.normal(mu, [-3, 3], 2**0.5)) + np.sum(logpdf.normal(y, mu[z], 1))

    model = mc.Model(density, params={"z": mc.Integer(0, 1, 300), "mu": mc.Real(2)})
    assert (mc.sample(model, mc.Gibbs(), seed=seed).posterior["mu"][..., 0] < 0).all()


def test_a_hierarchy_is_still_rescaled_once_labels_are_summed_out():
    def density(z, effect, spread):
        effects = logpdf.lognormal(spread, 0, 1) + np.sum(logpdf.normal(effect, 0, spread))
        return effects + np.sum(logpdf.normal(Y, effect + z, 30))

    params = {"z": BITS, "effect": mc.Real(5), "spread": mc.Positive()}
    assert mc.sample(mc.Model(density, params=params), seed=1).posterior.attrs["rescaled"] == ["effect"]


def test_a_spike_and_slab_prior_is_swept():
    def density(z, beta):
        return np.sum(logpdf.normal(beta, 0, np.where(z == 1, 2.0, 0.3))) + np.sum(logpdf.normal(Y, beta, 0.5))

    posterior = mc.sample(mc.Model(density, params={"z": BITS, "beta": mc.Real(5)}), seed=1).posterior
    assert posterior.attrs["method"] == "Gibbs(beta: normal; z: table)"
    slab, spike = (stats.norm.pdf(Y[0], 0, np.hypot(sd, 0.5)) for sd in (2.0, 0.3))
    assert_mean(posterior["z"][..., 0], slab / (slab + spike))


LONG = np.random.default_rng(2).normal(size=400)
NEIGHBOURS = np.abs(np.subtract.outer(np.arange(400), np.arange(400))) == 2


def long_remembered(z):
    total, previous = 0.0, z[0]
    for i in range(1, len(z)):
        total += np.log(MOVES[previous, z[i]])
        previous = z[i]
    return total


def long_counts_by_hand(z):
    total = 0.0
    for i in range(len(z)):
        total += z[i] * (1 + LONG[i]) - math.lgamma(z[i] + 1)
    return total


@pytest.mark.parametrize(
    ("function", "high", "name"),
    [
        (long_remembered, 2, "forward-backward"),
        (long_counts_by_hand, np.inf, "local walk"),
        (lambda z: 0.2 * (2 * z - 1) @ NEIGHBOURS @ (2 * z - 1), 1, "coloured sweep"),
        (lambda z: np.bincount(z, minlength=3) @ np.log(MOVES[0]) + np.sum(LONG[z == 1]), 2, "table"),
        (lambda z: np.sum(gammaln(np.bincount(z, minlength=3) + 1)), 2, "incremental"),
        (lambda z: np.sum(LONG * np.cumsum(z) ** 0.5), 1, "Metropolis"),
    ],
)
def test_many_labels_keep_their_step(function, high, name):
    assert f"{name} for z." in mc.Model(function, params={"z": mc.Integer(0, high, 400)}).explain()


def test_a_window_that_python_would_clip_gets_no_derived_step():
    params = {"z": mc.Integer(0, 4), "t": mc.Real()}

    def density(z, t):
        return prior(t) + t * np.sum(Y[z : z + 2]) / 2

    with pytest.warns(mc.PerformanceWarning, match="often runs in Python"):
        posterior = mc.sample(mc.Model(density, params=params), seed=1).posterior
    assert_matches(posterior, *enumerated(density, params, {}, REAL[1]))


def test_a_label_past_the_end_of_an_array_is_still_an_error():
    model = mc.Model(
        lambda z, mu: -np.sum((Y - mu[z]) ** 2) - mu @ mu, params={"z": mc.Integer(0, 2, 5), "mu": mc.Real(2)}
    )
    with pytest.raises(IndexError):
        mc.sample(model, seed=1)
