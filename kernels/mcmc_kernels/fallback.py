"""A routine that runs compiled code, and leaves to Python each call for which that code has no answer."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcmc_kernels.jit import kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.native.structs import struct_at
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.struct import Indices, Routine

_STREAM = Stream._numba_type_


class Undecided(Exception):
    """Raised by compiled code that cannot give Python's result, as when an integer outgrows 64 bits."""


class CallWithFallback(Routine):
    compiled: Routine
    python: Routine
    stream_address: Indices  # Empty unless the function draws.


@intrinsic
def _raises(typing_context: Any, code: Any, routine: Any) -> Any:
    """Run a routine, and say whether it raised. An exception that came from Python itself passes through."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        function = builder.inttoptr(arguments[0], convention.get_function_type(types.none, [routine]).as_pointer())
        status, _ = convention.call_function(builder, function, types.none, [routine], arguments[1:])
        with cgutils.if_unlikely(builder, status.is_python_exc):
            convention.return_status_propagate(builder, status)
        return status.is_error

    return types.boolean(types.int64, routine), generate


@CallWithFallback.runs
@kernel
def call_with_fallback(call: CallWithFallback) -> None:
    compiled = call.compiled
    if call.stream_address.size == 0:
        if _raises(compiled.code, compiled):
            invoke(call.python)
        return
    # Python must make the same draws. Fresh ones would favour the values with which compiled code succeeds.
    stream = struct_at(call.stream_address[0], _STREAM)
    before = stream.a, stream.b, stream.c, stream.counter
    if _raises(compiled.code, compiled):
        stream.a, stream.b, stream.c, stream.counter = before
        invoke(call.python)
