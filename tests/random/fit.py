"""Goodness of fit against exact answers, shared by the tests of every generator."""

import numpy as np
from scipy import stats

TAILS = np.array([2e-5, 1e-4, 1e-3, 3e-3])
LEVELS = np.concatenate([TAILS, np.linspace(0.01, 0.99, 50), 1 - TAILS[::-1]])
FOUR_SIGMA = 2 * stats.norm.sf(4)


def assert_mean(values, exact):
    """Within 4 Monte Carlo standard errors, in each column."""
    values = np.asarray(values, float)
    error = values.std(axis=0) / np.sqrt(len(values))
    assert np.all(np.abs(values.mean(axis=0) - exact) <= 4 * error + 1e-14 * np.abs(exact)), (values.mean(0), exact)


def assert_moments(draws, mean, variance):
    assert_mean(draws, mean)
    assert_mean((draws - mean) ** 2, variance)


def assert_counts(counts, probabilities):
    """A chi-square test. Nothing may fall where the probability is zero."""
    counts, probabilities = np.asarray(counts), np.asarray(probabilities, float)
    possible = probabilities > 0
    assert not counts[~possible].any()
    expected = counts.sum() * probabilities[possible] / probabilities.sum()
    statistic = np.sum((counts[possible] - expected) ** 2 / expected)
    assert stats.chi2.sf(statistic, possible.sum() - 1) > FOUR_SIGMA, (statistic, possible.sum())


def assert_cdf(draws, cdf, edges):
    """The counts between the edges, and beyond them, are those that the exact CDF implies."""
    edges = np.unique(edges)
    below = np.searchsorted(np.sort(draws), edges, side="right")
    assert_counts(np.diff(below, prepend=0, append=len(draws)), np.diff(cdf(edges), prepend=0, append=1))


def assert_follows(draws, distribution):
    """Fits a frozen SciPy distribution from its 0.002% quantile to its 99.998% one."""
    low, high = distribution.support()
    assert np.isfinite(draws).all() and low <= draws.min() and draws.max() <= high
    assert_cdf(draws, distribution.cdf, distribution.ppf(LEVELS))
