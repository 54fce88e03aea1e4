"""Traced functions that draw give what Python gives from the same stream, and leave the stream where Python does."""

import numpy as np
import pytest
from scipy import special

import mcmc_engine as mc
from mcmc_engine.compiler.backend.numba_route.code import NumbaCode
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.policy import WITHOUT_NUMBA
from mcmc_engine.compiler.traced_route import TracedCode
from mcmc_engine.distributions.rng import Rng

A = np.array([0.2, 0.3, 0.5])
Y = np.random.default_rng(0).normal(size=200)


def compiled(function, **options):
    def select(result):
        return [(k,) for k in range(len(result))] if isinstance(result, tuple) else [()]

    example = {"rng": Rng.seeded(0), "a": A, "k": np.array(1), "y": Y}
    return Compiled(function, "f", [example], select, constant=["y"], **options)


def bound(item, rng, a=A, k=1):
    outputs = item.new_outputs()
    return item.bind({"rng": rng, "a": np.array(a, float), "k": np.array(k), "y": Y}, outputs), outputs


def check(function, route=TracedCode, rtol=0.0, a=(0.6, 0.1, 0.3)):
    item, ours, theirs = compiled(function), Rng.seeded(5), Rng.seeded(5)
    routine, outputs = bound(item, ours, a, 2)
    assert isinstance(item.code, route), item.obstacles
    arguments = {"rng": theirs, "a": np.array(a), "k": np.int64(2), "y": Y}
    for _ in range(20):
        routine()
        expected = function(**{name: arguments[name] for name in item.names})
        for found, wanted in zip(outputs, expected if isinstance(expected, tuple) else [expected], strict=True):
            np.testing.assert_allclose(found, wanted, rtol, strict=True)
    assert ours.random() == theirs.random()
    return item


def test_every_elementwise_distribution_gives_the_same_bits():
    def function(rng, a, k):
        one = (rng.exponential, rng.standard_gamma, rng.chisquare, rng.standard_t, rng.weibull, rng.pareto)
        one += (rng.rayleigh, rng.poisson, rng.geometric)
        two = (rng.normal, rng.lognormal, rng.gamma, rng.inverse_gamma, rng.beta, rng.f, rng.laplace, rng.logistic)
        two += (rng.gumbel, rng.wald, rng.vonmises, rng.polya_gamma, rng.uniform)
        none = (rng.random, rng.standard_normal, rng.standard_exponential, rng.standard_cauchy)
        return (
            *(draw(a) for draw in one),
            *(draw(a[0], k) for draw in two),
            *(draw() for draw in none),
            *(rng.binomial(9 * k, a), rng.negative_binomial(k, a), rng.triangular(0, a, 1), rng.gamma(a, rate=k)),
            *(rng.truncated_normal(a, low=k), rng.integers(k + 5), rng.integers(-k, [3, 9], endpoint=True)),
        )

    check(function)


def test_vector_distributions_give_the_same_bits():
    def function(rng, a, k, y):
        matrix = np.diag(a) + 0.05
        return (
            *(rng.dirichlet(a), rng.dirichlet([1, k], size=(2, 2)), rng.multinomial(5 * k, a), rng.wishart(5, matrix)),
            *(rng.multivariate_normal(a, matrix, 2), rng.multivariate_normal(precision=matrix, linear=a)),
            *(rng.categorical_logit(a), rng.categorical_logit(y[:, None] * a), a[rng.categorical_logit(a, 4)]),
            *(rng.choice(3, p=a), rng.choice(y, 5, replace=False), rng.choice([2.5, 7.0]), rng.permutation(a)),
        )

    check(function)


def test_sizes_broadcast_and_fill_row_by_row():
    def function(rng, a, y):
        drawn = rng.normal(size=3)
        drawn[1] = rng.normal(a[:1])[0]
        return rng.normal(y[:, None], a), rng.normal(a, size=(40, 1, 3)), rng.normal(a[0], size=()), drawn, drawn

    check(function)


def test_draws_are_never_merged_dropped_or_reordered():
    def function(rng, a, y):
        late = rng.normal(np.max(y * a[0]) * a)
        rng.gamma(2.0, size=7)
        early = rng.normal() - rng.normal()
        rng.random()
        return early, late

    check(function)


def test_folding_repeats_no_draw():
    def function(rng, a, y):
        mean = rng.normal(np.sum((y - a[0]) ** 2) / 200)
        chosen = a[rng.binomial(2, special.expit(mean))]
        return rng.gamma(3, rate=np.sum((y - mean) ** 2)), np.sum(rng.normal(chosen, size=200) ** 2)

    assert "200" not in check(function, rtol=1e-11).source


def test_parameters_round_as_in_numpy():
    check(lambda rng, k: rng.binomial(np.array([49, 98]) * (k - 1) / 49, 0.5))


def accept_or_stay(rng, a):
    proposed = rng.normal(a[0])
    if rng.random() < a[1]:
        return proposed
    return a[0]


def sometimes(rng, a):
    return rng.normal() if a[0] > 0.4 else 0.0


def until_positive(rng, a):
    while True:
        x = rng.normal(a[0])
        if x > 0:
            return x


def in_a_scan(rng, a, y):
    return mc.scan(lambda level, y_t: (rng.normal(a[0] * level), level), 0.0, y)[0]


def row_by_row(rng, a, y):
    total = 0.0
    for i in range(len(y)):
        total += y[i] * a[0]
    return rng.normal(total)


def row_by_row_with_scipy(rng, a, y):
    total = 0.0
    for y_t in y[:10]:
        total += special.logsumexp(a * y_t)
    return rng.normal(total)


@pytest.mark.parametrize("function", [accept_or_stay, row_by_row_with_scipy])
def test_what_is_traced(function):
    check(function, rtol=1e-12)


@pytest.mark.parametrize("function", [sometimes, until_positive, row_by_row])
def test_what_is_left_to_numba(function):
    check(function, NumbaCode, rtol=1e-12)


def test_without_numba_a_short_scan_that_draws_is_unrolled():
    assert compiled(in_a_scan, policy=WITHOUT_NUMBA).traced


def test_without_numba_what_cannot_be_traced_runs_in_python():
    item = compiled(sometimes, policy=WITHOUT_NUMBA)
    assert not item.compiled
    assert ["draw" in str(obstacle) for obstacle in item.obstacles] == [True]


def test_a_routine_follows_its_rng_to_another_stream():
    routine, (out,) = bound(compiled(lambda rng: rng.normal()), rng := Rng.seeded(1))
    rng.stream = Rng.seeded(2).stream
    routine()
    assert out == Rng.seeded(2).normal()


def test_errors_are_those_of_python():
    def function(rng, a, k):
        rng.normal(0, a[k])
        return rng.dirichlet(a[:2])

    item = check(function)
    for a, k, error, message in [
        ([1, 1, -1], 2, ValueError, "rng.normal needs"),
        ([1, 1, np.nan], 2, ValueError, "rng.normal needs"),
        ([0, 1, 1], 2, ValueError, "rng.dirichlet needs"),
        ([-1, 1, 1], 3, IndexError, "out of bounds"),
    ]:
        with pytest.raises(error, match=message):
            bound(item, Rng.seeded(0), a, k)[0]()
