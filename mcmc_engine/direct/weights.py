"""Importance weights, and the estimates that they give."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mcmc_engine.arguments import Seed
from mcmc_engine.compiler.spot_checks import with_audit
from mcmc_engine.direct.alias import discrete
from mcmc_engine.direct.coverage import Unreached
from mcmc_engine.direct.pieces import Size
from mcmc_engine.direct.pointwise import PointFunction, Pointwise
from mcmc_engine.errors import ConvergenceWarning, ModelError, warn
from mcmc_engine.threads import run_pieces

_FINITE_VARIANCE = 0.5  # The largest Pareto k at which weights have one, so that standard errors hold.
_LEAST_ESS = 20
_LARGEST_LOG = 700.0


class Estimate(NamedTuple):
    """An estimate and its Monte Carlo standard error, both in the shape of the function's result."""

    estimate: Any
    standard_error: Any

    def __float__(self) -> float:
        return float(self.estimate)


def _pareto_k(weights: np.ndarray) -> float:
    """The shape of the weights' upper tail (Vehtari et al. 2024). It is -inf for a flat top, and NaN for too few."""
    from arviz_stats.base import array_stats

    weights = weights if weights.min() > 0 else weights[weights > 0]
    tail = int(min(3 * math.sqrt(len(weights)), len(weights) / 5))
    if tail < 5:
        return math.nan
    # Only the top matters. `r_eff` makes ArviZ take as long a tail from it as it would from all the weights.
    top = np.sort(np.partition(weights, -5 * tail)[-5 * tail :])
    if top[-(3 * tail // 4)] - top[-tail - 1] <= 1e-10 * top[-tail - 1]:  # Ties, to which no curve can be fitted.
        return -math.inf
    with np.errstate(all="ignore"):
        k = float(array_stats.pareto_khat(top[None], r_eff=len(top) / len(weights), tail="right"))
    return math.inf if math.isnan(k) else k


class Weighted:
    """The weights of some draws, whatever those are."""

    def __init__(self, log_weights: np.ndarray, seed: int, threads: int | None) -> None:
        self.log_weights, self.threads, self._size = log_weights, threads, len(log_weights)
        self._seeds = np.random.default_rng(seed)
        largest, size = log_weights.max(), self._size
        self.weights = log_weights - largest
        total = np.exp(self.weights, out=self.weights).sum()
        self.weights /= total
        self.log_evidence = float(largest + math.log(total / size))
        self.ess = float(1 / np.einsum("i,i", self.weights, self.weights))
        self.log_evidence_error = math.sqrt(max(size / self.ess - 1, 0) / (size - 1))
        self.pareto_k = _pareto_k(self.weights)
        self.is_bounded = False  # Whether a search found no weight that could matter much. Pareto k then has no say.

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(size={self._size}, log_evidence={self.log_evidence:.6g}, ess={self.ess:.1f}, "
            f"pareto_k={self.pareto_k:.2f})"
        )

    def _choose(self, size: Size, seed: Seed) -> np.ndarray:
        return discrete(self.weights, size, seed=self._seeds if seed is None else seed, threads=self.threads)

    def _mean(self, values: np.ndarray, weights: np.ndarray) -> Estimate:
        """It overwrites the values."""
        mean = np.einsum("i,i...", weights, values)
        values -= mean
        return Estimate(mean, np.sqrt(np.einsum("i,i...,i...->...", weights * weights, values, values)))

    def _integral(self, values: np.ndarray, weights: np.ndarray) -> Estimate:
        """The draws that are not among these count as terms of zero."""
        if abs(self.log_evidence) > _LARGEST_LOG:
            raise ValueError(
                f"The density's integral is exp({self.log_evidence:.6g}), which no float can hold. Add log_evidence to "
                "the log of an expectation instead."
            )
        terms = np.einsum("i,i...->i...", weights, values)
        for column in np.abs(terms).reshape(len(terms), -1).T:
            self._check_terms(column)
        size, total = self._size, terms.sum(axis=0)
        squares = np.sum((terms - total / size) ** 2, axis=0) + (size - len(terms)) * (total / size) ** 2
        evidence = math.exp(self.log_evidence)
        return Estimate(evidence * total, evidence * np.sqrt(squares * size / (size - 1)))

    def _check_terms(self, sizes: np.ndarray) -> None:
        """The weights may be even and the terms of an integral not, as when few draws reach a rare event."""
        remedy = "Use a proposal that draws where f is large."
        if not sizes.any():
            warn(f"f is 0 at every draw, so its integral may be far too low. {remedy}", ConvergenceWarning)
            return
        shares = sizes / sizes.sum()
        self.warn_if_few_dominate("terms of the integral", _pareto_k(shares), 1 / np.sum(shares**2), remedy)

    def warn_if_few_dominate(self, what: str, pareto_k: float, ess: float, remedy: str) -> bool:
        do_dominate = (pareto_k > _FINITE_VARIANCE and not self.is_bounded) or ess < min(_LEAST_ESS, self._size / 2)
        if do_dominate:
            warn(
                f"A few {what} dominate (Pareto k is {pareto_k:.2f}, and the effective sample size {ess:,.0f} of "
                f"{self._size:,}), so the estimates and their standard errors are unreliable. {remedy}",
                ConvergenceWarning,
            )
        return do_dominate


class ImportanceResult(Weighted):
    """Draws from a proposal, weighted towards a target.

    Attributes
    ----------
    draws : (size, ...) ndarray
    log_weights : (size,) ndarray
        `log_density` minus the proposal's log-density, not normalised.
    weights : (size,) ndarray
        The same as probabilities, which sum to 1.
    log_evidence, log_evidence_error : float
        The log of the integral of `exp(log_density)`, and its standard error.
    ess : float
        Kish's effective sample size.
    pareto_k : float
        How heavy the tail of the weights is. Above 0.5 their variance is infinite, and no standard error holds.
    """

    def __init__(
        self, draws: np.ndarray, log_weights: np.ndarray, unreached: Unreached, seed: int, threads: int | None
    ) -> None:
        super().__init__(log_weights, seed, threads)
        self.draws, self._unreached = draws, unreached

    def expectation(self, f: PointFunction) -> Estimate:
        """The target's mean of `f`, a function of one point that returns a number or an array, and its error."""

        def estimate(function: Pointwise, values: np.ndarray, weights: np.ndarray) -> Estimate:
            found = self._mean(values, weights)
            self._unreached.require_no_effect(function, found.estimate, found.standard_error)
            return found

        return self._with_values(f, estimate)

    def integral(self, f: PointFunction) -> Estimate:
        """The integral of `f` times `exp(log_density)`, and its error. It needs a normalised proposal.

        This is the plain importance estimate, which is unbiased. It is not divided by the sum of the weights, so with
        a normalised density that is cut off to an event, it is the mean of `f` over that event alone.
        """

        def estimate(function: Pointwise, values: np.ndarray, weights: np.ndarray) -> Estimate:
            found = self._integral(values, weights)
            error = found.standard_error / math.exp(self.log_evidence)
            self._unreached.require_no_effect(function, np.zeros_like(error), error)
            return found

        return self._with_values(f, estimate)

    def resample(self, size: Size, *, seed: Seed = None) -> np.ndarray:
        """Unweighted draws, taken with replacement. Without a seed, they follow from the seed of the run."""
        return self.draws[self._choose(size, seed)]

    def _with_values(
        self, f: PointFunction, estimate: Callable[[Pointwise, np.ndarray, np.ndarray], Estimate]
    ) -> Estimate:
        """`estimate` is given the function, and its values and the weights at the draws that have any."""
        live = slice(None) if self.weights.min() > 0 else self.weights > 0
        draws, weights = self.draws[live], self.weights[live]
        rows = draws.reshape(len(draws), -1)
        examples = np.concatenate([draws[:12], draws[[rows[:, 0].argmin(), rows[:, 0].argmax()]]])
        function = Pointwise(f, "f", examples, scalar=False)
        return with_audit(lambda: estimate(function, self._values(function, draws), weights), [function])

    def _values(self, function: Pointwise, draws: np.ndarray) -> np.ndarray:
        values = np.empty((len(draws), *function.shape))

        def fill(piece: slice) -> None:
            values[piece] = function(draws[piece])

        run_pieces(fill, len(draws), 2**16, self.threads)
        finite = np.isfinite(values).reshape(len(draws), -1).all(axis=1)
        if not finite.all():
            raise ModelError(f"f is {values[finite.argmin()]} at {draws[finite.argmin()]}, where the target has mass.")
        return values
