"""Over- and under-sampling by drawing rows at random."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from mcmc_engine.imbalance.annotations import RandomState, Strategy
from mcmc_engine.imbalance.base import OverSampler, Problem, Selector, by_class, check_amount, check_choice
from mcmc_engine.imbalance.recipes import Jitter, Recipe
from mcmc_engine.imbalance.seeds import legacy_random


def column_spread(points: np.ndarray | sparse.csr_array) -> np.ndarray:
    """The standard deviation of each column, and exactly zero for a constant one."""
    dense = points if isinstance(points, np.ndarray) else points.toarray()
    return np.where((dense == dense[0]).all(axis=0), 0.0, dense.std(axis=0, dtype=np.float64))


class RandomOverSampler(OverSampler):
    """Repeat rows of the smaller classes, drawn with replacement.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default "auto"
        The classes to enlarge, and how far. By default, all to the size of the largest.
    random_state : int, RandomState or Generator, optional
    shrinkage : float or dict from class to float, optional
        Add normal noise to the copies, which makes a smoothed bootstrap (Menardi and Torelli 2014). A column's
        noise has its standard deviation in the class, times Silverman's bandwidth factor, times `shrinkage`.
        Without it, `X` may hold anything, text and NaN included.

    Attributes
    ----------
    sampling_strategy_ : dict
        The number of rows added to each class.
    sample_indices_ : ndarray of shape (n_out,)
        The input row behind each output row.
    """

    _reports_indices = True

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        shrinkage: float | Mapping[Any, float] | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.shrinkage = shrinkage

    @property
    def _only_copies(self) -> bool:
        return self.shrinkage is None

    def _shrinkages(self) -> dict[Hashable, float] | None:
        if self.shrinkage is None:
            return None
        if not isinstance(self.shrinkage, Mapping):
            return dict.fromkeys(self.sampling_strategy_, check_amount("shrinkage", self.shrinkage))
        if missing := [label for label in self.sampling_strategy_ if label not in self.shrinkage]:
            raise ValueError(f"shrinkage needs a factor for each class that is resampled. Add {missing}.")
        return {label: check_amount(f"shrinkage[{label!r}]", factor) for label, factor in self.shrinkage.items()}

    def _recipes(self, problem: Problem, wanted: dict[int, int]) -> list[Recipe]:
        random, self.shrinkage_ = legacy_random(self.random_state), self._shrinkages()
        size, width = problem.table.shape[:2]
        bandwidth = (4 / ((width + 2) * size)) ** (1 / (width + 4))
        recipes = []
        for code, count in wanted.items():
            recipe = Recipe(problem.labels.draw(code, count, True, random))
            if self.shrinkage_ is not None:
                factor, noise = self.shrinkage_[problem.labels.names[code]], random.standard_normal((count, width))
                noise *= factor * bandwidth * column_spread(problem.table.points(problem.labels.rows(code)))
                recipe = Jitter(recipe.parents, noise)
            recipes.append(recipe)
        return recipes


class RandomUnderSampler(Selector):
    """Keep a random subset of the larger classes. `X` may hold anything, and a pandas index is kept.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default "auto"
        The classes to reduce, and how far. By default, all to the size of the smallest.
    random_state : int, RandomState or Generator, optional
    replacement : bool, default False
        Whether a row may be drawn more than once.

    Attributes
    ----------
    sampling_strategy_ : dict
        The number of rows kept of each class that is reduced.
    sample_indices_ : ndarray of shape (n_out,)
        The rows kept, class by class.
    """

    _kind = "under-sampling"

    def __init__(
        self, *, sampling_strategy: Strategy = "auto", random_state: RandomState = None, replacement: bool = False
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.replacement = replacement

    @property
    def _only_copies(self) -> bool:
        return True

    def _select(self, problem: Problem) -> np.ndarray:
        check_choice("replacement", self.replacement, (False, True))
        random, labels = legacy_random(self.random_state), problem.labels
        chosen = {code: labels.draw(code, size, self.replacement, random) for code, size in problem.targets.items()}
        return by_class(labels, chosen)
