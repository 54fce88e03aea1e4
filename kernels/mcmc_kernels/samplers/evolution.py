"""Differential evolution with an archive and snooker moves (ter Braak and Vrugt 2008).

The archive is the later half of warm-up. It is frozen afterwards, so that each move is plain Metropolis-Hastings.
"""

import math

from mcmc_kernels.history import History, recent_count, remember, row_of
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import tuning
from mcmc_kernels.random.stream import below, uniform
from mcmc_kernels.samplers.metropolis import ProposalScale, adapt_scale
from mcmc_kernels.samplers.scale_search import LARGEST_SCALE, ScaleSearch, move_one
from mcmc_kernels.struct import Routine, Vector
from mcmc_kernels.target import Target, metropolis_test, refresh

_ONE_COORDINATE = 0.1  # These moves reach what the archive's differences do not span.
_SNOOKER = 0.1
_WHOLE_DIFFERENCE = 0.05  # These jump between modes that the archive holds.


class Evolution(Routine):
    target: Target
    search: ScaleSearch
    archive: History
    proposal_scale: ProposalScale
    snooker: bool  # Off if a coordinate is periodic, where the line through two points is not unique.
    accepted: bool = False


@inline
def _snooker(evolution: Evolution, first: Vector, second: Vector, anchor: Vector) -> bool:
    """Move along the line through the anchor, by the difference projected on that line."""
    target, scales = evolution.target, evolution.search.scales
    position, along, length = target.position, 0.0, 0.0
    for i in range(position.size):
        direction = (position[i] - anchor[i]) / scales[i]
        along += direction * (first[i] - second[i]) / scales[i]
        length += direction * direction
    stretch = (1.2 + uniform(target.point.stream)) * along / length
    if not abs(stretch) * math.sqrt(length) < LARGEST_SCALE:
        return False
    for i in range(position.size):
        target.trial[i] = position[i] + stretch * (position[i] - anchor[i])
    return metropolis_test(target, (position.size - 1) * math.log(abs(1 + stretch)))


@Evolution.runs
@kernel
def step(evolution: Evolution) -> None:
    target, archive, stream = evolution.target, evolution.archive, evolution.target.point.stream
    refresh(target)
    position, adapting = target.position, tuning(target.point)
    size, choice = recent_count(archive), uniform(stream)
    if adapting and target.point.clock.step < evolution.search.sweeps:
        invoke(evolution.search)
    elif size < 3 or choice < _ONE_COORDINATE:
        evolution.accepted = move_one(evolution.search, below(stream, position.size))
    else:
        age = below(stream, size)
        first = archive.rows[row_of(archive, age)]
        second = archive.rows[row_of(archive, (age + 1 + below(stream, size - 1)) % size)]
        if evolution.snooker and choice < _ONE_COORDINATE + _SNOOKER:
            anchor = archive.rows[row_of(archive, below(stream, size))]
            evolution.accepted = _snooker(evolution, first, second, anchor)
        else:
            whole = choice > 1 - _WHOLE_DIFFERENCE
            usual = evolution.proposal_scale.factor * 2.38 / math.sqrt(2 * position.size)
            share = (1.0 if whole else usual) * (0.98 + 0.04 * uniform(stream))
            for i in range(position.size):
                move = share * (first[i] - second[i])
                target.trial[i] = position[i] + min(max(move, -LARGEST_SCALE), LARGEST_SCALE)
            accepted = metropolis_test(target, 0.0)
            evolution.accepted = accepted
            if adapting and not whole:
                adapt_scale(evolution.proposal_scale, accepted)
    if adapting:
        remember(archive, position)
