"""Self-normalised importance sampling."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.arguments import Seed, resolve_seed, stream_keys, whole_number
from mcmc_engine.compiler.spot_checks import with_audit
from mcmc_engine.direct.alias import discrete
from mcmc_engine.direct.coverage import Unreached, require_coverage, require_visited
from mcmc_engine.direct.exploration import Survey, explore
from mcmc_engine.direct.pieces import Size, rng_at, run_draws
from mcmc_engine.direct.pointwise import PointFunction, Pointwise
from mcmc_engine.direct.ratios import Ratio
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ConvergenceWarning, ModelError, warn
from mcmc_engine.threads import run_pieces, spans
from mcmc_kernels.direct.blocks import count_irregular

_FINITE_VARIANCE = 0.5  # The largest Pareto k at which weights have one, so that standard errors hold.
_LEAST_ESS = 20
_PILOT, _PILOT_VALUES = 4096, 2**22  # Draws, and the most numbers in all of them.


class Estimate(NamedTuple):
    """An expectation and its Monte Carlo standard error, both in the shape of the function's result."""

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


class ImportanceResult:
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
        self.draws, self.log_weights, self._unreached, self._threads = draws, log_weights, unreached, threads
        self._seeds = np.random.default_rng(seed)
        largest, size = log_weights.max(), len(log_weights)
        self.weights = log_weights - largest
        total = np.exp(self.weights, out=self.weights).sum()
        self.weights /= total
        self.log_evidence = float(largest + math.log(total / size))
        self.ess = float(1 / np.einsum("i,i", self.weights, self.weights))
        self.log_evidence_error = math.sqrt(max(size / self.ess - 1, 0) / (size - 1))
        self.pareto_k = _pareto_k(self.weights)

    def __repr__(self) -> str:
        return (
            f"ImportanceResult(size={len(self.draws)}, log_evidence={self.log_evidence:.6g}, ess={self.ess:.1f}, "
            f"pareto_k={self.pareto_k:.2f})"
        )

    def expectation(self, f: PointFunction) -> Estimate:
        """The target's mean of `f`, a function of one point that returns a number or an array, and its error."""
        live = slice(None) if self.weights.min() > 0 else self.weights > 0
        draws, weights = self.draws[live], self.weights[live]
        rows = draws.reshape(len(draws), -1)
        examples = np.concatenate([draws[:12], draws[[rows[:, 0].argmin(), rows[:, 0].argmax()]]])
        function = Pointwise(f, "f", examples, scalar=False)
        return with_audit(partial(self._average, function, draws, weights), [function])

    def _average(self, function: Pointwise, draws: np.ndarray, weights: np.ndarray) -> Estimate:
        values = np.empty((len(draws), *function.shape))

        def fill(piece: slice) -> None:
            values[piece] = function(draws[piece])

        run_pieces(fill, len(draws), 2**16, self._threads)
        finite = np.isfinite(values).reshape(len(draws), -1).all(axis=1)
        if not finite.all():
            raise ModelError(f"f is {values[finite.argmin()]} at {draws[finite.argmin()]}, where the target has mass.")
        mean = np.einsum("i,i...", weights, values)
        values -= mean
        error = np.sqrt(np.einsum("i,i...,i...->...", weights * weights, values, values))
        self._unreached.require_no_effect(function, mean, error)
        return Estimate(mean, error)

    def resample(self, size: Size, *, seed: Seed = None) -> np.ndarray:
        """Unweighted draws, taken with replacement. Without a seed, they follow from the seed of the run."""
        chosen = discrete(self.weights, size, seed=self._seeds if seed is None else seed, threads=self._threads)
        return self.draws[chosen]


def importance(
    log_density: PointFunction,
    proposal: object,
    size: int,
    *,
    support: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
    seed: Seed = None,
    threads: int | None = None,
) -> ImportanceResult:
    """Weight a proposal's draws towards a density, for expectations under it and for its normalising constant.

    Parameters
    ----------
    log_density
        A function of one point, which need not be normalised.
    proposal
        A `scipy.stats` distribution, a `gaussian_kde` or a `Proposal`. It must reach all of the target, with tails that
        are at least as heavy.
    size : int
    support : (low, high)
        The interval that the target is cut off to, ends included. For a point that is an array, each end may be too.
    seed, threads
        One seed gives the same result on any number of threads. By default there is a thread for each core.

    Raises
    ------
    ModelError
        With a point, if the target has mass that the proposal cannot reach, or that the draws have missed.

    Warns
    -----
    ConvergenceWarning
        If a few weights dominate, so that the estimates cannot be trusted.

    Examples
    --------
    >>> from scipy import stats
    >>> result = importance(lambda x: -x**2 / 2, stats.t(3), 100_000, seed=1)
    >>> variance, error = result.expectation(lambda x: x**2)
    """
    size, seed, ratio = whole_number("size", size, least=2), resolve_seed(seed), Ratio(log_density, proposal, support)
    result, survey, largest = ratio.audited(partial(_draw_weighted, ratio, size, seed, threads))
    if result.pareto_k > _FINITE_VARIANCE or result.ess < min(_LEAST_ESS, size / 2):
        warn(
            f"A few importance weights dominate (Pareto k is {result.pareto_k:.2f}, and the effective sample size "
            f"{result.ess:,.0f} of {size:,}), so the estimates and their standard errors are unreliable. Use a "
            "proposal with heavier tails, or one that is closer to the target.",
            ConvergenceWarning,
        )
    else:
        require_visited(survey, largest, result.ess)
    return result


def _draw_weighted(ratio: Ratio, size: int, seed: int, threads: int | None) -> tuple[ImportanceResult, Survey, float]:
    """The result, the survey of the target, and the largest log-weight."""
    count = min(_PILOT, max(_PILOT_VALUES // math.prod(ratio.proposal.shape), 64))
    pilot = ratio.pilot(rng_at(stream_keys(seed, 1, purpose=1)[0]), count)
    survey = explore(ratio, pilot, size, thorough=False)
    unreached = Unreached.among(survey, require_coverage(ratio.proposal, pilot, survey, size))
    draws, log_weights = np.empty((size, *ratio.proposal.shape), ratio.proposal.dtype), np.empty(size)
    sample, target = ratio.proposal.sampler(size), ratio.target.for_work(size)

    def fill(rng: Rng, piece: slice) -> None:
        for span in spans(piece.start, piece.stop, ratio.proposal.block):
            draws[span], log_proposal = sample(rng, span.stop - span.start)
            log_target = target(draws[span])
            if count_irregular(log_target, log_proposal, 1e308):
                ratio.check(draws[span], log_target, log_proposal)
                log_target = np.where(np.isnan(log_target), -np.inf, log_target)
            np.subtract(log_target, log_proposal, out=log_weights[span])

    run_draws(fill, size, seed, threads)
    largest = log_weights.max()
    if largest == -np.inf:
        raise ModelError(f"log_density is -inf or NaN at all {size:,} draws. Use a proposal that covers the target.")
    return ImportanceResult(draws, log_weights, unreached, seed, threads), survey, largest
