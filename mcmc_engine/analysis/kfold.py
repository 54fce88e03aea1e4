"""K-fold cross-validation, by rows or by groups."""

from importlib import metadata
from typing import Any

import numpy as np

from mcmc_engine.analysis.observations import Terms, all_terms, why_no_likelihood
from mcmc_engine.analysis.pointwise import pointwise_group
from mcmc_engine.arguments import Seed, resolve_seed, whole_number
from mcmc_engine.errors import ModelError
from mcmc_engine.many.batch import Refits
from mcmc_engine.many.cases import Case
from mcmc_engine.many.fit import Fit
from mcmc_engine.methods.base import Method
from mcmc_engine.model.columns import as_column
from mcmc_engine.model.data import unknown_name
from mcmc_engine.model.model import Model

_BLOCK_VALUES = 2**23


def kfold(
    model: Model,
    k: int = 10,
    groups: Any = None,
    seed: Seed = None,
    *,
    var_name: str | None = None,
    method: Method | None = None,
    **options: Any,
) -> Any:
    """Each observation's log predictive density, from a fit without its fold. The result is like that of `az.loo`.

    Parameters
    ----------
    k
        The number of folds, or of rows or groups if there are fewer. For `az.compare`, give each model the same seed,
        so that they have the same folds.
    groups
        The name of a column in the data, or a label for each row. Each group is left out whole, so the score is that
        of predictions for a new group.
    var_name
        The outcome to score, if there are several.
    method, options
        As in `sample`, for each fit.
    """
    number, (name, terms) = resolve_seed(seed), _outcome(model, var_name)
    present = np.ones(terms.shape, bool) if terms.present is None else terms.present
    folds = _folds(_units(model, groups, terms.shape)[present], whole_number("k", k, least=2), number)
    held_out, count = np.empty(len(folds)), int(folds.max()) + 1
    cases, within = [Case({})], np.empty(len(folds))
    for fold in range(count):
        mask = np.zeros(terms.shape, bool)
        mask[present] = folds == fold
        cases.append(Case({}, terms.holding_out(name, mask)))
    wholes = []

    def score(position: int, fit: Fit) -> None:
        table = pointwise_group(fit.posterior(model.labels), model, "log_likelihood")[name]
        if position:
            held_out[folds == position - 1] = _log_mean_density(table, folds == position - 1)
        else:
            within[:] = _log_mean_density(table, np.ones(len(folds), bool))
            wholes.append(table)

    has_warned = Refits(model, method, number, options).run(cases, score)
    (whole,) = wholes
    pointwise = whole.isel(chain=0, draw=0, drop=True).copy(data=held_out.reshape(whole.shape[2:]))
    samples = whole.sizes["chain"] * whole.sizes["draw"]
    return _as_elpd(pointwise, float(np.sum(within - held_out)), samples, count, has_warned)


def _log_mean_density(table: Any, chosen: np.ndarray) -> np.ndarray:
    """Over the draws, of the terms in this flat mask. A few draws are read at a time."""
    from scipy.special import logsumexp

    chains, draws = table.shape[:2]
    step, total = max(_BLOCK_VALUES // (chains * len(chosen)), 1), np.full(chosen.sum(), -np.inf)
    for start in range(0, draws, step):
        block = table[:, start : start + step].values.reshape(-1, len(chosen))
        total = np.logaddexp(total, logsumexp(block[:, chosen], axis=0))
    return total - np.log(chains * draws)


def _outcome(model: Model, name: str | None) -> tuple[str, Terms]:
    if not isinstance(model, Model):
        raise TypeError(f"kfold takes a Model, and fits it itself; got {type(model).__name__}.")
    terms = all_terms(model)["log_likelihood"] if model.terms else {}
    if not terms:
        raise ModelError(why_no_likelihood(model))
    if name is None and len(terms) > 1:
        raise ModelError(f"The model has several outcomes. Choose one with var_name: {', '.join(terms)}.")
    if name is not None and name not in terms:
        raise ModelError(f"var_name is {unknown_name(name, terms, 'outcome')}")
    name = name or next(iter(terms))
    if not terms[name].shape:
        raise ModelError(f"`{name}` has only one term, so no fold can be left out. Return one for each observation.")
    return name, terms[name]


def _units(model: Model, groups: Any, shape: tuple[int, ...]) -> np.ndarray:
    """For each term, a number that it shares with those that are left out with it."""
    if groups is None:
        return np.arange(np.prod(shape)).reshape(shape)
    if isinstance(groups, str):
        if groups not in model.data:
            raise ModelError(f"groups is {unknown_name(groups, model.data, 'data array')}")
        groups = model.data[groups]
    column = as_column(groups, numbers_too=True)
    if column is None or not column.codes.ndim or column.codes.shape != shape[: column.codes.ndim]:
        raise ModelError(f"groups needs a label for each observation, of which there are {shape[0]}.")
    if (column.codes < 0).any():
        raise ModelError("groups has a missing label. Give every observation one.")
    return np.broadcast_to(column.codes.T, shape[::-1]).T


def _folds(units: np.ndarray, k: int, seed: int) -> np.ndarray:
    _, units = np.unique(units, return_inverse=True)
    if units.max() == 0:
        raise ModelError("Cross-validation needs at least two rows or groups.")
    return (np.random.default_rng(seed).permutation(units.max() + 1) % k)[units]


def _as_elpd(pointwise: Any, penalty: float, samples: int, folds: int, warning: bool) -> Any:
    total, count = float(pointwise.sum()), pointwise.size
    shared = {"n_samples": samples, "n_data_points": count, "warning": warning}
    error = float(np.sqrt(count * pointwise.var()))
    if metadata.version("arviz").startswith("0."):
        from arviz import ELPDData

        return ELPDData(
            {
                "elpd_loo": total,
                "se": error,
                "p_loo": penalty,
                **shared,
                "loo_i": pointwise.rename("loo_i"),
                "scale": "log",
            }
        )
    from arviz_stats.utils import ELPDDataLOOKFold

    return ELPDDataLOOKFold(
        elpd=total, se=error, p=penalty, **shared, scale="log", good_k=None, elpd_i=pointwise, n_folds=folds
    )
