"""Shows a chain under a fresh labelling of interchangeable components at each step. The density is the same in all."""

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import Density, evaluate_terms, tuning
from mcmc_kernels.random.stream import below
from mcmc_kernels.struct import Indices, Routine, Struct, Vector

_TOLERANCE = 1e-5


class Exchange(Struct):
    """Exchanging two components exchanges their runs of `slots`, and reflects each of `reflected` within its bounds."""

    components: int
    slots: Indices  # A run for each component, and then as many again for each further axis that the components index.
    starts: Indices  # Where each axis begins among the slots, and where the last ends.
    reflected: Indices
    totals: Vector  # The sum of each one's bounds.


@inline
def exchange(symmetry: Exchange, first: int, second: int, values: Vector) -> None:
    for axis in range(symmetry.starts.size - 1):
        start = symmetry.starts[axis]
        length = (symmetry.starts[axis + 1] - start) // symmetry.components
        for i in range(length):
            a, b = symmetry.slots[start + first * length + i], symmetry.slots[start + second * length + i]
            values[a], values[b] = values[b], values[a]
    for i in range(symmetry.reflected.size):
        values[symmetry.reflected[i]] = symmetry.totals[i] - values[symmetry.reflected[i]]


class Relabelling(Routine):
    """The step itself always sees one labelling, so that its tuning holds."""

    step: Routine
    density: Density  # With all the terms.
    symmetry: Exchange
    own_values: Vector


@Relabelling.runs
@kernel
def step(relabelling: Relabelling) -> None:
    point = relabelling.density.point
    copy(relabelling.own_values, point.values)
    invoke(relabelling.step)
    copy(point.values, relabelling.own_values)
    if tuning(point):
        return
    invoke(relabelling.density)
    for last in range(relabelling.symmetry.components - 1, 0, -1):
        other = below(point.stream, last + 1)
        if other != last:
            exchange(relabelling.symmetry, other, last, point.values)
    # The symmetry was seen at a few points alone, and may fail far out.
    if not abs(evaluate_terms(relabelling.density) - relabelling.density.log_density) < _TOLERANCE:
        copy(relabelling.own_values, point.values)
    point.version += 1
