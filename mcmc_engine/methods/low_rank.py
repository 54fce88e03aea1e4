"""Finds the directions in which a diagonal metric is far off, from draws and their gradients.

The estimator is that of Seyboldt, Carlson and Carpenter (2026). With few draws for the dimension it also returns
directions that are only noise, so each is then judged on draws that it was not fitted to.
"""

import numpy as np

_RIDGE = 1e-8  # On a scale where the diagonal metric has made variances about 1.
_PLENTY = 4  # Draws a dimension, from which none need be held out.
_MOST_FITTED = 48  # Draws, when they are fewer than the dimensions. The fit is cubic in them.
_CUTOFF_PLENTY, _CUTOFF_HELD_OUT = 1.4, 2.0  # A direction costs time at each step, so it must be off by this factor.


def solve_metric(x: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors, as rows, and eigenvalues of the S with S cov(g) S = cov(x), on the span of the data."""
    x, g = x - x.mean(axis=0), g - g.mean(axis=0)
    basis = np.linalg.qr(np.vstack([x, g]).T)[0] if x.shape[1] > 2 * len(x) else None
    if basis is not None:
        x, g = x @ basis, g @ basis
    ridge = _RIDGE * np.eye(x.shape[1])
    values, vectors = np.linalg.eigh(g.T @ g / len(g) + ridge)
    roots = np.sqrt(np.maximum(values, _RIDGE))
    inner, turn = np.linalg.eigh((vectors * roots).T @ (x.T @ x / len(x) + ridge) @ (vectors * roots))
    half = (vectors / roots) @ turn * np.abs(inner) ** 0.25
    values, vectors = np.linalg.eigh(half @ half.T)
    return (vectors if basis is None else basis @ vectors).T, values


def fit_axes(x: np.ndarray, g: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` orthonormal rows, and the variance that the metric should have along each."""
    count, size = x.shape
    if not (np.abs(x).max() < 1e60 and np.abs(g).max() < 1e60):
        return np.empty((0, size)), np.empty(0)
    plenty = count >= _PLENTY * size
    fitted = (
        count if plenty else min(2 * count // 3, max(2 * size, _MOST_FITTED) if 3 * size < 2 * count else _MOST_FITTED)
    )
    axes, _ = solve_metric(x[-fitted:], g[-fitted:])
    judges = slice(None) if plenty else slice(-fitted)
    variances = (x[judges] @ axes.T).std(axis=0) / (g[judges] @ axes.T).std(axis=0)
    misfit = np.nan_to_num(np.abs(np.log(variances)), posinf=0.0)
    order = np.argsort(-misfit, kind="stable")[:most]
    chosen = order[misfit[order] > np.log(_CUTOFF_PLENTY if plenty else _CUTOFF_HELD_OUT)]
    return axes[chosen], variances[chosen]
