"""A routine that runs compiled code, and leaves to Python each call for which that code has no answer."""

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.native.routines import invoke, raises
from mcmc_kernels.native.structs import struct_at
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.struct import Indices, Routine

_STREAM = Stream._numba_type_

# The result of a call in which a solver failed: a NaN that no arithmetic makes, and that is told by its bits.
FAILURE_BITS = 0x7FF8_0000_0050_17ED
FAILURE = np.int64(FAILURE_BITS).view(np.float64)


class Undecided(Exception):
    """Raised by compiled code that cannot give Python's result, as when an integer outgrows 64 bits."""


class CallWithFallback(Routine):
    compiled: Routine
    python: Routine
    stream_address: Indices  # Empty unless the function draws.


@CallWithFallback.runs
@kernel
def call_with_fallback(call: CallWithFallback) -> None:
    compiled = call.compiled
    if call.stream_address.size == 0:
        if raises(compiled):
            invoke(call.python)
        return
    # Python must make the same draws. Fresh ones would favour the values with which compiled code succeeds.
    stream = struct_at(call.stream_address[0], _STREAM)
    before = stream.a, stream.b, stream.c, stream.counter
    if raises(compiled):
        stream.a, stream.b, stream.c, stream.counter = before
        invoke(call.python)
