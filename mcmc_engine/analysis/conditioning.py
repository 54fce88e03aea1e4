"""Draws the unknown elements of normal vectors, given the known ones."""

import numpy as np

from mcmc_engine.compiler.passes.factors import Factor
from mcmc_engine.distributions.families.multivariate_normal import MULTIVARIATE_NORMAL, MULTIVARIATE_NORMAL_CHOLESKY


def can_condition(factor: Factor) -> bool:
    return factor.density in (MULTIVARIATE_NORMAL, MULTIVARIATE_NORMAL_CHOLESKY)


def conditioned(
    drawn: np.ndarray, values: np.ndarray, unknown: np.ndarray, parameters: dict[str, np.ndarray]
) -> np.ndarray:
    """Vectors that keep their known `values`. `drawn` has draws that ignore those, as (draw, row, element).

    A draw, plus the regression of its unknown part on how far its known part is off, has the conditional distribution.
    """
    if "cov" in parameters:
        covariance = parameters["cov"]
    else:
        factor = np.tril(parameters["factor"])
        covariance = factor @ factor.mT
    result = np.where(unknown, drawn, values)
    patterns, of_rows = np.unique(unknown, axis=0, return_inverse=True)
    for index, pattern in enumerate(patterns):
        rows, known, wanted = np.flatnonzero(of_rows == index), np.flatnonzero(~pattern), np.flatnonzero(pattern)
        with_known = (covariance[:, rows] if covariance.shape[1] > 1 else covariance)[..., known]
        distance = (values - drawn)[:, rows[:, None], known, None]
        shift = with_known[..., wanted, :] @ np.linalg.solve(with_known[..., known, :], distance)
        result[:, rows[:, None], wanted] += shift[..., 0]
    return result
