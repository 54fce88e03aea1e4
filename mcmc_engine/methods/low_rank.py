"""Finds the directions in which a diagonal metric is far off, from draws and their gradients.

The estimator is that of Seyboldt, Carlson and Carpenter (2026). With few draws for the dimension it also returns
directions that are only noise, so each is then judged on draws that it was not fitted to.
"""

import numpy as np

_RIDGE = 1e-8  # On a scale where the diagonal metric has made variances about 1.
_PLENTY = 4  # Draws a dimension, from which none need be held out.
_MOST_FITTED = 48  # Draws, when they are fewer than the dimensions. The fit is cubic in them.
_MOST_SCALED = 128
_LEADING = 5.0
_CHEAP = 0.15  # A share of a step's work that any direction which is clearly off repays.
_CUTOFF_PLENTY, _CUTOFF_HELD_OUT = 1.4, 2.0  # A direction that is off by a smaller factor may be only noise.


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


def _spread_ratio(x: np.ndarray, g: np.ndarray) -> np.ndarray:
    """For each column, the variance that a metric should give it."""
    return np.sqrt(np.einsum("ij,ij->j", x, x) / np.einsum("ij,ij->j", g, g))


def _without_leading(rows: np.ndarray) -> np.ndarray:
    """The rows less those principal components that stand far above the rest."""
    values, vectors = np.linalg.eigh(rows @ rows.T)
    leading = vectors[:, values > _LEADING * np.median(values[-min(rows.shape) // 2 :])]
    return rows - leading @ (leading.T @ rows)


def _worth_their_cost(variances: np.ndarray, size: int, most: int, cost: float) -> np.ndarray:
    """Which axes to take, if each adds `cost` to the work of a leapfrog step.

    A trajectory is as long as the widest direction that is left, and its steps shrink with the narrow ones together.
    """
    if len(variances) <= most and cost * len(variances) < _CHEAP:
        return np.arange(len(variances))
    order = np.argsort(variances)
    narrow, wide = order[variances[order] < 1], order[variances[order] > 1][::-1]
    stiffness = np.append(np.cumsum((variances[narrow] ** -2.0 - 1)[::-1])[::-1], 0.0)
    counts = np.add.outer(np.arange(len(narrow) + 1), np.arange(len(wide) + 1))
    steps = np.outer((1 + stiffness / size) ** 0.25, np.sqrt(np.append(variances[wide], 1.0)))
    work = np.where(counts <= most, steps * (1 + cost * counts), np.inf)
    narrow_count, wide_count = np.unravel_index(work.argmin(), work.shape)
    return np.concatenate([narrow[:narrow_count], wide[:wide_count]])


def fit_axes(x: np.ndarray, g: np.ndarray, most: int, cost: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Factors for the diagonal's scales, up to `most` orthonormal rows, and the variance along each of those."""
    count, size = x.shape
    factors = np.ones(size)
    x, g = x - x.mean(axis=0), g - g.mean(axis=0)
    if not (np.abs(x).max() < 1e60 and np.abs(g).max() < 1e60):
        return factors, np.empty((0, size)), np.empty(0)
    plenty = count >= _PLENTY * size
    if plenty:
        fitted, judges = count, slice(None)
    else:
        fitted = min(2 * count // 3, 2 * size if 3 * size < 2 * count else _MOST_FITTED)
        judges = slice(-fitted)
    if fitted <= size:
        # Only a few axes can be found. The diagonal must then suit all the rest, so those few must not sway it.
        factors = np.sqrt(_spread_ratio(_without_leading(x[-_MOST_SCALED:]), _without_leading(g[-_MOST_SCALED:])))
        factors = np.where((factors > 0) & (factors < np.inf), factors, 1.0)
        x, g = x / factors, g * factors
    axes, _ = solve_metric(x[-fitted:], g[-fitted:])
    variances = _spread_ratio(x[judges] @ axes.T, g[judges] @ axes.T)
    usable = (variances > 0) & (variances < np.inf)
    axes, variances = axes[usable], variances[usable]
    if fitted > size and usable.any():  # The middle one then costs nothing, being left to the diagonal.
        middle = np.sort(variances)[len(variances) // 2]
        factors, variances = factors * np.sqrt(middle), variances / middle
    clear = np.flatnonzero(np.abs(np.log(variances)) > np.log(_CUTOFF_PLENTY if plenty else _CUTOFF_HELD_OUT))
    chosen = clear[_worth_their_cost(variances[clear], size, most, cost)]
    return factors, axes[chosen], variances[chosen]
