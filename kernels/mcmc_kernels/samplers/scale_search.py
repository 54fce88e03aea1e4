"""One-coordinate Metropolis moves that find each coordinate's scale, however far that is from 1."""

import math

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.point import copy
from mcmc_kernels.random.stream import normal
from mcmc_kernels.struct import Routine, Vector
from mcmc_kernels.target import Target, metropolis_test

LARGEST_SCALE = 1e100  # Reached only on a flat density. Its square is finite.
SMALLEST_SCALE = 1e-100


class ScaleSearch(Routine):
    """Running it sweeps the coordinates once. Each scale settles near 2.4 conditional sds, where 44% of moves pass."""

    target: Target
    scales: Vector
    sweeps: int  # It is run for this many of the chain's steps.


@inline
def propose_one(search: ScaleSearch, i: int) -> None:
    target = search.target
    copy(target.position, target.trial)
    target.trial[i] += search.scales[i] * normal(target.point.stream)


@inline
def move_one(search: ScaleSearch, i: int) -> bool:
    propose_one(search, i)
    return metropolis_test(search.target, 0.0)


@inline
def adapt_one(search: ScaleSearch, i: int, accepted: bool) -> None:
    target = search.target
    gain = 2.0 if 4 * target.point.clock.step < 3 * search.sweeps else 0.4
    scale = search.scales[i] * math.exp(gain * (accepted - 0.44))
    search.scales[i] = min(max(scale, SMALLEST_SCALE), LARGEST_SCALE, target.periods[i])


@ScaleSearch.runs
@kernel
def sweep(search: ScaleSearch) -> None:
    for i in range(search.scales.size):
        adapt_one(search, i, move_one(search, i))
