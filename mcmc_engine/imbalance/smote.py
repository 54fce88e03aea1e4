"""SMOTE, and the variants that differ only in which rows they start from."""

import numpy as np

from mcmc_engine.errors import warn
from mcmc_engine.imbalance.annotations import NeighbourCount, RandomState, Strategy
from mcmc_engine.imbalance.base import OverSampler, Problem, check_choice
from mcmc_engine.imbalance.neighbours import Neighbourhood
from mcmc_engine.imbalance.recipes import Interpolation, Recipe
from mcmc_engine.imbalance.seeds import legacy_random

_BLOCK = 2**14  # Draws held at once. Touching fresh memory costs as much as drawing, so these arrays stay small.


def draw_segments(random_state: RandomState, starts: np.ndarray, neighbours: np.ndarray, count: int) -> Interpolation:
    """Points on `count` segments, each from a random row of `starts` to a random one of its `neighbours`."""
    # A fresh stream for each class, and this order of draws, are what give imbalanced-learn's rows.
    random = legacy_random(random_state)
    ends = np.array([np.repeat(starts, neighbours.shape[1]), neighbours.ravel()])
    ends = ends.astype(np.int32 if ends.max() < 2**31 else np.int64)
    parents, partners = np.empty((2, count), ends.dtype)
    done, span = 0, 1 << (neighbours.size - 1).bit_length()
    while done < count:
        # This is `randint(neighbours.size)`, with its rejections made in bulk rather than by unpredictable branches.
        pairs = random.randint(span, size=min(_BLOCK, count - done))
        pairs = pairs.take(np.flatnonzero(pairs < neighbours.size))
        part, done = slice(done, done + pairs.size), done + pairs.size
        parents[part], partners[part] = ends[0].take(pairs), ends[1].take(pairs)
    return Interpolation(parents, partners, random.random_sample(count))


