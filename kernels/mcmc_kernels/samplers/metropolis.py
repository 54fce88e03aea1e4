"""Random-walk Metropolis with a covariance learnt in warm-up (Haario, Saksman and Tamminen 2001).

Some steps may be independence proposals instead, with a chance that depends on where the chain is. Each kind of step
allows for its chance at both ends of its move, and so is reversible by itself.
"""

import math

import numpy as np

from mcmc_kernels.history import History, remember
from mcmc_kernels.jit import inline, kernel, vector_kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import copy, tuning
from mcmc_kernels.random.stream import Stream, exponential, fill_normal, sfc64, uniform
from mcmc_kernels.samplers.independence import Independence, chance_at, count_attempt
from mcmc_kernels.samplers.mixture import draw, log_density_at
from mcmc_kernels.samplers.scale_search import ScaleSearch, adapt_one, propose_one
from mcmc_kernels.struct import Matrix, Routine, Struct, Vector
from mcmc_kernels.target import Target, accept, refresh, reject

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


class Progress(Struct):
    """How far warm-up has got. Only Python reads it, but a snapshot must hold it."""

    retuned_at: int = 0  # The step at which a second round began, if one did.
    reviewed_at: int = 0  # That at which the independence proposals were last judged.
    fresh_draws: float = 0.0  # About how many effective draws they have given.
    follows_regression: bool = False  # Whether the random walk has its shape from one, and not from its history.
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

    independence: Independence
    history_log_densities: Vector  # At the rows of the history.
    evaluations: Evaluations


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
def _record_trial(walk: RandomWalk) -> None:
    evaluations = walk.evaluations
    if evaluations.log_densities.size:
        row = evaluations.count % evaluations.log_densities.size
        copy(walk.target.trial, evaluations.positions[row])
        evaluations.log_densities[row] = walk.target.trial_log_density
        evaluations.count += 1


@inline
def _margin(walk: RandomWalk, adapting: bool) -> float:
    """Evaluate the trial, and return by how much its log-density would pass the test of a symmetric proposal."""
    target = walk.target
    invoke(target)
    if adapting:
        _record_trial(walk)
    return target.trial_log_density - target.log_density + exponential(target.point.stream)


@inline
def _conclude(target: Target, accepted: bool) -> bool:
    if accepted:
        accept(target)
    else:
        reject(target)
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
def _independence_step(walk: RandomWalk, adapting: bool) -> bool:
    target, independence = walk.target, walk.independence
    there = draw(independence.mixture, target.point.stream, target.trial)
    if np.isnan(there):
        return False
    margin, here, log_ceiling = _margin(walk, adapting), independence.log_density, independence.log_ceiling
    log_chance_here = min(log_ceiling - (target.log_density - here), 0.0)
    log_chance_there = min(log_ceiling - (target.trial_log_density - there), 0.0)
    accepted = _conclude(target, margin + here - there + log_chance_there - log_chance_here > 0)
    if accepted:
        independence.log_density, independence.version_seen = there, target.point.version
    return accepted


@inline
def _walk_step(walk: RandomWalk, chance: float, adapting: bool) -> bool:
    """`chance` is what an independence proposal had."""
    target, independence = walk.target, walk.independence
    _propose_move(walk)
    margin = _margin(walk, adapting)
    if independence.share == 0:
        return _conclude(target, margin > 0)
    margin -= math.log1p(-chance)
    if not margin > 0:  # The chance at the trial could only lower it.
        return _conclude(target, False)
    there = log_density_at(independence.mixture, target.trial)
    accepted = _conclude(target, margin + math.log1p(-chance_at(independence, target.trial_log_density - there)) > 0)
    if accepted:
        independence.log_density, independence.version_seen = there, target.point.version
    return accepted


@inline
def _chance_here(walk: RandomWalk) -> float:
    target, independence = walk.target, walk.independence
    if independence.version_seen != target.point.version:
        independence.log_density = log_density_at(independence.mixture, target.position)
        independence.version_seen = target.point.version
    return chance_at(independence, target.log_density - independence.log_density)


@kernel
def _search_scales(walk: RandomWalk) -> None:
    for i in range(walk.scales.size):
        propose_one(walk.search, i)
        adapt_one(walk.search, i, _conclude(walk.target, _margin(walk, True) > 0))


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
    share = walk.independence.share
    choice, chance = (uniform(target.point.stream), _chance_here(walk)) if share > 0 else (1.0, 0.0)
    is_independent = choice < chance
    walk.accepted = _independence_step(walk, adapting) if is_independent else _walk_step(walk, chance, adapting)
    if adapting:
        if choice < share:
            count_attempt(walk.independence.waits, is_independent and walk.accepted)
        if not is_independent:
            adapt_scale(walk.proposal_scale, walk.accepted)
        _remember(walk)
