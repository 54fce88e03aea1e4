"""Neither rejection nor importance sampling leaves out part of the target, unless it is told to."""

import math

import numpy as np
import pytest
from scipy import interpolate, special, stats

from mcmc_engine.direct import Proposal, QuantileTable, Transformed, importance, rejection
from mcmc_engine.errors import ModelError
from tests.random.fit import assert_follows, assert_mean

BOTH = pytest.mark.parametrize("method", [importance, rejection])
LOG_MASSES = np.log([0.1, 0.2, 0.7])
SQUARE = stats.uniform([0, 0])
TWO_INTERVALS = stats.Mixture([stats.Uniform(a=-9, b=0.3), stats.Uniform(a=0.31, b=9)])


def normal(x):
    return -x * x / 2


def normals(x):
    return normal(x).sum(axis=-1)


def unit_box(x):
    return np.where(np.all((x >= 0) & (x <= 1), axis=-1), 0.0, -np.inf)


def own(draw, log_density=lambda x: 0.0 * x):
    """A proposal whose formula goes on past the edge of its draws."""
    return Proposal(draw, log_density)


def flat(x):
    return 0.0 * np.sum(x, axis=-1)


def disc(rng, size):
    angle, radius = rng.uniform(0, 2 * np.pi, size=size), np.sqrt(rng.random(size=size))
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def holed(rng, size):
    x = rng.uniform(-9, 8.5, size=size)
    return x + 0.5 * (x > 0)


CUT_OFF = {
    "half-line": lambda: (stats.norm.logpdf, stats.expon(4.5)),
    "interval": lambda: (normal, stats.uniform(-4, 8)),
    "a sliver": lambda: (stats.uniform(0, 1.001).logpdf, stats.uniform()),
    "far from zero": lambda: (stats.norm(1e6, 0.01).logpdf, stats.uniform(1e6 - 0.03, 0.06)),
    "an island": lambda: (lambda x: np.logaddexp(normal(x), normal(x - 500)), stats.uniform(-10, 20)),
    "a gap": lambda: (normal, TWO_INTERVALS),
    "an empty bin": lambda: (normal, stats.rv_histogram(([1, 0, 1], [-9, 1, 2, 9]), density=False)),
    "truncated": lambda: (normal, stats.truncate(stats.Normal(), 0, 2)),
    "transformed": lambda: (normal, Transformed(stats.logistic(), np.exp, np.log)),
    "counts without zero": lambda: (stats.poisson(3).logpmf, stats.geom(0.2)),
    "counts with a limit": lambda: (stats.poisson(3).logpmf, stats.binom(10, 0.4)),
    "counts as floats": lambda: (stats.poisson(3).logpmf, stats.Binomial(n=10, p=0.4)),
    "counts with a hole": lambda: (stats.binom(3, 0.5).logpmf, stats.rv_discrete(values=([0, 1, 3], [0.3, 0.3, 0.4]))),
    "part of a table": lambda: (lambda k: LOG_MASSES[k], stats.randint(1, 3)),
    "a box": lambda: (normals, stats.uniform([-9, -3], [18, 12])),
    "one side in ten": lambda: (normals, stats.truncnorm([-np.inf] * 9 + [-2], np.inf, scale=1.1)),
    "an island in a plane": lambda: (lambda x: np.logaddexp(*(normals((x - c) / 0.05) for c in (0.5, 5))), SQUARE),
    "pairs of counts": lambda: (lambda k: stats.poisson.logpmf(k, 2).sum(axis=-1), stats.geom([0.2, 0.2], [-1, 0])),
    "own interval": lambda: (normal, own(lambda rng, size: rng.uniform(-3.5, 3.5, size=size))),
    "own half-line": lambda: (normal, own(lambda rng, size: rng.exponential(size=size), np.negative)),
    "own half of a normal": lambda: (normal, own(lambda rng, size: np.abs(rng.normal(size=size)), normal)),
    "own gap": lambda: (normal, own(holed)),
    "own counts": lambda: (stats.poisson(3).logpmf, own(lambda rng, size: rng.integers(9, size=size))),
    "own even counts": lambda: (stats.poisson(3).logpmf, own(lambda rng, size: 2 * rng.integers(20, size=size))),
    "own box": lambda: (normals, own(lambda rng, size: rng.uniform(-3, 3, size=(size, 3)), flat)),
    "own disc": lambda: (lambda x: unit_box((x + 1) / 2), own(disc, flat)),
    "own triangle": lambda: (unit_box, own(lambda rng, size: np.sort(rng.random(size=(size, 2))), flat)),
}


@BOTH
@pytest.mark.parametrize("name", CUT_OFF)
def test_mass_out_of_reach_is_an_error(method, name):
    with pytest.raises(ModelError, match=r"(?s)mass that the proposal cannot reach: at x = .*support="):
        method(*CUT_OFF[name](), 1000, seed=1)


def with_math(x):
    return math.log(x) + 2 * math.log(1 - x)


TABLE = interpolate.interp1d([0, 1], [0, 1])