def class_neighbours(
    problem: Problem, near: Neighbourhood, rows: np.ndarray, starts: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """For `rows[starts]`, the nearest among `rows`, which are those of one class."""
    return rows[near.rows(problem.point_set(rows), np.arange(rows.size)[starts])]


def require_classes(problem: Problem, near: Neighbourhood, wanted: dict[int, int]) -> None:
    for code in wanted:
        near.require(int(problem.labels.counts[code]), problem.describe(code))


def count_strangers(problem: Problem, near: Neighbourhood, wanted: dict[int, int]) -> dict[int, np.ndarray]:
    """For each row of each wanted class, how many of its neighbours in all the data belong to another class."""
    near.require(len(problem.labels), "X")
    labels, search = problem.labels, near.searcher(problem.point_set())
    return {code: (labels.codes[search(labels.rows(code)).rows] != code).sum(axis=1) for code in wanted}


class SMOTE(OverSampler):
    """Make new rows on the segments between rows and their neighbours in the class (Chawla et al. 2002).

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default "auto"
        The classes to enlarge, and how far. By default, all to the size of the largest.
    random_state : int, RandomState or Generator, optional
    k_neighbors : int or neighbours estimator, default 5
        How many of a row's nearest classmates it may move toward.
    n_jobs : int, optional
        Threads. By default, one for each core.

    Attributes
    ----------
    sampling_strategy_ : dict
        The number of rows added to each class.
    parents_ : ndarray of shape (n_out, 2)
        The input rows between which each output row lies. An original row is both of its own parents.
    steps_ : ndarray of shape (n_out,)
        Each output row's share of the way from its first parent to its second.
    """

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        k_neighbors: NeighbourCount = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.k_neighbors = k_neighbors
        self.n_jobs = n_jobs

    def _recipes(self, problem: Problem, wanted: dict[int, int]) -> list[Recipe]:
        near = Neighbourhood.of("k_neighbors", self.k_neighbors)
        require_classes(problem, near, wanted)
        return [self._recipe(problem, near, code, count) for code, count in wanted.items()]

    def _recipe(self, problem: Problem, near: Neighbourhood, code: int, count: int) -> Recipe:
        rows = problem.labels.rows(code)
        return draw_segments(self.random_state, rows, class_neighbours(problem, near, rows), count)


class BorderlineSMOTE(OverSampler):
    """SMOTE from the rows in danger only (Han, Wang and Mao 2005).

    A row is in danger if at least half of its neighbours, but not all, belong to other classes. A class with no
    such row gets plain SMOTE, and a warning.

    Parameters
    ----------
    sampling_strategy, random_state, k_neighbors, n_jobs
        As for `SMOTE`.
    m_neighbors : int or neighbours estimator, default 10
        The neighbours that decide whether a row is in danger.
    kind : {"borderline-1", "borderline-2"}, default "borderline-1"
        The second also moves toward neighbours of other classes, but less than half of the way.

    Attributes
    ----------
    sampling_strategy_, parents_, steps_
        As for `SMOTE`.
    in_danger_indices : dict
        The rows in danger, for each class that has any.
    """

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        k_neighbors: NeighbourCount = 5,
        m_neighbors: NeighbourCount = 10,
        kind: str = "borderline-1",
        n_jobs: int | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.k_neighbors = k_neighbors
        self.m_neighbors = m_neighbors
        self.kind = kind
        self.n_jobs = n_jobs

    def _recipes(self, problem: Problem, wanted: dict[int, int]) -> list[Recipe]:
        check_choice("kind", self.kind, ("borderline-1", "borderline-2"))
        near, wide = (
            Neighbourhood.of("k_neighbors", self.k_neighbors),
            Neighbourhood.of("m_neighbors", self.m_neighbors),
        )
        labels, recipes = problem.labels, list[Recipe]()
        self.in_danger_indices = {}
        for code, strangers in count_strangers(problem, wide, wanted).items():
            rows = labels.rows(code)
            starts = np.flatnonzero((2 * strangers >= wide.k) & (strangers < wide.k))
            if starts.size and self.kind == "borderline-2":
                near.require(len(labels), "X")
                neighbours = near.rows(problem.point_set(), rows[starts])
            else:
                near.require(rows.size, problem.describe(code))
                neighbours = class_neighbours(problem, near, rows, starts if starts.size else slice(None))
            if starts.size:
                rows = self.in_danger_indices[labels.names[code]] = rows[starts]
            else:
                warn(
                    f"{problem.describe(code)} has no row in danger with m_neighbors={wide.k}, so its new rows come "
                    "from all of its rows, as in SMOTE. Use SMOTE, or another m_neighbors."
                )
            recipe = draw_segments(self.random_state, rows, neighbours, wanted[code])
            recipe.steps[labels.codes[recipe.partners] != code] /= 2
            recipes.append(recipe)
        return recipes


def apportion(total: int, weights: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Whole shares that sum to `total`, by largest remainder. Ties are drawn, so that early rows gain nothing."""
    shares, remainders = np.divmod(total * weights, weights.sum())
    shares = shares.astype(np.int64)
    shares[np.lexsort((random.permutation(weights.size), -remainders))[: total - shares.sum()]] += 1
    return shares


class ADASYN(OverSampler):
    """SMOTE in which a row's share of the new rows follows its neighbours from other classes (He et al. 2008).

    The shares add up to exactly the number asked for. If no row has such a neighbour, they are equal.

    Parameters
    ----------
    sampling_strategy, random_state, n_jobs
        As for `SMOTE`.
    n_neighbors : int or neighbours estimator, default 5
        The neighbours that set a row's share, and the classmates that it may move toward.

    Attributes
    ----------
    sampling_strategy_, parents_, steps_
        As for `SMOTE`.
    """

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        n_neighbors: NeighbourCount = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs

    def _recipes(self, problem: Problem, wanted: dict[int, int]) -> list[Recipe]:
        near, random = Neighbourhood.of("n_neighbors", self.n_neighbors), legacy_random(self.random_state)
        require_classes(problem, near, wanted)
        recipes: list[Recipe] = []
        for code, strangers in count_strangers(problem, near, wanted).items():
            rows, count = problem.labels.rows(code), wanted[code]
            shares = apportion(count, strangers if strangers.any() else np.ones_like(strangers), random)
            starts = np.flatnonzero(shares)
            places = np.repeat(np.arange(starts.size), shares[starts])
            partners = class_neighbours(problem, near, rows, starts)[places, random.randint(near.k, size=count)]
            recipes.append(Interpolation(rows[starts][places], partners, random.random_sample(count)))
        return recipes
