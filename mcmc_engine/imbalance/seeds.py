"""Reads `random_state`, and hands it on to the estimators that a sampler or an ensemble fits."""

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state

from mcmc_engine.imbalance.annotations import RandomState

SEED_LIMIT = 2**31 - 1


def legacy_random(random_state: RandomState) -> np.random.RandomState:
    """scikit-learn's reading of `random_state`, which gives imbalanced-learn's draws; a Generator will also do."""
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    return check_random_state(random_state)


def _seeds_of(estimator: BaseEstimator) -> dict[str, object]:
    return {name: value for name, value in estimator.get_params().items() if name.split("__")[-1] == "random_state"}


def with_new_seeds(estimator: BaseEstimator, random: np.random.RandomState) -> BaseEstimator:
    """A fresh copy in which every `random_state`, at any depth, is drawn from `random`."""
    return clone(estimator).set_params(**{name: random.randint(SEED_LIMIT) for name in _seeds_of(estimator)})


def with_default_seed(estimator: BaseEstimator, random_state: RandomState) -> BaseEstimator:
    """A fresh copy that keeps the seeds that it has, and takes the others from `random_state`."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        random_state = legacy_random(random_state).randint(SEED_LIMIT)
    unset = [name for name, seed in _seeds_of(estimator).items() if seed is None]
    return clone(estimator).set_params(**dict.fromkeys(unset, random_state))
