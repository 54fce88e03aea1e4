"""Judges draws against exact answers, in Monte Carlo standard errors."""

import numpy as np
from arviz_stats.base import array_stats

CASE_LIMIT = 4.0
SUITE_LIMIT = 4.5  # The shared suite makes over a thousand comparisons: at 4, a right sampler would often fail one.


def z_score(draws, expected):
    draws = np.asarray(draws, float)
    draws = draws - draws.mean() + (offset := draws.mean() - expected)
    scale = draws.std()
    return offset / scale / float(array_stats.mcse(draws / scale, method="mean"))


def assert_mean(draws, expected, limit=CASE_LIMIT):
    """`draws` is (chain, draw). They must also be worth enough independent ones for the test to have power."""
    draws = np.asarray(draws, float)
    assert array_stats.ess((draws - draws.mean()) / draws.std(), method="mean") > 200
    z = z_score(draws, expected)
    assert abs(z) < limit, f"mean {draws.mean():.6g}, expected {expected:.6g}: {z:.1f} standard errors"


def assert_follows(draws, distribution, limit=CASE_LIMIT):
    """Three quantiles, and the first two moments where their standard errors exist."""
    draws = np.asarray(draws, float)
    for share in (0.05, 0.5, 0.95):
        assert_mean(draws <= distribution.ppf(share), distribution.cdf(distribution.ppf(share)), limit)
    if np.isfinite(distribution.stats("k")):
        assert_mean(draws, distribution.mean(), limit)
        assert_mean((draws - distribution.mean()) ** 2, distribution.var(), limit)
