import re

import numpy as np
import pytest
from scipy import special, stats

from mcmc_engine.direct import Proposal, QuantileTable, Transformed, accept_reject, exploration, rejection
from mcmc_engine.errors import ModelError
from tests.random.fit import assert_follows, assert_mean

NORMAL_UNDER_CAUCHY = np.log(2 * np.pi) - 0.5  # The ratio peaks at 1 and -1.


def normal(x):
    return -x * x / 2


def cauchy(x):
    return -np.log1p(x * x)


def point_named(error):
    return float(re.search(r"x = (\S+),", str(error.value))[1])


@pytest.mark.parametrize("log_bound", [None, NORMAL_UNDER_CAUCHY])
def test_fit_bound_and_rate(log_bound):
    result = rejection(normal, stats.cauchy(), 10**6, log_bound, seed=1)
    assert_follows(result.draws, stats.norm())
    assert NORMAL_UNDER_CAUCHY <= result.log_bound < NORMAL_UNDER_CAUCHY + 0.005
    rate = np.sqrt(2 * np.pi) / np.exp(result.log_bound)
    assert abs(result.acceptance_rate - rate) < 4 * rate * np.sqrt((1 - rate) / 10**6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("log_density", "proposal", "exact"),
    [
        (stats.beta(2.7, 6.3).logpdf, stats.uniform(), stats.beta(2.7, 6.3)),
        (stats.norm(3, 2).logpdf, stats.norm(3, 2), stats.norm(3, 2)),
        (stats.t(3).logpdf, stats.t(3, scale=0.5), stats.t(3)),
        (stats.expon(0, 0.5).logpdf, Proposal(lambda rng: rng.exponential(), np.negative), stats.expon(0, 0.5)),
        (stats.gamma(3).logpdf, Transformed(stats.logistic(1), np.exp, np.log, lambda x: x), stats.gamma(3)),
        (stats.binom(9, 0.3).logpmf, stats.geom(0.3, loc=-1), stats.binom(9, 0.3)),
    ],
    ids=["bounded", "equal", "peak at infinity", "peak at an edge", "transformed", "discrete"],
)
def test_the_bound_is_found(log_density, proposal, exact):
    assert_follows(rejection(log_density, proposal, 200_000, seed=2).draws, exact)


def test_many_dimensions():
    def ball(x):
        return 0.0 if x[0] ** 2 + x[1] ** 2 + x[2] ** 2 < 1 else -np.inf

    draws = rejection(ball, stats.multivariate_normal(np.zeros(3), 0.35), 10**6, seed=3).draws
    assert_follows(np.sum(draws**2, axis=1) ** 1.5, stats.uniform())
    assert_mean(draws, 0)


def test_a_peak_that_the_search_missed_restarts_the_run(monkeypatch):
    def spiked(x):
        return np.where(np.abs(x - 0.5) < 5e-4, np.log(5), 0.0)

    monkeypatch.setattr(accept_reject, "_PILOT", 16)
    monkeypatch.setattr(accept_reject, "explore", lambda ratio, pilot, *_, **__: exploration._nothing(pilot))
    first, second = (rejection(spiked, stats.uniform(), 600_000, seed=4, threads=threads) for threads in (1, 3))
    assert first.log_bound >= np.log(5)
    assert_mean(np.abs(first.draws - 0.5) < 5e-4, 0.005 / 1.004)
    np.testing.assert_array_equal(first.draws, second.draws)
    with pytest.raises(ModelError, match="above log_bound") as error:
        rejection(spiked, stats.uniform(), 300_000, 0.0, seed=4)
    assert abs(point_named(error) - 0.5) < 5e-4


@pytest.mark.parametrize("seed", [1, 3])
@pytest.mark.parametrize(
    ("place", "width", "size"), [(37, 0.01, 100), (1.2345, 1e-4, 200)], ids=["far out", "between grid points"]
)
def test_a_spike_that_inversion_finds_is_found(place, width, size, seed):
    def spiked(x):
        return np.logaddexp(normal(x), normal((x - place) / width) - np.log(width))

    assert QuantileTable(log_density=spiked).ppf(0.75) == pytest.approx(place, abs=width)
    result = rejection(spiked, stats.cauchy(), size, seed=seed)
    assert result.log_bound >= spiked(place) - stats.cauchy.logpdf(place)
    assert_mean(np.abs(result.draws - place) < 6 * width, 0.5)
    with pytest.raises(ModelError, match="above log_bound"):
        rejection(spiked, stats.cauchy(), 1, NORMAL_UNDER_CAUCHY + 0.1, seed=seed)


def test_a_distant_mode_in_two_dimensions_is_found():
    def two_modes(x):
        return np.logaddexp(normal(x).sum(axis=-1), normal((x - 12) / 0.2).sum(axis=-1) + np.log(25))

    draws = rejection(two_modes, stats.multivariate_t([0, 0], df=1), 100, seed=1).draws
    assert_mean(draws[:, 0] > 6, 0.5)


def test_a_ratio_without_bound_is_harmless_where_there_is_no_mass():
    exact = stats.truncnorm(-10, np.inf, 5, 0.5)
    assert_follows(rejection(exact.logpdf, stats.gamma(5), 200_000, seed=1).draws, exact)


def test_half_the_true_bound():
    with pytest.raises(ModelError, match="above log_bound") as error:
        rejection(normal, stats.cauchy(), 1, NORMAL_UNDER_CAUCHY - np.log(2), seed=1)
    assert abs(point_named(error)) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("log_bound", [None, 9.0])
@pytest.mark.parametrize(
    "proposal", [stats.norm(), stats.t(3), Proposal(lambda rng, size: rng.normal(size=size), normal)]
)
def test_tails_that_are_too_light(proposal, log_bound):
    with pytest.raises(ModelError, match="heavier tails") as error:
        rejection(cauchy, proposal, 10, log_bound, seed=1)
    assert abs(point_named(error)) > 4


def test_a_pole_under_a_flat_proposal():
    with pytest.raises(ModelError, match="acceptance rate"):
        rejection(stats.beta(0.5, 2).logpdf, stats.uniform(), 1000, seed=1)


@pytest.mark.parametrize(
    ("log_density", "log_bound"),
    [
        (normal, np.log(1e12 * np.sqrt(2 * np.pi))),
        (lambda x: np.where(x > -special.ndtri(1e-12), normal(x), -np.inf), None),
    ],
)
def test_one_in_a_trillion(log_density, log_bound):
    with pytest.raises(ModelError, match="acceptance rate of 0"):
        rejection(log_density, stats.norm(), 10, log_bound, seed=1)


def test_nan_counts_as_no_density_and_infinity_is_refused():
    with pytest.warns(RuntimeWarning, match="NaN") as caught:
        draws = rejection(lambda x: np.log(x) + normal(x), stats.laplace(), 200_000, seed=5).draws
    assert len(caught) == 1
    assert_follows(draws, stats.rayleigh())
    with pytest.raises(ModelError, match=r"\+inf at"):
        rejection(lambda x: np.where(x > 2, np.inf, 0), stats.norm(), 10, seed=1)
