"""SMOTE followed by cleaning (Batista, Prati and Monard 2004)."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mcmc_engine.imbalance.annotations import RandomState, Strategy
from mcmc_engine.imbalance.base import Problem, Sampler, check_sampler
from mcmc_engine.imbalance.cleaning import EditedNearestNeighbours, TomekLinks
from mcmc_engine.imbalance.smote import SMOTE


class _SMOTEThenClean(Sampler):
    _kind = "over-sampling"

    random_state: RandomState
    smote: BaseEstimator | None
    n_jobs: int | None

    def _run(self, problem: Problem, cleaner: BaseEstimator) -> tuple[Any, Any]:
        default = SMOTE(sampling_strategy=self.sampling_strategy, random_state=self.random_state, n_jobs=self.n_jobs)
        self.smote_ = default if self.smote is None else check_sampler("smote", self.smote)
        output = cleaner.fit_resample(*self.smote_.fit_resample(problem.table.given, problem.labels.given))
        self.sampling_strategy_, self._kept = self.smote_.sampling_strategy_, cleaner.sample_indices_
        return output

    @property
    def parents_(self) -> np.ndarray:
        """As for `SMOTE`, for the rows that survive the cleaning."""
        check_is_fitted(self, "_kept")
        return self.smote_.parents_[self._kept]

    @property
    def steps_(self) -> np.ndarray:
        """As for `SMOTE`, for the rows that survive the cleaning."""
        check_is_fitted(self, "_kept")
        return self.smote_.steps_[self._kept]


class SMOTETomek(_SMOTEThenClean):
    """SMOTE, and then the removal of both ends of every Tomek link.

    Parameters
    ----------
    sampling_strategy, random_state, n_jobs
        As for `SMOTE`.
    smote : SMOTE, optional
    tomek : TomekLinks, optional
        Steps with settings of their own, in place of the default ones.

    Attributes
    ----------
    smote_, tomek_
        The fitted steps.
    parents_, steps_
        As for `SMOTE`.
    """

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        smote: BaseEstimator | None = None,
        tomek: BaseEstimator | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.smote = smote
        self.tomek = tomek
        self.n_jobs = n_jobs

    def _resample(self, problem: Problem) -> tuple[Any, Any]:
        default = TomekLinks(sampling_strategy="all", n_jobs=self.n_jobs)
        self.tomek_ = default if self.tomek is None else check_sampler("tomek", self.tomek)
        return self._run(problem, self.tomek_)


class SMOTEENN(_SMOTEThenClean):
    """SMOTE, and then edited nearest neighbours on every class.

    Parameters
    ----------
    sampling_strategy, random_state, n_jobs
        As for `SMOTE`.
    smote : SMOTE, optional
    enn : EditedNearestNeighbours, optional
        Steps with settings of their own, in place of the default ones.

    Attributes
    ----------
    smote_, enn_
        The fitted steps.
    parents_, steps_
        As for `SMOTE`.
    """

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        smote: BaseEstimator | None = None,
        enn: BaseEstimator | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.smote = smote
        self.enn = enn
        self.n_jobs = n_jobs

    def _resample(self, problem: Problem) -> tuple[Any, Any]:
        default = EditedNearestNeighbours(sampling_strategy="all", n_jobs=self.n_jobs)
        self.enn_ = default if self.enn is None else check_sampler("enn", self.enn)
        return self._run(problem, self.enn_)
