"""Logistic regression with weighted classes, fitted by the engine's own chains."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.arguments import positive_number
from mcmc_engine.imbalance.base import legacy_random, read
from mcmc_engine.imbalance.classifiers import read_labels
from mcmc_engine.imbalance.neighbours import threads_for
from mcmc_engine.imbalance.random_samplers import column_spread
from mcmc_engine.imbalance.recipes import row_slices

_LEVEL_SCALE = 10.0  # Of the prior on the log-odds at the mean row: wide enough for one case in a billion.


def _log_prior(level: Any, slopes: Any, prior_scale: Any) -> Any:
    return logpdf.normal(level, 0, _LEVEL_SCALE) + np.sum(logpdf.normal(slopes, 0, prior_scale))


def _log_likelihood(level: Any, slopes: Any, standardized: Any, y: Any, weights: Any) -> Any:
    return weights * logpdf.bernoulli_logit(y, level + standardized @ slopes)


def _in_given_units(level: Any, slopes: Any, centre: Any, spread: Any) -> dict[str, Any]:
    return {"intercept": level - np.sum(slopes / spread * centre), "coef": slopes / spread}


class BayesianLogisticRegression(ClassifierMixin, BaseEstimator):
    """Logistic regression for two classes, whose log-likelihood is a multiple of `-weighted_cross_entropy`.

    The weights are scaled to average 1, so the data count for as many rows as they have, and `alpha=0.5` gives the
    ordinary posterior. Any other `alpha` gives a weighted one, whose intervals are not calibrated.

    Parameters
    ----------
    alpha : float between 0 and 1, or "balanced", default 0.5
        The weight of the second class in `classes_`, against `1 - alpha` for the first. "balanced" gives both classes
        the same total.
    prior_scale : float, default 2.5
        The standard deviation of the normal prior on each coefficient, per standard deviation of its column.
        The log-odds at the mean row have a normal prior with standard deviation 10.
    draws, warmup, chains
        As for `mcmc_engine.sample`. By default, the chains run until they have converged.
    random_state : int, RandomState or Generator, optional
    n_jobs : int, optional
        Threads. By default, one for each core.

    Attributes
    ----------
    trace_
        For ArviZ, the draws of `intercept` and `coef`, and of the same for standardized columns, `level` and `slopes`.
    model_ : Model
        What was sampled. `mcmc_engine.log_likelihood(trace_, model_)` prepares a trace for `arviz.loo`.
    coef_ : ndarray of shape (1, n_columns)
    intercept_ : ndarray of shape (1,)
        Posterior means.
    classes_ : ndarray of shape (2,)
    class_prior_, resampled_prior_ : ndarray of shape (2,)
        Each class's share of the rows and of the weight, which is what `correct_prior` needs.
    """

    def __init__(
        self,
        alpha: float | str = 0.5,
        *,
        prior_scale: float = 2.5,
        draws: int | None = None,
        warmup: int | None = None,
        chains: int = 4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.prior_scale = prior_scale
        self.draws = draws
        self.warmup = warmup
        self.chains = chains
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _class_weights(self, shares: np.ndarray) -> np.ndarray:
        alpha = shares[0] if self.alpha == "balanced" else self.alpha
        if not (isinstance(alpha, float | np.floating) and 0 < alpha < 1):
            raise ValueError(f"alpha must be a number between 0 and 1, or 'balanced'; got {alpha!r}.")
        weights = np.array([1 - float(alpha), alpha])
        return weights / (weights @ shares)

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior, given `X` of shape (n_rows, n_columns) and labels `y` of shape (n_rows,)."""
        X = validate_data(self, X, dtype=np.float64, order="C")
        labels = read(X, read_labels(y))[1]
        if labels.counts.size > 2:
            raise ValueError(
                f"Only binary classification is supported, but y has {labels.counts.size} classes. "
                "Wrap this classifier in sklearn.multiclass.OneVsRestClassifier."
            )
        shares = labels.counts / len(labels)
        weights, centre, spread = self._class_weights(shares), X.mean(axis=0), column_spread(X)
        # A constant column says nothing, so it gets no coefficient rather than one drawn from the prior.
        spread[spread == 0] = np.inf
        self.model_ = mc.Model(
            log_prior=_log_prior,
            log_likelihood={"y": _log_likelihood},
            params={"level": mc.Real(), "slopes": mc.Real(X.shape[1])},
            data={
                "standardized": (X - centre) / spread,
                "y": labels.codes.astype(np.int64),
                "weights": weights[labels.codes],
                "centre": centre,
                "spread": spread,
                "prior_scale": positive_number("prior_scale", self.prior_scale),
            },
            derived=_in_given_units,
            dims={"coef": ["feature"], "slopes": ["feature"]},
            coords={"feature": list(getattr(self, "feature_names_in_", range(X.shape[1])))},
        )
        self.trace_ = mc.sample(
            self.model_,
            draws=self.draws,
            warmup=self.warmup,
            chains=self.chains,
            seed=legacy_random(self.random_state).randint(2**31 - 1),
            threads=threads_for(self.n_jobs),
            progress=False,
        )
        self.classes_, self.class_prior_, self.resampled_prior_ = labels.classes, shares, shares * weights
        intercepts, coefficients = self._draws()
        self.intercept_, self.coef_ = intercepts.mean(keepdims=True), coefficients.mean(axis=0, keepdims=True)
        return self

    def _draws(self) -> tuple[np.ndarray, np.ndarray]:
        posterior = self.trace_.posterior
        return posterior["intercept"].values.ravel(), posterior["coef"].values.reshape(-1, self.n_features_in_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior mean of each class's probability, (n_rows, 2)."""
        check_is_fitted(self, "trace_")
        X, (intercepts, coefficients) = validate_data(self, X, reset=False, dtype=np.float64), self._draws()
        p = np.empty((len(X), 2))
        for part in row_slices(len(X), intercepts.size):
            logits = X[part] @ coefficients.T + intercepts
            # Averaging the rarer outcome keeps its digits where the other rounds to 1.
            first = logits.mean(axis=1) > 0
            rare = expit(np.where(first[:, None], -logits, logits)).mean(axis=1)
            p[part] = np.where(first, [rare, 1 - rare], [1 - rare, rare]).T
        return p

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of `predict_proba`."""
        logs = np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))
        return logs[:, 1] - logs[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        """The more probable label of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
