"""A normal hierarchy with known scales. All its variables are jointly normal, so every answer has a closed form."""

import arviz as az
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from tests.exact import CASE_LIMIT

SITES = ["east", "hill", "lake", "west"]
PARAMS = {"mu": mc.Real(), "slope": mc.Real(), "level": mc.Real(dims="site")}
FORMS = ["single", "split", "unnamed"]


def _frame():
    generator = np.random.default_rng(3)
    site, x = generator.permutation(np.repeat(np.arange(4), 9)), generator.normal(size=36)
    y = generator.normal(np.array([-1.0, 0.5, 2.0, 1.0])[site] + 0.7 * x, 0.5)
    return pd.DataFrame({"site": np.array(SITES)[site], "x": x, "y": y})


FRAME = _frame()


def log_prior(mu, slope, level):
    return logpdf.normal(mu, 0, 2) + logpdf.normal(slope, 0, 1) + logpdf.normal(level, mu, 1).sum()


def log_likelihood(slope, level, site, x, y):
    return logpdf.normal(y, level[site] + slope * x, 0.5)


def log_density(mu, slope, level, site, x, y):
    return log_prior(mu, slope, level) + log_likelihood(slope, level, site, x, y).sum()


def build(form="single", data=FRAME, **options):
    if form == "single":
        return mc.Model(log_density, params=PARAMS, data=data, **options)
    likelihood = {"y": log_likelihood} if form == "split" else log_likelihood
    return mc.Model(log_prior=log_prior, log_likelihood=likelihood, params=PARAMS, data=data, **options)


def _covariance(first, second):
    """Of the means of two sets of rows."""
    same_site = np.asarray(first["site"], str)[:, None] == np.asarray(second["site"], str)
    return 4 + same_site + np.outer(first["x"], second["x"])


def predictive(rows, given=FRAME):
    """The mean and covariance of the outcomes of new rows."""
    weights = np.linalg.solve(_covariance(given, given) + 0.25 * np.eye(len(given)), _covariance(given, rows)).T
    covariance = _covariance(rows, rows) - weights @ _covariance(given, rows) + 0.25 * np.eye(len(rows["x"]))
    return weights @ given["y"].to_numpy(), covariance


def marginals(rows, given=FRAME):
    mean, covariance = predictive(rows, given)
    return [stats.norm(*pair) for pair in zip(mean, np.sqrt(np.diag(covariance)), strict=True)]


def posterior_of_slope(given=FRAME):
    weights = np.linalg.solve(_covariance(given, given) + 0.25 * np.eye(len(given)), given["x"])
    return stats.norm(weights @ given["y"], np.sqrt(1 - weights @ given["x"]))


def held_out(folds, frame=FRAME):
    """For each row, its log predictive density given the other folds, and the relative sd of one draw's estimate."""
    densities, spreads = np.empty(len(frame)), np.empty(len(frame))
    for fold in np.unique(folds):
        is_out = folds == fold
        mean, covariance = predictive(frame[is_out], frame[~is_out])
        y, variance = frame["y"][is_out], np.diag(covariance)
        densities[is_out] = stats.norm.logpdf(y, mean, np.sqrt(variance))
        mean_square = stats.norm.pdf(y, mean, np.sqrt(variance - 0.125)) / np.sqrt(np.pi)
        spreads[is_out] = np.sqrt(mean_square / np.exp(2 * densities[is_out]) - 1)
    return densities, spreads


def assert_loo(trace, frame=FRAME):
    weights = np.exp(-trace.log_likelihood["y"].values).transpose(2, 0, 1)
    errors = [array_stats.mcse(row / row.mean(), method="mean") for row in weights]
    z = (az.loo(trace, pointwise=True).loo_i.values - held_out(np.arange(len(frame)), frame)[0]) / errors
    assert np.abs(z).max() < CASE_LIMIT and np.median(errors) < 0.01
