"""Importance sampling."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.arguments import Seed, resolve_seed, stream_keys, whole_number
from mcmc_engine.chains.init import Init
from mcmc_engine.direct.coverage import Unreached, require_coverage, require_visited
from mcmc_engine.direct.envelope import climb, highest, tail_ratios
from mcmc_engine.direct.exploration import Survey, explore
from mcmc_engine.direct.models.fitting import REMEDY, refuse_init, size_for_model, with_fitted_proposal
from mcmc_engine.direct.models.results import ModelImportanceResult
from mcmc_engine.direct.pieces import rng_at, run_draws
from mcmc_engine.direct.pointwise import PointFunction
from mcmc_engine.direct.ratios import Ratio
from mcmc_engine.direct.weights import ImportanceResult
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError
from mcmc_engine.model.model import Model
from mcmc_engine.threads import spans
from mcmc_kernels.direct.blocks import count_irregular

_PILOT, _PILOT_VALUES = 4096, 2**22  # Draws, and the most numbers in all of them.
_REMEDY = (
    "Use a proposal with heavier tails, or one that is closer to the target. For a rare event, cut the target off to "
    "it with `support`."
)


def importance(
    log_density: PointFunction | Model,
    proposal: object = None,
    size: int | None = None,
    *,
    support: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
    init: Init = None,
    seed: Seed = None,
    threads: int | None = None,
) -> ImportanceResult | ModelImportanceResult:
    """Weight a proposal's draws towards a density, for expectations under it and for its normalising constant.

    Parameters
    ----------
    log_density
        A function of one point, which need not be normalised, or a `Model`.
    proposal
        A `scipy.stats` distribution, a `gaussian_kde` or a `Proposal`. It must reach all of the target, with tails that
        are at least as heavy. A `Model` takes none, since one is fitted at its modes.
    size : int
    support : (low, high)
        The interval that the target is cut off to, ends included. For a point that is an array, each end may be too.
    init
        For a `Model`, values from which to climb to a mode, as in `mc.optimize`.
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
    seed = resolve_seed(seed)
    if isinstance(log_density, Model):
        size = whole_number("size", size_for_model(proposal, size, support), least=2)
        sampler = partial(_weigh, size=size, seed=seed, threads=threads, is_fitted=True)
        found, density = with_fitted_proposal(log_density, init, seed, "importance", sampler)
        return ModelImportanceResult(log_density, density, found, seed)
    refuse_init(init)
    size = whole_number("size", size, least=2)
    return _weigh(Ratio.of(log_density, proposal, support), size, seed, threads, is_fitted=False)


def _weigh(ratio: Ratio, size: int, seed: int, threads: int | None, *, is_fitted: bool) -> ImportanceResult:
    result, survey, largest = ratio.audited(partial(_draw_weighted, ratio, size, seed, threads))
    if is_fitted:
        result.is_bounded = _largest_share(ratio, result) < result.log_evidence_error
    remedy = REMEDY if is_fitted else _REMEDY
    if not result.warn_if_few_dominate("importance weights", result.pareto_k, result.ess, remedy):
        require_visited(survey, largest, result.ess)
    return result


def _largest_share(ratio: Ratio, result: ImportanceResult) -> float:
    """The most that one draw could weigh, going by a search like that for rejection's bound.

    A fitted proposal's defensive parts bound its weights, but the top ones may look like the start of a heavy tail.
    """
    points = result.draws[:_PILOT]
    far, far_ratios = tail_ratios(ratio, points, ratio.proposal.densities(points))
    top = highest(result.draws, result.log_weights)
    start = highest(np.vstack([far, top.point]), np.append(far_ratios, top.log_ratio))
    return math.exp(min(climb(ratio, start, points).log_ratio - result.log_evidence - math.log(len(result.draws)), 0))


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
