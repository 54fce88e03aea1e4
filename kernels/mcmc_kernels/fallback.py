"""A routine that runs compiled code, and leaves to Python each call for which that code has no answer."""

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.native.routines import invoke, raises
from mcmc_kernels.native.structs import struct_at
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.struct import Indices, Routine

_STREAM = Stream._numba_type_

# The result of a call in which a solver failed is a NaN that no arithmetic makes. Its last bits hold the cause.
FAILURE_BITS, CAUSE_BITS = 0x7FF8_0000_5017_ED00, 0x1F


def cause_of(result: np.ndarray) -> int:
    """0, unless this is the result of a call that failed."""
    bits = int(result.ravel()[:1].view(np.int64).sum()) if result.dtype == float else 0
    return bits & CAUSE_BITS if bits & ~CAUSE_BITS == FAILURE_BITS else 0


def failure(cause: int) -> np.float64:
    return np.int64(FAILURE_BITS | cause).view(np.float64)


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