COVERED = {
    "-inf": lambda: (stats.beta(2, 3).logpdf, stats.uniform(), 0.4),
    "NaN": lambda: (lambda x: np.log(x) + 2 * np.log(1 - x), stats.uniform(), 0.4),
    "an error of math": lambda: (with_math, stats.uniform(), 0.4),
    "an error of SciPy": lambda: (lambda x: np.log(TABLE(x)), stats.uniform(), 2 / 3),
    "masked": lambda: (lambda x: np.ma.log(x) - x, stats.expon(0, 2), 2),
    "negligible": lambda: (normal, stats.uniform(-7, 14), 0),
    "ends that round": lambda: (stats.uniform(0.1, 0.2).logpdf, stats.Uniform(a=0.1, b=0.3), 0.2),
    "a zero at one point": lambda: (normal, stats.dweibull(1.0001, scale=2), 0),
    "the same gap": lambda: (TWO_INTERVALS.logpdf, TWO_INTERVALS, TWO_INTERVALS.mean()),
    "counts": lambda: (lambda k: k * np.log(3) - special.gammaln(k + 1), stats.geom(0.2, loc=-1), 3),
    "a table": lambda: (lambda k: LOG_MASSES[k], stats.randint(0, 3), 1.6),
    "a table from one": lambda: (lambda k: LOG_MASSES[k - 1], stats.randint(1, 4), 2.6),
    "atoms": lambda: (lambda x: np.log(x), stats.rv_discrete(values=([0.5, 1.5], [0.5, 0.5])), 1.25),
    "a box": lambda: (unit_box, SQUARE, 0.5),
    "a simplex": lambda: (lambda p: np.log(p).sum(axis=-1), stats.dirichlet([1, 1, 1]), 1 / 3),
    "a sphere": lambda: (flat, stats.vonmises_fisher([0, 0, 1.0], 0.5), 0),
    "a circle": lambda: (np.cos, stats.vonmises(0.5), 0),
    "a multinomial": lambda: (lambda k: -special.gammaln(k + 1).sum(axis=-1), stats.multinomial(4, [0.4, 0.6]), 2),
    "a kernel estimate": lambda: (normal, stats.gaussian_kde(np.linspace(-3, 3, 9)), 0),
    "own interval": lambda: (stats.uniform.logpdf, own(lambda rng, size: rng.random(size=size)), 0.5),
    "own line": lambda: (normal, own(lambda rng, size: rng.normal(size=size), normal), 0),
    "own counts": lambda: (stats.binom(8, 0.5).logpmf, own(lambda rng, size: rng.integers(9, size=size)), 4),
    "own box": lambda: (unit_box, own(lambda rng, size: rng.random(size=(size, 8)), flat), 0.5),
    "own plane": lambda: (normals, own(lambda rng, size: rng.normal(size=(size, 4)), normals), 0),
}


@pytest.mark.parametrize("name", COVERED)
def test_a_target_with_no_mass_out_of_reach_is_sampled(name):
    log_density, proposal, mean = COVERED[name]()
    assert_mean(rejection(log_density, proposal, 2000, seed=1).draws, mean)
    estimate, error = importance(log_density, proposal, 2000, seed=1).expectation(lambda x: x)
    assert np.all(np.abs(estimate - mean) < 4 * error)


def test_support_cuts_the_target_off():
    proposal = stats.expon(4.5)
    result = importance(stats.norm.logpdf, proposal, 50_000, support=proposal.support(), seed=1)
    estimate, error = result.expectation(lambda x: x > 5)
    assert abs(estimate - stats.norm.sf(5) / stats.norm.sf(4.5)) < 4 * error
    assert abs(result.log_evidence - stats.norm.logsf(4.5)) < 4 * result.log_evidence_error


def test_support_may_be_narrower_than_the_proposal():
    def guarded(x):
        if np.any((x < 1) | (x > 2)):
            raise AssertionError("called outside the support")
        return normal(x)

    assert_follows(rejection(guarded, stats.cauchy(), 200_000, support=(1, 2), seed=1).draws, stats.truncnorm(1, 2))


def test_support_of_counts_and_of_arrays():
    counts = rejection(lambda k: 0.0 * k, stats.poisson(3), 2000, support=(2, 4), seed=1).draws
    assert counts.dtype == np.int64
    assert_mean(counts[:, None] == [2, 3, 4], 1 / 3)
    draws = rejection(normals, SQUARE, 2000, support=(0, [1, 0.5]), seed=1).draws
    assert_mean(draws, stats.truncnorm(0, [1, 0.5]).mean())


@BOTH
def test_support_is_checked_and_excuses_nothing_inside_it(method):
    with pytest.raises(ModelError, match="cannot reach"):
        method(normal, stats.uniform(), 100, support=(0, 2), seed=1)
    for support in (1, 0), 3, (0, np.nan), ([0, 0], [1, 1]):
        with pytest.raises(ValueError, match="support must be a pair"):
            method(normal, stats.norm(), 100, support=support)


def test_masked_points_are_refused():
    hidden = np.ma.masked_greater([0.2, 0.7], 0.5)
    with pytest.raises(ValueError, match="masked values"):
        own(holed).log_density([hidden, hidden])
    with pytest.raises(ValueError, match="masked values"):
        QuantileTable(log_density=normal).ppf(hidden)


def test_a_rare_event_that_lies_out_of_reach():
    result = importance(normal, stats.uniform(-5.5, 11), 10_000, seed=1)
    estimate, error = result.expectation(np.square)
    assert abs(estimate - 1) < 4 * error
    with pytest.raises(ModelError, match="expectation of f depends on it"):
        result.expectation(lambda x: x > 6)


@pytest.mark.parametrize(
    ("log_density", "proposal"),
    [
        (lambda x: np.logaddexp(normal(x), normal(x - 40)), stats.norm(0, 2)),
        (lambda x: np.logaddexp(normal(x), normal((x - 37) / 0.01) + np.log(100)), stats.cauchy()),
        (lambda x: np.logaddexp(normals(x), normals(x - 30)), stats.multivariate_normal([0, 0, 0], 4)),
    ],
)
def test_a_mode_that_no_draw_came_near(log_density, proposal):
    with pytest.raises(ModelError, match="cannot reach in this many draws"):
        importance(log_density, proposal, 1000, seed=1)
