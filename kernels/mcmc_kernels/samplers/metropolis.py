"""Random-walk Metropolis with a covariance learnt in warm-up (Haario, Saksman and Tamminen 2001).

A share of its steps may be independence proposals instead. Each kind of step is reversible by itself, and the choice
among them ignores the point, so the whole is reversible too.
"""

import math

import numpy as np

from mcmc_kernels.history import History, remember
from mcmc_kernels.jit import inline, kernel, vector_kernel
from mcmc_kernels.point import copy, tuning
from mcmc_kernels.random.stream import Stream, fill_normal, sfc64, uniform
from mcmc_kernels.samplers.independence import Independence, follow, propose
from mcmc_kernels.samplers.scale_search import ScaleSearch, adapt_one, propose_one
from mcmc_kernels.struct import Matrix, Routine, Struct, Vector
from mcmc_kernels.target import Target, metropolis_test, refresh

_UNIFORM_UNIT = math.sqrt(3) / 2**31


class ProposalScale(Struct):
    """A factor on the size of moves, steered to an acceptance rate by Robbins-Monro updates."""

    goal: float
    factor: float = 1.0
    updates: int = 0


@inline
def adapt_scale(scale: ProposalScale, accepted: bool) -> None:
    scale.updates += 1
    scale.factor *= math.exp((accepted - scale.goal) * 2 / (scale.updates + 10) ** 0.7)
    scale.factor = min(max(scale.factor, 1e-30), 1e30)


class Evaluations(Struct):
    """A ring of the latest positions that warm-up tried, accepted or not."""

    positions: Matrix
    log_densities: Vector
    count: int = 0


class Waits(Struct):
    """Counts the proposals that it takes to have one accepted."""

    attempts: int = 0
    latest: int = 0  # Since the last that was accepted.
    squares: int = 0  # The sum of the squares of all the waits, the latest included.


@inline
def _count_attempt(waits: Waits, accepted: bool) -> None:
    waits.attempts += 1
    waits.squares += 2 * waits.latest + 1
    waits.latest = 0 if accepted else waits.latest + 1


class Progress(Struct):
    """How far warm-up has got. Only Python reads it, but a snapshot must hold it."""

    retuned_at: int = 0  # The step at which a second round began, if one did.
    reviewed_at: int = 0  # That at which the independence proposals were last judged.
    fresh_draws: float = 0.0  # About how many effective draws they have given.
    is_ending: bool = False  # Whether warm-up is on its last stretch, ahead of time.


class RandomWalk(Routine):
    target: Target
    adaptive: bool
    search: ScaleSearch
    history: History
    proposal_scale: ProposalScale
    progress: Progress
    dense: bool = False
    scales: Vector  # The sds of a move, if it is not dense.
    root: Matrix  # Otherwise the lower Cholesky factor of its covariance.
    variates: Vector  # Enough for many steps, since a long run of them is cheaper.
    noise: Matrix  # The same, a step to a row.
    unused: int = 0  # Rows of it.
    accepted: bool = False

    fitted: Independence  # As like the target as warm-up could make it.
    defensive: Independence  # The same with heavy tails, to go where that seldom would and to come back.
    independence_share: float = 0.0  # Of the steps, for those two together,
    fitted_share: float = 0.0  # and for the first.
    history_log_densities: Vector  # At the rows of the history.
    evaluations: Evaluations
    waits: Waits  # Of the fitted proposal, in warm-up.


@kernel
def fill_uniform(stream: Stream, out: Vector) -> None:
    """An even number of variates with mean 0 and variance 1, two from each 64 bits, and exactly symmetric.

    Uniform moves vary less in length than normal ones, which mixes better (Yang and Rodriguez 2013), and cost far less.
    """
    a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
    for i in range(out.size // 2):
        bits, a, b, c, counter = sfc64(a, b, c, counter)
        out[2 * i] = (np.int32(bits) + 0.5) * _UNIFORM_UNIT
        out[2 * i + 1] = ((np.int64(bits) >> 32) + 0.5) * _UNIFORM_UNIT
    stream.a, stream.b, stream.c, stream.counter = a, b, c, counter


@kernel
def _test_and_record(walk: RandomWalk, log_hastings: float) -> bool:
    target, evaluations = walk.target, walk.evaluations
    if not evaluations.log_densities.size:
        return metropolis_test(target, log_hastings)
    row = evaluations.count % evaluations.log_densities.size
    copy(target.trial, evaluations.positions[row])  # A rejection may overwrite it.
    accepted = metropolis_test(target, log_hastings)
    evaluations.log_densities[row] = target.trial_log_density
    evaluations.count += 1
    return accepted


@inline
def _propose_move(walk: RandomWalk) -> None:
    target = walk.target
    if walk.unused == 0:
        if walk.adaptive:
            fill_uniform(target.point.stream, walk.variates)
        else:
            fill_normal(target.point.stream, walk.variates)
        walk.unused = len(walk.noise)
    walk.unused -= 1
    noise, trial, position, factor = walk.noise[walk.unused], target.trial, target.position, walk.proposal_scale.factor
    if walk.dense:
        root = walk.root
        for i in range(noise.size):
            move = 0.0
            for j in range(i + 1):
                move += root[i, j] * noise[j]
            trial[i] = position[i] + factor * move
    else:
        scales = walk.scales
        for i in range(noise.size):
            trial[i] = position[i] + factor * scales[i] * noise[i]


@inline
def _test(walk: RandomWalk, log_hastings: float, adapting: bool) -> bool:
    return _test_and_record(walk, log_hastings) if adapting else metropolis_test(walk.target, log_hastings)


@inline
def _independence_step(walk: RandomWalk, proposal: Independence, adapting: bool) -> bool:
    if not propose(proposal, walk.target):
        return False
    accepted = _test(walk, proposal.log_density - proposal.trial_log_density, adapting)
    if accepted:
        follow(proposal, walk.target)
    return accepted


@kernel
def _search_scales(walk: RandomWalk) -> None:
    for i in range(walk.scales.size):
        propose_one(walk.search, i)
        adapt_one(walk.search, i, _test_and_record(walk, 0.0))


@inline
def _remember(walk: RandomWalk) -> None:
    history, count = walk.history, walk.history.count
    remember(history, walk.target.position)
    if history.count > count:
        walk.history_log_densities[count % len(history.rows)] = walk.target.log_density


@RandomWalk.runs
@vector_kernel
def step(walk: RandomWalk) -> None:
    target = walk.target
    refresh(target)
    adapting = walk.adaptive and tuning(target.point)
    if adapting and target.point.clock.step < walk.search.sweeps:
        _search_scales(walk)
        return
    choice = uniform(target.point.stream) if walk.independence_share > 0 else 1.0
    if choice < walk.independence_share:
        is_fitted = choice < walk.fitted_share
        accepted = _independence_step(walk, walk.fitted if is_fitted else walk.defensive, adapting)
        if adapting and is_fitted:
            _count_attempt(walk.waits, accepted)
    else:
        _propose_move(walk)
        accepted = _test(walk, 0.0, adapting)
        if adapting:
            adapt_scale(walk.proposal_scale, accepted)
    walk.accepted = accepted
    if adapting:
        _remember(walk)
