"""Weights in place of resampling, and the way back from either to the true base rate."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numba.extending import overload
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import OPTIONS, shared
from mcmc_engine.compiler.frontend.array import Traced
from mcmc_engine.distributions import logpdf
from mcmc_engine.distributions.forms import as_floats
from mcmc_engine.imbalance.annotations import Outcomes
from mcmc_engine.imbalance.base import check_amount
from mcmc_engine.imbalance.labels import ClassLabels
from mcmc_engine.inputs import refuse_masked, require_same_order

Prior = ArrayLike | Mapping[Any, float]  # A share or a count for each class.


def class_weights(y: Outcomes) -> dict[Hashable, float]:
    """For each class in `y`, the weight that gives all classes the same total, and the rows an average of 1.

    The result is what scikit-learn's classifiers take as `class_weight`.
    """
    labels = ClassLabels(y)
    labels.require_two_classes()
    return dict(zip(labels.names, (len(labels) / (labels.counts.size * labels.counts)).tolist(), strict=True))


@shared
def _row_losses(y: Any, p: Any, alpha: Any, logits: bool) -> Any:
    weights = alpha * y + (1 - alpha) * (1 - y)
    return -weights * (logpdf.bernoulli_logit(y, p) if logits else logpdf.bernoulli(y, p))


def _zeros_and_ones(y: Any) -> Any:
    if isinstance(y, Traced):
        return as_floats(y)
    values = np.asarray(y)
    if (strays := values[~np.isin(values, (0, 1))]).size:
        raise ValueError(f"y must hold 0 and 1, but has {strays.tolist()[0]!r}. Pass y == the_positive_label.")
    return as_floats(values)


def weighted_cross_entropy(y: Any, p: Any, alpha: Any = 0.5, logits: bool = False, *, by_class: bool = False) -> Any:
    """-Σ [alpha y log p + (1 - alpha) (1 - y) log(1 - p)]. It may be called inside a model's density.

    Parameters
    ----------
    y : 0s and 1s of shape (n_rows,)
    p : array of shape (n_rows,), or a number
        The probability of a 1.
    alpha : float from 0 to 1, default 0.5
        The weight of a 1. The share of 0s in `y` gives both classes the same total weight.
    logits : bool, default False
        Whether `p` holds log-odds instead, which stay accurate where probabilities round to 0 or 1.
    by_class : bool, default False
        Return the two parts of the sum, that of the 0s and that of the 1s.
    """
    refuse_masked("y or p", (y, p))
    require_same_order("y and p", [item.index for item in (y, p) if isinstance(item, pd.Series)])
    y, p = _zeros_and_ones(y), as_floats(p)
    if p.shape not in (y.shape, ()):
        raise ValueError(
            f"p must have one value for each label, shape {y.shape}, but has shape {p.shape}. "
            "From predict_proba, pass the column [:, 1]."
        )
    if not isinstance(alpha, Traced):
        alpha = check_amount("alpha", np.asarray(alpha)[()], 1)
    if not (logits or isinstance(p, Traced)) and np.any((p < 0) | (p > 1)):
        raise ValueError("p must hold probabilities from 0 to 1. For log-odds, pass logits=True.")
    with np.errstate(invalid="ignore"):
        losses = _row_losses(y, p, alpha, logits)
    if not isinstance(losses, Traced):
        losses = np.where(y == 1 - alpha, 0.0, losses)  # A class of no weight adds nothing, however wrong p is.
    if by_class:
        return np.stack([np.sum(np.where(y == label, losses, 0.0)) for label in (0, 1)])
    return np.sum(losses)


@overload(weighted_cross_entropy, jit_options=OPTIONS, strict=False)
def _in_numba(y: Any, p: Any, alpha: Any = 0.5, logits: Any = False) -> Any:
    return lambda y, p, alpha=0.5, logits=False: np.sum(_row_losses(as_floats(y), p, alpha, logits))


def _shares(name: str, prior: Prior, classes: int) -> np.ndarray:
    if isinstance(prior, Mapping | pd.Series):  # Such as `value_counts()`, which is not in the order of the columns.
        prior = [share for _, share in sorted(prior.items())]
    refuse_masked(name, prior)
    shares = np.asarray(prior, dtype=float)
    if shares.ndim == 0 and classes == 2:
        shares = np.array([1 - shares, shares])
    if shares.shape != (classes,) or not np.all((shares > 0) & np.isfinite(shares)):
        raise ValueError(
            f"{name} must be a positive share or count for each of the {classes} classes, in the order of the columns "
            f"(with two, the second's share alone will do); got {prior!r}."
        )
    return shares


def correct_prior(probabilities: ArrayLike, true_prior: Prior, resampled_prior: Prior | None = None) -> np.ndarray:
    """Move probabilities that were learnt at one base rate to another, by Bayes' rule (Elkan 2001).

    Parameters
    ----------
    probabilities : array of shape (n_rows, n_classes), or (n_rows,) for the second of two classes
    true_prior : array of shape (n_classes,), dict or Series by label, or float
        Each class's share, or count, in the population. A float is the share of the second of two classes.
        Labels are matched to the columns in sorted order, as in scikit-learn.
    resampled_prior : likewise, optional
        The same in the resampled or reweighted training data. By default, all are equal.

    Returns
    -------
    ndarray of the same shape as `probabilities`
    """
    refuse_masked("probabilities", probabilities)
    p = np.asarray(probabilities, dtype=float)
    table = p if p.ndim == 2 else np.stack([1 - p, p], axis=-1)
    if p.ndim > 2 or not (np.all(table >= 0) and np.allclose(table.sum(axis=-1), 1, atol=1e-3)):
        raise ValueError("probabilities must be a vector of values from 0 to 1, or rows that each sum to 1.")
    classes = table.shape[-1]
    table = table * _shares("true_prior", true_prior, classes)
    if resampled_prior is not None:
        table /= _shares("resampled_prior", resampled_prior, classes)
    table /= table.sum(axis=-1, keepdims=True)
    return table if p.ndim == 2 else table[..., 1]
