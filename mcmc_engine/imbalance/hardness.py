"""Under-sampling by how surely a classifier recognises each row."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from mcmc_engine.arguments import whole_number
from mcmc_engine.imbalance.annotations import RandomState, Strategy
from mcmc_engine.imbalance.base import Problem, Selector, by_class, check_estimator
from mcmc_engine.imbalance.seeds import legacy_random, with_default_seed, with_new_seeds


class InstanceHardnessThreshold(Selector):
    """Keep the rows whose class gets the highest probability in cross-validation (Smith et al. 2014).

    Rows that tie with the last one kept also stay, so a class can keep more rows than were asked for.

    Parameters
    ----------
    estimator : classifier with `predict_proba`, optional
        By default, a random forest.
    sampling_strategy
        As for `RandomUnderSampler`.
    random_state : int, RandomState or Generator, optional
        Seeds the folds and the classifier.
    cv : int, default 5
        The number of folds.
    n_jobs : int, optional
        Folds fitted at once, through joblib. By default, one.

    Attributes
    ----------
    sampling_strategy_, sample_indices_
        As for `RandomUnderSampler`.
    estimator_ : classifier
        The one of which each fold fitted a copy.
    """

    _kind = "under-sampling"

    def __init__(
        self,
        *,
        estimator: BaseEstimator | None = None,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        cv: int = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.cv = cv
        self.n_jobs = n_jobs

    def _select(self, problem: Problem) -> np.ndarray:
        labels, random = problem.labels, legacy_random(self.random_state)
        if self.estimator is None:
            self.estimator_ = with_default_seed(RandomForestClassifier(), self.random_state)
        else:
            check_estimator("estimator", self.estimator, "predict_proba", "LogisticRegression()")
            self.estimator_ = with_new_seeds(self.estimator, random)
        folds = StratifiedKFold(whole_number("cv", self.cv, least=2), shuffle=True, random_state=random)
        probabilities = cross_val_predict(
            self.estimator_, problem.features(), labels.codes, cv=folds, n_jobs=self.n_jobs, method="predict_proba"
        )
        chosen = {}
        for code, size in problem.targets.items():
            rows = labels.rows(code)
            sureness = probabilities[rows, code]
            threshold = np.sort(sureness)[-size] if size else np.inf
            chosen[code] = rows[sureness >= threshold]
        return by_class(labels, chosen)
