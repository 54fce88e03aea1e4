"""Runs generated code that keeps a tape, again on a longer one whenever that fills up."""

from mcmc_kernels.jit import kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.struct import Indices, Routine

CAPACITY, IS_FULL = 0, 1  # The places in a tape's status.


class CallWithTape(Routine):
    compiled: Routine
    lengthen: Routine
    status: Indices


@CallWithTape.runs
@kernel
def call_with_tape(call: CallWithTape) -> None:
    invoke(call.compiled)
    while call.status[IS_FULL]:
        invoke(call.lengthen)
        invoke(call.compiled)
