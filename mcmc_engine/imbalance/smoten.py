"""SMOTE for tables that hold only categories."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from mcmc_engine.imbalance.annotations import NeighbourCount, RandomState, Strategy
from mcmc_engine.imbalance.base import OverSampler, Problem
from mcmc_engine.imbalance.neighbours import Neighbourhood
from mcmc_engine.imbalance.recipes import Interpolation, Recipe
from mcmc_engine.imbalance.search import PointSet, empty_lists
from mcmc_engine.imbalance.seeds import legacy_random
from mcmc_engine.imbalance.smote import require_classes
from mcmc_engine.imbalance.smotenc import commonest
from mcmc_engine.imbalance.tables import Table
from mcmc_engine.threads import run_pieces
from mcmc_kernels.imbalance.value_difference import search_categories

_JOB_CELLS = 2**24  # Comparisons of two cells in one job.


def _code_categories(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Number the categories of all the columns in one series, and find each class's share of each category's rows.

    Returns arrays of shapes (n_rows, n_columns) and (n_categories, n_classes).
    """
    table, labels, class_count = problem.table, problem.labels, problem.labels.counts.size
    codes, tallies, first = np.empty(table.shape, np.int64), [], 0
    for j in range(table.shape[1]):
        own, categories = pd.factorize(table.column(j), use_na_sentinel=False)
        codes[:, j], first = first + own, first + len(categories)
        tallies.append(np.bincount(own * class_count + labels.codes, minlength=len(categories) * class_count))
    counts = np.concatenate(tallies).reshape(-1, class_count)
    return codes, counts / counts.sum(axis=1, keepdims=True)


def value_difference_neighbours(codes: np.ndarray, shares: np.ndarray, k: int, threads: int) -> np.ndarray:
    """The `k` nearest of the other rows of `codes`, which are numbers of rows of `shares`."""
    size, width = codes.shape
    if shares.shape[1] == 2:  # One share fixes the other, which makes the metric Euclidean.
        return PointSet(shares[:, 0][codes], threads).searcher(k)(np.arange(size)).rows
    keys, rows = empty_lists(size, k)
    by_column = np.ascontiguousarray(shares[codes].transpose(1, 2, 0))

    def search(part: slice) -> None:
        search_categories(by_column, part.start, part.stop, np.empty(size), np.empty(size), keys, rows)

    run_pieces(search, size, _JOB_CELLS // (size * width) + 1, threads)
    return rows


class SMOTEN(OverSampler):
    """SMOTE for categories alone (Chawla et al. 2002, section 6.2).

    A new row takes, in each column, the commonest category among a random row of its class and that row's neighbours.
    Two categories are close if the classes have like shares in them. A missing category is one more value.

    Parameters
    ----------
    categorical_encoder : estimator, optional
        Accepted for imbalanced-learn's sake. Categories are compared directly, which equals any ordinal encoding.
    sampling_strategy, random_state, n_jobs
        As for `SMOTE`.
    k_neighbors : int or neighbours estimator, default 5
        The neighbours that vote. Of an estimator, only the number is used.

    Attributes
    ----------
    sampling_strategy_, parents_, steps_
        As for `SMOTE`. Both parents of a new row are the row that was drawn.
    """

    def __init__(
        self,
        categorical_encoder: BaseEstimator | None = None,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        k_neighbors: NeighbourCount = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.categorical_encoder = categorical_encoder
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.k_neighbors = k_neighbors
        self.n_jobs = n_jobs

    def _check_values(self, table: Table) -> None:
        """Any value is a category."""

    def _recipes(self, problem: Problem, wanted: dict[int, int]) -> list[Recipe]:
        near = Neighbourhood.of("k_neighbors", self.k_neighbors)
        require_classes(problem, near, wanted)
        (codes, shares), recipes = _code_categories(problem), list[Recipe]()
        for code, count in wanted.items():
            rows, random = problem.labels.rows(code), legacy_random(self.random_state)
            neighbours = rows[value_difference_neighbours(codes[rows], shares, near.k, problem.threads)]
            voters = np.column_stack([rows, neighbours])
            places = random.randint(rows.size, size=count)
            donors = {j: voters[places, commonest(column[voters], places, random)] for j, column in enumerate(codes.T)}
            recipes.append(Interpolation(rows[places], rows[places], np.zeros(count), donors))
        return recipes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags
