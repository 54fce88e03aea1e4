"""Rejection sampling (von Neumann 1951), with the envelope checked at every proposal."""

import math
import numbers
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.arguments import Seed, resolve_seed, stream_keys
from mcmc_engine.chains.init import Init
from mcmc_engine.direct.coverage import require_coverage
from mcmc_engine.direct.envelope import Peak, climb, highest, tail_ratios
from mcmc_engine.direct.exploration import explore
from mcmc_engine.direct.models.fitting import refuse_init, size_for_model, with_fitted_proposal
from mcmc_engine.direct.models.results import ModelRejectionResult, variables_at
from mcmc_engine.direct.pieces import Size, rng_at, run_draws, shape_of
from mcmc_engine.direct.pointwise import PointFunction
from mcmc_engine.direct.ratios import PoorProposal, Ratio, least_ratio
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError
from mcmc_engine.model.model import Model
from mcmc_engine.threads import leave_if_halted
from mcmc_kernels.direct.blocks import SLACK, accept, count_irregular

_PILOT = 8192
_MARGIN = 0.002  # Added to a bound that was searched for, and doubled each time that a proposal exceeds it.
_SEARCHES = 8
_NEGLIGIBLE = 1e-15  # A part of the survey with a smaller share of the mass has no say in the bound.
_UNBOUNDED = 20.0  # A log-ratio this far above every proposal's would leave nothing accepted.
_LEAST_RATE = 1e-6
_LEAST_FITTED_RATE = 1e-3  # For a Model, which a chain would sample far sooner.
_PATIENCE_PROPOSALS, _PATIENCE_SECONDS = 2e7, 5.0
_REMEDY = "Use a proposal that is closer to the target, or use inverse_transform or a Markov chain."


@dataclass(frozen=True)
class RejectionResult:
    """Exact draws, the share of proposals that were accepted, and the log of the envelope's constant, if it had one."""

    draws: np.ndarray
    acceptance_rate: float
    log_bound: float | None = None


def rejection(
    log_density: PointFunction | Model,
    proposal: object = None,
    size: Size | None = None,
    log_bound: float | None = None,
    *,
    support: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
    init: Init = None,
    seed: Seed = None,
    threads: int | None = None,
) -> RejectionResult | ModelRejectionResult:
    """Draw from a density by accepting some of a proposal's draws.

    Parameters
    ----------
    log_density
        A function of one point, which need not be normalised, or a `Model`.
    proposal
        A `scipy.stats` distribution, a `gaussian_kde` or a `Proposal`. It must reach all of the target, with tails that
        are at least as heavy. A `Model` takes none, since one is fitted at its modes.
    size : int or tuple of ints
        The number of draws to return.
    log_bound
        An upper bound on `log_density(x)` minus the proposal's log-density. By default it is searched for, and the run
        starts again with a higher one if a proposal exceeds it.
    support : (low, high)
        The interval that the target is cut off to, ends included. For a point that is an array, each end may be too.
    init
        For a `Model`, values from which to climb to a mode, as in `mc.optimize`.
    seed, threads
        One seed gives the same draws on any number of threads. By default there is a thread for each core.

    Raises
    ------
    ModelError
        With the point, if the ratio exceeds `log_bound` or has no bound, or if the target has mass that the proposal
        cannot reach. With the rate, if fewer than one proposal in a million is accepted, or for a `Model`
        one in 1,000.

    Examples
    --------
    >>> from scipy import stats
    >>> result = rejection(lambda x: -x**4, stats.norm(), 1000, seed=1)
    >>> result.draws.shape
    (1000,)
    """
    if log_bound is not None and not (isinstance(log_bound, numbers.Real) and math.isfinite(log_bound)):
        raise ValueError(f"log_bound must be a finite number or None; got {log_bound!r}.")
    seed = resolve_seed(seed)
    if isinstance(log_density, Model):
        if log_bound is not None:
            raise ValueError("A Model takes no log_bound, since that depends on the proposal that is fitted to it.")
        return _reject_model(log_density, shape_of(size_for_model(proposal, size, support)), init, seed, threads)
    refuse_init(init)
    shape, ratio = shape_of(size), Ratio.of(log_density, proposal, support)
    return ratio.audited(partial(_reject, ratio, shape, log_bound, seed, threads))


def _reject_model(
    model: Model, shape: tuple[int, ...], init: Init, seed: int, threads: int | None
) -> ModelRejectionResult:
    def sampler(ratio: Ratio) -> RejectionResult:
        return ratio.audited(partial(_reject, ratio, (math.prod(shape),), None, seed, threads, _LEAST_FITTED_RATE))

    found, density = with_fitted_proposal(model, init, seed, "rejection", sampler)
    variables = variables_at(model, density, found.draws, seed)
    draws = {name: array.reshape(shape + array.shape[1:]) for name, array in variables.items()}
    return ModelRejectionResult(draws, found.acceptance_rate, model, shape)


def _reject(
    ratio: Ratio,
    shape: tuple[int, ...],
    log_bound: float | None,
    seed: int,
    threads: int | None,
    least_rate: float = 0.0,
) -> RejectionResult:
    """It does not begin under a bound that would leave less than `least_rate` accepted."""
    pilot = ratio.pilot(rng_at(stream_keys(seed, 1, purpose=1)[0]), _PILOT)
    points, log_proposal = pilot
    log_target = ratio.target(points)
    ratio.check(points, log_target, log_proposal)
    ratios = least_ratio(log_target, log_proposal)
    survey = explore(ratio, pilot, _PILOT, thorough=True)
    unreached = require_coverage(ratio.proposal, pilot, survey, math.prod(shape))
    surveyed = (survey.shares > _NEGLIGIBLE) & (unreached == 0)
    far, far_ratios = tail_ratios(ratio, points, log_proposal)
    seen = np.concatenate([points, far, survey.points[surveyed]])
    seen_ratios = np.concatenate([ratios, far_ratios, survey.log_ratios[surveyed]])
    if log_bound is None:
        peak = _search(ratio, points, ratios, seen, seen_ratios)
    elif (above := seen_ratios > log_bound + SLACK).any():
        in_pilot = above[: len(points)].any()
        raise _exceeded(highest(points, ratios) if in_pilot else _first(seen, seen_ratios, above), log_bound)

    out = np.empty((math.prod(shape), *ratio.proposal.shape), ratio.proposal.dtype)
    for search in range(_SEARCHES):
        bound = peak.log_ratio + _MARGIN * 2**search if log_bound is None else float(log_bound)
        run = _Run(ratio, out, bound, rate=float(np.exp(ratios - bound).mean()))
        if run.rate < least_rate:
            raise _unbounded(peak, f"which leaves an acceptance rate of {run.rate:.1g}")
        run_draws(run.fill, len(out), seed, threads)
        if not run.excesses:
            rate = len(out) / sum(run.tried) if len(out) else run.rate
            return RejectionResult(out.reshape(shape + out.shape[1:]), rate, bound)
        peak = run.excesses[min(run.excesses)]
        if log_bound is not None:
            raise _exceeded(peak, log_bound)
        peak = climb(ratio, peak, points)
    raise _unbounded(peak, "and it rose each time that the bound was raised")


def _first(points: np.ndarray, ratios: np.ndarray, chosen: np.ndarray) -> Peak:
    return Peak(float(ratios[chosen.argmax()]), points[chosen.argmax()])


def _exceeded(peak: Peak, log_bound: float) -> ModelError:
    return ModelError(
        f"At x = {peak.point}, log_density minus the proposal's log-density is {peak.log_ratio:.10g}, above log_bound "
        f"= {log_bound:.10g}, so the draws would be biased. Raise log_bound, or leave it out to have it found. If x "
        "is far out, the proposal needs heavier tails."
    )


def _unbounded(peak: Peak, evidence: str) -> ModelError:
    return PoorProposal(
        f"The proposal gives no usable envelope. At x = {peak.point}, log_density minus the proposal's log-density is "
        f"{peak.log_ratio:.6g}, {evidence}. Use a proposal with heavier tails, or one that covers that point better.",
        peak.point,
    )


def _search(ratio: Ratio, points: np.ndarray, ratios: np.ndarray, seen: np.ndarray, seen_ratios: np.ndarray) -> Peak:
    if seen_ratios.max() == -np.inf:
        raise ModelError(f"None of {len(points):,} proposals had any density: the acceptance rate seen is 0. {_REMEDY}")
    peak = climb(ratio, highest(seen, seen_ratios), points)
    limit = ratios.max() + _UNBOUNDED
    if peak.log_ratio > limit > -np.inf:
        peak = _first(seen, seen_ratios, seen_ratios > limit) if seen_ratios.max() > limit else peak
        rate = np.exp(ratios - peak.log_ratio).mean()
        raise _unbounded(peak, f"which leaves an acceptance rate of at most {rate:.1g} among the proposals seen")
    return peak


class _Run:
    """One attempt to fill `out` under one bound."""

    def __init__(self, ratio: Ratio, out: np.ndarray, bound: float, rate: float) -> None:
        self.ratio, self.out, self.bound, self.rate = ratio, out, bound, rate
        work = len(out) / max(rate, 1 / _PILOT)
        self._sample, self._target = ratio.proposal.sampler(work), ratio.target.for_work(work)
        self.tried: list[int] = []
        # By piece. Every piece before the first of these runs to its end, so the first is the same on any threads.
        self.excesses: dict[int, Peak] = {}

    def _exceeded_before(self, piece: slice) -> bool:
        """Whether an earlier piece has ended the attempt. Other threads may be adding to `excesses`."""
        return bool(self.excesses) and min(self.excesses.copy()) < piece.start

    def fill(self, rng: Rng, piece: slice) -> None:
        out, block = self.out[piece].reshape(piece.stop - piece.start, -1), self.ratio.proposal.block
        verdicts = np.empty(block, np.uint8)
        filled, tried, deadline = 0, 0, time.monotonic() + _PATIENCE_SECONDS
        while filled < len(out) and not self._exceeded_before(piece):
            leave_if_halted()
            count = int(min(block, 16 + 1.1 * (len(out) - filled) / max(self.rate, _LEAST_RATE)))
            points, log_proposal = self._sample(rng, count)
            log_target = self._target(points)
            if count_irregular(log_target, log_proposal, self.bound):
                self.ratio.check(points, log_target, log_proposal)
                peak = highest(points, least_ratio(log_target, log_proposal))
                if peak.log_ratio > self.bound + SLACK:
                    self.excesses[piece.start] = peak
                    return
            rows = points.reshape(count, -1)
            accepted, used = accept(rng.stream, log_target, log_proposal, self.bound, rows, verdicts, out[filled:])
            filled, tried = filled + accepted, tried + used
            spent = tried >= _PATIENCE_PROPOSALS or (self.rate < _LEAST_RATE and time.monotonic() > deadline)
            if spent and filled < min(len(out), tried * _LEAST_RATE):
                raise PoorProposal(
                    f"{filled} of {tried:,} proposals were accepted: an acceptance rate of {filled / tried:.1g}, and "
                    f"{self.rate:.1g} by their densities. Lower log_bound if it is loose. {_REMEDY}"
                )
        self.tried.append(tried)
