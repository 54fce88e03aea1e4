"""SMOTE from the support vectors of a classifier."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.svm import SVC

from mcmc_engine.errors import warn
from mcmc_engine.imbalance.annotations import NeighbourCount, RandomState, Strategy
from mcmc_engine.imbalance.base import OverSampler, Problem, check_amount, check_estimator
from mcmc_engine.imbalance.neighbours import Neighbourhood
from mcmc_engine.imbalance.recipes import Extrapolation, Recipe
from mcmc_engine.imbalance.seeds import legacy_random, with_default_seed
from mcmc_engine.imbalance.smote import class_neighbours, count_strangers, draw_segments, require_classes


class SVMSMOTE(OverSampler):
    """SMOTE from a class's support vectors (Nguyen, Cooper and Kamei 2011).

    One in danger, as `BorderlineSMOTE` has it, moves toward a neighbour in its class, and a safe one moves away from
    it. One whose neighbours all belong to other classes is noise. A class with nothing else gets plain SMOTE, and a
    warning.

    Parameters
    ----------
    sampling_strategy, random_state, k_neighbors, m_neighbors, n_jobs
        As for `BorderlineSMOTE`.
    svm_estimator : classifier that sets `support_`, optional
        By default, `SVC`.
    out_step : float, default 0.5
        The longest move away from a neighbour, as a share of the distance to it.

    Attributes
    ----------
    sampling_strategy_, parents_, steps_
        As for `SMOTE`. A move away has a negative step.
    svm_estimator_ : classifier
        As fitted to all the rows.
    """

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        k_neighbors: NeighbourCount = 5,
        m_neighbors: NeighbourCount = 10,
        svm_estimator: BaseEstimator | None = None,
        out_step: float = 0.5,
        n_jobs: int | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.k_neighbors = k_neighbors
        self.m_neighbors = m_neighbors
        self.svm_estimator = svm_estimator
        self.out_step = out_step
        self.n_jobs = n_jobs

    def _support_vectors(self, problem: Problem) -> np.ndarray:
        template, labels = SVC() if self.svm_estimator is None else self.svm_estimator, problem.labels
        check_estimator("svm_estimator", template, "fit", "SVC()")
        self.svm_estimator_ = with_default_seed(template, self.random_state)
        self.svm_estimator_.fit(problem.features(), labels.classes[labels.codes])
        if not hasattr(self.svm_estimator_, "support_"):
            raise ValueError(f"svm_estimator must set support_, as SVC does; {template!r} does not.")
        return self.svm_estimator_.support_

    def _recipes(self, problem: Problem, wanted: dict[int, int]) -> list[Recipe]:
        near = Neighbourhood.of("k_neighbors", self.k_neighbors)
        wide = Neighbourhood.of("m_neighbors", self.m_neighbors)
        out_step = check_amount("out_step", self.out_step)
        require_classes(problem, near, wanted)
        all_strangers, vectors = count_strangers(problem, wide, wanted), self._support_vectors(problem)

        random, recipes = legacy_random(self.random_state), list[Recipe]()
        for code, count in wanted.items():
            rows, strangers = problem.labels.rows(code), all_strangers[code]
            usable = np.isin(rows, vectors) & (strangers < wide.k)
            in_danger, safe = usable & (2 * strangers >= wide.k), usable & (2 * strangers < wide.k)
            if not usable.any():
                warn(
                    f"{problem.describe(code)} has no support vector with a classmate among its m_neighbors={wide.k}, "
                    "so its new rows come from all of its rows, as in SMOTE. Use SMOTE, or a larger m_neighbors."
                )
                in_danger = np.ones(rows.size, bool)
            inward = int(random.beta(10, 10) * (count + 1))  # About half, drawn as in imbalanced-learn.
            if not (safe.any() and in_danger.any()):
                inward = 0 if safe.any() else count
            neighbours = class_neighbours(problem, near, rows)
            if inward:
                recipes.append(draw_segments(self.random_state, rows[in_danger], neighbours[in_danger], inward))
            if inward < count:
                drawn = draw_segments(self.random_state, rows[safe], neighbours[safe], count - inward)
                recipes.append(Extrapolation(drawn.parents, drawn.partners, -out_step * drawn.steps))
        return recipes
