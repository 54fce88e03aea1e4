"""When a Metropolis step is an independence proposal, and how those have fared.

They would leave a chain stuck wherever its weight, the target's density over theirs, is large. So their chance is
`share * min(1, ceiling / weight)`, and in such places the chain is a plain random walk.
"""

import math

import numpy as np

from mcmc_kernels.jit import inline
from mcmc_kernels.samplers.mixture import Mixture
from mcmc_kernels.struct import Struct


class Waits(Struct):
    """Counts the proposals that it takes to have one accepted."""

    attempts: int = 0
    latest: int = 0  # Since the last that was accepted.
    squares: int = 0  # The sum of the squares of all the waits, the latest included.


@inline
def count_attempt(waits: Waits, accepted: bool) -> None:
    waits.attempts += 1
    waits.squares += 2 * waits.latest + 1
    waits.latest = 0 if accepted else waits.latest + 1


class Independence(Struct):
    mixture: Mixture
    share: float = 0.0
    log_ceiling: float = np.inf
    log_density: float = 0.0  # The mixture's at the chain's position,
    version_seen: int = -1  # as of this version of the point.
    waits: Waits  # In warm-up. A proposal that is not made because of the ceiling counts as refused.


@inline
def chance_at(independence: Independence, log_weight: float) -> float:
    if log_weight <= independence.log_ceiling:
        return independence.share
    return independence.share * math.exp(independence.log_ceiling - log_weight)
