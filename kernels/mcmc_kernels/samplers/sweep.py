"""A Gibbs sweep: any steps on one point, in turn or at random."""

from mcmc_kernels.jit import kernel
from mcmc_kernels.native import invoke
from mcmc_kernels.random.stream import Stream, below
from mcmc_kernels.struct import Routine


class Sweep(Routine):
    steps: list[Routine]
    stream: Stream
    at_random: bool  # Whether each of a sweep's updates picks its step afresh.


@Sweep.runs
@kernel
def step(sweep: Sweep) -> None:
    steps = sweep.steps
    for k in range(len(steps)):
        invoke(steps[below(sweep.stream, len(steps)) if sweep.at_random else k])
