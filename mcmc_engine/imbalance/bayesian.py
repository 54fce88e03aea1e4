"""Logistic regression with weighted classes, fitted by the engine's own chains."""

from typing import ClassVar, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from mcmc_engine.api import sample
from mcmc_engine.arguments import positive_number
from mcmc_engine.distributions import logpdf
from mcmc_engine.imbalance.annotations import Features, Outcomes, RandomState
from mcmc_engine.imbalance.base import read
from mcmc_engine.imbalance.classifiers import read_labels
from mcmc_engine.imbalance.metadata import read_weights
from mcmc_engine.imbalance.neighbours import threads_for
from mcmc_engine.imbalance.recipes import row_slices
from mcmc_engine.imbalance.seeds import legacy_random
from mcmc_engine.inputs import refuse_masked
from mcmc_engine.model.model import Model
from mcmc_engine.model.supports import Real

_LEVEL_SCALE = 10.0  # Of the prior on the log-odds at the mean row: wide enough for one case in a billion.


def _log_prior(level: float, slopes: np.ndarray, prior_scale: float) -> float:
    return logpdf.normal(level, 0, _LEVEL_SCALE) + np.sum(logpdf.normal(slopes, 0, prior_scale))


def _log_likelihood(
    level: float, slopes: np.ndarray, standardized: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    return weights * logpdf.bernoulli_logit(y, level + standardized @ slopes)


def _in_given_units(level: float, slopes: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> dict[str, object]:
    return {"intercept": level - np.sum(slopes / spread * centre), "coef": slopes / spread}


def _row_weights(fit_params: dict[str, object], size: int) -> np.ndarray:
    if unknown := fit_params.keys() - {"sample_weight"}:
        raise TypeError(f"fit takes sample_weight and no other keyword; got {min(unknown)}.")
    if fit_params.get("sample_weight") is None:
        return np.ones(size)
    weights = read_weights("sample_weight", fit_params["sample_weight"], size)
    if not np.all(np.isfinite(weights) & (weights >= 0)):
        raise ValueError("sample_weight must be finite and not negative.")
    return weights


def _centre_and_spread(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = np.average(X, axis=0, weights=weights)
    spread = np.sqrt(np.average((X - centre) ** 2, axis=0, weights=weights))
    # A constant column says nothing, so it gets no coefficient rather than one drawn from the prior.
    return centre, np.where(np.ptp(X[weights > 0], axis=0) > 0, spread, np.inf)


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
        What was sampled. `arviz.loo` reads the trace.
    coef_ : ndarray of shape (1, n_columns)
    intercept_ : ndarray of shape (1,)
        Posterior means.
    classes_ : ndarray of shape (2,)
    class_prior_, resampled_prior_ : ndarray of shape (2,)
        Each class's share of the rows and of the weight, which is what `correct_prior` needs.
    """

    # scikit-learn holds a `fit` that names this argument to equal repeated rows exactly, which no random draws can.
    __metadata_request__fit: ClassVar = {"sample_weight": None}

    def __init__(
        self,
        alpha: float | str = 0.5,
        *,
        prior_scale: float = 2.5,
        draws: int | None = None,
        warmup: int | None = None,
        chains: int = 4,
        random_state: RandomState = None,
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

    def fit(self, X: Features, y: Outcomes, **fit_params: object) -> Self:
        """Sample the posterior, given `X` of shape (n_rows, n_columns) and labels `y` of shape (n_rows,).

        `fit_params` may hold `sample_weight`, the number of times that each row counts.
        """
        refuse_masked("X", X)
        X = validate_data(self, X, dtype=np.float64, order="C")
        labels = read(X, read_labels(y))[1]
        if labels.counts.size > 2:
            raise ValueError(
                f"Only binary classification is supported, but y has {labels.counts.size} classes. "
                "Wrap this classifier in sklearn.multiclass.OneVsRestClassifier."
            )
        row_weights = _row_weights(fit_params, len(labels))
        totals = np.bincount(labels.codes, row_weights)
        if not totals.all():
            raise ValueError(
                f"sample_weight is zero for all of class {labels.names[totals.argmin()]!r}. Both need some."
            )
        shares = totals / totals.sum()
        weights, (centre, spread) = self._class_weights(shares), _centre_and_spread(X, row_weights)
        self.model_ = Model(
            log_prior=_log_prior,
            log_likelihood={"y": _log_likelihood},
            params={"level": Real(), "slopes": Real(X.shape[1])},
            data={
                "standardized": (X - centre) / spread,
                "y": labels.codes.astype(np.int64),
                "weights": weights[labels.codes] * row_weights,
                "centre": centre,
                "spread": spread,
                "prior_scale": positive_number("prior_scale", self.prior_scale),
            },
            derived=_in_given_units,
            dims={"coef": ["feature"], "slopes": ["feature"]},
            coords={"feature": list(getattr(self, "feature_names_in_", range(X.shape[1])))},
        )
        self.trace_ = sample(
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

    def predict_proba(self, X: Features) -> np.ndarray:
        """The posterior mean of each class's probability, (n_rows, 2)."""
        check_is_fitted(self, "trace_")
        refuse_masked("X", X)
        X, (intercepts, coefficients) = validate_data(self, X, reset=False, dtype=np.float64), self._draws()
        p = np.empty((len(X), 2))
        for part in row_slices(len(X), intercepts.size):
            logits = X[part] @ coefficients.T + intercepts
            # Averaging the rarer outcome keeps its digits where the other rounds to 1.
            first = logits.mean(axis=1) > 0
            rare = expit(np.where(first[:, None], -logits, logits)).mean(axis=1)
            p[part] = np.where(first, [rare, 1 - rare], [1 - rare, rare]).T
        return p

    def predict_log_proba(self, X: Features) -> np.ndarray:
        """The log of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Features) -> np.ndarray:
        """The log-odds of `predict_proba`."""
        logs = np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))
        return logs[:, 1] - logs[:, 0]

    def predict(self, X: Features) -> np.ndarray:
        """The more probable label of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
