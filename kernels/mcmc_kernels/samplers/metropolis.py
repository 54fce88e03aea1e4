"""Random-walk Metropolis with a covariance learnt in warm-up (Haario, Saksman and Tamminen 2001)."""

import math

import numpy as np

from mcmc_kernels.history import History, remember
from mcmc_kernels.jit import inline, kernel, vector_kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import tuning
from mcmc_kernels.random.stream import Stream, fill_normal, sfc64
from mcmc_kernels.samplers.scale_search import ScaleSearch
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


class RandomWalk(Routine):
    target: Target
    adaptive: bool
    search: ScaleSearch
    history: History
    proposal_scale: ProposalScale
    retuned_at: int = 0  # The step at which a second round of warm-up began, if one did.
    dense: bool = False
    scales: Vector  # The sds of a move, if it is not dense.
    root: Matrix  # Otherwise the lower Cholesky factor of its covariance.
    variates: Vector  # Enough for many steps, since a long run of them is cheaper.
    noise: Matrix  # The same, a step to a row.
    unused: int = 0  # Rows of it.
    accepted: bool = False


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


@RandomWalk.runs
@vector_kernel
def step(walk: RandomWalk) -> None:
    target = walk.target
    refresh(target)
    adapting = walk.adaptive and tuning(target.point)
    if adapting and target.point.clock.step < walk.search.sweeps:
        invoke(walk.search)
        return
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
    accepted = metropolis_test(target, 0.0)
    walk.accepted = accepted
    if adapting:
        adapt_scale(walk.proposal_scale, accepted)
        remember(walk.history, position)
