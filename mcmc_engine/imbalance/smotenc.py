"""SMOTE for tables that mix numbers and categories."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator

from mcmc_engine.imbalance.annotations import NeighbourCount, RandomState, Strategy
from mcmc_engine.imbalance.base import Problem
from mcmc_engine.imbalance.neighbours import Neighbourhood
from mcmc_engine.imbalance.random_samplers import column_spread
from mcmc_engine.imbalance.recipes import Recipe
from mcmc_engine.imbalance.search import PointSet
from mcmc_engine.imbalance.seeds import legacy_random
from mcmc_engine.imbalance.smote import SMOTE, draw_segments
from mcmc_engine.imbalance.tables import Table


def _categorical_columns(selection: ArrayLike, table: Table) -> np.ndarray:
    width = table.shape[1]
    if isinstance(selection, str) and selection == "auto":
        return np.flatnonzero([table.is_categorical(j) for j in range(width)])
    entries = np.atleast_1d(np.array(selection, dtype=object)).tolist()
    if len(entries) == width and all(isinstance(entry, bool | np.bool_) for entry in entries):
        return np.flatnonzero(entries)
    columns = set()
    for entry in entries:
        if isinstance(entry, str) and entry in table.names:
            columns.add(table.names.index(entry))
        elif isinstance(entry, int | np.integer) and not isinstance(entry, bool) and -width <= entry < width:
            columns.add(int(entry) % width)
        else:
            raise ValueError(
                f"categorical_features holds {entry!r}, which is not a column of X. Give 'auto', names, positions "
                f"below {width}, or a mask of {width} booleans."
            )
    return np.array(sorted(columns), dtype=int)


def _one_hot(codes: np.ndarray, height: float) -> sparse.csr_array:
    return sparse.csr_array((np.full(codes.size, height), codes, np.arange(codes.size + 1)))


def commonest(votes: np.ndarray, places: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """For each of `places`, a position in that row of `votes` which holds its commonest value. Ties are drawn."""
    tally = np.column_stack([(votes == vote[:, None]).sum(axis=1) for vote in votes.T])
    winners = tally == tally.max(axis=1, keepdims=True)
    winners_first = np.argsort(~winners, axis=1, kind="stable")
    return winners_first[places, random.randint(winners.sum(axis=1)[places])]


class SMOTENC(SMOTE):
    """SMOTE for numbers and categories together (Chawla et al. 2002, section 6.1).

    A difference in one category counts as a distance of the median standard deviation of the numeric columns in the
    class. A new row takes the commonest category among its parent's neighbours. A missing category is one more value.

    Parameters
    ----------
    categorical_features : "auto", or a list of names, positions or booleans
        "auto" takes a data frame's categorical and text columns.
    categorical_encoder : estimator, optional
        Accepted for imbalanced-learn's sake. Categories are compared directly, which equals any full one-hot encoding.
    sampling_strategy, random_state, k_neighbors, n_jobs
        As for `SMOTE`.

    Attributes
    ----------
    sampling_strategy_, parents_, steps_
        As for `SMOTE`.
    categorical_features_, continuous_features_ : ndarray of int
        The positions of the two kinds of column.
    median_std_ : dict
        That median, for each class that is enlarged.
    """

    def __init__(
        self,
        categorical_features: ArrayLike,
        *,
        categorical_encoder: BaseEstimator | None = None,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        k_neighbors: NeighbourCount = 5,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            sampling_strategy=sampling_strategy, random_state=random_state, k_neighbors=k_neighbors, n_jobs=n_jobs
        )
        self.categorical_features = categorical_features
        self.categorical_encoder = categorical_encoder

    def _check_values(self, table: Table) -> None:
        self.categorical_features_ = _categorical_columns(self.categorical_features, table)
        self.continuous_features_ = np.setdiff1d(np.arange(table.shape[1]), self.categorical_features_)
        self.median_std_: dict[Hashable, float] = {}
        if not self.categorical_features_.size:
            raise ValueError("SMOTENC needs a categorical column, but categorical_features selects none. Use SMOTE.")
        if not self.continuous_features_.size:
            raise ValueError("SMOTENC needs a numeric column, but all are categorical. Use SMOTEN.")
        for j in self.continuous_features_.tolist():
            table.number_column(j)

    def _recipe(self, problem: Problem, near: Neighbourhood, code: int, count: int) -> Recipe:
        table, rows = problem.table, problem.labels.rows(code)
        numbers = table.points(rows, self.continuous_features_.tolist())
        categories = {
            j: pd.factorize(table.column(j)[rows], use_na_sentinel=False)[0]
            for j in self.categorical_features_.tolist()
        }
        spread = column_spread(numbers)
        median = self.median_std_[problem.labels.names[code]] = float(np.median(spread))
        # A median of zero would make all categories alike. Two one-hot cells differ for each mismatch, hence the root.
        height = (median or spread.mean() or 1.0) / np.sqrt(2)
        blocks = [sparse.csr_array(numbers), *(_one_hot(codes, height) for codes in categories.values())]
        neighbours = near.rows(PointSet(sparse.hstack(blocks, format="csr"), problem.threads), np.arange(rows.size))

        random = legacy_random(self.random_state)
        recipe = draw_segments(random, rows, rows[neighbours], count)
        places = np.searchsorted(rows, recipe.parents)
        for j, codes in categories.items():
            recipe.categories[j] = rows[neighbours[places, commonest(codes[neighbours], places, random)]]
        return recipe
