"""A Gibbs sweep: any steps on one point, in turn or at random."""

from mcmc_kernels.jit import kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.random.stream import Stream, below
from mcmc_kernels.struct import Bytes, Routine, Struct


class Flag(Struct):
    """A read-only view of a step's statistic, which is true or false."""

    byte: Bytes


class Sweep(Routine):
    steps: list[Routine]
    stream: Stream
    at_random: bool  # Whether each of a sweep's updates picks its step afresh.
    divergences: list[Flag]  # Each step's, or none if no step can diverge.
    diverging: Bytes  # Whether any did in the last sweep.


@Sweep.runs
@kernel
def step(sweep: Sweep) -> None:
    steps = sweep.steps
    sweep.diverging[0] = 0
    for turn in range(len(steps)):
        k = below(sweep.stream, len(steps)) if sweep.at_random else turn
        invoke(steps[k])
        if len(sweep.divergences):
            sweep.diverging[0] |= sweep.divergences[k].byte[0]
